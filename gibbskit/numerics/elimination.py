"""The structure of a sparse Cholesky factor: a fill-reducing ordering, and supernodes.

A supernode is a run of columns with the same rows below it. It is stored as a dense panel in
column-major order (Ng and Peyton 1993).
"""

from typing import Any, NamedTuple

import attrs
import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from gibbskit.compiler import PassedByReference, run_function

MAX_FACTOR_ENTRIES = 10**8
MAX_SHORT_HEIGHT = 12
MAX_UNORDERED_FILL = 1.3
"""An ordering by degree is kept if the factor has at most this multiple of the matrix's entries."""


def multiply_transposed(left: Any, right: Any) -> Any:
    """`left.T @ right` for CSR matrices of one shape. Large, nearly dense ones use BLAS."""
    operation_count = np.diff(left.indptr).astype(float) @ np.diff(right.indptr)
    if operation_count < max(1e8, 0.1 * left.shape[0] * left.shape[1] ** 2):
        return left.T.tocsr() @ right
    product = left.astype(float).toarray().T @ right.astype(float).toarray()
    return sparse.csr_array(product.astype(left.dtype))


@attrs.frozen(eq=False)
class Supernodes(PassedByReference):
    """Each `*_starts` has an entry for each supernode, and a last one for the end."""

    column_starts: np.ndarray
    row_starts: np.ndarray
    panel_starts: np.ndarray
    rows: np.ndarray
    owners: np.ndarray
    """Each column's supernode."""
    update_starts: np.ndarray
    updates: np.ndarray
    """An earlier supernode, and the start and number of its rows that are columns of this one."""
    columns: np.ndarray
    """For each column: the slot of its diagonal, that entry's index in `rows`, and its length."""
    product_starts: np.ndarray
    """By column. Short supernodes have `products` and no `updates`, to avoid short loops."""
    products: np.ndarray
    """A slot, and the two slots whose product is subtracted from it."""

    @property
    def entry_count(self) -> int:
        return self.panel_starts[len(self.panel_starts) - 1]

    def find_slot(self, row: int, column: int) -> int:
        """The index in the panels of an entry of the lower triangle."""
        owner = self.owners[column]
        first, start = self.column_starts[owner], self.row_starts[owner]
        height = self.row_starts[owner + 1] - start
        low, high = (row - first, 0) if row < self.column_starts[owner + 1] else (0, height - 1)
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if self.rows[start + middle] < row else (low, middle)
        return self.panel_starts[owner] + (column - first) * height + low

    def find_slots(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """`find_slot` for arrays."""
        heights, owners, size = np.diff(self.row_starts), self.owners[columns], len(self.owners)
        keys = np.repeat(np.arange(len(heights)), heights) * size + self.rows
        offsets = np.searchsorted(keys, owners * size + rows) - self.row_starts[owners]
        columns = columns - self.column_starts[owners]
        return self.panel_starts[owners] + columns * heights[owners] + offsets

    def list_cells(self) -> tuple[np.ndarray, np.ndarray]:
        """The row and the column of each slot."""
        owners = np.repeat(np.arange(len(self.panel_starts) - 1), np.diff(self.panel_starts))
        offsets = np.arange(self.entry_count) - self.panel_starts[owners]
        columns, rows = np.divmod(offsets, np.diff(self.row_starts)[owners])
        return self.rows[self.row_starts[owners] + rows], self.column_starts[owners] + columns


class Elimination(NamedTuple):
    order: np.ndarray
    lower: Any
    """The lower triangle of the reordered pattern."""
    parents: np.ndarray
    """The elimination tree."""
    counts: np.ndarray
    """The number of entries in each column of the factor."""

    @property
    def operation_count(self) -> float:
        return float(self.counts @ self.counts.astype(float)) / 2


def plan_elimination(pattern: Any) -> Elimination | None:
    """For a symmetric CSR `pattern` with a full diagonal. None if the factor is too large."""
    degrees = np.diff(pattern.indptr)
    # Eliminating the least connected entries first leaves series and nested effects without fill.
    order, max_unordered = (
        np.argsort(degrees, kind="stable"),
        MAX_UNORDERED_FILL * degrees.sum() / 2,
    )
    if (result := _analyse_order(pattern, order, max_unordered + len(order))) is not None:
        return result
    # Minimum degree takes quadratic time on dense rows, which come last in any case.
    inner, dense = np.split(order, [np.count_nonzero(degrees <= 10 * np.sqrt(len(order)))])
    if len(inner) > 1:
        inner = inner[_order_by_minimum_degree(pattern[inner][:, inner])]
    candidates = [_analyse_order(pattern, np.concatenate([inner, dense]), MAX_FACTOR_ENTRIES)]
    if candidates[0] is not None:
        candidates.append(_analyse_order(pattern, order, candidates[0].counts.sum()))
    return min(filter(None, candidates), key=lambda x: x.operation_count, default=None)


def _order_by_minimum_degree(pattern: Any) -> np.ndarray:
    """SciPy exposes the ordering only through a factorization; an incomplete one is cheapest."""
    size = pattern.shape[0]
    matrix = sparse.csc_array(pattern.astype(float) + size * sparse.eye_array(size))
    options: Any = {"permc_spec": "MMD_AT_PLUS_A", "options": {"SymmetricMode": True}}
    return np.argsort(linalg.spilu(matrix, drop_tol=1, fill_factor=1, **options).perm_c)


def _analyse_order(pattern: Any, order: np.ndarray, max_entries: float) -> Elimination | None:
    lower, size = sparse.tril(pattern[order][:, order], format="csr"), len(order)
    parents, counts = _run_traversal(lower, np.full(size, -1), np.zeros(0, int), max_entries)
    return Elimination(order, lower, parents, counts) if counts.sum() <= max_entries else None


def _run_traversal(
    lower: Any, cursors: np.ndarray, rows: np.ndarray, max_entries: float
) -> tuple[np.ndarray, np.ndarray]:
    parents, marks, counts = (
        np.full(len(cursors), -1),
        np.zeros_like(cursors),
        np.zeros_like(cursors),
    )
    structure = lower.indptr.astype(np.int64), lower.indices.astype(np.int64)
    arguments = *structure, parents, marks, counts, cursors, rows, float(max_entries)
    run_function(_traverse_row_subtrees, *arguments, operation_count=lower.nnz / 2)
    return parents, counts


def _traverse_row_subtrees(
    starts: np.ndarray,
    columns: np.ndarray,
    parents: np.ndarray,
    marks: np.ndarray,
    counts: np.ndarray,
    cursors: np.ndarray,
    rows: np.ndarray,
    max_entries: float,
) -> None:
    """Row i of the factor is the union of the tree's paths from its entries up to i (Liu 1990).

    The rows of column j are written to `rows` from `cursors[j]`, unless that is negative.
    """
    total = 0
    for i in range(len(parents)):
        marks[i] = -1
        for index in range(starts[i], starts[i + 1]):
            j = columns[index]
            while j >= 0 and marks[j] != i:
                parents[j] = i if parents[j] < 0 and j < i else parents[j]
                if cursors[j] >= 0:
                    rows[cursors[j] + counts[j]] = i
                marks[j], counts[j], total, j = i, counts[j] + 1, total + 1, parents[j]
        if total > max_entries:
            return


def build_supernodes(elimination: Elimination) -> Supernodes:
    _, lower, parents, counts = elimination
    size = len(parents)
    continues = (parents[:-1] == np.arange(1, size)) & (counts[:-1] == counts[1:] + 1)
    column_starts = np.flatnonzero(np.r_[True, ~continues, True])
    widths, heights = np.diff(column_starts), counts[column_starts[:-1]]
    row_starts, panel_starts = (np.r_[0, np.cumsum(x)] for x in (heights, heights * widths))
    cursors, rows = np.full(size, -1), np.empty(row_starts[-1], np.int64)
    cursors[column_starts[:-1]] = row_starts[:-1]
    _run_traversal(lower, cursors, rows, np.inf)

    owners, sources = (np.repeat(np.arange(len(widths)), x) for x in (widths, heights))
    targets = owners[rows]
    bounds = np.flatnonzero(np.r_[True, (np.diff(sources) != 0) | (np.diff(targets) != 0), True])
    sources, targets = sources[bounds[:-1]], targets[bounds[:-1]]
    updates = np.column_stack([sources, bounds[:-1] - row_starts[sources], np.diff(bounds)])
    selected = np.flatnonzero((sources != targets) & (heights[sources] > MAX_SHORT_HEIGHT))
    selected = selected[np.argsort(targets[selected], kind="stable")]
    update_starts = np.searchsorted(targets[selected], np.arange(len(widths) + 1))
    offsets = np.arange(size) - column_starts[owners]
    diagonals = panel_starts[owners] + offsets * (heights[owners] + 1)
    columns = np.column_stack([diagonals, row_starts[owners] + offsets, counts]).astype(np.uint32)
    fields = column_starts, row_starts, panel_starts, rows.astype(np.uint32), owners
    structure = Supernodes(*fields, update_starts, updates[selected], columns, rows, rows)
    return _add_products(structure, np.where(heights[owners] > MAX_SHORT_HEIGHT, 0, counts - 1))


def _add_products(structure: Supernodes, lengths: np.ndarray) -> Supernodes:
    """`lengths` counts the entries below the diagonal of each short column."""
    counts = lengths * (lengths + 1) // 2
    starts, columns = np.r_[0, np.cumsum(counts)], np.repeat(np.arange(len(counts)), counts)
    pairs = (
        1 + np.array(np.tril_indices(MAX_SHORT_HEIGHT))[:, np.arange(starts[-1]) - starts[columns]]
    )
    targets = structure.find_slots(*structure.rows[structure.columns[columns, 1] + pairs])
    products = np.column_stack([targets, *(structure.columns[columns, 0] + pairs)])
    return attrs.evolve(structure, product_starts=starts, products=products.astype(np.uint32))
