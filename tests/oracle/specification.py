"""A generated model: the source of its program, and the functions that the oracle integrates.

Arrays have one dimension for each `Axis`, then one for the row latent, then one for rows.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np


class Term(NamedTuple):
    source: str
    value_type: str
    evaluate: Callable
    """Maps {axis name: nodes} to values on the unconstrained scale."""


@dataclass
class Axis:
    """One scalar unknown. A continuous one is integrated over asinh((u - centre) / scale)."""

    name: str
    log_prior: Callable
    nodes: np.ndarray | None = None
    """Every value of a discrete unknown."""
    centre: float = 0.0
    scale: float = 1.0
    radius: float = 1e3
    breakpoints: list[float] = field(default_factory=list)
    """Values at which the integrand is discontinuous."""


class RowLatent(NamedTuple):
    """One unknown for each row, independent given the axes."""

    name: str
    get_nodes: Callable
    """Maps a refinement level to the nodes."""
    log_weight: Callable


class Likelihood(NamedTuple):
    total: np.ndarray
    without_row: np.ndarray
    """The log likelihood of all other rows, for each observed row."""
    latent_weights: np.ndarray | float
    """The conditional distribution of the latent of row 0."""
    moments: dict
    """{source: (conditional mean, conditional variance)}."""


@dataclass
class Specification:
    lines: list[str] = field(default_factory=list)
    """Statements that define the observed variable `y`."""
    axes: list[Axis] = field(default_factory=list)
    row_latent: RowLatent | None = None
    monitored: list[Term] = field(default_factory=list)
    """Terms whose moments are compared; of a vector, entry 0."""
    compute_likelihood: Callable | None = None
    has_slow_loo: bool = False
    """Whether `loo` has to integrate over a latent for each draw."""

    @property
    def source(self):
        return "\n".join(self.lines)
