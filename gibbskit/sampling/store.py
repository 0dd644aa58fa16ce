"""`Store`: accumulates the draws of a job. Each is written once, to its final array."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gibbskit.kernel import DIVERGENCE_KEY
from gibbskit.memory import require_memory
from gibbskit.posterior import Posterior
from gibbskit.sampling.job import Job
from gibbskit.sampling.recording import ClusterBatch, DrawBatch, count_kept_draws
from gibbskit.sampling.run import Snapshot
from gibbskit.trace.draws import Continuation, PartitionDraws, get_row_order


class Store:
    """Holds the draws of all chains up to one sweep, and their states after it."""

    def __init__(self, job: Job, previous_run: Posterior | None = None) -> None:
        self.job, self.strides = job, job.compute_label_strides()
        self.settings: Mapping[str, Any] = job.settings
        self.snapshots: Sequence[Snapshot] = []
        if previous_run is not None and previous_run.continuation is not None:
            self.settings = previous_run.continuation.settings
            self.snapshots = previous_run.continuation.snapshots
            for name, stride in previous_run.continuation.strides.items():
                self.strides[name] = max(self.strides[name], stride)
        self._row_counts = {mixture.name: len(get_row_order(mixture)) for mixture in job.mixtures}
        self.check_memory()
        shape = job.chains, len(job.kept_sweeps)
        self.flat = np.empty((*shape, job.graph.width))
        self._partitions = {
            name: _PartitionBuffers(shape, row_count, self.strides[name])
            for name, row_count in self._row_counts.items()
        }
        self._diverging = np.zeros(shape, bool)
        if previous_run is not None and self.draw_count:
            if previous_run.diverging is not None:
                self._diverging[:, : self.draw_count] = previous_run.diverging
            self.flat[:, : self.draw_count] = previous_run.flat
            for name, partitions in self._partitions.items():
                partitions.copy_from(previous_run.partitions[name])

    @property
    def sweep(self) -> int:
        return int(self.snapshots[0]["sweep"][0]) if self.snapshots else 0

    @property
    def draw_count(self) -> int:
        return count_kept_draws(self.job.kept_sweeps, self.sweep)

    def estimate_draw_bytes(self) -> float:
        """For one chain, at the current number of clusters."""
        total = 8.0 * self.job.graph.width
        for name, row_count in self._row_counts.items():
            tables = [
                8 * (1 + state[f"{name} stats"].shape[1]) * state[f"{name} counters"][0]
                for state in self.snapshots
            ]
            total += 12 + row_count / self.strides[name] + sum(tables) / self.job.chains
        return total

    def check_memory(self) -> None:
        """Raise `MemoryError` if the draws do not fit in memory."""
        chains, draws = self.job.chains, len(self.job.kept_sweeps)
        require_memory(
            self.estimate_draw_bytes() * chains * draws,
            f"Keeping {chains} × {draws:,} draws",
            "Lower draws or chains. To run as long with fewer draws, raise thin.",
        )

    def add(self, batches: Sequence[Sequence[DrawBatch]], snapshots: Sequence[Snapshot]) -> None:
        """Append each chain's next draws. `draw_count` advances after all are written."""
        for chain, chain_batches in enumerate(batches):
            first_draw = self.draw_count
            for batch in chain_batches:
                # NumPy skips this copy for a chain that wrote directly into `flat`.
                self.flat[chain, first_draw : first_draw + len(batch.values)] = batch.values
                if batch.diverging is not None:
                    self._diverging[chain, first_draw:][: len(batch.values)] = batch.diverging
                for name, clusters in batch.clusters.items():
                    self._partitions[name].write(chain, first_draw, clusters)
                first_draw += len(batch.values)
        self.snapshots = snapshots

    def build_posterior(self, release_buffers: bool = False) -> Posterior:
        job, draw_count = self.job, self.draw_count
        partitions = {
            name: buffers.read(draw_count, release_buffers)
            for name, buffers in self._partitions.items()
        }
        continuation = Continuation(
            self.settings, len(job.kept_sweeps), self.strides, self.snapshots, job.plan
        )
        flat, interrupted = self.flat[:, :draw_count], draw_count < len(job.kept_sweeps)
        can_diverge = any(DIVERGENCE_KEY in snapshot for snapshot in self.snapshots)
        diverging = self._diverging[:, :draw_count] if can_diverge else None
        return Posterior(
            job.graph, flat, partitions, job.entropy, interrupted, continuation, diverging
        )


class _PartitionBuffers:
    def __init__(self, shape: tuple[int, int], row_count: int, stride: int) -> None:
        self.stride, self.width = stride, 1
        self.counts = np.empty(shape, np.int32)
        self.labels = np.empty((shape[0], -(-shape[1] // stride), row_count), np.uint8)
        self.tables = [bytearray() for _ in range(shape[0])]  # These grow in place.

    def write(self, chain: int, first_draw: int, batch: ClusterBatch) -> None:
        self.counts[chain, first_draw : first_draw + len(batch.counts)] = batch.counts
        self.width = batch.table.shape[1]
        self.tables[chain] += batch.table.data
        if batch.labels.itemsize > self.labels.itemsize:
            self.labels = self.labels.astype(batch.labels.dtype)
        slot = -(-first_draw // self.stride)
        self.labels[chain, slot : slot + len(batch.labels)] = batch.labels

    def copy_from(self, previous_draws: PartitionDraws) -> None:
        kept_indices = np.flatnonzero(previous_draws.labelled_draws % self.stride == 0)
        for chain, counts in enumerate(previous_draws.counts):
            table = previous_draws.table[previous_draws.starts[chain, 0] :][: counts.sum()]
            self.write(
                chain, 0, ClusterBatch(counts, table, previous_draws.labels[chain, kept_indices])
            )

    def read(self, draw_count: int, release_buffers: bool) -> PartitionDraws:
        counts, table_bytes = self.counts[:, :draw_count], bytearray()
        for chain, row_count in enumerate(counts.sum(axis=1).tolist()):
            table, byte_count = self.tables[chain], 8 * self.width * row_count
            if release_buffers:  # Transfer the buffer, so that the draws are never stored twice.
                self.tables[chain] = bytearray()
                del table[byte_count:]
            if release_buffers and not chain:
                table_bytes = table
            else:
                table_bytes += memoryview(table)[:byte_count]
        labelled = np.arange(0, draw_count, self.stride)
        clusters = np.frombuffer(table_bytes).reshape(-1, self.width)
        return PartitionDraws.from_table(
            counts, clusters, labelled, self.labels[:, : len(labelled)]
        )
