"""Selects `MarginalSlice` for the hyperparameters of a conjugate vector."""

from gibbskit.hyperparameters import find_read_fields
from gibbskit.kernel_rule import KernelProposal, KernelRule, Phase
from gibbskit.kernels.joint_line import select_line_variables
from gibbskit.kernels.marginal_slice import MarginalSlice
from gibbskit.kernels.matching import describe_nonconjugacy, get_match, is_ordered
from gibbskit.mixtures.mixture import Mixture
from gibbskit.variables.continuous import Normal
from gibbskit.variables.graph import Graph
from gibbskit.variables.variable import Variable

MIN_ENTRY_COUNT = 12
"""With fewer entries the other kernels mix well enough, and the move would add compile time."""


class MarginalSliceRule(KernelRule):
    """Claims nothing, so it precedes the rules that claim the same variables."""

    priority = 77
    phase = Phase.AUXILIARY

    def propose_kernels(self, graph: Graph, variables: list[Variable]) -> list[KernelProposal]:
        order, proposals = {x: j for j, x in enumerate(variables)}, []
        for variable in variables:
            if variable.size < MIN_ENTRY_COUNT or not _is_integrable(graph, variable):
                continue
            in_likelihood = {x for child in graph.children[variable] for x in child.parents}
            candidates = [x for x in order.keys() & variable.parents if x not in in_likelihood]
            if parameters := select_line_variables(
                graph, sorted(candidates, key=order.__getitem__)
            ):
                proposals.append(KernelProposal(MarginalSlice((*parameters, variable)), claims=[]))
        return proposals


def _is_integrable(graph: Graph, variable: Variable) -> bool:
    """Whether the marginal likelihood of its parents is a sum of `log_evidence` over its rows."""
    if isinstance(variable, Mixture) or variable.observed is not None or not variable.parents:
        return False
    # `NormalBlock` and `Interweave` move the parents of normal effects.
    if variable.has_distribution(Normal) or variable.support.is_matrix or is_ordered(variable):
        return False
    if not graph.children[variable] or describe_nonconjugacy(graph, variable):
        return False
    match = get_match(graph, variable)
    names = find_read_fields(match.family, "statistics", "added", "merged") & match.fields.keys()
    return not any(match.fields[name].unknowns for name in names)
