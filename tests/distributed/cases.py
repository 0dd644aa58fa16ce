"""Data with known answers, for the sharded tests and benchmark."""

import itertools

import dask.array as da
import numpy as np
import pytest
from arviz_stats.base import array_stats
from distributed import LocalCluster

import gibbskit as gk
from gibbskit.testing import exact_partitions

POISSON = gk.PoissonGamma(shape=2, rate=0.4)
NORMAL = gk.NormalGamma(mean=3, strength=0.02, shape=2, rate=2)
# The counts are powers of 2, so a cluster's total is a bit mask of its rows.
SMALL_COUNTS = np.array([4.0, 1, 16, 2, 8])
MEANS = np.array([0.0, 5, 10, -6, 20])
WEIGHTS = np.array([0.4, 0.3, 0.2, 0.099, 0.001])
IGNORE_CONVERGENCE_WARNINGS = pytest.mark.filterwarnings("ignore::gibbskit.ConvergenceWarning")


def create_local_cluster(worker_count):
    return LocalCluster(
        n_workers=worker_count,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )


def generate_normal_clusters(rows, chunks):
    """Dask arrays of rows from five unit Normals, and of each row's true cluster."""
    rng, chunk_size = da.random.default_rng(1), rows // chunks
    true_labels = rng.random(rows, chunks=chunk_size).map_blocks(
        np.cumsum(WEIGHTS).searchsorted, dtype=int
    )
    return true_labels.map_blocks(MEANS.take, dtype=float) + rng.normal(
        size=rows, chunks=chunk_size
    ), true_labels


def create_small_mixture(process=None, chunks=(2, 1, 2)):
    return gk.Mixture("y", POISSON, process, observed=da.from_array(SMALL_COUNTS, (chunks,)))


def compute_z_scores(fit, process=None):
    """Z-scores of the cluster count and of each row pair's co-clustering probability."""
    labels, probabilities = exact_partitions(
        gk.Mixture("y", POISSON, process, observed=SMALL_COUNTS)
    )
    stored = fit.partitions["y"]
    totals = stored.table[:, 1].round().astype(int)
    assert (np.add.reduceat(totals, stored.starts.ravel()) == SMALL_COUNTS.sum()).all()
    checks = [(stored.counts, labels.max(axis=1) + 1)]
    for i, j in itertools.combinations(range(len(SMALL_COUNTS)), 2):
        pair_mask = int(SMALL_COUNTS[i] + SMALL_COUNTS[j])
        is_paired = np.add.reduceat(totals & pair_mask == pair_mask, stored.starts.ravel())
        checks.append((is_paired.reshape(fit.shape), labels[:, i] == labels[:, j]))
    return np.array(
        [
            (draws.mean() - probabilities @ exact) / array_stats.mcse(draws.astype(float))
            for draws, exact in checks
        ]
    )


def assert_same_draws(first, second):
    np.testing.assert_array_equal(first.flat, second.flat)
    np.testing.assert_array_equal(first.partitions["y"].table, second.partitions["y"].table)
