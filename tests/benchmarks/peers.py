"""Time gibbskit against the installed peers, on the same models and data, and print a table.

Ratio is the speedup over the baseline in the row above. ESS is the bulk ESS of the
slowest quantity; its CPU seconds include warm-up but not compiling. Peak memory covers the whole
process, compilers included. An incorrect result fails its target at any speed.

The peers:
    apt-get install jags r-cran-rjags r-cran-bayesm
    pip install scikit-learn
    micromamba create -p DIR -c conda-forge r-nimble; export NIMBLE_RSCRIPT=DIR/bin/Rscript
"""

import argparse
import math
import sys
from functools import cache, partial
from tempfile import TemporaryDirectory

import attrs
import numpy as np
from arviz_stats.base import array_stats
from scipy.stats.contingency import crosstab

from . import samplers
from .runs import PeerNotInstalledError, launch_process, run_python, run_r
from .workloads import CLUSTERINGS, POSTERIORS

COLUMNS = ["Workload", "Sampler", "Speed", "Ratio", "Goal", "Result", "Answer", "Peak MB"]
MAX_STANDARD_ERRORS = 4  # tolerance between a posterior mean and its reference
LOG_DENSITY_TOLERANCE = 0.01  # nats per row by which a held-out score may be below the baseline's

# As many sweeps as the first answer takes: two groups, four chains, 2,000 sweeps each.
run_nimble = partial(run_r, "nimble", draws=16_000 - samplers.WARMUP)


@attrs.frozen
class Score:
    speed: float  # higher is better
    text: str
    peak_bytes: float
    answer: str = ""
    is_correct: bool = True
    # The baseline's estimates, which gibbskit's must match where no reference is known.
    means: dict[str, tuple[float, float]] = attrs.field(factory=dict)
    log_density: float = -math.inf

    def is_as_accurate_as(self, baseline):
        return (
            self.is_correct
            and all(
                agrees_with_reference(self.means[key], mean) for key, mean in baseline.means.items()
            )
            and self.log_density >= baseline.log_density - LOG_DENSITY_TOLERANCE
        )


def agrees_with_reference(estimate, reference):
    tolerance = MAX_STANDARD_ERRORS * math.hypot(estimate[1], reference[1])
    return abs(estimate[0] - reference[0]) <= tolerance


def compute_adjusted_rand_index(first, second):
    """Hubert and Arabie (1985); written out because scikit-learn may be absent."""
    table = crosstab(first, second).count.astype(float)
    joint_pairs, rows, columns, total = (
        np.sum(n * (n - 1)) for n in [table, table.sum(1), table.sum(0), table.sum()]
    )
    expected = rows * columns / total
    return (joint_pairs - expected) / ((rows + columns) / 2 - expected)


def score_posterior(name, sampler):
    run = sampler(name)
    effective_sizes, means, answers, is_correct = [], {}, [], True
    for quantity, reference in POSTERIORS[name].references.items():
        trace = run.results[quantity][np.newaxis]
        if not np.ptp(trace) > 0:  # the estimator gives a constant trace the maximum ESS
            raise RuntimeError(f"the trace of {quantity} is constant or not a number")
        effective_sizes.append(float(array_stats.ess(trace, method="bulk")))
        mean = trace.mean(), float(array_stats.mcse(trace, method="mean"))
        answers.append(f"{quantity} {mean[0]:.5f} ± {mean[1]:.5f}")
        if reference:
            is_correct &= agrees_with_reference(mean, reference)
            answers[-1] += f" (reference {reference[0]})"
        else:
            means[quantity] = mean
    speed = min(effective_sizes) / run.results["seconds"].item()
    answer = f"{', '.join(answers)}; {trace.size:,} draws"
    return Score(speed, f"{speed:,.0f} ESS/s", run.peak_bytes, answer, is_correct, means)


def score_clustering(name, sampler, timer_name):
    run = sampler(name)
    _, true_labels, _ = CLUSTERINGS[name].data()
    rand_index = compute_adjusted_rand_index(true_labels, run.results["labels"])
    log_density = run.results["log_density"].mean()
    seconds = run.results[timer_name].item()
    answer = f"ARI {rand_index:.3f}, held-out log density {log_density:.4f}"
    is_recovered = rand_index >= CLUSTERINGS[name].min_rand_index
    text = f"{seconds:.3g} CPU s"
    return Score(1 / seconds, text, run.peak_bytes, answer, is_recovered, log_density=log_density)


def score_latency(run):
    return Score(1 / run.wall_seconds, f"{run.wall_seconds:.3g} s", run.peak_bytes)


def score_first_answer(cache_directory, reference=0.6195, tolerance=0.005):
    run = run_python(
        samplers.run_gibbskit_first_answer, "traffic", GIBBSKIT_CACHE_DIR=cache_directory
    )
    probability = run.results["probability"].item()
    answer = f"P(limit < free) {probability:.4f} (reference {reference})"
    is_correct = abs(probability - reference) <= tolerance
    return attrs.evolve(score_latency(run), answer=answer, is_correct=is_correct)


def score_import(module):
    runs = [launch_process(sys.executable, "-c", f"import {module}") for _ in range(5)]
    return score_latency(min(runs, key=lambda run: run.wall_seconds))


def try_score(score, *args):
    """Return the score, or the status "absent" or "failed"."""
    try:
        return score(*args)
    except PeerNotInstalledError:
        return "absent"
    except Exception as error:  # the other samplers must still run
        print(f"{type(error).__name__}: {error}", file=sys.stderr)
        return "failed"


def format_row(label, sampler, score, ratio="", target_speedup="", result=""):
    if isinstance(score, str):
        return [label, sampler, score, "", target_speedup, "", "", ""]
    answer = score.answer if score.is_correct else f"**off target:** {score.answer}"
    memory = f"{score.peak_bytes / 1e6:,.0f}"
    return [label, sampler, score.text, ratio, target_speedup, result, answer, memory]


def compare_scores(label, peer, baseline, candidate, target_speedup):
    ratio = result = ""
    if isinstance(baseline, Score) and isinstance(candidate, Score):
        speedup = candidate.speed / baseline.speed
        ratio = f"{speedup:.3g}"
        result = "met" if speedup >= target_speedup else "missed"
        if not candidate.is_as_accurate_as(baseline):
            result = "missed (answer)"
    yield format_row(label, peer, baseline)
    yield format_row(label, "gibbskit", candidate, ratio, f"{target_speedup:.3g}", result)


def benchmark_posterior(name, *peers):
    candidate = try_score(
        score_posterior, name, partial(run_python, samplers.run_gibbskit_posterior)
    )
    for peer, sampler, target_speedup in peers:
        yield from compare_scores(
            name, peer, try_score(score_posterior, name, sampler), candidate, target_speedup
        )


def benchmark_clustering(name):
    peer = cache(partial(run_python, samplers.run_scikit_learn, required_module="sklearn"))
    candidate = cache(partial(run_python, samplers.run_gibbskit_clustering))
    for label, timer_name, target_speedup in [
        (name, "seconds", 10),
        (f"{name}, a sweep", "sweep_seconds", 25),
    ]:
        scores = [
            try_score(score_clustering, name, sampler, timer_name) for sampler in [peer, candidate]
        ]
        yield from compare_scores(label, "scikit-learn", *scores, target_speedup)


def benchmark_first_answer(name):
    # NIMBLE omits the second group and the predictive, so the comparison favours it.
    baseline = try_score(lambda: score_latency(run_nimble("traffic")))
    with TemporaryDirectory() as directory:
        for state, target_speedup in [("empty", 4), ("warm", 12)]:
            candidate = try_score(score_first_answer, directory)
            yield from compare_scores(
                f"{name}, {state} cache", "NIMBLE", baseline, candidate, target_speedup
            )


def benchmark_import(name):
    scores = [try_score(score_import, module) for module in ["numpy", "gibbskit"]]
    yield from compare_scores(name, "numpy", *scores, 1 / 3)


# Each workload's rows come from a function of its name and of any (peer, sampler, goal) given.
WORKLOADS = {
    "traffic": [
        benchmark_posterior,
        ("NIMBLE", run_nimble, 40),
        ("NumPy urn", partial(run_python, samplers.run_numpy_urn), 30),
    ],
    "galaxies": [benchmark_posterior, ("bayesm", partial(run_r, "bayesm", draws=20_000), 12)],
    "normal": [benchmark_posterior, ("JAGS", partial(run_r, "rjags", draws=3_000_000), 3)],
    "pumps": [benchmark_posterior, ("JAGS", partial(run_r, "rjags", draws=200_000), 8)],
    "random-effects": [benchmark_posterior, ("JAGS", partial(run_r, "rjags", draws=3000), 10)],
    "large-scalar": [benchmark_clustering],
    "large-vector": [benchmark_clustering],
    "first-answer": [benchmark_first_answer],
    "import": [benchmark_import],
}


def print_row(cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(
        prog=f"python -m {__spec__.name}",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    choices = ", ".join(WORKLOADS)
    parser.add_argument("workload", nargs="*", help=f"any of {choices} (default: all)")
    names = parser.parse_args().workload or list(WORKLOADS)
    if unknown_names := [name for name in names if name not in WORKLOADS]:
        parser.error(f"unknown workload {unknown_names[0]!r}: choose from {choices}")
    print_row(COLUMNS)
    print_row(["---"] * len(COLUMNS))
    for name in names:
        benchmark, *peers = WORKLOADS[name]
        for cells in benchmark(name, *peers):
            print_row(cells)


if __name__ == "__main__":
    main()
