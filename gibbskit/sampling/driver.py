"""The loop over sweeps. It is compiled once for all models, since it calls steps by address."""

from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

from gibbskit.compiler import Call, PassedByReference, call_address
from gibbskit.sampling.recording import DRAW, NEXT_KEPT, SLOT, STOP, SWEEP, THIN
from gibbskit.state import State


class Driver:
    """Runs sweeps until `clock[STOP]`, a failed step, or a non-finite value in a step's span.

    Steps after those with `spans` record a draw, whose values go to a row of `draw_buffer`.
    """

    def __init__(
        self,
        steps: list[Callable[[], None]],
        spans: np.ndarray,
        state: State,
        draw_buffer: np.ndarray,
    ) -> None:
        self._steps = steps  # Their memory must outlive their addresses.
        self._errors: list[Exception] = []
        addresses = [getattr(step, "addresses", None) for step in steps]
        is_compiled = all(addresses)
        runner = (
            _CompiledSteps(np.array(addresses))
            if is_compiled
            else _PythonSteps(steps, self._errors)
        )
        self.drive = Call(
            _run_sweeps, runner, spans, len(steps), state, draw_buffer, compile=is_compiled
        )

    def pop_error(self) -> Exception | None:
        """The exception of the last failed step; None if all steps are compiled."""
        return self._errors.pop() if self._errors else None


@attrs.frozen(eq=False)
class _CompiledSteps(PassedByReference):
    addresses: np.ndarray

    def run_step(self, step: int) -> bool:
        """Return whether the step failed."""
        return call_address(self.addresses[step, 0], self.addresses[step, 1])


@attrs.frozen(eq=False)
class _PythonSteps:
    calls: list[Callable[[], None]]
    errors: list[Exception]

    def run_step(self, step: int) -> bool:
        try:
            self.calls[step]()
        except Exception as error:
            self.errors[:] = [error]
            return True
        return False


def _run_sweeps(
    steps: Any, spans: np.ndarray, step_count: int, state: State, draw_buffer: np.ndarray
) -> None:
    clock, values = state.clock, state.values
    while clock[SWEEP] < clock[STOP]:
        is_kept = clock[SWEEP] + 1 == clock[NEXT_KEPT]
        for step in range(step_count if is_kept else len(spans)):
            if steps.run_step(step):
                return
            if step < len(spans):
                is_finite = True
                for j in range(spans[step, 0], spans[step, 1]):
                    is_finite &= abs(values[j]) < np.inf
                if not is_finite:
                    return
        clock[SWEEP] += 1
        if is_kept:
            draw = draw_buffer[clock[SLOT]]
            for j in range(len(draw)):
                draw[j] = values[j]
            clock[SLOT] += 1
            clock[DRAW] += 1
            clock[NEXT_KEPT] += clock[THIN]
