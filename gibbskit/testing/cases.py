"""Test cases generated from a family alone."""

import contextlib
from typing import Any

import attrs
import numpy as np
from numpy.random import Generator

from gibbskit.compiler import Named
from gibbskit.compiler.primitives import get_fields
from gibbskit.support import REAL, Support
from gibbskit.testing import reference
from gibbskit.testing.checks import PropertyError
from gibbskit.testing.reference import Row


def sample_value(
    support: Support, rng: Generator, length: int = 3, include_bound: bool = False
) -> Any:
    """A moderate value, rarely 1. With `include_bound`, sometimes the lower bound."""
    low = support.low + 1.3 if support.low > -np.inf else min(-2.0, support.high - 5)
    high = low + 3 + 3 * support.integer
    if support.high < high:
        margin = 0 if support.integer else (support.high - support.low) / 10
        low, high = support.low + margin, support.high - margin + support.integer
    values = rng.uniform(low, high, support.length or length if support.is_vector else ())
    values = np.floor(values) if support.integer else np.round(values, 3)
    if support.is_vector:
        return values if support.contains(values) else values / values.sum()
    at_bound = include_bound and rng.random() < 0.2 and support.contains(support.low)
    return np.float64(support.low if at_bound else values)


def sample_known(family: Any, rng: Generator) -> Row:
    fields = [x for x in get_fields(family).values() if isinstance(x, np.ndarray) and x.ndim]
    length, known = len(fields[0]) if fields else 3, []
    for name, default in family.known_defaults().items():
        # Without a declared support, the default is the only value that is known to be valid.
        if default is not None and (name not in family.known or rng.random() < 0.2):
            known.append(np.asarray(default, float)[()])
        else:
            known.append(
                sample_value(family.known.get(name, REAL), rng, length, include_bound=True)
            )
    return tuple(known)


def sample_row(family: Any, theta: Named, rng: Generator) -> Row:
    known = sample_known(family, rng)
    return np.asarray(family.sample_data(theta, rng, *known), float)[()], *known


def is_in_support(family: Any, y: Any, known: Row) -> bool:
    names = family.known_defaults()
    known_values = {name: np.asarray(x)[None] for name, x in zip(names, known, strict=True)}
    return bool(family.support.contains(np.asarray(y)[None], **known_values)[0])


def _perturb_hyperparameters(family: Any, rng: Generator) -> Any:
    """Hyperparameters that are equal, or 1, mask bugs. Perturb those with a declared support."""
    for field in attrs.fields(type(family)):
        value, support = getattr(family, field.name), field.metadata.get("support")
        if support and isinstance(value, float) and not support.integer:
            with contextlib.suppress(ValueError):
                perturbed = value + round(rng.uniform(0.1, 0.9), 2) * (abs(value) or 1)
                family = attrs.evolve(family, **{field.alias: perturbed})
    return family


@attrs.frozen
class Case:
    """A prior, a theta drawn from it, and rows drawn given that theta."""

    prior: Any
    theta: Named
    rows: list[Row]
    rng: Generator

    @classmethod
    def generate(
        cls, family: Any, *, row_count: int, perturb: bool, prior_row_count: int, seed: int
    ) -> "Case":
        """The prior is `family`, optionally perturbed, updated with `prior_row_count` rows."""
        rng = np.random.default_rng(seed)
        family = _perturb_hyperparameters(family, rng) if perturb else family
        theta = family.sample_parameters(rng)
        if not isinstance(theta, Named):
            raise PropertyError(f"sample_parameters must return named(...), not {theta!r}.")
        sampled_rows = [sample_row(family, theta, rng) for _ in range(prior_row_count + row_count)]
        if not isinstance(stats := family.statistics(*sampled_rows[0]), Named):
            raise PropertyError(f"statistics must return named(...), not {stats!r}.")
        return cls(
            reference.compute_posterior(family, sampled_rows[:prior_row_count]),
            theta,
            sampled_rows[prior_row_count:],
            rng,
        )

    @property
    def block(self) -> tuple[np.ndarray, ...]:
        """The rows as `add_log_kernels` takes them."""
        return tuple(np.array(column).T.copy() for column in zip(*self.rows, strict=True))

    def __str__(self) -> str:
        names = ["y", *self.prior.known_defaults()]
        columns = zip(names, zip(*self.rows, strict=True), strict=True)
        data = ", ".join(f"{name}={np.round(x, 6).tolist()}" for name, x in columns)
        return f"{self.prior!r} with {data}"
