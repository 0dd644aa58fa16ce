"""Integrals of random distributions, against the closed forms of their atoms."""

import numpy as np
import pytest
from scipy import stats

import gibbskit as gk


def tabulate_atoms(predictive):
    """Return weights and parameters by draw and atom, padded with zero-weight atoms."""
    terms, _ = predictive._scorer.measure.sampled_atoms
    indices = terms.draws, np.arange(len(terms.draws)) - np.searchsorted(terms.draws, terms.draws)
    table = np.ones((1 + predictive._scorer.thetas.shape[1], *np.max(indices, axis=1) + 1))
    table[0] = 0
    table[:, *indices] = [terms.weights, *predictive._scorer.thetas.T]
    return table


def fit_predictive(family, y, seed):
    chain = gk.Model(gk.Mixture("y", family, observed=y)).chain(rng=seed)
    return chain.drop(20).take(300).collect().predictive("y")


@pytest.mark.parametrize(
    "shape", [0.1, *(pytest.param(x, marks=pytest.mark.slow) for x in (2, 0.001))]
)
def test_normal_atoms_of_any_scale(shape):
    family = gk.NormalGamma(mean=0, strength=0.01, shape=shape, rate=shape)
    first = fit_predictive(family, [-1, 0, 0.5, 30, 31], 1)
    second = fit_predictive(family, [0, 2, 2.5, 29], 2)
    (weights, mean, precision), (other_weights, other_mean, other_precision) = (
        tabulate_atoms(first),
        tabulate_atoms(second),
    )

    def compute_cdf(x):
        return (weights * stats.norm.cdf((np.reshape(x, (-1, 1)) - mean) * precision**0.5)).sum(
            axis=1
        )

    for x in -1e40, -50, 0.2, 30.5, 1e9:
        assert first.cdf(x, per_draw=True)[0] == pytest.approx(compute_cdf(x), abs=1e-4)
    for q in 0.01, 0.5, 0.9:
        assert compute_cdf(first.quantile(q, per_draw=True)) == pytest.approx(q, abs=1e-4)
    error_scale = (weights * (np.abs(mean) + precision**-0.5)).sum(axis=1)
    error = first.mean(per_draw=True)[0] - (weights * mean).sum(axis=1)
    assert np.abs(error / error_scale).max() < 1e-3
    sd = np.hypot(precision[..., None] ** -0.5, other_precision[:, None] ** -0.5)
    expected_probability = np.einsum(
        "da,db,dab->d",
        weights,
        other_weights,
        stats.norm.cdf((other_mean[:, None] - mean[..., None]) / sd),
    )
    assert first.probability_less(second, per_draw=True)[0] == pytest.approx(
        expected_probability, abs=1e-4
    )


def test_counts_of_many_scales():
    predictive = fit_predictive(gk.PoissonGamma(shape=0.3, rate=1e-5), [0, 3, 900, 950, 40_000], 1)
    weights, rate = tabulate_atoms(predictive)
    for x in 0, 2, 920, 40_100:
        exact = (weights * stats.poisson.cdf(x, rate)).sum(axis=1)
        assert predictive.cdf(x, per_draw=True)[0] == pytest.approx(exact, abs=1e-4)
    assert predictive.mean(per_draw=True)[0] == pytest.approx(
        (weights * rate).sum(axis=1), rel=1e-3
    )


@pytest.mark.parametrize("shape", [0.01, 0.5, 1.2])
def test_a_heavy_tail(shape):
    predictive, exact = (
        gk.ExponentialGamma(shape=shape, rate=3).predictive(),
        stats.lomax(shape, 0, 3),
    )
    x = np.array([0.1, 40, 1e6, 1e30])
    assert predictive.cdf(x) == pytest.approx(exact.cdf(x), abs=1e-6)
    assert predictive.quantile([0.3, 0.8]) == pytest.approx(exact.ppf([0.3, 0.8]), rel=1e-4)
    assert predictive.mean() == pytest.approx(exact.mean(), rel=1e-5)
    distant_normal = gk.NormalKnownVariance(mean=1e5, sd=6e3, noise_sd=8e3).predictive()
    expected_probability = stats.norm(1e5, 1e4).expect(exact.cdf, lb=0, ub=2e5)
    assert predictive.probability_less(distant_normal) == pytest.approx(
        expected_probability, abs=1e-6
    )
    assert distant_normal.probability_less(predictive) == pytest.approx(
        1 - expected_probability, abs=1e-6
    )


@pytest.mark.parametrize("mean", [2000.02, 2000.6])
def test_narrow_normal_against_wide_count_distribution(mean):
    counts = gk.PoissonGamma(shape=3, rate=1e-3).predictive()
    narrow_normal = gk.NormalKnownVariance(mean=mean, sd=0.06, noise_sd=0.08).predictive()
    k = np.arange(3000)
    exact = stats.nbinom(3, 1e-3 / 1.001).pmf(k) @ stats.norm(mean, 0.1).sf(k)
    assert counts.probability_less(narrow_normal) == pytest.approx(exact, abs=1e-6)
    assert narrow_normal.probability_less(counts) == pytest.approx(1 - exact, abs=1e-6)
