import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from gibbskit.sklearn import DirichletProcessMixture

pytestmark = pytest.mark.filterwarnings("ignore::gibbskit.ConvergenceWarning")

CENTRES, SIZES = np.array([[0, 0], [10, 0], [0, 12]]), [300, 200, 100]
COVARIANCE_TYPES = ["full", pytest.param("diag", marks=pytest.mark.slow)]


def build_estimator(**options):
    return DirichletProcessMixture(draws=50, warmup=50, chains=1, random_state=0, **options)


def generate_blobs(seed):
    return make_blobs(SIZES, centers=CENTRES, random_state=seed)


@parametrize_with_checks([build_estimator()])
def test_passes_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.slow
@parametrize_with_checks([build_estimator(covariance_type="diag")])
def test_passes_scikit_learns_checks_with_independent_columns(estimator, check):
    check(estimator)


@pytest.mark.parametrize("covariance_type", COVARIANCE_TYPES)
def test_recovers_the_clusters_and_their_density(covariance_type):
    (X, true_labels), (held_out, held_out_labels) = generate_blobs(0), generate_blobs(1)
    mixture = build_estimator(covariance_type=covariance_type).fit(X)
    np.testing.assert_array_equal(mixture.labels_, true_labels)
    np.testing.assert_array_equal(mixture.predict(held_out), held_out_labels)
    np.testing.assert_allclose(mixture.weights_, np.divide(SIZES, 600))
    np.testing.assert_allclose(mixture.means_, CENTRES, atol=0.4)
    densities = np.array([stats.multivariate_normal(c).pdf(held_out) for c in CENTRES])
    assert mixture.score(held_out) == pytest.approx(np.log(SIZES @ densities / 600).mean(), abs=0.1)

    rows, labels = mixture.sample(2000)
    assert np.bincount(labels) / 2000 == pytest.approx(mixture.weights_, abs=0.045)
    assert np.median(rows[labels == 2], axis=0) == pytest.approx(CENTRES[2], abs=0.5)


def test_outlier_probabilities_sum_to_one():
    probabilities = build_estimator().fit(generate_blobs(0)[0]).predict_proba([[1e9, 1e9], [5, 0]])
    assert probabilities.shape == (2, 3)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)


def test_works_in_a_pipeline_and_a_grid_search():
    X, true_labels = generate_blobs(0)
    grid = {"dirichletprocessmixture__concentration": [0.5, 500]}
    search = GridSearchCV(make_pipeline(StandardScaler(), build_estimator()), grid, cv=2).fit(X)
    assert search.best_estimator_[-1].concentration == 0.5
    assert adjusted_rand_score(true_labels, search.predict(X)) == 1


@pytest.mark.slow
def test_independent_columns_may_have_missing_values():
    X, true_labels = generate_blobs(0)
    X[np.flatnonzero(true_labels == 1)[:20], 1] = np.nan
    np.testing.assert_array_equal(
        build_estimator(covariance_type="diag").fit_predict(X), true_labels
    )


def test_an_unknown_covariance_type_raises():
    with pytest.raises(ValueError, match="full, diag"):
        build_estimator(covariance_type="tied").fit(generate_blobs(0)[0])


@pytest.mark.parametrize("covariance_type", COVARIANCE_TYPES)
def test_fitted_attributes_are_writable_arrays(covariance_type):
    mixture = build_estimator(covariance_type=covariance_type).fit(
        pd.DataFrame(generate_blobs(0)[0]).iloc[60:]
    )
    for attribute in mixture.labels_, mixture.weights_, mixture.means_:
        assert type(attribute) is np.ndarray
        assert attribute.flags.writeable
