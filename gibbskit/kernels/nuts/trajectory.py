"""One transition of multinomial NUTS: Hoffman and Gelman (2014), Betancourt (2017).

Compiled code cannot recurse, so a subtree is built leaf by leaf, keeping only the leaves that a
later U-turn test reads. Those tests include Stan's across each pair of adjacent subtrees.
"""

import attrs
import numpy as np
from numpy.random import Generator

from gibbskit.compiler import PassedByReference, add_reassociated
from gibbskit.gradients.tape import Tape
from gibbskit.kernels.nuts.metric import Metric
from gibbskit.numerics.linalg import copy_vector
from gibbskit.numerics.vectorized import compute_dot

MAX_DEPTH = 10
MAX_ENERGY_ERROR = 1000.0
# The rows of a leaf, in whitened coordinates; an end of the trajectory also has the last two.
POSITION, MOMENTUM, FORCE, POINT = range(4)
# Slots of leaves: the even and odd ones of a subtree, and the trajectory's end before that subtree.
EVEN, ODD, JUNCTION = 0, MAX_DEPTH, 2 * MAX_DEPTH + 1


@attrs.frozen(eq=False)
class Trajectory(PassedByReference):
    tape: Tape
    metric: Metric
    ends: np.ndarray
    leaves: np.ndarray
    scratch: np.ndarray
    """A velocity, the gradient at the last leaf, and a subtree's selected point and gradient."""

    @classmethod
    def allocate(cls, tape: Tape, metric: Metric) -> "Trajectory":
        size = len(tape.point)
        ends, leaves = np.zeros((2, 4, size)), np.zeros((JUNCTION + 1, 2, size))
        return cls(tape, metric, ends, leaves, np.zeros((4, size)))

    def move(
        self,
        x: np.ndarray,
        gradient: np.ndarray,
        log_density: float,
        step_size: float,
        max_depth: int,
        rng: Generator,
    ) -> tuple[float, int, bool]:
        """Update `x` and its `gradient`.

        Return the mean acceptance probability, the number of steps, and whether one diverged.
        """
        initial_energy = self._start(x, gradient, rng) - log_density
        log_weight, acceptance, step_count = 0.0, 0.0, 0
        for depth in range(max_depth):
            side = int(rng.random() < 0.5)
            end, far, sign = self.ends[side], self.ends[1 - side], 2.0 * side - 1
            self._save_leaf(end, JUNCTION)
            log_subtree_weight = -np.inf
            for n in range(1 << depth):
                log_ratio = initial_energy - self._leapfrog(end, sign * step_size)
                step_count += 1
                if not -MAX_ENERGY_ERROR < log_ratio < np.inf:
                    return acceptance / step_count, step_count, True
                acceptance += np.exp(min(log_ratio, 0.0))
                ratio = np.exp(-abs(log_ratio - log_subtree_weight))
                share = (1.0 if log_ratio > log_subtree_weight else ratio) / (1 + ratio)
                log_subtree_weight = max(log_ratio, log_subtree_weight) + np.log(1 + ratio)
                if rng.random() < share:
                    copy_vector(end[POINT], self.scratch[2])
                    copy_vector(self.scratch[1], self.scratch[3])
                if self._ends_subtree(end, n, sign):
                    return acceptance / step_count, step_count, False
            ratio = np.exp(-abs(log_subtree_weight - log_weight))
            if log_subtree_weight > log_weight or rng.random() < ratio:
                copy_vector(self.scratch[2], x)
                copy_vector(self.scratch[3], gradient)
            log_weight = max(log_weight, log_subtree_weight) + np.log(1 + ratio)
            if _is_turning(far, end, sign) or (
                depth > 0
                and (
                    _is_turning(far, self.leaves[EVEN], sign)
                    or _is_turning(self.leaves[JUNCTION], end, sign)
                )
            ):
                break
        return acceptance / step_count, step_count, False

    def _start(self, x: np.ndarray, gradient: np.ndarray, rng: Generator) -> float:
        """Draw a momentum, and return its kinetic energy."""
        end, energy = self.ends[0], 0.0
        for j in range(len(x)):
            end[MOMENTUM, j] = momentum = rng.standard_normal()
            end[POSITION, j], end[POINT, j], energy = 0.0, x[j], energy + momentum * momentum / 2
            end[FORCE, j] = gradient[j] * self.metric.scales[j]
        self.metric.stretch(end[FORCE])
        for row in range(4):
            copy_vector(end[row], self.ends[1, row])
        return energy

    def _leapfrog(self, end: np.ndarray, step: float) -> float:
        """Advance `end`, and return its energy."""
        position, momentum, force, x = end[POSITION], end[MOMENTUM], end[FORCE], end[POINT]
        velocity, gradient, scales = self.scratch[0], self.scratch[1], self.metric.scales
        for j in range(len(x)):
            momentum[j] = velocity[j] = momentum[j] + 0.5 * step * force[j]
            position[j] += step * velocity[j]
        self.metric.stretch(velocity)
        for j in range(len(x)):
            x[j] += step * scales[j] * velocity[j]
        log_density = self.tape.evaluate(x, gradient)
        for j in range(len(x)):
            force[j] = gradient[j] * scales[j]
        self.metric.stretch(force)
        for j in range(len(x)):
            momentum[j] += 0.5 * step * force[j]
        return 0.5 * compute_dot(momentum, momentum) - log_density

    def _save_leaf(self, end: np.ndarray, slot: int) -> None:
        copy_vector(end[POSITION], self.leaves[slot, POSITION])
        copy_vector(end[MOMENTUM], self.leaves[slot, MOMENTUM])

    def _ends_subtree(self, end: np.ndarray, n: int, sign: float) -> bool:
        """Whether a subtree whose last leaf is `end`, number `n`, makes a U-turn.

        An even leaf is kept under its number of set bits, an odd one under its trailing ones.
        """
        bit_count = trailing_count = 0
        for bit in range(MAX_DEPTH):
            bit_count += n >> bit & 1
            trailing_count += bit_count == bit + 1
        for level in range(1, trailing_count + 1):
            first = self.leaves[EVEN + bit_count - level]
            if _is_turning(first, end, sign) or (
                level > 1
                and (
                    _is_turning(first, self.leaves[EVEN + bit_count - level + 1], sign)
                    or _is_turning(self.leaves[ODD + level - 1], end, sign)
                )
            ):
                return True
        self._save_leaf(end, ODD + trailing_count if trailing_count else EVEN + bit_count)
        return False


def _is_turning(first: np.ndarray, last: np.ndarray, sign: float) -> bool:
    at_first = at_last = 0.0
    for j in range(first.shape[1]):
        distance = last[POSITION, j] - first[POSITION, j]
        at_first = add_reassociated(at_first, distance * first[MOMENTUM, j])
        at_last = add_reassociated(at_last, distance * last[MOMENTUM, j])
    return sign * at_first < 0 or sign * at_last < 0
