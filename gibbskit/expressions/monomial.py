"""Recognises an expression as a power of one entry of a variable, as conjugacy requires.

Unlike a design matrix, the scale, the shift and the entry may depend on other unknowns.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from gibbskit.expressions.constant import Constant
from gibbskit.expressions.elementwise import Operation
from gibbskit.expressions.expression import Expression
from gibbskit.expressions.gather import number_entries
from gibbskit.expressions.logarithms import compute_bounds
from gibbskit.expressions.operations import select
from gibbskit.expressions.traversal import Recursion, run_recursion

_SUPPORTED = {select, np.negative, np.add, np.subtract, np.multiply, np.divide, np.sqrt, np.power}


class Monomial(NamedTuple):
    """`scale * variable[entry] ** power + shift` where `active`; elsewhere free of the variable.

    None represents a scale of 1, a shift of 0, and active everywhere.
    """

    entry: Expression
    power: float = 1
    scale: Any = None
    shift: Any = None
    active: Any = None


def find_monomial(
    node: Expression, variable: Expression, allow_shift: bool = True
) -> Monomial | None:
    """None if `node` is not recognised as a monomial, or has a shift without `allow_shift`."""
    return run_recursion(
        functools.partial(_visit, variable=variable, allow_shift=allow_shift), node
    )


def _visit(node: Expression, variable: Expression, allow_shift: bool) -> Recursion[Monomial | None]:
    if node is variable:
        return Monomial(Constant.from_array(number_entries(node.shape)))
    if (selected := node.selected_operand) is not None:
        is_in_key = any(variable in key.unknowns for key in node.get_keys())
        inner = None if is_in_key else (yield selected)
        return inner and select_monomial(node, inner)
    if node.function in (np.add, np.subtract) and not allow_shift:
        return None
    operand_indexes = [j for j, operand in enumerate(node.operands) if variable in operand.unknowns]
    if node.function not in _SUPPORTED or len(operand_indexes) != 1:
        return None
    inner = yield node.operands[operand_indexes[0]]
    return inner and apply_operation(node, operand_indexes[0], inner, variable)


def select_monomial(node: Expression, inner: Monomial) -> Monomial:
    """The monomial of `node`, from that of its `selected_operand`."""
    entry, scale, shift, active = (
        None if x is None else node.apply_index(x) for x in (inner.entry, *inner[2:])
    )
    return Monomial(entry, inner.power, scale, shift, active)  # type: ignore[arg-type]


def apply_operation(
    node: Expression, operand_index: int, inner: Monomial, variable: Expression
) -> Monomial | None:
    function, other = node.function, node.operands[-1 - operand_index]
    if function is select and operand_index:
        condition = Operation(np.not_equal if operand_index == 1 else np.equal, node.operands[0], 0)
        return inner._replace(active=_multiply(inner.active, condition))
    if function is np.negative:
        return _scale(inner, Constant(-1))
    if function is np.add:
        return _shift(inner, other)
    if function is np.subtract:
        return (
            _shift(inner, -other)
            if operand_index == 0
            else _shift(_scale(inner, Constant(-1)), other)
        )
    if function is np.multiply:
        return _scale(inner, other)
    if function is np.divide and operand_index == 0:
        return _scale(inner, 1 / other)
    if function is np.divide:
        inverse = raise_monomial(inner, -1, variable)
        return inverse and _scale(inverse, other)
    if function is np.sqrt:
        return raise_monomial(inner, 0.5, variable)
    if function is np.power and operand_index == 0 and not other.unknowns and not other.shape:
        return raise_monomial(inner, float(other.evaluate({})[0]), variable)
    return None


def _multiply(value: Expression | None, factor: Expression) -> Expression:
    return factor if value is None else value * factor


def _shift(inner: Monomial, offset: Expression) -> Monomial:
    return inner._replace(shift=offset if inner.shift is None else inner.shift + offset)


def _scale(inner: Monomial, factor: Expression) -> Monomial:
    shift = None if inner.shift is None else inner.shift * factor
    return inner._replace(scale=_multiply(inner.scale, factor), shift=shift)


def raise_monomial(inner: Monomial, power: float, variable: Expression) -> Monomial | None:
    """Powers distribute only over products of positive numbers."""
    if power == 1:
        return inner
    if inner.shift is not None or compute_bounds(variable)[0] < 0:
        return None
    scale = None if inner.scale is None else inner.scale**power
    return inner._replace(power=inner.power * power, scale=scale)
