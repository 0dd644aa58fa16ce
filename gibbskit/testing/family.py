"""`check_family`: whether a family's methods all describe one model."""

import functools
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

from gibbskit.family import ConjugateFamily
from gibbskit.family_formulas import Conjugacy
from gibbskit.mixtures.exact import require_constant_fields
from gibbskit.testing import integration
from gibbskit.testing.cases import Case
from gibbskit.testing.checks import Check, PropertyError, run_checks
from gibbskit.testing.distributions import DISTRIBUTION_PROPERTIES
from gibbskit.testing.identities import IDENTITY_PROPERTIES

Property = Callable[[Case], None]


def check_family(family: ConjugateFamily, *, rng: Any = 0) -> None:
    """Raise `AssertionError`, naming each failed property with an example, unless all hold.

    The properties are Bayes' rule; that order, batches and removal of rows do not matter; that
    normalisers and overrides give the marginals; that densities total 1 and draws follow them;
    that compiled code agrees with Python; and that `conjugate_to` gives correct samplers.

    Rows, known values and nearby hyperparameters are generated from `family`. Give it a moderate
    prior, whose draws neither overflow nor round to 0 or 1. This needs Hypothesis.
    """
    run_checks(family_checks(family, rng=rng))


def family_checks(family: ConjugateFamily, *, rng: Any = 0) -> list[Check]:
    """The properties of `check_family`, each to be called, for `pytest.mark.parametrize`."""
    if not isinstance(family, ConjugateFamily) or not attrs.has(type(family)):
        raise TypeError(f"check_family takes an instance of an attrs ConjugateFamily: {family!r}.")
    require_constant_fields(family)
    seed, title = int(np.random.default_rng(rng).integers(2**62)), type(family).__name__
    checks = []

    def add_check(subject: str, test: Any, runner: Any, *arguments: Any) -> None:
        checks.append(Check(subject, test.__name__, functools.partial(runner, *arguments, seed)))

    for key, part in family.parts().items():
        subject = title if key is None else f"{title}[{key!r}]"
        for test in IDENTITY_PROPERTIES:
            add_check(subject, test, _search_counterexample, test, part)
        for test in *DISTRIBUTION_PROPERTIES, integration.compiled_agrees:
            add_check(subject, test, _run_two_cases, test, part)
        conjugacies = part.conjugate_to if key is None else ()
        for conjugacy in [conjugacies] if isinstance(conjugacies, Conjugacy) else conjugacies:
            conjugacy_test = integration.conjugate_to_is_right
            add_check(subject, conjugacy_test, conjugacy_test, part, conjugacy)
    add_check(title, integration.derived_methods_agree, _check_derived_methods, family)
    return checks


def _run_case(test: Property, family: ConjugateFamily, **case_options: Any) -> None:
    with np.errstate(all="ignore"):
        case = Case.generate(family, **case_options)
        try:
            test(case)
        except PropertyError as error:
            raise PropertyError(f"{error}\nExample: {case}") from None


def _search_counterexample(test: Property, family: ConjugateFamily, seed: int) -> None:
    """Search for a failure with Hypothesis, and shrink it to few rows and the given prior."""
    import hypothesis
    from hypothesis import strategies

    option_strategy = strategies.fixed_dictionaries(
        {
            "row_count": strategies.integers(1, 5),
            "perturb": strategies.booleans(),
            "prior_row_count": strategies.integers(0, 3),
            "seed": strategies.integers(0, 99).map(lambda offset: seed + offset),
        }
    )

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=25,
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate, hypothesis.Phase.shrink],
        report_multiple_bugs=False,
        suppress_health_check=list(hypothesis.HealthCheck),
        verbosity=hypothesis.Verbosity.quiet,
    )
    @hypothesis.given(option_strategy)
    def check_case(case_options: dict[str, Any]) -> None:
        _run_case(test, family, **case_options)

    check_case()


def _run_two_cases(test: Property, family: ConjugateFamily, seed: int) -> None:
    """For properties that take thousands of draws, where shrinking would select for noise."""
    _run_case(test, family, row_count=2, perturb=False, prior_row_count=1, seed=seed)
    _run_case(test, family, row_count=2, perturb=True, prior_row_count=4, seed=seed + 1)


def _check_derived_methods(family: ConjugateFamily, seed: int) -> None:
    parts = family.parts().items()
    cases = {
        key: Case.generate(part, row_count=4, perturb=False, prior_row_count=0, seed=seed)
        for key, part in parts
    }
    integration.derived_methods_agree(family, cases)
