"""Small vectors and matrices, by loops: they compile far faster than NumPy's functions or slices.

A `root` is a Cholesky factor or another lower triangular matrix.
"""

import numpy as np
from numpy.random import Generator

# A pivot below this fraction of its diagonal entry is rounding error.
MIN_RELATIVE_PIVOT = 1e-15


def fill_zeros(vector: np.ndarray) -> None:
    for j in range(len(vector)):
        vector[j] = 0


def copy_vector(source: np.ndarray, target: np.ndarray) -> None:
    for j in range(len(source)):
        target[j] = source[j]


def scale_vector(vector: np.ndarray, factor: float) -> np.ndarray:
    out = np.zeros(len(vector))
    add_scaled(out, vector, factor)
    return out


def add_scaled(target: np.ndarray, source: np.ndarray, factor: float) -> None:
    for j in range(len(target)):
        target[j] += factor * source[j]


def dot(a: np.ndarray, b: np.ndarray) -> float:
    total = 0.0
    for j in range(len(a)):
        total += a[j] * b[j]
    return total


def add_to_scatter(point: np.ndarray, mean: np.ndarray, scatter: np.ndarray, count: float) -> None:
    """Welford's update of `mean` and the lower triangle of `scatter`. `count` includes `point`."""
    for i in range(len(point)):
        for j in range(i + 1):
            scatter[i, j] += (point[i] - mean[i]) * (point[j] - mean[j]) * (count - 1) / count
    for i in range(len(point)):
        mean[i] += (point[i] - mean[i]) / count


def compute_quadratic_form(matrix: np.ndarray, x: np.ndarray) -> float:
    total = 0.0
    for i in range(len(x)):
        total += x[i] * dot(matrix[i], x)
    return total


def compute_cholesky(matrix: np.ndarray) -> np.ndarray:
    """The root with root · rootᵀ = `matrix`. Pivots are clamped to `MIN_RELATIVE_PIVOT`."""
    size = len(matrix)
    root = np.zeros((size, size))
    for j in range(size):
        pivot, min_pivot = matrix[j, j], MIN_RELATIVE_PIVOT * matrix[j, j]
        for k in range(j):
            pivot -= root[j, k] ** 2
        root[j, j] = np.sqrt(pivot if pivot > min_pivot else min_pivot)
        for i in range(j + 1, size if pivot > min_pivot else 0):
            entry = matrix[i, j]
            for k in range(j):
                entry -= root[i, k] * root[j, k]
            root[i, j] = entry / root[j, j]
    return root


def invert_triangular(root: np.ndarray) -> np.ndarray:
    out = np.zeros(root.shape)
    for i in range(len(root)):
        out[i, i] = reciprocal = 1 / root[i, i]
        for k in range(i):
            factor = root[i, k] * reciprocal
            for j in range(k + 1):
                out[i, j] -= factor * out[k, j]
    return out


def multiply_triangular(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The product of two lower triangular matrices."""
    out = np.zeros(first.shape)
    for i in range(len(out)):
        for k in range(i + 1):
            for j in range(k + 1):
                out[i, j] += first[i, k] * second[k, j]
    return out


def compute_gram_matrix(root: np.ndarray) -> np.ndarray:
    """root · rootᵀ."""
    out = np.empty(root.shape)
    for i in range(len(root)):
        for j in range(i + 1):
            out[i, j] = out[j, i] = dot(root[i], root[j])
    return out


def compute_log_determinant(root: np.ndarray) -> float:
    total = 0.0
    for j in range(len(root)):
        total += np.log(root[j, j])
    return total


def compute_squared_distance(root: np.ndarray, x: np.ndarray, centre: np.ndarray) -> float:
    """The squared length of root · (x - centre)."""
    total = 0.0
    for i in range(len(x)):
        entry = 0.0
        for j in range(i + 1):
            entry += root[i, j] * (x[j] - centre[j])
        total += entry * entry
    return total


def sample_normal(rng: Generator, mean: np.ndarray, whitener: np.ndarray, sd: float) -> np.ndarray:
    """Draw x such that `whitener` · (x - mean) is N(0, sd² I). `whitener` is lower triangular."""
    out = np.empty(len(mean))
    for i in range(len(out)):
        reciprocal, entry = 1 / whitener[i, i], sd * rng.standard_normal()
        for j in range(i):
            entry -= whitener[i, j] * out[j]
        out[i] = entry * reciprocal
    add_scaled(out, mean, 1.0)
    return out


def invert_matrix(matrix: np.ndarray) -> np.ndarray:
    """The inverse of any square matrix, by Gauss-Jordan elimination with partial pivoting."""
    size = len(matrix)
    table = np.zeros((size, 2 * size))
    for i in range(size):
        copy_vector(matrix[i], table[i])
        table[i, size + i] = 1.0
    for j in range(size):
        pivot = j
        for i in range(j + 1, size):
            pivot = i if abs(table[i, j]) > abs(table[pivot, j]) else pivot
        scale = 1 / table[pivot, j]
        for k in range(2 * size):
            table[pivot, k], table[j, k] = table[j, k], table[pivot, k] * scale
        for i in range(size):
            if i != j:
                add_scaled(table[i], table[j], -table[i, j])
    return table[:, size:].copy()
