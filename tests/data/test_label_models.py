"""Posteriors of models whose keys, comparisons and tables carry labels."""

import datetime
import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr

import gibbskit as gk

DAYS = pd.date_range("2024-01-01", periods=3)


def make_coefficient(name, **keywords):
    return gk.Normal(name, mean=0, sd=50, **keywords)


def fit_normal(mean, observed):
    return gk.Model(gk.Normal("y", mean=mean, sd=0.2, observed=observed)).sample(rng=1)


def get_means(fit, *names):
    return fit.summary(*names)["mean"].to_numpy()


def make_categorical(values, labels):
    probabilities = gk.Dirichlet("p", concentration=1, index=labels)
    observed = values.where(values.index != 4)
    return gk.Categorical("group", probabilities=probabilities, observed=observed)


def make_heights(row_count):
    heights = np.random.default_rng(0).normal(np.repeat([150, 190], row_count // 2), 4)
    return pd.DataFrame({"height": heights.round(2)})


def test_comparison_selects_by_boolean_label():
    x = np.array([1.0, -1] * 10)
    fit = fit_normal(make_coefficient("e", index=[True, False])[gk.Data("x", x) > 0], 10 * (x > 0))
    assert get_means(fit, "e[True]") == pytest.approx(10, abs=0.1)


def test_bernoulli_variable_selects_by_label():
    values = pd.Series([1.0, 0] * 10)
    treated = gk.Bernoulli("treated", probability=0.5, observed=values.where(values.index != 2))
    fit = fit_normal(make_coefficient("e", index=[1, 0])[treated], 10 * values)
    assert get_means(fit, "e[1]") == pytest.approx(10, abs=0.1)


def test_categorical_variable_selects_by_label():
    values = pd.Series([*"abc"] * 10)
    effect = make_coefficient("e", index=["c", "a", "b", "unused"])
    group = make_categorical(values, [*"abc"])
    fit = fit_normal(effect[group], values.map({"a": 10, "b": 20, "c": 30}))
    assert get_means(fit, "e[a]", "e[b]", "e[c]") == pytest.approx([10, 20, 30], abs=0.1)
    assert (fit["group[4]"] == 1).all()


def test_categorical_with_integer_labels_compares_by_label():
    values = pd.Series([2, 1, 3] * 10)
    group = make_categorical(values, [1, 2, 3])
    fit = fit_normal(make_coefficient("b") * (group == 1), 10 * (values == 1))
    assert get_means(fit, "b") == pytest.approx(10, abs=0.1)


def test_nested_lookup_selects_by_label():
    state = gk.Data("state_of_county", [2, 1, 0])[gk.Data("county", [0, 1, 2] * 5)]
    fit = fit_normal(make_coefficient("e", index=[2, 1, 0])[state], [20, 10, 0] * 5)
    assert get_means(fit, "e[2]") == pytest.approx(20, abs=0.1)
    draws = fit.sample_predictive("y", data={"county": [2, 0]}, rng=1)
    assert draws.mean(axis=(0, 1)) == pytest.approx([0, 20], abs=0.1)


def test_entry_name_and_entry_expression_agree():
    e = gk.Normal("e", mean=pd.Series([30.0, 10, 20], index=[2, 0, 1]), sd=0.01)
    fit = gk.Model(e).sample(rng=1)
    np.testing.assert_array_equal(fit["e[0]"], fit[e[0]])
    assert fit[e[0]].mean() == pytest.approx(10, abs=0.01)


def test_one_differing_header_does_not_pair_columns_by_position():
    frame = pd.DataFrame(np.ones((5, 3)), columns=["x2", "x1", "const"])
    with pytest.raises(ValueError, match=r"'intercept'.*'const'"):
        gk.Data("X", frame) @ make_coefficient("b", index=["x1", "x2", "intercept"])


def test_xarray_coordinates_in_another_order_raise():
    x = xr.DataArray([1.0, 2, 3], coords={"site": [*"abc"]})
    with pytest.raises(ValueError, match="order"):
        fit_normal(make_coefficient("b") * gk.Data("x", x), (10 * x).sel(site=[*"cba"]))


def predict_group(labels, new_labels):
    effect = gk.Normal("e", mean=5, sd=gk.HalfNormal("sd", sd=10), index=labels)
    fit = fit_normal(effect[gk.Data("group", np.repeat(labels, 2))], [1, 1, 5, 5, 9, 9])
    return fit.sample_predictive("y", data={"group": new_labels}, rng=1).mean()


def test_fitted_date_in_another_type_is_the_fitted_group():
    assert predict_group(DAYS, [datetime.date(2024, 1, 1)]) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(
    ("labels", "new_labels", "message"),
    [
        (DAYS, ["2024-01-01"], "resembles"),
        (["001", "002", "003"], [1], "resembles"),
        ([1.0, 2.0, 3.0], ["1"], "resembles"),
        ([*"abc"], ["a "], "resembles"),
        ([*"abc"], ["A"], "resembles"),
        ([*"abc"], ["?"], "missing value"),
        ([*"abc"], ["new", "new "], "surrounding spaces"),
    ],
)
def test_ambiguous_label_is_not_a_new_group(labels, new_labels, message):
    with pytest.raises(ValueError, match=f"'group'.*{message}"):
        predict_group(labels, new_labels)


def test_label_variants_do_not_count_as_false():
    answers = gk.Data("answer", ["yes", "no", "Yes", "no", "yes ", "yes"] * 5)
    with pytest.raises(ValueError, match="row 2 is 'Yes', but other rows have 'yes'"):
        make_coefficient("b") * (answers == "yes")


def test_polars_dates_as_groups():
    days = pl.Series([datetime.date(2024, 1, day) for day in (1, 1, 2, 2)])
    effect = make_coefficient("e", index=days.unique(maintain_order=True))
    assert get_means(fit_normal(effect[days], [1, 1, 5, 5]), "e") == pytest.approx([1, 5], abs=0.1)


def test_one_text_cell_does_not_make_a_numeric_column_categorical():
    frame = pd.read_csv(io.StringIO(make_heights(200).to_csv(index=False) + "?\n"))
    with pytest.raises(ValueError, match=r"'height'.*row 200 is '\?'"):
        gk.Product.from_data(frame)


def test_row_number_column_is_not_clustered():
    with pytest.raises(ValueError, match="Unnamed: 0"):
        gk.Product.from_data(pd.read_csv(io.StringIO(make_heights(3000).to_csv())))


def test_observed_accepts_data():
    fit = fit_normal(make_coefficient("m"), gk.Data("values", [3.0, 3.0]))
    assert get_means(fit, "m") == pytest.approx(3, abs=0.1)


@pytest.mark.parametrize(
    "outcome",
    [["yes", "no", None, "yes", "yes"], pd.Categorical([2, 1, None, 2, 2])],
    ids=["text", "integer levels"],
)
@pytest.mark.parametrize("link", ["identity", "logit"])
def test_two_level_outcome_gives_the_draws_of_zeros_and_ones(outcome, link):
    def sample(observed):
        p = gk.Beta("p", a=1, b=1) if link == "identity" else gk.expit(make_coefficient("p"))
        return gk.Model(gk.Bernoulli("y", probability=p, observed=observed)).sample(rng=1)

    fit, expected = sample(outcome), sample([1, 0, None, 1, 1])
    for name in "p", "y":
        np.testing.assert_allclose(fit[name], expected[name], rtol=1e-9)
    assert f"1 = {fit.graph.find('y').categories[1]!r}" in fit.summary().note["y[2]"]
