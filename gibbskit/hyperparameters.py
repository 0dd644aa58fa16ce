"""Validated fields for families and partition priors, which may hold variables."""

import dis
import inspect
import numbers
from typing import Any

import attrs
import numpy as np

from gibbskit.arguments import select_exactly_one
from gibbskit.compiler import get_replace_function, replace_fields
from gibbskit.compiler.layout import is_float_field
from gibbskit.data.arrays import Column, read_numbers
from gibbskit.data.validation import check_support
from gibbskit.expressions.codegen import CodeGenerator, format_range_test
from gibbskit.expressions.constant import as_expression, contains_expression
from gibbskit.expressions.expression import Expression
from gibbskit.support import POSITIVE, REAL, Support
from gibbskit.variables.graph import Graph


def hyperparameter(support: Support = REAL, *, default: Any = attrs.NOTHING) -> Any:
    """An attrs field whose value, a number, an array or a variable, must lie in `support`."""
    comparator = attrs.cmp_using(eq=_are_equal)
    return attrs.field(default=default, metadata={"support": support}, eq=comparator, hash=False)


def _are_equal(a: Any, b: Any) -> bool:
    return (
        a is b if isinstance(a, Expression) or isinstance(b, Expression) else np.array_equal(a, b)
    )


def resolve_rate(owner: Any, rate: Any, scale: Any) -> Any:
    """The rate of a Gamma that was given exactly one of `rate` and `scale`."""
    key, value = select_exactly_one(type(owner).__name__, rate=rate, scale=scale)
    if key == "rate":
        return value
    return 1 / _validate_value(value, POSITIVE, f"scale of {type(owner).__name__}", True)


def _validate_value(value: Any, support: Support, context: str, is_scalar: bool) -> Any:
    if isinstance(value, float) and support.low < value < support.high and not support.integer:
        return float(value)
    if contains_expression(value):
        value = as_expression(value)
    if isinstance(value, Expression) and value.unknowns:
        if is_scalar and value.shape:
            raise ValueError(f"{context} must be one number, but {value!r} is a vector.")
        return value
    if isinstance(value, Expression):
        value = value.evaluate({}).reshape(value.shape)
    values = read_numbers(value, context).values
    if is_scalar and values.ndim:
        raise ValueError(f"{context} must be one number, but has shape {values.shape}.")
    entry_support = attrs.evolve(support, is_vector=values.ndim == 2)
    check_support(Column(values, None), entry_support, context)
    return values if values.ndim else float(values)


def find_read_fields(cls: type, *method_names: str) -> set[str]:
    """The fields that these methods may read, directly or through other methods and properties.

    Any use of `self` other than an attribute look-up counts as reading every field.
    """
    fields = set(attrs.fields_dict(cls))
    visited, pending = set[str](), list(method_names)
    while pending:
        if (name := pending.pop()) in visited:
            continue
        visited.add(name)
        member = inspect.getattr_static(cls, name, None)
        member = member.fget if isinstance(member, property) else member
        if name in fields or isinstance(member, staticmethod | classmethod | numbers.Number):
            continue
        if not inspect.isfunction(member) or (names := _find_self_attributes(member)) is None:
            return fields
        pending += names
    return visited & fields


def _find_self_attributes(method: Any) -> list[str] | None:
    """The names whose values `method` reads from `self`, or None if `self` escapes."""
    code, names = method.__code__, []
    if not code.co_argcount or "super" in code.co_names:
        return None
    self_name, instructions = code.co_varnames[0], list(dis.get_instructions(code))
    for index, instruction in enumerate(instructions):
        # From Python 3.13 one instruction may load two locals.
        operands = (
            instruction.argval if isinstance(instruction.argval, tuple) else (instruction.argval,)
        )
        if self_name not in operands:
            continue
        lookup = instructions[index + 1]
        if lookup.opname not in ("LOAD_ATTR", "LOAD_METHOD") or self_name in operands[:-1]:
            return None
        # The dimensions of an array field are constant even if its entries are variables.
        next_instruction = instructions[index + 2]
        is_length = instructions[index - 1].argval == "len" and "CALL" in next_instruction.opname
        is_shape = next_instruction.opname == "LOAD_ATTR" and next_instruction.argval in (
            "shape",
            "size",
        )
        if not is_length and not is_shape:
            names.append(lookup.argval)
    return names


class HasHyperparameters:
    """Base of attrs classes that validate their float and `hyperparameter` fields."""

    __slots__ = ()

    def __attrs_post_init__(self) -> None:
        for field in attrs.fields(type(self)):  # type: ignore[arg-type]
            value = getattr(self, field.name, None)
            is_array = field.type is np.ndarray
            if value is None and field.default is None:
                continue
            if "support" in field.metadata or is_float_field(field) or is_array:
                support = field.metadata.get("support", REAL)
                context = f"{field.name} of {type(self).__name__}"
                validated = _validate_value(value, support, context, is_float_field(field))
                object.__setattr__(self, field.name, validated)

    def variable_fields(self) -> dict[str, Expression]:
        """The fields that are variables, or expressions of them."""
        fields = {f.name: getattr(self, f.name) for f in attrs.fields(type(self)) if f.init}  # type: ignore[arg-type]
        return {name: value for name, value in fields.items() if isinstance(value, Expression)}

    def evaluate_at(self, values: Any) -> Any:
        """A validated copy with numbers in place of variables, from one draw's `values` by name."""
        fields = self.variable_fields()
        numbers = {name: node.evaluate(values).reshape(node.shape) for name, node in fields.items()}
        return attrs.evolve(self, **numbers) if numbers else self  # type: ignore[misc]

    def build_formula(self, graph: Graph) -> Any:
        """An object whose `evaluate_at(values, 0)` is this one at its variables' values."""
        generator, fields = CodeGenerator(graph, np.zeros(1, int)), self.variable_fields()
        template = replace_fields(
            self, **{name: np.ones(x.shape)[()] for name, x in fields.items()}
        )
        vector_names = [name for name, node in fields.items() if node.shape]
        code = generator.add_field(template)
        if fields:
            replace = generator.add_function(get_replace_function(type(self)))
            code = f"{replace}({code}, {generator.emit_keywords(fields, vector_names)})"
        return generator.build_formula(code)

    def build_support_check(self, graph: Graph) -> Any:
        """An object whose `evaluate_at(values, 0)` is 1 if a field is out of range, else 0."""
        generator, conditions = CodeGenerator(graph, np.zeros(1, int)), ["True"]
        for name, node in self.variable_fields().items():
            support = attrs.fields_dict(type(self))[name].metadata.get("support", REAL)  # type: ignore[arg-type]
            low, high = (str(x) if np.isfinite(x) else None for x in (support.low, support.high))
            for entry in node.reshape(-1):
                conditions.append(
                    format_range_test(generator.emit_entry(entry), low, high, support)
                )
        return generator.build_formula(f"0.0 if {' and '.join(conditions)} else 1.0")
