"""Selects `SpikeAndSlab` for each normal outcome whose mean has that structure."""

from gibbskit.kernel_rule import KernelProposal, KernelRule, Phase
from gibbskit.kernels.joint_line import select_line_variables
from gibbskit.kernels.spike_and_slab.kernel import SpikeAndSlab
from gibbskit.kernels.spike_and_slab.structure import Regression, find_regression
from gibbskit.kernels.tempering_rule import TemperingRule
from gibbskit.variables.continuous import Normal
from gibbskit.variables.graph import Graph
from gibbskit.variables.variable import Variable


class SpikeAndSlabRule(KernelRule):
    """It precedes `InterweaveRule` and `SelectorJumpRule`, whose moves it makes redundant."""

    priority = 82
    phase = Phase.JOINT

    def propose_kernels(self, graph: Graph, variables: list[Variable]) -> list[KernelProposal]:
        available, proposals = set(variables), []
        for outcome in graph.variables:
            is_normal = outcome.parents and getattr(outcome, "distribution", None)
            if is_normal and outcome.has_distribution(Normal):
                regression = find_regression(graph, outcome, available)
                proposals += [_propose_kernel(graph, regression, variables)] if regression else []
        # The claims would hide a small model from `TemperingRule`, and it can still have modes.
        claimed = {x for proposal in proposals for x in proposal.claims or ()}
        tempering = TemperingRule().propose_kernels(graph, variables) if proposals else []
        return proposals + [x for x in tempering if claimed & {*x.kernel.get_targets(graph)}]


def _propose_kernel(
    graph: Graph, regression: Regression, variables: list[Variable]
) -> KernelProposal:
    outcome, indicators, coefficients = regression[:3]
    parents = outcome.parents.union(*(x.parents for x in coefficients))
    parents -= outcome.arguments["mean"].unknowns
    parameters = select_line_variables(graph, [x for x in variables if x in parents])
    # An intercept may be correlated with unknowns in the offset, so later rules receive it too.
    claimed = set(regression.slabs if regression.offset.unknowns else (outcome, *coefficients))
    claims = [*indicators, *(x for x in coefficients if x in claimed)]
    claims += [x for x in parameters if not x.parents and claimed.issuperset(graph.children[x])]
    kernel = SpikeAndSlab((*indicators, *coefficients, *parameters), regression)
    return KernelProposal(kernel, claims=claims)
