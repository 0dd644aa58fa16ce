"""Links the LLVM modules of functions, optimises them and emits object files.

A function that allocates arrays gains nothing from being inlined, since allocation costs more than
a call. It gets a separate object file, which every caller in the process shares.
"""

import functools
import re
from typing import Any

from llvmlite import binding
from numba.core.codegen import JITCodeLibrary
from numba.core.llvm_bindings import create_pass_builder
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

from gibbskit.compiler.machine_code import CannotCompileError, MachineCode
from gibbskit.compiler.translation import memory


class DeferredLibrary(JITCodeLibrary):
    """Holds a function's raw LLVM code. Optimising it here would repeat at every caller."""

    symbol: str

    def add_ir_module(self, ir_module: Any) -> None:
        text = re.sub(r'@"NRT_(inc|dec)ref"', r'@"gibbskit_\1ref"', str(ir_module))
        self._final_module.link_in(binding.parse_assembly(text))

    def finalize(self) -> None:
        self._finalized = True


@functools.cache
def _create_target_machine() -> Any:
    """The host's instruction set with generic tuning: loop unrolling can double compile time."""
    options: dict[str, Any] = {"opt": 3}
    cpu_target.target_context.codegen()._customize_tm_options(options)
    options["cpu"] = "generic"
    return binding.Target.from_default_triple().create_target_machine(**options)


@functools.cache
def _allocates_arrays(library: Any) -> bool:
    names = (function.name for function in library._final_module.functions)
    return any(name.startswith("NRT_MemInfo_alloc") for name in names) or any(
        map(_allocates_arrays, library._linking_libraries)
    )


def _has_own_object_file(library: Any) -> bool:
    return isinstance(library, DeferredLibrary) and _allocates_arrays(library)


def _collect_libraries(
    library: Any, visited: dict[Any, None], transitive: bool = False
) -> dict[Any, None]:
    """`library` and the others in its object file or, if `transitive`, all its callees."""
    visited[library] = None
    if not isinstance(library, DeferredLibrary):
        return visited
    for dependency in library._linking_libraries:
        if dependency not in visited and (transitive or not _has_own_object_file(dependency)):
            _collect_libraries(dependency, visited, transitive)
    return visited


def _link_modules(modules: list[Any]) -> Any:
    """Link recursively by halves, since the cost of a link grows with the destination module."""
    if len(modules) == 1:
        return modules[0].clone()
    first = _link_modules(modules[: len(modules) // 2])
    first.link_in(_link_modules(modules[len(modules) // 2 :]))
    return first


@functools.cache
def _emit_object_file(library: DeferredLibrary, name: str) -> MachineCode:
    """The library's function, under `name`, as the file's only public symbol."""
    libraries = _collect_libraries(library, {})
    module = _link_modules(
        [member._final_module for member in libraries if isinstance(member, DeferredLibrary)]
    )
    runtime = binding.parse_assembly(memory.SOURCE)
    runtime.triple, runtime.data_layout = module.triple, module.data_layout
    module.link_in(runtime)
    # numba's libraries come last, since only symbols already referenced are linked from them.
    for member in [*libraries, rtsys.library]:
        if not isinstance(member, DeferredLibrary):
            module.link_in(member._get_module_for_linking(), preserve=True)
    portable = not any(v.name.startswith("numba.dynamic.globals") for v in module.global_variables)

    for value in [*module.functions, *module.global_variables]:
        if not value.is_declaration and not value.name.startswith("llvm."):
            value.linkage = "internal"
    entry = module.get_function(library.symbol)
    entry.name, entry.linkage = name, "external"
    builder = create_pass_builder(_create_target_machine(), opt=3, loop_vectorize=True)
    builder.getModulePassManager().run(module, builder)

    values = [*module.functions, *module.global_variables]
    externals = [v.name for v in values if v.is_declaration and not v.name.startswith("llvm.")]
    if any(symbol.startswith(".numba.unresolved") for symbol in externals):
        raise CannotCompileError("Cannot compile a call to a recursive numba function.")
    return MachineCode([_create_target_machine().emit_object(module)], externals, portable)


def link_library(library: DeferredLibrary, name: str) -> MachineCode:
    """All the object files that the library's function needs, which is called `name` in them."""
    _, *callees = _collect_libraries(library, {}, transitive=True)
    names = {library: name} | {
        member: member.symbol for member in callees if _has_own_object_file(member)
    }
    files = [_emit_object_file(*item) for item in names.items()]
    externals = {symbol for file in files for symbol in file.externals} - {*names.values()}
    objects = [code for file in files for code in file.objects]
    return MachineCode(objects, sorted(externals), all(file.portable for file in files))
