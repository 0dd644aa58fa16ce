"""The `Chain` that every model uses."""

from collections.abc import Iterator
from typing import Any

import attrs

from gibbskit.chain import Chain
from gibbskit.posterior import Posterior
from gibbskit.sampling.collect import collect_draws
from gibbskit.sampling.iteration import iterate_draws
from gibbskit.sampling.job import UNBOUNDED_SWEEP_COUNT, Job
from gibbskit.sampling.run import Run
from gibbskit.threads import get_thread_count


@attrs.frozen(eq=False, repr=False)
class GibbsChain(Chain):
    """The kept sweeps of a job with one chain."""

    job: Job

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return iterate_draws(self.start(), self.job.kept_sweeps)

    def collect(self) -> Posterior:
        if self.job.kept_sweeps.stop >= UNBOUNDED_SWEEP_COUNT:
            raise ValueError("This chain is unbounded: call take(n) before collect().")
        if not self.job.kept_sweeps:
            raise ValueError("This chain has no draws to collect.")
        return collect_draws(self.job)

    def select(self, draws: slice) -> "GibbsChain":
        if min(draws.start or 0, draws.stop or 0, draws.step or 0) < 0:
            raise ValueError(f"draws must have non-negative start, stop and step; got {draws}.")
        return GibbsChain(attrs.evolve(self.job, kept_sweeps=self.job.kept_sweeps[draws]))

    def start(self) -> Run:
        return self.job.start(0, threads=get_thread_count())

    def __repr__(self) -> str:
        kept_sweeps, kernels = (
            self.job.kept_sweeps,
            ", ".join(repr(step.kernel) for step in self.job.plan.steps),
        )
        draw_count = "endless" if kept_sweeps.stop >= UNBOUNDED_SWEEP_COUNT else len(kept_sweeps)
        return f"<Chain of {kernels}: {draw_count} draws from sweep {kept_sweeps.start}>"
