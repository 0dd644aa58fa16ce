"""The initial partition of a chain, which approximates the data's clusters."""

import contextlib
import functools
from typing import Any

import numpy as np
from numpy.random import Generator

from gibbskit.compiler import Call, replace_fields
from gibbskit.kernels import Instantiated, SplitMerge
from gibbskit.kernels.base import create_bundle
from gibbskit.kernels.split_merge import SPLIT_PROBABILITY
from gibbskit.mixtures.clusters import ASSIGNED_COUNT, CapacityError, Clusters
from gibbskit.mixtures.mixture import Mixture
from gibbskit.mixtures.row_ordering import RowOrdering
from gibbskit.state import State

INITIAL_ROW_COUNT, GROWTH_FACTOR = 50, 1.6


@functools.singledispatch
def sample_initial_labels(
    mixture: Mixture, state: State, given: Any, rng: Generator, sweep_multiplier: int = 1
) -> np.ndarray:
    """A label for each row position: `given`, or grown from a subsample (Obermeyer, Glidden and
    Jonas 2014). Clusters form on a small subsample, where moves are cheap."""
    order = mixture.row_ordering.order
    if given is not None and mixture.is_observed:
        labels = np.unique(given[order], return_inverse=True)[1]
        if mixture.process.max_cluster_count <= labels.max():
            raise ValueError(f"init of {mixture.name!r} has more clusters than its prior allows.")
        return labels
    rows = mixture.get_chain_rows(state.graph, state.values)
    row_ordering, seed = (
        RowOrdering.from_rows(rows, rng.permutation(order), pools_rows=False),
        rng.integers(2**62),
    )
    capacity, labels = 64, np.empty(rows.size, np.int32)
    while True:
        clusters = Clusters.create_empty(mixture, state.graph, state.values, capacity, row_ordering)
        with contextlib.suppress(CapacityError):
            _grow_partition(mixture, clusters, state, np.random.default_rng(seed), sweep_multiplier)
            labels[row_ordering.order] = clusters.labels
            return labels[order]
        capacity *= 2


def _grow_partition(
    mixture: Mixture, clusters: Clusters, state: State, rng: Generator, sweep_multiplier: int
) -> None:
    sweep, split_merge = (
        replace_fields(
            kernel,
            workspace=create_bundle(clusters=clusters, **kernel.allocate_scratch(clusters, state)),
        )
        for kernel in (Instantiated(mixture), SplitMerge(mixture))
    )
    run_sweep, run_split_merge = (
        Call(type(kernel).step, kernel, state, rng) for kernel in (sweep, split_merge)
    )
    row_count, assigned_count, rates = len(clusters.labels), 0, split_merge.workspace.rates
    while assigned_count < row_count:
        clusters.counters[ASSIGNED_COUNT] = assigned_count = min(
            max(INITIAL_ROW_COUNT, int(assigned_count * GROWTH_FACTOR)), row_count
        )
        for _ in range(
            int(np.clip(sweep_multiplier * 20_000 / assigned_count, 1, sweep_multiplier * 5))
        ):
            run_sweep()
            rates[:] = (
                5 * min(clusters.count, 100) * min(1, 10_000 / assigned_count),
                SPLIT_PROBABILITY,
            )
            run_split_merge()
        # Overlapping halves of one cluster merge slowly with many rows, so try each pair now.
        rates[:] = min(clusters.count, 100) ** 2 * min(1, (30_000 / assigned_count) ** 2), 0
        run_split_merge()
