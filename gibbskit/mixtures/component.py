"""A family bound to its rows, with clusters as flat vectors: the interface that kernels use.

Each part of a family owns a slice of a cluster's vectors.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import attrs
import numpy as np
from numpy.random import Generator

from gibbskit.compiler import (
    Named,
    PassedByReference,
    combine_objects,
    compute_packed_size,
    pack,
    unpack,
)
from gibbskit.expressions.codegen import Formula
from gibbskit.expressions.expression import Expression
from gibbskit.family_formulas import FamilyFormulas
from gibbskit.hyperparameters import find_read_fields
from gibbskit.mixtures.component_methods import ComponentMethods
from gibbskit.mixtures.row_access import RowAccess, build_row_access
from gibbskit.mixtures.rows import Columns, Rows
from gibbskit.variables.graph import Graph


@attrs.frozen(eq=False)
class Predictor:
    posterior: FamilyFormulas
    constants: Named


@attrs.frozen(eq=False)
class PackedSlice(PassedByReference):
    """The location, in a cluster's vector, of an object with the structure of `template`."""

    template: Any
    start: int

    def read(self, vector: np.ndarray) -> Any:
        return unpack(self.template, vector, self.start)

    def write(self, vector: np.ndarray, value: Any) -> float:
        pack(value, vector, self.start)
        return 0.0


@attrs.frozen(eq=False)
class Part(PassedByReference):
    """Implements `ComponentMethods` for one part of a family."""

    formula: Formula
    values: np.ndarray
    rows: RowAccess
    stats: PackedSlice
    theta: PackedSlice
    predictor: PackedSlice
    add_block_kernels: Callable[..., None]
    compute_log_marginal: Callable[..., float]

    @property
    def family(self) -> FamilyFormulas:
        return self.formula.evaluate_at(self.values, 0)

    def add_row(self, stats: np.ndarray, row: int, weight: float) -> float:
        if self.rows.is_present(row):
            family, total = self.family, self.stats.read(stats)
            self.stats.write(stats, family.added(total, weight, *self.rows.get_row(family, row)))
        return 0.0

    def merge_statistics(self, stats: np.ndarray, other: np.ndarray) -> float:
        merged = self.family.merged(self.stats.read(stats), self.stats.read(other), 1.0)
        return self.stats.write(stats, merged)

    def draw_parameters(self, stats: np.ndarray, theta: np.ndarray, rng: Generator) -> float:
        posterior = self.family.updated(self.stats.read(stats))
        return self.theta.write(theta, posterior.sample_parameters(rng))

    def prepare_predictor(self, stats: np.ndarray, predictor: np.ndarray) -> float:
        posterior = self.family.updated(self.stats.read(stats))
        return self.predictor.write(
            predictor, Predictor(posterior, posterior.predictive_constants())
        )

    def log_evidence(self, stats: np.ndarray) -> float:
        return self.family.log_evidence(self.stats.read(stats))

    def log_prior(self, theta: np.ndarray) -> float:
        return self.family.log_prior(self.theta.read(theta))

    def log_likelihood(self, theta: np.ndarray, row: int) -> float:
        if not self.rows.is_present(row):
            return 0.0
        family = self.family
        return family.log_likelihood(self.theta.read(theta), *self.rows.get_row(family, row))

    def sample_row(self, theta: np.ndarray, row: int, rng: Generator) -> float:
        family = self.family
        known = self.rows.get_row(family, row)[1:]
        self.rows.y[row] = family.sample_data(self.theta.read(theta), rng, *known)
        return 0.0

    def add_log_predictives(self, predictors: np.ndarray, row: int, out: np.ndarray) -> float:
        if self.rows.is_present(row):
            cells = self.rows.get_row(self.family, row)
            for k in range(len(out)):
                predictor = self.predictor.read(predictors[k])
                out[k] += predictor.posterior.log_predictive(predictor.constants, *cells)
        return 0.0

    def add_log_kernels(self, thetas: np.ndarray, start: int, stop: int, out: np.ndarray) -> float:
        self.add_block_kernels(self, thetas, start, stop, out)
        return 0.0

    def add_log_marginals(self, out: np.ndarray, rng: Generator) -> float:
        family = self.family
        constants = family.predictive_constants()
        for row in range(len(out)):
            if self.rows.is_present(row):
                out[row] += self.compute_log_marginal(
                    family, constants, rng, self.rows.get_row(family, row)
                )
        return 0.0


_METHOD_NAMES = [name for name in vars(ComponentMethods) if not name.startswith("_")]


def _add_kernels_by_row(
    part: Part, thetas: np.ndarray, start: int, stop: int, out: np.ndarray
) -> None:
    family, rows = part.family, part.rows
    for k in range(len(thetas)):
        theta, scores = part.theta.read(thetas[k]), out[k]
        for j in range(stop - start):
            if rows.is_present(start + j):
                scores[j] += family.log_kernel(theta, *rows.get_row(family, start + j))


def _add_kernels_vectorised(
    part: Part, thetas: np.ndarray, start: int, stop: int, out: np.ndarray
) -> None:
    family, count = part.family, stop - start
    block, previous_scores = part.rows.get_block(family, start, stop), np.empty(count)
    for k in range(len(thetas)):
        scores = out[k, :count]
        for j in range(count):  # Both loops compile to nothing if no row can be missing.
            if not part.rows.is_present(start + j):
                previous_scores[j] = scores[j]
        family.add_log_kernels(part.theta.read(thetas[k]), scores, *block)
        for j in range(count):
            if not part.rows.is_present(start + j):
                scores[j] = previous_scores[j]


def _compute_marginal_from_predictive(
    family: FamilyFormulas, constants: Named, rng: Generator, cells: Any
) -> float:
    return family.log_predictive(constants, *cells)


def _compute_marginal_from_draw(
    family: FamilyFormulas, constants: Named, rng: Generator, cells: Any
) -> float:
    posterior = family.updated(family.statistics(*cells))
    theta, log_ratio = draw_typical_parameters(family, posterior, rng)
    return family.log_kernel(theta, *cells) + log_ratio


def draw_typical_parameters(
    prior: FamilyFormulas, posterior: FamilyFormulas, rng: Generator
) -> tuple[Named, float]:
    """A theta and its log(prior / posterior), which times the likelihood is the marginal.

    That holds at any theta (Besag 1989), and is most precise at a posterior draw.
    """
    for _ in range(1000):
        theta = posterior.sample_parameters(rng)
        log_ratio = prior.log_prior(theta) - posterior.log_prior(theta)
        if -np.inf < log_ratio < np.inf:
            return theta, log_ratio
    raise FloatingPointError("log_prior is not finite at the posterior's own draws.")


class Component(NamedTuple):
    """`methods` combines those of all `parts`. The sizes are those of a cluster's vectors."""

    methods: ComponentMethods
    parts: list[Part]
    stats_size: int
    theta_size: int
    predictor_size: int


def bind_component(
    family: FamilyFormulas, rows: Rows, graph: Graph, values: np.ndarray
) -> Component:
    """Hyperparameters that are variables are read from `values`, which must already be valid."""
    parts, starts = [], [0, 0, 0]
    for (key, part), columns in zip(family.parts().items(), rows.parts, strict=True):
        access = build_row_access(part, columns, may_be_missing=key is not None)
        templates = _build_templates(part.evaluate_at(graph.unflatten(values)), access, columns)
        slices = [PackedSlice(*pair) for pair in zip(templates, starts, strict=True)]
        starts = [packed.start + compute_packed_size(packed.template) for packed in slices]
        add_block_kernels = (
            _add_kernels_by_row if part.add_log_kernels is None else _add_kernels_vectorised
        )
        has_default_predictive = type(part).log_predictive is FamilyFormulas.log_predictive
        compute_log_marginal = (
            _compute_marginal_from_draw
            if has_default_predictive
            else _compute_marginal_from_predictive
        )
        stats, theta, predictor = slices
        parts.append(
            Part(
                part.build_formula(graph),
                values,
                access,
                stats,
                theta,
                predictor,
                add_block_kernels,
                compute_log_marginal,
            )
        )
    return Component(combine_objects(parts, *_METHOD_NAMES), parts, *starts)


def _build_templates(
    family: FamilyFormulas, access: RowAccess, columns: Columns
) -> tuple[Any, ...]:
    present = np.flatnonzero(~columns.missing[:1000])
    y, *known = access.get_row(family, present[0] if len(present) else 0)
    with np.errstate(all="ignore"):
        stats = family.statistics(np.nan_to_num(y), *known)
        theta = family.sample_parameters(np.random.default_rng(0))
        for method, result in ("statistics", stats), ("sample_parameters", theta):
            if not isinstance(result, Named):
                name = type(family).__name__
                raise TypeError(f"{name}.{method} must return gibbskit.named(...), not {result!r}.")
        posterior = family.updated(unpack(stats, np.zeros(compute_packed_size(stats)), 0))
        return stats, theta, Predictor(posterior, posterior.predictive_constants())


def find_likelihood_hyperparameters(family: FamilyFormulas) -> set[Expression]:
    """The unknowns in fields that could change a row's likelihood or statistics."""
    unknowns = set[Expression]()
    for part in family.parts().values():
        if fields := part.variable_fields():
            names = find_read_fields(type(part), "statistics", "log_likelihood")
            for name in fields.keys() & {*names, *part.known_defaults()}:
                unknowns |= fields[name].unknowns
    return unknowns


def rows_depend_on_hyperparameters(family: FamilyFormulas) -> bool:
    return bool(find_likelihood_hyperparameters(family))
