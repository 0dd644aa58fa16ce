import signal
import subprocess
import sys
import threading

import attrs
import numpy as np
import pytest

import gibbskit as gk
from gibbskit.sampling import job, progress, run
from gibbskit.sampling.store import Store
from tests.sampling.runs import (
    IGNORE_CONVERGENCE_WARNINGS,
    FailingKernel,
    assert_same_draws,
    build_combined_model,
    build_counts,
    build_normal,
)

pytestmark = IGNORE_CONVERGENCE_WARNINGS


def test_draws_do_not_depend_on_threads_or_buffers(monkeypatch):
    monkeypatch.setenv("NUMBA_NUM_THREADS", "1")
    expected = build_combined_model().sample(300, rng=1)
    monkeypatch.setenv("NUMBA_NUM_THREADS", "3")
    monkeypatch.setattr(run, "BUFFER_BYTES", 10_000)
    assert_same_draws(build_combined_model().sample(300, rng=1), expected)
    with pytest.raises(AssertionError):
        assert_same_draws(build_combined_model().sample(300, rng=2), expected)


def test_concurrent_chain_initialization_is_deterministic(monkeypatch):
    rng = np.random.default_rng(0)
    groups = [rng.normal(j, 1, 20_000 + 5000 * j) for j in range(6)]

    def sample():
        mu, sd = gk.Normal("mu", mean=0, sd=100), gk.HalfNormal("sd", sd=5)
        children = [gk.Normal(f"y{j}", mean=mu, sd=sd, observed=y) for j, y in enumerate(groups)]
        return gk.Model(*children).sample(2, warmup=0, rng=1)

    monkeypatch.setenv("NUMBA_NUM_THREADS", "1")
    expected = sample()
    monkeypatch.setenv("NUMBA_NUM_THREADS", "2")
    for _ in range(20):
        assert_same_draws(sample(), expected)


def test_draws_do_not_depend_on_threads_within_a_chain(monkeypatch):
    y = np.random.default_rng(0).poisson(np.repeat([1e6, 2e6], 10_000))
    model, fits = gk.Model(build_counts(y)), []
    for threads in "1", "3":
        monkeypatch.setenv("NUMBA_NUM_THREADS", threads)
        fits.append(model.sample(5, warmup=5, chains=1, kernels=[gk.kernels.Blocked("y")], rng=1))
    assert_same_draws(*fits)


@pytest.mark.parametrize("thin", [1, 3])
def test_resuming_gives_one_longer_run_while_the_label_stride_doubles(monkeypatch, tmp_path, thin):
    monkeypatch.setattr(job, "MAX_STORED_LABELS", 1000)
    options = {"warmup": 50, "thin": thin, "kernels": [gk.kernels.Metropolis("mu")], "rng": 1}
    fit = build_combined_model().sample(15, **options)
    longer = build_combined_model().sample(100, **options)
    assert longer.partitions["y"].labelled_draws[1] == 8 > fit.partitions["y"].labelled_draws[1]
    assert_same_draws(gk.Model(*fit.graph.variables).resume(fit, 85), longer)
    for extra_draws in 22, 63:
        fit.save(tmp_path / "run.nc")
        fit = build_combined_model().resume(
            build_combined_model().load(tmp_path / "run.nc"),
            extra_draws,
            kernels=options["kernels"],
        )
    assert_same_draws(fit, longer)


@attrs.frozen
class CountingKernel(gk.Kernel):
    variable: gk.Variable
    key: str
    count: np.ndarray | None = None

    def bind(self, state):
        return attrs.evolve(super().bind(state), count=state.memory(self.key, 0))

    def step(self, state, rng):
        self.count[0] += 2
        state[self.variable] = self.count[0]


@pytest.mark.parametrize("key", ["sweep", "capacity", "rng", "values"])
def test_a_kernels_memory_may_have_any_name(key):
    model = gk.Model(gk.Normal("a", mean=0, sd=1))
    fit = model.sample(5, warmup=0, chains=1, kernels=[CountingKernel("a", key)], rng=1)
    np.testing.assert_array_equal(model.resume(fit)["a"][0], np.arange(2, 21, 2))


def test_resume_with_mismatched_run_raises():
    model = build_combined_model()
    fit = model.sample(10, rng=1)
    with pytest.raises(ValueError, match=r"kernels were .*Metropolis"):
        model.resume(fit, 5, kernels=[gk.kernels.Metropolis("mu")])
    with pytest.raises(ValueError, match="selection"):
        model.resume(fit.isel(draw=slice(5)), 5)
    with pytest.raises(ValueError, match="mean of 'mu'"):
        gk.Model(build_normal(mean=1), build_counts()).resume(fit, 5)


def test_exception_preserves_completed_draws():
    z = gk.Normal("z", mean=0, sd=1)
    with pytest.raises(ZeroDivisionError, match="'z' in sweep 1500") as exception_info:
        gk.Model(z).sample(kernels=[FailingKernel(z, 1500)], rng=1)
    assert exception_info.value.fit.interrupted
    assert_same_draws(
        exception_info.value.fit, gk.Model(z).sample(499, kernels=[FailingKernel(z, 0)], rng=1)
    )


def interrupt_after(monkeypatch, sweep):
    add = Store.add

    def add_and_interrupt(store, *arguments):
        add(store, *arguments)
        if store.sweep >= sweep:
            monkeypatch.undo()
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    monkeypatch.setattr(Store, "add", add_and_interrupt)


def test_sigint_preserves_resumable_draws(monkeypatch):
    model = build_combined_model()
    interrupt_after(monkeypatch, 20)
    with pytest.warns(UserWarning, match="Interrupted"):
        fit = model.sample(10**6, warmup=10, rng=1)
    assert fit.interrupted
    assert_same_draws(model.resume(fit, 5), model.sample(fit.shape[1] + 5, warmup=10, rng=1))


def test_sigint_in_warmup_writes_a_checkpoint(monkeypatch, tmp_path):
    path = tmp_path / "run.nc"
    interrupt_after(monkeypatch, 1)
    with pytest.raises(KeyboardInterrupt):
        build_combined_model().sample(30, checkpoint=path, rng=1)
    assert build_combined_model().load(path).shape == (4, 0)
    assert_same_draws(
        build_combined_model().resume(build_combined_model().load(path)),
        build_combined_model().sample(30, rng=1),
    )
    assert_same_draws(
        build_combined_model().sample(30, checkpoint=path), build_combined_model().sample(30, rng=1)
    )


def test_oversized_run_raises_memory_error():
    with pytest.raises(MemoryError, match=r"GB.*Lower draws"):
        build_combined_model().sample(10**13)


def test_progress_bar_requires_terminal_and_delay(monkeypatch, capsys):
    def capture_stderr(delay_seconds, is_terminal, **options):
        monkeypatch.setattr(progress, "DELAY_SECONDS", delay_seconds)
        monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
        build_combined_model().sample(10, rng=1, **options)
        return capsys.readouterr().err

    assert (
        capture_stderr(0, False)
        == capture_stderr(1e6, True)
        == capture_stderr(0, True, progress=False)
        == ""
    )
    assert "1,010/1,010" in capture_stderr(0, True)
    assert "left" in capture_stderr(1e6, False, progress=True)


@pytest.mark.slow
def test_sigint_terminates_a_compiling_process(monkeypatch, tmp_path):
    monkeypatch.setenv("GIBBSKIT_CACHE_DIR", str(tmp_path))
    script = "from tests.sampling import runs; runs.build_combined_model().sample(progress=True)"
    with subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.PIPE) as process:
        stderr_output = b""
        while b"Compiling" not in stderr_output:
            stderr_output += process.stderr.read1()
            assert process.poll() is None
        process.send_signal(signal.SIGINT)
        assert b"KeyboardInterrupt" in process.stderr.read()
