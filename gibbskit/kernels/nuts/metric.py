"""The mass matrix: diagonal, times a correction of low or full rank.

It is fitted to draws and to their gradients by minimizing the Fisher divergence, as nutpie does
(Seyboldt, Carlson and Carpenter). For a normal target, that is exact from few draws.
"""

import attrs
import numpy as np
from numpy.random import Generator

from gibbskit.compiler import PassedByReference
from gibbskit.numerics.linalg import compute_cholesky, copy_vector, fill_zeros, invert_triangular
from gibbskit.numerics.vectorized import add_rows, compute_dot, multiply_rows
from gibbskit.state import State

MAX_DENSE_SIZE, LOW_RANK = 128, 24
MIN_DRAWS_FOR_ROTATION = 8


@attrs.frozen(eq=False)
class Metric(PassedByReference):
    """x = A y for a whitened y, with A = diag(scales) · (I + axesᵀ · diag(stretches) · axes)."""

    scales: np.ndarray
    axes: np.ndarray
    """Orthonormal rows, of which the first `rank[0]` are in use."""
    stretches: np.ndarray
    rank: np.ndarray
    projections: np.ndarray

    @classmethod
    def allocate(cls, state: State, name: str, size: int) -> "Metric":
        max_rank = size if size <= MAX_DENSE_SIZE else LOW_RANK
        return cls(
            state.memory(f"{name} scales", np.ones(size)),
            state.memory(f"{name} axes", np.zeros((max_rank, size))),
            state.memory(f"{name} stretches", np.zeros(max_rank)),
            state.memory(f"{name} rank", 0),
            np.zeros(max_rank),
        )

    def stretch(self, vector: np.ndarray) -> None:
        """Multiply `vector` by the second factor of A."""
        axes = self.axes[: self.rank[0]]
        multiply_rows(axes, vector, self.projections)
        for k in range(len(axes)):
            self.projections[k] *= self.stretches[k]
        add_rows(vector, axes, self.projections)

    def fit(self, draws: np.ndarray, gradients: np.ndarray, rng: Generator) -> None:
        """Both arguments have a row for each draw, and are overwritten."""
        count, size = draws.shape
        variances, gradient_variances = _centre_columns(draws), _centre_columns(gradients)
        for j in range(size):
            scale = np.sqrt(np.sqrt(variances[j]) / np.sqrt(gradient_variances[j]))
            self.scales[j] = scale if 1e-100 < scale < 1e100 else self.scales[j]
        self.rank[0] = 0
        if count < MIN_DRAWS_FOR_ROTATION:
            return
        for i in range(count):
            for j in range(size):
                draws[i, j] /= self.scales[j]
                gradients[i, j] *= self.scales[j]
        basis = np.zeros(self.axes.shape)
        if len(basis) == size:
            for j in range(size):
                basis[j, j] = 1.0
        else:
            _find_principal_axes(draws, basis[: LOW_RANK // 2], rng)
            _find_principal_axes(gradients, basis[LOW_RANK // 2 :], rng)
            _orthonormalize_rows(basis)
        factor = _solve_metric(
            _project_covariance(draws, basis), _project_covariance(gradients, basis)
        )
        # An axis costs time in every step, so a large block keeps only those that matter.
        threshold = 0.0 if size <= 16 else 0.3
        for k in range(len(factor)):
            sd = np.sqrt(compute_dot(factor[k], factor[k]))
            if threshold < abs(np.log(sd)) < 20:
                axis = self.axes[self.rank[0]]
                fill_zeros(axis)
                add_rows(axis, basis, factor[k])
                for j in range(size):
                    axis[j] /= sd
                self.stretches[self.rank[0]] = sd - 1
                self.rank[0] += 1


def _centre_columns(table: np.ndarray) -> np.ndarray:
    """Subtract the columns' means, and return their sums of squares."""
    means, squares = np.zeros(table.shape[1]), np.zeros(table.shape[1])
    for i in range(len(table)):
        for j in range(len(means)):
            means[j] += (table[i, j] - means[j]) / (i + 1)
    for i in range(len(table)):
        for j in range(len(means)):
            table[i, j] -= means[j]
            squares[j] += table[i, j] * table[i, j]
    return squares


def _orthonormalize_rows(rows: np.ndarray) -> None:
    """A row that depends on earlier ones becomes 0."""
    weights = np.empty(len(rows))
    for k in range(len(rows)):
        row = rows[k]
        original = compute_dot(row, row)
        multiply_rows(rows[:k], row, weights)
        for j in range(k):
            weights[j] = -weights[j]
        add_rows(row, rows[:k], weights)
        remaining = compute_dot(row, row)
        for j in range(len(row)):
            row[j] = row[j] / np.sqrt(remaining) if remaining > 1e-12 * original else 0.0


def _find_principal_axes(table: np.ndarray, axes: np.ndarray, rng: Generator) -> None:
    """By subspace iteration."""
    weights = np.empty(len(table))
    for iteration in range(5):
        for k in range(len(axes)):
            multiply_rows(table, axes[k], weights)
            for i in range(0 if iteration else len(table)):
                weights[i] = rng.random() - 0.5
            fill_zeros(axes[k])
            add_rows(axes[k], table, weights)
        _orthonormalize_rows(axes)


def _project_covariance(table: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """The Cholesky factor of the covariance in `basis`, with a ridge if `table` has few rows."""
    count, rank = len(table), len(basis)
    projected, covariance = np.empty((rank, count)), np.empty((rank, rank))
    for k in range(rank):
        multiply_rows(table, basis[k], projected[k])
    for k in range(rank):
        multiply_rows(projected[: k + 1], projected[k], covariance[k])
        covariance[k, k] += count * (1e-8 + 0.1 * min(rank / count, 1.0) ** 4)
    return compute_cholesky(covariance)


def _solve_metric(root: np.ndarray, gradient_root: np.ndarray) -> np.ndarray:
    """Orthogonal rows F, for which S = Fᵀ F solves S · cov(gradients) · S = cov(draws)."""
    size = len(root)
    product, factor, weights = np.zeros(root.shape), np.zeros(root.shape), np.empty(size)
    for k in range(size):
        for j in range(size):
            weights[j] = root[j, k]
        add_rows(product[k], gradient_root, weights)
    _orthogonalize_by_rotations(product)
    inverse = invert_triangular(gradient_root)
    for k in range(size):
        copy_vector(product[k], weights)
        divisor = np.sqrt(np.sqrt(compute_dot(weights, weights)))
        for j in range(size):
            weights[j] /= divisor
        add_rows(factor[k], inverse, weights)
    _orthogonalize_by_rotations(factor)
    return factor


def _orthogonalize_by_rotations(rows: np.ndarray) -> None:
    """One-sided Jacobi: the rows become the right singular vectors times their singular values."""
    for _ in range(20):
        rotation_count = 0
        for i in range(len(rows)):
            for k in range(i):
                a, b = rows[i], rows[k]
                first, second, cross = compute_dot(a, a), compute_dot(b, b), compute_dot(a, b)
                if cross * cross > 1e-12 * first * second:
                    ratio, rotation_count = (second - first) / (2 * cross), rotation_count + 1
                    tangent = np.copysign(1 / (abs(ratio) + np.sqrt(1 + ratio * ratio)), ratio)
                    cosine = 1 / np.sqrt(1 + tangent * tangent)
                    for j in range(len(a)):
                        a[j], b[j] = (
                            cosine * (a[j] - tangent * b[j]),
                            cosine * (b[j] + tangent * a[j]),
                        )
        if not rotation_count:
            break
