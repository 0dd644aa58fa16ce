import subprocess
import sys

import attrs
import numpy as np
import pytest
from arviz_stats.base import array_stats

import gibbskit as gk
from gibbskit.analysis.diagnostics import describe_convergence_problem, warn_if_unconverged
from gibbskit.numerics.convergence_statistics import compute_r_hat_and_ess
from gibbskit.numerics.ranks import split_chains
from tests.results.synthetic_fits import build_fit_from_draws, sample_autoregressive

pytestmark = pytest.mark.filterwarnings("ignore::gibbskit.ConvergenceWarning")


@pytest.mark.parametrize("rho", [-0.9, -0.3, 0, 0.6, 0.95, 0.999])
@pytest.mark.parametrize("transform", [np.exp, np.round])
@pytest.mark.filterwarnings("ignore::RuntimeWarning:arviz_stats")  # It divides by zero if constant.
@pytest.mark.parametrize("length", [8, 11, 1000])
def test_estimators_agree_with_arviz(rho, transform, length):
    draws = np.moveaxis(transform(sample_autoregressive(rho, (4, length, 20))), 2, 0)
    r_hat, ess = compute_r_hat_and_ess(split_chains(draws))
    np.testing.assert_allclose(r_hat, array_stats.rhat(draws), rtol=1e-10)
    np.testing.assert_allclose(ess, array_stats.ess(draws), rtol=1e-9)


def test_the_warning_names_the_quantity_and_the_callers_line():
    draws = sample_autoregressive(0, (4, 500, 2))
    draws[0, :, 1] += 2
    fit = build_fit_from_draws(draws, gk.Normal("a", mean=0, sd=1, index=["ann", "bob"]))
    with pytest.warns(gk.ConvergenceWarning, match=r"disagree: a\[bob\] has R-hat") as caught:
        warn_if_unconverged(fit)
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize(
    ("draws", "message"),
    [
        (sample_autoregressive(0, (4, 500)) * [[1], [1], [1], [4]], "chains disagree"),
        (sample_autoregressive(0, (1, 500)) + np.linspace(0, 3, 500), "is not stationary"),
        (np.tile(np.sin(np.arange(200) * np.pi / 50), (4, 1)), "x has an ESS of"),
        (np.ones((4, 500)), "x is constant"),
        (np.zeros((4, 3)), "too few to assess"),
    ],
)
def test_each_convergence_failure_is_detected(draws, message):
    assert message in describe_convergence_problem(build_fit_from_draws(draws))


def test_one_unconverged_entry_among_thousands_is_detected():
    draws = sample_autoregressive(0.5, (4, 200, 3000))
    assert not describe_convergence_problem(build_fit_from_draws(draws))
    draws[2, :, 1234] += 4
    assert "x[1234] has R-hat" in describe_convergence_problem(build_fit_from_draws(draws))


def test_converged_runs_with_many_entries_do_not_warn():
    for seed in range(20):  # Each entry has about 440 effective draws.
        assert not describe_convergence_problem(
            build_fit_from_draws(sample_autoregressive(0.8, (4, 1000, 200), seed))
        )


def test_constant_integer_and_empty_run_do_not_warn():
    assert not describe_convergence_problem(
        build_fit_from_draws(np.ones((4, 500)), gk.Bernoulli("z", probability=0.9))
    )
    assert not describe_convergence_problem(build_fit_from_draws(np.ones((4, 0))))


def test_chains_in_different_modes_are_detected():
    root = gk.Normal("root", mean=0, sd=5)
    model = gk.Model(gk.Normal("y", mean=root * root, sd=0.1, observed=[9.0]))
    kernels, init = [gk.kernels.Metropolis(root)], [{root: 3}, {root: -3}]
    fit = model.sample(chains=2, kernels=kernels, init=init, rng=1)
    assert "root has R-hat" in describe_convergence_problem(fit)


def test_partitions_that_differ_while_density_and_count_agree():
    # Three equally spaced groups and two components: the middle group merges with either neighbour.
    y = np.repeat([-1.0, 0, 1], 60) + np.tile(np.linspace(-0.01, 0.01, 60), 3)
    family = gk.NormalKnownVariance(mean=0, sd=1, noise_sd=0.05)
    process = gk.FiniteDirichlet(components=2, component_concentration=1)
    mixture = gk.Mixture("m", family, process, observed=y)
    init = [{"m": y > -0.5}, {"m": y > 0.5}]
    fit = gk.Model(mixture).sample(chains=2, kernels=[gk.kernels.Collapsed("m")], init=init, rng=1)
    assert fit.summary().note["m_n_clusters"] == "constant"
    assert "m_partition_distance has R-hat" in describe_convergence_problem(fit)
    assert not describe_convergence_problem(fit.isel(chain=0))

    partition = fit.partitions["m"]
    thinned = attrs.evolve(
        partition, labelled_draws=partition.labelled_draws[::64], labels=partition.labels[:, ::64]
    )
    assert "m_partition_distance" in describe_convergence_problem(
        attrs.evolve(fit, partitions={"m": thinned})
    )


def test_traffic_example_does_not_warn():
    traffic, family = gk.datasets.traffic(), gk.PoissonGamma(shape=2, rate=0.1)
    groups = traffic.groupby("limit").accidents
    model = gk.Model(*(gk.Mixture(name, family, observed=rows) for name, rows in groups))
    assert [describe_convergence_problem(model.sample(rng=seed)) for seed in range(3)] == [""] * 3


def test_diagnostics_module_does_not_import_slow_dependencies():
    code = (
        "import sys, gibbskit.analysis.diagnostics;"
        "print(*{'arviz_stats', 'xarray', 'scipy.stats', 'numba'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []
