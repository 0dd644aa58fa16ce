"""Successes in a number of trials, with a Beta prior on their probability."""

from typing import ClassVar, Self

import attrs
import numpy as np
from numpy.random import Generator
from scipy.special import betaln

from gibbskit import densities
from gibbskit.compiler import Named, named
from gibbskit.families.evidence import compute_beta_evidence
from gibbskit.family import ConjugateFamily
from gibbskit.family_formulas import Conjugacy
from gibbskit.hyperparameters import hyperparameter
from gibbskit.support import COUNT, POSITIVE
from gibbskit.typing import Number
from gibbskit.variables.continuous import Beta
from gibbskit.variables.discrete import Bernoulli, Binomial


@attrs.frozen(kw_only=True)
class BinomialBeta(ConjugateFamily):
    """y ~ Binomial(trials, p), with p ~ Beta(a, b). `trials` is known per row, and 1 by default."""

    a: Number = hyperparameter(POSITIVE)
    b: Number = hyperparameter(POSITIVE)

    support = COUNT.where(lambda y, trials: y <= trials, "and at most known['trials'] (default 1)")
    known: ClassVar = {"trials": COUNT}
    conjugate_to = (
        Conjugacy(prior=Beta, likelihood=Binomial, parameter="probability"),
        Conjugacy(prior=Beta, likelihood=Bernoulli, parameter="probability"),
    )

    def statistics(self, y: float, trials: float) -> Named:
        return named(successes=y, failures=trials - y)

    def updated(self, stats: Named) -> Self:
        return attrs.evolve(self, a=self.a + stats.successes, b=self.b + stats.failures)

    def log_normalizer(self) -> float:
        return betaln(self.a, self.b)

    def log_prior(self, theta: Named) -> float:
        return densities.beta(theta.probability, self.a, self.b)

    def log_likelihood(self, theta: Named, y: float, trials: float = 1.0) -> float:
        return densities.binomial(y, trials, theta.probability)

    def sample_parameters(self, rng: Generator) -> Named:
        return named(probability=densities.sample_beta(rng, self.a, self.b))

    def sample_data(self, theta: Named, rng: Generator, trials: float) -> float:
        return rng.binomial(int(trials), theta.probability)

    # Optional overrides, for precision or speed.

    def log_evidence(self, stats: Named) -> float:
        return compute_beta_evidence(self.a, self.b, stats.successes, stats.failures)

    def log_kernel(self, theta: Named, y: float, trials: float) -> float:
        return y * np.log(theta.probability) + (trials - y) * np.log1p(-theta.probability)
