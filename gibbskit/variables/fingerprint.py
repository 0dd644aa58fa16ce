"""Formats settings, data and expressions as text that is the same in any process.

Saved files hold this text, so it must not change between releases. It may not depend on code, or on
fields that are not keywords of a constructor.
"""

import hashlib
import inspect
import numbers
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from gibbskit.distributions.distribution import Distribution
from gibbskit.expressions.expression import Expression, list_nodes

MAX_TEXT_LENGTH = 120


def compute_checksum(content: str | np.ndarray) -> str:
    """A digest of text, or of numbers independently of their dtype."""
    if isinstance(content, str):
        return "#" + hashlib.sha256(content.encode(errors="backslashreplace")).hexdigest()[:20]
    values = np.asarray(content, float) + 0.0  # The sum turns -0 into 0.
    values = np.ascontiguousarray(np.where(np.isnan(values), np.nan, values), "<f8")
    return compute_checksum(f"{values.shape}{hashlib.sha256(values.data).hexdigest()}")


def format_value(value: Any) -> str:
    """A setting as text."""
    if isinstance(value, Expression):
        return _format_expression(value)
    if isinstance(value, numbers.Real | np.bool_):
        # Computed settings, as from `from_data`, differ in their last digits between machines.
        return f"{float(value) + 0.0:.13g}"
    if isinstance(value, np.ndarray):
        is_long = value.size > 1024 and value.dtype.kind in "fiub"
        return compute_checksum(value) if is_long else format_value(value.tolist())
    if isinstance(value, list | tuple):
        return _shorten_text(f"[{', '.join(map(format_value, value))}]")
    if isinstance(value, Mapping):
        return format_value(
            sorted((format_value(key), format_value(item)) for key, item in value.items())
        )
    if isinstance(value, Distribution):
        return _describe_distribution(value)
    if attrs.has(type(value)):
        fields = ", ".join(f"{key}={item}" for key, item in format_keywords(value).items())
        return f"{type(value).__name__}({fields})"
    if hasattr(value, "dist") and hasattr(value, "kwds"):  # A frozen scipy.stats distribution.
        return f"{value.dist.name} with {format_value(value.pmf(np.arange(1, 51)))}"
    if isinstance(value, str):
        return repr(str(value))
    text = str(value)
    return getattr(value, "__name__", type(value).__name__) if " at 0x" in text else text


def _shorten_text(text: str) -> str:
    return text if len(text) <= MAX_TEXT_LENGTH else compute_checksum(text)


def format_keywords(item: Any) -> dict[str, str]:
    # Fields derived from the model are redundant, and their rounding differs between machines.
    fields = [f for f in attrs.fields(type(item)) if f.init and "derived" not in f.metadata]
    values = {field.alias: getattr(item, field.name) for field in fields}
    if isinstance(name := values.get("variable"), str):  # A name is equivalent to its variable.
        return {key: name if key == "variable" else format_value(x) for key, x in values.items()}
    if names := values.get("variables"):
        values["variables"] = [getattr(variable, "name", variable) for variable in names]
    return {key: format_value(value) for key, value in values.items()}


def _describe_distribution(distribution: Distribution) -> str:
    """A wrapper is described by the constructor keywords that it keeps as attributes."""
    if distribution.declared_by is not None:
        return distribution.declared_by.__name__
    keys = [x for x in inspect.signature(type(distribution)).parameters if hasattr(distribution, x)]
    fields = ", ".join(f"{key}={format_value(getattr(distribution, key))}" for key in keys)
    return f"{type(distribution).__name__}({fields})"


def _format_expression(root: Expression) -> str:
    """An expression in terms of its variables, independent of named or shared subexpressions."""
    if root.is_variable:
        return root.name
    texts: dict[Expression, str] = {}
    for node in list_nodes([root], into_variables=False):
        if node.is_variable:
            result = node.name
        elif node.is_data:
            result = ""  # It may hold labels, so the node that reads it describes it.
        elif not node.unknowns:
            result = _format_constant(node)
        else:
            operand_texts = [texts[x] or _format_constant(x) for x in node.operands]
            result = node.describe(operand_texts, compute_checksum)
            if len(node.layout.as_vector().shape) > 1 and not node.name:
                result += f" of shape {node.shape}"
        texts[node] = _shorten_text(result)
    return texts[root] or _format_constant(root)


def _format_constant(node: Expression) -> str:
    values = node.evaluate({})
    return format_value(values.item()) if values.size == 1 else compute_checksum(values)
