"""Run one workload in each sampler, and format its row of the table."""

import os
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from ..comparisons import format_r_hat, format_speed, summarize_peer, summarize_run
from ..jags import format_r_dump, run_jags
from ..runs import PeerNotInstalledError, collect_results
from ..summaries import Agreement, Summary
from . import jags_models
from .models import WORKLOADS

SAMPLERS = ["gibbskit", "nutpie", "JAGS"]
COLUMNS = [
    *["Workload", "gibbskit ESS/s", "nutpie ESS/s", "JAGS ESS/s", "Ratio"],
    *["R-hat", "Compile s", "From nutpie", "From JAGS", "Slowest entry"],
]
NEEDS_DISCRETE_SAMPLING = {"uscrime"}  # 2¹⁵ models are too many to sum out
JAGS_WARMUP, JAGS_MAX_DRAWS = 1000, 10_000


def run_gibbskit(name, options):
    command = [sys.executable, "-m", f"{__package__}.gibbskit_run", name, str(options.timeout)]
    with TemporaryDirectory() as directory:
        environment = {} if options.keep_cache else {"GIBBSKIT_CACHE_DIR": directory}
        run = collect_results(*command, **environment)
    if options.keep_cache:
        run.results["compile_seconds"][:] = np.nan
    return run


def run_nutpie(name, options):
    python = shutil.which(os.environ.get("NUTPIE_PYTHON", ""))
    if not python:
        raise PeerNotInstalledError
    workload = WORKLOADS[name]
    with TemporaryDirectory() as directory:
        np.savez(data_path := Path(directory, "data.npz"), **workload.load_data())
        return collect_results(
            *[python, "-m", f"{__package__}.nutpie_run", name, data_path],
            *[" ".join(workload.list_unknowns()), str(options.peer_seconds)],
            # These flags shorten compiling: nutpie runs no C code, and the cache is not reused.
            PYTENSOR_FLAGS=f"cxx=,numba__cache=False,base_compiledir={directory}",
        )


def run_jags_program(name, options):
    data = WORKLOADS[name].load_data()
    program = jags_models.BUILDERS[name](**data)
    texts = {
        "model.bug": "\n".join(["model {", *program.statements, "}"]),
        "data.R": format_r_dump(data | program.data),
        "init.R": format_r_dump(program.init),
    }
    with TemporaryDirectory() as directory:
        for file_name, text in texts.items():
            Path(directory, file_name).write_text(text)
        return run_jags(
            *(Path(directory, file_name) for file_name in texts),
            modules=["glm"],
            monitored=WORKLOADS[name].list_unknowns(),
            warmup=JAGS_WARMUP,
            draws=JAGS_MAX_DRAWS,
            seconds=options.peer_seconds,
        )


def collect_summaries(name, options):
    """For each sampler, a Summary or a status."""
    enabled = options.only or SAMPLERS
    summaries = dict.fromkeys(SAMPLERS, "not run")
    if "gibbskit" in enabled:
        summaries["gibbskit"] = summarize_run(run_gibbskit, name, options)
    for peer, run in [("nutpie", run_nutpie), ("JAGS", run_jags_program)]:
        if peer == "nutpie" and name in NEEDS_DISCRETE_SAMPLING:
            summaries[peer] = "not applicable"
        else:
            summaries[peer] = summarize_peer(peer, run, name, options, is_enabled=peer in enabled)
    return summaries


def format_row(name, summaries):
    """The row's cells, and gibbskit's ratio to the faster converged peer, or None if not valid."""
    cells = dict.fromkeys(COLUMNS, "") | {"Workload": name}
    cells |= {f"{sampler} ESS/s": format_speed(result) for sampler, result in summaries.items()}
    finished = {k: result for k, result in summaries.items() if isinstance(result, Summary)}
    for column, format_cell in [
        ("R-hat", format_r_hat),
        ("Compile s", lambda summary: f"{summary.compile_seconds:.1f}".replace("nan", "cached")),
    ]:
        cells[column] = " / ".join(
            format_cell(finished[k]) if k in finished else "-" for k in SAMPLERS
        )
    ratio = None
    if candidate := finished.pop("gibbskit", None):
        cells["Slowest entry"] = candidate.entries.ess.idxmin()
        agreements = {
            k: Agreement.from_entries(candidate.entries, v.entries) for k, v in finished.items()
        }
        cells |= {f"From {peer}": str(agreement) for peer, agreement in agreements.items()}
        valid_peers = [peer for peer, summary in finished.items() if summary.is_converged]
        if not candidate.is_converged:
            cells["Ratio"] = "**not converged**"
        elif not all(agreements[peer].is_acceptable for peer in valid_peers):
            cells["Ratio"] = "**disagrees**"
        elif valid_peers:
            ratio = candidate.speed / max(finished[peer].speed for peer in valid_peers)
            cells["Ratio"] = f"{ratio:.3g}"
        else:
            cells["Ratio"] = "no converged peer"
    return list(cells.values()), ratio


def benchmark_workload(name, options):
    return format_row(name, collect_summaries(name, options))
