"""Checks data against a support, and the row indexes of inputs against each other."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from gibbskit.data.arrays import Column, describe_position, read_numbers
from gibbskit.data.labels import encode_labels, normalize_labels
from gibbskit.support import Support


def read_cells(data: Any, support: Support, context: str, strict: bool = True) -> Column:
    """Numbers, or the positions of labels, in the shape of `data`. They are not checked."""
    if support.categories is None:
        return read_numbers(data, context)
    return encode_labels(data, support.categories, context, strict)


def read_values(data: Any, support: Support, context: str, strict: bool = True) -> Column:
    """Numbers or labels, shaped as one row or many of `support`. The values are not checked."""
    values, index = read_cells(data, support, context, strict)
    if not support.is_vector:
        values = values[:, 0] if values.ndim == 2 and values.shape[1] == 1 else values
        if values.ndim > 1:
            raise ValueError(f"{context} must be one column, but has shape {values.shape}.")
        return Column(values, index)
    if values.ndim == 1 and (support.length == 1 or (support.length and not len(values))):
        values = values.reshape(-1, support.length)
    if values.ndim not in (1, 2) or support.length not in (None, values.shape[-1]):
        hint = " Is it transposed?" if values.shape[:1] == (support.length,) else ""
        expected = f"{support.length or 'several'} columns"
        raise ValueError(f"{context} must have {expected}, but has shape {values.shape}.{hint}")
    return Column(values, index if values.ndim == 2 else None)


def find_missing_rows(values: np.ndarray, support: Support) -> np.ndarray:
    missing = np.isnan(values)
    return missing.all(axis=tuple(range(-support.event_rank, 0)))


def check_support(
    column: Column, support: Support, context: str, *, allow_missing: bool = False, **known: Any
) -> None:
    """Raise for the first row that is outside `support`."""
    values = column.values
    with np.errstate(invalid="ignore"):
        is_invalid = ~support.contains(values, **known)
    if allow_missing:
        is_invalid &= ~find_missing_rows(values, support)
    if not is_invalid.any():
        return
    position = np.unravel_index(np.argmax(is_invalid), is_invalid.shape)
    value, location = values[position], describe_position(position, column.row_index)
    if np.isnan(value).any():
        remedy = "Fill it in, or drop the row."
        if allow_missing:
            remedy = (
                "A vector row must be complete or all NaN: set it to NaN, or make that column "
                "a part of its own, outside any group, in a Product."
            )
        raise ValueError(f"{context}: {location} has a missing value (NaN). {remedy}")
    subject = "each entry" if support.is_vector else "it"
    remedy = " Correct it, or mark it as missing with NaN." if allow_missing else ""
    raise ValueError(
        f"{context}: {location} is {value.tolist()}, but {subject} must be "
        f"{support.description}.{remedy}"
    )


def get_shared_index(indexes: Iterable[pd.Index | None], context: str) -> pd.Index | None:
    """The one row index among inputs whose rows are matched by position."""
    present = [index for index in indexes if index is not None]
    for other in present[1:]:
        first = present[0]
        if not other.equals(first) and normalize_labels(other) != normalize_labels(first):
            raise ValueError(
                f"{context}: the indexes disagree in their labels or order, "
                f"{first[:20].tolist()!r:.80} and {other[:20].tolist()!r:.80}, so the rows may not "
                "correspond. Take them from one frame, or pass .to_numpy() to match by position."
            )
    return present[0] if present else None
