"""Selects `Tempering` for small connected models whose structure can separate modes."""

from collections.abc import Sequence

import numpy as np

from gibbskit.expressions.expression import Expression, list_nodes
from gibbskit.expressions.logarithms import compute_bounds
from gibbskit.expressions.operations import PREDICATES
from gibbskit.kernel_rule import KernelProposal, KernelRule, Phase
from gibbskit.kernels.matching import describe_nonconjugacy
from gibbskit.kernels.tempering import MAX_REPLICA_COUNT, Tempering
from gibbskit.mixtures.mixture import Mixture
from gibbskit.variables.graph import Graph, group_by_links
from gibbskit.variables.observations import get_pooled_observations
from gibbskit.variables.variable import Variable

MAX_ENTRY_COUNT = 32
TERMS_PER_SWEEP = 400
"""The budget of a sweep, in density terms that a slice step reads. It evaluates each 7 times."""
MAX_SWEEPS_PER_SCAN = 8
MAX_SPIKE_SHAPE, SPIKE_CALL_COUNT = 0.1, 4
"""A spike leaves little prior mass for other modes, so replicas need more scans to find them."""

_ALWAYS_SEPARATING = {*PREDICATES, np.maximum, np.minimum, np.sin, np.cos}


class TemperingRule(KernelRule):
    """Claims nothing, so it precedes the rules that claim the same variables."""

    priority = 78
    phase = Phase.AUXILIARY

    def propose_kernels(self, graph: Graph, variables: list[Variable]) -> list[KernelProposal]:
        proposals, unclaimed = [], set(variables)
        for component in list_components(graph):
            if unclaimed.issuperset(x for x in component if x.unknowns) and (
                reason := describe_mode_separation(graph, component)
            ):
                kernel = Tempering(
                    tuple(x for x in component if x.observed is None),
                    calls_per_replica=count_terms(graph, component) / TERMS_PER_SWEEP,
                    calls_per_sweep=SPIKE_CALL_COUNT if any(map(has_spike, component)) else 1,
                )
                proposals.append(KernelProposal(kernel, reason=reason, claims=[]))
        return proposals


def list_components(graph: Graph) -> list[list[Variable]]:
    """The sets of variables that unknowns connect, each ordered parents first."""
    return group_by_links({x: [x, *x.parents] for x in graph.variables})


def describe_mode_separation(graph: Graph, component: Sequence[Variable]) -> str:
    """What can separate the modes of `component`; empty if nothing, or if it cannot be tempered."""
    unobserved = [x for x in component if x.observed is None]
    parents = [x for x in unobserved if graph.children[x]]
    if (
        sum(x.size for x in unobserved) > MAX_ENTRY_COUNT
        or len(unobserved) == len(component)
        or any(isinstance(x, Mixture) for x in component)
        or not (reason := _describe_structure(component, parents))
        or not all(map(_has_line, unobserved))
        or not all(map(_has_prior_sampler, unobserved))
        or any(_has_explicit_missing_rows(graph, x) for x in component)
        or count_terms(graph, component) * MAX_REPLICA_COUNT > TERMS_PER_SWEEP * MAX_SWEEPS_PER_SCAN
        or (len(unobserved) == 1 and not describe_nonconjugacy(graph, unobserved[0]))
    ):
        return ""
    return reason


def count_terms(graph: Graph, component: Sequence[Variable]) -> int:
    """An estimate of the density terms that one update of every unobserved entry reads."""
    total = 0
    for variable in (x for x in component if x.observed is None):
        total += variable.size
        for child in graph.children[variable]:
            row_count = len(get_pooled_observations(graph, child, True).rows)
            is_aligned = variable.row_count == child.row_count
            total += row_count * (variable.event_size if is_aligned else variable.size)
    return total


def _has_line(variable: Variable) -> bool:
    """Whether `build_line` is sure to support `variable`. An opaque rule may prevent that."""
    support = variable.support
    is_opaque = support.is_vector and support.rule is not None and not support.is_simplex
    if is_opaque and not support.integer and support.get_event_transform() is None:
        return False
    return not variable.distribution.has_point_mass


def _has_prior_sampler(variable: Variable) -> bool:
    """Whether `sample` can follow the density: the last replica is its draw, with no correction."""
    distribution = variable.distribution.innermost
    if distribution.declared_by is None:
        return distribution.sample is not None
    namespaces = map(vars, distribution.declared_by.__mro__)
    if "sample" not in next(x for x in namespaces if "log_density" in x or "sample" in x):
        return False
    return distribution.is_builtin or not _is_improper(variable)


def _is_improper(variable: Variable) -> bool:
    """Whether a scalar prior is flat in the value or in its logarithm, far above 0."""
    if variable.parents or variable.event_shape or np.isfinite(variable.fixed_limits[1]).all():
        return False
    points = np.multiply.outer([1e10, 2e10], np.ones(variable.size))
    with np.errstate(invalid="ignore"):
        changes = np.diff(variable.evaluate_log_density({variable.name: points}), axis=0)
    return bool((np.abs(changes[..., None] - np.log([1, 0.5])) < 1e-9).any())


def _has_explicit_missing_rows(graph: Graph, variable: Variable) -> bool:
    """Whether `variable` is observed, with missing rows that cannot be integrated out."""
    if not (variable.is_observed and variable.unknowns):
        return False
    rows = get_pooled_observations(graph, variable, True).rows
    return bool(
        graph.children[variable] or not len(rows) or np.isin(rows, variable.free_rows).any()
    )


def _describe_structure(component: Sequence[Variable], parents: Sequence[Variable]) -> str:
    for variable in filter(_can_peak_at_bounds, parents):
        return f"the prior of {variable.name!r} can peak at 0 or 1"
    if sum(x.size for x in parents) < 2:  # `Enumerate` and `ModeJump` handle one entry.
        return ""
    for variable in parents:
        if variable.support.integer:
            return f"{variable.name!r} is discrete"
    for variable in component:
        if any(map(_can_separate_modes, list_nodes(variable.operands, into_variables=False))):
            return f"a parameter of {variable.name!r} is piecewise or not monotone"
    return ""


def _can_peak_at_bounds(variable: Variable) -> bool:
    return has_spike(variable) or (variable.support.is_simplex and variable.correction is not None)


def has_spike(variable: Variable) -> bool:
    """Whether `variable` is a probability with a tiny constant parameter, as in Beta(0.01, 1)."""
    if variable.correction is None or variable.support.high != 1:
        return False
    constants = (x.evaluate({}) for x in variable.arguments.values() if not x.unknowns)
    return any(((x > 0) & (x < MAX_SPIKE_SHAPE)).any() for x in constants)


def _can_separate_modes(node: Expression) -> bool:
    if not node.unknowns or node.function is None:
        return False
    if node.function is np.multiply:
        return all(map(_can_change_sign, node.operands))
    if node.function in (np.abs, np.power):
        return _can_change_sign(node.operands[0])
    return node.function in _ALWAYS_SEPARATING


def _can_change_sign(node: Expression) -> bool:
    if not any(x.support.low < 0 for x in node.unknowns):  # type: ignore[attr-defined]
        return False
    low, high = compute_bounds(node)
    return low < 0 < high
