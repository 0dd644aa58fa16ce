"""Extreme data and priors must give the correct, finite answer."""

import numpy as np
import pytest
from scipy import special

import gibbskit as gk
from tests.mixtures.exact import assert_exact, each_kernel, sample, sample_labels
from tests.monte_carlo import assert_mean

POISSON = gk.PoissonGamma(shape=2, rate=0.4)
REALS = np.array([-1.5, 0.25, 2.0, -1.25, 0.5, 2.5, 1.0])


def create_normal_family(shift=0.0, unit=1.0):
    return gk.NormalGamma(mean=shift, strength=0.2, shape=2, rate=unit**2)


@each_kernel
@pytest.mark.parametrize(
    ("family", "y", "exposure"),
    [
        (POISSON, [3] * 6, 1),
        (POISSON, [0] * 6, 1),
        (POISSON, [0, 0, 5, 0, 9], [0, 0, 1, 2, 1]),
        (gk.PoissonGamma(shape=1e-3, rate=1e-3), [0, 0, 1, 0, 171, 140], 1),
        (gk.PoissonGamma(shape=1e4, rate=1e-2), 10**6 + 1000 * np.array([0, 3, 5, 9, 4]), 1),
        (gk.PoissonGamma(shape=1e10, rate=1e-2), 10**12 + 10**6 * np.array([0, 3, 5, 9, 4]), 1),
    ],
    ids=["equal", "zeros", "no exposure", "vague", "millions", "trillions"],
)
def test_extreme_counts_match_enumeration(family, y, exposure, kernel):
    known = None if exposure == 1 else {"exposure": exposure}
    mixture = gk.Mixture("m", family, observed=y, known=known)
    assert_exact(sample_labels(mixture, [kernel]), mixture)


@each_kernel
def test_one_row_makes_one_cluster(kernel):
    fit = sample(gk.Mixture("m", POISSON, observed=[3]), [kernel], 20)
    assert (fit.clusters("m").n_clusters() == 1).all()


def test_two_values_with_500_ties_each():
    """Rows of 0 and 1000 never share a cluster, and each group's partition sums by recursion."""
    family, sizes = gk.PoissonGamma(shape=1, rate=0.01), np.arange(1, 501)
    expected = 0.0
    for y in 0, 1000:
        log_marginals = (
            np.log(0.01) + special.gammaln(1 + y * sizes) - (1 + y * sizes) * np.log(0.01 + sizes)
        )
        total = np.zeros(501)  # log Σ over partitions of n rows, less log n!
        for n in sizes:
            total[n] = special.logsumexp(log_marginals[:n] + total[:n][::-1]) - np.log(n)
        expected += np.exp(log_marginals - np.log(sizes) + total[:500][::-1] - total[500]).sum()
    mixture = gk.Mixture("m", family, observed=[0, 1000] * 500)
    assert_mean(sample(mixture).clusters("m").n_clusters(), expected)


@pytest.mark.parametrize(("concentration", "rows"), [(1e-8, 6), (1e6, 300)])
def test_extreme_concentrations_with_uninformative_rows(concentration, rows):
    process = gk.DirichletProcess(concentration=concentration)
    mixture = gk.Mixture("m", POISSON, process, observed=[0] * rows, known={"exposure": 0})
    counts = sample(mixture, draws=250, warmup=10).clusters("m").n_clusters()
    join_probabilities = np.arange(rows) / (concentration + np.arange(rows))
    error = np.sqrt((join_probabilities * (1 - join_probabilities)).sum() / counts.size)
    assert abs(counts.mean() - (1 - join_probabilities).sum()) < 4 * error


@pytest.mark.parametrize(("shift", "unit"), [(0, 1), (1e9, 1), (0, 1e-9), (0, 1e9)])
@pytest.mark.parametrize("order", [np.arange(7), np.argsort(REALS)], ids=["mixed", "sorted"])
def test_posterior_is_invariant_to_shift_units_and_order(shift, unit, order):
    transformed = gk.Mixture(
        "m", create_normal_family(shift, unit), observed=shift + unit * REALS[order]
    )
    labels = sample_labels(transformed)[..., np.argsort(order)]
    assert_exact(labels, gk.Mixture("m", create_normal_family(), observed=REALS))


def test_an_outlier_at_a_million_sds_is_a_singleton():
    mixture = gk.Mixture("m", create_normal_family(), observed=[*REALS, 1e6])
    labels = sample_labels(mixture, init={"m": np.zeros(8)})
    assert (labels[..., :-1] != labels[..., -1:]).all()
    assert_exact(labels, mixture)


def test_missing_rows_do_not_change_the_posterior():
    with_missing = gk.Mixture("m", create_normal_family(), observed=[np.nan, *REALS, None])
    assert_exact(
        sample_labels(with_missing), gk.Mixture("m", create_normal_family(), observed=REALS)
    )


@pytest.mark.slow
def test_a_beta_prior_of_tiny_parameters_and_no_trials():
    family, known = gk.BinomialBeta(a=1e-4, b=1e-4), {"trials": [3, 3, 0, 3, 3, 2]}
    mixture = gk.Mixture("m", family, observed=[0, 3, 0, 1, 3, 0], known=known)
    assert_exact(sample_labels(mixture), mixture)


@pytest.mark.slow
def test_a_dirichlet_prior_of_tiny_parameters():
    family = gk.CategoricalDirichlet(concentration=1e-4, categories=list("abc"))
    mixture = gk.Mixture("m", family, observed=list("aabcba"))
    assert_exact(sample_labels(mixture), mixture)


@pytest.mark.slow
def test_more_columns_than_rows_in_extreme_units():
    y = np.random.default_rng(0).normal(size=(5, 8))
    shift, unit = np.array([1e9, *[0] * 7]), np.array([1, 1e9, 1e-9, *[1] * 5])

    def create_mixture(shift, unit):
        family = gk.NormalInverseWishart(mean=shift, strength=2, df=12, scale=6 * unit**2)
        return gk.Mixture("m", family, observed=shift + unit * y)

    assert_exact(
        sample_labels(create_mixture(shift, unit)), create_mixture(np.zeros(8), np.ones(8))
    )
