"""Daemon threads, so that `KeyboardInterrupt` is handled during a sweep or a compilation."""

import functools
import os
import queue
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from typing import Any, TypeVar

import threadpoolctl

T = TypeVar("T")
U = TypeVar("U")
MAX_THREADS = 8  # Each holds one task's data in memory.


def get_thread_count() -> int:
    available = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(int(os.environ.get("NUMBA_NUM_THREADS") or available or 1), 1)


class _SerialBlas:
    """While any thread is inside, BLAS uses one thread: its rounding depends on their number."""

    def __init__(self) -> None:
        self._lock, self._depth = threading.Lock(), 0

    @functools.cached_property
    def _controller(self) -> Any:
        return threadpoolctl.ThreadpoolController()

    def __enter__(self) -> None:
        with self._lock:
            if not self._depth:
                self._limit = self._controller.limit(limits=1, user_api="blas")
            self._depth += 1

    def __exit__(self, *details: Any) -> None:
        with self._lock:
            self._depth -= 1
            if not self._depth:
                self._limit.restore_original_limits()


SERIAL_BLAS = _SerialBlas()


class DaemonPool:
    """Like `ThreadPoolExecutor`, but the interpreter does not join its threads at exit."""

    def __init__(self, count: int) -> None:
        self._tasks: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._closed = False
        self._threads = [
            threading.Thread(target=self._run_tasks, name="gibbskit", daemon=True)
            for _ in range(count)
        ]

    def __enter__(self) -> "DaemonPool":
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, error_type: Any, *details: Any) -> None:
        """Cancel pending tasks. Wait for running tasks, unless an exception is propagating."""
        self._closed = True
        for _ in self._threads:
            self._tasks.put(None)
        if error_type is None:
            for thread in self._threads:
                thread.join()

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        future = Future[Any]()
        self._tasks.put((future, function, arguments))
        return future

    def _run_tasks(self) -> None:
        while (task := self._tasks.get()) and not self._closed:
            future, function, arguments = task
            try:
                future.set_result(function(*arguments))
            except BaseException as error:
                future.set_exception(error)


def map_in_threads(function: Callable[[T], U], items: Iterable[T]) -> list[U]:
    """A parallel `map`. For reproducible results, `items` must not depend on the core count."""
    tasks = list(items)
    if (worker_count := min(get_thread_count(), len(tasks), MAX_THREADS)) < 2:
        return [function(task) for task in tasks]
    with DaemonPool(worker_count) as pool:
        futures = [pool.submit(function, task) for task in tasks]
        return [future.result() for future in futures]
