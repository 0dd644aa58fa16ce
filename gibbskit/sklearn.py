"""A scikit-learn estimator. It needs the extra `sklearn`."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from gibbskit.arguments import raise_unknown_name, validate_integer
from gibbskit.data.screening import screen_frame
from gibbskit.families.normal_gamma import NormalGamma
from gibbskit.families.normal_inverse_wishart import NormalInverseWishart
from gibbskit.families.product import Product
from gibbskit.mixtures.mixture import Mixture
from gibbskit.mixtures.partitions import DirichletProcess
from gibbskit.model import Model

__all__ = ["DirichletProcessMixture"]

_FAMILIES: dict[str, Any] = {
    "full": NormalInverseWishart.from_data,
    "diag": lambda X: Product(dict(enumerate(NormalGamma.from_columns(list(X.T))))),
}
_MIXTURE_NAME = "X"


class DirichletProcessMixture(DensityMixin, BaseEstimator):
    """A mixture of normals that infers its number of clusters, like `BayesianGaussianMixture`.

    The prior is set from the data, so columns need no scaling. `covariance_type` is "full", or
    "diag" for columns that are independent within a cluster and may have missing (NaN) values.
    `concentration` is passed to `DirichletProcess`; `draws`, `warmup` and `chains` to
    `Model.sample`.

    After `fit`:

    - `labels_`: the representative partition of the training rows, with 0 the largest cluster.
    - `n_clusters_`, `weights_`, `means_`: its number of clusters, their proportions and means.
    - `posterior_`: the `Posterior`, whose mixture is named "X".
    """

    def __init__(
        self,
        *,
        covariance_type: str = "full",
        concentration: float = 1.0,
        draws: int = 1000,
        warmup: int = 1000,
        chains: int = 4,
        random_state: Any = None,
    ) -> None:
        self.covariance_type = covariance_type
        self.concentration = concentration
        self.draws = draws
        self.warmup = warmup
        self.chains = chains
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Sample the posterior given the rows of `X`. `y` is ignored."""
        if self.covariance_type not in list(_FAMILIES):
            raise_unknown_name(self.covariance_type, _FAMILIES, "Unknown covariance_type")
        screen_frame(X, "X")
        X = self._validate_rows(X, reset=True)
        family = _FAMILIES[self.covariance_type](X)
        process = DirichletProcess(concentration=self.concentration)
        self.posterior_ = Model(Mixture(_MIXTURE_NAME, family, process, observed=X)).sample(
            self.draws, warmup=self.warmup, chains=self.chains, rng=self._create_rng()
        )
        clusters = self.posterior_.clusters(_MIXTURE_NAME)
        summary = clusters.summary()
        self.labels_, self.n_clusters_ = np.array(clusters.labels()), len(summary)
        self.weights_ = summary["share"].to_numpy(copy=True)
        self.means_ = summary.filter(like="mean").to_numpy(copy=True)
        return self

    def fit_predict(self, X: Any, y: Any = None) -> np.ndarray:
        """Fit, and return `predict(X)`. It may differ from `labels_` in uncertain rows."""
        return self.fit(X).predict(X)

    def predict(self, X: Any) -> np.ndarray:
        """The most probable cluster of `labels_` for each row."""
        return self.predict_proba(X).argmax(axis=1)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each row's probabilities of the clusters of `labels_`, given that it joins one."""
        return self._compute_probabilities(self._validate_rows(X))

    def score_samples(self, X: Any) -> np.ndarray:
        """The log posterior predictive density of each row."""
        rows = self._validate_rows(X)
        return np.asarray(self.posterior_.predictive(_MIXTURE_NAME).log_density(rows))

    def score(self, X: Any, y: Any = None) -> float:
        """The mean of `score_samples`."""
        return float(self.score_samples(X).mean())

    def sample(self, n_samples: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Rows from the posterior predictive, and a cluster for each."""
        check_is_fitted(self)
        count, rng = validate_integer(n_samples, "n_samples", 1), self._create_rng()
        rows = np.asarray(self.posterior_.predictive(_MIXTURE_NAME).sample(count, rng=rng), float)
        return rows, rng.multinomial(1, self._compute_probabilities(rows)).argmax(axis=1)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.covariance_type == "diag"
        return tags

    def _validate_rows(self, X: Any, reset: bool = False) -> np.ndarray:
        if not reset:
            check_is_fitted(self)
        ensure_all_finite = "allow-nan" if self.covariance_type == "diag" else True
        return validate_data(
            self, X, reset=reset, dtype=np.float64, ensure_all_finite=ensure_all_finite
        )

    def _compute_probabilities(self, rows: np.ndarray) -> np.ndarray:
        return (
            self.posterior_.clusters(_MIXTURE_NAME)
            .assign(rows, allow_new=False)
            .to_numpy(copy=True)
        )

    def _create_rng(self) -> np.random.Generator:
        return np.random.default_rng(check_random_state(self.random_state).randint(2**31, size=4))
