"""The convergence check that follows every run."""

import inspect
import os
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from gibbskit.analysis.extrapolation_check import describe_inexact_density
from gibbskit.analysis.traces import Trace, build_partition_traces, build_value_trace
from gibbskit.mixtures.mixture import list_mixtures
from gibbskit.numerics import ranks
from gibbskit.numerics.convergence_statistics import compute_r_hat_and_ess
from gibbskit.numerics.subsampling import select_spaced_slice
from gibbskit.trace.posterior_draws import PosteriorDraws

# Four chains with 100 effective draws in all have an R-hat near 1.04 by chance alone.
MAX_R_HAT, MIN_ESS = 1.05, 100
MAX_CHECKED_ENTRIES, MAX_REPORTED_FAILURES = 8, 3


class ConvergenceWarning(UserWarning):
    """The chains disagree or hold too few effective draws, so the results may be wrong."""


def warn_if_unconverged(fit: PosteriorDraws) -> None:
    """Issue a `ConvergenceWarning` that names the worst quantities, and any inexact density."""
    for message in filter(None, [describe_convergence_problem(fit), describe_inexact_density(fit)]):
        warnings.warn(message, ConvergenceWarning, stacklevel=_find_caller_stacklevel())


def describe_convergence_problem(fit: PosteriorDraws) -> str:
    """The warning message for an unconverged run, with a remedy, or the empty string."""
    if not fit.shape[1] or not (fit.graph.width or fit.partitions):
        return ""
    if fit.shape[1] < ranks.MIN_DRAWS:
        return f"{fit.shape[1]} draws per chain are too few to assess convergence. Raise draws."
    return " ".join(filter(None, [_describe_mixing(fit), _describe_divergences(fit)]))


def _describe_divergences(fit: PosteriorDraws) -> str:
    if fit.diverging is None or not fit.diverging.any():
        return ""
    return (
        f"NUTS diverged in {fit.diverging.sum():,} of {fit.diverging.size:,} draws, so it may have "
        "missed a narrow region of the posterior. fit.diverging marks them. Raise warmup, or use "
        "priors that exclude extreme scales."
    )


def _describe_mixing(fit: PosteriorDraws) -> str:
    failures = sorted(
        filter(None, (_check_convergence(*item) for item in _iterate_traces(fit))), reverse=True
    )
    if not failures:
        return ""
    details = "; ".join(
        f"{name} {reason}" for _, _, name, reason in failures[:MAX_REPORTED_FAILURES]
    )
    if len(failures) > MAX_REPORTED_FAILURES:
        details += f"; and {len(failures) - MAX_REPORTED_FAILURES} more"
    if failures[0][0]:
        heading = "The chains disagree" if fit.shape[0] > 1 else "The chain is not stationary"
        return (
            f"{heading}: {details}. Do not rely on these results. Look at "
            f"gibbskit.plot.trace(fit, {failures[0][2]!r}). If chains wander, raise warmup and "
            "thin. If they stay apart, they are held in different modes: try other kernels or "
            "init, or priors that tell the modes apart."
        )
    return (
        f"Too few effective draws: {details}. At least {MIN_ESS} are needed: raise draws or thin. "
        "fit.summary() gives each quantity's Monte Carlo error."
    )


def _iterate_traces(fit: PosteriorDraws) -> Iterator[tuple[Trace, bool]]:
    """A sample of each quantity's draws and entries, and whether it is continuous."""
    draws = select_spaced_slice(fit.shape[1])
    for mixture in list_mixtures(fit.graph):
        yield from ((trace, False) for trace in build_partition_traces(fit, mixture, draws))
    for variable in fit.graph.unknowns:
        name, values, _, free = build_value_trace(fit, variable)
        values = values[:, draws]
        entries = _select_entries_to_check(values)
        trace = Trace(name, values[..., entries], variable, free[entries])
        yield trace, not variable.support.integer and not variable.support.is_vector


@np.errstate(all="ignore")
def _select_entries_to_check(values: np.ndarray) -> np.ndarray:
    """Evenly spaced entry indexes, plus those with the largest between-chain variance ratio."""
    entries = np.arange(values.shape[2])
    if len(entries) <= MAX_CHECKED_ENTRIES:
        return entries
    subsample = values[:, select_spaced_slice(values.shape[1], 20)]
    halves = np.concatenate(np.split(subsample[:, len(subsample[0]) % 2 :], 2, axis=1))
    variance_ratios = np.nan_to_num(halves.mean(axis=1).var(axis=0) / halves.var(axis=(0, 1)))
    count = MAX_CHECKED_ENTRIES // 2
    return np.union1d(
        entries[select_spaced_slice(len(entries), count)],
        np.argpartition(variance_ratios, -count)[-count:],
    )


def _check_convergence(trace: Trace, is_continuous: bool) -> tuple[bool, float, str, str] | None:
    """(chains disagree, severity, name, reason) for the worst failing entry, or None."""
    draws = np.moveaxis(trace.values, 2, 0)
    if draws.shape[2] < ranks.MIN_DRAWS:
        return None
    if is_continuous and (is_constant := ranks.is_constant(draws)).any():
        return True, np.inf, trace.format_name(int(is_constant.argmax())), "is constant"
    r_hat, ess = compute_r_hat_and_ess(ranks.split_chains(draws))
    # If labels are stored for few draws, their ESS underestimates the ESS of the run.
    has_few_draws = trace.name.endswith("_partition_distance") and draws[0].size < 10 * MIN_ESS
    if (r_hat > (1.3 if has_few_draws else MAX_R_HAT)).any():
        worst = int(np.nanargmax(r_hat))
        return True, r_hat[worst], trace.format_name(worst), f"has R-hat {r_hat[worst]:.2f}"
    if (ess < MIN_ESS).any() and not has_few_draws:
        worst = int(np.nanargmin(ess))
        return False, -ess[worst], trace.format_name(worst), f"has an ESS of {int(ess[worst])}"
    return None


def _find_caller_stacklevel() -> int:
    """The `stacklevel` of the first frame outside this package."""
    package, frame, depth = str(Path(__file__).parents[1]) + os.sep, inspect.currentframe(), 0
    while frame is not None and frame.f_code.co_filename.startswith(package):
        frame, depth = frame.f_back, depth + 1
    return depth
