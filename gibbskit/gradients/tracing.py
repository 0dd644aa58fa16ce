"""Turns a Python function of scalars into nodes, by calling it on nodes once for each path."""

import functools
import inspect
import math
import types
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import special

from gibbskit.compiler.digest import is_library
from gibbskit.gradients import algebra, nodes
from gibbskit.gradients.nodes import Known, Node, RowFunction, apply, as_node, get_scalar, where

MAX_PATHS, MAX_BRANCHES = 8, 24

_MATH_NAMES = "exp", "expm1", "log", "log1p", "sqrt", "sin", "cos", "tanh", "floor"
_SUBSTITUTES: dict[Any, Any] = {
    **{getattr(math, name): getattr(np, name) for name in _MATH_NAMES},
    math.lgamma: special.gammaln,
    float: lambda x: x,
    max: lambda a, b: where(b > a, b, a),
    min: lambda a, b: where(b < a, b, a),
}
_MATH = types.SimpleNamespace(
    **{name: _SUBSTITUTES.get(x, x) for name, x in vars(math).items() if "__" not in name}
)


def _list_names(code: types.CodeType) -> list[str]:
    nested = (_list_names(x) for x in code.co_consts if inspect.iscode(x))
    return [*code.co_names, *(name for names in nested for name in names)]


def _accept_nodes(value: Any, copies: dict[Any, Any]) -> Any:
    """`value`, with `math` and builtins such as `float` replaced in it and in all that it calls."""
    if inspect.isbuiltin(value) or value is float or value is math:
        return _MATH if value is math else _SUBSTITUTES.get(value, value)
    if not inspect.isfunction(value) or is_library(value):
        return value
    if value in nodes.DEFINITIONS:
        return functools.partial(apply, value)
    if value not in copies:
        copies[value] = value  # In case of recursion.
        visible = {"float": float, "max": max, "min": min} | value.__globals__
        scope = {
            x: _accept_nodes(visible[x], copies)
            for x in _list_names(value.__code__)
            if x in visible
        }
        cells = [_accept_nodes(cell.cell_contents, copies) for cell in value.__closure__ or ()]
        copies[value] = copy = types.FunctionType(
            value.__code__, scope, None, value.__defaults__, tuple(map(types.CellType, cells))
        )
        copy.__kwdefaults__ = value.__kwdefaults__
    return copies[value]


def _trace_paths(call: Callable[[], Any], decisions: list[bool], paths: list[Any]) -> Node:
    """The result on all paths whose first branches take these `decisions`."""
    conditions: list[Node] = []
    branch_counter = iter(range(MAX_BRANCHES))

    def decide(condition: Node) -> bool:
        next(branch_counter)
        if (value := get_scalar(condition)) is not None:
            return bool(value)
        conditions.append(condition)
        return len(conditions) > len(decisions) or decisions[len(conditions) - 1]

    paths.append(decisions)
    if len(paths) > MAX_PATHS:
        raise TypeError(f"The function has more than {MAX_PATHS} paths.")
    token = nodes.branch_handler.set(decide)
    try:
        result = as_node(call())
    finally:
        nodes.branch_handler.reset(token)
    for k in reversed(range(len(decisions), len(conditions))):
        others = [*decisions, *[True] * (k - len(decisions)), False]
        result = where(conditions[k], result, _trace_paths(call, others, paths))
    return result


def call_function(
    function: Any, operands: Sequence[Node], keywords: Sequence[str] = (), mask: Node | None = None
) -> Any:
    """Any function of scalars. The last operands are passed by `keywords`."""
    if (
        function in nodes.TEMPLATES
        or function in nodes.DEFINITIONS
        or isinstance(function, np.ufunc)
    ):
        return apply(function, *operands)
    vectors = [x for x in operands if x.size > 1]
    if len(vectors) == 1 < len(operands) and isinstance(data := vectors[0], Known):
        distinct, inverse = np.unique(data.values, return_inverse=True)
        if 2 * len(distinct) < data.size:  # As for a function of a count and of shared parameters.
            reduced = [Known(distinct) if x is data else x for x in operands]
            return algebra.take(call_function(function, reduced, keywords, mask), inverse)
    split = len(operands) - len(keywords)
    named = dict(zip(keywords, operands[split:], strict=True))
    try:
        with np.errstate(all="ignore"):
            call = functools.partial(_accept_nodes(function, {}), *operands[:split], **named)
            return _trace_paths(call, [], [])
    except Exception:  # A loop, or a function that needs a plain number, prevents tracing.
        return RowFunction(function, operands, keywords=keywords, mask=mask)
