"""`RowOrdering`: the positions of a mixture's rows within a chain."""

from typing import NamedTuple

import numpy as np

from gibbskit.mixtures.rows import Rows
from gibbskit.variables.observations import group_rows


class RowOrdering(NamedTuple):
    """The order in which kernels visit a mixture's rows. Missing rows are omitted.

    If many rows are equal they are adjacent, and one row of `distinct` represents each run.
    """

    distinct: Rows
    order: np.ndarray
    """The index of the user's row at each position."""
    distinct_indexes: np.ndarray
    """The index into `distinct` at each position."""
    starts: np.ndarray
    """The first position of each distinct row, followed by the number of positions."""

    @classmethod
    def from_rows(cls, rows: Rows, order: np.ndarray, pools_rows: bool = True) -> "RowOrdering":
        selected, row_count = rows.take(order), len(order)
        columns = [x for part in selected.parts for x in (part.y, *part.known.values())]
        max_group_count = row_count / 2 if row_count <= 2000 else row_count / 16
        groups = group_rows(columns, row_count, max_group_count) if pools_rows else None
        if groups is None:
            return cls(
                selected, order, np.arange(row_count, dtype=np.uint32), np.arange(row_count + 1)
            )
        positions = np.argsort(groups, kind="stable")
        starts = np.concatenate([[0], np.cumsum(np.bincount(groups))])
        distinct = selected.take(positions[starts[:-1]])
        return cls(distinct, order[positions], groups[positions].astype(np.uint32), starts)
