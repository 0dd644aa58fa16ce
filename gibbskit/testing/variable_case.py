"""One row of a variable with constant parameters: its draws, density and parameter values."""

import functools
from typing import Any

import attrs
import numpy as np

from gibbskit.densities import ALMOST_ONE, TINY
from gibbskit.distributions.row_functions import Function, bundle_parameters
from gibbskit.expressions.calls import split_events
from gibbskit.variables.variable import Variable

PILOT_DRAW_COUNT, DRAW_COUNT = 2000, 20_000


@attrs.frozen(eq=False, slots=False)
class VariableCase:
    variable: Variable
    row: int
    seed: int

    def create_rng(self, stream: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, stream])

    @functools.cached_property
    def pilot_states(self) -> np.ndarray:
        """Flat draws of all rows. They choose regions, in which `draws` are counted."""
        return self._simulate(0, PILOT_DRAW_COUNT)

    @property
    def pilot_draws(self) -> np.ndarray:
        return self.select_row(self.pilot_states)

    @functools.cached_property
    def draws(self) -> np.ndarray:
        return self.select_row(self._simulate(1, DRAW_COUNT))

    def _simulate(self, stream: int, count: int) -> np.ndarray:
        variable = self.variable
        draws = np.array(variable.simulate({}, self.create_rng(stream), (count, variable.size)))
        if np.isin(draws, [TINY, 1 / TINY, ALMOST_ONE]).sum() > 1:
            raise ValueError(
                f"Draws of {variable.title} round to a limit of its support, where the density "
                "cannot be tested. Check it with less extreme parameters."
            )
        return draws

    def select_row(self, states: np.ndarray) -> np.ndarray:
        return split_events(states, self.variable.event_shape)[:, self.row]

    def compute_log_density(self, points: np.ndarray) -> np.ndarray:
        """At each of `points`, whose first axis runs over values of the row."""
        states = np.tile(self.pilot_states[0], (len(points), 1))
        self.select_row(states)[...] = points
        return self.variable.evaluate_log_density({self.variable.name: states})[:, self.row]

    @property
    def limits(self) -> list[float]:
        limits = self.variable.evaluate_limits({})
        return [float(np.broadcast_to(x, self.variable.size)[self.row]) for x in limits]

    @functools.cached_property
    def parameters(self) -> dict[str, Any]:
        """The keywords of the distribution's functions for this row."""
        arguments = self.variable.arguments
        shapes = self.variable.distribution.get_event_shapes(arguments)
        rows = {key: split_events(x.evaluate({}), shapes[key]) for key, x in arguments.items()}
        return {key: np.array(x[self.row % len(x)], float)[()] for key, x in rows.items()}

    def get_tail_functions(self) -> dict[tuple[str, bool], Function]:
        """Functions of `(y, p)`, by description and by whether the tail is the upper one."""
        distribution, functions = self.variable.distribution, {}
        log_probability = distribution.log_probability
        if log_probability is None or self.variable.support.event_rank:
            return {}
        for name, is_upper in ("log_cdf", False), ("log_survival", True):
            if declared := getattr(distribution.declared_by, name, None):
                functions[name, is_upper] = bundle_parameters(
                    declared, "_y", tuple(self.parameters)
                )
        functions["log P(Y <= y)", False] = lambda y, p: log_probability(-np.inf, y, p)
        functions["log P(Y > y)", True] = lambda y, p: log_probability(y, np.inf, p)
        return functions
