"""Counts with a Gamma prior on their rate."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import attrs
import numpy as np
from numpy.random import Generator
from scipy.special import gammaln

from gibbskit import densities
from gibbskit.compiler import Named, named
from gibbskit.families.evidence import compute_gamma_evidence, compute_log_rising
from gibbskit.families.gamma_prior import GammaPrior, build_gamma_conjugacies
from gibbskit.families.reading import read_with_known
from gibbskit.support import COUNT, NON_NEGATIVE
from gibbskit.variables.discrete import Poisson


@attrs.frozen(kw_only=True, init=False)
class PoissonGamma(GammaPrior):
    """y ~ Poisson(θ · exposure), with θ ~ Gamma(shape, rate), or `scale` in place of `rate`."""

    support = COUNT.where(lambda y, exposure: (y == 0) | (exposure > 0), "and 0 with no exposure")
    known: ClassVar = {"exposure": NON_NEGATIVE}
    conjugate_to = build_gamma_conjugacies(
        likelihood=Poisson, parameter="rate", row=lambda scale: {"exposure": scale}
    )

    def statistics(self, y: float, exposure: float) -> Named:
        return named(events=y, exposure=exposure)

    def updated(self, stats: Named) -> Self:
        return attrs.evolve(self, shape=self.shape + stats.events, rate=self.rate + stats.exposure)

    def log_prior(self, theta: Named) -> float:
        return densities.gamma(theta.rate, self.shape, self.rate)

    def log_likelihood(self, theta: Named, y: float, exposure: float = 1.0) -> float:
        return densities.poisson(y, theta.rate * exposure)

    def sample_parameters(self, rng: Generator) -> Named:
        return named(rate=densities.sample_gamma(rng, self.shape, self.rate))

    def sample_data(self, theta: Named, rng: Generator, exposure: float) -> float:
        return rng.poisson(theta.rate * exposure)

    @classmethod
    def from_data(cls, y: Any, *, known: Mapping[str, Any] | None = None) -> Self:
        """A weak prior, with the weight of half an event, whose mean is the data's overall rate."""
        y, known_values = read_with_known(cls(shape=1, rate=1), y, known)
        exposure = known_values["exposure"].sum() if known_values else len(y)
        return cls(shape=0.5, rate=0.5 * (exposure or 1.0) / (y.sum() + 0.5))

    # Optional overrides, for precision or speed.

    def log_evidence(self, stats: Named) -> float:
        return compute_gamma_evidence(self.shape, self.rate, stats.events, stats.exposure)

    def log_kernel(self, theta: Named, y: float, exposure: float) -> float:
        return y * np.log(theta.rate) - theta.rate * exposure

    def predictive_constants(self) -> Named:
        """The predictive is negative binomial."""
        return named(log_gamma=gammaln(self.shape))

    def log_predictive(self, constants: Named, y: float, exposure: float) -> float:
        a, b = self.shape, self.rate
        log_rising = compute_log_rising(a, y, constants.log_gamma)
        return log_rising - a * np.log1p(exposure / b) - y * np.log(b + exposure)
