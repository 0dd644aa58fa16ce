"""`stack` and `concatenate`."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from gibbskit.expressions.composite import Composite
from gibbskit.expressions.constant import Constant, as_expression
from gibbskit.expressions.elementwise import Operation
from gibbskit.expressions.expression import Expression, Values, implements
from gibbskit.expressions.gather import number_entries, reshape
from gibbskit.expressions.indexing import as_numbers
from gibbskit.expressions.layout import AxisMap, Dimension, Layout, merge_dimensions
from gibbskit.expressions.operations import select
from gibbskit.expressions.subscript import take_entries


class Joined(Composite):
    axis: int
    adds_axis: bool
    """True for `stack`, False for `concatenate`."""
    positions: np.ndarray
    """For each entry, its index among the entries of all operands in turn."""

    def __init__(self, arrays: Sequence[Any], axis: int, adds_axis: bool) -> None:
        nodes = tuple(as_numbers(as_expression(array)) for array in arrays)
        layouts = [node.layout.as_vector() for node in nodes]
        if not adds_axis and (axis or any(len(layout.shape) > 1 for layout in layouts)):
            layouts = [node.layout.as_matrix() for node in nodes]
        join: Any = np.stack if adds_axis else np.concatenate
        starts = np.cumsum([0, *(node.size for node in nodes)])
        try:
            positions = join(
                [number_entries(x.shape) + k for x, k in zip(layouts, starts, strict=False)], axis
            )
        except ValueError as error:
            shapes = [layout.shape for layout in layouts]
            raise ValueError(
                f"Cannot {join.__name__} the shapes {shapes!s:.200}: {error}."
            ) from None
        axis = normalize_axis_index(axis, positions.ndim)
        context = f"{join.__name__} of {nodes[0]!r:.60} and others"
        dimensions = [
            merge_dimensions([layout.dimensions[k] for layout in layouts], context)
            for k in range(len(layouts[0].shape))
            if adds_axis or k != axis
        ]
        dimensions.insert(axis, Dimension())
        self._set(operands=nodes, axis=axis, adds_axis=adds_axis, positions=positions.ravel())
        self._set(layout=Layout(positions.shape, tuple(dimensions)))

    def get_inputs(self) -> tuple[Expression, ...]:
        return self.operands

    def compute(self, values: Values, *arrays: np.ndarray) -> np.ndarray:
        draw_shape = np.broadcast_shapes(*(array.shape[:-1] for array in arrays))
        parts = [np.broadcast_to(array, (*draw_shape, array.shape[-1])) for array in arrays]
        return np.concatenate(parts, axis=-1)[..., self.positions]

    def expand(self) -> Expression:
        """A balanced tree of `where`, whose depth is logarithmic in the number of operands."""
        starts = np.cumsum([0, *(node.size for node in self.operands)])

        def build_tree(low: int, high: int) -> Expression:
            node, middle = self.operands[low], (low + high) // 2
            if high - low > 1:
                is_left = Constant.from_array(self.positions < starts[middle])
                return Operation(select, is_left, build_tree(low, middle), build_tree(middle, high))
            if node.size == 1:
                return reshape(node, ()) if node.shape else node
            offsets = (self.positions - starts[low]) % node.size
            return take_entries(node, Constant.from_array(offsets))

        return build_tree(0, len(self.operands))

    def map_axes(self) -> list[AxisMap]:
        axes = [k for k in range(self.ndim) if k != self.axis]
        operand_axes = range(len(axes)) if self.adds_axis else axes
        return [dict(zip(axes, operand_axes, strict=True))] * len(self.operands)

    def rebuild(self, *operands: Expression) -> Expression:
        return Joined(operands, self.axis, self.adds_axis)

    def describe(self, operands: list[str], checksum: Callable[[np.ndarray], str]) -> str:
        return f"Joined({', '.join(operands)}, {checksum(self.positions)})"

    def format(self, operands: list[str]) -> str:
        return f"{'stack' if self.adds_axis else 'concatenate'}([{', '.join(operands)}])"


@implements(np.stack)
def stack(arrays: Sequence[Any], axis: int = 0) -> Expression:
    return Joined(list(arrays), axis, adds_axis=True)


@implements(np.concatenate)
def concatenate(arrays: Sequence[Any], axis: int | None = 0) -> Expression:
    if axis is None:
        arrays = [reshape(array, -1) for array in arrays]
    return Joined(list(arrays), axis or 0, adds_axis=False)
