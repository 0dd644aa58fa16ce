"""Slice sampling along fixed directions, each of which moves many entries at once."""

from typing import Any

import attrs
import numpy as np
from numpy.random import Generator

from gibbskit.compiler import PassedByReference
from gibbskit.kernels.base import JointKernel
from gibbskit.kernels.slice import take_slice_step
from gibbskit.state import Conditional, State
from gibbskit.variables.graph import Graph


@attrs.frozen(eq=False)
class DirectionLines(PassedByReference):
    """The lines through `origin`, one for each row of `directions`."""

    conditional: Conditional
    positions: np.ndarray
    directions: np.ndarray
    origin: np.ndarray

    def set_origin(self, values: np.ndarray) -> None:
        for m in range(len(self.positions)):
            self.origin[m] = values[self.positions[m]]

    def evaluate_at(self, values: np.ndarray, j: int, x: float) -> float:
        for m in range(len(self.positions)):
            values[self.positions[m]] = self.origin[m] + x * self.directions[j, m]
        return self.conditional.log_density(values, 0)


@attrs.frozen
class DirectionalSlice(JointKernel):
    """The first `n_coefficients` variables need no other kernel. The others also need their own."""

    n_coefficients: int
    directions: np.ndarray = attrs.field(repr=False, eq=False, metadata={"derived": True})

    def describe(self, graph: Graph) -> str:
        return "DirectionalSlice: along directions that the linear predictor leaves uncorrelated"

    def prepare(self, state: State) -> dict[str, Any]:
        positions = np.concatenate([state.graph.positions[x] for x in self.variables])
        conditional = state.build_conditional(list(self.variables))
        name = f"{self.variables[0].name} direction widths"
        return {
            "lines": DirectionLines(
                conditional, positions, self.directions, np.zeros(len(positions))
            ),
            "widths": state.memory(name, np.ones(len(self.directions))),
        }

    def step(self, state: State, rng: Generator) -> None:
        self.workspace.lines.conditional.prepare(state.values)
        self._slice_all_directions(state, rng)

    def _slice_all_directions(self, state: State, rng: Generator) -> None:
        for j in range(len(self.workspace.widths)):
            self.workspace.lines.set_origin(state.values)
            take_slice_step(self.workspace.lines, j, 0.0, self.workspace.widths, state, rng)
