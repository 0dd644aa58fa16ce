"""Updates of parameters with each row's discrete state summed out (Liu 1994).

Without their states, many rows are equal and can be pooled, so these steps cost almost nothing.
"""

import functools
import math
from collections.abc import Callable, Collection
from typing import Any

import attrs
import numpy as np
from numpy.random import Generator

from gibbskit.compiler import Call
from gibbskit.expressions.codegen import CodeGenerator
from gibbskit.expressions.constant import Constant
from gibbskit.expressions.elementwise import Operation
from gibbskit.expressions.expression import Expression
from gibbskit.expressions.functions import where
from gibbskit.kernel import Kernel
from gibbskit.kernel_rule import KernelProposal, KernelRule, Phase
from gibbskit.kernels.enumerate import Enumerate, compute_value_range
from gibbskit.kernels.slice import Slice
from gibbskit.mixtures.mixture import list_mixtures
from gibbskit.state import Conditional, SeparateFactor, State
from gibbskit.variables.factors import RowSum, build_factor
from gibbskit.variables.graph import Graph
from gibbskit.variables.observations import get_pooled_observations
from gibbskit.variables.potential import Potential
from gibbskit.variables.variable import Variable

MIN_ROW_COUNT, MAX_STATE_COUNT, MAX_PARAMETER_COUNT, MAX_ROUND_COUNT = 100, 8, 32, 4


@attrs.frozen
class _SummedState:
    """A proxy of `state`, whose conditionals have `marginal` in place of the `replaced` factors."""

    state: State
    marginal: Potential
    replaced: Collection[Variable]

    def __getattr__(self, name: str) -> Any:
        return getattr(self.state, name)

    def build_conditional(
        self, targets: list[Variable], entries: int, unconstrained: Collection[Variable] = ()
    ) -> Conditional:
        state, rows = self.state, get_pooled_observations(self.state.graph, self.marginal, True)
        parents: Any = self.marginal.parents
        whole: Any = build_factor(state.graph, self.marginal, rows, parents, 1)
        factor = RowSum(whole.formula, whole.first.repeat(entries), whole.last.repeat(entries))
        others: Any = state.build_conditional(targets, entries, self.replaced, unconstrained)
        return _SummedConditional(others, SeparateFactor.compile(factor, state.values))


class _SummedConditional(Conditional):
    def prepare(self, values: np.ndarray) -> None:
        self.prior.prepare(values)


@attrs.frozen
class SummedStates(Kernel):
    """The first variable holds the states, and the others are the parameters."""

    variables: tuple[Variable, ...]
    round_count: int

    def describe(self, graph: Graph) -> str:
        return f"Slice with {self.variables[0].name} summed out, and then Enumerate"

    def build_calls(self, state: State, rng: Generator) -> list[Callable[[], None]]:
        states, *parameters = self.variables
        replaced = [states, *state.graph.children[states]]
        proxy: Any = _SummedState(state, _get_marginal(state.graph, states), replaced)
        calls = [Call(Slice.step, Slice(x).bind(proxy), state, rng) for x in parameters]
        return [*calls * self.round_count, *Enumerate(states).build_calls(state, rng)]

    def step(self, state: State, rng: Generator) -> None:
        for call in self.build_calls(state, rng):
            call()


class SummedStatesRule(KernelRule):
    priority = 72
    phase = Phase.JOINT

    def propose_kernels(self, graph: Graph, variables: list[Variable]) -> list[KernelProposal]:
        proposals, mixtures = [], set(list_mixtures(graph))
        for states in (x for x in variables if x not in mixtures and _is_summable(graph, x)):
            parents = states.parents.union(*(x.parents for x in graph.children[states])) - {states}
            parameters = [x for x in variables if x in parents]
            size = sum(len(x.free) for x in parameters)
            if not 0 < size <= MAX_PARAMETER_COUNT or any(
                x.support.integer
                or (x.event_shape and x.support.rule is None)  # A series needs its normal block.
                or not mixtures.isdisjoint([x, *graph.children[x]])
                for x in parameters
            ):
                continue
            pooled_count = len(
                get_pooled_observations(graph, _get_marginal(graph, states), True).rows
            )
            if (ratio := len(states.free) / (pooled_count * size)) >= 1:
                kernel = SummedStates(
                    (states, *parameters), min(math.ceil(ratio / 6), MAX_ROUND_COUNT)
                )
                reason = f"{states.size:,} rows then pool to {pooled_count:,}"
                proposals.append(KernelProposal(kernel, reason=reason))
        return proposals


def _is_summable(graph: Graph, states: Variable) -> bool:
    """Whether each state has one observed row of each child, and no parameter can be invalid."""
    children = graph.children[states]
    if len(states.free) < MIN_ROW_COUNT or not children or not states.has_scalar_density:
        return False
    lows, counts = compute_value_range(states)
    if not counts.max() <= MAX_STATE_COUNT or np.ptp(lows) or np.ptp(counts):
        return False
    if any(x.observed is None or x.unknowns or x.row_count != states.size for x in children):
        return False
    for variable in states, *children:
        generator = CodeGenerator(graph, np.arange(states.size))
        for key, node in variable.arguments.items():
            generator.emit_argument(node, variable.parameters[key])
            if node.unknowns and variable.needs_range_check(key):
                return False
        has_fixed_limits = not any(getattr(x, "unknowns", ()) for x in variable.build_limits())
        is_aligned = all(np.array_equal(x, generator.rows) for x in generator.reads[states])  # type: ignore[arg-type]
        if not (has_fixed_limits and is_aligned):
            return False
    return True


def _get_marginal(graph: Graph, states: Variable) -> Potential:
    """The log probability of each row's children, and of its state if that is observed."""

    def build_term(value: float) -> Expression:
        constant, total = Constant.from_array(np.full(states.shape, value)), Constant(0)
        for variable in states, *graph.children[states]:
            arguments = {k: x.substitute({states: constant}) for k, x in variable.arguments.items()}
            y = (
                constant
                if variable is states
                else Constant.from_array(variable.observed, variable.layout)
            )
            total = total + variable.distribution.build_log_density(y, arguments).reshape(-1)  # type: ignore[assignment]
        # NaN denotes zero density, which must not spread to the other states.
        total = Operation(np.fmax, total, Constant.from_array(-np.inf))  # type: ignore[assignment]
        if states.observed is None:
            return total
        is_possible = np.isnan(states.observed) | (states.observed == value)
        return where(Constant.from_array(is_possible), total, -np.inf)

    def build_marginal() -> Potential:
        low, count = (x[0] for x in compute_value_range(states))
        terms: Any = (build_term(low + k) for k in range(int(count)))
        return Potential(f"{states.name} summed out", functools.reduce(np.logaddexp, terms))

    return graph.get_or_build(("summed states", states), build_marginal)
