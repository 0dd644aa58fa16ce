"""Equations that a family's methods must satisfy, to rounding error, in every case."""

import copy
from typing import Any

import numpy as np

from gibbskit.family import ConjugateFamily
from gibbskit.testing.cases import Case, is_in_support
from gibbskit.testing.checks import PropertyError
from gibbskit.testing.equality import require_equal_families, require_equal_sums
from gibbskit.testing.reference import (
    compute_log_marginal,
    compute_posterior,
    create_zero_statistics,
    sum_statistics,
)


def draws_are_valid(case: Case) -> None:
    family = case.prior
    for y, *known in case.rows:
        if np.ndim(y) != family.support.is_vector or not is_in_support(family, y, tuple(known)):
            raise PropertyError(f"sample_data gave {y}, which is not {family.support.description}.")
        if not np.isfinite(value := family.log_likelihood(case.theta, y, *known)):
            raise PropertyError(f"log_likelihood is {value} at the draw {y} from {case.theta}.")


def no_rows_change_nothing(case: Case) -> None:
    updated = case.prior.updated(create_zero_statistics(case.prior, case.rows[0]))
    require_equal_families(updated, case.prior, "zero statistics should leave the prior unchanged")


def bayes_rule(case: Case) -> None:
    prior, updated = case.prior, compute_posterior(case.prior, case.rows)
    marginal = compute_log_marginal(prior, case.rows)
    for theta in case.theta, updated.sample_parameters(case.rng):
        require_equal_sums(
            [prior.log_prior(theta), *(prior.log_likelihood(theta, *row) for row in case.rows)],
            [updated.log_prior(theta), marginal],
            f"log prior + log likelihood should be log posterior + log marginal at {theta}",
        )


def order_and_batches_agree(case: Case) -> None:
    prior, rows = case.prior, case.rows
    expected, first, remaining_rows = (
        compute_posterior(prior, rows),
        rows[: len(rows) // 2],
        rows[len(rows) // 2 :],
    )
    require_equal_families(
        compute_posterior(prior, rows[::-1]), expected, "the order of rows should not matter"
    )
    sequential_posterior = compute_posterior(compute_posterior(prior, first), remaining_rows)
    require_equal_families(
        sequential_posterior, expected, "two updates should equal one with all the rows"
    )
    total = sum_statistics(prior, first) if first else create_zero_statistics(prior, rows[0])
    merged = prior.updated(prior.merged(total, sum_statistics(prior, remaining_rows), 1.0))
    require_equal_families(merged, expected, "merged batches should equal their rows")


def added_counts_copies(case: Case) -> None:
    prior, rows = case.prior, case.rows
    total = create_zero_statistics(prior, rows[0])
    for row in rows:
        total = prior.added(total, 3.0, *row)
    message = "rows added with weight 3 should equal three copies"
    require_equal_families(prior.updated(total), compute_posterior(prior, rows * 3), message)


def removing_undoes_adding(case: Case) -> None:
    prior, rows = case.prior, case.rows
    expected, total = compute_posterior(prior, rows), sum_statistics(prior, rows)
    for j, row in enumerate(rows):
        total = prior.added(total, -1.0, *row)
        message = f"removing the first {j + 1} rows should leave the posterior of the rest"
        remaining = prior.updated(copy.deepcopy(total))
        require_equal_families(
            remaining, compute_posterior(prior, rows[j + 1 :]), message, scale_reference=expected
        )


def _check_evidence(case: Case, evidence: Any, source: str) -> None:
    """The terms that `evidence` omits depend only on the data, so they cancel between priors."""
    prior, rows = case.prior, case.rows
    other = compute_posterior(prior, rows[:1])
    require_equal_sums(
        [
            evidence(prior, sum_statistics(prior, rows)),
            *(compute_log_marginal(other, [row]) for row in rows),
        ],
        [
            compute_log_marginal(prior, rows),
            *(evidence(other, sum_statistics(other, [row])) for row in rows),
        ],
        f"{source} should give the log marginal, up to a term for each row alone",
    )


def normalizer_gives_marginals(case: Case) -> None:
    _check_evidence(case, ConjugateFamily.log_evidence, "differences of log_normalizer")
    _check_evidence(case, type(case.prior).log_evidence, "log_evidence")


def predictive_is_a_ratio_of_marginals(case: Case) -> None:
    prior, (row, *remaining_rows) = case.prior, case.rows
    if type(prior).log_predictive is ConjugateFamily.log_predictive:
        other = compute_posterior(prior, [row])
        omitted_terms = [
            compute_log_marginal(other, [row]),
            -other.log_predictive(other.predictive_constants(), *row),
        ]
    else:
        omitted_terms = [
            prior.log_likelihood(case.theta, *row),
            -prior.log_kernel(case.theta, *row),
        ]
    updated = compute_posterior(prior, remaining_rows)
    require_equal_sums(
        [updated.log_predictive(updated.predictive_constants(), *row), *omitted_terms],
        [
            compute_log_marginal(prior, case.rows),
            -compute_log_marginal(prior, remaining_rows) if remaining_rows else 0.0,
        ],
        "log_predictive of the first row, with the terms that it omits, should be "
        "log p(all rows) - log p(the others)",
    )


def kernel_follows_the_likelihood(case: Case) -> None:
    family, theta = case.prior, case.theta
    other = compute_posterior(family, case.rows).sample_parameters(case.rng)
    for row in case.rows:
        require_equal_sums(
            [family.log_kernel(theta, *row), -family.log_kernel(other, *row)],
            [family.log_likelihood(theta, *row), -family.log_likelihood(other, *row)],
            f"log_kernel should change as log_likelihood does, from {other} to {theta}",
        )
    if family.add_log_kernels is not None:
        out = np.ones(len(case.rows))
        family.add_log_kernels(theta, out, *case.block)
        for score, row in zip(out, case.rows, strict=True):
            message = "add_log_kernels should add each row's log_kernel to `out`"
            require_equal_sums([score], [1, family.log_kernel(theta, *row)], message)


IDENTITY_PROPERTIES = [
    draws_are_valid,
    no_rows_change_nothing,
    bayes_rule,
    order_and_batches_agree,
    added_counts_copies,
    removing_undoes_adding,
    normalizer_gives_marginals,
    predictive_is_a_ratio_of_marginals,
    kernel_follows_the_likelihood,
]
