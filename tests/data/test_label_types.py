"""Keys, comparisons and outcomes are matched by label, whatever kind of expression they are."""

import datetime

import attrs
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr

import gibbskit as gk
from gibbskit.expressions.codegen import CodeGenerator
from gibbskit.sampling.start_values import read_by_name
from gibbskit.variables.fingerprint import format_value
from tests.results.synthetic_fits import build_fit_from_draws

CODES = np.array([2.0, 0, 1])
DAYS = pd.date_range("2024-01-01", periods=3)


def make_effect(labels=None, name="e", **keywords):
    return gk.Normal(name, **{"mean": 0, "sd": 1, "index": labels, **keywords})


def make_categorical(labels, name="z", **keywords):
    probabilities = gk.Dirichlet(f"p_{name}", concentration=1, index=labels)
    return gk.Categorical(name, probabilities=probabilities, **(keywords or {"size": 3}))


def evaluate(node, **values):
    """The entries of `node` where e is 10, 20, ..., checked to be the same in generated code."""
    graph = gk.Model(node, make_effect(name="unused")).graph
    defaults = {v.name: 10.0 * np.arange(1, v.size + 1) for v in graph.unknowns}
    values = {**defaults, "z": CODES, **{key: np.array(x, float) for key, x in values.items()}}
    generator = CodeGenerator(graph, np.arange(node.size))
    formula, flat = generator.build_formula(generator.emit_entry(node)), graph.flatten(values)
    result = node.evaluate(values).tolist()
    assert [formula.evaluate_at(flat, row) for row in range(node.size)] == result
    return result


UNIFORM = gk.DiscreteUniform("z", low=0, high=2, size=3)
COUNTY = gk.Data("county", ["y", "x", "y"])
STATES = gk.Data("state", pd.Series(["b", "a"], index=["x", "y"]))
CASES = {
    "computed key": (lambda: make_effect([3, 1, 2])[gk.Data("g", [0, 1, 2]) + 1], [20, 30, 10]),
    "random computed key": (lambda: make_effect([30, 10, 20])[10 * UNIFORM + 10], [10, 20, 30]),
    "random comparison": (lambda: make_effect([True, False])[UNIFORM > 0], [10, 20, 10]),
    "variable": (lambda: make_effect([2, 1, 0, 7])[UNIFORM], [10, 30, 20]),
    "variable on text axis": (lambda: make_effect([*"cab"])[UNIFORM], [30, 10, 20]),
    "observed variable": (
        lambda: make_effect([5, 3])[gk.Poisson("n", rate=1, observed=[3, 5])],
        [20, 10],
    ),
    "dates": (lambda: make_effect(DAYS[::-1])[make_categorical(DAYS.date)], [10, 30, 20]),
    "axis without labels": (lambda: make_effect(size=3)[make_categorical([7, 8, 9])], [30, 10, 20]),
    "lookup of a variable": (
        lambda: make_effect([*"cab"])[make_categorical([*"abc"])[[1, 0]]],
        [20, 10],
    ),
    "named variable": (
        lambda: make_effect([*"cab"])[gk.Deterministic("d", make_categorical([*"abc"]))],
        [10, 20, 30],
    ),
    "text lookup": (lambda: make_effect([*"ba"])[STATES[COUNTY]], [20, 10, 20]),
    "random text lookup": (
        lambda: make_effect([*"ba"])[gk.Data("s", [*"aab"])[UNIFORM]],
        [10, 20, 20],
    ),
    "random number lookup": (
        lambda: make_effect([1.5, 0.5])[gk.Data("s", [0.5, 0.5, 1.5])[UNIFORM]],
        [10, 20, 20],
    ),
    "labels of a series": (
        lambda: make_effect(mean=pd.Series(0, [*"ba"]))[["a", "b"]] + 0.0,
        [20, 10],
    ),
    "positions in a filtered series": (
        lambda: make_effect(mean=pd.Series(0, [4, 9]))[[1, 0]],
        [20, 10],
    ),
    "probabilities as a series": (
        lambda: make_effect([*"cab"])[
            gk.Categorical("z", probabilities=pd.Series(1 / 3, [*"abc"]), size=3)
        ],
        [10, 20, 30],
    ),
    "lookup == label": (lambda: STATES[COUNTY] == "a", [1, 0, 1]),
    "data == date": (lambda: gk.Data("day", DAYS) == datetime.date(2024, 1, 2), [0, 1, 0]),
    "data == data": (lambda: gk.Data("other", [*"xxy"]) == COUNTY, [0, 1, 1]),
    "genotype": (lambda: gk.Data("g", ["AA", "Aa", "aa"]) == "Aa", [0, 1, 0]),
    "declared case": (lambda: gk.Data("g", pd.Categorical(["Up", "up"])) != "up", [1, 0]),
    "variable == array": (lambda: np.array([*"cbb"]) == make_categorical([*"abc"]), [1, 0, 1]),
    "variable == data": (lambda: make_categorical([*"xwy"]) == COUNTY, [1, 1, 0]),
    "variable != number": (lambda: make_categorical([3, 1, 2]) != 1, [1, 1, 0]),
    "variable < number": (lambda: make_categorical([3, 1, 2]) < 3, [1, 0, 1]),
    "variable in arithmetic": (lambda: 2 * make_categorical([0.5, 5, 50]), [100, 1, 10]),
}


@pytest.mark.parametrize(("build", "expected"), CASES.values(), ids=CASES)
def test_expression_matches_by_label(build, expected):
    assert evaluate(build()) == expected


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.DataFrame, pa.table])
def test_product_matches_columns_by_label(convert):
    frame, effect = convert({"b": [1, 0], "a": [0, 1]}), make_effect([*"ab"])
    product = gk.Data("X", frame) @ effect
    assert evaluate(product) == evaluate(effect.__rmatmul__(frame)) == [20, 10]
    new = convert({"unused": ["x"], "a": [1], "b": [2]})
    fit = attrs.evolve(
        build_fit_from_draws(np.array([[[10.0, 20.0]]])), graph=gk.Model(product).graph
    )
    assert fit.sample_predictive(product, data={"X": new}) == [[[50]]]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: make_effect(["early", "late"])[UNIFORM > 0], "can be the unknown label False"),
        (lambda: make_effect([*"ab"])[gk.Data("x", [1, 2]) - 1], "unknown label 0"),
        (lambda: make_effect([1, 2, 3])[UNIFORM], "labels from 1 to 3.*can be 0"),
        (lambda: make_effect([0, 2, 3])[UNIFORM], "unknown label 1"),
        (lambda: make_effect([*"abd"])[make_categorical([*"abc"])], "unknown label 'c'"),
        (lambda: make_effect([*"Abc"])[make_categorical([*"abc"])], "'a'.*resembles.*'A'"),
        (lambda: make_effect(size=2)[STATES[COUNTY]], "is text"),
        (lambda: make_effect(mean=pd.Series(0, [1, 0]))[[0, 1]], "ambiguous"),
        (lambda: make_effect(["a", "a "]), "surrounding spaces"),
        (lambda: make_effect([*"ab"]) + make_effect([*"ac"], "f"), r"\['b'\].*\['c'\]"),
        (lambda: make_effect([1, 2]) + make_effect([0, 1], "f"), r"\[2\].*\[0\]"),
        (lambda: make_effect([*"ab"]) * pd.Series(1, [*"bc"]), r"\['a'\].*\['c'\]"),
        (lambda: make_categorical([1, 2, 3]) == 0, "has no label 0"),
        (lambda: make_categorical([1, 2, 3]) == "1", "'1'.*resembles"),
        (lambda: gk.Data("x", ["001", "002"]) == 1, "resembles.*'001'"),
        (lambda: gk.Data("x", ["yes", "?"]) == "yes", r"row 1 is '\?'"),
        (lambda: 2 * STATES[COUNTY], "'state' must be numeric"),
        (lambda: make_effect(mean=xr.DataArray([1, 2]) * UNIFORM[0]), "gibbskit.Data"),
        (lambda: np.array([make_effect(), make_effect()]), "np.stack"),
        (lambda: np.sort(make_effect(size=2)), "function sort does not support"),
        (lambda: np.median(make_effect(size=2)), "function median does not support"),
        (lambda: np.arctan(make_effect()), "function arctan does not support"),
        (lambda: make_effect(observed=make_effect(name="f")), "must be data"),
        (lambda: gk.Bernoulli("y", probability=0.5, observed=["yes", "no", "Yes"]), "row 2 is 'Y"),
        (lambda: gk.Bernoulli("y", probability=0.5, observed=["yes", "NA"]), "row 1 is 'NA'"),
        (lambda: gk.Bernoulli("y", probability=0.5, observed=[*"aabbc"]), "2 levels.*row 4 is 'c'"),
        (lambda: gk.Bernoulli("y", probability=0.5, observed=["yes"]), "2 levels, but has 1"),
    ],
)
def test_ambiguous_expression_raises(build, message):
    with pytest.raises((ValueError, TypeError), match=message):
        build()


@pytest.mark.parametrize(
    ("observed", "categories"),
    [
        (["Yes", None, "no"], ("no", "Yes")),
        (pd.Categorical(["yes", None, "no"], ["yes", "no"]), ("no", "yes")),
        (pd.Categorical(["case", None, "control"], ["control", "case"]), ("control", "case")),
        (pl.Series(["a", None, "b"], dtype=pl.Enum(["b", "a"])), ("b", "a")),
        (pl.Series(["male", None, "female"], dtype=pl.Categorical), ("female", "male")),
        (pa.array(["male", None, "female"]).dictionary_encode(), ("female", "male")),
        (pa.array(pd.Categorical(["a", None, "b"], [*"ba"], ordered=True)), ("b", "a")),
        (gk.Data("answer", pd.Series(["y", None, "n"])), ("n", "y")),
        (pd.array([True, None, False]), None),
        (pd.Categorical([1, None, 0], [1, 0]), None),
    ],
)
def test_two_level_outcome_keeps_missing_cells(observed, categories):
    y = gk.Bernoulli("y", probability=0.5, observed=observed)
    np.testing.assert_array_equal(y.observed, [1, np.nan, 0])
    assert y.categories == categories
    if categories:
        assert f"1 = {categories[1]!r}" in str(gk.Model(y))


def test_categorical_outcome_takes_its_levels_from_the_data():
    y = gk.Categorical("y", probabilities=[0.2, 0.3, 0.5], observed=["c", None, "a", "b"])
    np.testing.assert_array_equal(y.observed, [2, np.nan, 0, 1])
    assert y.categories == ("a", "b", "c")


@pytest.mark.parametrize(
    ("index", "observed"), [([*"cab"], ["b", "c"]), ([3, 1, 2], [2, 3]), ([*"cab"], [2, 0])]
)
def test_categorical_outcome_matches_a_series_of_probabilities(index, observed):
    y = gk.Categorical("y", probabilities=pd.Series([0.2, 0.3, 0.5], index), observed=observed)
    assert gk.Model(y).log_density({}) == pytest.approx(np.log(0.5 * 0.2))


def test_mixture_accepts_data():
    frame = pd.DataFrame({"n": [3, 5], "kind": ["a", "b"]}, index=[*"xy"])
    family = gk.Product.from_data(frame)
    mixture = gk.Mixture("m", family, observed=gk.Data("table", frame))
    assert [part.y.tolist() for part in mixture.rows.parts] == [[3, 5], [0, 1]]
    assert mixture.row_index.tolist() == [*"xy"]


@pytest.mark.parametrize("index", [DAYS, DAYS.date, pa.array(DAYS), xr.DataArray(DAYS)])
def test_entry_name_parses_a_date(index):
    graph = gk.Model(make_effect(index)).graph
    assert graph.find("e[2024-01-02]").evaluate({"e": CODES}) == 0


def test_initial_values_match_by_label():
    graph = gk.Model(make_effect([*"abc"]), make_categorical([*"xyz"])).graph
    values = pd.Series([3, 1, 2], [*"cab"])
    for initial_values in values, values.to_xarray():
        assert read_by_name(graph, {"e": initial_values}, "init")["e"].tolist() == [1, 2, 3]
    assert read_by_name(graph, {"z": [*"zxy"]}, "init")["z"].tolist() == [2, 0, 1]
    with pytest.raises(ValueError, match=r"\['c'\].*\['d'\]"):
        read_by_name(graph, {"e": values.rename({"c": "d"})}, "init")


def test_aligned_labels_keep_the_description_in_saved_files():
    z = make_categorical([*"abc"])
    assert format_value(make_effect([*"abcd"])[z]) == "entries(e, z)"
    assert format_value(make_effect([0, 1, 2])[UNIFORM]) == "entries(e, z)"
    assert format_value(np.array([1]) == UNIFORM) == "equal(1, z)"
    assert format_value(z != "b") == "equal(equal(z, 1), 0)"
