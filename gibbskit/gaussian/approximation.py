"""`Approximation`: a quadratic in the linear predictors that stands for a block's other children.

It only shapes proposals, so the posterior is exact for any coefficients. Averaged over draws, they
are those of the variational normal (Khan and Lin 2017); at one point they give a Newton step.
"""

from typing import Any, Self

import attrs
import numpy as np
from numpy.random import Generator

from gibbskit.compiler import PassedByReference, combine_objects
from gibbskit.expressions.calls import Placeholder
from gibbskit.expressions.constant import Constant
from gibbskit.expressions.subscript import take_entries
from gibbskit.gaussian.assembly import build_addition
from gibbskit.gaussian.quadratic import Quadratic, build_writer
from gibbskit.gaussian.system import Block, System
from gibbskit.gradients.density import build_density_tape
from gibbskit.gradients.tape import Tape
from gibbskit.numerics.linalg import fill_zeros
from gibbskit.state import State
from gibbskit.variables.graph import Graph

DIFFERENCE_STEP = 1e-4
WEIGHT, SLOPE, POINT, GRADIENT, SHIFTED_GRADIENT, STEP = range(6)


@attrs.frozen(eq=False)
class Approximation(PassedByReference):
    tape: Tape
    """The children's log density as a function of the predictors."""
    predictors: Any
    quadratic: Quadratic
    totals: np.ndarray
    """By row: the sums of `WEIGHT` and `SLOPE` since the last fit."""
    sample_count: np.ndarray
    scratch: np.ndarray
    scaled_z: np.ndarray

    @classmethod
    def allocate(cls, state: State, block: Block, system: System) -> Self:
        graph, name = state.graph, f"{block.members[0].name} approximation"
        substitutions, predictors = graph.get_or_build(
            ("approximation", id(system)), lambda: _plan_approximation(graph, system)
        )
        row_count = sum(len(x.entries) for x in system.predictors)
        scratch = np.zeros((6, row_count))
        return cls(
            build_density_tape(
                state, [], factors=block.other_children, substitutions=substitutions
            ),
            build_addition(predictors, state.values, scratch[POINT]),
            Quadratic.allocate(state, system, state.memory(name, np.zeros(len(system.constant)))),
            state.memory(f"{name} totals", np.zeros((2, row_count))),
            state.memory(f"{name} sample count", 0),
            scratch,
            np.zeros(len(system.order)),
        )

    def add(self, values: np.ndarray, sums: np.ndarray) -> float:
        return self.quadratic.add(values, sums)

    def add_sample(self, values: np.ndarray, z: np.ndarray, rng: Generator) -> None:
        """Add the second-order expansion at `values`, whose coordinates are `z`.

        Steps of random sign give the diagonal curvature, on average even if entries interact.
        """
        point, steps, scratch = self.scratch[POINT], self.scratch[STEP], self.scratch
        self.predictors.run()
        self.tape.prepare(values)
        self.tape.evaluate(point, scratch[GRADIENT])
        for i in range(len(point)):
            steps[i] = np.copysign(DIFFERENCE_STEP * (1 + abs(point[i])), rng.random() - 0.5)
            point[i] += steps[i]
        self.tape.evaluate(point, scratch[SHIFTED_GRADIENT])
        self.quadratic.multiplier_update.run()
        self.quadratic.scale_coordinates(z, self.scaled_z)
        for i in range(len(point)):
            weight = (scratch[GRADIENT, i] - scratch[SHIFTED_GRADIENT, i]) / steps[i]
            weight = weight if abs(weight) < 1e200 else 0.0
            self.totals[WEIGHT, i] += weight
            predictor = self.quadratic.design.dot(i, self.scaled_z)
            self.totals[SLOPE, i] += scratch[GRADIENT, i] + weight * predictor
        self.sample_count[0] += 1

    def fit(self) -> None:
        """Replace the quadratic by the mean of the samples since the last fit."""
        weights, slopes = self.totals[WEIGHT], self.totals[SLOPE]
        for i in range(len(weights)):
            weights[i] /= self.sample_count[0]
            slopes[i] /= self.sample_count[0]
            if weights[i] < 0:  # A convex row keeps only its slope at the last sample.
                slopes[i] -= weights[i] * self.quadratic.design.dot(i, self.scaled_z)
                weights[i] = 0.0
        self.quadratic.sum_rows(weights, slopes)
        self.discard_samples()

    def discard_samples(self) -> None:
        fill_zeros(self.totals.ravel())
        self.sample_count[0] = 0


def _plan_approximation(graph: Graph, system: System) -> tuple[Any, ...]:
    substitutions, predictors, start = {}, [], 0
    for node, entries in system.predictors:
        placeholder = Placeholder(Constant.from_array(entries))
        positions = np.minimum(np.searchsorted(entries, np.arange(node.size)), len(entries) - 1)
        substitutions[node] = take_entries(placeholder, Constant.from_array(positions))
        predictors.append(build_writer(graph, node, entries, start))
        start += len(entries)
    return substitutions, combine_objects(predictors, "add")
