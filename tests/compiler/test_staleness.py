"""Cache invalidation: a stale or mismatched entry would give a wrong posterior."""

import ast
import builtins
import types
from pathlib import Path

import numpy as np
import pytest

from gibbskit.compiler import Call, CompilationWarning, digest
from tests.compiler.helpers import read_output, run_compiled, start_script

CLASS = "@attrs.frozen\nclass Subject(Base):\n def get(self): return {}\n"
# Each is a notebook cell in which `get()` gives the number VALUE.
CELLS = {
    "literal": "def get(): return VALUE",
    "default": "def get(x=VALUE): return x",
    "keyword default": "def get(*, x=VALUE): return x",
    "closure": "def make(x):\n def get(): return x\n return get\nget = make(VALUE)",
    "global": "X = VALUE\ndef get(): return X",
    "tuple": "X = (0.5, VALUE)\ndef get(): return X[1]",
    "array": "X = np.zeros(2000); X[1000] = VALUE\ndef get(): return X[1000]",
    "large array": "X = np.zeros(200_000); X[1000] = VALUE\ndef get(): return X[1000]",
    "module.constant": "module.X = VALUE\ndef get(): return module.X",
    "module.helper": "module.f = lambda: VALUE\ndef get(): return module.f()",
    "helper's helper": "def f(): return VALUE\ndef g(): return f()\ndef get(): return g()",
    "inner function": "X = VALUE\ndef get():\n def f(): return X\n return f()",
    "numba helper": "import numba\nX = VALUE\nf = numba.njit(lambda: X)\ndef get(): return f()",
    "method": "class Base:\n def f(self): return VALUE\n" + CLASS.format("self.f()"),
    "class constant": "class Base:\n X = VALUE\n" + CLASS.format("self.X"),
    "property": "class Base:\n x = property(lambda self: VALUE)\n" + CLASS.format("self.x"),
    "static": "class Base:\n f = staticmethod(lambda: VALUE)\n" + CLASS.format("self.f()"),
    "field default": "@attrs.frozen\nclass A:\n x: float = VALUE\ndef get(): return A().x",
    "super": "class Base:\n def get(self): return VALUE\n" + CLASS.format("super().get()"),
    "function attribute": "def get(): return get.x\nget.x = VALUE",
    "nested attribute": "def f(): pass\nf.g = lambda: f.g.x\nf.g.x = VALUE\nget = lambda: f.g()",
    "method attribute": "class Base:\n def f(self): pass\n f.x = VALUE\n"
    + CLASS.format("self.f.x"),
    "numba attribute": "import numba\nf = numba.njit(lambda: 0)\nf.x = VALUE\nget = lambda: f.x",
    "numba type": "import numba\nT = numba.int8 if VALUE == 1 else numba.int16\n"
    "def get(): return 1 + T(256) / 256",
    "namespace class": "class A:\n class B: X = VALUE\ndef get(): return A.B.X",
    "library attribute": "np.linalg.user_constant = VALUE\nget = lambda: np.linalg.user_constant",
    "shadowed library": "module.__name__ = 'statistics'\nmodule.X = VALUE\nget = lambda: module.X",
    "builtin": "import builtins\nbuiltins.user_constant = VALUE\nget = lambda: user_constant",
    "float subclass": "class F(float):\n __repr__ = lambda _: 'F'\nX = F(VALUE)\nget = lambda: X",
    "enum": "import enum\nclass E(enum.Enum):\n A = VALUE\n __repr__ = lambda _: 'A'\n"
    "def get(): return E['A'].value",
    "array allocation": "def f(): return np.zeros(2) + VALUE\ndef get(): return f()[0]",
}


def create_notebook_scope():
    scope = {"__name__": "__main__", "module": types.ModuleType("helpers")}
    exec("import attrs, numpy as np\ndef write_result(out): out[0] = get()", scope)
    return scope


@pytest.mark.parametrize("cell", CELLS.values(), ids=CELLS)
def test_redefinition_invalidates_the_cache(cell, monkeypatch):
    for module in builtins, np.linalg:
        monkeypatch.setattr(module, "user_constant", 0.0, raising=False)
    scope = create_notebook_scope()
    if "class Subject" in cell:
        cell += "def get(): return Subject().get()"
    for value in 1.0, 2.0, 1.0:
        exec(cell.replace("VALUE", str(value)), scope)
        assert run_compiled(scope["write_result"]) == [value]


# Each reads VALUE from a source that the digest does not cover.
UNCACHEABLE_CELLS = {
    "metaclass": "class M(type): X = VALUE\nclass A(metaclass=M): pass\ndef get(): return A.X",
    "descriptor": "class D:\n def __get__(*_): return VALUE\nclass A: X = D()\nget = lambda: A.X",
    "module __getattr__": "def f(name):\n if name == 'X': return VALUE\n raise AttributeError\n"
    "module.__getattr__ = f\ndef get(): return module.X",
    "getattr": "module.X = VALUE\ndef get(): return getattr(module, 'X')",
    "hasattr": "class A: X = 0\ndef get(): return VALUE if hasattr(A, 'X') else 0.0",
    "pruned branch": "X = [0] * int(VALUE - 1)\ndef get(): return 2.0 if X else 1.0",
    "ctypes": "import ctypes\nf = ctypes.CFUNCTYPE(ctypes.c_double)(lambda: VALUE)\n"
    "def get(): return f()",
    "tuple of jitted": "X = VALUE\nT = (numba.njit(lambda: X),)\ndef get(): return T[0]()",
    "tuple of jitable": "T = (numba.extending.register_jitable(lambda: VALUE),)\n"
    "def get(): return T[0]()",
    "vectorize": "f = numba.vectorize(lambda x: x + VALUE)\ndef get(): return f(0.0)",
    "overload": "import statistics\n"
    "numba.extending.overload(statistics.fmean)(lambda data: lambda data: -1.0)\n"
    "def get(): return statistics.fmean((VALUE, VALUE))",
    "method overload": "numba.extending.overload_method(numba.types.Array, 'tolist')"
    "(lambda array: lambda array: [-1.0])\ndef get(): return np.full(1, VALUE).tolist()[0]",
}


@pytest.mark.parametrize("cell", UNCACHEABLE_CELLS.values(), ids=UNCACHEABLE_CELLS)
def test_code_outside_the_digest_runs_as_python(cell, monkeypatch):
    scope = create_notebook_scope()
    for value in 1.0, 2.0:
        monkeypatch.setattr("gibbskit.compiler.call._reported", set())
        exec("import numba\n" + cell.replace("VALUE", str(value)), scope)
        out = np.zeros(1)
        with pytest.warns(CompilationWarning):
            Call(scope["write_result"], out)()
        assert out[0] == value


FUNCTION_ATTRIBUTE_SCRIPT = """
import sys, attrs, gibbskit as gk
def get_value(): return get_value.constant
get_value.constant = float(sys.argv[1])
@attrs.frozen
class Assign(gk.Kernel):
    variable: gk.Variable
    def step(self, state, rng): state[self.variable] = rng.normal(get_value.constant, 0.01)
x = gk.Normal("x", mean=0, sd=100)
print(gk.Model(x).sample(20_000, kernels=[Assign(x)], rng=1)[x].mean())
"""


def test_function_attribute_invalidates_the_compile_cache(tmp_path):
    for value in 1, 10:
        (mean,) = read_output(
            start_script(FUNCTION_ATTRIBUTE_SCRIPT, tmp_path, tmp_path / "cache", str(value))
        )
        assert float(mean) == pytest.approx(value, abs=4 * 0.01 / 80_000**0.5)


@pytest.mark.parametrize("array", ["np.ones(9)", "np.ones(18)[::2]", "np.ones(200_000)"])
def test_an_array_that_is_changed_in_place_and_then_replaced(array):
    scope = create_notebook_scope()
    exec(f"X = {array}\ndef get(): return X[len(X) // 2]", scope)
    assert run_compiled(scope["write_result"]) == [1]
    scope["X"][:] = 2
    assert run_compiled(scope["write_result"]) == [2]
    old_array, scope["X"] = scope["X"], eval(array, {"np": np})
    assert run_compiled(scope["write_result"]) == [1]
    assert old_array[0] == 2


def test_the_core_imports_no_compiled_code_outside_its_hash():
    python_only = {"arguments", "data", "kernel_rule", "registry", "support", "threads", "typing"}
    for path in digest._hash_core()[1]:
        for node in ast.parse(Path(path).read_text(encoding="utf-8")).body:
            if isinstance(node, ast.ImportFrom) and node.module.startswith("gibbskit"):
                parts = {f"{node.module}.{alias.name}".split(".")[1] for alias in node.names}
                assert parts <= {*digest._CORE, *python_only}, path


PLUGIN = """
import attrs, constants
from constants import helper

@attrs.frozen
class Subject:
    def write(self, out):
        out[0] = {method} + helper() + constants.X
"""
SCRIPT = """
import sys, numpy as np, plugin
from gibbskit.compiler import Call
out = np.zeros(1)
call = Call(plugin.Subject.write, plugin.Subject(), out)
call()
assert call.addresses
print(int(out[0]), "compiled" if "numba" in sys.modules else "cached")
"""


def write_plugin(directory, method=1, helper=10, constant=100):
    (directory / "plugin.py").write_text(PLUGIN.format(method=method))
    (directory / "constants.py").write_text(f"X = {constant}\ndef helper(): return {helper}")


def test_edits_between_processes(tmp_path):
    def run_with_edits(*edits):
        write_plugin(tmp_path, *edits)
        return read_output(start_script(SCRIPT, tmp_path, tmp_path / "cache"))

    assert run_with_edits() == ["111", "compiled"]
    assert run_with_edits(2) == ["112", "compiled"]
    assert run_with_edits(2, 20) == ["122", "compiled"]
    assert run_with_edits(2, 20, 200) == ["222", "compiled"]
    assert run_with_edits() == ["111", "cached"]


@pytest.mark.slow
def test_cached_code_that_allocates_arrays_loads_without_numba(tmp_path):
    write_plugin(tmp_path, "constants.zeros(9)[3] + 1")
    with (tmp_path / "constants.py").open("a") as file:
        file.write("\nfrom numpy import zeros")
    for source in "compiled", "cached":
        assert read_output(start_script(SCRIPT, tmp_path, tmp_path / "cache")) == ["111", source]


@pytest.mark.slow
def test_corrupted_or_mismatched_entries_are_replaced(tmp_path):
    cache = tmp_path / "cache"
    write_plugin(tmp_path, 2)
    read_output(start_script(SCRIPT, tmp_path, cache))
    (other_entry,) = cache.iterdir()
    write_plugin(tmp_path)
    read_output(start_script(SCRIPT, tmp_path, cache))
    (path,) = set(cache.iterdir()) - {other_entry}
    content = path.read_bytes()
    for corrupted in (
        b"",
        content[:-9],
        content[:300] + b"damage" + content[306:],
        other_entry.read_bytes(),
    ):
        path.write_bytes(corrupted)
        assert read_output(start_script(SCRIPT, tmp_path, cache)) == ["111", "compiled"]
    assert read_output(start_script(SCRIPT, tmp_path, cache)) == ["111", "cached"]


@pytest.mark.slow
def test_an_unwritable_cache_directory_is_skipped(tmp_path):
    write_plugin(tmp_path)
    initial_paths = set(tmp_path.iterdir())
    assert read_output(start_script(SCRIPT, tmp_path, tmp_path / "plugin.py" / "cache")) == [
        "111",
        "compiled",
    ]
    assert set(tmp_path.iterdir()) == initial_paths


CONCURRENT_SCRIPT = """
import sys, numpy as np
from gibbskit.compiler import run_function
for j in np.roll(range(8), int(sys.argv[1])).tolist():
    def write(out): out[0] = j
    out = np.zeros(1)
    run_function(write, out)
    assert out[0] == j
print("numba" in sys.modules)
"""


@pytest.mark.slow
def test_concurrent_processes_share_the_cache(tmp_path):
    for process in [
        start_script(CONCURRENT_SCRIPT, tmp_path, tmp_path / "cache", str(j)) for j in range(8)
    ]:
        read_output(process)
    assert read_output(start_script(CONCURRENT_SCRIPT, tmp_path, tmp_path / "cache", "0")) == [
        "False"
    ]
    assert len(list((tmp_path / "cache").iterdir())) == 8
