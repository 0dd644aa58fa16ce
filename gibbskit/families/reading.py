"""Reads and validates the input of `from_data`. A Dask array is subsampled."""

from typing import Any

import numpy as np

from gibbskit.data.screening import screen_frame
from gibbskit.data.validation import check_support, read_values
from gibbskit.family import ConjugateFamily
from gibbskit.mixtures.chunked import is_chunked, load_subsample
from gibbskit.mixtures.rows import Columns, read_rows
from gibbskit.support import Support


def read_data(y: Any, support: Support, family: type) -> np.ndarray:
    """Validated rows, with NaN for those that are missing."""
    name = getattr(y, "name", None)
    context = f"The data for {family.__name__}"
    if isinstance(name, str):
        context += f", column {name!r}"
    y = load_subsample(y)
    if support.is_vector:
        screen_frame(y, context)
    column = read_values(y, support, context)
    check_support(column, support, context, allow_missing=True)
    if np.isnan(column.values).all():
        raise ValueError(f"{context} has no rows with data.")
    return np.atleast_2d(column.values) if support.is_vector else np.atleast_1d(column.values)


def read_with_known(family: ConjugateFamily, y: Any, known: Any) -> Columns:
    """The validated rows that are not missing, with their known values."""
    context = f"The data for {type(family).__name__}"
    if is_chunked(y):
        per_row = {name: x for name, x in (known or {}).items() if np.ndim(x)}
        sample = dict(load_subsample({"y": y, **per_row}))
        y, known = sample.pop("y"), {**(known or {}), **sample}
    rows = read_rows(family, y, known, context)
    if rows.missing.all():
        raise ValueError(f"{context} has no rows with data.")
    return rows.take(~rows.missing).parts[0]
