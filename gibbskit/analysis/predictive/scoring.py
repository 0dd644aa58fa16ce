"""Density evaluation and row sampling under a mixing measure."""

import functools
from typing import Any, NamedTuple

import attrs
import numpy as np
from numpy.random import Generator

from gibbskit.analysis.predictive import density_sums, sampling
from gibbskit.analysis.predictive.mixing_measure import MixingMeasure, Terms, TermSource
from gibbskit.analysis.row_terms import RowTerms
from gibbskit.compiler import run_function
from gibbskit.mixtures.component import bind_component, rows_depend_on_hyperparameters
from gibbskit.mixtures.rows import Rows
from gibbskit.threads import map_in_threads
from gibbskit.trace.replay import build_states

TERMS_PER_JOB = 128
MAX_OPERATIONS_PER_CALL = 2e7  # Ctrl-C waits for a compiled call.
MIN_ROWS_PER_THREAD = 128  # Each thread repeats the preparation of every term.


class TermSelection(NamedTuple):
    """For each row to sample, its term and its atom index, or -1 to sample new parameters."""

    terms: Terms
    atoms: np.ndarray

    @classmethod
    def from_terms(cls, terms: Terms) -> "TermSelection":
        return cls(terms, np.full(len(terms.draws), -1))

    @classmethod
    def from_atoms(cls, draws: np.ndarray, atoms: np.ndarray) -> "TermSelection":
        return cls(Terms.from_prior(np.ones(len(draws)), draws), atoms)


@attrs.frozen(eq=False, slots=False)
class Scorer:
    measure: MixingMeasure
    example_row: Rows
    """A row that determines the shapes of the family's arguments."""

    def _bind_terms(self, rows: Rows, terms: Terms) -> tuple[Any, TermSource]:
        measure = self.measure
        states = build_states(measure.graph, measure.flat_draws, measure.has_hyperparameters)
        component = bind_component(measure.family, rows, measure.graph, states.values)
        tables = terms.draws, terms.entries, measure.table, np.zeros(component.stats_size)
        return component, TermSource(component.methods, states, *tables)

    @functools.cached_property
    def parts(self) -> list["Scorer"]:
        """One scorer per `Product` part."""
        component, _ = self._bind_terms(self.example_row, self.measure.occupied)
        edges = [*(part.stats.start for part in component.parts), component.stats_size]
        return [
            Scorer(self.measure.select_part(j, slice(*edges[j : j + 2])), Rows([columns], None))
            for j, columns in enumerate(self.example_row.parts)
        ]

    @functools.cached_property
    def thetas(self) -> np.ndarray:
        """Each atom's parameters, sampled per part so that a part's marginal has equal values."""
        atoms, _ = self.measure.sampled_atoms
        if None not in self.measure.family.parts():
            return np.hstack([part._draw_thetas(atoms) for part in self.parts])
        return self._draw_thetas(atoms)

    def _draw_thetas(self, atoms: Terms) -> np.ndarray:
        component, term_source = self._bind_terms(self.example_row, atoms)
        thetas = np.empty((len(atoms.draws), component.theta_size))
        rng = self.measure.create_rng("thetas", *self.measure.part_index)
        run_function(
            sampling.draw_parameters, term_source, thetas, rng, operation_count=len(thetas)
        )
        return thetas

    @functools.cached_property
    def _atom_offsets(self) -> np.ndarray:
        return np.searchsorted(
            self.measure.sampled_atoms[0].draws, np.arange(self.measure.size + 1)
        )

    @functools.cached_property
    def _cumulative_weights(self) -> np.ndarray:
        """The cumulative weight of the atoms preceding each atom."""
        return np.append(0, np.cumsum(self.measure.sampled_atoms[0].weights))

    def _create_predictive_scorer(
        self, rows: Rows, terms: Terms, max_terms: int
    ) -> density_sums.PredictiveScorer:
        component, term_source = self._bind_terms(rows, terms)
        depends_on_hyperparameters = rows_depend_on_hyperparameters(self.measure.family)
        predictors = np.empty((max_terms, component.predictor_size))
        return density_sums.PredictiveScorer(
            term_source,
            predictors,
            np.empty(max_terms),
            RowTerms.from_component(component, rows.size, depends_on_hyperparameters),
        )

    def compute_log_density(self, rows: Rows) -> np.ndarray:
        """Return each row's log posterior predictive density."""
        batch_size = max(
            int(MAX_OPERATIONS_PER_CALL // len(self.measure.expected_terms.draws)),
            MIN_ROWS_PER_THREAD,
        )
        batches = (
            rows.take(slice(start, start + batch_size)) for start in range(0, rows.size, batch_size)
        )
        return np.concatenate(map_in_threads(lambda batch: self.score_expected(batch)[0], batches))

    def score_expected(
        self, rows: Rows, rng: Generator | None = None
    ) -> tuple[np.ndarray, TermSelection]:
        """Return each row's log posterior predictive and, given `rng`, a sampled term."""
        terms = self.measure.expected_terms
        offsets = np.arange(0, len(terms.draws), TERMS_PER_JOB)
        if rows_depend_on_hyperparameters(self.measure.family):
            offsets = np.searchsorted(terms.draws, np.arange(self.measure.size))
        counts = np.diff(offsets, append=len(terms.draws))
        scorer = self._create_predictive_scorer(rows, terms, counts.max())
        out = np.full(rows.size, -np.inf)
        sampled_terms = _accumulate_densities(
            scorer, terms, (offsets, counts, 0, rows.size, 0), out, rng
        )
        return out, TermSelection.from_terms(terms.take(sampled_terms))

    def score_sampled(
        self,
        rows: Rows,
        draws: np.ndarray,
        first_rows: Any,
        row_counts: Any,
        rng: Generator | None = None,
        min_weight: float = 0.0,
    ) -> tuple[np.ndarray, TermSelection]:
        """Like `score_expected`, for one range of rows per entry of `draws`, concatenated.

        The prior predictive is omitted where its weight is at most `min_weight`.
        """
        (atoms, residual), offsets = self.measure.sampled_atoms, self._atom_offsets
        first_rows, row_counts = (np.broadcast_to(x, len(draws)) for x in (first_rows, row_counts))
        ranges = first_rows, row_counts, np.cumsum(row_counts) - row_counts
        out = np.full(row_counts.sum(), -np.inf)
        scorer = density_sums.LikelihoodScorer(self._bind_terms(rows, atoms)[1], self.thetas)
        jobs = offsets[draws], offsets[draws + 1] - offsets[draws], *ranges
        sampled_terms = _accumulate_densities(scorer, atoms, jobs, out, rng, self.measure.size)
        if len(indices := np.flatnonzero(residual[draws] > min_weight)):
            residual_terms = Terms.from_prior(residual[draws[indices]], draws[indices])
            residual_jobs = np.arange(len(indices)), 1, *(x[indices] for x in ranges)
            prior_scorer = self._create_predictive_scorer(rows, residual_terms, 1)
            prior_terms = _accumulate_densities(
                prior_scorer, residual_terms, residual_jobs, out, rng, self.measure.size
            )
            sampled_terms[prior_terms >= 0] = -1
        return out, TermSelection.from_atoms(
            np.repeat(draws, 0 if rng is None else row_counts), sampled_terms
        )

    def sample_terms(self, size: int, rng: Generator, per_draw: bool) -> TermSelection:
        """Sample `size` terms from the posterior predictive, or from each draw if `per_draw`."""
        if not per_draw:
            terms = self.measure.expected_terms
            term_indices = rng.choice(
                len(terms.weights), size, p=terms.weights / terms.weights.sum()
            )
            return TermSelection.from_terms(terms.take(term_indices))
        draws = np.repeat(np.arange(self.measure.size), size)
        cumulative_weights, atoms = self._cumulative_weights, np.empty(len(draws), np.int64)
        run_function(
            sampling.sample_atoms,
            cumulative_weights,
            self._atom_offsets,
            draws,
            atoms,
            rng,
            operation_count=len(draws),
        )
        return TermSelection.from_atoms(draws, atoms)

    def select_atoms(self, draws: np.ndarray) -> TermSelection:
        """Return all atoms of `draws`, which must be consecutive."""
        atoms = np.arange(self._atom_offsets[draws[0]], self._atom_offsets[draws[-1] + 1])
        return TermSelection(self.measure.sampled_atoms[0].take(atoms), atoms)

    def overwrite_rows(self, rows: Rows, selection: TermSelection, rng: Generator) -> None:
        """Overwrite each row with a sample from its term in `selection`."""
        if rows.size:
            component, term_source = self._bind_terms(rows, selection.terms)
            thetas = (
                self.thetas if selection.atoms.max() >= 0 else np.empty((0, component.theta_size))
            )
            new_theta, operation_count = np.empty(component.theta_size), rows.size * len(rows.parts)
            run_function(
                sampling.draw_rows,
                term_source,
                thetas,
                selection.atoms,
                new_theta,
                rng,
                operation_count=operation_count,
            )

    def replicate_rows(
        self, template: Rows, first_draw: int, out: np.ndarray, rng: Generator
    ) -> None:
        """Fill `out[j]` with rows like `template` sampled under draw `first_draw + j`."""
        values, parts, value_indices = np.zeros(out.shape[1]), [], []
        start = 0
        for part in template.parts:
            stop = start + part.y.size
            parts.append(part._replace(y=values[start:stop].reshape(part.y.shape)))
            value_indices.append(np.arange(start, stop).reshape(part.y.shape))
            parts[-1].y[:], start = part.y, stop
        terms = Terms.from_prior(np.ones(template.size), np.zeros(template.size, np.int64))
        component, term_source = self._bind_terms(Rows(parts, None), terms)
        atoms = self.thetas, self._cumulative_weights, self._atom_offsets
        scratch = np.empty(template.size, np.int64), np.empty(component.theta_size), values
        order = np.column_stack(value_indices).ravel()
        run_function(
            sampling.replicate_rows,
            term_source,
            atoms,
            scratch,
            order,
            first_draw,
            out,
            rng,
            operation_count=out.size,
        )


def _accumulate_densities(
    scorer: density_sums.PredictiveScorer | density_sums.LikelihoodScorer,
    terms: Terms,
    job_columns: tuple[Any, ...],
    out: np.ndarray,
    rng: Generator | None,
    extra_operation_count: int = 0,
) -> np.ndarray:
    """Accumulate densities into `out`. `extra_operation_count` counts toward compilation."""
    jobs = np.column_stack(np.broadcast_arrays(*job_columns)).astype(np.int64)
    sampled_terms = np.full(0 if rng is None else len(out), -1)
    operation_counts = np.cumsum(jobs[:, 1] * jobs[:, 3])
    log_weights, rng = np.log(terms.weights), rng or np.random.default_rng(0)
    outputs = density_sums.ScoreBlock.allocate(jobs[:, 1].max()), out, sampled_terms, rng
    for batch in np.split(
        jobs, np.flatnonzero(np.diff(operation_counts // MAX_OPERATIONS_PER_CALL)) + 1
    ):
        run_function(
            density_sums.add_densities,
            scorer,
            log_weights,
            batch,
            *outputs,
            operation_count=operation_counts[-1] + extra_operation_count,
        )
    return sampled_terms
