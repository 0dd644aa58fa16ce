"""A mixture's state in one chain: labels, and each cluster's size, statistics and parameters."""

import attrs
import numpy as np
from numpy.random import Generator

from gibbskit.compiler import PassedByReference, hash_to_uniform, run_function
from gibbskit.expressions.codegen import Formula
from gibbskit.mixtures.component import bind_component, rows_depend_on_hyperparameters
from gibbskit.mixtures.component_methods import ComponentMethods
from gibbskit.mixtures.mixture import Mixture
from gibbskit.mixtures.partitions import PartitionPrior
from gibbskit.mixtures.row_ordering import RowOrdering
from gibbskit.numerics.linalg import copy_vector, fill_zeros
from gibbskit.variables.graph import Graph

SLOT_COUNT, ASSIGNED_COUNT, SHUFFLE_KEY = range(3)


class CapacityError(Exception):
    """The cluster tables are full. The chain restores its snapshot, doubles them and retries."""


@attrs.frozen(eq=False)
class Clusters(PassedByReference):
    """Between kernels, clusters fill the first `count` slots and the tables match the labels."""

    component: ComponentMethods
    process: Formula
    values: np.ndarray
    distinct_indexes: np.ndarray
    starts: np.ndarray
    labels: np.ndarray
    """The slot at each row position, or -1 for a row that is not yet assigned."""
    sizes: np.ndarray
    stats: np.ndarray
    thetas: np.ndarray
    row_counts_by_cluster: np.ndarray
    """How many copies of each distinct row a cluster holds, if rows are pooled."""
    counters: np.ndarray
    """Slots in use; row positions in use; and, if nonzero, the key of the shuffle that expands
    `row_counts_by_cluster` into `labels`."""
    renumbering: np.ndarray
    zero_statistics: np.ndarray
    predictor_size: int
    has_variable_marginals: bool
    """Whether other kernels can change a row's marginal density."""
    has_variable_statistics: bool
    """Whether other kernels can change a row's statistics."""
    is_collapsed: np.ndarray
    """One flag, set while binding a kernel that `thetas` are redrawn after: see `collapsing`."""

    @classmethod
    def create_empty(
        cls,
        mixture: Mixture,
        graph: Graph,
        values: np.ndarray,
        capacity: int,
        row_ordering: RowOrdering | None = None,
    ) -> "Clusters":
        rows, order, distinct_indexes, starts = row_ordering or mixture.row_ordering
        is_latent = not mixture.is_observed
        if row_ordering is None and is_latent:
            rows = mixture.get_chain_rows(graph, values)
        component = bind_component(mixture.family, rows, graph, values)
        return cls(
            component=component.methods,
            process=mixture.process.build_formula(graph),
            values=values,
            distinct_indexes=distinct_indexes,
            starts=starts,
            labels=np.full(len(order), -1, np.int32),
            sizes=np.zeros(capacity, np.int64),
            stats=np.zeros((capacity, component.stats_size)),
            thetas=np.zeros((capacity, component.theta_size)),
            row_counts_by_cluster=np.zeros(
                (capacity, rows.size if rows.size < len(order) else 0), np.int64
            ),
            counters=np.array([0, len(order), 0]),
            renumbering=np.zeros(capacity, np.int32),
            zero_statistics=np.zeros(component.stats_size),
            predictor_size=component.predictor_size,
            has_variable_marginals=is_latent
            or any(p.variable_fields() for p in mixture.family.parts().values()),
            has_variable_statistics=is_latent or rows_depend_on_hyperparameters(mixture.family),
            is_collapsed=np.zeros(1, bool),
        )

    def get_state_arrays(self) -> dict[str, np.ndarray]:
        """The mutable arrays, under the keys that saved snapshots use."""
        return {
            "labels": self.labels,
            "sizes": self.sizes,
            "stats": self.stats,
            "thetas": self.thetas,
            "tallies": self.row_counts_by_cluster,
            "counters": self.counters,
        }

    @property
    def count(self) -> int:
        return self.counters[SLOT_COUNT]

    @property
    def row_count(self) -> int:
        return self.counters[ASSIGNED_COUNT]

    @property
    def prior(self) -> PartitionPrior:
        return self.process.evaluate_at(self.values, 0)

    def compute_new_cluster_weight(self, occupied_count: int) -> float:
        return (
            self.prior.compute_new_cluster_weight(occupied_count, self.row_count)
            if occupied_count
            else 1.0
        )

    def allocate_slot(self) -> int:
        """The index of an empty slot, with its statistics set to zero."""
        slot = 0
        while slot < self.count and self.sizes[slot]:
            slot += 1
        if slot + 1 >= len(self.sizes):
            raise CapacityError
        self.counters[SLOT_COUNT] += slot == self.count
        self.sizes[slot] = 0
        fill_zeros(self.stats[slot])
        return slot

    def write_labels(self) -> None:
        """Expand the per-cluster counts of equal rows into `labels` with a Fisher-Yates shuffle."""
        key, labels = self.counters[SHUFFLE_KEY], self.labels
        for row in range(len(self.starts) - 1 if key else 0):
            first_position = position = self.starts[row]
            for k in range(self.count):
                for _ in range(self.row_counts_by_cluster[k, row]):
                    swap_position = first_position + int(
                        hash_to_uniform(key, position) * (position - first_position + 1)
                    )
                    labels[position] = labels[swap_position]
                    labels[swap_position] = k
                    position += 1

    def materialize_labels(self) -> None:
        """Make `labels` the authoritative assignment. Call this before changing them."""
        self.write_labels()
        self.counters[SHUFFLE_KEY] = 0

    def find_member(self, cluster: int, rank: int) -> int:
        """The index of the distinct row of member number `rank` of `cluster`."""
        if self.counters[SHUFFLE_KEY]:
            for row in range(self.row_counts_by_cluster.shape[1]):
                rank -= self.row_counts_by_cluster[cluster, row]
                if rank < 0:
                    return row
        for start in range(0, self.row_count, 1024):
            labels, match_count = self.labels[start : start + 1024], 0
            for j in range(len(labels)):
                match_count += labels[j] == cluster
            for j in range(len(labels) if match_count > rank else 0):
                rank -= labels[j] == cluster
                if rank < 0:
                    return int(self.distinct_indexes[start + j])
            rank -= match_count
        raise AssertionError("The cluster sizes disagree with the labels.")

    def synchronize_statistics(self) -> None:
        """Call before a sweep over rows: other kernels may have changed the rows or the family."""
        self.materialize_labels()
        if self.has_variable_statistics:
            self.recompute_statistics()

    def recompute_statistics(self) -> None:
        """Sum the statistics from zero, so that rounding errors do not accumulate over sweeps."""
        for k in range(self.count):
            fill_zeros(self.stats[k])
        for position in range(self.row_count):
            if self.labels[position] >= 0:
                self.component.add_row(
                    self.stats[np.uint64(self.labels[position])],
                    self.distinct_indexes[position],
                    1.0,
                )

    def compact_slots(self) -> None:
        """Renumber the occupied slots from 0 without gaps."""
        new_count, is_renumbered = 0, False
        for k in range(self.count):
            self.renumbering[k] = new_count
            if self.sizes[k] and new_count != k:
                self.sizes[new_count], is_renumbered = self.sizes[k], True
                copy_vector(self.stats[k], self.stats[new_count])
                copy_vector(self.thetas[k], self.thetas[new_count])
                for row in range(self.row_counts_by_cluster.shape[1]):
                    self.row_counts_by_cluster[new_count, row] = self.row_counts_by_cluster[k, row]
            new_count += self.sizes[k] > 0
        self.counters[SLOT_COUNT] = new_count
        for position in range(
            self.row_count if is_renumbered and not self.counters[SHUFFLE_KEY] else 0
        ):
            self.labels[position] = self.renumbering[np.uint64(self.labels[position])]

    def redraw_parameters(self, rng: Generator) -> None:
        """Draw each cluster's parameters from their posterior."""
        for k in range(self.count):
            self.component.draw_parameters(self.stats[k], self.thetas[k], rng)

    def assign_labels(self, labels: np.ndarray, rng: Generator) -> None:
        """Initialize the tables from `labels`, which number the clusters from 0 without gaps."""
        sizes = np.bincount(labels)
        if len(sizes) >= len(self.sizes):
            raise CapacityError
        self.labels[:], self.sizes[: len(sizes)], self.counters[SLOT_COUNT] = (
            labels,
            sizes,
            len(sizes),
        )
        run_function(_initialize_clusters, self, rng)


def _initialize_clusters(clusters: Clusters, rng: Generator) -> None:
    clusters.recompute_statistics()
    clusters.redraw_parameters(rng)
