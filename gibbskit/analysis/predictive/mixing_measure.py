"""The mixing measure as weighted terms: its posterior mean, and one realisation per draw."""

import functools
import zlib
from typing import Any, NamedTuple

import attrs
import numpy as np
import pandas as pd
from numpy.random import Generator

from gibbskit.compiler import PassedByReference, run_function
from gibbskit.family_formulas import FamilyFormulas
from gibbskit.mixtures.component_methods import ComponentMethods
from gibbskit.mixtures.mixture import Mixture
from gibbskit.trace.posterior_draws import PosteriorDraws
from gibbskit.trace.replay import States, build_states
from gibbskit.variables.graph import Graph

PRIOR = -1
"""The `entries` value of a term with no rows, whose distribution is the prior."""
WEIGHT_TOLERANCE, MAX_STICKS = 1e-6, 40
FAMILY_SHAPE = 4, 1000


class Terms(NamedTuple):
    """Weighted mixture terms, sorted by draw."""

    weights: np.ndarray
    draws: np.ndarray
    entries: np.ndarray
    """Each term's row in the table of clusters, or `PRIOR`."""

    @classmethod
    def concatenate(cls, batches: list["Terms"]) -> "Terms":
        terms = cls(*map(np.concatenate, zip(*batches, strict=True)))
        order = np.argsort(terms.draws, kind="stable")
        return terms.take(order[terms.weights[order] > 0])

    @classmethod
    def from_prior(cls, weights: np.ndarray, draws: np.ndarray) -> "Terms":
        return cls(weights, draws, np.full(len(draws), PRIOR))

    def take(self, indices: Any) -> "Terms":
        return Terms(self.weights[indices], self.draws[indices], self.entries[indices])


@attrs.frozen(eq=False)
class TermSource(PassedByReference):
    """Mixture terms, and the component that interprets their sufficient statistics."""

    component: ComponentMethods
    states: States
    draws: np.ndarray
    entries: np.ndarray
    table: np.ndarray
    zero_statistics: np.ndarray

    def load_term(self, term: int) -> np.ndarray:
        """Restore the hyperparameters of `term` and return its sufficient statistics."""
        self.states.restore_draw(self.draws[term])
        entry = self.entries[term]
        return self.zero_statistics if entry == PRIOR else self.table[entry][1:]


@attrs.frozen(eq=False, slots=False)
class MixingMeasure:
    """A posterior over mixing measures. Draw indices are flattened across chains."""

    family: FamilyFormulas
    mixture: Mixture | None
    graph: Graph
    flat_draws: np.ndarray
    table: np.ndarray
    occupied: Terms
    """The occupied clusters, weighted by size."""
    seed: tuple[int, ...]
    part_index: tuple[int, ...] = ()
    """The index of the `Product` part, if this is the marginal of one part."""

    @classmethod
    def from_mixture(cls, fit: PosteriorDraws, mixture: Mixture) -> "MixingMeasure":
        partition_draws = fit.partitions[mixture.name]
        counts = partition_draws.counts.ravel().astype(np.int64)
        draws = np.repeat(np.arange(len(counts)), counts)
        entries = (
            np.arange(len(draws))
            + (partition_draws.starts.ravel() - np.cumsum(counts) + counts)[draws]
        )
        occupied = Terms(partition_draws.table[entries, 0], draws, entries)
        # Fits of other data may have the same seed and name, and must still be independent.
        stream = fit.create_rng(
            "predictive", mixture.name, zlib.crc32(partition_draws.table[entries[:100]])
        )
        seed = tuple(stream.integers(2**32, size=4))
        # A new row's density is that of its value before rounding, which integrates to 1.
        family = mixture.family.remove_rounding()
        return cls(family, mixture, fit.graph, fit.flat, partition_draws.table, occupied, seed)

    @classmethod
    def from_family(cls, family: FamilyFormulas, rng: Any) -> "MixingMeasure":
        seed = (
            *np.random.default_rng(rng).integers(2**32, size=4),
            zlib.crc32(repr(family).encode()),
        )
        flat_draws, empty_terms = (
            np.zeros((*FAMILY_SHAPE, 0)),
            Terms.from_prior(np.zeros(0), np.arange(0)),
        )
        return cls(
            family.remove_rounding(),
            None,
            Graph([]),
            flat_draws,
            np.zeros((0, 1)),
            empty_terms,
            seed,
        )

    @property
    def shape(self) -> tuple[int, int]:
        return self.flat_draws.shape[0], self.flat_draws.shape[1]

    @property
    def size(self) -> int:
        return self.flat_draws.shape[0] * self.flat_draws.shape[1]

    @property
    def has_hyperparameters(self) -> bool:
        return any(part.variable_fields() for part in self.family.parts().values())

    def select_part(self, part_index: int, stats: slice) -> "MixingMeasure":
        """Return the marginal of one `Product` part, whose statistics are the slice `stats`."""
        table = np.hstack([self.table[:, :1], self.table[:, 1:][:, stats]])
        family = list(self.family.parts().values())[part_index]
        return attrs.evolve(self, family=family, table=table, part_index=(part_index,))

    def create_rng(self, purpose: str, *keys: int) -> Generator:
        return np.random.default_rng([*self.seed, *purpose.encode(), *keys])

    def depends_on(self, other: "MixingMeasure") -> bool:
        """Return whether both measures come from one run and may be correlated."""
        if self.mixture is None or other.mixture is None or self.graph is not other.graph:
            return False
        if self.mixture is other.mixture:
            return self.seed == other.seed
        share_variables = all(m.parents or m.unknowns for m in (self.mixture, other.mixture))
        return share_variables and np.array_equal(self.flat_draws, other.flat_draws)

    @functools.cached_property
    def _urn_parameters(self) -> np.ndarray:
        """Per draw, the partition prior's discount, new-cluster weight and unoccupied mass."""
        urn = np.tile([[-1.0], [1.0], [1.0]], self.size)  # A family has one component.
        if self.mixture is not None:
            process, draws = self.mixture.process, self.occupied.draws
            row_count = int(self.occupied.weights[draws == 0].sum())
            formula = process.build_formula(self.graph)
            states = build_states(self.graph, self.flat_draws, bool(process.variable_fields()))
            arguments = states, np.bincount(draws)
            run_function(
                _compute_urn_parameters,
                formula,
                *arguments,
                row_count,
                urn,
                self.create_rng("urn"),
                operation_count=10 * self.size,
            )
        return urn

    def _normalize_weights(
        self, cluster_weights: np.ndarray, unoccupied_weight: np.ndarray
    ) -> tuple[Terms, np.ndarray]:
        draws = self.occupied.draws
        total = np.bincount(draws, cluster_weights, self.size) + unoccupied_weight
        return self.occupied._replace(
            weights=cluster_weights / total[draws]
        ), unoccupied_weight / total

    @functools.cached_property
    def expected_terms(self) -> Terms:
        """The clusters and the prior, weighted by their probability of generating a new row."""
        (discount, new_cluster_weight, _), (sizes, draws, _) = self._urn_parameters, self.occupied
        occupied, unoccupied_weight = self._normalize_weights(
            sizes - discount[draws], new_cluster_weight
        )
        terms = Terms.concatenate(
            [occupied, Terms.from_prior(unoccupied_weight, np.arange(self.size))]
        )
        weights = terms.weights / self.size
        if self.has_hyperparameters:
            return terms._replace(weights=weights)
        stats = self.table[terms.entries, 1:] if len(self.table) else terms.entries[:, None]
        first_indices, group_indices = find_unique_rows(
            np.where(terms.entries[:, None] == PRIOR, np.nan, stats)
        )
        return terms.take(first_indices)._replace(weights=np.bincount(group_indices, weights))

    @functools.cached_property
    def sampled_atoms(self) -> tuple[Terms, np.ndarray]:
        """Each draw's atoms, and the residual weight of its prior predictive."""
        (discount, _, mass), (sizes, draws, _) = self._urn_parameters, self.occupied
        rng = self.create_rng("weights")
        cluster_weights = np.maximum(rng.standard_gamma(sizes - discount[draws]), 1e-300)
        occupied, residual = self._normalize_weights(
            cluster_weights, rng.standard_gamma(mass, self.size)
        )
        return Terms.concatenate(
            [occupied, *_break_sticks(residual, discount, mass, rng)]
        ), residual


def find_unique_rows(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the first index of each group of equal rows, and each row's group index."""
    hashes = pd.util.hash_pandas_object(pd.DataFrame(matrix), index=False)
    return np.flatnonzero(~hashes.duplicated()), pd.factorize(hashes)[0]


def _compute_urn_parameters(
    formula: Any,
    states: States,
    counts: np.ndarray,
    row_count: int,
    urn: np.ndarray,
    rng: Generator,
) -> None:
    for draw in range(len(counts)):
        states.restore_draw(draw)
        process = formula.evaluate_at(states.values, 0)
        urn[0, draw] = process.discount
        urn[1, draw] = process.compute_new_cluster_weight(counts[draw], row_count + 1)
        urn[2, draw] = process.sample_unoccupied_mass(counts[draw], row_count, rng)


def _break_sticks(
    residual: np.ndarray, discount: np.ndarray, mass: np.ndarray, rng: Generator
) -> list[Terms]:
    """Sample new atoms by stick-breaking, subtracting their weights from `residual` in place."""
    sticks = []
    for j in range(1, MAX_STICKS + 1):
        draws = np.flatnonzero(residual > WEIGHT_TOLERANCE)
        beta_a, beta_b = 1 - discount[draws], mass[draws] + j * discount[draws]
        is_last = (discount[draws] < 0) & (beta_b < -discount[draws] / 2)
        weights = residual[draws] * np.where(
            is_last, 1, rng.beta(beta_a, np.where(is_last, 1, beta_b))
        )
        sticks.append(Terms.from_prior(weights, draws))
        residual[draws] -= weights
    # A remaining residual consists of many small atoms. A few equally weighted atoms plus the
    # prior predictive match the mean and variance of any integral over them.
    draws = np.flatnonzero(residual > WEIGHT_TOLERANCE)
    variance = (1 - discount[draws]) / (1 + mass[draws] + MAX_STICKS * discount[draws])
    counts = np.clip(1 / variance, 1, MAX_STICKS).astype(np.int64)
    weights = residual[draws] * np.minimum(np.sqrt(variance / counts), 1 / counts)
    residual[draws] = np.maximum(residual[draws] - counts * weights, 0)
    return [*sticks, Terms.from_prior(np.repeat(weights, counts), np.repeat(draws, counts))]
