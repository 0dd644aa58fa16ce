"""Hyperparameters whose clusters' parameters round to a boundary, against exact posteriors.

Each reference enumerates all partitions, and integrates the hyperparameter on a grid.
"""

import attrs
import numpy as np
import pytest
from scipy import stats
from scipy.special import betaln, gammaln, logsumexp, softmax

import gibbskit as gk
from gibbskit import densities
from gibbskit.mixtures import collapsing
from tests.mixtures.exact import each_kernel, sample, slow
from tests.monte_carlo import assert_mean
from tests.results.clustering.partitions import list_all_partitions

LOG_MEAN, LOG_SD = -6, 2
LOG_GRID = np.linspace(LOG_MEAN - 7 * LOG_SD, LOG_MEAN + 7 * LOG_SD, 401)
COUNTS = np.array([0, 0, 0, 0, 0, 3.0])


def create_hyperparameter():
    return gk.exp(gk.Normal("log_a", mean=LOG_MEAN, sd=LOG_SD))


def assert_exact_posterior(fit, y, compute_log_evidence):
    """`compute_log_evidence(a, rows)` is that of one cluster, under a concentration of 1."""
    partitions, a = list_all_partitions(len(y)), np.exp(LOG_GRID)
    log_joint = stats.norm.logpdf(LOG_GRID, LOG_MEAN, LOG_SD) + [
        sum(
            gammaln((z == k).sum()) + compute_log_evidence(a, y[z == k]) for k in range(z.max() + 1)
        )
        for z in partitions
    ]
    weights = softmax(logsumexp(log_joint, axis=0))
    mean = weights @ LOG_GRID
    assert_mean(fit["log_a"], mean, sd=np.sqrt(weights @ (LOG_GRID - mean) ** 2))
    cluster_count = softmax(logsumexp(log_joint, axis=1)) @ (partitions.max(axis=1) + 1)
    assert_mean(fit.clusters("m").n_clusters(), cluster_count)


def compute_poisson_evidence(a, y):
    return gammaln(a + y.sum()) - gammaln(a) - (a + y.sum()) * np.log(1 + len(y))


def sample_counts(family=gk.PoissonGamma, kernels=()):
    mixture = gk.Mixture("m", family(shape=create_hyperparameter(), rate=1), observed=COUNTS)
    return sample(mixture, kernels)


@each_kernel
def test_gamma_shape_with_mostly_zero_counts(kernel):
    assert_exact_posterior(sample_counts(kernels=[kernel]), COUNTS, compute_poisson_evidence)


@pytest.mark.filterwarnings("ignore::gibbskit.ConvergenceWarning")
def test_conditioning_on_clamped_parameters_fails_the_comparison(monkeypatch):
    monkeypatch.setattr(collapsing, "find_collapsible_mixtures", lambda graph, targets: [])
    with pytest.raises(AssertionError):
        assert_exact_posterior(sample_counts(), COUNTS, compute_poisson_evidence)


@attrs.frozen(kw_only=True)
class ScaledPoisson(gk.ConjugateFamily):
    """A plugin without optional methods. Its likelihood reads a constant field via a helper."""

    shape: float = gk.hyperparameter(gk.support.POSITIVE)
    rate: float = gk.hyperparameter(gk.support.POSITIVE)
    unit: float = 1.0

    support = gk.support.COUNT

    def get_exposure(self):
        return self.unit

    def statistics(self, y):
        return gk.named(events=y, exposure=self.get_exposure())

    def updated(self, stats):
        return attrs.evolve(self, shape=self.shape + stats.events, rate=self.rate + stats.exposure)

    def log_normalizer(self):
        return densities.gamma_normalizer(self.shape, self.rate)

    def log_prior(self, theta):
        return densities.gamma(theta.rate, self.shape, self.rate)

    def log_likelihood(self, theta, y):
        return densities.poisson(y, theta.rate * self.get_exposure())

    def sample_parameters(self, rng):
        return gk.named(rate=densities.sample_gamma(rng, self.shape, self.rate))

    def sample_data(self, theta, rng):
        return rng.poisson(theta.rate * self.get_exposure())


@slow
def test_plugin_family():
    assert_exact_posterior(sample_counts(ScaledPoisson), COUNTS, compute_poisson_evidence)


@slow
def test_beta_with_all_successes_or_failures():
    def compute_log_evidence(a, y):
        return betaln(a + y.sum(), a + (4 - y).sum()) - betaln(a, a)

    a, y = create_hyperparameter(), np.array([4, 4, 4, 4, 0, 0.0])
    mixture = gk.Mixture("m", gk.BinomialBeta(a=a, b=a), observed=y, known={"trials": 4})
    assert_exact_posterior(sample(mixture), y, compute_log_evidence)


@slow
@pytest.mark.parametrize("is_vector", [False, True])
def test_dirichlet_with_unused_categories(is_vector):
    def compute_log_evidence(a, y):
        label_terms = gammaln(a + y.sum(axis=0)[:, None]) - gammaln(a)
        return label_terms.sum(axis=0) + gammaln(3 * a) - gammaln(3 * a + len(y))

    labels = np.array([0, 0, 0, 1, 1, 0])
    rows, family_type = (
        np.eye(3)[labels],
        gk.MultinomialDirichlet if is_vector else gk.CategoricalDirichlet,
    )
    family = family_type(concentration=create_hyperparameter() * np.ones(3))
    fit = sample(gk.Mixture("m", family, observed=rows if is_vector else labels))
    assert_exact_posterior(fit, rows, compute_log_evidence)


@slow
def test_normal_shape_in_a_table_with_empty_cells():
    def compute_log_evidence(a, rows):
        y = rows[~np.isnan(rows)]
        squares = y @ y - y.sum() ** 2 / (1 + len(y))
        shape = a + len(y) / 2
        normal = gammaln(shape) - gammaln(a) - shape * np.log(1 + squares / 2)
        return normal - np.log(1 + len(y)) / 2 - np.log(1 + len(rows))

    y = np.array([0.5, np.nan, np.nan, -3, np.nan, np.nan])
    normal = gk.NormalGamma(mean=0, strength=1, shape=create_hyperparameter(), rate=1)
    family = gk.Product({"y": normal, "zero": gk.PoissonGamma(shape=1, rate=1)})
    fit = sample(gk.Mixture("m", family, observed={"y": y, "zero": np.zeros(6)}))
    assert_exact_posterior(fit, y, compute_log_evidence)


@pytest.mark.parametrize(
    ("family", "y", "expected"),
    [
        (gk.PoissonGamma(shape=2e18, rate=1e18), 3, 3 * np.log(2) - 2),
        (gk.ExponentialGamma(shape=2e18, rate=1e18), 3, np.log(2) - 6),
        (gk.NormalKnownMean(shape=4e18, rate=1e18, known_mean=0), 3, np.log(2) - 18),
        (gk.NormalGamma(shape=4e18, rate=1e18, mean=0, strength=1e18), 3, np.log(2) - 18),
        (gk.BinomialBeta(a=1e18, b=3e18), 1, np.log(0.25)),
        (gk.CategoricalDirichlet(concentration=[1e18, 3e18]), 1, np.log(0.75)),
    ],
)
def test_evidence_under_a_concentrated_prior_is_the_log_kernel(family, y, expected):
    statistics = family.statistics(y, *family.known_defaults().values())
    assert family.log_evidence(statistics) == pytest.approx(expected)
