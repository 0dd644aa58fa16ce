"""On a cluster of separate processes, over loopback."""

import importlib
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client
from distributed.diagnostics.plugin import SchedulerPlugin

import gibbskit as gk
from tests.distributed import cases

pytestmark = [pytest.mark.slow, cases.IGNORE_CONVERGENCE_WARNINGS]

FAMILY = """
import attrs, gibbskit as gk

@attrs.frozen(kw_only=True, init=False)
class Doubled(gk.PoissonGamma):
    def log_kernel(self, theta, y, exposure=1.0):
        return 2 * half(self.log_likelihood(theta, y, exposure))

def half(x):
    return x / 2
"""


@pytest.fixture(scope="module")
def client():
    with cases.create_local_cluster(2) as cluster, Client(cluster, set_as_default=False) as client:
        yield client


def run_script(script_directory, source):
    """Run `source` in a subprocess, and parse its last line of output as JSON."""
    (script_directory / "script.py").write_text(source)
    environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[2])}
    # A process inherits its parent's peak memory, so start it from a shell.
    command = ["sh", "-c", '"$@"; exit $?', "sh", sys.executable, script_directory / "script.py"]
    process = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return json.loads(process.stdout.splitlines()[-1])


def test_three_chunks_match_the_enumerated_posterior(client):
    mixture = cases.create_small_mixture()
    fit = gk.Model(mixture).sample(1200, warmup=20, chains=1, rng=2, executor=client)
    assert np.abs(cases.compute_z_scores(fit)).max() < 4
    assert sum(map(len, client.has_what().values())) >= 3


class WorkerKiller(SchedulerPlugin):
    """Kills one of this cluster's workers, which holds chunks, as it finishes a task of a sweep."""

    name = "kill"

    def __init__(self, task_count, pids):
        self.remaining_task_count, self.pids = task_count, pids

    def transition(self, key, start, finish, *args, worker=None, **kwargs):
        if finish == "memory" and str(key).startswith("allocate"):
            self.remaining_task_count -= 1
            if self.remaining_task_count == 0:
                os.kill(self.pids[worker], signal.SIGKILL)


def test_killed_worker_does_not_change_draws(client):
    model = gk.Model(
        gk.Mixture("y", cases.NORMAL, observed=cases.generate_normal_clusters(30_000, 6)[0])
    )
    options = {"draws": 30, "warmup": 0, "chains": 1, "rng": 1}
    with dask.config.set(scheduler="synchronous"):
        expected = model.sample(**options)
    pids = client.run(os.getpid)
    client.register_plugin(WorkerKiller(63, pids))
    cases.assert_same_draws(model.sample(**options, executor=client), expected)
    client.unregister_scheduler_plugin("kill")
    assert len(set(pids.values()) - set(client.run(os.getpid).values())) == 1


def test_a_plugin_missing_on_a_worker_is_named(client, tmp_path, monkeypatch):
    (tmp_path / "only_on_the_driver.py").write_text(FAMILY)
    monkeypatch.syspath_prepend(tmp_path)
    family = importlib.import_module("only_on_the_driver").Doubled(shape=2, rate=1)
    rows, message = da.from_array(cases.SMALL_COUNTS, 2), "'only_on_the_driver'.*every worker"
    with client.as_current(), pytest.raises(ImportError, match=message):
        gk.Mixture("y", family, observed=rows)
    with pytest.raises(ImportError, match=message):
        gk.Model(gk.Mixture("y", family, observed=rows)).sample(1, chains=1, executor=client)


def test_a_family_from_the_users_script(tmp_path):
    script = """
if __name__ == "__main__":
    import dask.array as da, distributed
    from tests.distributed import cases
    family = Doubled(shape=2, rate=gk.Gamma("rate", shape=2, rate=2))
    def sample():
        model = gk.Model(gk.Mixture("y", family, observed=da.from_array(cases.SMALL_COUNTS, 2)))
        return model.sample(20, warmup=0, chains=1, rng=1)
    with cases.create_local_cluster(1) as cluster, distributed.Client(cluster) as client:
        # As on another machine, the script's names are unknown there.
        client.run(lambda: vars(__import__("sys").modules["__main__"]).pop("Doubled"))
        remote = sample()
        labels = remote.clusters("y").labels().compute()
    cases.assert_same_draws(remote, sample())
    print(labels.tolist())
"""
    assert len(run_script(tmp_path, FAMILY + script)) == len(cases.SMALL_COUNTS)


def test_twenty_million_rows_use_bounded_driver_memory(tmp_path):
    script = """
if __name__ == "__main__":
    import json, distributed, gibbskit as gk
    from tests.benchmarks.sharded import get_peak_megabytes
    from tests.distributed import cases
    with cases.create_local_cluster(2) as cluster, distributed.Client(cluster):
        rows, true_labels = cases.generate_normal_clusters(20_000_000, 10)
        mixture = gk.Mixture("y", gk.NormalGamma.from_data(rows), observed=rows)
        clusters = gk.Model(mixture).sample(5, warmup=10, chains=1, rng=1).clusters("y")
        accuracy = (clusters.labels() == true_labels).mean().compute()
        print(json.dumps([clusters.summary().to_dict("list"), accuracy, get_peak_megabytes()]))
"""
    summary, accuracy, megabytes = run_script(tmp_path, script)
    np.testing.assert_allclose(summary["share"][:5], cases.WEIGHTS, rtol=0.03)
    np.testing.assert_allclose(summary["mean"][:5], cases.MEANS, atol=0.05)
    assert accuracy > 0.99
    assert megabytes < 500
