"""`Model`: variables, and the Gibbs sampler derived for them."""

import contextlib
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from gibbskit.arguments import validate_integer
from gibbskit.chain import Chain
from gibbskit.expressions.expression import Expression
from gibbskit.kernel import Kernel
from gibbskit.posterior import Posterior
from gibbskit.sampling.checkpoint import Checkpoint
from gibbskit.sampling.collect import collect_draws
from gibbskit.sampling.gibbs_chain import GibbsChain
from gibbskit.sampling.job import UNBOUNDED_SWEEP_COUNT, Job
from gibbskit.sampling.plan import build_plan
from gibbskit.sampling.prior import sample_prior
from gibbskit.sampling.resumption import build_resumed_job
from gibbskit.sampling.start_values import read_by_name
from gibbskit.variables.graph import Graph
from gibbskit.variables.partial_rows import evaluate_observed_log_density

Init = Mapping[Any, Any]
FilePath = str | os.PathLike[str]


@attrs.frozen(init=False, eq=False, repr=False)
class Model:
    """The given variables and named quantities, and all that they depend on."""

    graph: Graph

    def __init__(self, *variables: Expression) -> None:
        for variable in variables:
            if not isinstance(variable, Expression):
                raise TypeError(f"Model takes one variable per argument, not {variable!r}.")
        graph = Graph(variables)
        if not graph.variables:
            raise ValueError("A Model needs at least one random variable.")
        self.__attrs_init__(graph)  # type: ignore[attr-defined]

    def __repr__(self) -> str:
        return "Model(\n" + "".join(f"    {variable},\n" for variable in self.graph.variables) + ")"

    def _repr_html_(self) -> str:
        from gibbskit.analysis.display import format_model_html

        return format_model_html(self.graph)

    def explain(self, kernels: Iterable[Kernel] = ()) -> str:
        """A line for each kernel of a sweep, in order: what it updates, how, and why."""
        lines = []
        for kernel, reason in build_plan(self.graph, kernels).steps:
            names = ", ".join(variable.name for variable in kernel.get_targets(self.graph))
            suffix = f" ({reason})" if reason else ""
            lines.append(f"{names}: {kernel.describe(self.graph)}{suffix}")
        return "\n".join(lines)

    def chain(
        self,
        *,
        kernels: Iterable[Kernel] = (),
        init: Init | None = None,
        warmup: int = 0,
        rng: Any = None,
    ) -> Chain:
        """An unbounded lazy chain of the draws after `warmup` sweeps, in which kernels adapt."""
        return GibbsChain(_build_job(self.graph, 1, kernels, init, warmup, rng))

    def sample(
        self,
        draws: int = 1000,
        *,
        warmup: int = 1000,
        chains: int = 4,
        thin: int = 1,
        kernels: Iterable[Kernel] = (),
        init: Init | Sequence[Init] | None = None,
        rng: Any = None,
        progress: bool | None = None,
        executor: Any = None,
        checkpoint: FilePath | None = None,
    ) -> Posterior:
        """Run `chains` chains, and keep `draws` draws from each, `thin` sweeps apart.

        - `kernels` replace the defaults of their variables.
        - `init` maps variables to starting values, or an observed mixture to its rows' labels.
          A list gives one mapping to each chain.
        - `progress` toggles the progress bar. By default a slow run shows it in a terminal or a
          notebook.
        - `executor`, a `dask.distributed.Client` or a `concurrent.futures.Executor`, runs the
          chains in place of this process's threads. The draws are the same.
        - `checkpoint` is a file in which the run is saved every few seconds. The same call
          resumes from it.

        Ctrl-C returns the draws so far, with `interrupted` set. After an error they are in the
        exception's attribute `fit`.
        """
        draws, thin = validate_integer(draws, "draws", 1), validate_integer(thin, "thin", 1)
        checkpoint_file = None if checkpoint is None else Checkpoint(checkpoint, self.graph)
        # The saved graph may have been migrated.
        graph = (
            checkpoint_file.saved_run.graph
            if checkpoint_file and checkpoint_file.saved_run
            else self.graph
        )
        job = _build_job(graph, validate_integer(chains, "chains", 1), kernels, init, warmup, rng)
        job = attrs.evolve(job, kept_sweeps=job.kept_sweeps[::thin][:draws])
        if checkpoint_file and checkpoint_file.saved_run and rng is None:
            job = attrs.evolve(job, entropy=checkpoint_file.saved_run.entropy)
        return _run_job(job, None, checkpoint_file, progress, executor)

    def resume(
        self,
        fit: Posterior,
        draws: int | None = None,
        *,
        kernels: Iterable[Kernel] | None = None,
        progress: bool | None = None,
        executor: Any = None,
        checkpoint: FilePath | None = None,
    ) -> Posterior:
        """`fit` with `draws` more in each chain: the same draws as one longer run.

        By default an interrupted run is finished, and a finished one doubled. No file holds code,
        so a loaded run needs the `kernels` that it was given. Other options match `sample`.
        """
        job = build_resumed_job(self.graph, fit, draws, kernels)
        checkpoint_file = None if checkpoint is None else Checkpoint(checkpoint, self.graph)
        return _run_job(job, fit, checkpoint_file, progress, executor)

    def load(self, path: FilePath) -> Posterior:
        """The run in a file from `Posterior.save` or a checkpoint, if it is of this model."""
        from gibbskit.storage.runs import load_run

        return load_run(Posterior, self.graph, path)

    def log_density(self, values: Mapping[Any, Any]) -> float:
        """The log joint density of the data and these values of all unobserved variables."""
        values_by_name = read_by_name(self.graph, values, "The value")
        missing_names = [
            v.name
            for v in self.graph.unknowns
            if v.name not in values_by_name and v.observed is None
        ]
        if missing_names:
            raise ValueError(f"log_density needs values for {', '.join(map(repr, missing_names))}.")
        total = 0.0
        for variable in self.graph.variables:
            if (
                variable.unknowns
                and variable.name not in values_by_name
                and self.graph.children[variable]
            ):
                raise ValueError(f"log_density needs the missing values of {variable.name!r}.")
            if variable.unknowns and variable.name not in values_by_name:
                total += evaluate_observed_log_density(variable, values_by_name).sum()
            else:
                total += variable.evaluate_log_density(values_by_name).sum()
            if total == -np.inf:
                break
        return float(total)

    def sample_prior(self, draws: int = 1000, *, rng: Any = None) -> dict[str, np.ndarray]:
        """Independent draws of every variable, observed ones too, by name. Draws come first.

        A `Potential` is applied by rejection, so its `log_weight` must be bounded above.
        """
        draws = validate_integer(draws, "draws", 1)
        return sample_prior(self.graph, draws, np.random.default_rng(rng))


def _build_job(
    graph: Graph, chain_count: int, kernels: Any, init: Any, warmup: int, rng: Any
) -> Job:
    """A job of `chain_count` unbounded chains."""
    inits = (
        list(init)
        if isinstance(init, list | tuple)
        else [{} if init is None else init] * chain_count
    )
    if len(inits) != chain_count:
        raise ValueError(f"init has {len(inits)} mappings, but there are {chain_count} chains.")
    initial_values = [read_by_name(graph, chain_init, "init") for chain_init in inits]
    plan, warmup = build_plan(graph, kernels), validate_integer(warmup, "warmup", 0)
    entropy = np.random.default_rng(rng).integers(2**32, size=4).tolist()
    return Job(
        graph, plan, entropy, warmup, initial_values, range(warmup + 1, UNBOUNDED_SWEEP_COUNT)
    )


def _run_job(
    job: Job,
    previous_fit: Posterior | None,
    checkpoint: Checkpoint | None,
    progress: Any,
    executor: Any,
) -> Posterior:
    if executor is not None and not hasattr(executor, "submit"):
        raise TypeError(
            "executor must be a dask.distributed.Client or a concurrent.futures.Executor, "
            f"not {executor!r}."
        )
    if checkpoint is not None:
        previous_fit = checkpoint.select_longest_run(job, previous_fit)
    if previous_fit is not None and previous_fit.shape[1] > len(job.kept_sweeps):
        fit = attrs.evolve(previous_fit.isel(draw=slice(len(job.kept_sweeps))), interrupted=False)
    else:
        # A sharded mixture's chains run in this process, and the executor holds its rows.
        sharded_mixture: Any = next((m for m in job.mixtures if m.is_sharded), None)
        with (
            sharded_mixture.use_executor(executor)
            if sharded_mixture is not None
            else contextlib.nullcontext()
        ):
            fit = collect_draws(
                job,
                previous_fit,
                checkpoint,
                progress,
                executor if sharded_mixture is None else None,
            )
    if not fit.interrupted:
        with contextlib.suppress(KeyboardInterrupt):  # A late Ctrl-C must not lose the draws.
            from gibbskit.analysis.diagnostics import warn_if_unconverged

            warn_if_unconverged(fit)
    return fit
