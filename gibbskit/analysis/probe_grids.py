"""Grids over the entries of an unknown, and batches of entries that can move together."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from gibbskit.variables.variable import Variable

MAX_EXHAUSTIVE_COUNT = 2_000
_DISTANCES = np.unique(np.round(1.2 ** np.arange(55)))
_INTEGER_OFFSETS = np.concatenate([-_DISTANCES[::-1], [0], _DISTANCES])
_REAL_OFFSETS = np.sinh(np.arange(-40, 41) / 4) / 20
"""In posterior standard deviations: from 0.01 to 550."""


def count_grid_points(variable: Variable) -> int:
    return len(_get_offsets(variable))


def build_grid(
    variable: Variable, entries: np.ndarray, centres: np.ndarray, scales: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Values and log quadrature weights by draw, point and entry, from `centres` by draw and entry.

    Every grid contains its centre. `scales` apply to a continuous variable.
    """
    low, high = (np.broadcast_to(x, variable.size)[entries] for x in variable.fixed_limits)
    offsets, centres = _get_offsets(variable)[:, None], centres[:, None]
    if _is_enumerable(variable):
        values = np.broadcast_to(low + offsets, (len(centres), len(offsets), len(entries)))
    else:
        values = centres + offsets * (1 if variable.support.integer else scales[:, None])
    is_inside = (low <= values) & (values <= high)
    log_weights = np.where(is_inside, np.log(np.gradient(offsets, axis=0)), -np.inf)
    return np.where(is_inside, values, centres), log_weights


def _is_enumerable(variable: Variable) -> bool:
    low, high = variable.fixed_limits
    return variable.support.integer and np.max(high - low) < MAX_EXHAUSTIVE_COUNT


def _get_offsets(variable: Variable) -> np.ndarray:
    if _is_enumerable(variable):
        low, high = variable.fixed_limits
        return np.arange(max(np.max(high - low), 1) + 1.0)
    return _INTEGER_OFFSETS if variable.support.integer else _REAL_OFFSETS


def partition_entries(entries: np.ndarray, incidence: sparse.csr_array) -> Iterator[np.ndarray]:
    """Batches of `entries` in which no row of `incidence` has two (Luby's graph colouring)."""
    priorities = np.random.default_rng(0).permutation(incidence.shape[1])
    while len(entries):
        rows, columns = incidence[:, entries].nonzero()
        pair_priorities, row_maxima = (
            priorities[entries[columns]],
            np.zeros(incidence.shape[0], int),
        )
        np.maximum.at(row_maxima, rows, pair_priorities)
        deferred = np.unique(columns[pair_priorities < row_maxima[rows]])
        yield np.delete(entries, deferred)
        entries = entries[deferred]
