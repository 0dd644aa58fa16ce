"""Normal rows of known variance, with a normal prior on their mean."""

from typing import ClassVar, Self

import attrs
import numpy as np
from numpy.random import Generator

from gibbskit import densities
from gibbskit.compiler import Named, named
from gibbskit.families.moments import merge_moments
from gibbskit.family import ConjugateFamily
from gibbskit.family_formulas import Conjugacy
from gibbskit.hyperparameters import hyperparameter
from gibbskit.support import POSITIVE, REAL
from gibbskit.typing import Number
from gibbskit.variables.continuous import Normal


@attrs.frozen(kw_only=True)
class NormalKnownVariance(ConjugateFamily):
    """y ~ N(μ, noise_sd²), with μ ~ N(mean, sd²). `noise_sd` may instead be known per row."""

    mean: Number = hyperparameter(REAL)
    sd: Number = hyperparameter(POSITIVE)
    noise_sd: Number | None = hyperparameter(POSITIVE, default=None)

    known: ClassVar = {"noise_sd": POSITIVE}
    conjugate_to = Conjugacy(
        prior=Normal,
        likelihood=Normal,
        parameter="mean",
        # A row of precision w is equivalent to w rows of precision 1.
        row=lambda y, sd, scale, shift: {
            "y": (y - shift) / scale,
            "noise_sd": 1,
            "weight": sd**-2 * scale**2,
        },
    )

    def statistics(self, y: float, noise_sd: float) -> Named:
        """Each row is weighted by its precision."""
        return named(count=1 / noise_sd**2, mean=y, scatter=0)

    def merged(self, total: Named, stats: Named, weight: float) -> Named:
        return merge_moments(total, stats, weight)

    def updated(self, stats: Named) -> Self:
        precision = 1 / self.sd**2 + stats.count
        mean = self.mean + stats.count / precision * (stats.mean - self.mean)
        return attrs.evolve(self, mean=mean, sd=1 / np.sqrt(precision))

    def log_normalizer(self) -> float:
        return np.log(self.sd) + (self.mean / self.sd) ** 2 / 2

    def log_prior(self, theta: Named) -> float:
        return densities.normal(theta.mean, self.mean, self.sd)

    def log_likelihood(self, theta: Named, y: float, noise_sd: float) -> float:
        return densities.normal(y, theta.mean, noise_sd)

    def sample_parameters(self, rng: Generator) -> Named:
        return named(mean=rng.normal(self.mean, self.sd))

    def sample_data(self, theta: Named, rng: Generator, noise_sd: float) -> float:
        return rng.normal(theta.mean, noise_sd)

    # Differences of normalizers would cancel catastrophically for data far from zero.

    def log_evidence(self, stats: Named) -> float:
        precision_ratio = stats.count * self.sd**2
        distance = stats.count * (stats.mean - self.mean) ** 2 / (1 + precision_ratio)
        return -(stats.scatter + distance + np.log1p(precision_ratio)) / 2

    def log_predictive(self, constants: Named, y: float, noise_sd: float) -> float:
        return densities.normal(y, self.mean, np.sqrt(self.sd**2 + noise_sd**2))
