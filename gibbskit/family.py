"""`ConjugateFamily`: a likelihood with its conjugate prior."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

from gibbskit.family_formulas import FamilyFormulas
from gibbskit.mixtures import exact

if TYPE_CHECKING:
    from gibbskit.analysis.predictive import Predictive


class ConjugateFamily(FamilyFormulas):
    """A likelihood for one row `y`, and a conjugate prior on its parameters `theta`.

    Subclass it as a frozen attrs class whose fields are the prior's hyperparameters, and write
    the seven abstract methods. They are compiled, so use only arithmetic, NumPy, `scipy.special`
    and `rng`. Values known for each row, such as an exposure, follow `y` as further parameters.
    `gibbskit.testing.check_family` tests that all methods agree.

    Kernels hold a cluster as the sum of its rows' `statistics`. `updated` turns that into a
    posterior, which draws the cluster's theta, and the change in `log_normalizer` is its evidence.
    `families/poisson_gamma.py` is a complete example.
    """

    __slots__ = ()

    def posterior(self, y: Any, *, known: Mapping[str, Any] | None = None) -> Self:
        """The family updated with the rows `y`. Missing rows are ignored."""
        return exact.compute_posterior(self, y, known)

    def log_marginal(self, y: Any, *, known: Mapping[str, Any] | None = None) -> float:
        """log p(y) for rows that share one theta, with every constant."""
        return exact.compute_log_marginal(self, y, known)

    def predictive(self, *, known: Mapping[str, Any] | None = None, rng: Any = 0) -> "Predictive":
        """The distribution of one new row. `rng` seeds the draws of theta used by `band`."""
        from gibbskit.analysis.predictive import create_family_predictive

        return create_family_predictive(self, known, rng)
