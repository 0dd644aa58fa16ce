"""Distributions of positive numbers, which may lie outside the range of float64."""

from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator
from scipy.special import log_ndtr

from gibbskit import densities
from gibbskit.arguments import select_exactly_one
from gibbskit.expressions.elementwise import Operation
from gibbskit.expressions.expression import Expression
from gibbskit.expressions.logarithms import build_log, compute_bounds
from gibbskit.numerics import incomplete, tails, transforms
from gibbskit.support import (
    POSITIVE,
    REAL,
)
from gibbskit.variables.continuous.real import sample_near_mean
from gibbskit.variables.variable import Variable


def can_be_below(node: Expression, threshold: float) -> bool:
    return compute_bounds(node)[0] < threshold


def _sample_initial_gamma(rng: Generator, spread: Any, shape: Any, rate: Any) -> Any:
    """Raises `shape` to at least 1 so that draws do not underflow. A smaller `spread` moves the
    mean toward 1, since a vague prior's mean can overflow the likelihood."""
    initial_shape = np.maximum(shape, 1)
    return densities.sample_gamma(rng, initial_shape, initial_shape * (rate / shape) ** spread)


def _compute_log_excess(y: float, scale: float) -> float:
    """log(y / scale), or 0 if that is negative."""
    if y > 2 * scale:
        return np.log(y) - np.log(scale)
    return np.log1p(np.maximum(y - scale, 0.0) / scale)


class LogNormal(Variable):
    """A positive number whose logarithm is normal with mean `mean_log` and sd `sd_log`."""

    parameters: ClassVar = {"mean_log": REAL, "sd_log": POSITIVE}
    support = POSITIVE
    vectorised = True

    @staticmethod
    def log_density(y: Any, mean_log: Any, sd_log: Any) -> Any:
        return densities.normal(np.log(y), mean_log, sd_log) - np.log(y)

    @staticmethod
    def build_kernel(y: Expression, mean_log: Expression, sd_log: Expression) -> Expression:
        return Operation(densities.normal, build_log(y), mean_log, sd_log)

    @staticmethod
    def build_base_measure(y: Expression, **_: Expression) -> Expression:
        return -build_log(y)

    @staticmethod
    def can_underflow(mean_log: Expression, sd_log: Expression) -> bool:
        max_abs_log = np.abs(compute_bounds(mean_log)).max() + 12 * compute_bounds(sd_log)[1]
        return max_abs_log > -transforms.LOG_TINY

    @staticmethod
    def sample(rng: Generator, mean_log: Any, sd_log: Any) -> Any:
        return rng.lognormal(mean_log, sd_log)

    @staticmethod
    def sample_corrected(rng: Generator, mean_log: float, sd_log: float) -> tuple[float, float]:
        return transforms.encode_log(rng.normal(mean_log, sd_log))

    @staticmethod
    def start(rng: Generator, spread: Any, mean_log: Any, sd_log: Any) -> Any:
        return np.exp(sample_near_mean(rng, spread, mean_log, sd_log))

    @staticmethod
    def log_cdf(y: float, mean_log: float, sd_log: float) -> float:
        return log_ndtr((np.log(y) - mean_log) / sd_log)

    @staticmethod
    def log_survival(y: float, mean_log: float, sd_log: float) -> float:
        return log_ndtr((mean_log - np.log(y)) / sd_log)


class Gamma(Variable):
    """Gamma, with a `shape` and exactly one of `rate` and `scale`."""

    parameters: ClassVar = {"shape": POSITIVE, "rate": POSITIVE}
    support = POSITIVE
    vectorised = True
    log_density = staticmethod(densities.gamma)
    sample = staticmethod(densities.sample_gamma)

    def __init__(self, name: str, *, rate: Any = None, scale: Any = None, **rest: Any) -> None:
        self._set(name=name)
        self._check_keywords(rest, "scale")
        key, value = select_exactly_one(self.title, rate=rate, scale=scale)
        parameter = self.read_parameter(key, value, POSITIVE)
        super().__init__(name, rate=parameter if key == "rate" else 1 / parameter, **rest)

    @staticmethod
    def build_kernel(y: Expression, shape: Expression, rate: Expression) -> Expression:
        return Operation(densities.resolved_gamma_kernel, build_log(y), shape, build_log(rate))

    @staticmethod
    def build_base_measure(y: Expression, **_: Expression) -> Expression:
        return -build_log(y)

    @staticmethod
    def can_underflow(shape: Expression, rate: Expression) -> bool:
        return can_be_below(shape, 0.1)  # P(y < 1e-300) is 1e-30 there.

    @staticmethod
    def sample_corrected(rng: Generator, shape: float, rate: float) -> tuple[float, float]:
        if shape > 0.1:
            return np.minimum(densities.sample_gamma(rng, shape, rate), 1 / densities.TINY), 0.0
        return transforms.encode_log(densities.sample_log_gamma(rng, shape) - np.log(rate))

    @staticmethod
    def start(rng: Generator, spread: Any, shape: Any, rate: Any) -> Any:
        return _sample_initial_gamma(rng, spread, shape, rate)

    @staticmethod
    def log_cdf(y: float, shape: float, rate: float) -> float:
        return incomplete.log_gamma_tails(shape, np.log(y) + np.log(rate))[0]

    @staticmethod
    def log_survival(y: float, shape: float, rate: float) -> float:
        return incomplete.log_gamma_tails(shape, np.log(y) + np.log(rate))[1]


class InverseGamma(Variable):
    """The reciprocal of a Gamma with this `shape`, whose rate is `scale`."""

    parameters: ClassVar = {"shape": POSITIVE, "scale": POSITIVE}
    support = POSITIVE
    vectorised = True

    @staticmethod
    def log_density(y: Any, shape: Any, scale: Any) -> Any:
        return densities.gamma_kernel_from_logs(-np.log(y), shape, np.log(scale)) - np.log(y)

    @staticmethod
    def build_kernel(y: Expression, shape: Expression, scale: Expression) -> Expression:
        return Operation(densities.gamma_kernel_from_logs, -build_log(y), shape, build_log(scale))

    @staticmethod
    def build_base_measure(y: Expression, **_: Expression) -> Expression:
        return -build_log(y)

    @staticmethod
    def can_underflow(shape: Expression, scale: Expression) -> bool:
        return Gamma.can_underflow(shape, scale)

    @staticmethod
    def sample(rng: Generator, shape: Any, scale: Any) -> Any:
        return 1 / densities.sample_gamma(rng, shape, scale)

    @staticmethod
    def sample_corrected(rng: Generator, shape: float, scale: float) -> tuple[float, float]:
        return transforms.encode_log(np.log(scale) - densities.sample_log_gamma(rng, shape))

    @staticmethod
    def start(rng: Generator, spread: Any, shape: Any, scale: Any) -> Any:
        return 1 / _sample_initial_gamma(rng, spread, shape, scale)

    @staticmethod
    def log_cdf(y: float, shape: float, scale: float) -> float:
        return incomplete.log_gamma_tails(shape, np.log(scale) - np.log(y))[1]

    @staticmethod
    def log_survival(y: float, shape: float, scale: float) -> float:
        return incomplete.log_gamma_tails(shape, np.log(scale) - np.log(y))[0]


class Pareto(Variable):
    """A number of at least `scale`, with P(Y > y) = (`scale` / y) ** `shape`."""

    parameters: ClassVar = {"shape": POSITIVE, "scale": POSITIVE}
    support = POSITIVE
    vectorised = True

    def limits(self) -> tuple[Any, Any]:
        return self.arguments["scale"], np.inf

    @staticmethod
    def log_density(y: Any, shape: Any, scale: Any) -> Any:
        return np.log(shape) - shape * (np.log(y) - np.log(scale)) - np.log(y)

    @staticmethod
    def build_kernel(y: Expression, shape: Expression, scale: Expression) -> Expression:
        return build_log(shape) - shape * (build_log(y) - build_log(scale))

    @staticmethod
    def build_base_measure(y: Expression, **_: Expression) -> Expression:
        return -build_log(y)

    @staticmethod
    def can_underflow(shape: Expression, scale: Expression) -> bool:
        return can_be_below(shape, 0.1)  # P(y / scale > 1e300) is 1e-30 there.

    @staticmethod
    def sample(rng: Generator, shape: Any, scale: Any) -> Any:
        return scale * (1 + rng.pareto(shape))

    @staticmethod
    def sample_corrected(rng: Generator, shape: float, scale: float) -> tuple[float, float]:
        value, correction = transforms.encode_log(np.log(scale) + rng.exponential(1 / shape))
        return np.maximum(value, scale), correction  # exp(log(scale)) can round below `scale`.

    @staticmethod
    def start(rng: Generator, spread: Any, shape: Any, scale: Any) -> Any:
        return scale * (1 + spread * rng.pareto(np.maximum(shape, 1)))

    @staticmethod
    def log_cdf(y: float, shape: float, scale: float) -> float:
        return tails.log_exponential_cdf(np.log(shape) + np.log(_compute_log_excess(y, scale)))

    @staticmethod
    def log_survival(y: float, shape: float, scale: float) -> float:
        return -shape * _compute_log_excess(y, scale)
