"""Maps between a variable's free entries and unconstrained coordinates, as nodes."""

from typing import Any, NamedTuple

import numpy as np
from scipy import special

from gibbskit.compiler import generate_function
from gibbskit.densities import ALMOST_ONE, TINY, log_expit
from gibbskit.expressions.zeros import find_structural_zeros
from gibbskit.gradients import algebra
from gibbskit.gradients.lowering import Lowering, NoGradientError
from gibbskit.gradients.nodes import (
    Known,
    Node,
    RowFunction,
    apply,
    get_cache_key,
    get_scalar,
    where,
)
from gibbskit.numerics import transforms
from gibbskit.variables.variable import Variable

MAX_LOG = -transforms.LOG_TINY


class Constrained(NamedTuple):
    """A variable's free entries, as functions of its coordinates."""

    value: Any
    log_value: Any
    log_complement: Any
    correction: Any
    log_jacobian: Any
    """A scalar."""
    is_standard: bool = False
    """Whether the coordinates are logs, logits or log ratios of the values."""


def count_coordinates(variable: Variable) -> int:
    support = variable.support
    if support.integer:
        raise NoGradientError(f"{variable.title} is discrete")
    if variable.distribution.has_point_mass:
        raise NoGradientError(f"{variable.title} has a point mass at 0")
    if support.is_vector and support.rule is not None and variable.has_partial_rows:
        raise NoGradientError(f"{variable.title} has partly observed rows")
    if (transform := support.get_event_transform()) is not None:
        return len(variable.free_rows) * transform.count_coordinates(variable.event_size)
    if support.is_simplex:
        return len(_list_log_ratios(variable)[0])
    if support.is_vector and support.rule is not None:
        raise NoGradientError(f"each row of {variable.title} must be {support.description}")
    return len(variable.free)


def wrap_values(value: Any) -> Constrained:
    """The identity map."""
    return Constrained(value, np.log(value), np.log1p(-value), Known(0), Known(0))


def _lower_limits(variable: Variable, lowering: Lowering) -> list[Any]:
    """The lower and upper limit of each free entry, and whether each is finite."""
    limits = [
        lowering.lower(x, variable.free) if np.size(x) > 1 else lowering.lower(x)
        for x in variable.build_limits()
    ]
    return [*limits, *(abs(x) != np.inf for x in limits)]


def constrain(variable: Variable, x: Any, lowering: Lowering) -> Constrained:
    if variable.support.is_simplex:
        return _constrain_simplex(variable, x)
    if variable.support.get_event_transform() is None:
        return _constrain_entries(variable, x, lowering)
    row_count, size = len(variable.free_rows), variable.event_size
    if variable.support.is_matrix:
        rows = _map_matrices(variable, _CONSTRAIN, x, size + 1)
        entries = algebra.take(rows, _list_leading_entries(row_count, size + 1))
        log_jacobians = algebra.take(rows, np.arange(row_count) * (size + 1) + size)
        return wrap_values(entries)._replace(
            log_jacobian=algebra.sum_entries(log_jacobians, row_count)
        )
    # An increasing row is the map of each entry of an increasing real vector.
    is_gap = Known(np.arange(row_count * size) % size > 0)
    increasing = algebra.accumulate_rows(where(is_gap, np.exp(x), x), row_count, size)
    result = _constrain_entries(variable, increasing, lowering)
    log_jacobian = result.log_jacobian + algebra.sum_entries(is_gap * x, row_count * size)
    return result._replace(log_jacobian=log_jacobian, is_standard=False)


_CONSTRAIN = "out[-1] = transform.constrain(None, row, out[:-1])"
_UNCONSTRAIN = "transform.unconstrain(None, row, out)"


def _map_matrices(variable: Variable, statement: str, rows: Node, result_size: int) -> Node:
    """Apply a method of the event transform, which reads no field of `self`, to each row."""
    source = f"def call(row, size):\n    out = np.empty(int(size))\n    {statement}\n    return out"
    transform = type(variable.support.get_event_transform())
    function = generate_function(source, {"np": np, "transform": transform})
    shapes = [(rows.size // len(variable.free_rows),), ()]
    return RowFunction(function, [rows, Known(result_size)], shapes, result_shape=(result_size,))


def _constrain_entries(variable: Variable, x: Any, lowering: Lowering) -> Constrained:
    low, high, has_low, has_high = _lower_limits(variable, lowering)
    is_interval, is_bounded = has_low & has_high, has_low | has_high
    logs = apply(log_expit, x), apply(log_expit, -x)
    log_jacobian: Any = where(
        is_interval,
        np.log(high - low) + logs[0] + logs[1],
        where(has_low, x, where(has_high, -x, 0)),
    )
    if variable.correction is None:
        log_jacobian = where(is_bounded & (abs(x) > MAX_LOG), -np.inf, log_jacobian)
    log_jacobian = algebra.sum_entries(log_jacobian, len(variable.free))
    inside = np.minimum(low + (high - low) * special.expit(x), high)
    outside = where(has_low, low + np.exp(x), where(has_high, high - np.exp(-x), x))
    result = wrap_values(where(is_interval, inside, outside))._replace(log_jacobian=log_jacobian)
    if get_scalar(low) == 0:
        result = result._replace(log_value=where(is_interval, np.log(high) + logs[0], x))
    if get_scalar(high) == 1:
        log_complement = where(is_interval, np.log1p(-low) + logs[1], -x)
        result = result._replace(log_complement=log_complement)
    support = variable.support
    if variable.correction is not None and get_scalar(low) != 0 and get_scalar(has_high) == 0:
        result = result._replace(log_value=np.logaddexp(np.log(low), x))
    result = result._replace(
        is_standard=(get_scalar(low), get_scalar(high)) == (support.low, support.high)
    )
    if variable.correction is not None:
        return _round_values(result, support.high == 1)
    if support.open and support.high == 1:
        result = result._replace(value=np.minimum(result.value, ALMOST_ONE))
    return _share_log(result) if get_scalar(low) == 0 else result


def _share_log(result: Constrained) -> Constrained:
    """Make `np.log(result.value)` the exact logarithm."""
    result.value.consumers[get_cache_key(np.log, [result.value])] = result.log_value
    return result


def _round_values(result: Constrained, is_probability: bool) -> Constrained:
    """With the value and correction that `transforms` would store."""
    clamped = np.minimum(np.maximum(result.log_value, -MAX_LOG), MAX_LOG)
    value, correction = np.exp(clamped), result.log_value - clamped
    if result.value is not None:  # exp(log(x)) can round to beyond a limit.
        value = where(correction == 0, result.value, value)
    if is_probability:
        value = np.minimum(value, ALMOST_ONE)
        is_near_one = result.log_complement <= transforms.MIN_EXACT_LOG_COMPLEMENT
        correction = where(is_near_one, result.log_complement - np.log1p(-value), correction)
    return result._replace(value=value, correction=correction)


def _list_leading_entries(row_count: int, length: int) -> np.ndarray:
    """Every entry but the last of its row."""
    return np.arange(row_count * length).reshape(row_count, length)[:, :-1].ravel()


def _list_log_ratios(variable: Variable) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The free entries in each coordinate's numerator and denominator, and a mask of the zeros.

    The denominator is the last probability of its row that is not a structural zero.
    """
    is_zero = find_structural_zeros(variable).reshape(-1, variable.event_size)[variable.free_rows]
    entries = np.arange(is_zero.size).reshape(is_zero.shape)
    last = np.where(is_zero, -1, entries).max(axis=1, keepdims=True) + 0 * entries
    is_numerator = ~is_zero & (entries != last)
    return entries[is_numerator], last[is_numerator], is_zero.ravel()


def _constrain_simplex(variable: Variable, x: Node) -> Constrained:
    row_count, length = len(variable.free_rows), variable.event_size

    def sum_logs(logs: Any) -> Any:
        return algebra.repeat_entries(algebra.log_sum_exp_rows(logs, row_count, length), length)

    numerators, _, zeros = _list_log_ratios(variable)
    is_zero = Known(zeros)
    is_one = Known(np.repeat((~zeros).reshape(-1, length).sum(axis=1) == 1, length) & ~zeros)
    logits = where(is_zero, -np.inf, algebra.embed(x, numerators, len(zeros)))
    logs = logits - sum_logs(logits)
    is_dominant = logs > -0.1
    log_complement = where(
        is_dominant, sum_logs(where(is_dominant, -np.inf, logs)), np.log1p(-np.exp(logs))
    )
    log_jacobian = algebra.sum_entries(where(is_zero, 0, logs), len(zeros))
    result = _round_values(Constrained(None, logs, log_complement, None, log_jacobian, True), True)
    return result._replace(
        value=where(is_zero | is_one, is_one, result.value),
        correction=where(is_zero | is_one, 0, result.correction),
    )


def unconstrain(variable: Variable, lowering: Lowering) -> Node:
    """The coordinates of the values in the state. `lowering` must have no varying leaves."""
    value, correction = lowering.lower(variable, variable.free), Known(0)
    if variable.correction is not None:
        correction = lowering.lower(variable.correction, variable.free)
    log_value = transforms.compute_log(np.maximum(value, TINY), correction)
    if variable.support.is_simplex:
        leading, last, _ = _list_log_ratios(variable)
        return algebra.take(log_value, leading) - algebra.take(log_value, last)
    size = variable.event_size
    if (transform := variable.support.get_event_transform()) and variable.support.is_matrix:
        return _map_matrices(variable, _UNCONSTRAIN, value, transform.count_coordinates(size))
    low, high, has_low, has_high = _lower_limits(variable, lowering)
    # A value that has rounded to a limit starts at the distance of that rounding.
    min_distance = np.maximum(abs(value) * 2.0**-54, TINY)
    above, below = (np.log(np.maximum(x, min_distance)) for x in (value - low, high - value))
    if variable.correction is not None:
        above = where((low == 0) | (value > 1e299), log_value, above)
    if variable.correction is not None and get_scalar(high) == 1:
        below = below + correction * (value > 0.5)
    x: Any = where(has_low, where(has_high, above - below, above), where(has_high, -below, value))
    if transform is None:
        return x
    entries = np.arange(len(variable.free))
    gaps = np.maximum(x - algebra.take(x, entries - 1 + (entries == 0)), abs(x) * 2.0**-54 + TINY)
    return where(Known(entries % size > 0), np.log(gaps), x)
