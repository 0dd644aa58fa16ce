"""Log probabilities of overdispersed counts, from the logarithms of their parameters.

They omit the terms of the data alone, work on arrays too, and reach their Poisson and binomial
limits without cancellation.
"""

from typing import Any

import numpy as np
from scipy.special import gammaln

from gibbskit.densities import log_expit, weight_log
from gibbskit.typing import Number

MAX_LOG_SHAPE = 690.0
MIN_SERIES_BASE = 1e3


def log_rising_ratio(count: Any, log_base: Any) -> Number:
    """log(Γ(base + count) / (Γ(base) base^count)), by Stirling's series for a large base."""
    base, count = np.exp(np.minimum(log_base, MAX_LOG_SHAPE)), np.maximum(count, 1.0)
    small, large = np.minimum(base, 2 * MIN_SERIES_BASE), np.maximum(base, MIN_SERIES_BASE / 2)
    exact = gammaln(small + count) - gammaln(small + 1) - (count - 1) * log_base
    start, end = 1 / large, 1 / (large + count)
    remainder = (end - start) / 12 - (end * end * end - start * start * start) / 360
    series = (large + count - 0.5) * np.log1p(count * start) - count + remainder
    return exact * (base < MIN_SERIES_BASE) + series * (base >= MIN_SERIES_BASE)


def negative_binomial_mean_terms(y: Any, log_mean: Any, log_dispersion: Any) -> Number:
    """The log probability, less `log_rising_ratio(y, log_dispersion)` and plus log y!."""
    log_dispersion = np.minimum(log_dispersion, MAX_LOG_SHAPE)
    log_probability = log_expit(log_dispersion - log_mean)
    return weight_log(y, log_mean) + (y + np.exp(log_dispersion)) * log_probability


def beta_binomial_kernel_from_logs(y: Any, trials: Any, log_a: Any, log_b: Any) -> Number:
    """The log probability, less the log binomial coefficient."""
    successes = y * log_expit(log_a - log_b) + log_rising_ratio(y, log_a)
    failures = (trials - y) * log_expit(log_b - log_a) + log_rising_ratio(trials - y, log_b)
    return successes + failures - log_rising_ratio(trials, np.logaddexp(log_a, log_b))


def log_falling_factorial(total: Any, count: Any) -> Number:
    """log(total! / (total - count)!), which stays accurate for a large `total`."""
    log_base = np.log(total - count + 1)
    return log_rising_ratio(count, log_base) + count * log_base
