"""Keeps the rows of several Dask columns paired.

A Dask DataFrame shuffle (as in `merge`, `shuffle`, `sort_values` and `set_index`) can order the
rows of a partition differently on each computation, and Dask repeats it for each column that is
converted to an array. Columns are therefore paired only if they read the same shuffle tasks.
"""

from collections.abc import Mapping
from typing import Any

import dask
import numpy as np
import pandas as pd

from gibbskit.data.shuffles import find_shuffle_tasks

Path = tuple[Any, ...]


def is_dask_frame(column: Any) -> bool:
    """Whether `column` is a Dask DataFrame, Series or Index."""
    return dask.is_dask_collection(column) and hasattr(type(column), "map_partitions")


def check_alignment(columns: Mapping[Path, Any], error_context: str) -> None:
    """Raise `ValueError` unless row i of every column is guaranteed to be the same record."""
    (first_path, first), *others = sorted(columns.items(), key=lambda x: not is_dask_frame(x[1]))
    for path, column in others:
        if is_dask_frame(column):
            from dask.dataframe.dask_expr._expr import are_co_aligned

            if are_co_aligned(first.expr, column.expr):
                continue
            reason = "they come from different Dask DataFrames"
        elif find_shuffle_tasks(first) != find_shuffle_tasks(column):
            reason = "they are computed separately, and a merge, shuffle or sort can reorder rows"
        else:
            continue
        raise ValueError(
            f"{error_context}: the rows of {first_path[-1]!r} and {path[-1]!r} cannot be paired: "
            f"{reason}. Pass columns of one Dask DataFrame, without to_dask_array(), or call "
            "persist() on the DataFrame before selecting its columns."
        )


def split_partitions(frames: list[Any], is_shuffled: bool) -> list[Any]:
    """For each partition of the co-aligned `frames`, a delayed list of their pandas objects."""
    import dask.dataframe as dd

    combined = dd.map_partitions(
        _sort_rows if is_shuffled else _list_columns,
        *frames,
        meta=pd.Series(dtype=object),
        enforce_metadata=False,
        align_dataframes=False,
    )
    # The optimizer may give each column its own copy of a shuffle.
    return combined.to_delayed(optimize_graph=not is_shuffled)


def _list_columns(*columns: Any) -> list[Any]:
    if len(lengths := {len(column) for column in columns}) > 1:
        raise ValueError(
            f"A partition's columns have different row counts, {sorted(lengths)}. "
            "Filter the Dask DataFrame before selecting its columns."
        )
    return [x.to_series() if isinstance(x, pd.Index) else x for x in columns]


def _sort_rows(*columns: Any) -> list[Any]:
    """Order rows by their hashes, so that a recomputed partition is identical."""
    parts = _list_columns(*columns)
    hashes = [pd.util.hash_pandas_object(x, index=False, categorize=False) for x in parts]
    order = np.lexsort([column.to_numpy() for column in hashes])
    return [part.iloc[order] for part in parts]
