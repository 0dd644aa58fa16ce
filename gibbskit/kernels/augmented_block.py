"""An exact draw of a normal block, given auxiliary variables that make its other children normal.

They are redrawn at the start of each step, so all other kernels see them integrated out.
"""

from collections.abc import Collection, Sequence
from typing import Any, Self

import attrs
import numpy as np
from numpy.random import Generator

from gibbskit.gaussian.augmented_likelihood import AugmentedLikelihood, AugmentedTransport
from gibbskit.gaussian.augmented_rows import Match, find_fixed_unknowns, match_child
from gibbskit.gaussian.quadratic import has_shared_columns
from gibbskit.gaussian.rows import get_design
from gibbskit.gaussian.system import Block, get_system
from gibbskit.gaussian.transport import NoTransport
from gibbskit.gaussian.whitening import Whitening
from gibbskit.kernels.normal_block import NormalBlock
from gibbskit.state import State
from gibbskit.variables.discrete import OrderedProbit
from gibbskit.variables.graph import Graph
from gibbskit.variables.observations import get_pooled_observations
from gibbskit.variables.variable import Variable

MIN_INTERIOR_FRACTION, MAX_MEAN_COUNT = 0.4, 2
SELECTION_REASON = "many ordered probit outcomes are at interior levels"


def list_matches(graph: Graph, block: Block) -> list[Any]:
    """A `Match` or None for each of the block's other children."""
    return [match_child(graph, child, block.members) for child in block.other_children]


def is_augmentation_faster(graph: Graph, block: Block, imputed: Collection[Variable]) -> bool:
    """Than `LatentNormal`. Of the augmentations, only that of the ordered probit measured so."""
    children = block.other_children
    if not children or not all(x.has_distribution(OrderedProbit) for x in children):
        return False
    system: Any = get_system(graph, block, imputed)
    return not has_shared_columns(system) and all(
        match and _has_interior_rows(graph, match, block.members, match.child in imputed)
        for match in list_matches(graph, block)
    )


def _has_interior_rows(
    graph: Graph, match: Match, members: Sequence[Variable], skip_missing: bool
) -> bool:
    """Whether the data bounds enough latent normals on both sides, overall and for each column
    with a fixed prior. That excludes rare events and separated levels, which mix slowly."""
    rows, (node, entries) = (
        get_pooled_observations(graph, match.child, skip_missing),
        match.predictor,
    )
    if rows.y is None or rows.weights.sum() > MAX_MEAN_COUNT * len(rows.rows):
        return False
    is_interior = (rows.y > 0) & (rows.y < match.child.arguments["cutpoints"].shape[-1])
    margins = rows.weights * (is_interior - MIN_INTERIOR_FRACTION)
    designs: Any = (get_design(graph, node, x, node.size) for x in members if not x.parents)
    squares = (design[1][entries[rows.rows]].power(2) for design in designs)
    return bool(margins.sum() > 0) and all((margins @ x >= 0).all() for x in squares)


@attrs.frozen
class AugmentedBlock(NormalBlock):
    @classmethod
    def from_block(cls, graph: Graph, block: Block, hyperparameters: Sequence[Variable]) -> Self:
        """Of `hyperparameters`, it moves those that can move given the auxiliary variables."""
        fixed = find_fixed_unknowns(graph, list_matches(graph, block), block.members)
        return cls((*block.members, *(x for x in hyperparameters if x not in fixed)), block)

    def describe(self, graph: Graph) -> str:
        matches = list_matches(graph, self.block)
        kinds = " and ".join(dict.fromkeys(x.augmentation.description for x in matches))
        names = ", ".join(variable.name for variable in self.hyperparameters)
        suffix = names and f", which is integrated out to move {names}"
        return f"Augmented: given {kinds}, drawn together from one multivariate normal{suffix}"

    def prepare(self, state: State, *extra_terms: Any) -> dict[str, Any]:
        block, parameters = self.block, self.hyperparameters
        system: Any = get_system(state.graph, block, state.imputed)
        likelihood = AugmentedLikelihood.allocate(state, system, list_matches(state.graph, block))
        return {
            "likelihood": likelihood,
            "whitening": Whitening.allocate(state, block, system, likelihood.quadratic),
            "transport": AugmentedTransport.allocate(
                state, block, parameters, set(block.other_children), likelihood=likelihood
            )
            if parameters
            else NoTransport(),
            "w": np.zeros(len(system.order)),
        }

    def step(self, state: State, rng: Generator) -> None:
        self.workspace.whitening.set_reference(state.values)
        self.workspace.likelihood.redraw(self.workspace.whitening, state.values, rng)
        super().step(state, rng)
