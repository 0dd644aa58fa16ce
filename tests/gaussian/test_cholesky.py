import numpy as np
import pytest
from scipy import sparse

from gibbskit.compiler import run_function
from gibbskit.numerics.elimination import build_supernodes, plan_elimination
from gibbskit.numerics.sparse_cholesky import Cholesky
from tests.gaussian.exact import build_lattice


def factor_and_solve(cholesky, panels, x, product):
    cholesky.subtract_product(panels, x, product)
    cholesky.factor(panels)
    cholesky.solve_lower(x)
    cholesky.solve_upper(x)


def solve(matrix, right_side, operation_count):
    elimination = plan_elimination(sparse.csr_array(matrix != 0))
    structure, order = build_supernodes(elimination), elimination.order
    rows, columns = structure.list_cells()
    panels = np.tril(matrix[order][:, order])[rows, columns]
    lower = np.flatnonzero(rows >= columns)
    assert (structure.find_slots(rows[lower], columns[lower]) == lower).all()
    assert [structure.find_slot(rows[k], columns[k]) for k in lower[::7]] == lower[::7].tolist()
    cholesky, x, product = Cholesky.allocate(structure), right_side[order], 0 * right_side
    run_function(factor_and_solve, cholesky, panels, x, product, operation_count=operation_count)
    assert -product == pytest.approx((matrix @ right_side)[order])
    return x[np.argsort(order)], cholesky


@pytest.mark.parametrize("operation_count", [0, np.inf], ids=["interpreted", "compiled"])
@pytest.mark.parametrize("density", [0, 0.02, 0.1, 1])
def test_solution_and_determinant_match_the_dense_ones(density, operation_count):
    rng = np.random.default_rng(1)
    root = rng.normal(size=(60, 60)) * (rng.random((60, 60)) < density)
    matrix, right_side = root @ root.T + np.eye(60), rng.normal(size=60)
    x, cholesky = solve(matrix, right_side, operation_count)
    assert x == pytest.approx(np.linalg.solve(matrix, right_side))
    log_determinant = -2 * cholesky.compute_log_inverse_determinant()
    assert log_determinant == pytest.approx(np.linalg.slogdet(matrix).logabsdet)
    assert bool(cholesky.routines[0]) == (density > 0.02) or density == 0.02


def test_vanishing_pivot_of_a_dense_panel_is_skipped():
    root = np.random.default_rng(1).normal(size=(40, 20))
    right_side = root @ np.ones(20)
    x, cholesky = solve(root @ root.T, right_side, np.inf)
    assert np.count_nonzero(cholesky.reciprocals) < 40
    assert root @ root.T @ x == pytest.approx(right_side)


def test_ordering_reduces_the_fill_of_a_lattice():
    pattern = sparse.csr_array((build_lattice(20, 20) + sparse.eye_array(400)).astype(bool))
    assert plan_elimination(pattern).counts.sum() < 4000  # The band has 8,019 entries.
