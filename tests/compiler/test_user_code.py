"""Users' families and kernels in complete runs, whether or not they compile."""

import warnings

import attrs
import numpy as np
import pytest
from scipy import stats

import gibbskit as gk
from gibbskit.compiler import Call
from tests.testing.extensions import GeometricBeta, LogWalk

pytestmark = pytest.mark.filterwarnings("ignore::gibbskit.ConvergenceWarning")


def sample_cluster_counts(family):
    model = gk.Model(gk.Mixture("m", family, observed=[0, 1, 9]))
    return model.sample(20, warmup=0, chains=2, rng=1).clusters("m").n_clusters()


def test_an_uncompilable_family_gives_identical_draws_and_one_warning():
    @attrs.frozen(kw_only=True)
    class UsesScipy(GeometricBeta):
        def log_prior(self, theta):
            return stats.beta.logpdf(theta.p, self.a, self.b)

        def log_likelihood(self, theta, y):
            return stats.geom.logpmf(y + 1, theta.p)

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        counts = sample_cluster_counts(UsesScipy(a=2, b=3))
    (message,) = (str(w.message) for w in caught if w.category is gk.CompilationWarning)
    method = UsesScipy.log_prior if "log_prior" in message else UsesScipy.log_likelihood
    assert (
        f"{method.__qualname__} ({__file__}, line {method.__code__.co_firstlineno + 1})" in message
    )
    assert len(message) < len(__file__) + 250
    np.testing.assert_array_equal(counts, sample_cluster_counts(GeometricBeta(a=2, b=3)))


def build_normal_model():
    mu, tau = gk.Normal("mu", mean=0, precision=2), gk.Gamma("tau", shape=9, scale=0.5)
    return gk.Model(gk.Normal("x", mean=mu, precision=tau, observed=[0.3, 1.1, 1.5]))


def test_a_kernel_that_cannot_compile_leaves_the_others_compiled():
    @attrs.frozen
    class UncompilableWalk(LogWalk):
        def log_hastings(self, old, new):
            return stats.expon.logpdf(np.log(old) + 50) - stats.expon.logpdf(np.log(new) + 50)

    uncompiled, compiled = (
        build_normal_model().chain(kernels=[k("tau")], rng=1) for k in (UncompilableWalk, LogWalk)
    )
    with pytest.warns(gk.CompilationWarning, match="UncompilableWalk.log_hastings"):
        calls = uncompiled.start().calls
    assert [isinstance(c, Call) and c.addresses is not None for c in calls] == [True, False]
    np.testing.assert_allclose(
        uncompiled.take(30).collect()["mu"], compiled.take(30).collect()["mu"]
    )


def test_an_array_in_another_byte_order_is_not_misread():
    def copy_first(source, out):
        out[0] = source[0]

    out = np.zeros(1)
    with pytest.warns(gk.CompilationWarning):
        Call(copy_first, np.array([2.0], np.dtype(float).newbyteorder()), out)()
    assert out[0] == 2


def test_traceback_includes_the_failing_kernel_method():
    @attrs.frozen
    class OutOfBoundsWalk(LogWalk):
        def log_hastings(self, old, new):
            return np.zeros(2)[int(new)]

    with pytest.raises(IndexError) as caught:
        build_normal_model().sample(kernels=[OutOfBoundsWalk("tau")], rng=1)
    assert caught.traceback[-1].name == "log_hastings"


def test_a_computed_field_is_recomputed_from_a_variable_hyperparameter():
    @attrs.frozen(kw_only=True)
    class Cached(GeometricBeta):
        total: float = attrs.field(init=False)

        def __attrs_post_init__(self):
            object.__setattr__(self, "total", self.a + self.b)

    a = gk.Gamma("a", shape=2, rate=1)
    formula = Cached(a=a, b=3.0).build_formula(gk.Model(a).graph)
    assert formula.evaluate_at(np.array([5.0]), 0).total == 8


def test_a_mixin_that_changes_a_formula_resets_inherited_optimizations():
    class Doubled:
        def log_likelihood(self, theta, y, exposure=1.0):
            return gk.densities.poisson(y, 2 * theta.rate * exposure)

    class Mixed(Doubled, gk.PoissonGamma):
        pass

    assert Mixed.log_kernel is gk.ConjugateFamily.log_kernel
