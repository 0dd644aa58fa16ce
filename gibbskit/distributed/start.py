"""Initializes a sharded chain from clusters that have converged on a subsample.

With millions of rows `Blocked` almost never splits or merges large clusters, so the initial state
must have the correct ones. A spurious cluster of a few hundred rows would be scaled up too, and
persist. So the rows are added gradually, under `SPARSE_PROCESS`, which penalizes new clusters.
"""

from typing import Any

import numpy as np
from numpy.random import Generator

from gibbskit.compiler import replace_fields
from gibbskit.distributed.mixture import ShardedMixture
from gibbskit.distributed.tasks import ValidatedMixture
from gibbskit.kernels import Blocked, SplitMerge
from gibbskit.mixtures.partitions import DirichletProcess
from gibbskit.model import Model
from gibbskit.sampling.start_labels import sample_initial_labels
from gibbskit.state import State

SPARSE_PROCESS = DirichletProcess(concentration=1e-3)
SWEEP_MULTIPLIER, PILOT_SWEEPS = 30, 50


@sample_initial_labels.register(ShardedMixture)
def _initialize_labels(
    mixture: ShardedMixture, state: State, given: Any, rng: Generator
) -> np.ndarray:
    """Labels by row position in the subsample."""
    if given is not None:
        raise ValueError(
            f"init cannot give labels for {mixture.name!r}: its rows are a Dask array."
        )
    state = replace_fields(state, values=_estimate_values(mixture, state, rng))
    sparse_mixture = ValidatedMixture(
        mixture.name, mixture.family, SPARSE_PROCESS, observed=mixture.representative_rows
    )
    labels = sample_initial_labels(sparse_mixture, state, None, rng, SWEEP_MULTIPLIER)
    if labels.max() < mixture.process.max_cluster_count:
        return labels
    return sample_initial_labels(mixture.subsample, state, None, rng, SWEEP_MULTIPLIER)


def _estimate_values(mixture: ShardedMixture, state: State, rng: Generator) -> np.ndarray:
    """The state's values, with the base measure's from a pilot run: its prior may be vague."""
    values, subsample = dict(state.graph.unflatten(state.values)), mixture.subsample
    if mixture.select_hyperparameters(values):
        kernels = Blocked(subsample), SplitMerge(subsample)
        pilot = Model(subsample).chain(kernels=kernels, warmup=PILOT_SWEEPS, rng=rng)
        values |= mixture.select_hyperparameters(next(iter(pilot)))
    return state.graph.flatten(values)
