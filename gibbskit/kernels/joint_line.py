"""Paths through the unconstrained coordinates of several variables at once."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

import attrs
import numpy as np
from numpy.random import Generator

from gibbskit.compiler import PassedByReference, combine_objects
from gibbskit.kernels.lines import Coordinate, build_coordinate
from gibbskit.mixtures.mixture import list_mixtures
from gibbskit.state import Conditional, State
from gibbskit.variables.factors import Factor
from gibbskit.variables.graph import Graph
from gibbskit.variables.variable import Variable

MAX_COORDINATE_COUNT = 16


@attrs.frozen
class _ConstantDensity:
    """Makes `Coordinate.evaluate_at` return the log Jacobian alone."""

    def log_density(self, values: np.ndarray, entry: int) -> float:
        return 0.0


@attrs.frozen(eq=False)
class _PointSegment(PassedByReference):
    """One variable's entries in a point of unconstrained coordinates."""

    coordinate: Coordinate
    start: int
    size: int

    def read_point(self, values: np.ndarray, point: np.ndarray, rng: Generator) -> float:
        for j in range(self.size):
            point[self.start + j] = self.coordinate.get_coordinate(values, j, rng)
        return 0.0

    def write_point(self, values: np.ndarray, point: np.ndarray) -> float:
        """Return the log Jacobian."""
        total = 0.0
        for j in range(self.size):
            total += self.coordinate.evaluate_at(values, j, point[self.start + j])
        return total


@attrs.frozen(eq=False)
class JointLine(PassedByReference):
    """Path j changes coordinate j of `point`."""

    segments: Any
    conditional: Conditional
    point: np.ndarray

    def evaluate_point(self, values: np.ndarray, point: np.ndarray) -> float:
        total = self.segments.write_point(values, point)
        return total + self.conditional.log_density(values, 0) if total > -np.inf else -np.inf

    def evaluate_at(self, values: np.ndarray, j: int, x: float) -> float:
        self.point[j] = x
        return self.evaluate_point(values, self.point)


def build_joint_line(
    graph: Graph, variables: Sequence[Variable], conditional: Conditional
) -> JointLine:
    """For variables with corrections, `conditional` must be that of their unconstrained values."""
    segments, size = [], 0
    for variable in variables:
        coordinate = build_coordinate(graph, variable, _ConstantDensity())
        segments.append(_PointSegment(coordinate, size, variable.size))
        size += variable.size
    combined = combine_objects(segments, "read_point", "write_point")
    return JointLine(combined, conditional, np.zeros(size))


def build_collapsed_line(
    state: State, parameters: Sequence[Variable], replaced: Collection[Variable], factor: Factor
) -> JointLine:
    """`factor` takes the place of the densities of `replaced`. Those of all other variables are in
    `conditional.prior`, which the caller must prepare."""
    corrected = [x for x in parameters if x.correction is not None]
    others = state.build_conditional(list(parameters), without=replaced, unconstrained=corrected)
    return build_joint_line(state.graph, parameters, Conditional(others, factor))  # type: ignore[arg-type]


def select_line_variables(graph: Graph, candidates: Iterable[Variable]) -> list[Variable]:
    """The continuous candidates, smallest first, with at most `MAX_COORDINATE_COUNT` entries."""
    mixtures, selected, size = set(list_mixtures(graph)), [], 0
    for x in sorted(candidates, key=lambda x: x.size):
        if not mixtures.isdisjoint([x, *graph.children[x]]) or x.observed is not None:
            continue
        if x.has_scalar_density and not (x.support.integer or x.distribution.has_point_mass):
            size += x.size
            selected += [x] * (size <= MAX_COORDINATE_COUNT)
    return selected
