"""An exact blocked sampler: the slice sampler of Ge, Chen, Wan and Ghahramani (2015).

Given the weights w and the smallest slice u, which one row holds, that row joins a component in
proportion to 1(w > u) f(y | θ), and every other row, independently, by (w - u)₊ f(y | θ).
"""

import itertools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import attrs
import numpy as np
from numpy.random import Generator

from gibbskit.compiler import Call, PassedByReference, exp_vectorized, hash_to_uniform
from gibbskit.kernel_rule import KernelProposal
from gibbskit.kernels.base import PartitionKernel, PartitionRule
from gibbskit.kernels.scoring import BLOCK_SIZE, score_block, update_maxima
from gibbskit.mixtures.clusters import SHUFFLE_KEY, SLOT_COUNT, CapacityError, Clusters
from gibbskit.mixtures.mixture import Mixture
from gibbskit.numerics.linalg import fill_zeros
from gibbskit.state import State
from gibbskit.variables.graph import Graph

# Shards depend on the data's size alone, so the draws do not depend on the thread count.
SHARD_ROWS, MAX_SHARDS = 4096, 24
DISCOUNT_LIMIT = 0.5
MIN_BLOCKED_ROWS = 2000
KEY, SLICE_ROW = range(2)


@attrs.frozen(eq=False)
class Shard(PassedByReference):
    """Distinct rows `start` up to `stop`, and their sizes and statistics in each component."""

    start: int
    stop: int
    sizes: np.ndarray
    stats: np.ndarray
    table: np.ndarray
    maxima: np.ndarray
    totals: np.ndarray
    choices: np.ndarray

    @classmethod
    def from_range(cls, clusters: Clusters, start: int, stop: int) -> "Shard":
        return cls(
            start=start,
            stop=stop,
            sizes=np.zeros_like(clusters.sizes),
            stats=np.zeros_like(clusters.stats),
            table=np.zeros((len(clusters.sizes), BLOCK_SIZE + 8)),
            maxima=np.zeros(BLOCK_SIZE),
            totals=np.zeros(BLOCK_SIZE),
            choices=np.zeros(BLOCK_SIZE, np.uint32),
        )

    def allocate_rows(
        self, clusters: Clusters, log_weights: np.ndarray, slice_state: np.ndarray
    ) -> None:
        for k in range(clusters.count):
            self.sizes[k] = 0
            fill_zeros(self.stats[k])
        for start in range(self.start, self.stop, BLOCK_SIZE):
            stop = start + BLOCK_SIZE if start + BLOCK_SIZE < self.stop else self.stop
            self.tabulate_weights(clusters, log_weights, start, stop, slice_state[SLICE_ROW])
            self.choose_components(clusters.count, start, stop, slice_state[KEY])
            for row in range(start, stop):
                k = self.choices[np.uint64(row - start)]
                clusters.labels[np.uint64(row)] = k
                self.sizes[k] += 1
                clusters.component.add_row(self.stats[k], row, 1.0)

    def tabulate_weights(
        self, clusters: Clusters, log_weights: np.ndarray, start: int, stop: int, slice_row: int
    ) -> None:
        """Each row's cumulative weights over the components, down a column of `table`."""
        table, maxima = self.table[: clusters.count], self.maxima[: stop - start]
        score_block(
            clusters.component, clusters.thetas[: len(table)], log_weights, start, stop, table
        )
        for k in range(len(table) if start <= slice_row < stop else 0):
            table[k, slice_row - start] -= log_weights[k]
        totals = self.totals
        for j in range(len(maxima)):
            maxima[j], totals[j] = -np.inf, 0.0
        update_maxima(table, maxima)
        for k in range(len(table)):
            weights = table[k]
            for j in range(len(maxima)):
                weights[j] = totals[j] = totals[j] + exp_vectorized(weights[j] - maxima[j])
        for j in range(len(maxima)):
            if not totals[j] >= 1:
                raise FloatingPointError("A row has zero density in every component.")

    def choose_components(self, component_count: int, start: int, stop: int, key: int) -> None:
        thresholds, totals, choices = self.maxima, self.totals, self.choices
        for j in range(stop - start):
            thresholds[j], choices[j] = hash_to_uniform(key, start + j) * totals[j], 0
        for k in range(component_count - 1):
            cumulative = self.table[k]
            for j in range(stop - start):
                choices[j] += cumulative[j] < thresholds[j]


@attrs.frozen
class Blocked(PartitionKernel):
    """Draws weights for all components above the slice, then all rows' labels at once.

    Nothing is truncated. Rows are scored with vector instructions, on several threads if there are
    many, and equal rows share one multinomial draw.
    """

    def check(self, graph: Graph) -> None:
        super().check(graph)
        process = graph.get_variable(self.variable).process  # type: ignore[attr-defined]
        if process.max_discount >= DISCOUNT_LIMIT:
            self.raise_unsupported(
                "a discount that may reach 0.5 needs too many components; use Collapsed"
            )

    def allocate_scratch(self, clusters: Clusters, state: State) -> dict[str, Any]:
        capacity, row_count = len(clusters.sizes), len(clusters.starts) - 1
        shard_count = (
            1
            if clusters.row_counts_by_cluster.size
            else int(np.clip(row_count // SHARD_ROWS, 1, MAX_SHARDS))
        )
        if shard_count > 1:
            shard_count -= shard_count % 2
        bounds = np.linspace(0, row_count, 1 + shard_count).astype(int).tolist()
        shards = [Shard.from_range(clusters, *span) for span in itertools.pairwise(bounds)]
        return {
            "shards": shards,
            "allocate": Blocked._allocate_pooled_rows
            if clusters.row_counts_by_cluster.size
            else Blocked._allocate_shards,
            "log_weights": np.zeros(capacity),
            "slice_state": np.zeros(2, np.int64),
        }

    def step(self, state: State, rng: Generator) -> None:
        self.propose_components(rng)
        self.workspace.allocate(self, 0, 1, rng)
        self.reduce_shards(rng)

    def build_calls(self, state: State, rng: Generator) -> list[Callable[[], None]]:
        """`step`, with the allocation of rows divided among threads."""
        bound = self.bind(state)
        thread_count = min(state.threads, len(bound.workspace.shards))
        allocate_rows = _combine_concurrently(
            [
                Call(bound.workspace.allocate, bound, j, thread_count, rng)
                for j in range(thread_count)
            ]
        )
        return [
            Call(Blocked.propose_components, bound, rng),
            allocate_rows,
            Call(Blocked.reduce_shards, bound, rng),
        ]

    def propose_components(self, rng: Generator) -> None:
        """Draw the weights and the slice, and add the new components whose weight exceeds it."""
        clusters, weights = self.workspace.clusters, self.workspace.log_weights
        occupied_count, discount = clusters.count, clusters.prior.discount
        mass = clusters.prior.sample_unoccupied_mass(occupied_count, clusters.row_count, rng)
        remaining_weight, slice_level, slice_cluster = rng.standard_gamma(mass), np.inf, 0
        for k in range(occupied_count):  # Nothing below depends on the weights' sum.
            weights[k] = rng.standard_gamma(clusters.sizes[k] - discount)
            min_slice = weights[k] * -np.expm1(-rng.standard_exponential() / clusters.sizes[k])
            if min_slice < slice_level:
                slice_level, slice_cluster = min_slice, k
        self.workspace.slice_state[SLICE_ROW] = clusters.find_member(
            slice_cluster, rng.integers(clusters.sizes[slice_cluster])
        )
        self.workspace.slice_state[KEY] = rng.integers(1, 2**62)

        component_count = occupied_count
        while remaining_weight > slice_level:
            mass += discount
            fraction = rng.beta(1 - discount, mass) if mass > -discount / 2 else 1.0
            if remaining_weight * fraction > slice_level:
                if component_count + 1 >= len(weights):
                    raise CapacityError
                weights[component_count] = remaining_weight * fraction
                clusters.component.draw_parameters(
                    clusters.zero_statistics, clusters.thetas[component_count], rng
                )
                component_count += 1
            remaining_weight *= 1 - fraction
        for k in range(component_count):
            weights[k] = np.log(weights[k] - slice_level) if weights[k] > slice_level else -700.0
        clusters.counters[SLOT_COUNT] = component_count

    def _allocate_shards(self, first: int, stride: int, rng: Generator) -> None:
        """Label the rows of every `stride`-th shard. `rng` is unused: it is not thread-safe."""
        workspace = self.workspace
        for shard_index in range(first, len(workspace.shards), stride):
            workspace.shards[shard_index].allocate_rows(
                workspace.clusters, workspace.log_weights, workspace.slice_state
            )

    def _allocate_pooled_rows(self, first: int, stride: int, rng: Generator) -> None:
        """Divide the copies of each distinct row among the components, and defer the labels."""
        workspace = self.workspace
        clusters, shard, slice_row = (
            workspace.clusters,
            workspace.shards[0],
            workspace.slice_state[SLICE_ROW],
        )
        row_counts, component_count = clusters.row_counts_by_cluster, clusters.count
        shard.tabulate_weights(clusters, workspace.log_weights, slice_row, slice_row + 1, slice_row)
        shard.choose_components(
            component_count, slice_row, slice_row + 1, -workspace.slice_state[KEY]
        )
        slice_component = int(shard.choices[0])
        for k in range(component_count):
            shard.sizes[k] = 0
            fill_zeros(shard.stats[k])
        for start in range(0, shard.stop, BLOCK_SIZE):
            stop = start + BLOCK_SIZE if start + BLOCK_SIZE < shard.stop else shard.stop
            shard.tabulate_weights(clusters, workspace.log_weights, start, stop, -1)
            for row in range(start, stop):
                remaining_count = (
                    clusters.starts[row + 1] - clusters.starts[row] - (row == slice_row)
                )
                for k in range(component_count - 1, -1, -1):
                    total = shard.table[k, row - start]
                    fraction = 1 - shard.table[k - 1, row - start] / total if k and total else 1.0
                    drawn_count = (
                        rng.binomial(remaining_count, fraction)
                        if remaining_count and fraction > 0
                        else 0
                    )
                    remaining_count -= drawn_count
                    row_counts[k, row] = drawn_count = drawn_count + (
                        row == slice_row and k == slice_component
                    )
                    if drawn_count:
                        shard.sizes[k] += drawn_count
                        clusters.component.add_row(shard.stats[k], row, float(drawn_count))
        clusters.counters[SHUFFLE_KEY] = workspace.slice_state[KEY]

    def reduce_shards(self, rng: Generator) -> None:
        """Sum the shards in order, remove empty components, and redraw the parameters."""
        clusters, shards = self.workspace.clusters, self.workspace.shards
        for k in range(clusters.count):
            clusters.sizes[k] = 0
            fill_zeros(clusters.stats[k])
            for shard_index in range(len(shards)):
                if shards[shard_index].sizes[k]:
                    clusters.sizes[k] += shards[shard_index].sizes[k]
                    clusters.component.merge_statistics(
                        clusters.stats[k], shards[shard_index].stats[k]
                    )
        clusters.compact_slots()
        clusters.redraw_parameters(rng)


def _combine_concurrently(calls: list[Call]) -> Callable[[], None]:
    if len(calls) == 1:
        return calls[0]
    pool = ThreadPoolExecutor(len(calls) - 1)

    def run_all() -> None:
        futures = [pool.submit(call) for call in calls[1:]]
        try:
            calls[0]()
        finally:
            for future in futures:
                future.result()

    return run_all


class DistributedRule(PartitionRule):
    """Precedes `SplitMergeRule`: no other kernel supports rows that are distributed."""

    priority = 95

    def propose_kernel(self, mixture: Mixture) -> KernelProposal | None:
        if not mixture.is_sharded:
            return None
        return KernelProposal(Blocked(mixture), reason="rows are a Dask array")


class BlockedRule(PartitionRule):
    priority = 92

    def propose_kernel(self, mixture: Mixture) -> KernelProposal | None:
        concentration = getattr(mixture.process, "concentration", 0.0)
        has_many_components = mixture.process.max_discount > 0.25 or (
            isinstance(concentration, float) and concentration > 30
        )
        if has_many_components or len(mixture.row_ordering.order) < MIN_BLOCKED_ROWS:
            return None
        return KernelProposal(Blocked(mixture), reason="rows are many")
