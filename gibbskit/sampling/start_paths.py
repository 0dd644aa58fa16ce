"""Initial states of a `MarkovChain`: a path that its children allow, in which every state has
some of their data. From a prior draw, all states would fit the same data, or some none of it."""

import numpy as np
from numpy.random import Generator
from scipy.cluster.vq import kmeans
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from gibbskit.compiler import run_function
from gibbskit.kernels.emissions import get_emission
from gibbskit.numerics.forward_backward import ForwardFilter
from gibbskit.variables.graph import Graph
from gibbskit.variables.markov_chain import MarkovChain
from gibbskit.variables.observations import Observations
from gibbskit.variables.variable import Variable

MAX_CLUSTERED_ROWS, RESTART_COUNT = 1000, 20
MAX_LEVEL_COUNT, MAX_LEVEL_LOG_ODDS = 10, 1.5
"""Data with few levels only tilts the states. If it fixed them, emissions would start at 0 or 1."""

Values = dict[str, np.ndarray]


def sample_initial_path(
    graph: Graph, chain: MarkovChain, values: Values, rng: Generator
) -> np.ndarray:
    """Its entries, given all `values`. They are unchanged if no path is possible there."""
    if not chain.has_valid_parameters(values):
        return values[chain.name]
    count, states = chain.state_count, np.arange(chain.state_count)
    log_initial, log_transition = (
        np.log(chain.arguments[key].evaluate(values)).reshape(-1, *shape)
        for key, shape in (("initial", [count]), ("transition", [count, count]))
    )
    log_weights, guide = np.zeros((count, chain.size)), None
    if chain.observed is not None:
        log_weights[~np.isnan(chain.observed) & (chain.observed != states[:, None])] = -np.inf
    if np.isneginf(log_transition[:, states[:, None] > states]).all():  # No state can recur.
        segments = np.arange(chain.size) % chain.event_size * count // chain.event_size
        guide = -10.0 * (segments != states[:, None])
    scenarios = [values | {chain.name: np.full(chain.size, k, float)} for k in states]
    for child in graph.children[chain]:
        is_leaf = not graph.children[child] and not child.has_partial_rows
        rows = child.present_rows if is_leaf else np.arange(child.row_count)
        if not len(rows) or (entries := _find_entries(graph, chain, child)) is None:
            continue
        for k, scenario in enumerate(scenarios):
            is_impossible = ~np.isfinite(child.evaluate_initial_log_density(scenario)[rows])
            log_weights[k, entries[rows[is_impossible]]] = -np.inf
        if guide is None and len(child.present_rows):
            guide = _build_guide(child, entries, scenarios, chain.size, rng)
    paths = np.array(values[chain.name]).reshape(chain.row_count, -1)
    arguments = log_initial, log_transition, log_weights + (0 if guide is None else guide), paths
    scratch = ForwardFilter.allocate(count, chain.event_size)
    run_function(_sample_paths, scratch, rng, *arguments, operation_count=chain.size * count**2)
    return paths.ravel()


def _find_entries(graph: Graph, chain: Variable, child: Variable) -> np.ndarray | None:
    """For each row of `child`, the one entry of `chain` on which it depends."""
    indexes = np.arange(child.row_count)
    rows = graph.get_or_build(
        ("all rows", child), lambda: Observations(indexes, np.ones(len(indexes)), None)
    )
    emission = get_emission(graph, chain, child, rows)
    return None if emission is None else emission.entries


def _build_guide(
    child: Variable, entries: np.ndarray, scenarios: list[Values], size: int, rng: Generator
) -> np.ndarray | None:
    """Log weights by state and entry, from k-means clusters of the child's data.

    Clusters are matched to states by the child's mean in each of `scenarios`, so that they agree
    with ordered or informative priors.
    """
    if child.observed is None or not all(map(child.has_valid_parameters, scenarios)):
        return None
    data = child.observed.reshape(child.row_count, -1)
    rows = np.intersect1d(child.present_rows, np.flatnonzero(np.isfinite(data).all(axis=1)))
    if len(rows) < len(scenarios) or not np.ptp(data[rows], axis=0).any():
        return None
    centre, sd = data[rows].mean(axis=0), data[rows].std(axis=0)
    sd[sd == 0] = 1
    points = (data[rows] - centre) / sd
    subsample = rng.choice(points, min(len(points), MAX_CLUSTERED_ROWS), replace=False)
    centroids, mean_distance = kmeans(subsample, len(scenarios), RESTART_COUNT, 1e-3, rng=rng)
    seed = int(rng.integers(2**62))
    centres = np.array([_estimate_centre(child, x, seed) for x in scenarios])
    scores = np.nan_to_num((centres - centres.mean(axis=0)) / sd) @ centroids.T
    states, clusters = linear_sum_assignment(scores, maximize=True)
    penalties = np.full((len(scenarios), len(rows)), MAX_LEVEL_LOG_ODDS)
    distances = cdist(centroids[clusters], points, "sqeuclidean")
    penalties[states] = (distances - distances.min(axis=0)) / (2 * mean_distance**2 + 1e-3)
    if len(np.unique(subsample, axis=0)) <= MAX_LEVEL_COUNT:
        penalties = np.minimum(penalties, MAX_LEVEL_LOG_ODDS)
    return -np.array([np.bincount(entries[rows], np.minimum(x, 30), size) for x in penalties])


def _estimate_centre(child: Variable, values: Values, seed: int) -> np.ndarray:
    """Of a typical row. States share `seed`, so that their differences are not noise."""
    for key in {"mean", "mean_log", "location"} & child.arguments.keys():
        if child.parameters[key].event_rank == child.support.event_rank:
            return np.median(
                child.arguments[key].evaluate(values).reshape(-1, child.event_size), axis=0
            )
    draws = child.simulate(values, np.random.default_rng(seed), (child.size,))
    return np.mean(np.reshape(draws, (-1, child.event_size)), axis=0)


def _sample_paths(
    scratch: ForwardFilter,
    rng: Generator,
    log_initial: np.ndarray,
    log_transition: np.ndarray,
    log_weights: np.ndarray,
    paths: np.ndarray,
) -> None:
    for j in range(len(paths)):
        parameters = log_initial[j % len(log_initial)], log_transition[j % len(log_transition)]
        scratch.sample_path(rng, *parameters, log_weights, j * paths.shape[1], paths[j])
