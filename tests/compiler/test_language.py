"""Compiled code has Python's semantics, or else the function is not compiled."""

import math
from typing import Any

import attrs
import numpy as np
import psutil
import pytest
from scipy import special

import gibbskit as gk
from gibbskit.compiler import (
    Call,
    CompilationWarning,
    PassedByReference,
    combine_objects,
    named,
    pack,
    run_function,
    unpack,
)
from gibbskit.compiler.primitives import exp_vectorized, hash_to_uniform, multiply_add
from gibbskit.compiler.translation.samplers import _COMPOSITE, _SAMPLERS
from tests.compiler.helpers import run_compiled


def assert_matches_python(function, *arguments, size=1):
    expected = np.zeros(size)
    function(*arguments, expected)
    assert run_compiled(function, *arguments, size=size) == pytest.approx(expected, rel=1e-14)
    return expected.tolist()


@attrs.frozen
class Line:
    slope: float
    intercept: float = 1.0
    LIMIT = 7.0

    @property
    def root(self):
        return -self.intercept / self.slope

    @staticmethod
    def double_value(x):
        return 2 * x

    def evaluate(self, x, *, shift=0.5):
        return self.slope * (x + shift) + self.intercept


@attrs.frozen
class SteepLine(Line):
    def evaluate(self, x):
        return 10 * super().evaluate(x, shift=1) + super().root

    def double_value(self, *x):
        doubled = super(SteepLine, self).double_value(1)  # noqa: UP008
        return super().evaluate(*x) + super().evaluate(x[0]) + doubled


def test_methods_properties_defaults_and_new_objects():
    def write_result(line, out):
        out[0] = (
            line.evaluate(2) + line.evaluate(2, shift=line.LIMIT) + line.double_value(line.root)
        )
        out[1] = attrs.evolve(line, intercept=4).root
        out[2] = Line(5).root + type(line)(slope=6, intercept=2).root + line.__class__(8).root
        out[3] = line.slope**-1 + Line.evaluate(line, 3)

    assert_matches_python(write_result, Line(2), size=4)


def test_static_methods_of_a_plain_class_compile():
    def write_result(line, out):
        out[0] = gk.Poisson.log_density(3.0, line.slope)

    assert assert_matches_python(write_result, Line(2)) == pytest.approx([np.log(8 / 6) - 2])


def test_a_negative_power_of_an_integer_is_a_fraction():
    def write_result(power, out):
        out[0] = 2**power + (power + 6) ** -1 + out[(power + 2) ** 2]

    assert assert_matches_python(write_result, -2) == [0.5]


def test_super_calls_match_python():
    def write_result(line, out):
        out[0], out[1] = line.evaluate(2), line.double_value(2)

    assert assert_matches_python(write_result, SteepLine(2), size=2) == [69.5, 14]


@pytest.mark.parametrize("dtype", [float, np.float32, np.int8, np.uint32, bool])
def test_entries_and_rows_of_arrays(dtype):
    def write_result(x, out):
        copy = x.copy()
        copy[-1, np.uint64(1), -2] = 1
        plane = copy[-1]
        plane[0][len(plane)] = 0
        out[0], out[1], out[2] = plane[1, 2], copy[1, 0][3], x[1][-1, -1]
        out[3], out[4] = plane.sum(), plane.T[1:, 2].sum() + plane.size + plane[1].nbytes

    assert_matches_python(write_result, (np.arange(24).reshape(2, 3, 4) % 7).astype(dtype), size=5)


@pytest.mark.parametrize(("start", "stop"), [(2, 5), (-3, 2), (4, 4), (5, 2)])
def test_ranges_match_python(start, stop):
    def write_result(start, stop, out):
        steps = range(start, stop)
        for j in steps:
            out[0] += j
        for j in range(stop, start, -2):
            out[1] += j
        for j in range(int(start / 2)):
            out[2] += j + len(steps)
        for j in range(start, stop) if start > 0 else range(start, stop, 2):
            out[3] += j

    assert_matches_python(write_result, start, stop, size=4)


def test_arrays_from_a_shared_allocating_function_are_freed():
    def make_array(size):
        array = np.zeros((2, size))
        array[1, -1] = size
        return array[1]

    def write_result(size, out):
        for _ in range(2000):
            out[0] += make_array(size).sum()

    run_compiled(write_result, 1)
    initial_rss = psutil.Process().memory_info().rss
    assert run_compiled(write_result, 10_000) == [2e7]
    assert psutil.Process().memory_info().rss - initial_rss < 1e8
    assert assert_matches_python(
        lambda out: out.fill(sum([make_array(j)[-1] for j in range(1, 50)]))
    ) == [1225]
    assert assert_matches_python(lambda out: out.fill(make_array(3).sum())) == [3]


def test_unused_variadic_keywords_are_allowed():
    def compute_total(x, *others, scale=2.0, **_):
        return scale * (x + others[0])

    def write_result(out):
        out[0] = compute_total(1, 2) + compute_total(1, 2, scale=1.0)

    assert assert_matches_python(write_result) == [9]


@pytest.mark.parametrize("annotation", [float | Any, float | None, "float | Any", "float"])
def test_a_float_field_is_converted_for_every_annotation_form(annotation):
    def write_result(item, out):
        out[0] = item.x * 2**62

    item = attrs.make_class("Item", {"x": attrs.field(type=annotation)}, frozen=True)(4)
    assert assert_matches_python(write_result, item) == [2.0**64]


def test_one_method_name_with_two_signatures():
    @attrs.frozen
    class Plane:
        def evaluate(self, x, y):
            return x * y

    def write_result(line, plane, out):
        out[0] = line.evaluate(1) + plane.evaluate(2, 3)

    assert_matches_python(write_result, Line(2), Plane())


def test_compiled_code_is_shared_across_values_and_array_sizes():
    def write_result(line, x, out):
        out[0] = line.evaluate(x.sum())

    cases = (Line(2), np.ones(2)), (Line(2.5, 3), np.ones(9))
    assert len({Call(write_result, *case, np.zeros(1)).addresses[0] for case in cases}) == 1


def test_lists_of_heterogeneous_objects():
    @attrs.frozen
    class Table(PassedByReference):
        values: np.ndarray

        def evaluate(self, x):
            return self.values[x]

    def write_result(total, out):
        out[0] = total.evaluate(1)

    assert assert_matches_python(
        write_result, combine_objects([Line(2), Table(np.arange(3.0)), Line(4)], "evaluate")
    ) == [12]


def test_pack_and_unpack():
    def write_result(item, out):
        pack(named(b=item.b.T, a=item.a + 1), out, 1)
        out[0] = unpack(item, out, 1).b[0, 1]

    assert assert_matches_python(write_result, named(a=1, b=[[2, 3], [4, 5]]), size=6) == [
        4,
        2,
        2,
        4,
        3,
        5,
    ]


@pytest.mark.parametrize("x", [0.01, 3.7, 650.0])
def test_special_functions(x):
    def write_result(x, out):
        out[0], out[1], out[2] = special.gammaln(x), special.betaln(x, 2), special.i0e(x)
        out[3], out[4], out[5] = special.xlogy(0, x), special.expit(x), math.lgamma(x)
        out[6], out[7] = exp_vectorized(-x), hash_to_uniform(12345, int(x))
        out[8] = multiply_add(x, 3, 0.5)

    assert_matches_python(write_result, x, size=9)


CALLS = """beta(.3,2) beta(2,3) binomial(7,.3) binomial(900,.6) chisquare(3) exponential(2) f(3,4)
gamma(.4,scale=2) geometric(.2) geometric(.6) gumbel(1,2) integers(9) integers(-5,2**40)
laplace(1,2) logistic(1,2) lognormal(1,2) negative_binomial(2.5,.3) normal(scale=2,loc=1) normal()
pareto(3) poisson(3)
poisson(900) power(3) random() rayleigh(2) standard_cauchy() standard_exponential()
standard_gamma(3) standard_normal() standard_t(3) uniform(2,5) vonmises(1,2) wald(2,3) weibull(2)
normal(1,2,size=3)[2] poisson(p)[1] multinomial(9,p)[1] dirichlet(p)[1] dirichlet(p/9)[1]"""
RNG_CALLS = CALLS.split()


def test_every_rng_method_matches_numpy():
    assert {draw.partition("(")[0] for draw in RNG_CALLS} == {*_SAMPLERS, *_COMPOSITE}
    lines = "".join(f"\n  out[i, {j}] = rng.{draw}" for j, draw in enumerate(RNG_CALLS))
    scope = {}
    exec(f"def write_result(rng, p, out):\n for i in range(len(out)):{lines}", scope)
    results = np.zeros((2, 50, len(RNG_CALLS)))
    for out, operation_count in zip(results, (0, np.inf), strict=True):
        run_function(
            scope["write_result"],
            np.random.default_rng(1),
            np.array([0.2, 0.5, 0.3]),
            out,
            operation_count=operation_count,
        )
    np.testing.assert_allclose(*results, rtol=1e-13)


def test_normal_draws_match_numpy_in_the_tails():
    def write_result(rng, out):
        for j in range(len(out)):
            out[j] = rng.standard_normal()

    expected = np.random.default_rng(1).standard_normal(10**6)
    assert (abs(expected) > 3.66).sum() > 100  # Beyond the ziggurat's last layer.
    actual = run_compiled(write_result, np.random.default_rng(1), size=len(expected))
    np.testing.assert_allclose(actual, expected, rtol=1e-15)


@pytest.mark.parametrize("p", [np.nan, 0.0, 1.5])
def test_invalid_rng_parameter_raises(p):
    def write_result(rng, p, out):
        out[0] = rng.geometric(p)

    with pytest.raises(ValueError, match="geometric"):
        run_compiled(write_result, np.random.default_rng(0), p)


@attrs.frozen
class Converted:
    x: float = attrs.field(converter=abs)


@attrs.frozen(init=False)
class CustomInit:
    x: float

    def __init__(self, x):
        self.__attrs_init__(abs(x))


@attrs.frozen
class PostInit:
    x: float

    def __attrs_post_init__(self):
        object.__setattr__(self, "x", abs(self.x))


@attrs.frozen
class Plain:
    x: float


class UndecoratedInit(Plain):
    def __init__(self, x):
        super().__init__(abs(x))


def define_function(source):
    """Compile `source` under a unique filename, since warnings are deduplicated by file."""
    scope = {"attrs": attrs, "np": np}
    exec(
        compile(f"def write_result(item, out):\n {source}", f"<{np.random.random()}>", "exec"),
        scope,
    )
    return scope["write_result"]


@pytest.mark.parametrize("cls", [Converted, CustomInit, PostInit, UndecoratedInit])
@pytest.mark.parametrize("expression", ["attrs.evolve(item, x=-2.0)", "type(item)(-2.0)"])
def test_objects_with_computed_fields_are_constructed_in_python(cls, expression):
    out = np.zeros(1)
    with pytest.warns(CompilationWarning, match=cls.__name__):
        run_function(define_function(f"out[0] = {expression}.x"), cls(1.0), out)
    assert out[0] == 2


def test_an_instance_attribute_shadows_the_class_attribute():
    @attrs.frozen(slots=False)
    class Shadow:
        x = 1.0

        def __attrs_post_init__(self):
            object.__setattr__(self, "x", 2.0)

    out = np.zeros(1)
    with pytest.warns(CompilationWarning):
        run_function(define_function("out[0] = item.x + 0.0"), Shadow(), out)
    assert out[0] == 2


@pytest.mark.parametrize(
    ("statement", "error"),
    [
        ("out[item] = 1", IndexError),
        ("out[-item] = 1", IndexError),
        ("np.zeros((2, 2))[item]", IndexError),
        ("np.zeros((-item, -item))", ValueError),
        ("np.empty((item, 2**62))", ValueError),
        ("assert item < 0", AssertionError),
        ("raise ValueError('too many', item)", ValueError),
        ("raise ValueError(f'{item} is too many')", ValueError),
    ],
)
def test_traceback_includes_the_failing_function(statement, error):
    with pytest.raises(error) as exception_info:
        run_function(define_function(statement), 3, np.zeros(1))
    assert exception_info.traceback[-1].name == "write_result"
