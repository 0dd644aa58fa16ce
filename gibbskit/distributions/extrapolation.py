"""Extends a density that is written for float64 values to those that round to 0 or 1.

Where the density's function also accepts expressions, those give its exact value. Otherwise, within
1e-300 of 0, or 1e-16 of 1, the density is taken to be a power of the distance to that bound. Its
exponent follows from two evaluations, and the error of that power law from a third.
"""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from gibbskit.densities import ALMOST_ONE, TINY
from gibbskit.expressions.calls import Guarded
from gibbskit.expressions.constant import Constant
from gibbskit.expressions.elementwise import Operation
from gibbskit.expressions.expression import Expression, list_nodes
from gibbskit.expressions.fallback import can_saturate
from gibbskit.expressions.functions import where
from gibbskit.expressions.logarithms import build_log, build_log_complement
from gibbskit.numerics import extended
from gibbskit.support import OPEN_UNIT, Support

Arguments = Mapping[str, Expression]
MIN_EXACT_COMPLEMENT, MIN_FLOAT = 1e-9, float(np.finfo(float).min)
CURVATURE_PROBE_FACTOR, MAX_CURVATURE_ROUNDING_ERROR = 256, 1e-11


class Extrapolation(Operation):
    """The change in a log density from a rounded argument to the exact one, by a power law."""

    error: Expression
    """The next term of the series in the log correction."""

    def __init__(self, *log_densities: Expression, correction: Expression) -> None:
        """`log_densities` are at 1, 2 and `CURVATURE_PROBE_FACTOR` times the rounded distance."""
        super().__init__(_extrapolate, *log_densities[:2], correction)
        self._set(error=Operation(_estimate_error, *log_densities, correction))


def extrapolate_density(
    build_call: functools.partial[Any], arguments: Arguments, supports: Mapping[str, Support]
) -> Expression:
    """`build_call(arguments)`, corrected for each argument that float64 has rounded.

    `build_call` is a `RowCall` with its function bound.
    """
    # Each logarithm of a link is long code, so all uses share one node.
    logs = {
        node: (build_log(node), build_log_complement(node))
        for key, node in arguments.items()
        if _is_link(node, supports[key])
    }
    rounded: dict[str, Any] = {
        key: _split_link(node, *logs[node]) if node in logs else (node, node.correction)
        for key, node in arguments.items()
        if node in logs or (node.correction is not None and not supports[key].is_vector)
    }
    representable = {**arguments, **{key: value for key, (value, _) in rounded.items()}}
    total = base = build_call(representable)
    is_traceable = rounded and not any(support.is_vector for support in supports.values())
    exact = _trace_density(build_call.args[0], arguments, logs) if is_traceable else None
    if exact is not None:
        is_rounded: Any = sum(Operation(np.abs, correction) for _, correction in rounded.values())
        total = Guarded(is_rounded, exact) + Guarded(Operation(np.equal, is_rounded, 0), base)
    else:
        for key, (value, change) in rounded.items():
            shifted = (
                build_call({**representable, key: Operation(_scale_distance, value, factor)})
                for factor in (2, CURVATURE_PROBE_FACTOR)
            )
            total = total + Guarded(change, Extrapolation(base, *shifted, correction=change))
    for key, node in arguments.items():
        if is_checked_by_density(node, supports[key]):
            is_interior = Operation(_is_interior, *logs[node])
            total = Guarded(is_interior, total) + where(is_interior, 0, -np.inf)
    return total


def is_checked_by_density(node: Expression, support: Support) -> bool:
    """Whether `node` can round to a bound that `support` excludes.

    The extrapolated density then tests its range, on the log scale.
    """
    return support == OPEN_UNIT and _is_link(node, support)


def _is_link(node: Expression, support: Support) -> bool:
    """Whether `node` computes a probability that float64 can round to 0 or 1."""
    is_unit = (support.low, support.high) == (0, 1) and not support.is_vector
    return is_unit and node.correction is None and can_saturate(node)


def _trace_density(
    function: Callable[..., Any],
    arguments: Arguments,
    logs: Mapping[Expression, tuple[Expression, Expression]],
) -> Expression | None:
    """`function` of the expressions themselves; None unless all its operations have exact forms."""
    y, *parameters = (x if x.unknowns or x.shape else x.evaluate({})[0] for x in arguments.values())
    try:
        with np.errstate(all="ignore"):
            result = function(y, **dict(zip(list(arguments)[1:], parameters, strict=True)))
    except Exception:  # The user's code branches on an argument, or needs a float.
        return None
    if not isinstance(result, Expression):
        return None
    rebuilt = {node: node for node in list_nodes(arguments.values(), into_variables=False)}
    for node in list_nodes([result], into_variables=False):
        if node in rebuilt or (isinstance(node, Constant) and not node.shape):
            rebuilt[node] = node
        elif node.function is None or not hasattr(extended, node.function.__name__):
            return None
        else:
            operands = [rebuilt[operand] for operand in node.operands]
            if node.function is np.log:
                rebuilt[node] = (
                    logs[operands[0]][0] if operands[0] in logs else build_log(operands[0])
                )
            elif node.function is np.log1p and operands[0].function is np.negative:
                inner = operands[0].operands[0]
                rebuilt[node] = logs[inner][1] if inner in logs else build_log_complement(inner)
            else:
                rebuilt[node] = node.rebuild(*operands)
    return rebuilt[result]


def _split_link(node: Expression, *logs: Expression) -> tuple[Expression, Expression]:
    """A representable value and its log correction."""
    value = Operation(_clamp_link, node, *logs)
    return value, Operation(_compute_correction, value, *logs)


def _is_interior(log_value: Any, log_complement: Any) -> Any:
    return 1.0 * ((log_value > MIN_FLOAT) & (log_complement > MIN_FLOAT))


def _clamp_link(value: Any, log_value: Any, log_complement: Any) -> Any:
    is_interior = _is_interior(log_value, log_complement)
    return np.minimum(np.maximum(value, TINY * is_interior), 1 - (1 - ALMOST_ONE) * is_interior)


def _compute_correction(value: Any, log_value: Any, log_complement: Any) -> Any:
    """0 at an exact 0 or 1, and wherever `value` is accurate."""
    distance, log_distance = np.minimum(value, 1 - value), np.minimum(log_value, log_complement)
    is_rounded = (distance > 0) & (distance < MIN_EXACT_COMPLEMENT)
    return is_rounded * (np.maximum(log_distance, MIN_FLOAT) - np.log(np.maximum(distance, TINY)))


def _scale_distance(value: Any, factor: Any) -> Any:
    """`factor` times as far from the nearer bound."""
    bound = 1.0 * ((value > 0.5) & (value < 1))
    return bound + factor * (value - bound)


def _extrapolate(base: Any, shifted: Any, correction: Any) -> Any:
    return correction * (shifted - base) / np.log(2.0)


def _estimate_error(base: Any, near: Any, far: Any, correction: Any) -> Any:
    slope_change = (far - base) / np.log(CURVATURE_PROBE_FACTOR) - (near - base) / np.log(2.0)
    half_curvature = np.abs(slope_change) / np.log(CURVATURE_PROBE_FACTOR / 2)
    return (half_curvature > MAX_CURVATURE_ROUNDING_ERROR) * half_curvature * correction**2
