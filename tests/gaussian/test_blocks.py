"""`NormalBlock` and `LatentNormal`, with their hyperparameters, against exact posteriors."""

import numpy as np
import pytest
from scipy import special, stats

import gibbskit as gk
from gibbskit.gaussian.whitening import Whitening
from tests.gaussian import exact
from tests.monte_carlo import assert_mean

RNG = np.random.default_rng(5)
SERIES = RNG.normal(size=14).cumsum() / 3 + RNG.normal(size=14)
SERIES[[3, 4, 13]] = np.nan
PRESENT = ~np.isnan(SERIES)
LATTICE = exact.build_lattice(3, 4).toarray()
SD_GRID = np.arange(0.005, 5, 0.01)
slow = pytest.mark.slow


def build_local_level(step_sd):
    level = gk.GaussianRandomWalk("level", sd=step_sd, initial_mean=1, initial_sd=2, size=14)
    return gk.Model(gk.Normal("y", mean=level, sd=1, observed=SERIES))


def test_local_level_matches_the_kalman_smoother():
    draws = build_local_level(0.4).sample(rng=1)["level"]
    for t, (mean, sd) in enumerate(
        zip(*exact.run_kalman_smoother(SERIES, 0.4, 1, 1, 2), strict=True)
    ):
        assert_mean(draws[..., t], mean, sd=sd)


def test_scale_near_zero_matches_quadrature():
    def condition(sd):
        prior = np.ones(14), exact.build_walk_covariance(14, 1, sd, 2)
        return exact.condition_on_data(*prior, np.eye(14)[PRESENT], np.eye(11), SERIES[PRESENT])

    sd, level = exact.average_over_grid(SD_GRID, stats.norm.logpdf(SD_GRID), condition)
    fit = build_local_level(gk.HalfNormal("sd", sd=1)).sample(rng=1)
    assert_mean(fit["sd"], sd)
    assert_mean(fit["level"][..., 13], level[13])
    assert fit.summary("sd").ess_bulk.item() > 2000


@slow
def test_lattice_with_an_unknown_scale_matches_the_dense_normal():
    def condition(sd):
        prior = np.zeros(12), exact.build_field_covariance(LATTICE, sd) + 4
        return exact.condition_on_data(*prior, np.eye(12), np.eye(12) / 4, y)

    y = np.nan_to_num(SERIES[:12])
    sd, means = exact.average_over_grid(SD_GRID, stats.norm.logpdf(SD_GRID), condition)
    area = gk.ConditionalAutoregressive("area", adjacency=LATTICE, sd=gk.HalfNormal("sd", sd=1))
    mean = gk.Normal("intercept", mean=0, sd=2) + area
    fit = gk.Model(gk.Normal("y", mean=mean, sd=0.5, observed=y)).sample(rng=1)
    assert_mean(fit["sd"], sd)
    assert_mean(fit[mean][..., 5], means[5])


@slow
def test_missing_values_of_an_observed_autoregression_are_imputed():
    def condition(coefficient):
        prior = np.full(14, 0.5), exact.build_autoregression_covariance(14, [coefficient], 1)
        return exact.condition_on_data(*prior, np.eye(14)[PRESENT], 0, SERIES[PRESENT])

    coefficient, means = exact.average_over_grid(np.arange(-0.995, 1, 0.01), 0, condition)
    phi = gk.Uniform("phi", low=-1, high=1)
    y = gk.Autoregressive("y", mean=0.5, coefficients=[phi], sd=1, observed=SERIES)
    fit = gk.Model(y).sample(rng=1)
    assert_mean(fit[phi], coefficient)
    assert_mean(fit[y][..., 3], means[3])


@pytest.mark.parametrize("is_centred", [True, pytest.param(False, marks=slow)])
def test_poisson_effects_match_quadrature(is_centred):
    counts, sd = np.array([0, 3, 1, 9, 2, 2, 0, 5, 1, 4, 14, 2]), gk.HalfNormal("sd", sd=1)
    effects = gk.Normal("effects", mean=0, sd=sd if is_centred else 1, size=12)
    log_rates = gk.Normal("mean", mean=0, sd=2) + (effects if is_centred else sd * effects)
    model = gk.Model(gk.Poisson("y", rate=gk.exp(log_rates), observed=counts))
    assert "LatentNormal" in model.explain()
    nodes, node_weights = np.polynomial.hermite_e.hermegauss(150)
    means, sds = np.meshgrid(np.arange(-3, 4, 0.05), np.arange(0.025, 4, 0.05))
    points = means[..., None] + sds[..., None] * nodes
    weights = stats.norm.pdf(means / 2) * stats.norm.pdf(sds)
    for count in counts:
        weights *= np.exp(count * points - np.exp(points)) @ node_weights
    fit = model.sample(rng=1)
    assert_mean(fit["sd"], np.average(sds, weights=weights))
    assert_mean(fit["mean"], np.average(means, weights=weights))


@slow
@pytest.mark.parametrize("outcome", ["balanced", "rare", "separated"])
def test_logistic_regression_matches_quadrature(outcome):
    rng = np.random.default_rng(2)
    x = np.r_[rng.uniform(1, 2, 270), np.zeros(130)]
    y = rng.random(400) < {"balanced": 0.5, "rare": 0.01, "separated": 0.4 * (x == 0)}[outcome]
    slope, intercept = gk.Normal("slope", mean=0, sd=100), gk.Normal("intercept", mean=0, sd=100)
    model = gk.Model(gk.Bernoulli("y", probability=gk.expit(intercept + slope * x), observed=y))
    assert "LatentNormal" in model.explain()
    slopes = np.arange(-500, 0, 0.5) if outcome == "separated" else np.arange(-6, 6, 0.03)
    grid = np.stack(np.meshgrid(slopes, np.arange(-14, 2, 0.08)))
    log_weights = stats.norm.logpdf(grid / 100).sum(axis=0)
    for value, label in zip(x, y, strict=True):
        log_weights += special.log_expit((2 * label - 1) * (grid[1] + grid[0] * value))
    fit, weights = model.sample(rng=1), special.softmax(log_weights)
    for variable, values in zip((slope, intercept), grid, strict=True):
        mean = (weights * values).sum()
        assert_mean(fit[variable], mean, sd=np.sqrt((weights * (values - mean) ** 2).sum()))


@slow
def test_nonlinear_parameter_of_a_curve_matches_quadrature():
    def condition(ratio):
        design = np.c_[np.ones(9), -(ratio**time)]
        return exact.condition_on_data(np.zeros(2), 1e6 * np.eye(2), design, np.eye(9) / 100, y)

    time = np.array([1.0, 2, 3, 5, 8, 12, 17, 23, 30])
    y = 2.6 - 0.87**time + np.random.default_rng(1).normal(0, 0.1, 9)
    expected, means = exact.average_over_grid(np.arange(0.5005, 1, 0.001), 0, condition)
    top, gap = (gk.Normal(name, mean=0, sd=1000) for name in ("top", "gap"))
    ratio = gk.Uniform("ratio", low=0.5, high=1)
    fit = gk.Model(gk.Normal("y", mean=top - gap * ratio**time, sd=0.1, observed=y)).sample(rng=1)
    assert_mean(fit[ratio], expected)
    assert_mean(fit[gap], means[1])


def build_growth_curves():
    time, rate = np.linspace(0, 2, 6), gk.Normal("log_rate", mean=0, sd=0.5)
    top = gk.Normal("top", mean=gk.Normal("mu", mean=1, sd=1), sd=1, size=2)[np.arange(6) % 2]
    mean = top + (gk.Normal("start", mean=0, sd=1) - top) / (1 + gk.exp(rate) * time)
    return gk.Normal("y", mean=mean, sd=gk.Gamma("noise", shape=9, rate=9), observed=time)


def build_correlated_effects():
    effect = gk.MultivariateNormal(
        "effect",
        mean=gk.MultivariateNormal("mu", mean=[1, 0], covariance=[[1, 0.5], [0.5, 1]]),
        sd=gk.Gamma("sd", shape=4, rate=4, size=2),
        correlation=gk.LKJ("correlation", dimension=2, concentration=2),
        size=4,
    )
    group, x = np.arange(6) % 4, np.linspace(-1, 2, 6)
    sd = gk.Gamma("noise", shape=9, rate=6) * (1 + x**2)
    return gk.Normal("y", mean=effect[group, 0] + effect[group, 1] * x, sd=sd, observed=x)


def build_volatility():
    phi, sd = gk.Uniform("phi", low=-0.9, high=0.9), gk.Gamma("sd", shape=4, rate=8, size=2)
    mean = gk.Normal("mu", mean=0, sd=0.5)
    h = gk.Autoregressive("h", mean=mean, coefficients=[phi], sd=sd, size=(2, 5))
    return gk.Normal("y", mean=0, sd=gk.exp(h / 2), observed=np.ones((2, 5)))


def build_spatial_counts():
    adjacency = LATTICE * np.equal.outer(np.arange(12) < 6, np.arange(12) < 6)
    sd = gk.Gamma("sd", shape=4, rate=8)
    area = gk.ConditionalAutoregressive("area", adjacency=adjacency, sd=sd)
    log_rates = gk.Normal("intercept", mean=0, sd=0.5) + area
    return gk.Poisson("y", rate=gk.exp(log_rates), observed=np.ones(12))


def build_scaled_trend():
    trend = gk.GaussianRandomWalk("trend", sd=0.3, initial_sd=0.5, order=2, size=9)
    offset = gk.Exponential("offset", rate=1)
    mean = gk.Gamma("scale", shape=4, rate=4) * trend + offset
    return gk.Normal("y", mean=mean, sd=3, observed=np.ones(9))


@slow
@pytest.mark.parametrize(
    "build",
    [
        build_correlated_effects,
        build_volatility,
        build_spatial_counts,
        build_scaled_trend,
        build_growth_curves,
    ],
)
def test_joint_distribution_is_kept(build):
    gk.testing.check_sampler(gk.Model(build()))


@slow
def test_transport_without_its_jacobian_is_detected(monkeypatch):
    class Faulty(Whitening):
        def compute_log_jacobian(self):
            return 0.0

    monkeypatch.setattr("gibbskit.kernels.normal_block.Whitening", Faulty)
    with pytest.raises(AssertionError, match="keeps_the_joint_distribution"):
        gk.testing.check_sampler(gk.Model(build_scaled_trend()))
