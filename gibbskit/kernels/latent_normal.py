"""Hamiltonian Monte Carlo for normal variables under other likelihoods.

In the whitened coordinates of a normal approximation, the dynamics of the normal part are an exact
rotation, and only the remainder needs steps (Shahbaba, Lan, Johnson and Neal 2014). A quarter turn
gives a nearly independent draw, often in one or two gradients.
"""

from typing import Any

import attrs
import numpy as np
from numpy.random import Generator

from gibbskit.compiler import PassedByReference
from gibbskit.gaussian.approximation import Approximation
from gibbskit.gaussian.system import get_system
from gibbskit.gaussian.transport import find_window_end
from gibbskit.gaussian.whitening import Whitening
from gibbskit.gradients.density import build_density_tape
from gibbskit.gradients.tape import Tape
from gibbskit.kernels.normal_block import NormalBlock
from gibbskit.kernels.slice import take_slice_step
from gibbskit.numerics.linalg import add_scaled, copy_vector, dot
from gibbskit.state import State
from gibbskit.variables.graph import Graph

QUARTER_TURN, TARGET_ACCEPTANCE, MAX_STEP_COUNT = np.pi / 2, 0.8, 48
MAX_TURN = 1.8  # Slightly past a quarter turn, which offsets the correlation from rejections.
MAX_NEWTON_STEPS, LAST_RESTART_SWEEP, SAMPLES_PER_FIT = 100, 8, 24
MAX_SLICED_COORDINATES = 200
# A coordinate whose log density is this far from a standard normal's gets slice steps instead.
MAX_CURVATURE_ERROR, MAX_SKEW = 1.0, 0.3


@attrs.frozen(eq=False)
class _WhitenedDensity(PassedByReference):
    whitening: Whitening
    tape: Tape
    w: np.ndarray
    gradient: np.ndarray

    def evaluate(self) -> float:
        return self.whitening.map_point(self.w) + self.tape.evaluate_value(self.whitening.entries)

    def evaluate_at(self, values: np.ndarray, j: int, x: float) -> float:
        self.w[j] = x
        return self.evaluate()

    def evaluate_scaled(self, point: np.ndarray, scale: float) -> float:
        for j in range(len(point)):
            self.w[j] = scale * point[j]
        return self.evaluate()

    def search_line(self, point: np.ndarray, log_density: float) -> float:
        """Move from `point`, which has this `log_density`, toward or past 0. Return the new one."""
        length, best = 1.0, self.evaluate_scaled(point, 0.0)
        while length > 1e-12 and not best >= log_density:
            length /= 4
            best = self.evaluate_scaled(point, 1 - length)
        while length >= 1:
            further = self.evaluate_scaled(point, 1 - 2 * length)
            if not further > best:
                break
            length, best = 2 * length, further
        return self.evaluate_scaled(point, 1 - length)

    def evaluate_force(self, force: np.ndarray) -> float:
        """Return the log density. `force` is the gradient of its ratio to a standard normal."""
        total = self.whitening.map_point(self.w)
        total += self.tape.evaluate(self.whitening.entries, self.gradient)
        self.whitening.whiten_gradient(self.gradient, force)
        add_scaled(force, self.w, 1.0)
        self.whitening.project(force)
        return total


@attrs.frozen
class LatentNormal(NormalBlock):
    def describe(self, graph: Graph) -> str:
        names = ", ".join(variable.name for variable in self.hyperparameters)
        suffix = names and f", which follows each move of {names}"
        return f"LatentNormal: Hamiltonian steps around one multivariate normal{suffix}"

    def prepare(self, state: State, *extra_terms: Any) -> dict[str, Any]:
        block, name = self.block, self.variables[0].name
        system: Any = get_system(state.graph, block, state.imputed)
        approximation = Approximation.allocate(state, block, system)
        workspace, size = super().prepare(state, approximation), len(system.order)
        tape = build_density_tape(state, block.members, unconstrained=False)
        # Only a fixed prior can be so vague that a separated coefficient is far from normal.
        is_fixed = [
            np.full(len(x.free), not x.parents and not x.event_shape) for x in block.members
        ]
        candidates = np.flatnonzero(np.concatenate(is_fixed)[system.order])
        return workspace | {
            "approximation": approximation,
            "density": _WhitenedDensity(
                workspace["whitening"], tape, workspace["w"], np.zeros(size)
            ),
            "candidates": candidates[:MAX_SLICED_COORDINATES],
            "widths": state.memory(f"{name} whitened slice widths", np.zeros(size)),
            "angle": state.memory(f"{name} step angle", QUARTER_TURN / 2),
            "vectors": np.zeros((3, size)),
        }

    def step(self, state: State, rng: Generator) -> None:
        workspace, values, sweep = self.workspace, state.values, state.sweep
        whitening, density, w = workspace.whitening, workspace.density, workspace.w
        density.tape.prepare(values)
        if sweep == 0 or (
            state.tuning and sweep <= LAST_RESTART_SWEEP and sweep & (sweep - 1) == 0
        ):
            self._restart_at_mode(values, rng)
        whitening.set_reference(values)
        window_end = find_window_end(state)
        if window_end > 0 and (window_end - sweep) % (1 + window_end // (2 * SAMPLES_PER_FIT)) == 0:
            workspace.approximation.add_sample(values, whitening.reference_z, rng)
        if sweep == window_end:
            workspace.approximation.fit()
        whitening.refresh(values)
        whitening.locate_reference(w, rng)
        if sweep == 0 or sweep == window_end:
            self._select_sliced_coordinates(values)
        acceptance = self._follow_trajectory(rng)
        if state.tuning:
            change = (acceptance - TARGET_ACCEPTANCE) / np.sqrt(1 + sweep / 4)
            workspace.angle[0] = np.minimum(workspace.angle[0] * np.exp(change), 2.0)
        for k in range(len(workspace.candidates)):
            j = workspace.candidates[k]
            if workspace.widths[j] > 0:
                take_slice_step(density, j, w[j], workspace.widths, state, rng)
        whitening.write_entries(values)
        workspace.transport.step(whitening, w, state, rng)

    def _follow_trajectory(self, rng: Generator) -> float:
        """Update `w` and the whitening's entries. Return the probability of acceptance."""
        workspace, density, w = self.workspace, self.workspace.density, self.workspace.w
        start, momentum, force = workspace.vectors[0], workspace.vectors[1], workspace.vectors[2]
        angle = workspace.angle[0] * (0.8 + 0.4 * rng.random())
        step_count = min(int(QUARTER_TURN / angle) + 1, MAX_STEP_COUNT)
        angle = np.minimum(angle, MAX_TURN / step_count)
        # Rare short steps free a chain from a steep tail.
        angle *= 1.0 if rng.random() < 0.97 else np.exp(-2 * rng.standard_exponential())
        cosine, sine = np.cos(angle), np.sin(angle)
        copy_vector(w, start)
        for j in range(len(w)):
            momentum[j] = 0.0 if workspace.widths[j] > 0 else rng.standard_normal()
        log_density = density.evaluate_force(force)
        log_ratio = dot(momentum, momentum) / 2 - log_density
        for k in range(step_count + 1):
            kick = angle if 0 < k < step_count else angle / 2
            for j in range(len(w)):
                if not workspace.widths[j] > 0:
                    p = momentum[j] + kick * force[j]
                    momentum[j] = cosine * p - sine * w[j] if k < step_count else p
                    w[j] = cosine * w[j] + sine * p if k < step_count else w[j]
            if k < step_count:
                log_density = density.evaluate_force(force)
            if not abs(log_density) < np.inf:
                break
        log_ratio += log_density - dot(momentum, momentum) / 2
        if not -rng.standard_exponential() < log_ratio < np.inf:
            copy_vector(start, w)
            workspace.whitening.map_point(w)
        return np.exp(np.minimum(log_ratio, 0.0)) if abs(log_ratio) < np.inf else 0.0

    def _restart_at_mode(self, values: np.ndarray, rng: Generator) -> None:
        """Take Newton steps with a line search, and then draw from the fitted normal."""
        workspace, whitening, density = (
            self.workspace,
            self.workspace.whitening,
            self.workspace.density,
        )
        point, log_density = workspace.vectors[0], 0.0
        for _ in range(MAX_NEWTON_STEPS):
            whitening.set_reference(values)
            workspace.approximation.discard_samples()
            workspace.approximation.add_sample(values, whitening.reference_z, rng)
            workspace.approximation.fit()
            whitening.refresh(values)
            for j in range(len(point)):
                point[j] = -whitening.centre[j]
            whitening.project(point)
            previous = density.tape.evaluate_value(whitening.reference)
            log_density = density.search_line(point, previous)
            if not log_density >= previous:
                return
            whitening.write_entries(values)
            if log_density - previous < 0.5:
                break
        for j in range(len(point)):
            point[j] = rng.standard_normal()
        for halving_count in range(12):
            if density.evaluate_scaled(point, 0.5**halving_count) > log_density - len(point) - 10:
                whitening.write_entries(values)
                return

    def _select_sliced_coordinates(self, values: np.ndarray) -> None:
        workspace, density = self.workspace, self.workspace.density
        for k in range(len(workspace.candidates)):
            j = workspace.candidates[k]
            x, width = workspace.w[j], workspace.widths[j]
            far, near = density.evaluate_at(values, j, 2.0), density.evaluate_at(values, j, 1.0)
            far_left, left = (
                density.evaluate_at(values, j, -2.0),
                density.evaluate_at(values, j, -1.0),
            )
            curvature_error = (2 * density.evaluate_at(values, j, 0.0) - far - far_left) / 4 - 1
            third_derivative = (far - far_left) / 2 - (near - left)
            is_normal = (
                abs(curvature_error) < MAX_CURVATURE_ERROR and abs(third_derivative) < MAX_SKEW
            )
            workspace.widths[j] = 0.0 if is_normal else width if width > 0 else 2.0
            workspace.w[j] = x
