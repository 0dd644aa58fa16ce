"""Stationary autoregressions, through the Durbin-Levinson recursion."""

import numpy as np
from numpy.random import Generator

from gibbskit import densities
from gibbskit.numerics.linalg import copy_vector


def build_predictors(coefficients: np.ndarray) -> np.ndarray:
    """Row k holds the coefficients that predict a value from its k predecessors, and last the
    variance of the error relative to the innovations'. That is NaN unless the series is stationary.
    """
    order = len(coefficients)
    table = np.zeros((order + 1, order + 1))
    copy_vector(coefficients, table[order])
    table[order, order] = 1.0
    for k in range(order - 1, -1, -1):
        partial_correlation = table[k + 1, k]
        ratio = 1 - partial_correlation**2 if abs(partial_correlation) < 1 else np.nan
        for j in range(k):
            table[k, j] = (table[k + 1, j] + partial_correlation * table[k + 1, k - 1 - j]) / ratio
        table[k, order] = table[k + 1, order] / ratio
    return table


def is_stationary(coefficients: np.ndarray) -> bool:
    return build_predictors(coefficients)[0, len(coefficients)] > 0


def _predict_next(table: np.ndarray, deviations: np.ndarray, t: int) -> tuple[float, float]:
    """The mean of `deviations[t]` given its predecessors, and its relative sd."""
    order, mean = len(table) - 1, 0.0
    count = t if t < order else order
    for j in range(count):
        mean += table[count, j] * deviations[t - 1 - j]
    return mean, np.sqrt(table[count, order])


def compute_log_density(deviations: np.ndarray, coefficients: np.ndarray, sd: float) -> float:
    table, total = build_predictors(coefficients), 0.0
    for t in range(len(deviations)):
        mean, scale = _predict_next(table, deviations, t)
        total += densities.normal(deviations[t], mean, sd * scale)
    return total


def sample_deviations(
    rng: Generator, coefficients: np.ndarray, sd: float, length: int
) -> np.ndarray:
    table, out = build_predictors(coefficients), np.empty(length)
    for t in range(length):
        mean, scale = _predict_next(table, out, t)
        out[t] = mean + sd * scale * rng.standard_normal()
    return out
