import numpy as np
import pytest
from scipy import stats

import gibbskit as gk
from gibbskit import support
from tests.monte_carlo import assert_mean

MATRIX = np.array([[2.0, 0.6, -0.3], [0.6, 1.0, 0.2], [-0.3, 0.2, 0.5]])
MEAN, SD = np.array([1.0, -2.0, 0.5]), np.sqrt(np.diag(MATRIX))
ROWS = np.random.default_rng(0).multivariate_normal(MEAN, MATRIX, 6)


def compute_log_density(variable, value):
    return gk.Model(variable).log_density({variable: value})


@pytest.mark.parametrize(
    "keywords",
    [
        {"covariance": MATRIX},
        {"precision": np.linalg.inv(MATRIX)},
        {"sd": SD, "correlation": MATRIX / np.outer(SD, SD)},
    ],
    ids=lambda x: next(iter(x)),
)
def test_each_form_of_the_normal_has_scipys_density(keywords):
    x = gk.MultivariateNormal("x", mean=MEAN, size=6, **keywords)
    expected = stats.multivariate_normal(MEAN, MATRIX).logpdf(ROWS).sum()
    assert compute_log_density(x, ROWS) == pytest.approx(expected)


def test_other_densities_are_scipys():
    t, y = gk.MultivariateStudentT("t", df=3.5, mean=MEAN, scale=MATRIX), np.cov(ROWS.T)
    expected = stats.multivariate_t(MEAN, MATRIX, df=3.5).logpdf(ROWS[0])
    assert compute_log_density(t, ROWS[0]) == pytest.approx(expected)
    for cls, reference in (gk.Wishart, stats.wishart), (gk.InverseWishart, stats.invwishart):
        density = compute_log_density(cls("w", df=4.5, scale=MATRIX), y)
        assert density == pytest.approx(reference(4.5, MATRIX).logpdf(y))


def test_uniform_lkj_density_is_one_over_the_volume_of_correlation_matrices():
    variable = gk.LKJ("r", dimension=3, concentration=1)
    assert compute_log_density(variable, np.eye(3)) == pytest.approx(-np.log(np.pi**2 / 2))


@pytest.mark.parametrize(
    "constraint", [support.INCREASING, support.POSITIVE_DEFINITE, support.CORRELATION]
)
def test_event_transform_inverts_and_has_the_numerical_jacobian(constraint):
    transform, size = constraint.get_event_transform(), 4**constraint.event_rank
    count, rng = transform.count_coordinates(size), np.random.default_rng(1)
    independent = np.flatnonzero(np.tri(4, k=-(count == 6))) if size == 16 else np.arange(4)

    def constrain(x):
        entries = np.empty(size)
        return transform.constrain(x, entries), entries

    offsets = []
    for x in rng.normal(size=(3, count)):
        log_jacobian, entries = constrain(x)
        assert constraint.contains(entries.reshape((4,) * constraint.event_rank))
        transform.unconstrain(entries, recovered := np.empty(count))
        assert recovered == pytest.approx(x)
        columns = [constrain(x + h)[1] - constrain(x - h)[1] for h in 1e-6 * np.eye(count)]
        offsets.append(np.linalg.slogdet(np.array(columns)[:, independent])[1] - log_jacobian)
    assert np.ptp(offsets) < 1e-5


@pytest.mark.slow
def test_slice_updates_of_a_correlation_match_quadrature():
    y = ROWS[:, :2] - MEAN[:2]
    r = gk.LKJ("r", dimension=2, concentration=2)
    rows = gk.MultivariateNormal("y", mean=0, sd=[1.5, 1], correlation=r, observed=y)
    grid = np.linspace(-0.999, 0.999, 500)
    log_weights = np.log1p(-(grid**2)) + [
        stats.multivariate_normal(cov=[[2.25, 1.5 * x], [1.5 * x, 1]]).logpdf(y).sum() for x in grid
    ]
    expected = np.average(grid, weights=np.exp(log_weights))
    assert_mean(gk.Model(rows).sample(rng=1)["r"][..., 0, 1], expected)


@pytest.mark.slow
def test_slice_updates_of_a_covariance_match_the_conjugate_posterior():
    covariance = gk.InverseWishart("covariance", df=8, scale=MATRIX)
    y = gk.MultivariateNormal("y", mean=MEAN, covariance=covariance, observed=ROWS)
    fit = gk.Model(y).sample(rng=1, kernels=[gk.kernels.Slice(covariance)])
    expected = (MATRIX + (ROWS - MEAN).T @ (ROWS - MEAN)) / (8 + 6 - 3 - 1)
    for i, j in zip(*np.tril_indices(3), strict=True):
        assert_mean(fit["covariance"][..., i, j], expected[i, j])


def test_partly_missing_row_follows_its_conditional_normal():
    rows = np.array([[np.nan, -1.0, 1.0], MEAN, [np.nan] * 3])
    y = gk.MultivariateNormal("y", mean=MEAN, covariance=MATRIX, observed=rows)
    draws = gk.Model(y).sample(rng=1)["y"]
    slopes = np.linalg.solve(MATRIX[1:, 1:], MATRIX[0, 1:])
    sd = np.sqrt(MATRIX[0, 0] - slopes @ MATRIX[0, 1:])
    assert_mean(draws[..., 0, 0], MEAN[0] + slopes @ (rows[0, 1:] - MEAN[1:]), sd=sd)
    assert_mean(draws[..., 2, 1], MEAN[1], sd=1)
    assert (draws[..., 0, 1:] == rows[0, 1:]).all()


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (
            lambda: gk.MultivariateNormal("x", mean=0, covariance=[MATRIX, MATRIX - np.eye(3)]),
            "covariance of MultivariateNormal 'x': row 1 .* positive definite",
        ),
        (
            lambda: gk.MultivariateNormal("x", mean=0, precision=np.triu(MATRIX)),
            "precision of MultivariateNormal 'x'.* symmetric",
        ),
        (
            lambda: gk.MultivariateNormal("x", mean=0, sd=1, correlation=MATRIX),
            "correlation of .* 1 on its diagonal",
        ),
        (lambda: gk.MultivariateNormal("x", mean=[0, 0], covariance=MATRIX), "mean has 2 entries"),
        (lambda: gk.Wishart("w", df=2, scale=MATRIX), "df of Wishart 'w'.* above 2"),
        (lambda: gk.LKJ("r", dimension=1, concentration=1), "dimension of LKJ 'r'"),
    ],
)
def test_invalid_parameter_is_named(build, message):
    with pytest.raises(ValueError, match=message):
        build()
