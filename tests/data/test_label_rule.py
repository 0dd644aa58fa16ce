"""The rule by which labels match, for every library's containers."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr

import gibbskit as gk
from gibbskit.analysis.clustering.row_clusters import resolve_row_positions
from gibbskit.data.labels import UNKNOWN, align_labels, encode_labels, match_labels, read_labels
from gibbskit.data.tables import read_table

DAYS = pd.date_range("2024-01-01", periods=2)
ZONED_DAYS = DAYS.tz_localize("Europe/Paris")
LABEL_SETS = {
    "text": ["b", "a"],
    "integers": [20, 10],
    "booleans": [True, False],
    "dates": list(DAYS.date),
    "times": list(DAYS.to_pydatetime()),
    "zoned times": list(ZONED_DAYS.to_pydatetime()),
    "durations": [datetime.timedelta(2), datetime.timedelta(1)],
}
CONTAINERS = {
    "list": list,
    "pandas": pd.Series,
    "categorical": pd.Categorical,
    "arrow-backed pandas": lambda x: pa.array(x).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.Series,
    "pyarrow": pa.array,
    "chunked": lambda x: pa.chunked_array([x]),
    "dictionary": lambda x: pa.chunked_array([pa.array(x).dictionary_encode()]),
    "pyarrow scalars": lambda x: list(pa.array(x)),
    "xarray": lambda x: xr.DataArray(pd.Series(x).to_numpy()),
}


@pytest.mark.parametrize("labels", LABEL_SETS.values(), ids=LABEL_SETS)
def test_equal_labels_match_across_libraries(labels):
    for declare in CONTAINERS.values():
        known = read_labels(declare(labels), "index")
        for convert in CONTAINERS.values():
            key = convert([labels[1], labels[0], labels[1]])
            assert encode_labels(key, known, "key").values.tolist() == [1, 0, 1]


@pytest.mark.parametrize("labels", LABEL_SETS.values(), ids=LABEL_SETS)
@pytest.mark.parametrize("container", [name for name in CONTAINERS if name != "pyarrow scalars"])
def test_missing_label_stays_missing(labels, container):
    key = CONTAINERS[container]([labels[1], None, labels[0]])
    np.testing.assert_array_equal(encode_labels(key, labels, "key").values, [1, np.nan, 0])


@pytest.mark.parametrize(
    ("label", "known"),
    [
        (1, 1.0),
        (np.int8(1), True),
        (datetime.date(2024, 1, 1), DAYS[0]),
        (np.datetime64("2024-01-01"), datetime.date(2024, 1, 1)),
        (ZONED_DAYS[0].tz_convert("UTC"), ZONED_DAYS[0]),
        (("a", datetime.date(2024, 1, 1)), ("a", DAYS[0])),
    ],
)
def test_equal_values_match_across_types(label, known):
    assert match_labels([label], ["other", known], "key").tolist() == [1]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("A", "a"),
        ("a ", "a"),
        ("New\N{NO-BREAK SPACE}York", "New York"),
        ("e\N{COMBINING ACUTE ACCENT}", "é"),
        (b"a", "a"),
        ("1", 1.0),
        (1, "001"),
        ("1,5", 1.5),
        ("true", True),
        (float(np.float32(0.1)), 0.1),
        ("2024-01-01", DAYS[0]),
        ("02/01/2024", DAYS[1]),
        ("Jan 2, 2024", DAYS[1]),
        (20240101, DAYS[0]),
        (ZONED_DAYS[0], DAYS[0]),
        (pd.Period("2024-01"), DAYS[0]),
        (("A", 1), ("a", 1)),
    ],
)
def test_similar_label_raises_and_shows_both(first, second):
    for label, known in (first, second), (second, first):
        with pytest.raises(ValueError, match="resembles") as caught:
            match_labels([label], [known], "key")
        assert repr(label) in str(caught.value)
        assert repr(known) in str(caught.value)


@pytest.mark.parametrize(
    ("label", "known"),
    [("ab", "a"), (2**60 + 1, str(2**60)), ("2024-01-02", DAYS[0]), (0.11, 0.1), ("new", DAYS[0])],
)
def test_distinct_label_is_unknown(label, known):
    assert match_labels([label], [known], "key").tolist() == [UNKNOWN]


def test_declared_labels_may_differ_by_case_but_not_by_spaces():
    assert encode_labels(["aa", "Aa"], ["AA", "Aa", "aa"], "key").values.tolist() == [2, 1]
    with pytest.raises(ValueError, match=r"'a' and 'a '.*surrounding spaces"):
        gk.CategoricalDirichlet.from_data(["a", "a ", "b"])
    with pytest.raises(ValueError, match="each label once"):
        read_labels([DAYS[0], DAYS[0].date()], "index")


def test_partly_shared_axes_raise_and_list_the_difference():
    with pytest.raises(ValueError, match=r"\['intercept'\].*\['const'\]"):
        align_labels(pd.Index(["x", "intercept"]), pd.Index(["const", "x"]), "product")


def test_similar_label_in_new_rows_raises_and_unknown_label_has_density_zero():
    predictive = gk.CategoricalDirichlet(concentration=1, categories=["a", "b"]).predictive()
    assert predictive.density(["a", "c"]) == pytest.approx([0.5, 0])
    with pytest.raises(ValueError, match=r"row 1 has the unknown label 'B'.*'b'"):
        predictive.density(["a", "B"])


@pytest.mark.parametrize(
    "convert",
    [pl.DataFrame, pa.table, pa.record_batch, lambda x: {k: pa.array(v) for k, v in x.items()}],
)
def test_tables_of_every_library_have_the_same_cells(convert):
    table = read_table(convert({"n": [3, None], "day": LABEL_SETS["zoned times"]}), "table")
    np.testing.assert_array_equal(table["n"], [3, np.nan])
    assert table["day"].tolist() == ZONED_DAYS.tolist()


def test_xarray_coordinates_are_not_features():
    dataset = xr.Dataset({"y": ("site", [1.0, 2, 4])}, {"latitude": ("site", [50.0, 51, 53])})
    assert list(gk.Product.from_data(dataset).parts()) == ["y"]


def test_rows_of_a_mixture_are_selected_by_label():
    family = gk.PoissonGamma(shape=1, rate=1)
    by_day = gk.Mixture("m", family, observed=pd.Series([1, 2, 3], DAYS[[1, 0, 1]]))
    assert resolve_row_positions(by_day, [DAYS[1].date()]).tolist() == [0, 2]
    assert resolve_row_positions(by_day, [1]).tolist() == [1]
    with pytest.raises(ValueError, match="resembles"):
        resolve_row_positions(by_day, ["2024-01-01"])
    assert resolve_row_positions(gk.Mixture("m", family, index=[2, 0, 1]), [0, 2]).tolist() == [
        1,
        0,
    ]


def test_known_values_with_partly_shared_labels_raise():
    known = {"exposure": pd.Series([1, 2], ["b", "c"])}
    with pytest.raises(ValueError, match=r"\['a'\].*\['c'\]"):
        gk.Mixture("m", gk.PoissonGamma(shape=1, rate=1), index=["a", "b"], known=known)


def test_lazy_frame_raises():
    with pytest.raises(TypeError, match="collect"):
        read_table(pl.LazyFrame({"n": [1]}), "table")
