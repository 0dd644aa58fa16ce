"""`AugmentedLikelihood`: a block's other children, given their auxiliary variables."""

from collections.abc import Sequence
from typing import Any, Self

import attrs
import numpy as np
from numpy.random import Generator

from gibbskit.compiler import PassedByReference, combine_objects
from gibbskit.gaussian.augmented_rows import Match, build_row_sampler
from gibbskit.gaussian.quadratic import Quadratic
from gibbskit.gaussian.system import System
from gibbskit.gaussian.transport import Transport
from gibbskit.gaussian.whitening import Whitening
from gibbskit.numerics.linalg import add_scaled, copy_vector, dot, fill_zeros
from gibbskit.state import State

CENTRE, GRADIENT, CHANGE, PRODUCT = range(4)


@attrs.frozen(eq=False)
class AugmentedLikelihood(PassedByReference):
    """It is expanded about the state at `redraw`, so that large predictors lose no precision."""

    samplers: Any
    quadratic: Quadratic
    rows: np.ndarray
    """The weights, and the slopes."""
    vectors: np.ndarray

    @classmethod
    def allocate(cls, state: State, system: System, matches: Sequence[Match]) -> Self:
        samplers = (
            build_row_sampler(state.graph, x, state.get_observations(x.child), system.predictors)
            for x in matches
        )
        return cls(
            combine_objects(samplers, "sample"),
            Quadratic.allocate(state, system, np.zeros(len(system.constant))),
            np.zeros((2, sum(len(x.entries) for x in system.predictors))),
            np.zeros((4, len(system.order))),
        )

    def redraw(self, whitening: Whitening, values: np.ndarray, rng: Generator) -> None:
        """Draw the auxiliary variables. The reference of `whitening` must be at `values`."""
        quadratic, vectors = self.quadratic, self.vectors
        fill_zeros(self.rows.ravel())
        self.samplers.sample(values, rng, self.rows)
        quadratic.sum_rows(self.rows[0], self.rows[1])
        quadratic.multiplier_update.run()
        quadratic.scale_coordinates(whitening.reference_z, vectors[CENTRE])
        information = quadratic.sums[quadratic.structure.entry_count :]
        copy_vector(information, vectors[GRADIENT])
        fill_zeros(vectors[PRODUCT])
        whitening.cholesky.subtract_product(quadratic.sums, vectors[CENTRE], vectors[PRODUCT])
        add_scaled(information, vectors[PRODUCT], -1.0)

    def evaluate(self, whitening: Whitening) -> float:
        """The log likelihood at the entries of a refreshed `whitening`, less that at `redraw`."""
        change, product = self.vectors[CHANGE], self.vectors[PRODUCT]
        for j in range(len(change)):
            change[j] = whitening.to_z.dot(j, whitening.entries)
            product[j] = 2 * self.vectors[GRADIENT, j]
        self.quadratic.scale_coordinates(change, change)
        add_scaled(change, self.vectors[CENTRE], -1.0)
        whitening.cholesky.subtract_product(self.quadratic.sums, change, product)
        return dot(change, product) / 2


@attrs.frozen(eq=False)
class AugmentedTransport(Transport):
    """Integrates the block out given the auxiliary variables. `tape` omits the other children."""

    likelihood: AugmentedLikelihood

    def _evaluate(self, whitening: Whitening, w: np.ndarray, point: np.ndarray) -> float:
        log_density = super()._evaluate(whitening, w, point)
        return log_density + self.likelihood.evaluate(whitening)
