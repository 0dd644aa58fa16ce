"""The Dirichlet distribution with structural zeros: entries whose concentration is 0 equal 0."""

import numpy as np
from numpy.random import Generator

from gibbskit import densities
from gibbskit.numerics.transforms import encode_simplex


def compute_log_density(y: np.ndarray, concentration: np.ndarray) -> float:
    """With respect to the entries of positive concentration."""
    kept, kept_concentration, count = np.empty(len(y)), np.empty(len(y)), 0
    for j in range(len(y)):
        if concentration[j] != 0:
            kept[count], kept_concentration[count], count = y[j], concentration[j], count + 1
        elif y[j] != 0:
            return -np.inf
    return densities.dirichlet(kept[:count], kept_concentration[:count])


def compute_log_kernel(log_y: np.ndarray, concentration: np.ndarray, is_zero: np.ndarray) -> float:
    """The density of the log ratios of the entries that are not marked in `is_zero`."""
    total = 0.0
    for j in range(len(log_y)):
        total += concentration[j]
    result = -densities.gamma_kernel_from_logs(0.0, total, np.log(total))
    for j in range(len(log_y)):
        if not is_zero[j]:
            result += densities.gamma_kernel_from_logs(log_y[j], concentration[j], np.log(total))
        elif log_y[j] != -np.inf:
            return -np.inf
    return result


def sample_corrected(rng: Generator, concentration: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A draw and its log corrections: see `transforms`."""
    size = len(concentration)
    logs, values, corrections = np.empty(size), np.empty(size), np.empty(size)
    for j in range(size):
        logs[j] = densities.sample_log_gamma(rng, concentration[j]) if concentration[j] else -np.inf
    encode_simplex(logs, values, corrections)
    return values, corrections


def sample_probabilities(rng: Generator, concentration: np.ndarray) -> np.ndarray:
    out = densities.sample_dirichlet(rng, concentration)
    for j in range(len(out)):
        out[j] *= concentration[j] != 0
    return out
