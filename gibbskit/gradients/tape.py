"""`Tape`: a scalar function of a vector x, with its gradient."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np

from gibbskit.compiler import Call, PassedByReference, call_address
from gibbskit.expressions.expression import Expression
from gibbskit.gradients import algebra
from gibbskit.gradients.adjoints import build_gradient
from gibbskit.gradients.lowering import Lowering
from gibbskit.gradients.nodes import Known, Node, Point
from gibbskit.gradients.schedule import Schedule, StepBuilder
from gibbskit.numerics.linalg import copy_vector
from gibbskit.state import State
from gibbskit.variables.graph import Graph


@attrs.frozen(eq=False)
class Program(PassedByReference):
    """Steps that are compiled separately. So models share them, and all tapes have one type."""

    addresses: np.ndarray
    calls: list[Call] = attrs.field(metadata={"compiled": False})

    def run(self, step_count: int) -> None:
        for k in range(step_count):
            if call_address(self.addresses[k, 0], self.addresses[k, 1]):
                raise RuntimeError(
                    "A log density raised an exception: set NUMBA_DISABLE_JIT=1 for its traceback."
                )

    def run_all(self) -> None:
        self.run(len(self.addresses))


class InterpretedProgram(Program):
    def run(self, step_count: int) -> None:
        for call in self.calls[:step_count]:
            call()


def bind_program(builders: Iterable[StepBuilder], memory: np.ndarray) -> Program:
    steps = [build(memory) for build in builders]
    calls = [Call(type(x).run, x) for x in steps]
    addresses = np.array([call.addresses or (0, 0) for call in calls], np.int64).reshape(-1, 2)
    return (Program if addresses.all() else InterpretedProgram)(addresses, calls)


@attrs.frozen(eq=False)
class Tape(PassedByReference):
    """It belongs to one chain. Call `prepare` whenever anything other than x has changed."""

    point: np.ndarray
    """The last x that was evaluated."""
    value: np.ndarray
    gradient: np.ndarray
    state_copy: np.ndarray
    state_positions: np.ndarray
    preparation: Program
    evaluation: Program
    value_step_count: int

    def prepare(self, values: np.ndarray) -> None:
        """Evaluate everything that does not depend on x."""
        for k in range(len(self.state_positions)):
            self.state_copy[self.state_positions[k]] = values[self.state_positions[k]]
        self.preparation.run_all()

    def evaluate(self, x: np.ndarray, gradient: np.ndarray) -> float:
        """The value, or -inf where it is undefined. Writes `gradient`, with 0 where not finite."""
        copy_vector(x, self.point)
        self.evaluation.run_all()
        for j in range(len(gradient)):
            gradient[j] = self.gradient[j] if abs(self.gradient[j]) < np.inf else 0.0
        return self.value[0] if self.value[0] > -np.inf else -np.inf

    def evaluate_value(self, x: np.ndarray) -> float:
        copy_vector(x, self.point)
        self.evaluation.run(self.value_step_count)
        return self.value[0] if self.value[0] > -np.inf else -np.inf


class TapePlan(NamedTuple):
    """The part of a tape that all chains share."""

    schedule: Schedule
    steps: list[StepBuilder]
    value_step_count: int
    spans: list[slice]
    """Of the point, the value and the gradient."""

    def bind(self, graph: Graph, memory: np.ndarray) -> tuple[Any, ...]:
        """The fields of a `Tape`."""
        unknowns: Any = {x for node in self.schedule.prepared for x in node.expression.unknowns}
        owners = [x for node in unknowns for x in (node, node.correction) if x is not None]
        positions = np.concatenate([np.zeros(0, int), *(graph.positions[x] for x in owners)])
        return (
            *(memory[span] for span in (*self.spans, self.schedule.state_span)),
            np.sort(positions).astype(np.uint32),
            bind_program(self.schedule.prepare_steps, memory),
            bind_program(self.steps, memory),
            self.value_step_count,
        )


def plan_tape(
    graph: Graph, point: Point, summands: Sequence[Node], with_gradient: bool = True
) -> TapePlan:
    """A tape whose value is the sum of the scalar `summands`."""
    identity = algebra.build_selection(np.zeros(1, int), 1)
    value = algebra.combine_linear((identity, summand) for summand in summands)
    gradient = build_gradient(value, point) if with_gradient else Known(np.nan)
    roots = [value, algebra.materialize(gradient, point.size)]
    schedule = Schedule(graph, graph.length, point)
    steps, value_step_count = schedule.add_program(roots)
    return TapePlan(
        schedule, steps, value_step_count, list(map(schedule.get_span, [point, *roots]))
    )


def bind_inputs(lowering: Lowering, inputs: Iterable[Expression], point: Point, start: int) -> None:
    """Make `inputs` consecutive parts of `point`, from the index `start`."""
    for node in inputs:
        lowering.bindings[node] = algebra.take(point, start + np.arange(node.size))
        start += node.size


def build_tape(
    state: State,
    inputs: Sequence[Expression],
    terms: Sequence[tuple[Expression, Any]],
    *,
    substitutions: Mapping[Expression, Expression] | None = None,
) -> Tape:
    """The sum of each expression of `terms` times its weights: a number, or one for each entry.

    x is the concatenation of `inputs`, which are placeholders. `substitutions` replaces nodes of
    the terms by expressions of the inputs. To share the analysis, chains must pass the same nodes.
    """
    replacements = dict(substitutions or {})
    weighted = [(node, np.broadcast_to(np.ravel(weights), node.size)) for node, weights in terms]

    def build_plan() -> TapePlan:
        lowering = Lowering([node for node, _ in terms], inputs, replacements)
        bind_inputs(lowering, inputs, point := Point(sum(node.size for node in inputs)), 0)
        summands = []
        for node, weights in weighted:
            if len(rows := np.flatnonzero(weights)):
                products = Known(weights[rows]) * lowering.lower(node, rows)
                summands.append(algebra.sum_entries(products, len(rows)))
        return plan_tape(state.graph, point, summands)

    term_keys = tuple((node, weights.astype(float).tobytes()) for node, weights in weighted)
    key = "tape", tuple(inputs), term_keys, tuple(replacements.items())
    plan = state.graph.get_or_build(key, build_plan)
    return Tape(*plan.bind(state.graph, plan.schedule.allocate_memory()))
