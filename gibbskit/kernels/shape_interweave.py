"""Interweaving for Beta and Gamma effects, which are only nearly of a location and scale.

Their logits or logs are standardised by an approximate mean and sd, and keep their own density.
"""

from typing import Any

import attrs
import numpy as np

from gibbskit.compiler import PassedByReference
from gibbskit.distributions.truncated import Truncated
from gibbskit.expressions.codegen import CodeGenerator, Formula
from gibbskit.expressions.logarithms import build_log
from gibbskit.kernel_rule import KernelProposal, KernelRule, Phase
from gibbskit.kernels.interweave import MAX_PARENT_SIZE, Interweave
from gibbskit.kernels.matching import describe_nonconjugacy
from gibbskit.numerics import transforms
from gibbskit.state import State
from gibbskit.variables.continuous import Beta, Gamma
from gibbskit.variables.graph import Graph
from gibbskit.variables.variable import Variable

MIN_EFFECT_COUNT = 10


@attrs.frozen(eq=False)
class _TransformedEffects(PassedByReference):
    location_and_variance: Formula
    transform: transforms.Identity
    entries: np.ndarray
    corrections: np.ndarray
    """Both are views of the state, if it has corrections."""
    standardised: np.ndarray

    def _get_location_and_scale(self, values: np.ndarray, i: int) -> tuple[float, float]:
        location, variance = self.location_and_variance.evaluate_at(values, i)
        return transforms.compress_tails(location), np.sqrt(np.minimum(variance, 4.0))

    def standardise(self, values: np.ndarray, rng: np.random.Generator) -> float:
        """Return the number of effects that rounding could move."""
        invalid_count = 0.0
        for i in range(len(self.entries)):
            location, scale = self._get_location_and_scale(values, i)
            x = self.transform.unconstrain(self.entries[i], self.corrections[i], rng)
            self.standardised[i] = (x - location) / scale
            invalid_count += not scale > 1e-9
        return invalid_count

    def unstandardise(self, values: np.ndarray) -> float:
        total = 0.0
        for i in range(len(self.entries)):
            location, scale = self._get_location_and_scale(values, i)
            x = location + scale * self.standardised[i]
            self.entries[i], self.corrections[i], log_jacobian = self.transform.constrain(x)
            total += log_jacobian + (np.log(scale) if scale > 1e-9 else -np.inf)
        return total


@attrs.frozen
class ShapeInterweave(Interweave):
    def build_effects(self, state: State, child: Variable) -> tuple[Any, bool]:
        graph, arguments = state.graph, child.arguments
        if _get_declaring_class(child) is Beta:
            a, b = arguments["a"], arguments["b"]
            moments = build_log(a) - build_log(b), 1 / a + 1 / b
        else:
            shape = arguments["shape"]
            moments = build_log(shape) - build_log(arguments["rate"]), 1 / shape
        generator = CodeGenerator(graph, np.arange(child.size))
        span = graph.spans.get(child.correction)
        effects = _TransformedEffects(
            generator.build_formula(", ".join(map(generator.emit_entry, moments))),
            child.support.get_transform(span is not None),
            state.values[graph.spans[child]],
            np.zeros(child.size) if span is None else state.values[span],
            np.zeros(child.size),
        )
        return effects, True


def _get_declaring_class(variable: Variable) -> type | None:
    distribution = variable.distribution
    base = distribution.base if isinstance(distribution, Truncated) else distribution
    return getattr(base, "declared_by", None)


class ShapeInterweaveRule(KernelRule):
    """Claims nothing, so it precedes the rules that claim the same variables."""

    priority = 81
    phase = Phase.AUXILIARY

    def propose_kernels(self, graph: Graph, variables: list[Variable]) -> list[KernelProposal]:
        unobserved = {x: None for x in variables if x.observed is None and graph.children[x]}
        effects = [
            x
            for x in unobserved
            if x.size >= MIN_EFFECT_COUNT
            and x.parents
            and _get_declaring_class(x) in (Beta, Gamma)
            and describe_nonconjugacy(graph, x)  # Conjugate effects can be integrated out instead.
        ]
        return [
            KernelProposal(ShapeInterweave((parent, child), {}), claims=[])
            for child in effects
            for parent in unobserved
            if parent in child.parents
            and parent.size <= MAX_PARENT_SIZE
            and not (parent.support.is_vector or parent.support.integer)
        ]
