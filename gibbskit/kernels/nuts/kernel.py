"""`NUTS`: a gradient-based update of a block of continuous variables."""

from typing import Any

import attrs
import numpy as np
from numpy.random import Generator

from gibbskit.compiler import PassedByReference
from gibbskit.gradients.centring import has_local_scales, has_random_location_or_scale
from gibbskit.gradients.coordinates import count_coordinates
from gibbskit.gradients.density import DensityTape, build_density_tape, list_factors
from gibbskit.gradients.lowering import NoGradientError
from gibbskit.kernel import DIVERGENCE_KEY
from gibbskit.kernels.base import JointKernel
from gibbskit.kernels.lines import _find_constant_sums
from gibbskit.kernels.mode_jump import ModeJump
from gibbskit.kernels.nuts.adaptation import LOG_STEP, MIN_WARMUP, Adaptation
from gibbskit.kernels.nuts.structure import list_multimodal_coordinates
from gibbskit.kernels.nuts.trajectory import MAX_DEPTH, Trajectory
from gibbskit.kernels.slice import take_slice_step
from gibbskit.mixtures.mixture import Mixture
from gibbskit.numerics.linalg import copy_vector
from gibbskit.state import State
from gibbskit.variables.graph import Graph
from gibbskit.variables.variable import Variable

EARLY_DEPTH = 6
"""Longer trajectories are wasted while the metric is poor."""
MAX_SLICE_COUNT = 32
INITIAL_SLICE_SWEEPS = 4
"""A slice step leaves a start of huge curvature at once, where a trajectory can barely move."""


@attrs.frozen(eq=False)
class _TapeLine(PassedByReference):
    """Path j changes coordinate j of `x`, and leaves the state's values as they are."""

    tape: DensityTape
    x: np.ndarray

    def get_coordinate(self, values: np.ndarray, j: int, rng: Generator) -> float:
        return self.x[j]

    def evaluate_at(self, values: np.ndarray, j: int, x: float) -> float:
        self.x[j] = x
        return self.tape.evaluate_value(self.x)


@attrs.frozen(init=False)
class NUTS(JointKernel):
    """Moves continuous `variables` together, along the gradient of their joint conditional.

    Warm-up adapts the step size, the mass matrix and the centring of hierarchical effects. Slice
    steps are added if trajectories then still fail, or if there is no warm-up.
    """

    def __init__(self, *variables: Variable | str) -> None:
        if not variables:
            raise TypeError("NUTS needs at least one variable.")
        for variable in variables:
            if not isinstance(variable, Variable | str):
                raise TypeError(f"NUTS takes one variable or name per argument, not {variable!r}.")
        self.__attrs_init__(variables)  # type: ignore[attr-defined, arg-type]

    def get_targets(self, graph: Graph) -> list[Variable]:
        return list(dict.fromkeys(super().get_targets(graph)))

    def check(self, graph: Graph) -> None:
        for variable in self.get_targets(graph):
            if reason := describe_unsupported(graph, variable):
                raise ValueError(f"NUTS cannot update {variable.name!r}: {reason}.")

    def prepare(self, state: State) -> dict[str, Any]:
        variables = self.get_targets(state.graph)
        for variable in variables:
            is_probed = variable.event_shape and variable.support.rule is None
            if is_probed and _find_constant_sums(state, variable) is not None:
                raise ValueError(f"NUTS cannot update {variable.name!r}: its sum is constant.")
        uncentred = list(filter(has_random_location_or_scale, variables))
        tape = build_density_tape(state, variables, uncentred=uncentred)
        size, name = len(tape.point), f"{variables[0].name} NUTS"
        is_local = np.repeat(
            list(map(has_local_scales, variables)), list(map(count_coordinates, variables))
        )
        adaptation = Adaptation.allocate(state, name, tape, is_local)
        if DIVERGENCE_KEY not in state.arrays:
            state.memory(DIVERGENCE_KEY, 0)
        return {
            "tape": tape,
            "line": _TapeLine(tape, np.zeros(size)),
            "gradient": np.zeros(size),
            "adaptation": adaptation,
            "trajectory": Trajectory.allocate(tape, adaptation.metric),
            "last_divergence": state.arrays[DIVERGENCE_KEY],
            "slice_widths": state.memory(f"{name} slice widths", np.ones(size)),
            "scanned": (scanned := list_multimodal_coordinates(state.graph, variables)),
            "jump": ModeJump.allocate(state, name, int(scanned.max(initial=0)) + 1),
        }

    def step(self, state: State, rng: Generator) -> None:
        workspace, warmup = self.workspace, state.clock[1]
        tape, adaptation, line = workspace.tape, workspace.adaptation, workspace.line
        x, gradient, is_adapted = line.x, workspace.gradient, warmup >= MIN_WARMUP
        copy_vector(adaptation.centring_weights, tape.centring_weights)
        tape.prepare(state.values)
        copy_vector(tape.start, x)
        for m in range(len(workspace.scanned)):
            j = workspace.scanned[m]
            workspace.jump.step(line, j, 2 * adaptation.metric.scales[j], state, rng)
        needs_slice_steps = (
            not is_adapted or state.sweep < INITIAL_SLICE_SWEEPS or adaptation.needs_slice_steps()
        )
        needs_slice_steps = needs_slice_steps and abs(tape.evaluate_value(x)) < np.inf
        for m in range(min(len(x), MAX_SLICE_COUNT) if needs_slice_steps else 0):
            j = (state.sweep * MAX_SLICE_COUNT + m) % len(x)
            take_slice_step(line, j, x[j], workspace.slice_widths, state, rng)
        log_density = tape.evaluate(x, gradient)
        if not abs(log_density) < np.inf:
            # At the edge of float64, the map to coordinates can round a valid state to an invalid
            # one. Other kernels may still leave it, so it is reported and does not end the run.
            workspace.last_divergence[0] = 0 if state.tuning else state.sweep + 1
            return
        if is_adapted and state.sweep == 0:
            adaptation.initialize_scales(gradient)
        step_size = np.exp(adaptation.tuning[LOG_STEP] if is_adapted else -5 * rng.random())
        max_depth = MAX_DEPTH if is_adapted and state.sweep > warmup // 4 else EARLY_DEPTH
        acceptance, step_count, has_diverged = workspace.trajectory.move(
            x, gradient, log_density, step_size, max_depth, rng
        )
        tape.write_point(x, state.values)
        if is_adapted and state.tuning:
            adaptation.update_step_size(acceptance, step_count, has_diverged, state)
            adaptation.record_draw(x, gradient, tape, state.sweep, rng)
        elif is_adapted and has_diverged:  # A random step size is expected to diverge.
            workspace.last_divergence[0] = state.sweep + 1


def describe_unsupported(graph: Graph, variable: Variable) -> str:
    """Why `NUTS` cannot update `variable`; empty if it can."""
    for factor in list_factors(graph, [variable]):
        if isinstance(factor, Mixture):
            return f"the density of {factor.title} has no gradient"
    try:
        return "" if variable.unknowns and count_coordinates(variable) else "it has no free entry"
    except NoGradientError as error:
        return str(error)
