"""Users' Dask arrays and frames, split into blocks that hold the same rows of each."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
import pandas as pd

from gibbskit.data.arrays import read_array
from gibbskit.data.conversion import get_row_index
from gibbskit.data.shuffles import find_shuffle_tasks
from gibbskit.data.validation import get_shared_index
from gibbskit.distributed.alignment import (
    check_alignment,
    is_dask_frame,
    split_partitions,
)
from gibbskit.mixtures.chunked import is_chunked

SUBSAMPLE_ROWS, SUBSAMPLE_CELLS = 100_000, 2_000_000


class Source(NamedTuple):
    blocks: list[Any]
    """Delayed copies of the data, each with one range of rows in place of every array."""
    sizes: list[int]
    width: int
    """The number of cells in a row."""
    is_shuffled: bool
    """Whether the rows come from a shuffled DataFrame, so that their positions are arbitrary."""

    @classmethod
    def from_data(cls, data: Mapping[str, Any], error_context: str) -> "Source":
        """`data` holds single values, columns, and mappings of these. Empty chunks are dropped."""
        get_shared_index((get_row_index(x) for _, x in _iterate_columns(data, ())), error_context)
        columns = {path: _read_column(x, error_context) for path, x in _iterate_columns(data, ())}
        check_alignment(columns, error_context)
        frames = {path: x for path, x in columns.items() if is_dask_frame(x)}
        arrays = {
            path: _compute_chunk_sizes(x) for path, x in columns.items() if path not in frames
        }
        is_shuffled = any(map(find_shuffle_tasks, frames.values()))
        if frames:
            first_path = next(iter(frames))
            partitions = split_partitions(list(frames.values()), is_shuffled)
            sizes = dask.compute(*(dask.delayed(len)(part[0]) for part in partitions))
            partitions = list(itertools.compress(partitions, sizes))
            split_columns = {
                path: [part[j] for part in partitions] for j, path in enumerate(frames)
            }
        else:
            first_path = next(path for path, x in arrays.items() if is_chunked(x))
            sizes, split_columns = arrays[first_path].chunks[0], {}
        sizes = [int(size) for size in sizes if size]
        for path, array in arrays.items():
            if len(array) != sum(sizes):
                raise ValueError(
                    f"{error_context}: {first_path[-1]} has {sum(sizes)} rows, "
                    f"but {path[-1]} has {len(array)}."
                )
            if frames and isinstance(array, pd.Series | pd.DataFrame):
                # Keep the index, which is compared with each partition's.
                bounds = itertools.pairwise([0, *itertools.accumulate(sizes)])
                split_columns[path] = [array.iloc[start:stop] for start, stop in bounds]
            elif sizes:
                split_columns[path] = _split_column(array, sizes, error_context)
        blocks = [
            _replace_columns(
                data, {path: batches[j] for path, batches in split_columns.items()}, ()
            )
            for j in range(len(sizes))
        ]
        width = sum(int(np.prod(x.shape[1:])) for x in (frames | arrays).values())
        return cls(blocks, sizes, width, is_shuffled)

    @property
    def starts(self) -> list[int]:
        return [0, *itertools.accumulate(self.sizes)][:-1]


def _iterate_columns(data: Any, path: tuple[Any, ...]) -> Iterator[tuple[tuple[Any, ...], Any]]:
    if isinstance(data, Mapping):
        for key, value in data.items():
            yield from _iterate_columns(value, (*path, key))
    elif is_chunked(data) or np.ndim(data):
        yield path, data


def _replace_columns(data: Any, columns: Mapping[Any, Any], path: tuple[Any, ...]) -> Any:
    if isinstance(data, Mapping):
        return {key: _replace_columns(value, columns, (*path, key)) for key, value in data.items()}
    return columns.get(path, data)


def _read_column(column: Any, error_context: str) -> Any:
    """A NumPy or Dask array, or a pandas or Dask frame or series."""
    if is_dask_frame(column):
        return column
    if isinstance(column, pd.Series | pd.DataFrame):
        return column.copy()
    if not is_chunked(column):
        return read_array(column, error_context).values
    array = getattr(column, "data", column)  # xarray wraps one.
    if not isinstance(array, da.Array) or not array.ndim:
        raise TypeError(
            f"{error_context} must be a Dask array of rows, a Dask DataFrame or Series, or a "
            f"mapping of column names to these, not {column!r:.80}."
        )
    return array


def _compute_chunk_sizes(array: Any) -> Any:
    """`array`, with known chunk sizes."""
    return array.copy().compute_chunk_sizes() if np.isnan(array.shape).any() else array


def _split_column(column: Any, sizes: list[int], error_context: str) -> list[Any]:
    chunks = (tuple(sizes), *column.shape[1:])
    if not is_chunked(column):
        column = da.from_array(read_array(column, error_context).values, chunks)
    # Task fusion would repeat, for each column, the shuffle tasks that the columns must share.
    can_optimize = not find_shuffle_tasks(column)
    return list(column.rechunk(chunks).to_delayed(optimize_graph=can_optimize).ravel())


def gather_subsample(
    blocks: list[Any], sizes: list[int], width: int, take: Callable[[Any, np.ndarray], Any]
) -> list[Any]:
    """`take(block, rows)` of each block, for a uniform subsample independent of chunking."""
    bounds = np.cumsum([0, *sizes])
    count = min(bounds[-1], SUBSAMPLE_ROWS, max(SUBSAMPLE_CELLS // width, 1000))
    selected = np.sort(np.random.default_rng(0).choice(bounds[-1], count, replace=False))
    rows_by_block = np.split(selected, np.searchsorted(selected, bounds[1:-1]))
    tasks = [
        dask.delayed(take)(block, rows - start)
        for block, rows, start in zip(blocks, rows_by_block, bounds, strict=False)
        if len(rows)
    ]
    return list(dask.compute(*tasks))


def compute_subsample(data: Any) -> Any:
    """A subsample of an array, or of a mapping of arrays, in memory and in the same form."""
    source = Source.from_data({"data": data}, "The data")
    if not source.sizes:
        raise ValueError("The data has no rows.")
    batches = gather_subsample(source.blocks, source.sizes, source.width, _take_rows)
    columns = {
        path: _concatenate_batches([batch[path] for batch in batches]) for path in batches[0]
    }
    return _replace_columns(data, columns, ("data",))


def _take_rows(block: Any, rows: np.ndarray) -> dict[Any, Any]:
    return {path: column.take(rows, axis=0) for path, column in _iterate_columns(block, ())}


def _concatenate_batches(batches: list[Any]) -> Any:
    if isinstance(batches[0], pd.Series | pd.DataFrame):
        return pd.concat(batches)
    return (np.ma if any(map(np.ma.isMA, batches)) else np).concatenate(batches)
