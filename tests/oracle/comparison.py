"""Runs a generated model at default settings, and compares its results with the oracle's."""

import traceback
import warnings
from dataclasses import dataclass, field

import numpy as np
from arviz_stats.base import array_stats
from scipy import stats

import gibbskit as gk
from tests.oracle import user_variables
from tests.oracle.models import generate_model
from tests.oracle.quadrature import UnresolvedError, compute_reference

FALSE_POSITIVE_RATE = 0.01
"""For a whole suite of models, by Bonferroni's inequality."""
MAX_COMPARISONS_PER_MODEL = 40
MAX_ATTEMPTS = 20
SLOW_LOO_INTERVAL = 5
"""Where `loo` takes longer than sampling, only one variant in this many calls it."""
LOO_ERROR_RANGE = 0.01, 0.08
"""Limits on a reliable row's standard error. The upper one keeps importance ratios of infinite
variance from passing any score; the lower one allows for the bias of Pareto smoothing."""


@dataclass
class Outcome:
    description: str
    rejected_count: int = 0
    """The number of earlier attempts that the oracle could not integrate."""
    has_convergence_warning: bool = False
    moment_errors: list[float] = field(default_factory=list)
    """In standard errors, as is `loo_errors`."""
    loo_errors: list[float] = field(default_factory=list)
    unreliable_row_count: int = 0
    failures: list[str] = field(default_factory=list)


def generate_case(form, variant):
    """The first model that the oracle resolves, its reference, and the number rejected."""
    for attempt in range(MAX_ATTEMPTS):
        specification = generate_model(form, variant, attempt)
        try:
            return specification, compute_reference(specification), attempt
        except UnresolvedError:
            continue
    raise UnresolvedError(f"form={form}, variant={variant}: {MAX_ATTEMPTS} models are unresolved.")


def execute_source(source):
    namespace = {**vars(user_variables), "nan": np.nan}
    exec(source, namespace)
    return namespace


def compute_threshold(ess, model_count):
    """A Student t quantile, since a standard error from `ess` draws is itself an estimate, with
    about `ess` / 5 degrees of freedom."""
    tail = FALSE_POSITIVE_RATE / (2 * model_count * MAX_COMPARISONS_PER_MODEL)
    return stats.t.isf(tail, max(ess, 100) / 5)


def _compare_moments(outcome, fit, namespace, reference, model_count):
    """Returns the smallest effective sample size."""
    effective_sizes, draws_by_source = [], {}
    for label, moment in reference.moments.items():
        if moment.source not in draws_by_source:
            draws = np.asarray(fit[eval(moment.source, namespace)], float)
            draws_by_source[moment.source] = draws[..., 0] if draws.ndim == 3 else draws
        draws = moment.transform(draws_by_source[moment.source])
        if not np.isfinite(draws).all():
            outcome.failures.append(f"{label}: draws are not finite, expected {moment.mean:.6g}")
            continue
        standardized = (draws - draws.mean()) / (draws.std() or 1)
        ess = min(float(array_stats.ess(standardized, method="mean")), draws.size)
        effective_sizes.append(ess)
        # The larger sd keeps a skewed statistic's error sub-Gaussian in both directions.
        standard_error = max(moment.sd, draws.std()) / np.sqrt(ess)
        rounding_error = 1e-12 * max(1, abs(moment.mean))
        error = (draws.mean() - moment.mean) / (
            np.hypot(standard_error, moment.error) + rounding_error
        )
        outcome.moment_errors.append(error)
        if not abs(error) < compute_threshold(ess, model_count):
            outcome.failures.append(
                f"{label}: mean {draws.mean():.6g}, expected {moment.mean:.6g} "
                f"(z={error:.1f}, ess={ess:.0f})"
            )
    return min(effective_sizes, default=100)


def _compare_loo(outcome, fit, reference, ess, model_count):
    pointwise = fit.loo("y").pointwise
    outcome.unreliable_row_count = int((~pointwise.reliable).sum())
    standard_errors = np.clip(reference.ratio_sd / np.sqrt(ess), *LOO_ERROR_RANGE)
    errors = (pointwise.elpd - reference.elpd) / np.hypot(standard_errors, reference.elpd_error)
    for row in np.flatnonzero(pointwise.reliable):
        outcome.loo_errors.append(errors.iloc[row])
        if not abs(errors.iloc[row]) < compute_threshold(ess, model_count):
            outcome.failures.append(
                f"loo row {pointwise.index[row]}: elpd {pointwise.elpd.iloc[row]:.3f}, expected "
                f"{reference.elpd[row]:.3f} (pareto_k={pointwise.pareto_k.iloc[row]:.2f}, "
                f"ratio_sd={reference.ratio_sd[row]:.2g}, ess={ess:.0f})"
            )


def compare_program(source, reference, seed, model_count, *, include_loo=True):
    """`model_count` is the size of the suite, which sets the threshold."""
    outcome = Outcome(f"{source}\nfit = gk.Model(y).sample(rng={seed})")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        warnings.filterwarnings("ignore", "The leave-one-out scores")
        try:
            namespace = execute_source(source)
            fit = gk.Model(namespace["y"]).sample(rng=seed)
            outcome.has_convergence_warning = any(
                x.category is gk.ConvergenceWarning for x in caught
            )
            if not outcome.has_convergence_warning:
                ess = _compare_moments(outcome, fit, namespace, reference, model_count)
                if include_loo:
                    _compare_loo(outcome, fit, reference, ess, model_count)
        except Exception:
            outcome.failures.append(traceback.format_exc(limit=-3))
    unexpected = (x for x in caught if x.category is not gk.ConvergenceWarning)
    outcome.failures += sorted({f"{x.filename}:{x.lineno}: {x.message!r}" for x in unexpected})
    assert len(outcome.moment_errors) + len(outcome.loo_errors) <= MAX_COMPARISONS_PER_MODEL
    return outcome


def compare_model(form, variant, model_count):
    specification, reference, rejected_count = generate_case(form, variant)
    source = f"# form={form}, variant={variant}\n{specification.source}"
    include_loo = not specification.has_slow_loo or variant % SLOW_LOO_INTERVAL == 0
    seed = 1000 * form + variant
    outcome = compare_program(source, reference, seed, model_count, include_loo=include_loo)
    outcome.rejected_count = rejected_count
    return outcome
