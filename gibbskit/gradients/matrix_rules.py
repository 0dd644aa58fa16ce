"""Analytic gradients of the functions of matrices that densities call."""

from typing import Any

import numpy as np

from gibbskit.gradients.rules import register_row_gradient
from gibbskit.numerics import linalg, multivariate
from gibbskit.numerics.linalg import add_scaled, dot


def _multiply_transposed(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """aᵀ · b, for square matrices."""
    out = np.zeros(b.shape)
    for k in range(len(a)):
        for i in range(len(a)):
            if a[k, i] != 0:
                add_scaled(out[i], b[k], a[k, i])
    return out


def _add_inverse_gradient(out: np.ndarray, weights: np.ndarray, matrix: np.ndarray) -> None:
    inverse = linalg.invert_matrix(matrix).copy()
    left = _multiply_transposed(inverse, weights)
    for i in range(len(out)):
        for j in range(len(out)):
            out[i, j] -= dot(left[i], inverse[j])


def _add_factor_gradient(out: np.ndarray, weights: np.ndarray, matrix: np.ndarray) -> None:
    """Murray (2016), Differentiation of the Cholesky decomposition, for a symmetric `matrix`."""
    root = multivariate.factor_matrix(matrix)
    inner, inverse = _multiply_transposed(root, weights), linalg.invert_triangular(root)
    for i in range(len(out)):
        for j in range(i):
            inner[j, i] = inner[i, j]
    product = _multiply_transposed(_multiply_transposed(inner, inverse), inverse)
    for i in range(len(out)):
        add_scaled(out[i], product[i], 0.5)


def _add_determinant_gradient(out: np.ndarray, weight: float, root: np.ndarray) -> None:
    for j in range(len(root)):
        out[j, j] += weight / root[j, j]


def _solve_covariance(y: np.ndarray, mean: np.ndarray, root: np.ndarray) -> np.ndarray:
    """Three rows: s = root⁻¹ (y - mean), -root⁻ᵀ s, and half the gradient in `y`."""
    out = np.zeros((3, len(y)))
    for i in range(len(y)):
        out[2, i] = out[0, i] = (y[i] - mean[i] - dot(root[i, :i], out[0])) / root[i, i]
    for i in range(len(y) - 1, -1, -1):
        out[2, i] /= root[i, i]
        out[1, i] = -out[2, i]
        add_scaled(out[2, :i], root[i], out[1, i])
    return out


def _solve_precision(y: np.ndarray, mean: np.ndarray, root: np.ndarray) -> np.ndarray:
    """Three rows: rootᵀ (y - mean), y - mean, and half the gradient in `y`."""
    out = np.zeros((3, len(y)))
    for i in range(len(y)):
        out[1, i] = y[i] - mean[i]
        add_scaled(out[0, : i + 1], root[i], out[1, i])
    for i in range(len(y)):
        out[2, i] = dot(root[i, : i + 1], out[0])
    return out


def _register_distance(function: Any, solve: Any) -> None:
    def add_y(out: Any, weight: float, y: Any, mean: Any, root: Any) -> None:
        add_scaled(out, solve(y, mean, root)[2], 2 * weight)

    def add_mean(out: Any, weight: float, y: Any, mean: Any, root: Any) -> None:
        add_scaled(out, solve(y, mean, root)[2], -2 * weight)

    def add_root(out: Any, weight: float, y: Any, mean: Any, root: Any) -> None:
        solved = solve(y, mean, root)
        for i in range(len(y)):
            add_scaled(out[i, : i + 1], solved[0], 2 * weight * solved[1, i])

    for index, add_gradient in enumerate([add_y, add_mean, add_root]):
        register_row_gradient(function, index, add_gradient)


def register_matrix_gradients() -> None:
    register_row_gradient(linalg.invert_matrix, 0, _add_inverse_gradient)
    register_row_gradient(multivariate.factor_matrix, 0, _add_factor_gradient)
    register_row_gradient(linalg.compute_log_determinant, 0, _add_determinant_gradient)
    _register_distance(multivariate.compute_covariance_distance, _solve_covariance)
    _register_distance(multivariate.compute_precision_distance, _solve_precision)
