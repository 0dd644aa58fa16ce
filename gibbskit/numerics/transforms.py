"""Maps between a variable's support and the real line, and the log correction of a stored value.

float64 cannot hold a value below 1e-300, nor the distance of a probability from 1 below 1e-16.
A variable that can reach such values stores the nearest representable `value` and a `correction`:

    log(1 - x) = log(1 - value) + correction    if 0.5 < value < 1
    log(x)     = log(value) + correction        otherwise

A correction of 0 is always valid, and means that the value is exact.
"""

from typing import Any

import attrs
import numpy as np

from gibbskit.densities import ALMOST_ONE, TINY, log_expit

LOG_TINY = float(np.log(TINY))
MIN_EXACT_LOG_COMPLEMENT = -14.0  # Above this, 1 - value has ten digits.
LINEAR_RANGE = 16.0
MAX_LOG_VALUE = 1e100
"""A stored value saturates at 1e300. In terms such as y · log x - x, it must still dominate."""


class CorrectedArray(np.ndarray):
    """Values with their corrections. Any derived array has none, so they cannot be stale."""

    correction: np.ndarray | None = None


def attach_correction(values: np.ndarray, correction: np.ndarray) -> np.ndarray:
    result = values.view(CorrectedArray)
    result.correction = correction
    return result


def get_correction(values: Any) -> np.ndarray:
    correction = getattr(values, "correction", None)
    return np.zeros(np.shape(values)) if correction is None else correction


def compute_log(value: Any, correction: Any) -> Any:
    return np.log(value) + correction * ((value <= 0.5) | (value >= 1))


def compute_log_complement(value: Any, correction: Any) -> Any:
    return np.log1p(-value) + correction * (value > 0.5)


def encode_log(log_value: float) -> tuple[float, float]:
    """The value and correction of exp(`log_value`)."""
    if log_value < LOG_TINY:
        return TINY, log_value - LOG_TINY
    if log_value > -LOG_TINY:
        return 1 / TINY, log_value + LOG_TINY
    return np.exp(log_value), 0.0


def encode_probability(log_value: float, log_complement: float) -> tuple[float, float]:
    if log_complement > MIN_EXACT_LOG_COMPLEMENT:
        return encode_log(log_value)
    value = 1 - np.exp(log_complement)
    value = value if value < 1 else ALMOST_ONE
    return value, log_complement - np.log1p(-value)


def encode_logit(logit: float) -> tuple[float, float]:
    return encode_probability(log_expit(logit), log_expit(-logit))


def sum_logs_except(logs: np.ndarray, excluded: int) -> float:
    """The log of the sum of exp(`logs`), without the entry at index `excluded`."""
    largest, total = -np.inf, 0.0
    for j in range(len(logs)):
        largest = logs[j] if j != excluded and logs[j] > largest else largest
    for j in range(len(logs) if largest > -np.inf else 0):
        total += np.exp(logs[j] - largest) if j != excluded else 0.0
    return largest + np.log(total) if largest > -np.inf else largest


def encode_simplex(logs: np.ndarray, values: np.ndarray, corrections: np.ndarray) -> None:
    """Write the probabilities that are proportional to exp(`logs`). -inf gives exactly 0."""
    log_total = sum_logs_except(logs, -1)
    for j in range(len(logs)):
        is_near_one = logs[j] - log_total > -0.01
        log_complement = sum_logs_except(logs, j) - log_total if is_near_one else 0.0
        if logs[j] == -np.inf or log_complement == -np.inf:
            values[j], corrections[j] = 1.0 * is_near_one, 0.0
        else:
            values[j], corrections[j] = encode_probability(logs[j] - log_total, log_complement)


def expand_tails(x: float) -> tuple[float, float]:
    """A map that is exponential outside ±`LINEAR_RANGE`, and the log of its derivative.

    Under a shape parameter a, log x has the scale 1 / a, which no fixed step width would suit.
    """
    excess = abs(x) / LINEAR_RANGE - 1
    return (np.copysign(LINEAR_RANGE * np.exp(excess), x), excess) if excess > 0 else (x, 0.0)


def compress_tails(x: float) -> float:
    """The inverse of `expand_tails`."""
    ratio = abs(x) / LINEAR_RANGE
    return np.copysign(LINEAR_RANGE * (1 + np.log(ratio)), x) if ratio > 1 else x


@attrs.frozen
class Identity:
    """Base of the transforms of scalar supports."""

    def unconstrain(self, value: float, correction: float, rng: np.random.Generator) -> float:
        return value

    def constrain(self, x: float) -> tuple[float, float, float]:
        """The value at `x`, its correction, and the log Jacobian."""
        return x, 0.0, 0.0


class Floor(Identity):
    """Integer n represents the interval from n to n + 1."""

    def unconstrain(self, value: float, correction: float, rng: np.random.Generator) -> float:
        x = value + rng.random()
        return x if x < value + 1 else value

    def constrain(self, x: float) -> tuple[float, float, float]:
        return np.floor(x), 0.0, 0.0


class Log(Identity):
    def unconstrain(self, value: float, correction: float, rng: np.random.Generator) -> float:
        return np.log(value) if value > TINY else -690.0

    def constrain(self, x: float) -> tuple[float, float, float]:
        return np.exp(x), 0.0, x if abs(x) < 691 else -np.inf


class Logit(Identity):
    def unconstrain(self, value: float, correction: float, rng: np.random.Generator) -> float:
        value = np.minimum(np.maximum(value, TINY), ALMOST_ONE)
        return np.log(value) - np.log1p(-value)

    def constrain(self, x: float) -> tuple[float, float, float]:
        value = 1 / (1 + np.exp(-x))
        value = value if value < 1 else ALMOST_ONE
        return value, 0.0, 2 * np.log(value) - x if -691 < x < 37 else -np.inf


class CorrectedLog(Identity):
    """Its Jacobian is that of a density of log x: log x itself could cancel all digits."""

    def unconstrain(self, value: float, correction: float, rng: np.random.Generator) -> float:
        return compress_tails(np.log(np.maximum(value, 5e-324)) + correction)

    def constrain(self, x: float) -> tuple[float, float, float]:
        log_value, log_jacobian = expand_tails(x)
        value, correction = encode_log(log_value)
        return value, correction, log_jacobian if -np.inf < log_value < MAX_LOG_VALUE else -np.inf


class CorrectedLogit(Identity):
    """Its Jacobian is that of a density of logit x."""

    def unconstrain(self, value: float, correction: float, rng: np.random.Generator) -> float:
        value = np.minimum(np.maximum(value, 5e-324), ALMOST_ONE)
        logit = compute_log(value, correction) - compute_log_complement(value, correction)
        return compress_tails(logit)

    def constrain(self, x: float) -> tuple[float, float, float]:
        logit, log_jacobian = expand_tails(x)
        value, correction = encode_logit(logit)
        return value, correction, log_jacobian if abs(logit) < np.inf else -np.inf
