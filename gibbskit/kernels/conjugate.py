"""Exact draws from the full conditional of a conjugate family (Gelfand and Smith 1990)."""

from typing import Any

import attrs
import numpy as np
from numpy.random import Generator

from gibbskit.compiler import combine_objects, compute_packed_size, named, pack, unpack
from gibbskit.expressions.codegen import CodeGenerator
from gibbskit.kernel_rule import KernelRule
from gibbskit.kernels.base import BuiltinKernel
from gibbskit.kernels.evidence import build_evidence, emit_family
from gibbskit.kernels.forward import emit_draw
from gibbskit.kernels.matching import (
    Link,
    Match,
    NotConjugateError,
    describe_nonconjugacy,
    get_match,
    is_ordered,
)
from gibbskit.kernels.ordered_draw import OrderedDraw
from gibbskit.state import State
from gibbskit.variables.graph import Graph
from gibbskit.variables.variable import Variable


@attrs.frozen
class Conjugate(BuiltinKernel):
    """Draws every entry from its exact full conditional.

    It uses the class `family`, or by default the first registered family that matches.
    """

    family: Any = attrs.field(default=None, kw_only=True, metadata={"compiled": False})

    def _get_match(self, graph: Graph) -> Match:
        return get_match(graph, graph.get_variable(self.variable), self.family)

    def check(self, graph: Graph) -> None:
        super().check(graph)
        try:
            match = self._get_match(graph)
        except NotConjugateError as error:
            self.raise_unsupported(str(error))
        if not match.links:
            self.raise_unsupported("nothing depends on it")

    def describe(self, graph: Graph) -> str:
        match = self._get_match(graph)
        children = ", ".join(link.child.name for link in match.links)
        return f"Conjugate, {match.family.__name__}: that family matches its prior and {children}"

    def prepare(self, state: State, variable: Any) -> dict[str, Any]:
        graph, match = state.graph, self._get_match(state.graph)
        template = create_template(match, variable)

        def get_evidence(link: Link) -> Any:
            rows = state.get_observations(link.child)
            key = "evidence", variable, match.family, rows
            return graph.get_or_build(
                key, lambda: build_evidence(graph, template, link, rows, state.values)
            )

        child_evidence = [get_evidence(link) for link in match.links]
        row_count = variable.size if is_ordered(variable) else variable.row_count
        generator = CodeGenerator(graph, np.arange(row_count))
        return {
            "evidence": combine_objects(child_evidence, "add"),
            "prior": generator.build_formula(emit_family(generator, template, match.fields)),
            "zero_statistics": child_evidence[0].zero_statistics,
            "stats": np.zeros((row_count, compute_packed_size(child_evidence[0].zero_statistics))),
            "entries": variable.free if is_ordered(variable) else variable.free_rows,
            "draw": _build_draw(
                graph, variable, match, template, child_evidence[0].zero_statistics
            ),
        }

    def step(self, state: State, rng: Generator) -> None:
        self.sum_statistics(state.values)
        self.draw_entries(state.values, rng)

    def sum_statistics(self, values: np.ndarray) -> None:
        workspace = self.workspace
        for j in range(len(workspace.stats)):
            # Write zeros without the cost of a call to memset.
            pack(workspace.zero_statistics, workspace.stats[j], 0)
        workspace.evidence.add(values, workspace.stats)

    def draw_entries(self, values: np.ndarray, rng: Generator) -> None:
        workspace = self.workspace
        for m in range(len(workspace.entries)):
            j = workspace.entries[m]
            posterior = workspace.prior.evaluate_at(values, j).updated(
                unpack(workspace.zero_statistics, workspace.stats[j], 0)
            )
            workspace.draw.evaluate_at(values, m, posterior, rng)


class ConjugateRule(KernelRule):
    priority = 50

    def propose_kernels(self, graph: Graph, variables: list[Variable]) -> list[Conjugate]:
        return [Conjugate(x) for x in variables if not describe_nonconjugacy(graph, x)]


def _build_draw(
    graph: Graph, variable: Variable, match: Match, template: Any, zero_statistics: Any
) -> Any:
    """An object whose `evaluate_at` sets free row `i` to a draw from `posterior`.

    A family draws plain floats. If they can underflow, the variable's own sampler is used instead.
    """
    if is_ordered(variable):
        limits = map(float, (variable.support.low, variable.support.high))
        return OrderedDraw(graph.spans[variable].start, variable.event_size, *limits)
    generator = CodeGenerator(graph, variable.free_rows)
    field_names = {
        key: name
        for key, node in variable.arguments.items()
        for name, field in match.fields.items()
        if field is node and (name == key or key not in match.fields)
    }
    if (
        variable.correction is not None
        and variable.distribution.sample_corrected is not None
        and len(set(field_names.values())) == len(variable.arguments)
        and _find_updated_fields(template, zero_statistics) <= set(field_names.values())
    ):
        keywords = ", ".join(f"{key}=posterior.{name}" for key, name in field_names.items())
        emit_draw(generator, variable, keywords)
    else:
        theta = generator.add_local("posterior.sample_parameters(rng)")
        keywords = ", ".join(f"{name}={theta}.{name}" for name in _sample_public_fields(template))
        width = generator.add_field(variable.event_size) if variable.event_shape else "1"
        start = generator.add_field(graph.spans[variable].start)
        generator.add_line(
            f"{generator.add_function(pack)}({generator.add_function(named)}({keywords}), "
            f"values, {start} + i * {width})"
        )
        if variable.correction is not None:
            start = generator.add_field(graph.spans[variable.correction].start)
            generator.add_line(f"for k in range({width}): values[{start} + i * {width} + k] = 0.0")
    return generator.build_formula("None", "values, i, posterior, rng")


def _find_updated_fields(template: Any, zero_statistics: Any) -> set[str]:
    statistics = unpack(zero_statistics, 2.0 + np.arange(compute_packed_size(zero_statistics)), 0)
    before, after = (
        attrs.asdict(x, recurse=False) for x in (template, template.updated(statistics))
    )
    return {name for name in before if not np.array_equal(before[name], after[name])}


@np.errstate(all="ignore")
def _sample_public_fields(family: Any) -> dict[str, Any]:
    theta = family.sample_parameters(np.random.default_rng(0))
    return {name: value for name, value in vars(theta).items() if not name.startswith("_")}


def create_template(match: Match, variable: Variable) -> Any:
    """An unchecked instance of the family, whose fields the formulas then replace."""
    family = object.__new__(match.family)
    for field in attrs.fields(match.family):
        value = 1.0 if field.default is attrs.NOTHING else field.default
        if (shape := match.field_shapes.get(field.name)) is not None:
            value = np.eye(*shape) if len(shape) == 2 else np.ones(shape)
        elif variable.support.is_matrix and field.name in match.fields:
            value = float(variable.shape[-1])  # Valid as degrees of freedom.
        object.__setattr__(family, field.name, value)
    theta, size = named(**_sample_public_fields(family)), variable.event_size
    if is_ordered(variable):
        theta, size = family.sample_parameters(np.random.default_rng(0)), 1
    if compute_packed_size(theta) != size:
        raise ValueError(
            f"{match.family.__name__} draws {theta}, whose size does not match {variable.title}."
        )
    return family
