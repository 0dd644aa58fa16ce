"""Stored draws in a form that compiled code can load one at a time."""

from typing import Any, Self

import attrs
import numpy as np

from gibbskit.compiler import PassedByReference
from gibbskit.expressions.codegen import Formula
from gibbskit.mixtures.component import Component, bind_component
from gibbskit.mixtures.mixture import Mixture
from gibbskit.mixtures.partitions import PartitionPrior
from gibbskit.mixtures.rows import Rows
from gibbskit.numerics.linalg import copy_vector
from gibbskit.trace.draws import PartitionDraws
from gibbskit.trace.posterior_draws import PosteriorDraws
from gibbskit.variables.graph import Graph


@attrs.frozen(eq=False)
class States(PassedByReference):
    """Formulas read `values`, and `flat` has its free entries for each draw."""

    flat: np.ndarray
    values: np.ndarray

    def restore_draw(self, draw: int) -> None:
        copy_vector(self.flat[draw], self.values)


def build_states(graph: Graph, flat: np.ndarray, has_variables: bool = True) -> States:
    """Draws are numbered across chains. Unless `has_variables`, all use the first one's values."""
    values, stored_values = (
        graph.flatten(graph.unflatten(flat[0, 0])),
        flat if has_variables else flat[..., :0],
    )
    draw_count = flat.shape[0] * flat.shape[1]
    return States(
        np.ascontiguousarray(stored_values).reshape(draw_count, stored_values.shape[2]), values
    )


def get_labelled_draws(stored: PartitionDraws) -> np.ndarray:
    """The indexes of the draws that have labels. Raises `ValueError` if there are none."""
    if not len(stored.labelled_draws):
        raise ValueError(
            "None of these draws has its rows' labels: a large run keeps them only for evenly "
            "spaced draws. Select more draws."
        )
    return stored.labelled_draws


@attrs.frozen(eq=False)
class Replay(States):
    """Selected draws of a mixture."""

    process: Formula
    table: np.ndarray
    positions: np.ndarray
    """For each selected draw, its row of `flat`."""
    starts: np.ndarray
    counts: np.ndarray
    row_count: int

    @classmethod
    def from_draws(
        cls, fit: PosteriorDraws, mixture: Mixture, chains: np.ndarray, draws: np.ndarray
    ) -> Self:
        """A draw for each pair of `chains` and `draws`."""
        stored, states = fit.partitions[mixture.name], build_states(fit.graph, fit.flat)
        return cls(
            flat=states.flat,
            values=states.values,
            process=mixture.process.build_formula(fit.graph),
            table=stored.table,
            positions=np.ravel_multi_index((chains, draws), fit.shape),
            starts=stored.starts[chains, draws],
            counts=stored.counts[chains, draws].astype(np.int64),
            row_count=mixture.size - mixture.missing_row_count,
        )

    @classmethod
    def from_each_chain(cls, fit: PosteriorDraws, mixture: Mixture, draws: Any) -> Self:
        """The same `draws` from one chain after another."""
        chains, draws = np.arange(fit.shape[0]), np.arange(fit.shape[1])[draws]
        return cls.from_draws(
            fit, mixture, np.repeat(chains, len(draws)), np.tile(draws, len(chains))
        )

    @classmethod
    def from_labelled(cls, fit: PosteriorDraws, mixture: Mixture) -> Self:
        return cls.from_each_chain(fit, mixture, get_labelled_draws(fit.partitions[mixture.name]))

    def bind(self, fit: PosteriorDraws, mixture: Mixture, rows: Rows | None = None) -> Component:
        """The family at the last `load_draw`, bound to `rows` or else to one example row."""
        rows = (
            mixture.representative_rows.take([mixture.representative_rows.missing.argmin()])
            if rows is None
            else rows
        )
        return bind_component(mixture.family, rows, fit.graph, self.values)

    def load_draw(self, draw: int) -> PartitionPrior:
        """Set the variables to a draw's values, and return the partition prior there."""
        self.restore_draw(self.positions[draw])
        return self.process.evaluate_at(self.values, 0)

    def get_size(self, draw: int, cluster: int) -> float:
        return self.table[self.starts[draw] + cluster, 0]

    def compute_urn_weights(
        self, prior: PartitionPrior, draw: int, own_cluster: int
    ) -> tuple[float, float]:
        """For a row removed from `own_cluster`: the weight of a new cluster, and the total."""
        occupied_count = self.counts[draw] - (self.get_size(draw, own_cluster) == 1)
        new_weight = (
            prior.compute_new_cluster_weight(occupied_count, self.row_count)
            if occupied_count
            else 1.0
        )
        return new_weight, self.row_count - 1 - occupied_count * prior.discount + new_weight

    def get_statistics(self, draw: int, cluster: int) -> np.ndarray:
        return self.table[self.starts[draw] + cluster][1:]
