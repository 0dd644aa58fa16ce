"""Elliptical slice sampling (Murray, Adams and MacKay 2010) around a fitted normal.

The conditional is that normal times a remainder, so the move is exact for any fitted normal
(Nishihara, Murray and Adams 2014). A good fit moves all coefficients in a pass or two over the
rows, whereas slice steps take six passes for each. Warm-up selects one of the two methods.
"""

from typing import Any

import attrs
import numpy as np
from numpy.random import Generator

from gibbskit.kernels.directional import DirectionalSlice
from gibbskit.kernels.laplace import Laplace
from gibbskit.numerics.linalg import add_scaled, copy_vector, dot, fill_zeros
from gibbskit.state import State
from gibbskit.variables.graph import Graph

FIRST_FIT_SWEEP = 16  # Warm-up fits the normal in this sweep, and again at each doubling.
MOVES_PER_SWEEP = 2
# A move's distance is 1 - cos(angle), whose mean is 1 for independent draws.
MIN_MEAN_DISTANCE = 0.6
# If it is sufficient, slice steps still cover the tails, at this interval for each coefficient.
SLICE_UPDATE_INTERVAL = 3


@attrs.frozen
class EllipticalSlice(DirectionalSlice):
    """Its `directions` are a basis."""

    def describe(self, graph: Graph) -> str:
        return (
            "EllipticalSlice: around a normal fitted in warm-up, or along uncorrelated directions"
        )

    def prepare(self, state: State) -> dict[str, Any]:
        workspace, size, members = super().prepare(state), len(self.directions), set(self.variables)
        linked = members.union(*(state.graph.children[member] for member in members))
        name = self.variables[0].name
        fitted = {
            key: state.memory(f"{name} ellipse {key}", np.zeros((size,) * rank))
            for key, rank in {"anchor": 1, "centre": 1, "axes": 2, "duals": 2}.items()
        }
        return workspace | {
            "normal": Laplace(
                workspace["lines"].conditional, workspace["lines"].positions, **fitted
            ),
            "duals": np.linalg.inv(self.directions.T),
            "has_other_unknowns": any(x.parents - members or x.unknowns - members for x in linked),
            "mean_distance": state.memory(f"{name} ellipse reach", 0.0),
            "scratch": np.zeros((2, size)),
        }

    def step(self, state: State, rng: Generator) -> None:
        workspace, values, sweep = self.workspace, state.values, state.sweep
        lines, is_fit_sufficient = workspace.lines, workspace.mean_distance[0] > MIN_MEAN_DISTANCE
        lines.conditional.prepare(values)
        if not is_fit_sufficient or sweep % (SLICE_UPDATE_INTERVAL * len(workspace.widths)) == 0:
            self._slice_all_directions(state, rng)
        if not is_fit_sufficient and not (state.tuning and sweep >= FIRST_FIT_SWEEP):
            return
        lines.set_origin(values)
        if state.tuning and sweep & (sweep - 1) == 0:
            self._fit_normal(values)
        elif workspace.has_other_unknowns:
            workspace.normal.recentre(values)
        density = lines.evaluate_at(values, 0, 0.0)
        for _ in range(MOVES_PER_SWEEP):
            density, angle = self._move_on_ellipse(values, density, rng)
            if state.tuning:
                # The averaging window grows, so that good recent moves cannot hide poor ones.
                workspace.mean_distance[0] += (
                    (1 - np.cos(angle) - workspace.mean_distance[0]) * 1.5 / sweep
                )

    def _fit_normal(self, values: np.ndarray) -> None:
        workspace, sds = self.workspace, self.workspace.scratch[0]
        for j in range(len(sds)):
            sds[j] = workspace.widths[j] / 4  # For a normal, slice widths converge to 4 sds.
        copy_vector(workspace.lines.origin, workspace.normal.anchor)
        for _ in range(2):
            workspace.normal.fit(values, workspace.lines.directions, workspace.duals, sds)

    def _move_on_ellipse(
        self, values: np.ndarray, density: float, rng: Generator
    ) -> tuple[float, float]:
        """Move from a point of log `density`. Return the new log density and the angle moved."""
        normal, x = self.workspace.normal, self.workspace.lines.origin
        offset, auxiliary = self.workspace.scratch[0], self.workspace.scratch[1]
        self.workspace.lines.set_origin(values)
        copy_vector(x, offset)
        add_scaled(offset, normal.centre, -1.0)
        fill_zeros(auxiliary)
        norm_difference = cross_term = 0.0
        for i in range(len(x)):
            z, noise = dot(normal.duals[i], offset), rng.standard_normal()
            add_scaled(auxiliary, normal.axes[i], noise)
            norm_difference, cross_term = (
                norm_difference + (noise * noise - z * z),
                cross_term + 2 * noise * z,
            )
        if not abs(norm_difference + cross_term + dot(auxiliary, auxiliary)) < np.inf:
            return density, 0.0

        level = density - rng.standard_exponential()
        high = angle = 2 * np.pi * rng.random()
        low = high - 2 * np.pi
        while True:
            sine, cosine = np.sin(angle), np.cos(angle)
            log_density = normal.evaluate_at(values, x, cosine - 1, offset, sine, auxiliary)
            # Subtract the change in the fitted normal's log density.
            if log_density + sine * (sine * norm_difference + cosine * cross_term) / 2 >= level:
                return log_density, angle
            low, high = (angle, high) if angle < 0 else (low, angle)
            angle = low + (high - low) * rng.random()
