"""Checks a variable's data when the variable is built."""

from typing import Any

import attrs
import numpy as np

from gibbskit.data.arrays import Column, describe_position
from gibbskit.data.validation import check_support


def check_observed(variable: Any, column: Column) -> None:
    """Raise for the first row of `column` that is outside the support or the constant limits."""
    context = f"observed of {variable.title}"
    values, support = column.values, variable.support
    if support.event_rank == 1:  # Of a partly missing row, only the entries can be checked.
        is_partial = np.isnan(values).any(axis=-1, keepdims=True)
        entries = Column(np.where(is_partial, values, np.nan), column.row_index)
        entry_support = attrs.evolve(support, is_vector=False, rule=None)
        check_support(entries, entry_support, context, allow_missing=True)
        totals = np.nansum(entries.values, axis=-1)
        for position in map(tuple, np.argwhere(support.is_simplex & (totals > 1 + 1e-6))):
            raise ValueError(
                f"{context}: the observed entries of "
                f"{describe_position(position, column.row_index)} sum to "
                f"{totals[position]:g}, but a whole row must sum to 1."
            )
        values = np.where(is_partial, np.nan, values)
    check_support(Column(values, column.row_index), support, context, allow_missing=True)
    y, low, high = np.broadcast_arrays(column.values.ravel(), *variable.fixed_limits)
    for entry in np.flatnonzero((y < low) | (y > high)):
        location = describe_position(
            np.unravel_index(entry, variable.shape or (1,)), column.row_index
        )
        cause = " (it cannot exceed trials)" if "trials" in variable.parameters else ""
        cause = " (it is outside truncate)" if "truncate_low" in variable.parameters else cause
        raise ValueError(
            f"{context}: {location} is {y[entry]}, not within {low[entry]} to {high[entry]}{cause}."
        )
