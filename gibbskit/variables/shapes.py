"""Infers a variable's batch and event shapes from its keywords, parameters and data."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from gibbskit.arguments import validate_integer
from gibbskit.data.labels import read_labels
from gibbskit.expressions.expression import Expression
from gibbskit.expressions.gather import expand
from gibbskit.expressions.layout import (
    ColumnState,
    Dimension,
    Layout,
    broadcast_layouts,
    resolve_columns,
)
from gibbskit.support import Support


def read_declared_layout(title: str, size: Any, index: Any, coords: Any) -> Layout | None:
    """The layout that `size`, `index` or `coords` gives; None if all three are None."""
    if index is not None and coords is not None:
        raise TypeError(f"{title} takes index or coords, not both.")
    if not isinstance(coords, Mapping | None):
        raise TypeError(f"coords of {title} must map each axis name to its labels, not {coords!r}.")
    axes = [] if index is None else [read_labels(index, f"index of {title}")]
    for name, labels in (coords or {}).items():
        axes.append(read_labels(labels, f"coords[{name!r}] of {title}").rename(name))
    labelled = Layout(tuple(map(len, axes)), tuple(map(Dimension, axes))) if axes else None
    if size is None:
        return labelled
    lengths = size if isinstance(size, tuple | list) else [size]
    layout = Layout.from_shape([validate_integer(x, f"size of {title}", 1) for x in lengths])
    if labelled is not None and labelled.shape != layout.shape:
        keyword = "coords" if index is None else "index"
        _raise_shape_mismatch(title, {"size": layout, keyword: labelled})
    return labelled or layout


class Shapes(NamedTuple):
    layout: Layout
    """The batch axes, then the event axes."""
    arguments: dict[str, Expression]
    """Each with one row, or broadcast to the batch shape."""


def infer_shapes(
    title: str,
    support: Support,
    parameters: Mapping[str, Support],
    arguments: Mapping[str, Expression],
    declared: Layout | None,
    observed: Layout | None,
    declares_event: bool,
    event_parameters: Collection[str] | None = None,
) -> Shapes:
    """If `declares_event`, or if nothing else gives the event shape, `declared` ends with it."""
    rank, event_keys = (
        support.event_rank,
        arguments if event_parameters is None else event_parameters,
    )
    batches, events, required = dict[str, Layout](), dict[str, Layout](), []
    for key, node in arguments.items():
        batches[key], event = _split_layout(node.layout, parameters[key].event_rank)
        if rank and parameters[key].event_rank == rank and key in event_keys:
            events[key] = event
    if support.length is not None and rank:
        events["its support"] = Layout.from_shape([support.length] * rank)
    if declared is not None:
        batch, event = _split_layout(declared, rank if declares_event or not events else 0)
        if event.shape:
            events["size or index"] = event
        if batch.shape or not event.shape:
            required.append("size or index")
            batches["size or index"] = batch
    if observed is not None:
        required.append("observed")
        batches["observed"], events["observed"] = _split_layout(observed, rank)

    if len({x.shape for x in events.values()}) > 1:
        _raise_shape_mismatch(title, events)
    event = broadcast_layouts(list(events.values()), list(events), title)
    if len(event.shape) != rank:
        raise TypeError(
            f"{title} has values of {rank} axes, so it needs size= to give their shape."
        )
    resolved = dict(zip(batches, resolve_columns(list(batches.values())), strict=True))
    try:
        shape = np.broadcast_shapes(*(layout.shape for layout in resolved.values()))
    except ValueError:
        _raise_shape_mismatch(title, batches)
    if any(resolved[key].shape not in (shape, () if shape == (1,) else shape) for key in required):
        _raise_shape_mismatch(title, batches)
    batch = broadcast_layouts(list(resolved.values()), list(resolved), title)
    batch = batch._replace(column_state=ColumnState.NONE)

    expanded = {}
    for key, node in arguments.items():
        parameter_event = _split_layout(node.layout, parameters[key].event_rank)[1]
        source_shape = resolved[key].shape + parameter_event.shape
        layout = batch.append_axes(parameter_event)
        is_shared = np.prod(resolved[key].shape) == 1
        expanded[key] = node if is_shared else expand(node, source_shape, layout)
    return Shapes(batch.append_axes(event), expanded)


def _split_layout(layout: Layout, event_rank: int) -> tuple[Layout, Layout]:
    if not event_rank:
        return layout, Layout()
    return layout.select_axes(slice(-event_rank)), layout.select_axes(slice(-event_rank, None))


def _raise_shape_mismatch(title: str, layouts: Mapping[str, Layout]) -> None:
    shapes = {
        key: x.as_vector().shape for key, x in layouts.items() if x.shape or key == "observed"
    }
    texts = (f"{key} has {x[0] if len(x) == 1 else f'shape {x}'}" for key, x in shapes.items())
    raise ValueError(f"{title}: the lengths disagree: {', '.join(texts)}.")
