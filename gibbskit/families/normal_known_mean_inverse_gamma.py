"""Normal rows of known mean, with an inverse Gamma prior on their variance."""

from typing import Self

import attrs
import numpy as np
from numpy.random import Generator

from gibbskit import densities
from gibbskit.compiler import Named, named
from gibbskit.families.evidence import compute_gamma_evidence
from gibbskit.family import ConjugateFamily
from gibbskit.family_formulas import Conjugacy
from gibbskit.hyperparameters import hyperparameter
from gibbskit.support import POSITIVE, REAL
from gibbskit.typing import Number
from gibbskit.variables.continuous import InverseGamma, Normal


@attrs.frozen(kw_only=True)
class NormalKnownMeanInverseGamma(ConjugateFamily):
    """y ~ N(known_mean, σ²), with σ² ~ InverseGamma(shape, scale)."""

    shape: Number = hyperparameter(POSITIVE)
    scale: Number = hyperparameter(POSITIVE)
    known_mean: Number = hyperparameter(REAL)

    conjugate_to = Conjugacy(
        prior=InverseGamma,
        likelihood=Normal,
        parameter="sd",
        power=2,
        row=lambda y, mean, scale: {"y": (y - mean) / scale**0.5, "known_mean": 0},
    )

    def statistics(self, y: float) -> Named:
        return named(count=1, squares=(y - self.known_mean) ** 2)

    def updated(self, stats: Named) -> Self:
        squares = stats.squares if stats.squares > 0 else 0.0  # Clamp rounding error from removals.
        shape, scale = self.shape + stats.count / 2, self.scale + squares / 2
        return attrs.evolve(self, shape=shape, scale=scale)

    def log_normalizer(self) -> float:
        return densities.gamma_normalizer(self.shape, self.scale)

    def log_prior(self, theta: Named) -> float:
        log_variance = np.log(theta.variance)
        kernel = densities.gamma_kernel_from_logs(-log_variance, self.shape, np.log(self.scale))
        return kernel - log_variance

    def log_likelihood(self, theta: Named, y: float) -> float:
        return densities.normal(y, self.known_mean, np.sqrt(theta.variance))

    def sample_parameters(self, rng: Generator) -> Named:
        return named(variance=1 / densities.sample_gamma(rng, self.shape, self.scale))

    def sample_data(self, theta: Named, rng: Generator) -> float:
        return rng.normal(self.known_mean, np.sqrt(theta.variance))

    # An optional override, for precision.

    def log_evidence(self, stats: Named) -> float:
        squares = stats.squares if stats.squares > 0 else 0.0
        return compute_gamma_evidence(self.shape, self.scale, stats.count / 2, squares / 2)
