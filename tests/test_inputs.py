"""Common input formats give the same result as a float64 array, at every entry point."""

import decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr

import gibbskit as gk
from gibbskit.sampling.start_values import read_by_name

POISSON = gk.PoissonGamma(shape=2, rate=0.1)
REFERENCE_VALUES = np.array([100.0, 110.0, 120.0])
INPUT_FORMATS = {
    "list": [100, 110, 120],
    "tuple": (100, 110.0, 120),
    "range": range(100, 121, 10),
    **{
        kind: REFERENCE_VALUES.astype(kind)
        for kind in ("int8", "uint64", "float16", "float32", ">f8", "O")
    },
    "strided": np.repeat(REFERENCE_VALUES, 2)[::2],
    "read-only": np.broadcast_to(REFERENCE_VALUES, 3),
    "column": REFERENCE_VALUES[:, None],
    "unmasked": np.ma.array(REFERENCE_VALUES),
    "decimal": [decimal.Decimal(x) for x in REFERENCE_VALUES],
    "indexed": pd.Series(REFERENCE_VALUES, ["c", "a", "c"]),
    **{
        f"pandas {kind}": pd.Series(REFERENCE_VALUES, dtype=kind)
        for kind in ("Int8", "Float32", "category")
    },
    "frame": pd.DataFrame({"y": REFERENCE_VALUES}, dtype="Int64"),
    "polars": pl.Series([100, 110, 120], dtype=pl.Int8),
    "polars frame": pl.DataFrame({"y": REFERENCE_VALUES}),
    "xarray": xr.DataArray(REFERENCE_VALUES, {"day": [7, 8, 9]}),
}
MISSING_VALUE_FORMATS = {
    "nan": [3, np.nan, 5],
    "none": [3, None, 5],
    "na": [3, pd.NA, 5],
    "nullable": pd.Series([3, None, 5], dtype="Int64"),
    "mask": np.ma.array([3, -99, 5], mask=[0, 1, 0]),
    "polars": pl.Series([3, None, 5]),
    "xarray": xr.DataArray([3, np.nan, 5]),
}


def compute_log_density(variable):
    return gk.Model(variable).log_density({})


def evaluate_index(key, **shape):
    a = gk.Normal("a", mean=0, sd=1, **shape)
    return a[key].evaluate({"a": np.arange(a.size) * 2.0})


def read_initial_values(values):
    return read_by_name(gk.Model(gk.Normal("a", mean=0, sd=1, size=3)).graph, {"a": values}, "init")


ENTRY_POINTS = {
    "observed": lambda x: compute_log_density(gk.Poisson("y", rate=90, observed=x)),
    "parameter": lambda x: compute_log_density(gk.Poisson("y", rate=x, observed=[90, 95, 99])),
    "data": lambda x: compute_log_density(
        gk.Poisson("y", rate=2 * gk.Data("x", x), observed=[90, 95, 99])
    ),
    "index": lambda x: evaluate_index(x, size=121),
    "mixture": lambda x: gk.Mixture("m", POISSON, observed=x).rows.parts[0].y,
    "known": lambda x: POISSON.posterior([1, 2, 3], known={"exposure": x}).rate,
    "posterior": lambda x: POISSON.posterior(x).shape,
    "init": lambda x: read_initial_values(x)["a"],
}


# In brackets a tuple would mean several axes, so it raises.
@pytest.mark.parametrize(
    ("entry_point", "form"),
    [(d, f) for d in ENTRY_POINTS for f in INPUT_FORMATS if (d, f) != ("index", "tuple")],
)
def test_every_format_at_every_entry_point(entry_point, form):
    np.testing.assert_array_equal(
        ENTRY_POINTS[entry_point](INPUT_FORMATS[form]),
        ENTRY_POINTS[entry_point](REFERENCE_VALUES),
        strict=True,
    )


@pytest.mark.parametrize("entry_point", ENTRY_POINTS)
def test_an_iterator_at_every_entry_point(entry_point):
    np.testing.assert_array_equal(
        ENTRY_POINTS[entry_point](iter(REFERENCE_VALUES)),
        ENTRY_POINTS[entry_point](REFERENCE_VALUES),
        strict=True,
    )


def test_band_accepts_an_iterator():
    predictive = POISSON.predictive()
    pd.testing.assert_frame_equal(predictive.band(iter([3, 5])), predictive.band([3, 5]))


@pytest.mark.parametrize("form", MISSING_VALUE_FORMATS)
def test_every_missing_value_format_is_recognized(form):
    y = MISSING_VALUE_FORMATS[form]
    assert list(gk.Poisson("y", rate=4, observed=y).free) == [1]
    assert list(gk.Mixture("m", POISSON, observed=y).rows.missing) == [False, True, False]
    assert POISSON.posterior(y) == POISSON.posterior([3, 5])
    assert gk.Product({"n": POISSON}).posterior({"n": y}).parts()["n"] == POISSON.posterior([3, 5])


@pytest.mark.parametrize(
    "table",
    [
        dict,
        pd.DataFrame,
        pl.DataFrame,
        lambda columns: pd.DataFrame(columns).convert_dtypes(),
        lambda columns: pd.DataFrame(columns).astype({"sex": "category"}),
        lambda columns: pd.DataFrame(columns).to_xarray(),
        lambda columns: pd.DataFrame(columns).to_records(),
    ],
)
def test_every_table_format(table):
    sex = gk.CategoricalDirichlet(concentration=1, categories=["f", "m"])
    columns = {"sex": ["m", None, "m", "f"], "n": [3, 5, None, 1], "unused": list("wxyz")}
    parts = gk.Product({"n": POISSON, "sex": sex}).posterior(table(columns)).parts()
    assert parts["n"] == POISSON.posterior([3, 5, 1])
    assert list(parts["sex"].concentration) == [2, 3]


@pytest.mark.parametrize("labels", [["b", "a"], [True, False], [20, 10]])
@pytest.mark.parametrize(
    "form", [list, np.array, pd.Series, pd.Categorical, pl.Series, xr.DataArray]
)
def test_labels_match_by_name(labels, form):
    key = form([labels[1], labels[0], labels[1]])
    assert list(evaluate_index(key, index=labels)) == [2, 0, 2]
    assert list(evaluate_index(gk.Data("key", key), index=labels)) == [2, 0, 2]
    family = gk.CategoricalDirichlet(concentration=1, categories=labels)
    assert list(family.posterior(key).concentration) == [2, 3]


@pytest.mark.parametrize("form", [np.array, pd.Series, xr.DataArray, np.ma.array])
def test_input_data_is_copied(form):
    x = form(REFERENCE_VALUES.copy())
    nodes = (
        gk.Poisson("y", rate=1, observed=x),
        gk.Data("x", x),
        gk.Mixture("m", POISSON, observed=x),
    )
    x[0] = 7
    assert [node.evaluate({})[0] for node in nodes] == [100] * 3


@pytest.mark.parametrize(("shift", "unit"), [(1e9, 1), (0, 1e-9), (0, 1e9)])
def test_composed_model_is_invariant_to_units_and_row_order(shift, unit):
    def sample_standardized(y, shift, unit):
        mean = gk.Normal("mean", mean=shift, sd=unit)
        tau = gk.Gamma("tau", shape=3, rate=unit**2)
        model = gk.Model(gk.Normal("y", mean=mean, precision=tau, observed=shift + unit * y))
        fit = model.sample(rng=1, init={mean: shift, tau: unit**-2})
        return (fit["mean"] - shift) / unit, fit["tau"] * unit**2

    y = np.array([1.5, 0.25, 2.0, 0.75, 1.0, 0.5])
    np.testing.assert_allclose(
        sample_standardized(np.sort(y), shift, unit), sample_standardized(y, 0, 1), atol=1e-4
    )


@pytest.mark.filterwarnings("ignore::gibbskit.ConvergenceWarning")
@pytest.mark.parametrize(
    ("counts", "hours", "shape"),
    [
        ([4], [1], 2),
        ([0] * 50, [1] * 50, 2),
        ([1, 5] * 500, [1] * 1000, 2),
        ([171, 10**6, 10**12], [1, 1, 1], 2),
        ([3, 0], [2, 0], 2),
        ([3, None], [2, 5], 2),
        ([0, 1], [1, 1], 0.001),
    ],
)
def test_extreme_counts_in_a_composed_model(counts, hours, shape):
    rate = gk.Gamma("rate", shape=shape, rate=0.001)
    draws = gk.Model(gk.Poisson("y", rate=rate * hours, observed=counts)).sample(rng=1)["rate"]
    observed = [(y, t) for y, t in zip(counts, hours, strict=True) if y is not None]
    a, b = np.sum(observed, axis=0) + np.array([shape, 0.001])
    assert abs(draws.mean() - a / b) < 4 * np.sqrt(a / draws.size) / b
