"""Annotated code as a user writes it. It is type-checked against the wheel, and never run."""

from typing import Any, ClassVar, Self, assert_type

import attrs
import numpy as np
from numpy.random import Generator

import gibbskit as gk
from gibbskit.support import POSITIVE, REAL, Support


@attrs.frozen(kw_only=True)
class GammaGamma(gk.ConjugateFamily):
    shape: float | Any = gk.hyperparameter(POSITIVE)
    rate: float = gk.hyperparameter(POSITIVE)

    support = POSITIVE
    known: ClassVar = {"stages": POSITIVE}
    conjugate_to = gk.Conjugacy(
        prior=gk.Gamma, likelihood=gk.Gamma, parameter="rate", row=lambda shape: {"stages": shape}
    )

    def statistics(self, y: float, stages: float) -> gk.Named:
        return gk.named(stages=stages, total=y)

    def updated(self, stats: gk.Named) -> Self:
        return attrs.evolve(self, shape=self.shape + stats.stages, rate=self.rate + stats.total)

    def log_normalizer(self) -> float:
        return gk.densities.gamma_normalizer(self.shape, self.rate)

    def log_prior(self, theta: gk.Named) -> float:
        return gk.densities.gamma(theta.rate, self.shape, self.rate)

    def log_likelihood(self, theta: gk.Named, y: float, stages: float = 1.0) -> float:
        return gk.densities.gamma(y, stages, theta.rate)

    def sample_parameters(self, rng: Generator) -> gk.Named:
        return gk.named(rate=rng.gamma(self.shape, 1 / self.rate))

    def sample_data(self, theta: gk.Named, rng: Generator, stages: float) -> float:
        return gk.densities.sample_gamma(rng, stages, theta.rate)


@attrs.frozen(kw_only=True)
class OptimizedGammaGamma(GammaGamma):
    """Every optional method."""

    def merged(self, total: gk.Named, stats: gk.Named, weight: float) -> gk.Named:
        return super().merged(total, stats, weight)

    def added(self, total: gk.Named, weight: float, y: float, stages: float) -> gk.Named:
        return self.merged(total, self.statistics(y, stages), weight)

    def log_evidence(self, stats: gk.Named) -> float:
        return self.updated(stats).log_normalizer() - self.log_normalizer()

    def log_kernel(self, theta: gk.Named, y: float, stages: float) -> float:
        return self.log_likelihood(theta, y, stages)

    def predictive_constants(self) -> gk.Named:
        return gk.named(log_constant=self.log_normalizer())

    def log_predictive(self, constants: gk.Named, y: float, stages: float) -> float:
        return float(
            self.updated(self.statistics(y, stages)).log_normalizer() - constants.log_constant
        )

    def add_log_kernels(
        self, theta: gk.Named, out: np.ndarray, y: np.ndarray, stages: np.ndarray
    ) -> None:
        for i in range(len(out)):
            out[i] += self.log_kernel(theta, y[i], stages[i])


@attrs.frozen(kw_only=True)
class VectorFamily(gk.ConjugateFamily):
    columns: int

    @property
    def support(self) -> Support:
        return REAL.vector(self.columns)


class Laplace(gk.Variable):
    parameters: ClassVar = {"mean": REAL, "scale": POSITIVE}
    support = REAL

    @staticmethod
    def log_density(y: float, mean: float, scale: float) -> float:
        return float(-abs(y - mean) / scale - np.log(2 * scale))

    @staticmethod
    def sample(rng: Generator, mean: float, scale: float) -> float:
        return rng.laplace(mean, scale)


@attrs.frozen
class AdaptiveRandomWalk(gk.Kernel):
    variable: gk.Variable
    width: np.ndarray = attrs.field(factory=lambda: np.ones(1))

    def bind(self, state: gk.State) -> Any:
        return attrs.evolve(super().bind(state), width=state.memory("width", self.width))

    def step(self, state: gk.State, rng: Generator) -> None:
        old, old_log_density = state[self.variable], state.log_conditional(self.variable)
        state[self.variable] = rng.normal(old, self.width[0])
        accepted = np.log(rng.random()) < state.log_conditional(self.variable) - old_log_density
        if not accepted:
            state[self.variable] = old
        if state.tuning:
            self.width[0] *= np.exp((accepted - 0.44) / np.sqrt(state.sweep + 1))


@gk.hookimpl
def gibbskit_families() -> list[type[gk.ConjugateFamily]]:
    return [GammaGamma]


def call_public_api() -> None:
    family = GammaGamma(shape=3, rate=2)
    assert_type(family.posterior([0.4], known={"stages": 4}), GammaGamma)
    gk.testing.check_family(family)

    centre = gk.Normal("centre", mean=0, sd=3)
    model = gk.Model(Laplace("y", mean=2 * centre + 1, scale=2, observed=[0.5, 1.5]))
    gk.testing.check_sampler(model, [AdaptiveRandomWalk(centre), gk.kernels.Slice(centre)])
    assert_type(model.sample(rng=1), gk.Posterior)

    k = gk.Gamma("k", shape=0.5, rate=50)
    base = gk.NormalGamma(mean=centre, strength=k, shape=2, scale=1)
    mixture = gk.Mixture("v", base, gk.DirichletProcess(concentration=k), observed=[1.0])
    fit = gk.Model(mixture).sample(kernels=[gk.kernels.SplitMerge(mixture, moves=2)])
    assert_type(fit.clusters(mixture), gk.Clustering)
    gk.PoissonGamma(shape=2, rate=0.1)
    gk.PoissonGamma(shape=2, scale=0.1)
    gk.BinomialBeta(a=k, b=1)
    gk.NormalKnownMean(shape=1, rate=1, known_mean=0)
    gk.NormalKnownVariance(mean=centre, sd=1, noise_sd=2)
    gk.NormalInverseWishart(mean=[0, 0], strength=1, df=4, scale=1)
    gk.LinearRegression(mean=[0, 0], strength=0.01, shape=2, rate=1)
    gk.Product({"sex": gk.CategoricalDirichlet(concentration=1, categories=["f", "m"])})
    gk.PitmanYor(concentration=k, discount=0.1)
    gk.FiniteDirichlet(components=3, component_concentration=k)
    GammaGamma(shape=k, rate=1)
