"""Left-looking supernodal Cholesky factorization on a fixed pattern, and its triangular solves."""

from typing import Self

import attrs
import numpy as np

from gibbskit.compiler import PassedByReference
from gibbskit.compiler.fortran import call_fortran, get_routine_address
from gibbskit.numerics.elimination import MAX_SHORT_HEIGHT, Supernodes
from gibbskit.numerics.linalg import add_scaled, copy_vector

# A pivot below this fraction of its diagonal entry is dominated by rounding error.
MIN_RELATIVE_PIVOT = 1e-13
# On smaller panels, loops are faster than calls to BLAS and LAPACK.
MIN_BLAS_WIDTH, MIN_BLAS_OPERATIONS = 3, 1500
LOWER, RIGHT, PLAIN, TRANSPOSED = map(ord, "LRNT")


@attrs.frozen(eq=False)
class Cholesky(PassedByReference):
    """One chain's factor L. A column whose pivot vanishes is 0, and so is its reciprocal."""

    structure: Supernodes
    panels: np.ndarray
    reciprocals: np.ndarray
    """Of the diagonal."""
    offsets: np.ndarray
    """Each row's index in the current panel."""
    products: np.ndarray
    status: np.ndarray
    routines: tuple[int, int, int]
    """The addresses of dgemm, dpotrf and dtrsm; 0 if no panel is large enough for them."""

    @classmethod
    def allocate(cls, structure: Supernodes) -> Self:
        widths, heights = np.diff(structure.column_starts), np.diff(structure.row_starts)
        is_large = (widths >= MIN_BLAS_WIDTH) & (widths * heights**2.0 >= MIN_BLAS_OPERATIONS)
        dgemm, dpotrf, dtrsm = (
            get_routine_address(name) if is_large.any() else 0
            for name in ("dgemm", "dpotrf", "dtrsm")
        )
        sources, starts, counts = structure.updates.T
        product_size = ((heights[sources] - starts) * counts)[is_large[sources]].max(initial=0)
        size = len(structure.owners)
        arrays = np.zeros(structure.entry_count), np.zeros(size), np.zeros(size, np.int64)
        scratch = np.zeros(product_size), np.zeros(1, np.int32)
        return cls(structure, *arrays, *scratch, (dgemm, dpotrf, dtrsm))

    def factor(self, matrix: np.ndarray) -> None:
        """`matrix` starts with the lower triangle, in the layout of the panels."""
        structure, panels, reciprocals = self.structure, self.panels, self.reciprocals
        column_starts, row_starts, columns = (
            structure.column_starts,
            structure.row_starts,
            structure.columns,
        )
        for attempt in range(2):  # LAPACK cannot continue past a pivot that vanishes.
            copy_vector(matrix[: len(panels)], panels)
            for j in range(
                len(reciprocals)
            ):  # Until its column is factored, the least valid pivot.
                reciprocals[j] = MIN_RELATIVE_PIVOT * matrix[columns[j, 0]]
            uses_blas, is_complete = attempt == 0 and self.routines[0] != 0, True
            for node in range(len(row_starts) - 1):
                first, width = column_starts[node], column_starts[node + 1] - column_starts[node]
                base, height = structure.panel_starts[node], row_starts[node + 1] - row_starts[node]
                if structure.update_starts[node] < structure.update_starts[node + 1]:
                    self._subtract_updates(node, uses_blas)
                if height <= MAX_SHORT_HEIGHT:
                    for j in range(first, first + width):
                        self._eliminate_short_column(j)
                elif uses_blas and _is_large(width, width * height):
                    is_complete &= self._factor_by_lapack(first, base, width, height)
                else:
                    self._factor_by_loops(first, base, width, height)
            if is_complete:
                return

    def _scale_column(self, j: int) -> None:
        panels, slot = self.panels, self.structure.columns[j, 0]
        reciprocal = 0.0 if panels[slot] <= self.reciprocals[j] else 1 / np.sqrt(panels[slot])
        self.reciprocals[j] = reciprocal
        for index in range(slot, slot + self.structure.columns[j, 2]):
            panels[index] *= reciprocal

    def _eliminate_short_column(self, j: int) -> None:
        panels, products, starts = (
            self.panels,
            self.structure.products,
            self.structure.product_starts,
        )
        self._scale_column(j)
        for k in range(np.uint64(starts[j]), np.uint64(starts[j + 1])):
            panels[products[k, 0]] -= panels[products[k, 1]] * panels[products[k, 2]]

    def _subtract_updates(self, node: int, uses_blas: bool) -> None:
        structure, panels, offsets = self.structure, self.panels, self.offsets
        rows, row_starts, updates = structure.rows, structure.row_starts, structure.updates
        target, target_height = (
            structure.panel_starts[node],
            row_starts[node + 1] - row_starts[node],
        )
        for k in range(target_height):
            offsets[rows[row_starts[node] + k]] = k
        for index in range(structure.update_starts[node], structure.update_starts[node + 1]):
            source, skipped, count = updates[index, 0], updates[index, 1], updates[index, 2]
            width = structure.column_starts[source + 1] - structure.column_starts[source]
            height = row_starts[source + 1] - row_starts[source]
            panel, length = panels[structure.panel_starts[source] + skipped :], height - skipped
            source_rows, products = rows[row_starts[source] + skipped :], self.products
            has_products = uses_blas and _is_large(width, length * count)
            if has_products:
                call_fortran(
                    self.routines[0], PLAIN, TRANSPOSED, length, count, width,
                    1.0, panel, height, panel, height, 0.0, products, length,
                )  # fmt: skip
            last_offset = offsets[source_rows[length - 1]]
            for j in range(count):
                offset = offsets[source_rows[j]]
                column = target + offset * target_height
                for k in range(1 if has_products else width):
                    entries = products[j * length :] if has_products else panel[k * height :]
                    scale = 1.0 if has_products else entries[j]
                    if last_offset - offset == length - 1 - j and length - j > MAX_SHORT_HEIGHT:
                        start = column + offset  # Consecutive rows, for which the loop vectorises.
                        add_scaled(panels[start : start + length - j], entries[j:], -scale)
                        continue
                    for i in range(np.uint64(j), np.uint64(length)):
                        panels[np.uint64(column + offsets[source_rows[i]])] -= scale * entries[i]

    def _factor_by_loops(self, first: int, base: int, width: int, height: int) -> None:
        panel = self.panels[base:]
        for j in range(width):
            for k in range(j):
                source = panel[k * height + j :]
                add_scaled(panel[j * height + j : (j + 1) * height], source, -source[0])
            self._scale_column(first + j)

    def _factor_by_lapack(self, first: int, base: int, width: int, height: int) -> bool:
        """Like `_factor_by_loops`, but False if a pivot vanishes."""
        panel = self.panels[base:]
        call_fortran(self.routines[1], LOWER, width, panel, height, self.status)
        call_fortran(
            self.routines[2], RIGHT, LOWER, TRANSPOSED, PLAIN, height - width, width,
            1.0, panel, height, panel[width:], height,
        )  # fmt: skip
        is_complete = self.status[0] == 0
        for j in range(width):
            is_complete &= panel[j * height + j] ** 2 > self.reciprocals[first + j]
            self.reciprocals[first + j] = 1 / panel[j * height + j]
        return is_complete

    def subtract_product(self, matrix: np.ndarray, x: np.ndarray, out: np.ndarray) -> None:
        """Subtract the product of the symmetric `matrix` and `x` from `out`."""
        columns, rows = self.structure.columns, self.structure.rows
        for j in range(len(x)):
            slot, start, entry = columns[j, 0], columns[j, 1], x[j]
            total = matrix[slot] * entry
            for k in range(np.uint32(1), columns[j, 2]):
                total += matrix[slot + k] * x[rows[start + k]]
                out[rows[start + k]] -= matrix[slot + k] * entry
            out[j] -= total

    def solve_lower(self, x: np.ndarray) -> None:
        """Replace `x` with L⁻¹ x."""
        columns, rows, panels = self.structure.columns, self.structure.rows, self.panels
        for j in range(len(columns)):
            slot, start = columns[j, 0], columns[j, 1]
            x[j] = entry = x[j] * self.reciprocals[j]
            for k in range(np.uint32(1), columns[j, 2]):
                x[rows[start + k]] -= panels[slot + k] * entry

    def solve_upper(self, x: np.ndarray) -> None:
        """Replace `x` with L⁻ᵀ x."""
        columns, rows, panels = self.structure.columns, self.structure.rows, self.panels
        for j in range(len(columns) - 1, -1, -1):
            slot, start, total = columns[j, 0], columns[j, 1], 0.0
            for k in range(np.uint32(1), columns[j, 2]):
                total += panels[slot + k] * x[rows[start + k]]
            x[j] = (x[j] - total) * self.reciprocals[j]

    def compute_log_inverse_determinant(self) -> float:
        """-log det L, or -inf if a pivot has vanished."""
        total, product = 0.0, 1.0
        for j in range(len(self.reciprocals)):
            product *= self.reciprocals[j]
            if not 1e-100 < product < 1e100:
                total, product = total + np.log(product), 1.0
        return total + np.log(product)


def _is_large(width: int, area: int) -> bool:
    return width >= MIN_BLAS_WIDTH and width * area >= MIN_BLAS_OPERATIONS
