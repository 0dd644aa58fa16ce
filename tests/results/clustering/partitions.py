"""Partition fixtures, and reference losses computed from their definitions."""

import numpy as np
from scipy.stats import entropy

from gibbskit.analysis.clustering.label_histories import LabelHistories
from gibbskit.analysis.clustering.partition_search import find_best_partition
from gibbskit.trace.draws import PartitionDraws


def list_all_partitions(row_count):
    partitions = [[0]]
    for _ in range(row_count - 1):
        partitions = [[*labels, k] for labels in partitions for k in range(max(labels) + 2)]
    return np.array(partitions)


def create_partition_draws(draws):
    labels = np.array([np.unique(draw, return_inverse=True)[1] for draw in draws])[None]
    counts = labels.max(axis=2) + 1
    starts = np.cumsum(counts).reshape(counts.shape) - counts
    table = np.concatenate([np.bincount(draw) for draw in labels[0]])[:, None].astype(float)
    return PartitionDraws(counts, starts, table, np.arange(len(draws)), labels.astype(np.uint16))


def search_partition(draws, loss="vi"):
    histories = LabelHistories.from_draws(create_partition_draws(draws))
    return find_best_partition(histories, loss).labels[histories.history_indices]


def compute_coclustering(labels):
    return labels[..., :, None] == labels[..., None, :]


def compute_expected_losses(candidates, draws, loss):
    first, second = (
        compute_coclustering(np.asarray(candidates))[:, None],
        compute_coclustering(np.asarray(draws)),
    )
    if loss == "binder":
        return (first != second).sum(axis=(2, 3)).mean(axis=1) / 2
    ratios = first.sum(axis=-1) * second.sum(axis=-1) / (first & second).sum(axis=-1) ** 2
    return np.log(ratios).mean(axis=(1, 2))


def compute_variation_of_information(first, second):
    def compute_entropy(*labels):
        return entropy(np.unique(labels, axis=1, return_counts=True)[1])

    return 2 * compute_entropy(first, second) - compute_entropy(first) - compute_entropy(second)
