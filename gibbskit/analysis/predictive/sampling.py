"""Compiled loops that sample parameters and new rows from mixture terms."""

import numpy as np
from numpy.random import Generator

from gibbskit.analysis.predictive.mixing_measure import TermSource


def draw_parameters(term_source: TermSource, thetas: np.ndarray, rng: Generator) -> None:
    for term in range(len(thetas)):
        term_source.component.draw_parameters(term_source.load_term(term), thetas[term], rng)


def sample_atoms(
    cumulative_weights: np.ndarray,
    atom_offsets: np.ndarray,
    draws: np.ndarray,
    out: np.ndarray,
    rng: Generator,
) -> None:
    """Sample one atom per entry of `draws` by weight, or -1 with the residual weight."""
    for j in range(len(draws)):
        first, stop = atom_offsets[draws[j]], atom_offsets[draws[j] + 1]
        threshold, upper_bounds, atom = (
            cumulative_weights[first] + rng.random(),
            cumulative_weights[first + 1 : stop + 1],
            first,
        )
        for k in range(len(upper_bounds)):  # Branchless, so faster than a binary search.
            atom += upper_bounds[k] <= threshold
        out[j] = atom if atom < stop else -1


def draw_rows(
    term_source: TermSource,
    thetas: np.ndarray,
    atoms: np.ndarray,
    new_theta: np.ndarray,
    rng: Generator,
) -> None:
    """Sample row j given `thetas[atoms[j]]`, or given a new theta of term j if `atoms[j] < 0`."""
    for row in range(len(atoms)):
        stats = term_source.load_term(row)
        if atoms[row] < 0:
            term_source.component.draw_parameters(stats, new_theta, rng)
        term_source.component.sample_row(
            new_theta if atoms[row] < 0 else thetas[atoms[row]], row, rng
        )


def replicate_rows(
    term_source: TermSource,
    atoms: tuple[np.ndarray, np.ndarray, np.ndarray],
    scratch: tuple[np.ndarray, np.ndarray, np.ndarray],
    value_indices: np.ndarray,
    first_draw: int,
    out: np.ndarray,
    rng: Generator,
) -> None:
    """Sample all rows under consecutive draws, copying `values[value_indices]` to `out`."""
    (thetas, cumulative_weights, atom_offsets), (atom_indices, new_theta, values) = atoms, scratch
    for j in range(len(out)):
        for row in range(len(atom_indices)):
            term_source.draws[row] = first_draw + j
        sample_atoms(cumulative_weights, atom_offsets, term_source.draws, atom_indices, rng)
        draw_rows(term_source, thetas, atom_indices, new_theta, rng)
        for k in range(len(value_indices)):
            out[j, k] = values[value_indices[k]]
