"""Sums and other reductions along axes."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from scipy import sparse, special

from gibbskit.expressions.composite import Composite, flatten_entries, unflatten_entries
from gibbskit.expressions.constant import Constant, as_expression
from gibbskit.expressions.emitter import Emitter, RowContext
from gibbskit.expressions.expression import Bounds, Expression, Values, implements
from gibbskit.expressions.gather import number_entries, reshape, transpose
from gibbskit.expressions.indexing import as_numbers
from gibbskit.expressions.layout import AxisMap, Dimension, Layout
from gibbskit.expressions.traversal import Recursion

MAX_CUMULATIVE_LENGTH = 5000


class Reduction(Expression):
    """Each entry combines the operand's entries in one row of `table`."""

    axis: int | tuple[int, ...] | None
    keepdims: bool
    source_shape: tuple[int, ...]

    def __init__(self, operand: Any, axis: Any = None, *, keepdims: bool = False) -> None:
        node = as_numbers(as_expression(operand))
        is_vector = axis in (None, 0) and not keepdims
        layout = node.layout.as_vector() if is_vector else node.layout.as_matrix()
        self._set(operands=(node,), axis=axis, keepdims=keepdims, source_shape=layout.shape)
        axes = [
            (1, Dimension()) if k in self.axes else pair
            for k, pair in enumerate(zip(*layout[:2], strict=True))
            if keepdims or k not in self.axes
        ]
        self._set(layout=Layout(tuple(x for x, _ in axes), tuple(x for _, x in axes)))

    @property
    def axes(self) -> tuple[int, ...]:
        rank = len(self.source_shape)
        return normalize_axis_tuple(tuple(range(rank)) if self.axis is None else self.axis, rank)

    @property
    def term_count(self) -> int:
        return self.operands[0].size // max(self.size, 1)

    @functools.cached_property
    def table(self) -> np.ndarray:
        last_axes = range(-len(self.axes), 0)
        entries = np.moveaxis(number_entries(self.source_shape), self.axes, last_axes)
        return entries.reshape(self.size, self.term_count)

    def reduce_array(self, function: Callable[..., Any], array: np.ndarray) -> np.ndarray:
        axes = tuple(k - len(self.source_shape) for k in self.axes)
        reduced = function(unflatten_entries(array, self.source_shape), axis=axes)
        return np.reshape(reduced, (*array.shape[:-1], self.size))

    def map_axes(self) -> list[AxisMap]:
        kept = [k for k in range(len(self.source_shape)) if k not in self.axes]
        return [dict(zip(kept if self.keepdims else range(len(kept)), kept, strict=True))]

    def rebuild(self, *operands: Expression) -> Expression:
        return type(self)(operands[0], self.axis, keepdims=self.keepdims)

    def describe(self, operands: list[str], checksum: Callable[[np.ndarray], str]) -> str:
        return f"{type(self).__name__}({operands[0]}, {checksum(self.table)})"


@implements(np.sum)
class Sum(Reduction):
    def compute(self, values: Values, *arrays: np.ndarray) -> np.ndarray:
        return self.reduce_array(np.sum, arrays[0])

    def emit(self, emitter: Emitter, context: RowContext) -> Recursion[str]:
        total = emitter.add_local("0.0")
        with emitter.open_loop(self.term_count) as j:
            term = yield self.operands[0], context.select_entries(self.table, j)
            emitter.add_line(f"{total} += {term}")
        return total

    def get_linear_terms(self) -> list[tuple[Expression, Any]]:
        operand, starts = self.operands[0], np.arange(self.size + 1) * self.term_count
        csr_arrays = np.ones(operand.size), self.table.ravel(), starts
        return [(operand, sparse.csr_array(csr_arrays, (self.size, operand.size)))]

    def propagate_bounds(self) -> Recursion[Bounds]:
        low, high = yield self.operands[0]
        return self.term_count * low, self.term_count * high

    def describe(self, operands: list[str], checksum: Callable[[np.ndarray], str]) -> str:
        if len(self.source_shape) == 1:  # Saved files describe it as a product with ones.
            return f"({checksum(np.ones(self.table.shape))} @ {operands[0]})"
        return super().describe(operands, checksum)


@implements(np.mean)
class Mean(Composite):
    def __init__(self, operand: Any, axis: Any = None, *, keepdims: bool = False) -> None:
        total = Sum(operand, axis, keepdims=keepdims)
        self._set(operands=(total,), layout=total.layout)

    def expand(self) -> Expression:
        total: Any = self.operands[0]
        return total / total.term_count

    def rebuild(self, *operands: Expression) -> Expression:
        result = self.replace_operands(*operands)
        result._set(layout=operands[0].layout)
        return result

    def format(self, operands: list[str]) -> str:
        return "mean" + operands[0].removeprefix("sum")


def _accumulate_exp(largest: float, total: float, x: float) -> tuple[float, float]:
    """Add exp(`x`) to the sum `total` · exp(`largest`)."""
    if x > largest:
        return x, total * np.exp(largest - x) + 1
    return largest, total + np.exp(x - largest)


class LogSumExp(Reduction):
    def compute(self, values: Values, *arrays: np.ndarray) -> np.ndarray:
        return self.reduce_array(special.logsumexp, arrays[0])

    def emit(self, emitter: Emitter, context: RowContext) -> Recursion[str]:
        largest, total = emitter.add_local("-1e308"), emitter.add_local("0.0")
        with emitter.open_loop(self.term_count) as j:
            term = yield self.operands[0], context.select_entries(self.table, j)
            accumulate = emitter.add_function(_accumulate_exp)
            emitter.add_line(f"{largest}, {total} = {accumulate}({largest}, {total}, {term})")
        return emitter.add_local(f"{largest} + np.log({total})")


class _AlongAxis(Composite):
    """A function along one axis that keeps the shape."""

    axis: int

    def __init__(self, operand: Any, axis: int) -> None:
        node = as_numbers(as_expression(operand))
        layout = node.layout.as_matrix() if axis == 1 else node.layout.as_vector()
        self._set(operands=(node,), layout=Layout(*layout[:2]))
        self._set(axis=normalize_axis_index(axis, self.ndim))

    def map_axes(self) -> list[AxisMap]:
        return [{k: k for k in range(self.ndim) if k != self.axis}]

    def get_shaped_operand(self) -> Expression:
        return reshape(self.operands[0], self.shape)

    def rebuild(self, *operands: Expression) -> Expression:
        return type(self)(operands[0], self.axis)

    def describe(self, operands: list[str], checksum: Callable[[np.ndarray], str]) -> str:
        return f"{type(self).__name__}({operands[0]}, {self.axis})"


class Softmax(_AlongAxis):
    def expand(self) -> Expression:
        logits = self.get_shaped_operand()
        return np.exp(logits - LogSumExp(logits, self.axis, keepdims=True))  # type: ignore[return-value]

    def propagate_bounds(self) -> Recursion[Bounds]:
        return 0.0, 1.0
        yield


class CumulativeSum(_AlongAxis):
    def get_inputs(self) -> tuple[Expression, ...]:
        return self.operands

    def compute(self, values: Values, *arrays: np.ndarray) -> np.ndarray:
        array = unflatten_entries(arrays[0], self.shape)
        return flatten_entries(np.cumsum(array, self.axis - self.ndim), self.shape)

    def expand(self) -> Expression:
        length, operand = self.shape[self.axis], self.get_shaped_operand()
        if length > MAX_CUMULATIVE_LENGTH:
            raise ValueError(
                f"{self!r:.80} runs over {length:,} entries, but in a parameter cumsum takes at "
                f"most {MAX_CUMULATIVE_LENGTH:,}: each entry costs a sum over all of them."
            )
        if self.ndim == 1:
            return Constant.from_array(np.tri(length)) @ operand
        order = list(range(self.ndim))
        order[self.axis], order[-1] = order[-1], order[self.axis]
        return transpose(transpose(operand, order) @ Constant.from_array(np.tri(length).T), order)

    def format(self, operands: list[str]) -> str:
        return f"cumsum({operands[0]})"


@implements(np.cumsum)
def accumulate_sum(a: Any, axis: int | None = None) -> Expression:
    node = as_expression(a)
    if axis is None and len(node.layout.as_vector().shape) != 1:
        node = reshape(node, -1)
    return CumulativeSum(node, axis or 0)
