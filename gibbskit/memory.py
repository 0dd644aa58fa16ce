"""Checks that a result fits in memory before it is allocated."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

MEMORY_CHECK_THRESHOLD_BYTES = 2**27
MAX_MEMORY_FRACTION = 0.8
CGROUP_ROOT, CGROUP_MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
# By controller ("" is cgroup v2): the limit's file, the usage's file, the prefix in memory.stat.
_CGROUP_FILES = {
    "": ("memory.max", "memory.current", ""),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}


def require_memory(byte_count: float, error_context: str, remedy: str) -> None:
    """Raise `MemoryError` if `byte_count` exceeds `MAX_MEMORY_FRACTION` of the available memory."""
    if byte_count <= MEMORY_CHECK_THRESHOLD_BYTES:
        return
    limit = MAX_MEMORY_FRACTION * get_available_memory()
    if byte_count > limit:
        raise MemoryError(
            f"{error_context} would require {byte_count / 1e9:,.1f} GB, and only "
            f"{limit / 1e9:,.1f} GB of memory is available. {remedy}"
        )


def get_available_memory() -> int:
    """The bytes that this process can still allocate. psutil reports only the host's."""
    import psutil

    candidates = [psutil.virtual_memory().available]
    for controller, directory in _list_cgroups():
        with contextlib.suppress(OSError, ValueError):  # No such cgroup, or its limit is "max".
            candidates.append(_read_cgroup_free_bytes(directory, *_CGROUP_FILES[controller]))
    return max(min(candidates), 0)


def _list_cgroups() -> Iterator[tuple[str, Path]]:
    """The process's memory cgroups and their ancestors, whose limits all apply."""
    paths = dict.fromkeys(_CGROUP_FILES, Path())
    with contextlib.suppress(OSError, ValueError):
        for line in CGROUP_MEMBERSHIP.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            for controller in paths.keys() & controllers.split(","):
                paths[controller] = Path(path.lstrip("/"))
    for controller, leaf in paths.items():
        for ancestor in leaf, *leaf.parents:
            yield controller, CGROUP_ROOT / controller / ancestor


def _read_cgroup_free_bytes(directory: Path, limit_file: str, usage_file: str, prefix: str) -> int:
    available_bytes = int((directory / limit_file).read_text())
    with contextlib.suppress(OSError):
        available_bytes -= int((directory / usage_file).read_text())
        # Usage includes the page cache, which the kernel reclaims before it kills a process.
        for line in (directory / "memory.stat").read_text().splitlines():
            name, value = line.split()
            if name in (f"{prefix}active_file", f"{prefix}inactive_file"):
                available_bytes += int(value)
    return available_bytes
