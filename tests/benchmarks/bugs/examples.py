"""The examples. `python -m tests.benchmarks.bugs.examples NAME TIMEOUT OUTPUT` runs one."""

import sys
from collections.abc import Callable
from functools import partial

import attrs
import numpy as np

import gibbskit as gk

from ..comparisons import time_gibbskit
from . import discrete, gaussian, generalized
from .sources import Script, normalize_name


@attrs.frozen
class Variant:
    builder: Callable[..., gk.Model]  # takes the data
    settings: dict = attrs.field(
        factory=dict
    )  # for Model.sample, where the defaults do not suffice
    stored_result_problem: str = ""  # if set, the reference is JAGS run here
    min_peer_seconds: float = 0  # CPU seconds that JAGS needs to converge as the reference


def define_variant(builder, **keywords):
    return Variant(partial(builder, **keywords))


def compute_inverse_cloglog(x):
    return -np.expm1(-gk.exp(x))


ORANGE_START = dict.fromkeys(["mu", "theta"], (5.0, 2.0, -6.0))

# Variant N of an example is the model and data of its testN.cmd.
EXAMPLES = {
    "air": [Variant(generalized.build_air)],
    "alli": [Variant(generalized.build_alli)],
    "asia": [define_variant(discrete.build_asia, has_unknown_table=x) for x in [False, True]],
    "beetles": [
        define_variant(generalized.build_beetles, inverse_link=inverse_link)
        for inverse_link in [gk.expit, gk.ndtr, compute_inverse_cloglog]
    ],
    "biops": [Variant(discrete.build_biops)],
    "birats": [
        define_variant(gaussian.build_birats, is_centred=is_centred, is_correlated=is_correlated)
        for is_centred in [True, False]
        for is_correlated in [False, True]
    ],
    "blocker": [Variant(generalized.build_blocker)],
    "bones": [Variant(generalized.build_bones)],
    "cervix": [
        Variant(
            discrete.build_cervix, stored_result_problem="no stored result", min_peer_seconds=150
        )
    ],
    "dugongs": [Variant(gaussian.build_dugongs)],
    "dyes": [Variant(gaussian.build_dyes)],
    "epil": [define_variant(generalized.build_epil, has_visit_effects=x) for x in [False, True]],
    "equiv": [Variant(gaussian.build_equiv)] * 2,
    "eyes": [Variant(discrete.build_eyes)],
    "hearts": [Variant(discrete.build_hearts)],
    "ice": [
        Variant(
            generalized.build_ice,
            stored_result_problem="JAGS does not reproduce the stored sigma",
            min_peer_seconds=8,
        )
    ],
    "inhaler": [Variant(generalized.build_inhaler)],
    "jaw": [define_variant(gaussian.build_jaw, degree=degree) for degree in range(3)],
    "kidney": [
        Variant(
            generalized.build_kidney,
            stored_result_problem="1,000 correlated draws, and JAGS disables this test",
            min_peer_seconds=60,
        )
    ],
    "leuk": [Variant(generalized.build_leuk)],
    "line": [Variant(gaussian.build_line)],
    "litters": [Variant(generalized.build_litters)],
    "lsat": [define_variant(generalized.build_lsat, is_probit=x) for x in [False, True]],
    "mice": [Variant(generalized.build_mice)],
    # Under these vague priors most starts are where the likelihood is flat. JAGS gets a start too.
    "orange": [
        Variant(partial(gaussian.build_orange, is_correlated=x), {"init": ORANGE_START})
        for x in [False, True]
    ],
    "oxford": [Variant(generalized.build_oxford)],
    "pigs": [Variant(discrete.build_pigs)],
    "pump": [Variant(generalized.build_pump)],
    "rats": [Variant(gaussian.build_rats)] * 2,
    "salm": [
        Variant(generalized.build_salm),
        define_variant(
            generalized.build_salm, build_precision=partial(gk.Pareto, shape=0.5, scale=0.04)
        ),
    ],
    "schools": [
        Variant(
            gaussian.build_schools,
            stored_result_problem="the stored beta[2] is off by 5.7 of its standard errors",
            min_peer_seconds=45,
        )
    ],
    "seeds": [
        Variant(generalized.build_seeds),
        define_variant(generalized.build_seeds, is_zero_sum=True),
        define_variant(
            generalized.build_noncentred_seeds, build_sd=partial(gk.Exponential, rate=1)
        ),
        define_variant(
            generalized.build_noncentred_seeds, build_sd=partial(gk.Uniform, low=0, high=10)
        ),
        define_variant(
            generalized.build_seeds, build_precision=partial(gk.Pareto, shape=0.5, scale=0.01)
        ),
    ],
    "stagnant": [Variant(gaussian.build_stagnant)],  # its test2.cmd only changes JAGS's start
}

VARIANTS = {
    f"{example}-{number}": variant
    for example, variants in EXAMPLES.items()
    for number, variant in enumerate(variants, start=1)
}


def read_script(name):
    return Script.read(*name.split("-"))


def build_variant(name):
    return VARIANTS[name].builder(read_script(name).load_data())


if __name__ == "__main__":
    name, timeout, output_directory = sys.argv[1:]
    model = build_variant(name)
    names = {normalize_name(entry).partition("[")[0] for entry in read_script(name).monitored}
    names |= {variable.name for variable in model.graph.unknowns if variable.observed is None}
    time_gibbskit(model, names, output_directory, float(timeout), **VARIANTS[name].settings)
