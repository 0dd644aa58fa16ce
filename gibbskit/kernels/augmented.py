"""`Augmented`: the request for an `AugmentedBlock`, and the checks that it applies."""

from typing import Any, NoReturn

import attrs
import numpy as np
from numpy.random import Generator

from gibbskit.expressions.entry_names import format_entry_names
from gibbskit.gaussian.augmentations import SCALE_MIXTURE
from gibbskit.gaussian.augmented_rows import Match, match_child
from gibbskit.gaussian.forms import get_mean
from gibbskit.gaussian.quadratic import has_shared_columns
from gibbskit.gaussian.system import Block, get_system
from gibbskit.kernel import Kernel
from gibbskit.kernels.augmented_block import AugmentedBlock
from gibbskit.kernels.normal_rule import BlockSearch
from gibbskit.state import State
from gibbskit.variables.graph import Graph
from gibbskit.variables.variable import Variable

MAX_COUNT = 10_000
"""Of one row. Each unit costs a draw, and mixing slows as counts grow (Johndrow et al. 2019)."""
SUPPORTED_CHILDREN = (
    "Normal or StudentT with a linear mean, Bernoulli or Binomial with expit or ndtr of a linear "
    "predictor, NegativeBinomial with exp of one, or OrderedProbit, without a modifier such as "
    "truncate="
)


@attrs.frozen(init=False)
class Augmented(Kernel):
    """Draws normal `variables` together and exactly, given auxiliary variables for each row.

    Those are Pólya-Gamma draws for logistic and negative binomial children, latent normals for
    probit and ordered probit ones, and row precisions for Student t. Hyperparameters keep their
    own kernels, and also move with `variables` integrated out. Rare events, separated data and
    large counts mix slowly.
    """

    variables: tuple[Variable | str, ...]

    def __init__(self, *variables: Variable | str) -> None:
        if not variables or not all(isinstance(x, Variable | str) for x in variables):
            raise TypeError(
                f"Augmented takes one variable or name per argument, not {variables!r}."
            )
        self.__attrs_init__(variables)  # type: ignore[attr-defined]

    def get_targets(self, graph: Graph) -> list[Variable]:
        return list(dict.fromkeys(super().get_targets(graph)))

    def check(self, graph: Graph) -> None:
        self._build_kernel(graph)

    def describe(self, graph: Graph) -> str:
        return self._build_kernel(graph).describe(graph)

    def bind(self, state: State) -> Any:
        return self._build_kernel(state.graph).bind(state)

    def step(self, state: State, rng: Generator) -> None:
        raise TypeError("Augmented has no step of its own; call that of the result of bind(state).")

    def _build_kernel(self, graph: Graph) -> AugmentedBlock:
        members, search = self.get_targets(graph), BlockSearch(graph, list(graph.unknowns))
        for member in members:
            if not member.unknowns or (member.observed is not None and not member.event_shape):
                _raise_unsupported([member], "it is observed")
            if get_mean(graph, member) is None:
                _raise_unsupported([member], "its distribution is not normal")
        children = search.list_other_children(members)
        if not children:
            _raise_unsupported(members, "no child needs augmentation; use the default kernel")
        for child in children:
            if (match := match_child(graph, child, members)) is None:
                parents = [x for x in members if x in child.parents]
                _raise_unsupported(parents, f"its child {child.title} must be {SUPPORTED_CHILDREN}")
            _check_counts(match, members)
        block = Block(tuple(members), tuple(children))
        if (system := get_system(graph, block, search.imputed)) is None:
            _raise_unsupported(members, "their joint precision is too large to factor")
        if has_shared_columns(system):
            _raise_unsupported(members, "an entry has different multipliers in the predictors")
        return AugmentedBlock.from_block(graph, block, search.select_hyperparameters(block))


def _check_counts(match: Match, members: list[Variable]) -> None:
    child, nodes = match.child, match.other_arguments
    if match.augmentation.description == SCALE_MIXTURE:
        return
    counts = np.zeros(child.size) if child.observed is None else np.nan_to_num(child.observed)
    if "trials" in nodes and not nodes["trials"].unknowns:
        counts = np.maximum(counts, nodes["trials"].evaluate({}))
    if counts.max() > MAX_COUNT:
        name = format_entry_names(child, child.name)[counts.argmax()]
        _raise_unsupported(
            members, f"{name} has a count of {counts.max():,.0f}, over {MAX_COUNT:,}"
        )


def _raise_unsupported(variables: list[Variable], reason: str) -> NoReturn:
    names = ", ".join(repr(x.name) for x in variables)
    raise ValueError(f"Augmented cannot update {names}: {reason}.")
