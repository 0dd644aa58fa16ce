"""Gibbs sampling of labels given the clusters' parameters: algorithms 1 and 2 of Neal (2000)."""

from typing import Any

import attrs
import numpy as np
from numpy.random import Generator

from gibbskit.compiler import exp_vectorized
from gibbskit.kernel_rule import KernelProposal
from gibbskit.kernels.base import PartitionKernel, PartitionRule
from gibbskit.kernels.scoring import BLOCK_SIZE, exponentiate_scores, score_block, update_maxima
from gibbskit.mixtures.clusters import Clusters
from gibbskit.mixtures.mixture import Mixture
from gibbskit.numerics.linalg import fill_zeros
from gibbskit.state import State


@attrs.frozen
class PolyaUrn(PartitionKernel):
    """Each row in turn copies another row's parameters, weighted by its likelihood under them, or
    draws new ones from its own posterior, weighted by its marginal (Escobar 1994)."""

    redraws_parameters: bool = attrs.field(default=False, init=False, repr=False)

    def allocate_scratch(self, clusters: Clusters, state: State) -> dict[str, Any]:
        capacity = len(clusters.sizes)
        return {
            "log_marginals": np.full(len(clusters.starts) - 1, np.nan),
            # Marginals that are computed once must not advance `rng`: a resumed run would differ.
            "fixed_rng": np.random.default_rng(0),
            "scores": np.zeros((capacity, BLOCK_SIZE + 8)),
            "likelihoods": np.zeros((capacity, BLOCK_SIZE + 8)),
            "marginals": np.zeros(BLOCK_SIZE),
            "reference": np.zeros(BLOCK_SIZE),
            "zeros": np.zeros(capacity),
            "masses": np.zeros(capacity),
            "cumulative": np.zeros(capacity),
        }

    def step(self, state: State, rng: Generator) -> None:
        workspace = self.workspace
        clusters = workspace.clusters
        clusters.synchronize_statistics()
        if (
            clusters.has_variable_marginals
            or workspace.log_marginals[0] != workspace.log_marginals[0]
        ):
            fill_zeros(workspace.log_marginals)
            marginal_rng = rng if clusters.has_variable_marginals else workspace.fixed_rng
            clusters.component.add_log_marginals(workspace.log_marginals, marginal_rng)
        for k in range(clusters.count):
            workspace.masses[k] = clusters.sizes[k] - clusters.prior.discount
        occupied_count, distinct_count = (
            clusters.count,
            clusters.distinct_indexes[clusters.row_count - 1] + 1,
        )
        for start in range(0, distinct_count, BLOCK_SIZE):
            stop = start + BLOCK_SIZE if start + BLOCK_SIZE < distinct_count else distinct_count
            self._tabulate_likelihoods(0, clusters.count, start, stop, True)
            occupied_count = self._reassign_rows(start, stop, occupied_count, rng)
        clusters.compact_slots()
        clusters.recompute_statistics()
        if self.redraws_parameters:
            clusters.redraw_parameters(rng)

    def _tabulate_likelihoods(
        self, first_slot: int, stop_slot: int, start: int, stop: int, reset_reference: bool
    ) -> None:
        """The block's likelihoods in slots `first_slot` to `stop_slot`, relative to each row's
        `reference`."""
        workspace = self.workspace
        clusters, reference = workspace.clusters, workspace.reference[: stop - start]
        scores = workspace.scores[first_slot:stop_slot]
        score_block(
            clusters.component,
            clusters.thetas[first_slot:stop_slot],
            workspace.zeros,
            start,
            stop,
            scores,
        )
        if reset_reference:
            for j in range(stop - start):
                reference[j] = workspace.log_marginals[start + j]
            update_maxima(scores, reference)
            exponentiate_scores(workspace.log_marginals[start:stop], reference, workspace.marginals)
        for k in range(first_slot, stop_slot):
            exponentiate_scores(workspace.scores[k], reference, workspace.likelihoods[k])

    def _reassign_rows(self, start: int, stop: int, occupied_count: int, rng: Generator) -> int:
        workspace = self.workspace
        clusters, masses, cumulative = workspace.clusters, workspace.masses, workspace.cumulative
        sizes, discount = clusters.sizes, clusters.prior.discount
        new_weight, cached_count = 0.0, -1
        for position in range(clusters.starts[start], clusters.starts[stop]):
            row, old_slot = clusters.distinct_indexes[position], clusters.labels[position]
            j = np.uint64(row - start)
            if old_slot >= 0:
                sizes[old_slot] -= 1
                masses[old_slot] = sizes[old_slot] - discount if sizes[old_slot] else 0.0
                occupied_count -= sizes[old_slot] == 0
            if occupied_count != cached_count:
                new_weight, cached_count = (
                    clusters.compute_new_cluster_weight(occupied_count),
                    occupied_count,
                )

            total = self._accumulate_weights(j, new_weight)
            if not 1e-200 < total < 1e200:
                total = self._rescale_row(j, workspace.log_marginals[row], new_weight)
            threshold, new_slot = rng.random() * total, 0
            for k in range(clusters.count):
                new_slot += cumulative[k] <= threshold
            if new_slot == clusters.count:
                new_slot, occupied_count = clusters.allocate_slot(), occupied_count + 1
                clusters.component.add_row(clusters.stats[new_slot], row, 1.0)
                clusters.component.draw_parameters(
                    clusters.stats[new_slot], clusters.thetas[new_slot], rng
                )
                self._tabulate_likelihoods(new_slot, new_slot + 1, start, stop, False)
            clusters.labels[position] = new_slot
            sizes[new_slot] += 1
            masses[new_slot] = sizes[new_slot] - discount
        return occupied_count

    def _accumulate_weights(self, j: Any, new_weight: float) -> float:
        workspace, total = self.workspace, 0.0
        for k in range(workspace.clusters.count):
            total += workspace.masses[k] * workspace.likelihoods[k, j]
            workspace.cumulative[k] = total
        return total + new_weight * workspace.marginals[j]

    def _rescale_row(self, j: Any, log_marginal: float, new_weight: float) -> float:
        """Reset the row's reference, after its total weight has underflowed or overflowed."""
        workspace = self.workspace
        maximum = log_marginal if new_weight > 0 else -np.inf
        for k in range(workspace.clusters.count):
            if workspace.masses[k] and workspace.scores[k, j] > maximum:
                maximum = workspace.scores[k, j]
        workspace.reference[j], workspace.marginals[j] = (
            maximum,
            exp_vectorized(log_marginal - maximum),
        )
        for k in range(workspace.clusters.count):
            workspace.likelihoods[k, j] = exp_vectorized(workspace.scores[k, j] - maximum)
        total = self._accumulate_weights(j, new_weight)
        if not 0 < total < np.inf:
            raise FloatingPointError("A row has zero density in every cluster that it may join.")
        return total


@attrs.frozen
class Instantiated(PolyaUrn):
    """A `PolyaUrn` sweep, then a new draw of every cluster's parameters (Bush and MacEachern
    1996). Tabulated likelihoods make it far cheaper than `Collapsed`; it mixes nearly as well."""

    redraws_parameters: bool = attrs.field(default=True, init=False, repr=False)


class InstantiatedRule(PartitionRule):
    priority = 91

    def propose_kernel(self, mixture: Mixture) -> KernelProposal:
        return KernelProposal(Instantiated(mixture), reason="rows are few, or clusters many")
