"""`python -m tests.benchmarks.composed.nutpie_run NAME DATA UNKNOWNS SECONDS OUTPUT`

Runs in the nutpie environment, at nutpie's default settings. If four chains would take more than
SECONDS, it runs two.
"""

import os
import sys

import numpy as np
import nutpie
import pymc as pm

from ..traces import CHAIN_COUNT, save_traces
from .pymc_models import BUILDERS


def get_cpu_seconds():
    return sum(os.times()[:4])  # includes child processes, such as a C compiler


def sample_chains(compiled, chain_count, seed):
    start = get_cpu_seconds()
    trace = nutpie.sample(
        compiled, chains=chain_count, cores=1, seed=seed, save_warmup=False, progress_bar=False
    )
    return trace.posterior, get_cpu_seconds() - start


def main(name, data_path, unknowns, max_seconds, output_directory):
    with pm.Model() as model:
        BUILDERS[name](**np.load(data_path))
    names = [unknown for unknown in unknowns.split() if unknown in model.named_vars]
    start = get_cpu_seconds()
    compiled = nutpie.compile_pymc_model(model)
    compile_seconds = get_cpu_seconds() - start
    pilot = sample_chains(compiled, 1, seed=1)
    if CHAIN_COUNT * pilot[1] > float(max_seconds):
        runs = [pilot, sample_chains(compiled, 1, seed=2)]
    else:
        runs = [sample_chains(compiled, CHAIN_COUNT, seed=2)]
    draws = {name: np.concatenate([posterior[name] for posterior, _ in runs]) for name in names}
    seconds = sum(seconds for _, seconds in runs)
    save_traces(output_directory, draws, seconds=seconds, compile_seconds=compile_seconds)


if __name__ == "__main__":
    main(*sys.argv[1:])
