"""The log density of each stored draw, from the formulas that kernels use."""

from typing import Any

import numpy as np

from gibbskit.compiler import combine_objects, run_function
from gibbskit.mixtures.component_methods import ComponentMethods
from gibbskit.mixtures.mixture import Mixture
from gibbskit.trace.posterior_draws import PosteriorDraws
from gibbskit.trace.replay import Replay, States, build_states
from gibbskit.variables.factors import build_factor
from gibbskit.variables.observations import get_pooled_observations


def compute_partition_log_density(
    fit: PosteriorDraws, mixture: Mixture, draws: Any = slice(None)
) -> np.ndarray:
    """log p(partition, rows | hyperparameters) by chain and draw, up to per-row constants."""
    replay = Replay.from_each_chain(fit, mixture, draws)
    component, out = replay.bind(fit, mixture).methods, np.empty(len(replay.counts))
    run_function(_score_partitions, replay, component, out, operation_count=replay.counts.sum())
    return out.reshape(fit.shape[0], -1)


def _score_partitions(replay: Replay, component: ComponentMethods, out: np.ndarray) -> None:
    for draw in range(len(out)):
        prior, total = replay.load_draw(draw), 0.0
        for k in range(replay.counts[draw]):
            evidence = component.log_evidence(replay.get_statistics(draw, k))
            total += prior.log_cluster_weight(int(replay.get_size(draw, k))) + evidence
        out[draw] = total + prior.log_weight(replay.counts[draw], replay.row_count)


def compute_joint_log_density(fit: PosteriorDraws) -> np.ndarray:
    """For a model without mixtures, the log joint density by chain and draw, up to a constant."""
    graph, states = fit.graph, build_states(fit.graph, fit.flat)
    terms = {v: get_pooled_observations(graph, v, skip_missing=False) for v in graph.variables}
    factors = [build_factor(graph, v, rows, graph.unknowns, 1) for v, rows in terms.items()]
    joint, out = combine_objects(factors, "prepare", "log_density"), np.empty(len(states.flat))
    operation_count = len(out) * sum(len(rows.rows) for rows in terms.values())
    run_function(_score_states, states, joint, out, operation_count=operation_count)
    return out.reshape(fit.shape)


def _score_states(states: States, joint: Any, out: np.ndarray) -> None:
    for draw in range(len(out)):
        states.restore_draw(draw)
        joint.prepare(states.values)
        out[draw] = joint.log_density(states.values, 0)
