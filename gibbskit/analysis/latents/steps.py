"""The steps of a nested integral, which call each other by address.

Each step is compiled separately, so the integrators compile once for all models and nesting depths.
Steps exchange their arguments and results through one array of registers.
"""

from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

from gibbskit.compiler import Call, PassedByReference, call_address

REGISTER_COUNT = 10
DRAW, ROW, COMMAND, COORDINATE, LOG_VALUE, REGION, IS_ACCURATE, LOW, HIGH, EVALUATIONS = range(10)
"""Register indexes. `REGION` is a hash of which side of each threshold the state is on."""
START, ASSIGN, RESTORE = range(3)
MAX_EVALUATIONS = 1_000_000
"""Of the integrand, for one row and draw."""
SKIPPED_LOG_RATIO = -100.0


@attrs.frozen(eq=False)
class _CompiledLink(PassedByReference):
    function: int
    argument: int
    call: Call = attrs.field(metadata={"compiled": False})
    """Owns the memory at `argument`."""

    def run(self) -> None:
        if call_address(self.function, self.argument):
            raise RuntimeError("A log density failed while a row's latents were integrated out.")


@attrs.frozen(eq=False)
class _PythonLink:
    run: Callable[[], None]


def link_step(step: Any, *links: Any) -> Any:
    """An object whose `run` calls that of `step`, compiled if the step's own `links` all are."""
    call = Call(type(step).run, step, compile=are_compiled(*links))
    return _PythonLink(call) if call.addresses is None else _CompiledLink(*call.addresses, call)


def are_compiled(*links: Any) -> bool:
    return all(isinstance(link, _CompiledLink) for link in links)


@attrs.frozen(eq=False)
class FactorStep(PassedByReference):
    """Evaluates a `formula` that returns a log density and a region."""

    formula: Any
    values: np.ndarray
    registers: np.ndarray

    def run(self) -> None:
        registers = self.registers
        log_density, region = self.formula.evaluate_at(self.values, int(registers[ROW]))
        registers[LOG_VALUE] = log_density if log_density > -np.inf else -np.inf
        registers[REGION], registers[IS_ACCURATE] = region, 1.0
        registers[EVALUATIONS] += 1


@attrs.frozen(eq=False)
class ProductStep(PassedByReference):
    first: Any
    second: Any
    registers: np.ndarray

    def run(self) -> None:
        self.first.run()
        log_value, region = self.registers[LOG_VALUE], self.registers[REGION]
        self.second.run()
        self.registers[LOG_VALUE] += log_value
        self.registers[REGION] = region + np.pi * self.registers[REGION]


@attrs.frozen(eq=False)
class LatentStep(PassedByReference):
    """Sets one latent entry from an unconstrained coordinate, and evaluates its log prior there.

    `START` instead returns the entry's limits and the coordinate of its posterior draw, and
    `RESTORE` writes that draw back.
    """

    formula: Any
    limits: Any
    transform: Any
    positions: np.ndarray
    """By row: the state index of the log correction, then of the value. Equal if uncorrected."""
    values: np.ndarray
    registers: np.ndarray
    saved: np.ndarray

    def run(self) -> None:
        registers, values, row = self.registers, self.values, int(self.registers[ROW])
        correction_index, index = self.positions[row, 0], self.positions[row, 1]
        if registers[COMMAND] == ASSIGN:
            value, correction, log_jacobian = self.transform.constrain(registers[COORDINATE])
            values[correction_index] = correction
            values[index] = value
            log_density, region = self.formula.evaluate_at(values, row)
            log_density += log_jacobian
            registers[LOG_VALUE] = log_density if log_density > -np.inf else -np.inf
            registers[REGION] = region
        elif registers[COMMAND] == START:
            self.saved[0], self.saved[1] = values[correction_index], values[index]
            low, high = self.limits.evaluate_at(values, row)
            value = np.minimum(np.maximum(values[index], low), high)
            correction = 0.0 if correction_index == index else values[correction_index]
            registers[COORDINATE] = self.transform.unconstrain(value, correction, None)
            registers[LOW], registers[HIGH] = low, high
        else:
            values[correction_index], values[index] = self.saved[0], self.saved[1]


@attrs.frozen(eq=False)
class Integrand(PassedByReference):
    """A latent's prior times the `likelihood`, which is a factor or an inner integral."""

    latent: Any
    likelihood: Any
    registers: np.ndarray
    log_maxima: np.ndarray = attrs.field(factory=lambda: np.zeros(2))
    """Since `start`: the largest log integrand, and the largest with an inaccurate likelihood."""

    def start(self) -> float:
        """The coordinate of the posterior draw, where the integrand is known to have mass."""
        self.registers[COMMAND] = START
        self.log_maxima[0] = self.log_maxima[1] = -np.inf
        self.latent.run()
        return self.registers[COORDINATE]

    def evaluate(self, coordinate: float, can_skip: bool) -> tuple[float, float, float]:
        """The log prior, the log likelihood and the region.

        If `can_skip`, the likelihood counts as zero where the prior is negligible: an inner sum can
        be long there.
        """
        registers = self.registers
        registers[COMMAND], registers[COORDINATE] = ASSIGN, coordinate
        self.latent.run()
        log_prior, region = registers[LOG_VALUE], registers[REGION]
        if log_prior == -np.inf or registers[EVALUATIONS] > MAX_EVALUATIONS:
            return -np.inf, -np.inf, region
        if can_skip and log_prior < min(self.log_maxima[0], 0.0) + SKIPPED_LOG_RATIO:
            return log_prior, -np.inf, region
        self.likelihood.run()
        log_term = log_prior + registers[LOG_VALUE]
        self.log_maxima[0] = max(self.log_maxima[0], log_term)
        if not registers[IS_ACCURATE]:
            self.log_maxima[1] = max(self.log_maxima[1], log_term)
        return log_prior, registers[LOG_VALUE], region + np.pi * registers[REGION]

    def finish(self, log_integral: float, log_peak: float, region: float, converged: bool) -> None:
        """`log_peak` is the scale against which inaccurate inner integrals are negligible."""
        registers = self.registers
        registers[COMMAND] = RESTORE
        self.latent.run()
        registers[LOG_VALUE], registers[REGION] = log_integral, region
        registers[IS_ACCURATE] = (
            converged
            and log_integral < np.inf
            and self.log_maxima[1] <= log_peak - 10
            and registers[EVALUATIONS] <= MAX_EVALUATIONS
        )
