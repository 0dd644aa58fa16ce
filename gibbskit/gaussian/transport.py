"""`Transport`: moves a block's hyperparameters while its whitened coordinates stay fixed.

If the block is exactly normal, this is a move with the block integrated out (Knorr-Held and Rue
2002). Proposals are autoregressive steps that preserve a Student t fitted in warm-up.
"""

from collections.abc import Sequence, Set
from typing import Any, Self

import attrs
import numpy as np
from numpy.random import Generator

from gibbskit.compiler import PassedByReference
from gibbskit.gaussian.system import Block
from gibbskit.gaussian.whitening import Whitening
from gibbskit.gradients.density import DensityTape, build_density_tape, list_factors
from gibbskit.numerics.linalg import add_to_scatter, compute_cholesky, copy_vector, fill_zeros
from gibbskit.numerics.multivariate import compute_covariance_distance, sample_from_root
from gibbskit.state import State
from gibbskit.variables.variable import Variable

DEGREES_OF_FREEDOM, TARGET_ACCEPTANCE, MOVES_PER_SWEEP = 6.0, 0.3, 2
# If other kernels keep every lag-one autocorrelation below this, the move runs less often.
MAX_AUTOCORRELATION, REDUCED_UPDATE_INTERVAL = 0.45, 16
MIN_WINDOW_LENGTH = 12
STEP, IS_REDUCED, COUNT = range(3)
MEAN, PREVIOUS, JUMPS = range(3)


def find_window_end(state: State) -> int:
    """The last sweep of the current adaptation window, or -1 if there is none.

    Windows double in length. The last tenth of warm-up is left for step sizes.
    """
    end = state.clock[1] * 9 // 10
    while end // 2 >= state.sweep and end // 2 >= MIN_WINDOW_LENGTH:
        end //= 2
    return end if state.sweep <= end >= MIN_WINDOW_LENGTH else -1


@attrs.frozen(eq=False)
class NoTransport(PassedByReference):
    def step(self, whitening: Whitening, w: np.ndarray, state: State, rng: Generator) -> None:
        return


@attrs.frozen(eq=False)
class Transport(PassedByReference):
    tape: DensityTape
    """Its point is the block's entries, then the hyperparameters' unconstrained coordinates."""
    location: np.ndarray
    root: np.ndarray
    tuning: np.ndarray
    moments: np.ndarray
    scatter: np.ndarray
    points: np.ndarray

    @classmethod
    def allocate(
        cls,
        state: State,
        block: Block,
        parameters: Sequence[Variable],
        excluded: Set[Variable] = frozenset(),
        **fields: Any,
    ) -> Self:
        """A subclass with further `fields` supplies the densities of the `excluded` variables."""
        variables = [*block.members, *parameters]
        factors = [x for x in list_factors(state.graph, variables) if x not in excluded]
        tape = build_density_tape(state, variables, factors=factors, with_gradient=False)
        size = len(tape.point) - sum(len(member.free) for member in block.members)
        arrays = {
            "location": np.zeros(size),
            "root": np.eye(size),
            "tuning": [0.3, 0.0, 0.0],
            "moments": np.zeros((3, size)),
            "scatter": np.zeros((size, size)),
        }
        name = f"{block.members[0].name} transport"
        memory = (state.memory(f"{name} {key}", array) for key, array in arrays.items())
        return cls(tape, *memory, np.zeros((2, len(tape.point))), **fields)  # type: ignore[call-arg]

    def step(self, whitening: Whitening, w: np.ndarray, state: State, rng: Generator) -> None:
        """`whitening` must be current, and map `w` to the state."""
        is_skipped = self.tuning[IS_REDUCED] != 0 and state.sweep % REDUCED_UPDATE_INTERVAL != 0
        if is_skipped and not state.tuning:
            return
        values, current, proposal = state.values, self.points[0], self.points[1]
        self.tape.prepare(values)
        copy_vector(self.tape.start, current)
        if state.tuning:
            self._record_point(current[len(w) :], state)
        log_target = 0.0 if is_skipped else self._evaluate(whitening, w, current)
        for _ in range(0 if is_skipped or not abs(log_target) < np.inf else MOVES_PER_SWEEP):
            log_ratio = self._propose(current[len(w) :], proposal[len(w) :], rng)
            copy_vector(current[: len(w)], proposal)
            self.tape.write_point(proposal, values)
            whitening.refresh(values)
            new_log_target = self._evaluate(whitening, w, proposal)
            log_ratio += new_log_target - log_target
            is_accepted = -rng.standard_exponential() < log_ratio < np.inf
            if is_accepted:
                copy_vector(proposal, current)
                log_target = new_log_target
            self.tape.write_point(current, values)
            if state.tuning:
                change = (is_accepted - TARGET_ACCEPTANCE) / np.sqrt(1 + state.sweep / 4)
                self.tuning[STEP] = np.minimum(self.tuning[STEP] * np.exp(change), 1.0)
        copy_vector(current[len(w) :], self.moments[PREVIOUS])

    def _evaluate(self, whitening: Whitening, w: np.ndarray, point: np.ndarray) -> float:
        """The joint density of `w` and the hyperparameters. It sets the entries in `point`."""
        log_density = whitening.map_point(w) + whitening.compute_log_jacobian()
        if not abs(log_density) < np.inf:
            return -np.inf
        copy_vector(whitening.entries, point)
        return log_density + self.tape.evaluate_value(point)

    def _propose(self, current: np.ndarray, out: np.ndarray, rng: Generator) -> float:
        """Return the log ratio of the reverse proposal's density to this one's."""
        step, shape = self.tuning[STEP], (DEGREES_OF_FREEDOM + len(out)) / 2
        distance = DEGREES_OF_FREEDOM + compute_covariance_distance(
            current, self.location, self.root
        )
        for j in range(len(out)):
            out[j] = self.location[j] + np.sqrt(1 - step**2) * (current[j] - self.location[j])
        scale = step * np.sqrt(distance / 2 / rng.standard_gamma(shape))
        copy_vector(sample_from_root(rng, out, self.root, scale), out)
        new_distance = DEGREES_OF_FREEDOM + compute_covariance_distance(
            out, self.location, self.root
        )
        return shape * np.log(new_distance / distance)

    def _record_point(self, point: np.ndarray, state: State) -> None:
        moments, scatter, count = self.moments, self.scatter, self.tuning[COUNT] + 1
        for i in range(len(point)):
            moments[JUMPS, i] += (point[i] - moments[PREVIOUS, i]) ** 2
        add_to_scatter(point, moments[MEAN], scatter, count)
        self.tuning[COUNT] = count
        if state.sweep != find_window_end(state):
            return
        is_reduced = state.sweep > 8 * MIN_WINDOW_LENGTH
        for i in range(len(point)):
            is_reduced &= moments[JUMPS, i] > 2 * (1 - MAX_AUTOCORRELATION) * scatter[i, i]
            for j in range(i):  # Few draws overstate correlations.
                scatter[i, j] /= count + 2 * len(point)
            scatter[i, i] = scatter[i, i] / count + 1e-20
        copy_vector(compute_cholesky(scatter).ravel(), self.root.ravel())
        copy_vector(moments[MEAN], self.location)
        self.tuning[IS_REDUCED], self.tuning[COUNT] = is_reduced, 0
        fill_zeros(scatter.ravel())
        fill_zeros(moments[JUMPS])
