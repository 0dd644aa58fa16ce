"""`Mixture`: a variable whose rows fall into clusters, each with parameters of its own."""

import functools
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from gibbskit.arguments import select_exactly_one
from gibbskit.compiler import replace_fields
from gibbskit.data.labels import check_label_order
from gibbskit.data.tables import get_nested_column_labels
from gibbskit.expressions.expression import Values, validate_name
from gibbskit.expressions.label_types import get_categories
from gibbskit.expressions.layout import Dimension, Layout
from gibbskit.expressions.quantities import read_observed
from gibbskit.family_formulas import FamilyFormulas
from gibbskit.mixtures import simulation
from gibbskit.mixtures.chunked import is_chunked, load_backend
from gibbskit.mixtures.partitions import DirichletProcess, PartitionPrior
from gibbskit.mixtures.row_ordering import RowOrdering
from gibbskit.mixtures.rows import Columns, Rows, read_known, read_rows
from gibbskit.support import Support
from gibbskit.variables.fingerprint import compute_checksum, format_keywords, format_value
from gibbskit.variables.graph import Graph
from gibbskit.variables.shapes import read_declared_layout
from gibbskit.variables.variable import Variable


class Mixture(Variable):
    """Rows from `family`, whose parameters are shared within clusters drawn from `process`.

    Give `observed` rows, or `size` or `index` for unobserved ones, such as random effects. `known`
    maps names such as "exposure" to a value for each row. Missing values are integrated out.
    """

    family: FamilyFormulas
    process: PartitionPrior
    rows: Rows
    column_names: Any
    """The column names of `observed`, if it had any."""
    known_column_names: Any
    is_observed: bool = False
    distribution: Any = None
    correction = None
    has_scalar_density = has_initial_sampler = False
    is_sharded = False
    """Whether Dask's workers hold the rows, so that `rows` and `row_ordering` raise."""

    def __new__(cls, *arguments: Any, observed: Any = None, **keywords: Any) -> "Mixture":
        if cls is Mixture and is_chunked(observed):
            return super().__new__(load_backend().ShardedMixture)
        return super().__new__(cls)

    def __init__(
        self,
        name: str,
        family: FamilyFormulas,
        process: PartitionPrior | None = None,
        *,
        observed: Any = None,
        known: Mapping[str, Any] | None = None,
        size: int | None = None,
        index: Any = None,
    ) -> None:
        process = DirichletProcess() if process is None else process
        self._set(name=validate_name(name), family=family, process=process, arguments={})
        if not isinstance(family, FamilyFormulas) or not attrs.has(type(family)):
            raise TypeError(f"{self.title} needs an attrs instance of ConjugateFamily: {family!r}.")
        if not isinstance(process, PartitionPrior):
            raise TypeError(f"{self.title} needs a prior such as DirichletProcess(): {process!r}.")
        owners = [*family.parts().values(), process]
        self._set(operands=tuple(x for owner in owners for x in owner.variable_fields().values()))
        select_exactly_one(self.title, observed=observed, size=size if index is None else index)
        self._set(is_observed=observed is not None)
        observed = read_observed(observed, f"observed of {self.title}")
        if observed is None:
            self._declare_unobserved(size, index, known)
        else:
            self._read_rows(observed, known)
        self._set(
            column_names=get_nested_column_labels(observed),
            known_column_names=get_nested_column_labels(known),
        )

    def _read_rows(self, observed: Any, known: Any) -> None:
        rows = read_rows(self.family, observed, known, f"observed of {self.title}")
        if rows.missing.all():
            qualifier = " with data" if rows.size else ""
            raise ValueError(f"observed of {self.title} has no rows{qualifier}.")
        self._set(rows=rows, layout=Layout((rows.size,), (Dimension(input_index=rows.row_index),)))

    def _declare_unobserved(self, size: Any, index: Any, known: Any) -> None:
        if not self.has_scalar_rows:
            raise ValueError(f"{self.title} is not observed, so each row must be a single number.")
        # Only recorded values are rounded.
        self._set(family=self.family.remove_rounding(), support=self.family.support)
        self._set(layout=read_declared_layout(self.title, size, index, None))
        if self.ndim != 1:
            raise ValueError(f"size of {self.title} must be one length, not {size!r}.")
        known_columns = read_known(self.family, None, known, self.size, self.title)
        for column in known_columns.values():
            check_label_order(self.labels, column.row_index, self.title)
        columns = Columns(np.zeros(self.size), {key: x.values for key, x in known_columns.items()})
        self._set(rows=Rows([columns], None))

    def has_distribution(self, *classes: type) -> bool:
        return False

    def build_limits(self) -> tuple[Any, Any]:
        return self.support.low, self.support.high

    @property
    def row_support(self) -> Support:
        return self.family.support

    @property
    def has_population(self) -> bool:
        return True

    def describe_fixed_rows(self, axis: int) -> str:
        known = list(self.rows.parts[0].known)
        return f"{self.title} has known values {known} for each fitted row" if known else ""

    def get_chain_rows(self, graph: Graph, values: np.ndarray) -> Rows:
        """The rows within a chain. Unobserved ones are a view of its `values`."""
        if self.is_observed:
            return self.rows
        return Rows([self.rows.parts[0]._replace(y=values[graph.spans[self]])], None)

    @property
    def categories(self) -> tuple[Any, ...] | None:  # type: ignore[override]
        return get_categories(self.family.support) if self.has_scalar_rows else None

    @property
    def has_scalar_rows(self) -> bool:
        return None in self.family.parts() and not self.family.support.is_vector

    @property
    def representative_rows(self) -> Rows:
        """All rows, or a subsample if they are sharded."""
        return self.rows

    @property
    def missing_row_count(self) -> int:
        return int(self.rows.missing.sum())

    @property
    def missing_cell_count(self) -> int:
        return sum(int(part.missing.sum()) for part in self.rows.parts)

    @property
    def present_rows(self) -> np.ndarray:
        return np.flatnonzero(~self.rows.missing & self.is_observed)

    @property
    def observed_columns(self) -> dict[Any, np.ndarray]:
        return {key: x.y for key, x in zip(self.family.parts(), self.rows.parts, strict=True)}

    @property
    def column_supports(self) -> dict[Any, Support]:
        return {key: part.support for key, part in self.family.parts().items()}

    @property
    def number_type(self) -> type:  # type: ignore[override]
        return np.int64 if self.has_scalar_rows and self.family.support.integer else float

    def _describe_prior(self) -> dict[str, str]:
        parts = self.family.parts()
        properties = {"the set of columns": format_value(sorted(map(format_value, parts)))}
        owners = {f"the family{_format_column(' for ', key)}": x for key, x in parts.items()}
        for title, owner in {**owners, "the partition prior": self.process}.items():
            properties[title] = type(owner).__name__
            properties |= {f"{key} in {title}": x for key, x in format_keywords(owner).items()}
        return {"the distribution": "Mixture", **properties}

    def _describe_data(self) -> dict[str, str]:
        properties = {}
        for key, columns in zip(self.family.parts(), self.rows.parts, strict=True):
            suffix = _format_column(" in ", key)
            checksum = compute_checksum(columns.y) if self.is_observed else "none"
            known = {name: compute_checksum(values) for name, values in columns.known.items()}
            properties[f"the data{suffix}"] = checksum
            properties[f"what is known per row{suffix}"] = format_value(known)
        return properties

    @functools.cached_property
    def free(self) -> np.ndarray:
        return np.arange(0 if self.is_observed else self.size)

    @functools.cached_property
    def row_ordering(self) -> RowOrdering:
        return RowOrdering.from_rows(
            self.rows, np.flatnonzero(~self.rows.missing), pools_rows=self.is_observed
        )

    def compute(self, values: Values, *arrays: np.ndarray) -> np.ndarray:
        if self.name in values or not self.is_observed:
            return values[self.name]
        if not self.has_scalar_rows or self.rows.missing.any():
            raise ValueError(f"{self.title} has missing or vector rows, so it cannot be evaluated.")
        return self.rows.parts[0].y

    def evaluate_log_density(self, values: Values) -> np.ndarray:
        raise ValueError(f"The density of {self.title} is a sum over all partitions of its rows.")

    def evaluate_initial_log_density(self, values: Values) -> np.ndarray:
        """The density needs a partition, so this is 0 where it is positive, and else -inf."""
        if not self.has_valid_parameters(values):
            return np.full(self.size if self.unknowns else 1, -np.inf)
        if not self.unknowns:
            return np.zeros(1)
        return np.where(
            replace_fields(self.support, rule=None).contains(values[self.name]), 0, -np.inf
        )

    def has_valid_parameters(self, values: Values) -> bool:
        try:
            for owner in [*self.family.parts().values(), self.process]:
                owner.evaluate_at(values)
        except ValueError:
            return False
        return True

    def simulate(
        self,
        values: Values,
        rng: np.random.Generator,
        shape: tuple[int, ...],
        spread: float | None = None,
    ) -> np.ndarray:
        """Rows of this `shape`, with one more axis if rows are vectors."""
        rows = self.draw_from_prior(values, rng, int(np.prod(shape[:-1])))[1]
        rows = rows.reshape(*shape, *rows.shape[2:])
        if spread is None or self.support.low > -np.inf or self.support.integer:
            return rows
        # A vague base measure would start the rows where their children's likelihoods overflow.
        return simulation.limit_spread(rows, spread, rng)

    def draw_from_prior(
        self, values: Values, rng: np.random.Generator, draws: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Labels and rows for each of the `draws` draws of the hyperparameters in `values`."""
        labels, rows = simulation.draw_from_prior(
            self.family, self.process, self.rows, Graph(self.operands), values, rng, draws
        )
        return labels, rows[..., 0] if self.has_scalar_rows else rows

    def __str__(self) -> str:
        return f"{self.name} ~ Mixture({self.family!r}, {self.process!r})"


def list_mixtures(graph: Graph) -> list[Mixture]:
    """The graph's mixtures, in its order."""
    return [variable for variable in graph.variables if isinstance(variable, Mixture)]


def _format_column(prefix: str, key: Any) -> str:
    return "" if key is None else prefix + format_value(key)
