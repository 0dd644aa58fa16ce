"""The per-row normalising term that `log_predictive` may omit."""

from collections.abc import Callable
from typing import Any, Self

import attrs
import numpy as np
from numpy.random import Generator

from gibbskit.compiler import PassedByReference, combine_objects
from gibbskit.family_formulas import FamilyFormulas
from gibbskit.mixtures.component import Component, Part, draw_typical_parameters


@attrs.frozen(eq=False)
class RowTerms(PassedByReference):
    parts: Any
    cached_terms: np.ndarray
    """NaN until computed."""
    depends_on_hyperparameters: bool
    """Whether the terms depend on hyperparameters that are variables."""
    rng: Generator

    @classmethod
    def from_component(
        cls,
        component: Component,
        row_count: int,
        depends_on_hyperparameters: bool,
        needed: bool = True,
    ) -> Self:
        """Unless `needed`, every term is zero, and there is less to compile."""
        parts = [
            _PartTerm(x, _select_formula(type(x.family)) if needed else _return_zero)
            for x in component.parts
        ]
        # Up to rounding error, the terms do not depend on the sampled parameters.
        return cls(
            combine_objects(parts, "evaluate_at"),
            np.full(row_count, np.nan),
            depends_on_hyperparameters,
            np.random.default_rng(0),
        )

    def evaluate_at(self, row: int) -> float:
        if self.depends_on_hyperparameters or self.cached_terms[row] != self.cached_terms[row]:
            self.cached_terms[row] = self.parts.evaluate_at(row, self.rng)
        return self.cached_terms[row]


@attrs.frozen(eq=False)
class _PartTerm(PassedByReference):
    part: Part
    formula: Callable[..., float]

    def evaluate_at(self, row: int, rng: Generator) -> float:
        if not self.part.rows.is_present(row):
            return 0.0
        family = self.part.family
        return self.formula(family, rng, self.part.rows.get_row(family, row))


def _select_formula(family_type: type[FamilyFormulas]) -> Callable[..., float]:
    if family_type.log_predictive is FamilyFormulas.log_predictive:
        return _compute_from_normalizers
    return (
        _return_zero
        if family_type.log_kernel is FamilyFormulas.log_kernel
        else _compute_from_kernel
    )


def _compute_from_normalizers(family: Any, rng: Generator, cells: Any) -> float:
    theta, log_ratio = draw_typical_parameters(
        family, family.updated(family.statistics(*cells)), rng
    )
    log_marginal = family.log_likelihood(theta, *cells) + log_ratio
    return log_marginal - family.log_predictive(family.predictive_constants(), *cells)


def _compute_from_kernel(family: Any, rng: Generator, cells: Any) -> float:
    theta = family.updated(family.statistics(*cells)).sample_parameters(rng)
    return family.log_likelihood(theta, *cells) - family.log_kernel(theta, *cells)


def _return_zero(family: Any, rng: Generator, cells: Any) -> float:
    return 0.0
