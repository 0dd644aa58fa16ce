"""`Whitening`: the map from a standard normal vector w to a block's entries (Rue 2001).

With precision L Lᵀ, the coordinates are z = reference + L⁻ᵀ (centre + w). Linear constraints are
orthonormalised in that space and projected out, which conditions on them exactly.
"""

from typing import Any, Self

import attrs
import numpy as np

from gibbskit.compiler import PassedByReference, combine_objects
from gibbskit.gaussian.assembly import SparseMatrix, build_addition
from gibbskit.gaussian.system import Block, System
from gibbskit.numerics.linalg import add_scaled, copy_vector, dot, fill_zeros
from gibbskit.numerics.sparse_cholesky import Cholesky
from gibbskit.state import State
from gibbskit.threads import SERIAL_BLAS


@attrs.frozen(eq=False)
class Whitening(PassedByReference):
    """A coordinate whose pivot vanishes keeps its reference value, like a further constraint."""

    cholesky: Cholesky
    constant: np.ndarray
    terms: Any
    """Its `run` adds the system's terms to `sums`."""
    extra_terms: Any
    to_z: SparseMatrix
    from_z: SparseMatrix
    constraints: SparseMatrix
    positions: np.ndarray
    sums: np.ndarray
    factored: np.ndarray
    """The matrix that `cholesky` holds the factor of."""
    basis: np.ndarray
    """A row for each constraint, ending with its residual at the reference."""
    norms: np.ndarray
    reference: np.ndarray
    reference_z: np.ndarray
    centre: np.ndarray
    scratch: np.ndarray
    entries: np.ndarray
    """The result of `map_point`."""

    @classmethod
    def allocate(cls, state: State, block: Block, system: System, *extra_terms: Any) -> Self:
        cholesky, size = Cholesky.allocate(system.structure), len(system.order)
        if cholesky.routines[0]:
            state.requirements.append(SERIAL_BLAS)
        sums = system.constant.copy()
        spans = (state.graph.spans[member] for member in block.members)
        return cls(
            cholesky,
            system.constant,
            build_addition(system.terms, state.values, sums),
            combine_objects(extra_terms, "add"),
            system.to_z,
            system.from_z,
            system.constraints,
            np.concatenate([np.arange(x.start, x.stop, dtype=np.uint32) for x in spans]),
            sums,
            np.full(system.structure.entry_count, np.nan),
            np.zeros((len(system.constraints.starts) - 1, size + 1)),
            np.zeros(len(system.constraints.starts) - 1),
            *np.zeros((5, size)),
        )

    def set_reference(self, values: np.ndarray) -> None:
        for j in range(len(self.positions)):
            self.reference[j] = values[self.positions[j]]
        for j in range(len(self.positions)):
            self.reference_z[j] = self.to_z.dot(j, self.reference)

    def refresh(self, values: np.ndarray) -> None:
        """Adjust to the other variables."""
        sums, is_changed = self.sums, False
        copy_vector(self.constant, sums)
        self.terms.run()
        self.extra_terms.add(values, sums)
        for slot in range(len(self.factored)):
            is_changed |= self.factored[slot] != sums[slot]
            self.factored[slot] = sums[slot]
        if is_changed:
            self.cholesky.factor(sums)
        copy_vector(sums[len(self.factored) :], self.centre)
        self.cholesky.subtract_product(sums, self.reference_z, self.centre)
        self.cholesky.solve_lower(self.centre)
        size = len(self.centre)
        for k in range(len(self.basis)):
            row = self.basis[k]
            fill_zeros(row)
            self.constraints.add_row(k, 1.0, row)
            row[size] = self.constraints.dot(k, self.reference_z)
            self.cholesky.solve_lower(row)
            for j in range(k):
                add_scaled(row, self.basis[j], -dot(row[:size], self.basis[j]))
            self.norms[k] = norm = np.sqrt(dot(row[:size], row))
            for j in range(size + 1):
                row[j] /= norm

    def compute_log_jacobian(self) -> float:
        """Of `map_point`; -inf if a pivot has vanished."""
        total = self.cholesky.compute_log_inverse_determinant()
        for k in range(len(self.norms)):
            total -= np.log(self.norms[k])
        return total

    def project(self, vector: np.ndarray) -> float:
        """Remove the part of `vector` that does not move the entries; return its squared norm."""
        total = 0.0
        for k in range(len(self.basis)):
            component = dot(vector, self.basis[k])
            add_scaled(vector, self.basis[k], -component)
            total += component * component
        for j in range(len(vector)):
            if self.cholesky.reciprocals[j] == 0:
                total, vector[j] = total + vector[j] ** 2, 0.0
        return total

    def map_point(self, w: np.ndarray) -> float:
        """Set `entries`. Return the standard normal log density of the unused part of `w`."""
        change, size = self.scratch, len(w)
        copy_vector(w, change)
        unused = self.project(change) if len(self.basis) else 0.0
        add_scaled(change, self.centre, 1.0)
        for k in range(len(self.basis)):
            row = self.basis[k]
            add_scaled(change, row, -(dot(change, row) + row[size]))
        self.cholesky.solve_upper(change)
        for j in range(size):
            self.entries[j] = self.reference[j] + self.from_z.dot(j, change)
        return -unused / 2

    def locate_reference(self, w: np.ndarray, rng: np.random.Generator) -> None:
        """Set `w` to a point that maps to the reference, with a fresh draw of its unused part."""
        noise = self.scratch
        for j in range(len(w)):
            is_needed = len(self.basis) or self.cholesky.reciprocals[j] == 0
            noise[j] = rng.standard_normal() if is_needed else 0.0
            w[j] = -self.centre[j] - noise[j]
        self.project(w)
        add_scaled(w, noise, 1.0)

    def whiten_gradient(self, gradient: np.ndarray, out: np.ndarray) -> None:
        fill_zeros(out)
        for j in range(len(out)):
            self.from_z.add_row(j, gradient[j], out)
        self.cholesky.solve_lower(out)

    def write_entries(self, values: np.ndarray) -> None:
        for j in range(len(self.positions)):
            values[self.positions[j]] = self.entries[j]
