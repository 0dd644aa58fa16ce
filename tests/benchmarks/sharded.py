"""Time the sharded mixture on a local Dask cluster, against the in-memory sampler.

    python -m tests.benchmarks.sharded

Workers have one thread each, and the in-memory sampler has all cores. Bytes count all traffic on
the loopback interface, Dask's own messages included, so keep the machine otherwise idle.
"""

import resource
import sys
import time
from typing import NamedTuple

import numpy as np
import psutil
from distributed import Client

import gibbskit as gk
from tests.distributed import cases

SIZES = 20_000, 200_000, 2_000_000, 20_000_000
CHUNK_COUNT, WARMUP_SWEEPS, SWEEP_COUNT = 8, 3, 12
MIN_SPEEDUP, MAX_PEAK_MEGABYTES = 1.6, 500


class Sweep(NamedTuple):
    seconds: float
    bytes_sent: float


def get_peak_megabytes():
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak * (1 if sys.platform == "darwin" else 1024) / 1e6


def get_loopback_bytes():
    interfaces = psutil.net_io_counters(pernic=True)
    return sum(counters.bytes_sent for name, counters in interfaces.items() if name[:2] == "lo")


def measure_sweep(rows, init=None):
    """The mean seconds and bytes per sweep of one chain, after warm-up."""
    model = gk.Model(gk.Mixture("y", cases.NORMAL, observed=rows))
    run = model.chain(kernels=[gk.kernels.Blocked("y")], init=init, rng=1).start()
    measurements = []
    for stop in WARMUP_SWEEPS, WARMUP_SWEEPS + SWEEP_COUNT:
        run.advance(stop, range(1, 2), {"y": 1})
        measurements.append([time.perf_counter(), get_loopback_bytes()])
    return Sweep(*np.diff(measurements, axis=0)[0] / SWEEP_COUNT)


def measure_sharded(worker_count, sizes):
    with cases.create_local_cluster(worker_count) as cluster, Client(cluster):
        return {
            size: measure_sweep(cases.generate_normal_clusters(size, CHUNK_COUNT)[0])
            for size in sizes
        }


def measure_in_memory(size):
    rows, true_labels = cases.generate_normal_clusters(size, CHUNK_COUNT)
    return measure_sweep(rows.compute(), init={"y": true_labels.compute()})


def format_status(is_met):
    return "met" if is_met else "MISSED"


def main():
    max_size = SIZES[-1]
    two_workers, one_worker = measure_sharded(2, SIZES), measure_sharded(1, [max_size])[max_size]
    speedup, peak = one_worker.seconds / two_workers[max_size].seconds, get_peak_megabytes()
    print(
        f"At {max_size:,} rows in {CHUNK_COUNT} chunks, a sweep takes "
        f"{one_worker.seconds * 1e3:.0f} ms on one "
        f"worker and {two_workers[max_size].seconds * 1e3:.0f} ms on two: {speedup:.2f} times "
        f"(goal {MIN_SPEEDUP}, {format_status(speedup >= MIN_SPEEDUP)})."
    )
    print(
        f"Driver's peak: {peak:.0f} MB (goal {MAX_PEAK_MEGABYTES}, "
        f"{format_status(peak < MAX_PEAK_MEGABYTES)}).\n"
    )
    print("| Rows | kB sent a sweep | Two workers, ms | In memory, ms | Ratio |")
    print("|--:|--:|--:|--:|--:|")
    for size, (seconds, bytes_sent) in two_workers.items():
        in_memory_seconds = measure_in_memory(size).seconds
        cells = f"{bytes_sent / 1e3:,.0f} | {seconds * 1e3:.1f} | {in_memory_seconds * 1e3:.1f}"
        print(f"| {size:,} | {cells} | {seconds / in_memory_seconds:.2f} |", flush=True)


if __name__ == "__main__":
    main()
