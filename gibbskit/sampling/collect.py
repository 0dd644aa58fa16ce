"""Advances a job's chains in rounds, and preserves completed draws on an exception."""

import contextlib
import warnings
from collections.abc import Callable
from concurrent import futures
from typing import Any

from gibbskit.posterior import Posterior
from gibbskit.sampling.checkpoint import Checkpoint
from gibbskit.sampling.job import Job
from gibbskit.sampling.progress import Progress
from gibbskit.sampling.store import Store
from gibbskit.sampling.workers import ChainSegment, LocalWorker, RemoteWorker
from gibbskit.threads import DaemonPool

POLL_SECONDS = 0.1
MAX_SEGMENT_BYTES = 2**24


def collect_draws(
    job: Job,
    previous_run: Posterior | None = None,
    checkpoint: Checkpoint | None = None,
    progress: bool | None = None,
    executor: Any = None,
) -> Posterior:
    """Run `job`. `previous_run` contains its first draws."""
    store = Store(job, previous_run)
    worker: LocalWorker | RemoteWorker
    if executor is None:
        worker = LocalWorker(job, store.strides, store.flat)
    else:
        worker = RemoteWorker(job, store.strides, executor)
    stop_error: BaseException | None = None
    with contextlib.nullcontext() if checkpoint is None else checkpoint.lock():
        try:
            with contextlib.closing(Progress(job, progress)) as progress_bar:
                _advance_chains(store, worker, progress_bar, checkpoint)
        except (Exception, KeyboardInterrupt) as error:
            if not store.sweep:
                raise
            stop_error = error
        fit = store.build_posterior(release_buffers=True)
        if checkpoint is not None:
            checkpoint.write(fit)
    if stop_error is None:
        return fit

    draw_summary = f"{fit.shape[1]:,} of {len(job.kept_sweeps):,} draws from each chain"
    if isinstance(stop_error, KeyboardInterrupt) and fit.shape[1]:
        warnings.warn(
            f"Interrupted with {draw_summary}. model.resume(fit) continues.", stacklevel=4
        )
        return fit
    vars(stop_error)["fit"] = fit
    stop_error.add_note(
        f"The partial run, with {draw_summary}, is in this exception's attribute `fit`."
    )
    raise stop_error


def _advance_chains(
    store: Store,
    worker: LocalWorker | RemoteWorker,
    progress_bar: Progress,
    checkpoint: Checkpoint | None,
) -> None:
    """If a sweep fails, stop all chains just before it, for a timing-independent result."""

    def report_progress() -> None:
        progress_bar.show(store.sweep)
        if checkpoint is not None and store.sweep and checkpoint.is_due():
            checkpoint.write(store.build_posterior())

    last_sweep, error = store.job.kept_sweeps[-1], None
    while store.sweep < last_sweep:
        with DaemonPool(worker.threads) as pool:
            failed_segment = _run_rounds(store, worker, pool, last_sweep, report_progress)
        if failed_segment is not None:
            last_sweep = min(int(failed_segment.snapshot["sweep"][0]), last_sweep - 1)
            error = failed_segment.error
    if error is not None:
        raise error
    progress_bar.show(store.sweep)


def _run_rounds(
    store: Store,
    worker: LocalWorker | RemoteWorker,
    pool: DaemonPool,
    last_sweep: int,
    report_progress: Callable[[], None],
) -> ChainSegment | None:
    """Run to `last_sweep`, or return a segment that failed.

    A chain's next segment is queued when the previous one returns, so no thread waits for a round.
    """
    chains, stop = range(store.job.chains), store.sweep + 1
    target_seconds = worker.round_seconds * max(worker.threads / len(chains), 0.1)
    snapshots: Any = store.snapshots or [None for _ in chains]
    pending = [pool.submit(worker.advance, chain, snapshots[chain], stop) for chain in chains]
    max_sweep_seconds = 1e-9
    while store.sweep < last_sweep:
        segments: list[ChainSegment] = []
        for chain in chains:
            report_progress()
            while not futures.wait([pending[chain]], POLL_SECONDS).done:
                report_progress()
            segments.append(segment := pending[chain].result())
            if segment.error is not None:
                segment.error.add_note(f"Raised in chain {chain}.")
                return segment
            if chain == 0:
                max_draws = MAX_SEGMENT_BYTES / max(store.estimate_draw_bytes(), 8)
                sweep_count = target_seconds / max(max_sweep_seconds, segment.seconds_per_sweep)
                sweep_count = max(int(min(sweep_count, max_draws * store.job.kept_sweeps.step)), 1)
                round_stop, stop = stop, min(stop + sweep_count, last_sweep)
            if round_stop < last_sweep:
                pending[chain] = pool.submit(worker.advance, chain, segment.snapshot, stop)
        store.add(
            [segment.batches for segment in segments], [segment.snapshot for segment in segments]
        )
        if round_stop == 1:  # The cluster count is unknown before the first sweep.
            store.check_memory()
        max_sweep_seconds = max(1e-9, *(segment.seconds_per_sweep for segment in segments))
    return None
