"""`ComponentMethods`: the interface through which compiled code uses a mixture's family."""

from typing import Protocol

import numpy as np
from numpy.random import Generator


class ComponentMethods(Protocol):
    """A cluster is a vector each of statistics, parameters and predictive constants.

    Every method returns a number, so that the results of a family's parts can be added.
    """

    def add_row(self, stats: np.ndarray, row: int, weight: float) -> float:
        """Add `weight` copies of `row` to `stats`."""

    def merge_statistics(self, stats: np.ndarray, other: np.ndarray) -> float:
        """Add `other` to `stats`."""

    def draw_parameters(self, stats: np.ndarray, theta: np.ndarray, rng: Generator) -> float:
        """Set `theta` to a draw from the posterior given `stats`."""

    def prepare_predictor(self, stats: np.ndarray, predictor: np.ndarray) -> float:
        """Set `predictor` to the posterior given `stats`, and its predictive constants."""

    def log_evidence(self, stats: np.ndarray) -> float:
        """The log marginal of a cluster's rows, up to a constant for each row."""

    def log_prior(self, theta: np.ndarray) -> float:
        """log p(theta)."""

    def log_likelihood(self, theta: np.ndarray, row: int) -> float:
        """log p(row | theta)."""

    def sample_row(self, theta: np.ndarray, row: int, rng: Generator) -> float:
        """Overwrite `row` with a draw."""

    def add_log_predictives(self, predictors: np.ndarray, row: int, out: np.ndarray) -> float:
        """Score `row` in the first `len(out)` clusters, up to a constant for the row."""

    def add_log_kernels(self, thetas: np.ndarray, start: int, stop: int, out: np.ndarray) -> float:
        """Add to `out[k, j]` the log likelihood of row `start + j`, less a constant per row."""

    def add_log_marginals(self, out: np.ndarray, rng: Generator) -> float:
        """Add each row's log marginal, less the constant that `add_log_kernels` omits."""
