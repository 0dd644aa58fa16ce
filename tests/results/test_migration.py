"""A run that release 0.1.0 saved from `from_data` priors on rounded rows."""

import shutil
from pathlib import Path

import attrs
import numpy as np
import pytest

import gibbskit as gk
from gibbskit.storage.migration import migrate_graph
from tests.results.rounded_model import HEIGHTS, build_mixtures, compute_results
from tests.sampling.runs import IGNORE_CONVERGENCE_WARNINGS

pytestmark = IGNORE_CONVERGENCE_WARNINGS
SAVED_RUN = Path(__file__).with_name("rounded_0_1_0.nc")
# What release 0.1.0 computes from the file.
LOG_DENSITIES = [
    -0.978035400482254,
    1.90764419212964,
    -5.280428395087,
    -5.404669238898405,
    -0.7924566288001562,
]


def test_results_are_those_of_the_saving_release(tmp_path):
    mixtures = build_mixtures()
    model = gk.Model(*mixtures)
    model.load(SAVED_RUN).save(tmp_path / "again.nc")
    for path in SAVED_RUN, tmp_path / "again.nc":
        assert compute_results(model.load(path), mixtures) == pytest.approx(LOG_DENSITIES)
    assert mixtures[0].family.step == 1


@pytest.mark.slow
def test_the_run_continues_with_its_original_families(tmp_path):
    model, path = gk.Model(*build_mixtures()), shutil.copy(SAVED_RUN, tmp_path)
    resumed = model.resume(model.load(path), 4)
    continued = model.sample(10, warmup=20, chains=1, checkpoint=path)
    for fit in resumed, continued, model.load(path):
        assert fit.get_mixture("height").family == gk.NormalGamma.from_data(HEIGHTS, step=0)
        np.testing.assert_array_equal(fit["height_log_density"], resumed["height_log_density"])


@pytest.mark.parametrize(("saved_step", "step"), [(0, 1), (1, 0)])
def test_a_run_with_another_step_raises(tmp_path, saved_step, step):
    def build_model(step):
        family = gk.NormalGamma(mean=67, strength=0.1, shape=2, rate=4, step=step)
        return gk.Model(gk.Mixture("height", family, observed=HEIGHTS))

    build_model(saved_step).sample(5, warmup=0, chains=1).save(tmp_path / "run.nc")
    with pytest.raises(ValueError, match="step in the family"):
        build_model(step).load(tmp_path / "run.nc")


def test_a_family_rebuilt_from_its_fields_loads_the_run():
    mixtures = build_mixtures()
    family = gk.NormalGamma(**attrs.asdict(mixtures[0].family, recurse=False))
    mixtures[0] = gk.Mixture("height", family, observed=HEIGHTS)
    fit = gk.Model(*mixtures).load(SAVED_RUN)
    assert compute_results(fit, mixtures) == pytest.approx(LOG_DENSITIES)


def test_migration_preserves_a_hyperparameter_changed_after_from_data():
    family = attrs.evolve(gk.NormalGamma.from_data(HEIGHTS), strength=0.3)
    graph = migrate_graph(gk.Model(gk.Mixture("height", family, observed=HEIGHTS)).graph, {})
    expected = attrs.evolve(gk.NormalGamma.from_data(HEIGHTS, step=0), strength=0.3)
    assert graph.named["height"].family == expected
