"""Detects leave-one-out posterior mass that the draws do not cover.

Importance ratios only describe states that the draws visit. Removing a row can also allow states
that the row excludes: beyond a limit or a threshold, or other values of a discrete unknown. Each
unknown that could do so is moved over a grid, from a few draws, with the others held fixed. That
gives its conditional posterior both with and without each row.
"""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import attrs
import numpy as np
from scipy import sparse
from scipy.special import logsumexp

from gibbskit.analysis.latents.likelihood import RowLikelihood
from gibbskit.analysis.latents.ownership import (
    NO_ROW,
    Reads,
    find_informative_entries,
    find_informative_rows,
    find_reads,
    find_unowned_rows,
)
from gibbskit.analysis.latents.thresholds import collect_unknowns, find_thresholds
from gibbskit.analysis.probe_grids import build_grid, count_grid_points, partition_entries
from gibbskit.expressions.expression import Expression
from gibbskit.numerics.subsampling import select_spaced_indices
from gibbskit.threads import map_in_threads
from gibbskit.trace.posterior_draws import PosteriorDraws
from gibbskit.variables.variable import Variable

MAX_HIDDEN_MASS = 0.03
"""Relative to the covered mass, and so about the error that it causes in a row's score."""
MIN_DRAWS, MAX_DRAWS, EVALUATION_BUDGET = 4, 128, 2**22
MAX_CHUNK_CELLS = 2**20
LOG_ZERO = -1e9
"""Lower log densities count as zeros: subtracting them from a sum would cancel its digits."""


@attrs.frozen(eq=False)
class HiddenMassProbe:
    fit: PosteriorDraws
    likelihood: RowLikelihood
    rows: np.ndarray
    """One row of each group of equal rows."""
    row_counts: np.ndarray

    def check_scores(self, scores: np.ndarray, draw_count: int) -> None:
        """Mark the `scores` with hidden mass as unreliable, and lower them to the grid's."""
        elpd, row_cost = scores["elpd"].copy(), self.likelihood.get_costs(self.rows).sum()
        for variable in self._find_candidates():
            batches = list(self._build_batches(variable))
            cost = row_cost * count_grid_points(variable) * len(batches)
            count = int(np.clip(EVALUATION_BUDGET / cost, MIN_DRAWS, MAX_DRAWS))
            draws = select_spaced_indices(self.fit.shape[0] * self.fit.shape[1], count)
            for batch in batches:
                hidden_mass, grid_elpd = batch.measure_hidden_mass(draws, elpd, np.sqrt(draw_count))
                is_hidden = hidden_mass > MAX_HIDDEN_MASS
                scores["reliable"][is_hidden] = False
                scores["elpd"][is_hidden] = np.minimum(scores["elpd"], grid_elpd)[is_hidden]

    def _find_candidates(self) -> list[Variable]:
        """Shared unknowns that are discrete, or that can take a row's likelihood to zero."""
        candidates = set[Expression]()
        for child in (self.likelihood.variable, *self.likelihood.ownership.owners):
            candidates.update(
                x for x in self.fit.graph.unknowns if _is_candidate(self.fit, x, child)
            )
            candidates.update(*map(collect_unknowns, find_thresholds(child)))
        candidates.discard(self.likelihood.variable)
        unknowns = (x for x in self.fit.graph.unknowns if x in candidates)
        return [x for x in unknowns if len(self._select_entries(x))]

    def _select_entries(self, variable: Variable) -> np.ndarray:
        """The free entries that are informative, and that no row owns."""
        is_selected = find_informative_entries(self.fit.graph, variable)
        if variable in self.likelihood.ownership.owners:
            is_selected &= self.likelihood.ownership.owners[variable] == NO_ROW
        return variable.free[is_selected[variable.free]]

    def _select_factor_rows(self, variable: Variable) -> np.ndarray:
        """The rows of `variable` in the joint density that the row likelihoods do not include."""
        is_selected = find_informative_rows(self.fit.graph, variable)
        if variable in self.likelihood.ownership.owners:
            is_selected &= find_unowned_rows(variable, self.likelihood.ownership.owners[variable])
        rows = np.flatnonzero(is_selected)
        if variable is self.likelihood.variable:
            return np.setdiff1d(rows, variable.present_rows)
        return rows

    def _find_factors(self, variable: Variable) -> dict[Variable, np.ndarray]:
        """The other densities that read `variable`. Mixtures and its joint prior count as flat."""
        factors = {
            x: self._select_factor_rows(x)
            for x in (variable, *self.fit.graph.children[variable])
            if x.name not in self.fit.partitions and not (x is variable and x.event_shape)
        }
        return {x: rows for x, rows in factors.items() if len(rows)}

    def _build_batches(self, variable: Variable) -> Iterator["_Batch"]:
        factors, entries = self._find_factors(variable), self._select_entries(variable)
        row_count = len(self.rows) + sum(map(len, factors.values()))
        pairs = self._find_read_pairs(variable, factors)
        if pairs is None:
            for entry in entries[:, None]:
                yield _Batch(
                    self, variable, factors, entry, sparse.csr_array(np.ones((row_count, 1)))
                )
            return
        incidence = sparse.csr_array((np.ones(pairs.shape[1]), pairs), (row_count, variable.size))
        for batch in partition_entries(entries, incidence):
            yield _Batch(self, variable, factors, batch, incidence[:, batch])

    def _find_read_pairs(
        self, variable: Variable, factors: dict[Variable, np.ndarray]
    ) -> np.ndarray | None:
        """Rows (`rows`, then the factors') and the entries they read; None if one can read any."""
        graph, target = self.fit.graph, self.likelihood.variable
        row_indexes = np.arange(len(self.rows))
        sources = [(target, self.rows, row_indexes)]
        for latent, entries in self.likelihood.ownership.latents:
            has_entry = entries[self.rows] >= 0
            latent_rows = entries[self.rows[has_entry]] // latent.event_size
            sources.append((latent, latent_rows, row_indexes[has_entry]))
        row_count = len(self.rows)
        for child, rows in factors.items():
            sources.append((child, rows, row_count + np.arange(len(rows))))
            row_count += len(rows)
        pairs = []
        for child, rows, indexes in sources:
            reads: Reads = find_reads(graph, child).get(variable, [])
            for read in [np.arange(child.size)] if child is variable else reads:
                if read is None:
                    return None
                pairs.append(np.array([indexes, read[rows]]))
        return np.unique(np.hstack(pairs), axis=1)


def _is_candidate(fit: PosteriorDraws, parent: Variable, child: Variable) -> bool:
    """Whether `parent` is discrete, or can move a parameter of `child` out of its range."""
    if parent not in child.parents or parent.support.integer:
        return parent in child.parents
    for key, node in child.arguments.items():
        if parent in node.unknowns and child.needs_range_check(key):
            values = dict(fit.graph.unflatten(fit.flat[0, 0]))
            signs = np.random.default_rng(0).choice([-1, 1], (2, parent.size))
            shifts = 100 * (1 + np.abs(values[parent.name])) * np.vstack([signs, -signs])
            values[parent.name] = np.clip(values[parent.name] + shifts, *parent.fixed_limits)
            support, parameter = child.parameters[key], node.evaluate(values)
            if np.any((parameter < support.low) | (parameter > support.high)):
                return True
    return False


class _Batch(NamedTuple):
    """Entries of `variable` that no row reads two of, so that they are probed together."""

    probe: HiddenMassProbe
    variable: Variable
    factors: dict[Variable, np.ndarray]
    entries: np.ndarray
    incidence: sparse.csr_array
    """By row (the probe's, then the factors') and entry: 1 where the row reads the entry."""

    @np.errstate(over="ignore")
    def measure_hidden_mass(
        self, draws: np.ndarray, elpd: np.ndarray, max_weight: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """By row: the mass at importance weights above `max_weight`, and the grid's elpd."""
        fit = self.probe.fit
        flat = fit.flat.reshape(-1, fit.graph.width)
        indexes = fit.graph.positions[self.variable][self.entries]
        spreads = flat[np.ix_(select_spaced_indices(len(flat), 256), indexes)].std(axis=0)
        spreads = np.where((spreads > 0) & (spreads < np.inf), spreads, 1)
        # Jitter, so that a gap between the points of one draw's grid is covered by another's.
        scales = np.exp(draws[:, None] * np.sqrt(2) % 0.25) * spreads
        cell_count = len(draws) * count_grid_points(self.variable) * self.cells_per_state
        chunks = np.array_split(
            np.arange(len(draws)), min(cell_count // MAX_CHUNK_CELLS + 1, len(draws))
        )
        sums = map_in_threads(
            lambda x: self._sum_ratios(flat[draws[x]], draws[x], scales[x], elpd, max_weight),
            chunks,
        )
        hidden_masses, log_ratios = zip(*sums, strict=True)
        return np.sum(hidden_masses, axis=0) / len(draws), np.log(len(draws)) - logsumexp(
            log_ratios, axis=0
        )

    @property
    def cells_per_state(self) -> int:
        return max(self.incidence.shape[0], self.probe.fit.graph.width)

    @np.errstate(all="ignore")
    def _sum_ratios(
        self,
        flat: np.ndarray,
        draws: np.ndarray,
        scales: np.ndarray,
        elpd: np.ndarray,
        max_weight: float,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Sums over `draws`, whose states are `flat`: hidden masses, and (as a log) mean ratios."""
        centres = flat[:, self.probe.fit.graph.positions[self.variable][self.entries]]
        grid, log_weights = build_grid(self.variable, self.entries, centres, scales)
        point_count = grid.shape[1]
        grid, log_weights = (x.reshape(-1, len(self.entries)) for x in (grid, log_weights))
        step = max(2 * MAX_CHUNK_CELLS // self.cells_per_state, 1)
        chunks = [range(len(grid))[j : j + step] for j in range(0, len(grid), step)]

        @functools.lru_cache(maxsize=1)
        def evaluate_chunk(chunk: range) -> tuple[np.ndarray, np.ndarray]:
            origins = np.array(chunk) // point_count
            terms = self._evaluate_terms(flat[origins], draws[origins], grid[chunk])
            return np.where(terms > LOG_ZERO, terms, 0), ~(terms > LOG_ZERO)

        weights = np.ones(self.incidence.shape[0])
        weights[: len(elpd)] = self.probe.row_counts
        totals = [[self.incidence.T * weights @ x for x in evaluate_chunk(p)] for p in chunks]
        log_joint, zero_counts = (np.hstack(x) for x in zip(*totals, strict=True))
        log_joint += log_weights.T
        by_draw = np.where(zero_counts, -np.inf, log_joint).reshape(-1, len(flat), point_count)
        log_joint -= np.repeat(logsumexp(by_draw, axis=2), point_count, axis=1)
        posterior = np.where(zero_counts, 0, np.exp(log_joint))

        hidden_mass, log_ratio = np.zeros(len(elpd)), np.full(len(elpd), -np.inf)
        rows, columns = self.incidence[: len(elpd)].nonzero()
        for chunk in chunks:
            terms, is_zero = (x[rows] for x in evaluate_chunk(chunk))
            cells = columns, slice(chunk.start, chunk.stop)
            without_row = np.where(zero_counts[cells] == is_zero, log_joint[cells] - terms, -np.inf)
            excess = np.exp(without_row + elpd[rows, None]) - max_weight * posterior[cells]
            hidden_mass[rows] += np.fmax(excess, 0).sum(axis=1)
            log_ratio[rows] = np.logaddexp(log_ratio[rows], logsumexp(without_row, axis=1))
        return hidden_mass, log_ratio

    def _evaluate_terms(
        self, flat: np.ndarray, draws: np.ndarray, values: np.ndarray
    ) -> np.ndarray:
        """Log densities by row and state, after writing `values` of the entries to `flat`."""
        graph = self.probe.fit.graph
        indexes = graph.positions[self.variable][self.entries]
        if (correction := graph.corrections.get(self.variable)) is not None:
            flat[:, graph.positions[correction][self.entries]] *= flat[:, indexes] == values
        flat[:, indexes] = values
        terms = [self.probe.likelihood.evaluate(flat[None], draws, self.probe.rows).log_likelihoods]
        for child, rows in self.factors.items():
            densities = child.evaluate_log_density(graph.unflatten(flat))
            terms.append(np.broadcast_to(densities, (len(flat), child.row_count))[:, rows].T)
        return np.vstack(terms)
