"""The command line and the process pool of the benchmarks that compare whole posteriors."""

import argparse
import multiprocessing
import os
import signal
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from time import process_time

import gibbskit as gk

from .peers import print_row, try_score
from .runs import SINGLE_THREAD_ENVIRONMENT
from .samplers import time_call
from .summaries import Summary
from .traces import save_traces


def build_parser(package, description, choices, peer_seconds):
    parser = argparse.ArgumentParser(
        prog=f"python -m {package}",
        description=description,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )

    def validate_name(name):
        if name not in choices:
            parser.error(f"unknown name {name!r}: choose from {', '.join(choices)}")
        return name

    add = parser.add_argument
    add("names", nargs="*", type=validate_name, help=f"any of {', '.join(choices)} (default: all)")
    add("--jobs", type=int, default=2, help="concurrent single-threaded processes (%(default)s)")
    add("--timeout", type=float, default=180, help="CPU seconds for gibbskit (%(default)s)")
    add(
        "--peer-seconds",
        type=float,
        default=peer_seconds,
        help="CPU seconds to which a slow peer's run length is scaled (%(default)s)",
    )
    add(
        "--peer-results",
        type=Path,
        metavar="DIR",
        help="read the peers' results from DIR where present, and write new ones to it",
    )
    return parser


def summarize_run(run, name, options):
    """The Summary of `run(name, options)`, or the status "not installed" or "failed"."""
    result = try_score(lambda: Summary.from_run(run(name, options)))
    return "not installed" if result == "absent" else result


def summarize_peer(peer, run, name, options, *, is_enabled=True):
    path = options.peer_results and options.peer_results / f"{name}.{peer}.json"
    if path and path.exists():
        return Summary.load(path)
    result = summarize_run(run, name, options) if is_enabled else "not run"
    if path and isinstance(result, Summary):
        result.save(path)
    return result


def map_in_processes(function, names, job_count):
    """Each worker waits for its sampler, so at most `job_count` processes are active."""
    os.environ.update(SINGLE_THREAD_ENVIRONMENT)
    with ProcessPoolExecutor(job_count, multiprocessing.get_context("spawn")) as executor:
        yield from executor.map(function, names)


def print_header(columns):
    print_row(columns)
    print_row(["---"] * len(columns))


def format_speed(summary):
    if not isinstance(summary, Summary):
        return summary
    return f"{summary.speed:,.0f}" if summary.speed >= 100 else f"{summary.speed:.3g}"


def format_r_hat(summary):
    return f"{summary.r_hat:.3f}" if summary.is_converged else f"**{summary.r_hat:.3f}**"


def time_gibbskit(model, names, output_directory, timeout, **settings):
    """Compile with a short run, then time a full one and save the draws of `names`."""

    def exit_on_timeout(*_):
        print(f"gibbskit exceeded the timeout of {timeout:g} CPU seconds", file=sys.stderr)
        os._exit(1)  # an exception would wait for the chains' threads

    warnings.simplefilter("ignore", gk.ConvergenceWarning)  # the table reports R-hat
    signal.signal(signal.SIGPROF, exit_on_timeout)
    signal.setitimer(signal.ITIMER_PROF, timeout)
    start = process_time()
    model.sample(8, warmup=2, chains=1, init=settings.get("init"), rng=1, progress=False)
    compile_seconds = process_time() - start
    fit, seconds = time_call(model.sample, rng=1, progress=False, **settings)
    signal.setitimer(signal.ITIMER_PROF, 0)
    draws = {name: fit[name] for name in names}
    save_traces(output_directory, draws, seconds=seconds, compile_seconds=compile_seconds)
