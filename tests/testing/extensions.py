"""A family, a kernel and a variable as a third party writes them. mypy must accept this file."""

from typing import ClassVar, Self

import attrs
import numpy as np
from numpy.random import Generator
from scipy.special import betaln

import gibbskit as gk
from gibbskit.support import COUNT, OPEN_UNIT, POSITIVE


class Geometric(gk.Variable):
    parameters: ClassVar = {"p": OPEN_UNIT}
    support = COUNT

    @staticmethod
    def log_density(y: float, p: float) -> float:
        return np.log(p) + y * np.log1p(-p)

    @staticmethod
    def sample(rng: Generator, p: float) -> float:
        return rng.geometric(p) - 1


@attrs.frozen(kw_only=True)
class GeometricBeta(gk.ConjugateFamily):
    a: float = gk.hyperparameter(POSITIVE)
    b: float = gk.hyperparameter(POSITIVE)

    support = COUNT
    conjugate_to = gk.Conjugacy(prior=gk.Beta, likelihood=Geometric, parameter="p")

    def statistics(self, y: float) -> gk.Named:
        return gk.named(successes=1, failures=y)

    def updated(self, stats: gk.Named) -> Self:
        return attrs.evolve(self, a=self.a + stats.successes, b=self.b + stats.failures)

    def log_normalizer(self) -> float:
        return betaln(self.a, self.b)

    def log_prior(self, theta: gk.Named) -> float:
        return gk.densities.beta(theta.p, self.a, self.b)

    def log_likelihood(self, theta: gk.Named, y: float) -> float:
        return np.log(theta.p) + y * np.log1p(-theta.p)

    def sample_parameters(self, rng: Generator) -> gk.Named:
        return gk.named(p=rng.beta(self.a, self.b))

    def sample_data(self, theta: gk.Named, rng: Generator) -> float:
        return rng.geometric(theta.p) - 1


@attrs.frozen(kw_only=True)
class OptimizedGeometricBeta(GeometricBeta):
    def added(self, total: gk.Named, weight: float, y: float) -> gk.Named:
        return gk.named(successes=total.successes + weight, failures=total.failures + weight * y)

    def log_kernel(self, theta: gk.Named, y: float) -> float:
        return self.log_likelihood(theta, y)

    def log_predictive(self, constants: gk.Named, y: float) -> float:
        return betaln(self.a + 1, self.b + y) - constants.log_normalizer

    def add_log_kernels(self, theta: gk.Named, out: np.ndarray, y: np.ndarray) -> None:
        for i in range(len(out)):
            out[i] += self.log_kernel(theta, y[i])


@attrs.frozen
class LogWalk(gk.Kernel):
    variable: gk.Variable
    width: float = 0.5

    def log_hastings(self, old: float, new: float) -> float:
        return np.log(new / old)

    def step(self, state: gk.State, rng: Generator) -> None:
        old, old_log_density = state[self.variable], state.log_conditional(self.variable)
        state[self.variable] = new = old * np.exp(rng.normal(0, self.width))
        log_ratio = (
            state.log_conditional(self.variable) - old_log_density + self.log_hastings(old, new)
        )
        if log_ratio < -rng.standard_exponential():
            state[self.variable] = old
