"""Distributions on the real line."""

from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator
from scipy.special import log_ndtr

from gibbskit import densities
from gibbskit.arguments import select_exactly_one
from gibbskit.numerics import incomplete, tails
from gibbskit.support import (
    POSITIVE,
    REAL,
)
from gibbskit.variables.variable import Variable


def sample_near_mean(rng: Generator, spread: Any, mean: Any, scale: Any) -> Any:
    """Caps `scale`, since initial values drawn from a vague prior can overflow the likelihood."""
    return rng.normal(mean, spread * np.minimum(scale, 2))


class Normal(Variable):
    """Normal, with a `mean` and exactly one of `sd`, `variance` and `precision`."""

    parameters: ClassVar = {"mean": REAL, "sd": POSITIVE}
    vectorised = has_bounded_density = True
    log_density = staticmethod(densities.normal)

    def __init__(
        self, name: str, *, sd: Any = None, variance: Any = None, precision: Any = None, **rest: Any
    ) -> None:
        self._set(name=name)
        self._check_keywords(rest, "variance", "precision")
        key, value = select_exactly_one(self.title, sd=sd, variance=variance, precision=precision)
        spread = self.read_parameter(key, value, POSITIVE)
        powers = {"variance": 0.5, "precision": -0.5}
        super().__init__(name, sd=spread ** powers[key] if key in powers else spread, **rest)

    @staticmethod
    def sample(rng: Generator, mean: Any, sd: Any) -> Any:
        return rng.normal(mean, sd)

    @staticmethod
    def start(rng: Generator, spread: Any, mean: Any, sd: Any) -> Any:
        return sample_near_mean(rng, spread, mean, sd)

    @staticmethod
    def log_cdf(y: float, mean: float, sd: float) -> float:
        return log_ndtr((y - mean) / sd)

    @staticmethod
    def log_survival(y: float, mean: float, sd: float) -> float:
        return log_ndtr((mean - y) / sd)


class StudentT(Variable):
    """Student's t with `df` degrees of freedom, centred at `mean` and scaled by `scale`."""

    parameters: ClassVar = {"df": POSITIVE, "mean": REAL, "scale": POSITIVE}
    vectorised = has_bounded_density = True
    log_density = staticmethod(densities.student_t)

    @staticmethod
    def sample(rng: Generator, df: Any, mean: Any, scale: Any) -> Any:
        return mean + scale * rng.standard_t(df)

    @staticmethod
    def start(rng: Generator, spread: Any, df: Any, mean: Any, scale: Any) -> Any:
        return sample_near_mean(rng, spread, mean, scale)

    @staticmethod
    def log_cdf(y: float, df: float, mean: float, scale: float) -> float:
        return incomplete.log_student_t_cdf((y - mean) / scale, df)

    @staticmethod
    def log_survival(y: float, df: float, mean: float, scale: float) -> float:
        return incomplete.log_student_t_cdf((mean - y) / scale, df)


class Laplace(Variable):
    """The double exponential: |y - `location`| is exponential with mean `scale`."""

    parameters: ClassVar = {"location": REAL, "scale": POSITIVE}
    vectorised = has_bounded_density = True

    @staticmethod
    def log_density(y: Any, location: Any, scale: Any) -> Any:
        return -np.abs(y - location) / scale - np.log(2 * scale)

    @staticmethod
    def sample(rng: Generator, location: Any, scale: Any) -> Any:
        return rng.laplace(location, scale)

    @staticmethod
    def start(rng: Generator, spread: Any, location: Any, scale: Any) -> Any:
        return sample_near_mean(rng, spread, location, scale)

    @staticmethod
    def log_cdf(y: float, location: float, scale: float) -> float:
        return tails.log_laplace_cdf((y - location) / scale)

    @staticmethod
    def log_survival(y: float, location: float, scale: float) -> float:
        return tails.log_laplace_cdf((location - y) / scale)


class Logistic(Variable):
    """Logistic, whose CDF is expit((y - `location`) / `scale`)."""

    parameters: ClassVar = {"location": REAL, "scale": POSITIVE}
    vectorised = has_bounded_density = True

    @staticmethod
    def log_density(y: Any, location: Any, scale: Any) -> Any:
        z = (y - location) / scale
        return 2 * densities.log_expit(z) - z - np.log(scale)

    @staticmethod
    def sample(rng: Generator, location: Any, scale: Any) -> Any:
        return rng.logistic(location, scale)

    @staticmethod
    def start(rng: Generator, spread: Any, location: Any, scale: Any) -> Any:
        return sample_near_mean(rng, spread, location, scale)

    @staticmethod
    def log_cdf(y: float, location: float, scale: float) -> float:
        return densities.log_expit((y - location) / scale)

    @staticmethod
    def log_survival(y: float, location: float, scale: float) -> float:
        return densities.log_expit((location - y) / scale)


class Cauchy(Variable):
    """Cauchy, with quartiles at `location` ± `scale`."""

    parameters: ClassVar = {"location": REAL, "scale": POSITIVE}
    vectorised = has_bounded_density = True

    @staticmethod
    def log_density(y: Any, location: Any, scale: Any) -> Any:
        return -np.log1p(((y - location) / scale) ** 2) - np.log(np.pi * scale)

    @staticmethod
    def sample(rng: Generator, location: Any, scale: Any) -> Any:
        return location + scale * np.tan(np.pi * rng.uniform(0 * scale - 0.5, 0.5))

    @staticmethod
    def start(rng: Generator, spread: Any, location: Any, scale: Any) -> Any:
        return sample_near_mean(rng, spread, location, scale)

    @staticmethod
    def log_cdf(y: float, location: float, scale: float) -> float:
        return tails.log_share(np.arctan2(scale, location - y), np.arctan2(scale, y - location))

    @staticmethod
    def log_survival(y: float, location: float, scale: float) -> float:
        return tails.log_share(np.arctan2(scale, y - location), np.arctan2(scale, location - y))
