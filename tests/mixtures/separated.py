"""Generated tables of well-separated clusters, in mixed units and with sorted rows."""

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import comb


def generate_separated_clusters(seed, column_count=None, cluster_count=None):
    """Unit normal clusters of unequal sizes, each 6 to 9 sd from its nearest earlier one."""
    rng = np.random.default_rng(seed)
    column_count = column_count or int(rng.choice([1, 2, 3, 5, 8, 12, 20]))
    cluster_count = cluster_count or int(rng.integers(3, 31))
    centres = np.zeros((1, column_count))
    while len(centres) < cluster_count:
        direction = rng.normal(size=(1, column_count))
        centre = rng.choice(centres) + rng.uniform(6, 9) * direction / np.linalg.norm(direction)
        if cdist(centre, centres).min() >= 6:
            centres = np.vstack([centres, centre])
    sizes = max(50, 10 * column_count) * 4 ** rng.uniform(size=cluster_count) ** 2
    true_labels = np.repeat(np.arange(cluster_count), sizes.astype(int))
    y = centres[true_labels] + rng.normal(size=(len(true_labels), column_count))
    order = np.argsort(y[:, 0])
    shifted = y[order] + rng.normal(0, 1000, column_count)
    return shifted * 10 ** rng.uniform(-4, 4, column_count), true_labels[order]


def compute_adjusted_rand_index(first, second):
    table = np.zeros((max(first) + 1, max(second) + 1))
    np.add.at(table, (first, second), 1)
    pair_count, a, b = (comb(x, 2).sum() for x in (table, table.sum(0), table.sum(1)))
    expected_count = a * b / comb(len(first), 2)
    return (pair_count - expected_count) / ((a + b) / 2 - expected_count)
