"""One exact draw of all the normal variables that share linear means (Rue 2001)."""

from typing import Any

import attrs
import numpy as np
from numpy.random import Generator

from gibbskit.gaussian.system import Block, get_system
from gibbskit.gaussian.transport import NoTransport, Transport
from gibbskit.gaussian.whitening import Whitening
from gibbskit.kernels.base import JointKernel
from gibbskit.state import State
from gibbskit.variables.graph import Graph
from gibbskit.variables.variable import Variable


@attrs.frozen
class NormalBlock(JointKernel):
    """`variables` are the members of `block`, and then hyperparameters that move with them."""

    block: Block = attrs.field(repr=False, eq=False, metadata={"compiled": False, "derived": True})

    @property
    def hyperparameters(self) -> tuple[Variable, ...]:
        return self.variables[len(self.block.members) :]

    def describe(self, graph: Graph) -> str:
        names = ", ".join(variable.name for variable in self.hyperparameters)
        suffix = names and f", which is integrated out to move {names}"
        return f"NormalBlock: conjugate, drawn together from one multivariate normal{suffix}"

    def prepare(self, state: State, *extra_terms: Any) -> dict[str, Any]:
        system: Any = get_system(state.graph, self.block, state.imputed)
        parameters = self.hyperparameters
        return {
            "whitening": Whitening.allocate(state, self.block, system, *extra_terms),
            "transport": Transport.allocate(state, self.block, parameters)
            if parameters
            else NoTransport(),
            "w": np.zeros(len(system.order)),
        }

    def step(self, state: State, rng: Generator) -> None:
        whitening, w = self.workspace.whitening, self.workspace.w
        whitening.set_reference(state.values)
        whitening.refresh(state.values)
        for j in range(len(w)):
            w[j] = rng.standard_normal()
        whitening.map_point(w)
        whitening.write_entries(state.values)
        self.workspace.transport.step(whitening, w, state, rng)
