"""`Predictive`: the distribution of one new row."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import attrs
import numpy as np
import pandas as pd

from gibbskit.analysis.predictive.mixing_measure import MixingMeasure, find_unique_rows
from gibbskit.analysis.predictive.new_rows import RowConverter, restore_labels
from gibbskit.analysis.predictive.scoring import Scorer
from gibbskit.analysis.predictive.univariate import UnivariatePredictive
from gibbskit.arguments import raise_unknown_name, validate_integer
from gibbskit.data.arrays import Column, read_array, read_numbers
from gibbskit.data.conversion import materialize_iterator
from gibbskit.data.tables import list_column_names
from gibbskit.data.validation import check_support, get_shared_index, read_values
from gibbskit.family_formulas import FamilyFormulas
from gibbskit.memory import require_memory
from gibbskit.mixtures.exact import require_constant_fields
from gibbskit.mixtures.mixture import Mixture
from gibbskit.mixtures.rows import Rows
from gibbskit.support import OPEN_UNIT, PROBABILITY, REAL
from gibbskit.threads import map_in_threads
from gibbskit.trace.posterior_draws import PosteriorDraws

T = TypeVar("T")


@attrs.frozen(eq=False, repr=False, slots=False)
class Predictive:
    """The distribution of one new row, from `fit.predictive(mixture)` or `family.predictive()`.

    Methods return the posterior predictive value. With `per_draw=True` they return an array with
    leading axes (chain, draw): one value per draw of the random distribution, including its
    weights. If known values were given per row, results are per row too.
    """

    _scorer: Scorer
    _converter: RowConverter

    def __repr__(self) -> str:
        return f"<{self._converter.error_context}>"

    def _get_draw_indices(self, per_draw: bool, row_count: int) -> np.ndarray:
        """Return the result's draw indices, after checking that `row_count` rows fit in memory."""
        draw_count = self._scorer.measure.size if per_draw else 1
        remedy = "Pass fewer rows per call, or select fewer draws with fit.isel."
        require_memory(
            32 * draw_count * row_count,
            f"{self._converter.error_context} for {row_count:,} rows",
            remedy,
        )
        return np.arange(draw_count)

    def _get_result_shape(self, shape: tuple[int, ...], per_draw: bool) -> tuple[int, ...]:
        return self._scorer.measure.shape + shape if per_draw else shape

    def _reshape_result(self, values: np.ndarray, shape: tuple[int, ...], per_draw: bool) -> Any:
        result = values.reshape(self._get_result_shape(shape, per_draw))
        return result if result.ndim else float(result)

    def column(self, name: Any) -> "Predictive":
        """The predictive of one column of a `Product`, or of a tuple that is one of its groups."""
        keys = list(self._converter.family.parts())
        if keys == [None]:
            raise TypeError(
                f"{self._converter.error_context} has no columns: its family is not a Product."
            )
        if name not in keys:
            for group in (key for key in keys if name in list_column_names(key)):
                raise ValueError(f"Column {name!r} is in a group. Pass the full key: {group!r}.")
            raise_unknown_name(name, keys, f"{self._converter.error_context} has no column")
        part_index = keys.index(name)
        return Predictive(self._scorer.parts[part_index], self._converter.select_part(part_index))

    def log_density(self, x: Any, *, per_draw: bool = False) -> Any:
        """The log density, or log probability, of each new row: `-inf` outside the support.

        Missing values and omitted columns are marginalised out. An entirely missing row gives 0.
        """
        rows, is_single = self._converter.read_data(x)
        return self._reshape_result(
            self._score_rows(rows, per_draw), () if is_single else (rows.size,), per_draw
        )

    def _score_rows(self, rows: Rows, per_draw: bool) -> np.ndarray:
        scorer, draws = self._scorer, self._get_draw_indices(per_draw, rows.size)
        out = np.tile(np.where(rows.missing, 0, -np.inf), (len(draws), 1))
        if len(
            valid_indices := np.flatnonzero(self._converter.is_in_support(rows) & ~rows.missing)
        ):
            columns = [
                x[valid_indices] for part in rows.parts for x in (part.y, *part.known.values())
            ]
            first_indices, group_indices = find_unique_rows(np.column_stack(columns))
            rows = rows.take(valid_indices[first_indices])
            if per_draw:
                scores, _ = scorer.score_sampled(rows, draws, 0, rows.size)
            else:
                scores = scorer.compute_log_density(rows)
            out[:, valid_indices] = scores.reshape(len(draws), -1)[:, group_indices]
        return out

    def density(self, x: Any, *, per_draw: bool = False) -> Any:
        """The density, or probability, of each new row: 0 outside the support."""
        return np.exp(self.log_density(x, per_draw=per_draw))

    def band(self, x: Any, *, level: float = 0.95) -> pd.DataFrame:
        """The density at each x as `mean`, within its credible interval from `lower` to `upper`."""
        check_support(read_numbers(level, "level"), OPEN_UNIT, "level")
        x = materialize_iterator(x)
        rows, _ = self._converter.read_data(x)
        limits = np.empty((2, rows.size))
        batch_size = max(1, 2**22 // self._scorer.measure.size)
        for start in range(0, rows.size, batch_size):
            densities = np.exp(self._score_rows(rows.take(slice(start, start + batch_size)), True))
            limits[:, start : start + batch_size] = np.quantile(
                densities, [(1 - level) / 2, (1 + level) / 2], axis=0
            )
        index = rows.row_index
        if None in self._converter.family.parts() and rows.parts[0].y.ndim == 1:
            index = pd.Index(np.resize(read_array(x, "x").values, rows.size), name="x")
        columns = {
            "mean": np.exp(self._score_rows(rows, False)[0]),
            "lower": limits[0],
            "upper": limits[1],
        }
        return pd.DataFrame(columns, index=index)

    def sample(self, size: int, *, rng: Any = None, per_draw: bool = False) -> Any:
        """`size` independent new rows: an array, or for a `Product` a DataFrame."""
        size, rng = validate_integer(size, "size", 0), np.random.default_rng(rng)
        scorer, draws = self._scorer, self._get_draw_indices(per_draw, size)
        rows = self._converter.template.take(
            np.tile(self._converter.get_template_indices(size), len(draws))
        )
        if size:
            scorer.overwrite_rows(rows, scorer.sample_terms(size, rng, per_draw), rng)
        return self._converter.format_rows(rows, self._get_result_shape((size,), per_draw))

    def impute(self, rows: Any, *, rng: Any = None, per_draw: bool = False) -> Any:
        """The rows, with each missing value sampled conditional on the rest of its row.

        Columns omitted from a table are also sampled and appended.
        """
        (input_rows, is_single), rng = (
            self._converter.read_data(rows, strict=True),
            np.random.default_rng(rng),
        )
        scorer, draws = self._scorer, self._get_draw_indices(per_draw, input_rows.size)
        imputed_rows = input_rows.take(np.tile(np.arange(input_rows.size), len(draws)))
        is_incomplete = np.logical_or.reduce([part.missing for part in input_rows.parts])
        if is_incomplete.any():
            incomplete_rows, indices = (
                input_rows.take(is_incomplete),
                np.flatnonzero(np.tile(is_incomplete, len(draws))),
            )
            if input_rows.missing[is_incomplete].all():
                selection = scorer.sample_terms(incomplete_rows.size, rng, per_draw)
            elif per_draw:
                _, selection = scorer.score_sampled(
                    incomplete_rows, draws, 0, incomplete_rows.size, rng
                )
            else:
                _, selection = scorer.score_expected(incomplete_rows, rng)
            sampled_rows = imputed_rows.take(indices)
            scorer.overwrite_rows(sampled_rows, selection, rng)
            for part, sampled_part in zip(imputed_rows.parts, sampled_rows.parts, strict=True):
                is_missing = part.missing[indices]
                part.y[indices[is_missing]] = sampled_part.y[is_missing]
        shape = (input_rows.size,) if not is_single or len(input_rows.parts) > 1 else ()
        result = self._converter.format_rows(
            imputed_rows, self._get_result_shape(shape, per_draw), input_rows.row_index
        )
        return result if per_draw else restore_labels(rows, result)

    @functools.cached_property
    def _univariates(self) -> list[UnivariatePredictive]:
        """One univariate predictive per row of known values; equal rows share an instance."""
        family, (template, *_) = self._converter.family, self._converter.template.parts
        if None not in family.parts() or family.support.is_vector or family.support.categories:
            raise TypeError(
                f"{self._converter.error_context} has no order, since its rows are "
                "vectors, tables or labels. "
                "Use density or sample, or select a numeric column with column(name)."
            )
        first_indices, group_indices = find_unique_rows(
            np.column_stack([template.y, *template.known.values()])
        )
        unique_predictives = [
            UnivariatePredictive(self._scorer, self._converter.select_row(row))
            for row in first_indices
        ]
        return [unique_predictives[j] for j in group_indices]

    def _evaluate_univariate(
        self, method: Callable[..., np.ndarray], x: Column, per_draw: bool
    ) -> Any:
        values, univariates = x.values, self._univariates
        if self._converter.is_per_row and not values.ndim:
            values = np.full(len(univariates), values)
        get_shared_index(
            [x.row_index, self._converter.template.row_index], self._converter.error_context
        )
        out = np.empty((len(self._get_draw_indices(per_draw, values.size)), values.size))

        def fill_group(predictive: UnivariatePredictive, indices: list[int]) -> None:
            out[:, indices] = method(predictive, values.ravel()[indices], per_draw)

        _apply_by_group(
            fill_group,
            [univariates[j] for j in self._converter.get_template_indices(values.size)],
            per_draw,
        )
        return self._reshape_result(out, values.shape, per_draw)

    def cdf(self, x: Any, *, per_draw: bool = False) -> Any:
        """P(new row ≤ x), for rows that are single ordered numbers."""
        return self._evaluate_univariate(
            UnivariatePredictive.compute_cdf, read_values(x, REAL, "x"), per_draw
        )

    def quantile(self, q: Any, *, per_draw: bool = False) -> Any:
        """The smallest x whose `cdf` is at least `q`."""
        column = read_values(q, REAL, "q")
        check_support(column, PROBABILITY, "q")
        return self._evaluate_univariate(UnivariatePredictive.compute_quantile, column, per_draw)

    def mean(self, *, per_draw: bool = False) -> Any:
        """The mean of a new row: infinite, or NaN, if a tail is too heavy for it to exist."""
        return self._evaluate_univariate(
            UnivariatePredictive.compute_mean, Column(np.zeros(()), None), per_draw
        )

    def probability_less(self, other: "Predictive", *, per_draw: bool = False) -> Any:
        """P(a new row from this < a new row from `other`), strictly: ties do not count."""
        if not isinstance(other, Predictive):
            raise TypeError(
                f"probability_less expects a Predictive; got {other!r}. Use cdf for numbers."
            )
        own_measure, other_measure = self._scorer.measure, other._scorer.measure
        # Correlated measures require paired draws; independent ones can be averaged first.
        is_paired = per_draw or own_measure.depends_on(other_measure)
        if is_paired and own_measure.shape != other_measure.shape:
            raise ValueError(
                f"Cannot pair (chain, draw) shapes {own_measure.shape} and {other_measure.shape}."
            )
        if other_measure.mixture is None:  # Equal families would draw equal parameters.
            reseeded_measure = attrs.evolve(other_measure, seed=(*other_measure.seed, 1))
            other = (
                Predictive(Scorer(reseeded_measure, other._converter.template), other._converter)
                if is_paired
                else other
            )
        larger_converter, smaller_converter = sorted(
            [self._converter, other._converter], key=lambda converter: converter.template.size == 1
        )
        row_count = len(smaller_converter.get_template_indices(larger_converter.template.size))
        out = np.empty((own_measure.size if is_paired else 1, row_count))

        def fill_group(
            pair: tuple[UnivariatePredictive, UnivariatePredictive], indices: list[int]
        ) -> None:
            out[:, indices] = pair[0].compute_probability_less(pair[1], is_paired)[:, None]

        operands = (
            [
                predictive._univariates[j]
                for j in predictive._converter.get_template_indices(row_count)
            ]
            for predictive in (self, other)
        )
        _apply_by_group(fill_group, list(zip(*operands, strict=True)), is_paired)
        shape = (row_count,) if self._converter.is_per_row or other._converter.is_per_row else ()
        return self._reshape_result(out if per_draw else out.mean(axis=0), shape, per_draw)


def _apply_by_group(
    function: Callable[[T, list[int]], None], keys: list[T], per_draw: bool
) -> None:
    """Call `function(key, indices)` per distinct key, in threads unless `per_draw` is set.

    Per-draw computations already use threads for their batches of draws.
    """
    indices: dict[T, list[int]] = {}
    for index, key in enumerate(keys):
        indices.setdefault(key, []).append(index)
    if per_draw or not indices:
        for group in indices.items():
            function(*group)
    else:
        map_in_threads(lambda group: function(*group), indices.items())


def create_mixture_predictive(fit: PosteriorDraws, mixture: Mixture, known: Any) -> Predictive:
    return _create_predictive(MixingMeasure.from_mixture(fit, mixture), known, mixture.title)


def create_family_predictive(family: FamilyFormulas, known: Any, rng: Any) -> Predictive:
    require_constant_fields(family)
    return _create_predictive(MixingMeasure.from_family(family, rng), known, type(family).__name__)


def _create_predictive(measure: MixingMeasure, known: Any, title: str) -> Predictive:
    converter = RowConverter.from_known(
        measure.family, measure.mixture, known, f"The predictive of {title}"
    )
    return Predictive(Scorer(measure, converter.template), converter)
