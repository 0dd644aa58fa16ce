"""An expression has the same value in NumPy, in `evaluate` and in generated code."""

import pickle

import attrs
import numpy as np
import pandas as pd
import pytest
from scipy import special

import gibbskit as gk
from gibbskit.expressions.codegen import CodeGenerator
from gibbskit.expressions.constant import Constant
from gibbskit.expressions.design import build_designs
from tests.monte_carlo import assert_mean
from tests.results.synthetic_fits import build_fit_from_draws

X, M = np.array([0.5, 2.0, 3.0]), np.arange(12.0).reshape(4, 3)
s, v = gk.Gamma("s", shape=2, rate=3), gk.Normal("v", mean=0, sd=1, size=3)
z = gk.DiscreteUniform("z", low=0, high=2, size=4)
VALUES = {"s": np.array([1.7]), "v": np.array([0.3, -1.2, 2.5]), "z": np.array([2.0, 0, 1, 2])}


@pytest.mark.parametrize(
    "build",
    [
        lambda s, v, z, where: X - v / s + 2**s * (1 - v) - 0 / s,
        lambda s, v, z, where: np.float64(2) * -v + abs(v) ** X,
        lambda s, v, z, where: (s**-0.5) ** -2 + (s**0.5) ** -2 + s**-1 + v**2,
        lambda s, v, z, where: np.exp(v) * np.log(s) + special.expit(v) + np.sqrt(s),
        lambda s, v, z, where: where((v < X) & ~(s <= v), s, v) + (v > 0) + (v != 2.5),
        lambda s, v, z, where: (v * X)[[2, 2, 0, 1, 0]] + v[-1],
        lambda s, v, z, where: (v * s)[z] + X.sum() * (z == 2),
        lambda s, v, z, where: (M @ (v + s))[1:] + v @ X + v.sum(),
        lambda s, v, z, where: (M[:3] @ v[z][:3])[z],
    ],
)
def test_evaluation_and_formula_agree_with_numpy(build):
    expected = build(np.float64(1.7), VALUES["v"], VALUES["z"].astype(int), np.where)
    node = build(s, v, z, gk.where)
    graph = gk.Model(node, s, v, z).graph
    generator = CodeGenerator(graph, np.arange(node.size))
    formula, flat = generator.build_formula(generator.emit_entry(node)), graph.flatten(VALUES)
    np.testing.assert_allclose(node.evaluate(VALUES), expected)
    np.testing.assert_allclose([formula.evaluate_at(flat, i) for i in range(node.size)], expected)


def test_design_is_the_slope_of_a_linear_expression():
    node = (M @ (v * X - s))[[3, 0, 1]] / 2 + gk.where(X > 1, v, s) - v[0]
    at_zero = node.evaluate({**VALUES, "v": np.zeros(3)})
    np.testing.assert_allclose(
        at_zero + build_designs(node)[v] @ VALUES["v"], node.evaluate(VALUES)
    )
    assert v not in build_designs(v * s)


def test_labels_match_by_name_even_when_they_are_numbers():
    effect = gk.Normal("v", mean=0, sd=1, index=[2, 0, 1])
    assert (2 * effect)[pd.Series([0, 2])].evaluate(VALUES).tolist() == [-2.4, 0.6]


def test_substitution_keeps_the_matching_by_label():
    effect = gk.Normal("v", mean=0, sd=1, index=[2, 0, 1])
    node = (
        effect[gk.Data("group", [0, 2])]
        + gk.Data("X", pd.DataFrame({0: [1, 0], 1: [0, 0], 2: [0, 1]})) @ effect
    )
    replaced = node.substitute({effect: Constant(VALUES["v"])})
    assert replaced.evaluate({}).tolist() == node.evaluate(VALUES).tolist() == [-2.4, 0.6]


def test_variables_work_in_containers_and_pickle():
    assert v in [z, s, v]
    assert z not in [s, v]
    assert pickle.loads(pickle.dumps(v * s)).evaluate(VALUES)[0] == pytest.approx(0.51)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: v + z, r"'v' and 'z'.*cannot be broadcast"),
        (lambda: gk.where(v == z, 1, 2), "cannot be broadcast"),
        (lambda: v[[0, 3]], "index into v: row 1 is 3"),
        (lambda: v[gk.DiscreteUniform("k", low=1, high=3)], "index into v.* 3"),
        (lambda: v[s], "index into v.*whole"),
        (lambda: gk.Normal("y", mean=0, precison=1), "Did you mean 'precision'"),
        (lambda: gk.PoissonGamma(shape=1, rat=1), "Did you mean 'rate'"),
        (lambda: M.T @ v, "transposed"),
        (lambda: gk.Normal("y", mean=v, sd=1, observed=[1, 2]), "'y'.*lengths disagree"),
        (lambda: gk.Model(v + gk.Normal("v", mean=0, sd=1)), "Two variables are named 'v'"),
        (lambda: 1 if s > 1 else 0, "use gibbskit.where"),
    ],
)
def test_invalid_expression_raises_at_construction(build, message):
    with pytest.raises((ValueError, TypeError), match=message):
        build()


@pytest.mark.parametrize("container", [list, np.array, pd.Series, pd.Categorical])
def test_data_compared_with_a_label_is_an_indicator(container):
    urban = gk.Data("urban", container(["Y", "N", "N", "Y"]))
    rate = gk.where(urban == "Y", s, 2 * s) + 10 * (urban != "Y")
    assert rate.evaluate(VALUES) == pytest.approx([1.7, 13.4, 13.4, 1.7])
    fit = attrs.evolve(build_fit_from_draws(np.full((1, 1, 1), 1.7)), graph=gk.Model(rate).graph)
    predicted = fit.sample_predictive(rate, data={"urban": ["N", "N"]})
    assert predicted[0, 0] == pytest.approx([13.4, 13.4])
    with pytest.raises(ValueError, match="row 1 has the unknown label 'y'"):
        fit.sample_predictive(rate, data={"urban": ["N", "y"]})
    with pytest.raises(ValueError, match="'urban' has no label 'yes'"):
        s * (urban == "yes")


def test_a_label_indicator_gives_the_posterior_of_the_same_column_of_numbers():
    def sample_posterior(indicator):
        y = gk.Normal("y", mean=v[0] + v[1] * indicator, sd=1, observed=[3, 0, 1, 4])
        return gk.Model(y).sample(rng=1)

    fit = sample_posterior(gk.Data("urban", list("YNNY")) == "Y")
    np.testing.assert_array_equal(fit["v"], sample_posterior(np.array([1, 0, 0, 1]))["v"])
    predictions = fit.sample_predictive("y", data=pd.DataFrame({"urban": ["Y"]}), rng=1)
    assert_mean(predictions[..., 0], np.linalg.solve([[5, 2], [2, 3]], [8, 7]).sum())


def test_comparison_with_a_label_requires_categories():
    kind = gk.Categorical(
        "kind", probabilities=gk.Dirichlet("p", concentration=1, index=["a", "b"])
    )
    assert (kind == "b").evaluate({"kind": np.array([1.0])}) == 1
    assert (kind != "b").evaluate({"kind": np.array([1.0])}) == 0
    assert s not in ["s", None]
    for other in "b", None:
        with pytest.raises(TypeError, match="is a number, never"):
            gk.Normal("y", mean=v * (z == other), sd=1)
    with pytest.raises(ValueError, match="row 1 has a missing value"):
        s * (gk.Data("urban", ["Y", None]) == "Y")
