"""Random models at default settings agree with an independent oracle.

A failure prints the model's program. To rerun one form:
pytest -m slow "tests/oracle/test_random_models.py::test_form_matches_oracle[17]"
"""

import functools

import numpy as np
import pytest

from tests.oracle.comparison import compare_model

QUICK_FORMS, QUICK_VARIANT_COUNT = (0, 2, 3, 7, 9), 8
FORM_COUNT, VARIANT_COUNT = 100, 30
MAX_WARNING_FRACTION = 0.15


@functools.cache
def compare_form(form, variant_count, form_count):
    return [compare_model(form, x, variant_count * form_count) for x in range(variant_count)]


def assert_no_failures(outcomes):
    reports = ["\n".join([x.description, *x.failures]) for x in outcomes if x.failures]
    assert not reports, "\n\n".join(reports)


def assert_enough_comparisons(outcomes_by_form):
    """Warnings, unreliable rows and unresolved models skip comparisons, so they must be rare."""
    outcomes = [outcome for outcomes in outcomes_by_form for outcome in outcomes]
    assert np.mean([x.has_convergence_warning for x in outcomes]) < MAX_WARNING_FRACTION
    assert np.mean([x.rejected_count > 0 for x in outcomes]) < 0.15
    assert np.mean([len(x.moment_errors) for x in outcomes]) > 6
    reliable_row_count = sum(len(x.loo_errors) for x in outcomes)
    assert reliable_row_count > 4 * sum(x.unreliable_row_count for x in outcomes)
    # A standard normal's is 0.67: standard errors are neither inflated nor exceeded in bulk.
    assert 0.5 < np.median(np.abs(np.concatenate([x.moment_errors for x in outcomes]))) < 0.85


@pytest.mark.parametrize("form", QUICK_FORMS)
def test_quick_form_matches_oracle(form):
    assert_no_failures(compare_form(form, QUICK_VARIANT_COUNT, len(QUICK_FORMS)))


def test_quick_forms_make_enough_comparisons():
    assert_enough_comparisons(
        compare_form(form, QUICK_VARIANT_COUNT, len(QUICK_FORMS)) for form in QUICK_FORMS
    )


@pytest.mark.slow
@pytest.mark.parametrize("form", range(FORM_COUNT))
def test_form_matches_oracle(form):
    assert_no_failures(compare_form(form, VARIANT_COUNT, FORM_COUNT))


@pytest.mark.slow
def test_forms_make_enough_comparisons():
    assert_enough_comparisons(
        compare_form(form, VARIANT_COUNT, FORM_COUNT) for form in range(FORM_COUNT)
    )
