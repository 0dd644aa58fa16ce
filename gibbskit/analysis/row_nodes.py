"""Finds the nodes aligned with an axis of a prediction's target, and validates new rows."""

from collections.abc import Collection, Iterable

from gibbskit.analysis.traces import is_observed
from gibbskit.expressions.constant import Constant
from gibbskit.expressions.expression import Expression, list_nodes
from gibbskit.expressions.traversal import sort_topologically
from gibbskit.variables.variable import Variable

NodeAxis = tuple[Expression, int]


def trace_axis(node: Expression, axis: int, leaves: Collection[Expression] = ()) -> list[NodeAxis]:
    """The axes that correspond entry by entry to this one, operands first, not below `leaves`."""

    def list_paired(pair: NodeAxis) -> list[NodeAxis]:
        node, axis = pair
        maps = zip(node.operands, node.map_axes(), strict=True)
        return [] if node in leaves else [(x, axes[axis]) for x, axes in maps if axis in axes]

    return sort_topologically([(node, axis)], list_paired)


def find_whole_reads(
    consumers: Iterable[Expression], axes: Collection[NodeAxis]
) -> list[tuple[Expression, Expression]]:
    """Pairs (consumer, operand) where the consumer reads one of the operand's `axes` as a whole."""
    return [
        (consumer, operand)
        for consumer in consumers
        for operand, axis_map in zip(consumer.operands, consumer.map_axes(), strict=True)
        if any((operand, k) in axes for k in set(range(operand.ndim)) - set(axis_map.values()))
    ]


def find_paired_nodes(target: Expression, leaves: Collection[Expression] = ()) -> list[Expression]:
    """The nodes with one entry, or one for each row of `target` in its order; operands first."""

    def list_paired(node: Expression) -> list[Expression]:
        maps = zip(node.operands, node.map_axes(), strict=True)
        row_count = node.row_count if isinstance(node, Variable) else node.size
        paired = [
            operand
            for operand, axes in maps
            if operand.size == 1
            or (axes and operand.size == row_count and sorted(axes.values()) == list(axes.values()))
        ]
        return [] if node in leaves else paired

    return sort_topologically([target], list_paired)


def find_required_nodes(target: Expression, leaves: Collection[Expression]) -> list[Expression]:
    """The ancestors of `target` and itself, operands first, not below `leaves`."""
    return sort_topologically([target], lambda node: () if node in leaves else node.operands)


def is_input(node: Expression, target: Expression) -> bool:
    """Whether a prediction of `target` can replace `node`: `Data` or a modelled covariate."""
    return node.is_data or (node is not target and is_observed(node))


def validate_new_rows(
    target: Expression,
    row_axes: list[NodeAxis],
    replaced: Collection[Expression],
    exempt: Collection[Expression] = (),
) -> None:
    """Raise for a node that has no value in new rows along `row_axes`.

    `replaced` includes the descendants of the new inputs. The `exempt` nodes have new values.
    """
    for node, axis in row_axes:
        if node in exempt:
            continue
        if is_input(node, target):
            if node not in replaced:
                remedy = "" if node.is_data else " Use NaN to draw it from its distribution."
                raise ValueError(
                    f"New rows need a value for each per-row input, but data lacks {node.name!r}."
                    f"{remedy}"
                )
            if axis:
                raise ValueError(f"Only the first axis of {node.name!r} can hold new rows.")
        elif isinstance(node, Variable):
            if reason := node.describe_fixed_rows(axis):
                raise ValueError(f"{reason}, so it cannot be drawn for new rows.")
        elif isinstance(node, Constant):
            _raise_constant_error(node, [x for x, _ in row_axes])
        elif node.has_fixed_length(axis):
            raise ValueError(
                f"{node!r:.80} has one entry per fitted row, in an order that new rows do not "
                "define. Index it by a gibbskit.Data and pass its new values in data."
            )
    consumers = (node for node in list_nodes([target]) if node not in exempt)
    for consumer, operand in find_whole_reads(consumers, set(row_axes)):
        action = "replaced" if operand.is_data else "drawn"
        raise ValueError(
            f"{repr(operand)!r:.80} cannot be {action} for new rows: {consumer!r:.80} reads its "
            "entries for the fitted rows. Compute such a summary of the data outside the model."
        )


def _raise_constant_error(constant: Constant, row_nodes: list[Expression]) -> None:
    consumer = next(node for node in row_nodes if constant in set(node.operands))
    context = f"{consumer!r:.120}"
    if isinstance(consumer, Variable):
        key = next(key for key, node in consumer.arguments.items() if node is constant)
        context = f"{key} of {consumer.title}"
    name = constant.source_name
    subject = f"The {constant!r}" if name is None else f"The column {name!r}"
    raise ValueError(
        f"{subject} in {context} is a constant with one value per fitted row, so new rows cannot "
        f"use it. Wrap it in gibbskit.Data({name or 'name'!r}, ...), sample again and pass its "
        "new values in data."
    )
