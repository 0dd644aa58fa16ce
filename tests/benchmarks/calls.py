"""Seconds for each public call, with a warm cache: `python -m tests.benchmarks.calls [CASE ...]`.

A case is a column's title, such as "Rats, 150". The argument `kernels` times each family under
each kernel. A result marked * took longer than both its default run and one second.
"""

import itertools
import sys
import tempfile
import time
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import gibbskit as gk

from .scaling import build_growth_model, measure_sweep_seconds, measure_wall_seconds

RNG = np.random.default_rng(3)
KERNELS = "Collapsed", "Instantiated", "Blocked", "SplitMerge"


def generate_examples(row_count):
    """For each family: the family, rows from four clusters, and known values."""
    z = RNG.integers(4, size=row_count)
    real, vectors = RNG.normal(7 * z), RNG.normal(4 * RNG.normal(size=(4, 5))[z])
    exposure, x = (
        RNG.uniform(0.5, 2, row_count),
        np.column_stack([np.ones(row_count), RNG.normal(size=row_count)]),
    )
    table = pd.DataFrame({"a": real, "b": vectors[:, 0], "c": np.array(list("wxyz"))[z]})
    table = table.mask(RNG.random(table.shape) < 0.05)
    counts = RNG.multinomial(20, RNG.dirichlet(np.ones(6), 4)[z])
    return {
        "PoissonGamma": (
            gk.PoissonGamma(shape=1, rate=0.05),
            RNG.poisson(3**z * exposure),
            {"exposure": exposure},
        ),
        "NormalGamma": (gk.NormalGamma.from_data(real), real, None),
        "NormalKnownVariance": (gk.NormalKnownVariance(mean=0, sd=20, noise_sd=1), real, None),
        "NormalKnownMean": (
            gk.NormalKnownMean(shape=1, rate=1, known_mean=0),
            RNG.normal(0, 4.0**z),
            None,
        ),
        "ExponentialGamma": (gk.ExponentialGamma(shape=1, rate=1), RNG.exponential(9.0**z), None),
        "BinomialBeta": (gk.BinomialBeta(a=1, b=1), RNG.binomial(50, 0.1 + z / 4), {"trials": 50}),
        "MultinomialDirichlet": (gk.MultinomialDirichlet(concentration=np.ones(6)), counts, None),
        "NormalInverseWishart": (gk.NormalInverseWishart.from_data(vectors), vectors, None),
        "LinearRegression": (
            gk.LinearRegression(mean=[0, 0], strength=0.01, shape=2, rate=2),
            real + z * x[:, 1],
            {"covariates": x},
        ),
        "Product": (gk.Product.from_data(table), table, None),
    }


def build_mixture_model(family, y, known):
    return gk.Model(gk.Mixture("y", family, observed=y, known=known))


def print_kernel_table(row_count=2000):
    print(
        f"| ns a row a sweep, {row_count:,} rows | {' | '.join(KERNELS)} |\n"
        f"|---|{'---|' * len(KERNELS)}"
    )
    for name, example in generate_examples(row_count).items():
        model = build_mixture_model(*example)
        seconds = [
            measure_sweep_seconds(model, [getattr(gk.kernels, kernel)("y")]) for kernel in KERNELS
        ]
        print(
            f"| {name} | {' | '.join(f'{x / row_count * 1e9:.0f}' for x in seconds)} |", flush=True
        )


def list_calls(model, fit, example, path):
    functions = {
        "summary": fit.summary,
        "to_datatree": fit.to_datatree,
        "save": lambda: fit.save(path),
        "load": lambda: model.load(path),
        "loo": fit.loo,
        "plot.trace": lambda: np.ravel(gk.plot.trace(fit))[0].figure.canvas.draw(),
        "sample_predictive": lambda: fit.sample_predictive("y", rng=1),
        "iterate 1,000": lambda: sum(1 for _ in itertools.islice(model.chain(rng=1), 1000)),
    }
    if example is None:
        return functions
    _, y, known = example
    new_rows, first_known = y[:1000], known and {name: x[0] for name, x in known.items()}
    clusters, predictive = lambda: fit.clusters("y"), lambda: fit.predictive("y", known=first_known)
    functions |= {
        "labels": lambda: clusters().labels(),
        "uncertainty": lambda: clusters().uncertainty(),
        "clusters.summary": lambda: clusters().summary(),
        "assign 1,000": lambda: clusters().assign(new_rows, known=first_known),
        "log_density 1,000": lambda: predictive().log_density(new_rows),
        "plot.similarity": lambda: gk.plot.similarity(fit).figure.canvas.draw(),
    }
    if np.ndim(y) == 1:
        functions |= {
            "band": lambda: predictive().band(np.arange(60)),
            "quantile": lambda: predictive().quantile([0.1, 0.9]),
            "probability_less": lambda: predictive().probability_less(predictive()),
            "plot.predictive": lambda: gk.plot.predictive(
                fit, known=first_known
            ).figure.canvas.draw(),
        }
    return functions


def time_calls(build_model, example, path, **settings):
    start = time.perf_counter()
    model = build_model()
    build_end_time = time.perf_counter()
    fit = model.sample(rng=1, **settings)
    seconds = {"build": build_end_time - start, "sample": time.perf_counter() - build_end_time}
    for name, call in list_calls(model, fit, example, path).items():
        try:
            seconds[name] = measure_wall_seconds(call)
        except MemoryError:
            seconds[name] = np.nan
        plt.close("all")
    return seconds


def print_call_table(selected_cases):
    cases = {f"Rats, {5 * n:,}": (lambda n=n: build_growth_model(n), None) for n in (30, 2000)}
    for row_count in 200, 20_000:
        for name, example in generate_examples(row_count).items():
            if name in ("PoissonGamma", "NormalGamma", "NormalInverseWishart", "Product"):
                cases[f"{name}, {row_count:,}"] = (
                    lambda e=example: build_mixture_model(*e),
                    example,
                )
    columns = {}
    with tempfile.TemporaryDirectory() as directory:
        for label in selected_cases or cases:
            case = cases[label]
            time_calls(*case, Path(directory, "run.nc"), draws=100, warmup=20)  # compiles
            columns[label] = time_calls(*case, Path(directory, "run.nc"))
    print(f"| Seconds, by rows | {' | '.join(columns)} |\n|---|{'---|' * len(columns)}")
    for call in dict.fromkeys(name for column in columns.values() for name in column):
        cells = [
            ""
            if call not in x
            else "out of memory"
            if np.isnan(x[call])
            else f"{x[call]:.2f}" + ("*" if x[call] > max(x["sample"], 1) else "")
            for x in columns.values()
        ]
        print(f"| {call} | {' | '.join(cells)} |")


if __name__ == "__main__":
    warnings.simplefilter("ignore", gk.ConvergenceWarning)
    plt.switch_backend("agg")
    print_kernel_table() if sys.argv[1:] == ["kernels"] else print_call_table(sys.argv[1:])
