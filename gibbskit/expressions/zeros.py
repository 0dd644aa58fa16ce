"""Finds the entries of a non-negative expression that are 0 at any values of its unknowns."""

import numpy as np

from gibbskit.expressions.constant import Constant
from gibbskit.expressions.elementwise import Operation
from gibbskit.expressions.expression import Expression
from gibbskit.expressions.logarithms import compute_bounds
from gibbskit.expressions.operations import select
from gibbskit.expressions.traversal import Recursion, run_recursion


def find_structural_zeros(node: Expression, context: str = "An expression") -> np.ndarray:
    """A mask of the shape of `node`. Raises if an unknown selects which entries are 0."""
    pattern = run_recursion(_build_pattern, node)
    if not pattern.unknowns:
        return np.broadcast_to(pattern.evaluate({}) == 0, node.size).reshape(node.shape)
    if compute_bounds(pattern)[0] <= 0:
        raise ValueError(f"{context} has zeros, whose positions must not depend on an unknown.")
    return np.zeros(node.shape, bool)


def _build_pattern(node: Expression) -> Recursion[Expression]:
    """A scalar or flat expression that is 0 at the zeros of `node`, and positive elsewhere."""
    function, operands = node.function, node.operands
    if not node.unknowns:
        pattern: Expression = Constant.from_array(1.0 * (node.evaluate({}) != 0))
    elif (zeros := getattr(node, "structural_zeros", None)) is not None:
        pattern = Constant.from_array(1.0 * ~zeros)
    elif node.selected_operand is not None:
        pattern = node.apply_index((yield node.selected_operand))
    elif function is np.divide:
        pattern = yield operands[0]
    elif function in (np.add, np.multiply):
        pattern = Operation(
            np.maximum if function is np.add else np.minimum, *(yield from _visit_all(operands))
        )
    elif function is select:
        branches = yield from _visit_all(operands[1:])
        pattern = Operation(select, operands[0].reshape(-1), *branches, on_codes=True)
    else:
        return Constant(1)
    return Constant(1) if compute_bounds(pattern)[0] > 0 else pattern.reshape(-1)


def _visit_all(nodes: tuple[Expression, ...]) -> Recursion[list[Expression]]:
    patterns = []
    for node in nodes:
        patterns.append((yield node))
    return patterns
