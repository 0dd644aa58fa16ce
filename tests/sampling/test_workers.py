import multiprocessing
import os
import sys
import types
from concurrent.futures import ProcessPoolExecutor

import attrs
import psutil
import pytest

import gibbskit as gk
from gibbskit.sampling.store import Store
from tests.sampling.runs import (
    IGNORE_CONVERGENCE_WARNINGS,
    FailingKernel,
    assert_same_draws,
    build_combined_model,
)

pytestmark = IGNORE_CONVERGENCE_WARNINGS


@pytest.fixture(scope="module", params=["processes", pytest.param("dask", marks=pytest.mark.slow)])
def executor(request):
    if request.param == "processes":
        with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
            yield pool
    else:
        with start_cluster() as client:
            yield client


def start_cluster():
    from distributed import Client

    loopback = {"host": "127.0.0.1", "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    return Client(n_workers=2, threads_per_worker=1, dashboard_address=None, **loopback)


def test_executor_draws_match_local_draws(executor, tmp_path):
    fit = build_combined_model().sample(
        200, rng=1, executor=executor, checkpoint=tmp_path / "run.nc"
    )
    assert_same_draws(build_combined_model().load(tmp_path / "run.nc"), fit)
    assert_same_draws(
        build_combined_model().resume(fit, 50, executor=executor),
        build_combined_model().sample(250, rng=1),
    )


def test_local_classes_are_sent_to_workers(executor):
    @attrs.frozen
    class LocalKernel(gk.Kernel):
        variable: gk.Variable

        def step(self, state, rng):
            state[self.variable] = rng.normal()

    @attrs.frozen(kw_only=True, init=False)
    class Counts(gk.PoissonGamma):
        pass

    z = gk.Normal("z", mean=0, sd=1)
    model = gk.Model(z, gk.Mixture("y", Counts(shape=2, rate=1), observed=[1, 5, 9]))
    options = {"draws": 20, "kernels": [LocalKernel(z), gk.kernels.Collapsed("y")], "rng": 1}
    expected = model.sample(**options)
    assert_same_draws(model.sample(**options, executor=executor), expected)


def test_worker_exception_preserves_completed_draws(executor):
    z = gk.Normal("z", mean=0, sd=1)
    with pytest.raises(ZeroDivisionError, match="'z' in sweep 1500") as exception_info:
        gk.Model(z).sample(kernels=[FailingKernel(z, 1500)], executor=executor)
    assert exception_info.value.fit.shape == (4, 499)


def test_a_missing_plugin_is_named(executor, monkeypatch):
    plugin = types.ModuleType("only_on_the_driver")
    plugin.PluginKernel = type("PluginKernel", (FailingKernel,), {"__module__": plugin.__name__})
    monkeypatch.setitem(sys.modules, plugin.__name__, plugin)
    z = gk.Normal("z", mean=0, sd=1)
    with pytest.raises(ModuleNotFoundError, match=r"only_on_the_driver.*every worker"):
        gk.Model(z).sample(kernels=[plugin.PluginKernel(z, 0)], executor=executor)


@pytest.mark.slow
def test_killed_worker_does_not_change_draws(monkeypatch):
    expected, add = build_combined_model().sample(20_000, rng=1), Store.add
    with start_cluster() as client:
        worker_pids = list(client.run(os.getpid).values())[:1]

        def add_and_kill(store, *arguments):
            add(store, *arguments)
            if worker_pids:
                psutil.Process(worker_pids.pop()).kill()

        monkeypatch.setattr(Store, "add", add_and_kill)
        assert_same_draws(build_combined_model().sample(20_000, rng=1, executor=client), expected)
        assert not worker_pids
