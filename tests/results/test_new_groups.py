import attrs
import numpy as np
import pandas as pd
import pytest

import gibbskit as gk
from tests.monte_carlo import assert_mean
from tests.results.synthetic_fits import build_fit_from_draws

LABELS = [7, 8, 9]
GROUP, OTHER = gk.Data("group", [7, 8, 9, 9]), gk.Data("other", [9, 9, 8, 7])
MU, TAU = gk.Normal("mu", mean=0, sd=3), gk.Gamma("tau", shape=2, rate=1)
A = gk.Normal("a", mean=MU, sd=TAU, index=LABELS)
Z = gk.Normal("z", mean=0, sd=1, index=LABELS)


def predict(expression, **data):
    """From synthetic draws, since a new group's distribution is stated given each draw."""
    graph = gk.Model(gk.Deterministic("target", expression), MU, TAU).graph
    flat = np.random.default_rng(0).uniform(1, 9, (4, 1000, graph.width))
    fit = attrs.evolve(build_fit_from_draws(flat), graph=graph)
    return fit, np.moveaxis(fit.sample_predictive("target", data=data, rng=1), 2, 0)


@pytest.mark.parametrize(
    "effect", [A[GROUP], (MU + TAU * Z)[GROUP], MU + Z[GROUP] * TAU], ids=["centred", "in", "out"]
)
def test_each_new_label_is_one_draw_from_the_population(effect):
    fit, (old, first, second, repeated) = predict(effect, group=[8, "new", 1, "new"])
    assert np.array_equal(old, fit[effect][..., 1])
    assert np.array_equal(first, repeated)
    first, second = ((x - fit[MU]) / fit[TAU] for x in (first, second))
    assert_mean(first, 0, sd=1)
    assert_mean(first * second, 0, sd=1)


def test_an_effect_that_depends_on_another_follows_its_fresh_draw():
    b = gk.Normal("b", mean=2 * A, sd=0.1, index=LABELS)
    _, (difference,) = predict(b[GROUP] - 2 * A[GROUP], group=["new"])
    assert_mean(difference, 0, sd=0.1)


def test_two_lookups_share_their_new_groups():
    _, (same, first, second) = predict(A[GROUP] - A[OTHER], group=[*"xxy"], other=[*"xyx"])
    assert not same.any()
    assert first.all()
    assert np.array_equal(first, -second)


def test_a_label_may_be_new_to_one_factor_and_known_to_another():
    item = gk.Normal("item", mean=0, sd=TAU, index=[1, 2])[gk.Data("which", [1, 1, 2, 2])]
    fit, (one, two) = predict(A[GROUP] + item, group=[1, 7], which=[1, 7])
    assert_mean((one - fit["item"][..., 0] - fit[MU]) / fit[TAU], 0, sd=1)
    assert_mean((two - fit[A][..., 0]) / fit[TAU], 0, sd=1)


def test_a_new_group_is_predicted_exactly():
    y, effect = np.array([1.0, 2, 4]), gk.Normal("effect", mean=MU, sd=2, index=LABELS)
    fit = gk.Model(gk.Normal("y", mean=effect[gk.Data("g", LABELS)], sd=1, observed=y)).sample(
        rng=1
    )
    variance = 1 / (1 / 9 + 3 / 5)
    draws = fit.sample_predictive("y", data=pd.DataFrame({"g": [10]}), rng=1)
    assert_mean(draws[..., 0], variance * y.sum() / 5, sd=np.sqrt(variance + 5))


@pytest.mark.slow
def test_a_new_effect_of_a_mixture_is_one_of_a_group_without_data():
    family = gk.NormalKnownVariance(mean=0, sd=5, noise_sd=0.5)
    effect = gk.Mixture("effect", family, index=["seen"])
    y = gk.Normal("y", mean=effect[gk.Data("g", ["seen"])], sd=1, observed=[6])
    draws = gk.Model(y).sample(rng=1).sample_predictive(y, data={"g": ["new"]}, rng=1)
    shrinkage = 25 / 26.25  # It joins the existing cluster or a new one with equal probability.
    mean, variance = 6 * shrinkage, 25 * (1 - shrinkage) + 1.25
    assert_mean(draws[..., 0], mean / 2, sd=np.sqrt((variance + 26.25) / 2 + mean**2 / 4))


@pytest.mark.parametrize(
    ("effect", "message"),
    [
        (Z, "fixed prior"),
        (MU + Z, "fixed prior"),
        (gk.Normal("v", mean=MU * np.arange(3), sd=1, index=LABELS), "only for the fitted groups"),
        (A - A.sum() / 3, "couples its entries"),
        (gk.Dirichlet("v", concentration=TAU * np.ones(3), index=LABELS), "cannot be drawn"),
    ],
)
def test_effects_without_a_population_raise(effect, message):
    with pytest.raises(ValueError, match=f"unknown label 'new'.*{message}"):
        predict(effect[GROUP], group=[7, "new"])


@pytest.mark.parametrize(("label", "message"), [("7", "one type"), (None, "missing value")])
def test_mistyped_or_missing_label_raises(label, message):
    with pytest.raises(ValueError, match=message):
        predict(A[GROUP], group=["new", label])
