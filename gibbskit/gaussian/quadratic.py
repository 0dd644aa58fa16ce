"""`Quadratic`: a term of a block's conditional with a weight and a slope for each predictor."""

from typing import Any, Self

import attrs
import numpy as np
from scipy import sparse

from gibbskit.compiler import PassedByReference, combine_objects
from gibbskit.compiler.fortran import call_fortran, get_routine_address
from gibbskit.expressions.codegen import CodeGenerator
from gibbskit.gaussian.assembly import SparseMatrix, Term, build_addition
from gibbskit.gaussian.system import System
from gibbskit.numerics.elimination import Supernodes
from gibbskit.numerics.linalg import add_scaled, fill_zeros
from gibbskit.numerics.sparse_cholesky import PLAIN, TRANSPOSED
from gibbskit.state import State
from gibbskit.threads import SERIAL_BLAS
from gibbskit.variables.graph import Graph

MIN_DENSE_FRACTION, CHUNK_SIZE = 0.125, 256


@attrs.frozen(eq=False)
class SplitDesign(PassedByReference):
    """A design matrix whose well-filled columns are stored densely, for BLAS."""

    sparse_part: SparseMatrix
    dense_part: np.ndarray
    dense_columns: np.ndarray
    cells: np.ndarray
    """For each product with a dense column: its slot, and its row and column in `products`."""

    @classmethod
    def from_matrix(cls, matrix: Any, structure: Supernodes) -> Self:
        counts = np.bincount(matrix.indices, minlength=matrix.shape[1])
        is_dense = counts > MIN_DENSE_FRACTION * matrix.shape[0]
        dense, (rows, columns) = np.flatnonzero(is_dense), structure.list_cells()
        slots = np.flatnonzero((rows >= columns) & (is_dense[rows] | is_dense[columns]))
        rows, columns = rows[slots], columns[slots]
        first, second = np.where(is_dense[rows], (columns, rows), (rows, columns))
        return cls(
            SparseMatrix.from_matrix(matrix @ sparse.diags_array(1.0 * ~is_dense)),
            np.ascontiguousarray(matrix[:, dense].toarray()),
            dense,
            np.column_stack([slots, first, np.searchsorted(dense, second)]).astype(np.uint32),
        )

    def dot(self, row: int, vector: np.ndarray) -> float:
        total = self.sparse_part.dot(row, vector)
        for k in range(len(self.dense_columns)):
            total += self.dense_part[row, k] * vector[self.dense_columns[k]]
        return total


@attrs.frozen(eq=False)
class Quadratic(PassedByReference):
    """Each column of `design` is multiplied by one of `multipliers`, of which the first is 1."""

    design: SplitDesign
    structure: Supernodes
    multiplier_update: Any
    slot_keys: np.ndarray
    """For each slot of `sums`, the indices of its two multipliers."""
    multipliers: np.ndarray
    sums: np.ndarray
    """Its part of a `System`'s sums, without the multipliers."""
    products: np.ndarray
    """The weighted products of each column with each dense column."""
    dense_products: np.ndarray
    """Those of the dense columns, and then of the slopes."""
    weighted: np.ndarray
    dgemm: int

    @classmethod
    def allocate(cls, state: State, system: System, sums: np.ndarray) -> Self:
        design, multiplier_terms, slot_keys = state.graph.get_or_build(
            ("quadratic", id(system)), lambda: _plan_quadratic(state.graph, system)
        )
        multipliers = np.ones(len(system.predictor_design))
        if width := len(design.dense_columns):
            state.requirements.append(SERIAL_BLAS)
        return cls(
            design,
            system.structure,
            build_addition(multiplier_terms, state.values, multipliers),
            slot_keys,
            multipliers,
            sums,
            np.zeros((len(system.order), width)),
            np.zeros((width + 1, width)),
            np.zeros((CHUNK_SIZE, width + 1)),
            get_routine_address("dgemm") if width else 0,
        )

    def add(self, values: np.ndarray, sums: np.ndarray) -> float:
        multipliers, keys = self.multipliers, self.slot_keys
        self.multiplier_update.run()
        for slot in range(len(sums)):
            scale = multipliers[keys[slot, 0]] * multipliers[keys[slot, 1]] if len(keys) else 1.0
            sums[slot] += scale * self.sums[slot]
        return 0.0

    def scale_coordinates(self, z: np.ndarray, out: np.ndarray) -> None:
        """Set `out` to `z` times the multipliers, as last updated."""
        for j in range(len(z)):
            key = self.slot_keys[self.structure.entry_count + j, 0] if len(self.slot_keys) else 0
            out[j] = self.multipliers[key] * z[j]

    def sum_rows(self, weights: np.ndarray, slopes: np.ndarray) -> None:
        """Set `sums` to Xᵀ diag(`weights`) X, and then Xᵀ `slopes`."""
        design, sums, structure = self.design, self.sums, self.structure
        matrix, information = design.sparse_part, sums[structure.entry_count :]
        fill_zeros(sums)
        fill_zeros(self.products.ravel())
        for i in range(len(weights)):
            for a in range(matrix.starts[i], matrix.starts[i + 1]):
                column, scaled = matrix.columns[a], weights[i] * matrix.entries[a]
                information[column] += slopes[i] * matrix.entries[a]
                sums[structure.columns[column, 0]] += scaled * matrix.entries[a]
                for b in range(matrix.starts[i], a):
                    slot = structure.find_slot(int(column), int(matrix.columns[b]))
                    sums[slot] += scaled * matrix.entries[b]
                add_scaled(self.products[column], design.dense_part[i], scaled)
        self._multiply_dense_columns(weights, slopes)
        width, cells = len(design.dense_columns), design.cells
        for k in range(width):
            add_scaled(self.products[design.dense_columns[k]], self.dense_products[k], 1.0)
            information[design.dense_columns[k]] = self.dense_products[width, k]
        for k in range(len(cells)):
            sums[cells[k, 0]] = self.products[cells[k, 1], cells[k, 2]]

    def _multiply_dense_columns(self, weights: np.ndarray, slopes: np.ndarray) -> None:
        dense, weighted, width = self.design.dense_part, self.weighted, len(self.dense_products) - 1
        for start in range(0, len(weights) if width else 0, CHUNK_SIZE):
            count = min(CHUNK_SIZE, len(weights) - start)
            for i in range(count):
                for k in range(width):
                    weighted[i, k] = weights[start + i] * dense[start + i, k]
                weighted[i, width] = slopes[start + i]
            call_fortran(
                self.dgemm, PLAIN, TRANSPOSED, width, width + 1, count, 1.0, dense[start], width,
                weighted[0], width + 1, 1.0 if start else 0.0, self.dense_products[0], width,
            )  # fmt: skip


def has_shared_columns(system: System) -> bool:
    """Whether a column has several multipliers. A `Quadratic` keeps only the last."""
    columns = np.concatenate([np.unique(x.indices) for x in system.predictor_design.values()])
    return len(np.unique(columns)) < len(columns)


def _plan_quadratic(graph: Graph, system: System) -> tuple[Any, ...]:
    keys, column_keys = list(system.predictor_design), np.zeros(len(system.order), np.uint16)
    parts = system.predictor_design.values()
    for index, matrix in enumerate(parts):
        column_keys[matrix.indices] = index
    design = sum(x @ sparse.diags_array(1.0 * (column_keys == k)) for k, x in enumerate(parts))
    slot_keys = np.zeros((0, 2), np.uint16)
    if len(keys) > 1:
        cells = column_keys[np.column_stack(system.structure.list_cells())]
        slot_keys = np.vstack([cells, np.column_stack([column_keys, 0 * column_keys])])
    multipliers = [build_writer(graph, x, np.zeros(1, int), k) for k, x in enumerate(keys) if k]
    split = SplitDesign.from_matrix(sparse.csr_array(design), system.structure)
    return split, combine_objects(multipliers, "add"), slot_keys


def build_writer(graph: Graph, node: Any, entries: np.ndarray, start: int) -> Term:
    """A term that writes `entries` of `node` to an array, from index `start`."""
    generator = CodeGenerator(graph, entries)
    generator.add_line(f"out[{generator.add_field(start)} + i] = {generator.emit_entry(node)}")
    return Term.from_code(generator, "0.0")
