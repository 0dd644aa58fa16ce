"""Environment variables, numba's configuration and the cache directory."""

import os

import numpy as np
import pytest
from numba.core import config

from gibbskit.compiler import Call
from tests.compiler.helpers import read_output, run_compiled, start_script


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    """An empty cache, on disk and in memory."""
    monkeypatch.setenv("GIBBSKIT_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr("gibbskit.compiler.cache._addresses", {})
    monkeypatch.setattr("gibbskit.compiler.translation.functions._compiled", {})
    yield tmp_path / "cache"
    monkeypatch.undo()
    config.reload_config()


def read_past_end(values, out):
    out[0] = values[len(values)]


@pytest.mark.parametrize("source", ["environment", "file", "assignment"])
def test_code_without_bounds_checks_is_not_reused_by_later_runs(
    source, cache_directory, monkeypatch
):
    values = np.arange(3.0)[:2]  # The read stays inside the allocation.
    with monkeypatch.context() as patch:
        if source == "environment":
            patch.setenv("NUMBA_BOUNDSCHECK", "0")
        elif source == "file":
            patch.chdir(cache_directory.parent)
            (cache_directory.parent / ".numba_config.yaml").write_text("boundscheck: 0")
        else:
            patch.setattr(config, "BOUNDSCHECK", 0)
        assert Call(read_past_end, values, np.zeros(1)).addresses
        assert config.BOUNDSCHECK == 0
    with pytest.raises(IndexError):
        run_compiled(read_past_end, values)


def write_one(out):
    out[0] = 1


@pytest.mark.filterwarnings("ignore:Environment variable 'NUMBA_DISABLE_JIT'")
@pytest.mark.parametrize("value", ["", "0", "00", " 0", "false", "1", "2"])
def test_disable_jit_parsing_matches_numba(value, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("NUMBA_DISABLE_JIT", value)
        is_compiled = Call(write_one, np.zeros(1)).addresses is not None
        config.reload_config()
        is_disabled = bool(config.DISABLE_JIT)
    config.reload_config()
    assert is_compiled != is_disabled


def test_a_failed_cache_write_leaves_no_file(cache_directory, monkeypatch):
    def fail_replace(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "replace", fail_replace)
    assert run_compiled(write_one) == [1]
    assert list(cache_directory.iterdir()) == []


SPECIAL_FUNCTION_SCRIPT = """
import numpy as np
from scipy import special
from scipy.special import gammaln
from gibbskit.compiler import Call
def evaluate(out): out[0] = gammaln(4.0) + special.digamma(1.0) + special.xlogy(2.0, 3.0)
out = np.zeros(1)
call = Call(evaluate, out)
call()
print(call.addresses is not None, out[0])
"""


def test_special_functions_compile_with_scipy_array_api(tmp_path, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")
    is_compiled, value = read_output(
        start_script(SPECIAL_FUNCTION_SCRIPT, tmp_path, tmp_path / "cache")
    )
    assert is_compiled == "True"
    assert float(value) == pytest.approx(np.log(54) - np.euler_gamma)
