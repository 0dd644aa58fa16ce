"""Regressions with enough rows for `EllipticalSlice`, but so few events that they are skewed."""

import numpy as np
import pytest
from scipy import stats

import gibbskit as gk
from tests.monte_carlo import assert_mean

LEVELS, ROWS_PER_LEVEL = np.array([0.0, 1.0, 2.0]), 500
GRID = np.meshgrid(np.linspace(-45, 5, 501), np.linspace(-45, 15, 601))


def build_regression(events, sd):
    x, y = (
        np.repeat(LEVELS, ROWS_PER_LEVEL),
        np.concatenate([np.arange(ROWS_PER_LEVEL) < n for n in events]),
    )
    coef = gk.Normal("coef", mean=0, sd=sd, size=2)
    model = gk.Model(gk.Poisson("y", rate=gk.exp(coef[0] + coef[1] * x), observed=y))
    assert "EllipticalSlice" in model.explain()
    return model


def compute_likelihood(events):
    log_rates = GRID[0][..., None] + GRID[1][..., None] * LEVELS
    return np.exp((log_rates * events - ROWS_PER_LEVEL * np.exp(log_rates)).sum(axis=-1))


def assert_posterior(fit, weights):
    for j, values in enumerate(GRID):
        mean = np.average(values, weights=weights)
        sd = np.sqrt(np.average((values - mean) ** 2, weights=weights))
        assert_mean(fit["coef"][..., j], mean, sd=sd)


def get_mean_distances(fit):
    return np.array([state["coef ellipse reach"][0] for state in fit.continuation.snapshots])


def test_draws_follow_the_skewed_posterior_and_not_the_fitted_normal():
    fit = build_regression([2, 3, 7], sd=10).sample(10_000, rng=1)
    assert (get_mean_distances(fit) > 0.6).all()
    assert_posterior(fit, compute_likelihood([2, 3, 7]) * stats.norm.pdf(GRID, 0, 10).prod(axis=0))
    with pytest.raises(AssertionError):
        assert_mean(fit["coef"][..., 0], fit.continuation.snapshots[0]["coef ellipse centre"][0])


def test_posterior_under_complete_separation():
    fit = build_regression([6, 0, 0], sd=10).sample(10_000, rng=2)
    assert_posterior(fit, compute_likelihood([6, 0, 0]) * stats.norm.pdf(GRID, 0, 10).prod(axis=0))


def test_a_resumed_run_keeps_the_fit_and_makes_the_same_draws():
    model = build_regression([2, 3, 7], sd=10)
    longer = model.resume(model.sample(1000, warmup=100, rng=3), draws=100)
    assert np.array_equal(longer["coef"], model.sample(1100, warmup=100, rng=3)["coef"])


@pytest.mark.slow
def test_fitted_normal_adjusts_to_unknown_prior_sd():
    fit = build_regression([2, 3, 7], sd=gk.Uniform("sd", low=0.5, high=4)).sample(10_000, rng=4)
    assert (get_mean_distances(fit) > 0.6).all()
    sds = np.linspace(0.5, 4, 201)[1::2]
    prior = sum(np.exp(-(GRID[0] ** 2 + GRID[1] ** 2) / (2 * sd**2)) / sd**2 for sd in sds)
    assert_posterior(fit, compute_likelihood([2, 3, 7]) * prior)
