"""Logarithms of expressions, rewritten so that they need no rounded intermediate value."""

import numpy as np
from scipy import special

from gibbskit.densities import log_expit
from gibbskit.expressions.elementwise import Operation
from gibbskit.expressions.expression import Bounds, Expression
from gibbskit.expressions.fallback import MAX_DEPTH, can_saturate
from gibbskit.expressions.operations import select
from gibbskit.expressions.traversal import Recursion, run_recursion
from gibbskit.numerics.transforms import compute_log, compute_log_complement


def build_log(node: Expression, depth: int = MAX_DEPTH) -> Expression:
    """log(`node`). A form without a rule here relies on the operation's `fallback`."""
    if node.correction is not None:
        return Operation(compute_log, node, node.correction)
    if not can_saturate(node, depth):
        return Operation(np.log, node)
    function, operands = node.function, node.operands
    if node.selected_operand is not None:
        return node.apply_index(build_log(node.selected_operand, depth - 1))
    if function is np.exp:
        return operands[0]
    if function is special.expit:
        return Operation(log_expit, operands[0])
    if function is special.ndtr:
        return Operation(special.log_ndtr, operands[0])
    if function is np.subtract and _is_one(operands[0]):
        return build_log_complement(operands[1], depth - 1)
    if function is select:
        return Operation(select, operands[0], *(build_log(x, depth - 1) for x in operands[1:]))
    if function is np.multiply and all(compute_bounds(x)[0] >= 0 for x in operands):
        return Operation(np.add, *(build_log(x, depth - 1) for x in operands))
    return Operation(np.log, node)


def build_log_complement(node: Expression, depth: int = MAX_DEPTH) -> Expression:
    """log(1 - `node`)."""
    if node.correction is not None and compute_bounds(node)[1] == 1:
        return Operation(compute_log_complement, node, node.correction)
    if can_saturate(node, depth):
        function, operands = node.function, node.operands
        if node.selected_operand is not None:
            return node.apply_index(build_log_complement(node.selected_operand, depth - 1))
        if function is special.expit:
            return Operation(log_expit, -operands[0])
        if function is special.ndtr:
            return Operation(special.log_ndtr, -operands[0])
        if function is np.subtract and _is_one(operands[0]):
            return build_log(operands[1], depth - 1)
    return Operation(np.log, 1 - node)


def _is_one(node: Expression) -> bool:
    return not node.unknowns and not node.shape and node.evaluate({})[0] == 1


def compute_bounds(node: Expression) -> Bounds:
    """An interval that contains every entry of `node`, at any values of its unknowns."""
    with np.errstate(all="ignore"):
        return run_recursion(_propagate_bounds, node)


def _propagate_bounds(node: Expression) -> Recursion[Bounds]:
    if node.unknowns:
        return (yield from node.propagate_bounds())
    values = node.evaluate({})
    return values.min(), values.max()
