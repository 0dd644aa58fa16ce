"""Compares draws with an exact value, in Monte Carlo standard errors."""

import numpy as np
from arviz_stats.base import array_stats


def assert_mean(draws, expected, *, error=0.0, sd=None):
    """`error` is the reference's own standard error, or its rounding."""
    draws = np.asarray(draws, float)
    assert array_stats.rhat(draws) < 1.01
    pairs = [(draws, expected, error)]
    if sd is not None:
        pairs.append(((draws - expected) ** 2, sd**2, 2 * sd * error))
    for values, target, reference_error in pairs:
        standard_error = np.hypot(array_stats.mcse(values), reference_error)
        assert abs(values.mean() - target) < 4 * standard_error, (values.mean(), target)
