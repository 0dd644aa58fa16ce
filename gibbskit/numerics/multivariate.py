"""Densities and draws of vectors and matrices. A `root` is a lower Cholesky factor."""

import numpy as np
from numpy.random import Generator
from scipy.special import betaln, gammaln

from gibbskit.numerics.linalg import (
    compute_gram_matrix,
    compute_log_determinant,
    dot,
    invert_triangular,
    multiply_triangular,
)

SYMMETRY_TOLERANCE = 1e-6
LOG_2, LOG_PI = float(np.log(2)), float(np.log(np.pi))


def factor_matrix(matrix: np.ndarray) -> np.ndarray:
    """Its root, whose last entry is NaN unless `matrix` is symmetric and positive definite."""
    root = np.zeros(matrix.shape)
    for i in range(len(root)):
        for j in range(i + 1):
            entry = matrix[i, j]
            for k in range(j):
                entry -= root[i, k] * root[j, k]
            asymmetry = (matrix[i, j] - matrix[j, i]) ** 2
            if asymmetry > SYMMETRY_TOLERANCE**2 * matrix[i, i] * matrix[j, j]:
                entry = np.nan
            root[i, j] = entry / root[j, j] if j < i else np.sqrt(entry) if entry > 0 else np.nan
    return root


@np.errstate(all="ignore")
def factor_matrices(matrices: np.ndarray) -> np.ndarray:
    """`factor_matrix` on the last two axes. NumPy's function would raise for the whole stack."""
    roots, size = np.zeros(matrices.shape), matrices.shape[-1]
    if matrices.shape[-2] != size:
        return roots + np.nan
    diagonal = np.diagonal(matrices, axis1=-2, axis2=-1)
    limits = SYMMETRY_TOLERANCE**2 * diagonal[..., None] * diagonal[..., None, :]
    symmetric = np.where((matrices - matrices.mT) ** 2 > limits, np.nan, matrices)
    for j in range(size):
        column = symmetric[..., j:, j] - (roots[..., j:, :j] @ roots[..., j, :j, None])[..., 0]
        roots[..., j:, j] = column / np.sqrt(np.where(column[..., :1] > 0, column[..., :1], np.nan))
    return roots


def invert_matrices(matrices: np.ndarray) -> np.ndarray:
    """NaN for a singular matrix."""
    with np.errstate(all="ignore"):
        is_regular = np.isfinite(np.linalg.slogdet(matrices).logabsdet)[..., None, None]
    inverses = np.linalg.inv(np.where(is_regular, matrices, np.eye(matrices.shape[-1])))
    return np.where(is_regular, inverses, np.nan)


def compute_covariance_distance(y: np.ndarray, mean: np.ndarray, root: np.ndarray) -> float:
    """The squared Mahalanobis distance, from the root of the covariance."""
    solved = np.empty(len(y))
    for i in range(len(y)):
        entry = y[i] - mean[i]
        for j in range(i):
            entry -= root[i, j] * solved[j]
        solved[i] = entry / root[i, i]
    return dot(solved, solved)


def compute_precision_distance(y: np.ndarray, mean: np.ndarray, root: np.ndarray) -> float:
    """The squared Mahalanobis distance, from the root of the precision."""
    total = 0.0
    for j in range(len(y)):
        entry = 0.0
        for i in range(j, len(y)):
            entry += root[i, j] * (y[i] - mean[i])
        total += entry * entry
    return total


def normal_from_distance(distance: float, log_root_determinant: float, size: float) -> float:
    return -0.5 * distance - (log_root_determinant + 0.5 * size * (LOG_2 + LOG_PI))


def student_t_from_distance(
    distance: float, log_root_determinant: float, size: float, df: float
) -> float:
    log_normalizer = betaln(df / 2, size / 2) - gammaln(size / 2) + size / 2 * (np.log(df) + LOG_PI)
    return -(df + size) / 2 * np.log1p(distance / df) - (log_normalizer + log_root_determinant)


def sample_from_root(
    rng: Generator, mean: np.ndarray, root: np.ndarray, scale: float
) -> np.ndarray:
    """A normal draw of covariance `scale`² · root · rootᵀ."""
    out = np.empty(len(mean))
    for i in range(len(out)):
        out[i] = scale * rng.standard_normal()
    for i in range(len(out) - 1, -1, -1):
        entry = mean[i]
        for j in range(i + 1):
            entry += root[i, j] * out[j]
        out[i] = entry
    return out


def compute_wishart_normalizer(df: float, size: int) -> float:
    """For a scale of I. It is NaN unless `df` > `size` - 1."""
    total = df * size / 2 * LOG_2 + size * (size - 1) / 4 * LOG_PI
    for j in range(size):
        total += gammaln((df - j) / 2)
    return total if df > size - 1 else np.nan


def _compute_trace_ratio(root: np.ndarray, divisor_root: np.ndarray) -> float:
    """tr(B⁻¹ A), from the roots of A and B."""
    entries = multiply_triangular(invert_triangular(divisor_root), root).ravel()
    return dot(entries, entries)


def wishart(y: np.ndarray, df: float, scale: np.ndarray) -> float:
    root, scale_root, size = factor_matrix(y), factor_matrix(scale), len(y)
    total = (df - size - 1) * compute_log_determinant(root)
    total -= df * compute_log_determinant(scale_root) + compute_wishart_normalizer(df, size)
    return total - _compute_trace_ratio(root, scale_root) / 2


def inverse_wishart(y: np.ndarray, df: float, scale: np.ndarray) -> float:
    root, scale_root, size = factor_matrix(y), factor_matrix(scale), len(y)
    total = df * compute_log_determinant(scale_root) - compute_wishart_normalizer(df, size)
    total -= (df + size + 1) * compute_log_determinant(root)
    return total - _compute_trace_ratio(scale_root, root) / 2


def _sample_bartlett_root(rng: Generator, df: float, size: int, is_reversed: bool) -> np.ndarray:
    """A lower triangular A for which A Aᵀ, or Aᵀ A if `is_reversed`, is Wishart(`df`, I)."""
    out = np.zeros((size, size))
    for i in range(size):
        shape = (df - (size - 1 - i if is_reversed else i)) / 2
        out[i, i] = np.sqrt(2 * rng.standard_gamma(shape))
        for j in range(i):
            out[i, j] = rng.standard_normal()
    return out


def sample_wishart(rng: Generator, df: float, scale: np.ndarray) -> np.ndarray:
    bartlett = _sample_bartlett_root(rng, df, len(scale), False)
    return compute_gram_matrix(multiply_triangular(factor_matrix(scale), bartlett))


def sample_inverse_wishart(rng: Generator, df: float, scale: np.ndarray) -> np.ndarray:
    inverse = invert_triangular(_sample_bartlett_root(rng, df, len(scale), True))
    return compute_gram_matrix(multiply_triangular(factor_matrix(scale), inverse))


def lkj(y: np.ndarray, dimension: float, concentration: float) -> float:
    """The density of the entries below the diagonal (Lewandowski, Kurowicka and Joe 2009)."""
    total = 2 * (concentration - 1) * compute_log_determinant(factor_matrix(y))
    for count in range(1, len(y)):
        shape = concentration + (count - 1) / 2
        total -= count * ((2 * shape - 1) * LOG_2 + betaln(shape, shape))
    return total


def build_correlation(partial_correlations: np.ndarray, size: int) -> np.ndarray:
    """The matrix with these canonical partial correlations, listed row by row."""
    root, index = np.zeros((size, size)), 0
    for i in range(size):
        remainder = 1.0
        for j in range(i):
            root[i, j] = partial_correlations[index] * np.sqrt(remainder)
            remainder, index = remainder * (1 - partial_correlations[index] ** 2), index + 1
        root[i, i] = np.sqrt(remainder)
    out = compute_gram_matrix(root)
    for i in range(size):
        out[i, i] = 1.0
    return out


def sample_lkj(rng: Generator, dimension: float, concentration: float) -> np.ndarray:
    size = int(dimension)
    partial_correlations, index = np.empty(size * (size - 1) // 2), 0
    for i in range(size):
        for j in range(i):
            shape = concentration + (size - 2 - j) / 2
            partial_correlations[index], index = 2 * rng.beta(shape, shape) - 1, index + 1
    return build_correlation(partial_correlations, size)
