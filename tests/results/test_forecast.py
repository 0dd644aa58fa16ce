"""Forecasts against exact predictive moments, and the other results of time series."""

import itertools
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gibbskit as gk
from gibbskit.support import COUNT, POSITIVE, REAL
from tests.monte_carlo import assert_mean
from tests.results.synthetic_fits import build_fit

SHAPE = (4, 300)
PATH, X = np.array([0.5, -1.0, 0.0, 2.0]), np.array([1.0, 0.0, 3.0, -1.0])
DATES = pd.date_range("2020-01-01", periods=4, freq="MS", name="month")


def fix_values(*nodes, shape=SHAPE, **values):
    """A fit in which each unknown has one value."""
    draws = {name: np.broadcast_to(np.ravel(x), (*shape, np.size(x))) for name, x in values.items()}
    return build_fit(gk.Model(*nodes), draws)


def build_walk(name="level", **keywords):
    return gk.GaussianRandomWalk(name, sd=2, initial_sd=1, **keywords or {"size": 4})


def build_scalar(name):
    return gk.Normal(name, mean=0, sd=1)


def test_outcome_of_a_level_with_covariates_seasons_and_row_effects():
    season = gk.Normal("season", mean=0, sd=1, index=["summer", "winter"])
    mean = build_walk(index=DATES) + gk.Normal("shock", mean=0, sd=3, size=4)
    mean += gk.Data("covariates", pd.DataFrame({"u": X, "v": PATH}, DATES)) @ gk.Normal(
        "beta", mean=0, sd=1, size=2
    )
    mean += season[gk.Data("half", ["summer", "winter"] * 2)]
    y = gk.Normal("y", mean=mean, sd=1, observed=pd.Series(X, DATES))
    fit = fix_values(y, level=PATH, shock=[9] * 4, beta=[1, 10], season=[100, 200])
    future = pd.DataFrame({"v": [0, 1, 2], "u": 5, "half": ["winter", "winter", "summer"]})
    draws = fit.forecast("y", steps=3, data=future, rng=1)
    assert draws.shape == (*SHAPE, 3)
    for step, expected in enumerate([207, 217, 127]):
        assert_mean(draws[..., step], expected, sd=np.sqrt(4 * (step + 1) + 10))
    assert_mean(draws[..., 1] - draws[..., 0], 10, sd=np.sqrt(4 + 20))
    np.testing.assert_equal(fit.forecast(y, steps=3, data=future, rng=1), draws)
    assert fit.forecast(y, steps=1, data=future[:1]).shape == (*SHAPE, 1)


def test_every_use_of_a_series_has_the_same_future():
    level = build_walk()
    fit = fix_values(level, level=PATH)
    assert not fit.forecast(gk.Deterministic("copy", level) - level, steps=4, rng=1).any()
    assert_mean(fit.forecast(gk.exp(level / 4), steps=2, rng=1)[..., 1], np.exp(0.5 + 0.25))


def test_each_draw_continues_its_own_history():
    level = gk.GaussianRandomWalk("level", sd=1e-9, initial_sd=1, order=2, size=4)
    paths = np.random.default_rng(0).normal(size=(2, 3, 4))
    expected = paths[..., -1:] + np.diff(paths)[..., -1:] * [1, 2]
    draws = build_fit(gk.Model(level), {"level": paths}).forecast(level, steps=2, rng=1)
    assert draws == pytest.approx(expected, abs=1e-6)


def test_observed_autoregression_continues_from_its_imputed_last_value():
    y = gk.Autoregressive(
        "y", mean=build_scalar("mu"), coefficients=[0.5], sd=1, observed=[0, 1, 2, np.nan]
    )
    draws = fix_values(y, mu=1, y=9).forecast(y, steps=2, rng=1)
    assert_mean(draws[..., 0], 5, sd=1)
    assert_mean(draws[..., 1], 3, sd=np.sqrt(1.25))


def test_autoregression_about_a_mean_that_varies_over_time():
    mean = build_scalar("beta") * gk.Data("x", X) + build_walk()
    mean += gk.Normal("shock", mean=0, sd=1, size=4)
    y = gk.Autoregressive("y", mean=mean, coefficients=[0.5], sd=1, observed=[0, 0, 0, 12])
    fit = fix_values(y, beta=3, level=PATH, shock=[0, 0, 0, 5])
    draws = fit.forecast(y, steps=2, data={"x": [10, 20]}, rng=1)
    assert_mean(draws[..., 0], 32 + 8 / 2, sd=np.sqrt(4 + 1 + 1))
    assert_mean(draws[..., 1], 62 + 8 / 4, sd=np.sqrt(8 + 1 + 1.25))
    with pytest.raises(ValueError, match="data lacks 'x'"):
        fit.forecast(y, steps=2)
    with pytest.raises(ValueError, match=r"'x' cannot be replaced\. Use forecast"):
        fit.sample_predictive(y, data={"x": PATH})


@pytest.mark.parametrize("steps", [1, 2, 4])
def test_several_series_with_covariates_by_series_and_time(steps):
    level = build_walk(coords={"shop": ["north", "south"], "month": DATES})
    mean = level + gk.Data("price", np.zeros((2, 4))) + gk.Data("x", X)
    y = gk.Normal("y", mean=mean, sd=1, observed=np.zeros((2, 4)))
    fit = fix_values(y, level=[PATH, X])
    data = {"price": np.outer([10, 20], np.arange(steps) + 1), "x": 100}
    draws = fit.forecast(y, steps=steps, data=data, rng=1)
    assert draws.shape == (*SHAPE, 2, steps)
    assert_mean(draws[..., 1, -1], 99 + 20 * steps, sd=np.sqrt(1 + 4 * steps))
    assert_mean(draws[..., 0, 0] - draws[..., 1, 0], -7, sd=np.sqrt(10))
    assert fit.forecast(level["south"], steps=steps).shape == (*SHAPE, steps)
    assert fit.forecast(level.T, steps=steps).shape == (*SHAPE, steps, 2)
    assert fit.forecast(level.sum(axis=0), steps=steps).shape == (*SHAPE, steps)


def test_observed_series_as_a_covariate_is_continued_or_given():
    x = build_walk("x", observed=PATH)
    y = gk.Normal("y", mean=build_scalar("beta") * x, sd=1, observed=X)
    fit = fix_values(y, beta=2)
    assert_mean(fit.forecast(y, steps=1, rng=1)[..., 0], 4, sd=np.sqrt(17))
    assert_mean(fit.forecast(y, steps=2, data={"x": [5, 6]}, rng=1)[..., 1], 12, sd=1)


@pytest.mark.parametrize(
    ("build_mean", "data", "message"),
    [
        (lambda level: level + gk.Data("x", X), None, "data lacks 'x'"),
        (lambda level: level + gk.Data("x", X), {"x": X}, "'x' has shape .4,., but 2 steps"),
        (lambda level: level + gk.Data("x", 1), {"x": 2}, "x, which is not an input"),
        (lambda level: level + pd.Series(X, name="dose"), None, "column 'dose' .* is a constant"),
        (lambda level: level - level.mean(), None, "reads its entries for the fitted rows"),
        (lambda level: level[::-1], None, "time axis of 'level'"),
        (lambda level: np.cumsum(level), None, "time axis of 'level'|fitted row"),
    ],
)
def test_forecast_that_is_not_defined_names_the_cause(build_mean, data, message):
    y = gk.Normal("y", mean=build_mean(build_walk()), sd=1, observed=X)
    with pytest.raises(ValueError, match=message):
        fix_values(y, level=PATH).forecast(y, steps=2, data=data)


def test_forecast_needs_a_series_and_a_positive_step_count():
    fit = fix_values(build_scalar("mu"), build_walk(), mu=0, level=PATH)
    with pytest.raises(ValueError, match="mu depends on no series"):
        fit.forecast("mu", steps=2)
    with pytest.raises(ValueError, match="steps"):
        fit.forecast("level", steps=0)


class Arch(gk.Variable):
    parameters: ClassVar = {"omega": POSITIVE, "length": COUNT}
    support = REAL.vector()

    @staticmethod
    def log_density(y, omega, length):
        total, variance = 0.0, omega
        for value in y:
            total -= 0.5 * (np.log(2 * np.pi * variance) + value**2 / variance)
            variance = omega + 0.25 * value**2
        return total

    @staticmethod
    def continue_series(history, arguments, rng, steps):
        values = [history[..., -1]]
        for _ in range(steps):
            values.append(rng.normal(0, np.sqrt(arguments["omega"] + 0.25 * values[-1] ** 2)))
        return np.stack(values[1:], axis=-1)


def test_a_users_series_is_forecast_through_its_hook():
    y = Arch("y", omega=gk.Exponential("omega", rate=1), length=4, observed=PATH)
    draws = fix_values(y, omega=3).forecast(y, steps=2, rng=1)
    assert_mean(draws[..., 0], 0, sd=2)
    assert_mean(draws[..., 1], 0, sd=np.sqrt(3 + 4 / 4))


def test_loo_refuses_one_series_and_leaves_out_each_of_several():
    omega = gk.Exponential("omega", rate=1)
    fit = fix_values(Arch("y", omega=omega, length=4, observed=PATH), shape=(2, 25), omega=1)
    with pytest.raises(ValueError, match="loo does not apply to Arch 'y'"):
        fit.loo()
    fit = fix_values(Arch("y", omega=omega, length=4, observed=[PATH, X]), shape=(2, 25), omega=1)
    expected = [Arch.log_density(y, 1, 4) for y in (PATH, X)]
    assert fit.loo().pointwise.elpd.tolist() == pytest.approx(expected)


def build_local_level_fit(noise_sd, draw_count):
    """Exact posterior draws, and each row's exact leave-one-out score."""
    prior = 1 + 4 * np.minimum.outer(np.arange(4), np.arange(4))
    precision = np.linalg.inv(prior + noise_sd**2 * np.eye(4))
    exact = stats.norm.logpdf(precision @ X / np.diag(precision), 0, np.diag(precision) ** -0.5)
    gain = prior @ precision
    draws = np.random.default_rng(0).multivariate_normal(
        gain @ X, prior - gain @ prior, (4, draw_count)
    )
    y = gk.Normal("y", mean=build_walk(index=DATES), sd=noise_sd, observed=pd.Series(X, DATES))
    return build_fit(gk.Model(y), {"level": draws}), exact


def test_loo_given_a_latent_series_is_exact_or_marked_unreliable():
    fit, exact = build_local_level_fit(5, 1000)
    scores = fit.loo().pointwise
    assert scores.reliable.all()
    assert scores.elpd.to_numpy() == pytest.approx(exact, abs=0.02)
    with pytest.warns(UserWarning, match="4 of 4 rows are unreliable"):
        build_local_level_fit(0.1, 1000)[0].loo()


TRANSITIONS = np.array([[[0.9, 0.1], [0.3, 0.7]], [[0.5, 0.5], [0.2, 0.8]]])


def test_forecast_of_a_hidden_markov_model():
    transition = gk.Dirichlet("P", concentration=1, coords={"from": list("ab"), "to": list("ab")})
    state = gk.MarkovChain("state", transition=transition, size=4)
    mu = gk.Normal("mu", mean=0, sd=1, index=list("ba"))
    y = gk.Normal("y", mean=mu[state], sd=1, observed=X)
    fit = fix_values(y, P=TRANSITIONS[0], state=[0, 0, 0, 1], mu=[10, 0])
    draws, states = fit.forecast(y, steps=3, rng=1), fit.forecast(state, steps=3, rng=1)
    assert states.dtype == np.int64
    for step in range(3):
        probability = np.linalg.matrix_power(TRANSITIONS[0], step + 1)[1, 1]
        sd = np.sqrt(1 + 100 * probability * (1 - probability))
        assert_mean(draws[..., step], 10 * probability, sd=sd)
        assert_mean(states[..., step], probability)
    assert_mean(fit.forecast(state == "b", steps=1, rng=1)[..., 0], 0.7)
    assert_mean(fit.sample_predictive(y, rng=1)[..., 3], 10, sd=1)


@pytest.mark.slow
@pytest.mark.parametrize("transition", [TRANSITIONS[0], TRANSITIONS], ids=["shared", "by series"])
def test_loo_of_a_hidden_markov_model_matches_enumeration(transition):
    """The states are so far apart that the draws never visit a row's other state."""
    observed, initial = np.array([[0.1, 9.0, 10.5, 0.3], [9.5, np.nan, -1, 5.0]]), [0.6, 0.4]
    paths, rng = np.array(list(itertools.product([0, 1], repeat=4))), np.random.default_rng(0)
    draws, expected = [], []
    for y, matrix in zip(observed, np.broadcast_to(transition, (2, 2, 2)), strict=True):
        likelihoods = np.nan_to_num(stats.norm.pdf(y, 10 * paths), nan=1)
        joint = np.take(initial, paths[:, 0]) * matrix[paths[:, :-1], paths[:, 1:]].prod(axis=1)
        joint *= likelihoods.prod(axis=1)
        draws.append(rng.choice(paths, (4, 1000), p=joint / joint.sum()))
        expected += list(np.log(joint.sum() / (joint @ (1 / likelihoods)))[~np.isnan(y)])
    state = gk.MarkovChain("state", transition=transition, initial=initial, size=(2, 4))
    model = gk.Model(gk.Normal("y", mean=10 * state, sd=1, observed=observed))
    fit = build_fit(model, {"state": np.stack(draws, axis=2), "y": np.zeros((4, 1000))})
    scores = fit.loo().pointwise
    assert scores.reliable.all()
    assert scores.elpd.to_numpy() == pytest.approx(expected, abs=0.05)


def test_repr_has_no_derived_parameter():
    y = gk.Autoregressive("y", mean=build_scalar("mu"), coefficients=0.5, sd=1, size=4)
    assert str(y).startswith("y ~ Autoregressive(mean=mu, ")
    assert "length" not in str(build_walk())


def test_replicates_keep_a_latent_series():
    y = gk.Normal("y", mean=build_walk(), sd=1, observed=X)
    fit = fix_values(y, level=PATH)
    assert_mean(fit.sample_predictive(y, rng=1)[..., 3], PATH[3], sd=1)
    assert_mean(fit.sample_predictive("level", rng=1)[..., 3], 0, sd=np.sqrt(13))


@pytest.mark.parametrize("index", [DATES, DATES.tz_localize("UTC"), DATES.to_period("M")])
def test_time_index_labels_results_and_survives_a_file(index, tmp_path):
    level = build_walk(index=index)
    y = gk.Autoregressive(
        "y", mean=level, coefficients=[0.5], sd=1, observed=pd.Series([0, np.nan, 1, 2], index)
    )
    fix_values(y, shape=(2, 3), level=PATH, y=7).save(tmp_path / "fit.nc")
    fit = gk.Model(y).load(tmp_path / "fit.nc")
    table = fit.summary()
    assert table["mean"].tolist() == [*PATH, 7]
    assert table.index[1].startswith("level[2020-02") and table.index[4].startswith("y[2020-02")
    assert fit[table.index[1]][0, 0] == PATH[1]
    tree = fit.to_datatree()
    assert tree.posterior["level"].dims[2:] == tree.observed_data["y"].dims == ("month",)
    assert str(tree.posterior["month"].values[1]).startswith("2020-02")
    assert str(tree.posterior["y_imputed_dim_0"].values[0]).startswith("2020-02")
