"""Exact draws of a truncated standard normal, in any tail (Robert 1995)."""

import numpy as np
from numpy.random import Generator

MAX_UNIFORM_LOG_RATIO = 1.5
"""An interval over which the log density varies by less gets uniform proposals."""


def sample_truncated_normal(rng: Generator, low: float, high: float) -> float:
    sign = 1.0
    if high < -low:
        sign, low, high = -1.0, -high, -low
    if not low < high:  # The interval has rounded to a point, or a limit is NaN.
        return sign * low
    peak = low if low > 0 else 0.0
    if (high - peak) * (high + peak) < 2 * MAX_UNIFORM_LOG_RATIO:
        while True:
            x = low + (high - low) * rng.random()
            if (x - peak) * (x + peak) <= 2 * rng.standard_exponential():
                return sign * x
    if low < 0.5:
        while True:
            x = rng.standard_normal()
            x = abs(x) if low >= 0 else x
            if low <= x <= high:
                return sign * x
    shift = 2 / (low + np.sqrt(low * low + 4))  # The optimal rate, less `low`.
    while True:
        excess = rng.standard_exponential() / (low + shift)
        if low + excess <= high and (excess - shift) ** 2 <= 2 * rng.standard_exponential():
            return sign * (low + excess)
