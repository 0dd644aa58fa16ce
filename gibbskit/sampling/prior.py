"""Independent draws from a model's prior."""

import numpy as np
from numpy.random import Generator

from gibbskit.expressions.expression import Expression, list_nodes
from gibbskit.expressions.logarithms import compute_bounds
from gibbskit.numerics.transforms import attach_correction, get_correction
from gibbskit.variables.graph import Graph
from gibbskit.variables.partial_rows import merge_observed
from gibbskit.variables.potential import Potential, list_potentials

MIN_ACCEPTANCE_RATE, MAX_BATCH_CELLS = 1e-4, 2**21
MAX_CELLS_PER_DRAW = 10**6
"""Rejection also fails if an accepted draw costs more simulated entries than this."""
MIN_EXPECTED_ACCEPTANCES = 10

Values = dict[str, np.ndarray]


def sample_prior(graph: Graph, count: int, rng: Generator) -> Values:
    """`count` draws of each variable and Deterministic, by name."""
    potentials = list_potentials(graph.variables)
    values = _sample_by_rejection(graph, potentials, count, rng) if potentials else {}
    for variable in graph.variables:
        if variable.name not in values and not isinstance(variable, Potential):
            values[variable.name] = variable.simulate(values, rng, (count, variable.size))
    result = {}
    for name, node in graph.named.items():
        if name in values and values[name].shape != (count, node.size):
            result[name] = values[name]  # A mixture's rows may have columns.
        elif (node.operands or name in values) and not isinstance(node, Potential):
            samples = np.broadcast_to(node.evaluate(values), (count, node.size))
            result[name] = samples.reshape(count, *node.shape).astype(node.number_type)
    return result


def _sample_by_rejection(
    graph: Graph, potentials: list[Potential], count: int, rng: Generator
) -> Values:
    """Draws of the variables that `potentials` depend on."""
    ancestors = set(list_nodes(x for potential in potentials for x in potential.parents))
    variables = [variable for variable in graph.variables if variable in ancestors]
    log_bound, cell_count = sum(map(_compute_log_bound, potentials)), sum(x.size for x in variables)
    min_rate = max(MIN_ACCEPTANCE_RATE, min(cell_count / MAX_CELLS_PER_DRAW, 0.01))
    batches, accepted_count, proposal_count = list[Values](), 0, 0
    while accepted_count < count:
        size = min(max(count, proposal_count), MAX_BATCH_CELLS // max(cell_count, 1) + 1)
        values: Values = {}
        for variable in variables:
            values[variable.name] = variable.simulate(values, rng, (size, variable.size))
        # A Potential is a function of the unknowns, so it reads observed entries as data.
        inputs = {x.name: merge_observed(x, values[x.name]) for x in variables}
        log_weights = sum(x.evaluate_log_density(inputs).sum(axis=-1) for x in potentials)
        is_accepted = log_weights - log_bound > -rng.standard_exponential(size)
        batches.append({name: _select_draws(x, is_accepted) for name, x in values.items()})
        accepted_count, proposal_count = accepted_count + is_accepted.sum(), proposal_count + size
        if min_rate * proposal_count > accepted_count + MIN_EXPECTED_ACCEPTANCES:
            raise ValueError(
                f"sample_prior accepted {accepted_count:,} of {proposal_count:,} draws under "
                f"{', '.join(x.title for x in potentials)}, too few for rejection sampling. "
                "Call sample() on the model without its observations."
            )
    return {x.name: _join_draws([batch[x.name] for batch in batches], count) for x in variables}


def _compute_log_bound(potential: Potential) -> float:
    log_weight = potential.arguments["log_weight"]
    if not log_weight.unknowns:
        return log_weight.evaluate({}).sum()
    squares = {x: abs(x) for x in list_nodes([log_weight], into_variables=False) if _is_square(x)}
    if not (bound := compute_bounds(log_weight.substitute(squares))[1]) < np.inf:
        raise ValueError(
            f"sample_prior needs an upper bound of the log_weight of {potential.title}, but "
            f"found none for {log_weight!r:.80}. Write it as np.minimum(log_weight, bound), or "
            "call sample() on the model without its observations."
        )
    return bound * potential.size


def _is_square(node: Expression) -> bool:
    if node.function is np.power:
        exponent = node.operands[1]
        return not exponent.unknowns and not (exponent.evaluate({}) % 2).any()
    return node.function is np.multiply and node.operands[0] is node.operands[1]


def _select_draws(values: np.ndarray, selection: np.ndarray) -> np.ndarray:
    return attach_correction(values[selection], get_correction(values)[selection])


def _join_draws(batches: list[np.ndarray], count: int) -> np.ndarray:
    corrections = np.concatenate([get_correction(batch) for batch in batches])
    return attach_correction(np.concatenate(batches)[:count], corrections[:count])
