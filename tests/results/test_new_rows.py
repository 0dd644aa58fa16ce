"""New rows inherit nothing from the fitted rows by position."""

import attrs
import numpy as np
import pandas as pd
import pytest

import gibbskit as gk
from tests.monte_carlo import assert_mean
from tests.results.synthetic_fits import build_fit_from_draws

FRAME = pd.DataFrame({"x": [1.0, 2, 3], "w": [4, np.nan, 6], "treated": [0, 1, 0]})
X, SCALE = gk.Data("x", FRAME.x), gk.Gamma("scale", shape=2, rate=1)
W = gk.Normal("w", mean=-5, sd=SCALE, observed=FRAME.w)
NOISE = gk.Normal("noise", mean=0, sd=1, size=3)


def make_fit(expression):
    """Synthetic draws from 1 to 9, so that a reused draw is distinguishable from a new one."""
    graph = gk.Model(gk.Deterministic("target", expression), SCALE).graph
    flat = np.random.default_rng(0).uniform(1, 9, (4, 1000, graph.width))
    return attrs.evolve(build_fit_from_draws(flat), graph=graph)


def predict(fit, data):
    return fit.sample_predictive("target", data=data, rng=1)


@pytest.mark.parametrize("row_count", [1, 3, 5])
@pytest.mark.parametrize("container", [pd.DataFrame, dict])
@pytest.mark.parametrize(
    "effect", [SCALE * NOISE, gk.Normal("effect", mean=0, sd=SCALE, index=[*"abc"])]
)
def test_row_effects_are_resampled(effect, container, row_count):
    fit = make_fit(X + effect)
    draws = predict(fit, container({"x": np.full(row_count, 7)}))
    assert draws.shape == (4, 1000, row_count)
    assert_mean((draws[..., -1] - 7) / fit[SCALE], 0, sd=1)


def test_partial_mapping_modifies_the_fitted_rows():
    fit = make_fit(X + W + NOISE * FRAME.treated)
    for x in 200, [7, 8, 9]:
        expected = x + fit[W + NOISE * FRAME.treated]
        np.testing.assert_allclose(predict(fit, {"x": x}), expected)


@pytest.mark.parametrize("covariate", [W, gk.Normal("w", mean=-5, sd=SCALE, observed=[4, 5, 6])])
def test_modelled_covariate_is_replaced_and_missing_cells_are_drawn(covariate):
    fit = make_fit(X + covariate)
    assert (predict(fit, {"w": 10}) == [11, 12, 13]).all()
    assert (predict(fit, FRAME.assign(w=10)) == [11, 12, 13]).all()
    draws = predict(fit, pd.DataFrame({"x": [0, 0], "w": [3, None]}))
    assert (draws[..., 0] == 3).all()
    assert_mean((draws[..., 1] + 5) / fit[SCALE], 0, sd=1)
    with pytest.raises(ValueError, match="lacks 'w'"):
        predict(fit, FRAME[["x"]])
    with pytest.raises(ValueError, match="lacks 'w'"):
        predict(fit, {"x": [1, 2]})


def test_mediator_is_simulated_unless_given():
    fit = make_fit(gk.Normal("w", mean=10 * X, sd=1, observed=FRAME.w))
    assert_mean(predict(fit, FRAME[["x"]])[..., 0], 10, sd=1)
    assert (predict(fit, pd.DataFrame({"w": [3]})) == 3).all()


def test_categorical_covariate_is_replaced_by_label():
    proportions = gk.Dirichlet("shares", concentration=1, index=["a", "b"])
    kind = gk.Categorical("kind", probabilities=proportions, observed=["a", "b", "a"])
    level = gk.Normal("level", mean=0, sd=1, index=["a", "b"])
    fit = make_fit(level[kind])
    np.testing.assert_array_equal(predict(fit, {"kind": ["b"]})[..., 0], fit[level["b"]])


@pytest.mark.parametrize("data", [FRAME, FRAME[:2], {"x": [7, 8, 9]}])
@pytest.mark.parametrize(
    ("term", "message"),
    [
        (SCALE * np.arange(3), r"array of shape \(3,\) in \(scale \*"),
        (SCALE * FRAME.treated, "column 'treated'"),
        (NOISE[FRAME.treated], "column 'treated'"),
        (NOISE[[0, 0, 1]], r"in noise\[...\]"),
        (np.eye(3) @ NOISE, r"array of shape \(3, 3\)"),
        (gk.Normal("effect", mean=0, sd=[1, 2, 3]), "sd of Normal 'effect'"),
        (gk.Dirichlet("shares", concentration=1, size=3), "'shares' is one joint vector"),
        (NOISE - NOISE[0], "'noise' cannot be drawn"),
    ],
)
def test_irreplaceable_per_row_value_raises(term, message, data):
    with pytest.raises(ValueError, match=message):
        predict(make_fit(X + term), data)


def test_covariate_that_informs_a_fresh_effect_raises():
    proxy = gk.Normal("w", mean=NOISE, sd=1, observed=FRAME.w)
    with pytest.raises(ValueError, match="'w' depends on 'noise'"):
        predict(make_fit(proxy + NOISE), FRAME)


def test_fitted_model_uses_a_covariate_that_had_missing_values():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 2)), columns=["x", "w"])
    x = gk.Normal("x", mean=0, sd=1, observed=frame.x.where(frame.index != 3))
    b, c = (gk.Normal(name, mean=0, sd=50) for name in "bc")
    mean = b * x + c * gk.Data("w", frame.w)
    fit = gk.Model(gk.Normal("y", mean=mean, sd=0.2, observed=5 * frame.x + frame.w)).sample(rng=1)
    draws = fit.sample_predictive("y", data=frame.assign(x=10.0, w=0.0), rng=1)
    assert draws.mean() == pytest.approx(50, abs=1)


@pytest.mark.slow
def test_intervals_for_new_rows_with_row_effects_cover():
    rng = np.random.default_rng(0)
    train, test = (pd.DataFrame({"x": rng.normal(size=100)}) for _ in range(2))
    y_train, y_test = (
        rng.poisson(rng.gamma(1, 1, 100) * np.exp(3 + 0.5 * frame.x)) for frame in (train, test)
    )
    a, b = (gk.Normal(name, mean=0, sd=50) for name in "ab")
    rate = gk.Gamma("noise", shape=1, rate=1, size=100) * gk.exp(a + b * gk.Data("x", train.x))
    fit = gk.Model(gk.Poisson("y", rate=rate, observed=y_train)).sample(rng=1)
    draws = fit.sample_predictive("y", data=test, rng=1)
    low, high = np.quantile(draws, [0.025, 0.975], axis=(0, 1))
    assert ((low <= y_test) & (y_test <= high)).mean() > 0.88


@pytest.mark.slow
def test_latent_mixture_is_resampled():
    effect = gk.Mixture("effect", gk.NormalKnownVariance(mean=0, sd=5, noise_sd=0.5), size=2)
    y = gk.Normal("y", mean=effect + gk.Data("x", [0, 0]), sd=1, observed=[-6, 6])
    draws = gk.Model(y).sample(rng=1).sample_predictive(y, data={"x": [0, 0]}, rng=1)
    assert_mean(draws[..., 0], 0)
    assert_mean(draws[..., 1], 0)
