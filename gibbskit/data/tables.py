"""Reads tables, and compares their column names."""

from collections.abc import Mapping, Sized
from typing import Any

import numpy as np
import pandas as pd

from gibbskit.data.arrays import get_column_labels, read_array
from gibbskit.data.conversion import convert_container, get_row_index
from gibbskit.data.labels import check_label_order, is_named
from gibbskit.data.validation import get_shared_index


def read_table(data: Any, context: str) -> pd.DataFrame:
    """Named columns, from a frame of any library, a mapping, an xarray Dataset or a matrix."""
    row_index, data = get_row_index(data), convert_container(data)
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, Mapping):
        row_index = get_shared_index(map(get_row_index, data.values()), context)
        lengths = {name: len(column) for name, column in data.items() if isinstance(column, Sized)}
        if len(set(lengths.values())) > 1:
            raise ValueError(f"{context}: the columns' lengths disagree: {lengths}.")
        columns = {name: convert_container(column) for name, column in data.items()}
        table = pd.DataFrame(
            {name: x.array if isinstance(x, pd.Series) else x for name, x in columns.items()}
        )
    else:
        is_records = isinstance(data, np.ndarray) and data.dtype.names
        table = pd.DataFrame(data if is_records else read_array(data, context).values)
        table = table.infer_objects()
    return table if row_index is None else table.set_axis(row_index)


def is_frame_like(data: Any) -> bool:
    """Whether `data` is a frame of any library, or an xarray Dataset."""
    return hasattr(type(data), "data_vars") or hasattr(type(data), "columns")


def list_column_names(key: Any) -> list[Any]:
    """The columns of a part of a table."""
    return list(key) if isinstance(key, tuple) else [key]


def get_nested_column_labels(data: Any) -> Any:
    """The column names of a frame, recursively for each value of a mapping; otherwise None."""
    if isinstance(data, Mapping):
        return {key: get_nested_column_labels(item) for key, item in data.items()}
    return get_column_labels(data)


def check_column_order(fitted: Any, data: Any, context: str) -> None:
    """Vector rows are read by position, so new ones must keep the `fitted` column order."""
    if isinstance(fitted, Mapping) and isinstance(data, Mapping):
        for key in fitted.keys() & data.keys():
            check_column_order(fitted[key], data[key], f"{context}, {key!r}")
    elif isinstance(fitted, pd.Index) and not isinstance(data, Mapping):
        column_labels = get_column_labels(data)
        column_labels = get_row_index(data) if column_labels is None else column_labels
        if column_labels is not None:
            pair = (column_labels, fitted) if is_named(column_labels) else (fitted, column_labels)
            check_label_order(*pair, context)
