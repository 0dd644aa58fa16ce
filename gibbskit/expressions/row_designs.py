"""Designs whose rows are scaled by unknown expressions, as in `a - b * exp(-rate * time)`."""

import functools
from typing import Any

import numpy as np

from gibbskit.expressions.design import AffineAnalysis
from gibbskit.expressions.expression import Expression
from gibbskit.expressions.traversal import Recursion, run_recursion


class RowScaledAnalysis:
    """Equal multipliers of different variables are the same node."""

    def __init__(self, root: Expression) -> None:
        self.root = root
        self._analyse = functools.cache(AffineAnalysis)
        self._products: dict[tuple[Any, ...], Expression] = {}

    def build_design(self, variable: Expression) -> dict[Any, Any] | None:
        """Matrices whose rows are multiplied by the entries of their keys, and then summed."""
        parts = run_recursion(functools.partial(self._visit, variable), self.root)
        return parts and {1: 0 * next(iter(parts.values()))} | parts

    def _visit(self, variable: Expression, node: Expression) -> Recursion[dict[Any, Any] | None]:
        if (matrix := self._analyse(node).select_design(variable, self.root.size)) is not None:
            return {1: matrix}
        function, operands = node.function, node.operands
        if node.name and node.selected_operand is not None:
            return (yield node.selected_operand)
        if function in (np.add, np.subtract, np.negative):
            total: dict[Any, Any] = {}
            for operand, sign in node.get_linear_factors():  # type: ignore[attr-defined]
                if (parts := (yield operand) if variable in operand.unknowns else {}) is None:
                    return None
                total |= {key: total.get(key, 0 * x) + sign * x for key, x in parts.items()}
            return total
        if function is np.multiply and variable not in operands[0].unknowns:
            operands = operands[::-1]
        if function not in (np.multiply, np.divide) or variable in operands[1].unknowns:
            return None
        parts = yield operands[0]
        return parts and {self._combine(function, key, operands[1]): x for key, x in parts.items()}

    def _combine(self, function: Any, key: Any, factor: Expression) -> Expression:
        identity = function, id(key), id(factor)
        return self._products.setdefault(identity, function(key, factor))
