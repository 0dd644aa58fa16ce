"""Run JAGS on a model file, for about a given number of CPU seconds."""

import numpy as np

from .runs import BENCHMARK_DIRECTORY, collect_results, find_rscript
from .traces import CHAIN_COUNT


def format_r_dump(arrays):
    lines = []
    for name, values in arrays.items():
        values = np.asarray(values, dtype=float)
        text = f"c({', '.join(map(repr, values.ravel('F').tolist()))})".replace("nan", "NA")
        lines.append(
            f"{name} <- " + (f"array({text}, c{values.shape})" if values.ndim > 1 else text)
        )
    return "\n".join(lines) + "\n"


def run_jags(model_path, data_path, init_path, *, modules, monitored, warmup, draws, seconds):
    """`warmup` and `draws` are upper bounds for each chain. `init_path` may be None."""
    return collect_results(
        find_rscript("rjags"),
        BENCHMARK_DIRECTORY / "r" / "jags_traces.R",
        *[model_path, data_path, init_path or "", " ".join(modules), " ".join(monitored)],
        *map(str, [CHAIN_COUNT, warmup, draws, seconds]),
    )
