"""Collapsed Gibbs sampling of labels: algorithm 3 of Neal (2000)."""

from typing import Any

import attrs
import numpy as np
from numpy.random import Generator

from gibbskit.densities import sample_categorical
from gibbskit.kernel_rule import KernelProposal
from gibbskit.kernels.base import PartitionKernel, PartitionRule
from gibbskit.kernels.blocked import DISCOUNT_LIMIT
from gibbskit.mixtures.clusters import Clusters
from gibbskit.mixtures.mixture import Mixture
from gibbskit.numerics.linalg import copy_vector, fill_zeros
from gibbskit.state import State


@attrs.frozen
class Collapsed(PartitionKernel):
    """Each row in turn joins a cluster by its size and predictive density, or starts a new one."""

    def allocate_scratch(self, clusters: Clusters, state: State) -> dict[str, Any]:
        # The predictor in row 0 is the prior's, and slot k has row k + 1.
        return {
            "predictors": np.zeros((len(clusters.sizes) + 1, clusters.predictor_size)),
            "weights": np.zeros(len(clusters.sizes) + 1),
            "old_stats": np.zeros_like(clusters.zero_statistics),
            "old_predictor": np.zeros(clusters.predictor_size),
        }

    def step(self, state: State, rng: Generator) -> None:
        workspace = self.workspace
        clusters, predictors = workspace.clusters, workspace.predictors
        component, sizes, stats = clusters.component, clusters.sizes, clusters.stats
        clusters.synchronize_statistics()
        for k in range(-1, clusters.count):
            component.prepare_predictor(
                stats[k] if k >= 0 else clusters.zero_statistics, predictors[k + 1]
            )
        occupied_count, new_weight, cached_count = clusters.count, 0.0, -1

        for position in range(clusters.row_count):
            row, old_slot = clusters.distinct_indexes[position], clusters.labels[position]
            copy_vector(stats[old_slot], workspace.old_stats)
            copy_vector(predictors[old_slot + 1], workspace.old_predictor)
            sizes[old_slot] -= 1
            if sizes[old_slot]:
                component.add_row(stats[old_slot], row, -1.0)
                component.prepare_predictor(stats[old_slot], predictors[old_slot + 1])
            occupied_count -= sizes[old_slot] == 0
            if occupied_count != cached_count:
                new_weight, cached_count = (
                    clusters.compute_new_cluster_weight(occupied_count),
                    occupied_count,
                )

            new_slot = self._choose_cluster(row, new_weight, rng) - 1
            if new_slot < 0:
                new_slot = clusters.allocate_slot()
                occupied_count += 1
            if new_slot == old_slot:
                copy_vector(workspace.old_stats, stats[old_slot])
                copy_vector(workspace.old_predictor, predictors[old_slot + 1])
            else:
                component.add_row(stats[new_slot], row, 1.0)
                component.prepare_predictor(stats[new_slot], predictors[new_slot + 1])
            clusters.labels[position] = new_slot
            sizes[new_slot] += 1

        clusters.compact_slots()
        clusters.recompute_statistics()
        clusters.redraw_parameters(rng)

    def _choose_cluster(self, row: int, new_weight: float, rng: Generator) -> int:
        clusters = self.workspace.clusters
        weights, discount = self.workspace.weights[: clusters.count + 1], clusters.prior.discount
        fill_zeros(weights)
        clusters.component.add_log_predictives(self.workspace.predictors, row, weights)
        maximum = weights[0] if new_weight > 0 else -np.inf
        for k in range(clusters.count):
            if clusters.sizes[k] and weights[k + 1] > maximum:
                maximum = weights[k + 1]
        weights[0] = new_weight * np.exp(weights[0] - maximum) if new_weight > 0 else 0.0
        for k in range(clusters.count):
            size = clusters.sizes[k]
            weights[k + 1] = (size - discount) * np.exp(weights[k + 1] - maximum) if size else 0.0
        return sample_categorical(rng, weights)


class CollapsedRule(PartitionRule):
    priority = 93

    def propose_kernel(self, mixture: Mixture) -> KernelProposal | None:
        if mixture.process.max_discount < DISCOUNT_LIMIT:
            return None
        reason = "a large discount makes many small clusters"
        return KernelProposal(Collapsed(mixture), reason=reason)
