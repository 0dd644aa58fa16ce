"""The marginal likelihood of a set of regression columns, updated one column at a time.

The posterior of the included coefficients is a least-squares problem with one more row for each
prior. `Basis` keeps an orthonormal basis of its columns, so accuracy depends on their condition
number and not on its square. The Gram matrix gives cheaper estimates, which only rule changes out.
"""

from typing import Self

import attrs
import numpy as np
from numpy.random import Generator

from gibbskit.compiler import PassedByReference
from gibbskit.numerics.linalg import add_scaled, copy_vector, fill_zeros
from gibbskit.numerics.vectorized import compute_dot

MEAN, SD, DEVIATION = range(3)
MAX_SD_RATIO = 1e120
"""A prior sd is clipped to within this factor of the noise sd, so that squares stay finite."""
REORTHOGONALIZATION_RATIO, MAX_ERROR_AMPLIFICATION = 1e-3, 1e10
NOISE_SD, CONDITION_NUMBER, RESPONSE_NORM = range(3)


def clip_sd(sd: float, noise_sd: float) -> float:
    return np.minimum(np.maximum(sd, noise_sd / MAX_SD_RATIO), noise_sd * MAX_SD_RATIO)


@attrs.frozen(eq=False)
class Basis(PassedByReference):
    columns: np.ndarray
    """Row j is column j of the design's triangular factor."""
    gram: np.ndarray
    priors: np.ndarray
    """`MEAN`, `SD` and the drawn `DEVIATION` from that mean, by column."""
    response: np.ndarray
    """In the coordinates of `columns`, minus the included columns times their prior means."""
    vectors: np.ndarray
    """Each basis vector in those coordinates, then its coefficient on the column of each slot."""
    slot_columns: np.ndarray
    column_slots: np.ndarray
    """-1 for an excluded column."""
    count: np.ndarray
    penalties: np.ndarray
    """By slot: (noise sd / prior sd)², the weight of its coefficient in inner products."""
    projections: np.ndarray
    """Of `response` on each basis vector."""
    scalars: np.ndarray
    scratch: np.ndarray

    @classmethod
    def allocate(cls, columns: np.ndarray, gram: np.ndarray) -> Self:
        size, height = columns.shape
        return cls(
            columns=columns,
            gram=gram,
            priors=np.zeros((3, size)),
            response=np.zeros(height),
            vectors=np.zeros((size, height + size)),
            slot_columns=np.zeros(size, np.int64),
            column_slots=np.full(size, -1),
            count=np.zeros(1, np.int64),
            penalties=np.zeros(size),
            projections=np.zeros(size),
            scalars=np.zeros(3),
            scratch=np.zeros(height + size),
        )

    def reset(self, response: np.ndarray, noise_sd: float) -> None:
        copy_vector(response, self.response)
        self.count[0], self.scalars[NOISE_SD] = 0, noise_sd
        for j in range(len(self.column_slots)):
            self.column_slots[j] = -1

    def add_column(self, j: int) -> float:
        """Include column j by Gram-Schmidt, and return the log Bayes factor of that change."""
        count, height, penalty = self.count[0], len(self.response), self._compute_penalty(j)
        new, weighted = self.vectors[count, : height + count], self.scratch[: height + count]
        fill_zeros(new)
        copy_vector(self.columns[j], new)
        squared_norm = self.gram[j, j]
        for iteration in range(3):
            copy_vector(new, weighted)
            for slot in range(count):
                weighted[height + slot] *= self.penalties[slot]
            previous, squared_norm = squared_norm, compute_dot(weighted, new)
            if iteration == 2 or (
                iteration and squared_norm > REORTHOGONALIZATION_RATIO * previous
            ):
                break
            for i in range(count):
                add_scaled(new, self.vectors[i], -compute_dot(weighted, self.vectors[i]))
        product, scale = compute_dot(self.response, new), 1 / np.sqrt(squared_norm + penalty)
        for k in range(len(new)):
            new[k] *= scale
        for i in range(count + 1):
            self.vectors[i, height + count] = scale if i == count else 0.0
        self.slot_columns[count], self.column_slots[j], self.penalties[count] = j, count, penalty
        self.count[0] = count + 1
        add_scaled(self.response, self.columns[j], -self.priors[MEAN, j])
        return self._compute_log_factor(j, penalty, squared_norm, product)

    def remove_column(self, j: int) -> None:
        """A Householder reflection confines column j to the last vector, which is then dropped."""
        last, height, vectors = self.count[0] - 1, len(self.response), self.vectors
        slot, total = self.column_slots[j], self.scratch[: height + last + 1]
        entry, squared_norm = height + slot, 0.0
        for i in range(last):
            squared_norm += vectors[i, entry] ** 2
        if squared_norm > 0:
            pivot = vectors[last, entry]
            norm = np.copysign(np.sqrt(squared_norm + pivot**2), pivot)
            fill_zeros(total)
            for i in range(last + 1):
                add_scaled(total, vectors[i], (vectors[i, entry] + norm * (i == last)) / norm)
            for i in range(last):
                add_scaled(vectors[i, : len(total)], total, -vectors[i, entry] / (norm + pivot))
        for i in range(last):
            vectors[i, entry] = vectors[i, height + last]
        self.slot_columns[slot], self.penalties[slot] = (
            self.slot_columns[last],
            self.penalties[last],
        )
        self.column_slots[self.slot_columns[slot]] = slot
        self.column_slots[j], self.count[0] = -1, last
        add_scaled(self.response, self.columns[j], self.priors[MEAN, j])

    def refresh_projections(self) -> None:
        """Must follow any change of the columns, before `bound_change` or `draw_deviations`."""
        count, height, total = self.count[0], len(self.response), 1.0
        for i in range(count):
            self.projections[i] = compute_dot(self.response, self.vectors[i])
            for slot in range(count):
                column = self.slot_columns[slot]
                total += self.vectors[i, height + slot] ** 2 * self.gram[column, column]
        self.scalars[CONDITION_NUMBER] = np.sqrt(total)
        self.scalars[RESPONSE_NORM] = np.sqrt(compute_dot(self.response, self.response))

    def bound_change(self, j: int) -> float:
        """An upper bound on the log Bayes factor of adding column j, or of removing it."""
        count, height, slot = self.count[0], len(self.response), self.column_slots[j]
        penalty, mean, squares, product = self._compute_penalty(j), self.priors[MEAN, j], 0.0, 0.0
        products = self.scratch[: count if slot < 0 else 0]
        for k in range(len(products)):
            products[k] = self.gram[j, self.slot_columns[k]]
        for i in range(count):
            vector = self.vectors[i, height:]
            entry = compute_dot(products, vector) if slot < 0 else vector[slot]
            squares, product = squares + entry**2, product + entry * self.projections[i]
        if slot < 0:
            squared_norm = self.gram[j, j] - squares
            product = compute_dot(self.columns[j], self.response) - product
        else:
            squared_norm = 1 / squares - penalty
            product = product / squares + mean * squared_norm
        noise_sd, ratio = self.scalars[NOISE_SD], np.sqrt(self.gram[j, j] / squared_norm)
        amplification = ratio * (ratio + self.scalars[RESPONSE_NORM] / noise_sd)
        is_accurate = self.scalars[CONDITION_NUMBER] * amplification < MAX_ERROR_AMPLIFICATION
        if not (is_accurate and squared_norm > 1e-6 * penalty):
            return np.inf
        estimate = self._compute_log_factor(j, penalty, squared_norm, product)
        magnitude = (product**2 + mean**2 * squared_norm * penalty) / (squared_norm + penalty)
        return (estimate if slot < 0 else -estimate) + 0.01 + 1e-4 * magnitude / noise_sd**2

    def draw_deviations(self, rng: Generator) -> None:
        """Draw the included coefficients from their joint posterior."""
        deviations, height = self.scratch[: self.count[0]], len(self.response)
        fill_zeros(deviations)
        for i in range(len(deviations)):
            weight = self.projections[i] + self.scalars[NOISE_SD] * rng.standard_normal()
            add_scaled(deviations, self.vectors[i, height:], weight)
        for slot in range(len(deviations)):
            self.priors[DEVIATION, self.slot_columns[slot]] = deviations[slot]

    def _compute_penalty(self, j: int) -> float:
        return (self.scalars[NOISE_SD] / clip_sd(self.priors[SD, j], self.scalars[NOISE_SD])) ** 2

    def _compute_log_factor(
        self, j: int, penalty: float, squared_norm: float, product: float
    ) -> float:
        """From the residual of column j on the others: its squared norm and product with y."""
        mean = self.priors[MEAN, j]
        gain = product**2 + penalty * mean * (2 * product - mean * squared_norm)
        gain = gain / (squared_norm + penalty) / self.scalars[NOISE_SD] ** 2
        return (gain - np.log1p(squared_norm / penalty)) / 2
