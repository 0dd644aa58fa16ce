"""Builds the list of kernels of a sweep from `kernels=` and the registered rules."""

from collections.abc import Iterable
from typing import NamedTuple

from gibbskit import registry
from gibbskit.expressions.long_sums import count_operations
from gibbskit.kernel import Kernel
from gibbskit.kernel_rule import KernelProposal, Phase
from gibbskit.kernels.base import PartitionKernel, adapt_kernel
from gibbskit.kernels.forward import select_imputed
from gibbskit.mixtures.mixture import Mixture, list_mixtures
from gibbskit.variables.graph import Graph
from gibbskit.variables.variable import Variable

MAX_OPERATION_COUNT = 2000
"""For one parameter. Compile time grows faster than linearly with the length of its code."""


class Step(NamedTuple):
    kernel: Kernel
    reason: str = ""


class Plan(NamedTuple):
    steps: list[Step]
    imputed: frozenset[Variable]


class _Target(NamedTuple):
    """The unit that needs a kernel: a variable's values, or a mixture's partition."""

    variable: Variable
    is_partition: bool


class _Selection(NamedTuple):
    step: Step
    phase: Phase
    targets: list[_Target]
    claims: list[_Target]


def build_plan(graph: Graph, kernels: Iterable[Kernel]) -> Plan:
    """Apply `kernels`, then each rule in descending order of priority to what is unclaimed."""
    _check_code_size(graph)
    unclaimed = {_Target(variable, False) for variable in graph.unknowns}
    unclaimed |= {_Target(x, True) for x in list_mixtures(graph)}
    selections = []
    for kernel in kernels if isinstance(kernels, Iterable) else [kernels]:
        if not isinstance(kernel, Kernel):
            raise TypeError(f"kernels must be Kernel objects, such as Slice(variable): {kernel!r}.")
        proposal = KernelProposal(kernel, reason="as asked")
        selections.append(_validate_proposal(graph, proposal, Phase.REQUESTED))
        unclaimed.difference_update(selections[-1].claims)
    for entry in registry.list_kernel_rules():
        selected = _apply_rule(graph, entry, unclaimed)
        unclaimed.difference_update(*(selection.claims for selection in selected))
        selections += selected

    if unclaimed:
        names = sorted(target.variable.name for target in unclaimed)
        raise RuntimeError(
            f"No registered KernelRule proposed a kernel for {names}. The built-in rules are "
            "registered by gibbskit's entry point: install gibbskit with pip."
        )
    if not selections:
        raise ValueError("Every variable is observed, so there is nothing to sample.")
    return Plan(_order_steps(graph, selections), _find_imputed(graph, selections))


def _check_code_size(graph: Graph) -> None:
    for variable in graph.variables:
        for key, node in variable.arguments.items():
            if (operation_count := count_operations(node)) > MAX_OPERATION_COUNT:
                raise ValueError(
                    f"The {key} of {variable.title} has {operation_count:,} operations on "
                    f"unknowns, but at most {MAX_OPERATION_COUNT:,} can be compiled. Use vectors: "
                    "write a sum of terms as matrix @ vector, or with .sum(axis=)."
                )


def _apply_rule(graph: Graph, entry: registry.Entry, unclaimed: set[_Target]) -> list[_Selection]:
    """The rule's valid proposals, except those that update a target that is already claimed."""
    candidates = {target.variable for target in unclaimed}
    if not candidates:
        return []
    rule, selections = entry.instance, []
    origin = f"{entry.cls.__name__} of {entry.package}"
    try:
        proposals = rule.propose_kernels(graph, [x for x in graph.variables if x in candidates])
        if not isinstance(proposals, Iterable):
            raise TypeError(f"propose_kernels must return a list of kernels; got {proposals!r}.")
        for item in proposals:
            proposal = item if isinstance(item, KernelProposal) else KernelProposal(item)
            selection = _validate_proposal(graph, proposal, rule.phase)
            if entry.package != "gibbskit":
                reason = "; ".join(filter(None, [proposal.reason, f"selected by {origin}"]))
                selection = selection._replace(step=Step(selection.step.kernel, reason))
            if unclaimed.issuperset(selection.targets):
                selections.append(selection)
    except Exception as error:
        # A built-in rule raises only for an invalid model, so its error is for the model's author.
        if entry.package == "gibbskit":
            error.add_note(f"Raised in the kernel rule {origin}.")
            raise
        raise ValueError(
            f"The kernel rule {origin} {entry.version} failed: {type(error).__name__}: {error}"
        ) from error
    return selections


def _validate_proposal(graph: Graph, proposal: KernelProposal, phase: Phase) -> _Selection:
    kernel = proposal.kernel
    if not isinstance(kernel, Kernel):
        raise TypeError(f"A proposal must be a Kernel instance; got {kernel!r}.")
    kernel.check(graph)
    kernel_name, targets = type(kernel).__name__, dict[Variable, _Target]()
    for variable in proposal.kernel.get_targets(graph):
        if isinstance(variable, Mixture) and (
            variable.is_observed or isinstance(kernel, PartitionKernel)
        ):
            targets[variable] = _Target(variable, True)
            kernel = adapt_kernel(variable, proposal.kernel)
        elif variable.unknowns:
            targets[variable] = _Target(variable, False)
        else:
            raise ValueError(f"{kernel_name} cannot update {variable.name!r}: it is observed.")
    claims = list(targets if proposal.claims is None else map(graph.get_variable, proposal.claims))
    for variable in claims:
        if variable not in targets:
            raise ValueError(f"claims has {variable.name!r}, which {kernel_name} does not update.")
    step = Step(kernel, proposal.reason)
    return _Selection(step, phase, list(targets.values()), [targets[x] for x in claims])


def _order_steps(graph: Graph, selections: list[_Selection]) -> list[Step]:
    """Sort by phase. Kernels that are selected per variable follow the order of the variables,
    and a variable's auxiliary moves follow the kernel that claims it."""
    indices = {variable: index for index, variable in enumerate(graph.variables)}

    def compute_sort_key(selection: _Selection) -> tuple[int, ...]:
        if selection.phase in (Phase.SINGLE, Phase.PARTITION) and selection.targets:
            return selection.phase, indices[selection.targets[0].variable], not selection.claims
        return (selection.phase,)

    return [selection.step for selection in sorted(selections, key=compute_sort_key)]


def _find_imputed(graph: Graph, selections: list[_Selection]) -> frozenset[Variable]:
    """Missing entries can be integrated out only if a forward draw is their only update."""
    drawn, updated = set[Variable](), set[Variable]()
    for selection in selections:
        variables = drawn if selection.phase is Phase.FORWARD else updated
        variables.update(x.variable for x in selection.targets if not x.is_partition)
    return select_imputed(graph, drawn - updated)
