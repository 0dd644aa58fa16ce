"""Run one sampler on one workload, in a separate single-threaded process."""

import functools
import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import attrs
import numpy as np

from .samplers import WARMUP, save_arrays
from .workloads import POSTERIORS

BENCHMARK_DIRECTORY = Path(__file__).resolve().parent
SINGLE_THREAD_ENVIRONMENT = {
    f"{library}_NUM_THREADS": "1" for library in ["NUMBA", "OMP", "OPENBLAS", "MKL"]
} | {"VECLIB_MAXIMUM_THREADS": "1"}


class PeerNotInstalledError(Exception):
    """The peer is not installed."""


@attrs.frozen
class Run:
    wall_seconds: float
    peak_bytes: float
    results: dict[str, np.ndarray] = attrs.field(factory=dict)


def launch_process(*command, **environment):
    process = subprocess.run(
        [sys.executable, "-I", BENCHMARK_DIRECTORY / "launch.py", *command],
        cwd=BENCHMARK_DIRECTORY.parents[1],
        env=os.environ | SINGLE_THREAD_ENVIRONMENT | environment,
        capture_output=True,
        text=True,
        check=False,
    )
    if process.returncode:
        raise RuntimeError(f"exit status {process.returncode}\n{process.stderr}")
    return Run(*map(float, process.stdout.split()))


def collect_results(*command, **environment):
    """Launch a command whose last argument is the directory for its results, and read them."""
    with TemporaryDirectory() as output_directory:
        run = launch_process(*command, output_directory, **environment)
        results = {path.name: np.fromfile(path) for path in Path(output_directory).iterdir()}
    return attrs.evolve(run, results=results)


def run_python(sampler, name, *, required_module="numpy", **environment):
    if not importlib.util.find_spec(required_module):
        raise PeerNotInstalledError
    module = f"{__package__}.samplers"
    return collect_results(sys.executable, "-m", module, sampler.__name__, name, **environment)


def find_rscript(package):
    """The path of an Rscript that has `package`."""
    rscript = os.environ.get("NIMBLE_RSCRIPT", "Rscript") if package == "nimble" else "Rscript"
    rscript = shutil.which(rscript)
    if not rscript:
        raise PeerNotInstalledError
    rscript = Path(rscript).absolute()
    probe = f"quit(status = !nzchar(system.file(package = '{package}')))"
    if subprocess.run([rscript, "-e", probe], capture_output=True, check=False).returncode:
        raise PeerNotInstalledError
    return rscript


@functools.cache  # NIMBLE compiles for half a minute, and one run serves three comparisons
def run_r(package, name, draws):
    rscript = find_rscript(package)
    # A conda environment keeps the compiler that NIMBLE calls beside its Rscript.
    path = os.pathsep.join([str(rscript.parent), *os.get_exec_path()])
    with TemporaryDirectory() as data_directory:
        save_arrays(data_directory, POSTERIORS[name].data())
        arguments = [package, name, str(WARMUP), str(draws), data_directory]
        return collect_results(rscript, BENCHMARK_DIRECTORY / "r" / "main.R", *arguments, PATH=path)
