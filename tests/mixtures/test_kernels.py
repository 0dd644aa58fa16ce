"""Each kernel under each partition prior, against the enumerated posterior."""

import numpy as np
import pytest

import gibbskit as gk
from gibbskit.kernels import Blocked, Collapsed, Instantiated, SplitMerge
from tests.mixtures.exact import assert_exact, each_kernel, each_prior, sample, sample_labels

FAMILY = gk.PoissonGamma(shape=2, rate=0.4)
DISTINCT, TIED = [0, 1, 2, 4, 5, 7, 9, 12], [1, 1, 4, 8, 1, 4, 1, 8]


def create_mixture(y, prior=None):
    return gk.Mixture("m", FAMILY, prior, observed=y)


@each_prior
@each_kernel
@pytest.mark.parametrize("y", [DISTINCT, TIED], ids=["distinct", "pooled"])
def test_a_kernel_alone_matches_enumeration(y, kernel, prior):
    mixture = create_mixture(y, prior)
    assert (mixture.row_ordering.distinct.size < len(y)) == (y is TIED)
    assert_exact(sample_labels(mixture, [kernel]), mixture)


@each_prior
@pytest.mark.parametrize("y", [DISTINCT, TIED], ids=["distinct", "pooled"])
@pytest.mark.parametrize(
    "kernels", [[Blocked, SplitMerge, Collapsed], [Instantiated, Blocked, SplitMerge]]
)
def test_a_sequence_of_kernels_matches_enumeration(kernels, y, prior):
    mixture = create_mixture(y, prior)
    assert_exact(sample_labels(mixture, kernels), mixture)


@each_kernel
def test_the_comparison_detects_a_20_percent_error_in_the_concentration(kernel):
    labels = sample_labels(
        create_mixture(DISTINCT, gk.DirichletProcess(concentration=1.2)), [kernel]
    )
    with pytest.raises(AssertionError):
        assert_exact(labels, create_mixture(DISTINCT))


@each_kernel
@pytest.mark.parametrize("start", [np.zeros(8), np.arange(8)], ids=["one cluster", "singletons"])
def test_the_posterior_does_not_depend_on_init(kernel, start):
    mixture = create_mixture(DISTINCT)
    assert_exact(sample_labels(mixture, [kernel], init={"m": start}), mixture)


@each_prior
@each_kernel
@pytest.mark.parametrize("y", [DISTINCT, TIED], ids=["distinct", "pooled"])
@pytest.mark.filterwarnings("ignore::gibbskit.ConvergenceWarning")
def test_compiled_and_uncompiled_draws_are_the_same(y, kernel, prior, monkeypatch):
    def sample_short_chain():
        return sample_labels(create_mixture(y, prior), [kernel], 10, warmup=0, chains=1)

    compiled = sample_short_chain()
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")
    np.testing.assert_array_equal(sample_short_chain(), compiled)


@pytest.mark.slow
def test_a_large_discount_raises_for_blocked_and_is_exact_by_default():
    mixture = create_mixture(DISTINCT, gk.PitmanYor(concentration=0.5, discount=0.7))
    with pytest.raises(ValueError, match="discount"):
        sample(mixture, [Blocked])
    assert_exact(sample_labels(mixture), mixture)


@pytest.mark.slow
@each_kernel
def test_one_component_makes_one_cluster(kernel):
    fit = sample(create_mixture(DISTINCT, gk.FiniteDirichlet(components=1)), [kernel], 50)
    assert (fit.clusters("m").n_clusters() == 1).all()
