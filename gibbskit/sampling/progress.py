"""The progress bar."""

import sys
import time
from typing import Any

from gibbskit.compiler.cache import compiling
from gibbskit.sampling.job import Job

DELAY_SECONDS = 1.0
BAR_FORMAT = "{desc}: {percentage:3.0f}%|{bar}| sweep {n:,}/{total:,} [{elapsed}, {remaining} left]"


class Progress:
    """If `enabled` is None, it appears in a terminal or notebook after `DELAY_SECONDS`."""

    def __init__(self, job: Job, enabled: bool | None) -> None:
        self._job = job
        self._bar: Any = None
        self._first_sweep: int | None = None
        self._is_enabled = _is_interactive() if enabled is None else enabled
        self._display_time = time.monotonic() + (DELAY_SECONDS if enabled is None else 0)

    def show(self, sweep: int) -> None:
        self._first_sweep = sweep if self._first_sweep is None else self._first_sweep
        if not self._is_enabled or time.monotonic() < self._display_time:
            return
        stage = "Warming up" if sweep < self._job.warmup else "Sampling"
        stage = "Compiling" if compiling.is_set() else stage if sweep else "Starting"
        if self._bar is None:
            from tqdm import tqdm

            total = self._job.kept_sweeps[-1]
            self._bar = tqdm(
                desc=stage,
                initial=sweep,
                total=total,
                bar_format=BAR_FORMAT,
                dynamic_ncols=True,
                miniters=1,
            )
        # Exclude start-up time from the time estimate.
        if self._bar.n == self._first_sweep < sweep:
            self._bar.n = self._bar.initial = sweep
            self._bar.last_print_n, self._bar.last_print_t = sweep, time.time()
        self._bar.set_description_str(stage, refresh=False)
        if sweep == self._bar.n or not self._bar.update(sweep - self._bar.n):
            self._bar.refresh()

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


def _is_interactive() -> bool:
    in_notebook = type(sys.stderr).__module__.startswith("ipykernel")
    try:
        return in_notebook or sys.stderr.isatty()
    except (AttributeError, ValueError, OSError):  # It is None, closed or a minimal replacement.
        return False
