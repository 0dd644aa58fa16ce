"""Selects `NUTS` for groups of continuous variables that the model couples."""

from typing import Any

from gibbskit.kernel_rule import KernelProposal, KernelRule, Phase
from gibbskit.kernels.matching import describe_nonconjugacy
from gibbskit.kernels.nuts.kernel import NUTS, describe_unsupported
from gibbskit.kernels.nuts.structure import count_row_entries, find_discontinuous
from gibbskit.variables.continuous import LogNormal
from gibbskit.variables.graph import Graph, group_by_links
from gibbskit.variables.multivariate import MultivariateNormal, MultivariateStudentT
from gibbskit.variables.variable import Variable

MIN_ENTRY_COUNT, MIN_ROW_ENTRY_COUNT = 4, 3
MAX_CONJUGATE_SIZE = MAX_RIDGE_SIZE = 64
MIN_RIDGE_ROW_COUNT = 30


class NUTSRule(KernelRule):
    """It precedes `ConjugateRule` so that a block can include small conjugate variables, which are
    often correlated with the others. It does not claim those."""

    priority = 51
    phase = Phase.JOINT

    def propose_kernels(self, graph: Graph, variables: list[Variable]) -> list[KernelProposal]:
        candidates = [x for x in variables if _is_suitable(graph, x)]
        if sum(x.size for x in candidates) < MIN_ROW_ENTRY_COUNT:
            return []
        nonconjugate = {x for x in candidates if describe_nonconjugacy(graph, x)}
        max_size = max(MAX_CONJUGATE_SIZE, sum(x.size for x in nonconjugate))
        candidates = [x for x in candidates if x in nonconjugate or x.size <= max_size]
        proposals = []
        for group in group_by_links({x: [x, *graph.children[x]] for x in candidates}):
            claims = [x for x in group if x in nonconjugate]
            if claims and (reason := _describe_coupling(graph, group, claims)):
                proposals.append(KernelProposal(NUTS(*group), reason=reason, claims=claims))
        return proposals


def _is_suitable(graph: Graph, variable: Variable) -> bool:
    """Whether one step size can serve the conditional of `variable` throughout a run."""
    if variable.observed is not None or describe_unsupported(graph, variable):
        return False
    # A tiny shape gives the logarithm a tail that is far longer than its mode is wide.
    if variable.correction is not None and not isinstance(variable, LogNormal):
        return False
    # Another vector without a transform may have a constraint that its support does not state.
    is_free = variable.has_distribution(MultivariateNormal, MultivariateStudentT)
    if variable.support.is_vector and variable.support.rule is None and not is_free:
        return False
    return not any(
        variable in graph.get_or_build(("irregular", x), lambda x=x: _find_irregular(x))  # type: ignore[misc]
        for x in (variable, *graph.children[variable])
    )


def _find_irregular(factor: Variable) -> set[Any]:
    """A discrete parent can switch an entry between the scales of its prior and its posterior."""
    parents: Any = factor.parents
    if any(parent.support.integer for parent in parents):
        return {factor, *parents}
    return find_discontinuous(factor)


def _describe_coupling(graph: Graph, group: list[Variable], claims: list[Variable]) -> str:
    """Why joint moves should beat moves of one entry; empty if they should not."""
    members = set(group)
    children = dict.fromkeys(x for variable in claims for x in graph.children[variable])
    # A curve of three parameters is worth a block whether or not its noise can join that.
    others: Any = set().union(*(child.parents for child in children)) - members
    conjugate = [x for x in others if not describe_nonconjugacy(graph, x)]
    if sum(x.size for x in (*group, *conjugate)) < MIN_ENTRY_COUNT:
        return ""
    for variable in claims:
        if variable.event_size >= MIN_ENTRY_COUNT and not variable.support.is_simplex:
            return f"not conjugate, and the prior of {variable.name!r} couples its entries"
    for child in children:
        count = count_row_entries(graph, child, members)
        # Many rows can pin a pair, such as a Weibull's shape and a group's rate, to a narrow ridge.
        is_ridge = (
            child.is_observed
            and child.row_count >= MIN_RIDGE_ROW_COUNT
            and sum(x.size for x in group) <= MAX_RIDGE_SIZE
            and count_row_entries(graph, child, set(claims)) > 1
        )
        if is_ridge or count >= MIN_ROW_ENTRY_COUNT:
            return f"not conjugate, and a row of {child.name!r} couples {count} entries"
    return ""
