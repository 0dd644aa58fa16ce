"""Posterior predictive simulation, at the fitted data or at new data."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import Generator

from gibbskit.analysis.future_series import FutureSeries
from gibbskit.analysis.latents.entry_priors import is_hidden_chain
from gibbskit.analysis.latents.ownership import find_ownership
from gibbskit.analysis.new_data import NewData, read_new_data
from gibbskit.analysis.new_groups import has_unknown_scale
from gibbskit.analysis.prediction_graph import Draw, PredictionGraph
from gibbskit.analysis.predictive.mixing_measure import MixingMeasure
from gibbskit.analysis.predictive.scoring import Scorer
from gibbskit.analysis.traces import is_observed
from gibbskit.expressions.expression import Expression, list_nodes
from gibbskit.memory import require_memory
from gibbskit.mixtures.mixture import Mixture
from gibbskit.mixtures.rows import Rows
from gibbskit.threads import map_in_threads
from gibbskit.trace.posterior_draws import PosteriorDraws
from gibbskit.variables.graph import Graph
from gibbskit.variables.potential import find_reweighted_variables
from gibbskit.variables.variable import Variable

MAX_BLOCK_CELLS, MIN_BLOCK_DRAWS = 2**18, 32
MAX_COMPILED_BLOCK_CELLS = 2**22  # Compiled code allocates no temporary arrays.


def sample_predictive(fit: PosteriorDraws, variable: Any, data: Any, rng: Any) -> np.ndarray:
    """Row effects, and variables between new data and the target, are resampled too.

    Their posterior draws belong to the fitted rows.
    """
    target, rng = fit.graph.find(variable), np.random.default_rng(rng)
    return simulate_target(target, fit, read_new_data(fit.graph, target, data), rng)


@functools.singledispatch
def simulate_target(
    target: Expression, fit: PosteriorDraws, new_data: NewData, rng: Generator
) -> np.ndarray:
    shape = [
        new_data.lengths.get((target, k), n) for k, n in enumerate(target.layout.as_vector().shape)
    ]
    out = _allocate_draws(fit, target, math.prod(shape), target.number_type)
    if not out.size:
        return out.reshape(*fit.shape, *shape)
    rebuilt = PredictionGraph(target, new_data)
    result, draws = rebuilt.target, rebuilt.draws
    redrawn = {} if new_data.changed else _select_redrawn_entries(fit.graph, target)
    draws += [Draw(x, x) for x in list_nodes([target]) if isinstance(x, Variable) and x in redrawn]
    if result is target and isinstance(target, Variable):
        draws.append(Draw(target, target))
    _check_unweighted(fit.graph, [draw.original for draw in draws])
    if result.size != out.shape[1]:
        raise ValueError(
            f"With the new data, {target!r:.80} has shape {result.shape}, not {shape}."
        )
    mixture_rows = {
        draw.variable: _sample_mixture_rows(fit, draw, new_data, rng)
        for draw in draws
        if draw.original.name in fit.partitions
    }
    flat = fit.flat.reshape(len(out), fit.flat.shape[2])

    def fill_block(block: slice, rng: Generator) -> None:
        count, fitted = len(out[block]), dict(fit.graph.unflatten(flat[block]))
        values = fitted.copy()
        for variable, _, given, base in draws:
            if variable in mixture_rows:
                drawn = mixture_rows[variable][block]
            elif isinstance(variable, FutureSeries):
                drawn = variable.sample_steps(fitted, values, rng, count)
            else:
                drawn = variable.simulate(values, rng, (count, variable.size))
            if given is not None:
                drawn = np.where(np.isnan(given), drawn, given)
            if variable in redrawn and not redrawn[variable].all():
                drawn = np.where(redrawn[variable], drawn, values[variable.name])
            if base is not None:
                fitted_groups = slice(None), *map(slice, base.shape)
                drawn = np.array(drawn).reshape(count, *variable.shape)
                drawn[fitted_groups] = base.evaluate(values).reshape(-1, *base.shape)
                drawn = drawn.reshape(count, -1)
            values[variable.name] = drawn
        out[block] = result.evaluate(values)

    histories = [x.original for x in draws if isinstance(x.variable, FutureSeries)]
    max_node_size = max(node.size for node in list_nodes([result, *histories]))
    _fill_in_blocks(
        fill_block, len(out), max(MAX_BLOCK_CELLS // max_node_size, MIN_BLOCK_DRAWS), rng
    )
    return out.reshape(*fit.shape, *shape)


@simulate_target.register
def _simulate_mixture(
    mixture: Mixture, fit: PosteriorDraws, new_data: NewData, rng: Generator
) -> np.ndarray:
    return _replicate_mixture(fit, mixture, mixture.rows, rng)


def _check_unweighted(graph: Graph, drawn: list[Variable]) -> None:
    """Raise if a Potential changes the prior of a variable that is to be drawn from it."""
    reweighted = find_reweighted_variables(graph.variables)
    for variable in (x for x in drawn if x in reweighted):
        raise ValueError(
            f"The prediction needs new values of {variable.title}, but "
            f"{reweighted[variable].title} changes its prior, and is defined only for the fitted "
            "entries. Use truncate= or ordered= in its place, or add the new entries to the "
            "model with a missing outcome and sample again."
        )


def _select_redrawn_entries(graph: Graph, target: Expression) -> dict[Variable, np.ndarray]:
    """Masks of the latent entries that a replicate of the fitted rows of `target` resamples."""
    if not isinstance(target, Variable) or not is_observed(target):
        return {}
    owners, _, siblings = find_ownership(graph, target)
    nodes, is_replicated = list_nodes([target]), np.ones(target.row_count, bool)
    for sibling, entries in siblings:
        if sibling in set(nodes):  # The row keeps this covariate, so it keeps its parents too.
            is_replicated &= entries < 0
    for variable, rows in owners.items():
        if variable.has_partial_rows:  # Its observed entries inform its missing ones.
            entries = np.isin(
                np.arange(variable.size) // variable.event_size, variable.present_rows
            )
            is_replicated[rows[entries & (rows >= 0)]] = False
    reweighted = find_reweighted_variables(graph.variables)
    owners = {
        x: rows for x, rows in owners.items() if x not in reweighted and not is_hidden_chain(x)
    }
    complete = {x for x, rows in owners.items() if (rows[x.free] >= 0).all()}
    return {
        x: (rows >= 0) & is_replicated[rows]
        for x, rows in owners.items()
        # A coefficient with a fixed prior is no row effect, even if only one row informs it.
        if (x in complete and x.size > 1) or x.parents - complete or has_unknown_scale(x, nodes)
    }


def _sample_mixture_rows(
    fit: PosteriorDraws, draw: Draw, new_data: NewData, rng: Generator
) -> np.ndarray:
    """New scalar rows of a mixture, by draw."""
    mixture, size = fit.get_mixture(draw.original), draw.variable.size
    if not new_data.changed.isdisjoint(mixture.operands):
        raise ValueError(
            f"The clusters of {mixture.title} were fitted to Data that is now replaced."
        )
    rows = mixture.rows
    if draw.variable is not mixture:
        rows = rows.take([rows.missing.argmin()] * size)
    return _replicate_mixture(fit, mixture, rows, rng).reshape(-1, size).astype(float)


def _replicate_mixture(
    fit: PosteriorDraws, mixture: Mixture, template: Rows, rng: Generator
) -> np.ndarray:
    """New rows from each draw's random distribution, with the known values of `template`.

    A table's columns are concatenated, and labels are encoded as their indexes.
    """
    scorer = Scorer(MixingMeasure.from_mixture(fit, mixture), template)
    is_integer = all(part.support.integer for part in mixture.family.parts().values())
    cell_count = sum(part.y.size for part in template.parts)
    out = _allocate_draws(fit, mixture, cell_count, np.int64 if is_integer else float)

    def fill_block(draws: slice, rng: Generator) -> None:
        scorer.replicate_rows(template, draws.start, out[draws], rng)

    _fill_in_blocks(fill_block, len(out), max(MAX_COMPILED_BLOCK_CELLS // cell_count, 1), rng)
    row_shape = () if mixture.has_scalar_rows else (-1,)
    return out.reshape(*fit.shape, template.size, *row_shape)


def _allocate_draws(
    fit: PosteriorDraws, target: Expression, cell_count: int, dtype: type
) -> np.ndarray:
    """A row for each draw of each chain."""
    draws = fit.shape[0] * fit.shape[1]
    description = f"{draws:,} draws of {target!r:.80}"
    require_memory(8 * draws * cell_count, description, "Keep fewer draws with fit.isel.")
    return np.empty((draws, cell_count), dtype)


def _fill_in_blocks(
    fill: Callable[[slice, Generator], None], draws: int, step: int, rng: Generator
) -> None:
    """Call `fill` on all cores, with a stream for each block of `step` draws."""
    blocks = [slice(start, start + step) for start in range(0, draws, step)]
    streams = np.random.default_rng(rng.integers(2**32, size=4)).spawn(len(blocks))
    map_in_threads(lambda pair: fill(*pair), zip(blocks, streams, strict=True))
