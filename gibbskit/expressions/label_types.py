"""The label types of expressions: their inference, and their comparison by `==`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from gibbskit.arguments import raise_unknown_name
from gibbskit.data.arrays import Column, is_numeric, read_array
from gibbskit.data.labels import UNKNOWN, are_numbers, encode_labels, is_named, match_labels
from gibbskit.expressions.axis import PositionTable
from gibbskit.expressions.operations import PREDICATES, select
from gibbskit.support import Support

BOOLEAN = (False, True)
MAX_DESCRIBED_LEVELS = 12


def has_label_type(node: Any) -> bool:
    """Whether the values encode labels other than a comparison's False and True."""
    return node.categories is not None and node.categories != BOOLEAN


def get_categories(support: Support) -> tuple[Any, ...] | None:
    """The labels of a variable's values, or None if each value equals its label."""
    labels = support.categories
    return None if labels is None or labels == tuple(range(len(labels))) else labels


def get_index_labels(probabilities: Any) -> pd.Index | None:
    """The pandas index of a vector of probabilities, if it can name the categories."""
    index = probabilities.layout.dimensions[-1].input_index
    if index is None or not index.is_unique:
        return None
    # A permutation of the positions is what `value_counts` gives for codes.
    return index if is_named(index) or set(index) == set(range(len(index))) else None


def infer_categories(function: Any, operands: Sequence[Any]) -> tuple[Any, ...] | None:
    """The label type of an elementwise operation."""
    if function in PREDICATES:
        return BOOLEAN
    if function is select and operands[1].categories == operands[2].categories:
        return operands[1].categories
    return None


def describe_levels(variable: Any) -> str:
    levels = [f"{value} = {label!r}" for value, label in enumerate(variable.categories)]
    if len(levels) > MAX_DESCRIBED_LEVELS:
        levels[MAX_DESCRIBED_LEVELS:] = ["..."]
    return ", ".join(levels)


def describe_binary_levels(variables: Sequence[Any]) -> dict[str, str]:
    """By name, the meaning of 0 and 1 in each observed variable that has two labels."""
    return {
        variable.name: describe_levels(variable)
        for variable in variables
        if variable.observed is not None and len(variable.categories or ()) == 2
    }


def encode_operand(node: Any, labels: Any) -> Column | None:
    """The values of `node` that encode `labels`, or None if `labels` are codes already."""
    context = f"The comparison with {node!r:.60}"
    column = read_array(labels, context)
    codes = encode_labels(column.values, node.categories, context, strict=False).values
    if node.label_data is None and is_numeric(column.values) and not are_numbers(node.categories):
        return None
    if column.values.ndim:
        if (codes == UNKNOWN).all():
            encode_labels(column.values, node.categories, context)
        _check_spelling(node)
    elif codes == UNKNOWN:
        raise_unknown_name(labels, node.categories, f"{repr(node)!r:.60} has no label")
    elif not np.isnan(codes):
        _check_spelling(node, only=[node.categories[int(codes)]])
    return Column(codes, column.row_index)


def match_categories(node: Any, other: Any) -> PositionTable:
    """For each value of `node`, the value of `other` that has the same label, or `UNKNOWN`."""
    context = f"In the comparison with {other!r:.60}, {node!r:.60}"
    positions = match_labels(node.categories, other.categories, context)
    if (positions == UNKNOWN).all():
        raise ValueError(
            f"{context} has none of its labels: {node.categories!r:.80} against "
            f"{other.categories!r:.80}."
        )
    _check_spelling(node)
    _check_spelling(other)
    return PositionTable(positions)


def _check_spelling(node: Any, only: list[Any] | None = None) -> None:
    """A misspelt or missing cell of `Data` must not compare as False."""
    if node.label_data is not None:
        remedy = "declare the labels with pd.Categorical(values)"
        node.label_data.label_column.check_spelling(remedy, only)
