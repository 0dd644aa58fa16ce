"""Non-reversible parallel tempering within one chain: Syed et al. (2022).

The chain keeps replicas of all unknowns of a small model. Replica k has the log density
prior + betas[k] · likelihood. Replica 0, at beta 1, is the chain's own state, and the last, at
beta 0, is redrawn from the prior. Swaps between neighbours carry each mode to replica 0 with its
posterior weight. The betas and their number are fixed after warm-up, so the posterior stays exact.
"""

from collections.abc import Callable, Collection
from typing import Any, cast

import attrs
import numpy as np
from numpy.random import Generator

from gibbskit.compiler import Call, PassedByReference, combine_objects
from gibbskit.compiler.configuration import is_jit_disabled
from gibbskit.kernels.base import JointKernel
from gibbskit.kernels.lines import build_line, list_paths
from gibbskit.kernels.prior_draws import build_prior_draw
from gibbskit.kernels.slice import take_slice_step
from gibbskit.state import Conditional, State
from gibbskit.variables.factors import Factor
from gibbskit.variables.graph import Graph
from gibbskit.variables.variable import Variable

MIN_REPLICA_COUNT, MAX_REPLICA_COUNT = 4, 16
FIRST_ADAPTATION_SCAN = 16
UNCOMPILED_SLOWDOWN = 16
SCAN_COUNT, REPLICA_COUNT, SKIPPED_CALL_COUNT = range(3)


@attrs.frozen(eq=False)
class _TemperedConditional(PassedByReference):
    prior: Conditional
    """The factors of the unobserved variables. A `Potential` counts as data."""
    likelihood: Factor
    beta: np.ndarray

    def prepare(self, values: np.ndarray) -> None:
        self.prior.prepare(values)
        self.likelihood.prepare(values)

    def log_density(self, values: np.ndarray, entry: int) -> float:
        total = self.prior.log_density(values, entry)
        if total > -np.inf:  # A zero likelihood gives NaN at beta 0, so no replica enters it.
            total += self.beta[0] * self.likelihood.log_density(values, entry)
        return total if total > -np.inf else -np.inf


@attrs.frozen
class _TemperedState:
    """A proxy of `state` for `build_line`, whose conditionals scale the likelihood by `beta[0]`."""

    state: State
    beta: np.ndarray

    def __getattr__(self, name: str) -> Any:
        return getattr(self.state, name)

    def build_conditional(
        self, targets: list[Variable], entries: int, unconstrained: Collection[Variable] = ()
    ) -> _TemperedConditional:
        build, children = self.state.build_conditional, self.state.graph.children
        variables = {*targets, *(child for x in targets for child in children[x])}
        observed = {x for x in variables if x.observed is not None}
        prior = build(targets, entries, observed, unconstrained)
        data = build(targets, entries, variables - observed)
        return _TemperedConditional(prior, data.likelihood, self.beta)


@attrs.frozen(eq=False)
class _VariableUpdate(PassedByReference):
    line: Any
    entries: np.ndarray
    widths: np.ndarray
    """By replica and entry."""

    def update_entries(self, replica: int, state: State, rng: Generator) -> float:
        """Take a slice step in each entry. Return 1 if rounding left no finite density, else 0."""
        self.line.conditional.prepare(state.values)
        for m in range(len(self.entries)):
            j = self.entries[m]
            x = self.line.get_coordinate(state.values, j, rng)
            if not -np.inf < self.line.evaluate_at(state.values, j, x) < np.inf:
                return 1.0
            take_slice_step(self.line, j, x, self.widths[replica], state, rng)
        return 0.0


@attrs.frozen
class Tempering(JointKernel):
    """`variables` are all unobserved variables of a connected model, parents first."""

    calls_per_replica: float = attrs.field(default=0.0, kw_only=True)
    """A scan of n replicas runs once in n times this many calls, and at most once a call."""
    calls_per_sweep: int = attrs.field(default=1, kw_only=True)

    def describe(self, graph: Graph) -> str:
        return "Tempering: swaps with replicas that weight the data less"

    def prepare(self, state: State) -> dict[str, Any]:
        graph, variables, beta = state.graph, list(self.variables), np.ones(1)
        tempered, prefix = cast(Any, _TemperedState(state, beta)), f"{variables[0].name} replica"
        corrected = [x for x in variables if x.correction is not None]
        prior = build_prior_draw(graph, variables)
        positions = np.concatenate([prior.positions, prior.correction_positions])
        updates = [_build_update(tempered, x) for x in variables]
        return {
            "updates": combine_objects(updates, "update_entries"),
            "prior": prior,
            "joint": state.build_conditional(variables, unconstrained=corrected),
            "positions": positions,
            "beta": beta,
            "calls_per_replica": np.array([self.calls_per_replica], float),
            "log_likelihoods": np.zeros(MAX_REPLICA_COUNT),
            "old_betas": np.zeros(MAX_REPLICA_COUNT),
            "replicas": state.memory(f"{prefix}s", np.zeros((MAX_REPLICA_COUNT, len(positions)))),
            "betas": state.memory(f"{prefix} betas", [*0.3 ** np.arange(MAX_REPLICA_COUNT - 1), 0]),
            "rejections": state.memory(f"{prefix} rejections", np.zeros(MAX_REPLICA_COUNT)),
            "counters": state.memory(f"{prefix} counters", [0, MAX_REPLICA_COUNT, 0]),
        }

    def build_calls(self, state: State, rng: Generator) -> list[Callable[[], None]]:
        children = {child for x in self.variables for child in state.graph.children[x]}
        if any(x.observed is not None and x.unknowns and x not in state.imputed for x in children):
            return []  # Another kernel updates missing entries, which the replicas do not hold.
        bound = self.bind(state)
        call = Call(type(bound).step, bound, state, rng)
        if call.addresses is None and not is_jit_disabled():
            bound.workspace.calls_per_replica[0] *= UNCOMPILED_SLOWDOWN
        return [call] * self.calls_per_sweep

    def step(self, state: State, rng: Generator) -> None:
        workspace, counters, values = self.workspace, self.workspace.counters, state.values
        count = counters[REPLICA_COUNT]
        counters[SKIPPED_CALL_COUNT] += 1
        if counters[SKIPPED_CALL_COUNT] < count * workspace.calls_per_replica[0]:
            return
        for k in range(1 if counters[SCAN_COUNT] else count):
            self._store_replica(k, values)
        for k in range(count):
            self._load_replica(k, values)
            if k == count - 1:
                self._draw_from_prior(k, values, rng)
            workspace.beta[0], workspace.log_likelihoods[k] = workspace.betas[k], np.nan
            if workspace.updates.update_entries(k, state, rng) == 0:
                self._store_replica(k, values)
                workspace.joint.prepare(values)
                workspace.log_likelihoods[k] = workspace.joint.likelihood.log_density(values, 0)
        self._swap_replicas(count, counters[SCAN_COUNT] % 2, rng)
        self._load_replica(0, values)
        scan_count = counters[SCAN_COUNT] + 1
        counters[SCAN_COUNT], counters[SKIPPED_CALL_COUNT] = scan_count, 0
        is_round_end = scan_count >= FIRST_ADAPTATION_SCAN and scan_count & (scan_count - 1) == 0
        if is_round_end and state.sweep < 0.75 * state.clock[1]:
            self._adapt_betas(count, max(scan_count // 2, FIRST_ADAPTATION_SCAN))

    def _store_replica(self, k: int, values: np.ndarray) -> None:
        for j in range(len(self.workspace.positions)):
            self.workspace.replicas[k, j] = values[self.workspace.positions[j]]

    def _load_replica(self, k: int, values: np.ndarray) -> None:
        for j in range(len(self.workspace.positions)):
            values[self.workspace.positions[j]] = self.workspace.replicas[k, j]

    def _draw_from_prior(self, k: int, values: np.ndarray, rng: Generator) -> None:
        if self.workspace.prior.propose_values(values, rng):
            self.workspace.joint.prepare(values)
            if -np.inf < self.workspace.joint.log_density(values, 0) < np.inf:
                return
        self._load_replica(k, values)

    def _swap_replicas(self, count: int, parity: int, rng: Generator) -> None:
        """Propose the even or the odd pairs, and record the rejection probability of all pairs."""
        workspace, replicas = self.workspace, self.workspace.replicas
        for k in range(count - 1):
            gain = workspace.log_likelihoods[k + 1] - workspace.log_likelihoods[k]
            ratio = np.exp((workspace.betas[k] - workspace.betas[k + 1]) * gain)
            workspace.rejections[k] += 1 - ratio if ratio < 1 else 0.0
            if k % 2 == parity and rng.random() < ratio:
                for j in range(replicas.shape[1]):
                    replicas[k, j], replicas[k + 1, j] = replicas[k + 1, j], replicas[k, j]

    def _adapt_betas(self, count: int, scan_count: int) -> None:
        """Space the betas so that every pair rejects the same share of swaps, at most a half."""
        betas, old_betas = self.workspace.betas, self.workspace.old_betas
        rates, total_rate = self.workspace.rejections, 0.0
        for k in range(count - 1):
            rates[k] = rates[k] / scan_count + 1e-3
            total_rate += rates[k]
        for k in range(count):
            old_betas[k] = betas[k]
        new_count = min(max(int(2 * total_rate) + 2, MIN_REPLICA_COUNT), MAX_REPLICA_COUNT)
        pair, offset = 0, 0.0
        for k in range(1, new_count - 1):
            offset += total_rate / (new_count - 1)
            while offset > rates[pair] and pair < count - 2:
                offset, pair = offset - rates[pair], pair + 1
            fraction, high, low = offset / rates[pair], old_betas[pair], old_betas[pair + 1]
            betas[k] = high * ((low / high) ** fraction if low > 0 else 1 - fraction)
        betas[new_count - 1], self.workspace.counters[REPLICA_COUNT] = 0.0, new_count
        for k in range(len(rates)):
            rates[k] = 0.0


def _build_update(state: State, variable: Variable) -> _VariableUpdate:
    widths = np.ones((MAX_REPLICA_COUNT, variable.size))
    return _VariableUpdate(
        build_line(state, variable),
        list_paths(variable),
        state.memory(f"{variable.name} replica slice widths", widths),
    )
