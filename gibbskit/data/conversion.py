"""Converts the containers of other libraries to pandas or NumPy objects."""

import functools
from collections.abc import Iterable
from typing import Any

import pandas as pd


def convert_container(data: Any) -> Any:
    """A polars, pyarrow or xarray object as a pandas or NumPy one; anything else unchanged.

    The index of a converted frame is not the user's: call `get_row_index` on the original.
    """
    if not hasattr(type(data), "to_pandas") and not hasattr(type(data), "collect_schema"):
        return data
    if hasattr(data, "data_vars"):
        return data.to_dataframe()[list(data.data_vars)]
    if hasattr(data, "dims"):
        has_column_labels = data.ndim == 2 and data.dims[1] in data.indexes
        return data.to_pandas() if has_column_labels else data.to_numpy()

    import narwhals  # Deferred: programs that use only NumPy and pandas skip the import time.

    wrapped = narwhals.from_native(data, allow_series=True, pass_through=True)
    if isinstance(wrapped, narwhals.LazyFrame):
        raise TypeError(f"A {type(data).__name__} is not materialized. Call its .collect() first.")
    if isinstance(wrapped, narwhals.DataFrame):
        return pd.DataFrame({x.name: _convert_series(x) for x in wrapped.iter_columns()})
    if isinstance(wrapped, narwhals.Series):
        return _convert_series(wrapped)
    if not hasattr(data, "__arrow_c_array__"):
        return data.to_pandas()

    import pyarrow  # narwhals wraps only the chunked forms of an array and of a record batch.

    is_batch = isinstance(data, pyarrow.RecordBatch)
    return convert_container(pyarrow.table(data) if is_batch else pyarrow.chunked_array([data]))


def _convert_series(series: Any) -> Any:
    """Avoids `to_pandas`, for which polars needs pyarrow."""
    import narwhals

    dtype = series.dtype
    if dtype == narwhals.Enum:
        return pd.Categorical(series.to_list(), dtype.categories, ordered=True)
    if dtype == narwhals.Categorical:
        if narwhals.is_ordered_categorical(series):  # A pyarrow dictionary.
            return series.to_native().to_pandas().array
        return pd.Categorical(series.to_list())  # Sorted: the order of appearance means nothing.
    if dtype == narwhals.Date:
        return series.to_numpy().astype(object)
    if dtype == narwhals.Datetime and dtype.time_zone:
        instants = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None).to_numpy()
        return pd.DatetimeIndex(instants, tz="UTC").tz_convert(dtype.time_zone).array
    return series.to_numpy()


def get_row_index(data: Any) -> pd.Index | None:
    """The index of a pandas object, or the coordinate of an xarray's first dimension."""
    if isinstance(data, pd.Series | pd.DataFrame):
        return data.index
    if hasattr(type(data), "indexes"):
        return data.indexes.get(next(iter(data.dims), None))
    return None


def get_declared_categories(data: Any) -> pd.Index | None:
    """The categories of a categorical column, in their order."""
    dtype = get_categorical_dtype(data)
    return None if dtype is None else dtype.categories


def get_categorical_dtype(data: Any) -> pd.CategoricalDtype | None:
    data = convert_container(data)
    if isinstance(data, pd.DataFrame) and data.shape[1] == 1:
        data = data.iloc[:, 0]
    dtype = getattr(data, "dtype", None)
    return dtype if isinstance(dtype, pd.CategoricalDtype) else None


def materialize_iterator(data: Any) -> Any:
    """`data`, as a list if it is an iterator, which a second read would find exhausted."""
    has_size = hasattr(data, "__len__") or hasattr(data, "shape")
    return list(data) if isinstance(data, Iterable) and not has_size else data


def get_axis_indexes(data: Any) -> list[pd.Index | None]:
    """The coordinate of each dimension of an xarray, or else the row index alone."""
    if hasattr(type(data), "indexes"):
        return [data.indexes.get(dimension) for dimension in data.dims]
    return [get_row_index(data)]


def defer_matrix_products(operand_type: type) -> None:
    """Make `frame @ operand` call the operand's `__rmatmul__`.

    pandas defers every other operator by `__pandas_priority__`, but here it would convert the
    operand to an array, and the column names would be lost.
    """
    for container in pd.DataFrame, pd.Series:

        def multiply(self: Any, other: Any, original: Any = container.__matmul__) -> Any:
            return NotImplemented if isinstance(other, operand_type) else original(self, other)

        container.__matmul__ = functools.wraps(container.__matmul__)(multiply)
