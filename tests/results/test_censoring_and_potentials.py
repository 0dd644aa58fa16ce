import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gibbskit as gk
from tests.monte_carlo import assert_mean
from tests.results.synthetic_fits import build_fit

LOW, HIGH = np.array([1.0, 2.0, -np.inf, np.nan]), np.array([1.0, np.inf, 0.5, np.nan])
DRAWS = np.random.default_rng(0).normal(0, 0.05, (2, 30))


def build_censored_fit(low=LOW, high=HIGH, cls=gk.Exponential):
    scale = gk.exp(gk.Normal("mu", mean=0, sd=1))
    y = cls("y", **dict.fromkeys(cls.parameters, scale), observed=gk.Censored(low=low, high=high))
    model = gk.Model(y)
    return model, build_fit(model, {"mu": DRAWS, "y": DRAWS + 3})


def test_results_never_show_the_value_that_represents_an_interval():
    _, fit = build_censored_fit()
    np.testing.assert_equal(fit["y"][0, 0], [1, np.nan, np.nan, DRAWS[0, 0] + 3])
    tree = fit.to_datatree()
    np.testing.assert_equal(tree.observed_data["y"].values, [1, np.nan, np.nan])
    np.testing.assert_equal(tree.constant_data["y_low"].values, LOW[:3])
    np.testing.assert_equal(tree.constant_data["y_high"].values, HIGH[:3])
    assert "(2 censored) (1 missing)" in repr(fit)
    for function in fit.__getitem__, fit.sample_predictive, fit.summary:
        with pytest.raises(ValueError, match="'y' is censored"):
            function(2 * fit.graph.named["y"])


def test_saved_run_and_comparison_depend_on_the_bounds(tmp_path):
    _, fit = build_censored_fit()
    other_model, other_fit = build_censored_fit(high=[1, 9, 0.5, np.nan])
    fit.save(tmp_path / "fit.nc")
    with pytest.raises(ValueError, match="censored_high of 'y' differs"):
        other_model.load(tmp_path / "fit.nc")
    with pytest.raises(ValueError, match="different data"):
        gk.compare({"first": fit, "second": other_fit})
    # The two supports represent the third row by different values.
    assert len(gk.compare({"first": fit, "second": build_censored_fit(cls=gk.Normal)[1]})) == 2


def test_predictive_plot_of_right_censored_rows_is_kaplan_meier():
    plt.switch_backend("agg")
    _, fit = build_censored_fit([1, 2, 3, 4], [1, np.inf, 3, np.inf])
    x, survival = gk.plot.predictive(fit, "y").lines[-1].get_data()
    assert survival == pytest.approx(np.select([x < 1, x < 3], [1, 0.75], 0.375))
    plt.close("all")


@pytest.mark.parametrize(
    ("cls", "keywords", "low", "high"),
    [
        (gk.Normal, {"mean": 0, "sd": 1, "truncate": (0, 3)}, 3, np.inf),
        (gk.Uniform, {"low": 0, "high": [2, 3]}, 4, 5),
        (gk.Exponential, {"rate": 1}, -np.inf, 0),
        (gk.Binomial, {"trials": 3, "probability": 0.5}, 4, np.inf),
    ],
)
def test_interval_outside_the_limits_is_named(cls, keywords, low, high):
    with pytest.raises(ValueError, match=r"'y': row 1 has low .* zero probability"):
        cls("y", **keywords, observed=gk.Censored(low=[1, low], high=[1, high]))


def test_bounds_are_not_mistaken_for_numeric_labels():
    levels = pd.Categorical([1, 2], [1, 2, 3], ordered=True)
    with pytest.raises(ValueError, match="truncate of OrderedLogistic 'y' takes positions"):
        gk.OrderedLogistic("y", predictor=0, cutpoints=[0, 1], truncate=(0, 2), observed=levels)


def test_new_rows_take_new_truncation_and_are_not_censored():
    entry, time = gk.Data("entry", [0.0, 1.0]), gk.Data("time", [1.0, 2.0])
    rate = gk.exp(gk.Normal("mu", mean=0, sd=1))
    y = gk.Exponential("y", rate=rate, truncate=(entry, 90), observed=gk.Censored(low=time))
    fit = build_fit(gk.Model(y), {"mu": np.zeros((4, 250))})
    draws = fit.sample_predictive(y, data=pd.DataFrame({"entry": [0.5, 0, 0], "time": 9}), rng=1)
    assert_mean(draws[..., 0], 1.5)
    with pytest.raises(ValueError, match="truncate of Exponential 'y' leaves no values in row 1"):
        fit.sample_predictive(y, data={"entry": [0, 95, 0]})


def test_repr_has_the_keywords_that_the_user_wrote():
    sd, rate = (
        gk.HalfNormal("sd", sd=1, size=2),
        gk.Normal("rate", mean=1, sd=1, truncate=(0, None)),
    )
    correlation = gk.LKJ("r", dimension=2, concentration=1)
    model = gk.Model(
        gk.MultivariateNormal("x", mean=0, sd=sd, correlation=correlation),
        gk.Poisson("y", rate=rate, truncate=(None, 9), hurdle=0.2, observed=gk.Censored(low=1)),
        gk.Normal("cut", mean=0, sd=5, size=3, ordered=True),
        gk.Potential("penalty", -rate),
    )
    assert {
        "x ~ MultivariateNormal(mean=0, correlation=r, sd=sd),",
        "rate ~ Normal(mean=1, sd=1, truncate=(0, None)),",
        "y ~ Poisson(rate=rate, truncate=(None, 9), hurdle=0.2, observed=Censored(...)),",
        "cut ~ Normal(mean=0, sd=5, ordered=True),",
        f"penalty: Potential({-rate!r}),",
    } <= set(map(str.strip, repr(model).splitlines()))
    assert ">1 term<" in model._repr_html_()


def test_prior_draws_follow_every_potential():
    a, b, c = (gk.Normal(name, mean=0, sd=1) for name in "abc")
    model = gk.Model(
        gk.Potential("order", gk.where(a < b, 1, -np.inf)),
        gk.Potential("penalty", -((c - 2) ** 2) / 2),
        gk.Normal("y", mean=b, sd=1, observed=0),
    )
    draws = {name: x.reshape(4, -1) for name, x in model.sample_prior(4000, rng=1).items()}
    assert draws.keys() == set("abcy")
    assert_mean(draws["y"], 1 / np.sqrt(np.pi))
    assert_mean(draws["c"], 1, sd=np.sqrt(0.5))


@pytest.mark.parametrize(
    ("build_term", "message"),
    [
        (lambda a: a, "upper bound of the log_weight of Potential 'term'"),
        (lambda a: gk.where(a > 6, 0, -np.inf), "accepted 0 of .* Potential 'term'"),
    ],
)
def test_prior_that_rejection_cannot_sample_raises(build_term, message):
    with pytest.raises(ValueError, match=message):
        gk.Model(gk.Potential("term", build_term(gk.Normal("a", mean=0, sd=1)))).sample_prior()


def build_reweighted_fit(build_term):
    effect = gk.Normal("effect", mean=gk.Normal("mu", mean=0, sd=1), sd=1, index=["a", "b"])
    y = gk.Normal("y", mean=effect[gk.Data("group", ["a", "b"])], sd=1, observed=[0.5, 1.0])
    model = gk.Model(y, gk.Potential("term", build_term(effect)))
    return build_fit(model, {"mu": DRAWS, "effect": np.stack([DRAWS + 30, DRAWS], axis=-1)})


@pytest.mark.slow
def test_row_latents_are_integrated_under_their_potential():
    fit = build_reweighted_fit(lambda effect: 2 * effect)  # It shifts the prior mean by 2.
    tree = fit.to_datatree(log_likelihood=True)
    expected = stats.norm.logpdf([0.5, 1.0], DRAWS[..., None] + 2, np.sqrt(2))
    assert tree.log_likelihood["y"].values == pytest.approx(expected, abs=1e-5)
    assert not any("term" in group for group in tree.children.values())
    assert "term" not in "".join(fit.summary().index)
    assert fit["term"] == pytest.approx(2 * fit["effect"])


def test_latents_that_a_potential_couples_are_conditioned_on():
    fit = build_reweighted_fit(lambda effect: -abs(effect.sum() - effect))
    expected = stats.norm.logpdf([0.5, 1.0], fit["effect"])
    assert fit.to_datatree(log_likelihood=True).log_likelihood["y"].values == pytest.approx(
        expected
    )


def test_prediction_never_draws_from_a_prior_that_a_potential_changes():
    fit = build_reweighted_fit(lambda effect: 2 * effect)
    assert fit.sample_predictive("y", rng=1)[..., 0].min() > 25
    assert fit.sample_predictive("y", data={"group": ["a"]}, rng=1).min() > 25
    for name, data in ("y", {"group": ["c"]}), ("effect", None), ("mu", None):
        with pytest.raises(ValueError, match="Potential 'term' changes its prior"):
            fit.sample_predictive(name, data=data)
    with pytest.raises(TypeError, match="no values to draw"):
        fit.sample_predictive("term")
