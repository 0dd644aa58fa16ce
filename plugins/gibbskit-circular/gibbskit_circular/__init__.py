"""Von Mises directions, as a gibbskit variable, a conjugate family and a kernel."""

from typing import Any, ClassVar, Self

import attrs
import numpy as np
from numpy.random import Generator
from scipy.special import i0e

import gibbskit as gk
from gibbskit.support import NON_NEGATIVE, POSITIVE, REAL, Support

__all__ = ["VonMises", "VonMisesKnownConcentration", "WrappedWalk", "wrap"]

ANGLE = Support("an angle from -π to π, in radians (see gibbskit_circular.wrap)", -np.pi, np.pi)
STEPS_PER_SWEEP = 8
TARGET_ACCEPTANCE = 0.44


def wrap(radians: Any) -> Any:
    """The same directions, from -π to π."""
    return np.add(radians, np.pi) % (2 * np.pi) - np.pi


def _compute_log_density(y: float, mean: float, concentration: float) -> float:
    # i0e(κ) is exp(-κ) I₀(κ), which does not overflow.
    return float(concentration * (np.cos(y - mean) - 1) - np.log(2 * np.pi * i0e(concentration)))


class VonMises(gk.Variable):
    """An angle about the direction `mean`. A `concentration` of 0 makes it uniform."""

    parameters: ClassVar = {"mean": REAL, "concentration": NON_NEGATIVE}
    support = ANGLE
    log_density = staticmethod(_compute_log_density)

    @staticmethod
    def sample(rng: Generator, mean: float, concentration: float) -> float:
        # NumPy does not wrap the mean when the concentration is very large.
        return rng.vonmises(float(wrap(mean)), concentration)


@attrs.frozen(kw_only=True)
class VonMisesKnownConcentration(gk.ConjugateFamily):
    """y ~ VonMises(μ, noise_concentration), with μ ~ VonMises(mean, concentration).

    `noise_concentration` may instead be known per row.
    """

    mean: float = gk.hyperparameter(ANGLE)
    concentration: float = gk.hyperparameter(NON_NEGATIVE)
    noise_concentration: float | None = gk.hyperparameter(POSITIVE, default=None)

    support = ANGLE
    known: ClassVar = {"noise_concentration": POSITIVE}
    conjugate_to = gk.Conjugacy(
        prior=VonMises,
        likelihood=VonMises,
        parameter="mean",
        row=lambda y, shift, concentration: {"y": y - shift, "noise_concentration": concentration},
    )

    def statistics(self, y: float, noise_concentration: float) -> gk.Named:
        return gk.named(cos=noise_concentration * np.cos(y), sin=noise_concentration * np.sin(y))

    def updated(self, stats: gk.Named) -> Self:
        """The prior and the rows are summed as vectors in the plane."""
        cos = stats.cos + self.concentration * np.cos(self.mean)
        sin = stats.sin + self.concentration * np.sin(self.mean)
        length = np.hypot(cos, sin)
        mean = np.arctan2(sin, cos) if length > 0 else self.mean
        return attrs.evolve(self, mean=mean, concentration=length)

    def log_normalizer(self) -> float:
        return float(self.concentration + np.log(i0e(self.concentration)))

    def log_prior(self, theta: gk.Named) -> float:
        return _compute_log_density(theta.mean, self.mean, self.concentration)

    def log_likelihood(self, theta: gk.Named, y: float, noise_concentration: float) -> float:
        return _compute_log_density(y, theta.mean, noise_concentration)

    def sample_parameters(self, rng: Generator) -> gk.Named:
        return gk.named(mean=rng.vonmises(self.mean, self.concentration))

    def sample_data(self, theta: gk.Named, rng: Generator, noise_concentration: float) -> float:
        return rng.vonmises(float(theta.mean), noise_concentration)

    def log_kernel(self, theta: gk.Named, y: float, noise_concentration: float) -> float:
        return float(noise_concentration * np.cos(y - theta.mean))


@attrs.frozen
class WrappedWalk(gk.Kernel):
    """Metropolis steps on the circle for a scalar angle, so that ±π is not a boundary."""

    variable: gk.Variable
    width: Any = attrs.field(default=None, repr=False)

    def check(self, graph: Any) -> None:
        variable = graph.get_variable(self.variable)
        if not _is_scalar_angle(variable):
            raise ValueError(f"WrappedWalk needs a scalar VonMises; got {variable.name!r}.")

    def bind(self, state: gk.State) -> Self:
        bound: Self = super().bind(state)
        return attrs.evolve(bound, width=state.memory("wrapped walk width", [1.0]))

    def step(self, state: gk.State, rng: Generator) -> None:
        angle, log_density = state[self.variable], state.log_conditional(self.variable)
        for index in range(STEPS_PER_SWEEP):
            # The first proposal is uniform, to reach other modes.
            offset = rng.normal(0, self.width[0]) if index else rng.uniform(-np.pi, np.pi)
            state[self.variable] = proposal = float(wrap(angle + offset))
            proposal_log_density = state.log_conditional(self.variable)
            is_accepted = log_density - proposal_log_density < rng.standard_exponential()
            if is_accepted:
                angle, log_density = proposal, proposal_log_density
            if index and state.tuning:
                factor = np.exp((is_accepted - TARGET_ACCEPTANCE) / np.sqrt(state.sweep + 1))
                self.width[0] = min(self.width[0] * factor, np.pi)
        state[self.variable] = angle


class WrappedWalkRule(gk.KernelRule):
    priority = 30  # After the built-in rules for exact draws, and before those for slice sampling.

    def propose_kernels(self, graph: Any, variables: list[gk.Variable]) -> list[gk.KernelProposal]:
        angles = filter(_is_scalar_angle, variables)
        return [gk.KernelProposal(WrappedWalk(x), reason="it is an angle") for x in angles]


def _is_scalar_angle(variable: gk.Variable) -> bool:
    return isinstance(variable, VonMises) and not variable.shape


@gk.hookimpl
def gibbskit_families() -> list[type[gk.ConjugateFamily]]:
    return [VonMisesKnownConcentration]


@gk.hookimpl
def gibbskit_variables() -> list[type[gk.Variable]]:
    return [VonMises]


@gk.hookimpl
def gibbskit_kernels() -> list[type[gk.Kernel]]:
    return [WrappedWalk]


@gk.hookimpl
def gibbskit_kernel_rules() -> list[gk.KernelRule]:
    return [WrappedWalkRule()]
