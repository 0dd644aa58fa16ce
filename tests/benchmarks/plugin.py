"""Times copies of built-in families, installed as a plugin, against the originals.

Run it as `python -m tests.benchmarks.plugin`. Only the copies have their array bounds checked.
"""

import inspect
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import gibbskit as gk

MAX_TIME_RATIO, REPEAT_COUNT = 1.1, 9
HOOK_TEMPLATE = """
import gibbskit

@gibbskit.hookimpl
def gibbskit_families():
    return [{}]
"""


def install_copy(family, directory):
    name = f"Copied{family.__name__}"
    source = inspect.getsource(inspect.getmodule(family)).replace(family.__name__, name)
    (directory / f"{name}.py").write_text(source + HOOK_TEMPLATE.format(name))
    (metadata_directory := directory / f"{name}-1.dist-info").mkdir()
    (metadata_directory / "METADATA").write_text(f"Name: {name}\nVersion: 1\n")
    (metadata_directory / "entry_points.txt").write_text(f"[gibbskit]\ncopy = {name}\n")


def measure_cpu_seconds(model, sweep_count):
    start = time.process_time()
    model.chain(rng=1).drop(sweep_count).take(1).collect()
    return time.process_time() - start


def main(directory):
    rng = np.random.default_rng(0)
    points = rng.normal(0, 3, (5, 8))[rng.integers(5, size=5000)] + rng.normal(size=(5000, 8))
    wishart = {"mean": np.zeros(8), "strength": 0.1, "df": 10, "scale": 1.0}
    workloads = [
        (gk.PoissonGamma, {"shape": 2, "rate": 0.1}, gk.datasets.traffic().accidents, 10_000),
        (gk.NormalInverseWishart, wishart, points[:200], 1000),
        (gk.NormalInverseWishart, wishart, points, 100),
    ]
    for family in {workload[0] for workload in workloads}:
        install_copy(family, directory)
    sys.path.append(str(directory))
    copies = {cls.__name__: cls for cls in gk.registry.families().values()}
    for family, prior, y, sweep_count in workloads:
        pair = family, copies[f"Copied{family.__name__}"]
        models = [gk.Model(gk.Mixture("m", cls(**prior), observed=y)) for cls in pair]
        times = [
            [measure_cpu_seconds(model, sweep_count) for model in models]
            for _ in range(REPEAT_COUNT)
        ]
        original_seconds, copy_seconds = np.min(times, axis=0)
        status = "met" if copy_seconds <= MAX_TIME_RATIO * original_seconds else "missed"
        print(
            f"{family.__name__}, {len(y)} rows: built in {original_seconds:.3f} s, "
            f"plugin {copy_seconds:.3f} s, ratio {copy_seconds / original_seconds:.2f} "
            f"(goal {MAX_TIME_RATIO}: {status})"
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(Path(temporary_directory))
