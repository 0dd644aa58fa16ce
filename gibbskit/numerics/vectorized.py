"""Products of vectors and matrices whose loops vectorize. Their sums are reassociated."""

import numpy as np

from gibbskit.compiler import add_reassociated, multiply_add


def compute_dot(a: np.ndarray, b: np.ndarray) -> float:
    total = 0.0
    for j in range(len(a)):
        total = add_reassociated(total, a[j] * b[j])
    return total


def add_rows(out: np.ndarray, rows: np.ndarray, weights: np.ndarray) -> None:
    """out += weights · rows, four rows at a time."""
    for block in range(len(rows) // 4):
        k = 4 * block
        a, b, c, d = weights[k], weights[k + 1], weights[k + 2], weights[k + 3]
        for i in range(len(out)):
            pair = multiply_add(a, rows[k, i], multiply_add(b, rows[k + 1, i], out[i]))
            out[i] = multiply_add(c, rows[k + 2, i], multiply_add(d, rows[k + 3, i], pair))
    for k in range(len(rows) // 4 * 4, len(rows)):
        a = weights[k]
        for i in range(len(out)):
            out[i] = multiply_add(a, rows[k, i], out[i])


def multiply_rows(rows: np.ndarray, vector: np.ndarray, out: np.ndarray) -> None:
    """out = rows · vector, four rows at a time."""
    for block in range(len(rows) // 4):
        k, a, b, c, d = 4 * block, 0.0, 0.0, 0.0, 0.0
        for i in range(len(vector)):
            a = add_reassociated(a, rows[k, i] * vector[i])
            b = add_reassociated(b, rows[k + 1, i] * vector[i])
            c = add_reassociated(c, rows[k + 2, i] * vector[i])
            d = add_reassociated(d, rows[k + 3, i] * vector[i])
        out[k], out[k + 1], out[k + 2], out[k + 3] = a, b, c, d
    for k in range(len(rows) // 4 * 4, len(rows)):
        a = 0.0
        for i in range(len(vector)):
            a = add_reassociated(a, rows[k, i] * vector[i])
        out[k] = a
