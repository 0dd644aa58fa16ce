"""The prior of one entry of a latent `Mixture`, given the other entries and their partition.

It is a sum over the entry's cluster of that cluster's predictive density. The sum is a separate
level of the integral, so that quadrature never has to find narrow clusters.
"""

import attrs
import numpy as np

from gibbskit.analysis.latents import steps
from gibbskit.analysis.row_terms import RowTerms
from gibbskit.compiler import PassedByReference
from gibbskit.mixtures.component import bind_component
from gibbskit.mixtures.component_methods import ComponentMethods
from gibbskit.mixtures.mixture import Mixture
from gibbskit.numerics.linalg import copy_vector, fill_zeros
from gibbskit.trace.draws import compute_row_positions
from gibbskit.trace.posterior_draws import PosteriorDraws
from gibbskit.trace.replay import Replay


@attrs.frozen(eq=False)
class ClusterPredictive(PassedByReference):
    """A formula for the log density of an entry in the cluster that `predictors` describes."""

    component: ComponentMethods
    row_terms: RowTerms
    entries: np.ndarray
    predictors: np.ndarray
    scores: np.ndarray

    def evaluate_at(self, values: np.ndarray, row: int) -> tuple[float, float]:
        self.scores[0] = self.row_terms.evaluate_at(self.entries[row])
        self.component.add_log_predictives(self.predictors, self.entries[row], self.scores)
        return self.scores[0], 0.0


@attrs.frozen(eq=False)
class ClusterStep(PassedByReference):
    """Like `LatentStep`, for an entry's cluster. The last index denotes a new cluster."""

    replay: Replay
    predictive: ClusterPredictive
    labels: np.ndarray
    """By draw and row."""
    stats: np.ndarray
    values: np.ndarray
    registers: np.ndarray

    def run(self) -> None:
        registers = self.registers
        draw, row = int(registers[steps.DRAW]), int(registers[steps.ROW])
        if registers[steps.COMMAND] == steps.START:
            registers[steps.COORDINATE] = self.labels[draw, row]
            registers[steps.LOW], registers[steps.HIGH] = 0.0, self.replay.counts[draw]
        elif registers[steps.COMMAND] == steps.ASSIGN:
            probability = self.select_cluster(draw, row, int(registers[steps.COORDINATE]))
            registers[steps.LOG_VALUE], registers[steps.REGION] = np.log(probability), 0.0

    def select_cluster(self, draw: int, row: int, cluster: int) -> float:
        """Prepare the predictive of `cluster` without the row, and return its prior probability."""
        replay, own_cluster, component = (
            self.replay,
            self.labels[draw, row],
            self.predictive.component,
        )
        prior = replay.process.evaluate_at(self.values, 0)
        weight, total_weight = replay.compute_urn_weights(prior, draw, own_cluster)
        fill_zeros(self.stats)
        if cluster < replay.counts[draw]:
            size = replay.get_size(draw, cluster) - (cluster == own_cluster)
            if not size:
                return 0.0
            weight = size - prior.discount
            copy_vector(replay.get_statistics(draw, cluster), self.stats)
            if cluster == own_cluster:
                component.add_row(self.stats, self.predictive.entries[row], -1.0)
        component.prepare_predictor(self.stats, self.predictive.predictors[0])
        return weight / total_weight


def build_cluster_step(
    fit: PosteriorDraws,
    mixture: Mixture,
    entries: np.ndarray,
    values: np.ndarray,
    registers: np.ndarray,
) -> ClusterStep:
    """For `entries` of a mixture whose draws all kept their labels."""
    component = bind_component(
        mixture.family, mixture.get_chain_rows(fit.graph, values), fit.graph, values
    )
    predictive = ClusterPredictive(
        component=component.methods,
        row_terms=RowTerms.from_component(component, mixture.size, depends_on_hyperparameters=True),
        entries=entries,
        predictors=np.zeros((1, component.predictor_size)),
        scores=np.zeros(1),
    )
    labels = np.take(
        fit.partitions[mixture.name].labels, compute_row_positions(mixture)[entries], axis=2
    )
    return ClusterStep(
        replay=Replay.from_labelled(fit, mixture),
        predictive=predictive,
        labels=labels.reshape(-1, len(entries)).astype(np.int32),
        stats=np.zeros(component.stats_size),
        values=values,
        registers=registers,
    )
