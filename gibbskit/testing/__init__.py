"""Checks of a variable, a family or a sampler. `check_family` needs the `testing` extra."""

from gibbskit.testing.checks import Check
from gibbskit.testing.enumeration import exact_partitions
from gibbskit.testing.family import check_family, family_checks
from gibbskit.testing.sampler import check_sampler, sampler_checks
from gibbskit.testing.variable import check_variable, variable_checks

__all__ = [
    "Check",
    "check_family",
    "check_sampler",
    "check_variable",
    "exact_partitions",
    "family_checks",
    "sampler_checks",
    "variable_checks",
]
