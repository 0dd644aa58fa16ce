"""Tables with omitted columns, and the marginal predictive of one column."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gibbskit as gk
from tests.monte_carlo import assert_mean

COUNTS = gk.PoissonGamma(shape=2, rate=0.3)
CATEGORICAL = gk.CategoricalDirichlet(concentration=0.5, categories=["a", "b"])
TABLE = pd.DataFrame(
    {"n": [1, 0, 15, None], "kind": ["a", "a", None, "b"], "m": [9, 12, 0, 1]}, index=[*"wxyz"]
)


@pytest.fixture(scope="module")
def fit():
    family = gk.Product({"n": COUNTS, "kind": CATEGORICAL, "m": COUNTS})
    return gk.Model(gk.Mixture("t", family, observed=TABLE)).chain(rng=1).take(8).collect()


@pytest.mark.slow
def test_omitted_column_is_treated_as_missing(fit):
    predictive, clusters = fit.predictive("t"), fit.clusters("t")
    omitted, missing = TABLE[["m", "n"]], TABLE.assign(kind=None)
    assert np.array_equal(predictive.log_density(omitted), predictive.log_density(missing))
    assert predictive.density({"n": 1, "m": 9}) == predictive.density(missing)[0]
    assert clusters.assign(omitted).equals(clusters.assign(missing))
    assert predictive.impute(omitted, rng=1).equals(
        predictive.impute(missing, rng=1)[["m", "n", "kind"]]
    )
    assert list(omitted.columns) == ["m", "n"]


@pytest.mark.slow
def test_misspelt_column_raises(fit):
    predictive = fit.predictive("t")
    for call in predictive.log_density, predictive.impute, fit.clusters("t").assign:
        with pytest.raises(ValueError, match="lacks 'kind', but has 'Kind'"):
            call(TABLE.rename(columns={"kind": "Kind"}))
    with pytest.raises(ValueError, match="Did you mean 'kind'"):
        predictive.column("knd")
    with pytest.raises(TypeError, match="not a Product"):
        predictive.column("n").column("n")


def test_matrix_with_omitted_column_raises():
    with pytest.raises(ValueError, match="has no column 1"):
        gk.Product({0: COUNTS, 1: COUNTS}).predictive().density(np.ones((3, 1)))


@pytest.mark.slow
@pytest.mark.parametrize("per_draw", [False, True])
@pytest.mark.parametrize(("name", "x"), [("n", [0, 14]), ("kind", ["b", "a"]), ("m", [0, 14])])
def test_column_predictive_equals_marginal(fit, name, x, per_draw):
    expected = fit.predictive("t").density(pd.DataFrame({name: x}), per_draw=per_draw)
    assert fit.predictive("t").column(name).density(x, per_draw=per_draw) == pytest.approx(expected)


def test_columns_have_their_own_known_values_and_parameters():
    family = gk.Product({"n": COUNTS, "m": COUNTS})
    predictive = family.predictive(known={"exposure": {"n": 1, "m": 3}})
    n, m = predictive.column("n"), predictive.column("m")
    assert m.cdf([2, 20]) == pytest.approx(stats.nbinom(2, 0.3 / 3.3).cdf([2, 20]))
    assert n.mean() == pytest.approx(2 / 0.3)
    residuals = [column.cdf(5, per_draw=True) - column.cdf(5) for column in (n, m)]
    assert_mean(residuals[0] * residuals[1], 0)


def test_column_group_requires_full_key():
    pair_family = gk.NormalInverseWishart(mean=[1, -1], strength=0.5, df=8, scale=np.eye(2))
    predictive = gk.Product({"n": COUNTS, ("a", "b"): pair_family}).predictive()
    assert predictive.column(("a", "b")).density([0, 0]) == pair_family.predictive().density([0, 0])
    with pytest.raises(ValueError, match="in a group"):
        predictive.column("a")
