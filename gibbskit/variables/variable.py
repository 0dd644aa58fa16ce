"""`Variable`: a named node that follows a distribution, and the base class for declaring one."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from gibbskit.arguments import check_keywords
from gibbskit.data.arrays import Column
from gibbskit.data.conversion import materialize_iterator
from gibbskit.data.validation import check_support, read_cells
from gibbskit.distributions.censored import BOUND_KEYS, IntervalCensored
from gibbskit.distributions.distribution import Distribution
from gibbskit.expressions.calls import Correction, split_events
from gibbskit.expressions.constant import as_expression
from gibbskit.expressions.elementwise import Operation
from gibbskit.expressions.expression import Bounds, Expression, Values, validate_name
from gibbskit.expressions.indexing import as_numbers
from gibbskit.expressions.label_types import describe_levels, get_categories
from gibbskit.expressions.layout import AxisMap, Layout, Shape, map_broadcast_axes
from gibbskit.expressions.quantities import read_observed
from gibbskit.expressions.traversal import Recursion
from gibbskit.support import Support
from gibbskit.variables.censoring import Censored, check_intervals
from gibbskit.variables.declaration import Declaration
from gibbskit.variables.fingerprint import compute_checksum, format_value
from gibbskit.variables.modifiers import (
    MODIFIER_KEYWORDS,
    apply_modifiers,
    apply_order,
    check_truncation,
    format_keywords,
)
from gibbskit.variables.observed_checks import check_observed
from gibbskit.variables.shapes import infer_shapes, read_declared_layout


class Variable(Declaration):
    """A named random array, whose rows are independent given their parameters.

    To add a distribution, subclass this: set `parameters` and `support`, and write `log_density`
    and `sample` for one row. Each parameter is then a keyword that takes numbers or expressions.

    The batch shape comes from `size`, from `index` or `coords` (labels), from `observed` or from
    the parameters. A vector or matrix support adds its event shape after it. Missing values in
    `observed` are imputed.

    Any scalar distribution also takes `truncate=(low, high)`, `zero_inflation=` or `hurdle=` (the
    probability of a structural zero), `ordered=True`, and `observed=Censored(low=, high=)`.
    """

    is_variable = True
    distribution: Distribution
    arguments: Mapping[str, Expression]
    given_arguments: Mapping[str, Expression]
    """For display: `arguments` before they are broadcast or converted."""
    observed: np.ndarray | None = None
    """The flat entries, with NaN where missing."""

    def __init__(
        self,
        name: str,
        *,
        size: int | tuple[int, ...] | None = None,
        index: Any = None,
        coords: Mapping[Any, Any] | None = None,
        observed: Any = None,
        **arguments: Any,
    ) -> None:
        self._set(name=validate_name(name))
        self._set_distribution(self.build_distribution())
        self._check_keywords(arguments)
        if absent := [key for key in self.parameters if key not in arguments]:
            raise TypeError(f"{self.title} needs {' and '.join(absent)}.")
        nodes = {
            key: self.read_parameter(key, arguments[key], x) for key, x in self.parameters.items()
        }
        modifiers = {key: x for key, x in arguments.items() if key not in nodes}
        distribution, nodes = apply_modifiers(self, self.distribution, nodes, modifiers)
        self._set_distribution(distribution)
        self._set(arguments=nodes, given_arguments=nodes)
        declared = read_declared_layout(self.title, size, index, coords)
        column, observed_layout = None, None
        if isinstance(observed, Censored):
            column, bounds = observed.read_bounds(self.title, distribution)
            observed_layout, nodes = bounds[BOUND_KEYS[0]].layout, nodes | bounds
            self._set_distribution(IntervalCensored(distribution))
        elif observed is not None:
            column, observed_layout = self._read_observed(observed)
        if is_ordered := bool(modifiers.get("ordered")):
            layouts = [x for x in (declared, observed_layout) if x is not None]
            distribution, nodes = apply_order(self.title, self.distribution, nodes, layouts)
            self._set_distribution(distribution)
        declares_event = is_ordered or self.event_parameters is not None
        declares_event |= index is not None and self.index_labels_event
        layout, nodes = infer_shapes(
            self.title,
            self.support,
            self.parameters,
            nodes,
            declared,
            observed_layout,
            declares_event,
            self.event_parameters,
        )
        # The bounds of censored rows are data, which prediction does not carry to new rows.
        operands = tuple(x for key, x in nodes.items() if key not in BOUND_KEYS)
        self._set(layout=layout, arguments=nodes, operands=operands)
        check_truncation(self)
        if column is not None:
            self._set(observed=column.values.ravel())
            self._check_observed(Column(column.values.reshape(self.shape), column.row_index))
            check_intervals(self)

    def _set_distribution(self, distribution: Distribution) -> None:
        self._set(distribution=distribution)
        self._set(parameters=distribution.parameters, support=distribution.support)

    def _check_keywords(self, given: Mapping[str, Any], *alternatives: str) -> None:
        allowed = *self.parameters, *alternatives, "size", "index", "coords", "observed"
        check_keywords(self.title, given, *allowed, *MODIFIER_KEYWORDS)

    def read_parameter(self, key: str, value: Any, support: Support) -> Expression:
        """A parameter as an expression, validated if it is constant."""
        context = f"{key} of {self.title}"
        node = as_numbers(as_expression(value, context, support.allows_infinity))
        if node.ndim < support.event_rank:
            expected = "a matrix" if support.event_rank == 2 else "a vector"
            raise ValueError(f"{context} must be {expected}, but has shape {node.shape}.")
        if not node.unknowns:
            row_index = node.row_index if node.ndim > support.event_rank else None
            check_support(
                Column(node.evaluate({}).reshape(node.shape), row_index), support, context
            )
        return node

    def _infer_levels(self, observed: Any, context: str) -> tuple[Any, ...] | None:
        """The labels for the values 0, 1, ..., if the distribution takes them from its data."""
        return None

    def _read_observed(self, observed: Any) -> tuple[Column, Layout]:
        context = f"observed of {self.title}"
        observed = materialize_iterator(read_observed(observed, context))
        if (levels := self._infer_levels(observed, context)) is not None:
            self._set(support=Support.of(levels))
        column = read_cells(observed, self.support, context)
        if not column.values.size:
            raise ValueError(f"{context} has no rows.")
        return column, Layout.from_data(observed, column.values.shape)

    def _check_observed(self, column: Column) -> None:
        check_observed(self, column)

    # Structure.

    @property
    def title(self) -> str:
        return f"{type(self).__name__} {self.name!r}"

    @property
    def categories(self) -> tuple[Any, ...] | None:  # type: ignore[override]
        return get_categories(self.support)

    @property
    def event_shape(self) -> Shape:
        """The last axes, over which one row's density is joint."""
        return self.support.get_event_shape(self.shape)

    @property
    def batch_shape(self) -> Shape:
        """The first axes, over which rows are independent."""
        return self.shape[: self.ndim - self.support.event_rank]

    @property
    def event_size(self) -> int:
        return math.prod(self.event_shape)

    @property
    def row_count(self) -> int:
        """The number of independent terms in the density."""
        return math.prod(self.batch_shape)

    @functools.cached_property
    def free(self) -> np.ndarray:
        """The flat entries that are not observed."""
        if self.observed is None:
            return np.arange(self.size)
        return np.flatnonzero(np.isnan(self.observed))

    @property
    def free_rows(self) -> np.ndarray:
        """The rows that have any free entry."""
        return np.unique(self.free // self.event_size) if self.event_shape else self.free

    @property
    def has_partial_rows(self) -> bool:
        """Whether a row has both observed and missing entries."""
        return len(self.free) < len(self.free_rows) * self.event_size

    @property
    def is_censored(self) -> bool:
        return BOUND_KEYS[0] in self.arguments

    @functools.cached_property
    def unknowns(self) -> frozenset[Expression]:
        return frozenset([self] if len(self.free) else [])

    @functools.cached_property
    def parents(self) -> frozenset[Expression]:
        """The unknowns in this variable's parameters."""
        return frozenset().union(*(operand.unknowns for operand in self.operands))

    @functools.cached_property
    def correction(self) -> Expression | None:
        can_underflow = self.unknowns and self.distribution.can_underflow(self.arguments)
        return Correction(self) if can_underflow else None

    def has_distribution(self, *classes: type) -> bool:
        """Whether it has exactly the distribution of one of these classes, unwrapped."""
        return self.distribution.declared_by in classes

    def build_limits(self) -> tuple[Any, Any]:
        return self.distribution.build_limits(self.arguments)

    @functools.cached_property
    def fixed_limits(self) -> tuple[Any, Any]:
        """The limits as numbers or arrays; the support's own where one depends on an unknown."""
        pairs = zip(self.build_limits(), (self.support.low, self.support.high), strict=True)
        low, high = (x if getattr(limit, "unknowns", None) else limit for limit, x in pairs)
        return _evaluate_limit(low, {}), _evaluate_limit(high, {})

    def evaluate_limits(self, values: Values) -> list[Any]:
        return [_evaluate_limit(limit, values) for limit in self.build_limits()]

    def get_inputs(self) -> tuple[Expression, ...]:
        return ()

    def compute(self, values: Values, *arrays: np.ndarray) -> np.ndarray:
        return np.asarray(values.get(self.name, self.observed))

    def propagate_bounds(self) -> Recursion[Bounds]:
        return np.min(self.fixed_limits[0]), np.max(self.fixed_limits[1])
        yield

    def map_axes(self) -> list[AxisMap]:
        maps: list[AxisMap] = [{} for _ in self.operands]
        for j, (key, node) in zip(range(len(maps)), self.arguments.items(), strict=False):
            rank, layout = self.parameters[key].event_rank, node.layout
            if not rank:
                layout = layout.as_matrix() if len(self.batch_shape) > 1 else layout.as_vector()
            maps[j] = map_broadcast_axes(self.batch_shape, layout.shape[: len(layout.shape) - rank])
        return maps

    def resize(self, name: str, operands: Sequence[Expression], batch_shape: Shape) -> Self:
        """An unobserved variable of this distribution, with other operands and batch shape."""
        declared = Layout.from_shape(batch_shape + self.event_shape)
        arguments = dict(zip(self.arguments, operands, strict=False))
        layout, arguments = infer_shapes(
            self.title,
            self.support,
            self.parameters,
            arguments,
            declared,
            None,
            True,
            self.event_parameters,
        )
        result = self.replace_operands(*arguments.values() or operands)
        result._remove_data()
        result._set(name=name, layout=layout, arguments=arguments)
        return result

    def _remove_data(self) -> None:
        """Make this copy unobserved."""
        if self.is_censored:
            self._set_distribution(self.distribution.base)  # type: ignore[attr-defined]
            self._set(arguments={key: self.arguments[key] for key in self.parameters})
        self._set(observed=None)

    @property
    def row_support(self) -> Support:
        """The valid values of one row."""
        return self.support

    @property
    def has_population(self) -> bool:
        """Whether the fit learns the distribution from which another row would be drawn."""
        return bool(self.parents)

    def describe_fixed_rows(self, axis: int) -> str:
        """Why `axis` cannot take further entries, or the empty string."""
        return f"{self.title} is one joint vector" if axis >= len(self.batch_shape) else ""

    # Data. `Mixture` overrides these, since its rows may be those of a table.

    @property
    def is_observed(self) -> bool:
        """Whether it was given data, with or without missing values."""
        return self.observed is not None

    @property
    def missing_cell_count(self) -> int:
        return len(self.free) if self.is_observed else 0

    @property
    def present_rows(self) -> np.ndarray:
        """The flat indexes, in the batch shape, of the rows that have any data."""
        free_counts = np.bincount(self.free // self.event_size, minlength=self.row_count)
        return np.flatnonzero(free_counts < self.event_size)

    @property
    def observed_columns(self) -> dict[Any, np.ndarray]:
        """Observed values by flat row, under the key of each part of a table, or else None."""
        return {None: self.evaluate({}).reshape(-1, *self.event_shape)}

    @property
    def column_supports(self) -> dict[Any, Support]:
        return {None: self.support}

    @property
    def number_type(self) -> type:  # type: ignore[override]
        return np.int64 if self.support.integer else float

    def describe_properties(self) -> dict[str, str]:
        """The fingerprint that saved runs hold. Keys and values must not change in a release."""
        labels = [None if x.labels is None else list(x.labels) for x in self.layout.dimensions]
        axes = {f"the index of axis {axis}": format_value(x) for axis, x in enumerate(labels)}
        prior = self._describe_prior()
        return {
            "the distribution": prior.pop("the distribution"),
            "the size": format_value(self.shape),
            "the index": format_value(None if self.labels is None else list(self.labels)),
            **(axes if self.ndim > 1 else {}),
            **prior,
            **self._describe_data(),
        }

    def _describe_prior(self) -> dict[str, str]:
        arguments = {f"the {key}": format_value(node) for key, node in self.arguments.items()}
        return {"the distribution": format_value(self.distribution), **arguments}

    def _describe_data(self) -> dict[str, str]:
        return {"the data": "none" if self.observed is None else compute_checksum(self.observed)}

    # Densities and draws.

    @property
    def has_scalar_density(self) -> bool:
        """Whether each entry has a closed-form density of its own, given the parents."""
        return not self.support.is_vector

    @property
    def has_initial_sampler(self) -> bool:
        """Whether `simulate` has a sampler of initial values that `spread` narrows."""
        return self.distribution.sample_initial is not None

    def evaluate_initial_log_density(self, values: Values) -> np.ndarray:
        """The terms by which initial values are compared: -inf for a row that is impossible."""
        return self.evaluate_log_density(values)

    def build_log_density(self, y: Expression, *, omit_data_terms: bool = False) -> Expression:
        """The log density of each row of `y`, where it and the parameters are valid."""
        if as_numbers(y) is not y:  # The density takes positions, whatever they stand for.
            y = Operation(np.add, y, 0, on_codes=True)
        return self.distribution.build_log_density(
            y, self.arguments, omit_data_terms=omit_data_terms
        )

    def needs_range_check(self, key: str) -> bool:
        return self.distribution.needs_range_check(key, self.arguments)

    @functools.cached_property
    def _density(self) -> tuple[Expression, list[str]]:
        """The log density, and the parameters to validate before it is used."""
        keys = [k for k, x in self.parameters.items() if x.rule or self.needs_range_check(k)]
        return self.build_log_density(self), keys

    @np.errstate(all="ignore")
    def evaluate_log_density(self, values: Values) -> np.ndarray:
        """The log density of each row, at `values` of this variable and its parents."""
        y, (density, keys) = self.evaluate(values), self._density
        is_valid = self.support.contains(split_events(y, self.event_shape))
        is_valid = is_valid & self._check_arguments(values, keys)
        if not self.event_shape:
            low, high = self.evaluate_limits(values)
            is_valid = is_valid & (y >= low) & (y <= high)
            if self.support.integer and not np.all(is_valid):  # `y` may be used as an index.
                values = {**values, self.name: np.where(is_valid, y, np.maximum(low, 0))}
        result = density.evaluate(values)
        return np.where(is_valid & ~np.isnan(result), result, -np.inf)

    def has_valid_parameters(self, values: Values) -> bool:
        low, high = self.evaluate_limits(values)
        return bool(np.all(self._check_arguments(values, list(self.parameters)) & (low <= high)))

    def _check_arguments(self, values: Values, keys: list[str]) -> Any:
        arrays = {key: self.arguments[key].evaluate(values) for key in keys}
        return self.distribution.check_arguments(self.arguments, arrays, keys)

    def simulate(
        self,
        values: Values,
        rng: np.random.Generator,
        shape: tuple[int, ...],
        spread: float | None = None,
    ) -> np.ndarray:
        """Draws of `shape`, flat entries last, given the parents; initial values, if `spread`."""
        draws = self.distribution.sample_rows(
            self.arguments, values, rng, shape, self.event_shape, spread
        )
        if draws is None:
            raise ValueError(f"Cannot draw {self.title}: a parameter is outside its range.")
        return draws

    def __str__(self) -> str:
        text = f"{self.name} ~ {type(self).__name__}({format_keywords(self)})"
        return text if self.categories is None else f"{text}, where {describe_levels(self)}"


def _evaluate_limit(limit: Any, values: Values) -> Any:
    return limit.evaluate(values) if isinstance(limit, Expression) else limit
