"""Runs a sampler for a few sweeps from each of many given states."""

import copy
import functools
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

import numpy as np

from gibbskit.expressions.expression import Expression
from gibbskit.expressions.layout import Layout
from gibbskit.kernel import Kernel
from gibbskit.mixtures.mixture import list_mixtures
from gibbskit.model import Model
from gibbskit.numerics.transforms import get_correction
from gibbskit.sampling.plan import Plan
from gibbskit.sampling.run import Run
from gibbskit.variables.graph import Graph

CHAIN_COUNT, SWEEP_COUNT = 1000, 30
MAX_ROWS = 8


class States(NamedTuple):
    """Values, and mixtures' labels in sampling order, by name. Entries are on the last axis."""

    values: dict[str, np.ndarray]
    labels: dict[str, np.ndarray]


def copy_with_few_rows(
    model: Model, kernels: Iterable[Kernel], unobserved: Collection[str] = ()
) -> tuple[Model, list[Kernel]]:
    """A copy with at most `MAX_ROWS` rows per observed mixture, and no data for `unobserved`."""
    memo: dict[int, Any] = {}
    graph, copied_kernels = copy.deepcopy((model.graph, list(kernels)), memo)
    named = graph.named
    nodes = [node for node in memo.values() if isinstance(node, Expression)]
    operand_nodes = {operand for node in nodes for operand in node.operands}
    for mixture in list_mixtures(Graph(named.values())):
        if mixture.is_observed and mixture not in operand_nodes:
            rows = mixture.rows.take(np.flatnonzero(~mixture.rows.missing)[:MAX_ROWS])
            mixture._set(rows=rows, layout=Layout.from_shape([rows.size]))
        if mixture.name in unobserved:
            mixture._set(is_observed=False, support=mixture.family.support)
    for name in unobserved:
        graph.get_variable(name)._remove_data()
    for node in nodes:
        for name in list(vars(node)):
            if isinstance(getattr(type(node), name, None), functools.cached_property):
                del vars(node)[name]
    return Model(*named.values()), copied_kernels


def run_short_chains(graph: Graph, plan: Plan, initial_states: States, seed: int) -> States:
    """States by (chain, sweep), from the first `CHAIN_COUNT` initial states, without adaptation."""
    run = Run(graph, plan, np.random.SeedSequence(seed, spawn_key=[1]), 0, init={})
    snapshot = run.take_snapshot()
    snapshot["capacity"] = np.maximum(
        snapshot["capacity"], max([0, *(m.size + 2 for m in run.mixtures)])
    )
    run.restore(snapshot)
    batches, strides = [], {mixture.name: 1 for mixture in run.mixtures}
    corrections = {name: get_correction(values) for name, values in initial_states.values.items()}
    for j in range(CHAIN_COUNT):
        for name, values in initial_states.values.items():
            variable = graph.named[name]
            run.state.values[graph.positions[variable]] = values[j]
            if variable.correction is not None:
                run.state.values[graph.positions[variable.correction]] = corrections[name][j]
        for mixture in run.mixtures:
            if mixture.name in initial_states.labels:
                clusters = run.state.get_clusters(mixture)
                clusters.materialize_labels()
                clusters.assign_labels(initial_states.labels[mixture.name][j], run.rng)
        stop = run.sweep + SWEEP_COUNT
        batches += run.advance(stop, range(run.sweep + 1, stop + 1), strides)

    def stack_chains(arrays: list[np.ndarray]) -> np.ndarray:
        return np.concatenate(arrays).reshape(CHAIN_COUNT, SWEEP_COUNT, arrays[0].shape[-1])

    draws_by_name = graph.unflatten(stack_chains([batch.values for batch in batches]))
    return States(
        {name: draws_by_name[name] for name in initial_states.values},
        {
            name: stack_chains([p.clusters[name].labels for p in batches])
            for name in initial_states.labels
        },
    )
