"""Checks the leave-one-out scores of a small model by sampling its posterior without each row.

Removing a row can favour a mode that differs from the draws in several unknowns at once, which
`hidden_mass` cannot reach by moving one. A short run of `Tempering` finds it.
"""

import attrs
import numpy as np
from scipy.special import logsumexp

from gibbskit.analysis.latents.likelihood import RowLikelihood
from gibbskit.compiler import Call
from gibbskit.kernels.forward import select_imputed
from gibbskit.kernels.tempering import Tempering
from gibbskit.kernels.tempering_rule import (
    MAX_ENTRY_COUNT,
    describe_mode_separation,
    has_spike,
    list_components,
)
from gibbskit.state import State
from gibbskit.variables.observations import Observations
from gibbskit.variables.variable import Variable

MAX_ROW_COUNT = 16
WARMUP_SCAN_COUNT, DRAW_COUNT = 400, 400
SPIKE_WARMUP_SCAN_COUNT = 6000
"""Under a prior with a spike, the mode without a row can have very little prior mass."""
MAX_HIDDEN_MASS = 0.05
"""The share of the refit's draws whose importance weights are too large for the fit to cover."""


@attrs.frozen(eq=False)
class _StateWithoutRow(State):
    """For `Kernel.bind` only. The kernel's code is that of the whole model, with other arrays."""

    variable: Variable = attrs.field(kw_only=True)
    observations: Observations = attrs.field(kw_only=True)

    def get_observations(self, variable: Variable) -> Observations:
        if variable is self.variable:
            return self.observations
        return State.get_observations(self, variable)


def check_scores_by_refitting(
    likelihood: RowLikelihood, rows: np.ndarray, scores: np.ndarray, draw_count: int
) -> None:
    """Mark the `scores` of `rows` with hidden mass as unreliable, and lower them to the refit's."""
    graph, variable = likelihood.graph, likelihood.variable
    component = graph.get_or_build(
        "components", lambda: {x: group for group in list_components(graph) for x in group}
    )[variable]
    if len(component) > MAX_ROW_COUNT + MAX_ENTRY_COUNT:
        return
    row_count = sum(len(x.present_rows) for x in component if x.observed is not None)
    if row_count > MAX_ROW_COUNT or not describe_mode_separation(graph, component):
        return
    kernel = Tempering(tuple(x for x in component if x.observed is None))
    for j in np.flatnonzero(scores["reliable"]):
        flat = _sample_without_row(likelihood, kernel, rows[j])
        terms = likelihood.evaluate(flat[None], np.zeros(len(flat), int), rows[[j]]).log_likelihoods
        if np.mean(scores["elpd"][j] - terms > np.log(draw_count) / 2) > MAX_HIDDEN_MASS:
            scores["reliable"][j] = False
            scores["elpd"][j] = np.fmin(scores["elpd"][j], logsumexp(terms) - np.log(len(flat)))


def _sample_without_row(likelihood: RowLikelihood, kernel: Tempering, row: int) -> np.ndarray:
    graph, variable, rng = likelihood.graph, likelihood.variable, np.random.default_rng(0)
    values = graph.flatten(graph.unflatten(likelihood.fit.flat[0, -1]))
    warmup = SPIKE_WARMUP_SCAN_COUNT if any(map(has_spike, kernel.variables)) else WARMUP_SCAN_COUNT
    clock, imputed = np.array([0, warmup]), select_imputed(graph, graph.unknowns)
    fields = values, clock, graph, imputed, 0, 1
    observations = graph.get_or_build(
        ("observations without row", variable, row), lambda: _remove_row(variable, row)
    )
    bound = kernel.bind(_StateWithoutRow(*fields, variable=variable, observations=observations))
    run_scan = Call(type(bound).step, bound, State(*fields), rng)
    draws = np.empty((warmup + DRAW_COUNT, graph.width))
    for draw in draws:
        run_scan()
        draw[:] = values[: graph.width]
        clock[0] += 1
    return draws[warmup:]


def _remove_row(variable: Variable, row: int) -> Observations:
    rows, weight = np.setdiff1d(variable.present_rows, [row]), 1.0
    if not len(rows):  # A factor needs a row.
        rows, weight = np.array([row]), 1e-300
    y = None if variable.support.is_vector else np.asarray(variable.observed)[rows]
    return Observations(rows, np.full(len(rows), weight), y)
