"""Updates a family's hyperparameters with the clusters' parameters integrated out.

A draw of a rate or a probability can round to the boundary of its support, where the prior's
density has little information about the hyperparameters. The clusters' evidence has no such limit,
and mixes better. The parameters are redrawn immediately after the update, so the pair is one
blocked move.
"""

import contextlib
from collections.abc import Collection, Iterator

from numpy.random import Generator

from gibbskit.mixtures.clusters import Clusters
from gibbskit.mixtures.component import find_likelihood_hyperparameters
from gibbskit.mixtures.mixture import Mixture, list_mixtures
from gibbskit.variables.graph import Graph
from gibbskit.variables.variable import Variable


def find_collapsible_mixtures(graph: Graph, targets: Collection[Variable]) -> list[Mixture]:
    """The mixtures that `targets` enter through the prior of the clusters' parameters alone."""
    return [
        mixture
        for mixture in list_mixtures(graph)
        if mixture not in targets
        and find_likelihood_hyperparameters(mixture.family).isdisjoint(targets)
        and any(
            not field.unknowns.isdisjoint(targets)
            for part in mixture.family.parts().values()
            for field in part.variable_fields().values()
        )
    ]


@contextlib.contextmanager
def collapse_parameters(all_clusters: list[Clusters]) -> Iterator[None]:
    """Conditionals that are built in this context use the evidence of these clusters."""
    for clusters in all_clusters:
        clusters.is_collapsed[0] = True
    try:
        yield
    finally:
        for clusters in all_clusters:
            clusters.is_collapsed[0] = False


def refresh_statistics(clusters: Clusters) -> None:
    clusters.synchronize_statistics()


def redraw_parameters(clusters: Clusters, rng: Generator) -> None:
    clusters.redraw_parameters(rng)
