"""Joint jumps of a discrete unknown and the parameters that it selects between: Green (2003).

In `rates[index]`, the unselected rate follows its prior, so the data can rule out any change of
`index` alone. Warm-up estimates each parameter's mean and sd under every value of the selector.
A proposal then changes the selector and keeps the standardised parameters. The estimates are fixed
after warm-up, so the posterior stays exact.
"""

from typing import Any

import attrs
import numpy as np
from numpy.random import Generator

from gibbskit.kernel_rule import KernelProposal, KernelRule, Phase
from gibbskit.kernels.base import JointKernel
from gibbskit.kernels.enumerate import compute_value_range
from gibbskit.kernels.joint_line import build_joint_line
from gibbskit.kernels.slice import take_slice_step
from gibbskit.mixtures.mixture import list_mixtures
from gibbskit.state import State
from gibbskit.variables.graph import Graph
from gibbskit.variables.variable import Variable

MAX_VALUE_COUNT, MAX_PARAMETER_COUNT = 10, 20
PILOT_ROUND_LENGTHS = 10, 20, 60


@attrs.frozen
class SelectorJump(JointKernel):
    """The first variable is the selector, and the others are its parameters."""

    def describe(self, graph: Graph) -> str:
        return f"SelectorJump: {self.variables[0].name} jumps with the parameters that it selects"

    def prepare(self, state: State) -> dict[str, Any]:
        graph, (selector, *parameters) = state.graph, self.variables
        conditional = state.build_conditional(
            list(self.variables), unconstrained=[x for x in parameters if x.correction is not None]
        )
        line = build_joint_line(graph, parameters, conditional)
        size = len(line.point)
        lows, counts = compute_value_range(selector)
        shape = int(counts[0]), size
        return {
            "line": line,
            "position": graph.spans[selector].start,
            "low": lows[0],
            "current": np.zeros(size),
            "widths": np.ones(size),
            "means": state.memory(f"{selector.name} jump means", np.zeros(shape)),
            "sds": state.memory(f"{selector.name} jump sds", np.zeros(shape)),
        }

    def step(self, state: State, rng: Generator) -> None:
        workspace, line, values = self.workspace, self.workspace.line, state.values
        line.conditional.prepare(values)
        line.segments.read_point(values, workspace.current, rng)
        old, count = int(values[workspace.position] - workspace.low), len(workspace.means)
        if state.tuning and state.sweep == state.clock[1] // 4:
            for k in range(count):
                self._estimate_moments(k, state, rng)
            values[workspace.position] = workspace.low + old
        new = (old + rng.integers(1, count)) % count
        level = line.evaluate_point(values, workspace.current) - rng.standard_exponential()
        for j in range(len(workspace.current)):
            if not (workspace.sds[old, j] > 0 and workspace.sds[new, j] > 0):
                return
            ratio = workspace.sds[new, j] / workspace.sds[old, j]
            line.point[j] = workspace.means[new, j] + ratio * (
                workspace.current[j] - workspace.means[old, j]
            )
            level -= np.log(ratio)
        values[workspace.position] = workspace.low + new
        if not level < line.evaluate_point(values, line.point) < np.inf:
            values[workspace.position] = workspace.low + old
            line.segments.write_point(values, workspace.current)

    def _estimate_moments(self, k: int, state: State, rng: Generator) -> None:
        """Run a pilot chain at the selector's value k. The sds stay 0 if it cannot start."""
        workspace, line = self.workspace, self.workspace.line
        means, sds, widths = workspace.means[k], workspace.sds[k], workspace.widths
        state.values[workspace.position] = workspace.low + k
        for j in range(len(means)):
            line.point[j], widths[j] = workspace.current[j], 1.0
        if not -np.inf < line.evaluate_point(state.values, line.point) < np.inf:
            return
        for length in PILOT_ROUND_LENGTHS:
            for i in range(length):
                for j in range(len(means)):
                    take_slice_step(line, j, line.point[j], widths, state, rng)
                    # Welford's update, in which `sds` holds the sum of squared deviations.
                    deviation = line.point[j] - means[j]
                    means[j] = means[j] + deviation / (i + 1) if i else line.point[j]
                    sds[j] = sds[j] + deviation * (line.point[j] - means[j]) if i else 0.0
            for j in range(len(means)):
                sds[j] = np.sqrt(sds[j] / length)
                widths[j] = 3 * sds[j] if sds[j] > 0 else widths[j]


class SelectorJumpRule(KernelRule):
    """Claims nothing, so it precedes the rules that claim the same variables."""

    priority = 79
    phase = Phase.AUXILIARY

    def propose_kernels(self, graph: Graph, variables: list[Variable]) -> list[KernelProposal]:
        mixtures = set(list_mixtures(graph))
        eligible = [
            x
            for x in variables
            if x.observed is None
            and x.has_scalar_density
            and mixtures.isdisjoint(graph.children[x])
        ]
        order: dict[Any, int] = {x: j for j, x in enumerate(eligible) if not x.support.integer}
        proposals = []
        for selector in eligible:
            if selector.size > 1 or not 2 <= compute_value_range(selector)[1][0] <= MAX_VALUE_COUNT:
                continue
            children = graph.children[selector]
            if any(len(child.parents) > 2 * MAX_PARAMETER_COUNT for child in children):
                continue  # Keeps planning linear for a long sum of indicators.
            parameters: set[Any] = {x for child in children for x in child.parents if x in order}
            if 0 < sum(x.size for x in parameters) <= MAX_PARAMETER_COUNT:
                kernel = SelectorJump((selector, *sorted(parameters, key=order.__getitem__)))
                proposals.append(KernelProposal(kernel, claims=[]))
        return proposals
