"""Logarithms of tail probabilities, for scalars. Each keeps its relative accuracy in both tails."""

import numpy as np

from gibbskit.densities import log_expit

LOG_2 = float(np.log(2))


def log_complement(log_probability: float) -> float:
    """log(1 - p), from log p."""
    if log_probability > -LOG_2:
        return np.log(-np.expm1(log_probability))
    return np.log1p(-np.exp(log_probability))


def log_exponential_cdf(log_x: float) -> float:
    """log(1 - exp(-x)), from log x: the log CDF at a cumulative hazard of x."""
    return log_x if log_x < -40 else log_complement(-np.exp(log_x))


def log_share(part: float, rest: float) -> float:
    """log(`part` / (`part` + `rest`)), with a negative argument taken as 0."""
    return log_expit(np.log(np.maximum(part, 0.0)) - np.log(np.maximum(rest, 0.0)))


def log_laplace_cdf(z: float) -> float:
    return z - LOG_2 if z < 0 else np.log1p(-np.exp(-z) / 2)


def compute_urn_log_odds(y: float, trials: float, a: float, b: float) -> float:
    """log(P(Y ≤ y) / P(Y > y)) for a beta-binomial Y, where neither probability is 0.

    With `a` = -ngood and `b` = -nbad, Y is hypergeometric.
    """
    log_lower = _sum_urn_terms(trials - y, trials, b, a)
    log_upper = _sum_urn_terms(y + 1, trials, a, b)
    return log_lower - log_upper - np.log(_compute_urn_ratio(y, trials, a, b))


def _compute_urn_ratio(k: float, trials: float, a: float, b: float) -> float:
    """P(Y = k + 1) / P(Y = k)."""
    return (trials - k) / (k + 1) * ((k + a) / (trials - k - 1 + b))


def _sum_urn_terms(first: float, trials: float, a: float, b: float) -> float:
    """log(P(Y ≥ `first`) / P(Y = `first`))."""
    tolerance = 0.0 if 0 < b < 1 else 1e-20  # With such a `b`, the last terms increase again.
    k, term, total, log_scale = first, 1.0, 1.0, 0.0
    while k < trials and term > tolerance * total:
        term *= _compute_urn_ratio(k, trials, a, b)
        k, total = k + 1, total + term
        if total > 1e6:
            term, total, log_scale = term / total, 1.0, log_scale + np.log(total)
    return log_scale + np.log(total)
