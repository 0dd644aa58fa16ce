"""One-dimensional paths through a variable's values, along which `Slice` and `Metropolis` move."""

from typing import Protocol

import attrs
import numpy as np
from numpy.random import Generator

from gibbskit.compiler import PassedByReference
from gibbskit.densities import log_expit
from gibbskit.distributions.markov_field import MarkovField
from gibbskit.expressions.calls import split_events
from gibbskit.expressions.zeros import find_structural_zeros
from gibbskit.numerics import transforms
from gibbskit.numerics.event_transforms import EventTransform
from gibbskit.state import State
from gibbskit.variables.discrete import Multinomial
from gibbskit.variables.graph import Graph
from gibbskit.variables.variable import Variable

PROBE_COUNT = 40
MAX_UNCORRECTED_LOGIT = 745.0  # exp(-745) is the smallest positive float64.


class Line(Protocol):
    """A path for each index j, with the log density along it."""

    def evaluate_at(self, values: np.ndarray, j: int, x: float) -> float:
        """Set `values` to coordinate `x` of path `j`, and return the log density there."""


class EntryLine(Line, Protocol):
    """Path j changes entry j of a variable."""

    def get_coordinate(self, values: np.ndarray, j: int, rng: Generator) -> float:
        """The coordinate of `values` on path `j`."""


class LogDensity(Protocol):
    def log_density(self, values: np.ndarray, entry: int) -> float: ...


@attrs.frozen(eq=False)
class Coordinate(PassedByReference):
    """Entry j alone moves, on the unconstrained scale."""

    conditional: LogDensity
    positions: np.ndarray
    transform: transforms.Identity
    rows: np.ndarray
    """For each entry, its row: the conditional has a term for each."""

    def get_coordinate(self, values: np.ndarray, j: int, rng: Generator) -> float:
        return self.transform.unconstrain(values[self.positions[j]], 0.0, rng)

    def evaluate_at(self, values: np.ndarray, j: int, x: float) -> float:
        values[self.positions[j]], _, log_jacobian = self.transform.constrain(x)
        return self.conditional.log_density(values, self.rows[j]) + log_jacobian


@attrs.frozen(eq=False)
class CorrectedCoordinate(Coordinate):
    correction_positions: np.ndarray

    def get_coordinate(self, values: np.ndarray, j: int, rng: Generator) -> float:
        correction = values[self.correction_positions[j]]
        return self.transform.unconstrain(values[self.positions[j]], correction, rng)

    def evaluate_at(self, values: np.ndarray, j: int, x: float) -> float:
        value, correction, log_jacobian = self.transform.constrain(x)
        values[self.positions[j]], values[self.correction_positions[j]] = value, correction
        return self.conditional.log_density(values, j) + log_jacobian


@attrs.frozen(eq=False)
class SimplexCoordinate(PassedByReference):
    """The logit of probability j moves, and the other probabilities keep their ratios."""

    conditional: LogDensity
    probabilities: np.ndarray
    """By free row and entry: a view of the state."""
    corrections: np.ndarray
    is_zero: np.ndarray
    """The structural zeros, which stay 0."""
    slots: np.ndarray
    """For each row of the variable, its index among the free rows."""
    logs: np.ndarray
    max_logit: float
    """Without corrections, the density cannot decrease past this, although the Jacobian grows."""

    def get_coordinate(self, values: np.ndarray, j: int, rng: Generator) -> float:
        logs, slot, j = self.logs, self.slots[j // len(self.logs)], j % len(self.logs)
        for k in range(len(logs)):
            value = np.maximum(self.probabilities[slot, k], 5e-324)
            log_value = transforms.compute_log(value, self.corrections[slot, k])
            logs[k] = -np.inf if self.is_zero[slot, k] else log_value
        log_others = transforms.sum_logs_except(logs, j)
        for k in range(len(logs)):
            logs[k] -= log_others
        return transforms.compress_tails(logs[j])

    def evaluate_at(self, values: np.ndarray, j: int, x: float) -> float:
        row, j = j // len(self.logs), j % len(self.logs)
        self.logs[j], log_jacobian = transforms.expand_tails(x)
        if not abs(self.logs[j]) < self.max_logit:
            return -np.inf
        slot = self.slots[row]
        transforms.encode_simplex(self.logs, self.probabilities[slot], self.corrections[slot])
        return self.conditional.log_density(values, row) + log_jacobian


@attrs.frozen(eq=False)
class PairCoordinate(Coordinate):
    """Entry j and a random free entry of its row move in opposite directions, keeping their sum.

    The sum determines the only free entry of a row, whose path changes nothing.
    """

    free: np.ndarray
    ranks: np.ndarray
    """For each entry, the number of free entries before it."""
    event_size: int
    pair: np.ndarray
    """The other entry's index, and the sum."""

    def select_partner(self, j: int, rng: Generator) -> int:
        start = j - j % self.event_size
        first = self.ranks[start]
        count = self.ranks[start + self.event_size] - first
        shift = rng.integers(1, count) if count > 1 else 0
        return self.free[first + (self.ranks[j] - first + shift) % count]

    def get_coordinate(self, values: np.ndarray, j: int, rng: Generator) -> float:
        other, value = self.select_partner(j, rng), values[self.positions[j]]
        self.pair[0], self.pair[1] = other, value + values[self.positions[other]]
        return 0.0 if other == j else self.transform.unconstrain(value, 0.0, rng)

    def evaluate_at(self, values: np.ndarray, j: int, x: float) -> float:
        if self.pair[0] == j:
            return -x * x
        values[self.positions[j]] = value = self.transform.constrain(x)[0]
        values[self.positions[int(self.pair[0])]] = self.pair[1] - value
        return self.conditional.log_density(values, self.rows[j])


@attrs.frozen(eq=False)
class SimplexPairCoordinate(PairCoordinate):
    """For partly observed probabilities: the log ratio of the pair moves. Sums are logarithms."""

    correction_positions: np.ndarray
    """Empty for a variable without corrections."""
    scratch: np.ndarray
    """Of the current row: its logs, values and corrections."""

    def get_coordinate(self, values: np.ndarray, j: int, rng: Generator) -> float:
        other, logs, start = self.select_partner(j, rng), self.scratch[0], j - j % self.event_size
        for k in range(len(logs)):
            value, correction = np.maximum(values[self.positions[start + k]], 5e-324), 0.0
            if len(self.correction_positions):
                correction = values[self.correction_positions[start + k]]
            logs[k] = transforms.compute_log(value, correction)
        self.pair[0], self.pair[1] = other, np.logaddexp(logs[j - start], logs[other - start])
        return transforms.compress_tails(logs[j - start] - logs[other - start])

    def evaluate_at(self, values: np.ndarray, j: int, x: float) -> float:
        other, logs, start = int(self.pair[0]), self.scratch[0], j - j % self.event_size
        if other == j:
            return -x * x
        logit, log_jacobian = transforms.expand_tails(x)
        if not abs(logit) < (np.inf if len(self.correction_positions) else MAX_UNCORRECTED_LOGIT):
            return -np.inf
        logs[j - start] = self.pair[1] + log_expit(logit)
        logs[other - start] = self.pair[1] + log_expit(-logit)
        transforms.encode_simplex(logs, self.scratch[1], self.scratch[2])
        for entry in (int(j), other):
            values[self.positions[entry]] = self.scratch[1, entry - start]
            if len(self.correction_positions):
                values[self.correction_positions[entry]] = self.scratch[2, entry - start]
        return self.conditional.log_density(values, self.rows[j]) + log_jacobian


@attrs.frozen(eq=False)
class EventCoordinate(PassedByReference):
    """Path j changes one unconstrained coordinate of a free row, such as a matrix."""

    conditional: LogDensity
    transform: EventTransform
    entries: np.ndarray
    """By free row and entry: a view of the state."""
    rows: np.ndarray
    point: np.ndarray

    def get_coordinate(self, values: np.ndarray, j: int, rng: Generator) -> float:
        self.transform.unconstrain(self.entries[j // len(self.point)], self.point)
        return self.point[j % len(self.point)]

    def evaluate_at(self, values: np.ndarray, j: int, x: float) -> float:
        slot, self.point[j % len(self.point)] = j // len(self.point), x
        log_jacobian = self.transform.constrain(self.point, self.entries[slot])
        return self.conditional.log_density(values, self.rows[slot]) + log_jacobian


def list_paths(variable: Variable) -> np.ndarray:
    """The indexes j of the paths of `build_line`. Each is below the variable's size."""
    support, size = variable.support, variable.event_size
    if support.is_matrix and (transform := support.get_event_transform()) is not None:
        return np.arange(len(variable.free_rows) * transform.count_coordinates(size))
    if not support.is_simplex:
        return variable.free
    is_positive = ~find_structural_zeros(variable).reshape(-1, size)
    can_move = is_positive & (is_positive.sum(axis=1, keepdims=True) > 1)
    return variable.free[can_move.ravel()[variable.free]]


def build_coordinate(graph: Graph, variable: Variable, conditional: LogDensity) -> Coordinate:
    """For a variable with corrections, `conditional` must be that of its unconstrained value."""
    is_corrected = variable.correction is not None
    transform = variable.support.get_transform(is_corrected)
    fields = conditional, graph.positions[variable], transform, _list_entry_rows(variable)
    if is_corrected:
        return CorrectedCoordinate(*fields, graph.positions[variable.correction])
    return Coordinate(*fields)


def _list_entry_rows(variable: Variable) -> np.ndarray:
    return np.arange(variable.size) // variable.event_size


def build_line(state: State, variable: Variable) -> EntryLine:
    graph, support, size = state.graph, variable.support, variable.event_size
    if variable.distribution is not None and variable.distribution.has_point_mass:
        raise ValueError(
            f"No built-in kernel can update the unobserved entries of {variable.title}, which has "
            "a point mass at 0. Write it as a Bernoulli variable times a continuous one."
        )
    if isinstance(variable.distribution, MarkovField) and variable.distribution.is_intrinsic:
        raise ValueError(
            f"Only a normal block can keep the sums of {variable.title} at 0. Remove it from "
            "kernels= and from any Mixture's parameters, or give it a correlation."
        )
    event_transform = support.get_event_transform()
    if support.is_matrix and event_transform is not None:
        return EventCoordinate(
            state.build_conditional([variable], variable.row_count),
            event_transform,
            state.values[graph.spans[variable]].reshape(-1, size),
            variable.free_rows,
            np.zeros(event_transform.count_coordinates(size)),
        )
    is_probed = variable.event_shape and event_transform is None
    sums = _find_constant_sums(state, variable) if is_probed else None
    is_simplex = sums is not None and support.low == 0 and not support.integer
    is_simplex = is_simplex and np.allclose(sums, 1)  # type: ignore[arg-type]
    unconstrained = [variable] if is_simplex or variable.correction is not None else []
    conditional = state.build_conditional(
        [variable], variable.row_count, unconstrained=unconstrained
    )
    if sums is None:
        return build_coordinate(graph, variable, conditional)
    if is_simplex and not variable.has_partial_rows:
        probabilities = state.values[graph.spans[variable]].reshape(-1, size)
        corrections, max_logit = np.zeros(probabilities.shape), MAX_UNCORRECTED_LOGIT
        if variable.correction is not None:
            corrections = state.values[graph.spans[variable.correction]].reshape(-1, size)
            max_logit = np.inf
        slots = np.searchsorted(variable.free_rows, np.arange(variable.row_count))
        is_zero = find_structural_zeros(variable).reshape(-1, size)[variable.free_rows]
        return SimplexCoordinate(
            conditional, probabilities, corrections, is_zero, slots, np.zeros(size), max_logit
        )
    transform = transforms.Floor() if support.integer else transforms.Identity()
    fields = conditional, graph.positions[variable], transform, _list_entry_rows(variable)
    free = list_paths(variable)
    ranks = np.searchsorted(free, np.arange(variable.size + 1))
    if not is_simplex:
        return PairCoordinate(*fields, free, ranks, size, np.zeros(2))
    correction_positions = graph.positions.get(variable.correction, ranks[:0])
    return SimplexPairCoordinate(
        *fields, free, ranks, size, np.zeros(2), correction_positions, np.zeros((3, size))
    )


def _find_constant_sums(state: State, variable: Variable) -> np.ndarray | None:
    """The sum of each row's entries if the distribution fixes it, else None.

    A support's `rule` is opaque, so the constraint is inferred from draws.
    """
    if variable.support.is_simplex:
        return np.ones(1)
    if isinstance(variable, Multinomial) and variable.event_size > 1:  # Its draws may all be equal.
        return variable.arguments["trials"].evaluate({})
    rng, values = np.random.default_rng(0), state.graph.unflatten(state.values)
    draws = variable.simulate(values, rng, (PROBE_COUNT, variable.size))
    draws = split_events(np.asarray(draws), variable.event_shape)
    sums, max_range = draws.reshape(*draws.shape[:2], -1).sum(axis=2), np.ptp(draws, axis=0).max()
    if max_range > 0 and np.ptp(sums, axis=0).max() <= 1e-9 * max_range:
        return sums[0]
    if not variable.support.integer:
        perturbed_draws = draws + 1e-3 * draws.std(axis=0) * rng.normal(size=draws.shape)
        if not variable.support.contains(perturbed_draws).any() and max_range > 0:
            raise ValueError(
                f"No built-in kernel can update {variable.title}: each entry must be "
                f"{variable.support.description}, which a change to one entry violates. "
                "Pass a kernel for it in kernels=."
            )
    return None
