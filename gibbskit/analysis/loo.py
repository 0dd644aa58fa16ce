"""How well fits predict each observed row from all the others."""

import warnings
from collections.abc import Mapping
from functools import partial
from typing import Any

import attrs
import numpy as np
import pandas as pd

from gibbskit.analysis.future_series import is_process, is_series
from gibbskit.analysis.pointwise import get_scored_draws, group_equivalent_rows
from gibbskit.analysis.row_scores import score_rows
from gibbskit.analysis.traces import select_observed_rows
from gibbskit.expressions.entry_names import get_axis_labels, select_labels
from gibbskit.trace.posterior_draws import PosteriorDraws
from gibbskit.variables.censoring import get_intervals
from gibbskit.variables.variable import Variable

MIN_DRAWS = 50


@attrs.frozen(eq=False, repr=False)
class LeaveOneOut:
    """How well a model predicts each observed row from all the others. Higher `elpd` is better."""

    pointwise: pd.DataFrame
    """For each row, by its label: `variable`, `elpd`, `p_loo`, `pareto_k` and `reliable`."""
    _fingerprints: np.ndarray

    @property
    def elpd(self) -> float:
        """The sum over rows of log p(row | all other rows)."""
        return float(self.pointwise.elpd.to_numpy().sum())

    @property
    def se(self) -> float:
        """The standard error of `elpd`, from its variation between rows."""
        return _compute_standard_error_of_sum(self.pointwise.elpd.to_numpy())

    @property
    def p_loo(self) -> float:
        """The effective number of parameters: in-sample log predictive density minus `elpd`."""
        return float(self.pointwise.p_loo.to_numpy().sum())

    @property
    def pareto_k(self) -> pd.Series:
        """The Pareto shape of each row's importance ratios, or NaN if they were not smoothed."""
        return self.pointwise.pareto_k

    @property
    def n_unreliable(self) -> int:
        """The number of rows whose scores the draws cannot estimate accurately."""
        return int((~self.pointwise.reliable).sum())

    def __repr__(self) -> str:
        return (
            f"LeaveOneOut(elpd={self.elpd:.2f}, se={self.se:.2f}, p_loo={self.p_loo:.2f}, "
            f"rows={len(self.pointwise)}, n_unreliable={self.n_unreliable})"
        )


def loo(fit: PosteriorDraws, variable: Any = None, name: str | None = None) -> LeaveOneOut:
    """The scores of one observed variable's rows, or by default of all observed rows."""
    observed = select_observed_rows(fit, variable)
    is_alone = sum(x.is_observed for x in fit.graph.variables) == 1
    for joint in (x for x in observed if is_process(x) and (is_series(x) or is_alone)):
        raise ValueError(
            f"loo does not apply to {joint.title}: its entries are dependent, so it is one row, "
            "and leaving that out leaves none of its data. Fit the earlier entries, and compare "
            "forecasts or imputations with the rest."
        )
    result = LeaveOneOut(
        pd.concat(
            [
                fit.get_cached(
                    ("loo", x.name), partial(_compute_pointwise_scores, fit, x, observed[x])
                )
                for x in observed
            ]
        ).copy(),
        np.concatenate([_compute_row_fingerprints(*item) for item in observed.items()]),
    )
    if result.n_unreliable:
        fit_context = "" if name is None else f" in {name!r}"
        unreliable_rows = result.pointwise[~result.pointwise.reliable]
        label = unreliable_rows.index[0]
        label = ", ".join(map(str, label)) if isinstance(label, tuple) else label
        warnings.warn(
            f"The leave-one-out scores of {len(unreliable_rows)} of {len(result.pointwise)} "
            f"rows{fit_context} are unreliable, such as "
            f"{unreliable_rows.variable.iloc[0]}[{label}] with Pareto k "
            f"{unreliable_rows.pareto_k.iloc[0]:.2f}: the draws do not cover the posterior "
            "without the row, or its own latent variables cannot be integrated out. "
            "Refit without each of them, or let the model allow more spread between rows.",
            stacklevel=3,
        )
    return result


def compare(fits: Mapping[str, PosteriorDraws], variable: str | None = None) -> pd.DataFrame:
    """Rank fits of the same data by leave-one-out score, best first.

    `fits` maps names to results of `Model.sample`. All observed rows are scored, or those of the
    named `variable`. The columns are `elpd`, `se`, `p_loo`, the `difference` from the best fit,
    its standard error `difference_se`, and `n_unreliable`.
    """
    if not isinstance(fits, Mapping) or not all(
        isinstance(x, PosteriorDraws) for x in fits.values()
    ):
        raise TypeError("compare takes a mapping from names to fits, as in {'simple': fit, ...}.")
    if not fits:
        raise ValueError("compare needs at least one fit.")
    results = {name: loo(fit, variable, name) for name, fit in fits.items()}
    names = sorted(results, key=lambda name: -results[name].elpd)
    best, rows = results[names[0]], []
    for name in names:
        result = results[name]
        order = _match_rows(result, best)
        if order is None and sorted(result._fingerprints) == sorted(best._fingerprints):
            raise ValueError(
                f"{name!r} and {names[0]!r} were fitted to different data, or to the same rows in "
                "orders that their labels do not relate. Give observed the same order or labels: "
                "the long form of a matrix runs row by row, or has an index level for each axis."
            )
        if order is None:
            row_counts = len(result.pointwise), len(best.pointwise)
            detail = (
                "other values"
                if row_counts[0] == row_counts[1]
                else "{} and {} observed rows".format(*row_counts)
            )
            raise ValueError(
                f"{name!r} and {names[0]!r} were fitted to different data ({detail}), so their "
                "scores cannot be compared. "
                "Give both the same rows in the same units, or name one variable to score."
            )
        differences = result.pointwise.elpd.to_numpy()[order] - best.pointwise.elpd.to_numpy()
        comparison = (
            differences.sum(),
            _compute_standard_error_of_sum(differences),
            result.n_unreliable,
        )
        rows.append((result.elpd, result.se, result.p_loo, *comparison))
    columns = ["elpd", "se", "p_loo", "difference", "difference_se", "n_unreliable"]
    return pd.DataFrame(rows, names, columns)


def _match_rows(result: LeaveOneOut, other: LeaveOneOut) -> np.ndarray | None:
    """The row of `result` for each row of `other`: by label if that agrees, or by position."""
    index, other_index = result.pointwise.index, other.pointwise.index
    if len(index) != len(other_index):
        return None
    if index.nlevels > 1 and None not in index.names and set(index.names) == set(other_index.names):
        index = index.reorder_levels(other_index.names)
    index, other_index = index.to_flat_index(), other_index.to_flat_index()
    orders = [index.get_indexer(other_index)] if index.is_unique and other_index.is_unique else []
    for order in [*orders, np.arange(len(index))]:
        if order.min() >= 0 and np.array_equal(result._fingerprints[order], other._fingerprints):
            return order
    return None


def _compute_row_fingerprints(variable: Variable, rows: np.ndarray) -> np.ndarray:
    """A hash of each row's cells, invariant to column order and label encoding."""
    supports = variable.column_supports
    total = np.zeros(len(rows), np.uint64)
    for key, values in variable.observed_columns.items():
        cells = values[rows].reshape(len(rows), -1)
        hashes, is_present = pd.util.hash_array(cells.ravel() + 0.0), ~np.isnan(cells.ravel())
        if (categories := supports[key].categories) is not None:
            labels = pd.Index(categories, tupleize_cols=False).to_numpy()
            labels = labels.astype(float if labels.dtype.kind in "biuf" else object)
            hashes[is_present] = pd.util.hash_array(labels)[cells.ravel()[is_present].astype(int)]
        total += (hashes * is_present).reshape(cells.shape).sum(axis=1)
    if variable.is_censored:  # The value that represents an interval depends on the support.
        low, high = (bounds[rows] + 0.0 for bounds in get_intervals(variable))
        hashes = 3 * pd.util.hash_array(low) + pd.util.hash_array(high)
        total = np.where(low < high, hashes, total)
    return total


def _compute_pointwise_scores(
    fit: PosteriorDraws, variable: Variable, rows: np.ndarray
) -> pd.DataFrame:
    draw_count = fit.shape[0] * len(get_scored_draws(variable, fit))
    if draw_count < MIN_DRAWS:
        raise ValueError(f"loo needs at least {MIN_DRAWS} draws, but only {draw_count} are usable.")
    group_ids = group_equivalent_rows(variable, fit, rows)
    _, first, group = np.unique(group_ids, return_index=True, return_inverse=True)
    scores = score_rows(variable, fit, rows[first], np.bincount(group))[group]
    columns = {
        "variable": variable.name,
        "elpd": scores["elpd"],
        "p_loo": scores["lppd"] - scores["elpd"],
        "pareto_k": scores["pareto_k"],
        "reliable": scores["reliable"],
    }
    batch_axes = get_axis_labels(variable)[: len(variable.batch_shape)]
    return pd.DataFrame(columns, select_labels(batch_axes, rows))


def _compute_standard_error_of_sum(terms: np.ndarray) -> float:
    return float(np.sqrt(len(terms) * terms.var()))
