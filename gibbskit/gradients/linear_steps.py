"""Evaluates `Linear` nodes from tables of memory addresses, so all models share this code."""

import hashlib
import weakref
from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np
from scipy import sparse

from gibbskit.compiler import PassedByReference
from gibbskit.gradients.nodes import Linear, Node, Point
from gibbskit.numerics.vectorized import add_rows, multiply_rows

ALIGNMENT = 8
"""In entries: one cache line."""
MIN_VECTOR_LENGTH = 8
MIN_DENSITY = 0.2
"""A vectorized product costs about this fraction of an indexed one for each entry."""

_blocks = weakref.WeakValueDictionary[Any, np.ndarray]()


@attrs.frozen(eq=False)
class DenseColumns(PassedByReference):
    """`vector` += the sum of each of `rows` times the memory at its address."""

    memory: np.ndarray
    vector: np.ndarray
    scratch: np.ndarray
    rows: np.ndarray
    addresses: np.ndarray

    def run(self) -> None:
        for k in range(len(self.addresses)):
            self.scratch[k] = self.memory[self.addresses[k]]
        add_rows(self.vector, self.rows, self.scratch)


class DenseRows(DenseColumns):
    """The transpose: the memory at each address += its row · `vector`."""

    def run(self) -> None:
        multiply_rows(self.rows, self.vector, self.scratch)
        for k in range(len(self.addresses)):
            self.memory[self.addresses[k]] += self.scratch[k]


@attrs.frozen(eq=False)
class Gathering(PassedByReference):
    memory: np.ndarray
    out: np.ndarray
    sources: np.ndarray

    def run(self) -> None:
        for i in range(len(self.out)):
            self.out[i] = self.memory[self.sources[i]]


@attrs.frozen(eq=False)
class SparseProduct(PassedByReference):
    """Adds products to the memory: first single ones, then the long rows of a CSR matrix."""

    memory: np.ndarray
    targets: np.ndarray
    sources: np.ndarray
    coefficients: np.ndarray
    row_targets: np.ndarray
    row_starts: np.ndarray
    """Indices into `sources` and `coefficients`, past those of `targets`."""

    def run(self) -> None:
        memory, sources, coefficients = self.memory, self.sources, self.coefficients
        for k in range(len(self.targets)):
            memory[self.targets[k]] += coefficients[k] * memory[sources[k]]
        one, two = np.uint64(1), np.uint64(2)  # Unsigned indices need no test for wraparound.
        for row in range(len(self.row_targets)):
            k, stop, even, odd = self.row_starts[row], self.row_starts[row + 1], 0.0, 0.0
            while k + one < stop:
                even += coefficients[k] * memory[sources[k]]
                odd += coefficients[k + one] * memory[sources[k + one]]
                k += two
            if k < stop:
                even += coefficients[k] * memory[sources[k]]
            memory[self.row_targets[row]] += even + odd


def plan_linear_steps(group: Sequence[Linear], addresses: Mapping[Node, int]) -> list[Any]:
    """Functions from a chain's memory to the steps that compute the nodes of `group`.

    Address 0 of the memory holds 0.
    """
    first_steps, dense_steps, triples = [], [], []
    for node in group:
        start, parts = addresses[node], []
        for matrix, source in zip(node.matrices, node.inputs, strict=True):
            allows_zeros = node.is_finite or isinstance(source, Point)
            steps, (rows, columns, values) = _split_dense(
                matrix, start, addresses[source], allows_zeros
            )
            dense_steps += steps
            parts.append((rows, columns + addresses[source], values))
        rows, sources, values = map(np.concatenate, zip(*parts, strict=True))
        # One unit entry of each short row initializes it.
        is_unit = (values == 1) & (np.bincount(rows)[rows] < MIN_VECTOR_LENGTH)
        initial = np.full(node.size, -1)
        initial[rows[is_unit]] = np.flatnonzero(is_unit)
        first_steps.append((start, np.append(sources, 0)[initial]))
        triples.append(
            [np.delete(x, initial[initial >= 0]) for x in (rows + start, sources, values)]
        )
    return [_plan_gathering(first_steps), *dense_steps, *_plan_sparse_product(triples)]


def _plan_gathering(parts: list[tuple[int, np.ndarray]]) -> Any:
    """The nodes of a group are adjacent in memory, apart from padding."""
    start, stop = parts[0][0], parts[-1][0] + len(parts[-1][1])
    sources = np.zeros(stop - start, np.uint32)
    for address, part in parts:
        sources[address - start :][: len(part)] = part
    return lambda memory: Gathering(memory, memory[start:stop], sources)


def _split_dense(matrix: Any, target: int, source: int, allows_zeros: bool) -> tuple[Any, Any]:
    """Steps for the dense columns or rows of `matrix`, and its other entries as triples."""
    entries = matrix.tocoo()
    rows, columns = (x.astype(np.int64) for x in entries.coords)
    steps, remaining = [], np.ones(len(rows), bool)
    sides = [
        (DenseColumns, columns, source, rows, target),
        (DenseRows, rows, target, columns, source),
    ]
    for cls, keys, key_address, indices, address in sorted(sides, key=lambda x: -np.ptp(x[3])):
        counts, length = np.bincount(keys[remaining], minlength=keys.max() + 1), np.ptp(indices) + 1
        threshold = max(MIN_VECTOR_LENGTH, length * (MIN_DENSITY if allows_zeros else 1))
        if (is_dense := remaining & (counts[keys] >= threshold)).any():
            distinct, codes = np.unique(keys[is_dense], return_inverse=True)
            low = indices[is_dense].min()
            block = sparse.coo_array((entries.data[is_dense], (codes, indices[is_dense] - low)))
            steps.append(_plan_dense(cls, block.toarray(), address + low, key_address + distinct))
            remaining &= ~is_dense
    return steps, (rows[remaining], columns[remaining], entries.data[remaining])


def allocate_aligned(size: int) -> np.ndarray:
    """Zeros that start at a cache line."""
    block = np.zeros(size + ALIGNMENT)
    return block[-(block.ctypes.data // 8) % ALIGNMENT :][:size]


def _intern_block(rows: np.ndarray) -> np.ndarray:
    """One copy for a product and for its transpose, so that both fit in the processor's cache."""
    aligned = allocate_aligned(rows.size).reshape(rows.shape)
    aligned[:] = rows
    return _blocks.setdefault((rows.shape, hashlib.sha256(aligned.data).digest()), aligned)


def _plan_dense(cls: Any, rows: np.ndarray, start: int, addresses: np.ndarray) -> Any:
    rows = _intern_block(rows)
    stop, addresses = start + rows.shape[1], addresses.astype(np.uint32)
    return lambda memory: cls(memory, memory[start:stop], np.zeros(len(rows)), rows, addresses)


def _plan_sparse_product(triples: list[Any]) -> list[Any]:
    targets, sources, values = map(np.concatenate, zip(*triples, strict=True))
    if not len(targets):
        return []
    order = np.argsort(targets, kind="stable")
    targets, sources, values = targets[order], sources[order], values[order]
    distinct, starts, counts = np.unique(targets, return_index=True, return_counts=True)
    is_long = counts >= MIN_VECTOR_LENGTH
    # Single products are ordered by their rank in the row, so that none waits for its predecessor.
    ranks = np.arange(len(targets)) - np.repeat(starts, counts)
    order = np.argsort(np.where(np.repeat(is_long, counts), len(targets), ranks), kind="stable")
    single_count = counts[~is_long].sum()
    tables = (
        targets[order[:single_count]].astype(np.uint32),
        sources[order].astype(np.uint32),
        values[order],
        distinct[is_long].astype(np.uint32),
        np.cumsum([single_count, *counts[is_long]]).astype(np.uint64),
    )
    return [lambda memory: SparseProduct(memory, *tables)]
