"""Priors that `from_data` estimates."""

import numpy as np
import pandas as pd
import pytest

import gibbskit as gk
from gibbskit.families.cluster_scale import estimate_cluster_scale
from tests.mixtures.separated import generate_separated_clusters

FAITHFUL = gk.datasets.faithful().to_numpy()


def compute_split_log_odds(cls, y, order=slice(None)):
    family = cls.from_data(y[order])
    return family.log_marginal(y[:3]) + family.log_marginal(y[3:7]) - family.log_marginal(y[:7])


@pytest.mark.parametrize(("shift", "unit"), [(1e9, 1), (0, 1e-9), (0, 1e9), (-7, 0.3)])
@pytest.mark.parametrize(
    ("cls", "columns"),
    [(gk.NormalGamma, 1), (gk.NormalInverseWishart, [0, 1]), (gk.Product, [0, 1])],
)
def test_the_posterior_is_invariant_to_the_shift_and_units_of_a_column(cls, columns, shift, unit):
    transformed = FAITHFUL * [1, unit] + [0, shift]
    expected = compute_split_log_odds(cls, FAITHFUL[:, columns])
    reversed_order = slice(None, None, -1)
    assert compute_split_log_odds(cls, transformed[:, columns], reversed_order) == pytest.approx(
        expected, abs=1e-4
    )


def test_exponential_gamma_is_invariant_to_units():
    expected = compute_split_log_odds(gk.ExponentialGamma, FAITHFUL[:, 0])
    assert compute_split_log_odds(gk.ExponentialGamma, FAITHFUL[:, 0] * 1e9) == pytest.approx(
        expected
    )


def test_poisson_gamma_prior_mean_is_the_rate_per_exposure():
    family = gk.PoissonGamma.from_data([100, None, 300], known={"exposure": [10, 999, 30]})
    assert family.shape / family.rate == pytest.approx(10, rel=0.01)


def simulate_crossing_lines():
    rng = np.random.default_rng(0)
    x, line_index = rng.uniform(-5, 5, 200), np.arange(200) % 2
    return (
        np.where(line_index, x, 1 - 2 * x) + rng.normal(0, 0.3, 200),
        np.c_[np.ones(200), x],
        line_index,
    )


def test_regression_is_invariant_to_units_and_covariate_coding():
    def compute_log_odds(y, x):
        family = gk.LinearRegression.from_data(y, known={"covariates": x})
        spans = slice(3), slice(3, 7), slice(7)
        a, b, combined = (family.log_marginal(y[s], known={"covariates": x[s]}) for s in spans)
        return a + b - combined

    y, x, _ = simulate_crossing_lines()
    transformed = 1e9 * (y + x @ [50, 3]), x @ [[1, 2e-6], [0, 1e-9]]
    assert compute_log_odds(*transformed) == pytest.approx(compute_log_odds(y, x), abs=1e-4)


@pytest.mark.slow
def test_regression_finds_crossing_lines():
    y, x, line_index = simulate_crossing_lines()
    family = gk.LinearRegression.from_data(y, known={"covariates": x})
    mixture = gk.Mixture("m", family, observed=y, known={"covariates": x})
    labels = gk.Model(mixture).sample(rng=1).clusters(mixture).labels()
    assert pd.crosstab(np.asarray(labels), line_index).max().sum() > 0.9 * len(y)


@pytest.mark.parametrize(
    ("y", "x"),
    [([1, 3, 5], [[1, 0], [1, 1], [1, 2]]), ([2, None, 2], [1, 1, 1]), ([0.0], [[3.0]])],
    ids=["exact line", "constant", "one row"],
)
def test_regression_without_residuals_gets_a_proper_prior(y, x):
    family = gk.LinearRegression.from_data(y, known={"covariates": x})
    assert family.rate == 1
    assert np.isfinite(family.log_marginal(y, known={"covariates": x}))


@pytest.mark.parametrize(
    ("known", "message"),
    [
        (None, "covariates"),
        ({"covariate": [1, 2, 3]}, "Did you mean"),
        ({"covariates": [[1, 2], [2, 4], [3, 6]]}, "collinear"),
        ({"covariates": [[1, 0], [2, 0], [3, 0]]}, "collinear"),
        ({"covariates": [1, np.nan, 3]}, "row 1"),
    ],
)
def test_invalid_regression_covariates_raise(known, message):
    with pytest.raises((ValueError, TypeError), match=message):
        gk.LinearRegression.from_data([1, 2, 4], known=known)


@pytest.mark.parametrize(("columns", "clusters"), [(1, 30), (20, 3)])
def test_within_cluster_variance_is_estimated(columns, clusters):
    y, true_labels = generate_separated_clusters(1000, columns, clusters)
    residuals = y - pd.DataFrame(y).groupby(true_labels).transform("mean").to_numpy()
    within = estimate_cluster_scale(y, independent=False).within
    np.testing.assert_allclose(within.diagonal(), residuals.var(axis=0), rtol=0.2)


def test_a_single_separating_column_is_detected_despite_missing_values():
    rng = np.random.default_rng(0)
    y = rng.normal(size=(800, 5))
    y[:, 0] += 6 * np.repeat(np.arange(8), 100)
    y[:, 1:][rng.random((800, 4)) < 0.2] = np.nan
    np.testing.assert_allclose(estimate_cluster_scale(y, independent=True).within, 1, rtol=0.2)


def test_an_outlier_does_not_inflate_the_within_cluster_variance():
    family = gk.NormalGamma.from_data([*np.random.default_rng(0).normal(size=200), 1e6])
    assert family.rate / (family.shape - 1) == pytest.approx(1, rel=0.2)


@pytest.mark.parametrize(
    "y",
    [
        [[1.0, 2.0]],
        [[0.1, 5.0]] * 30,
        [[0.1, x] for x in range(30)],
        [[x, 2 * x] for x in range(3000)],
        [[0, 1], [np.nan, np.nan], [1, 0]],
        np.random.default_rng(0).normal(size=(3, 10)),
    ],
    ids=["one row", "all equal", "constant column", "collinear", "missing", "wide"],
)
@pytest.mark.parametrize("cls", [gk.NormalInverseWishart, gk.Product])
def test_degenerate_tables_get_a_proper_prior(cls, y):
    assert np.isfinite(cls.from_data(y).log_marginal(y[:5]))


def test_a_table_gets_a_family_for_each_column_type():
    frame = pd.DataFrame(
        {
            "integer": pd.array([1, None, 3], "Int64"),
            "flag": [True, None, False],
            "grade": pd.Categorical(["lo", "lo", None], ["lo", "hi"]),
            "visits": [0, 2, 1],
        }
    )
    counts = gk.PoissonGamma(shape=1, rate=1)
    parts = gk.Product.from_data(frame, families={"visits": counts}).parts()
    assert list(parts) == list(frame)
    assert (parts["integer"].mean, parts["visits"]) == (2, counts)
    assert (parts["flag"].categories, parts["grade"].categories) == ((False, True), ("lo", "hi"))


@pytest.mark.parametrize(
    ("cls", "y", "message"),
    [
        (gk.NormalGamma, [], "no rows"),
        (gk.NormalGamma, [1, np.inf], "row 1"),
        (gk.NormalInverseWishart, [[1, np.nan], [2, 3]], "Product"),
        (gk.Product, {"a": [1, 2], "b": [np.nan, np.nan]}, "'b' holds no values"),
        (gk.Product, {"a": [1.5, "n/a", 2]}, "'a' holds mixed"),
        (gk.Product, {"a": pd.to_datetime(["2020", "2021"])}, "'a' holds datetime"),
        (gk.Product, {"a": [1.5, np.inf]}, "column 'a'"),
    ],
)
def test_invalid_data_raises(cls, y, message):
    with pytest.raises(ValueError, match=message):
        cls.from_data(y)


@pytest.mark.parametrize("codes", [(0, 1), (1.0, 2.0), (False, True)])
def test_a_binary_column_is_categorical_for_every_coding(codes):
    table = pd.DataFrame({"flag": [*codes * 6, None], "size": np.arange(13)})
    family = gk.Product.from_data(table)
    assert family.parts()["flag"].support.categories == codes
    assert type(family.parts()["size"]) is gk.NormalGamma
    assert family.predictive().impute(table, rng=1).flag.isin(codes).all()


def test_a_third_value_after_a_long_binary_prefix_makes_a_column_numeric():
    prefix = [0.0, 1.0] * 1000
    parts = gk.Product.from_data({"late": [*prefix, 2.0], "binary": [*prefix, 1.0]}).parts()
    assert [type(part) for part in parts.values()] == [gk.NormalGamma, gk.CategoricalDirichlet]
