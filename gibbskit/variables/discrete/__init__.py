"""Discrete distributions."""

from gibbskit.variables.discrete.choices import Categorical, DiscreteUniform
from gibbskit.variables.discrete.multinomial import Multinomial
from gibbskit.variables.discrete.ordinal import OrderedLogistic, OrderedProbit
from gibbskit.variables.discrete.successes import Bernoulli, BetaBinomial, Binomial, Hypergeometric
from gibbskit.variables.discrete.unbounded import Geometric, NegativeBinomial, Poisson

__all__ = [
    "Bernoulli",
    "BetaBinomial",
    "Binomial",
    "Categorical",
    "DiscreteUniform",
    "Geometric",
    "Hypergeometric",
    "Multinomial",
    "NegativeBinomial",
    "OrderedLogistic",
    "OrderedProbit",
    "Poisson",
]
