"""Lowers one variable's log density with its range checks."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gibbskit.expressions.calls import Placeholder
from gibbskit.expressions.constant import Constant
from gibbskit.expressions.expression import Expression
from gibbskit.gradients import algebra
from gibbskit.gradients.coordinates import Constrained
from gibbskit.gradients.lowering import Lowering
from gibbskit.gradients.nodes import Known, Node, RowFunction, as_node, where
from gibbskit.support import EXTENDED_REAL, REAL, Support
from gibbskit.variables.observations import Observations
from gibbskit.variables.variable import Variable


def lower_factor(
    lowering: Lowering, variable: Variable, rows: Observations, result: Constrained | None
) -> Iterator[Node]:
    """Scalars that sum to the log density of `variable`, as in `factors.emit_log_density`."""

    def is_varying(node: Any) -> bool:
        return isinstance(node, Expression) and lowering.is_varying(node)

    if not len(rows.rows):
        return
    y: Expression = variable
    if rows.y is not None and np.array_equal(variable.observed[rows.rows], rows.y):  # type: ignore[index]
        filled = np.nan_to_num(variable.observed, nan=rows.y[0])  # type: ignore[arg-type]
        y = Constant.from_array(filled.reshape(variable.shape))
    elif rows.y is not None:
        lowering.set_rows(y := Placeholder(variable), rows.rows, rows.y)
    failure_count, needs_data_terms = as_node(0), False
    for key, node in variable.arguments.items():
        support = variable.parameters[key]
        is_restricted = support not in (REAL, EXTENDED_REAL)
        if is_varying(node) and is_restricted and variable.needs_range_check(key):
            limits = support.low, support.high
            failure_count += _count_failures(lowering, node, support, limits, rows.rows)
        needs_data_terms |= is_varying(node) and support.integer
    limits = variable.build_limits()
    has_varying_range = is_varying(variable) or any(map(is_varying, limits))
    is_in_range = result is not None and variable.observed is None
    is_in_range &= variable.support.rule is None or variable.support.is_vector
    if has_varying_range and not is_in_range:
        failure_count += _count_failures(lowering, y, variable.support, limits, rows.rows)
    yield where(failure_count, -np.inf, 0)

    # Such a kernel is the density of the coordinates, and is exact where their Jacobian is huge.
    has_log_kernel = variable.correction is not None or variable.support.is_simplex
    has_log_kernel &= variable.distribution.takes_logs and variable.observed is None
    if result is not None and result.is_standard and has_log_kernel:
        density = variable.build_log_density(y, omit_data_terms=True)
    else:
        omit_data_terms = not needs_data_terms and not has_varying_range
        density = variable.build_log_density(y, omit_data_terms=omit_data_terms)
        if result is not None:
            yield result.log_jacobian
    lowering.guard = failure_count == 0
    products = Known(rows.weights) * lowering.lower(density, rows.rows)
    lowering.guard = None
    yield algebra.sum_entries(products, len(rows.rows))


def _count_failures(
    lowering: Lowering, node: Expression, support: Support, limits: Any, rows: np.ndarray
) -> Node:
    """A scalar that is 0 if these `rows` of `node` are in `support` and within `limits`."""
    shape = support.get_event_shape(node.shape)
    size = int(np.prod(shape))
    if shape:
        rows = np.unique(rows) if node.size > size else np.zeros(1, int)
        rows, limits = (rows[:, None] * size + np.arange(size)).ravel(), (support.low, support.high)
    value, (low, high) = lowering.lower(node, rows), (lowering.lower(x, rows) for x in limits)
    is_valid = (low < value) & (value < high) if support.open else (low <= value) & (value <= high)
    if not support.open:
        is_valid &= abs(value) < np.inf
    if support.integer:
        is_valid &= value == np.floor(value)
    count = algebra.sum_entries(is_valid == 0, 1)
    if support.row_rule is None or support.is_simplex:
        return count
    is_valid = RowFunction(support.row_rule, [algebra.materialize(value, len(rows))], [shape])
    return count + algebra.sum_entries(is_valid == 0, 1)
