"""Densities and posteriors where a probability rounds to 0 or 1, or a positive value underflows."""

from typing import ClassVar

import mpmath
import numpy as np
import pytest
from scipy.special import betaln, digamma, gammaln, log_expit, softmax

import gibbskit as gk
from gibbskit.expressions.codegen import CodeGenerator
from gibbskit.support import COUNT, OPEN_UNIT, POSITIVE, PROBABILITY
from tests.monte_carlo import assert_mean

# Each link takes the module that supplies exp, tanh and expm1.
LINKS = {
    "explicit_logistic": lambda m, x: 1 / (1 + m.exp(-x)),
    "odds": lambda m, x: m.exp(x) / (1 + m.exp(x)),
    "complement": lambda m, x: 1 - 1 / (1 + m.exp(x)),
    "tanh": lambda m, x: 0.5 + 0.5 * m.tanh(x / 2),
    "paired": lambda m, x: m.exp(x) / (m.exp(x) + m.exp(1 - x)),
    "guessing": lambda m, x: 0.25 + 0.75 / (1 + m.exp(-x)),
    "square": lambda m, x: (1 / (1 + m.exp(-x))) ** 2,
    "cloglog": lambda m, x: 1 - m.exp(-m.exp(x / 130)),
    "hazard": lambda m, x: -m.expm1(-m.exp(x - 895)),
    "difference": lambda m, x: 1 / (1 + m.exp(-x)) - 1 / (1 + m.exp(1 - x)),
}
PREDICTORS = [-900.0, -45.0, -20.0, -1.0, 0.3, 15.0, 25.0, 45.0, 900.0]


class Geometric(gk.Variable):
    parameters: ClassVar = {"probability": PROBABILITY}
    support = COUNT

    @staticmethod
    def log_density(y, probability):
        return np.log(probability) + y * np.log1p(-probability)

    @staticmethod
    def sample(rng, probability):
        return rng.geometric(probability) - 1


class PowerLaw(gk.Variable):
    parameters: ClassVar = {"exponent": POSITIVE}
    support = OPEN_UNIT

    @staticmethod
    def log_density(y, exponent):
        return np.log(exponent) + (exponent - 1) * np.log1p(-y)

    @staticmethod
    def sample(rng, exponent):
        return gk.densities.sample_beta(rng, 1.0, exponent)


def compute_grid_mean(grid, log_weights):
    return (softmax(log_weights) * grid).sum()


def assert_summary_mean(fit, key, expected):
    row = fit.summary(key).iloc[0]
    assert abs(row["mean"] - expected) < 4 * row["mcse"], (row["mean"], expected)


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("y", [0, 1])
def test_bernoulli_density_is_exact_for_any_link(link, y):
    x = gk.Normal("x", mean=0, sd=1, size=len(PREDICTORS))
    outcome = gk.Bernoulli("y", probability=LINKS[link](np, x), observed=[y] * len(PREDICTORS))
    with mpmath.workdps(1000):
        probabilities = [LINKS[link](mpmath, mpmath.mpf(value)) for value in PREDICTORS]
        expected = [float(mpmath.log(p if y else 1 - p)) for p in probabilities]
    values, graph = {"x": np.array(PREDICTORS)}, gk.Model(outcome).graph
    np.testing.assert_allclose(outcome.evaluate_log_density(values), expected, rtol=1e-9, atol=1e-7)
    generator = CodeGenerator(graph, np.arange(len(PREDICTORS)))
    formula = generator.build_formula(generator.emit_entry(outcome.build_log_density(outcome)))
    with np.errstate(all="ignore"):
        actual = [formula.evaluate_at(graph.flatten(values), i) for i in range(len(PREDICTORS))]
    np.testing.assert_allclose(actual, expected, rtol=1e-9, atol=1e-7)


@pytest.mark.parametrize(
    ("build_child", "value", "expected"),
    [
        (lambda x: gk.Poisson("y", rate=2 * gk.exp(x), observed=1), -800, np.log(2) - 800),
        (lambda x: gk.Poisson("y", rate=np.log1p(gk.exp(x)), observed=1), -800, -800),
        (lambda x: gk.Poisson("y", rate=np.log1p(gk.exp(x)), observed=0), 800, -800),
        (lambda x: gk.Exponential("y", rate=gk.exp(x), observed=1), -800, -800),
        (lambda x: gk.Gamma("y", shape=2, rate=gk.exp(x), observed=1), -800, -1600),
        (lambda x: gk.Binomial("y", trials=2, probability=1 - gk.expit(x), observed=2), 50, -100),
        (lambda x: Geometric("y", probability=gk.expit(x), observed=3), 50, -150),
        (lambda x: Geometric("y", probability=gk.expit(x), observed=3), -800, -800),
    ],
)
def test_density_is_exact_where_a_parameter_rounds(build_child, value, expected):
    child = build_child(gk.Normal("x", mean=0, sd=1))
    assert child.evaluate_log_density({"x": np.array([float(value)])}) == pytest.approx(expected)


@pytest.mark.parametrize("size", [1e4, 1e15])
def test_densities_with_large_shapes_match_high_precision(size):
    with mpmath.workdps(60):
        a, y = mpmath.mpf(size), mpmath.mpf(0.25 + 0.1 / size**0.5)
        gamma = a * mpmath.log(4 * a) + (a - 1) * mpmath.log(y) - 4 * a * y - mpmath.loggamma(a)
        normalizer = mpmath.loggamma(a) + mpmath.loggamma(3 * a) - mpmath.loggamma(4 * a)
        beta = (a - 1) * mpmath.log(y) + (3 * a - 1) * mpmath.log(1 - y) - normalizer
    cases = [
        (gk.Gamma("x", shape=size, rate=4 * size), float(y), gamma),
        (gk.Beta("x", a=size, b=3 * size), float(y), beta),
        (gk.Dirichlet("x", concentration=[size, 3 * size]), [float(y), float(1 - y)], beta),
    ]
    for variable, value, expected in cases:
        assert gk.Model(variable).log_density({"x": value}) == pytest.approx(
            float(expected), abs=1e-6
        )


@pytest.mark.parametrize("link", [gk.expit, lambda x: 1 / (1 + gk.exp(-x))])
def test_logistic_slope_with_a_failure_at_a_large_covariate(link):
    x, trials, y = np.array([[-1, 0, 1, 40], [1000, 1000, 1000, 1], [120, 500, 880, 0]])
    grid = np.linspace(0, 3, 3001)
    eta = grid[:, None] * x
    log_weights = (y * log_expit(eta) + (trials - y) * log_expit(-eta)).sum(1) - grid**2 / 200
    slope = gk.Normal("slope", mean=0, sd=10)
    model = gk.Model(gk.Binomial("y", trials=trials, probability=link(slope * x), observed=y))
    assert_mean(model.sample(rng=1)[slope], compute_grid_mean(grid, log_weights))


def test_beta_binomial_with_groups_of_all_successes():
    y = np.array([20] * 15 + [19, 17, 10, 0, 0])
    a, b = np.exp(np.meshgrid(*[np.linspace(-9, 3.5, 300)] * 2))
    log_weights = sum(betaln(a + k, b + 20 - k) - betaln(a, b) for k in y) + np.log(a * b) - a - b
    p = gk.Beta("p", a=gk.Exponential("a", rate=1), b=gk.Exponential("b", rate=1), size=len(y))
    fit = gk.Model(gk.Binomial("y", trials=20, probability=p, observed=y)).sample(5000, rng=1)
    assert_mean(fit["b"], compute_grid_mean(b, log_weights))
    log_complement = digamma(b) - digamma(a + b + 20)
    assert_mean(fit[gk.log(1 - p[0])], compute_grid_mean(log_complement, log_weights))


def test_symmetric_beta_posterior_has_mean_one_half():
    p = gk.Beta("p", a=0.02, b=0.02)
    assert_mean(gk.Model(gk.Normal("y", mean=p, sd=1, observed=[0.5])).sample(rng=1)[p], 0.5)


def test_gamma_poisson_shape_with_mostly_zero_counts():
    a, b = np.exp(np.meshgrid(np.linspace(-12, 1, 150), np.linspace(-25, 2, 150)))
    log_weights = -a + np.log(a) + 0.1 * np.log(b) - b
    for y, count in (0, 198), (4, 1), (30, 1):
        log_weights += count * (gammaln(a + y) - gammaln(a) + a * np.log(b) - (a + y) * np.log1p(b))
    shape, scale_rate = gk.Exponential("a", rate=1), gk.Gamma("b", shape=0.1, rate=1)
    rate = gk.Gamma("rate", shape=shape, rate=scale_rate, size=200)
    fit = gk.Model(gk.Poisson("y", rate=rate, observed=[0] * 198 + [4, 30])).sample(5000, rng=1)
    assert_summary_mean(fit, "a", compute_grid_mean(a, log_weights))


def test_nested_dirichlet_with_small_concentration():
    p = gk.Dirichlet("p", concentration=[0.1] * 3)
    q = gk.Dirichlet("q", concentration=2 * p)
    fit = gk.Model(gk.Categorical("y", probabilities=q, observed=[0, 0, 0])).sample(20_000, rng=1)
    # The likelihood is the cubic 2p(2p + 1)(2p + 2) in p[0], which has a Beta(0.1, 0.2) prior.
    moments = np.exp(betaln(0.1 + np.arange(5), 0.2))
    assert_summary_mean(fit, p, moments[2:] @ [1, 3, 2] / (moments[1:4] @ [1, 3, 2]))


@pytest.mark.parametrize("kernel", [gk.kernels.Conjugate, gk.kernels.Slice, gk.kernels.Metropolis])
def test_logarithm_of_an_underflowing_gamma_is_exact_and_saved(kernel, tmp_path):
    rate = gk.Gamma("rate", shape=0.001, rate=0.001)
    model = gk.Model(gk.Poisson("y", rate=rate, observed=[0, 0]))
    model.sample(5000, kernels=[kernel(rate)], rng=1).save(tmp_path / "run.nc")
    fit = model.load(tmp_path / "run.nc")
    assert_mean(fit[gk.log(rate)], digamma(0.001) - np.log(2.001))
    assert_mean(fit[rate**0.001], np.exp(gammaln(0.002) - gammaln(0.001)) / 2.001**0.001)


def test_ratio_of_underflowing_gammas_is_beta():
    x, y = gk.Gamma("x", shape=0.0005, rate=1), gk.Gamma("y", shape=0.0015, rate=1)
    model = gk.Model(gk.Deterministic("ratio", x / (x + y)), gk.Deterministic("larger", x > y))
    draws = model.sample_prior(8000, rng=1)
    assert_mean(draws["ratio"].reshape(4, -1), 0.25)
    assert_mean(draws["larger"].reshape(4, -1), 0.25)


def test_user_variable_with_mass_near_one():
    p = PowerLaw("p", exponent=0.02)
    fit = gk.Model(gk.Bernoulli("y", probability=p, observed=[1])).sample(5000, rng=1)
    assert_mean(fit[gk.log(1 - p)], digamma(0.02) - digamma(2.02))
