"""Recognises data that Dask holds in chunks, without importing Dask."""

import functools
import importlib.metadata
from collections.abc import Mapping
from typing import Any, Protocol


class ChunkedBackend(Protocol):
    """The module that the entry point `dask` of the group `gibbskit.backends` names."""

    ShardedMixture: type
    """The subclass that `Mixture(...)` instantiates for chunked rows."""

    def compute_subsample(self, data: Any) -> Any:
        """A fixed subsample of the rows of `data`, in memory and in the same form."""


@functools.cache
def load_backend() -> ChunkedBackend:
    """Import the back end, which registers its kernel and tables with the layers below it."""
    return importlib.metadata.entry_points(group="gibbskit.backends")["dask"].load()


def is_chunked(data: Any) -> bool:
    """Whether `data` is a Dask collection, or a mapping of columns among which is one."""
    if isinstance(data, Mapping):
        return any(map(is_chunked, data.values()))
    return hasattr(type(data), "__dask_graph__") and data.__dask_graph__() is not None


def load_subsample(data: Any) -> Any:
    """A fixed subsample of the rows of chunked `data`, in memory. Other data is unchanged."""
    if not is_chunked(data):
        return data
    return load_backend().compute_subsample(data)
