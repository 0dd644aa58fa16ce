"""How series and spatial models scale: `python -m tests.benchmarks.series`.

Each row is a separate process. They share a compile cache that starts empty, so a model's first
row shows its compile time, and the others whether any code depends on the length.
"""

import os
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy import sparse

from tests.gaussian.exact import build_lattice

from .composed.models import (
    build_hidden_markov,
    build_local_level,
    build_spatial,
    build_stochastic_volatility,
)
from .runs import launch_process

LENGTHS = 10**3, 10**4, 10**5, 10**6
WARMUP = 3


def simulate_level(length, rng):
    return build_local_level(1000 + rng.normal(0, 30, length).cumsum() + rng.normal(0, 100, length))


def simulate_volatility(length, rng):
    return build_stochastic_volatility(rng.normal(0, np.exp(np.sin(np.arange(length) / 20))))


def simulate_regimes(length, rng):
    return build_hidden_markov(rng.normal(55 + 25 * ((rng.random(length) < 0.2).cumsum() % 2), 6))


def simulate_counts(area_count, rng):
    side = round(area_count**0.5)
    edges = np.column_stack(sparse.triu(build_lattice(side, side)).nonzero())
    surface = np.add.outer(*[np.sin(np.arange(side) / 6)] * 2).ravel() / 2
    return build_spatial(rng.poisson(5 * np.exp(surface)), np.full(area_count, 5.0), edges)


CASES = [
    *[("Local level", simulate_level, length) for length in LENGTHS],
    *[("Stochastic volatility", simulate_volatility, length) for length in LENGTHS],
    *[("Hidden Markov", simulate_regimes, length) for length in LENGTHS],
    *[("Poisson lattice", simulate_counts, side**2) for side in (40, 300)],
]


def measure_case(simulate, size):
    cache_directory, start = Path(os.environ["GIBBSKIT_CACHE_DIR"]), time.process_time()
    file_count = len(list(cache_directory.iterdir()))
    model = simulate(size, np.random.default_rng(0))
    run = model.chain(warmup=WARMUP, rng=1).start()
    start_seconds, sweep_count = time.process_time() - start, max(3, 300_000 // size)
    run.advance(WARMUP, range(0), {})
    start = time.process_time()
    run.advance(WARMUP + sweep_count, range(0), {})
    nanoseconds = (time.process_time() - start) / sweep_count / size * 1e9
    new_file_count = len(list(cache_directory.iterdir())) - file_count
    kernel = max(run.call_kernels, key=lambda x: sum(v.size for v in x.get_targets(model.graph)))
    return (
        f"`{type(kernel).__name__}` | {start_seconds:.1f} | {new_file_count} | {nanoseconds:,.0f}"
    )


def main():
    print("| Model | Points | Kernel | CPU s to start | Compiled | ns a point a sweep | Peak MB |")
    print("|---|--:|---|--:|--:|--:|--:|")
    with TemporaryDirectory() as cache_directory, TemporaryDirectory() as output_directory:
        path = Path(output_directory, "row")
        for index, (name, _, size) in enumerate(CASES):
            command = sys.executable, "-m", __spec__.name, str(index), path
            run = launch_process(*command, GIBBSKIT_CACHE_DIR=cache_directory)
            row = f"{name} | {size:,} | {path.read_text()} | {run.peak_bytes / 1e6:,.0f}"
            print(f"| {row} |", flush=True)


if __name__ == "__main__":
    if len(sys.argv) == 1:
        main()
    else:
        Path(sys.argv[2]).write_text(measure_case(*CASES[int(sys.argv[1])][1:]))
