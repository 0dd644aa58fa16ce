"""`Expression`: the base class of all nodes of a model's graph.

A node's entries are numbered in C order. Evaluation, analysis and generated code all use that flat
numbering, so a matrix model is the same computation as its long form.
"""

import collections
import functools
import math
import operator
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NoReturn, Self, TypeVar

import numpy as np
import pandas as pd

from gibbskit.expressions.emitter import Emitter, RowContext
from gibbskit.expressions.layout import AxisMap, Layout, Shape, map_broadcast_axes
from gibbskit.expressions.traversal import Recursion, run_recursion, sort_topologically

Function = TypeVar("Function", bound=Callable[..., Any])

Values = Mapping[str, Any]
"""Arrays by name. The last axis runs over the flat entries; any others over draws."""

Bounds = tuple[float, float]

IMPLEMENTATIONS: dict[Any, Callable[..., Any]] = {}
"""For each NumPy function or operator that accepts expressions, the builder of its node."""


def implements(*functions: Any) -> Callable[[Function], Function]:
    def register(builder: Function) -> Function:
        IMPLEMENTATIONS.update(dict.fromkeys(functions, builder))
        return builder

    return register


def _dispatch(function: Any, reflected: bool = False) -> Any:
    def method(self: "Expression", other: Any) -> Any:
        if other is None or isinstance(other, str):
            return NotImplemented
        return IMPLEMENTATIONS[function](*((other, self) if reflected else (self, other)))

    return method


class Expression:
    """An immutable array that depends on variables and data. It broadcasts as NumPy's do."""

    name: str = ""
    layout: Layout = Layout()
    operands: tuple["Expression", ...] = ()
    categories: tuple[Any, ...] | None = None
    """The labels that the values 0, 1, ... encode, or None if they are plain numbers."""
    label_data: Any = None
    """The `Data` of text, dates or the like whose cells the entries are."""
    function: Any = None
    """The elementwise function of an operation."""
    identifier: int
    """Shared with copies, so that an unpickled model recognises its original's nodes."""

    number_type: type = float
    """The dtype of its draws in results."""
    is_variable = is_data = False

    __pandas_priority__ = 10_000
    __hash__ = object.__hash__

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        node = super().__new__(cls)
        node._set(identifier=uuid.uuid4().int)
        return node

    def _set(self, **attributes: Any) -> None:
        vars(self).update(attributes)

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"A {type(self).__name__} is immutable: cannot set {name!r}.")

    def __getstate__(self) -> dict[str, Any]:
        """Without caches, which may describe other operands or hold generated code."""
        cls = type(self)
        return {
            key: value
            for key, value in vars(self).items()
            if not isinstance(getattr(cls, key, None), functools.cached_property)
        }

    @property
    def shape(self) -> Shape:
        return self.layout.shape

    @property
    def ndim(self) -> int:
        return len(self.layout.shape)

    @property
    def size(self) -> int:
        return math.prod(self.layout.shape)

    @property
    def labels(self) -> pd.Index | None:
        """Names of a vector's entries, by which indexing matches."""
        return self.layout.dimensions[0].labels if self.ndim == 1 else None

    @property
    def row_index(self) -> pd.Index | None:
        """The index of the pandas objects that the first axis came from."""
        return self.layout.dimensions[0].input_index if self.ndim else None

    @functools.cached_property
    def unknowns(self) -> frozenset["Expression"]:
        """The variables, not fully observed, on which this node depends."""

        def get_uncached_operands(node: Expression) -> list[Expression]:
            interior = (x for x in node.operands if x.operands and not x.is_variable)
            return [x for x in interior if "unknowns" not in vars(x)]

        for node in sort_topologically([self], get_uncached_operands):
            node._set(unknowns=frozenset().union(*(x.unknowns for x in node.operands)))
        return vars(self)["unknowns"]

    # Evaluation.

    def get_inputs(self) -> tuple["Expression", ...]:
        """The nodes whose values `compute` takes."""
        return self.operands

    def compute(self, values: Values, *arrays: np.ndarray) -> np.ndarray:
        """This node's flat entries, from those of `get_inputs`."""
        raise NotImplementedError

    def evaluate(self, values: Values) -> np.ndarray:
        nodes = sort_topologically([self], lambda node: node.get_inputs())
        use_counts = collections.Counter(x for node in nodes for x in node.get_inputs())
        results: dict[Expression, np.ndarray] = {}
        for node in nodes:
            results[node] = node.compute(values, *(results[x] for x in node.get_inputs()))
            for operand in node.get_inputs():
                use_counts[operand] -= 1
                if not use_counts[operand]:  # Each result holds draws × entries.
                    del results[operand]
        return results[self]

    def evaluate_labels(self, values: Values) -> np.ndarray:
        """Like `evaluate`, but returns the label that each value encodes."""
        if self.categories is None:
            return self.evaluate(values)
        labels = pd.Index(self.categories, tupleize_cols=False).to_numpy()
        return labels[self.evaluate(values).astype(np.int64)]

    def as_codes(self) -> "Expression":
        """An expression whose values are positions in `categories`."""
        return self

    # Code generation and analysis. These are called only for nodes that have unknowns.

    def emit(self, emitter: Emitter, context: RowContext) -> Recursion[str]:
        """Code for one entry. Yielding (node, context) gives the code for an entry of that node."""
        return emitter.emit_state(self, context)
        yield

    def get_linear_terms(self) -> list[tuple["Expression", Any]] | None:
        """Pairs (node, sparse matrix) whose products sum to this node, up to a constant.

        The matrix None is the identity. The result is None if this node is not affine.
        """
        return None

    def propagate_bounds(self) -> Recursion[Bounds]:
        """An interval that contains every entry. Yielding a node gives the interval of that."""
        if self.selected_operand is None:
            return -np.inf, np.inf
        return (yield self.selected_operand)

    @property
    def correction(self) -> "Expression | None":
        """The log correction of a variable that can underflow: see `transforms`."""
        return None

    @property
    def selected_operand(self) -> "Expression | None":
        """The node whose entries this one only selects, rearranges or renames."""
        return None

    def get_keys(self) -> tuple["Expression", ...]:
        """The nodes that decide which entries of `selected_operand` are selected."""
        return ()

    def apply_index(self, other: "Expression") -> "Expression":
        """The entries of `other` that correspond to those selected from `selected_operand`."""
        return other

    def map_axes(self) -> list[AxisMap]:
        """One for each operand. This node reads an operand's other axes as a whole."""
        layouts = (
            x.layout.as_matrix() if self.ndim > 1 else x.layout.as_vector() for x in self.operands
        )
        return [map_broadcast_axes(self.shape, layout.shape) for layout in layouts]

    def has_fixed_length(self, axis: int) -> bool:
        """Whether `rebuild` keeps the length of `axis`, whatever the lengths of the operands."""
        return not any(axis in axis_map for axis_map in self.map_axes())

    def describe(self, operands: list[str], checksum: Callable[[np.ndarray], str]) -> str:
        """The text by which saved files identify this node, given that of its `operands`."""
        return f"{type(self).__name__}({', '.join(operands)})"

    # Transformation.

    def rebuild(self, *operands: "Expression") -> "Expression":
        """The same function of other operands, whose shapes may differ."""
        return self

    def replace_operands(self, *operands: "Expression") -> Self:
        """A copy with other operands of the same sizes."""
        result = object.__new__(type(self))
        result._set(**self.__getstate__() | {"operands": operands})
        return result

    def substitute(self, replacements: Mapping["Expression", "Expression"]) -> "Expression":
        """This expression with some nodes replaced by others of the same sizes."""

        def visit(node: Expression) -> Recursion[Expression]:
            if node in replacements or node.is_variable:
                return replacements.get(node, node)
            operands = []
            for operand in node.operands:
                operands.append((yield operand))
            is_unchanged = all(new is old for new, old in zip(operands, node.operands, strict=True))
            return node if is_unchanged else node.replace_operands(*operands)

        return run_recursion(visit, self)

    def format(self, operands: list[str]) -> str:
        """The `repr`, given that of each operand."""
        return f"{type(self).__name__.lower()}({', '.join(operands)})"

    def __repr__(self) -> str:
        def visit(node: Expression) -> Recursion[str]:
            if node.name:
                return node.name
            texts = []
            for operand in node.operands:
                texts.append((yield operand)[:200])
            return node.format(texts)

        return run_recursion(visit, self)

    # The array interface.

    __add__, __radd__ = _dispatch(np.add), _dispatch(np.add, True)
    __sub__, __rsub__ = _dispatch(np.subtract), _dispatch(np.subtract, True)
    __mul__, __rmul__ = _dispatch(np.multiply), _dispatch(np.multiply, True)
    __truediv__, __rtruediv__ = _dispatch(np.divide), _dispatch(np.divide, True)
    __pow__, __rpow__ = _dispatch(np.power), _dispatch(np.power, True)
    __matmul__, __rmatmul__ = _dispatch(np.matmul), _dispatch(np.matmul, True)
    __and__, __rand__ = _dispatch(np.logical_and), _dispatch(np.logical_and, True)
    __or__, __ror__ = _dispatch(np.logical_or), _dispatch(np.logical_or, True)
    __lt__, __le__ = _dispatch(np.less), _dispatch(np.less_equal)
    __gt__, __ge__ = _dispatch(np.greater), _dispatch(np.greater_equal)

    def __eq__(self, other: Any) -> Any:
        return IMPLEMENTATIONS[operator.eq](self, other)

    def __ne__(self, other: Any) -> Any:
        return IMPLEMENTATIONS[operator.ne](self, other)

    def __neg__(self) -> "Expression":
        return IMPLEMENTATIONS[np.negative](self)

    def __abs__(self) -> "Expression":
        return IMPLEMENTATIONS[np.abs](self)

    def __invert__(self) -> "Expression":
        return IMPLEMENTATIONS[np.logical_not](self)

    def __getitem__(self, key: Any) -> "Expression":
        return IMPLEMENTATIONS[operator.getitem](self, key)

    def __iter__(self) -> Iterator["Expression"]:
        return IMPLEMENTATIONS[iter](self)

    def sum(
        self, axis: int | tuple[int, ...] | None = None, keepdims: bool = False
    ) -> "Expression":
        """The sum along `axis`, or of all entries."""
        return IMPLEMENTATIONS[np.sum](self, axis, keepdims=keepdims)

    def mean(
        self, axis: int | tuple[int, ...] | None = None, keepdims: bool = False
    ) -> "Expression":
        """The mean along `axis`, or of all entries."""
        return IMPLEMENTATIONS[np.mean](self, axis, keepdims=keepdims)

    def reshape(self, *shape: Any) -> "Expression":
        """The same entries in another shape, without labels."""
        return IMPLEMENTATIONS[np.reshape](self, shape[0] if len(shape) == 1 else shape)

    @property
    def T(self) -> "Expression":
        """The axes in reverse order."""
        return IMPLEMENTATIONS[np.transpose](self)

    def __bool__(self) -> bool:
        raise TypeError("An expression has no truth value before sampling: use gibbskit.where.")

    def __array__(self, *args: Any, **kwargs: Any) -> Any:
        raise TypeError(
            f"{self!r:.80} is an expression, so it cannot be converted to an array. Join "
            "expressions with a list or np.stack. To index or multiply another object by one, "
            "wrap that object in gibbskit.Data(name, ...)."
        )

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function in (np.shape, np.size, np.ndim):
            return getattr(self, function.__name__)
        if function not in IMPLEMENTATIONS:
            _raise_unsupported(function.__name__, self)
        return IMPLEMENTATIONS[function](*args, **kwargs)

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> Any:
        if method != "__call__" or ufunc not in IMPLEMENTATIONS:
            _raise_unsupported(f"{ufunc.__name__}.{method}".removesuffix(".__call__"), self)
        if options:
            _raise_unsupported(f"{ufunc.__name__} with {', '.join(options)}=", self)
        return IMPLEMENTATIONS[ufunc](*operands)


def _raise_unsupported(name: str, operand: Expression) -> NoReturn:
    supported = {x.__name__ for x in IMPLEMENTATIONS} & vars(np).keys() - {"select"}
    raise TypeError(
        f"The function {name} does not support expressions such as {operand!r:.80}. These NumPy "
        f"functions do: {', '.join(sorted(supported))} and linalg.inv."
    )


def list_nodes(roots: Iterable[Expression], into_variables: bool = True) -> list[Expression]:
    """Every node under `roots` once, each after its operands."""
    return sort_topologically(
        roots, lambda node: node.operands if into_variables or not node.is_variable else ()
    )


def validate_name(name: Any) -> str:
    if not isinstance(name, str) or not name:
        raise TypeError(f"The first argument is a name, as text, not {name!r}.")
    return name
