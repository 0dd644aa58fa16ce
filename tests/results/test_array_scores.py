"""`loo` has one score for each batch row, which equals the exact leave-one-out density."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

import gibbskit as gk
from tests.monte_carlo import assert_mean

pytestmark = pytest.mark.filterwarnings("ignore::gibbskit.ConvergenceWarning")
RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    RNG.normal(size=(8, 3)), pd.RangeIndex(8, name="person"), pd.Index(list("abc"), name="item")
).mask(np.eye(8, 3, dtype=bool))
COMPOSITIONS = np.array([[0.2, 0.3, 0.5], [0.1, 0.1, 0.8], [np.nan] * 3, [0.4, 0.3, 0.3]])


def sample_table_model(observed, items=slice(None)):
    mean = gk.Normal("mean", mean=0, sd=1, index=TABLE.columns)
    return gk.Model(gk.Normal("y", mean=mean[items], sd=1, observed=observed)).sample(rng=1)


def test_matrix_and_long_forms_have_equal_scores():
    long = TABLE.stack().dropna()
    by_item = long.swaplevel().sort_index()
    fits = {
        "matrix": sample_table_model(TABLE),
        "unlabelled": sample_table_model(long.to_numpy(), long.reset_index().item.to_numpy()),
        "by item": sample_table_model(by_item, by_item.reset_index().item.to_numpy()),
    }
    scores = fits["matrix"].loo().pointwise.elpd
    assert scores.index.equals(long.index)
    others = TABLE.c.drop(0).dropna()
    precision = 1 + len(others)
    exact = stats.norm.logpdf(TABLE.c[0], others.sum() / precision, np.sqrt(1 + 1 / precision))
    assert scores[0, "c"] == pytest.approx(exact, abs=0.03)
    # Only the matrix imputes cells, so its draws differ. The two long forms have the same draws.
    differences = scores.to_numpy() - fits["unlabelled"].loo().pointwise.elpd.to_numpy()
    expected = abs(differences.sum()), np.sqrt(len(differences)) * differences.std()
    for name in "unlabelled", "by item":
        table = gk.compare({key: fits[key] for key in ("matrix", name)})
        actual = table[["difference", "difference_se"]].abs().iloc[1]
        np.testing.assert_allclose(actual, expected, atol=1e-8)
    unpaired = sample_table_model(by_item.to_numpy(), by_item.reset_index().item.to_numpy())
    with pytest.raises(ValueError, match="orders that their labels do not relate"):
        gk.compare({"matrix": fits["matrix"], "unpaired": unpaired})


@pytest.mark.slow
def test_latent_under_a_transposed_threshold_is_integrated_out():
    y, thresholds = np.array([[0, 1, 1], [1, 0, 1]]), np.array([[-1, 0.3], [0.5, 2], [1, 1.5]])
    u = gk.Normal("u", mean=0, sd=1, size=(3, 2))
    is_inside = (u > thresholds) & (u < thresholds + 0.05)
    probability = gk.where(is_inside, 0.9, 0.01).T
    result = (
        gk.Model(gk.Bernoulli("y", probability=probability, observed=y)).sample(50, rng=1).loo()
    )
    exact = 0.01 + 0.89 * (stats.norm.cdf(thresholds + 0.05) - stats.norm.cdf(thresholds)).T
    expected = stats.bernoulli.logpmf(y, exact).ravel()
    np.testing.assert_allclose(result.pointwise.elpd, expected, atol=3e-3)


def test_broadcast_threshold_of_a_person_with_one_response():
    u = gk.Normal("u", mean=0, sd=1, size=2)
    probability = gk.where(u > np.array([0.5, 1]), 0.9, 0.2)[:, None]
    y = gk.Bernoulli("y", probability=probability, observed=[[None, None, 1], [None, 1, None]])
    scores = gk.Model(y).sample(50, rng=1).loo().pointwise.elpd
    np.testing.assert_allclose(scores, np.log(0.2 + 0.7 * stats.norm.sf([0.5, 1])), atol=3e-3)


def test_latent_class_of_a_categorical_row_is_summed_out():
    table, y = np.array([[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]]), np.array([[0, 2], [1, 2]])
    state = gk.Categorical("state", probabilities=[0.4, 0.6], size=(2, 2))
    answer = gk.Categorical("y", probabilities=gk.Data("table", table)[state], observed=y)
    scores = gk.Model(answer).sample(50, rng=1).loo().pointwise.elpd
    np.testing.assert_allclose(scores, np.log([0.4, 0.6] @ table)[y.ravel()])


def test_latent_in_a_softmax_row_is_integrated_out():
    u, weights = gk.Normal("u", mean=1, sd=2, size=3), np.array([0.0, 1, -1])
    y = gk.Categorical("y", probabilities=gk.softmax(u[:, None] * weights), observed=[0, 1, 2])
    exact = integrate.quad_vec(
        lambda x: special.softmax(x * weights) * stats.norm.pdf(x, 1, 2), -30, 30
    )[0]
    scores = gk.Model(y).sample(50, rng=1).loo().pointwise.elpd
    np.testing.assert_allclose(scores, np.log(exact), atol=3e-3)


def compute_dirichlet_densities(grid):
    """By observed composition and precision in `grid`."""
    rows = COMPOSITIONS[[0, 1, 3], None]
    alpha = grid[:, None] * [1, 1, 2]
    log_norm = special.gammaln(alpha.sum(axis=1)) - special.gammaln(alpha).sum(axis=1)
    return np.exp(log_norm + ((alpha - 1) * np.log(rows)).sum(axis=-1))


@pytest.mark.parametrize("is_per_row", [pytest.param(False, marks=pytest.mark.slow), True])
def test_batch_of_observed_vectors(is_per_row):
    precision = gk.Gamma("precision", shape=9, rate=3, size=(4, 1) if is_per_row else None)
    y = gk.Dirichlet("y", concentration=precision * np.array([1, 1, 2]), observed=COMPOSITIONS)
    fit, grid = gk.Model(y).sample(rng=1), np.linspace(0.01, 20, 4000)
    densities = compute_dirichlet_densities(grid)
    weights = stats.gamma.pdf(grid, 9, scale=1 / 3) * np.ones((3, 1))
    if not is_per_row:
        weights *= densities.prod(axis=0) / densities
    exact = np.log((weights * densities).sum(axis=1) / weights.sum(axis=1))
    scores = fit.loo().pointwise
    assert list(scores.index) == [0, 1, 3]
    np.testing.assert_allclose(scores.elpd, exact, atol=3e-3 if is_per_row else 0.03)
    tree = fit.to_datatree(log_likelihood=True)
    assert tree.log_likelihood.y.shape[2:] == (3,)
    assert tree.posterior.y_imputed.shape[2:] == (1, 3)
    np.testing.assert_array_equal(tree.observed_data.y, COMPOSITIONS[[0, 1, 3]])


def test_latent_vector_of_one_row_is_unreliable():
    p = gk.Dirichlet("p", concentration=np.full(3, 2.0), size=3)
    y = gk.Categorical("y", probabilities=p[np.array([0, 1, 1, 1, 1, 1])], observed=[0, 1, 2] * 2)
    with pytest.warns(UserWarning, match=r"1 of 6 rows are unreliable, such as y\[0\]"):
        scores = gk.Model(y).sample(rng=1).loo().pointwise.elpd
    assert scores[3] == pytest.approx(np.log(2 / 10), abs=0.05)


@pytest.mark.slow
def test_hidden_mass_of_a_column_bound_is_detected():
    y = np.column_stack([np.r_[np.linspace(0.1, 1, 19), 5], np.linspace(0.05, 1, 20)])
    high = gk.Uniform("high", low=0, high=10, size=2)
    with pytest.warns(UserWarning, match=r"such as y\[19, 0\]"):
        scores = (
            gk.Model(gk.Uniform("y", low=0, high=high, observed=y)).sample(rng=1).loo().pointwise
        )
    assert scores.elpd[19, 0] < -20
    assert scores.reliable[:30].all()


def test_replicates_of_vectors_whose_latents_enter_a_covariate():
    precision = gk.Gamma("precision", shape=9, rate=3, size=4)
    covariate = gk.Normal("x", mean=precision, sd=1, observed=[2.0, 3, 4, 3])
    concentration = (precision + covariate)[:, None] * np.array([1, 1, 2])
    y = gk.Dirichlet("y", concentration=concentration, observed=COMPOSITIONS)
    replicates = gk.Model(y).sample(rng=1).sample_predictive(y, rng=2)
    assert replicates.shape == (4, 1000, 4, 3)
    assert_mean(replicates[..., 0, 2], 0.5)
