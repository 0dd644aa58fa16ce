"""`Subscript`: NumPy's indexing, by keys that hold positions."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gibbskit.expressions.constant import Constant
from gibbskit.expressions.emitter import Emitter, RowContext
from gibbskit.expressions.expression import Expression, Values
from gibbskit.expressions.gather import Gather, Rearranged, copy_label_type, number_entries
from gibbskit.expressions.layout import (
    AxisMap,
    Dimension,
    Layout,
    broadcast_layouts,
    map_broadcast_axes,
)
from gibbskit.expressions.traversal import Recursion

KEY = "key"
"""Among the items of a subscript, the placeholder for the next key."""


def validate_position(index: float, size: int) -> int:
    if not 0 <= index < size or index != np.floor(index):
        raise IndexError("A variable that is used as an index is not a position on its axis.")
    return int(index)


class Subscript(Gather):
    """`source[items]`. The operands are the source and then the keys."""

    items: tuple[Any, ...]
    """None for a new axis, and a slice or `KEY` for each axis of the source."""
    source_layout: Layout

    def __init__(
        self, source: Expression, items: Sequence[Any], source_layout: Layout | None = None
    ) -> None:
        keys = [item for item in items if isinstance(item, Expression)]
        self._set(items=tuple(KEY if isinstance(item, Expression) else item for item in items))
        self._set(operands=(source.as_codes(), *keys), source_layout=source_layout or source.layout)
        copy_label_type(source, self)
        self._set(layout=self._infer_layout(f"The index into {source!r:.60}"))

    @property
    def is_vector_lookup(self) -> bool:
        """Whether the one key holds the flat positions itself."""
        return self.items == (KEY,)

    def _infer_layout(self, error_context: str) -> Layout:
        keys = self.operands[1:]
        if self.is_vector_lookup:
            return keys[0].layout.as_vector()
        layouts = [key.layout.as_matrix() for key in keys]
        key_layout = broadcast_layouts(layouts, keys, error_context)
        axes = iter(zip(*self.source_layout[:2], strict=True))
        kept: list[tuple[int, Dimension]] = []
        for item in self.items:
            length, dimension = (1, Dimension()) if item is None else next(axes)
            if item is None or item == slice(None):
                kept.append((length, dimension))
            elif item != KEY:  # Without labels, or x[1:] - x[:-1] would pair unequal ones.
                kept.append((len(range(length)[item]), Dimension()))
        start = self._key_start
        kept[start:start] = zip(*key_layout[:2], strict=True)
        return Layout(tuple(x for x, _ in kept), tuple(x for _, x in kept))

    @property
    def _key_start(self) -> int:
        """The first axis of the keys in the result: as in NumPy, 0 unless they are adjacent."""
        indexes = [j for j, item in enumerate(self.items) if item == KEY]
        return indexes[0] if indexes and indexes[-1] - indexes[0] < len(indexes) else 0

    @property
    def key_axes(self) -> list[int]:
        """For each key, the axis of the source that it indexes."""
        return [j for j, x in enumerate(x for x in self.items if x is not None) if x == KEY]

    def map_axes(self) -> list[AxisMap]:
        if self.is_vector_lookup:
            return [{}, {k: k for k in range(self.ndim)}]
        start, unkeyed = self._key_start, [item for item in self.items if item != KEY]
        end = start + self.ndim - len(unkeyed)
        result_axes = iter([*range(start), *range(end, self.ndim)])
        source_axes, source_map = itertools.count(), {}
        for item in self.items:
            source_axis = None if item is None else next(source_axes)
            result_axis = None if item == KEY else next(result_axes)
            if item == slice(None):
                source_map[result_axis] = source_axis
        shapes = (key.layout.as_matrix().shape for key in self.get_keys())
        return [source_map, *(map_broadcast_axes(self.shape[:end], x) for x in shapes)]  # type: ignore[list-item]

    def _select(self, array: np.ndarray, keys: Sequence[np.ndarray]) -> np.ndarray:
        remaining = iter(keys)
        return np.ravel(array[tuple(next(remaining) if x == KEY else x for x in self.items)])

    @functools.cached_property
    def _structure(self) -> tuple[np.ndarray, list[tuple[Expression, int, int]]]:
        """The positions where all keys are 0; and each key by entry, its axis length and stride."""
        shape, keys = self.source_layout.shape, self.operands[1:]
        if self.is_vector_lookup:
            return np.zeros(1, int), [(keys[0], shape[0], 1)]
        zeros = [np.zeros(key.layout.as_matrix().shape, int) for key in keys]
        terms = []
        for k, (key, axis) in enumerate(zip(keys, self.key_axes, strict=True)):
            # An array that holds its own index along this axis identifies which entry of the key
            # each entry of the result uses.
            ramp = np.arange(key.size).reshape(-1, *[1] * (len(shape) - axis - 1))
            ramp = np.broadcast_to(ramp, (*shape[:axis], key.size, *shape[axis + 1 :]))
            key_entries = self._select(
                ramp, [*zeros[:k], number_entries(zeros[k].shape), *zeros[k + 1 :]]
            )
            if key.size > 1:
                key = Rearranged(
                    key, (key.size,), functools.partial(np.take, indices=key_entries), self.layout
                )
            terms.append((key, shape[axis], int(np.prod(shape[axis + 1 :]))))
        base = self._select(number_entries(shape), zeros)
        return base if base.any() or not keys else base[:1], terms

    def get_positions(self, values: Values) -> np.ndarray:
        positions, terms = self._structure
        for key, length, stride in terms:
            key_values = key.evaluate(values)
            if key.unknowns:
                is_in_range = (key_values >= 0) & (key_values < length)
                for index in key_values[~(is_in_range & (key_values == np.floor(key_values)))]:
                    raise IndexError(
                        f"The index {key!r:.80} into {self.operands[0]!r:.60} is {index:g}, "
                        f"but must be an integer from 0 to {length - 1}."
                    )
            positions = positions + stride * key_values.astype(np.int64)
        return positions

    def emit(self, emitter: Emitter, context: RowContext) -> Recursion[str]:
        if self.is_static:
            return (yield from super().emit(emitter, context))
        table, terms = self._structure
        for key, _, stride in terms:
            if not key.unknowns:
                table = table + stride * key.evaluate({}).astype(np.int64)
        indices = []
        for key, length, stride in terms:
            if key.unknowns:
                arguments = f"{(yield key, context)}, {emitter.add_field(length)}"
                validate = emitter.add_function(validate_position)
                indices.append(emitter.add_local(f"{validate}({arguments})"))
                table = table[..., None] + stride * np.arange(length)
        return (yield self.operands[0], context.select_entries(table, *indices))

    def describe(self, operands: list[str], checksum: Callable[[np.ndarray], str]) -> str:
        if self.is_static:
            return super().describe(operands, checksum)
        structure = [] if self.is_vector_lookup else [str(self.items)]
        return f"entries({', '.join(operands + structure)})"

    def rebuild(self, *operands: Expression) -> Expression:
        source, keys = operands[0], iter(operands[1:])
        layout = source.layout.as_vector()
        if len(layout.shape) != len(self.source_layout.shape):
            layout = source.layout.as_matrix()
        if len(layout.shape) != len(self.source_layout.shape):  # It is read in another shape.
            layout = self.source_layout
        items = [next(keys) if item == KEY else item for item in self.items]
        return copy_label_type(self, type(self)(source, items, layout))

    def format(self, operands: list[str]) -> str:
        keys = zip(self.operands[1:], operands[1:], strict=True)
        dimensions, texts = iter(self.source_layout.dimensions), []
        for item in self.items:
            names = None if item is None else next(dimensions).names
            if item != KEY:
                bounds = ("None",) if item is None else (item.start, item.stop, item.step)
                text = ":".join("" if x is None else str(x) for x in bounds)
                texts.append(text if item is None or item.step else text[:-1])
                continue
            key, text = next(keys)
            if isinstance(key, Constant) and key.shape:
                text = "..."
            elif isinstance(key, Constant) and names is not None:
                text = str(names[int(key.value)])
            texts.append(text)
        return f"{operands[0]}[{', '.join(texts)}]"


def take_entries(source: Expression, positions: Expression) -> Expression:
    """The entries of `source` at these flat positions, whatever labels either has."""
    if source.ndim == 1:
        return Subscript(source, [positions])
    return Subscript(source, [positions], Layout.from_shape([source.size]))


def take_along_last_axis(source: Expression, positions: Expression) -> Expression:
    """From each vector of `source`, or from its only one, the entry at its own position."""
    length = source.shape[-1]
    if source.size == length:
        return take_entries(source, positions)
    rows = Constant.from_array(number_entries(positions.shape))
    return Subscript(source, [rows, positions], Layout.from_shape([rows.size, length]))
