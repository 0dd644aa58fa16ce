"""`super()` in compiled code."""

import dis
from typing import Any

import attrs
from numba.core import ir
from numba.core.bytecode import ByteCodeInst
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.imputils import impl_ret_borrowed
from numba.core.ir_utils import get_definition, guard

from gibbskit.compiler.translation.datatypes import Callee, Emit


@attrs.frozen
class SuperProxy:
    """The value of `super` in the methods of `cls`."""

    cls: type

    def resolve_call(self, arguments: Any, keywords: Any) -> tuple[Any, Emit]:
        """`super()` is the receiver under another type."""
        (owner,) = arguments
        view = Callee(self, self.resolve_call, owner)
        return view, lambda c, builder, values: impl_ret_borrowed(c, builder, owner, values[0])

    def get_remaining_mro(self, receiver: type) -> tuple[type, ...]:
        return receiver.__mro__[receiver.__mro__.index(self.cls) + 1 :]


def split_super_loads(bytecode: Any) -> None:
    """Rewrite Python 3.12's `LOAD_SUPER_ATTR`, which numba rejects, as a call and a look-up.

    The stack already holds `super`, the class and `self`, and a cache slot follows the opcode.
    """
    for load in [
        instruction for instruction in bytecode if instruction.opname == "LOAD_SUPER_ATTR"
    ]:
        name, is_method = load.arg >> 2, load.arg & 1
        for offset, operation, argument in (
            (load.offset, "CALL", 1),
            (load.offset + 2, "LOAD_ATTR", name << 1 | is_method),
        ):
            instruction = ByteCodeInst(offset, dis.opmap[operation], argument, offset + 2)
            instruction.lineno, bytecode.table[offset] = load.lineno, instruction
        bytecode.table = dict(sorted(bytecode.table.items()))


@register_pass(mutates_CFG=False, analysis_only=False)
class RewriteSuper(FunctionPass):
    """Rewrites `super()` and `super(cls, self)` as `SuperProxy(cls)(self)`."""

    _name: Any = "gibbskit_super"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        code, function = state.func_ir, state.func_id.func
        if "super" not in function.__code__.co_names:
            return True
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        for block in code.blocks.values():
            for call in block.find_exprs("call"):
                callee = guard(get_definition, code, call.func)
                if not isinstance(callee, ir.Global) or callee.value is not super:
                    continue
                if call.args:
                    callee.value = SuperProxy(get_definition(code, call.args[0]).value)
                    call.args = call.args[1:]
                else:
                    callee.value = SuperProxy(cells["__class__"].cell_contents)
                    call.args = [block.scope.get_exact(code.arg_names[0])]
        return True
