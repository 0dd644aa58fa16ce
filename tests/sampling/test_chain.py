import itertools

import numpy as np
import pytest

import gibbskit as gk
from tests.sampling.runs import (
    IGNORE_CONVERGENCE_WARNINGS,
    FailingKernel,
    assert_same_draws,
    build_combined_model,
)

pytestmark = IGNORE_CONVERGENCE_WARNINGS


def test_chain_selections_match_posterior_selections():
    chain = build_combined_model().chain(rng=1)
    full_run = chain.take(200).collect()
    assert_same_draws(
        chain.drop(20).take(100).thin(7).collect(), full_run.isel(draw=slice(20, 120, 7))
    )
    assert_same_draws(chain.thin(3).drop(2).take(9).collect(), full_run.isel(draw=slice(6, 33, 3)))


def test_iterating_replays_the_collected_draws():
    chain = build_combined_model().chain(rng=1).drop(5).thin(2)
    expected = chain.take(50).collect()["mu"][0].tolist()
    for _ in range(2):
        draws = list(itertools.islice(chain, 50))
        assert [draw["mu"] for draw in draws] == expected
    assert draws[0]["y"][4] == -1


def test_sample_matches_collected_chain():
    chain = build_combined_model().chain(warmup=30, rng=1).thin(2).take(20)
    assert_same_draws(
        chain.collect(), build_combined_model().sample(20, warmup=30, thin=2, rng=1).isel(chain=0)
    )


def test_iteration_is_lazy_and_yields_draws_before_an_error():
    z = gk.Normal("z", mean=0, sd=1)
    draws = iter(gk.Model(z).chain(kernels=[FailingKernel(z, 40)], rng=1).take(10**15))
    assert np.isfinite([next(draws)["z"] for _ in range(39)]).all()
    with pytest.raises(ZeroDivisionError, match="sweep 40"):
        next(draws)


def test_collecting_unbounded_or_empty_chain_raises():
    with pytest.raises(ValueError, match="unbounded"):
        build_combined_model().chain().drop(3).thin(7).collect()
    with pytest.raises(ValueError, match="no draws"):
        build_combined_model().chain().take(3).drop(3).collect()
