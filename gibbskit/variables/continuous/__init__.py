"""Continuous distributions."""

from gibbskit.variables.continuous.bounded import Beta, Dirichlet, Uniform
from gibbskit.variables.continuous.non_negative import (
    Exponential,
    HalfCauchy,
    HalfNormal,
    HalfStudentT,
)
from gibbskit.variables.continuous.positive import Gamma, InverseGamma, LogNormal, Pareto
from gibbskit.variables.continuous.real import Cauchy, Laplace, Logistic, Normal, StudentT

__all__ = [
    "Beta",
    "Cauchy",
    "Dirichlet",
    "Exponential",
    "Gamma",
    "HalfCauchy",
    "HalfNormal",
    "HalfStudentT",
    "InverseGamma",
    "Laplace",
    "LogNormal",
    "Logistic",
    "Normal",
    "Pareto",
    "StudentT",
    "Uniform",
]
