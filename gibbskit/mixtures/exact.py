"""The posterior and marginal of a family alone, for rows that have the same parameters."""

from typing import Any, TypeVar

import numpy as np

from gibbskit.compiler import run_function
from gibbskit.family_formulas import FamilyFormulas
from gibbskit.mixtures.component import Component, bind_component, draw_typical_parameters
from gibbskit.mixtures.component_methods import ComponentMethods
from gibbskit.mixtures.rows import read_rows
from gibbskit.variables.graph import Graph

Family = TypeVar("Family", bound=FamilyFormulas)


def require_constant_fields(family: FamilyFormulas) -> None:
    for part in family.parts().values():
        for name in part.variable_fields():
            raise ValueError(f"{name} of {type(part).__name__} is a variable: sample a Model.")


def _add_rows(component: ComponentMethods, stats: np.ndarray, row_count: int) -> None:
    for row in range(row_count):
        component.add_row(stats, row, 1.0)


def _compute_log_likelihoods(
    component: ComponentMethods, theta: np.ndarray, out: np.ndarray
) -> None:
    for row in range(len(out)):
        out[row] = component.log_likelihood(theta, row)


def _update_parts(
    family: FamilyFormulas, y: Any, known: Any
) -> tuple[Component | None, list[Any], int]:
    require_constant_fields(family)
    rows = read_rows(family, y, known, f"The data for {type(family).__name__}")
    rows = rows.take(~rows.missing)
    if not rows.size:
        return None, list(family.parts().values()), 0
    component = bind_component(family, rows, Graph([]), np.zeros(0))
    stats = np.zeros(component.stats_size)
    run_function(_add_rows, component.methods, stats, rows.size, operation_count=rows.size)
    posteriors = [part.family.updated(part.stats.read(stats)) for part in component.parts]
    return component, posteriors, rows.size


def compute_posterior(family: Family, y: Any, known: Any) -> Family:
    posteriors = dict(zip(family.parts(), _update_parts(family, y, known)[1], strict=True))
    return posteriors[None] if None in posteriors else type(family)(posteriors)  # type: ignore[call-arg]


def compute_log_marginal(family: FamilyFormulas, y: Any, known: Any) -> float:
    component, posteriors, row_count = _update_parts(family, y, known)
    if component is None:
        return 0.0
    theta, total, rng = np.zeros(component.theta_size), 0.0, np.random.default_rng(0)
    for part, posterior in zip(component.parts, posteriors, strict=True):
        with np.errstate(all="ignore"):
            parameters, log_ratio = draw_typical_parameters(part.family, posterior, rng)
        part.theta.write(theta, parameters)
        total += log_ratio
    terms = np.empty(row_count)
    run_function(
        _compute_log_likelihoods, component.methods, theta, terms, operation_count=row_count
    )
    return float(total + terms.sum())
