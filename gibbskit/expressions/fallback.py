"""Recomputes an operation in `extended` arithmetic where its operands have lost their precision.

This makes log(1 - p) exact for any link p written with exp, expit, ndtr or tanh, and log x exact
for a variable that underflows. Values in the accurate range are computed in float64.
"""

import itertools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from gibbskit.compiler import generate_object, run_function
from gibbskit.numerics import extended

# A difference from 1 that is above the lower bound keeps ten significant digits.
MIN_ACCURATE, MAX_ACCURATE = 1e-6, 1e299
MAX_DEPTH = 10
MAX_SAFE_EXPONENT = 4  # A larger power of an ordinary value can underflow or overflow.
SATURATING = {np.exp, np.expm1, np.tanh, special.expit, special.ndtr}
_BINARY = {np.divide, np.less, np.less_equal, np.greater, np.greater_equal}


class Fallback(NamedTuple):
    function: Callable[..., float]
    """The operation's value, from one entry of each of `leaves`."""
    leaves: list[Any]
    tested_count: int
    """The first `tested_count` operands, plus `offset`, must all be in the accurate range."""
    offset: float

    def format_test(self, operand_codes: list[str]) -> str:
        """Code that is true where float64 is accurate."""
        return " and ".join(
            f"{MIN_ACCURATE} < abs({code} + {self.offset}) < {MAX_ACCURATE}"
            for code in operand_codes[: self.tested_count]
        )

    def repair(self, result: np.ndarray, operands: Any, values: Mapping[str, Any]) -> np.ndarray:
        """`result`, with its inaccurate entries recomputed."""
        inaccurate = np.zeros(result.shape, bool)
        for operand in operands[: self.tested_count]:
            magnitude = np.abs(operand + self.offset)
            inaccurate |= ~((magnitude > MIN_ACCURATE) & (magnitude < MAX_ACCURATE))
        if inaccurate.any():
            columns = [np.broadcast_to(x.evaluate(values), result.shape) for x in self.leaves]
            table = np.column_stack([column[inaccurate] for column in columns])
            cells = ", ".join(f"table[i, {j}]" for j in range(len(columns)))
            source = f"def fill(table, out):\n for i in range(len(out)): out[i] = f({cells})"
            fill, out = (
                type(generate_object(source, {}, {"f": self.function})).fill,
                np.empty(len(table)),
            )
            run_function(fill, table, out, operation_count=len(out))
            result[inaccurate] = out
        return result


def build_fallback(operation: Any) -> Fallback | None:
    """None if float64 is always accurate for `operation`."""
    function, operands = operation.function, operation.operands
    if function is np.power:  # Only a small exponent brings an underflow back into range.
        exponent = operands[1]
        if not exponent.unknowns and (np.abs(exponent.evaluate({})) >= 0.1).all():
            return None
    elif function not in {np.log, np.log1p, *_BINARY}:
        return None
    tested_count = 2 if function in _BINARY else 1
    if not all(can_saturate(operand) for operand in operands[:tested_count]):
        return None

    leaves: dict[Any, str] = {}
    lines, counter = list[str](), itertools.count()

    def emit(node: Any, keys: tuple[Any, ...], depth: int) -> str:
        """`keys` are the indexing nodes above `node`, which are applied to the leaves instead."""

        def register_leaf(leaf: Any) -> str:
            for indexing in reversed(keys):
                leaf = indexing.apply_index(leaf)
            return leaves.setdefault(leaf, f"x{len(leaves)}")

        if node.correction is not None:
            code = f"from_corrected({register_leaf(node)}, {register_leaf(node.correction)})"
        elif not can_saturate(node, depth):
            code = f"from_float({register_leaf(node)})"
        elif node.selected_operand is not None:
            return emit(node.selected_operand, (*keys, node), depth - 1)
        else:
            arguments = [emit(operand, keys, depth - 1) for operand in node.operands]
            code = f"{node.function.__name__}({', '.join(arguments)})"
        lines.append(f"    {(name := f't{next(counter)}')} = extended.{code}")
        return name

    result = emit(operation, (), MAX_DEPTH + 1)
    header = f"def compute({', '.join(leaves.values())}):"
    source = "\n".join([header, *lines, f"    return extended.to_float({result})"])
    compute = type(generate_object(source, {}, {"extended": extended})).compute
    return Fallback(compute, list(leaves), tested_count, float(function is np.log1p))


def can_saturate(node: Any, depth: int = MAX_DEPTH) -> bool:
    """Whether float64 can round `node` to 0, 1 or infinity, checked to `depth` levels."""
    if node.correction is not None:
        return True
    if not depth or not node.unknowns:
        return False
    if node.selected_operand is not None:
        return can_saturate(node.selected_operand, depth - 1)
    if node.function is None or not hasattr(extended, node.function.__name__):
        return False
    if node.function is np.power:
        exponent = node.operands[1]
        if exponent.unknowns or (np.abs(exponent.evaluate({})) > MAX_SAFE_EXPONENT).any():
            return True
    return node.function in SATURATING or any(can_saturate(x, depth - 1) for x in node.operands)
