"""Draws of a mixture's labels and rows from its prior."""

import numpy as np
from numpy.random import Generator

from gibbskit import densities
from gibbskit.compiler import Call
from gibbskit.compiler.call import MIN_OPERATIONS_TO_COMPILE
from gibbskit.expressions.codegen import Formula
from gibbskit.expressions.expression import Values
from gibbskit.family_formulas import FamilyFormulas
from gibbskit.mixtures.component import bind_component
from gibbskit.mixtures.component_methods import ComponentMethods
from gibbskit.mixtures.partitions import PartitionPrior
from gibbskit.mixtures.rows import Rows
from gibbskit.variables.graph import Graph


def _draw_clusters(
    component: ComponentMethods,
    process: Formula,
    values: np.ndarray,
    labels: np.ndarray,
    zero_statistics: np.ndarray,
    theta: np.ndarray,
    rng: Generator,
) -> None:
    """Assign the rows sequentially, then draw each cluster's parameters and rows."""
    prior, weights, cluster_count = process.evaluate_at(values, 0), np.empty(len(labels) + 1), 0
    for row in range(len(labels)):
        weights[cluster_count] = (
            prior.compute_new_cluster_weight(cluster_count, row + 1) if cluster_count else 1.0
        )
        labels[row] = k = densities.sample_categorical(rng, weights[: cluster_count + 1])
        weights[k] = 1 + (weights[k] if k < cluster_count else -prior.discount)
        cluster_count += k == cluster_count
    for k in range(cluster_count):
        component.draw_parameters(zero_statistics, theta, rng)
        for row in range(len(labels)):
            if labels[row] == k:
                component.sample_row(theta, row, rng)


def draw_from_prior(
    family: FamilyFormulas,
    process: PartitionPrior,
    rows: Rows,
    graph: Graph,
    values: Values,
    rng: Generator,
    draws: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Labels by draw and row, and new values for `rows` by draw, row and column.

    `values` holds `draws` draws of the hyperparameters in `graph`. A table's row holds its parts'
    columns concatenated, with categories as their codes.
    """
    flat = np.empty((draws, graph.length))
    for variable in graph.unknowns:
        flat[:, graph.positions[variable]] = values[variable.name].reshape(-1, variable.size)
    current_values, labels = flat[0].copy(), np.empty(rows.size, np.int64)
    component = bind_component(family, rows.take(np.arange(rows.size)), graph, current_values)
    scratch = np.zeros(component.stats_size), np.zeros(component.theta_size)
    should_compile = draws * rows.size >= MIN_OPERATIONS_TO_COMPILE
    draw = Call(
        _draw_clusters,
        component.methods,
        process.build_formula(graph),
        current_values,
        labels,
        *scratch,
        rng,
        compile=should_compile,
    )
    all_labels, all_rows = [], []
    for current_values[:] in flat:
        draw()
        all_labels.append(labels.copy())
        all_rows.append(np.column_stack([part.rows.y for part in component.parts]))
    return np.array(all_labels), np.array(all_rows)


def limit_spread(rows: np.ndarray, spread: float, rng: Generator) -> np.ndarray:
    """`rows`, with those more than `2 * spread` from the median redrawn near it."""
    centre = np.median(rows) if np.abs(np.median(rows)) < 1e100 else 0.0
    is_near = np.abs(rows - centre) <= 2 * spread
    return np.where(is_near, rows, centre + spread * rng.normal(size=rows.shape))
