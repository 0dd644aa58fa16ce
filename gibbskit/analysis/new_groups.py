"""Group labels that occur only in the new data, such as a new subject in `effect[subject]`."""

from typing import Any, NamedTuple

import numpy as np

from gibbskit.analysis.new_data import NewData
from gibbskit.analysis.row_nodes import NodeAxis, find_whole_reads, trace_axis
from gibbskit.analysis.traces import is_observed
from gibbskit.data.labels import find_new_labels
from gibbskit.expressions.expression import Expression, list_nodes
from gibbskit.expressions.indexing import Positions
from gibbskit.expressions.subscript import Subscript
from gibbskit.variables.variable import Variable


class NewGroups(NamedTuple):
    labels: list[Any]
    """Unique labels: a repeated label is one group, even across lookups."""
    lookups: dict[Expression, dict[int, list[Any]]]
    """For each subscript whose keys contain new labels, those labels by axis of its source."""
    axes: set[NodeAxis]
    """The axes that gain an entry for each of `labels`."""


def find_new_groups(new_data: NewData) -> NewGroups:
    labels, lookups, axes = dict[Any, None](), dict[Expression, Any](), set[NodeAxis]()
    for node in new_data.nodes:
        if not isinstance(node, Subscript):
            continue
        for key, axis in zip(node.get_keys(), node.key_axes, strict=True):
            if unseen := _find_unseen_labels(key, new_data):
                context = f"The new {key.operands[0].name!r} has the unknown label {unseen[0]!r}"
                axes.update(_trace_groups(node.operands[0], axis, new_data.nodes, context))
                labels |= dict.fromkeys(unseen)
                lookups.setdefault(node, {})[axis] = unseen
    return NewGroups(list(labels), lookups, axes)


def _find_unseen_labels(key: Expression, new_data: NewData) -> list[Any]:
    if not isinstance(key, Positions) or key.axis.labels is None:
        return []
    group = key.operands[0]
    if not group.is_data or group not in new_data.columns:
        return []
    values = new_data.columns[group].values.ravel()
    return find_new_labels(values, key.axis.labels, f"The new {group.name!r}")


def _trace_groups(
    source: Expression, axis: int, nodes: list[Expression], context: str
) -> list[NodeAxis]:
    """The axes that determine `source` along `axis`. Raises if one cannot gain a new group."""
    group_axes = trace_axis(source, axis)
    reasons = [_describe_fixed_axis(*pair, nodes) for pair in reversed(group_axes)]
    reasons += [
        f"{consumer!r:.80} couples its entries"
        for consumer, _ in find_whole_reads(list_nodes([source]), set(group_axes))
    ]
    for reason in filter(None, reasons):
        raise ValueError(
            f"{context}, and {source!r:.60} cannot be drawn for a new group: {reason}. "
            "Correct the label, or list it in index= before sampling."
        )
    return group_axes


def _describe_fixed_axis(node: Expression, axis: int, nodes: list[Expression]) -> str:
    """Why `node` has no entry for a new group on `axis`, or the empty string."""
    if not isinstance(node, Variable) or is_observed(node):
        is_fixed = is_observed(node) or node.has_fixed_length(axis)
        return f"{node!r:.80} is given only for the fitted groups" if is_fixed else ""
    if reason := node.describe_fixed_rows(axis):
        return reason
    if not node.has_population and not has_unknown_scale(node, nodes):
        return f"{node.title} has a fixed prior, so the fit has no information on new groups"
    return ""


def has_unknown_scale(effect: Variable, nodes: list[Expression]) -> bool:
    """Whether a node multiplies `effect` by unknowns of lower rank, as in a non-centred model."""
    return any(
        scale.ndim < effect.ndim
        for node in nodes
        if node.function in (np.multiply, np.divide) and effect in node.unknowns
        for operand in node.operands
        if effect not in operand.unknowns
        for scale in operand.unknowns
    )
