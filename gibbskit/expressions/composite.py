"""`Composite`: a node that analysis and code generation see as a graph of simpler ones."""

import functools
from typing import Any

import numpy as np

from gibbskit.expressions.emitter import Emitter, RowContext
from gibbskit.expressions.expression import Expression, Values
from gibbskit.expressions.gather import Rearranged
from gibbskit.expressions.layout import Shape
from gibbskit.expressions.traversal import Recursion


class Composite(Expression):
    def expand(self) -> Expression:
        """An expression with the same entries."""
        raise NotImplementedError

    @functools.cached_property
    def selected_operand(self) -> Expression:  # type: ignore[override]
        expansion = self.expand()
        if expansion.shape == self.shape:
            return expansion
        return Rearranged(expansion, expansion.shape, np.ravel, self.layout)

    def get_inputs(self) -> tuple[Expression, ...]:
        return (self.selected_operand,)

    def compute(self, values: Values, *arrays: np.ndarray) -> np.ndarray:
        return arrays[0]

    def emit(self, emitter: Emitter, context: RowContext) -> Recursion[str]:
        return (yield self.selected_operand, context)

    def get_linear_terms(self) -> list[tuple[Expression, Any]]:
        return [(self.selected_operand, None)]


def unflatten_entries(array: np.ndarray, shape: Shape) -> np.ndarray:
    return array.reshape(*array.shape[:-1], *shape)


def flatten_entries(array: np.ndarray, shape: Shape) -> np.ndarray:
    """`array`, with its last axes, of this `shape`, as one."""
    return array.reshape(*array.shape[: array.ndim - len(shape)], np.prod(shape, dtype=int))
