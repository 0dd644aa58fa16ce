"""Composed models at default kernels, against exact answers."""

import numpy as np
import pytest
from scipy import special, stats

import gibbskit as gk
from tests.monte_carlo import assert_mean

X = [0.318, 0.516, 0.715, 0.913, 1.062, 1.112, 1.261, 1.459, 1.558, 1.707]
ROUNDING = 5e-5


def build_normal_model(x=X, **gamma):
    mu, tau = gk.Normal("mu", mean=0, precision=2), gk.Gamma("tau", shape=9, **gamma)
    return gk.Model(gk.Normal("x", mean=mu, precision=tau, observed=x)), tau


@pytest.mark.parametrize("kernel", [None, gk.kernels.Slice, gk.kernels.Metropolis])
def test_normal_mean_and_precision(kernel):
    model, tau = build_normal_model(scale=0.5)
    fit = model.sample(20_000, kernels=[kernel("mu"), kernel("tau")] if kernel else [], rng=1)
    assert_mean(fit["mu"], 1.0146, sd=0.1501, error=ROUNDING)
    assert_mean(fit["tau"], 4.6019, sd=1.2547, error=ROUNDING)
    assert_mean(fit[tau**-0.5], 0.4797, error=ROUNDING)


def test_check_fails_if_scale_and_rate_are_swapped():
    with pytest.raises(AssertionError):
        assert_mean(build_normal_model(rate=0.5)[0].sample(rng=1)["tau"], 4.6019)


def test_missing_rows_are_imputed_and_uninformative():
    fit = build_normal_model([*X, np.nan, None], scale=0.5)[0].sample(20_000, rng=2)
    assert_mean(fit["mu"], 1.0146, sd=0.1501, error=ROUNDING)
    assert_mean(fit["x"][..., -1], 1.0146, error=ROUNDING)
    assert (fit["x"][..., :10] == X).all()


def test_pumps_matches_reference():
    hours = np.array([94.3, 15.7, 62.9, 126, 5.24, 31.4, 1.05, 1.05, 2.1, 10.5])
    alpha, beta = gk.Exponential("alpha", rate=1), gk.Gamma("beta", shape=0.1, rate=1)
    theta = gk.Gamma("theta", shape=alpha, rate=beta, size=10)
    failures = gk.Poisson(
        "failures", rate=theta * hours, observed=[5, 1, 5, 14, 3, 19, 1, 1, 4, 22]
    )
    fit = gk.Model(failures).sample(20_000, rng=3)
    assert_mean(fit[alpha], 0.69717, sd=0.27078)
    assert_mean(fit[beta], 0.92681, sd=0.54282)
    assert_mean(fit[theta[0]], 0.05982)
    assert_mean(fit[theta[9]], 1.98983)


def test_centred_eight_schools():
    mu, tau = gk.Normal("mu", mean=0, sd=5), gk.HalfCauchy("tau", scale=5)
    theta = gk.Normal("theta", mean=mu, sd=tau, size=8)
    sd, y = [15, 10, 16, 11, 9, 11, 10, 18], [28, 8, -3, 7, -1, 1, 18, 12]
    fit = gk.Model(gk.Normal("y", mean=theta, sd=sd, observed=y)).sample(20_000, rng=4)
    assert_mean(fit[mu], 4.3968, sd=3.3177)
    assert_mean(fit[tau], 3.5977, sd=3.2200)
    assert_mean(fit[theta[0]], 6.2119)


def test_coal_matches_reference():
    early, late = (gk.Gamma(name, shape=1, rate=1) for name in ("early", "late"))
    switch = gk.DiscreteUniform("switch", low=1, high=111)
    rate = gk.where(np.arange(112) < switch, early, late)
    disasters = gk.Poisson("disasters", rate=rate, observed=gk.datasets.coal().disasters)
    fit = gk.Model(disasters).sample(2000, warmup=100, rng=5)
    assert_mean(fit[early], 3.06424)
    assert_mean(fit[late], 0.92237)
    assert_mean(fit[switch], 40.071, sd=2.445, error=5e-4)
    assert_mean(fit[switch == 41], 0.24502)


@pytest.mark.parametrize("shift", [0, 2000, 1e9])
def test_regression_on_an_uncentred_column(shift):
    rng = np.random.default_rng(6)
    x = rng.normal(size=40)
    y = 1 + 2 * x + rng.normal(size=40)
    coef = gk.Normal("coef", mean=0, sd=1e14, size=2)
    mean = np.column_stack([np.ones(40), x + shift]) @ coef
    fit = gk.Model(gk.Normal("y", mean=mean, sd=1, observed=y)).sample(5000, rng=6)
    assert_mean(fit[coef[1]], np.polyfit(x, y, 1)[0], sd=1 / np.sqrt(40 * x.var()))


def test_crossed_effects_match_the_dense_normal_posterior():
    rng = np.random.default_rng(7)
    first, second, sd = rng.integers(6, size=60), rng.integers(4, size=60), rng.uniform(1, 2, 60)
    y = rng.normal(3, 2, 60)
    level = gk.Normal("level", mean=1, sd=10)
    a, b = gk.Normal("a", mean=0, sd=2, size=6), gk.Normal("b", mean=0, sd=3, size=4)
    model = gk.Model(gk.Normal("y", mean=level + a[first] - b[second] / 2, sd=sd, observed=y))
    fit = model.sample(5000, rng=7)

    matrix = np.column_stack([np.ones(60), np.eye(6)[first], -np.eye(4)[second] / 2]) / sd[:, None]
    prior = np.repeat([1 / 100, 1 / 4, 1 / 9], [1, 6, 4])
    covariance = np.linalg.inv(matrix.T @ matrix + np.diag(prior))
    means = covariance @ (matrix.T @ (y / sd) + prior * np.eye(11)[0])
    for j, entry in enumerate([level, *a, *b]):
        assert_mean(fit[entry], means[j], sd=np.sqrt(covariance[j, j]))


def test_logistic_regression_on_years_matches_quadrature():
    year, successes = np.arange(2000, 2008), np.array([1, 3, 2, 5, 6, 5, 8, 9])
    coef = gk.Normal("coef", mean=0, sd=1e5, size=2)
    probability = gk.expit(coef[0] + coef[1] * year)
    model = gk.Model(gk.Binomial("r", trials=10, probability=probability, observed=successes))
    fit = model.sample(4000, rng=8)

    level, slope = np.meshgrid(np.linspace(-3, 3, 301), np.linspace(-1, 2, 301))
    probabilities = special.expit(level[..., None] + slope[..., None] * (year - 2003.5))
    weights = stats.binom.pmf(successes, 10, probabilities).prod(axis=-1)
    mean = np.average(slope, weights=weights)
    assert_mean(fit[coef[1]], mean, sd=np.sqrt(np.average((slope - mean) ** 2, weights=weights)))


def test_two_factors_of_a_poisson_regression_mix_along_their_ridge():
    first, second = np.divmod(np.arange(12), 4)
    a, b = gk.Normal("a", mean=5, sd=2, size=3), gk.Normal("b", mean=0, sd=1, size=4)
    counts = gk.Poisson("y", rate=gk.exp(a[first] + b[second]), observed=np.full(12, 10**6))
    fit = gk.Model(counts).sample(4000, rng=10)
    # The data fix each a + b, which leaves one normal coordinate, under the priors alone.
    precision = 3 / 4 + 4
    assert_mean(fit[b[0]], 3 / 4 * (np.log(1e6) - 5) / precision, sd=precision**-0.5, error=1e-3)


def test_vague_gamma_priors_start_and_match_the_closed_form():
    rate = gk.Gamma("rate", shape=0.001, rate=0.001, size=2)
    model = gk.Model(gk.Poisson("y", rate=rate[[0, 0, 0, 1]], observed=[3, 3, 4, 0]))
    fit = model.sample(5000, rng=9)
    assert_mean(fit[rate[0]], 10.001 / 3.001)
    assert (fit[rate] > 0).all()


def test_intercept_mixes_with_group_effects_and_an_indicator_column():
    """The counts determine intercept + effect, so only the priors identify each term."""
    group, indicator = np.repeat(np.arange(4), 6), np.tile([0, 1], 12)
    levels = np.array([11.0, 12, 13, 14])
    intercept, slope = gk.Normal("a", mean=0, sd=10), gk.Normal("b", mean=0, sd=10)
    effect = gk.Normal("effect", mean=0, sd=1, size=4)
    rate, counts = (
        gk.exp(intercept + effect[group] + slope * indicator),
        np.exp(levels[group] + indicator),
    )
    fit = gk.Model(gk.Poisson("y", rate=rate, observed=counts.round())).sample(rng=1)
    assert_mean(fit[intercept], levels.sum() / 4.01, sd=4.01**-0.5)
