"""`Blocked` with its shards on Dask's workers: only the allocation between its steps differs."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import attrs
import dask
import numpy as np
from numpy.random import Generator

from gibbskit.compiler import Call, PassedByReference
from gibbskit.distributed import tasks
from gibbskit.distributed.mixture import ShardedMixture
from gibbskit.kernel import Kernel
from gibbskit.kernels.base import adapt_kernel
from gibbskit.kernels.blocked import KEY, SLICE_ROW, Blocked
from gibbskit.mixtures.clusters import ASSIGNED_COUNT, SHUFFLE_KEY, SLOT_COUNT, Clusters
from gibbskit.state import State, create_empty_clusters
from gibbskit.variables.graph import Graph


@attrs.frozen(eq=False)
class ShardedClusters(Clusters):
    """Clusters without labels, which `Blocked` reads only to find one member of a cluster."""

    members: np.ndarray
    """The position of a uniformly chosen member of each cluster, redrawn in each sweep."""
    create_subsample_clusters: Callable[[], Clusters] = attrs.field(metadata={"compiled": False})

    def get_state_arrays(self) -> dict[str, np.ndarray]:
        return {**super().get_state_arrays(), "members": self.members}

    def find_member(self, cluster: int, rank: int) -> int:
        return self.members[cluster]

    def assign_labels(self, labels: np.ndarray, rng: Generator) -> None:
        """Initialize from the `labels` of the subsample. The first sweep assigns all rows."""
        subsample_clusters = self.create_subsample_clusters()
        subsample_clusters.assign_labels(labels, rng)
        self.sizes[:], self.stats[:] = subsample_clusters.sizes, subsample_clusters.stats
        self.thetas[:] = subsample_clusters.thetas
        self.counters[[SLOT_COUNT, ASSIGNED_COUNT]] = (
            subsample_clusters.count,
            subsample_clusters.row_count,
        )


@create_empty_clusters.register(ShardedMixture)
def _create_empty_clusters(
    mixture: ShardedMixture, graph: Graph, values: np.ndarray, capacity: int
) -> Clusters:
    create_subsample_clusters = functools.partial(
        Clusters.create_empty, mixture.subsample, graph, values, capacity
    )
    fields = attrs.asdict(create_subsample_clusters(), recurse=False)
    fields["counters"][SHUFFLE_KEY] = 1  # The labels are implicit, so none is ever renumbered.
    fields.update(
        process=mixture.process.build_formula(graph),
        labels=fields["labels"][:0],
        starts=fields["starts"][:1],
        row_counts_by_cluster=fields["row_counts_by_cluster"][:, :0].copy(),
    )
    members = np.zeros(capacity, np.int64)
    return ShardedClusters(
        **fields, members=members, create_subsample_clusters=create_subsample_clusters
    )


@attrs.frozen(eq=False)
class _Totals(PassedByReference):
    """The part of a `Shard` that `Blocked.reduce_shards` reads."""

    sizes: np.ndarray
    stats: np.ndarray


@attrs.frozen
class ShardedBlocked(Blocked):
    def describe(self, graph: Graph) -> str:
        return "Blocked"

    def prepare(self, state: State, variable: Any) -> dict[str, Any]:
        workspace = super().prepare(state, variable)
        sizes, stats = workspace["clusters"].sizes, workspace["clusters"].stats
        shards = [
            _Totals(np.zeros_like(sizes), np.zeros_like(stats)) for n in variable.row_counts if n
        ]
        return {**workspace, "shards": shards}

    def build_calls(self, state: State, rng: Generator) -> list[Callable[[], None]]:
        bound, mixture = self.bind(state), state.graph.get_variable(self.variable)
        assert isinstance(mixture, ShardedMixture)
        clusters, slice_state = bound.workspace.clusters, bound.workspace.slice_state
        row_count = sum(mixture.row_counts)
        allocate = functools.partial(_allocate_chunks, mixture, bound.workspace, state)
        reduce_shards = Call(Blocked.reduce_shards, bound, rng)

        def assign_all_rows() -> None:
            """Before the first sweep, assign all rows to the subsample's clusters."""
            if not state.sweep:
                bound.workspace.log_weights[: clusters.count] = np.log(
                    clusters.sizes[: clusters.count]
                )
                slice_state[KEY], slice_state[SLICE_ROW] = rng.integers(1, 2**62), -1
                clusters.counters[ASSIGNED_COUNT] = row_count
                allocate()
                reduce_shards()

        return [
            assign_all_rows,
            Call(Blocked.propose_components, bound, rng),
            allocate,
            reduce_shards,
        ]


def _allocate_chunks(mixture: ShardedMixture, workspace: Any, state: State) -> None:
    clusters, count = workspace.clusters, workspace.clusters.count
    proposal = tasks.Proposal(
        mixture.select_hyperparameters(state.graph.unflatten(state.values)),
        clusters.thetas[:count].copy(),
        workspace.log_weights[:count].copy(),
        workspace.slice_state.copy(),
    )
    starts = itertools.accumulate(mixture.row_counts, initial=0)
    chunks = zip(mixture.get_chunks(), mixture.row_counts, starts, mixture.checksums, strict=False)
    task = functools.partial(tasks.allocate_chunk, proposal=proposal)
    allocations = dask.compute(
        *(
            dask.delayed(task)(chunk, first_position=start, checksum=checksum)
            for chunk, size, start, checksum in chunks
            if size
        )
    )
    for shard, allocation in zip(workspace.shards, allocations, strict=True):
        shard.sizes[:count], shard.stats[:count] = allocation.sizes, allocation.stats
    sizes, _, members, priorities = map(np.array, zip(*allocations, strict=True))
    occupied = np.flatnonzero(sizes.any(axis=0))  # As `reduce_shards` will renumber them.
    clusters.members[: len(occupied)] = members[priorities.argmin(axis=0)[occupied], occupied]


@adapt_kernel.register(ShardedMixture)
def _adapt_kernel(mixture: ShardedMixture, kernel: Kernel) -> ShardedBlocked:
    """The sharded form of `kernel`. Raises `ValueError` if it has none."""
    if type(kernel) is not Blocked:
        raise ValueError(
            f"{type(kernel).__name__} cannot update {mixture.name!r}: its rows are a Dask array, "
            "and only Blocked labels each chunk independently of the other chunks."
        )
    return ShardedBlocked(kernel.variable)
