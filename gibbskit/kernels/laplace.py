"""A normal approximation to a full conditional, from finite differences of its log density."""

import attrs
import numpy as np

from gibbskit.compiler import PassedByReference
from gibbskit.numerics.linalg import (
    add_scaled,
    compute_cholesky,
    copy_vector,
    fill_zeros,
    invert_triangular,
)
from gibbskit.state import Conditional


@attrs.frozen(eq=False)
class Laplace(PassedByReference):
    """x = centre + z · axes for standard normal z, and z = duals · (x - centre).

    Where the density is not finite or not concave, these arrays are arbitrary, and may be NaN.
    """

    conditional: Conditional
    positions: np.ndarray
    anchor: np.ndarray
    """The centre as it was fitted, from which `recentre` starts."""
    centre: np.ndarray
    axes: np.ndarray
    duals: np.ndarray

    def evaluate_at(
        self, values: np.ndarray, x: np.ndarray, s: float, u: np.ndarray, t: float, v: np.ndarray
    ) -> float:
        """Set the state to x + s · u + t · v, and return the conditional's log density."""
        for m in range(len(x)):
            values[self.positions[m]] = x[m] + (s * u[m] + t * v[m])
        return self.conditional.log_density(values, 0)

    def fit(
        self, values: np.ndarray, basis: np.ndarray, duals: np.ndarray, sds: np.ndarray
    ) -> None:
        """Take one Newton step from `anchor`, with differences of `sds` along each of `basis`."""
        size, x = len(sds), self.anchor
        anchor_log_density = self.evaluate_at(values, x, 0.0, x, 0.0, x)
        differences, precision = np.empty(size), np.empty((size, size))
        for j in range(size):
            differences[j] = (
                self.evaluate_at(values, x, sds[j], basis[j], 0.0, x) - anchor_log_density
            )
            for k in range(j + 1):
                pair_difference = (
                    self.evaluate_at(values, x, sds[j], basis[j], sds[k], basis[k])
                    - anchor_log_density
                )
                precision[j, k] = differences[j] + differences[k] - pair_difference
        root = compute_cholesky(precision)
        inverse_root = invert_triangular(root)
        for i in range(size):
            fill_zeros(self.axes[i])
            fill_zeros(self.duals[i])
            for j in range(size):
                add_scaled(self.axes[i], basis[j], inverse_root[i, j] * sds[j])
                add_scaled(self.duals[i], duals[j], root[j, i] / sds[j])
        self.recentre(values)
        copy_vector(self.centre, self.anchor)

    def recentre(self, values: np.ndarray) -> None:
        """Adjust to the other variables, by a Newton step that keeps the fitted curvature."""
        x = self.anchor
        anchor_log_density = self.evaluate_at(values, x, 0.0, x, 0.0, x)
        copy_vector(x, self.centre)
        for i in range(len(x)):
            slope = (
                self.evaluate_at(values, x, 1.0, self.axes[i], 0.0, x) - anchor_log_density + 0.5
            )
            add_scaled(self.centre, self.axes[i], slope)
