"""Estimates within-cluster and between-cluster variance, from which `from_data` sets a prior.

The total variance does not estimate a cluster's: with thirty collinear clusters it is thousands of
times as large. A pilot clustering with one shared covariance estimates it instead.
"""

from typing import Any, NamedTuple

import numpy as np

from gibbskit.families.pilot import PilotClustering, whiten_rows

MAX_PILOT_ROWS = 1500
# The prior on a cluster's mean has this many times the data's variance.
MEAN_VARIANCE_FACTOR = 4


class ClusterScale(NamedTuple):
    centre: np.ndarray
    within: np.ndarray
    """A typical cluster's covariance or, for independent columns, its diagonal."""
    ratio: np.ndarray
    """The data's variance over a cluster's, along axes that make `within` the identity."""
    homogeneity: float
    """From 1, if the clusters' covariances differ widely, to 10."""
    unrounded: "ClusterScale | None" = None
    """The scale for `steps` of 0, if it differs."""


def estimate_cluster_scale(
    table: np.ndarray, *, independent: bool, steps: Any = 0.0
) -> ClusterScale:
    """Equivariant under shifts and scaling of a column, and invariant to the order of rows.

    A constant column gets a variance of 1. `steps` are the columns' grid steps.
    """
    is_empty = np.isnan(table).all(axis=1)
    table = table[~is_empty] if is_empty.any() else table
    origin = np.nanmedian(table, axis=0)
    x = table - origin
    centre = origin + np.nanmean(x, axis=0)
    is_varying = np.array([(np.abs(column) > 0).any() for column in x.T])
    default_within = np.ones(len(origin)) if independent else np.eye(len(origin))
    if not is_varying.any():
        return ClusterScale(centre, default_within, np.ones(len(origin)), 1.0)
    x = x[:, is_varying]
    unit = np.nanmedian(np.where(x == 0, np.nan, np.abs(x)), axis=0)
    x /= unit
    subsample, present_counts = _subsample_rows(x), np.isfinite(x).sum(axis=0)
    deviations = np.nan_to_num(x - np.nanmean(x, axis=0), copy=False)

    def fit_pilot(unit_steps: np.ndarray) -> ClusterScale:
        pilot = PilotClustering.from_rows(subsample, independent, unit_steps)
        fit, within, ratio = pilot.find_best_fit(), default_within.copy(), np.ones(len(origin))
        if independent:
            within[is_varying] = fit.within * unit * unit
        else:
            within[np.ix_(is_varying, is_varying)] = fit.within * unit * unit[:, None]
        squares = (whiten_rows(deviations, fit.within) ** 2).sum(axis=0)
        ratio[is_varying] = np.maximum(squares / present_counts, 1)
        unrounded = fit_pilot(np.zeros(len(unit))) if pilot.steps.any() else None
        return ClusterScale(centre, within, ratio, pilot.estimate_homogeneity(fit), unrounded)

    return fit_pilot((steps * is_varying)[is_varying] / unit)


def _subsample_rows(x: np.ndarray) -> np.ndarray:
    """Rows evenly spaced along one direction, rounded so that no change of units breaks a tie."""
    projection = np.nan_to_num(x) @ np.log(np.arange(x.shape[1]) + np.pi)
    count = min(len(x), MAX_PILOT_ROWS)
    rows = np.argsort(projection)[((np.arange(count) + 0.5) * len(x) / count).astype(int)]
    return np.round(x[rows] * 2**16) / 2**16
