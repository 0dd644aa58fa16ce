"""The log likelihood of each row of a variable, with the row's own latents integrated out."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from gibbskit.analysis.latents.entry_priors import can_integrate_vectors
from gibbskit.analysis.latents.integral import RowIntegral, Terms, emit_row_density
from gibbskit.analysis.latents.ownership import Slot, find_ownership
from gibbskit.compiler import run_function
from gibbskit.expressions.codegen import CodeGenerator
from gibbskit.numerics.subsampling import select_spaced_indices
from gibbskit.trace.posterior_draws import PosteriorDraws
from gibbskit.trace.replay import States, build_states
from gibbskit.variables.observations import group_rows
from gibbskit.variables.variable import Variable

MAX_COST = 200_000
PILOT_ROW_COUNT, PILOT_DRAW_COUNT = 4, 3


class _Pattern(NamedTuple):
    """How to score the rows that have one combination of slots."""

    integral: RowIntegral | None
    """None to condition on the latents, if there are any."""
    is_complete: bool
    """Whether that leaves no latent of the row unintegrated."""
    cost: float
    """Density evaluations per row and draw."""


class RowLikelihood:
    def __init__(self, fit: PosteriorDraws, variable: Variable) -> None:
        self.fit, self.graph, self.variable = fit, fit.graph, variable
        self.ownership = find_ownership(fit.graph, variable)
        self._pattern_indexes = np.zeros(variable.row_count, int)
        self._patterns = [_Pattern(None, True, 1.0)]
        if slots := self.ownership.latents + self.ownership.siblings:
            has_slot = [slot.entries >= 0 for slot in slots]
            self._pattern_indexes = np.asarray(group_rows(has_slot, variable.row_count, np.inf))
            self._patterns = [
                self._plan_pattern(np.flatnonzero(self._pattern_indexes == index))
                for index in range(self._pattern_indexes.max() + 1)
            ]

    def get_costs(self, rows: np.ndarray) -> np.ndarray:
        return np.array([pattern.cost for pattern in self._patterns])[self._pattern_indexes[rows]]

    def evaluate(self, flat: np.ndarray, draws: np.ndarray, rows: np.ndarray) -> Terms:
        """At the states `flat`, with the partitions of `draws`, flat indexes over chains."""
        states = build_states(self.graph, flat)
        if not self.ownership.latents:
            return self._evaluate_conditional(states, rows)
        out, is_accurate = np.empty((len(rows), len(states.flat))), np.empty(len(rows), bool)
        evaluation_count = 0.0
        for pattern, selected in self._split_by_pattern(rows):
            if pattern.integral is None:
                terms = self._evaluate_conditional(states, rows[selected])
            else:
                terms = pattern.integral.evaluate(states, draws, rows[selected])
            out[selected] = terms.log_likelihoods
            is_accurate[selected] = terms.is_accurate & pattern.is_complete
            evaluation_count += terms.evaluation_count
        return Terms(out, is_accurate, evaluation_count)

    def group_equal_rows(self, rows: np.ndarray) -> np.ndarray:
        """A group id for each row, shared by rows with the same likelihood function."""
        groups = np.empty(len(rows), int)
        for pattern, selected in self._split_by_pattern(rows):
            columns = self._collect_columns(pattern.integral, rows[selected])
            max_count = len(selected) / 2 if pattern.integral is None else np.inf
            codes = group_rows(columns, len(selected), max_count)
            groups[selected] = selected if codes is None else selected[codes]
        return groups

    def _split_by_pattern(self, rows: np.ndarray) -> Iterator[tuple[_Pattern, np.ndarray]]:
        indexes = self._pattern_indexes[rows]
        for index in np.unique(indexes):
            yield self._patterns[index], np.flatnonzero(indexes == index)

    def _plan_pattern(self, rows: np.ndarray) -> _Pattern:
        latents, siblings = (
            [slot for slot in slots if slot.entries[rows[0]] >= 0]
            for slots in (self.ownership.latents, self.ownership.siblings)
        )
        if not latents:
            return _Pattern(None, True, 1.0)
        if not self._can_integrate(latents):
            return _Pattern(None, False, 1.0)
        integral = RowIntegral(self.fit, self.variable, latents, siblings)
        draws = select_spaced_indices(self.fit.shape[1], PILOT_DRAW_COUNT)
        states = build_states(self.graph, self.fit.flat[:1, draws])
        terms = integral.evaluate(
            states, draws, rows[select_spaced_indices(len(rows), PILOT_ROW_COUNT)]
        )
        cost = terms.evaluation_count / terms.log_likelihoods.size
        return _Pattern(integral, True, cost) if cost <= MAX_COST else _Pattern(None, False, 1.0)

    def _can_integrate(self, latents: list[Slot]) -> bool:
        """Whether each latent has a conditional prior density."""
        mixtures = [x.name for x, _ in latents if x.name in self.fit.partitions]
        label_counts = {len(self.fit.partitions[name].labelled_draws) for name in mixtures}
        return (
            len(set(mixtures)) == len(mixtures)
            and label_counts <= {self.fit.shape[1]}
            and can_integrate_vectors([x for x, _ in latents])
        )

    def _collect_columns(self, integral: RowIntegral | None, rows: np.ndarray) -> list[np.ndarray]:
        """The columns that vary between `rows`, with slot indexes for latents' state indexes."""
        generator = CodeGenerator(self.graph, rows)
        emit_row_density(generator, self.variable)
        if integral is None:
            return generator.columns
        columns, canonical_indexes = self._list_columns(generator), np.arange(self.graph.length)
        for slot_index, (variable, entries) in enumerate(integral.latents):
            canonical_indexes[self.graph.positions[variable][entries[rows]]] = -1 - slot_index
            if (correction := self.graph.corrections.get(variable)) is not None:
                canonical_indexes[self.graph.positions[correction][entries[rows]]] = -1 - slot_index
        slots: list[Slot] = integral.latents + integral.siblings
        for variable, entries in slots:
            # Its prior depends on the entry's cluster, or on the rest of its vector.
            if variable.name in self.fit.partitions or (variable.event_shape and variable.unknowns):
                return [rows]
            generator = CodeGenerator(self.graph, entries[rows])
            emit_row_density(generator, variable, reads_state=bool(variable.unknowns))
            columns += self._list_columns(generator)
        return [canonical_indexes[x] if x.dtype == np.uint32 else x for x in columns]

    def _list_columns(self, generator: CodeGenerator) -> list[np.ndarray]:
        """With every state index that a row reads: a column has only the first of an event."""
        indexes = [
            self.graph.positions[node][read].astype(np.uint32)
            for node, reads in generator.reads.items()
            for read in reads
            if len(reads) > 1 and read is not None and node in self.graph.positions
        ]
        return generator.columns + indexes

    def _evaluate_conditional(self, states: States, rows: np.ndarray) -> Terms:
        generator = CodeGenerator(self.graph, rows)
        formula = generator.build_formula(emit_row_density(generator, self.variable))
        out = np.empty((len(rows), len(states.flat)))
        run_function(_score_rows, states, formula, out, operation_count=out.size)
        return Terms(out, np.ones(len(rows), bool), out.size)


def _score_rows(states: States, formula: Any, out: np.ndarray) -> None:
    for draw in range(len(states.flat)):
        states.restore_draw(draw)
        for row in range(len(out)):
            out[row, draw] = formula.evaluate_at(states.values, row)
