"""Base classes of the built-in kernels and rules.

A kernel is constructed from a variable and settings. `bind` gives each chain a copy whose
`workspace` contains the arrays and formulas that `step` needs.
"""

import functools
from typing import Any, NoReturn, Self

import attrs

from gibbskit.compiler import PassedByReference, generate_object, replace_fields
from gibbskit.kernel import Kernel
from gibbskit.kernel_rule import KernelProposal, KernelRule, Phase
from gibbskit.mixtures.clusters import Clusters
from gibbskit.mixtures.mixture import Mixture, list_mixtures
from gibbskit.state import State
from gibbskit.variables.graph import Graph
from gibbskit.variables.variable import Variable


@attrs.frozen
class BuiltinKernel(Kernel):
    variable: Variable | str = attrs.field(metadata={"compiled": False})
    workspace: Any = attrs.field(default=None, init=False, repr=False, eq=False)

    def raise_unsupported(self, reason: str) -> NoReturn:
        name = getattr(self.variable, "name", self.variable)
        raise ValueError(f"{type(self).__name__} cannot update {name!r}: {reason}.")

    def check(self, graph: Graph) -> None:
        if not graph.get_variable(self.variable).unknowns:
            self.raise_unsupported("it is observed")

    def bind(self, state: State) -> Self:
        workspace = self.prepare(state, state.graph.get_variable(self.variable))
        return replace_fields(self, workspace=create_bundle(**workspace))

    def prepare(self, state: State, variable: Any) -> dict[str, Any]:
        """The contents of `workspace`."""
        raise NotImplementedError


@attrs.frozen
class PartitionKernel(BuiltinKernel):
    """Moves a mixture's rows among its clusters, which `workspace.clusters` holds."""

    def check(self, graph: Graph) -> None:
        if not isinstance(graph.get_variable(self.variable), Mixture):
            self.raise_unsupported("it is not a Mixture")

    def prepare(self, state: State, variable: Any) -> dict[str, Any]:
        clusters = state.get_clusters(variable)
        return {"clusters": clusters, **self.allocate_scratch(clusters, state)}

    def allocate_scratch(self, clusters: Clusters, state: State) -> dict[str, Any]:
        """Arrays for `step`, whose contents need not persist between calls."""
        raise NotImplementedError


@functools.singledispatch
def adapt_kernel(mixture: Mixture, kernel: Kernel) -> Kernel:
    """The kernel that runs when `kernel` is to update the partition. Back ends register theirs."""
    return kernel


@attrs.frozen
class JointKernel(Kernel):
    """Updates several variables at once. Only the built-in rules create these."""

    variables: tuple[Variable, ...] = attrs.field(metadata={"compiled": False})
    workspace: Any = attrs.field(default=None, init=False, repr=False, eq=False)

    def bind(self, state: State) -> Self:
        return replace_fields(self, workspace=create_bundle(**self.prepare(state)))

    def prepare(self, state: State) -> dict[str, Any]:
        """The contents of `workspace`."""
        raise NotImplementedError


class PartitionRule(KernelRule):
    """Selects a kernel for each mixture's partition."""

    phase = Phase.PARTITION

    def propose_kernels(self, graph: Graph, variables: list[Variable]) -> list[KernelProposal]:
        candidates = set(variables)
        proposals = (self.propose_kernel(x) for x in list_mixtures(graph) if x in candidates)
        return [proposal for proposal in proposals if proposal is not None]

    def propose_kernel(self, mixture: Mixture) -> KernelProposal | None:
        raise NotImplementedError


def create_bundle(**fields: Any) -> PassedByReference:
    return generate_object("", fields, {})
