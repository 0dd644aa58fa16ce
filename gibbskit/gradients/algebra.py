"""Constructors of linear maps and reductions of nodes."""

import functools
from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import sparse

from gibbskit.densities import log_expit
from gibbskit.gradients.nodes import (
    Elementwise,
    Known,
    Linear,
    Node,
    RowFunction,
    Total,
    apply,
    where,
)
from gibbskit.gradients.rules import compute_decay, get_identity, register_row_gradient

MAX_UNROLLED_COLUMNS = 8


def build_selection(positions: np.ndarray, column_count: int, coefficients: Any = 1.0) -> Any:
    """The matrix whose row i has its coefficient in column `positions[i]`."""
    row_count = len(positions)
    arrays = np.full(row_count, coefficients, float), positions, np.arange(row_count + 1)
    return sparse.csr_array(arrays, (row_count, column_count))


def _is_selection(node: Node) -> bool:
    return (
        isinstance(node, Linear)
        and len(node.matrices) == 1
        and np.diff(node.matrices[0].indptr).max() <= 1
    )


def find_slice_start(node: Node) -> int | None:
    """The offset of `node` in its input, if it is a contiguous part of that."""
    if not isinstance(node, Linear) or not _is_selection(node):
        return None
    matrix = node.matrices[0]
    is_slice = matrix.nnz == node.size and (matrix.data == 1).all()
    return int(matrix.indices[0]) if is_slice and (np.diff(matrix.indices) == 1).all() else None


def combine_linear(terms: Iterable[tuple[Any, Node]], is_finite: bool = False) -> Any:
    """The sum of each sparse matrix times its node."""
    groups: dict[int, tuple[Node, list[Any]]] = {}
    offset: Any = 0.0
    for matrix, source in terms:
        if source.size != matrix.shape[1]:
            matrix = sparse.csr_array(matrix.sum(axis=1)[:, None])
        if _is_selection(source):
            matrix, source = matrix @ source.matrices[0], source.inputs[0]  # type: ignore[attr-defined]
        if isinstance(source, Known):
            offset = offset + matrix @ source.values
        elif matrix.nnz:
            groups.setdefault(id(source), (source, []))[1].append(matrix)
    if not groups:
        return Known(offset)
    result = Linear(
        [(_add_matrices(parts), source) for source, parts in groups.values()], is_finite
    )
    is_identity = find_slice_start(result) == 0 and result.size == result.inputs[0].size
    return (result.inputs[0] if is_identity else result) + Known(offset)


def _add_matrices(matrices: list[Any]) -> Any:
    if len(matrices) == 1:
        return matrices[0].tocsr()
    parts = [(x.data, *x.coords) for x in (matrix.tocoo() for matrix in matrices)]
    values, rows, columns = map(np.concatenate, zip(*parts, strict=True))
    return sparse.csr_array((values, (rows, columns)), matrices[0].shape)


def multiply_matrix(matrix: Any, node: Node, is_finite: bool = False) -> Any:
    """`matrix @ node`. A constant factor of `node` joins the matrix."""
    if isinstance(node, Linear) and _is_selection(node) and node.size == matrix.shape[1]:
        matrix, node = matrix @ node.matrices[0], node.inputs[0]
    if isinstance(node, Elementwise) and node.function is np.multiply:
        for factor, other in node.operands, node.operands[::-1]:
            if isinstance(factor, Known) and _is_selection(other) and node.size == matrix.shape[1]:
                size = matrix.shape[1]
                scaling = build_selection(np.arange(size), size, factor.values)
                return combine_linear([(matrix @ scaling, other)], is_finite)
    return combine_linear([(matrix, node)], is_finite)


def take(node: Node, positions: np.ndarray) -> Any:
    if node.size == 1:
        return node
    if (positions == positions[0]).all():
        positions = positions[:1]
    return combine_linear([(build_selection(positions, node.size), node)])


def embed(node: Node, positions: np.ndarray, size: int) -> Any:
    """An array of `size` with `node` at `positions` and 0 elsewhere."""
    return combine_linear([(build_selection(positions, size).T, node)])


def materialize(node: Node, size: int) -> Node:
    """`node` with all `size` entries in memory."""
    if isinstance(node, Known):
        return Known(np.broadcast_to(node.values, size), broadcasts=False)
    return node if node.size == size else Linear([(build_selection(np.zeros(size, int), 1), node)])


def _sum_logs(factors: np.ndarray) -> float:
    """For factors from 1 to 2, with one logarithm for each block of 512."""
    total, stop = 0.0, len(factors) // 4
    for block in range(stop // 128 + 1):
        a = b = c = d = 1.0
        for k in range(128 * block, min(128 * block + 128, stop)):
            a, b = a * factors[4 * k], b * factors[4 * k + 1]
            c, d = c * factors[4 * k + 2], d * factors[4 * k + 3]
        total += np.log(a * b * c * d)
    for k in range(4 * stop, len(factors)):
        total += np.log(factors[k])
    return total


def sum_entries(node: Node, size: int) -> Any:
    """The sum of `node`, broadcast to `size` entries."""
    if node.size == 1:
        return node * Known(size)
    if isinstance(node, Elementwise) and node.function is log_expit:
        x: Any = node.operands[0]
        logs = RowFunction(_sum_logs, [1 + apply(compute_decay, x)], [(node.size,)])
        return Elementwise(get_identity, [Total(node)], Total(where(x > 0, 0, x)) - logs)
    return Known(node.values.sum()) if isinstance(node, Known) else Total(node)


def sum_rows(node: Node, row_count: int, length: int) -> Any:
    size = row_count * length
    if row_count == 1:
        return sum_entries(node, size)
    return multiply_matrix(build_selection(np.arange(size) // length, row_count).T, node)


def repeat_entries(node: Node, length: int) -> Any:
    return take(node, np.arange(node.size * length) // length)


def _find_maximum(row: np.ndarray) -> float:
    largest = -1e308
    for j in range(len(row)):
        largest = row[j] if row[j] > largest else largest
    return largest


register_row_gradient(_find_maximum, 0, None)  # It cancels in `log_sum_exp_rows`.


def log_sum_exp_rows(node: Node, row_count: int, length: int) -> Any:
    if length <= MAX_UNROLLED_COLUMNS and row_count > 1:
        columns = [take(node, np.arange(row_count) * length + j) for j in range(length)]
        largest: Any = functools.reduce(functools.partial(apply, np.maximum), columns, -1e308)
        return largest + np.log(sum(np.exp(column - largest) for column in columns))
    largest = RowFunction(_find_maximum, [materialize(node, row_count * length)], [(length,)])
    terms = np.exp(node - repeat_entries(largest, length))
    return largest + np.log(sum_rows(terms, row_count, length))


def _accumulate(row: np.ndarray) -> np.ndarray:
    out, total = np.empty(len(row)), 0.0
    for j in range(len(row)):
        out[j] = total = total + row[j]
    return out


def _add_accumulation_gradient(out: np.ndarray, weights: np.ndarray, row: np.ndarray) -> None:
    total = 0.0
    for j in range(len(out) - 1, -1, -1):
        total += weights[j]
        out[j] += total


register_row_gradient(_accumulate, 0, _add_accumulation_gradient)


def accumulate_rows(node: Node, row_count: int, length: int) -> Node:
    """The cumulative sum within each row."""
    operands = [materialize(node, row_count * length)]
    return RowFunction(_accumulate, operands, [(length,)], result_shape=(length,))
