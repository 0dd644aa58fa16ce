"""Compiled loops that sum the weighted densities of mixture terms at new rows.

They do not allocate, which avoids the slow import of numba's runtime.
"""

import attrs
import numpy as np
from numpy.random import Generator

from gibbskit.analysis.predictive.mixing_measure import TermSource
from gibbskit.analysis.row_terms import RowTerms
from gibbskit.compiler import PassedByReference, exp_vectorized

ROWS_PER_BLOCK = 96


@attrs.frozen(eq=False)
class PredictiveScorer(PassedByReference):
    """Scores rows by each term's predictive."""

    source: TermSource
    predictors: np.ndarray
    column: np.ndarray
    row_terms: RowTerms

    def prepare_terms(self, first_term: int, term_count: int) -> None:
        for k in range(term_count):
            self.source.component.prepare_predictor(
                self.source.load_term(first_term + k), self.predictors[k]
            )

    def add_scores(self, first_term: int, start: int, stop: int, scores: np.ndarray) -> None:
        column = self.column[: len(scores)]
        for j in range(stop - start):
            for k in range(len(column)):
                column[k] = scores[k, j]
            self.source.component.add_log_predictives(self.predictors, start + j, column)
            for k in range(len(column)):
                scores[k, j] = column[k]

    def compute_full_score(self, term: int, row: int, score: float) -> float:
        return score + self.row_terms.evaluate_at(row)


@attrs.frozen(eq=False)
class LikelihoodScorer(PassedByReference):
    """Scores rows by each term's parameters."""

    source: TermSource
    thetas: np.ndarray

    def prepare_terms(self, first_term: int, term_count: int) -> None:
        self.source.load_term(first_term)

    def add_scores(self, first_term: int, start: int, stop: int, scores: np.ndarray) -> None:
        thetas = self.thetas[first_term : first_term + len(scores)]
        self.source.component.add_log_kernels(thetas, start, stop, scores)

    def compute_full_score(self, term: int, row: int, score: float) -> float:
        return self.source.component.log_likelihood(self.thetas[term], row)


@attrs.frozen(eq=False)
class ScoreBlock(PassedByReference):
    """Buffers for a block of term-by-row scores. Inner loops run over rows to vectorise."""

    scores: np.ndarray
    max_scores: np.ndarray
    best_terms: np.ndarray
    totals: np.ndarray

    @classmethod
    def allocate(cls, term_count: int) -> "ScoreBlock":
        max_scores, totals = np.empty((2, ROWS_PER_BLOCK))
        return cls(
            np.empty((term_count, ROWS_PER_BLOCK)),
            max_scores,
            np.empty(ROWS_PER_BLOCK, int),
            totals,
        )

    def clear_scores(self, term_count: int, row_count: int) -> None:
        for k in range(term_count):
            scores = self.scores[k]
            for j in range(row_count):
                scores[j] = 0.0

    def apply_weights(self, log_weights: np.ndarray, row_count: int) -> None:
        """Find each row's maximum weighted score, and convert `scores` to ratios to it."""
        max_scores, best_terms, totals = self.max_scores, self.best_terms, self.totals
        for j in range(row_count):
            max_scores[j], totals[j] = -np.inf, 0.0
        for k in range(len(log_weights)):
            scores, log_weight = self.scores[k], log_weights[k]
            for j in range(row_count):
                score, running_max = scores[j] + log_weight, max_scores[j]
                best_terms[j] = k if score > running_max else best_terms[j]
                max_scores[j] = score if score > running_max else running_max
        for k in range(len(log_weights)):
            scores, log_weight = self.scores[k], log_weights[k]
            for j in range(row_count):
                scores[j] = exp_vectorized(scores[j] + log_weight - max_scores[j])
                totals[j] += scores[j]

    def sample_term(self, j: int, term_count: int, rng: Generator) -> int:
        threshold, k = rng.random() * self.totals[j] - self.scores[0, j], 0
        while threshold > 0 and k < term_count - 1:
            k += 1
            threshold -= self.scores[k, j]
        return k


def add_densities(
    scorer: PredictiveScorer | LikelihoodScorer,
    log_weights: np.ndarray,
    jobs: np.ndarray,
    block: ScoreBlock,
    out: np.ndarray,
    sampled_terms: np.ndarray,
    rng: Generator,
) -> None:
    """Add weighted term densities to `out` on the log scale.

    A job is (first term, term count, first row, row count, first index in `out`). Unless it is
    empty, `sampled_terms` receives one term per index, sampled in proportion to its weighted
    density. `add_scores` may omit the data-only term, which `compute_full_score` includes.
    """
    for job in range(len(jobs)):
        first_term, term_count = jobs[job, 0], jobs[job, 1]
        scorer.prepare_terms(first_term, term_count)
        for offset in range(0, jobs[job, 3], ROWS_PER_BLOCK):
            start, remaining = jobs[job, 2] + offset, jobs[job, 3] - offset
            row_count = remaining if remaining < ROWS_PER_BLOCK else ROWS_PER_BLOCK
            block.clear_scores(term_count, row_count)
            scorer.add_scores(first_term, start, start + row_count, block.scores[:term_count])
            block.apply_weights(log_weights[first_term : first_term + term_count], row_count)
            for j in range(row_count):
                if not block.totals[j] > 0:
                    continue
                term, output_index = first_term + block.best_terms[j], jobs[job, 4] + offset + j
                score = scorer.compute_full_score(
                    term, start + j, block.max_scores[j] - log_weights[term]
                )
                log_total = score + log_weights[term] + np.log(block.totals[j])
                if not log_total > -np.inf:
                    continue
                out[output_index] = _add_log_values(out[output_index], log_total)
                if len(sampled_terms) and rng.random() < np.exp(log_total - out[output_index]):
                    sampled_terms[output_index] = first_term + block.sample_term(j, term_count, rng)


def _add_log_values(a: float, b: float) -> float:
    return (a if a > b else b) + np.log1p(np.exp(-abs(a - b))) if a > -np.inf else b
