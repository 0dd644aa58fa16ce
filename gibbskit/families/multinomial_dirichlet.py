"""Vectors of counts, with a Dirichlet prior on their proportions."""

from typing import ClassVar

import attrs
import numpy as np
from numpy.random import Generator
from scipy.special import gammaln

from gibbskit import densities
from gibbskit.compiler import Named, named
from gibbskit.families.dirichlet_prior import DirichletPrior
from gibbskit.families.evidence import compute_dirichlet_evidence
from gibbskit.family_formulas import Conjugacy
from gibbskit.numerics.linalg import add_scaled, scale_vector
from gibbskit.support import COUNT, Support
from gibbskit.variables.continuous import Dirichlet
from gibbskit.variables.discrete import Multinomial


@attrs.frozen(kw_only=True)
class MultinomialDirichlet(DirichletPrior):
    """y ~ Multinomial(its own total, p), with p ~ Dirichlet(concentration).

    Densities are conditional on each row's total. The known value `trials` (default 1) serves
    only as the total of simulated rows.
    """

    known: ClassVar = {"trials": COUNT}
    conjugate_to = Conjugacy(prior=Dirichlet, likelihood=Multinomial, parameter="probabilities")

    @property
    def support(self) -> Support:
        return COUNT.vector(self.concentration.size)

    def statistics(self, y: np.ndarray, trials: float) -> Named:
        return named(counts=scale_vector(y, 1.0))

    def log_likelihood(self, theta: Named, y: np.ndarray, trials: float = 1.0) -> float:
        return densities.multinomial(y, theta.probabilities)

    def sample_data(self, theta: Named, rng: Generator, trials: float) -> np.ndarray:
        return densities.sample_multinomial(rng, trials, theta.probabilities)

    # Optional overrides, for precision or speed.

    def log_evidence(self, stats: Named) -> float:
        return compute_dirichlet_evidence(self.concentration, stats.counts)

    def added(self, total: Named, weight: float, y: np.ndarray, trials: float) -> Named:
        add_scaled(total.counts, y, weight)
        return total

    def log_kernel(self, theta: Named, y: np.ndarray, trials: float) -> float:
        return densities.multinomial_kernel(y, theta.probabilities)

    def predictive_constants(self) -> Named:
        total = self._sum_concentration()
        return named(total=total, log_gamma=gammaln(total))

    def log_predictive(self, constants: Named, y: np.ndarray, trials: float) -> float:
        result, total = constants.log_gamma, constants.total
        for j in range(len(y)):
            if y[j]:
                result += gammaln(self.concentration[j] + y[j]) - gammaln(self.concentration[j])
                total += y[j]
        return result - gammaln(total)

    def add_log_kernels(
        self, theta: Named, out: np.ndarray, y: np.ndarray, trials: np.ndarray
    ) -> None:
        for j in range(len(y)):
            add_scaled(out, y[j], np.log(theta.probabilities[j]))
