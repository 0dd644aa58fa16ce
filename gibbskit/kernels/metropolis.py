"""Random-walk Metropolis: Metropolis, Rosenbluth, Rosenbluth, Teller and Teller (1953)."""

from typing import Any

import attrs
import numpy as np
from numpy.random import Generator

from gibbskit.kernels.slice import Slice
from gibbskit.state import State
from gibbskit.variables.graph import Graph

TARGET_ACCEPTANCE = 0.44  # In one dimension: Gelman, Roberts and Gilks (1996).


@attrs.frozen
class Metropolis(Slice):
    """Proposes a normal step for one entry at a time, on the log scale for positive ones.

    The step's sd starts at `width`, and warm-up tunes it.
    """

    width: float = attrs.field(default=1.0, kw_only=True)

    def check(self, graph: Graph) -> None:
        super().check(graph)
        if not 0 < self.width < np.inf:
            self.raise_unsupported(f"width must be positive, not {self.width}")

    def prepare(self, state: State, variable: Any) -> dict[str, Any]:
        workspace = super().prepare(state, variable)
        workspace["widths"][:] = self.width
        return workspace

    def step(self, state: State, rng: Generator) -> None:
        line, entries, widths = self.workspace.line, self.workspace.entries, self.workspace.widths
        line.conditional.prepare(state.values)
        for m in range(len(entries)):
            j = entries[m]
            x = line.get_coordinate(state.values, j, rng)
            level = line.evaluate_at(state.values, j, x) - rng.standard_exponential()
            is_accepted = line.evaluate_at(state.values, j, rng.normal(x, widths[j])) > level
            if not is_accepted:
                line.evaluate_at(state.values, j, x)
            if state.tuning:
                widths[j] *= np.exp(
                    2 * (is_accepted - TARGET_ACCEPTANCE) / np.sqrt(state.sweep + 1.0)
                )
