"""`MarkovChain`: a series of discrete states."""

from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator

from gibbskit import densities
from gibbskit.data.arrays import Column, describe_position
from gibbskit.data.conversion import materialize_iterator
from gibbskit.data.labels import check_label_order
from gibbskit.data.screening import infer_levels
from gibbskit.expressions.calls import RowCall
from gibbskit.expressions.constant import as_expression
from gibbskit.expressions.expression import Expression
from gibbskit.expressions.label_types import get_index_labels
from gibbskit.expressions.logarithms import build_log
from gibbskit.expressions.quantities import read_observed
from gibbskit.expressions.zeros import find_structural_zeros
from gibbskit.numerics.forward_backward import filter_logs
from gibbskit.support import COUNT, PROBABILITY, SIMPLEX, Support
from gibbskit.variables.graph import Graph
from gibbskit.variables.series import Arrays, Series


def _is_stochastic(matrix: np.ndarray) -> bool:
    is_valid = True
    for j in range(len(matrix)):
        is_valid &= abs(matrix[j].sum() - 1) < 1e-6
    return is_valid


def _are_stochastic(matrices: np.ndarray, **_: Any) -> Any:
    return SIMPLEX.contains(matrices).all(axis=-1)


STOCHASTIC = PROBABILITY.matrix().where(
    _are_stochastic, "in a matrix whose rows sum to 1", compiled_rule=_is_stochastic
)


def _compute_path_density(
    y: np.ndarray, log_transition: np.ndarray, log_initial: np.ndarray
) -> float:
    """-inf for invalid states or transition probabilities."""
    if not _is_stochastic(np.exp(log_transition)):
        return -np.inf
    total, previous = 0.0, 0
    for t in range(len(y)):
        if not 0 <= y[t] < len(log_initial):
            return -np.inf
        state = int(y[t])
        total += log_transition[previous, state] if t else log_initial[state]
        previous = state
    return total


class MarkovChain(Series):
    """States 0, 1, ..., where `transition[j, k]` is the probability that k follows j.

    `initial` gives the probabilities of the first state, and is uniform by default. Either may be
    shared, or given for each series. Labels on their last axis name the states.
    """

    parameters: ClassVar = {"transition": STOCHASTIC, "initial": SIMPLEX, "length": COUNT}
    support = COUNT.vector()
    has_bounded_density = True

    def __init__(self, name: str, *, transition: Any, initial: Any = None, **rest: Any) -> None:
        self._set(name=name)
        transition = self.read_parameter("transition", transition, SIMPLEX)
        count = transition.shape[-1]
        if transition.shape[-2:] != (count, count):
            raise ValueError(
                f"transition of {self.title} must be square, but has shape {transition.shape}."
            )
        self._check_row_sums(transition)
        initial = np.full(count, 1 / count) if initial is None else initial
        initial = as_expression(initial, f"initial of {self.title}")
        if initial.shape[-1:] != (count,):
            raise ValueError(
                f"initial of {self.title} must have a probability for each of {count} states, but "
                f"has shape {initial.shape}."
            )
        rest["observed"] = materialize_iterator(rest.get("observed"))
        self._set(support=self._build_support(transition, initial, rest["observed"]).vector())
        size, index = rest.get("size"), materialize_iterator(rest.get("index"))
        if index is not None and isinstance(size, tuple | list) and not rest.get("coords"):
            axes = {f"{name}_dim_{k}": range(x) for k, x in enumerate(size[:-1])}
            index, rest["coords"] = None, axes | {getattr(index, "name", None) or "time": index}
        rest["index"] = index
        length = self._read_shape(rest, 2)[-1]
        super().__init__(name, transition=transition, initial=initial, length=length, **rest)

    def _build_support(self, transition: Expression, initial: Expression, observed: Any) -> Support:
        axes = transition.layout.dimensions[:-3:-1] + initial.layout.dimensions[-1:]
        labels = [x.labels for x in axes if x.labels is not None]
        labels += [x for x in map(get_index_labels, (transition, initial)) if x is not None]
        for axis in axes if labels else ():
            check_label_order(labels[0], axis.names, f"The states of {self.title}")
        count, levels = transition.shape[-1], labels[0] if labels else None
        if levels is None and observed is not None:
            context = f"observed of {self.title}"
            levels = infer_levels(read_observed(observed, context), count, context)
        if levels is None:
            return Support(f"a state from 0 to {count - 1}", 0, count - 1, integer=True)
        return Support.of(levels)

    @np.errstate(all="ignore")
    def _check_row_sums(self, transition: Expression) -> None:
        """The rows must sum to 1 at any values of the unknowns, so test them at one draw."""
        values, rng = dict[str, np.ndarray](), np.random.default_rng(0)
        for variable in Graph([transition]).unknowns:
            if not variable.has_valid_parameters(values):
                return
            values[variable.name] = variable.simulate(values, rng, (variable.size,), 1.0)
        sums = transition.evaluate(values).reshape(transition.shape).sum(axis=-1)
        for position in map(tuple, np.argwhere(np.abs(sums - 1) > 1e-6)):
            raise ValueError(
                f"transition of {self.title}: {describe_position(position, transition.row_index)} "
                f"sums to {sums[position]:g} at one draw of its variables, but must always sum to "
                "1. Each row holds the probabilities of the next state."
            )

    def _check_observed(self, column: Column) -> None:
        super()._check_observed(column)
        count, series = self.state_count, np.arange(self.row_count)[:, None]
        try:
            is_zero = find_structural_zeros(self.arguments["transition"]).reshape(-1, count, count)
        except ValueError:  # An unknown selects the zeros, so any transition may be possible.
            return
        states = np.nan_to_num(column.values, nan=-1).astype(int).reshape(self.row_count, -1)
        before, after = states[:, :-1], states[:, 1:]
        is_impossible = is_zero[series % len(is_zero), before, after] & (before >= 0) & (after >= 0)
        for j, t in np.argwhere(is_impossible):
            position = np.unravel_index(j * self.event_size + t + 1, self.shape)
            raise ValueError(
                f"observed of {self.title}: {describe_position(position, column.row_index)} has "
                f"probability 0, since transition[{before[j, t]}, {after[j, t]}] is 0."
            )

    @property
    def state_count(self) -> int:
        return self.arguments["transition"].shape[-1]

    @staticmethod
    def log_density(
        y: np.ndarray, transition: np.ndarray, initial: np.ndarray, length: float
    ) -> float:
        return _compute_path_density(y, np.log(transition), np.log(initial))

    @staticmethod
    def build_kernel(y: Expression, transition: Any, initial: Any, length: Any) -> Expression:
        logs = {"log_transition": build_log(transition), "log_initial": build_log(initial)}
        ranks = {"y": 1, "log_transition": 2, "log_initial": 1}
        return RowCall(_compute_path_density, {"y": y, **logs}, ranks)

    @staticmethod
    def log_marginal_density(
        y: np.ndarray, transition: np.ndarray, initial: np.ndarray, length: float
    ) -> float:
        log_emissions = np.zeros((len(initial), len(y)))
        for t in range(len(y)):
            for k in range(len(initial)):
                log_emissions[k, t] = 0.0 if np.isnan(y[t]) or y[t] == k else -np.inf
        filtered = np.empty((len(y), len(initial)))
        return filter_logs(np.log(initial), np.log(transition), log_emissions, 0, filtered)

    @staticmethod
    def sample(
        rng: Generator, transition: np.ndarray, initial: np.ndarray, length: float
    ) -> np.ndarray:
        out = np.empty(int(length))
        for t in range(len(out)):
            if t:
                out[t] = densities.sample_categorical(rng, transition[int(out[t - 1])])
            else:
                out[t] = densities.sample_categorical(rng, initial)
        return out

    def continue_series(
        self, history: np.ndarray, arguments: Arrays, rng: Generator, steps: int
    ) -> np.ndarray:
        count, flat = self.state_count, np.atleast_2d(arguments["transition"])
        cumulative = flat.reshape(len(flat), -1, count, count).cumsum(axis=-1)
        cumulative = np.broadcast_to(cumulative, (*history.shape[:2], count, count))
        draws, series = np.indices(history.shape[:2])
        out, states = np.empty((*history.shape[:2], steps)), history[..., -1].astype(np.int64)
        for t in range(steps):
            rows = cumulative[draws, series, states]
            thresholds = rng.random((*states.shape, 1)) * rows[..., -1:]
            out[..., t] = states = (rows[..., :-1] <= thresholds).sum(axis=-1)
        return out
