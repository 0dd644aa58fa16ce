"""Normal rows with unknown mean and precision."""

from typing import Any, Self

import attrs
import numpy as np
from numpy.random import Generator
from scipy.special import gammaln

from gibbskit import densities
from gibbskit.compiler import Named, named
from gibbskit.families.cluster_scale import (
    MEAN_VARIANCE_FACTOR,
    ClusterScale,
    estimate_cluster_scale,
)
from gibbskit.families.evidence import compute_gamma_evidence
from gibbskit.families.gamma_prior import GammaPrior
from gibbskit.families.moments import merge_moments
from gibbskit.families.reading import read_data
from gibbskit.families.rounding import (
    RoundedFamily,
    attach_unrounded_prior,
    declare_unrounded_prior,
    resolve_steps,
)
from gibbskit.hyperparameters import hyperparameter
from gibbskit.support import NON_NEGATIVE, POSITIVE, REAL
from gibbskit.typing import Number

# The variance of Uniform(0, 1). Multiplying by it avoids a division for each row.
UNIFORM_VARIANCE = 1 / 12


@attrs.frozen(kw_only=True, init=False, repr=False)
class NormalGamma(RoundedFamily, GammaPrior):
    """y ~ N(μ, 1/τ), with τ ~ Gamma(shape, rate) and, given τ, μ ~ N(mean, 1/(strength · τ)).

    With a `step`, a row's log likelihood is its mean log density over y ± step/2.
    """

    mean: Number = hyperparameter(REAL)
    strength: Number = hyperparameter(POSITIVE)
    step: Number = hyperparameter(NON_NEGATIVE, default=0.0)
    unrounded_prior: dict[str, Any] | None = declare_unrounded_prior()

    def statistics(self, y: float) -> Named:
        return named(count=1, mean=y, scatter=self.step**2 * UNIFORM_VARIANCE)

    def merged(self, total: Named, stats: Named, weight: float) -> Named:
        return merge_moments(total, stats, weight)

    def updated(self, stats: Named) -> Self:
        strength, deviation = self.strength + stats.count, stats.mean - self.mean
        fraction = stats.count / strength
        return attrs.evolve(  # type: ignore[call-arg]
            self,
            mean=self.mean + fraction * deviation,
            strength=strength,
            shape=self.shape + stats.count / 2,
            rate=self.rate + (stats.scatter + self.strength * fraction * deviation * deviation) / 2,
        )

    def log_normalizer(self) -> float:
        return densities.gamma_normalizer(self.shape, self.rate) - np.log(self.strength) / 2

    def log_prior(self, theta: Named) -> float:
        sd = 1 / np.sqrt(self.strength) / np.sqrt(theta.precision)
        precision_term = densities.gamma(theta.precision, self.shape, self.rate)
        return precision_term + densities.normal(theta.mean, self.mean, sd)

    def log_likelihood(self, theta: Named, y: float) -> float:
        squares = (y - theta.mean) ** 2 + self.step**2 * UNIFORM_VARIANCE
        return (np.log(theta.precision) - densities.LOG_2PI) / 2 - theta.precision / 2 * squares

    def sample_parameters(self, rng: Generator) -> Named:
        precision = densities.sample_gamma(rng, self.shape, self.rate)
        sd = 1 / np.sqrt(self.strength) / np.sqrt(precision)
        return named(mean=rng.normal(self.mean, sd), precision=precision)

    def sample_data(self, theta: Named, rng: Generator) -> float:
        return rng.normal(theta.mean, 1 / np.sqrt(theta.precision))

    @classmethod
    def from_data(cls, y: Any, *, step: float | None = None) -> Self:
        """A prior for the clusters of `y` in its own units, estimated by a pilot clustering.

        `step` is the grid step to which `y` was rounded: by default estimated, and 0 for none.
        """
        return cls.from_columns([y], step=step)[0]

    @classmethod
    def from_columns(cls, columns: list[Any], *, step: Any = None) -> list[Self]:
        """Priors from one joint pilot, since clusters may be separable only in several columns."""
        table = np.column_stack([read_data(column, REAL, cls) for column in columns])
        steps = resolve_steps(table, step, cls)
        scale = estimate_cluster_scale(table, independent=True, steps=steps)

        def build_prior(scale: ClusterScale, column: int, step: float) -> Any:
            return cls(
                mean=scale.centre[column],
                strength=1 / (MEAN_VARIANCE_FACTOR * scale.ratio[column]),
                shape=scale.homogeneity + 1,
                rate=scale.homogeneity * scale.within[column],
                step=step,
            )

        return [
            attach_unrounded_prior(
                build_prior(scale, j, steps[j]), build_prior(scale.unrounded or scale, j, 0.0)
            )
            for j in range(len(steps))
        ]

    # Optional overrides, for precision or speed.

    def log_evidence(self, stats: Named) -> float:
        strength, deviation = self.strength + stats.count, stats.mean - self.mean
        squares = stats.scatter + self.strength / strength * stats.count * deviation * deviation
        precision_term = compute_gamma_evidence(self.shape, self.rate, stats.count / 2, squares / 2)
        return precision_term + np.log(self.strength / strength) / 2

    def predictive_constants(self) -> Named:
        """The predictive is Student's t with 2 · shape degrees of freedom."""
        rate = self.rate + self.step**2 * (UNIFORM_VARIANCE / 2)
        distance_scale = self.strength / (2 * rate * (self.strength + 1))
        log_constant = (
            gammaln(self.shape + 0.5) - gammaln(self.shape) + np.log(distance_scale / np.pi) / 2
        )
        if self.step:
            log_constant += self.shape * np.log(self.rate / rate)
        return named(distance_scale=distance_scale, log_constant=log_constant)

    def log_predictive(self, constants: Named, y: float) -> float:
        distance = constants.distance_scale * (y - self.mean) ** 2
        return constants.log_constant - (self.shape + 0.5) * np.log(1 + distance)
