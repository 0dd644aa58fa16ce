"""Exact draws for entries on which nothing depends."""

import functools
from collections.abc import Iterable
from typing import Any

import attrs
from numpy.random import Generator

from gibbskit.compiler import PassedByReference
from gibbskit.expressions.codegen import CodeGenerator
from gibbskit.kernel_rule import KernelProposal, KernelRule, Phase
from gibbskit.kernels.base import BuiltinKernel
from gibbskit.mixtures.clusters import Clusters
from gibbskit.mixtures.mixture import Mixture
from gibbskit.state import State
from gibbskit.variables.graph import Graph
from gibbskit.variables.variable import Variable


@attrs.frozen(eq=False)
class _MixtureRow(PassedByReference):
    clusters: Clusters

    def evaluate_at(self, values: Any, i: int, rng: Generator) -> None:
        self.clusters.component.sample_row(self.clusters.thetas[self.clusters.labels[i]], i, rng)


@attrs.frozen
class Forward(BuiltinKernel):
    """Draws missing or unobserved entries from their own distribution."""

    def check(self, graph: Graph) -> None:
        super().check(graph)
        if obstacle := _describe_obstacle(graph.get_variable(self.variable)):
            self.raise_unsupported(obstacle)

    def prepare(self, state: State, variable: Any) -> dict[str, Any]:
        return _prepare_draws(variable, state)

    def step(self, state: State, rng: Generator) -> None:
        for i in range(self.workspace.count):
            self.workspace.draw.evaluate_at(state.values, i, rng)


@functools.singledispatch
def _prepare_draws(variable: Variable, state: State) -> dict[str, Any]:
    rows = variable.free_rows
    generator = CodeGenerator(state.graph, rows)
    keywords = ", ".join(
        f"{key}={generator.emit_argument(node, variable.parameters[key])}"
        for key, node in variable.arguments.items()
    )
    emit_draw(generator, variable, keywords)
    return {"draw": generator.build_formula("None", "values, i, rng"), "count": len(rows)}


@_prepare_draws.register
def _prepare_mixture_draws(mixture: Mixture, state: State) -> dict[str, Any]:
    return {"draw": _MixtureRow(state.get_clusters(mixture)), "count": mixture.size}


def emit_draw(generator: CodeGenerator, variable: Variable, keywords: str) -> None:
    """Emit a statement that sets free row `i` to a draw with the parameters `keywords`."""
    distribution = variable.distribution
    function, nodes = distribution.sample, list[Any]([variable])
    if variable.correction is not None and distribution.sample_corrected is not None:
        function, nodes = distribution.sample_corrected, [variable, variable.correction]
    targets = []
    for span in (generator.state_layout.spans[node] for node in nodes):
        if variable.event_shape:
            shape = generator.add_field((len(generator.rows), *variable.event_shape))
            bounds = f"{generator.add_field(span.start)} : {generator.add_field(span.stop)}"
            targets.append(f"values[{bounds}].reshape({shape})[i]")
        else:
            targets.append(f"values[{generator.add_field(span.start)} + i]")
    generator.add_line(
        f"{', '.join(targets)} = {generator.add_function(function)}(rng, {keywords})"
    )


class ForwardRule(KernelRule):
    priority = 60
    phase = Phase.FORWARD

    def propose_kernels(self, graph: Graph, variables: list[Variable]) -> list[KernelProposal]:
        leaves = [x for x in variables if is_leaf(graph, x)]
        return [KernelProposal(Forward(leaf), reason="nothing depends on it") for leaf in leaves]


def select_imputed(graph: Graph, variables: Iterable[Variable]) -> frozenset[Variable]:
    """The partly observed leaves: other kernels integrate their missing entries out."""
    return frozenset(x for x in variables if is_leaf(graph, x) and len(x.free) < x.size)


def is_leaf(graph: Graph, variable: Variable) -> bool:
    """Whether `Forward` applies. A row's observed entries inform the others, as a child would."""
    return not (graph.children[variable] or _describe_obstacle(variable))


def _describe_obstacle(variable: Variable) -> str:
    if variable.has_partial_rows:
        return "a row is only partly missing"
    has_sampler = isinstance(variable, Mixture) or variable.distribution.sample is not None
    return "" if has_sampler else "its sampler does not compile"
