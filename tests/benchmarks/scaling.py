"""How compile time, sweeps, memory and threads scale: `python -m tests.benchmarks.scaling`.

Each measurement runs in a separate process.
"""

import json
import os
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import gibbskit as gk
from tests.large_models import BUILDERS, build_dense, build_item_response_model

from .runs import launch_process

SIZES = 10**4, 10**5, 10**6


def build_growth_model(animal_count, seed=0):
    """The form of BUGS's rats (Gelfand et al. 1990), on simulated weights."""
    rng = np.random.default_rng(seed)
    animal, day = (
        np.repeat(np.arange(animal_count), 5),
        np.tile([-14.0, -7, 0, 7, 14], animal_count),
    )
    weight = rng.normal(
        rng.normal(240, 14, animal_count)[animal] + rng.normal(6, 0.5, animal_count)[animal] * day,
        6,
    )
    precisions = [gk.Gamma(f"precision {j}", shape=0.001, rate=0.001) for j in range(3)]
    means = [gk.Normal(f"mean {j}", mean=0, variance=1e6) for j in range(2)]
    a, b = (
        gk.Normal("ab"[j], mean=means[j], precision=precisions[j], size=animal_count)
        for j in range(2)
    )
    mean = a[animal] + b[animal] * day
    return gk.Model(gk.Normal("y", mean=mean, precision=precisions[2], observed=weight))


def build_normal_mixture(row_count):
    rng = np.random.default_rng(0)
    y = rng.normal(rng.choice([-12, -5, 2, 9, 17], size=row_count, p=[0.3, 0.3, 0.2, 0.15, 0.05]))
    return gk.Model(gk.Mixture("y", gk.NormalGamma.from_data(y), observed=y))


def build_count_mixture(row_count):
    rng = np.random.default_rng(0)
    y = rng.poisson(rng.choice([3, 15, 40, 100], size=row_count))
    return gk.Model(gk.Mixture("y", gk.PoissonGamma(shape=1, rate=0.02), observed=y))


def measure_wall_seconds(function, *arguments, **keywords):
    start = time.perf_counter()
    function(*arguments, **keywords)
    return time.perf_counter() - start


def measure_sweep_seconds(model, kernels=()):
    """The minimum over three segments of a running chain, after warm-up and without storing."""
    run = model.chain(kernels=kernels, warmup=100, rng=1).start()
    strides = {mixture.name: 1 for mixture in run.mixtures}
    sweep_count = max(10, int(30 / measure_wall_seconds(run.advance, 100, range(0), strides)))
    return (
        min(
            measure_wall_seconds(run.advance, run.sweep + sweep_count, range(0), strides)
            for _ in range(3)
        )
        / sweep_count
    )


def measure_cold_start():
    cache_directory, seconds = (
        Path(os.environ["GIBBSKIT_CACHE_DIR"]),
        measure_wall_seconds(build_growth_model(30).sample, rng=1),
    )
    file_count = len(list(cache_directory.iterdir()))
    build_growth_model(30, seed=1).sample(10, warmup=10, rng=1)
    build_growth_model(20_000).sample(10, warmup=10, rng=1)
    new_file_count = len(list(cache_directory.iterdir())) - file_count
    return f"{seconds:.1f} s; other data and 100,000 rows compile {new_file_count} more"


def measure_growth_sweep(row_count):
    seconds = measure_sweep_seconds(build_growth_model(row_count // 5))
    return f"{seconds / row_count * 1e9:.1f} ns a row"


def measure_mixture_sweep(row_count):
    seconds = measure_sweep_seconds(build_normal_mixture(row_count))
    return f"{seconds / row_count * 1e9:.1f} ns a row"


def measure_pooled_sweep(row_count):
    seconds = measure_sweep_seconds(build_count_mixture(row_count), [gk.kernels.Blocked("y")])
    return f"{seconds * 1e6:.0f} µs"


def measure_default_run(row_count):
    build_normal_mixture(3000).sample(10, warmup=10, rng=1).clusters("y").labels()
    start = time.perf_counter()
    fit = build_normal_mixture(row_count).sample(rng=1)
    sampling_seconds, labelling_seconds = (
        time.perf_counter() - start,
        measure_wall_seconds(fit.clusters("y").labels),
    )
    stored_bytes = fit.partitions["y"].labels.nbytes + fit.partitions["y"].table.nbytes
    return (
        f"{sampling_seconds:.1f} s, labels() {labelling_seconds:.2f} s, "
        f"{stored_bytes / 1e6:.0f} MB of draws"
    )


def measure_thread_speedup(row_count, chains, draws):
    model, seconds, tables = build_normal_mixture(row_count), [], []
    model.sample(2, warmup=2, rng=1)
    for thread_count in "1", "2":
        os.environ["NUMBA_NUM_THREADS"], start = thread_count, time.perf_counter()
        fit = model.sample(draws, warmup=draws, chains=chains, rng=1)
        seconds.append(time.perf_counter() - start)
        tables.append(fit.partitions["y"].table)
    comparison_text = "the same" if np.array_equal(*tables) else "DIFFERENT"
    return f"{seconds[0] / seconds[1]:.2f} times one thread, {comparison_text} draws"


def measure_wide_product(column_count, row_count=200):
    rng = np.random.default_rng(0)
    means = rng.normal(size=(3, column_count))[rng.integers(3, size=row_count)]
    table = pd.DataFrame(rng.normal(means)).add_prefix("x")
    prior = {"mean": 0, "strength": 0.5, "shape": 2, "rate": 2}
    start = time.process_time()
    family = gk.Product({column: gk.NormalGamma(**prior) for column in table})
    gk.Model(gk.Mixture("y", family, observed=table)).explain()
    plan_end_time = time.process_time()
    gk.Product.from_data(table)
    estimation_seconds = time.process_time() - plan_end_time
    return (
        f"{plan_end_time - start:.1f} CPU s to build and plan, "
        f"{estimation_seconds:.1f} for `from_data`"
    )


def measure_product_from_data(row_count):
    rng = np.random.default_rng(0)
    labels = rng.integers(4, size=row_count)
    table = pd.DataFrame({"a": rng.normal(7 * labels), "b": rng.normal(4 * labels)})
    table["c"] = np.array(list("wxyz"))[labels]
    gk.Product.from_data(table[:100])  # Imports SciPy's modules.
    start = time.process_time()
    gk.Product.from_data(table)
    return f"{time.process_time() - start:.2f} CPU s"


def measure_large_model(build_model, *arguments):
    BUILDERS["normal chain"](2).explain()  # Imports the modules.
    times = [time.process_time()]
    model = build_model(*arguments)
    times.append(time.process_time())
    model.explain()
    times.append(time.process_time())
    model.chain(rng=1).start()
    times.append(time.process_time())
    return "CPU s: build {:.1f}, explain {:.1f}, start a chain {:.1f}".format(*np.diff(times))


def measure_item_response_forms(person_count, item_count):
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(person_count, 1)) - rng.normal(size=item_count)
    responses = rng.logistic(size=logits.shape) < logits
    matrix_seconds, long_seconds = (
        measure_sweep_seconds(build_item_response_model(responses, x)) for x in (True, False)
    )
    return f"matrix {matrix_seconds * 1e3:.2f} ms, long form {long_seconds * 1e3:.2f} ms"


MEASUREMENTS = [
    ("Rats' model, default run, empty cache", measure_cold_start, []),
    *[
        (f"Rats' model, a sweep of {row_count:,} rows", measure_growth_sweep, [row_count])
        for row_count in SIZES
    ],
    *[
        (f"Normal mixture, a sweep of {row_count:,} rows", measure_mixture_sweep, [row_count])
        for row_count in SIZES
    ],
    *[
        (f"`Blocked`, a sweep of {row_count:,} counts", measure_pooled_sweep, [row_count])
        for row_count in SIZES[::2]
    ],
    *[
        (f"Normal mixture, default run, {row_count:,} rows", measure_default_run, [row_count])
        for row_count in SIZES
    ],
    ("Item responses, a sweep of 500 × 20", measure_item_response_forms, [500, 20]),
    ("Two threads, four chains of 500 rows", measure_thread_speedup, [500, 4, 20_000]),
    ("Two threads, one chain of 1,000,000 rows", measure_thread_speedup, [10**6, 1, 200]),
    *[(f"`Product` of {count:,} columns", measure_wide_product, [count]) for count in (500, 2000)],
    ("`Product.from_data`, 1,000,000 rows", measure_product_from_data, [10**6]),
    *[(f"Size 2,000: {name}", measure_large_model, [x, 2000]) for name, x in BUILDERS.items()],
    *[
        (f"1,000 dense coefficients, {x.__name__}", measure_large_model, [build_dense, 1000, x])
        for x in (gk.Normal, gk.Bernoulli)
    ],
]


def main():
    print("| Measurement | Result | Peak MB |\n|---|---|---|")
    with TemporaryDirectory() as directory:
        result_path = Path(directory, "result")
        for index, (label, function, _) in enumerate(MEASUREMENTS):
            command = sys.executable, "-W", "ignore", "-m", __spec__.name, str(index), result_path
            cache_environment = (
                {"GIBBSKIT_CACHE_DIR": f"{directory}/cache"}
                if function is measure_cold_start
                else {}
            )
            run = launch_process(*command, NUMBA_NUM_THREADS="2", **cache_environment)
            print(
                f"| {label} | {json.loads(result_path.read_text())} | "
                f"{run.peak_bytes / 1e6:,.0f} |",
                flush=True,
            )


if __name__ == "__main__":
    if len(sys.argv) == 1:
        main()
    else:
        _, function, arguments = MEASUREMENTS[int(sys.argv[1])]
        Path(sys.argv[2]).write_text(json.dumps(function(*arguments)))
