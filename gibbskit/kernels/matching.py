"""Finds a registered family that matches a variable's prior and all of its children."""

import inspect
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import attrs
import numpy as np

from gibbskit import registry
from gibbskit.compiler.layout import is_float_field
from gibbskit.distributions.ordered import Ordered
from gibbskit.expressions.calls import Placeholder
from gibbskit.expressions.constant import Constant, as_expression
from gibbskit.expressions.expression import Expression
from gibbskit.expressions.layout import Layout, Shape
from gibbskit.expressions.monomial import Monomial, find_monomial, raise_monomial
from gibbskit.expressions.row_monomial import find_row_monomial, invert_monomial
from gibbskit.expressions.subscript import Subscript, take_entries
from gibbskit.family_formulas import Conjugacy
from gibbskit.hyperparameters import find_read_fields
from gibbskit.variables.continuous import Beta, Uniform
from gibbskit.variables.graph import Graph
from gibbskit.variables.variable import Variable


class NotConjugateError(Exception):
    """No family matches. The message gives the reason."""


class Link(NamedTuple):
    """How the rows of one child become rows of the family."""

    child: Variable
    y: Placeholder
    entry: Expression
    weight: Expression
    cells: dict[str, Expression]
    """The family's `y` and its known values."""
    fields: dict[str, Expression]
    """The family's fields for each row: those of the entry's prior, and some from the child."""
    row_count: int
    """Of the family. It differs from the child's only if the child is a vector."""

    def substitute_y(self, y: Expression) -> "Link":
        cells, fields = (
            {key: node.substitute({self.y: y}) for key, node in nodes.items()}
            for nodes in (self.cells, self.fields)
        )
        entry, weight = (node.substitute({self.y: y}) for node in (self.entry, self.weight))
        return self._replace(entry=entry, weight=weight, cells=cells, fields=fields)


class Match(NamedTuple):
    family: Any
    fields: dict[str, Expression]
    links: list[Link]
    field_shapes: dict[str, Shape]
    """The shape of one row of each field that is a vector or matrix."""


def find_match(graph: Graph, variable: Variable, families: Any = None) -> Match:
    children, reasons = graph.children[variable], []
    if variable.has_partial_rows:
        raise NotConjugateError("a row is only partly missing")
    prior, arguments = _get_prior(variable)
    for family in registry.list_conjugate_families() if families is None else families:
        conjugacies = family.conjugate_to
        pairs = [conjugacies] if isinstance(conjugacies, Conjugacy) else conjugacies
        pairs = [pair for pair in pairs if pair.prior is prior]
        if not pairs:
            continue
        prior_fields = arguments if pairs[0].fields is None else pairs[0].fields(**arguments)
        fields = {name: as_expression(value) for name, value in prior_fields.items()}
        try:
            # Check every child's distribution before the costlier analysis of any parameter.
            child_pairs = {child: _select_pair(pairs, variable, child) for child in children}
            links = [_build_link(family, child_pairs[x], fields, variable, x) for x in children]
            shapes = _find_field_shapes(family, fields, variable)
            for link in links:
                child_fields = {key: x for key, x in link.fields.items() if key not in fields}
                shapes |= _find_field_shapes(family, child_fields, link.child)
            return Match(family, fields, links, shapes)
        except NotConjugateError as error:
            if any(child.has_distribution(pair.likelihood) for pair in pairs for child in children):
                reasons.append(f"for {family.__name__}, {error}")
    child_types = " and ".join(dict.fromkeys(type(child).__name__ for child in children))
    default_reason = (
        f"no family pairs a {type(variable).__name__} prior with {child_types or 'no'} children"
    )
    raise NotConjugateError("; ".join(reasons) or default_reason)


def _get_prior(variable: Variable) -> tuple[type | None, Mapping[str, Any]]:
    """The class and arguments of its distribution, with Uniform(0, 1) as Beta(1, 1)."""
    if variable.has_distribution(Uniform) and not variable.parents:
        low, high = variable.fixed_limits
        if np.all(low == 0) and np.all(high == 1):
            return Beta, {"a": 1, "b": 1}
    if is_ordered(variable):
        zeros = Constant.from_array(np.zeros(variable.shape))
        return variable.distribution.base.declared_by, {  # type: ignore[attr-defined]
            key: x if x.size in (1, variable.size) else x + zeros
            for key, x in variable.arguments.items()
        }
    # A `Mixture` has no distribution.
    return getattr(variable.distribution, "declared_by", None), variable.arguments


def is_ordered(variable: Variable) -> bool:
    """Whether it is an increasing vector whose entries can be updated as scalars."""
    is_exact = variable.correction is None and not variable.support.integer
    return isinstance(variable.distribution, Ordered) and is_exact


def has_vector_rows(variable: Variable) -> bool:
    """Whether one draw of its family is a vector or matrix."""
    return variable.support.is_vector and not is_ordered(variable)


def _find_field_shapes(
    family: Any, fields: Mapping[str, Expression], source: Variable
) -> dict[str, Shape]:
    """The event shapes of the array fields among `fields`, which come from `source`."""
    if not has_vector_rows(source):
        return {}
    shapes = {x: source.parameters[k].get_event_shape(x.shape) for k, x in source.arguments.items()}
    declared = attrs.fields_dict(family)
    return {
        name: shape
        for name, node in fields.items()
        if not is_float_field(declared[name]) and (shape := shapes.get(node, source.event_shape))
    }


def _select_pair(pairs: list[Conjugacy], variable: Variable, child: Variable) -> Conjugacy:
    parameter_names = [key for key, node in child.arguments.items() if variable in node.unknowns]
    if len(parameter_names) > 1:
        raise NotConjugateError(
            f"it enters {child.name!r} twice, as {' and '.join(parameter_names)}"
        )
    pair = next(
        (
            p
            for p in pairs
            if child.has_distribution(p.likelihood) and [p.parameter] == parameter_names
        ),
        None,
    )
    if pair is None:
        role = parameter_names[0] if parameter_names else "a hyperparameter"
        raise NotConjugateError(f"it is {role} of {child.title}")
    return pair


def _build_link(
    family: Any, pair: Conjugacy, fields: Mapping[str, Any], variable: Variable, child: Variable
) -> Link:
    row_parameters = inspect.signature(pair.row).parameters if pair.row else {}
    form = _match_monomial(pair, variable, child, "shift" in row_parameters)
    if form.scale is not None and "scale" not in row_parameters:
        raise NotConjugateError(f"it has a scale in the {pair.parameter} of {child.name!r}")

    y = Placeholder(child)
    other_arguments = {key: node for key, node in child.arguments.items() if key != pair.parameter}
    scale, shift = (d if x is None else x for x, d in ((form.scale, 1), (form.shift, 0)))
    if has_vector_rows(variable) and isinstance(scale, Expression) and scale.shape:
        # It multiplies whole rows of the child.
        scale = scale.reshape(child.batch_shape + (1,) * child.support.event_rank)
    available = {"y": y, "scale": scale, "shift": shift, **other_arguments}
    cells = {
        "y": y,
        **{key: node for key, node in other_arguments.items() if key not in row_parameters},
    }
    if pair.row:
        cells |= pair.row(**{key: available[key] for key in row_parameters})
    cells = {key: as_expression(value) for key, value in cells.items()}
    weight, row_count = cells.pop("weight", 1), child.row_count
    if (index := cells.pop("index", None)) is not None:
        form, row_count = _select_rows(form, index, child.arguments[pair.parameter]), index.size
    known_names = list(inspect.signature(family.log_likelihood).parameters)[3:]
    unused_names = cells.keys() - {
        "y",
        *known_names,
        *(attrs.fields_dict(family).keys() - fields.keys()),
    }
    if unused_names:
        key = min(unused_names)
        raise NotConjugateError(f"the family has no parameter for the {key} of {child.name!r}")
    for condition in form.active, form.scale:
        weight = weight if condition is None else weight * (condition != 0)
    if has_vector_rows(variable):
        shapes = _find_field_shapes(family, fields, variable)
        read_names = find_read_fields(family, "statistics", "added", "merged")
        fields = {
            name: _take_prior_rows(node, form.entry, shapes.get(name, ()))
            for name, node in fields.items()
            if name in read_names
        }
    else:
        fields = {name: _take_prior_rows(node, form.entry, ()) for name, node in fields.items()}
    fields = {**fields, **{k: x for k, x in cells.items() if k in attrs.fields_dict(family)}}
    entry = form.entry if variable.row_count > 1 or is_ordered(variable) else Constant(0)
    return Link(child, y, entry, as_expression(weight), cells, fields, row_count)


def _select_rows(form: Monomial, index: Expression, matrices: Expression) -> Monomial:
    """From `form` for each row of `matrices`, the monomial of each entry of `index`."""
    starts = np.arange(0, matrices.size // matrices.shape[-1], matrices.shape[-2])
    if len(starts) > 1:
        index = index.reshape(len(starts), -1) + Constant.from_array(starts[:, None])
    entry, scale, active = (
        None if x is None else _take_prior_rows(x, index, ())
        for x in (form.entry, form.scale, form.active)
    )
    return Monomial(entry, scale=scale, active=active)  # type: ignore[arg-type]


def _match_monomial(
    pair: Conjugacy, variable: Variable, child: Variable, allow_shift: bool
) -> Monomial:
    node = child.arguments[pair.parameter]
    if child.parameters[pair.parameter].is_vector != has_vector_rows(variable):
        form = None
    elif has_vector_rows(variable):
        form = find_row_monomial(node, variable, variable.event_shape)
        if pair.power != 1:
            form = invert_monomial(form) if form and pair.power == -1 else None
    else:
        form = find_monomial(node, variable, allow_shift)
        form = form and raise_monomial(form, pair.power, variable)
    if form is None or form.power != 1:
        relation = "linear in" if allow_shift else "proportional to"
        part = "row" if has_vector_rows(variable) else "entry"
        inverse = "the inverse of " if part == "row" and pair.power == -1 else ""
        raise NotConjugateError(
            f"the {pair.parameter} of {child.name!r} is not {relation} {inverse}one {part} of it"
        )
    return form


def describe_nonconjugacy(graph: Graph, variable: Variable) -> str:
    """Why no registered family matches `variable`; empty if one does."""

    def build_description() -> str:
        try:
            get_match(graph, variable)
        except NotConjugateError as error:
            return f"not conjugate: {error}"
        return ""

    return graph.get_or_build(("nonconjugacy", variable), build_description)


def get_match(graph: Graph, variable: Variable, family: Any = None) -> Match:
    key = "match", variable, family
    return graph.get_or_build(key, lambda: find_match(graph, variable, family and [family]))


def _take_prior_rows(node: Expression, rows: Expression, event_shape: Shape) -> Expression:
    row_count = node.size // math.prod(event_shape)
    if row_count == 1:
        return node if node.shape == event_shape else node.reshape(event_shape)
    if not event_shape:
        return take_entries(node, rows)
    items = [rows, *[slice(None)] * len(event_shape)]
    return Subscript(node, items, Layout.from_shape([row_count, *event_shape]))
