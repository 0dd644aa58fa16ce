"""Updates hyperparameters with their conjugate child integrated out, and then redraws that child.

This is a partially collapsed Gibbs step (van Dyk and Park 2008). It is auxiliary: it stays within
the region where the family's formulas are accurate, and the variables' own kernels cover the rest.
"""

from typing import Any

import attrs
import numpy as np
from numpy.random import Generator

from gibbskit.compiler import PassedByReference, run_function, unpack
from gibbskit.expressions.codegen import CodeGenerator
from gibbskit.family_formulas import FamilyFormulas
from gibbskit.gaussian.transport import find_window_end
from gibbskit.kernels.base import JointKernel
from gibbskit.kernels.conjugate import Conjugate, create_template
from gibbskit.kernels.evidence import emit_family
from gibbskit.kernels.joint_line import JointLine, build_collapsed_line
from gibbskit.kernels.matching import Match, get_match
from gibbskit.kernels.slice import take_slice_step
from gibbskit.numerics.linalg import add_to_scatter, compute_cholesky, copy_vector, fill_zeros
from gibbskit.state import State
from gibbskit.variables.factors import emit_range_test
from gibbskit.variables.graph import Graph
from gibbskit.variables.observations import group_rows
from gibbskit.variables.variable import Variable

MAX_GENERIC_ARGUMENT = 1e9
"""Above this, the difference of normalizers in the default `log_evidence` loses its precision."""
EVALUATIONS_PER_SLICE, PLAIN_WORK_PER_COORDINATE = 6, 10
MAX_IDLE_OVERHEAD, MIN_DECISION_SWEEP = 0.05, 48
MEAN, PREVIOUS, OWN_JUMPS, OTHER_JUMPS = range(4)
INTERVAL, COUNT = range(2)


@attrs.frozen(eq=False)
class _MarginalLikelihood(PassedByReference):
    """The sum of `log_evidence` over pooled rows. It is -inf where a correction is not 0."""

    formula: Any
    row_count: int
    stats: np.ndarray
    correction_positions: np.ndarray

    def prepare(self, values: np.ndarray) -> float:
        return 0.0

    def log_density(self, values: np.ndarray, entry: int) -> float:
        for j in range(len(self.correction_positions)):
            if values[self.correction_positions[j]] != 0:
                return -np.inf
        total = self.formula.sum_rows(values, self.stats, 0, self.row_count)
        return total if total < np.inf else -np.inf


@attrs.frozen(eq=False)
class _DirectionalLine(PassedByReference):
    """Path j leaves `origin` along column j of `root`."""

    joint: JointLine
    origin: np.ndarray
    root: np.ndarray

    def evaluate_at(self, values: np.ndarray, j: int, x: float) -> float:
        for i in range(len(self.origin)):
            self.joint.point[i] = self.origin[i] + x * self.root[i, j]
        return self.joint.evaluate_point(values, self.joint.point)


@attrs.frozen
class MarginalSlice(JointKernel):
    """The last variable is integrated out, and the others are parameters of its prior."""

    def describe(self, graph: Graph) -> str:
        *parameters, variable = self.variables
        return (
            f"MarginalSlice: {variable.name} is integrated out by "
            f"{get_match(graph, variable).family.__name__} to move "
            f"{', '.join(x.name for x in parameters)}, as often as warm-up finds it worthwhile"
        )

    def prepare(self, state: State) -> dict[str, Any]:
        *parameters, variable = self.variables
        conjugate, name = Conjugate(variable).bind(state), f"{variable.name} marginal"
        likelihood = _build_likelihood(state, variable, parameters, conjugate.workspace)
        joint = build_collapsed_line(state, parameters, [variable], likelihood)
        size = len(joint.point)
        work = EVALUATIONS_PER_SLICE * size * likelihood.row_count * variable.event_size
        root = state.memory(f"{name} directions", np.eye(size))
        return {
            "conjugate": conjugate,
            "line": _DirectionalLine(joint, np.zeros(size), root),
            "relative_work": 1 + work / (variable.size + PLAIN_WORK_PER_COORDINATE * size),
            "widths": state.memory(f"{name} widths", np.full(size, 2.0)),
            "moments": state.memory(f"{name} moments", np.zeros((4, size))),
            "scatter": state.memory(f"{name} scatter", np.zeros((size, size))),
            "counters": state.memory(f"{name} counters", [1, 0]),
        }

    def step(self, state: State, rng: Generator) -> None:
        workspace, line, values = self.workspace, self.workspace.line, state.values
        is_due = state.sweep % workspace.counters[INTERVAL] == 0
        if not (is_due or state.tuning):
            return
        line.joint.segments.read_point(values, line.origin, rng)
        self._record_jump(OTHER_JUMPS, state)
        if is_due:
            self._update_variables(state, rng)
        self._record_jump(OWN_JUMPS, state)
        if state.tuning:
            self._adapt(state)

    def _update_variables(self, state: State, rng: Generator) -> None:
        workspace, line, values = self.workspace, self.workspace.line, state.values
        line.joint.conditional.prior.prepare(values)
        workspace.conjugate.sum_statistics(values)
        if line.joint.conditional.log_density(values, 0) > -np.inf:
            for j in range(len(line.origin)):
                take_slice_step(line, j, 0.0, workspace.widths, state, rng)
                copy_vector(line.joint.point, line.origin)
            workspace.conjugate.draw_entries(values, rng)

    def _record_jump(self, row: int, state: State) -> None:
        moments, point = self.workspace.moments, self.workspace.line.origin
        for i in range(len(point) if state.tuning else 0):
            moments[row, i] += (point[i] - moments[PREVIOUS, i]) ** 2
            moments[PREVIOUS, i] = point[i]

    def _adapt(self, state: State) -> None:
        """At the end of a window, set the directions, and the interval from counted work."""
        workspace, point = self.workspace, self.workspace.line.origin
        moments, scatter, counters = workspace.moments, workspace.scatter, workspace.counters
        counters[COUNT] = count = counters[COUNT] + 1
        add_to_scatter(point, moments[MEAN], scatter, count)
        if state.sweep != find_window_end(state):
            return
        is_worthwhile = state.sweep < MIN_DECISION_SWEEP
        for i in range(len(point)):
            # The break-even ratio is about half the relative work. The threshold is lower, because
            # the size of single jumps understates slow mixing.
            threshold = (1 + workspace.relative_work / 4) * moments[OTHER_JUMPS, i]
            # A rare move has too few jumps to measure, so those of independent draws are assumed.
            own_jumps = moments[OWN_JUMPS, i] if counters[INTERVAL] == 1 else 2 * scatter[i, i]
            is_worthwhile |= own_jumps > threshold
            for j in range(i):
                scatter[i, j] /= count + 1
            scatter[i, i] = scatter[i, i] / count + 1e-20
        copy_vector(compute_cholesky(scatter).ravel(), workspace.line.root.ravel())
        idle_interval = int(workspace.relative_work / MAX_IDLE_OVERHEAD)
        counters[INTERVAL], counters[COUNT] = 1 if is_worthwhile else idle_interval, 0
        fill_zeros(scatter.ravel())
        fill_zeros(moments[OWN_JUMPS:].ravel())


def _build_likelihood(
    state: State, variable: Variable, parameters: list[Variable], workspace: Any
) -> _MarginalLikelihood:
    """`workspace` is that of the variable's `Conjugate` kernel, whose statistics it shares."""
    graph, match = state.graph, get_match(state.graph, variable)
    is_generic = match.family.log_evidence is FamilyFormulas.log_evidence

    def emit_evidence(generator: CodeGenerator) -> tuple[str, str]:
        tests = []
        for key, node in variable.arguments.items():
            support = variable.parameters[key]
            if not node.unknowns.isdisjoint(parameters):
                high = min(support.high, MAX_GENERIC_ARGUMENT if is_generic else np.inf)
                tests.append(emit_range_test(generator, node, support, support.low, high))
        family = emit_family(generator, create_template(match, variable), match.fields)
        return family, " and ".join(tests)

    def pool_rows() -> tuple[np.ndarray, np.ndarray]:
        generator = CodeGenerator(graph, rows := np.arange(variable.row_count))
        if not _has_constant_statistics(state, match):
            return rows, np.ones(len(rows), int)
        emit_evidence(generator)
        evidence, stats = workspace.evidence, np.zeros(workspace.stats.shape)
        count = sum(len(state.get_observations(link.child).rows) for link in match.links)
        run_function(type(evidence).add, evidence, state.values, stats, operation_count=count)
        groups: Any = group_rows([*generator.columns, stats], len(rows), len(rows))
        return np.unique(groups, return_index=True, return_counts=True)[1:]

    key = "marginal rows", variable, frozenset(state.imputed)
    rows, counts = graph.get_or_build(key, pool_rows)
    generator = CodeGenerator(graph, rows)
    family, test = emit_evidence(generator)
    zeros, row = generator.add_field(workspace.zero_statistics), generator.add_column(rows)
    evidence = f"{family}.log_evidence({generator.add_function(unpack)}({zeros}, stats[{row}], 0))"
    term = f"({generator.add_column(counts * 1.0)} * {evidence} if {test} else -np.inf)"
    corrections = [graph.positions[x.correction] for x in parameters if x.correction is not None]
    return _MarginalLikelihood(
        generator.build_row_sum(term, "values, stats"),
        len(rows),
        workspace.stats,
        np.concatenate([rows[:0], *corrections]),
    )


def _has_constant_statistics(state: State, match: Match) -> bool:
    for link in match.links:
        child_fields = (x for key, x in link.fields.items() if key not in match.fields)
        nodes = [link.entry, link.weight, *link.cells.values(), *child_fields]
        has_data = not link.child.unknowns or state.get_observations(link.child).y is not None
        if not has_data or not all(node.unknowns <= {link.y} for node in nodes):
            return False
    return True
