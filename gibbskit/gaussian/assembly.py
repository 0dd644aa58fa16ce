"""Sums the precision and the information vector of a block from its groups of rows.

Everything that does not depend on an unknown is summed once, so most models need no pass over rows.
"""

import itertools
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np
from scipy import sparse

from gibbskit.compiler import PassedByReference, build_subroutine
from gibbskit.expressions.calls import Placeholder
from gibbskit.expressions.codegen import CodeGenerator
from gibbskit.expressions.constant import Constant
from gibbskit.expressions.emitter import RowContext
from gibbskit.expressions.expression import Expression
from gibbskit.expressions.subscript import take_entries
from gibbskit.gaussian.forms import PrecisionTerm, build_zero_substitutions, get_mean
from gibbskit.gaussian.rows import RowGroup, evaluate_rows
from gibbskit.numerics.elimination import Supernodes, multiply_transposed
from gibbskit.variables.graph import Graph
from gibbskit.variables.variable import Variable


@attrs.frozen(eq=False)
class SparseMatrix(PassedByReference):
    starts: np.ndarray
    columns: np.ndarray
    entries: np.ndarray

    @classmethod
    def from_matrix(cls, matrix: Any) -> "SparseMatrix":
        rows = sparse.csr_array(matrix, dtype=float).sorted_indices()
        return cls(rows.indptr.astype(np.uint32), rows.indices.astype(np.uint32), rows.data)

    def add_row(self, row: int, scale: float, out: np.ndarray) -> float:
        for slot in range(self.starts[row], self.starts[row + 1]):
            out[self.columns[slot]] += scale * self.entries[slot]
        return 0.0

    def dot(self, row: int, vector: np.ndarray) -> float:
        total = 0.0
        for slot in range(self.starts[row], self.starts[row + 1]):
            total += self.entries[slot] * vector[self.columns[slot]]
        return total


@attrs.frozen(eq=False)
class Term(PassedByReference):
    """A generated loop over rows that writes to an array."""

    loop: Any
    row_count: int

    @classmethod
    def from_code(cls, generator: CodeGenerator, code: str) -> "Term":
        return cls(generator.build_row_sum(code, "values, out"), len(generator.rows))

    def add(self, values: np.ndarray, out: np.ndarray) -> float:
        return self.loop.sum_rows(values, out, 0, self.row_count)


def build_addition(terms: Any, values: np.ndarray, out: np.ndarray) -> Any:
    """A subroutine for `terms.add(values, out)`, so that all models share a block's kernel."""
    return build_subroutine(type(terms).add, terms, values, out)


class Assembly:
    """Accumulates the `constant` and the `terms` of a `System`."""

    def __init__(self, graph: Graph, members: Sequence[Variable], structure: Supernodes) -> None:
        self.graph, self.structure = graph, structure
        self.constant = np.zeros(structure.entry_count + len(structure.owners))
        self.terms: list[Term] = []
        self._at_zero: Any = build_zero_substitutions(members)

    def add_group(self, group: RowGroup) -> None:
        offsets, varying = self._split_offsets(group)
        entries = np.concatenate([rows.rows for rows in group.rows.values()])
        design = {key: matrix for key, matrix in group.design.items() if matrix.nnz}
        for term in group.precision:
            if not term.scale.unknowns:
                coefficients = term.coefficients * term.scale.evaluate({})[term.indices]
                term = PrecisionTerm(Constant(1), 0 * term.indices, *term[2:4], coefficients)
            for a, b in itertools.combinations_with_replacement(design, 2):
                self._add_precision(_multiply_term(term, entries, a, b), design[a], design[b])
            for key, matrix in design.items():
                scaled = _multiply_term(term, entries, key, 1)
                if offsets.any():
                    cells = term.coefficients * offsets[term.columns], (scaled.indices, term.rows)
                    shape = scaled.scale.size, len(offsets)
                    sums = (sparse.csr_array(cells, shape) @ matrix).tocoo()
                    slots = self.structure.entry_count + sums.col
                    self._add_scaled(scaled.scale, sums.row, slots, sums.data)
                if varying:
                    weighted = sparse.csr_array(
                        sparse.diags_array(term.coefficients) @ matrix[term.rows]
                    )
                    for item in varying:
                        self._add_varying_offsets(scaled, weighted, *item)

    def _add_precision(self, term: PrecisionTerm, left: Any, right: Any) -> None:
        if term.scale.size == 1:
            middle = sparse.csr_array((term.coefficients, term[2:4]), (left.shape[0],) * 2)
            product = multiply_transposed(left, middle @ right).tocoo()
            indices, first, second = np.zeros(product.nnz, int), product.row, product.col
            entries = product.data
        else:
            indices, first, second, entries = _expand_products(term, left, right)
        # For different parts of the design, the transpose is added too.
        entries = entries * (first >= second if left is right else 1 + (first == second))
        kept = np.flatnonzero(entries)
        cells = np.sort([second[kept], first[kept]], axis=0).astype(np.int64)
        slots = self.structure.find_slots(cells[1], cells[0])
        self._add_scaled(term.scale, indices[kept], slots, entries[kept])

    def _split_offsets(self, group: RowGroup) -> tuple[np.ndarray, list[tuple[Any, ...]]]:
        """The constant values less their means, where the members are 0; and the other ones."""
        offsets, varying, stop = np.zeros(group.design[1].shape[0]), [], 0
        for variable, rows in group.rows.items():
            start, stop = stop, stop + len(rows.rows)
            mean = get_mean(self.graph, variable).substitute(self._at_zero)  # type: ignore[union-attr]
            y = self._at_zero.get(variable, variable) if rows.y is None else Placeholder(variable)
            if mean.unknowns or (rows.y is None and y.unknowns):
                cells = slice(None) if variable.event_shape else slice(start, stop)
                varying.append((y, mean, rows, cells))
            else:
                values = evaluate_rows(y, variable, rows) if rows.y is None else rows.y
                offsets[start:stop] = values - evaluate_rows(mean, variable, rows)
        return offsets, varying

    def _add_varying_offsets(
        self,
        term: PrecisionTerm,
        weighted: Any,
        y: Any,
        mean: Any,
        rows: Any,
        cells: slice,
    ) -> None:
        generator = CodeGenerator(self.graph, rows.rows[term.columns[cells] - (cells.start or 0)])
        if rows.y is not None:
            generator.substitutions[y] = rows.y
        scale = generator.emit(term.scale, RowContext(term.indices[cells], ("i",)))
        code = f"({generator.emit_entry(y)} - {generator.emit_entry(mean)}) * {scale}"
        matrix = weighted[cells].tocoo()
        self._add_term(
            generator, code, matrix.row, self.structure.entry_count + matrix.col, matrix.data
        )

    def _add_scaled(self, scale: Expression, indices: Any, slots: Any, entries: Any) -> None:
        """Add `entries` times the entries of `scale` at `indices`."""
        if not scale.unknowns:
            np.add.at(self.constant, slots, scale.evaluate({})[indices] * entries)
        elif len(slots):
            used, rows = np.unique(indices, return_inverse=True)
            generator = CodeGenerator(self.graph, used)
            self._add_term(generator, generator.emit_entry(scale), rows, slots, entries)

    def _add_term(
        self, generator: CodeGenerator, code: str, rows: Any, slots: Any, entries: Any
    ) -> None:
        shape = len(generator.rows), len(self.constant)
        matrix = SparseMatrix.from_matrix(sparse.csr_array((entries, (rows, slots)), shape))
        code = f"{generator.add_field(matrix)}.add_row(i, {code}, out)"
        self.terms.append(Term.from_code(generator, code))


def _multiply_term(
    term: PrecisionTerm, entries: np.ndarray, left: Any, right: Any
) -> PrecisionTerm:
    """`term`, with its rows times the key `left` and its columns times the key `right`."""
    if np.size(left) == np.size(right) == 1:
        return term._replace(scale=left * right * term.scale)

    def take(node: Any, positions: np.ndarray) -> Any:
        if np.size(node) > 1:
            return take_entries(node, Constant.from_array(positions))
        return node.reshape(()) if np.shape(node) else node

    first = take(left, entries[term.rows])
    is_square = left is right and term.rows is term.columns
    product = first * (first if is_square else take(right, entries[term.columns]))
    scale = product * take(term.scale, term.indices)
    return term._replace(scale=scale, indices=np.arange(len(term.rows)))


def _expand_products(term: PrecisionTerm, left: Any, right: Any) -> tuple[np.ndarray, ...]:
    """Each cell's outer product of two rows, as (index into the scale, column, column, entry)."""
    left_counts, right_counts = np.diff(left.indptr)[term.rows], np.diff(right.indptr)[term.columns]
    counts = left_counts.astype(np.int64) * right_counts
    cells = np.repeat(np.arange(len(counts)), counts)
    ranks = np.arange(len(cells)) - (np.cumsum(counts) - counts)[cells]
    first, second = np.divmod(ranks, right_counts[cells])
    first, second = (
        first + left.indptr[term.rows[cells]],
        second + right.indptr[term.columns[cells]],
    )
    entries = term.coefficients[cells] * left.data[first] * right.data[second]
    return term.indices[cells], left.indices[first], right.indices[second], entries
