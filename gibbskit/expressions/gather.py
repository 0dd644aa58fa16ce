"""Nodes that select or rearrange the entries of one operand."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from gibbskit.expressions.constant import as_expression
from gibbskit.expressions.emitter import Emitter, RowContext
from gibbskit.expressions.expression import Expression, Values, implements
from gibbskit.expressions.layout import (
    AxisMap,
    Layout,
    Shape,
    broadcast_layouts,
    map_broadcast_axes,
    resolve_columns,
)
from gibbskit.expressions.traversal import Recursion


def number_entries(shape: Shape) -> np.ndarray:
    """An array that holds the flat index of each of its entries."""
    return np.arange(np.prod(shape, dtype=int)).reshape(shape)


def copy_label_type(source: Expression, target: Expression) -> Expression:
    target._set(categories=source.categories, label_data=source.label_data)
    return target


class Gather(Expression):
    """Entry e is entry `get_positions(values)[e]` of the first operand."""

    def get_positions(self, values: Values) -> np.ndarray:
        raise NotImplementedError

    def get_keys(self) -> tuple[Expression, ...]:
        return self.operands[1:]

    @property
    def is_static(self) -> bool:
        """Whether the positions depend on no unknown."""
        return not any(key.unknowns for key in self.get_keys())

    @property
    def selected_operand(self) -> Expression:
        return self.operands[0]

    def apply_index(self, other: Expression) -> Expression:
        if other.size == 1:
            return reshape(other, ()) if other.shape else other
        return copy_label_type(other, self.replace_operands(other, *self.get_keys()))

    def get_inputs(self) -> tuple[Expression, ...]:
        return self.operands[:1]

    def compute(self, values: Values, *arrays: np.ndarray) -> np.ndarray:
        source, positions = arrays[0], self.get_positions(values)
        if positions.ndim == 1:
            return source[..., positions]
        source = np.broadcast_to(source, (*positions.shape[:-1], source.shape[-1]))
        return np.take_along_axis(source, positions, axis=-1)

    def emit(self, emitter: Emitter, context: RowContext) -> Recursion[str]:
        entries = self.get_positions({})[context.entries]
        # A broadcast value does not change in the loops over its new axes: read it outside them.
        is_kept = [
            index == "i" or np.ptp(entries, axis=axis).any()
            for axis, index in enumerate(context.indices)
        ]
        entries = np.asarray(entries[tuple(slice(None) if x else 0 for x in is_kept)])
        indices = tuple(index for index, x in zip(context.indices, is_kept, strict=True) if x)
        return (yield self.operands[0], RowContext(entries, indices))

    def get_linear_terms(self) -> list[tuple[Expression, Any]] | None:
        if not self.is_static:
            return None
        source, size = self.operands[0], self.size
        csr_arrays = np.ones(size), self.get_positions({}), np.arange(size + 1)
        return [(source, sparse.csr_array(csr_arrays, (size, source.size)))]

    def describe(self, operands: list[str], checksum: Callable[[np.ndarray], str]) -> str:
        return f"{operands[0]}[{checksum(self.get_positions({}))}]"


class Rearranged(Gather):
    """The operand, under a function of arrays such as a transpose."""

    rearrange: Callable[[np.ndarray], np.ndarray]
    source_shape: Shape
    axis_map: AxisMap
    builder: Callable[[Expression], Expression] | None
    """Rebuilds this node. None for an implicit broadcast, which its consumer repeats."""

    def __init__(
        self,
        source: Expression,
        source_shape: Shape,
        rearrange: Callable[[np.ndarray], np.ndarray],
        layout: Layout,
        builder: Callable[[Expression], Expression] | None = None,
        axis_map: AxisMap | None = None,
    ) -> None:
        self._set(operands=(source.as_codes(),), source_shape=source_shape, rearrange=rearrange)
        if axis_map is None:
            axis_map = {} if builder else map_broadcast_axes(layout.shape, source_shape)
        self._set(layout=layout, builder=builder, axis_map=axis_map)
        copy_label_type(source, self)

    @functools.cached_property
    def _positions(self) -> np.ndarray:
        return self.rearrange(number_entries(self.source_shape)).ravel()

    def get_positions(self, values: Values) -> np.ndarray:
        return self._positions

    def map_axes(self) -> list[AxisMap]:
        return [self.axis_map]

    def has_fixed_length(self, axis: int) -> bool:
        return self.builder is not None and super().has_fixed_length(axis)

    def rebuild(self, *operands: Expression) -> Expression:
        if self.builder is None:
            return operands[0]
        return copy_label_type(self, self.builder(operands[0]))

    def format(self, operands: list[str]) -> str:
        if self.builder is None:
            return operands[0]
        return f"{self.builder.func.__name__}({operands[0]})"  # type: ignore[attr-defined]


def expand(node: Expression, source_shape: Shape, layout: Layout) -> Expression:
    """`node`, read as `source_shape`, with one entry or else one for each entry of `layout`."""
    if node.size in (1, np.prod(layout.shape)):
        return node
    rearrange = functools.partial(np.broadcast_to, shape=layout.shape)
    return Rearranged(node, source_shape, rearrange, layout)


def broadcast_operands(
    operands: Sequence[Expression], error_context: str
) -> tuple[tuple[Expression, ...], Layout]:
    """The operands, each of size 1 or of the full size, and the layout of their combination."""
    layouts = resolve_columns([operand.layout for operand in operands])
    layout = broadcast_layouts(layouts, operands, error_context)
    pairs = zip(operands, layouts, strict=True)
    return tuple(
        expand(operand, operand_layout.shape, layout) for operand, operand_layout in pairs
    ), layout


def fix_shape(node: Expression, layout: Layout) -> Expression:
    """`node` with exactly this layout, so that a column no longer adapts to other operands."""
    return Rearranged(node, layout.shape, np.ravel, Layout(layout.shape, layout.dimensions))


@implements(np.reshape)
def reshape(a: Any, shape: Any) -> Expression:
    node = as_expression(a)
    layout = Layout.from_shape(np.broadcast_to(0, node.shape).reshape(shape).shape)
    return Rearranged(node, node.shape, np.ravel, layout, functools.partial(reshape, shape=shape))


@implements(np.transpose)
def transpose(a: Any, axes: Sequence[int] | None = None) -> Expression:
    node = as_expression(a)
    layout = node.layout.as_matrix()
    if len(layout.shape) < 2:
        return node
    order = range(len(layout.shape))[::-1] if axes is None else axes
    rearrange = functools.partial(np.transpose, axes=axes)
    builder = functools.partial(transpose, axes=axes)
    rearrange(np.broadcast_to(0, layout.shape))  # Validates `axes`.
    axis_map = {k: axis % len(order) for k, axis in enumerate(order)}
    return Rearranged(node, layout.shape, rearrange, layout.select_axes(order), builder, axis_map)
