"""The default start, kernels and `from_data` find well-separated clusters."""

import pytest

import gibbskit as gk
from tests.mixtures.separated import compute_adjusted_rand_index, generate_separated_clusters


def compute_recovery_score(seed, **sample_options):
    y, true_labels = generate_separated_clusters(seed)
    model = gk.Model(gk.Mixture("m", gk.NormalInverseWishart.from_data(y), observed=y))
    return compute_adjusted_rand_index(
        model.sample(rng=seed, **sample_options).clusters("m").labels(), true_labels
    )


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::gibbskit.ConvergenceWarning")
def test_short_runs_recover_the_true_labels_on_19_of_20_seeds():
    scores = [compute_recovery_score(seed, draws=40, warmup=20, chains=2) for seed in range(20)]
    assert sum(score >= 0.95 for score in scores) >= 19, scores


def test_the_index_is_one_for_a_relabelling_and_low_for_a_wrong_partition():
    assert compute_adjusted_rand_index([0, 0, 1, 1], [1, 1, 0, 0]) == 1
    assert compute_adjusted_rand_index([0, 0, 1, 1], [0, 1, 0, 1]) == pytest.approx(-0.5)
