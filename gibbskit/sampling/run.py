"""`Run`: one chain in progress. Its draws depend on its seed alone, however it is advanced."""

import contextlib
import functools
from collections.abc import Mapping

import numpy as np

from gibbskit.compiler import Call
from gibbskit.kernel import DIVERGENCE_KEY
from gibbskit.mixtures.clusters import CapacityError
from gibbskit.mixtures.mixture import list_mixtures
from gibbskit.sampling.driver import Driver
from gibbskit.sampling.plan import Plan
from gibbskit.sampling.recording import (
    SLOT,
    STOP,
    SWEEP,
    ClusterRecorder,
    DrawBatch,
    count_kept_draws,
    record_divergence,
)
from gibbskit.sampling.start_labels import sample_initial_labels
from gibbskit.sampling.start_values import sample_initial_values
from gibbskit.state import State
from gibbskit.variables.graph import Graph

Snapshot = dict[str, np.ndarray]
"""A chain's whole state between sweeps, tuning and random stream included."""

BUFFER_BYTES = 2**24


def _get_shapes(snapshot: Snapshot) -> dict[str, tuple[int, ...]]:
    return {name: array.shape for name, array in snapshot.items()}


class Run:
    """Starts from `init`, or continues from `snapshot`."""

    def __init__(
        self,
        graph: Graph,
        plan: Plan,
        seed: np.random.SeedSequence,
        warmup: int,
        *,
        init: Mapping[str, np.ndarray],
        snapshot: Snapshot | None = None,
        threads: int = 1,
    ) -> None:
        self.graph, self.plan, self.threads = graph, plan, threads
        self.mixtures = list_mixtures(graph)
        self.rng = np.random.default_rng(seed)
        self.clock = np.array([0, warmup, 0, 0, 0, 0, 0])
        if snapshot is None:
            self._initialize(init)
        else:
            self._bind(snapshot["values"], int(snapshot["capacity"][0]))
            if _get_shapes(snapshot) != _get_shapes(self.take_snapshot()):
                raise ValueError(
                    "This run cannot be resumed: its kernels' state arrays differ from the "
                    "saved ones. Resume it with the versions of the code that created it."
                )
            self.restore(snapshot)

    @property
    def sweep(self) -> int:
        return int(self.clock[SWEEP])

    def _create_state(self, values: np.ndarray, capacity: int) -> State:
        state = State(
            values.copy(), self.clock, self.graph, self.plan.imputed, capacity, self.threads
        )
        state.arrays["values"] = state.values
        return state

    def _initialize(self, init: Mapping[str, np.ndarray]) -> None:
        state = self._create_state(sample_initial_values(self.graph, init, self.rng), 0)
        labels = [
            sample_initial_labels(m, state, init.get(m.name), self.rng) for m in self.mixtures
        ]
        self._bind(state.values, 2 * max([16, *(int(x.max()) + 1 for x in labels)]))
        for mixture, initial_labels in zip(self.mixtures, labels, strict=True):
            self.state.get_clusters(mixture).assign_labels(initial_labels, self.rng)

    def _bind(self, values: np.ndarray, capacity: int) -> None:
        self.state = state = self._create_state(values, capacity)
        self.calls, self.call_kernels, spans = [], [], []
        for kernel, _ in self.plan.steps:
            target_spans = [
                self.graph.spans[v] for v in kernel.get_targets(self.graph) if v.unknowns
            ]
            span = (
                min((s.start for s in target_spans), default=0),
                max((s.stop for s in target_spans), default=0),
            )
            for call in kernel.build_calls(state, self.rng):
                self.calls.append(call)
                self.call_kernels.append(kernel)
                spans.append(span)
        self.spans = np.array(spans, np.uint32)

        all_clusters = {mixture.name: state.get_clusters(mixture) for mixture in self.mixtures}
        sizes = [c.stats.nbytes + c.sizes.nbytes + c.labels.nbytes for c in all_clusters.values()]
        slot_count = max(1, BUFFER_BYTES // max(32 * self.graph.width, *sizes, 32))
        self.draw_buffer = np.empty((slot_count, self.graph.width))
        self.recorders, steps = {}, list(self.calls)
        for name, clusters in all_clusters.items():
            self.recorders[name] = recorder = ClusterRecorder(
                counts=np.empty(slot_count, np.int32),
                table=np.empty((slot_count * capacity, 1 + len(clusters.zero_statistics))),
                labels=np.empty((slot_count, len(clusters.labels)), np.int32),
                cursors=np.array([0, 0, 1]),
            )
            steps.append(Call(ClusterRecorder.record, recorder, clusters, self.clock))
        self._diverging = None
        if (last_divergence := state.arrays.get(DIVERGENCE_KEY)) is not None:
            self._diverging = np.zeros(slot_count, np.uint8)
            steps.append(Call(record_divergence, self._diverging, last_divergence, self.clock))
        self._driver = Driver(steps, self.spans, state, self.draw_buffer)

    def take_snapshot(self) -> Snapshot:
        rng_state = self.rng.bit_generator.state
        words = [
            *divmod(rng_state["state"]["state"], 2**64),
            *divmod(rng_state["state"]["inc"], 2**64),
        ]
        return {
            "sweep": np.array([self.sweep]),
            "capacity": np.array([self.state.capacity]),
            "rng": np.array([*words, rng_state["has_uint32"], rng_state["uinteger"]], np.uint64),
            **{name: array.copy() for name, array in self.state.arrays.items()},
        }

    def restore(self, snapshot: Snapshot) -> None:
        if snapshot["capacity"][0] > self.state.capacity:
            self._bind(snapshot["values"], int(snapshot["capacity"][0]))
        words = snapshot["rng"].tolist()
        state_high, state_low, increment_high, increment_low, has_uint32, cached_uint32 = words
        self.rng.bit_generator.state = {
            "bit_generator": "PCG64",
            "state": {
                "state": state_high << 64 | state_low,
                "inc": increment_high << 64 | increment_low,
            },
            "has_uint32": has_uint32,
            "uinteger": cached_uint32,
        }
        self.clock[SWEEP] = snapshot["sweep"][0]
        for name, array in self.state.arrays.items():
            array[: len(snapshot[name])] = snapshot[name]

    def advance(
        self,
        stop: int,
        kept_sweeps: range,
        strides: Mapping[str, int],
        out: np.ndarray | None = None,
    ) -> list[DrawBatch]:
        """Run until `stop` sweeps have finished, and return the draws of `kept_sweeps`.

        Draw number d keeps a mixture's labels if its stride divides d, and its values go to
        `out[d]` if that is given. An error leaves the chain at the start of the sweep that failed.
        """
        batches = []
        while self.sweep < stop:
            first_draw = count_kept_draws(kept_sweeps, self.sweep)
            snapshot, buffered_sweeps = (
                self.take_snapshot(),
                kept_sweeps[first_draw : first_draw + len(self.draw_buffer)],
            )
            target_sweep = min(stop, buffered_sweeps[-1]) if buffered_sweeps else stop
            batch = self._run_until(target_sweep, buffered_sweeps, first_draw, strides, out)
            if self.sweep == target_sweep:
                batches.append(batch)
                continue
            failed_sweep, cause = self.sweep, self._driver.pop_error()
            self.restore(snapshot)
            batches.append(self._run_until(failed_sweep, buffered_sweeps, first_draw, strides, out))
            self._diagnose_failure(cause)
        return batches

    def _run_until(
        self,
        stop: int,
        kept_sweeps: range,
        first_draw: int,
        strides: Mapping[str, int],
        out: np.ndarray | None,
    ) -> DrawBatch:
        self.clock[STOP:] = (
            stop,
            kept_sweeps[0] if kept_sweeps else -1,
            kept_sweeps.step,
            0,
            first_draw,
        )
        for name, recorder in self.recorders.items():
            recorder.cursors[2] = strides[name]
        with contextlib.ExitStack() as stack:
            for requirement in self.state.requirements:
                stack.enter_context(requirement)
            self._driver.drive()
        draw_count = self.clock[SLOT]
        clusters = {name: recorder.drain(draw_count) for name, recorder in self.recorders.items()}
        values = (
            np.empty((draw_count, self.graph.width))
            if out is None
            else out[first_draw : first_draw + draw_count]
        )
        values[:] = self.draw_buffer[:draw_count]
        diverging = None if self._diverging is None else self._diverging[:draw_count] > 0
        return DrawBatch(values, clusters, diverging)

    def _diagnose_failure(self, cause: Exception | None) -> None:
        """Repeat a failed sweep step by step: increase the cluster capacity, or raise the error."""
        snapshot = self.take_snapshot()
        for call, kernel, (start, stop) in zip(
            self.calls, self.call_kernels, self.spans, strict=True
        ):
            try:
                if isinstance(call, Call):
                    call.run_with_traceback(
                        functools.partial(self.restore, self.take_snapshot()), (CapacityError,)
                    )
                else:
                    call()
                if not np.isfinite(self.state.values[start:stop]).all():
                    raise FloatingPointError("A draw is not finite.")
            except CapacityError:
                self._bind(snapshot["values"], 2 * self.state.capacity)
                return self.restore(snapshot)
            except Exception as error:
                names = ", ".join(repr(target.name) for target in kernel.get_targets(self.graph))
                context = f"{type(kernel).__name__} was updating {names} in sweep {self.sweep + 1}"
                error.add_note(f"Raised while {context}.")
                self.restore(snapshot)
                raise
        self.restore(snapshot)
        message = f"Sweep {self.sweep + 1} failed but succeeded when repeated: draw only from rng."
        raise RuntimeError(message) from cause
