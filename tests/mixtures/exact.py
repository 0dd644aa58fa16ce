"""Runs of a mixture called "m", and their comparison with the enumerated posterior."""

import numpy as np
import pytest
from scipy import stats

import gibbskit as gk
from gibbskit.kernels import Blocked, Collapsed, Instantiated, PolyaUrn, SplitMerge
from tests.monte_carlo import assert_mean

slow = pytest.mark.slow
KERNELS = [PolyaUrn, Instantiated, Collapsed, SplitMerge, Blocked]
PRIORS = [
    gk.DirichletProcess(concentration=1.5),
    pytest.param(gk.PitmanYor(concentration=-0.1, discount=0.25), marks=slow),
    pytest.param(gk.FiniteDirichlet(components=3, component_concentration=0.7), marks=slow),
    gk.MixtureOfFiniteMixtures(components=stats.poisson(2, loc=1), component_concentration=1.5),
]
each_kernel = pytest.mark.parametrize("kernel", KERNELS)
each_prior = pytest.mark.parametrize("prior", PRIORS, ids=lambda prior: type(prior).__name__)


def sample(mixture, kernels=(), draws=5000, *, warmup=200, chains=4, **options):
    kernels = [kernel(mixture) for kernel in kernels]
    model = gk.Model(mixture)
    return model.sample(draws, warmup=warmup, chains=chains, kernels=kernels, rng=1, **options)


def sample_labels(mixture, *arguments, **options):
    """By chain, draw and row."""
    stored = sample(mixture, *arguments, **options).partitions[mixture.name]
    return stored.labels[..., np.argsort(mixture.row_ordering.order)].astype(int)


def compute_partition_statistics(labels):
    is_paired = labels[..., None] == labels[..., None, :]
    pairs = [is_paired[..., i, j] for i, j in [(0, 1), (1, 2), (2, -1), (0, -1)]]
    return [labels.max(-1) + 1, is_paired.sum(-1).max(-1), *pairs]


def assert_exact(labels, mixture):
    partitions, probabilities = gk.testing.exact_partitions(mixture)
    for sampled, exact in zip(
        compute_partition_statistics(labels), compute_partition_statistics(partitions), strict=True
    ):
        expected = probabilities @ exact
        if probabilities @ (exact - expected) ** 2 * sampled.size > 50:
            assert_mean(sampled, expected)
        else:  # Nearly constant, so that the draws cannot estimate their own error.
            assert abs(sampled.mean() - expected) < 150 / sampled.size
