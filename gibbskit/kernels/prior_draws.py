"""Joint draws of several unknowns from their prior, as a Markov move that preserves it.

A sampler takes and returns plain floats, so it is exact only where float64 rounds neither its
parameters nor its result. The move replaces a state in that region by another in it, and leaves any
other state unchanged: an independence Metropolis-Hastings step with a ratio of 0 or 1.
"""

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np
from numpy.random import Generator

from gibbskit.compiler import PassedByReference, generate_object
from gibbskit.densities import MAX_SHAPE
from gibbskit.expressions.codegen import CodeGenerator
from gibbskit.expressions.elementwise import Operation
from gibbskit.expressions.expression import Expression
from gibbskit.kernels.forward import emit_draw
from gibbskit.variables.continuous import Beta
from gibbskit.variables.factors import emit_range_test
from gibbskit.variables.graph import Graph
from gibbskit.variables.variable import Variable

MIN_POSITIVE, MAX_PROBABILITY = 1e-299, 1 - 1e-12
MAX_DISCRETE_PARAMETER, MAX_CONTINUOUS_PARAMETER = 1e15, 1e150


@attrs.frozen(eq=False)
class PriorDraw(PassedByReference):
    formulas: Any
    """`run(values, rng, should_draw)` visits parents first; False if a parameter is invalid."""
    positions: np.ndarray
    lows: np.ndarray
    highs: np.ndarray
    correction_positions: np.ndarray

    def propose_values(self, values: np.ndarray, rng: Generator) -> bool:
        """Overwrite the unknowns in `values`. If this returns False, restore them."""
        for pass_index in range(2):  # The first pass only tests the current state.
            if pass_index:
                for position in self.correction_positions:
                    values[position] = 0.0
            if not self.formulas.run(values, rng, pass_index > 0):
                return False
            for j in range(len(self.positions)):
                if not self.lows[j] < values[self.positions[j]] < self.highs[j]:
                    return False
        return True


def build_prior_draw(graph: Graph, variables: Sequence[Variable]) -> PriorDraw:
    """`variables` are unobserved and ordered parents first, and include all of their parents."""
    fields, lines = dict[str, Any](), ["def run(self, values, rng, should_draw):"]
    for j, variable in enumerate(variables):
        fields |= {f"draw{j}": _build_formula(graph, variable), f"count{j}": variable.row_count}
        lines.append(f"    for i in range(self.count{j}):")
        lines.append(f"        if not self.draw{j}.evaluate_at(values, i, rng, should_draw):")
        lines.append("            return False")
    ranges = [_get_exact_range(graph, x) for x in variables]
    lows, highs = np.repeat(ranges, [x.size for x in variables], axis=0).T.copy()
    corrections = [graph.positions[x.correction] for x in variables if x.correction is not None]
    return PriorDraw(
        generate_object("\n".join([*lines, "    return True"]), fields, {}),
        np.concatenate([graph.positions[x] for x in variables]),
        lows,
        highs,
        np.concatenate([np.zeros(0, np.int64), *corrections]),
    )


def _get_exact_range(graph: Graph, variable: Variable) -> tuple[float, float]:
    """The open interval in which an entry is drawn exactly, and its children are too."""
    support = variable.support
    has_exact_logs = (
        variable.correction is not None
        and variable.distribution.sample_corrected is not None
        and all(x.observed is not None or x.support.integer for x in graph.children[variable])
    )
    if support.integer or support.low != 0 or has_exact_logs:
        return -np.inf, np.inf
    return MIN_POSITIVE, MAX_PROBABILITY if support.high == 1 else 1 / MIN_POSITIVE


def _build_formula(graph: Graph, variable: Variable) -> Any:
    generator, is_discrete = CodeGenerator(graph, variable.free_rows), variable.support.integer
    limit = MAX_DISCRETE_PARAMETER if is_discrete else MAX_CONTINUOUS_PARAMETER
    tests, keywords = [], []
    for key, node in variable.arguments.items():
        support = variable.parameters[key]
        if variable.has_distribution(Beta):  # Its density saturates likewise.
            node, limit = Operation(np.minimum, node, MAX_SHAPE), np.inf
        keywords.append(f"{key}={generator.emit_argument(node, support)}")
        if node.unknowns:
            can_round = support.low == 0 and not (is_discrete or support.integer)
            low = MIN_POSITIVE * 10 if can_round else max(support.low, -limit)
            support = attrs.evolve(support, low=low, high=min(support.high, limit))
            tests.append(emit_range_test(generator, node, support, support.low, support.high))
    limits = variable.build_limits()
    if not variable.event_shape and any(isinstance(x, Expression) and x.unknowns for x in limits):
        tests.append("{} <= {}".format(*map(generator.emit_entry, limits)))
    for test in tests:
        generator.add_line(f"if not ({test}): return False")
    generator.add_line("if not should_draw: return True")
    emit_draw(generator, variable, ", ".join(keywords))
    return generator.build_formula("True", "values, i, rng, should_draw")
