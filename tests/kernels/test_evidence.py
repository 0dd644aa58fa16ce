"""Conjugate draws whose rows are summed once, and similar models where they must not be."""

import numpy as np
from scipy import stats

import gibbskit as gk
from tests.monte_carlo import assert_mean

RNG = np.random.default_rng(0)
GROUP, EXPOSURE = RNG.integers(3, size=2500), RNG.exponential(0.01, 2500)
EXPOSURE[:50] = 0
COUNTS = RNG.poisson((1 + GROUP) * EXPOSURE)


def test_counts_with_a_different_exposure_in_every_row():
    rate = gk.Gamma("rate", shape=2, rate=3, size=4)
    fit = gk.Model(gk.Poisson("y", rate=rate[GROUP] * EXPOSURE, observed=COUNTS)).sample(rng=1)
    shapes, rates = 2 + np.bincount(GROUP, COUNTS, 4), 3 + np.bincount(GROUP, EXPOSURE, 4)
    for j in range(4):
        assert_mean(fit[rate[j]], shapes[j] / rates[j], sd=np.sqrt(shapes[j]) / rates[j])


def test_random_exposure_is_not_presummed():
    rate, factor = gk.Gamma("rate", shape=2, rate=3), gk.Uniform("factor", low=1, high=3)
    hours, counts = np.array([0.5, 1, 2, 4]), np.array([1, 0, 2, 3])
    fit = gk.Model(gk.Poisson("y", rate=rate * factor * hours, observed=counts)).sample(4000, rng=2)
    grid = np.linspace(1, 3, 4001)[1::2]
    shape, rates = 2 + counts.sum(), 3 + grid * hours.sum()
    weights = grid ** counts.sum() / rates**shape
    assert_mean(fit[rate], np.average(shape / rates, weights=weights))


def test_rows_with_zero_covariate_add_no_evidence():
    x, y = np.tile([0.0, 2.0], 20), RNG.normal(1, 2, 40)
    slope, sd = gk.Normal("slope", mean=0, sd=3), gk.Uniform("sd", low=1, high=4)
    fit = gk.Model(gk.Normal("y", mean=slope * x, sd=sd, observed=y)).sample(4000, rng=3)
    slopes, sds = np.meshgrid(np.linspace(-2, 3, 301), np.linspace(1, 4, 601)[1::2])
    likelihoods = stats.norm.pdf(y, slopes[..., None] * x, sds[..., None]).prod(axis=-1)
    assert_mean(fit[slope], np.average(slopes, weights=likelihoods * stats.norm.pdf(slopes, 0, 3)))
