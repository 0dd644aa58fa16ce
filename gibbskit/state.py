"""`State`: one chain's current values, as kernels access them."""

import functools
from collections.abc import Collection
from contextlib import AbstractContextManager
from typing import Any

import attrs
import numpy as np

from gibbskit.compiler import PassedByReference, build_subroutine, combine_objects
from gibbskit.expressions.codegen import CodeGenerator, Formula
from gibbskit.expressions.expression import Expression
from gibbskit.mixtures.clusters import Clusters
from gibbskit.mixtures.factors import build_mixture_factor
from gibbskit.mixtures.mixture import Mixture
from gibbskit.variables.factors import Factor, build_factor
from gibbskit.variables.graph import Graph
from gibbskit.variables.observations import Observations, get_pooled_observations
from gibbskit.variables.variable import Variable

_PYTHON_ONLY = {"compiled": False}
_RESERVED_SNAPSHOT_KEYS = {"sweep", "capacity", "rng"}  # A chain's snapshot has these names too.

create_empty_clusters = functools.singledispatch(Clusters.create_empty)
"""A chain's tables for a mixture. A subclass of `Mixture` may register its own."""


@attrs.frozen(eq=False)
class SeparateFactor(PassedByReference):
    """A factor of one chain's values, compiled apart from the kernels that call it."""

    subroutine: Any
    entry: np.ndarray
    """The argument of `log_density`, or -1 for `prepare`."""
    result: np.ndarray

    @classmethod
    def compile(cls, factor: Factor, values: np.ndarray) -> "SeparateFactor":
        cells = np.zeros(1, np.int64), np.zeros(1)
        return cls(build_subroutine(_run_factor, factor, values, *cells), *cells)

    def prepare(self, values: np.ndarray) -> float:
        return self.log_density(values, -1)

    def log_density(self, values: np.ndarray, entry: int) -> float:
        self.entry[0] = entry
        self.subroutine.run()
        return self.result[0]


def _run_factor(factor: Factor, values: np.ndarray, entry: np.ndarray, result: np.ndarray) -> None:
    result[0] = factor.prepare(values) if entry[0] < 0 else factor.log_density(values, entry[0])


@attrs.frozen(eq=False)
class Conditional(PassedByReference):
    """A log full conditional. The likelihood is evaluated only where the prior is positive."""

    prior: Factor
    likelihood: Factor

    def prepare(self, values: np.ndarray) -> None:
        self.likelihood.prepare(values)

    def log_density(self, values: np.ndarray, entry: int) -> float:
        total = self.prior.log_density(values, entry)
        if total > -np.inf:
            total += self.likelihood.log_density(values, entry)
        return total if total > -np.inf else -np.inf


@attrs.frozen(eq=False)
class Site(PassedByReference):
    """A scalar variable within a chain. It replaces the variable in a bound kernel's fields."""

    positions: np.ndarray
    """The entries' indices in the state's values."""
    correction_positions: np.ndarray
    """Empty if the variable has no log corrections."""
    free: np.ndarray
    """The entries that are not observed."""
    joint: Conditional

    def read(self, values: np.ndarray) -> Any:
        return values[self.positions[0]]

    def write(self, values: np.ndarray, value: Any) -> None:
        self._write_entry(values, 0, value)

    def _write_entry(self, values: np.ndarray, j: int, value: float) -> None:
        if len(self.correction_positions) and value != values[self.positions[j]]:
            values[self.correction_positions[j]] = 0.0
        values[self.positions[j]] = value


@attrs.frozen(eq=False)
class VectorSite(Site):
    def read(self, values: np.ndarray) -> Any:
        out = np.empty(len(self.positions))
        for j in range(len(out)):
            out[j] = values[self.positions[j]]
        return out

    def write(self, values: np.ndarray, value: Any) -> None:
        if len(value) != len(self.positions):
            raise ValueError("A kernel wrote a vector of the wrong length for its variable.")
        for j in self.free:
            self._write_entry(values, j, value[j])


@attrs.frozen(eq=False)
class ArraySite(PassedByReference):
    """A variable of several axes."""

    flat: VectorSite
    joint: Conditional
    shape: tuple[int, ...]

    def read(self, values: np.ndarray) -> Any:
        return self.flat.read(values).reshape(self.shape)

    def write(self, values: np.ndarray, value: Any) -> None:
        if value.shape != self.shape:
            raise ValueError("A kernel wrote an array of the wrong shape.")
        self.flat.write(values, value.ravel())


@attrs.frozen(eq=False)
class ReadOnlySite(PassedByReference):
    """Data or an expression."""

    formula: Formula

    def read(self, values: np.ndarray) -> Any:
        return self.formula.evaluate_at(values, 0)


@attrs.frozen(eq=False)
class State(PassedByReference):
    """Within `Kernel.step`, `state[self.variable]` reads or sets a variable that is a field of the
    kernel: a float, or a copy of a vector. Data and expressions in fields can be read too."""

    values: np.ndarray
    clock: np.ndarray
    """The number of finished sweeps, and the number that are warm-up."""
    graph: Graph = attrs.field(metadata=_PYTHON_ONLY)
    imputed: Collection[Variable] = attrs.field(metadata=_PYTHON_ONLY)
    """Variables whose missing entries are integrated out, then redrawn at the end of a sweep."""
    capacity: int = attrs.field(metadata=_PYTHON_ONLY)
    threads: int = attrs.field(metadata=_PYTHON_ONLY)
    arrays: dict[str, np.ndarray] = attrs.field(factory=dict, metadata=_PYTHON_ONLY)
    requirements: list[AbstractContextManager[Any]] = attrs.field(
        factory=list, metadata=_PYTHON_ONLY
    )
    """Contexts in which sweeps must run."""
    _clusters: dict[Mixture, Clusters] = attrs.field(factory=dict, metadata=_PYTHON_ONLY)

    def __getitem__(self, variable: Any) -> Any:
        return variable.read(self.values)

    def __setitem__(self, variable: Any, value: Any) -> None:
        variable.write(self.values, value)

    def log_conditional(self, variable: Any) -> float:
        """The log density of the variable's value given all others, up to a constant."""
        variable.joint.prepare(self.values)
        return variable.joint.log_density(self.values, 0)

    @property
    def sweep(self) -> int:
        """The number of completed sweeps."""
        return self.clock[0]

    @property
    def tuning(self) -> bool:
        """Whether this is warm-up, the only time when a kernel may adapt."""
        return self.clock[0] < self.clock[1]

    # The remaining methods are for `Kernel.bind`, before sampling.

    def memory(self, name: str, initial: Any) -> np.ndarray:
        """A copy of `initial` that belongs to this chain, and is saved and restored with it."""
        while name in self.arrays or name in _RESERVED_SNAPSHOT_KEYS:
            name += "'"
        self.arrays[name] = np.array(initial, order="C", ndmin=1)
        return self.arrays[name]

    def build_site(self, node: Expression) -> Site | ArraySite | ReadOnlySite | Clusters:
        if isinstance(node, Variable) and node.unknowns:
            site_class = VectorSite if node.shape else Site
            corrections = self.graph.positions.get(node.correction, np.zeros(0, np.int64))
            site: Any = site_class(
                self.graph.positions[node], corrections, node.free, self.build_conditional([node])
            )
            return site if node.ndim < 2 else ArraySite(site, site.joint, node.shape)
        return _build_read_only_site(node, self)

    def get_clusters(self, mixture: Mixture) -> Clusters:
        if mixture not in self._clusters:
            clusters = create_empty_clusters(mixture, self.graph, self.values, self.capacity)
            self.arrays.update(
                {f"{mixture.name} {k}": x for k, x in clusters.get_state_arrays().items()}
            )
            self._clusters[mixture] = clusters
        return self._clusters[mixture]

    def get_observations(self, variable: Variable) -> Observations:
        return get_pooled_observations(self.graph, variable, variable in self.imputed)

    def build_conditional(
        self,
        targets: list[Variable],
        entries: int = 1,
        without: Collection[Variable] = (),
        unconstrained: Collection[Variable] = (),
    ) -> Conditional:
        """The factors that depend on `targets`. Each of `entries` has its own density.

        The density is that of the log, logit or log ratios of the targets in `unconstrained`.
        """

        target_set, excluded, transformed = map(frozenset, (targets, without, unconstrained))

        children = {child: None for target in targets for child in self.graph.children[target]}
        groups = targets, [child for child in children if child not in target_set]
        prior, likelihood = (
            [
                _build_factor(variable, self, target_set, entries, variable in transformed)
                for variable in group
                if variable not in excluded
            ]
            for group in groups
        )
        factors = [combine_objects(f, "prepare", "log_density") for f in (prior, likelihood)]
        if any(isinstance(child, Mixture) for child in (*targets, *children)):
            return Conditional(*factors)  # A back end may hold the clusters in other processes.
        return Conditional(*(SeparateFactor.compile(x, self.values) for x in factors))


@functools.singledispatch
def _build_read_only_site(node: Expression, state: State) -> ReadOnlySite | Clusters:
    generator = CodeGenerator(state.graph, np.zeros(1, int))
    code = f"{generator.emit_array(node)}.copy()" if node.shape else generator.emit_entry(node)
    return ReadOnlySite(generator.build_formula(code))


@_build_read_only_site.register
def _get_clusters(mixture: Mixture, state: State) -> Clusters:
    return state.get_clusters(mixture)


@functools.singledispatch
def _build_factor(
    variable: Variable,
    state: State,
    targets: Collection[Variable],
    entries: int,
    is_unconstrained: bool,
) -> Factor:
    rows = state.get_observations(variable)
    return build_factor(state.graph, variable, rows, targets, entries, is_unconstrained)


@_build_factor.register
def _build_cluster_factor(
    mixture: Mixture,
    state: State,
    targets: Collection[Variable],
    entries: int,
    is_unconstrained: bool,
) -> Factor:
    return build_mixture_factor(state.graph, mixture, state.get_clusters(mixture), targets, entries)
