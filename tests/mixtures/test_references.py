"""Published examples at the default kernels, against enumeration or independent long runs."""

import numpy as np
import pytest

import gibbskit as gk
from tests.mixtures.exact import sample
from tests.monte_carlo import assert_mean


def sample_cluster_counts(mixture):
    return sample(mixture).clusters(mixture).n_clusters()


@pytest.mark.parametrize(
    ("limit", "expected", "error"), [("yes", 5.549, 4e-3), ("no", 6.203, 5e-3)]
)
def test_traffic_matches_reference(limit, expected, error):
    y = gk.datasets.traffic().query("limit == @limit").accidents
    mixture = gk.Mixture("m", gk.PoissonGamma(shape=2, rate=0.1), observed=y)
    assert_mean(sample_cluster_counts(mixture), expected, error=error)


def test_neals_nine_points():
    y = [-1.48, -1.40, -1.16, -1.08, -1.02, 0.14, 0.51, 0.53, 0.78]
    mixture = gk.Mixture("m", gk.NormalKnownVariance(mean=0, sd=1, noise_sd=0.1), observed=y)
    clusters = sample(mixture).clusters(mixture)
    assert_mean(clusters.n_clusters(), 4.47145)
    for count, probability in {3: 0.06392, 4: 0.49231, 5: 0.35821, 6: 0.07762}.items():
        assert_mean(clusters.n_clusters() == count, probability)
    assert_mean(clusters.parameters([0])["mean"].values[..., 0], -1.39856, sd=0.10272)


def test_galaxies_matches_reference():
    family = gk.NormalGamma(mean=20, strength=0.1, shape=2, rate=2)
    mixture = gk.Mixture("m", family, observed=gk.datasets.galaxies().velocity / 1000)
    assert_mean(sample_cluster_counts(mixture), 7.66, error=0.02)


@pytest.mark.slow
def test_galaxies_after_escobar_and_west():
    mean, strength = gk.Normal("centre", mean=20, sd=1000), gk.Gamma("k", shape=0.5, rate=50)
    family = gk.NormalGamma(mean=mean, strength=strength, shape=2, rate=1)
    process = gk.DirichletProcess(concentration=gk.Gamma("alpha", shape=2, rate=4))
    y = gk.datasets.galaxies().velocity_corrected / 1000
    fit = sample(gk.Mixture("m", family, process, observed=y), warmup=1000)
    assert_mean(fit.clusters("m").n_clusters(), 7.03, error=0.04)
    assert_mean(fit["alpha"], 1.02, error=0.005)


@pytest.mark.slow
def test_thumbtacks_matches_reference():
    y = np.repeat(np.arange(10), [0, 3, 13, 18, 48, 47, 67, 54, 51, 19])
    mixture = gk.Mixture("m", gk.BinomialBeta(a=1, b=1), observed=y, known={"trials": 9})
    assert_mean(sample_cluster_counts(mixture), 6.32, error=0.04)
