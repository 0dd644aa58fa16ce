"""Right-censored Weibull lifetimes, as a gibbskit variable and as a conjugate family."""

from typing import Any, ClassVar, Self

import attrs
import numpy as np
from numpy.random import Generator

import gibbskit as gk
from gibbskit.support import NON_NEGATIVE, POSITIVE

__all__ = ["Weibull", "WeibullGamma"]


def _is_event(y: float, censored_at: float) -> bool:
    return censored_at == 0 or y < censored_at


def _compute_log_density(y: float, shape: float, rate: float, censored_at: float) -> float:
    log_survival: float = -rate * y**shape
    if _is_event(y, censored_at):
        return float(np.log(rate * shape) + (shape - 1) * np.log(y)) + log_survival
    return log_survival if y == censored_at else -np.inf


def _sample_lifetime(rng: Generator, shape: float, rate: float, censored_at: float) -> float:
    lifetime: float = (rng.standard_exponential() / rate) ** (1 / shape)
    return lifetime if _is_event(lifetime, censored_at) else censored_at


def _compute_log_cdf(log_hazard: float) -> float:
    """log(1 - exp(-H)), from the log of the cumulative hazard H."""
    if log_hazard < -40:
        return log_hazard
    hazard = np.exp(log_hazard)
    return float(np.log(-np.expm1(-hazard)) if hazard < 1 else np.log1p(-np.exp(-hazard)))


def _compute_log_hazard(
    y: float, shape: float, rate: float, scale: float, censored_at: float
) -> float:
    """The log of the cumulative hazard, which is infinite from `censored_at` on."""
    if not _is_event(y, censored_at):
        return np.inf
    return float(np.log(rate) + shape * (np.log(y) - np.log(scale)))


class Weibull(gk.Variable):
    """A lifetime with survival function exp(-rate · t^shape), or exp(-(t / scale)^shape).

    It takes `shape` and exactly one of `rate` and `scale`. A value equal to `censored_at` is
    right-censored. The default, 0, means no censoring.
    """

    parameters: ClassVar = {"shape": POSITIVE, "rate": POSITIVE, "censored_at": NON_NEGATIVE}
    support = POSITIVE
    log_density = staticmethod(_compute_log_density)
    sample = staticmethod(_sample_lifetime)

    def __new__(cls, *_: Any, **keywords: Any) -> Any:
        has_scale = cls is Weibull and "scale" in keywords
        return super().__new__(ScaledWeibull if has_scale else cls)

    def __init__(self, name: str, *, censored_at: Any = 0, **keywords: Any) -> None:
        if ("rate" in keywords) == ("scale" in keywords):
            raise TypeError(f"Weibull {name!r} needs exactly one of rate and scale.")
        super().__init__(name, censored_at=censored_at, **keywords)

    def limits(self) -> tuple[Any, Any]:
        censored_at = self.arguments["censored_at"]
        return 0, gk.where(censored_at > 0, censored_at, np.finfo(float).max)

    @staticmethod
    def log_cdf(y: float, shape: float, rate: float, censored_at: float) -> float:
        return _compute_log_cdf(_compute_log_hazard(y, shape, rate, 1.0, censored_at))

    @staticmethod
    def log_survival(y: float, shape: float, rate: float, censored_at: float) -> float:
        return float(-np.exp(_compute_log_hazard(y, shape, rate, 1.0, censored_at)))


class ScaledWeibull(Weibull):
    """What `Weibull(scale=...)` creates. Its rate, scale^-shape, could underflow float64."""

    parameters: ClassVar = {"shape": POSITIVE, "scale": POSITIVE, "censored_at": NON_NEGATIVE}

    @staticmethod
    def log_density(y: float, shape: float, scale: float, censored_at: float) -> float:
        log_hazard = shape * (np.log(y) - np.log(scale))
        if _is_event(y, censored_at):
            return float(np.log(shape) - np.log(y) + log_hazard - np.exp(log_hazard))
        return float(-np.exp(log_hazard)) if y == censored_at else -np.inf

    @staticmethod
    def sample(rng: Generator, shape: float, scale: float, censored_at: float) -> float:
        lifetime = scale * rng.weibull(shape)
        return lifetime if _is_event(lifetime, censored_at) else censored_at

    @staticmethod
    def log_cdf(y: float, shape: float, scale: float, censored_at: float) -> float:
        return _compute_log_cdf(_compute_log_hazard(y, shape, 1.0, scale, censored_at))

    @staticmethod
    def log_survival(y: float, shape: float, scale: float, censored_at: float) -> float:
        return float(-np.exp(_compute_log_hazard(y, shape, 1.0, scale, censored_at)))


@attrs.frozen(kw_only=True)
class WeibullGamma(gk.ConjugateFamily):
    """y ~ Weibull(weibull_shape, θ · hazard_ratio), with θ ~ Gamma(shape, rate).

    Known per row: `censored_at`, as for `Weibull`, and `hazard_ratio` (default 1).
    """

    shape: float = gk.hyperparameter(POSITIVE)
    rate: float = gk.hyperparameter(POSITIVE)
    weibull_shape: float = gk.hyperparameter(POSITIVE)

    support = POSITIVE.where(
        lambda y, censored_at, **_: (censored_at == 0) | (y <= censored_at),
        "and at most censored_at, unless that is 0",
    )
    known: ClassVar = {"censored_at": NON_NEGATIVE, "hazard_ratio": POSITIVE}
    conjugate_to = gk.Conjugacy(
        prior=gk.Gamma,
        likelihood=Weibull,
        parameter="rate",
        row=lambda shape, scale: {"weibull_shape": shape, "hazard_ratio": scale},
    )

    def statistics(self, y: float, censored_at: float, hazard_ratio: float) -> gk.Named:
        exposure = hazard_ratio * y**self.weibull_shape
        return gk.named(events=_is_event(y, censored_at), exposure=exposure)

    def updated(self, stats: gk.Named) -> Self:
        exposure = stats.exposure if stats.exposure > 0 else 0.0  # Clamp rounding error.
        return attrs.evolve(self, shape=self.shape + stats.events, rate=self.rate + exposure)

    def log_normalizer(self) -> float:
        return gk.densities.gamma_normalizer(self.shape, self.rate)

    def log_prior(self, theta: gk.Named) -> float:
        return gk.densities.gamma(theta.rate, self.shape, self.rate)

    def log_likelihood(
        self, theta: gk.Named, y: float, censored_at: float = 0.0, hazard_ratio: float = 1.0
    ) -> float:
        return _compute_log_density(y, self.weibull_shape, theta.rate * hazard_ratio, censored_at)

    def sample_parameters(self, rng: Generator) -> gk.Named:
        return gk.named(rate=gk.densities.sample_gamma(rng, self.shape, self.rate))

    def sample_data(
        self, theta: gk.Named, rng: Generator, censored_at: float, hazard_ratio: float
    ) -> float:
        return _sample_lifetime(rng, self.weibull_shape, theta.rate * hazard_ratio, censored_at)


@gk.hookimpl
def gibbskit_families() -> list[type[gk.ConjugateFamily]]:
    return [WeibullGamma]


@gk.hookimpl
def gibbskit_variables() -> list[type[gk.Variable]]:
    return [Weibull]
