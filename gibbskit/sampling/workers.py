"""Advances a chain by one segment, locally or on an executor, from its snapshot alone."""

import functools
import pickle
import time
import traceback
import uuid
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from gibbskit.sampling.job import Job
from gibbskit.sampling.recording import DrawBatch
from gibbskit.sampling.run import Run, Snapshot
from gibbskit.threads import get_thread_count


class ChainSegment(NamedTuple):
    batches: list[DrawBatch]
    snapshot: Snapshot
    """The final state; after an `error`, the state before the sweep that failed."""
    seconds_per_sweep: float
    error: Exception | None = None


class LocalWorker:
    """Runs segments in the calling thread. `out` is for the values, by chain and draw."""

    round_seconds = 0.2

    def __init__(self, job: Job, strides: Mapping[str, int], out: np.ndarray | None) -> None:
        self.job, self.strides, self.out = job, strides, out
        self.threads = min(get_thread_count(), job.chains)
        self.threads_per_chain = max(get_thread_count() // job.chains, 1)
        self._idle_runs: dict[int, tuple[Run, Snapshot]] = {}

    def advance(self, chain: int, snapshot: Snapshot | None, stop: int) -> ChainSegment:
        run, last_snapshot = self._idle_runs.pop(chain, (None, None))
        if run is None or snapshot is None:
            run = self.job.start(chain, snapshot, self.threads_per_chain)
        elif snapshot is not last_snapshot:
            run.restore(snapshot)
        start_time, sweep_count = time.perf_counter(), stop - run.sweep
        out = None if self.out is None else self.out[chain]
        try:
            batches = run.advance(stop, self.job.kept_sweeps, self.strides, out)
        except Exception as error:
            return ChainSegment([], run.take_snapshot(), 0, error)
        segment = ChainSegment(
            batches, run.take_snapshot(), (time.perf_counter() - start_time) / sweep_count
        )
        self._idle_runs[chain] = run, segment.snapshot
        return segment


class RemoteWorker:
    """Submits segments to an executor and waits for them. The executor handles retries."""

    round_seconds = 1.5

    def __init__(self, job: Job, strides: Mapping[str, int], executor: Any) -> None:
        import cloudpickle

        self.executor, self.threads = executor, job.chains
        # Dask merges equal calls, so those of two runs must differ.
        self._payload = cloudpickle.dumps((job, strides, _describe_kernels(job), uuid.uuid4()))

    def advance(self, chain: int, snapshot: Snapshot | None, stop: int) -> ChainSegment:
        request = pickle.dumps((chain, snapshot, stop))
        return pickle.loads(self.executor.submit(advance_chain, self._payload, request).result())


def advance_chain(payload: bytes, request: bytes) -> bytes:
    """The worker's task. It exchanges bytes, since pickle cannot send a script's classes."""
    import cloudpickle

    segment = _load_worker(payload).advance(*pickle.loads(request))
    if segment.error is not None:
        frames = "".join(traceback.format_tb(segment.error.__traceback__))
        segment.error.add_note(f"On the worker:\n{frames.rstrip()}")
    return cloudpickle.dumps(segment)


def load_payload(payload: bytes) -> Any:
    """`pickle.loads` for a worker, with an error that names a missing module."""
    try:
        return pickle.loads(payload)
    except ModuleNotFoundError as error:
        message = f"The model needs the module {error.name!r}. Install it on every worker."
        raise ModuleNotFoundError(message, name=error.name) from None


@functools.lru_cache(maxsize=1)
def _load_worker(payload: bytes) -> LocalWorker:
    job, strides, descriptions, _ = load_payload(payload)
    for expected, actual in zip(descriptions, _describe_kernels(job), strict=True):
        if expected != actual:
            raise ValueError(
                f"The run uses [{expected}], but a worker finds [{actual}]. "
                "Install the same plugins on every worker."
            )
    worker = LocalWorker(job, strides, None)
    worker.threads_per_chain = 1
    return worker


def _describe_kernels(job: Job) -> list[str]:
    """Descriptions differ between processes if their registries have different families."""
    descriptions = []
    for kernel, _ in job.plan.steps:
        try:
            kernel.check(job.graph)
            descriptions.append(kernel.describe(job.graph))
        except ValueError as error:
            descriptions.append(str(error))
    return descriptions
