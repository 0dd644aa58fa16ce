"""Write a run's draws as one file for each scalar entry. The nutpie environment imports this."""

from pathlib import Path

import numpy as np

CHAIN_COUNT = 4


def save_traces(output_directory, draws, *, seconds, compile_seconds):
    """`draws` maps names to (chain, draw, ...) arrays. Entries are named as in JAGS, from 1."""
    results = {"seconds": seconds, "compile_seconds": compile_seconds}
    for name, values in draws.items():
        results["chain_count"] = len(values)
        for index in np.ndindex(values.shape[2:]):
            suffix = f"[{','.join(str(i + 1) for i in index)}]" if index else ""
            results[name + suffix] = values[:, :, *index]
    for name, values in results.items():
        np.asarray(values, dtype=float).tofile(Path(output_directory, name))
