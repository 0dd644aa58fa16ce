"""Normal rows of known mean, with a Gamma prior on their precision."""

from typing import Self

import attrs
import numpy as np
from numpy.random import Generator

from gibbskit import densities
from gibbskit.compiler import Named, named
from gibbskit.families.evidence import compute_gamma_evidence
from gibbskit.families.gamma_prior import GammaPrior, build_gamma_conjugacies
from gibbskit.hyperparameters import hyperparameter
from gibbskit.support import REAL
from gibbskit.typing import Number
from gibbskit.variables.continuous import Normal


@attrs.frozen(kw_only=True, init=False)
class NormalKnownMean(GammaPrior):
    """y ~ N(known_mean, 1/τ), with τ ~ Gamma(shape, rate), or `scale` in place of `rate`."""

    known_mean: Number = hyperparameter(REAL)

    conjugate_to = build_gamma_conjugacies(
        likelihood=Normal,
        parameter="sd",
        power=-2,
        row=lambda y, mean, scale: {"y": (y - mean) * scale**0.5, "known_mean": 0},
    )

    def statistics(self, y: float) -> Named:
        return named(count=1, squares=(y - self.known_mean) ** 2)

    def updated(self, stats: Named) -> Self:
        squares = stats.squares if stats.squares > 0 else 0.0  # Clamp rounding error from removals.
        return attrs.evolve(self, shape=self.shape + stats.count / 2, rate=self.rate + squares / 2)

    def log_prior(self, theta: Named) -> float:
        return densities.gamma(theta.precision, self.shape, self.rate)

    def log_likelihood(self, theta: Named, y: float) -> float:
        return densities.normal(y, self.known_mean, 1 / np.sqrt(theta.precision))

    def sample_parameters(self, rng: Generator) -> Named:
        return named(precision=densities.sample_gamma(rng, self.shape, self.rate))

    def sample_data(self, theta: Named, rng: Generator) -> float:
        return rng.normal(self.known_mean, 1 / np.sqrt(theta.precision))

    # An optional override, for precision.

    def log_evidence(self, stats: Named) -> float:
        squares = stats.squares if stats.squares > 0 else 0.0
        return compute_gamma_evidence(self.shape, self.rate, stats.count / 2, squares / 2)
