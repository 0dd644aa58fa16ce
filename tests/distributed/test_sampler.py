import dask.array as da
import numpy as np
import pytest
from scipy import integrate, stats

import gibbskit as gk
from gibbskit.compiler import advance_key, hash_to_uniform
from tests.distributed import cases
from tests.monte_carlo import assert_mean

pytestmark = [pytest.mark.usefixtures("synchronous"), cases.IGNORE_CONVERGENCE_WARNINGS]


def test_three_chunks_match_the_enumerated_posterior():
    fit = gk.Model(cases.create_small_mixture()).sample(2500, warmup=20, chains=1, rng=1)
    assert np.abs(cases.compute_z_scores(fit)).max() < 4
    wrong_process = gk.DirichletProcess(concentration=2)
    assert np.abs(cases.compute_z_scores(fit, wrong_process)).max() > 4


def test_draws_do_not_depend_on_chunks_or_missing_rows():
    counts_with_missing = np.array([np.nan, np.nan, 4, 1, np.nan, 16, 2, 8])
    with_missing = gk.Mixture(
        "y", cases.POISSON, observed=da.from_array(counts_with_missing, ((2, 0, 3, 3),))
    )
    assert with_missing.missing_row_count == 3
    first, *others = (
        gk.Model(mixture).sample(40, warmup=0, chains=1, rng=1)
        for mixture in (
            cases.create_small_mixture(chunks=(5,)),
            cases.create_small_mixture(),
            with_missing,
        )
    )
    assert len(np.unique(first.partitions["y"].counts)) > 1
    for other in others:
        cases.assert_same_draws(first, other)


def test_slice_row_is_uniform_in_its_cluster():
    # Two clusters that never mix, spread unevenly over the chunks.
    y = np.array([900.0, 0, 1, 0, 1000, 1, 950])
    mixture = gk.Mixture("y", gk.PoissonGamma(shape=1, rate=0.01), observed=da.from_array(y, 5))
    run = gk.Model(mixture).chain(rng=1).start()
    members_by_cluster = {(0, 4, 6): [], (1, 2, 3, 5): []}
    for sweep in range(1, 500):
        run.advance(sweep, range(1, 2), {"y": 1})
        clusters = run.state.get_clusters(mixture)
        for k in range(clusters.count if clusters.count == 2 else 0):
            next(
                x for rows, x in members_by_cluster.items() if len(rows) == clusters.sizes[k]
            ).append(clusters.find_member(k, 0))
    for rows, members in members_by_cluster.items():
        distinct_members, counts = np.unique(members, return_counts=True)
        assert tuple(distinct_members) == rows
        assert len(members) > 200
        assert stats.chisquare(counts).pvalue > 1e-4


@pytest.mark.parametrize("key", [1, 2**62 - 1, -(2**61)])
def test_advance_key_offsets_the_random_stream(key):
    assert hash_to_uniform(advance_key(key, 10**10), 7) == hash_to_uniform(key, 10**10 + 7)


@pytest.mark.slow
def test_hyperpriors_match_quadrature():
    y = np.array([1.0, 9])
    alpha, rate = gk.Gamma("alpha", shape=2, rate=2), gk.Gamma("rate", shape=3, rate=3)
    family, process = gk.PoissonGamma(shape=2, rate=rate), gk.DirichletProcess(concentration=alpha)
    mixture = gk.Mixture("y", family, process, observed=da.from_array(y, 1))
    fit = gk.Model(mixture).sample(1500, warmup=50, chains=2, rng=1)

    def integrate_posterior(alpha_function, rate_function, shared_cluster_weight=1):
        def integrate_partition(weight, groups):
            def compute_integrand(b):
                fixed = gk.PoissonGamma(shape=2, rate=b)
                density = np.exp(sum(map(fixed.log_marginal, groups)))
                return rate_function(b) * density * stats.gamma.pdf(b, 3, scale=1 / 3)

            prior = stats.gamma(2, scale=1 / 2).expect(
                lambda a: alpha_function(a) * weight(a) / (1 + a)
            )
            return prior * integrate.fixed_quad(np.vectorize(compute_integrand), 0, 5, n=60)[0]

        return shared_cluster_weight * integrate_partition(np.ones_like, [y]) + integrate_partition(
            float, [y[:1], y[1:]]
        )

    one = np.ones_like
    total = integrate_posterior(one, one)
    assert_mean(fit["alpha"], integrate_posterior(float, one) / total)
    assert_mean(fit["rate"], integrate_posterior(one, float) / total)
    assert_mean(
        fit.partitions["y"].counts - 1,
        integrate_posterior(one, one, shared_cluster_weight=0) / total,
    )


@pytest.mark.parametrize("kernel", ["Collapsed", "Instantiated", "PolyaUrn", "SplitMerge"])
def test_other_kernels_raise(kernel):
    with pytest.raises(ValueError, match=f"{kernel} cannot update 'y'.*only Blocked"):
        gk.Model(cases.create_small_mixture()).sample(kernels=[getattr(gk.kernels, kernel)("y")])


def test_explicit_blocked_gives_the_default_draws():
    model, options = gk.Model(cases.create_small_mixture()), {"warmup": 0, "chains": 1, "rng": 1}
    explicit = model.sample(10, kernels=[gk.kernels.Blocked("y")], **options)
    cases.assert_same_draws(explicit, model.sample(10, **options))


def test_cluster_tables_grow_beyond_initial_capacity():
    process = gk.DirichletProcess(concentration=40)
    mixture = gk.Mixture("y", cases.POISSON, process, observed=da.from_array(np.arange(90) % 7, 50))
    stored = gk.Model(mixture).sample(5, warmup=120, chains=1, rng=1).partitions["y"]
    assert stored.counts.max() > 32
    assert (np.add.reduceat(stored.table[:, 0], stored.starts[0]) == 90).all()


def test_unsupported_options_raise():
    rows = da.from_array(cases.SMALL_COUNTS, 2)
    with pytest.raises(ValueError, match="discount"):
        gk.Mixture("y", cases.POISSON, gk.PitmanYor(concentration=1, discount=0.6), observed=rows)
    noisy = gk.NormalKnownVariance(mean=0, sd=1, noise_sd=gk.Gamma("sd", shape=2, rate=2))
    with pytest.raises(ValueError, match="would need every row"):
        gk.Mixture("y", noisy, observed=rows)
    with pytest.raises(ValueError, match="init cannot give labels"):
        gk.Model(cases.create_small_mixture()).sample(init={"y": [0, 0, 1, 1, 1]})
    with pytest.raises(ValueError, match="Dask array"):
        next(iter(gk.Model(cases.create_small_mixture()).chain(rng=1)))
