"""Prediction at new rows and new groups in models of several dimensions."""

import attrs
import numpy as np
import pandas as pd
import pytest
from scipy import special

import gibbskit as gk
from tests.monte_carlo import assert_mean
from tests.results.synthetic_fits import build_fit_from_draws

RNG = np.random.default_rng(0)
SCALE = gk.Gamma("scale", shape=2, rate=1)
WEIGHTS = gk.Normal("weights", mean=0, sd=1, size=(2, 3))
FRAME = pd.DataFrame(RNG.normal(size=(4, 2)), columns=["u", "v"])
X, U = gk.Data("X", FRAME), gk.Data("u", FRAME[["u"]])
AGE, REGION = gk.Data("age", ["young", "old"] * 2), gk.Data("region", [*"nnss"])
COORDS = {"age": ["young", "old"], "region": [*"ns"]}
CELL = gk.Normal("cell", mean=0, sd=SCALE, coords=COORDS)


def build_fit(expression):
    """Synthetic draws from 1 to 9, so that a reused draw is distinguishable from a new one."""
    graph = gk.Model(gk.Deterministic("target", expression), SCALE, WEIGHTS).graph
    flat = np.random.default_rng(0).uniform(1, 9, (4, 500, graph.width))
    return attrs.evolve(build_fit_from_draws(flat), graph=graph)


@pytest.mark.parametrize("row_count", [0, 1, 3, 4, 6])
@pytest.mark.parametrize(
    "build",
    [
        lambda x, u, w, softmax: softmax(x @ w),
        lambda x, u, w, softmax: (x[:, :, None] * w).sum(axis=1),
        lambda x, u, w, softmax: u * w[0] + x[:, 1:],
        lambda x, u, w, softmax: np.stack([x @ w[:, 0], x[:, 0] * w[1, 1]], axis=1),
        lambda x, u, w, softmax: np.cumsum((w.T @ x.T).T, axis=1),
    ],
)
def test_matrix_expression_at_new_rows(build, row_count):
    fit = build_fit(build(X, U, WEIGHTS, gk.softmax))
    new = pd.DataFrame(RNG.normal(size=(row_count, 2)), columns=["v", "u"])
    x, weights = new[["u", "v"]].to_numpy(), fit[WEIGHTS][1, 2]
    expected = build(x, x[:, :1], weights, lambda a: special.softmax(a, axis=-1))
    np.testing.assert_allclose(fit.sample_predictive("target", data=new)[1, 2], expected)


def test_matrix_of_row_effects_is_resampled():
    fit = build_fit(X @ WEIGHTS + gk.Normal("noise", mean=0, sd=SCALE, size=(4, 3)))
    draws = fit.sample_predictive("target", data=0 * FRAME[:2], rng=1)
    assert draws.shape == (4, 500, 2, 3)
    assert_mean(draws[..., 1, 2] / fit[SCALE], 0, sd=1)


def test_categorical_rows_follow_their_own_probabilities():
    fit = build_fit(
        gk.Categorical("y", probabilities=gk.softmax(X @ WEIGHTS), observed=[0, 1, 2, 0])
    )
    draws = fit.sample_predictive("y", data={"X": [[0.5, -0.2]]}, rng=1)
    expected = special.softmax([0.5, -0.2] @ fit[WEIGHTS], axis=-1)
    assert_mean((draws[..., 0] == 2) - expected[..., 2], 0)


def test_new_groups_on_either_axis():
    fit = build_fit(CELL[AGE, REGION])
    new = pd.DataFrame({"age": ["old", "child", "old", "child", "child"], "region": [*"nneee"]})
    draws = np.moveaxis(fit.sample_predictive("target", data=new, rng=1), -1, 0)
    np.testing.assert_array_equal(draws[0], fit[CELL["old", "n"]])
    np.testing.assert_array_equal(draws[3], draws[4])
    for row in 1, 2, 3:
        assert_mean(draws[row] / fit[SCALE], 0, sd=1)
    assert_mean(draws[1] * draws[3] / fit[SCALE] ** 2, 0, sd=1)


def test_new_group_has_a_whole_row_of_non_centred_effects():
    z = gk.Normal("z", mean=0, sd=1, coords={"region": [*"ns"], "term": range(3)})
    fit = build_fit((WEIGHTS[0] + SCALE * z)[REGION])
    draws = fit.sample_predictive("target", data={"region": [*"se"]}, rng=1)
    np.testing.assert_array_equal(draws[..., 0, :], fit["target"][..., 2, :])
    assert_mean((draws[..., 1, 2] - fit[WEIGHTS[0, 2]]) / fit[SCALE], 0, sd=1)


def test_new_group_of_a_batch_of_simplexes():
    proportions = gk.Dirichlet("shares", concentration=SCALE * [1, 3], coords={"region": [*"ns"]})
    draws = build_fit(proportions[REGION]).sample_predictive(
        "target", data={"region": ["e"]}, rng=1
    )
    assert_mean(draws[..., 0, 1], 0.75)


def test_both_axes_of_a_table_are_replaced():
    fit = build_fit(CELL[AGE[:, None], gk.Data("columns", [*"nsn"])])
    draws = fit.sample_predictive("target", data={"age": ["old"], "columns": [*"ss"]})
    np.testing.assert_array_equal(draws[..., 0, 1], fit[CELL["old", "s"]])


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ((X - X.mean(axis=0)) @ WEIGHTS, "'X' cannot be replaced for new rows"),
        (X @ WEIGHTS + np.ones((4, 3)), "constant with one value per fitted row"),
        (X @ WEIGHTS + np.ones((4, 1)), "constant with one value per fitted row"),
        (X[:, 0] + WEIGHTS.reshape(-1)[:4], "one entry per fitted row"),
    ],
)
def test_value_that_belongs_to_the_fitted_rows_raises(expression, message):
    with pytest.raises(ValueError, match=message):
        build_fit(expression).sample_predictive("target", data=FRAME)
