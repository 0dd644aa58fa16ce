"""Copies users' data to NumPy arrays; numbers become float64, with NaN for missing values."""

import decimal
import numbers
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np
import pandas as pd

from gibbskit.data.conversion import convert_container, get_row_index, materialize_iterator
from gibbskit.data.shuffles import find_shuffle_tasks
from gibbskit.data.text import is_plain_number


class Column(NamedTuple):
    values: np.ndarray
    row_index: pd.Index | None


def read_array(data: Any, context: str) -> Column:
    """A copy of `data` as an array of any dtype. `context` prefixes each error message."""
    if find_shuffle_tasks(data):
        raise ValueError(
            f"{context} comes from a Dask merge, shuffle or sort, which can order rows differently "
            "for each column. Call compute() on the DataFrame before selecting its columns."
        )
    row_index, data = get_row_index(data), convert_container(data)
    if isinstance(data, pd.Series | pd.DataFrame):
        return Column(data.to_numpy(copy=True), row_index)
    if isinstance(data, np.ma.MaskedArray):
        values = data.data.astype(float if data.dtype.kind in "fiub" else object)
        values[np.ma.getmaskarray(data)] = np.nan
        return Column(values, None)
    if isinstance(data, set | frozenset | Mapping):
        raise TypeError(f"{context} must be numbers in order, not a {type(data).__name__}.")
    data = materialize_iterator(data)
    if isinstance(data, list) and data and hasattr(data[0], "as_py"):
        data = [item.as_py() for item in data]  # NumPy reads pyarrow's text scalars as bytes.
    try:
        values = np.array(data)
    except ValueError:
        raise ValueError(f"{context} is ragged: its rows differ in length.") from None
    if values.dtype.kind == "U" and isinstance(data, list | tuple):
        values = np.array(data, object)  # Otherwise NumPy converts numbers and NaN to strings.
    return Column(values, row_index)


def read_numbers(data: Any, context: str) -> Column:
    column = read_array(data, context)
    values = column.values
    if values.dtype.kind not in "fiub":
        if not is_numeric(values):
            _raise_not_numeric(column, get_column_labels(data), context)
        is_present = ~np.asarray(pd.isna(values))
        values = np.full(values.shape, np.nan)
        values[is_present] = column.values[is_present].astype(float)
    return Column(np.array(values, np.float64, order="C", copy=None), column.row_index)


def is_numeric(values: np.ndarray) -> bool:
    """Whether every value that is not missing is a real number or a boolean."""
    if values.dtype.kind in "fiub":
        return True
    if values.size and isinstance(values.flat[0], str):
        return False
    present = values[~np.asarray(pd.isna(values))]
    # Testing each type once, and not each item, keeps a million objects fast.
    return all(
        map(is_real_type, set(map(type, present if values.dtype == object else present[:1])))
    )


def is_real_type(item_type: type) -> bool:
    is_duration = issubclass(item_type, np.timedelta64)  # NumPy counts it among the integers.
    return issubclass(item_type, numbers.Real | np.bool_ | decimal.Decimal) and not is_duration


def get_column_labels(data: Any) -> pd.Index | None:
    """The column names of a frame of any library."""
    if hasattr(type(data), "indexes"):  # xarray. Its values may be lazy, so do not convert them.
        return data.indexes.get(data.dims[1]) if getattr(data, "ndim", None) == 2 else None
    if not hasattr(type(data), "columns"):
        return None
    names = data.column_names if hasattr(type(data), "column_names") else data.columns
    return names if isinstance(names, pd.Index) else pd.Index(names)


def describe_row(position: int, row_index: pd.Index | None) -> str:
    label = position if row_index is None else row_index[position : position + 1].tolist()[0]
    return f"row {position}" if label == position else f"row {position} (index {label!r})"


def describe_position(position: Sequence[Any], row_index: pd.Index | None) -> str:
    """For an index into an array of any number of axes."""
    if not len(position):
        return "it"
    row, others = describe_row(int(position[0]), row_index), list(map(int, position[1:]))
    return f"{row}, column {others[0] if len(others) == 1 else tuple(others)}" if others else row


def _raise_not_numeric(column: Column, column_labels: pd.Index | None, context: str) -> NoReturn:
    cells = column.values.ravel()
    invalid = [j for j in np.flatnonzero(~pd.isna(cells)) if not is_real_type(type(cells[j]))]
    # One "?" makes a CSV reader keep the whole column as text: report that cell, not the first.
    causes = (j for j in invalid if not (isinstance(cells[j], str) and is_plain_number(cells[j])))
    first = next(causes, invalid[0])
    position = np.unravel_index(first, column.values.shape)
    location = describe_row(int(position[0]), column.row_index) if position else "it"
    if column_labels is not None:
        location += f" of column {column_labels.tolist()[position[1]]!r}"
    cell = cells[first].item() if isinstance(cells[first], np.str_ | np.number) else cells[first]
    raise TypeError(
        f"{context} must be numeric, but {location} is {cell!r}. Convert it, with NaN for a "
        "missing value. Labels can index a vector, or be compared, as in x == 'yes'."
    )
