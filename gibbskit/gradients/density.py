"""The log conditional density of a block of variables, as a tape."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np

from gibbskit.expressions.calls import Placeholder
from gibbskit.expressions.expression import Expression, list_nodes
from gibbskit.gradients import algebra, centring, coordinates
from gibbskit.gradients.coordinates import Constrained
from gibbskit.gradients.factors import lower_factor
from gibbskit.gradients.lowering import Lowering, NoGradientError
from gibbskit.gradients.nodes import Known, Node, Point, Setting, where
from gibbskit.gradients.schedule import StepBuilder
from gibbskit.gradients.tape import Program, Tape, TapePlan, bind_inputs, bind_program, plan_tape
from gibbskit.mixtures.mixture import Mixture
from gibbskit.numerics import transforms
from gibbskit.numerics.linalg import copy_vector
from gibbskit.state import State
from gibbskit.variables.graph import Graph
from gibbskit.variables.observations import Observations
from gibbskit.variables.variable import Variable


@attrs.frozen(eq=False)
class DensityTape(Tape):
    start: np.ndarray
    """The coordinates of the variables at the values that `prepare` was given."""
    centring_weights: np.ndarray
    """For each coordinate, the weight that `prepare` uses if it is among `uncentred`."""
    uncentred: np.ndarray
    log_scales: np.ndarray
    """For each coordinate in `uncentred`, its log prior scale at the last point written."""
    storing: Program
    memory: np.ndarray
    result_addresses: np.ndarray
    result_positions: np.ndarray

    def write_point(self, x: np.ndarray, values: np.ndarray) -> None:
        """Set the variables, and their log corrections, to the coordinates `x`."""
        copy_vector(x, self.point)
        self.storing.run_all()
        for k in range(len(self.result_positions)):
            values[self.result_positions[k]] = self.memory[self.result_addresses[k]]


class DensityPlan(NamedTuple):
    tape: TapePlan
    spans: list[slice]
    """Of the start, the centring weights and the log scales."""
    uncentred: np.ndarray
    storing_steps: list[StepBuilder]
    result_addresses: np.ndarray
    result_positions: np.ndarray


def list_factors(graph: Graph, variables: Sequence[Variable]) -> list[Variable]:
    """The variables whose densities depend on `variables`."""
    return list(dict.fromkeys([*variables, *(x for v in variables for x in graph.children[v])]))


def build_density_tape(
    state: State,
    variables: Sequence[Variable],
    *,
    factors: Collection[Variable] | None = None,
    unconstrained: bool = True,
    substitutions: Mapping[Expression, Expression] | None = None,
    uncentred: Sequence[Variable] = (),
    with_gradient: bool = True,
) -> DensityTape:
    """The sum of the log densities of `factors`, by default all that depend on `variables`.

    x holds the variables' unconstrained coordinates, and the value includes their log Jacobian; or
    their free entries, if not `unconstrained`. The placeholders in the values of `substitutions`
    follow, in order. Terms that are constant in x may be omitted. For `uncentred`, see `centring`.
    Without `with_gradient`, only `evaluate_value` may be called, and it is faster.
    """
    graph, replacements = state.graph, dict(substitutions or {})
    included = list_factors(graph, variables) if factors is None else factors
    for variable in *variables, *included:
        if isinstance(variable, Mixture):
            raise NoGradientError(f"the density of {variable.title} has no gradient")
    rows = {x: state.get_observations(x) for x in sorted(included, key=lambda x: x.name)}
    settings = tuple(variables), unconstrained, frozenset(uncentred), with_gradient
    plan = graph.get_or_build(
        ("density tape", *settings, *rows.items(), *replacements.items()),
        lambda: _plan_density(graph, rows, replacements, *settings),
    )
    memory = plan.tape.schedule.allocate_memory()
    start, weights, log_scales = (memory[span] for span in plan.spans)
    storing = bind_program(plan.storing_steps, memory)
    fields: Any = start, weights, plan.uncentred, log_scales, storing, memory, *plan[-2:]
    return DensityTape(*plan.tape.bind(graph, memory), *fields)


def _plan_density(
    graph: Graph,
    rows: Mapping[Variable, Observations],
    substitutions: Mapping[Expression, Expression],
    variables: Sequence[Variable],
    unconstrained: bool,
    uncentred: Collection[Variable],
    with_gradient: bool,
) -> DensityPlan:
    leaves = list_nodes(substitutions.values(), into_variables=False)
    placeholders = [x for x in leaves if isinstance(x, Placeholder)]
    counts = [coordinates.count_coordinates(x) if unconstrained else len(x.free) for x in variables]
    point = Point(sum(counts) + sum(x.size for x in placeholders))
    parts = np.split(np.arange(point.size), np.cumsum(counts, dtype=int))
    positions, weights = dict(zip(variables, parts, strict=False)), Setting(point.size)
    corrections = [x.correction for x in variables if x.correction is not None]
    arguments = [node for variable in rows for node in variable.arguments.values()]
    lowering = Lowering(arguments, [*variables, *corrections, *placeholders], substitutions)
    bind_inputs(lowering, placeholders, point, sum(counts))

    reader, pending, summands = Lowering([], [], {}), dict(rows), list[Node]()
    starts, log_scales, results, maps = [], [], dict[Any, Node](), dict[Variable, Constrained]()
    for variable in filter(positions.__contains__, graph.variables):  # Limits depend on parents.
        x = algebra.take(point, positions[variable])
        embedding = algebra.build_selection(positions[variable], point.size).T
        if not unconstrained:
            result, start = coordinates.wrap_values(x), reader.lower(variable, variable.free)
        else:
            start = coordinates.unconstrain(variable, reader)
            if variable in uncentred:
                own_weights = algebra.take(weights, positions[variable])
                start = centring.standardize(variable, start, own_weights, reader)
                x, log_scale, summand, is_prior = centring.shift_and_scale(
                    variable, x, own_weights, lowering
                )
                summands.append(summand)
                log_scales.append((embedding, log_scale))
                if is_prior:
                    del pending[variable]
            maps[variable] = result = coordinates.constrain(variable, x, lowering)
        starts.append((embedding, start))
        _bind_variable(lowering, variable, result)
        results |= {variable: result.value, variable.correction: result.correction}
    for variable, observations in pending.items():
        summands += lower_factor(lowering, variable, observations, maps.get(variable))
    summands += [result.log_jacobian for x, result in maps.items() if x not in rows]

    tape = plan_tape(graph, point, summands, with_gradient)
    start, scales = (
        algebra.materialize(algebra.combine_linear(x), point.size) for x in (starts, log_scales)
    )
    results.pop(None, None)
    storing_steps, _ = tape.schedule.add_program([start, scales, *results.values()])
    get_span, targets = tape.schedule.get_span, [np.r_[graph.spans[owner]] for owner in results]
    addresses = [
        get_span(node).start + np.arange(len(target)) % node.size
        for node, target in zip(results.values(), targets, strict=True)
    ]
    spans = [get_span(node) for node in (start, weights, scales)]
    uncentred_indices = _join_indices(positions[x] for x in variables if x in uncentred)
    tables = _join_indices(addresses), _join_indices(targets)
    return DensityPlan(tape, spans, uncentred_indices, storing_steps, *tables)


def _join_indices(arrays: Iterable[np.ndarray]) -> np.ndarray:
    return np.concatenate([[], *arrays]).astype(np.uint32)


def _bind_variable(lowering: Lowering, variable: Variable, result: Constrained) -> None:
    observed = np.zeros(1) if variable.observed is None else variable.observed
    known = coordinates.wrap_values(Known(observed))
    keys = [
        variable,
        (transforms.compute_log, variable),
        (transforms.compute_log_complement, variable),
        variable.correction,
    ]
    for key, free_part, observed_part in zip(keys, result[:4], known[:4], strict=True):
        if len(variable.free) < variable.size:
            embedded = algebra.embed(free_part, variable.free, variable.size)
            free_part = where(Known(np.isnan(observed)), embedded, observed_part)
        lowering.bindings[key] = free_part
