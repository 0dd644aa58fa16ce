"""The probability of an interval, from a distribution's two tails."""

import functools
from typing import Any

import numpy as np

from gibbskit.distributions.row_functions import Function
from gibbskit.support import Support

LOG_HALF = float(np.log(0.5))


def subtract_logs(larger: float, smaller: float) -> float:
    """log(exp(`larger`) - exp(`smaller`))."""
    return -np.inf if smaller >= larger else larger + np.log(-np.expm1(smaller - larger))


@functools.cache
def build_default_survival(log_cdf: Function) -> Function:
    def log_survival(y: float, p: Any) -> float:
        return subtract_logs(0.0, log_cdf(y, p))

    return log_survival


@functools.cache
def build_interval_function(
    log_cdf: Function, log_survival: Function, support: Support
) -> Function:
    """`(low, high, p)`: log P(low < Y <= high). It subtracts in the tail that keeps its digits."""
    bottom, top = float(support.low - support.integer), float(support.high)

    def compute_log_probability(low: float, high: float, p: Any) -> float:
        if not (low < high and low < top and high > bottom):
            return -np.inf
        if high >= top:
            return 0.0 if low <= bottom else log_survival(low, p)
        below = -np.inf if low <= bottom else log_cdf(low, p)
        if below < LOG_HALF:
            return subtract_logs(log_cdf(high, p), below)
        return subtract_logs(log_survival(low, p), log_survival(high, p))

    return compute_log_probability
