"""The shape and axis labels of an array, and how they combine under broadcasting."""

import enum
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gibbskit.data.arrays import get_column_labels
from gibbskit.data.conversion import get_axis_indexes
from gibbskit.data.labels import check_label_order, is_named
from gibbskit.data.validation import get_shared_index

Shape = tuple[int, ...]
AxisMap = dict[int, int]
"""For each axis of a result that corresponds entry by entry to an operand's axis, that axis."""


def map_broadcast_axes(shape: Shape, operand_shape: Shape) -> AxisMap:
    offset = len(shape) - len(operand_shape)
    return {
        offset + k: k
        for k, length in enumerate(operand_shape)
        if offset + k >= 0 and length == shape[offset + k]
    }


class Dimension(NamedTuple):
    labels: pd.Index | None = None
    """Declared labels, as by `index=` or `coords=`."""
    input_index: pd.Index | None = None
    """The index of the pandas or xarray inputs along this axis."""
    holds_columns: bool = False
    """Whether `input_index` holds column names, which may differ between inputs."""

    @property
    def names(self) -> pd.Index | None:
        return self.input_index if self.labels is None else self.labels


class ColumnState(enum.Enum):
    """Data of shape (n, 1) counts as a vector unless only a matrix can be broadcast."""

    NONE = enum.auto()
    UNDECIDED = enum.auto()
    """Not yet broadcast with another array, so it has the shape (n,) or (n, 1) as required."""
    FLATTENED = enum.auto()
    """It was paired with a vector of length n, where NumPy would give an (n, n) matrix."""


class Layout(NamedTuple):
    shape: Shape = ()
    dimensions: tuple[Dimension, ...] = ()
    """One for each axis."""
    column_state: ColumnState = ColumnState.NONE

    @classmethod
    def from_shape(cls, shape: Sequence[int]) -> "Layout":
        return cls(tuple(map(int, shape)), (Dimension(),) * len(shape))

    @classmethod
    def from_data(cls, data: Any, shape: Shape) -> "Layout":
        """Of an array of `shape` that was read from the container `data`."""
        indexes = dict(enumerate(get_axis_indexes(data)))
        if len(shape) == 2 and indexes.get(1) is None:
            indexes[1] = get_column_labels(data)
        dimensions = tuple(Dimension(None, indexes.get(k), k > 0) for k in range(len(shape)))
        state = ColumnState.UNDECIDED if shape[1:] == (1,) else ColumnState.NONE
        return cls(shape, dimensions, state)

    def select_axes(self, axes: slice | Sequence[int]) -> "Layout":
        kept = range(len(self.shape))[axes] if isinstance(axes, slice) else axes
        return Layout(tuple(self.shape[k] for k in kept), tuple(self.dimensions[k] for k in kept))

    def append_axes(self, other: "Layout") -> "Layout":
        if not other.shape:
            return self
        return Layout(self.shape + other.shape, self.dimensions + other.dimensions)

    def as_vector(self) -> "Layout":
        """An undecided column as (n,); any other layout unchanged."""
        if self.column_state is not ColumnState.UNDECIDED:
            return self
        return Layout(self.shape[:1], self.dimensions[:1], self.column_state)

    def as_matrix(self) -> "Layout":
        """An undecided column as (n, 1); any other layout unchanged."""
        if self.column_state is not ColumnState.UNDECIDED:
            return self
        return Layout((self.shape[0], 1), (*self.dimensions, Dimension())[:2])


def resolve_columns(layouts: Sequence[Layout]) -> list[Layout]:
    """The layouts, with each undecided column as a vector if that can be broadcast."""
    lengths = {x.shape[0] for x in layouts if x.column_state is ColumnState.UNDECIDED} - {1}
    others = [x.shape for x in layouts if x.column_state is not ColumnState.UNDECIDED and x.shape]
    if any(len(shape) > 1 or (lengths and shape[0] not in {1, *lengths}) for shape in others):
        return [layout.as_matrix() for layout in layouts]
    return [layout.as_vector() for layout in layouts]


def broadcast_layouts(layouts: Sequence[Layout], owners: Sequence[Any], context: str) -> Layout:
    """The layout of an elementwise combination. Errors name the `owners`, one for each layout."""
    layouts = resolve_columns(layouts)
    arrays = [layout for layout in layouts if layout.shape]
    if len(arrays) < 2:
        return arrays[0] if arrays else Layout()
    try:
        shape = np.broadcast_shapes(*(layout.shape for layout in arrays))
    except ValueError:
        pairs = zip(owners, layouts, strict=True)
        shapes = " and ".join(f"{x!r:.60} with shape {y.shape}" for x, y in pairs if y.shape)
        raise ValueError(
            f"{context}: the lengths disagree, so {shapes} cannot be broadcast together."
        ) from None
    dimensions = tuple(
        merge_dimensions(
            [x.dimensions[k] for x in arrays if len(x.shape) >= -k and x.shape[k] == shape[k]],
            context,
        )
        for k in range(-len(shape), 0)
    )
    states = {layout.column_state for layout in arrays if layout.shape != (1,)}
    if ColumnState.FLATTENED in states and len(shape) > 1:
        raise ValueError(
            f"{context}: data of shape (n, 1) was paired entry by entry with a vector of length "
            "n, and the result is now broadcast with a matrix. For an (n, n) matrix write "
            "vector[None, :]; otherwise give the data the shape (n,)."
        )
    state = ColumnState.FLATTENED if len(states) > 1 else next(iter(states), ColumnState.NONE)
    return Layout(shape, dimensions, state)


def merge_dimensions(dimensions: Sequence[Dimension], context: str) -> Dimension:
    """The dimension of axes that are paired by position. Raises if their labels contradict it."""
    row_index = get_shared_index(
        [x.input_index for x in dimensions if not x.holds_columns], context
    )
    indexes = [x.input_index for x in dimensions if x.holds_columns and x.input_index is not None]
    if row_index is not None:
        indexes.insert(0, row_index)
    indexes.sort(key=lambda index: not is_named(index))
    labels = [x.labels for x in dimensions if x.labels is not None]
    for other in labels[1:]:
        check_label_order(labels[0], other, context, declared=True)
    for reference in [*labels, *indexes][:1]:
        for other in indexes:
            check_label_order(reference, other, context)
    index = indexes[0] if indexes else None
    return Dimension(labels[0] if labels else None, index, index is not row_index)
