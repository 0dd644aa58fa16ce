"""A table of each quantity's estimate, with its convergence diagnostics."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from gibbskit.analysis.traces import (
    Trace,
    build_partition_traces,
    build_value_trace,
    list_reported_nodes,
)
from gibbskit.data.arrays import read_numbers
from gibbskit.data.validation import check_support
from gibbskit.expressions.expression import Expression
from gibbskit.expressions.label_types import describe_binary_levels, describe_levels
from gibbskit.numerics import ranks
from gibbskit.numerics.convergence_statistics import compute_ess, compute_r_hat_and_ess
from gibbskit.support import OPEN_UNIT
from gibbskit.threads import map_in_threads
from gibbskit.trace.posterior_draws import PosteriorDraws

COLUMNS = ["mean", "sd", "lower", "upper", "mcse", "ess_bulk", "ess_tail", "r_hat"]
MAX_BLOCK_CELLS = 2**18


def summary(fit: PosteriorDraws, variables: Sequence[Any], level: float) -> pd.DataFrame:
    """A row for each entry.

    `attrs["missing"]` counts each observed variable's missing values, and `attrs["levels"]` says
    which label is 1 in each outcome that has two.
    """
    check_support(read_numbers(level, "level"), OPEN_UNIT, "level")
    keys = [key for item in variables for key in (item if isinstance(item, list) else [item])]
    nodes = [fit.graph.find(key) for key in keys] or list_reported_nodes(fit)
    missing = {v.name: count for v in fit.graph.variables if (count := v.missing_cell_count)}
    row_names, blocks, notes = list[str](), [np.empty((0, len(COLUMNS)))], []
    for node in nodes:
        missing_notes = [f"{missing[node.name]} missing"] if node.name in missing else []
        node_notes = (
            ["imputed", *missing_notes] if missing_notes and node.unknowns else missing_notes
        )
        if node.is_variable and node.unknowns and node.categories is not None:
            node_notes.append(describe_levels(node))
        for trace in _list_traces(fit, node):
            row_names += trace.format_names()
            for block, skip_reasons in map_in_threads(
                partial(_summarize_block, level=level), _split_entries(trace.values)
            ):
                blocks.append(block)
                notes += [
                    ", ".join(filter(None, [*node_notes, skip_reason]))
                    for skip_reason in skip_reasons
                ]
    table = pd.DataFrame(np.concatenate(blocks), row_names, COLUMNS).assign(note=notes)
    table.attrs.update(missing=missing, levels=describe_binary_levels(fit.graph.variables))
    return table


def _list_traces(fit: PosteriorDraws, node: Expression) -> list[Trace]:
    if node.name not in fit.partitions:
        return [build_value_trace(fit, node)]
    traces = build_partition_traces(fit, fit.get_mixture(node))
    return [*traces, build_value_trace(fit, node)] if node.unknowns else traces


def _split_entries(values: np.ndarray) -> list[np.ndarray]:
    """Split `values` along the entry axis into blocks that fit in the CPU cache."""
    step = max(MAX_BLOCK_CELLS // values[..., 0].size, 1)
    return [values[..., start : start + step] for start in range(0, values.shape[2], step)]


def _summarize_block(values: np.ndarray, level: float) -> tuple[np.ndarray, np.ndarray]:
    draws = np.ascontiguousarray(np.moveaxis(values, 2, 0), float)
    skip_reasons = _find_skip_reasons(draws)
    return _compute_statistics(draws, level, skip_reasons == ""), skip_reasons


def _find_skip_reasons(draws: np.ndarray) -> np.ndarray:
    """Why an entry has no diagnostics, or the empty string."""
    reasons = {
        "not finite": ~np.isfinite(draws).all(axis=(1, 2)),
        "too few draws": np.full(len(draws), draws.shape[2] < ranks.MIN_DRAWS),
        "constant": ranks.is_constant(draws),
    }
    return np.select(list(reasons.values()), list(reasons), "")


@np.errstate(all="ignore")
def _compute_statistics(draws: np.ndarray, level: float, has_diagnostics: np.ndarray) -> np.ndarray:
    pooled = np.sort(draws.reshape(len(draws), -1))
    offsets = pooled - np.nan_to_num(pooled[:, [pooled.shape[1] // 2]], posinf=0, neginf=0)
    sd = offsets.std(axis=1, ddof=1) if pooled.shape[1] > 1 else np.full(len(draws), np.nan)
    lower, upper, *tail_quantiles = np.quantile(
        pooled, [0.5 - level / 2, 0.5 + level / 2, 0.05, 0.95], 1
    )
    diagnostics = np.full((4, len(draws)), np.nan)
    if has_diagnostics.any():
        diagnostics[:, has_diagnostics] = _compute_diagnostics(
            draws[has_diagnostics],
            sd[has_diagnostics],
            np.array(tail_quantiles)[:, has_diagnostics],
        )
    return np.column_stack([pooled.mean(axis=1), sd, lower, upper, *diagnostics])


def _compute_diagnostics(
    draws: np.ndarray, sd: np.ndarray, tail_quantiles: np.ndarray
) -> list[np.ndarray]:
    halves = ranks.split_chains(draws)
    r_hat, ess_bulk = compute_r_hat_and_ess(halves)
    # Standardised, so that squares neither overflow nor underflow.
    mcse = sd / np.sqrt(compute_ess((halves - halves[:, :1, :1]) / sd[:, None, None]))
    ess_tail = np.fmin(
        *(compute_ess(1.0 * (halves <= limit[:, None, None])) for limit in tail_quantiles)
    )
    return [mcse, ess_bulk, ess_tail, r_hat]
