"""Split-merge moves by sequential allocation: Jain and Neal (2004), Dahl and Newcomb (2022)."""

from typing import Any

import attrs
import numpy as np
from numpy.random import Generator

from gibbskit.kernel_rule import KernelProposal
from gibbskit.kernels.base import PartitionKernel, PartitionRule
from gibbskit.mixtures.clusters import Clusters
from gibbskit.mixtures.mixture import Mixture
from gibbskit.numerics.linalg import copy_vector, fill_zeros
from gibbskit.state import State
from gibbskit.variables.graph import Graph

# Most merges are rejected from the statistics alone, so they are proposed more often than splits.
SPLIT_PROBABILITY = 0.2
# The two sides' predictives are refreshed whenever they have grown by this factor.
REFRESH_FACTOR = 1.2
# Rows are allocated in contiguous runs, whose length grows by one after this many rows.
RUN_GROWTH = 1000


@attrs.frozen
class SplitMerge(PartitionKernel):
    """Proposes to split a cluster or merge two, `moves` times a sweep on average."""

    moves: float = attrs.field(default=5.0, kw_only=True)

    def check(self, graph: Graph) -> None:
        super().check(graph)
        if not 0 < self.moves < np.inf:
            self.raise_unsupported(f"moves must be positive, not {self.moves}")

    def allocate_scratch(self, clusters: Clusters, state: State) -> dict[str, Any]:
        return {
            # Moves per sweep, and the probability of a split. Initialization changes both.
            "rates": np.array([self.moves, SPLIT_PROBABILITY]),
            "members": np.zeros(len(clusters.labels) + 1, np.uint32),
            "sides": np.zeros(len(clusters.labels), np.uint8),
            "side_statistics": np.zeros((2, len(clusters.zero_statistics))),
            "counts": np.zeros(2, np.int64),
            "merged_statistics": np.zeros_like(clusters.zero_statistics),
            "predictors": np.zeros((2, clusters.predictor_size)),
            "scores": np.zeros(2),
        }

    def step(self, state: State, rng: Generator) -> None:
        clusters = self.workspace.clusters
        if clusters.has_variable_statistics:
            clusters.synchronize_statistics()
        for _ in range(int(self.workspace.rates[0] + rng.random())):
            a = b = rng.integers(clusters.count)
            if rng.random() < self.workspace.rates[1]:
                if clusters.sizes[a] > 1:
                    self._propose_move(a, b, rng)
            elif clusters.count > 1:
                b = rng.integers(clusters.count - 1)
                self._propose_move(a, b + (b >= a), rng)

    def _propose_move(self, a: int, b: int, rng: Generator) -> None:
        """Propose to split cluster `a` if `a == b`, and otherwise to merge `a` and `b`."""
        workspace = self.workspace
        clusters, threshold = workspace.clusters, -rng.standard_exponential()
        sizes, stats = clusters.sizes, clusters.stats
        copy_vector(stats[a], workspace.merged_statistics)
        log_threshold = -np.inf  # A merge needs the allocation's log probability above this.
        if a != b:
            clusters.component.merge_statistics(workspace.merged_statistics, stats[b])
            merged_count = clusters.count - 1
            log_threshold = threshold + self._compute_log_odds(
                stats[a], stats[b], sizes[a], sizes[b], merged_count
            )
            if not log_threshold < 0:
                return
        member_count = self._gather_members(a, b, rng)
        log_allocation = self._allocate_members(member_count, a, b, log_threshold, rng)
        side_statistics, counts = workspace.side_statistics, workspace.counts
        if a == b:
            log_odds = self._compute_log_odds(
                side_statistics[0], side_statistics[1], counts[0], counts[1], clusters.count
            )
            if log_odds - log_allocation > threshold:
                b = clusters.allocate_slot()
                self._write_cluster(a, side_statistics[0], counts[0], rng)
                self._write_cluster(b, side_statistics[1], counts[1], rng)
                for m in range(member_count):
                    clusters.labels[workspace.members[m]] = b if workspace.sides[m] else a
        elif log_allocation > log_threshold:
            self._write_cluster(a, workspace.merged_statistics, member_count, rng)
            sizes[b] = 0
            for m in range(member_count):
                clusters.labels[workspace.members[m]] = a
            clusters.compact_slots()

    def _write_cluster(self, slot: int, stats: np.ndarray, size: int, rng: Generator) -> None:
        clusters = self.workspace.clusters
        clusters.sizes[slot] = size
        copy_vector(stats, clusters.stats[slot])
        clusters.component.draw_parameters(stats, clusters.thetas[slot], rng)

    def _compute_log_odds(
        self, stats_a: np.ndarray, stats_b: np.ndarray, size_a: int, size_b: int, merged_count: int
    ) -> float:
        """Split against merged: the posterior odds, times the odds of choosing the reverse move."""
        clusters, size = self.workspace.clusters, size_a + size_b
        component, prior = clusters.component, clusters.prior
        evidence = component.log_evidence(stats_a) + component.log_evidence(stats_b)
        log_prior_ratio = (
            prior.log_cluster_weight(size_a)
            + prior.log_cluster_weight(size_b)
            - prior.log_cluster_weight(size)
        )
        merge_probability = (1 - SPLIT_PROBABILITY) / ((merged_count + 1.0) * size_a * size_b)
        split_probability = SPLIT_PROBABILITY / (size * (size - 1.0))
        log_proposal_ratio = np.log(
            clusters.compute_new_cluster_weight(merged_count)
            * merge_probability
            / split_probability
        )
        return (
            evidence
            - component.log_evidence(self.workspace.merged_statistics)
            + log_prior_ratio
            + log_proposal_ratio
        )

    def _gather_members(self, a: int, b: int, rng: Generator) -> int:
        """List the rows of clusters `a` and `b`, starting with a random anchor from each."""
        workspace = self.workspace
        clusters, members, member_count = workspace.clusters, workspace.members, 0
        clusters.materialize_labels()
        for position in range(clusters.row_count):
            members[np.uint64(member_count)] = position
            member_count += (clusters.labels[position] == a) | (clusters.labels[position] == b)
        for m in range(2):
            swap_index = m + int(rng.random() * (member_count - m))
            while clusters.labels[members[swap_index]] != (b if m else a):
                swap_index = m + int(rng.random() * (member_count - m))
            members[m], members[swap_index] = members[swap_index], members[m]
        return member_count

    def _shuffle_members(self, start: int, stop: int, member_count: int, rng: Generator) -> None:
        """Fill `members[start:stop]` with a random selection of `members[start:member_count]`.

        Any order that ignores the labels is valid. Late positions take contiguous runs, for
        locality.
        """
        members, swap_index = self.workspace.members, member_count
        for m in range(start, stop if stop < member_count else member_count):
            if swap_index == member_count or (m - start) % (1 + start // RUN_GROWTH) == 0:
                swap_index = m + int(rng.random() * (member_count - m))
            members[m], members[swap_index] = members[swap_index], members[m]
            swap_index += 1

    def _allocate_members(
        self, member_count: int, a: int, b: int, log_threshold: float, rng: Generator
    ) -> float:
        """Allocate the rows to the anchors in random order, and return the log probability.

        A split draws each row's side and a merge uses its current one. A merge returns -inf as soon
        as the log probability is below `log_threshold`.
        """
        workspace = self.workspace
        clusters, counts, scores = workspace.clusters, workspace.counts, workspace.scores
        component, discount = clusters.component, clusters.prior.discount
        for side in range(2):
            fill_zeros(workspace.side_statistics[side])
            counts[side] = 0
        log_probability, product, next_refresh = 0.0, 1.0, 2
        for m in range(member_count):
            if m == next_refresh:
                if a != b and log_probability + np.log(product) <= log_threshold:
                    return -np.inf
                for side_index in range(2):
                    component.prepare_predictor(
                        workspace.side_statistics[side_index], workspace.predictors[side_index]
                    )
                next_refresh = int(m * REFRESH_FACTOR) + 1
                self._shuffle_members(m, next_refresh, member_count, rng)
            position = workspace.members[m]
            row, side = clusters.distinct_indexes[position], m
            if m >= 2:
                fill_zeros(scores)
                component.add_log_predictives(workspace.predictors, row, scores)
                log_ratio = scores[1] - scores[0]
                # Any fixed rule is a valid proposal, and a bounded one cannot underflow.
                log_ratio = -200.0 if log_ratio < -200 else log_ratio if log_ratio < 200 else 200.0
                first_weight, second_weight = (
                    counts[0] - discount,
                    (counts[1] - discount) * np.exp(log_ratio),
                )
                side = int(
                    rng.random() * (first_weight + second_weight) < second_weight
                    if a == b
                    else clusters.labels[position] == b
                )
                product *= (second_weight if side else first_weight) / (
                    first_weight + second_weight
                )
                if product < 1e-150:
                    log_probability, product = log_probability + np.log(product), 1.0
            workspace.sides[m] = side
            counts[side] += 1
            component.add_row(workspace.side_statistics[side], row, 1.0)
        return log_probability + np.log(product)


class SplitMergeRule(PartitionRule):
    """An auxiliary move, which runs after the kernel that claims the partition."""

    priority = 94

    def propose_kernel(self, mixture: Mixture) -> KernelProposal:
        # With many rows a split costs as much as a sweep, and initialization has made most splits.
        moves = min(max(20_000 / len(mixture.row_ordering.order), 0.15), 2.0)
        kernel = SplitMerge(mixture, moves=moves)
        return KernelProposal(kernel, reason="moves many rows at once", claims=[])
