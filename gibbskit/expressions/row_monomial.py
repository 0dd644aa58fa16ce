"""Recognises an expression as whole rows of a vector or matrix variable, as conjugacy requires."""

import functools

import numpy as np

from gibbskit.expressions.constant import Constant
from gibbskit.expressions.elementwise import Operation
from gibbskit.expressions.expression import Expression
from gibbskit.expressions.gather import Gather, number_entries
from gibbskit.expressions.layout import Shape
from gibbskit.expressions.monomial import Monomial, apply_operation, select_monomial
from gibbskit.expressions.operations import select
from gibbskit.expressions.products import Inverse
from gibbskit.expressions.subscript import Subscript, take_entries
from gibbskit.expressions.traversal import Recursion, run_recursion


def find_row_monomial(
    node: Expression, variable: Expression, event_shape: Shape
) -> Monomial | None:
    """A monomial with one flat entry for each row of `node`, or None if it is not recognised.

    Its `entry` is a row of `variable`, and a `power` of -1 is the matrix inverse.
    """
    if node.shape[-len(event_shape) :] != event_shape:
        return None
    form = run_recursion(functools.partial(_visit, variable=variable, shape=event_shape), node)
    if form is None:
        return None
    starts = Constant.from_array(np.arange(0, node.size, np.prod(event_shape)))
    entry, scale, active = (
        x if x is None or not x.shape else x.reshape(()) if x.size == 1 else take_entries(x, starts)
        for x in (form.entry, form.scale, form.active)
    )
    return Monomial(entry, form.power, scale, None, active)  # type: ignore[arg-type]


def _visit(node: Expression, variable: Expression, shape: Shape) -> Recursion[Monomial | None]:
    if node is variable:
        return Monomial(Constant.from_array(number_entries(node.shape) // np.prod(shape)))
    indexes = [j for j, operand in enumerate(node.operands) if variable in operand.unknowns]
    if len(indexes) != 1 or not _preserves_rows(node, indexes[0], shape):
        return None
    inner = yield node.operands[indexes[0]]
    if inner is None:
        return None
    if isinstance(node, Inverse):
        return invert_monomial(inner)
    if node.selected_operand is not None:
        return select_monomial(node, inner)
    return apply_operation(node, indexes[0], inner, variable)


def invert_monomial(form: Monomial) -> Monomial:
    return form._replace(power=-form.power, scale=None if form.scale is None else 1 / form.scale)


def _preserves_rows(node: Expression, index: int, shape: Shape) -> bool:
    """Whether each row of `node` comes from one row of operand `index`, in the same order."""
    size, operand = int(np.prod(shape)), node.operands[index]
    if node.size % size:
        return False
    if isinstance(node, Inverse):
        return node.shape[-2:] == shape
    if isinstance(node, Operation):
        if node.function is select:
            return index > 0 and _is_constant_in_rows(node.operands[0], size)
        is_scaling = node.function is np.multiply or (node.function is np.divide and index == 0)
        return is_scaling and _is_constant_in_rows(node.operands[1 - index], size)
    if operand is not node.selected_operand:
        return False
    if isinstance(node, Subscript) and not node.is_static:
        source_shape, axis_map = node.source_layout.shape, node.map_axes()[0]
        return source_shape[-len(shape) :] == shape and all(
            axis_map.get(node.ndim - k) == len(source_shape) - k for k in range(1, len(shape) + 1)
        )
    if isinstance(node, Gather):
        positions = node.get_positions({}).reshape(-1, size)
        return np.array_equal(positions, positions[:, :1] // size * size + np.arange(size))
    return True


def _is_constant_in_rows(node: Expression, size: int) -> bool:
    if node.size == 1 or size == 1:
        return True
    if not node.unknowns:
        return not np.ptp(node.evaluate({}).reshape(-1, size), axis=1).any()
    if isinstance(node, Gather) and node.is_static:
        return not np.ptp(node.get_positions({}).reshape(-1, size), axis=1).any()
    return False
