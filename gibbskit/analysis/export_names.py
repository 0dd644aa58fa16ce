"""Names and coordinate values that both netCDF and ArviZ accept."""

import re
from typing import Any

import numpy as np
import pandas as pd

from gibbskit.variables.graph import Graph

# ArviZ creates dimensions with these names. The first set also collides with variable names.
RESERVED_NAMES = frozenset({"chain", "draw", "sample", "metric", "summary"})
RESERVED_DIMENSIONS = frozenset({"__sample__", "ci_bound", "hdi", "label"})
MAX_NAME_BYTES = 200  # netCDF allows 256, and a dimension adds a prefix.
_UNWRITABLE = re.compile(r"[\x00\ud800-\udfff]")


class NameTable:
    """Allocates a unique name to each tuple of parts, and returns it on every later request."""

    def __init__(self, graph: Graph) -> None:
        self._names: dict[tuple[Any, ...], str] = {}
        self._used = set(RESERVED_NAMES)
        # The user's valid names are allocated first, so that they never change.
        for name in sorted(graph.named, key=lambda x: _sanitize_name(x) != x or x in self._used):
            self.get_name(name)

    def get_name(self, *parts: Any, is_axis: bool = False) -> str:
        key = parts, is_axis  # A table's column may be called "dim_0" too.
        if key not in self._names:
            name = _sanitize_name("_".join(map(str, parts)))
            while name in self._used:
                name += "_"
            self._used.add(name)
            self._names[key] = name
        return self._names[key]


def _sanitize_name(name: str) -> str:
    """netCDF forbids slashes and control characters, and restricts the first and last character."""
    if len(encoded := name.encode(errors="replace")) > MAX_NAME_BYTES:
        name = encoded[:MAX_NAME_BYTES].decode(errors="ignore")
    return re.sub(r"[/\x00-\x1f\x7f\ud800-\udfff]|^[^\w\x80-\U0010ffff]|\s$", "_", name)


def convert_labels(labels: pd.Index) -> np.ndarray:
    """Numbers and datetimes unchanged, and any other labels as strings that HDF5 can store."""
    values = labels.to_numpy()
    if values.dtype.kind in "iufM":
        return values
    return np.array([_UNWRITABLE.sub("\ufffd", str(x)) for x in values], str)
