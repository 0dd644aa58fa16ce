"""Flattens a long chain of additions and scalings, so that its code is a loop over tables."""

from typing import NamedTuple

import numpy as np

from gibbskit.expressions.composite import Composite
from gibbskit.expressions.elementwise import Operation
from gibbskit.expressions.expression import Expression
from gibbskit.expressions.gather import Gather
from gibbskit.expressions.traversal import sort_topologically

MIN_OPERATION_COUNT = 128
"""A shorter chain is emitted as written, which runs faster."""


class StateTerm(NamedTuple):
    """`coefficients * variable[entries]`."""

    variable: Expression
    entries: np.ndarray
    coefficients: np.ndarray


class FlatSum(NamedTuple):
    """`offset`, plus `state_terms`, plus each of `other_terms` times its coefficients."""

    offset: np.ndarray
    state_terms: list[StateTerm]
    other_terms: dict[Expression, np.ndarray]


def flatten_long_sum(root: Expression) -> FlatSum | None:
    """None unless `root` is a chain of at least `MIN_OPERATION_COUNT` affine operations."""

    def is_in_chain(node: Expression) -> bool:
        return bool(node.unknowns) and node.size == root.size and _is_affine(node)

    def get_operands(node: Expression) -> list[Expression]:
        operands = (node.selected_operand,) if isinstance(node, Composite) else node.operands
        return [operand for operand in operands if is_in_chain(operand)]

    if not is_in_chain(root):
        return None
    chain = sort_topologically([root], get_operands)
    if len(chain) < MIN_OPERATION_COUNT:
        return None

    coefficients = {root: np.ones(root.size)}
    for node in reversed(chain):
        coefficient = coefficients.pop(node)
        for operand, factor in _get_factors(node):
            coefficients[operand] = coefficients.get(operand, 0.0) + coefficient * factor
    offset, state_terms, other_terms = np.zeros(root.size), [], {}
    for leaf, coefficient in coefficients.items():
        if not leaf.unknowns:
            offset += coefficient * leaf.evaluate({})
            continue
        source, entries = leaf, np.arange(root.size) % leaf.size
        while isinstance(source, Gather) and source.is_static:
            entries = source.get_positions({})[entries]
            source = source.operands[0]
        if source.is_variable:
            state_terms.append(StateTerm(source, entries, coefficient))
        else:
            other_terms[leaf] = coefficient
    return FlatSum(offset, state_terms, other_terms)


def _is_affine(node: Expression) -> bool:
    if node.function is np.multiply:
        return not all(operand.unknowns for operand in node.operands)
    if node.function is np.divide:
        return not node.operands[1].unknowns
    return node.function in (np.add, np.subtract, np.negative) or isinstance(node, Composite)


def _get_factors(node: Expression) -> list[tuple[Expression, np.ndarray | int]]:
    if isinstance(node, Composite):
        return [(node.selected_operand, 1)]
    assert isinstance(node, Operation)
    return node.get_linear_factors() or []


def count_operations(root: Expression) -> int:
    """The number of nodes for which code is emitted, after long sums are flattened."""

    def get_operands(node: Expression) -> list[Expression]:
        flat_sum = flatten_long_sum(node)
        operands = node.operands if flat_sum is None else flat_sum.other_terms
        return [x for x in operands if x.unknowns and not x.is_variable]

    if not root.unknowns or root.is_variable:
        return 0
    return len(sort_topologically([root], get_operands))
