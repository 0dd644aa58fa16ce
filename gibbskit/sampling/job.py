"""`Job`: the specification of a set of chains, which fully determines their draws."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from gibbskit.mixtures.mixture import Mixture, list_mixtures
from gibbskit.sampling.plan import Plan
from gibbskit.sampling.run import Run, Snapshot
from gibbskit.trace.draws import get_row_order
from gibbskit.variables.fingerprint import compute_checksum, format_value
from gibbskit.variables.graph import Graph

UNBOUNDED_SWEEP_COUNT = 2**62
MAX_STORED_LABELS = 10**8


@attrs.frozen(eq=False)
class Job:
    graph: Graph
    plan: Plan
    entropy: list[int]
    warmup: int
    inits: Sequence[Mapping[str, np.ndarray]]
    """One for each chain."""
    kept_sweeps: range
    """The sweeps, counted from 1, after which the state is a draw."""

    @property
    def chains(self) -> int:
        return len(self.inits)

    @property
    def mixtures(self) -> list[Mixture]:
        return list_mixtures(self.graph)

    def start(self, chain: int, snapshot: Snapshot | None = None, threads: int = 1) -> Run:
        seed = np.random.SeedSequence(self.entropy, spawn_key=[chain])
        arguments = self.graph, self.plan, seed, self.warmup
        return Run(*arguments, init=self.inits[chain], snapshot=snapshot, threads=threads)

    def compute_label_strides(self) -> dict[str, int]:
        """Powers of two, so that a longer run keeps a subset of a shorter one's labels."""
        strides = dict.fromkeys((mixture.name for mixture in self.mixtures), 1)
        for mixture in self.mixtures:
            max_labelled_draws = max(
                MAX_STORED_LABELS // (len(strides) * self.chains * mixture.size), 1
            )
            while len(self.kept_sweeps[:: strides[mixture.name]]) > max_labelled_draws:
                strides[mixture.name] *= 2
        return strides

    @functools.cached_property
    def settings(self) -> dict[str, Any]:
        """The settings that must match for a run to continue another of the same model."""
        row_order_checksums = [
            compute_checksum(get_row_order(mixture)) for mixture in self.mixtures
        ]
        return {
            "chains": self.chains,
            "warmup": self.warmup,
            "thin": self.kept_sweeps.step,
            "first sweep kept": self.kept_sweeps.start,
            "init": compute_checksum(format_value([dict(init) for init in self.inits])),
            "kernels": [format_value(step.kernel) for step in self.plan.steps],
            "order of variables and rows": compute_checksum(
                format_value([self.graph.unknowns, row_order_checksums])
            ),
        }
