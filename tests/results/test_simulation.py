import numpy as np
import pandas as pd
import pytest

import gibbskit as gk
from tests.monte_carlo import assert_mean

FRAME = pd.DataFrame({"one": 1.0, "x": [-1, 0, 1, 2]})
Y = np.array([0.2, 1.1, 2.3, 2.8])


@pytest.fixture(scope="module")
def fit():
    coef = gk.Normal("coef", mean=0, sd=3, size=2)
    line = gk.Deterministic("line", gk.Data("X", FRAME) @ coef)
    a = gk.Normal("a", mean=0, sd=1, index=["p", "q"])
    hidden = gk.Normal("hidden", mean=line, sd=2)
    return gk.Model(
        gk.Normal("y", mean=line, sd=0.5, observed=Y),
        gk.Normal("offset", mean=line + np.arange(4), sd=1),
        gk.Normal("above", mean=hidden, sd=1),
        gk.Poisson("n", rate=gk.exp(a[gk.Data("group", [*"pqq"])]), observed=[0, 9, None]),
    ).sample(rng=1)


def test_new_covariates_give_the_exact_predictive(fit):
    design, new = FRAME.to_numpy(), np.array([1, 5])
    covariance = np.linalg.inv(design.T @ design / 0.25 + np.eye(2) / 9)
    mean, variance = new @ covariance @ design.T @ Y / 0.25, new @ covariance @ new
    data = {"X": pd.DataFrame({"x": [5], "unused": "text", "one": 1})}
    for name, noise in ("line", 0), ("y", 0.25), ("above", 5):
        draws = fit.sample_predictive(name, data=data, rng=1)
        assert draws.shape == (4, 1000, 1)
        assert_mean(draws[..., 0], mean, sd=np.sqrt(variance + noise))


def test_fitted_data_labels_and_no_rows(fit):
    assert np.array_equal(fit.sample_predictive("line"), fit["line"])
    assert np.array_equal(fit.sample_predictive("y", rng=1), fit.sample_predictive("y", rng=1))
    assert fit.sample_predictive("y", data={"X": np.zeros((0, 2))}).shape == (4, 1000, 0)
    counts = fit.sample_predictive("n", data={"group": ["q", "p"]}, rng=1)
    assert counts.dtype == np.int64
    assert_mean(counts[..., 0] - np.exp(fit["a"][..., 1]), 0)


@pytest.mark.parametrize(
    ("name", "data", "error", "message"),
    [
        ("offset", {"X": np.ones((1, 2))}, ValueError, r"array of shape \(4,\) .* per fitted row"),
        ("y", {"X": np.ones((4, 3))}, ValueError, "Only the number of rows"),
        ("y", {"X": np.ones(2)}, ValueError, "Only the number of rows"),
        ("y", {"X": FRAME[["x"]]}, ValueError, "lacks the column 'one'"),
        ("y", {"X": [[1, np.nan]]}, ValueError, "missing value"),
        ("y", {"Z": FRAME}, ValueError, "no variable 'Z'"),
        ("y", {"coef": [1, 2]}, TypeError, "gibbskit.Data"),
        ("y", [FRAME], TypeError, "must map"),
        ("y", FRAME[["x"]], ValueError, "lacks the column 'one'"),
        ("n", FRAME, ValueError, "lacks 'group'"),
        ("coef", FRAME, ValueError, "replaces nothing"),
        ("n", {"group": ["r"]}, ValueError, "unknown label 'r'"),
    ],
)
def test_invalid_data_raises(fit, name, data, error, message):
    with pytest.raises(error, match=message):
        fit.sample_predictive(name, data=data)


def test_table_and_mapping_give_equal_draws(fit):
    table = FRAME.assign(group=[*"qpqp"], unused="text")[::-1]
    for name, data in ("y", {"X": FRAME[::-1]}), ("n", {"group": [*"pqpq"]}):
        expected = fit.sample_predictive(name, data=data, rng=1)
        assert np.array_equal(fit.sample_predictive(name, data=table, rng=1), expected)


def test_blocks_of_draws_are_independent_and_in_order(fit):
    data = {"X": np.tile([1.0, 5], (300, 1))}
    noise = fit.sample_predictive("y", data=data, rng=1) - fit["coef"] @ [[1], [5]]
    assert_mean(noise.reshape(4, -1), 0, sd=0.5)
    assert len(np.unique(noise[..., 0].round(12))) == 4000


def test_a_mixture_is_replicated_with_its_known_values():
    family, known = gk.PoissonGamma(shape=2, rate=0.5), {"exposure": [2, 10]}
    fit = gk.Model(gk.Mixture("y", family, observed=[7, None], known=known)).sample(rng=1)
    draws, rate = fit.sample_predictive("y", rng=1), (2 / 0.5 + 9 / 2.5) / 2
    assert_mean(draws[..., 0], 2 * rate)
    assert_mean(draws[..., 1], 10 * rate)


def test_scalars_are_broadcast_and_fitted_rows_are_not_paired_with_new_rows():
    old, slope = pd.Series([1.0, 2, 3], [*"abc"]), gk.Normal("slope", mean=0, sd=1)
    both = gk.Deterministic("both", slope * gk.Data("x", old) + gk.Data("z", old))
    mixed = gk.Deterministic("mixed", both * old)
    fit = gk.Model(gk.Normal("y", mean=mixed, sd=1, observed=old)).sample(rng=1)
    slopes = fit["slope"][..., None]
    assert fit.sample_predictive(both, data={"x": 2}) == pytest.approx(2 * slopes + old.to_numpy())
    drawn = fit.sample_predictive(both, data={"x": [4, 5], "z": 1})
    assert drawn == pytest.approx(slopes * [4, 5] + 1)
    assert fit.sample_predictive("y", data={"x": 2 * old}).shape == (4, 1000, 3)
    with pytest.raises(ValueError, match="indexes disagree"):
        fit.sample_predictive("y", data={"x": old[::-1]})
    with pytest.raises(ValueError, match="one value per fitted row"):
        fit.sample_predictive("y", data={"x": old[::-1], "z": old[::-1]})


@pytest.mark.slow
def test_replicated_table_columns_are_concatenated():
    table = pd.DataFrame({"u": [1.0] * 3, "v": 100.0, "n": 8})
    pair = gk.NormalInverseWishart(mean=[1, 100], strength=1, df=20, scale=17)
    family = gk.Product({("u", "v"): pair, "n": gk.PoissonGamma(shape=8, rate=1)})
    fit = gk.Model(gk.Mixture("t", family, observed=table)).sample(rng=1)
    draws = fit.sample_predictive("t", rng=1)
    assert draws.shape == (4, 1000, 3, 3)
    assert_mean(draws[..., 0].mean(axis=2), 1)
    assert_mean(draws[..., 1].mean(axis=2), 100)
    assert_mean(draws[..., 2].mean(axis=2), 8)
