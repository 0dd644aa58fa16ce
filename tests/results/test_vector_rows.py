"""Results for vector and matrix variables: missing cells, row latents, new groups and labels."""

from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import gibbskit as gk
from gibbskit.support import REAL
from tests.monte_carlo import assert_mean
from tests.results.synthetic_fits import build_fit

MATRIX = np.array([[2.0, 0.6, -0.3], [0.6, 1.0, 0.2], [-0.3, 0.2, 0.5]])
BLOCK, WEIGHTS = MATRIX[::2, ::2], np.array([1.0, 2.0, 3.0, 4.0])
DRAWS = np.random.default_rng(0).normal(0, 0.2, (2, 3))
NAN = np.nan

MARGINALS = {
    "normal": (
        lambda mu, **rest: gk.MultivariateNormal("y", mean=mu, covariance=MATRIX, **rest),
        [[0.5, NAN, 1.0], [NAN] * 3, [0.1, 0.2, 0.3]],
        lambda mu: [
            stats.multivariate_normal([mu] * 2, BLOCK).logpdf([0.5, 1]),
            stats.multivariate_normal([mu] * 3, MATRIX).logpdf([0.1, 0.2, 0.3]),
        ],
    ),
    "t": (
        lambda mu, **rest: gk.MultivariateStudentT("y", df=4, mean=mu, scale=MATRIX, **rest),
        [0.5, NAN, 1.0],
        lambda mu: [stats.multivariate_t([mu] * 2, BLOCK, 4).logpdf([0.5, 1])],
    ),
    "multinomial": (
        lambda mu, **rest: gk.Multinomial(
            "y", trials=6, probabilities=gk.softmax(mu * WEIGHTS), **rest
        ),
        [[1, 2, NAN, NAN], [0, 2, 1, NAN]],
        lambda mu: [
            stats.multinomial.logpmf(
                [1, 2, 3], 6, np.add.reduceat(special.softmax(mu * WEIGHTS), [0, 1, 2])
            ),
            stats.multinomial.logpmf([0, 2, 1, 3], 6, special.softmax(mu * WEIGHTS)),
        ],
    ),
    "dirichlet": (
        lambda mu, **rest: gk.Dirichlet("y", concentration=np.exp(mu) * WEIGHTS / 4, **rest),
        [[NAN, NAN, 0.1, 0.5], [0.1, 0.2, 0.3, NAN]],
        lambda mu: [
            stats.dirichlet.logpdf([0.4, 0.1, 0.5], np.exp(mu) * np.array([3, 3, 4]) / 4),
            stats.dirichlet.logpdf([0.1, 0.2, 0.3, 0.4], np.exp(mu) * WEIGHTS / 4),
        ],
    ),
}


def build_marginal_model(name):
    build, observed, _ = MARGINALS[name]
    return gk.Model(build(gk.Normal("mu", mean=0, sd=1), observed=observed))


def export_log_likelihoods(fit, name="y"):
    terms = fit.to_datatree(log_likelihood=True).log_likelihood[name].values
    return terms.reshape(*fit.shape, -1)


@pytest.mark.parametrize("name", MARGINALS)
def test_partly_missing_rows_are_scored_by_their_marginal_density(name, tmp_path):
    model, (_, observed, compute_terms) = build_marginal_model(name), MARGINALS[name]
    expected = sum(compute_terms(0.3)) + stats.norm.logpdf(0.3)
    assert model.log_density({"mu": 0.3}) == pytest.approx(expected)
    missing_count = np.isnan(observed).sum()
    imputed = np.ones((*DRAWS.shape, 1)) * np.arange(1, 1 + missing_count)
    fit = build_fit(model, {"mu": DRAWS, "y": imputed})
    assert export_log_likelihoods(fit)[1, 2] == pytest.approx(np.array(compute_terms(DRAWS[1, 2])))
    assert fit.to_datatree().posterior["y_imputed"].values == pytest.approx(imputed)
    assert fit.summary("y")["mean"].tolist() == imputed[0, 0].tolist()
    fit.save(tmp_path / "fit.nc")
    np.testing.assert_equal(model.load(tmp_path / "fit.nc")["y"], fit["y"])


@pytest.mark.slow
@pytest.mark.parametrize("name", MARGINALS)
def test_posterior_with_partly_missing_rows_matches_quadrature(name):
    model, grid = build_marginal_model(name), np.linspace(-5, 5, 201)
    weights = special.softmax([sum(MARGINALS[name][2](mu)) - mu**2 / 2 for mu in grid])
    fit = model.resume(model.sample(500, rng=1), 1500)
    np.testing.assert_equal(fit.flat, model.sample(2000, rng=1).flat)
    assert_mean(fit["mu"], weights @ grid)
    if name == "multinomial":
        assert (fit["y"].sum(axis=-1) == 6).all()
        assert_mean(fit["y"][..., 0, 3], weights @ (3 * special.expit(grid)))
    if name == "dirichlet":
        assert fit["y"].sum(axis=-1) == pytest.approx(1)
        shapes = np.exp(grid) / 4
        log_shares = special.digamma(shapes) - special.digamma(3 * shapes)
        log_y = gk.log(fit.graph.named["y"])
        assert_mean(fit[log_y][..., 0, 0], np.log(0.4) + weights @ log_shares)


@pytest.mark.slow
def test_missing_structural_zero_stays_zero():
    y = gk.Dirichlet("y", concentration=[1, 0, 3, 2], observed=[[NAN, NAN, NAN, 0.2]])
    draws = gk.Model(y).sample(rng=1)["y"][:, :, 0]
    assert not draws[..., 1].any()
    assert_mean(draws[..., 0], 0.8 / 4, sd=0.8 * stats.beta.std(1, 3))


@pytest.mark.slow
def test_init_of_missing_cells():
    model = build_marginal_model("multinomial")
    assert model.log_density({"mu": 0, "y": [1, 2, 3]}) == pytest.approx(
        stats.multinomial.logpmf([[1, 2, 1, 2], [0, 2, 1, 3]], 6, [0.25] * 4).sum()
        + stats.norm.logpdf(0)
    )
    with pytest.raises(ValueError, match="'y' has zero density in row 0"):
        model.sample(init={"y": [1, 1, 3]})


@pytest.mark.parametrize(
    ("name", "observed", "message"),
    [
        ("multinomial", [[1, 2, 3, 0], [5, 2, NAN, NAN]], "row 1 has the total 7, but trials is 6"),
        ("dirichlet", [[NAN] * 4, [0.7, 0.6, NAN, NAN]], "entries of row 1 sum to 1.3"),
    ],
)
def test_observed_cells_that_exceed_the_total_are_named(name, observed, message):
    with pytest.raises(ValueError, match=message):
        MARGINALS[name][0](gk.Normal("mu", mean=0, sd=1), observed=observed)


def test_a_users_vector_without_a_marginal_density_is_not_scored():
    class Pair(gk.Variable):
        parameters: ClassVar = {"mean": REAL}
        support = REAL.vector(2)
        log_density = staticmethod(lambda y, mean: -((y - mean) ** 2).sum())

    model = gk.Model(Pair("y", mean=gk.Normal("mu", mean=0, sd=1), observed=[[1, NAN]]))
    with pytest.raises(ValueError, match=r"Pair 'y' has a partly missing .* log_marginal_density"):
        model.log_density({"mu": 0})
    with pytest.raises(ValueError, match="log_marginal_density"):
        export_log_likelihoods(build_fit(model, {"mu": DRAWS, "y": DRAWS}))


def build_slope_fit(subjects, shape):
    mu = gk.Normal("mu", mean=0, sd=1)
    covariance = pd.DataFrame(BLOCK, ["level", "slope"], ["level", "slope"])
    effect = gk.MultivariateNormal("effect", mean=mu, covariance=covariance, index=["a", "b"])
    subject, x = gk.Data("subject", subjects), gk.Data("x", np.arange(len(subjects)) + 1.0)
    mean = effect[subject, 0] + effect[subject, "slope"] * x
    y = gk.Normal("y", mean=mean, sd=1, observed=np.ones(len(subjects)))
    return build_fit(gk.Model(y), {"mu": np.full(shape, 0.5), "effect": np.full((*shape, 4), 2.0)})


def test_new_group_draws_correlated_effects():
    fit = build_slope_fit(list("aabb"), (4, 300))
    draws = fit.sample_predictive("y", data={"subject": list("acc"), "x": [1, 2, 2]}, rng=1)
    assert_mean(draws[..., 0], 4, sd=1)
    assert_mean(draws[..., 1], 1.5, sd=np.sqrt(1 + np.array([1, 2]) @ BLOCK @ [1, 2]))
    assert_mean(draws[..., 1] - draws[..., 2], 0, sd=np.sqrt(2))
    assert fit.summary("effect").index[1] == "effect[a, slope]"


def test_vector_row_latent_is_integrated_out_and_redrawn():
    sd = np.sqrt(1 + BLOCK.sum())
    expected = [stats.norm.logpdf(1, 1, sd), *stats.norm.logpdf(1, [6, 8])]
    terms = export_log_likelihoods(build_slope_fit(list("abb"), (1, 2)))
    assert terms[0, 0] == pytest.approx(expected, abs=1e-5)
    draws = build_slope_fit(list("abb"), (4, 300)).sample_predictive("y", rng=1)
    assert_mean(draws[..., 0], 1, sd=sd)
    assert_mean(draws[..., 1], 6, sd=1)


def test_missing_cell_of_a_covariate_follows_its_conditional_distribution():
    x = gk.MultivariateNormal("x", mean=0, covariance=BLOCK, observed=[[NAN, 1.0], [0.5, 0.2]])
    y = gk.Normal("y", mean=x[:, 0], sd=1, observed=[0.3, 0.4])
    fit = build_fit(gk.Model(y), {"x": np.full((4, 100), 9.0)})
    expected = stats.norm.logpdf([0.3, 0.4], [-0.6, 0.5], np.sqrt([1 + 2 - 0.18, 1]))
    assert export_log_likelihoods(fit.isel(draw=0))[0, 0] == pytest.approx(expected, abs=1e-5)
    assert abs(fit.sample_predictive(y, rng=1)[..., 0].mean() - 9) < 4 / np.sqrt(400)


def test_entries_of_a_process_belong_to_no_row():
    process = gk.MultivariateNormal("f", mean=0, covariance=MATRIX)
    y = gk.Normal("y", mean=process, sd=1, observed=[0, 1, 2])
    fit = build_fit(gk.Model(y), {"f": np.full((4, 300, 3), 5.0)})
    assert export_log_likelihoods(fit)[0, 0] == pytest.approx(stats.norm.logpdf([0, 1, 2], 5))
    assert_mean(fit.sample_predictive(y, rng=1)[..., 0], 5, sd=1)


def test_inputs_of_a_process_cannot_be_replaced():
    x = gk.Data("x", [0.0, 1.0, 2.0])
    process = gk.MultivariateNormal("f", mean=0, covariance=gk.exp(-abs(x[:, None] - x)))
    y = gk.Normal("y", mean=process, sd=1, observed=[0, 1, 2])
    with pytest.raises(ValueError, match="'f' is one joint vector, so 'x' cannot be replaced"):
        build_fit(gk.Model(y), {"f": np.zeros((1, 2, 3))}).sample_predictive(y, data={x: [3, 4, 5]})


def test_summary_has_each_distinct_entry_of_a_matrix_once():
    scale = pd.DataFrame(BLOCK, list("uv"), list("uv"))
    model = gk.Model(gk.LKJ("r", dimension=3, concentration=1), gk.Wishart("w", df=3, scale=scale))
    draws = model.sample_prior(40, rng=1)
    fit = build_fit(model, {name: x.reshape(2, 20, -1) for name, x in draws.items()})
    table = fit.summary()
    assert " ".join(table.index) == "r[0, 1] r[0, 2] r[1, 2] w[u, u] w[u, v] w[v, v]"
    assert table["mean"].tolist() == pytest.approx([fit[name].mean() for name in table.index])
    assert fit.to_datatree().posterior["r"].shape == (2, 20, 3, 3)


@pytest.mark.parametrize("reordered", ["observed", "mean", "sd", "rows", "columns"])
def test_event_labels_in_another_order_raise(reordered):
    order = {key: list("vu" if key == reordered else "uv") for key in (reordered, "other")}

    def get_labels(key):
        return order.get(key, order["other"])

    with pytest.raises(ValueError, match="order"):
        gk.MultivariateNormal(
            "y",
            mean=pd.Series([0, 1], get_labels("mean")),
            sd=pd.Series([1, 2], get_labels("sd")),
            correlation=pd.DataFrame(np.eye(2), get_labels("rows"), get_labels("columns")),
            observed=pd.DataFrame(BLOCK, columns=get_labels("observed")),
        )
