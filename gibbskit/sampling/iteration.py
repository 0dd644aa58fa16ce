"""Yields a chain's draws, computed in batches that grow until they take `BATCH_SECONDS`."""

import itertools
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from gibbskit.expressions.quantities import Deterministic
from gibbskit.sampling.recording import DrawBatch
from gibbskit.sampling.run import Run

BATCH_SECONDS = 0.02


def iterate_draws(run: Run, kept_sweeps: range) -> Iterator[dict[str, Any]]:
    strides, sweep_count = {mixture.name: 1 for mixture in run.mixtures}, 1
    while kept_sweeps and run.sweep < kept_sweeps[-1]:
        start_time, snapshot = time.perf_counter(), run.take_snapshot()
        try:
            batches = run.advance(
                min(run.sweep + sweep_count, kept_sweeps[-1]), kept_sweeps, strides
            )
        except Exception:
            if sweep_count == 1:
                raise
            run.restore(snapshot)  # Yield the draws that precede the error before raising it.
            sweep_count = 1
            continue
        sweep_count = max(
            1, int(sweep_count * min(2, BATCH_SECONDS / (time.perf_counter() - start_time)))
        )
        sweep_count = min(sweep_count, len(run.draw_buffer) * kept_sweeps.step)
        for batch in batches:
            columns = _build_columns(run, batch)
            draws = zip(*columns.values(), strict=True)
            yield from map(dict, map(zip, itertools.repeat(list(columns)), draws))


def _build_columns(run: Run, batch: DrawBatch) -> dict[str, Any]:
    values, columns = run.graph.unflatten(batch.values), dict[str, Any]()
    for name, node in run.graph.named.items():
        if name in values or isinstance(node, Deterministic):
            draws = np.broadcast_to(node.evaluate(values), (len(batch.values), node.size))
            draws = draws.astype(node.number_type)
            columns[name] = draws.reshape(-1, *node.shape) if node.shape else draws[:, 0].tolist()
    for mixture in run.mixtures:
        if mixture.is_observed:
            order, shape = mixture.row_ordering.order, (len(batch.values), mixture.size)
            columns[mixture.name] = labels = np.full(shape, -1, np.int32)
            labels[:, order] = batch.clusters[mixture.name].labels
    return columns
