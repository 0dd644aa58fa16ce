"""Named results do not depend on the labels' type or order, or on the table's library."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gibbskit as gk
from gibbskit.sampling.start_values import read_by_name

ROW_COUNT = 12
LIBRARIES = st.sampled_from([pd.DataFrame, pl.DataFrame, pa.table])


def generate_labels(count):
    options = [
        st.permutations(range(count)),
        st.lists(st.integers(-50, 50), min_size=count, max_size=count, unique=True),
        *(
            st.lists(elements, min_size=count, max_size=count, unique=True)
            for elements in (
                st.dates(datetime.date(1990, 1, 1), datetime.date(2030, 1, 1)),
                st.text("bcdeé", min_size=1, max_size=4),
            )
        ),
    ]
    return st.one_of(*options, *([st.permutations([False, True])] if count == 2 else []))


@st.composite
def generate_codings(draw):
    """Labels for groups 0, 1, ..., two orders in which to declare them, and a table library."""
    count = draw(st.integers(2, 4))
    orders = [draw(st.permutations(range(count))) for _ in range(2)]
    return draw(generate_labels(count)), *orders, draw(LIBRARIES)


def build_model(labels, effect_order, probability_order, make_table):
    """One mean reads `effect` through a column, a nested lookup and a partly observed variable."""
    rng, count = np.random.default_rng(0), len(labels)
    groups = [labels[row % count] for row in range(ROW_COUNT)]
    table = make_table(
        {
            "group": groups,
            "site": rng.integers(count, size=ROW_COUNT),
            "reported": [None, *groups[:-1]],
            "y": rng.normal(size=ROW_COUNT),
        }
    )
    scale = gk.HalfNormal("scale", sd=1)
    effect = gk.Normal("effect", mean=0, sd=scale, index=[labels[j] for j in effect_order])
    proportions = gk.Dirichlet(
        "shares", concentration=1, index=[labels[j] for j in probability_order]
    )
    reported = gk.Categorical("reported", probabilities=proportions, observed=table["reported"])
    group, site = gk.Data("group", table["group"]), gk.Data("site", table["site"])
    mean = effect[group] + 2 * effect[gk.Data("group_of_site", labels[::-1])[site]]
    mean += 4 * effect[reported] + 8 * (group == labels[1]) + 16 * (reported != labels[0])
    mean += 32 * (reported == group) + 64 * effect[labels[-1]]
    return gk.Model(gk.Normal("y", mean=gk.Deterministic("mean", mean), sd=9, observed=table["y"]))


def compute_named_results(labels, effect_order, probability_order, make_table):
    """Results at one state, which is specified by group and so is the same under every coding."""
    model, count = build_model(labels, effect_order, probability_order, make_table), len(labels)
    weights = np.arange(1.0, count + 1)
    state = {
        "scale": 1.5,
        "effect": pd.Series(weights / 7, pd.Index(labels)),
        "shares": pd.Series(weights / weights.sum(), pd.Index(labels)),
        "reported": [probability_order.index(1)],
    }
    values = read_by_name(model.graph, state, "state")
    names = [
        "mean",
        *(f"{name}[{label}]" for name in ("effect", "shares") for label in labels),
    ]
    results = [model.graph.find(name).evaluate(values) for name in names]
    return np.concatenate([*results, [model.log_density(state)]])


@settings(max_examples=60, deadline=None, derandomize=True)
@given(generate_codings())
def test_log_density_and_named_entries_are_invariant(coding):
    codes = list(range(len(coding[0])))
    expected = compute_named_results(codes, codes, codes, pd.DataFrame)
    np.testing.assert_allclose(compute_named_results(*coding), expected, rtol=1e-12)


def sample_named_results(labels, order, make_table):
    """Posterior and predictive means by group, in a model whose exact answer is known."""
    table = make_table({"group": labels * 3, "y": list(range(len(labels))) * 3})
    effect = gk.Normal("effect", mean=0, sd=1, index=[labels[j] for j in order])
    y = gk.Normal("y", mean=effect[gk.Data("group", table["group"])], sd=1, observed=table["y"])
    fit = gk.Model(y).sample(500, warmup=0, rng=1)
    predictions = fit.sample_predictive(y, data=make_table({"group": labels}), rng=1)
    summary = fit.summary(*(f"effect[{label}]" for label in labels))
    return summary["mean"].to_numpy(), predictions.mean(axis=(0, 1))


@settings(max_examples=20, deadline=None, derandomize=True)
@given(generate_codings())
def test_posterior_and_predictions_are_invariant(coding):
    labels, order, _, make_table = coding
    means, predictions = sample_named_results(list(labels), order, make_table)
    # 2,000 independent draws, of variance 1/4 for an effect and 5/4 for a prediction.
    expected = 0.75 * np.arange(len(labels))
    assert means == pytest.approx(expected, abs=4.5 * np.sqrt(0.25 / 2000))
    assert predictions == pytest.approx(expected, abs=4.5 * np.sqrt(1.25 / 2000))
