"""`Checkpoint`: a file to which a run is saved periodically."""

import contextlib
import hashlib
import os
import tempfile
import time
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from gibbskit.posterior import Posterior
from gibbskit.sampling.job import Job
from gibbskit.sampling.resumption import describe_setting_mismatch
from gibbskit.trace import model_fingerprint
from gibbskit.variables.graph import Graph

MIN_INTERVAL_SECONDS = 5.0
MAX_WRITE_TIME_FRACTION = 0.05


class Checkpoint:
    def __init__(self, path: str | os.PathLike[str], graph: Graph) -> None:
        # Import here, so that import time does not count as write time and delay the next write.
        from gibbskit.storage import netcdf, runs

        self.path = netcdf.resolve_path(path)
        self._file_signature = self._read_file_signature()
        self.saved_run = (
            runs.load_run(Posterior, graph, self.path) if self._file_signature else None
        )
        """The run that the file contained at construction."""
        self._saved_extent = self.saved_run and _get_extent(self.saved_run)
        self._next_write_time = time.monotonic() + MIN_INTERVAL_SECONDS
        # Python raises KeyboardInterrupt in the main thread, where h5py could suppress it.
        self._writer = ThreadPoolExecutor(1)

    def select_longest_run(self, job: Job, previous_run: Posterior | None) -> Posterior | None:
        """The longer of `previous_run` and the saved run, which must match `job`."""
        saved_run, self.saved_run = self.saved_run, None
        if saved_run is None:
            self._check_writable()
            return previous_run
        state, previous_state = saved_run.continuation, previous_run and previous_run.continuation
        if state is None:
            mismatch: str | None = "it contains a selection of draws"
        elif saved_run.entropy != job.entropy:
            mismatch = "its rng differs"
        elif model_fingerprint.describe_model(saved_run.graph) != model_fingerprint.describe_model(
            job.graph
        ):
            mismatch = "its families have no grid step"
        else:
            mismatch = describe_setting_mismatch(
                state.settings, previous_state.settings if previous_state else job.settings
            )
        if mismatch or state is None:
            raise ValueError(
                f"The checkpoint {str(self.path)!r} belongs to another run: {mismatch}. "
                "Pass a different checkpoint path, or delete that file to restart."
            )
        return previous_run if previous_state and previous_state.sweep > state.sweep else saved_run

    @contextlib.contextmanager
    def lock(self) -> Iterator[None]:
        """Exclude other threads and processes. The OS releases the lock of a killed process."""
        import filelock

        if not os.access(self.path.parent, os.W_OK):  # A read-only checkpoint can still be resumed.
            yield
            return
        name_hash = hashlib.sha256(os.fsencode(self.path.name)).hexdigest()[:8]
        lock_path = self.path.with_name(f".{self.path.name:.50}.{name_hash}.lock")
        conflict_error = ValueError(
            f"The checkpoint {str(self.path)!r} is in use by another run. "
            "Pass a different checkpoint path to each run."
        )
        try:
            acquired_lock = filelock.FileLock(lock_path).acquire(blocking=False)
        except filelock.Timeout:
            raise conflict_error from None
        with acquired_lock:
            try:
                if self._was_modified():
                    raise conflict_error
                yield
            finally:
                # Unlink before releasing: filelock rejects a lock on an unlinked file.
                with contextlib.suppress(OSError):
                    lock_path.unlink()

    def is_due(self) -> bool:
        return time.monotonic() >= self._next_write_time

    def write(self, fit: Posterior) -> None:
        """Save `fit`. A failure is only a warning, since the run in memory is still valid."""
        start_time = time.monotonic()
        try:
            self._writer.submit(self._save, fit).result()
        except Exception as error:
            reason = str(error) or type(error).__name__
            warnings.warn(f"The checkpoint was not written: {reason}", stacklevel=1)
        self._next_write_time = max(
            time.monotonic() + MIN_INTERVAL_SECONDS,
            start_time + (time.monotonic() - start_time) / MAX_WRITE_TIME_FRACTION,
        )

    def _save(self, fit: Posterior) -> None:
        if self._was_modified():
            raise FileExistsError(f"another writer modified {str(self.path)!r} during the run.")
        if self._saved_extent != _get_extent(fit) or not self._read_file_signature():
            fit.save(self.path)
            self._file_signature, self._saved_extent = self._read_file_signature(), _get_extent(fit)

    def _was_modified(self) -> bool:
        """Whether another writer has changed the file since this object read or wrote it."""
        return self._read_file_signature() not in (None, self._file_signature)

    def _read_file_signature(self) -> tuple[int, int, int] | None:
        """The inode, size and modification time, or None if the file does not exist."""
        status = self.path.stat() if self.path.exists() else None
        return status and (status.st_ino, status.st_size, status.st_mtime_ns)

    def _check_writable(self) -> None:
        try:
            tempfile.TemporaryFile(dir=self.path.parent).close()
        except OSError as error:
            message = f"The checkpoint {str(self.path)!r} cannot be written: {error.strerror}."
            raise type(error)(message) from None


def _get_extent(fit: Posterior) -> tuple[int, int] | None:
    state = fit.continuation
    return None if state is None else (state.sweep, state.planned_draw_count)
