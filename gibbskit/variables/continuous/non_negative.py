"""Distributions whose density is greatest, and finite, at 0."""

from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator

from gibbskit import densities
from gibbskit.expressions.expression import Expression
from gibbskit.expressions.logarithms import build_log
from gibbskit.numerics import incomplete, tails
from gibbskit.numerics.tails import LOG_2
from gibbskit.support import (
    NON_NEGATIVE,
    POSITIVE,
)
from gibbskit.variables.variable import Variable


class Exponential(Variable):
    """Exponential with mean 1 / `rate`."""

    parameters: ClassVar = {"rate": POSITIVE}
    support = NON_NEGATIVE
    vectorised = has_bounded_density = True
    log_density = staticmethod(densities.exponential)

    @staticmethod
    def build_kernel(y: Expression, rate: Expression) -> Expression:
        return build_log(rate) - rate * y

    @staticmethod
    def sample(rng: Generator, rate: Any) -> Any:
        return rng.exponential(1 / rate)

    @staticmethod
    def log_cdf(y: float, rate: float) -> float:
        return tails.log_exponential_cdf(np.log(y) + np.log(rate))

    @staticmethod
    def log_survival(y: float, rate: float) -> float:
        return -rate * y


class HalfNormal(Variable):
    """The absolute value of a normal with mean 0 and this `sd`."""

    parameters: ClassVar = {"sd": POSITIVE}
    support = NON_NEGATIVE
    vectorised = has_bounded_density = True

    @staticmethod
    def log_density(y: Any, sd: Any) -> Any:
        return LOG_2 + densities.normal(y, 0.0, sd)

    @staticmethod
    def sample(rng: Generator, sd: Any) -> Any:
        return np.abs(rng.normal(0.0, sd))

    @staticmethod
    def log_cdf(y: float, sd: float) -> float:
        return incomplete.log_gamma_tails(0.5, 2 * (np.log(y) - np.log(sd)) - LOG_2)[0]

    @staticmethod
    def log_survival(y: float, sd: float) -> float:
        return incomplete.log_gamma_tails(0.5, 2 * (np.log(y) - np.log(sd)) - LOG_2)[1]


class HalfCauchy(Variable):
    """The absolute value of a Cauchy centred at 0; `scale` is its median."""

    parameters: ClassVar = {"scale": POSITIVE}
    support = NON_NEGATIVE
    vectorised = has_bounded_density = True

    @staticmethod
    def log_density(y: Any, scale: Any) -> Any:
        return LOG_2 + densities.student_t(y, 1.0, 0.0, scale)

    @staticmethod
    def sample(rng: Generator, scale: Any) -> Any:
        return np.abs(rng.normal(0.0, scale) / rng.normal(0 * scale, 1.0))

    @staticmethod
    def log_cdf(y: float, scale: float) -> float:
        return tails.log_share(np.arctan2(y, scale), np.arctan2(scale, y))

    @staticmethod
    def log_survival(y: float, scale: float) -> float:
        return tails.log_share(np.arctan2(scale, y), np.arctan2(y, scale))


class HalfStudentT(Variable):
    """The absolute value of a Student's t centred at 0, with `df` and `scale`."""

    parameters: ClassVar = {"df": POSITIVE, "scale": POSITIVE}
    support = NON_NEGATIVE
    vectorised = has_bounded_density = True

    @staticmethod
    def log_density(y: Any, df: Any, scale: Any) -> Any:
        return LOG_2 + densities.student_t(y, df, 0.0, scale)

    @staticmethod
    def sample(rng: Generator, df: Any, scale: Any) -> Any:
        return scale * np.abs(rng.standard_t(df))

    @staticmethod
    def start(rng: Generator, spread: Any, df: Any, scale: Any) -> Any:
        return scale * np.abs(rng.standard_t(np.maximum(df, 1)))

    @staticmethod
    def log_cdf(y: float, df: float, scale: float) -> float:
        return incomplete.log_half_student_t_tails(y / scale, df)[0]

    @staticmethod
    def log_survival(y: float, df: float, scale: float) -> float:
        return incomplete.log_half_student_t_tails(y / scale, df)[1]
