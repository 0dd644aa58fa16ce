"""Interweaving: Yu and Meng (2011).

In the centred parameterization, a hierarchical scale near zero mixes slowly. In the non-centred
one it mixes slowly if the data is informative. A sweep therefore adds a move in whichever
parameterization the model does not use.
"""

from typing import Any

import attrs
import numpy as np
from numpy.random import Generator

from gibbskit.compiler import PassedByReference, combine_objects
from gibbskit.expressions.codegen import CodeGenerator, Formula
from gibbskit.expressions.expression import Expression
from gibbskit.gradients.centring import has_local_scales
from gibbskit.kernel_rule import KernelProposal, KernelRule, Phase
from gibbskit.kernels.base import JointKernel
from gibbskit.kernels.lines import build_coordinate
from gibbskit.kernels.normal_rule import get_normal_kernels
from gibbskit.kernels.nuts.rule import NUTSRule
from gibbskit.kernels.slice import take_slice_step
from gibbskit.state import Conditional, State
from gibbskit.variables.continuous import Normal, StudentT
from gibbskit.variables.graph import Graph
from gibbskit.variables.variable import Variable

_SCALE_PARAMETERS = {Normal: "sd", StudentT: "scale"}
MAX_PARENT_SIZE = 20
# A move with under this fraction of the other kernels' squared jumps in warm-up runs less often.
MIN_JUMP_FRACTION, REDUCED_UPDATE_INTERVAL = 0.05, 10
LAST_VALUE, OWN_JUMPS, OTHER_JUMPS = range(3)


@attrs.frozen(eq=False)
class _Effects(PassedByReference):
    location_and_scale: Formula
    start: int
    standardised: np.ndarray
    has_jacobian: bool

    def standardise(self, values: np.ndarray, rng: Generator) -> float:
        """Return the number of effects whose scale is 0 or infinite, which cannot be moved."""
        effects, invalid_count = values[self.start :], 0.0
        for i in range(len(self.standardised)):
            location, scale = self.location_and_scale.evaluate_at(values, i)
            self.standardised[i] = (effects[i] - location) / scale
            invalid_count += not 0 < scale < np.inf
        return invalid_count

    def unstandardise(self, values: np.ndarray) -> float:
        """Move the effects with their parent, and return the log Jacobian if `has_jacobian`."""
        effects, is_valid, total = values[self.start :], True, 0.0
        for i in range(len(self.standardised)):
            location, scale = self.location_and_scale.evaluate_at(values, i)
            effects[i] = location + scale * self.standardised[i]
            is_valid &= 0 < scale < np.inf
        if self.has_jacobian:
            total = len(self.standardised) * np.log(
                self.location_and_scale.evaluate_at(values, 0)[1]
            )
        return total if is_valid else -np.inf


@attrs.frozen(eq=False)
class _NoncentredConditional(PassedByReference):
    effects: Any
    conditional: Conditional

    def log_density(self, values: np.ndarray, entry: int) -> float:
        total = self.effects.unstandardise(values)
        return total + self.conditional.log_density(values, 0) if total > -np.inf else -np.inf


@attrs.frozen(eq=False)
class _DiscreteNoncentredConditional(_NoncentredConditional):
    """The parent may be an index, so its prior is checked before any location is evaluated."""

    def log_density(self, values: np.ndarray, entry: int) -> float:
        if not self.conditional.prior.log_density(values, 0) > -np.inf:
            return -np.inf
        return super().log_density(values, entry)


@attrs.frozen
class Interweave(JointKernel):
    """Slice-samples the first variable, with the others fixed in units of their own prior or, if
    they have a multiplier, with their products fixed."""

    multipliers: dict[Variable, Expression] = attrs.field(repr=False, eq=False)

    def describe(self, graph: Graph) -> str:
        return (
            f"Interweave: {self.variables[0].name} moves with the rest, to break their dependence"
        )

    def build_effects(self, state: State, child: Variable) -> tuple[Any, bool]:
        """The object that moves `child`, and whether its own density remains in the target."""
        generator = CodeGenerator(state.graph, np.arange(child.size))
        if (multiplier := self.multipliers.get(child)) is None:
            keys = "mean", _SCALE_PARAMETERS[type(child)]
            location_and_scale: Any = [child.arguments[key] for key in keys]
        else:
            location_and_scale = 0.0, 1 / abs(multiplier)
        formula = generator.build_formula(", ".join(map(generator.emit_entry, location_and_scale)))
        # A standardised effect's own density cancels its Jacobian.
        start, has_density = state.graph.spans[child].start, multiplier is not None
        return _Effects(formula, start, np.zeros(child.size), has_density), has_density

    def prepare(self, state: State) -> dict[str, Any]:
        graph, (parent, *children) = state.graph, self.variables
        effects, has_densities = zip(*(self.build_effects(state, x) for x in children), strict=True)
        conditional = state.build_conditional(
            list(self.variables),
            without={x for x, is_kept in zip(children, has_densities, strict=True) if not is_kept},
            unconstrained=[x for x in self.variables if x.correction is not None],
        )
        conditional_class = (
            _DiscreteNoncentredConditional if parent.support.integer else _NoncentredConditional
        )
        noncentred = conditional_class(
            combine_objects(effects, "standardise", "unstandardise"), conditional
        )
        return {
            "line": build_coordinate(graph, parent, noncentred),
            "widths": state.memory(f"{parent.name} interweaving widths", np.ones(parent.size)),
            "jumps": state.memory(f"{parent.name} interweaving travel", np.zeros((parent.size, 3))),
        }

    def step(self, state: State, rng: Generator) -> None:
        line, values = self.workspace.line, state.values
        for j in range(len(self.workspace.widths)):
            jumps = self.workspace.jumps[j]
            is_minor = jumps[OWN_JUMPS] < MIN_JUMP_FRACTION * jumps[OTHER_JUMPS]
            if (
                is_minor and state.sweep % REDUCED_UPDATE_INTERVAL
            ) or line.conditional.effects.standardise(values, rng):
                jumps[LAST_VALUE] = line.get_coordinate(values, j, rng)
                continue
            line.conditional.conditional.prepare(values)
            before = line.get_coordinate(values, j, rng)
            take_slice_step(line, j, before, self.workspace.widths, state, rng)
            after = line.get_coordinate(values, j, rng)
            if state.tuning and state.sweep >= 50:
                jumps[OWN_JUMPS] += (after - before) ** 2
                jumps[OTHER_JUMPS] += (before - jumps[LAST_VALUE]) ** 2
            jumps[LAST_VALUE] = after


class InterweaveRule(KernelRule):
    """Claims nothing, so it precedes the rules that claim the same variables."""

    priority = 80
    phase = Phase.AUXILIARY

    def propose_kernels(self, graph: Graph, variables: list[Variable]) -> list[KernelProposal]:
        blocks = get_normal_kernels(graph, variables)
        parents = [variable for variable in variables if graph.children[variable]]
        moves = build_interweave_kernels(graph, parents, blocks)
        # NUTS does not centre effects with local scales, so it makes this move itself.
        if local := {x for move in moves for x in move.variables if has_local_scales(x)}:
            members = {x for kernel in blocks for x in kernel.block.members}
            proposals = NUTSRule().propose_kernels(graph, [x for x in parents if x not in members])
            for block in (set(x.kernel.get_targets(graph)) for x in proposals):
                moves = [
                    x
                    for x in moves
                    if not (x.variables[0] in block and {*x.variables[1:]} <= local & block)
                ]
        return [KernelProposal(x, claims=[]) for x in moves]


def build_interweave_kernels(
    graph: Graph, variables: list[Variable], blocks: list[Any]
) -> list[Interweave]:
    """A move for each parent of normal or t effects, unless it already moves with their block."""
    unobserved = [variable for variable in variables if variable.observed is None]
    effects = {x: j for j, x in enumerate(unobserved) if x.has_distribution(*_SCALE_PARAMETERS)}
    partners: dict[Variable, list[frozenset[Variable]]] = {}
    for kernel in blocks:
        members = frozenset(kernel.block.members)
        for variable in kernel.variables:
            partners.setdefault(variable, []).append(members)
    moves = []
    for parent in unobserved:
        if parent.support.is_vector or parent.size > MAX_PARENT_SIZE:
            continue
        children, multipliers = graph.children[parent], _find_multipliers(graph, parent, effects)
        moved = {
            x for x in (*children, *multipliers) if any(x in y for y in partners.get(parent, ()))
        }
        children = [child for child in children if child in effects and child not in moved]
        multipliers = {x: factor for x, factor in multipliers.items() if x not in moved}
        updated_variables = {parent, *children, *multipliers}
        children = [
            child
            for child in children
            if child.parents & updated_variables == {parent}
            and ("df" not in child.arguments or parent not in child.arguments["df"].unknowns)
        ]
        multipliers = {
            x: factor
            for x, factor in multipliers.items()
            if factor.unknowns & updated_variables == {parent}
        }
        if children or multipliers:
            moves.append(Interweave((parent, *children, *multipliers), multipliers))
    return moves


def _find_multipliers(
    graph: Graph, parent: Variable, effects: dict[Variable, int]
) -> dict[Variable, Expression]:
    """The effects that a positive `parent` scales within a parameter, as in `scale * z[group]`.

    `effects` maps each candidate to its index in the order of variables.
    """
    if parent.support.low != 0 or parent.support.integer:
        return {}
    return {
        effect: multiplier
        for child in graph.children[parent]
        for effect in sorted(
            _get_vector_parents(graph, child) & effects.keys(), key=effects.__getitem__
        )
        if parent not in effect.parents
        for node in child.arguments.values()
        for _, _, multiplier in graph.get_affine_analysis(node).find_scaled_products(effect)
        if parent in multiplier.unknowns
    }


def _get_vector_parents(graph: Graph, child: Variable) -> set[Any]:
    return graph.get_or_build(
        ("vector parents", child), lambda: {x for x in child.parents if x.size > 1}
    )
