"""Text and HTML for models and runs. Formatting only: no result is computed here."""

from collections.abc import Iterable, Sequence
from html import escape

from gibbskit.analysis.traces import is_observed, list_reported_nodes
from gibbskit.expressions.expression import Expression
from gibbskit.expressions.label_types import describe_binary_levels
from gibbskit.expressions.quantities import Deterministic
from gibbskit.trace.posterior_draws import PosteriorDraws
from gibbskit.variables.censoring import find_censored_rows
from gibbskit.variables.graph import Graph
from gibbskit.variables.potential import Potential
from gibbskit.variables.variable import Variable

MAX_ROWS, MAX_CHARACTERS = 30, 300


def format_posterior_text(fit: PosteriorDraws) -> str:
    rows = _truncate_rows(_list_quantity_rows(fit))
    width = max((len(name) for name, _ in rows), default=0)
    return "\n".join(
        [_format_heading(fit), *(f"    {name:{width}}  {text}" for name, text in rows)]
    )


def format_posterior_html(fit: PosteriorDraws) -> str:
    return _format_table(_format_heading(fit), ["Name", "Draws of"], _list_quantity_rows(fit))


def format_model_html(graph: Graph) -> str:
    rows = [
        (node.name, _format_definition(node), _format_size(node))
        for node in graph.named.values()
        if isinstance(node, Variable | Deterministic)
    ]
    return _format_table("Model", ["Name", "Definition", "Size"], rows)


def _format_heading(fit: PosteriorDraws) -> str:
    chain_count, draw_count = fit.shape
    status = " (interrupted: these are the draws so far)" if fit.interrupted else ""
    levels = describe_binary_levels(fit.graph.variables)
    coding = "".join(f"; in {name}, {text}" for name, text in levels.items())
    size = f"{_format_count(chain_count, 'chain')} of {_format_count(draw_count, 'draw')}"
    return f"Posterior: {size}{status}{coding}"


def _list_quantity_rows(fit: PosteriorDraws) -> list[tuple[str, ...]]:
    rows: list[tuple[str, ...]] = []
    for node in list_reported_nodes(fit):
        text = f"{type(node).__name__}, {_format_size(node)}"
        if node.name in fit.partitions and (counts := fit.partitions[node.name].counts).size:
            text += f", in {counts.mean():.1f} clusters on average"
        rows.append((node.name, text))
    return rows


def _format_definition(node: Expression) -> str:
    if isinstance(node, Deterministic):
        return f"= {node.operands[0]!r}"
    return str(node).removeprefix(node.name).lstrip(": ")


def _format_size(node: Expression) -> str:
    if isinstance(node, Potential):
        return _format_count(node.size, "term")
    if node.ndim > 1:
        shape = " × ".join(f"{length:,}" for length in node.shape)
        text = f"{shape} observed values" if is_observed(node) else f"{shape} values"
    else:
        text = _format_count(node.size, "observed row" if is_observed(node) else "value")
    if isinstance(node, Variable) and node.is_censored:
        text += f" ({find_censored_rows(node).sum():,} censored)"
    missing_count = node.missing_cell_count if isinstance(node, Variable) else 0
    return f"{text} ({missing_count:,} missing)" if missing_count else text


def _format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def _truncate_rows(rows: Sequence[tuple[str, ...]]) -> list[tuple[str, ...]]:
    shown = [
        tuple(text[:MAX_CHARACTERS] + ("…" if len(text) > MAX_CHARACTERS else "") for text in row)
        for row in rows[:MAX_ROWS]
    ]
    if len(rows) > MAX_ROWS:
        shown.append(("…", f"and {len(rows) - MAX_ROWS:,} more"))
    return shown


def _format_table(caption: str, headings: Iterable[str], rows: Sequence[tuple[str, ...]]) -> str:
    def format_row(tag: str, cells: Iterable[str]) -> str:
        start_tag = f'<{tag} style="text-align: left">'
        return f"<tr>{''.join(f'{start_tag}{escape(cell)}</{tag}>' for cell in cells)}</tr>"

    # These classes keep notebooks from reading a name's dollar signs as mathematics.
    return (
        '<table class="tex2jax_ignore mathjax_ignore">'
        f'<caption style="caption-side: top; text-align: left">{escape(caption)}</caption>'
        f"<thead>{format_row('th', headings)}</thead>"
        f"<tbody>{''.join(format_row('td', row) for row in _truncate_rows(rows))}</tbody></table>"
    )
