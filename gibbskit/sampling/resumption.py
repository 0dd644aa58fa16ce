"""Builds the job that continues an earlier run, and checks that their settings match."""

from collections.abc import Iterable, Mapping
from typing import Any

from gibbskit.arguments import validate_integer
from gibbskit.kernel import Kernel
from gibbskit.posterior import Posterior
from gibbskit.sampling.job import Job
from gibbskit.sampling.plan import build_plan
from gibbskit.storage.migration import migrate_graph
from gibbskit.trace import model_fingerprint
from gibbskit.variables.graph import Graph


def build_resumed_job(graph: Graph, fit: Any, draws: Any, kernels: Iterable[Kernel] | None) -> Job:
    """The job that extends `fit` by `draws` draws."""
    if not isinstance(fit, Posterior):
        raise TypeError(f"resume takes a run, as from sample() or load(path), not {fit!r:.200}.")
    state, (chains, draw_count) = fit.continuation, fit.shape
    if state is None:
        raise ValueError("A selection from a run cannot be resumed. Resume the whole run.")
    has_same_variables = set(graph.variables) == set(fit.graph.variables)
    if not has_same_variables:
        description = model_fingerprint.describe_model(fit.graph)
        graph = migrate_graph(graph, description)
        if mismatch := model_fingerprint.find_difference(
            description, model_fingerprint.describe_model(graph)
        ):
            raise ValueError(f"This run belongs to another model or other data: {mismatch}.")

    saved_plan = state.plan if kernels is None and has_same_variables else None
    sweep_plan = saved_plan or build_plan(graph, () if kernels is None else kernels)
    extra_count = (state.planned_draw_count - draw_count or draw_count) if draws is None else draws
    total_count = draw_count + validate_integer(extra_count, "draws", 1)
    first_sweep, thin = state.settings["first sweep kept"], state.settings["thin"]
    kept_sweeps = range(first_sweep, first_sweep + total_count * thin, thin)
    job = Job(graph, sweep_plan, fit.entropy, state.settings["warmup"], [{}] * chains, kept_sweeps)
    if mismatch := describe_setting_mismatch(
        state.settings, job.settings | {"init": state.settings["init"]}
    ):
        raise ValueError(
            f"This run cannot be resumed: {mismatch}. Pass the same model, and the kernels= "
            "that sample received. If both match, use the gibbskit version that created the run."
        )
    return job


def describe_setting_mismatch(saved: Mapping[str, Any], current: Mapping[str, Any]) -> str | None:
    for key, value in current.items():
        if key == "kernels" and saved[key] != value:
            return f"its kernels were [{', '.join(saved[key])}], not [{', '.join(value)}]"
        if saved.get(key) != value:
            detail = f"was {saved.get(key)}, not {value}" if isinstance(value, int) else "differs"
            return f"its {key} {detail}"
    return None
