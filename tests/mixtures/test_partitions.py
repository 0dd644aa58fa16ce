"""The partition priors' formulas, against their definitions."""

import pickle

import numpy as np
import pytest
from scipy import special, stats

import gibbskit as gk
from gibbskit.testing.enumeration import enumerate_partitions

MFM = gk.MixtureOfFiniteMixtures
PRIORS = [
    gk.DirichletProcess(concentration=1e-8),
    gk.DirichletProcess(concentration=1e6),
    gk.PitmanYor(concentration=-0.3, discount=0.6),
    gk.PitmanYor(concentration=2, discount=0),
    gk.FiniteDirichlet(components=3, component_concentration=1e-4),
    gk.FiniteDirichlet(components=10**6, component_concentration=2),
    MFM(components=stats.geom(0.3), component_concentration=0.4),
    MFM(components=stats.randint(3, 5), component_concentration=3),
]


@pytest.mark.parametrize("prior", PRIORS, ids=repr)
def test_probabilities_sum_to_one_and_agree_with_the_new_cluster_weight(prior):
    sizes = [np.bincount(labels) for labels in enumerate_partitions(5)]
    assert sum(np.exp(prior.log_probability(x)) for x in sizes) == pytest.approx(1, rel=1e-7)
    log_new, log_existing = (prior.log_probability(np.array(x)) for x in ([3, 2, 1], [3, 3]))
    assert prior.compute_new_cluster_weight(2, 6) / (2 - prior.discount) == pytest.approx(
        np.exp(log_new - log_existing)
    )
    assert pickle.loads(pickle.dumps(prior)) == prior


@pytest.mark.parametrize("prior", [PRIORS[4], PRIORS[-1]], ids=repr)
def test_a_full_finite_prior_gives_a_new_cluster_zero_weight(prior):
    max_count = int(prior.max_cluster_count)
    assert (
        prior.compute_new_cluster_weight(max_count - 1, 9)
        > 0
        == prior.compute_new_cluster_weight(max_count, 9)
    )
    assert prior.sample_unoccupied_mass(max_count, 9, np.random.default_rng(0)) == 0


def compute_log_terms(components, gamma, cluster_count, row_count):
    m = np.arange(cluster_count, 100_001)
    log_arrangements = (
        special.gammaln(m + 1)
        - special.gammaln(m - cluster_count + 1)
        + cluster_count * np.log(gamma)
    )
    log_rising = special.gammaln(gamma * m + row_count) - special.gammaln(gamma * m)
    return m, components.logpmf(m) + log_arrangements - log_rising


@pytest.mark.parametrize(
    "components",
    [stats.geom(0.1), stats.poisson(500, loc=1), stats.betabinom(300, 0.01, 0.01, loc=1)],
)
@pytest.mark.parametrize(("clusters", "rows"), [(1, 1), (3, 10), (200, 200), (20, 10**6)])
def test_truncated_sum_over_components_matches_full_sum(components, clusters, rows):
    expected = special.logsumexp(compute_log_terms(components, 0.5, clusters, rows)[1])
    prior = MFM(components=components, component_concentration=0.5)
    assert prior.log_weight(clusters, rows) == pytest.approx(expected, rel=1e-12, abs=1e-9)


def test_unoccupied_mass_follows_the_posterior_number_of_components():
    prior, rng = MFM(components=stats.poisson(3, loc=1)), np.random.default_rng(0)
    m, terms = compute_log_terms(prior.components, 1, 2, 6)
    draws = [prior.sample_unoccupied_mass(2, 6, rng) for _ in range(2000)]
    assert abs(np.mean(draws) - special.softmax(terms) @ (m - 2)) < 4 * stats.sem(draws)


@pytest.mark.parametrize(("clusters", "rows"), [(1.001, 2), (5, 100), (999, 1000), (3, 10**5)])
def test_a_concentration_from_expected_clusters(clusters, rows):
    alpha = gk.DirichletProcess.from_expected_clusters(clusters, rows=rows).concentration
    expected = alpha * (special.digamma(alpha + rows) - special.digamma(alpha))
    assert expected == pytest.approx(clusters)


@pytest.mark.parametrize(
    ("create_prior", "message"),
    [
        (lambda: gk.PitmanYor(discount=1), "discount"),
        (lambda: gk.PitmanYor(concentration=-0.5, discount=0.5), "above -discount"),
        (lambda: gk.FiniteDirichlet(components=2.5), "whole number"),
        (lambda: MFM(components=3), "FiniteDirichlet"),
        (lambda: MFM(components=stats.gamma(2)), "discrete"),
        (lambda: MFM(components=stats.poisson(3)), "loc=1"),
        (lambda: MFM(components=stats.geom(-1)), "distribution on the whole numbers"),
        (lambda: gk.DirichletProcess.from_expected_clusters(10, rows=10), "below rows"),
    ],
)
def test_invalid_arguments_raise(create_prior, message):
    with pytest.raises((ValueError, TypeError), match=message):
        create_prior()
