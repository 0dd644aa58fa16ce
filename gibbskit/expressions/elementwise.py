"""`Operation`: a function applied entry by entry to broadcast operands."""

import functools
import itertools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse, special

from gibbskit.expressions.constant import (
    Constant,
    Incomparable,
    as_expression,
    contains_expression,
)
from gibbskit.expressions.emitter import Emitter, RowContext
from gibbskit.expressions.expression import IMPLEMENTATIONS, Bounds, Expression, Values, implements
from gibbskit.expressions.fallback import Fallback, build_fallback
from gibbskit.expressions.gather import broadcast_operands
from gibbskit.expressions.indexing import as_numbers, translate_values
from gibbskit.expressions.label_types import (
    encode_operand,
    has_label_type,
    infer_categories,
    match_categories,
)
from gibbskit.expressions.layout import Layout
from gibbskit.expressions.operations import OPERATIONS, POWERS, PREDICATES, select
from gibbskit.expressions.traversal import Recursion

MAX_VARIABLE_COUNT = 5000
"""Each partial sum stores the set of its unknowns, so memory is quadratic in their number."""

_NEUTRAL_ELEMENTS = {np.add: 0, np.subtract: 0, np.multiply: 1, np.divide: 1}
_SIGNS: dict[Any, tuple[int, ...]] = {np.add: (1, 1), np.subtract: (1, -1), np.negative: (-1,)}
_MONOTONE = {
    *(np.add, np.negative, np.maximum, np.minimum, np.logaddexp),
    *(np.exp, np.expm1, np.tanh, special.expit, special.ndtr),
}


class Operation(Expression):
    """`function` must work on scalars in compiled code, and on arrays."""

    on_codes: bool

    def __init__(self, function: Any, *operands: Any, on_codes: bool = False) -> None:
        """With `on_codes`, an operand's labels are ignored even if they are numbers."""
        expressions = [item for item in operands if isinstance(item, Expression)]
        if any(len(item.unknowns) > MAX_VARIABLE_COUNT for item in expressions):
            raise ValueError(
                f"An expression can combine at most {MAX_VARIABLE_COUNT:,} unknown variables. "
                "Declare one vector with size=, and write a sum of terms as matrix @ vector."
            )
        named = [x for item in expressions for x in (item, *itertools.islice(item.unknowns, 4))]
        names = sorted({repr(node.name) for node in named if node.name})[:4]
        context = f"An expression of {' and '.join(names) or 'constants'}"
        nodes = [as_expression(operand, context) for operand in operands]
        if not on_codes:
            nodes = [as_numbers(node) for node in nodes]
        for node in nodes:
            if node.is_data:
                node.evaluate({})  # Raises for missing values and text now, not when sampling.
        aligned, layout = broadcast_operands(nodes, context)
        self._set(function=function, operands=aligned, layout=layout, on_codes=on_codes)
        self._set(categories=infer_categories(function, nodes))

    @functools.cached_property
    def fallback(self) -> Fallback | None:
        return build_fallback(self)

    @np.errstate(all="ignore")
    def compute(self, values: Values, *arrays: np.ndarray) -> np.ndarray:
        result = np.asarray(self.function(*arrays), float)
        return result if self.fallback is None else self.fallback.repair(result, arrays, values)

    def emit(self, emitter: Emitter, context: RowContext) -> Recursion[str]:
        template, operands = OPERATIONS.get(self.function), self.operands
        if template is None:
            template = f"{emitter.add_function(self.function)}({', '.join(['{}'] * len(operands))})"
        if self.function is np.power and (exponent := _get_scalar(operands[1])) in POWERS:
            template, operands = POWERS[exponent], operands[:1]
        codes, leaves = [], []
        for operand in operands:
            codes.append((yield operand, context))
        if self.fallback is None:
            return emitter.add_local(template.format(*codes))
        for leaf in self.fallback.leaves:
            leaves.append((yield leaf, context))
        extended = f"{emitter.add_function(self.fallback.function)}({', '.join(leaves)})"
        test = self.fallback.format_test(codes)
        return emitter.add_local(f"{template.format(*codes)} if {test} else {extended}")

    def get_linear_factors(self) -> list[tuple[Expression, Any]] | None:
        """Pairs (operand, constant factor) whose elementwise products sum to this node."""
        function, first, last = self.function, self.operands[0], self.operands[-1]
        if function in _SIGNS:
            return list(zip(self.operands, _SIGNS[function], strict=True))
        if function is np.multiply and not first.unknowns:
            return [(last, first.evaluate({}))]
        if function in (np.multiply, np.divide) and not last.unknowns:
            return [(first, function(1.0, last.evaluate({})))]
        if function is select and not first.unknowns:
            is_chosen = first.evaluate({}) != 0
            return [(self.operands[1], is_chosen), (last, ~is_chosen)]
        return None

    def get_linear_terms(self) -> list[tuple[Expression, Any]] | None:
        if (factors := self.get_linear_factors()) is None:
            return None
        return [(x, self._build_scaling(x, factor)) for x, factor in factors if x.unknowns]

    def _build_scaling(self, operand: Expression, factor: Any) -> Any:
        if operand.size == self.size and isinstance(factor, int) and factor == 1:
            return None
        columns = np.arange(self.size) if operand.size > 1 else np.zeros(self.size, int)
        csr_arrays = np.full(self.size, factor, float), columns, np.arange(self.size + 1)
        return sparse.csr_array(csr_arrays, (self.size, operand.size))

    def propagate_bounds(self) -> Recursion[Bounds]:
        function, intervals = self.function, []
        if function in PREDICATES:
            return 0.0, 1.0
        for operand in self.operands:
            intervals.append(np.array((yield operand), float))
        if function is select:
            corners = np.concatenate(intervals[1:])
        elif function in _MONOTONE:
            corners = function(*intervals)
        elif function is np.subtract:
            corners = np.subtract.outer(*intervals)
        elif function is np.multiply or (function is np.divide and intervals[1][0] >= 0):
            corners = function.outer(*intervals)
            corners[np.isnan(corners)] = 0.0  # 0 · inf: the other corners span its range.
        else:
            has_positive_base = function is np.power and intervals[0][0] >= 0
            return (0.0 if has_positive_base or function in (np.abs, np.sqrt) else -np.inf), np.inf
        return (-np.inf, np.inf) if np.isnan(corners).any() else (corners.min(), corners.max())

    def rebuild(self, *operands: Expression) -> Expression:
        return Operation(self.function, *operands, on_codes=True)

    def describe(self, operands: list[str], checksum: Callable[[np.ndarray], str]) -> str:
        return f"{self.function.__name__}({', '.join(operands)})"

    def format(self, operands: list[str]) -> str:
        template = OPERATIONS.get(self.function, "")
        if template.startswith("({} "):
            return template.format(*operands)
        name = "where" if self.function is select else self.function.__name__
        return f"{name}({', '.join(operands)})"

    def __bool__(self) -> bool:
        """Comparing two variables, as containers do, tests their identity."""
        if self.function in (np.equal, np.not_equal):
            left, right = self.operands
            if not isinstance(left, Constant) and not isinstance(right, Constant):
                return (left is right) == (self.function is np.equal)
        return super().__bool__()


def _get_scalar(node: Expression) -> float | None:
    return float(node.value) if isinstance(node, Constant) and not node.shape else None


def _apply_arithmetic(function: Any, left: Any, right: Any) -> Expression:
    pairs = [(left, right), (right, left)] if function in (np.add, np.multiply) else [(left, right)]
    for node, other in pairs:
        if type(other) in (int, float) and other == _NEUTRAL_ELEMENTS[function] and node.unknowns:
            return as_numbers(node)
    return Operation(function, left, right)


def _raise_to_power(base: Any, exponent: Any) -> Expression:
    """Simplifies (x ** ±0.5) ** ±2 to x or 1 / x, as for an sd derived from a precision."""
    if type(exponent) is int and abs(exponent) == 2 and base.function is np.power:
        radicand, root = base.operands[0], _get_scalar(base.operands[1])
        if root in (0.5, -0.5):
            return radicand if root * exponent > 0 else 1 / radicand
    return Operation(np.power, base, exponent)


def compare_labels(function: Any, *operands: Any) -> Expression:
    """`==` or `!=`, by label if an operand has labels and the other is not a plain number."""
    left, right = operands if isinstance(operands[0], Expression) else operands[::-1]
    if not contains_expression(right):
        codes = encode_operand(left, right) if has_label_type(left) else None
        if codes is not None:
            label = Constant(codes.values)
            label._set(layout=Layout.from_data(right, label.shape))
            label._set(text=None if label.shape else repr(right))
            return Operation(function, left.as_codes(), label, on_codes=True)
    elif left.categories is not None and getattr(right, "categories", None) is not None:
        translated = translate_values(right.as_codes(), match_categories(right, left))
        return Operation(function, left.as_codes(), translated, on_codes=True)
    return Operation(function, *operands)


def _apply_equality(function: Any, node: Expression, other: Any) -> Any:
    is_negated = function is np.not_equal
    if other is None or (isinstance(other, str) and not has_label_type(node)):
        error = TypeError(f"{node!r:.80} is a number, never {other!r}.")
        return Incomparable(error, is_negated)  # Python would return False, which is 0.
    if isinstance(other, str) and is_negated:
        return ~(node == other)  # The form that saved files describe.
    try:
        return compare_labels(function, node, other)
    except ValueError as error:
        if not isinstance(other, Expression):
            raise
        return Incomparable(error, is_negated)


@implements(np.logical_not, np.invert)
def _negate(node: Expression) -> Expression:
    return Operation(np.equal, node, 0)


IMPLEMENTATIONS.update(
    {function: functools.partial(Operation, function) for function in OPERATIONS}
    | {x: functools.partial(_apply_arithmetic, x) for x in _NEUTRAL_ELEMENTS}
    | {x: functools.partial(compare_labels, x) for x in (np.equal, np.not_equal)}
    | {
        np.power: _raise_to_power,
        np.bitwise_and: functools.partial(Operation, np.logical_and),
        np.bitwise_or: functools.partial(Operation, np.logical_or),
        operator.eq: functools.partial(_apply_equality, np.equal),
        operator.ne: functools.partial(_apply_equality, np.not_equal),
    }
)
