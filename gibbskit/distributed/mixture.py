"""`ShardedMixture`: the class that `Mixture` instantiates when its rows are a Dask array."""

import contextlib
import functools
import hashlib
import threading
from collections.abc import Iterator
from typing import Any, NoReturn

import cloudpickle
import dask
import numpy as np
from dask.base import get_scheduler
from distributed import Client

from gibbskit.distributed import tasks
from gibbskit.distributed.source import Source, gather_subsample
from gibbskit.expressions.expression import Values
from gibbskit.expressions.layout import Layout
from gibbskit.kernels import Blocked
from gibbskit.mixtures.component import rows_depend_on_hyperparameters
from gibbskit.mixtures.mixture import Mixture
from gibbskit.mixtures.rows import Columns, Rows
from gibbskit.variables.fingerprint import compute_checksum
from gibbskit.variables.graph import Graph

_persist_lock = threading.Lock()


class ShardedMixture(Mixture):
    """A mixture whose rows stay on Dask's workers. The driver keeps only a subsample."""

    is_sharded = True
    source: Source
    reader: tasks.Reader
    row_counts: list[int]
    """The number of rows in each chunk that are not missing."""
    checksums: list[str]
    subsample: Mixture
    """The same model for a uniform subsample of the rows that are not missing."""
    _load_tasks: list[Any]
    _persisted: dict[str | None, list[Any]]

    def _read_rows(self, observed: Any, known: Any) -> None:
        Blocked(self).check(Graph([self]))
        if rows_depend_on_hyperparameters(self.family):
            raise ValueError(
                f"The rows of {self.title} are a Dask array, so a hyperparameter that may enter "
                "their likelihood cannot be a variable: each update of it would need every row."
            )
        error_context = f"observed of {self.title}"
        source = Source.from_data({"observed": observed, "known": known}, error_context)
        self._set(source=source, layout=Layout.from_shape([sum(source.sizes)]))
        self.create_reader()
        # Without a client nothing is persisted yet, since sample() may still receive one.
        chunks = self.get_chunks() if _get_active_client() else self._load_tasks
        summaries = _compute_in_order(
            [dask.delayed(tasks.summarize_chunk)(chunk) for chunk in chunks]
        )
        self._set(
            row_counts=[size for size, _ in summaries],
            checksums=[checksum for _, checksum in summaries],
        )
        if not sum(self.row_counts):
            qualifier = " with data" if self.size else ""
            raise ValueError(f"{error_context} has no rows{qualifier}.")
        rows = _concatenate_rows(
            gather_subsample(chunks, self.row_counts, source.width, tasks.take_rows)
        )
        subsample = tasks.ValidatedMixture(self.name, self.family, self.process, observed=rows)
        self._set(subsample=subsample)

    def create_reader(self) -> None:
        """Serialize `family` for the workers, and define the tasks that read the chunks with it."""
        reader = tasks.Reader(f"observed of {self.title}", cloudpickle.dumps(self.family))
        load = dask.delayed(functools.partial(tasks.load_chunk, reader))
        load_tasks = list(map(load, self.source.blocks, self.source.starts))
        self._set(reader=reader, _load_tasks=load_tasks, _persisted={})

    def get_chunks(self) -> list[Any]:
        """The validated chunks, held by the active client's workers, or else by this process."""
        client = _get_active_client()
        client_id = client.id if client else None
        with _persist_lock:
            if client_id not in self._persisted:
                self._persisted.clear()
                persisted = (
                    client.persist(self._load_tasks) if client else dask.persist(*self._load_tasks)
                )
                self._persisted[client_id] = list(persisted)
            return self._persisted[client_id]

    @contextlib.contextmanager
    def use_executor(self, executor: Any) -> Iterator[None]:
        """Make `executor` the active client, in the chains' threads too."""
        if executor is not None and not isinstance(executor, Client):
            raise TypeError(
                f"The rows of {self.title} are a Dask array, so executor must be a "
                f"dask.distributed.Client, whose workers can keep them, not {executor!r}."
            )
        client = executor or _get_active_client()
        if client:  # Only lost chunks are read again, as after client.restart().
            self._set(_persisted={client.id: client.persist(self._load_tasks)})
        with dask.config.set({"scheduler": client} if client else {}):
            yield

    def select_hyperparameters(self, values: Values) -> dict[str, np.ndarray]:
        """The entries of `values` that a worker needs to rebuild the family."""
        return {x.name: values[x.name] for x in tasks.build_family_graph(self.family).unknowns}

    @property
    def title(self) -> str:
        return f"Mixture {self.name!r}"

    @property
    def representative_rows(self) -> Rows:
        return self.subsample.rows

    @property
    def missing_row_count(self) -> int:
        return self.size - sum(self.row_counts)

    @property
    def missing_cell_count(self) -> int:
        return self.missing_row_count

    def _describe_data(self) -> dict[str, str]:
        return {"the data": compute_checksum(self.checksum)}

    @property
    def checksum(self) -> str:
        return hashlib.sha256("".join(self.checksums).encode()).hexdigest()

    def raise_not_in_memory(self) -> NoReturn:
        raise ValueError(
            f"This needs all rows of {self.title} in memory, but they are a Dask array. Use the "
            "predictive or clusters(...).labels(), or give observed= rows that fit in memory."
        )

    rows = row_ordering = property(raise_not_in_memory)  # type: ignore[assignment]

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_persisted": {}}


def _get_active_client() -> Client | None:
    owner = getattr(get_scheduler(), "__self__", None)
    return owner if isinstance(owner, Client) else None


def _compute_in_order(delayed_tasks: list[Any]) -> tuple[Any, ...]:
    """The results. If several tasks fail, raises the error of the first in the list."""
    try:
        return dask.compute(*delayed_tasks)
    except (ValueError, TypeError) as error:
        first_error = error
    for task in delayed_tasks:
        task.compute()
    raise first_error


def _concatenate_rows(batches: list[Rows]) -> Rows:
    parts = [
        Columns(
            np.concatenate([batch.y for batch in part]),
            {key: np.concatenate([batch.known[key] for batch in part]) for key in part[0].known},
        )
        for part in zip(*(rows.parts for rows in batches), strict=True)
    ]
    return Rows(parts, None)
