"""Log densities of the entries of a vector `y` that are not NaN."""

import numpy as np
from scipy.special import gammaln

from gibbskit.numerics import multivariate
from gibbskit.numerics.linalg import compute_log_determinant


def _compute_distance(
    y: np.ndarray, mean: np.ndarray, matrix: np.ndarray
) -> tuple[float, float, int]:
    """The squared Mahalanobis distance, half the log determinant, and the number of entries."""
    residuals, block, count = np.zeros(len(y)), np.zeros(matrix.shape), 0
    for i in range(len(y)):
        block[i, i] = 1.0  # A missing entry becomes independent, with a residual of 0.
        if y[i] == y[i]:
            residuals[i], count = y[i] - mean[i], count + 1
            for j in range(len(y)):
                block[i, j] = matrix[i, j] if y[j] == y[j] else 0.0
    root = multivariate.factor_matrix(block)
    distance = multivariate.compute_covariance_distance(residuals, np.zeros(len(y)), root)
    return distance, compute_log_determinant(root), count


def normal(y: np.ndarray, mean: np.ndarray, covariance: np.ndarray) -> float:
    distance, log_determinant, count = _compute_distance(y, mean, covariance)
    return multivariate.normal_from_distance(distance, log_determinant, count)


def student_t(y: np.ndarray, df: float, mean: np.ndarray, scale: np.ndarray) -> float:
    distance, log_determinant, count = _compute_distance(y, mean, scale)
    if not count:
        return 0.0
    return multivariate.student_t_from_distance(distance, log_determinant, count, df)


def multinomial(y: np.ndarray, trials: float, probabilities: np.ndarray) -> float:
    """The missing entries count as one category."""
    total, remainder, missing_probability = gammaln(trials + 1), 1.0 * trials, 0.0
    for j in range(len(y)):
        if y[j] != y[j]:
            missing_probability += probabilities[j]
        elif y[j]:
            total += y[j] * np.log(probabilities[j]) - gammaln(y[j] + 1)
            remainder -= y[j]
    if remainder:
        total += remainder * np.log(missing_probability) - gammaln(remainder + 1)
    return total


def dirichlet(y: np.ndarray, concentration: np.ndarray) -> float:
    """The missing entries count as one, whose concentration is the sum of theirs."""
    total, remainder, missing_concentration, total_concentration = 0.0, 1.0, 0.0, 0.0
    for j in range(len(y)):
        total_concentration += concentration[j]
        if y[j] != y[j]:
            missing_concentration += concentration[j]
        elif concentration[j]:
            total += _compute_dirichlet_term(y[j], concentration[j])
            remainder -= y[j]
    if missing_concentration:
        total += _compute_dirichlet_term(remainder, missing_concentration)
    return total + gammaln(total_concentration)


def _compute_dirichlet_term(value: float, concentration: float) -> float:
    if concentration == 1:
        return 0.0
    return (concentration - 1) * np.log(value) - gammaln(concentration)
