"""Slice sampling with stepping out: Neal (2003)."""

from typing import Any

import attrs
import numpy as np
from numpy.random import Generator

from gibbskit.kernel_rule import KernelProposal, KernelRule
from gibbskit.kernels.base import BuiltinKernel
from gibbskit.kernels.lines import Line, build_line, list_paths
from gibbskit.kernels.matching import describe_nonconjugacy
from gibbskit.kernels.mode_jump import ModeJump
from gibbskit.state import State
from gibbskit.variables.graph import Graph
from gibbskit.variables.variable import Variable

MAX_STEP_COUNT = 100


def take_slice_step(
    line: Line, j: int, x: float, widths: np.ndarray, state: State, rng: Generator
) -> None:
    """One slice-sampling update from coordinate `x` of path `j`. Warm-up tunes `widths[j]`."""
    values, width = state.values, widths[j]
    level = line.evaluate_at(values, j, x) - rng.standard_exponential()
    if not -np.inf < level < np.inf:
        raise FloatingPointError("The density at the current value is zero or not finite.")
    low = x - width * rng.random()
    high, left_step_count = low + width, int(MAX_STEP_COUNT * rng.random())
    for _ in range(left_step_count):
        if not line.evaluate_at(values, j, low) >= level:
            break
        low -= width
    for _ in range(MAX_STEP_COUNT - 1 - left_step_count):
        if not line.evaluate_at(values, j, high) >= level:
            break
        high += width
    while True:
        proposal = low + (high - low) * rng.random()
        if line.evaluate_at(values, j, proposal) >= level:
            break
        low, high = (proposal, high) if proposal < x else (low, proposal)
    if state.tuning:
        widths[j] += (3.5 * abs(proposal - x) - width) / np.sqrt(state.sweep + 2.0)


@attrs.frozen
class Slice(BuiltinKernel):
    """Updates one entry at a time, positive ones on the log scale.

    Warm-up tunes the step, and searches for separate modes to jump between.
    """

    def prepare(self, state: State, variable: Any) -> dict[str, Any]:
        return {
            "line": build_line(state, variable),
            "entries": list_paths(variable),
            "widths": state.memory(f"{variable.name} slice widths", np.ones(variable.size)),
            "jump": ModeJump.allocate(state, variable.name, variable.size),
        }

    def step(self, state: State, rng: Generator) -> None:
        line, entries, widths = self.workspace.line, self.workspace.entries, self.workspace.widths
        line.conditional.prepare(state.values)
        for m in range(len(entries)):
            j = entries[m]
            take_slice_step(line, j, line.get_coordinate(state.values, j, rng), widths, state, rng)
            self.workspace.jump.step(line, j, widths[j], state, rng)


class SliceRule(KernelRule):
    """The fallback: claims every remaining variable."""

    priority = 10

    def propose_kernels(self, graph: Graph, variables: list[Variable]) -> list[KernelProposal]:
        return [KernelProposal(Slice(x), reason=describe_nonconjugacy(graph, x)) for x in variables]
