"""Matrix products, diagonals and inverses."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from gibbskit.data.conversion import defer_matrix_products
from gibbskit.data.labels import check_label_order
from gibbskit.expressions.axis import Axis
from gibbskit.expressions.calls import MatrixCall
from gibbskit.expressions.composite import Composite, flatten_entries, unflatten_entries
from gibbskit.expressions.constant import Constant, as_expression
from gibbskit.expressions.emitter import Emitter, RowContext
from gibbskit.expressions.expression import Expression, Values, implements, list_nodes
from gibbskit.expressions.gather import Rearranged, fix_shape, reshape
from gibbskit.expressions.indexing import as_numbers
from gibbskit.expressions.layout import (
    AxisMap,
    Dimension,
    Layout,
    broadcast_layouts,
    map_broadcast_axes,
)
from gibbskit.expressions.reductions import Sum
from gibbskit.expressions.subscript import Subscript
from gibbskit.expressions.traversal import Recursion
from gibbskit.numerics.linalg import invert_matrix
from gibbskit.numerics.multivariate import factor_matrices, factor_matrix, invert_matrices

defer_matrix_products(Expression)


class Dot(Expression):
    """A matrix, or vector, of data times a vector."""

    matrix: np.ndarray
    """With its columns in the order of the vector's labels, if they match."""

    def __init__(self, matrix: Expression, vector: Expression) -> None:
        axis = Axis.from_last_axis(vector)._replace(context=f"The product with {vector!r:.60}")
        layout = matrix.layout.as_matrix() if vector.size == 1 else matrix.layout
        if len(layout.shape) == 1:
            check_label_order(axis.names, layout.dimensions[0].names, axis.context)
        columns = layout.dimensions[1].names if len(layout.shape) == 2 else None
        self._set(operands=(matrix, vector), layout=layout.select_axes(slice(-1)))
        order = axis.align_columns(columns)
        self._set(matrix=matrix.evaluate({}).reshape(-1, vector.size)[:, order])

    def map_axes(self) -> list[AxisMap]:
        return [{0: 0} if self.shape else {}, {}]

    def get_inputs(self) -> tuple[Expression, ...]:
        return self.operands[1:]

    def compute(self, values: Values, *arrays: np.ndarray) -> np.ndarray:
        return arrays[0] @ self.matrix.T

    def emit(self, emitter: Emitter, context: RowContext) -> Recursion[str]:
        vector, total = self.operands[1], emitter.add_local("0.0")
        with emitter.open_loop(vector.size) as j:
            rows = RowContext(context.entries, (*context.indices, j))
            coefficient = emitter.add_table(self.matrix[context.entries], rows)
            term = yield vector, RowContext(np.arange(vector.size), (j,))
            emitter.add_line(f"{total} += {coefficient} * {term}")
        return total

    def get_linear_terms(self) -> list[tuple[Expression, Any]]:
        return [(self.operands[1], sparse.csr_array(self.matrix))]

    def rebuild(self, *operands: Expression) -> Expression:
        return multiply_matrices(*operands)

    def describe(self, operands: list[str], checksum: Callable[[np.ndarray], str]) -> str:
        return f"({checksum(self.matrix)} @ {operands[1]})"

    def format(self, operands: list[str]) -> str:
        return "({} @ {})".format(*operands)


class MatrixProduct(Composite):
    shapes: tuple[tuple[int, ...], ...]
    """Of the operands as stacks of matrices, with the same number of axes."""

    def __init__(self, left: Expression, right: Expression) -> None:
        first, second = left.layout.as_matrix(), right.layout.as_matrix()
        context = f"The product of {left!r:.60} and {right!r:.60}"
        stacks = [layout.select_axes(slice(-2)) for layout in (first, second)]
        layout = broadcast_layouts(stacks, [left, right], context)
        rank = len(layout.shape) + 2
        layout = layout.append_axes(first.select_axes(slice(-2, -1)))
        if len(second.shape) > 1:
            layout = layout.append_axes(second.select_axes([-1]))
        shapes = first.shape, second.shape if len(second.shape) > 1 else (*second.shape, 1)
        self._set(operands=(left, right), layout=layout)
        self._set(shapes=tuple((1,) * (rank - len(shape)) + shape for shape in shapes))

    def get_inputs(self) -> tuple[Expression, ...]:
        return self.operands

    def compute(self, values: Values, *arrays: np.ndarray) -> np.ndarray:
        product = np.matmul(*map(unflatten_entries, arrays, self.shapes))
        return flatten_entries(product, product.shape[-len(self.shapes[0]) :])

    def map_axes(self) -> list[AxisMap]:
        stack, maps = self.shape[: len(self.shapes[0]) - 2], []
        for side, operand in enumerate(self.operands):
            shape = operand.layout.as_matrix().shape
            maps.append(map_broadcast_axes(stack, shape[:-2]))
            if len(shape) > 1:
                maps[-1][self.ndim - 1 if side else len(stack)] = len(shape) - 2 + side
        return maps

    def expand(self) -> Expression:
        (left, right), (first, second) = self.operands, self.shapes
        terms = reshape(left, (*first, 1)) * reshape(right, (*second[:-2], 1, *second[-2:]))
        return Sum(terms, axis=-2)

    def rebuild(self, *operands: Expression) -> Expression:
        return MatrixProduct(*operands)

    def format(self, operands: list[str]) -> str:
        return "({} @ {})".format(*operands)


def _is_data(node: Expression) -> bool:
    return not any(x.is_variable for x in list_nodes([node], into_variables=False))


@implements(np.matmul)
def multiply_matrices(a: Any, b: Any) -> Expression:
    left, right = as_numbers(as_expression(a, "The matrix")), as_numbers(as_expression(b))
    first, second = left.layout, right.layout
    if second.shape == (1,):
        first = first.as_matrix()
    inner_axis = max(len(second.shape) - 2, 0)
    if not first.shape or first.shape[-1:] != second.shape[inner_axis:][:1]:
        hint = " Is it transposed?" if first.shape[:1] == second.shape[:1] else ""
        raise ValueError(
            f"Cannot multiply {left!r:.60} of shape {first.shape} by {right!r:.60} of shape "
            f"{second.shape}.{hint}"
        )
    if right.ndim == 1 and left.ndim <= 2 and _is_data(left):
        return Dot(left, right)
    if right.ndim == left.ndim == 1 and _is_data(right):
        return Dot(right, left)
    axis = Axis.from_layout(right, second, inner_axis)
    order = axis.align_columns(first.dimensions[-1].names)
    if not isinstance(order, slice):
        left = Subscript(left, [*[slice(None)] * (len(first.shape) - 1), Constant(order)], first)
    if len(first.shape) == 1:
        left = fix_shape(left, left.layout)
    return MatrixProduct(left, right)


@implements(np.diag)
def build_diagonal(v: Any) -> Expression:
    node = as_expression(v)
    layout = node.layout.as_vector()
    if len(layout.shape) == 1:
        square = Layout(layout.shape * 2, layout.dimensions * 2)
        return np.where(Constant.from_array(np.eye(node.size), square), node, 0)  # type: ignore[return-value]
    if node.ndim != 2:
        raise ValueError(
            f"diag needs a vector or a matrix, but {node!r:.60} has shape {node.shape}."
        )
    names = [dimension.names for dimension in layout.dimensions]
    is_shared = names[0] is not None and names[0].equals(names[1])
    result = Layout((min(node.shape),), (layout.dimensions[0] if is_shared else Dimension(),))
    return Rearranged(node, node.shape, np.diag, result, functools.partial(build_diagonal))


class CholeskyFactor(MatrixCall):
    """NaN for a matrix that is not symmetric and positive definite."""

    row_function, stack_function = staticmethod(factor_matrix), staticmethod(factor_matrices)


@implements(np.linalg.inv)
class Inverse(MatrixCall):
    """The inverse of each matrix in the last two axes."""

    row_function, stack_function = staticmethod(invert_matrix), staticmethod(invert_matrices)

    def __init__(self, a: Any) -> None:
        node = as_numbers(as_expression(a))
        if node.ndim < 2 or node.shape[-1] != node.shape[-2]:
            raise ValueError(f"inv needs square matrices, but {node!r:.60} has shape {node.shape}.")
        order = [*range(node.ndim - 2), -1, -2]
        self._set(operands=(node,), layout=node.layout.select_axes(order))


def invert(matrix: Expression) -> Expression:
    """The inverse, without a second inversion of an `Inverse`."""
    return matrix.operands[0] if isinstance(matrix, Inverse) else Inverse(matrix)
