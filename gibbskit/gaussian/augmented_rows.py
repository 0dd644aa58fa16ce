"""Matches a block's children to augmentations, and generates the loop over their pooled rows."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np
from numpy.random import Generator

from gibbskit.compiler import PassedByReference
from gibbskit.expressions.codegen import CodeGenerator
from gibbskit.expressions.constant import Constant
from gibbskit.expressions.emitter import RowContext
from gibbskit.expressions.expression import Expression
from gibbskit.expressions.logarithms import build_log
from gibbskit.gaussian.augmentations import AUGMENTATIONS, Augmentation
from gibbskit.gaussian.forms import build_zero_substitutions
from gibbskit.gaussian.likelihoods import Predictor, split_argument
from gibbskit.variables.discrete import Bernoulli
from gibbskit.variables.graph import Graph
from gibbskit.variables.observations import Observations
from gibbskit.variables.variable import Variable


class Match(NamedTuple):
    """Each `Predictor` here has an entry for each row of `child`."""

    child: Variable
    augmentation: Augmentation
    predictor: Predictor
    offsets: list[Predictor]
    """Further terms without members: the logarithms of exposures."""

    @property
    def other_arguments(self) -> dict[str, Expression]:
        return {k: x for k, x in self.child.arguments.items() if k != self.augmentation.parameter}


def match_child(graph: Graph, child: Variable, members: Collection[Variable]) -> Match | None:
    """None unless `members` enter `child` only through the predictor of an augmentation."""
    for augmentation in AUGMENTATIONS:
        if child.has_distribution(*augmentation.distributions):
            others = (x for key, x in child.arguments.items() if key != augmentation.parameter)
            if any(x.unknowns.intersection(members) for x in others):
                return None
            if match := _match_link(graph, child, augmentation, set(members)):
                return match
    return None


def _match_link(
    graph: Graph, child: Variable, augmentation: Augmentation, members: set[Variable]
) -> Match | None:
    node, link = child.arguments[augmentation.parameter], augmentation.inverse_link
    _, links = split_argument(graph, node, members)
    entries, offsets = np.arange(child.size), []
    while any(node is x for x in links):
        entries = entries * (node.size > 1)
        operands = [x for x in node.operands if x.unknowns & members]
        if len(operands) != 1:
            return None
        if node.selected_operand is operands[0]:
            layout = operands[0].layout
            indices = node.apply_index(Constant.from_array(np.arange(operands[0].size), layout))
            if indices.unknowns:
                return None
            entries = np.broadcast_to(indices.evaluate({}), node.size)[entries].astype(int)
        elif link is np.exp and node.function is np.multiply:
            exposure = next(x for x in node.operands if x is not operands[0])
            offsets.append(Predictor(build_log(exposure), entries))
        elif link is not None and node.function is link:
            link = None
        else:
            return None
        node = operands[0]
    if link is not None:
        return None
    return Match(child, augmentation, Predictor(node, entries * (node.size > 1)), offsets)


def find_fixed_unknowns(
    graph: Graph, matches: Sequence[Match], members: Sequence[Variable]
) -> set[Expression]:
    """What the augmented likelihood depends on, except as a multiplier of members alone."""
    at_zero, nodes = build_zero_substitutions(members), list[Expression]()
    for match in matches:
        node, products = match.predictor.node, dict[Expression, Expression]()
        for member in node.unknowns.intersection(members):
            for product, inner, _ in graph.get_affine_analysis(node).find_scaled_products(member):
                offset = inner.substitute(at_zero)
                if not offset.unknowns and not offset.evaluate({}).any():
                    products[product] = Constant.from_array(np.zeros(product.size), product.layout)
        nodes += [node.substitute(products), *match.other_arguments.values()]
        nodes += [match.child, *(x.node for x in match.offsets)]
    return set().union(*(node.unknowns for node in nodes))


@attrs.frozen(eq=False)
class RowSampler(PassedByReference):
    loop: Any
    row_count: int

    def sample(self, values: np.ndarray, rng: Generator, out: np.ndarray) -> float:
        """Add weights to `out[0]` and slopes to `out[1]`, by row of the block's design."""
        return self.loop.sum_rows(values, rng, out, 0, self.row_count)


def build_row_sampler(
    graph: Graph, match: Match, rows: Observations, predictors: Sequence[Predictor]
) -> RowSampler:
    """The design has a row for each entry of `predictors`."""
    generator, (child, augmentation, predictor, offsets) = CodeGenerator(graph, rows.rows), match
    index = next(k for k, x in enumerate(predictors) if x.node is predictor.node)
    targets = sum(len(x.entries) for x in predictors[:index]) + np.searchsorted(
        predictors[index].entries, predictor.entries[rows.rows]
    )
    summands = (
        generator.emit(node, RowContext(entries[rows.rows], ("i",)))
        for node, entries in (predictor, *offsets)
    )
    arguments: dict[str, Any] = {
        "count": generator.add_column(rows.weights),
        "y": generator.emit_entry(child) if rows.y is None else generator.add_column(rows.y),
        "predictor": " + ".join(summands),
        **({"trials": "1.0"} if child.has_distribution(Bernoulli) else {}),
    }
    for key, node in match.other_arguments.items():
        arguments[key] = generator.emit_argument(node, child.parameters[key])
    keywords = ", ".join(f"{key}={code}" for key, code in arguments.items())
    pair = generator.add_local(f"{generator.add_function(augmentation.sample)}(rng, {keywords})")
    target = generator.add_local(generator.add_column(targets.astype(np.uint32)))
    for k in range(2):
        generator.add_line(f"out[{k}, {target}] += {pair}[{k}]")
    return RowSampler(generator.build_row_sum("0.0", "values, rng, out"), len(rows.rows))
