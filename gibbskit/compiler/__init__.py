"""Runs plain Python methods on frozen attrs objects as machine code.

`Call` is the entry point. It serializes its arguments (`layout`), hashes the code reachable from
them (`digest`) and loads the machine code from disk (`cache`). numba is imported only on a cache
miss (`translation`). The `primitives` have the same semantics compiled and interpreted.
"""

from gibbskit.compiler.call import Call, CompilationWarning, run_function
from gibbskit.compiler.generated import combine_objects, generate_function, generate_object
from gibbskit.compiler.layout import get_replace_function
from gibbskit.compiler.primitives import (
    Named,
    PassedByReference,
    add_reassociated,
    advance_key,
    call_address,
    compute_packed_size,
    exp_vectorized,
    hash_to_uniform,
    log_vectorized,
    multiply_add,
    named,
    pack,
    replace_fields,
    select_float,
    unpack,
)
from gibbskit.compiler.subroutine import build_subroutine

__all__ = [
    "Call",
    "CompilationWarning",
    "Named",
    "PassedByReference",
    "add_reassociated",
    "advance_key",
    "build_subroutine",
    "call_address",
    "combine_objects",
    "compute_packed_size",
    "exp_vectorized",
    "generate_function",
    "generate_object",
    "get_replace_function",
    "hash_to_uniform",
    "log_vectorized",
    "multiply_add",
    "named",
    "pack",
    "replace_fields",
    "run_function",
    "select_float",
    "unpack",
]
