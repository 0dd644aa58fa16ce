"""Counts without an upper limit."""

from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator
from scipy.special import gammaln

from gibbskit import densities
from gibbskit.expressions.elementwise import Operation
from gibbskit.expressions.expression import Expression
from gibbskit.expressions.logarithms import build_log, build_log_complement
from gibbskit.numerics import counts, incomplete, tails
from gibbskit.support import (
    COUNT,
    NON_NEGATIVE,
    POSITIVE,
    PROBABILITY,
    Support,
)
from gibbskit.variables.variable import Variable

MAX_INITIAL_MEAN = 1e15
"""A vague prior can give a mean whose counts float64 cannot represent."""


class Poisson(Variable):
    """Counts with mean `rate`."""

    parameters: ClassVar = {"rate": NON_NEGATIVE}
    support = COUNT
    vectorised = True
    log_density = staticmethod(densities.poisson)

    @staticmethod
    def build_kernel(y: Expression, rate: Expression) -> Expression:
        return Operation(densities.weight_log, y, build_log(rate)) - rate

    @staticmethod
    def build_base_measure(y: Expression, **_: Expression) -> Expression:
        return -Operation(gammaln, y + 1)

    @staticmethod
    def sample(rng: Generator, rate: Any) -> Any:
        return rng.poisson(rate)

    @staticmethod
    def start(rng: Generator, spread: Any, rate: Any) -> Any:
        return rng.poisson(np.minimum(rate, MAX_INITIAL_MEAN))

    @staticmethod
    def log_cdf(y: float, rate: float) -> float:
        return incomplete.log_gamma_tails(y + 1, np.log(rate))[1]

    @staticmethod
    def log_survival(y: float, rate: float) -> float:
        return incomplete.log_gamma_tails(y + 1, np.log(rate))[0]


class NegativeBinomial(Variable):
    """Counts with this `mean`, and the variance `mean` + `mean`² / `dispersion`."""

    parameters: ClassVar = {"mean": NON_NEGATIVE, "dispersion": POSITIVE}
    support = COUNT
    vectorised = True

    @staticmethod
    def log_density(y: Any, mean: Any, dispersion: Any) -> Any:
        mean_terms = counts.negative_binomial_mean_terms(y, np.log(mean), np.log(dispersion))
        return mean_terms + counts.log_rising_ratio(y, np.log(dispersion)) - gammaln(y + 1)

    @staticmethod
    def build_kernel(y: Expression, mean: Expression, dispersion: Expression) -> Expression:
        log_mean, log_dispersion = build_log(mean), build_log(dispersion)
        mean_terms = Operation(counts.negative_binomial_mean_terms, y, log_mean, log_dispersion)
        return mean_terms + Operation(counts.log_rising_ratio, y, log_dispersion)

    @staticmethod
    def build_base_measure(y: Expression, **_: Expression) -> Expression:
        return -Operation(gammaln, y + 1)

    @staticmethod
    def sample(rng: Generator, mean: Any, dispersion: Any) -> Any:
        return rng.poisson(mean * (rng.standard_gamma(dispersion) / dispersion))

    @staticmethod
    def start(rng: Generator, spread: Any, mean: Any, dispersion: Any) -> Any:
        return rng.poisson(np.minimum(mean, MAX_INITIAL_MEAN))

    @staticmethod
    def log_cdf(y: float, mean: float, dispersion: float) -> float:
        return incomplete.log_beta_tails(dispersion, y + 1, np.log(dispersion) - np.log(mean))[0]

    @staticmethod
    def log_survival(y: float, mean: float, dispersion: float) -> float:
        return incomplete.log_beta_tails(dispersion, y + 1, np.log(dispersion) - np.log(mean))[1]


class Geometric(Variable):
    """The number of trials up to and including the first success: 1, 2, ..."""

    parameters: ClassVar = {"probability": PROBABILITY}
    support = Support("a whole number, 1 or more", 1, integer=True)
    vectorised = True

    def __init__(self, name: str, **keywords: Any) -> None:
        super().__init__(name, **keywords)
        nonzero = Support("a number above 0, and at most 1", 5e-324, 1)
        self.read_parameter("probability", self.arguments["probability"], nonzero)

    @staticmethod
    def log_density(y: Any, probability: Any) -> Any:
        return np.log(probability) + densities.weight_log(y - 1, np.log1p(-probability))

    @staticmethod
    def build_kernel(y: Expression, probability: Expression) -> Expression:
        log_failure = build_log_complement(probability)
        if log_failure.function is np.log:  # 1 - p rounds off digits that a large y multiplies.
            log_failure = Operation(np.log1p, -probability)
        return build_log(probability) + Operation(densities.weight_log, y - 1, log_failure)

    @staticmethod
    def sample(rng: Generator, probability: Any) -> Any:
        """NumPy saturates at the largest int64, which a float64 would round out of range."""
        return np.minimum(rng.geometric(np.maximum(probability, densities.TINY)), 2**63 - 1024)

    @staticmethod
    def start(rng: Generator, spread: Any, probability: Any) -> Any:
        return rng.geometric(np.maximum(probability, 1 / MAX_INITIAL_MEAN))

    @staticmethod
    def log_cdf(y: float, probability: float) -> float:
        return tails.log_complement(y * np.log1p(-probability))

    @staticmethod
    def log_survival(y: float, probability: float) -> float:
        return y * np.log1p(-probability)
