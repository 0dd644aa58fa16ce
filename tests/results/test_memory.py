import types

import psutil
import pytest

from gibbskit import memory

GB = 10**9
CGROUP_LAYOUTS = {
    "none": ("", {}, 64),
    "v2 unlimited": ("0::/", {"memory.max": "max", "memory.current": GB}, 64),
    "v2": ("0::/", {"memory.max": 4 * GB, "memory.current": 3 * GB}, 1),
    "v2 over its limit": ("0::/", {"memory.max": 4 * GB, "memory.current": 5 * GB}, 0),
    "v2 page cache": (
        "0::/",
        {
            "memory.max": 4 * GB,
            "memory.current": 4 * GB,
            "memory.stat": f"anon {GB}\nactive_file {GB}\ninactive_file {2 * GB}",
        },
        3,
    ),
    "v2 limit on an ancestor": (
        "0::/job/step/task",
        {
            "job/memory.max": 4 * GB,
            "job/memory.current": 2 * GB,
            "job/step/memory.max": 3 * GB,
            "job/step/memory.current": 0,
            "job/step/task/memory.max": "max",
        },
        2,
    ),
    "v1 nested": (
        "5:cpu,cpuacct:/other\n4:memory:/job\n0::/",
        {
            "memory/memory.limit_in_bytes": 2**63 - 4096,
            "memory/job/memory.limit_in_bytes": 4 * GB,
            "memory/job/memory.usage_in_bytes": 3 * GB,
            "memory/job/memory.stat": f"inactive_file 5\ntotal_inactive_file {GB}",
        },
        2,
    ),
    "v1 mounted at the container's cgroup": (
        "4:memory:/docker/abc",
        {"memory/memory.limit_in_bytes": 4 * GB, "memory/memory.usage_in_bytes": GB},
        3,
    ),
}


@pytest.mark.parametrize(
    ("membership", "files", "expected_gb"), CGROUP_LAYOUTS.values(), ids=CGROUP_LAYOUTS
)
def test_cgroup_limits(membership, files, expected_gb, tmp_path, monkeypatch):
    for name, content in {"membership": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(memory, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(memory, "CGROUP_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(psutil, "virtual_memory", lambda: types.SimpleNamespace(available=64 * GB))
    assert memory.get_available_memory() == expected_gb * GB
