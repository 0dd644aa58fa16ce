"""`Slice` on separate modes and on users' vector variables."""

from typing import ClassVar

import numpy as np
import pytest
from scipy import stats
from scipy.special import gammaln, softmax

import gibbskit as gk
from gibbskit.kernels import mode_jump
from gibbskit.support import COUNT, POSITIVE, REAL, SIMPLEX
from tests.monte_carlo import assert_mean


def test_bounded_scalar_with_two_modes():
    thresholds, y = np.array([-1, 0.5, 0, 1.5]), np.array([3.616, 3.854, 2.624, 3.55])
    r, grid = gk.Uniform("r", low=-2, high=2), np.linspace(-2, 2, 40_001)[:, None]
    mean, sd = gk.where(thresholds < r, r, r * r), gk.exp(np.tanh(r))
    terms = stats.norm.logpdf(y, np.where(thresholds < grid, grid, grid**2), np.exp(np.tanh(grid)))
    fit = gk.Model(gk.Normal("y", mean=mean, sd=sd, observed=y)).sample(rng=1)
    assert_mean(fit[r] > 0, softmax(terms.sum(1)) @ (grid[:, 0] > 0))


def sample_signs(draws=2000):
    """Entry j has narrow modes at ±roots[j], and a prior that favours the positive one."""
    roots, x = np.array([3.0, 40.0, 200.0]), gk.Normal("x", mean=20, sd=100, size=3)
    model = gk.Model(gk.Normal("y", mean=x * x, sd=0.1, observed=roots**2))
    fit = model.sample(draws, init={x: -roots}, kernels=[gk.kernels.Slice(x)], rng=1)
    return fit[x] > 0, 1 / (1 + np.exp(-0.004 * roots))


def test_narrow_distant_modes_have_correct_weights():
    is_positive, expected = sample_signs()
    for j in range(3):
        assert_mean(is_positive[..., j], expected[j])


def test_modes_are_missed_without_the_jump(monkeypatch):
    monkeypatch.setattr(mode_jump, "SCAN_RANGE", 1e-9)
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")
    assert not sample_signs(200)[0][..., 2].any()


def test_frequency_among_many_local_modes():
    times = np.arange(60.0)
    y = np.sin(1.234 * times) + np.random.default_rng(0).normal(0, 0.5, 60)
    frequency, grid = gk.Uniform("frequency", low=0, high=3), np.linspace(0, 3, 100_001)
    fit = gk.Model(gk.Normal("y", mean=np.sin(frequency * times), sd=0.5, observed=y)).sample(rng=1)
    weights = softmax(-2 * ((y - np.sin(grid[:, None] * times)) ** 2).sum(1))
    assert_mean(fit[frequency], weights @ grid)


def test_multiplier_that_can_be_zero():
    y, grid = np.array([0.5, -1, 1.5]), np.linspace(0, 8, 8001)[1::2]
    densities = stats.norm.pdf(y, 0, np.hypot(grid[:, None], 1)).prod(1)
    marginal = softmax(-(grid**2) / 2) @ densities
    included = gk.Bernoulli("included", probability=0.5)
    mean = included * gk.HalfNormal("scale", sd=1) * gk.Normal("z", mean=0, sd=1, size=3)
    fit = gk.Model(gk.Normal("y", mean=mean, sd=1, observed=y)).sample(5000, rng=1)
    assert_mean(fit[included], marginal / (marginal + stats.norm.pdf(y).prod()))


class NormalVector(gk.Variable):
    parameters: ClassVar = {"mean": REAL.vector()}
    support = REAL.vector()

    @staticmethod
    def log_density(y, mean):
        return -0.5 * ((y - mean) ** 2).sum() - len(y) * 0.5 * np.log(2 * np.pi)

    @staticmethod
    def sample(rng, mean):
        return mean + rng.standard_normal(len(mean))


class CentredVector(NormalVector):
    @staticmethod
    def sample(rng, mean):
        noise = rng.standard_normal(len(mean))
        return mean + noise - noise.mean()


class UnitVector(NormalVector):
    support = REAL.vector().where(lambda y: abs((y * y).sum(-1) - 1) < 1e-9, "of length 1")

    @staticmethod
    def sample(rng, mean):
        noise = rng.standard_normal(len(mean))
        return noise / np.sqrt((noise * noise).sum())


class ExponentialVector(gk.Variable):
    parameters: ClassVar = {"rate": POSITIVE.vector()}
    support = POSITIVE.vector()

    @staticmethod
    def log_density(y, rate):
        return (np.log(rate) - rate * y).sum()

    @staticmethod
    def sample(rng, rate):
        return rng.standard_exponential(len(rate)) / rate


class UserDirichlet(gk.Variable):
    parameters: ClassVar = {"concentration": POSITIVE.vector()}
    support = SIMPLEX
    log_density = staticmethod(gk.densities.dirichlet)
    sample = staticmethod(gk.densities.sample_dirichlet)


class FiveTrials(gk.Variable):
    parameters: ClassVar = {"probabilities": SIMPLEX}
    support = COUNT.vector()
    log_density = staticmethod(gk.densities.multinomial)

    @staticmethod
    def sample(rng, probabilities):
        return gk.densities.sample_multinomial(rng, 5.0, probabilities)


def compute_five_trials_mean():
    k = np.arange(6)
    prior = k * np.log(0.3) + (5 - k) * np.log(0.7) - gammaln(k + 1) - gammaln(6 - k)
    return softmax(prior - (4 - k) ** 2 / 2) @ k


@pytest.mark.parametrize(
    ("x", "build_child", "expected"),
    [
        (
            NormalVector("x", mean=[10, 10]),
            lambda x: gk.Normal("y", mean=x, sd=1, observed=[14, 14]),
            12,
        ),
        (
            CentredVector("x", mean=[1, -1]),
            lambda x: gk.Normal("y", mean=x[0], sd=1, observed=4),
            2,
        ),
        (
            ExponentialVector("x", rate=[1, 2]),
            lambda x: gk.Poisson("y", rate=x, observed=[3, 0]),
            2,
        ),
        (
            UserDirichlet("x", concentration=[1, 2, 3]),
            lambda x: gk.Categorical("y", probabilities=x, observed=[0, 0]),
            3 / 8,
        ),
        (
            FiveTrials("x", probabilities=[0.3, 0.2, 0.5]),
            lambda x: gk.Normal("y", mean=x[0], sd=1, observed=4),
            compute_five_trials_mean(),
        ),
    ],
    ids=["real", "constant sum", "positive", "simplex", "counts"],
)
def test_user_vector_variable_has_the_exact_posterior(x, build_child, expected):
    assert_mean(gk.Model(build_child(x)).sample(2000, rng=1)[x][..., 0], expected)


def test_vector_with_an_unknown_constraint_raises():
    model = gk.Model(gk.Normal("y", mean=UnitVector("x", mean=[0, 0]), sd=1, observed=[1, 0]))
    with pytest.raises(ValueError, match=r"No built-in kernel can update UnitVector 'x'"):
        model.sample(rng=1)
