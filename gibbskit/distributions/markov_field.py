"""The conditional autoregression of Besag, York and Mollié (1991), intrinsic or proper."""

import functools
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph, linalg

from gibbskit import densities
from gibbskit.distributions.distribution import Arguments, Distribution
from gibbskit.expressions.constant import Constant
from gibbskit.expressions.expression import Expression, Values
from gibbskit.expressions.functions import where
from gibbskit.expressions.layout import Shape
from gibbskit.expressions.logarithms import build_log
from gibbskit.expressions.subscript import take_entries
from gibbskit.support import POSITIVE, REAL, Support

CORRELATION_RANGE = Support("a number between -1 and 1, both excluded", -1, 1, open=True)
SUM_TOLERANCE = 1e-6


class MarkovField(Distribution):
    """The precision is (D - correlation · W) / sd², with the row sums of W on the diagonal of D.

    The intrinsic one has correlation 1, and sums to zero over each connected component.
    """

    sample: Any = None
    takes_logs = True

    def __init__(self, edges: np.ndarray, size: int, is_intrinsic: bool) -> None:
        """A row of `edges` holds two different nodes and their weight."""
        self.edges, self.size, self.is_intrinsic = edges, size, is_intrinsic
        self.support = REAL.vector(size)
        self.parameters = {"sd": POSITIVE} | (
            {} if is_intrinsic else {"correlation": CORRELATION_RANGE}
        )

    @functools.cached_property
    def adjacency(self) -> Any:
        ends = tuple(self.edges[:, :2].T.astype(np.int64))
        upper = sparse.csr_array((self.edges[:, 2], ends), (self.size, self.size))
        return upper + upper.T

    @functools.cached_property
    def degrees(self) -> np.ndarray:
        """1 for a node without neighbours, so that a proper field gives it the variance sd²."""
        sums = self.adjacency.sum(axis=1)
        return np.where(sums > 0, sums, 1.0)

    @functools.cached_property
    def components(self) -> np.ndarray:
        return csgraph.connected_components(self.adjacency, directed=False)[1]

    @functools.cached_property
    def anchors(self) -> np.ndarray:
        """One node of each component."""
        return np.unique(self.components, return_index=True)[1]

    def _factor_precision(self, correlation: float) -> Any:
        """At sd 1. An intrinsic field gains 1 at each anchor, which only fixes each mean."""
        diagonal = self.degrees.copy()
        if self.is_intrinsic:
            diagonal = self.adjacency.sum(axis=1) + np.isin(np.arange(self.size), self.anchors)
        matrix = sparse.csc_array(sparse.diags_array(diagonal) - correlation * self.adjacency)
        options: Any = {"permc_spec": "MMD_AT_PLUS_A", "options": {"SymmetricMode": True}}
        return linalg.splu(matrix, diag_pivot_thresh=0, **options)

    @functools.cached_property
    def _log_pseudodeterminant(self) -> float:
        """By the matrix-tree theorem."""
        return self._compute_log_determinant(1.0) + np.log(np.bincount(self.components)).sum()

    def _compute_log_determinant(self, correlation: float) -> float:
        return np.log(self._factor_precision(correlation).U.diagonal()).sum()

    @functools.cached_property
    def _eigenvalues(self) -> np.ndarray:
        scaling = self.degrees**-0.5
        return np.linalg.eigvalsh(scaling[:, None] * self.adjacency.toarray() * scaling).clip(-1, 1)

    def build_log_density(
        self, y: Expression, arguments: Arguments, *, omit_data_terms: bool = False
    ) -> Expression:
        batch_shape, rows = y.shape[:-1], y.reshape(-1, self.size)
        starts = np.arange(0, y.size, self.size)[:, None]
        first, second = (take_entries(y, Constant.from_array(starts + x)) for x in self.edges.T[:2])

        def sum_rows(terms: Expression, weights: np.ndarray) -> Expression:
            weighted = terms * Constant.from_array(np.broadcast_to(weights, terms.shape))
            return weighted.sum(axis=-1).reshape(batch_shape)

        rank = self.size - len(self.anchors) * self.is_intrinsic
        if self.is_intrinsic:
            squares = sum_rows((first - second) ** 2, self.edges[:, 2])
            # For generic weights of the components, this sum is 0 only if each component's is.
            weights = np.random.default_rng(0).uniform(1, 2, len(self.anchors))[self.components]
            tolerance = SUM_TOLERANCE * sum_rows(abs(rows), weights)
            is_centred = abs(sum_rows(rows, weights)) <= tolerance
            log_determinant = where(is_centred, self._log_pseudodeterminant, -np.inf)
        else:
            correlation = arguments["correlation"]
            products = sum_rows(first * second, 2 * self.edges[:, 2])
            squares = sum_rows(rows**2, self.degrees) - correlation * products
            log_determinant = self._build_log_determinant(correlation)
        log_normalizer = rank * (build_log(arguments["sd"]) + densities.LOG_2PI / 2)
        return (log_determinant - squares / arguments["sd"] ** 2) / 2 - log_normalizer

    def _build_log_determinant(self, correlation: Expression) -> Expression:
        if not correlation.unknowns:
            values = map(self._compute_log_determinant, correlation.evaluate({}))
            return Constant.from_array(np.reshape(list(values), correlation.shape))
        products = correlation.reshape(-1, 1) @ Constant.from_array(self._eigenvalues[None])
        total: Any = np.log1p(-products).sum(axis=-1)
        return total.reshape(correlation.shape) + np.log(self.degrees).sum()

    def needs_range_check(self, key: str, arguments: Arguments) -> bool:
        return key == "correlation" or super().needs_range_check(key, arguments)

    def sample_rows(
        self,
        arguments: Arguments,
        values: Values,
        rng: np.random.Generator,
        shape: Shape,
        event_shape: Shape,
        spread: float | None = None,
    ) -> np.ndarray | None:
        """Solves for noise whose covariance is the precision (Papandreou and Yuille 2010)."""
        arrays = {key: node.evaluate(values) for key, node in arguments.items()}
        if not np.all(self.check_arguments(arguments, arrays, arrays)):
            return None
        row_shape = *shape[:-1], shape[-1] // self.size
        sds, correlations = (
            np.broadcast_to(arrays.get(key, 1.0), row_shape).ravel()
            for key in ("sd", "correlation")
        )
        out, (first, second) = np.empty((len(sds), self.size)), self.edges.T[:2].astype(np.int64)
        factor = functools.lru_cache(maxsize=1)(self._factor_precision)
        for i, correlation in enumerate(correlations):
            flows = rng.normal(0, np.sqrt(abs(correlation) * self.edges[:, 2]))
            noise = rng.normal(0, np.sqrt((1 - abs(correlation)) * self.degrees))
            noise += np.bincount(first, flows, self.size)
            noise -= np.sign(correlation) * np.bincount(second, flows, self.size)
            if not self.is_intrinsic:
                noise += rng.normal(
                    0, np.sqrt(abs(correlation) * (self.adjacency.sum(axis=1) == 0))
                )
            out[i] = factor(correlation).solve(noise)
            if self.is_intrinsic:
                means = np.bincount(self.components, out[i]) / np.bincount(self.components)
                out[i] -= means[self.components]
        if spread is not None:
            sds = np.minimum(sds, spread / np.maximum(out.std(axis=1), 1e-300))
        return (sds[:, None] * out).reshape(shape)
