"""The tasks of a sweep. Each is a pure function of a chunk, parameters and a key."""

import functools
import hashlib
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from gibbskit.compiler import Call, advance_key, hash_to_uniform
from gibbskit.expressions.layout import Layout
from gibbskit.family_formulas import FamilyFormulas
from gibbskit.kernels.blocked import KEY, SLICE_ROW, Shard
from gibbskit.mixtures.clusters import SLOT_COUNT, Clusters
from gibbskit.mixtures.mixture import Mixture
from gibbskit.mixtures.row_ordering import RowOrdering
from gibbskit.mixtures.rows import Columns, Rows, read_rows
from gibbskit.sampling.workers import load_payload
from gibbskit.variables.graph import Graph


class Reader(NamedTuple):
    """Reads a mixture's rows. The family is sent as bytes, so that a worker that cannot import it
    fails inside a task, which reports the cause."""

    error_context: str
    pickled_family: bytes

    def read_rows(self, block: Mapping[str, Any], first_row: int) -> Rows:
        family = _load_mixture(self)[0].family
        try:
            return read_rows(family, block["observed"], block["known"], self.error_context)
        except (ValueError, TypeError) as error:
            reason = str(error).removeprefix(self.error_context)
            offset_reason = re.sub(
                r"(?<= row )\d+", lambda match: str(first_row + int(match[0])), reason, count=1
            )
            error.args = (str(error).replace(reason, offset_reason),)
            raise


@functools.lru_cache(maxsize=32)
def _load_mixture(reader: Reader) -> tuple[Mixture, Graph]:
    """A mixture with the family but no rows, and the graph of the family's hyperparameters."""
    family = load_payload(reader.pickled_family)
    empty_rows = Rows([Columns(np.zeros(0), {})], None)
    return ValidatedMixture("rows", family, observed=empty_rows), build_family_graph(family)


class ValidatedMixture(Mixture):
    """An in-memory mixture of `Rows` that are already validated."""

    def _read_rows(self, observed: Rows, known: None) -> None:
        self._set(rows=observed, layout=Layout.from_shape([observed.size]))


def build_family_graph(family: FamilyFormulas) -> Graph:
    return Graph(x for part in family.parts().values() for x in part.variable_fields().values())


class Chunk(NamedTuple):
    """Validated rows, without the missing ones."""

    reader: Reader
    rows: Rows
    checksum: str


def load_chunk(reader: Reader, block: Mapping[str, Any], first_row: int) -> Chunk:
    rows = reader.read_rows(block, first_row)
    digest = hashlib.sha256()
    for part in rows.parts:
        for column in part.y, *part.known.values():
            digest.update(np.ascontiguousarray(column).data)
    missing = rows.missing
    return Chunk(reader, rows.take(~missing if missing.any() else slice(None)), digest.hexdigest())


def summarize_chunk(chunk: Chunk) -> tuple[int, str]:
    return chunk.rows.size, chunk.checksum


def take_rows(chunk: Chunk, positions: np.ndarray) -> Rows:
    return chunk.rows.take(positions)


def bind_clusters(
    reader: Reader, rows: Rows, hyperparameters: Mapping[str, np.ndarray], cluster_count: int
) -> Clusters:
    mixture, graph = _load_mixture(reader)
    unused = np.zeros(1, int)  # Only sequential kernels read the row positions.
    row_ordering = RowOrdering(rows, range(rows.size), unused.astype(np.uint32), unused)  # type: ignore[arg-type]
    clusters = Clusters.create_empty(
        mixture, graph, graph.flatten(hyperparameters), cluster_count, row_ordering
    )
    clusters.counters[SLOT_COUNT] = cluster_count
    return clusters


class Proposal(NamedTuple):
    """The input of a sweep's task for one chunk."""

    hyperparameters: dict[str, np.ndarray]
    thetas: np.ndarray
    log_weights: np.ndarray
    slice_state: np.ndarray


class Allocation(NamedTuple):
    """The result of that task, by component."""

    sizes: np.ndarray
    stats: np.ndarray
    members: np.ndarray
    """The position with the lowest hashed priority, which over all chunks is a uniform member."""
    priorities: np.ndarray


def allocate_chunk(
    chunk: Chunk, proposal: Proposal, first_position: int, checksum: str
) -> Allocation:
    """Label the chunk's rows as `Blocked` would label those from `first_position` onward."""
    if chunk.checksum != checksum:
        raise ValueError(
            f"{chunk.reader.error_context} returned different rows when Dask recomputed a chunk. "
            "Its chunks must be reproducible: seed random generators and do not modify its files."
        )
    cluster_count = len(proposal.thetas)
    clusters = bind_clusters(chunk.reader, chunk.rows, proposal.hyperparameters, cluster_count)
    clusters.thetas[:] = proposal.thetas
    shard, slice_state = Shard.from_range(clusters, 0, chunk.rows.size), proposal.slice_state.copy()
    priority_key = advance_key(-slice_state[KEY], first_position)
    slice_state[KEY] = advance_key(slice_state[KEY], first_position)
    slice_state[SLICE_ROW] -= first_position
    members, priorities = np.zeros(cluster_count, np.int64), np.full(cluster_count, np.inf)
    log_weights = proposal.log_weights.copy()
    Call(
        _allocate_rows, shard, clusters, log_weights, slice_state, priority_key, members, priorities
    )()
    return Allocation(shard.sizes, shard.stats, first_position + members, priorities)


def _allocate_rows(
    shard: Shard,
    clusters: Clusters,
    log_weights: np.ndarray,
    slice_state: np.ndarray,
    priority_key: int,
    members: np.ndarray,
    priorities: np.ndarray,
) -> None:
    shard.allocate_rows(clusters, log_weights, slice_state)
    labels = clusters.labels
    for position in range(len(labels)):
        k, priority = np.uint64(labels[position]), hash_to_uniform(priority_key, position)
        if priority < priorities[k]:
            members[k], priorities[k] = position, priority
