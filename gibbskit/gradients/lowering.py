"""Translates expressions to nodes, for only those entries that the target reads."""

import collections
import functools
import math
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

import numpy as np
from scipy import sparse

from gibbskit import densities
from gibbskit.expressions.calls import Guarded, MatrixCall, RowCall
from gibbskit.expressions.composite import Composite
from gibbskit.expressions.elementwise import Operation
from gibbskit.expressions.expression import Expression, list_nodes
from gibbskit.expressions.fallback import MAX_ACCURATE, MIN_ACCURATE
from gibbskit.expressions.gather import Gather, number_entries
from gibbskit.expressions.joining import Joined
from gibbskit.expressions.products import Dot
from gibbskit.expressions.reductions import CumulativeSum, LogSumExp, Sum
from gibbskit.expressions.subscript import Subscript, validate_position
from gibbskit.expressions.traversal import Recursion, run_recursion, sort_topologically
from gibbskit.gradients import algebra
from gibbskit.gradients.nodes import (
    Known,
    Linear,
    Lookup,
    Node,
    Prepared,
    RowFunction,
    where,
)
from gibbskit.gradients.tracing import call_function

MAX_FUSED_TERMS = 6


class NoGradientError(ValueError):
    """A tape cannot represent a variable or an expression."""


class Entries:
    """Flat indices into an expression. `Lowering.intern` gives equal indices one object."""

    def __init__(self, indices: np.ndarray) -> None:
        self.indices = indices


class Lowering:
    def __init__(
        self,
        roots: Iterable[Expression],
        varying: Collection[Expression],
        substitutions: Mapping[Expression, Expression],
    ) -> None:
        """`varying` are the leaves that depend on x. Each needs a node in `bindings`."""
        self.bindings: dict[Any, Node] = {}
        """All entries of a leaf, or of `Operation(function, leaf, ...)` by (function, leaf)."""
        self.guard: Node | None = None
        """A scalar that is 0 where opaque functions must not be called."""
        self._substitutions, self._entries = substitutions, dict[bytes, Entries]()
        self._is_varying = dict.fromkeys([*varying, *substitutions], True)
        self._lowered: dict[Any, Node] = {}
        self._shared_ids: set[int] = set()
        consumers = list_nodes(roots, into_variables=False)
        self._use_counts = collections.Counter(
            x for node in consumers if not node.is_variable for x in node.operands
        )

    def intern(self, indices: Any) -> Entries:
        indices = np.ravel(indices).astype(np.int64)
        return self._entries.setdefault(indices.tobytes(), Entries(indices))

    def is_varying(self, expression: Expression) -> bool:
        """False if one formula of the state can compute `expression`."""

        def get_operands(node: Expression) -> list[Expression]:
            is_leaf = node in self._is_varying or node.is_variable or not node.unknowns
            return [] if is_leaf else list(node.operands)

        for node in sort_topologically([expression], get_operands):
            is_varying = any(self._is_varying[x] for x in get_operands(node))
            # A formula would factor the matrix again for each entry.
            self._is_varying.setdefault(node, is_varying or isinstance(node, MatrixCall))
        return self._is_varying[expression]

    def lower(self, expression: Any, indices: Any = None) -> Any:
        """The node for these entries of an expression or a number; by default for all."""
        if not isinstance(expression, Expression):
            return Known(expression)
        indices = np.arange(expression.size) if indices is None else indices
        request = self._request(expression, self.intern(indices))
        return run_recursion(lambda pair: self._visit(*pair), request, self._lowered)

    def set_rows(self, placeholder: Expression, rows: np.ndarray, values: np.ndarray) -> None:
        """Give `placeholder` these `values` where it is read at exactly these `rows`."""
        self._is_varying[placeholder] = True
        self._lowered[placeholder, self.intern(rows)] = Known(values)

    def _request(self, expression: Expression, entries: Entries) -> tuple[Expression, Entries]:
        return expression, self.intern([0]) if expression.size == 1 else entries

    def _select(self, expression: Expression, positions: np.ndarray) -> Recursion[Node]:
        """Entries in any order. Each is computed once, and all are if most are needed."""
        positions = positions.ravel()
        distinct, inverse = np.unique(positions, return_inverse=True)
        if 2 * len(distinct) > expression.size:
            distinct, inverse = np.arange(expression.size), positions
        elif len(distinct) == len(positions):
            distinct, inverse = positions, np.arange(len(positions))
        return algebra.take((yield expression, self.intern(distinct)), inverse)

    def _select_events(self, node: Expression, size: int, rows: np.ndarray) -> Recursion[Node]:
        rows = rows if node.size > size else np.zeros(1, int)
        result = yield from self._select(node, rows[:, None] * size + np.arange(size))
        return algebra.materialize(result, len(rows) * size)

    def _visit(self, node: Expression, entries: Entries) -> Recursion[Node]:
        indices = entries.indices
        if node in self._substitutions:
            return (yield self._request(self._substitutions[node], entries))
        for key in node, (node.function, *node.operands[:1]):
            if key in self.bindings:
                return algebra.take(self.bindings[key], indices)
        if not node.unknowns:
            return Known(node.evaluate({})[indices])
        if isinstance(node, MatrixCall):
            shape = node.shape[-2:]
            matrices = algebra.materialize((yield from self._select_all(node)), node.size)
            result = RowFunction(node.row_function, [matrices], [shape], result_shape=shape)
            return algebra.take(result, indices)
        if not self.is_varying(node):
            return Prepared(node, indices)
        if node.function in (np.add, np.subtract):
            return (yield from self._lower_sum(node, entries))
        if isinstance(node, Operation):
            return (yield from self._lower_operation(node, entries))
        if isinstance(node, RowCall):
            return (yield from self._lower_call(node, entries))
        return (yield from self._lower_array_function(node, entries))

    def _select_all(self, node: Expression) -> Recursion[Node]:
        """All entries of the last operand of `node`."""
        return (yield node.operands[-1], self.intern(np.arange(node.operands[-1].size)))

    def _lower_array_function(self, node: Expression, entries: Entries) -> Recursion[Node]:
        indices = entries.indices
        if isinstance(node, Gather) and node.is_static:
            return (yield from self._select(node.operands[0], node.get_positions({})[indices]))
        if isinstance(node, Subscript):
            return (yield from self._lower_lookup(node, entries))
        if isinstance(node, Dot):
            matrix = sparse.csr_array(node.matrix[indices])
            return algebra.multiply_matrix(matrix, (yield from self._select_all(node)), True)
        if isinstance(node, Sum | LogSumExp):
            terms = yield from self._select(node.operands[0], node.table[indices])
            reduce = algebra.sum_rows if isinstance(node, Sum) else algebra.log_sum_exp_rows
            return reduce(terms, len(indices), node.term_count)
        if isinstance(node, CumulativeSum):
            order, length = (
                np.moveaxis(number_entries(node.shape), node.axis, -1),
                node.shape[node.axis],
            )
            terms = yield from self._select(node.operands[0], order)
            sums = algebra.accumulate_rows(terms, node.size // length, length)
            return algebra.take(sums, np.argsort(order.ravel())[indices])
        if isinstance(node, Joined):
            positions, parts = node.positions[indices], []
            for operand in node.operands:
                if len(rows := np.flatnonzero((positions >= 0) & (positions < operand.size))):
                    part = yield from self._select(operand, positions[rows])
                    parts.append((algebra.build_selection(rows, len(indices)).T, part))
                positions = positions - operand.size
            return algebra.combine_linear(parts)
        if isinstance(node, Composite):
            return (yield self._request(node.selected_operand, entries))
        raise NoGradientError(f"the expression {node!r:.80} has no gradient")

    def _lower_lookup(self, node: Subscript, entries: Entries) -> Recursion[Node]:
        base, keys = node._structure
        positions: Any = Known(base[entries.indices] if len(base) > 1 else base)
        for key, length, stride in keys:
            index = yield self._request(key, entries)
            if key.unknowns:
                index = RowFunction(validate_position, [index, Known(length)])
            positions = positions + Known(stride) * index
        source = node.operands[0]
        values = yield source, self.intern(np.arange(source.size))
        return values if values.size == 1 else Lookup(values, positions)

    def _lower_sum(self, root: Expression, entries: Entries) -> Recursion[Node]:
        """Collapses a tree of affine operations. A shared subtree stays a leaf, computed once."""
        size, leaves = len(entries.indices), []
        pending: list[tuple[Expression, Any]] = [(root, 1.0)]
        while pending:
            node, coefficient = pending.pop()
            is_inner = node is root or (
                node.function in (np.add, np.subtract, np.negative, np.multiply)
                and node.size == root.size
                and self._use_counts[node] < 2
                and node not in self._substitutions
                and self.is_varying(node)
            )
            factors = node.get_linear_factors() if is_inner else None  # type: ignore[attr-defined]
            if factors is None:
                leaves.append((leaf := (yield self._request(node, entries)), coefficient))
                if self._use_counts[node] > 1:
                    self._shared_ids.add(id(leaf))
            for operand, factor in reversed(factors or ()):
                factor = factor[entries.indices] if np.size(factor) > 1 else factor
                pending.append((operand, coefficient * factor))
        collapses = [
            len(leaves) > MAX_FUSED_TERMS
            or (isinstance(x, Linear) and size > 1 and self._is_private(x, size))
            for x, _ in leaves
        ]
        total, terms = Known(0), []
        for (leaf, coefficient), is_collapsed in zip(leaves, collapses, strict=True):
            if is_collapsed and sum(collapses) > 1:
                scaling = algebra.build_selection(
                    np.arange(size) % leaf.size, leaf.size, coefficient
                )
                if isinstance(leaf, Linear) and self._is_private(leaf, size):
                    pairs = zip(leaf.matrices, leaf.inputs, strict=True)
                    terms += [(scaling @ matrix, source) for matrix, source in pairs]
                else:
                    terms.append((scaling, leaf))
            else:
                total = total + Known(coefficient) * leaf
        return total + algebra.combine_linear(terms) if terms else total

    def _is_private(self, leaf: Linear, size: int) -> bool:
        """Whether merging `leaf` into a sum of `size` entries repeats no matrix product."""
        if algebra.find_slice_start(leaf) is not None:
            return leaf.size == 1
        is_cheap = sum(matrix.nnz for matrix in leaf.matrices) <= size
        return leaf.size == size and (is_cheap or id(leaf) not in self._shared_ids)

    def _lower_operation(self, node: Operation, entries: Entries) -> Recursion[Node]:
        if isinstance(node, Guarded) and not node.operands[0].unknowns:
            condition = np.broadcast_to(node.operands[0].evaluate({}), node.size)[entries.indices]
            if not len(rows := np.flatnonzero(condition)):
                return Known(0)
            value = yield self._request(node.operands[1], self.intern(entries.indices[rows]))
            return algebra.embed(value, rows, len(condition))
        operands, leaves = [], []
        for operand in node.operands:
            operands.append((yield self._request(operand, entries)))
        result = call_function(node.function, operands, mask=self.guard)
        if (fallback := node.fallback) is None:
            return result
        for leaf in fallback.leaves:
            leaves.append((yield self._request(leaf, entries)))
        magnitudes = [abs(x + fallback.offset) for x in operands[: fallback.tested_count]]
        tests = [(x > MIN_ACCURATE) & (x < MAX_ACCURATE) for x in magnitudes]
        is_inaccurate = functools.reduce(np.logical_and, tests) == 0
        extended = RowFunction(fallback.function, leaves, mask=is_inaccurate)
        return where(is_inaccurate, extended, result)

    def _lower_call(self, node: RowCall, entries: Entries) -> Recursion[Node]:
        if node.row_function in EXPANSIONS:
            return (yield self._request(EXPANSIONS[node.row_function](*node.operands), entries))
        operands, shapes = [], list(node.event_shapes.values())
        for operand, shape in zip(node.operands, shapes, strict=True):
            if shape:
                size = math.prod(shape)
                operands.append((yield from self._select_events(operand, size, entries.indices)))
            else:
                operands.append((yield self._request(operand, entries)))
        keywords = list(node.event_shapes)[1:]
        if any(shapes):
            return RowFunction(
                node.row_function, operands, shapes, keywords=keywords, mask=self.guard
            )
        return call_function(node.row_function, operands, keywords, self.guard)


def _expand_dirichlet(log_y: Expression, concentration: Expression) -> Expression:
    total = concentration.sum(axis=-1, keepdims=True)
    terms = Operation(densities.gamma_kernel_from_logs, log_y, concentration, np.log(total))
    return terms.sum(axis=-1) - Operation(densities._compute_gamma_peak, concentration.sum(axis=-1))


EXPANSIONS: dict[Any, Callable[..., Expression]] = {
    densities.dirichlet_kernel_from_logs: _expand_dirichlet
}
"""For the function of a `RowCall`, an equivalent expression of its operands."""
