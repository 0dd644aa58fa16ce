import numpy as np
import pytest

from tests.results.clustering.partitions import (
    compute_coclustering,
    compute_expected_losses,
    compute_variation_of_information,
    list_all_partitions,
    search_partition,
)


def add_label_noise(true_labels, draw_count, noise, rng):
    shape = draw_count, len(true_labels)
    return np.where(
        rng.random(shape) < noise, rng.integers(true_labels.max() + 2, size=shape), true_labels
    )


def test_the_reference_loss_is_the_variation_of_information():
    first, second = np.random.default_rng(0).integers(4, size=(2, 30))
    assert compute_expected_losses([first], [second], "vi") == pytest.approx(
        compute_variation_of_information(first, second)
    )


@pytest.mark.parametrize("loss", ["vi", "binder"])
def test_search_matches_brute_force_and_improves_on_best_draw(loss):
    rng, candidates, improved_count = np.random.default_rng(1), list_all_partitions(7), 0
    for _ in range(100):
        draws = add_label_noise(rng.integers(4, size=7), 12, rng.uniform(0.2, 0.9), rng)
        min_loss = compute_expected_losses(candidates, draws, loss).min()
        assert compute_expected_losses(
            [search_partition(draws, loss)], draws, loss
        ) == pytest.approx(min_loss)
        improved_count += compute_expected_losses(draws, draws, loss).min() > min_loss + 1e-9
    assert improved_count > 30


@pytest.mark.parametrize("row_count", [300, 20_000])
def test_randomly_split_cluster_is_merged(row_count):
    rng = np.random.default_rng(2)
    true_labels = np.repeat([0, 1, 2], [row_count // 2, row_count * 3 // 10, row_count // 5])
    split_probability = rng.uniform(0.25, 0.75, row_count)
    draws = np.where(
        (true_labels == 0) & (rng.random((50, row_count)) < split_probability), 3, true_labels
    )
    np.testing.assert_array_equal(search_partition(draws), true_labels)


def test_clusters_absent_from_subsample_are_found():
    rng = np.random.default_rng(3)
    true_labels = np.repeat(np.arange(6), [30_000, 19_900, 60, 30, 9, 1])
    draws = np.where((true_labels < 2) & (rng.random((50, len(true_labels))) < 0.1), 6, true_labels)
    np.testing.assert_array_equal(search_partition(draws), true_labels)


def test_rows_outside_subsample_get_majority_label():
    rng = np.random.default_rng(4)
    true_labels = np.repeat(np.arange(4), [2000, 1500, 1000, 500])
    np.testing.assert_array_equal(
        search_partition(add_label_noise(true_labels, 60, 0.1, rng)), true_labels
    )


@pytest.mark.parametrize("loss", ["vi", "binder"])
def test_search_is_invariant_to_label_permutation(loss):
    rng = np.random.default_rng(5)
    draws = add_label_noise(rng.integers(4, size=60), 40, 0.4, rng)
    renumbered = [rng.permutation(5)[draw] for draw in draws]
    labels = search_partition(draws, loss)
    np.testing.assert_array_equal(search_partition(renumbered, loss), labels)
    assert (np.diff(np.bincount(labels)) <= 0).all()


@pytest.mark.parametrize("draw", [[0], [0, 0, 0], list(range(200)), [2, 1, 1, 0, 0, 0]])
def test_single_draw_is_returned_unchanged(draw):
    np.testing.assert_array_equal(
        compute_coclustering(search_partition([draw])), compute_coclustering(np.array(draw))
    )


def test_excessive_cluster_count_raises_memory_error():
    with pytest.raises(MemoryError, match="20,000 clusters"):
        search_partition([np.arange(20_000)])
