"""Minimal regression tests for bugs found by random models."""

import numpy as np
import pytest
from scipy import special, stats

import gibbskit as gk
from gibbskit.numerics.psis import compute_smoothed_scores
from gibbskit.numerics.transforms import CorrectedLog
from tests.monte_carlo import assert_mean
from tests.oracle.comparison import compare_model
from tests.oracle.user_variables import Geometric, Weibull


def test_discrete_parent_of_centred_effects_changes_value():
    # Given the effects, either value of `index` excludes the other.
    means, y = np.array([0.0, 3.0]), np.array([1.0, 2.0, 1.4, 1.9])
    index = gk.Bernoulli("index", probability=0.5)
    effect = gk.Normal("effect", mean=gk.Data("means", means)[index], sd=0.1, size=4)
    fit = gk.Model(gk.Normal("y", mean=effect, sd=1, observed=y)).sample(rng=1)
    weights = special.softmax(stats.norm.logpdf(y[:, None], means, np.hypot(1, 0.1)).sum(0))
    assert_mean(fit[index], weights[1])


def test_sliced_dirichlet_with_unit_concentration_does_not_underflow():
    weights = gk.Dirichlet("weights", concentration=[1, 4, 4])
    fit = gk.Model(gk.Bernoulli("y", probability=weights[1], observed=[1, 0, 0])).sample(rng=1)
    for entry, expected in enumerate([7 / 12 * 1 / 5, 5 / 12, 7 / 12 * 4 / 5]):
        assert_mean(fit[weights][..., entry], expected)


@pytest.mark.parametrize("has_unknown_exponent", [False, True])
def test_power_that_underflows_has_an_exact_density(has_unknown_exponent):
    x = gk.Uniform("x", low=0, high=1)
    probability = 0.5 ** (4000 * x) if has_unknown_exponent else x**2000
    model = gk.Model(gk.Bernoulli("y", probability=probability, observed=[1]))
    assert model.log_density({"x": 0.5}) == pytest.approx(2000 * np.log(0.5))


@np.errstate(over="ignore")
def test_saturated_rate_dominates_its_logarithm_in_the_far_tail():
    # A mode scan reaches these coordinates, where count · log(rate) - rate was +inf.
    for coordinate in np.linspace(100, 12_000, 500):
        rate, correction, log_jacobian = CorrectedLog().constrain(coordinate)
        assert log_jacobian == -np.inf or 1e15 * (np.log(rate) + correction) < rate


def test_heavy_tailed_ratios_with_few_effective_draws_are_unreliable():
    # Exact Pareto quantiles with k = 0.55, and the same with one ratio from another mode.
    terms = np.tile(0.55 * np.log((np.arange(4000) + 0.5) / 4000), (2, 1))
    terms[1, 0] -= 2
    scores = compute_smoothed_scores(terms, skip_precise=False)
    assert ((scores["pareto_k"] > 0.5) & (scores["pareto_k"] < 0.7)).all()
    assert scores["reliable"].tolist() == [True, False]


@pytest.mark.slow
def test_latent_count_starts_when_a_prior_draw_of_its_rate_is_huge():
    log_rate = gk.Uniform("log_rate", low=0, high=100)
    count = gk.Poisson("count", rate=gk.exp(log_rate), size=2)
    fit = gk.Model(gk.Binomial("y", trials=count, probability=0.5, observed=[20, 30])).sample(rng=1)
    assert_mean(fit[log_rate], special.digamma(50))


class BranchingWeibull(Weibull):
    """The branch keeps expressions out of its density, which is then continued as a power law."""

    @staticmethod
    def log_density(y, shape, scale):
        if y <= 0:
            return -np.inf
        log_power = shape * (np.log(y) - np.log(scale))
        return np.log(shape) - np.log(y) + log_power - np.exp(log_power)


def build_weibull_model(cls, shape):
    """The data says nothing, so shape · log x is the log of an exponential variable."""
    x = cls("x", shape=shape, scale=1)
    return gk.Model(gk.Bernoulli("y", probability=gk.where(x < 1, 0.5, 0.5), observed=[1]))


@pytest.mark.slow
def test_declared_density_is_exact_beyond_the_float_range():
    model = build_weibull_model(Weibull, 0.001)
    log_power = 0.001 * model.sample(rng=1)[gk.log(model.graph.named["x"])]
    assert_mean(log_power, -np.euler_gamma, sd=np.pi / np.sqrt(6))


@pytest.mark.slow
def test_inexact_power_law_warns_only_where_draws_reach_it():
    with pytest.warns(gk.ConvergenceWarning, match="density of BranchingWeibull 'x' is inexact"):
        build_weibull_model(BranchingWeibull, 0.001).sample(rng=1)
    model = build_weibull_model(BranchingWeibull, 0.01)
    assert_mean(0.01 * model.sample(rng=1)[gk.log(model.graph.named["x"])], -np.euler_gamma)


@pytest.mark.parametrize("logit", [-800.0, -30.0, 0.5, 30.0, 800.0])
def test_declared_density_accepts_a_link_that_rounds_to_an_excluded_bound(logit):
    x = gk.Uniform("x", low=-1000, high=1000)
    model = gk.Model(Geometric("y", probability=0.5 + 0.5 * np.tanh(x / 2), observed=[2]))
    expected = special.log_expit(logit) + 2 * special.log_expit(-logit) - np.log(2000)
    assert model.log_density({"x": logit}) == pytest.approx(expected, rel=1e-9)


def test_declared_density_rejects_a_link_outside_its_range():
    x = gk.Uniform("x", low=-1, high=1)
    model = gk.Model(Geometric("y", probability=gk.exp(x), observed=[0]))
    assert model.log_density({"x": 0.5}) == -np.inf


def test_gamma_density_is_finite_under_a_tiny_shape():
    model = gk.Model(gk.Gamma("x", shape=1e-300, rate=1))
    assert model.log_density({"x": 1e12}) == pytest.approx(stats.gamma.logpdf(1e12, 1e-300))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("form", "variant"),
    [
        pytest.param(15, 19, id="count and probability"),
        pytest.param(70, 15, id="vector of indicators"),
        pytest.param(4, 20, id="beta parameter overflows"),
        pytest.param(45, 6, id="loo favours another vertex"),
        pytest.param(95, 14, id="loo favours another change point"),
    ],
)
def test_model_with_joint_modes_matches_oracle(form, variant):
    outcome = compare_model(form, variant, 5)
    assert not outcome.has_convergence_warning
    assert not outcome.failures, outcome.description


@pytest.mark.parametrize("shape", [1e6, 1e19, 1e40, 1e250])
def test_gamma_draws_of_any_shape_are_typical_of_its_density(shape):
    x = gk.Gamma("x", shape=shape, rate=shape)
    draws = gk.Model(x).sample_prior(2000, rng=1)["x"]
    log_densities = x.evaluate_log_density({"x": np.r_[1.0, draws][:, None]})[:, 0]
    assert_mean((log_densities[0] - log_densities[1:]).reshape(4, -1), 0.5)
