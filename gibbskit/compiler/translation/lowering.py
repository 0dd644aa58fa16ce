"""numba's pipeline, with the lowering pass extended to gibbskit's types."""

import operator
from typing import Any

from numba import types
from numba.core import compiler, lowering, typed_passes, untyped_passes
from numba.core.compiler_machinery import register_pass
from numba.core.imputils import impl_ret_borrowed
from numba.core.ir_utils import get_definition, guard

from gibbskit.compiler.translation import fast_paths, inheritance
from gibbskit.compiler.translation.datatypes import NUMBER, OPERATORS, Callee, is_gibbskit_type

_UNUSED_PASSES = {
    "AnnotateTypes",
    "DumpParforDiagnostics",
    "FindLiterallyCalls",
    "InlineInlinables",
    "LiteralPropagationSubPipelinePass",
    "LiteralUnroll",
    "WithLifting",
}


class _Lower(lowering.Lower):
    @property
    def typing(self) -> Any:
        return self.metadata["typing"]

    def lower_call(self, resty: Any, expr: Any) -> Any:
        callee = self.typeof(expr.func.name)
        arguments = [self._load_typed(variable) for variable in expr.args]
        if isinstance(callee, types.Function) and not expr.kws and not expr.vararg:
            if callee.typing_key is type and is_gibbskit_type(resty):
                return self.context.get_dummy_value()
            if callee.typing_key is len and is_gibbskit_type(arguments[0][0]):
                return self._emit_operator(len, resty, *expr.args)
            if value := self._try_fast_path(callee.typing_key, resty, *expr.args):
                return value
        elif isinstance(callee, Callee):
            if expr.vararg:
                numba_types, packed = self._load_typed(expr.vararg)
                arguments += [
                    (k, self.builder.extract_value(packed, j)) for j, k in enumerate(numba_types)
                ]
            keywords = {name: self._load_typed(variable) for name, variable in expr.kws}
            return self._emit_call(callee, self.loadvar(expr.func.name), arguments, keywords, resty)
        return super().lower_call(resty, expr)

    def lower_expr(self, resty: Any, expr: Any) -> Any:
        lower = getattr(self, f"_lower_{expr.op}", None)
        value = lower and lower(resty, expr, self.typeof(expr.value.name))
        return value or super().lower_expr(resty, expr)

    # Each of these returns None to leave the expression to numba.

    def _lower_getattr(self, resty: Any, expr: Any, owner: Any) -> Any:
        if is_gibbskit_type(owner):
            numba_type, emit = self.typing.resolve_attribute(owner, expr.attr)
            value = emit(self.context, self.builder, [self.loadvar(expr.value.name)])
            return self.context.cast(self.builder, value, numba_type, resty)
        if isinstance(owner, types.Module) and isinstance(resty, Callee):
            return self.context.get_dummy_value()
        return None

    def _lower_getitem(self, resty: Any, expr: Any, owner: Any) -> Any:
        index = expr.index if expr.op == "getitem" else expr.index_var
        if is_gibbskit_type(owner):
            return self._emit_operator(operator.getitem, resty, expr.value, index)
        return index and self._try_fast_path(operator.getitem, resty, expr.value, index)

    _lower_static_getitem = _lower_getitem

    def _lower_getiter(self, resty: Any, expr: Any, owner: Any) -> Any:
        call = guard(get_definition, self.func_ir, expr.value)
        if owner != types.range_state64_type or getattr(call, "op", None) != "call":
            return None
        function = getattr(self.typeof(call.func.name), "typing_key", None)
        if function is not range or call.vararg or len(call.args) > 2:
            return None
        return fast_paths.emit_range_iterator(
            self.context, self.builder, self.loadvar(expr.value.name)
        )

    def _lower_iternext(self, resty: Any, expr: Any, owner: Any) -> Any:
        if owner != types.range_iter64_type:
            return None
        return fast_paths.emit_range_next(self.context, self.builder, self.loadvar(expr.value.name))

    def _lower_pair_first(self, resty: Any, expr: Any, owner: Any) -> Any:
        item = self.builder.extract_value(
            self.loadvar(expr.value.name), int(expr.op == "pair_second")
        )
        return impl_ret_borrowed(self.context, self.builder, resty, item)

    _lower_pair_second = _lower_pair_first

    def lower_binop(self, resty: Any, expr: Any, op: Any) -> Any:
        """Skip numba's search for literal overloads, which exist only for powers."""
        call_signature = self.fndesc.calltypes[expr]
        operands = [self._load_typed(expr.lhs), self._load_typed(expr.rhs)]
        are_numbers = all(isinstance(numba_type, NUMBER) for numba_type, _ in operands)
        if not are_numbers or op in (operator.pow, operator.ipow):
            return super().lower_binop(resty, expr, op)
        casts = zip(operands, call_signature.args, strict=True)
        values = [
            self.context.cast(self.builder, value, numba_type, target)
            for (numba_type, value), target in casts
        ]
        result = self.context.get_function(op, call_signature)(self.builder, values)
        return self.context.cast(self.builder, result, call_signature.return_type, resty)

    def lower_setitem(self, target: Any, index: Any, value: Any, signature: Any) -> Any:
        if is_gibbskit_type(self.typeof(target.name)):
            return self._emit_operator(operator.setitem, types.none, target, index, value)
        result = self._try_fast_path(operator.setitem, types.none, target, index, value)
        return result or super().lower_setitem(target, index, value, signature)

    def _try_fast_path(self, function: Any, resty: Any, *operands: Any) -> Any:
        fast_path = fast_paths.find_fast_path(
            function, [self.typeof(operand.name) for operand in operands]
        )
        if fast_path is None:
            return None
        values = [self.loadvar(operand.name) for operand in operands]
        result = fast_path[1](self.context, self.builder, values)
        return self.context.cast(self.builder, result, fast_path[0], resty)

    def _load_typed(self, variable: Any) -> tuple[Any, Any]:
        return self.typeof(variable.name), self.loadvar(variable.name)

    def _emit_operator(self, function: Any, resty: Any, owner: Any, *operands: Any) -> Any:
        method = self.typing.resolve_attribute(self.typeof(owner.name), OPERATORS[function])[0]
        arguments = [self._load_typed(operand) for operand in operands]
        return self._emit_call(method, self.loadvar(owner.name), arguments, {}, resty)

    def _emit_call(
        self, callee: Callee, receiver: Any, arguments: Any, keywords: Any, resty: Any
    ) -> Any:
        numba_types = (
            [numba_type for numba_type, _ in arguments],
            {name: numba_type for name, (numba_type, _) in keywords.items()},
        )
        result_type, emit = callee.resolve(*numba_types)
        values = [] if callee.receiver is None else [receiver]
        for numba_type, value in [*arguments, *keywords.values()]:
            values.append(
                self.context.cast(self.builder, value, numba_type, types.unliteral(numba_type))
            )
        result = emit(self.context, self.builder, values)
        return self.context.cast(self.builder, result, result_type, resty)


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.BaseNativeLowering):
    _name: Any = "gibbskit_lowering"
    lowering_class = _Lower


class Pipeline(compiler.CompilerBase):
    def define_pipelines(self) -> list[Any]:
        self.state.metadata["typing"] = self.state.typingctx
        inheritance.split_super_loads(self.state.bc)
        manager = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        manager.passes = [
            (
                _Lowering if compiler_pass is typed_passes.NativeLowering else compiler_pass,
                description,
            )
            for compiler_pass, description in manager.passes
            if compiler_pass.__name__ not in _UNUSED_PASSES
        ]
        manager.add_pass_after(inheritance.RewriteSuper, untyped_passes.IRProcessing)
        manager.finalize()
        return [manager]
