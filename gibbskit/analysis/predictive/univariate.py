"""The CDF, quantiles and mean of a univariate predictive, by numerical integration."""

import functools
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

from gibbskit.analysis.predictive.comparison import compute_probability_less
from gibbskit.analysis.predictive.initial_panels import (
    MAX_COUNT,
    Accuracy,
    Densities,
    ModePoints,
    select_grid_points,
)
from gibbskit.analysis.predictive.mixing_measure import WEIGHT_TOLERANCE, Terms
from gibbskit.analysis.predictive.new_rows import RowConverter
from gibbskit.analysis.predictive.piecewise import Piecewise
from gibbskit.analysis.predictive.quadrature import integrate_densities
from gibbskit.analysis.predictive.scoring import Scorer, TermSelection
from gibbskit.mixtures.rows import Rows
from gibbskit.threads import map_in_threads

_POSTERIOR_MEAN_ACCURACY = Accuracy(
    absolute=1e-9, relative=1e-5, max_tail_distance=1e100, max_panels=4096, min_integer_count=1024
)
_PER_DRAW_ACCURACY = Accuracy(
    absolute=1e-5, relative=1e-3, max_tail_distance=1e200, max_panels=512, min_integer_count=128
)
_DRAW_BATCH_SIZE = 1000


@attrs.define(eq=False)
class UnivariatePredictive:
    """A univariate predictive distribution for one set of known values."""

    scorer: Scorer
    converter: RowConverter
    _mean_distribution: Piecewise | None = attrs.field(default=None, init=False)

    def _create_rows(self, x: Any) -> Rows:
        (template,) = self.converter.template.parts
        known = {name: np.repeat(values, len(x), axis=0) for name, values in template.known.items()}
        return Rows([template._replace(y=np.array(x, float), known=known)], None)

    def _sample_values(
        self, selection: TermSelection, rng: np.random.Generator, repeats: int = 1
    ) -> np.ndarray:
        """Sample values, indexed by repeat and term."""
        indices = np.tile(np.arange(len(selection.atoms)), repeats)
        rows = self._create_rows(np.zeros(len(indices)))
        self.scorer.overwrite_rows(
            rows, TermSelection(selection.terms.take(indices), selection.atoms[indices]), rng
        )
        return rows.parts[0].y.reshape(repeats, -1)

    def _create_densities(
        self, log_density: Callable[..., np.ndarray], accuracy: Accuracy
    ) -> Densities:
        def evaluate_density(density_index: np.ndarray, x: np.ndarray) -> np.ndarray:
            rows, out = self._create_rows(x), np.zeros(len(x))
            if (is_valid := self.converter.is_in_support(rows)).any():
                selection = slice(None) if is_valid.all() else is_valid  # A slice avoids a copy.
                out[selection] = np.exp(log_density(density_index[selection], rows.take(selection)))
            return np.where(out < np.inf, out, 0)

        support = self.converter.family.support
        limits = {"low": support.low, "high": support.high}
        return Densities(
            evaluate=evaluate_density, is_discrete=support.integer, accuracy=accuracy, **limits
        )

    @property
    def mean_distribution(self) -> Piecewise:
        """The posterior predictive. Avoids `cached_property`, which locks in Python 3.11."""
        self._mean_distribution = self._mean_distribution or self._integrate_mean_distribution()
        return self._mean_distribution

    def _integrate_mean_distribution(self) -> Piecewise:
        terms, rng = self.scorer.measure.expected_terms, self.scorer.measure.create_rng("landmarks")
        densities = self._create_densities(
            lambda _, rows: self.scorer.compute_log_density(rows), _POSTERIOR_MEAN_ACCURACY
        )
        # Sample terms uniformly to include small clusters. Retry with more if mass is missing.
        for term_count in 16, 256:
            term_indices = rng.integers(len(terms.draws), size=term_count)
            term_indices = np.append(term_indices, np.flatnonzero(terms.draws == 0)[:term_count])
            (x,) = self._sample_values(TermSelection.from_terms(terms.take(term_indices)), rng)
            result, (total_mass,) = integrate_densities(
                densities, ModePoints(0 * term_indices, x, np.zeros(len(x)))
            )
            if total_mass > 1 - 1e-6:
                break
        return result

    def create_batch_tasks(self) -> list[Callable[[], Piecewise]]:
        """Return one function per batch of draws that integrates the batch's distributions."""
        measure, tasks = self.scorer.measure, list[Callable[[], Piecewise]]()
        rng, (_, residual) = measure.create_rng("landmarks"), measure.sampled_atoms
        for start in range(0, measure.size, _DRAW_BATCH_SIZE):
            draws = np.arange(start, min(start + _DRAW_BATCH_SIZE, measure.size))
            residual_draws = np.repeat(draws[residual[draws] > WEIGHT_TOLERANCE], 4)
            prior = TermSelection.from_terms(
                Terms.from_prior(residual[residual_draws], residual_draws)
            )
            atoms = self.scorer.select_atoms(draws)
            density_index = np.append(atoms.terms.draws, residual_draws) - start
            x = np.append(
                select_grid_points(self._sample_values(atoms, rng, 4)),
                self._sample_values(prior, rng),
            )
            weight = np.append(atoms.terms.weights, np.zeros(len(residual_draws)))
            order = np.argsort(density_index, kind="stable")
            mode_points = ModePoints(density_index[order], x[order], weight[order])
            tasks.append(functools.partial(self._integrate_batch, draws, mode_points))
        return tasks

    def _integrate_batch(self, draws: np.ndarray, mode_points: ModePoints) -> Piecewise:
        densities = self._create_densities(
            functools.partial(self._score_batch, draws), _PER_DRAW_ACCURACY
        )
        return integrate_densities(densities, mode_points)[0]

    def _score_batch(self, draws: np.ndarray, density_index: np.ndarray, rows: Rows) -> np.ndarray:
        counts = np.bincount(density_index, minlength=len(draws))
        draws, first_rows, counts = (
            x[counts > 0] for x in (draws, np.cumsum(counts) - counts, counts)
        )
        return self.scorer.score_sampled(
            rows, draws, first_rows, counts, min_weight=WEIGHT_TOLERANCE
        )[0]

    def map_distributions(
        self, function: Callable[[Piecewise], np.ndarray], per_draw: bool
    ) -> np.ndarray:
        """Return the results of `function` per draw, or one row for the posterior predictive."""
        if not per_draw:
            return function(self.mean_distribution)
        return np.concatenate(
            map_in_threads(lambda compute: function(compute()), self.create_batch_tasks())
        )

    def compute_cdf(self, x: np.ndarray, per_draw: bool) -> np.ndarray:
        edges = np.floor(x) + 1 if self.converter.family.support.integer else x
        result = self.map_distributions(
            lambda distribution: distribution.compute_mass_below(np.nan_to_num(edges)), per_draw
        )
        return np.select([np.isnan(x), x >= self.upper_bound, x == -np.inf], [np.nan, 1, 0], result)

    def compute_quantile(self, q: np.ndarray, per_draw: bool) -> np.ndarray:
        support = self.converter.family.support
        tie_factor = 1 - 1e-10 if support.integer else 1  # Rounding must not break CDF ties.
        result = self.map_distributions(
            lambda distribution: distribution.compute_quantiles(q * tie_factor), per_draw
        )
        return np.select([q == 0, q == 1], [support.low, self.upper_bound], result)

    def compute_mean(self, _: np.ndarray, per_draw: bool) -> np.ndarray:
        return self.map_distributions(lambda distribution: distribution.means, per_draw)[:, None]

    @property
    def upper_bound(self) -> float:
        """The support's upper bound, which known values such as `trials` may lower."""
        support = self.converter.family.support
        low, high = max(support.low, -MAX_COUNT), min(support.high, MAX_COUNT)
        if not support.integer:
            return support.high
        if list(self.converter.is_in_support(self._create_rows([low, high]))) != [1, 0]:
            return support.high
        while high - low > 1:
            middle = (low + high) // 2
            if self.converter.is_in_support(self._create_rows([middle])):
                low = middle
            else:
                high = middle
        return low

    def compute_probability_less(self, other: "UnivariatePredictive", per_draw: bool) -> np.ndarray:
        if not per_draw:
            return compute_probability_less(self.mean_distribution, other.mean_distribution)
        batches = zip(self.create_batch_tasks(), other.create_batch_tasks(), strict=True)
        return np.concatenate(
            map_in_threads(lambda pair: compute_probability_less(pair[0](), pair[1]()), batches)
        )
