"""Where a variable's log density has a jump or a kink as a function of its unknowns."""

from typing import Any, NamedTuple

import numpy as np

from gibbskit.expressions.codegen import CodeGenerator
from gibbskit.expressions.emitter import RowContext
from gibbskit.expressions.expression import Expression, list_nodes
from gibbskit.variables.variable import Variable

_PIECEWISE = np.less, np.less_equal, np.greater, np.greater_equal, np.maximum, np.minimum, np.abs

MAX_REGION_BITS = 50
"""A region is a float64 with one bit for each comparison."""


class Threshold(NamedTuple):
    """The density is smooth except where `left` equals `right`. Each may be a number."""

    left: Any
    right: Any
    operation: Expression | None = None
    """The node that compares them; None for a limit, which has one entry for each row."""


def find_thresholds(variable: Variable) -> list[Threshold]:
    thresholds = [
        Threshold(node.operands[0], (*node.operands, 0.0)[1], node)
        for node in list_nodes(variable.operands, into_variables=False)
        if node.function in _PIECEWISE
    ]
    if variable.event_shape:
        return thresholds
    support_limits = variable.support.low, variable.support.high
    for limit, support_limit in zip(variable.build_limits(), support_limits, strict=True):
        if isinstance(limit, Expression) or np.any(limit != support_limit):
            thresholds.append(Threshold(variable, limit))
    return thresholds


def collect_unknowns(threshold: Threshold) -> set[Expression]:
    sides = threshold.left, threshold.right
    return {x for side in sides if isinstance(side, Expression) for x in side.unknowns}


def emit_region(generator: CodeGenerator, variable: Variable, thresholds: list[Threshold]) -> str:
    """Code for a number that identifies which side of each threshold a row is on."""
    arguments = CodeGenerator(generator.state_layout, generator.rows)
    for key, node in variable.arguments.items():
        arguments.emit_argument(node, variable.parameters[key])
    comparisons = [
        (left, right, context)
        for left, right, operation in thresholds
        for context in (
            [RowContext(generator.rows, ("i",))]
            if operation is None
            else arguments.list_row_contexts(operation)
        )
    ]
    terms = ["0.0"]
    for bit, (*sides, context) in enumerate(comparisons[:MAX_REGION_BITS]):
        left, right = (
            generator.emit(x, context) if isinstance(x, Expression) else generator.emit_entry(x)
            for x in sides
        )
        terms.append(f"{2.0**bit} * ({left} < {right})")
    return " + ".join(terms)
