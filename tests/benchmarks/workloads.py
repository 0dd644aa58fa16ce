"""The benchmarks' data and gibbskit models. The scripts in r/ define the same models."""

from collections.abc import Callable

import attrs
import numpy as np

import gibbskit as gk

HELD_OUT_ROWS = 2000


@attrs.frozen(kw_only=True)
class Posterior:
    """A workload scored by effective samples per second."""

    data: Callable[[], dict]
    model: Callable[..., "gk.Model"]  # takes the data as keywords
    # For each scored quantity, its posterior mean and its standard error, if known.
    references: dict[str, tuple[float, float] | None]


@attrs.frozen(kw_only=True)
class Clustering:
    """A workload scored by the time that it takes to find well-separated normal clusters."""

    rows: int
    means: np.ndarray
    sds: np.ndarray
    min_rand_index: float  # the threshold for success, given the clusters' overlap
    family: Callable[[np.ndarray], "gk.ConjugateFamily"]

    def data(self):
        """Return the rows, their true labels, and held-out rows."""
        rng = np.random.default_rng(1)
        labels = rng.integers(len(self.means), size=self.rows + HELD_OUT_ROWS)
        y = rng.normal(self.means[labels], self.sds[labels])
        return y[: self.rows], labels[: self.rows], y[self.rows :]

    def model(self, y):
        return gk.Model(gk.Mixture("y", self.family(y), observed=y))


def load_traffic_data(limit="no"):
    traffic = gk.datasets.traffic()
    return {"y": traffic.accidents[traffic.limit == limit].to_numpy()}


def build_traffic_mixture(name, y):
    family = gk.PoissonGamma(shape=2, rate=0.1)
    return gk.Mixture(name, family, gk.DirichletProcess(concentration=1), observed=y)


def build_traffic_model(y):
    return gk.Model(build_traffic_mixture("y", y))


def load_galaxies_data():
    return {"y": gk.datasets.galaxies().velocity.to_numpy() / 1000}


def build_galaxies_model(y):
    family = gk.NormalGamma(mean=20, strength=0.1, shape=2, rate=2)
    return gk.Model(gk.Mixture("y", family, gk.DirichletProcess(concentration=1), observed=y))


def load_normal_data():
    return {"y": np.array([0.318, 0.516, 0.715, 0.913, 1.062, 1.112, 1.261, 1.459, 1.558, 1.707])}


def build_normal_model(y):
    mu = gk.Normal("mu", mean=0, precision=2)
    tau = gk.Gamma("tau", shape=9, scale=0.5)
    return gk.Model(gk.Normal("y", mean=mu, precision=tau, observed=y))


def load_pumps_data():
    return {
        "y": np.array([5, 1, 5, 14, 3, 19, 1, 1, 4, 22]),
        "hours": np.array([94.3, 15.7, 62.9, 126, 5.24, 31.4, 1.05, 1.05, 2.1, 10.5]),
    }


def build_pumps_model(y, hours):
    alpha = gk.Exponential("alpha", rate=1)
    beta = gk.Gamma("beta", shape=0.1, rate=1)
    theta = gk.Gamma("theta", shape=alpha, rate=beta, size=len(y))
    return gk.Model(gk.Poisson("y", rate=theta * hours, observed=y))


def simulate_random_effects_data(group_count=1000, group_size=20):
    rng = np.random.default_rng(1)
    group = np.repeat(np.arange(group_count), group_size)
    effect = rng.normal(5, 2, size=group_count)
    return {"y": rng.normal(effect[group], 1), "group": group}


def build_random_effects_model(y, group):
    mu = gk.Normal("mu", mean=0, sd=100)
    between = gk.Gamma("between", shape=1, rate=0.1)
    within = gk.Gamma("within", shape=1, rate=0.1)
    effect = gk.Normal("effect", mean=mu, precision=between, size=int(group.max()) + 1)
    return gk.Model(gk.Normal("y", mean=effect[group], precision=within, observed=y))


POSTERIORS = {
    "traffic": Posterior(
        data=load_traffic_data, model=build_traffic_model, references={"K": (6.203, 0.005)}
    ),
    "galaxies": Posterior(
        data=load_galaxies_data, model=build_galaxies_model, references={"K": (7.66, 0.02)}
    ),
    "normal": Posterior(
        data=load_normal_data, model=build_normal_model, references={"mu": (1.0146, 5e-5)}
    ),
    "pumps": Posterior(
        data=load_pumps_data,
        model=build_pumps_model,
        references={"alpha": (0.69717, 5e-6), "beta": (0.92681, 5e-6)},
    ),
    "random-effects": Posterior(
        data=simulate_random_effects_data,
        model=build_random_effects_model,
        references=dict.fromkeys(["mu", "between", "within"]),
    ),
}

CLUSTERINGS = {
    "large-scalar": Clustering(
        rows=100_000,
        means=np.array([-8, -3, 0, 4, 9]),
        sds=np.array([1, 0.7, 0.5, 1.2, 1]),
        min_rand_index=0.95,
        family=lambda y: gk.NormalGamma.from_data(y),
    ),
    "large-vector": Clustering(
        rows=20_000,
        means=np.random.default_rng(0).normal(0, 3, size=(10, 8)),
        sds=np.ones((10, 8)),
        min_rand_index=0.98,  # the true means themselves score 0.985
        family=lambda y: gk.NormalInverseWishart.from_data(y),
    ),
}
