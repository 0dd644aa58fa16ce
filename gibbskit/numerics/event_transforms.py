"""Maps between a constrained vector or matrix, as flat entries, and unconstrained coordinates."""

import abc
import math

import attrs
import numpy as np

from gibbskit.numerics.linalg import compute_gram_matrix, copy_vector
from gibbskit.numerics.multivariate import build_correlation, factor_matrix


@attrs.frozen
class EventTransform(abc.ABC):
    @abc.abstractmethod
    def count_coordinates(self, entry_count: int) -> int: ...

    @abc.abstractmethod
    def unconstrain(self, entries: np.ndarray, x: np.ndarray) -> None:
        """Write the coordinates of `entries` to `x`."""

    @abc.abstractmethod
    def constrain(self, x: np.ndarray, entries: np.ndarray) -> float:
        """Write the `entries` at `x`, and return the log Jacobian up to a constant."""

    @staticmethod
    @abc.abstractmethod
    def contains(row: np.ndarray) -> bool: ...


class Increasing(EventTransform):
    """The first entry, and the logs of the differences."""

    def count_coordinates(self, entry_count: int) -> int:
        return entry_count

    def unconstrain(self, entries: np.ndarray, x: np.ndarray) -> None:
        x[0] = entries[0]
        for j in range(1, len(x)):
            x[j] = np.log(np.maximum(entries[j] - entries[j - 1], 1e-300))

    def constrain(self, x: np.ndarray, entries: np.ndarray) -> float:
        entries[0], log_jacobian = x[0], 0.0
        for j in range(1, len(x)):
            entries[j], log_jacobian = entries[j - 1] + np.exp(x[j]), log_jacobian + x[j]
        return log_jacobian

    @staticmethod
    def contains(row: np.ndarray) -> bool:
        is_valid = True
        for j in range(1, len(row)):
            is_valid &= row[j - 1] <= row[j]
        return is_valid


def _get_order(entries: np.ndarray) -> int:
    return int(np.sqrt(len(entries) + 0.5))


class PositiveDefinite(EventTransform):
    """The Cholesky factor by rows: the log of its diagonal, and other entries relative to that."""

    def count_coordinates(self, entry_count: int) -> int:
        return (entry_count + math.isqrt(entry_count)) // 2

    def unconstrain(self, entries: np.ndarray, x: np.ndarray) -> None:
        size = _get_order(entries)
        root = factor_matrix(entries.reshape((size, size)))
        for i in range(size):
            for j in range(i + 1):
                x[i * (i + 1) // 2 + j] = root[i, j] / root[j, j] if j < i else np.log(root[i, i])

    def constrain(self, x: np.ndarray, entries: np.ndarray) -> float:
        size, log_jacobian = _get_order(entries), 0.0
        root = np.zeros((size, size))
        for i in range(size):
            start = i * (i + 1) // 2
            for j in range(i):
                root[i, j] = x[start + j] * root[j, j]
            root[i, i] = np.exp(x[start + i])
            log_jacobian += 2 * (size - i) * x[start + i]
        copy_vector(compute_gram_matrix(root).ravel(), entries)
        return log_jacobian

    @staticmethod
    def contains(row: np.ndarray) -> bool:
        return factor_matrix(row)[len(row) - 1, len(row) - 1] > 0


class Correlation(PositiveDefinite):
    """The inverse hyperbolic tangents of the canonical partial correlations."""

    def count_coordinates(self, entry_count: int) -> int:
        return (entry_count - math.isqrt(entry_count)) // 2

    def unconstrain(self, entries: np.ndarray, x: np.ndarray) -> None:
        size = _get_order(entries)
        root = factor_matrix(entries.reshape((size, size)))
        for i in range(size):
            remainder = root[i, i] ** 2
            for j in range(i - 1, -1, -1):
                x[i * (i - 1) // 2 + j] = np.arcsinh(root[i, j] / np.sqrt(remainder))
                remainder += root[i, j] ** 2

    def constrain(self, x: np.ndarray, entries: np.ndarray) -> float:
        size, partial_correlations, log_jacobian = _get_order(entries), np.empty(len(x)), 0.0
        for i in range(size):
            for j in range(i):
                index = i * (i - 1) // 2 + j
                partial_correlations[index] = np.tanh(x[index])
                log_jacobian -= (size - j) * np.log(np.cosh(x[index]))
        copy_vector(build_correlation(partial_correlations, size).ravel(), entries)
        return log_jacobian
