"""Run one variant in gibbskit and JAGS, and format its row of the table."""

import sys

import attrs

from ..comparisons import format_r_hat, format_speed, summarize_peer, summarize_run
from ..jags import run_jags
from ..runs import collect_results
from ..summaries import Agreement, Summary
from . import examples
from .examples import VARIANTS, read_script
from .sources import normalize_name

COLUMNS = [
    *["Example", "Result", "R-hat", "From stored", "From JAGS run"],
    *["ESS/s", "JAGS ESS/s", "JAGS R-hat", "Ratio", "Notes"],
]


def run_gibbskit(name, options):
    return collect_results(sys.executable, "-m", examples.__name__, name, str(options.timeout))


def run_script(name, options):
    script = read_script(name)
    run = run_jags(
        script.model_path,
        script.data_path,
        script.init_path,
        modules=script.modules,
        monitored=script.monitored,
        warmup=script.warmup,
        draws=script.draws,
        seconds=max(options.peer_seconds, VARIANTS[name].min_peer_seconds),
    )
    return attrs.evolve(run, results={normalize_name(k): v for k, v in run.results.items()})


def select_monitored(summary, script):
    monitored, index = list(map(normalize_name, script.monitored)), summary.entries.index
    is_monitored = index.isin(monitored) | index.str.replace(r"\[.*", "", regex=True).isin(
        monitored
    )
    return attrs.evolve(summary, entries=summary.entries[is_monitored])


def benchmark_variant(name, options):
    """The cells of the variant's row, and whether it passed."""
    variant, script = VARIANTS[name], read_script(name)
    problem = variant.stored_result_problem
    cells = dict.fromkeys(COLUMNS, "") | {"Example": name, "Result": "**failed**"}
    notes = [f"{key}={value}" for key, value in variant.settings.items()]
    notes += [f"the JAGS run is the reference: {problem}"] if problem else []
    candidate = summarize_run(run_gibbskit, name, options)
    peer = summarize_peer("JAGS", run_script, name, options, is_enabled=problem or not options.only)
    cells["JAGS ESS/s"] = format_speed(peer)
    has_passed = False
    if isinstance(candidate, Summary):
        monitored = select_monitored(candidate, script)
        cells |= {"R-hat": format_r_hat(candidate), "ESS/s": format_speed(monitored)}
        if script.results_path.exists():
            agreement = Agreement.from_entries(monitored.entries, script.load_stored_results())
            cells["From stored"], has_passed = (
                str(agreement),
                agreement.is_acceptable and not problem,
            )
        if isinstance(peer, Summary):
            agreement = Agreement.from_entries(monitored.entries, peer.entries)
            cells["From JAGS run"], cells["JAGS R-hat"] = str(agreement), format_r_hat(peer)
            cells["Ratio"] = f"{monitored.speed / peer.speed:.3g}"
            if problem:
                has_passed = agreement.is_acceptable and peer.is_converged
        if not candidate.is_converged:
            has_passed = False
            notes.append(f"largest R-hat at {candidate.entries.r_hat.idxmax()}")
    cells["Notes"] = "; ".join(notes)
    if has_passed:
        cells["Result"] = "passed"
    return list(cells.values()), has_passed
