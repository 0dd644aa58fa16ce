import multiprocessing
import resource
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gibbskit as gk
from gibbskit.sampling import checkpoint, collect, workers
from tests.sampling.runs import IGNORE_CONVERGENCE_WARNINGS, assert_same_draws, build_combined_model

pytestmark = IGNORE_CONVERGENCE_WARNINGS


def test_repeated_call_resumes_from_checkpoint(tmp_path):
    for draws in 20, 50, 50, 10:
        fit = build_combined_model().sample(draws, rng=1, checkpoint=tmp_path / "run.nc")
        assert_same_draws(fit, build_combined_model().sample(draws, rng=1))
    assert build_combined_model().load(tmp_path / "run.nc").shape == (4, 50)


@pytest.mark.parametrize(
    "change",
    [
        {"rng": 2},
        {"chains": 2},
        {"warmup": 5},
        {"thin": 2},
        {"init": {"mu": 3}},
        {"kernels": [gk.kernels.Slice("mu")]},
    ],
)
def test_mismatched_checkpoint_raises_and_is_unmodified(tmp_path, change):
    path = tmp_path / "run.nc"
    build_combined_model().sample(5, rng=1, checkpoint=path)
    original_bytes = path.read_bytes()
    with pytest.raises(ValueError, match=rf"run\.nc.*its {next(iter(change))}"):
        build_combined_model().sample(9, **{"rng": 1, **change}, checkpoint=path)
    assert path.read_bytes() == original_bytes


def test_file_created_during_run_is_unmodified(tmp_path):
    model, path = build_combined_model(), tmp_path / "run.nc"
    saved = checkpoint.Checkpoint(path, model.graph)
    path.write_text("notes")
    with pytest.warns(UserWarning, match="another writer"):
        saved.write(model.sample(5, rng=1))
    assert path.read_text() == "notes"


def pause_first_run(monkeypatch, has_started, can_continue):
    """Block the first run after it has locked the checkpoint and before it has written it."""
    advance_chains = collect._advance_chains

    def wait_and_advance(*arguments):
        if not has_started.is_set():
            has_started.set()
            can_continue.wait(120)
        advance_chains(*arguments)

    monkeypatch.setattr(collect, "_advance_chains", wait_and_advance)


@pytest.mark.parametrize("seed", [1, 2, None])
def test_a_second_thread_is_rejected(seed, monkeypatch, tmp_path):
    path, has_started, can_continue = tmp_path / "run.nc", threading.Event(), threading.Event()
    pause_first_run(monkeypatch, has_started, can_continue)
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(build_combined_model().sample, 5, rng=1, checkpoint=path)
        assert has_started.wait(120)
        try:
            for _ in range(2):  # A rejected run must not release the lock.
                with pytest.raises(ValueError, match=r"run\.nc.*in use by another run"):
                    build_combined_model().sample(5, rng=seed, checkpoint=path)
            build_combined_model().sample(5, rng=seed, checkpoint=tmp_path / "other.nc")
        finally:
            can_continue.set()
    assert_same_draws(build_combined_model().load(path), first.result())
    assert {file.name for file in tmp_path.iterdir()} == {"run.nc", "other.nc"}


def test_a_second_process_is_rejected_until_the_first_is_killed(monkeypatch, tmp_path):
    model, path, context = (
        build_combined_model(),
        tmp_path / "run.nc",
        multiprocessing.get_context("fork"),
    )
    has_started = context.Event()
    pause_first_run(monkeypatch, has_started, threading.Event())
    process = context.Process(target=model.sample, kwargs={"rng": 1, "checkpoint": path})
    process.start()
    try:
        assert has_started.wait(120)
        with pytest.raises(ValueError, match="in use by another run"):
            model.sample(5, rng=2, checkpoint=path)
    finally:
        process.kill()
        process.join()
    assert_same_draws(model.sample(5, rng=2, checkpoint=path), model.sample(5, rng=2))
    assert list(tmp_path.iterdir()) == [path]


def test_a_run_that_finished_before_the_lock_was_taken_is_not_overwritten(tmp_path):
    model, path = build_combined_model(), tmp_path / "run.nc"
    late_checkpoint = checkpoint.Checkpoint(path, model.graph)
    model.sample(5, rng=1, checkpoint=path)
    with pytest.raises(ValueError, match="another run"), late_checkpoint.lock():
        pass


def test_full_disk_preserves_file_and_run(tmp_path):
    path, limits = tmp_path / "run.nc", resource.getrlimit(resource.RLIMIT_FSIZE)
    first = build_combined_model().sample(5, rng=1, checkpoint=path)
    resource.setrlimit(resource.RLIMIT_FSIZE, (path.stat().st_size, limits[1]))
    try:
        with pytest.warns(UserWarning, match="checkpoint was not written"):
            fit = build_combined_model().sample(2000, rng=1, checkpoint=path)
        with pytest.raises(OSError, match=r"run\.nc"):
            fit.save(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert fit.shape == (4, 2000)
    assert_same_draws(build_combined_model().load(path), first)
    assert list(tmp_path.iterdir()) == [path]


def test_write_failure_preserves_run(monkeypatch, tmp_path):
    def save(fit, path):
        raise MemoryError

    monkeypatch.setattr(gk.Posterior, "save", save)
    with pytest.warns(UserWarning, match="not written: MemoryError"):
        fit = build_combined_model().sample(5, rng=1, checkpoint=tmp_path / "run.nc")
    assert_same_draws(fit, build_combined_model().sample(5, rng=1))


@pytest.mark.slow
def test_run_resumes_after_repeated_kills(monkeypatch, tmp_path):
    model, path, options = (
        build_combined_model(),
        tmp_path / "run.nc",
        {"draws": 3000, "warmup": 30, "rng": 1},
    )
    expected, rng, saved_sweeps = model.sample(**options), np.random.default_rng(0), []
    expected.save(tmp_path / "imports.nc")

    def sample_with_continuous_writes():
        (
            checkpoint.MIN_INTERVAL_SECONDS,
            checkpoint.MAX_WRITE_TIME_FRACTION,
            workers.LocalWorker.round_seconds,
        ) = 0, 1, 1e-4
        model.sample(**options, checkpoint=path)

    for _ in range(20):
        process = multiprocessing.get_context("fork").Process(target=sample_with_continuous_writes)
        process.start()
        while not path.exists() and process.is_alive():
            time.sleep(0.01)
        time.sleep(rng.uniform(0, 1.5))
        process.kill()
        process.join()
        saved_sweeps.append(model.load(path).continuation.sweep)
    assert saved_sweeps == sorted(saved_sweeps)
    assert saved_sweeps[0] < saved_sweeps[-1] < 3030
    assert_same_draws(model.sample(**options, checkpoint=path), expected)
