"""Vector rows of which only some entries are observed."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import Generator

from gibbskit.expressions.calls import RowCall
from gibbskit.expressions.constant import Constant
from gibbskit.expressions.expression import Expression, Values
from gibbskit.variables.variable import Variable


def get_marginal_function(variable: Variable) -> Callable[..., Any] | None:
    return getattr(variable.distribution.declared_by, "log_marginal_density", None)


def build_marginal_log_density(variable: Variable, y: Expression | None = None) -> Expression:
    """For each row, the log density of the entries of `y` (default: the data) that are not NaN."""
    if (function := get_marginal_function(variable)) is None:
        raise ValueError(
            f"{variable.title} has a partly missing row, but no density for the observed entries "
            "alone. A Variable subclass gives it as the static method "
            "log_marginal_density(y, **parameters), where y has NaN for each missing entry."
        )
    if y is None:
        y = Constant.from_array(variable.evaluate({}).reshape(variable.shape))
    supports = {"y": variable.support, **variable.parameters}
    ranks = {key: support.event_rank for key, support in supports.items()}
    return RowCall(function, {"y": y, **variable.arguments}, ranks)


def evaluate_observed_log_density(variable: Variable, values: Values) -> np.ndarray:
    """The log density of the observed entries of each of `variable.present_rows`."""
    if not variable.has_partial_rows:
        return variable.evaluate_log_density(values)[variable.present_rows]
    density = build_marginal_log_density(variable)
    if not variable.has_valid_parameters(values):
        return np.full(len(variable.present_rows), -np.inf)
    return np.fmax(density.evaluate(values)[variable.present_rows], -np.inf)


def merge_observed(variable: Variable, draws: np.ndarray) -> np.ndarray:
    """`draws`, with each observed entry at its value."""
    observed = variable.observed
    return draws if observed is None else np.where(np.isnan(observed), draws, observed)


def complete_rows(
    variable: Variable, draws: np.ndarray, values: Values, rng: Generator
) -> np.ndarray:
    """Like `merge_observed`, but a row that this makes invalid keeps the sum of its `draws`."""
    merged = merge_observed(variable, draws)
    if not variable.has_partial_rows:
        return merged
    is_valid = variable.evaluate_log_density({**values, variable.name: merged}) > -np.inf
    rows, observed, draws = (
        np.reshape(x, (variable.row_count, -1)) for x in (merged, variable.evaluate({}), draws)
    )
    selected = np.intersect1d(np.flatnonzero(~is_valid), variable.free_rows)
    observed, draws = observed[selected], draws[selected]
    remainders = draws.sum(axis=1) - np.nansum(observed, axis=1)
    shares = np.isnan(observed) * np.abs(draws)
    shares = np.where(shares.any(axis=1, keepdims=True), shares, np.isnan(observed))
    shares /= shares.sum(axis=1, keepdims=True)
    if variable.support.integer:
        filled = rng.multinomial(np.maximum(remainders, 0).astype(np.int64), shares)
    else:
        filled = remainders[:, None] * shares
    rows[selected] = np.where(np.isnan(observed), filled, observed)
    return rows.ravel()
