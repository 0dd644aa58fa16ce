"""Posteriors and marginals from a family's required methods, without its optional overrides."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gibbskit.compiler import Named, named
from gibbskit.family_formulas import FamilyFormulas
from gibbskit.mixtures.component import draw_typical_parameters

Row = tuple[Any, ...]
"""`y`, then the known values."""


def create_zero_statistics(family: FamilyFormulas, example: Row) -> Named:
    return named(**{k: np.zeros_like(x) for k, x in vars(family.statistics(*example)).items()})


def sum_statistics(family: FamilyFormulas, rows: Sequence[Row]) -> Named:
    total = create_zero_statistics(family, rows[0])
    for row in rows:
        total = family.merged(total, family.statistics(*row), 1.0)
    return total


def compute_posterior(family: FamilyFormulas, rows: Sequence[Row]) -> Any:
    return family.updated(sum_statistics(family, rows)) if rows else family


def compute_log_marginal(family: FamilyFormulas, rows: Sequence[Row]) -> float:
    with np.errstate(all="ignore"):
        updated = compute_posterior(family, rows)
        theta, log_ratio = draw_typical_parameters(family, updated, np.random.default_rng(0))
        return log_ratio + sum(family.log_likelihood(theta, *row) for row in rows)
