"""The values at which a chain starts: valid, and different for each chain."""

import functools
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from gibbskit.data.arrays import describe_position, is_numeric, read_numbers
from gibbskit.data.labels import encode_labels, factorize_labels
from gibbskit.mixtures.mixture import Mixture
from gibbskit.sampling.given_values import read_entries
from gibbskit.sampling.start_paths import sample_initial_path
from gibbskit.sampling.start_repair import (
    compute_costs,
    find_dependencies,
    repair_values,
)
from gibbskit.variables.graph import Graph
from gibbskit.variables.markov_chain import MarkovChain
from gibbskit.variables.partial_rows import complete_rows, merge_observed
from gibbskit.variables.variable import Variable

NARROWING_ATTEMPTS = 10
LOG_DENSITY_TOLERANCE = 10.0
"""A dispersed start's log density may be lower than a central one's by this multiple of its
magnitude, and by this much for each row."""


def read_by_name(graph: Graph, given: Any, error_context: str) -> dict[str, np.ndarray]:
    """User input by variable name: all entries, or for an observed mixture each row's label."""
    if not isinstance(given, Mapping):
        raise TypeError(
            f"{error_context} must map variables or their names to values, not {given!r}."
        )
    result = {}
    for key, value in given.items():
        variable = graph.get_variable(key)
        context = f"{error_context} of {variable.name!r}"
        values = _read_values(variable, value, context)
        if len(values) == len(variable.free) and variable.observed is not None:
            values, entries = variable.observed.copy(), values
            values[variable.free] = entries
        if len(values) not in (1, variable.size):
            raise ValueError(f"{context} needs {variable.size} values, but has {len(values)}.")
        values = np.broadcast_to(values, variable.size)
        result[variable.name] = merge_observed(variable, values)
    return result


@functools.singledispatch
def _read_values(variable: Variable, value: Any, error_context: str) -> np.ndarray:
    if not variable.unknowns:
        raise ValueError(f"{error_context}: that variable is observed.")
    values = read_entries(variable, value, error_context)
    if variable.categories is not None and not is_numeric(values):
        values = encode_labels(values, variable.categories, error_context).values
    return read_numbers(values, error_context).values


@_read_values.register
def _read_mixture_values(mixture: Mixture, value: Any, error_context: str) -> np.ndarray:
    if mixture.is_observed:
        return factorize_labels(read_entries(mixture, value, error_context))[0]
    return _read_values.dispatch(Variable)(mixture, value, error_context)


class _Candidate(NamedTuple):
    values: dict[str, np.ndarray]
    violation_count: int
    """The number of rows with zero density."""
    log_density: float
    """Of the other rows."""
    radius: float
    """The largest distance of an entry from its narrowed draw."""


def sample_initial_values(
    graph: Graph, given: Mapping[str, np.ndarray], rng: Generator
) -> np.ndarray:
    """A draw from the prior, narrowed or repaired only as far as the data requires."""
    row_count = sum(variable.size for variable in graph.variables)
    best = _draw_candidate(graph, given, 1.0, 0.0, rng)
    for attempt in range(1, NARROWING_ATTEMPTS):
        if not best.violation_count and best.log_density > -1e8 * row_count:
            break
        candidate = _draw_candidate(graph, given, 0.25**attempt, 0.0, rng)
        if (candidate.violation_count, -candidate.log_density) < (
            best.violation_count,
            -best.log_density,
        ):
            best = candidate
    if best.violation_count:
        if not repair_values(graph, best.values, given.keys(), rng):
            raise ValueError(_describe_failure(graph, best.values, given))
        return graph.flatten(best.values)

    # Convergence diagnostics need chains that start far apart, but not where they cannot mix.
    radius, threshold = (
        np.inf,
        best.log_density - LOG_DENSITY_TOLERANCE * (row_count + abs(best.log_density)),
    )
    while radius > 1 and any(_is_narrowed(v) and v.name not in given for v in graph.unknowns):
        candidate = _draw_candidate(graph, given, 1.0, radius, rng)
        if not candidate.violation_count and candidate.log_density > threshold:
            return graph.flatten(candidate.values)
        radius = min(candidate.radius, 1e30) / 4
    return graph.flatten(best.values)


def _is_narrowed(variable: Variable) -> bool:
    support = variable.support
    is_real = support.low == -np.inf and not (support.integer or support.is_vector)
    return is_real and variable.has_initial_sampler


@np.errstate(all="ignore")
def _draw_candidate(
    graph: Graph, given: Mapping[str, np.ndarray], spread: float, radius: float, rng: Generator
) -> _Candidate:
    """Draws at `spread`, each moved toward a draw from the full prior by at most `radius`."""
    values, violation_count, log_density, max_displacement = dict[str, np.ndarray](), 0, 0.0, 0.0
    for variable in graph.variables:
        if variable.unknowns and variable.name in given:
            values[variable.name] = given[variable.name]
        elif variable.unknowns:
            draws = _draw_entries(variable, values, spread, rng)
            if radius and _is_narrowed(variable) and variable.has_valid_parameters(values):
                displacement = np.nan_to_num(variable.simulate(values, rng, draws.shape) - draws)
                limit = radius * rng.uniform(0.5, 1, draws.shape)
                displacement = np.clip(displacement, -limit, limit)
                draws, max_displacement = (
                    draws + displacement,
                    max(max_displacement, np.abs(displacement).max()),
                )
            if isinstance(variable, MarkovChain):  # `complete_rows` would preserve its sum.
                values[variable.name] = merge_observed(variable, draws)
            else:
                values[variable.name] = complete_rows(variable, draws, values, rng)
    for chain in graph.unknowns:
        if isinstance(chain, MarkovChain) and chain.name not in given:
            values[chain.name] = sample_initial_path(graph, chain, values, rng)
    for variable in graph.variables:
        terms = variable.evaluate_initial_log_density(values)
        is_finite = np.isfinite(terms)
        violation_count += int((~is_finite).sum())
        log_density += terms[is_finite].sum()
    return _Candidate(values, violation_count, log_density, max_displacement)


def _draw_entries(
    variable: Variable, values: dict[str, np.ndarray], spread: float, rng: Generator
) -> np.ndarray:
    if variable.has_valid_parameters(values):
        return variable.simulate(values, rng, (variable.size,), spread)
    # A placeholder, until the repair has moved the parents.
    if variable.support.is_vector:
        return np.full(variable.size, 1 / variable.event_size)
    placeholder = np.clip(1.0 if variable.support.integer else 0.5, *variable.fixed_limits)
    return np.full(variable.size, placeholder)


def _describe_failure(graph: Graph, values: dict[str, np.ndarray], given: Collection[str]) -> str:
    variable = next(x for x in graph.variables if compute_costs(x, values).any())
    if not variable.has_valid_parameters(values):
        cause = f"a parameter of {variable.name!r} is outside its range"
    else:
        cause = f"{variable.name!r} has zero density"
        if variable.batch_shape:
            row = np.argmax(compute_costs(variable, values) > 0)
            cause += f" in {describe_position(np.unravel_index(row, variable.batch_shape), None)}"
    names = [x.name for x in find_dependencies(graph, [variable])]
    searched_names = [name for name in names if name not in given]
    if not names:
        remedy = "No unknown enters that row: correct the data or the parameters."
    elif searched_names:
        remedy = (
            f"No valid values of {', '.join(map(repr, searched_names))} were found. Pass values in "
            "init=, or check that their priors allow the data."
        )
    else:
        remedy = f"Change init of {', '.join(map(repr, names))} to values that the data allows."
    return f"The start is impossible: {cause}. {remedy}"
