"""Ratios of normalizers that keep their precision when hyperparameters are very large."""

import numpy as np
from scipy.special import gammaln

STIRLING_THRESHOLD = 1e6


def compute_log_rising(a: float, y: float, log_gamma_a: float) -> float:
    """log Γ(a + y) - log Γ(a). For large a, Stirling's series avoids the cancellation."""
    if a < STIRLING_THRESHOLD:
        return gammaln(a + y) - log_gamma_a
    return (a - 0.5) * np.log1p(y / a) + y * (np.log(a + y) - 1) - y / (12 * a * (a + y))


def compute_gamma_evidence(
    shape: float, rate: float, shape_increment: float, rate_increment: float
) -> float:
    """The change in a Gamma's log normalizer when its `shape` and `rate` increase."""
    if rate_increment < rate:
        log_rate_ratio = np.log1p(rate_increment / rate)
    else:  # The quotient could overflow.
        log_rate_ratio = np.log(rate + rate_increment) - np.log(rate)
    log_rising = compute_log_rising(shape, shape_increment, gammaln(shape))
    return log_rising - shape * log_rate_ratio - shape_increment * np.log(rate + rate_increment)


def compute_beta_evidence(a: float, b: float, successes: float, failures: float) -> float:
    total = compute_log_rising(a, successes, gammaln(a))
    total += compute_log_rising(b, failures, gammaln(b))
    return total - compute_log_rising(a + b, successes + failures, gammaln(a + b))


def compute_dirichlet_evidence(concentration: np.ndarray, counts: np.ndarray) -> float:
    evidence = total_concentration = total_count = 0.0
    for j in range(len(counts)):
        if counts[j]:
            evidence += compute_log_rising(concentration[j], counts[j], gammaln(concentration[j]))
        total_concentration += concentration[j]
        total_count += counts[j]
    log_gamma = gammaln(total_concentration)
    return evidence - compute_log_rising(total_concentration, total_count, log_gamma)
