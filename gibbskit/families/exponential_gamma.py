"""Waiting times with a Gamma prior on their rate."""

from typing import Any, Self

import attrs
import numpy as np
from numpy.random import Generator

from gibbskit import densities
from gibbskit.compiler import Named, named
from gibbskit.families.evidence import compute_gamma_evidence
from gibbskit.families.gamma_prior import GammaPrior, build_gamma_conjugacies
from gibbskit.families.reading import read_data
from gibbskit.families.rounding import RoundedFamily, resolve_steps
from gibbskit.hyperparameters import hyperparameter
from gibbskit.support import NON_NEGATIVE
from gibbskit.typing import Number
from gibbskit.variables.continuous import Exponential, Gamma


@attrs.frozen(kw_only=True, init=False, repr=False)
class ExponentialGamma(RoundedFamily, GammaPrior):
    """y ~ Exponential(rate θ), with θ ~ Gamma(shape, rate), or `scale` in place of `rate`.

    With a `step`, a row's log likelihood is its mean log density over y ± step/2, truncated at 0.
    """

    step: Number = hyperparameter(NON_NEGATIVE, default=0.0)

    support = NON_NEGATIVE
    conjugate_to = (
        *build_gamma_conjugacies(
            likelihood=Exponential, parameter="rate", row=lambda y, scale: {"y": y * scale}
        ),
        # For its rate, a Gamma row is equivalent to `shape` exponential rows with the same sum.
        *build_gamma_conjugacies(
            likelihood=Gamma,
            parameter="rate",
            row=lambda y, shape, scale: {"y": y * scale / shape, "weight": shape},
        ),
    )

    def statistics(self, y: float) -> Named:
        return named(count=1, total=_compute_midpoint(y, self.step))

    def updated(self, stats: Named) -> Self:
        total = stats.total if stats.total > 0 else 0.0  # Clamp rounding error from removals.
        return attrs.evolve(self, shape=self.shape + stats.count, rate=self.rate + total)

    def log_prior(self, theta: Named) -> float:
        return densities.gamma(theta.rate, self.shape, self.rate)

    def log_likelihood(self, theta: Named, y: float) -> float:
        return densities.exponential(_compute_midpoint(y, self.step), theta.rate)

    def sample_parameters(self, rng: Generator) -> Named:
        return named(rate=densities.sample_gamma(rng, self.shape, self.rate))

    def sample_data(self, theta: Named, rng: Generator) -> float:
        return rng.exponential(1 / theta.rate)

    @classmethod
    def from_data(cls, y: Any, *, step: float | None = None) -> Self:
        """A weak prior in the units of `y`: weight 0.5 on one row at the lower quartile.

        `step` is the grid step to which `y` was rounded: by default estimated, and 0 for none.
        """
        y = read_data(y, NON_NEGATIVE, cls)
        rate = 0.5 * np.quantile(y[y > 0], 0.25) if (y > 0).any() else 0.5
        return cls(shape=0.5, rate=rate, step=resolve_steps(y[:, None], step, cls)[0])

    # Optional overrides, for precision or speed.

    def log_evidence(self, stats: Named) -> float:
        total = stats.total if stats.total > 0 else 0.0
        return compute_gamma_evidence(self.shape, self.rate, stats.count, total)

    def predictive_constants(self) -> Named:
        """The predictive is Lomax's distribution."""
        return named(log_constant=np.log(self.shape / self.rate))

    def log_predictive(self, constants: Named, y: float) -> float:
        return constants.log_constant - (self.shape + 1) * np.log1p(
            _compute_midpoint(y, self.step) / self.rate
        )


def _compute_midpoint(y: float, step: float) -> float:
    """The midpoint of the non-negative part of y ± step/2."""
    return y if y >= step / 2 else (y + step / 2) / 2
