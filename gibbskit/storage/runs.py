"""Saves and loads runs. docs/saving.md describes the format.

A file from one release must open in every later one. So it holds values by variable, labels by the
user's row and statistics by name, and only `resume` reads internal state.
"""

import importlib.metadata
import io
import os
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote

import numpy as np

from gibbskit.analysis import export
from gibbskit.analysis.export_names import MAX_NAME_BYTES, NameTable
from gibbskit.mixtures.component import bind_component
from gibbskit.mixtures.mixture import Mixture, list_mixtures
from gibbskit.storage import netcdf
from gibbskit.storage.migration import migrate_graph
from gibbskit.storage.netcdf import GROUP, Reader, Reference, Writer
from gibbskit.trace import model_fingerprint
from gibbskit.trace.draws import Continuation, PartitionDraws, compute_row_positions, get_row_order
from gibbskit.trace.posterior_draws import PosteriorDraws
from gibbskit.trace.replay import build_states
from gibbskit.variables.fingerprint import compute_checksum, format_value
from gibbskit.variables.graph import Graph
from gibbskit.variables.variable import Variable

Draws = TypeVar("Draws", bound=PosteriorDraws)


def save_run(fit: PosteriorDraws, path: str | os.PathLike[str]) -> None:
    target = netcdf.resolve_path(path)
    # Log densities cost about as much as the draws did, which is too much for a checkpoint.
    file = Writer(export.to_datatree(fit, sample_stats=not fit.interrupted))
    mixtures = [fit.get_mixture(name) for name in fit.partitions if fit.shape[1]]
    manifest = {
        "release": importlib.metadata.version("gibbskit"),
        "model": model_fingerprint.describe_model(fit.graph),
        "shape": fit.shape,
        "entropy": fit.entropy,
        "interrupted": fit.interrupted,
        "values": {v.name: _save_values(file, fit, v) for v in fit.graph.unknowns},
        "corrections": _save_corrections(file, fit),
        "clusters": {mixture.name: _save_clusters(file, fit, mixture) for mixture in mixtures},
        "resume": fit.continuation and _save_continuation(file, fit.continuation),
    }
    if fit.diverging is not None:
        flags = fit.diverging.astype(np.uint8)
        manifest["diverging"] = file.add_array(GROUP, "diverging", ["chain", "draw"], flags)
    file.write(target, manifest)


def load_run(result_type: type[Draws], graph: Graph, path: str | os.PathLike[str]) -> Draws:
    source = netcdf.resolve_path(path)
    with netcdf.open_reader(source) as file:
        manifest = file.manifest
        graph = migrate_graph(graph, manifest["model"])
        if difference := model_fingerprint.find_difference(
            manifest["model"], model_fingerprint.describe_model(graph)
        ):
            raise ValueError(
                f"{str(source)!r} is a run of another model or other data: {difference}."
            )
        flat = np.zeros((*manifest["shape"], graph.width))
        for variable in graph.unknowns:
            entries = flat[..., graph.spans[variable]]
            entries[:] = file.read(manifest["values"][variable.name]).reshape(entries.shape)
        for variable, correction in graph.corrections.items():
            if reference := manifest.get("corrections", {}).get(variable.name):
                flat[..., graph.spans[correction]] = file.read(reference)
        mixtures = list_mixtures(graph)
        partitions = {m.name: _load_clusters(file, graph, flat, m) for m in mixtures}
        state = manifest["resume"] and _load_continuation(file, manifest["resume"])
        diverging = file.read(manifest["diverging"]) > 0 if "diverging" in manifest else None
    entropy, interrupted = manifest["entropy"], manifest["interrupted"]
    return result_type(graph, flat, partitions, entropy, interrupted, state, diverging)


def _escape_name(*parts: Any) -> str:
    """A unique name that netCDF accepts, with room for the prefix of a dimension."""
    name = quote("_".join(map(str, parts)), safe="", errors="surrogatepass")
    if len(name) <= MAX_NAME_BYTES:
        return name
    return f"{name[: MAX_NAME_BYTES - 21]}_{compute_checksum(name)[1:]}"


def _save_corrections(file: Writer, fit: PosteriorDraws) -> dict[str, Reference]:
    """Only variables that have a nonzero log correction are listed."""
    references = {}
    for variable, correction in fit.graph.corrections.items():
        entries = fit.flat[..., fit.graph.spans[correction]]
        if entries.any():
            name = _escape_name("log_correction", variable.name)
            dims = ["chain", "draw", f"entry_of_{name}"]
            references[variable.name] = file.add_array(GROUP, name, dims, entries)
    return references


def _save_values(file: Writer, fit: PosteriorDraws, variable: Variable) -> Reference:
    if variable.observed is None:
        return file.build_reference("posterior", NameTable(fit.graph).get_name(variable.name))
    name, entries = _escape_name("missing", variable.name), fit.flat[..., fit.graph.spans[variable]]
    return file.add_array(GROUP, name, ["chain", "draw", f"entry_of_{name}"], entries)


class _Statistic(NamedTuple):
    key: str
    array_name: str
    columns: slice
    shape: tuple[int, ...]


def _list_statistics(graph: Graph, flat: np.ndarray, mixture: Mixture) -> Iterator[_Statistic]:
    """The statistics in the columns of a mixture's table, after the sizes."""
    values = build_states(graph, flat, has_variables=False).values
    parts = bind_component(mixture.family, mixture.representative_rows, graph, values).parts
    for part_index, (column, part) in enumerate(zip(mixture.family.parts(), parts, strict=True)):
        start = 1 + part.stats.start
        for name, example in vars(part.stats.template).items():
            key = name if column is None else f"{name} of {format_value(column)}"
            array_name = _escape_name(
                "statistic", *([name] if column is None else [part_index, name])
            )
            yield _Statistic(key, array_name, slice(start, start + example.size), example.shape)
            start += example.size


def _save_clusters(file: Writer, fit: PosteriorDraws, mixture: Mixture) -> dict[str, Any]:
    group, partition = (
        _escape_name("clusters", mixture.name),
        fit.partitions[mixture.name].compact_table(),
    )
    statistics = {}
    for key, array_name, columns, shape in _list_statistics(fit.graph, fit.flat, mixture):
        dims = ["cluster", *(f"axis_{axis}_of_{array_name}" for axis in range(len(shape)))]
        array = partition.table[:, columns].reshape(len(partition.table), *shape)
        statistics[key] = file.add_array(group, array_name, dims, array)

    row_positions = compute_row_positions(mixture)
    signed_dtype = np.min_scalar_type(-int(partition.counts.max()))
    labels = partition.labels.take(row_positions, axis=-1).astype(signed_dtype)
    labels[..., row_positions < 0] = -1
    return {
        "n_clusters": file.add_array(group, "n_clusters", ["chain", "draw"], partition.counts),
        "size": file.add_array(group, "size", ["cluster"], partition.table[:, 0].astype(np.int64)),
        "statistics": statistics,
        "labelled_draw": file.add_array(
            group, "labelled_draw", ["labelled_draw"], partition.labelled_draws
        ),
        "labels": file.add_array(group, "labels", ["chain", "labelled_draw", "row"], labels),
    }


def _load_clusters(
    file: Reader, graph: Graph, flat: np.ndarray, mixture: Mixture
) -> PartitionDraws:
    order = get_row_order(mixture)
    if not flat.shape[1]:
        labels = np.empty((len(flat), 0, len(order)), np.uint8)
        counts = np.empty((len(flat), 0), np.int32)
        return PartitionDraws.from_table(counts, np.empty((0, 1)), np.arange(0), labels)

    saved = file.manifest["clusters"][mixture.name]
    counts, sizes = file.read(saved["n_clusters"]), file.read(saved["size"])
    expected = list(_list_statistics(graph, flat, mixture))
    table = np.empty((len(sizes), max([1, *(statistic.columns.stop for statistic in expected)])))
    table[:, 0] = sizes
    for key, _, columns, shape in expected:
        array = file.read(saved["statistics"][key]) if key in saved["statistics"] else None
        if array is None or array.shape[1:] != shape:
            raise ValueError(
                f"{str(file.path)!r} is a run of another model: the family of {mixture.name!r} "
                f"now has the statistic {key}, of shape {shape}, which the file lacks."
            )
        table[:, columns] = array.reshape(len(sizes), -1)
    labels = file.read(saved["labels"]).take(order, axis=-1)
    labels = labels.astype(np.min_scalar_type(counts.max()))
    return PartitionDraws.from_table(counts, table, file.read(saved["labelled_draw"]), labels)


def _save_continuation(file: Writer, state: Continuation) -> dict[str, Any]:
    stream = io.BytesIO()
    for snapshot in state.snapshots:
        for array in snapshot.values():
            np.save(stream, array, allow_pickle=False)
    content = np.frombuffer(stream.getvalue(), np.uint8)
    return {
        "settings": state.settings,
        "planned": state.planned_draw_count,
        "strides": state.strides,
        "arrays": [list(snapshot) for snapshot in state.snapshots],
        "state": file.add_array(GROUP, "state", ["state_byte"], content),
    }


def _load_continuation(file: Reader, saved: dict[str, Any]) -> Continuation:
    stream = io.BytesIO(file.read(saved["state"]).data)
    snapshots = [
        {name: np.load(stream, allow_pickle=False) for name in names} for names in saved["arrays"]
    ]
    return Continuation(saved["settings"], saved["planned"], saved["strides"], snapshots)
