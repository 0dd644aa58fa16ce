"""Finds the linear predictors through which a block enters children that are not normal in it."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from gibbskit.expressions.expression import Expression
from gibbskit.expressions.logarithms import compute_bounds
from gibbskit.gaussian.rows import get_design
from gibbskit.variables.continuous import bounded, non_negative, positive, real
from gibbskit.variables.discrete import ordinal, successes, unbounded
from gibbskit.variables.graph import Graph
from gibbskit.variables.observations import get_pooled_observations
from gibbskit.variables.variable import Variable

_MONOTONE = {
    *(np.add, np.subtract, np.multiply, np.negative, np.logaddexp, np.sqrt, np.tanh),
    *(np.exp, np.expm1, np.log, np.log1p, special.expit, special.ndtr),
}
_UNIMODAL = {
    *(real.Normal, real.Logistic, positive.LogNormal, positive.Gamma, positive.InverseGamma),
    *(non_negative.Exponential, non_negative.HalfNormal, bounded.Beta),
    *(unbounded.Poisson, unbounded.NegativeBinomial, unbounded.Geometric),
    *(successes.Bernoulli, successes.Binomial, successes.BetaBinomial),
    *(ordinal.OrderedLogistic, ordinal.OrderedProbit),
}


class Predictor(NamedTuple):
    node: Expression
    entries: np.ndarray
    """Those that the pooled rows read."""


def split_argument(
    graph: Graph, argument: Expression, members: Collection[Variable]
) -> tuple[list[Expression], list[Expression]]:
    """The largest subexpressions that are linear in `members`, and the nodes above them."""
    pending, visited, predictors, links = [argument], {argument}, [], []
    while pending:
        node = pending.pop()
        variables: Any = node.unknowns.intersection(members)
        if not variables:
            continue
        if all(get_design(graph, node, x, node.size) is not None for x in variables):
            predictors.append(node)
        else:
            links.append(node)
            pending += [x for x in node.operands if x not in visited]
            visited.update(node.operands)
    return predictors, links


def is_unimodal(child: Variable) -> bool:
    """Whether its likelihood is known to be smooth, with one mode in each parameter."""
    return child.distribution.innermost.declared_by in _UNIMODAL


def is_monotone(link: Expression) -> bool:
    """Whether each entry is a monotone function of one entry of its only unknown operand."""
    operands = [x for x in link.operands if x.unknowns]
    if len(operands) != 1 or operands[0].size != link.size:
        return False
    if link.function in (np.divide, np.power):
        is_first = operands[0] is link.operands[0]
        return (link.function is np.divide) == is_first or compute_bounds(operands[0])[0] >= 0
    return link.function in _MONOTONE or link.selected_operand is operands[0]


def list_predictors(
    graph: Graph,
    members: Sequence[Variable],
    children: Sequence[Variable],
    imputed: Collection[Variable],
) -> list[Predictor]:
    entries: dict[Expression, np.ndarray] = {}
    for child in children:
        rows = get_pooled_observations(graph, child, child in imputed).rows
        for argument in child.operands:
            nodes, links = split_argument(graph, argument, set(members))
            is_aligned = not child.event_shape and all(x.function is not None for x in links)
            for node in nodes:
                read = rows if is_aligned and node.size == child.size else np.arange(node.size)
                entries[node] = np.union1d(entries.get(node, read), read)
    return [Predictor(*item) for item in entries.items()]
