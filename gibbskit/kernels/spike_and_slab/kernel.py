"""Updates inclusion indicators with the coefficients integrated out (George and McCulloch 1997).

Excluded coefficients stay integrated out while the noise sd and the priors' parameters move, and
are drawn from their priors last.
"""

from typing import Any

import attrs
import numpy as np
from numpy.random import Generator

from gibbskit.expressions.logarithms import build_log, build_log_complement
from gibbskit.kernels.base import JointKernel
from gibbskit.kernels.joint_line import build_collapsed_line
from gibbskit.kernels.slice import take_slice_step
from gibbskit.kernels.spike_and_slab.basis import DEVIATION, MEAN, SD
from gibbskit.kernels.spike_and_slab.likelihood import build_likelihood, build_table_writer
from gibbskit.kernels.spike_and_slab.structure import NO_INDICATOR, Regression
from gibbskit.state import State
from gibbskit.variables.graph import Graph
from gibbskit.variables.variable import Variable

MIN_CORRELATION, MAX_PARTNER_COUNT = 0.6, 3
EQUAL_PAIRS_PER_SWEEP = 4
"""The mean number of attempts to add or remove two columns together. Swaps are always tried."""
MAX_DRAWN_SD = 1e300


@attrs.frozen
class SpikeAndSlab(JointKernel):
    """`variables` are the indicators and the coefficients of `regression`, and then parameters."""

    regression: Regression = attrs.field(
        repr=False, eq=False, metadata={"compiled": False, "derived": True}
    )

    def describe(self, graph: Graph) -> str:
        names = ", ".join(x.name for x in self.regression.indicators)
        return (
            f"SpikeAndSlab: the normal coefficients of {self.regression.outcome.name} are "
            f"integrated out to move {names}, and then drawn together"
        )

    def prepare(self, state: State) -> dict[str, Any]:
        graph, regression = state.graph, self.regression
        indicators, coefficients = regression.indicators, regression.coefficients
        parameters = self.variables[len(indicators) + len(coefficients) :]
        likelihood, owners = build_likelihood(state, regression), regression.column_indicators
        line = build_collapsed_line(
            state, parameters, {regression.outcome, *coefficients}, likelihood
        )
        positions = np.concatenate([graph.positions[x] for x in indicators])
        # A parameter of a prior moves twice: in the centred and in the non-centred form.
        prior_parents = {parent for x in coefficients for parent in x.parents}
        in_prior = [x in prior_parents for x in parameters for _ in range(x.size)]
        moves = [(j, form) for j, is_parent in enumerate(in_prior) for form in range(1 + is_parent)]
        widths = np.ones((2, len(in_prior)))
        key = "correlated pairs", coefficients, state.get_observations(regression.outcome)
        return {
            "basis": likelihood.basis,
            "line": line,
            "moves": np.array(moves, np.int64).reshape(-1, 2),
            "widths": state.memory(f"{indicators[0].name} parameter widths", widths),
            "indicator_positions": positions,
            "coefficient_positions": np.concatenate([graph.positions[x] for x in coefficients]),
            "owners": owners,
            "sorted_columns": np.argsort(owners, kind="stable"),
            "bounds": np.searchsorted(np.sort(owners), np.arange(len(positions) + 1)),
            "pairs": graph.get_or_build(key, lambda: _list_pairs(likelihood.basis.columns, owners)),
            "log_priors": np.zeros((2, len(positions))),
            "log_prior_writer": build_table_writer(graph, indicators, _build_log_priors),
        }

    def step(self, state: State, rng: Generator) -> None:
        workspace, values, basis = self.workspace, state.values, self.workspace.basis
        self._load_state(values)
        count, pairs = len(workspace.indicator_positions), workspace.pairs
        # A Gibbs scan, then pairs, then a Metropolis scan, which alone could be periodic.
        for j in range(count):
            self._try_flip(values, j, j, np.log(1 / rng.random() - 1))
        for k in range(len(pairs)):
            first, second = pairs[k, 0], pairs[k, 1]
            is_swap = self._is_included(values, first) != self._is_included(values, second)
            if is_swap or rng.random() * len(pairs) < EQUAL_PAIRS_PER_SWEEP:
                self._try_flip(values, first, second, -rng.standard_exponential())
        for j in range(count):
            self._try_flip(values, j, j, -rng.standard_exponential())
        basis.draw_deviations(rng)
        self._update_parameters(state, rng)
        for j in range(len(workspace.owners)):
            deviation = basis.priors[DEVIATION, j]
            if basis.column_slots[j] < 0:
                deviation = np.minimum(basis.priors[SD, j], MAX_DRAWN_SD) * rng.standard_normal()
            values[workspace.coefficient_positions[j]] = basis.priors[MEAN, j] + deviation

    def _load_state(self, values: np.ndarray) -> None:
        workspace, basis = self.workspace, self.workspace.basis
        likelihood = workspace.line.conditional.likelihood
        likelihood.response.refresh(values)
        likelihood.prior_writer.fill_table(values, basis.priors)
        workspace.log_prior_writer.fill_table(values, workspace.log_priors)
        basis.reset(likelihood.response.projection, likelihood.noise_sd.evaluate_at(values, 0))
        for j in range(len(workspace.owners)):
            owner = workspace.owners[j]
            if owner == NO_INDICATOR or self._is_included(values, owner):
                basis.add_column(j)
        basis.refresh_projections()

    def _is_included(self, values: np.ndarray, j: int) -> int:
        return int(values[self.workspace.indicator_positions[j]])

    def _try_flip(self, values: np.ndarray, first: int, second: int, threshold: float) -> None:
        """Flip one indicator, or two distinct ones, if the log posterior gains over `threshold`."""
        workspace, flip_count = self.workspace, 1 if first == second else 2
        for k in range(flip_count):
            j = second if k else first
            old = self._is_included(values, j)
            threshold -= workspace.log_priors[1 - old, j] - workspace.log_priors[old, j]
        start = workspace.bounds[first]
        is_one_column = flip_count == 1 and workspace.bounds[first + 1] == start + 1
        if (
            is_one_column
            and workspace.basis.bound_change(workspace.sorted_columns[start]) < threshold
        ):
            return
        gain = 0.0
        for k in range(2 * flip_count):  # The second half reverts a rejected change.
            if k == flip_count and gain > threshold:
                break
            j = first if k in (0, 2 * flip_count - 1) else second
            gain += self._flip_indicator(values, j, k < flip_count)
        workspace.basis.refresh_projections()

    def _flip_indicator(self, values: np.ndarray, j: int, needs_gain: bool) -> float:
        """If `needs_gain`, return the change in the log marginal likelihood."""
        workspace, basis, gain = self.workspace, self.workspace.basis, 0.0
        was_included = self._is_included(values, j)
        values[workspace.indicator_positions[j]] = 1 - was_included
        for k in range(workspace.bounds[j], workspace.bounds[j + 1]):
            column = workspace.sorted_columns[k]
            # Only `add_column` gives a Bayes factor, so a removal is measured by its reversal.
            for _ in range(3 if was_included and needs_gain else 1):
                if basis.column_slots[column] < 0:
                    gain += basis.add_column(column)
                else:
                    basis.remove_column(column)
        return -gain if was_included else gain

    def _update_parameters(self, state: State, rng: Generator) -> None:
        line, moves, values = self.workspace.line, self.workspace.moves, state.values
        line.conditional.prior.prepare(values)
        line.segments.read_point(values, line.point, rng)
        for k in range(len(moves)):
            j, form = moves[k, 0], moves[k, 1]
            line.conditional.likelihood.is_noncentred[0] = form
            line.conditional.likelihood.prepare(values)
            take_slice_step(line, j, line.point[j], self.workspace.widths[form], state, rng)


def _build_log_priors(indicator: Variable) -> Any:
    probability = indicator.arguments["probability"]
    return build_log_complement(probability), build_log(probability)


def _list_pairs(columns: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """Pairs of indicators whose columns are correlated, given the always included columns."""
    is_fixed = owners == NO_INDICATOR
    fixed = np.linalg.qr(columns[is_fixed].T)[0]
    residuals, owners = columns[~is_fixed] - columns[~is_fixed] @ fixed @ fixed.T, owners[~is_fixed]
    residuals /= np.maximum(np.linalg.norm(residuals, axis=1, keepdims=True), 1e-300)
    correlations = abs(residuals @ residuals.T) * (owners[:, None] != owners)
    partners = np.argsort(-correlations.round(6), axis=1, kind="stable")[:, :MAX_PARTNER_COUNT]
    rows, ranks = np.nonzero(np.take_along_axis(correlations, partners, 1) > MIN_CORRELATION)
    pairs = np.column_stack([owners[rows], owners[partners[rows, ranks]]])
    return np.ascontiguousarray(np.unique(np.sort(pairs, axis=1), axis=0))
