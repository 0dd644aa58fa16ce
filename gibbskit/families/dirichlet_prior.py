"""The base class of families with a Dirichlet prior."""

from typing import Self

import attrs
from numpy.random import Generator

from gibbskit import densities
from gibbskit.compiler import Named, named, replace_fields
from gibbskit.families.shapes import get_vector_length
from gibbskit.family import ConjugateFamily
from gibbskit.hyperparameters import hyperparameter
from gibbskit.numerics.linalg import add_scaled, scale_vector
from gibbskit.support import POSITIVE
from gibbskit.typing import Array


@attrs.frozen(kw_only=True)
class DirichletPrior(ConjugateFamily):
    """A base with the vector `concentration`, for families whose statistic is `counts`."""

    concentration: Array = hyperparameter(POSITIVE)

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        get_vector_length(self.concentration, f"concentration of {type(self).__name__}")

    def merged(self, total: Named, stats: Named, weight: float) -> Named:
        add_scaled(total.counts, stats.counts, weight)
        return total

    def updated(self, stats: Named) -> Self:
        concentration = scale_vector(self.concentration, 1.0)
        add_scaled(concentration, stats.counts, 1.0)
        return replace_fields(self, concentration=concentration)

    def log_normalizer(self) -> float:
        return densities.dirichlet_normalizer(self.concentration)

    def log_prior(self, theta: Named) -> float:
        return densities.dirichlet(theta.probabilities, self.concentration)

    def sample_parameters(self, rng: Generator) -> Named:
        return named(probabilities=densities.sample_dirichlet(rng, self.concentration))

    def _sum_concentration(self) -> float:
        total = 0.0
        for j in range(len(self.concentration)):
            total += self.concentration[j]
        return total
