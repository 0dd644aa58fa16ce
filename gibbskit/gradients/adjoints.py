"""Reverse-mode differentiation. The gradient is a graph of the same nodes as the value."""

import collections
from collections.abc import Iterator
from typing import Any

import numpy as np

from gibbskit.expressions.traversal import sort_topologically
from gibbskit.gradients.algebra import build_selection, combine_linear, materialize, sum_entries
from gibbskit.gradients.matrix_rules import register_matrix_gradients
from gibbskit.gradients.nodes import (
    Elementwise,
    Known,
    Linear,
    Lookup,
    Node,
    Phase,
    Point,
    RowAdjoint,
    RowFunction,
    Scatter,
    Total,
    apply,
    as_node,
    get_scalar,
)
from gibbskit.gradients.rules import PARTIALS, ROW_GRADIENTS, multiply_masked

MAX_FUSED_SUMMANDS = 8

register_matrix_gradients()


def build_gradient(value: Node, point: Point) -> Node:
    """The gradient of the scalar `value` with respect to `point`."""

    def get_varying_operands(node: Node) -> list[Node]:
        return [x for x in getattr(node, "operands", node.inputs) if x.phase is Phase.VARYING]

    # Pairs of a sparse matrix, or None for the identity, and the node that it multiplies.
    summands: dict[Node, list[tuple[Any, Node]]] = collections.defaultdict(list)
    summands[value].append((None, as_node(1)))
    for node in reversed(sort_topologically([value], get_varying_operands)):
        if node is not point and node.phase is Phase.VARYING and summands[node]:
            adjoint = _add_summands(summands.pop(node), node.size)
            for operand, matrix, summand in _propagate_adjoint(node, adjoint):
                summands[operand].append((matrix, summand))
    return _add_summands(summands[point], point.size)


def _add_summands(summands: list[tuple[Any, Node]], size: int) -> Node:
    direct = [node for matrix, node in summands if matrix is None]
    terms = [(matrix, node) for matrix, node in summands if matrix is not None]
    if len(direct) > MAX_FUSED_SUMMANDS:
        identity = build_selection(np.arange(size), size)
        terms, direct = [*terms, *((identity, node) for node in direct)], []
    return sum(direct, combine_linear(terms, True) if terms else Known(0))


def _propagate_adjoint(node: Node, adjoint: Node) -> Iterator[tuple[Node, Any, Node]]:
    """Each varying operand with a summand of its adjoint."""
    if isinstance(node, Elementwise):
        partials = map(as_node, PARTIALS[node.function](node, *node.operands))
        for operand, partial in zip(node.operands, partials, strict=True):
            if operand.phase is Phase.VARYING and get_scalar(partial) != 0:
                if operand.size == partial.size == 1:  # The product moves out of the loop.
                    summand = apply(multiply_masked, sum_entries(adjoint, node.size), partial)
                else:
                    summand = apply(multiply_masked, adjoint, partial)
                    summand = sum_entries(summand, node.size) if operand.size == 1 else summand
                yield operand, None, summand
    elif isinstance(node, Total):
        yield node.inputs[0], None, adjoint
    elif isinstance(node, Linear):
        for matrix, source in zip(node.matrices, node.inputs, strict=True):
            yield source, matrix.T, adjoint
    elif isinstance(node, Lookup):
        source, positions = node.inputs
        yield source, None, Scatter(materialize(adjoint, node.size), positions, source.size)
    else:
        assert isinstance(node, RowFunction)
        gradients, adjoint = ROW_GRADIENTS.get(node.function, {}), materialize(adjoint, node.size)
        for index, operand in enumerate(node.operands):
            if operand.phase is Phase.VARYING and gradients.get(index, True):
                yield operand, None, RowAdjoint(node, index, adjoint)
