"""Registers gibbskit's own classes, by the entry point that any plugin uses."""

from gibbskit import kernels
from gibbskit.families.binomial_beta import BinomialBeta
from gibbskit.families.categorical_dirichlet import CategoricalDirichlet
from gibbskit.families.exponential_gamma import ExponentialGamma
from gibbskit.families.linear_regression import LinearRegression
from gibbskit.families.multinomial_dirichlet import MultinomialDirichlet
from gibbskit.families.normal_gamma import NormalGamma
from gibbskit.families.normal_inverse_wishart import NormalInverseWishart
from gibbskit.families.normal_known_mean import NormalKnownMean
from gibbskit.families.normal_known_mean_inverse_gamma import NormalKnownMeanInverseGamma
from gibbskit.families.normal_known_mean_wishart import (
    NormalKnownMeanInverseWishart,
    NormalKnownMeanWishart,
)
from gibbskit.families.normal_known_variance import NormalKnownVariance
from gibbskit.families.poisson_gamma import PoissonGamma
from gibbskit.families.product import Product
from gibbskit.family import ConjugateFamily
from gibbskit.kernel import Kernel
from gibbskit.kernel_rule import KernelRule
from gibbskit.kernels.blocked import BlockedRule, DistributedRule
from gibbskit.kernels.collapsed import CollapsedRule
from gibbskit.kernels.conjugate import ConjugateRule
from gibbskit.kernels.enumerate import EnumerateRule
from gibbskit.kernels.forward import ForwardRule
from gibbskit.kernels.forward_backward import ForwardBackwardRule
from gibbskit.kernels.interweave import InterweaveRule
from gibbskit.kernels.marginal_rule import MarginalSliceRule
from gibbskit.kernels.markov_rounds import MarkovRoundsRule
from gibbskit.kernels.normal_rule import NormalBlockRule
from gibbskit.kernels.nuts.rule import NUTSRule
from gibbskit.kernels.polya_urn import InstantiatedRule
from gibbskit.kernels.predictors import PredictorRule
from gibbskit.kernels.selector_jump import SelectorJumpRule
from gibbskit.kernels.shape_interweave import ShapeInterweaveRule
from gibbskit.kernels.slice import SliceRule
from gibbskit.kernels.spike_and_slab.rule import SpikeAndSlabRule
from gibbskit.kernels.split_merge import SplitMergeRule
from gibbskit.kernels.summed_states import SummedStatesRule
from gibbskit.kernels.tempering_rule import TemperingRule
from gibbskit.mixtures.mixture import Mixture
from gibbskit.registry import hookimpl
from gibbskit.variables import continuous, discrete
from gibbskit.variables.markov_chain import MarkovChain
from gibbskit.variables.multivariate import (
    LKJ,
    InverseWishart,
    MultivariateNormal,
    MultivariateStudentT,
    Wishart,
)
from gibbskit.variables.series import Autoregressive, GaussianRandomWalk
from gibbskit.variables.spatial import ConditionalAutoregressive
from gibbskit.variables.variable import Variable


@hookimpl
def gibbskit_families() -> list[type[ConjugateFamily]]:
    return [
        PoissonGamma,
        NormalGamma,
        NormalKnownVariance,
        NormalKnownMean,
        NormalKnownMeanInverseGamma,
        NormalKnownMeanInverseWishart,
        NormalKnownMeanWishart,
        NormalInverseWishart,
        BinomialBeta,
        CategoricalDirichlet,
        MultinomialDirichlet,
        ExponentialGamma,
        LinearRegression,
        Product,
    ]


@hookimpl
def gibbskit_variables() -> list[type[Variable]]:
    return [
        *(getattr(continuous, name) for name in continuous.__all__),
        *(getattr(discrete, name) for name in discrete.__all__),
        LKJ,
        InverseWishart,
        MultivariateNormal,
        MultivariateStudentT,
        Wishart,
        GaussianRandomWalk,
        Autoregressive,
        ConditionalAutoregressive,
        MarkovChain,
        Mixture,
    ]


@hookimpl
def gibbskit_kernels() -> list[type[Kernel]]:
    return [getattr(kernels, name) for name in kernels.__all__]


@hookimpl
def gibbskit_kernel_rules() -> list[KernelRule]:
    return [
        DistributedRule(),
        SplitMergeRule(),
        CollapsedRule(),
        BlockedRule(),
        InstantiatedRule(),
        SpikeAndSlabRule(),
        InterweaveRule(),
        ShapeInterweaveRule(),
        SelectorJumpRule(),
        TemperingRule(),
        SummedStatesRule(),
        MarginalSliceRule(),
        NormalBlockRule(),
        ForwardRule(),
        MarkovRoundsRule(),
        ForwardBackwardRule(),
        NUTSRule(),
        ConjugateRule(),
        EnumerateRule(),
        PredictorRule(),
        SliceRule(),
    ]
