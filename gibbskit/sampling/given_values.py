"""Reads a user's values of a variable, as in `init`, into the order of its flat entries."""

from typing import Any

import numpy as np
import pandas as pd

from gibbskit.data.arrays import Column, read_array
from gibbskit.data.labels import UNKNOWN, align_to_index, find_positions, is_named
from gibbskit.expressions.entry_names import get_entry_labels, get_row_labels
from gibbskit.expressions.layout import Layout
from gibbskit.variables.variable import Variable


def read_entries(variable: Variable, value: Any, error_context: str) -> np.ndarray:
    """A flat array for all entries, or for the missing ones, matched by label if possible."""
    column = read_array(value, error_context)
    if variable.ndim < 2:
        return _read_vector(get_row_labels(variable), variable, column, error_context)
    values, index = column
    if values.ndim == 1 and index is not None and index.nlevels == variable.ndim:
        labels: Any = get_entry_labels(variable)
        if None not in index.names and set(index.names) == set(labels.names):
            index = index.reorder_levels(labels.names)
        if len(values) in (variable.size, len(variable.free)):
            return _read_vector(labels, variable, Column(values, index), error_context)
    if variable.observed is not None and values.shape == variable.free.shape:
        # Broadcasting reads the same shape as a value for each position on the last axis.
        if values.shape == variable.shape[-1:]:
            broadcast = _broadcast(variable, value, values, error_context)
            if not np.array_equal(broadcast[variable.free], values):
                raise ValueError(
                    f"{error_context} has {len(values)} values, which could be those of the "
                    f"missing entries or of the last axis. Pass an array of shape {variable.shape}."
                )
        return values
    return _broadcast(variable, value, values, error_context)


def _read_vector(
    labels: pd.Index | None, variable: Variable, column: Column, error_context: str
) -> np.ndarray:
    values, index = column
    if labels is None or index is None:
        return values.ravel()
    if variable.observed is not None and len(index) == len(variable.free):
        labels = labels[variable.free]
    return _reorder_axis(values, 0, labels, index, error_context).ravel()


def _reorder_axis(
    values: np.ndarray,
    axis: int,
    labels: pd.Index | None,
    index: pd.Index | None,
    error_context: str,
) -> np.ndarray:
    """`values`, whose `axis` has this `index`, in the order of `labels`."""
    if labels is None or index is None:
        return values
    is_labelled = index.is_unique and labels.is_unique and not labels.equals(index)
    order = align_to_index(labels, index, error_context) if is_labelled else None
    return values if order is None else values.take(order, axis)


def _broadcast(
    variable: Variable, value: Any, values: np.ndarray, error_context: str
) -> np.ndarray:
    """As in NumPy, except that a labelled axis is paired with the axis that has its labels."""
    error = ValueError(
        f"{error_context} has shape {values.shape}, which cannot be broadcast to {variable.shape}."
    )
    if values.ndim > variable.ndim:
        raise error
    labels = [dimension.names for dimension in variable.layout.dimensions]
    indexes = [dimension.names for dimension in Layout.from_data(value, values.shape).dimensions]
    offset = variable.ndim - values.ndim
    target_axes: list[Any] = [_find_axis(x, labels, offset + k) for k, x in enumerate(indexes)]
    if len(set(target_axes) - {None}) < len(target_axes) - target_axes.count(None):
        target_axes = [None] * values.ndim
    unused_axes = [axis for axis in range(variable.ndim) if axis not in target_axes]
    for axis in reversed(range(values.ndim)):
        if target_axes[axis] is None:
            target_axes[axis] = unused_axes.pop()
        values = _reorder_axis(
            values, axis, labels[target_axes[axis]], indexes[axis], error_context
        )
    values = values.reshape(values.shape + (1,) * offset).transpose(
        np.argsort(target_axes + unused_axes)
    )
    if np.any(np.not_equal(values.shape, 1) & np.not_equal(values.shape, variable.shape)):
        raise error
    return np.broadcast_to(values, variable.shape).ravel()


def _find_axis(index: Any, labels: list[Any], default_axis: int) -> int | None:
    """The axis that has all labels of `index`: preferably one of its name, or `default_axis`."""
    if not is_named(index):
        return None
    matches = [
        (index.name is not None and index.name == x.name, axis == default_axis, axis)
        for axis, x in enumerate(labels)
        if x is not None and (find_positions(index, x) != UNKNOWN).all()
    ]
    return max(matches)[-1] if matches else None
