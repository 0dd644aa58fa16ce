"""Log densities and draws that variables and families share. Each works on arrays too.

A `*_kernel` omits the terms that depend on no parameter. A `*_kernel_from_logs` takes logarithms
(`log1m_x` is log(1 - x)), which stay exact where a value rounds to 0 or 1.
"""

from typing import Any

import numpy as np
from scipy.special import betaln, gammaln

from gibbskit.typing import Number

LOG_2PI = float(np.log(2 * np.pi))
# Draws are clamped to these, since an exact 0 or 1 would give NaN in later logarithms.
TINY, ALMOST_ONE = 1e-300, 1 - 2.0**-53
MAX_SHAPE = 1e300
"""A Beta parameter saturates here, since an overflow would give valid states zero density."""
MAX_RESOLVED_SHAPE = 1e20
"""Draws of a narrower Gamma would round to its mode, whose density grows with the shape without
bound, and so would attract a chain to ever larger shapes."""


def x_log_y(x: Any, y: Any) -> Number:
    """x log y, with 0 log 0 = 0."""
    return x * np.log(y + (x == 0) * (y == 0))


def weight_log(count: Any, log_value: Any) -> Number:
    """`count` · `log_value`, with 0 · -inf = 0. NaN stays NaN."""
    return count * np.maximum(log_value, -1e308 * (1 + count))


def log_expit(x: Any) -> Number:
    """log(1 / (1 + exp(-x))), without overflow."""
    exp_term = np.exp(-np.abs(x))
    rounded_sum = 1 + exp_term
    # This equals log1p(small), which is slower.
    return np.minimum(x, 0.0) - (np.log(rounded_sum) + (exp_term - (rounded_sum - 1)) / rounded_sum)


def normal(y: Any, mean: Any, sd: Any) -> Number:
    return -0.5 * ((y - mean) * (1 / sd)) ** 2 - (np.log(sd) + 0.5 * LOG_2PI)


def student_t(y: Any, df: Any, mean: Any, scale: Any) -> Number:
    normalizer = betaln(df / 2, 0.5) + 0.5 * np.log(df) + np.log(scale)
    return -(df + 1) / 2 * np.log1p(((y - mean) / scale) ** 2 / df) - normalizer


def gamma_normalizer(shape: Any, rate: Any) -> Number:
    return gammaln(shape) - shape * np.log(rate)


def _compute_gamma_peak(shape: Any) -> Number:
    """a log a - a - log Γ(a). Stirling's series is used where those terms cancel."""
    capped_shape, series_shape = np.minimum(shape, 1e3), np.maximum(shape, 1e3)
    log_shape = np.log(shape)
    exact = capped_shape * log_shape - capped_shape - gammaln(capped_shape)
    series = (log_shape - LOG_2PI) / 2 - (1 - 1 / series_shape / series_shape / 30) / (
        12 * series_shape
    )
    return exact * (shape < 1e3) + series * (shape >= 1e3)


def gamma_kernel_from_logs(log_y: Any, shape: Any, log_rate: Any) -> Number:
    """The density of log y."""
    log_ratio = log_y + (log_rate - np.log(shape))
    capped = np.minimum(log_ratio, 700.0)  # Under a tiny shape, only the ratio overflows.
    at_cap = shape * (log_ratio - np.expm1(capped))
    return at_cap * np.exp(np.maximum(log_ratio - 700.0, 0.0)) + _compute_gamma_peak(shape)


def resolved_gamma_kernel(log_y: Any, shape: Any, log_rate: Any) -> Number:
    """`gamma_kernel_from_logs` at the same mean, but never narrower than float64 resolves."""
    log_excess = np.log(np.maximum(shape / MAX_RESOLVED_SHAPE, 1.0))
    return gamma_kernel_from_logs(
        log_y, np.minimum(shape, MAX_RESOLVED_SHAPE), log_rate - log_excess
    )


def gamma(y: Any, shape: Any, rate: Any) -> Number:
    log_y = np.log(y + 5e-324 * (y == 0))
    at_zero = x_log_y(shape - 1, 1.0 * (y != 0))
    return resolved_gamma_kernel(log_y, shape, np.log(rate)) - log_y + at_zero


def exponential(y: Any, rate: Any) -> Number:
    return np.log(rate) - rate * y


def beta_kernel_from_logs(log_y: Any, log1m_y: Any, a: Any, b: Any) -> Number:
    """The density of logit y, as a ratio of Gamma densities, which is exact for large a and b."""
    a, b = np.minimum(a, MAX_SHAPE), np.minimum(b, MAX_SHAPE)
    log_total = np.log(a + b)
    # Where y is stored as ALMOST_ONE, a huge `a` would magnify the rounding error of `log_y`.
    first_term = gamma_kernel_from_logs(log_y * (log1m_y > -36), a, log_total)
    return first_term + gamma_kernel_from_logs(log1m_y, b, log_total) - _compute_gamma_peak(a + b)


def beta(y: Any, a: Any, b: Any) -> Number:
    log_y, log1m_y = np.log(y + 5e-324 * (y == 0)), np.log(1 - y + 5e-324 * (y == 1))
    at_bounds = x_log_y(a - 1, 1.0 * (y != 0)) + x_log_y(b - 1, 1.0 * (y != 1))
    return beta_kernel_from_logs(log_y, log1m_y, a, b) - log_y - log1m_y + at_bounds


def poisson_kernel(y: Any, rate: Any) -> Number:
    return x_log_y(y, rate) - rate


def poisson(y: Any, rate: Any) -> Number:
    return poisson_kernel(y, rate) - gammaln(y + 1)


def binomial_kernel(y: Any, trials: Any, probability: Any) -> Number:
    return x_log_y(y, probability) + x_log_y(trials - y, 1 - probability)


def log_binomial_coefficient(y: Any, trials: Any) -> Number:
    return gammaln(trials + 1) - gammaln(y + 1) - gammaln(trials - y + 1)


def binomial(y: Any, trials: Any, probability: Any) -> Number:
    return log_binomial_coefficient(y, trials) + binomial_kernel(y, trials, probability)


def categorical(y: float, probabilities: np.ndarray) -> float:
    return np.log(probabilities[int(y)])


def multinomial_kernel(y: np.ndarray, probabilities: np.ndarray) -> float:
    total = 0.0
    for j in range(len(y)):
        total += y[j] * np.log(probabilities[j]) if y[j] else 0.0
    return total


def multinomial(y: np.ndarray, probabilities: np.ndarray) -> float:
    log_coefficient = trials = 0.0
    for j in range(len(y)):
        log_coefficient -= gammaln(y[j] + 1)
        trials += y[j]
    return log_coefficient + gammaln(trials + 1) + multinomial_kernel(y, probabilities)


def dirichlet_normalizer(concentration: np.ndarray) -> float:
    log_gammas = total = 0.0
    for j in range(len(concentration)):
        log_gammas += gammaln(concentration[j])
        total += concentration[j]
    return log_gammas - gammaln(total)


def dirichlet(y: np.ndarray, concentration: np.ndarray) -> float:
    total = -dirichlet_normalizer(concentration)
    for j in range(len(y)):
        total += x_log_y(concentration[j] - 1, y[j])
    return total


def dirichlet_kernel_from_logs(log_y: np.ndarray, concentration: np.ndarray) -> float:
    """The density of the log ratios of y."""
    total = 0.0
    for j in range(len(log_y)):
        total += concentration[j]
    result = -_compute_gamma_peak(total)
    for j in range(len(log_y)):
        result += gamma_kernel_from_logs(log_y[j], concentration[j], np.log(total))
    return result


def sample_log_gamma(rng: np.random.Generator, shape: float) -> float:
    """The log of a Gamma draw of rate 1. It does not underflow."""
    if shape >= 1:
        return np.log(rng.standard_gamma(shape))
    log_incremented_draw = np.log(rng.standard_gamma(shape + 1))
    return log_incremented_draw - rng.standard_exponential() / np.maximum(shape, TINY)


def sample_gamma(rng: np.random.Generator, shape: Any, rate: Any) -> Number:
    excess = np.maximum(shape * (1 / MAX_RESOLVED_SHAPE), 1.0)
    draw = rng.standard_gamma(np.minimum(shape, MAX_RESOLVED_SHAPE))
    return np.maximum(draw * excess / rate, TINY)


def sample_beta(rng: np.random.Generator, a: Any, b: Any) -> Number:
    return np.minimum(np.maximum(rng.beta(a, b), TINY), ALMOST_ONE)


def sample_dirichlet(rng: np.random.Generator, concentration: np.ndarray) -> np.ndarray:
    """Gamma draws on the log scale, where tiny concentrations cannot all underflow."""
    out, max_log_value, total = np.empty(len(concentration)), -np.inf, 0.0
    for j in range(len(out)):
        out[j] = sample_log_gamma(rng, concentration[j])
        max_log_value = out[j] if out[j] > max_log_value else max_log_value
    for j in range(len(out)):
        out[j] = np.exp(out[j] - max_log_value)
        total += out[j]
    for j in range(len(out)):
        out[j] = np.maximum(out[j] / total, TINY)
    return out


def sample_categorical(rng: np.random.Generator, weights: np.ndarray) -> int:
    """An index, with probability proportional to its weight."""
    total = 0.0
    for j in range(len(weights)):
        total += weights[j]
    if not 0 < total < np.inf:
        raise FloatingPointError("The weights of a discrete choice are all zero, or not finite.")
    threshold, cumulative, choice = rng.random() * total, 0.0, 0
    for j in range(len(weights) - 1):
        cumulative += weights[j]
        choice += cumulative <= threshold
    return choice


def sample_multinomial(
    rng: np.random.Generator, trials: float, probabilities: np.ndarray
) -> np.ndarray:
    """Draw each count, last to first, from a binomial on the remaining trials."""
    out, total = np.empty(len(probabilities)), 0.0
    for j in range(len(out)):
        total += probabilities[j]
        out[j] = probabilities[j] / total if total else 0.0
    for j in range(len(out) - 1, -1, -1):
        out[j] = rng.binomial(np.int64(trials), out[j])
        trials -= out[j]
    return out


def sample_log_weights(rng: np.random.Generator, log_weights: np.ndarray) -> int:
    """`sample_categorical` from logarithms, which are overwritten."""
    max_log_weight = -np.inf
    for j in range(len(log_weights)):
        max_log_weight = log_weights[j] if log_weights[j] > max_log_weight else max_log_weight
    for j in range(len(log_weights)):
        log_weights[j] = np.exp(log_weights[j] - max_log_weight)
    return sample_categorical(rng, log_weights)
