"""Adapters between functions that take parameters by keyword and those that take them as one `p`.

With `p`, a wrapper is written once for any distribution. Results are cached so that equal
variables share their compiled code.
"""

import functools
from collections.abc import Callable
from typing import Any

from gibbskit.compiler import generate_function, named

Function = Callable[..., Any]


@functools.cache
def bundle_parameters(
    function: Function, leading: str, keys: tuple[str, ...], index: str = ""
) -> Function:
    """`(*leading, p)`; with `index`, `(*leading, p, index)` at that entry of each parameter."""
    keywords = ", ".join(f"{key}=p.{key}{f'[{index}]' if index else ''}" for key in keys)
    source = f"def call({leading}, p, {index}):\n    return _function({leading}, {keywords})"
    return generate_function(source, {"_function": function})


@functools.cache
def unbundle_parameters(function: Function, leading: str, keys: tuple[str, ...]) -> Function:
    """The inverse of `bundle_parameters`."""
    bundle = f"_named({', '.join(f'{key}={key}' for key in keys)})"
    source = f"def call({leading}, {', '.join(keys)}):\n    return _function({leading}, {bundle})"
    return generate_function(source, {"_function": function, "_named": named})
