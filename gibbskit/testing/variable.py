"""`check_variable`: whether a variable's methods all describe one distribution."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from gibbskit.mixtures.mixture import Mixture
from gibbskit.testing import variable_distributions, variable_formulas
from gibbskit.testing.checks import Check, PropertyError, run_checks
from gibbskit.testing.variable_case import VariableCase
from gibbskit.variables.variable import Variable


def check_variable(variable: Variable, *, rng: Any = 0) -> None:
    """Raise `AssertionError`, naming each failed property with an example, unless all hold.

    The properties are that draws lie in the support; that the density totals 1 and draws follow
    it; that `log_cdf` and `log_survival` are its integrals, far into both tails; that `log_kernel`
    and `build_kernel` agree with `log_density`; and that compiled code agrees with Python.

    `variable` must be unobserved, with constant and moderate parameters, whose draws neither
    overflow nor round to 0 or 1. Its first and last rows are checked. The density of a constrained
    vector or matrix is that of its free entries, such as one triangle of a covariance matrix.
    If the support does not declare the constraint, it may instead be per volume of the subspace.
    """
    run_checks(variable_checks(variable, rng=rng))


def variable_checks(variable: Variable, *, rng: Any = 0) -> list[Check]:
    """The properties of `check_variable`, each to be called, for `pytest.mark.parametrize`."""
    if isinstance(variable, Mixture):
        raise TypeError(f"Check {variable.title} with check_family and check_sampler.")
    if not isinstance(variable, Variable):
        raise TypeError(f"check_variable takes an instance of a Variable, not {variable!r}.")
    if variable.parents or variable.is_observed:
        raise ValueError(
            f"check_variable needs constant parameters and no observed data in {variable.title}."
        )
    seed = int(np.random.default_rng(rng).integers(2**62))
    cases = [VariableCase(variable, row, seed) for row in sorted({0, variable.row_count - 1})]
    is_scalar, has_tails = not variable.support.event_rank, bool(cases[0].get_tail_functions())
    tests = [
        variable_distributions.draws_are_in_the_support,
        *[variable_distributions.density_totals_one] * is_scalar,
        variable_distributions.draws_follow_the_density,
        *[variable_distributions.tails_follow_the_density] * has_tails,
        variable_formulas.kernels_agree,
        variable_formulas.compiled_agrees,
    ]
    subject = type(variable).__name__
    return [Check(subject, x.__name__, functools.partial(_run_cases, x, cases)) for x in tests]


@np.errstate(all="ignore")
def _run_cases(test: Callable[[VariableCase], None], cases: list[VariableCase]) -> None:
    for case in cases:
        try:
            test(case)
        except PropertyError as error:
            row = f"row {case.row} of " if len(cases) > 1 else ""
            raise PropertyError(f"{error}\nExample: {row}{case.variable}") from None
