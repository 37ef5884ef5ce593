"""Arrays that record what NumPy does to them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial, reduce
from typing import Any, NoReturn

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.mixins import NDArrayOperatorsMixin

from ..checks import Integers, real_array
from ..operations import OPERATIONS, spell
from .graph import PARAMETER, STATE, Graph

SUPPORTED = (
    "Use + - * / ** @, abs, sum, and NumPy's minimum, maximum, clip, exp, expm1, log, log1p, sqrt, "
    "sin, cos, tanh, arctan, stack and roll, or scipy.special.expit."
)
NO_BRANCHING = (
    "Write np.maximum, np.minimum, np.clip or abs instead, or np.where for a condition on t. "
    "Join expressions with np.stack, not np.array, before passing them to those."
)


# By NumPy function, what it does given a traced array and its own arguments.
ARRAY_FUNCTIONS: dict[Any, Callable[..., Any]] = {}


class TraceError(TypeError):
    """The traced function did something that the engine cannot run."""


class Traced(NDArrayOperatorsMixin):
    """An array of references into a graph. Indexing and reshaping only move references."""

    def __init__(self, graph: Graph, references: Any) -> None:
        self.graph, self.references = graph, np.asarray(references, dtype=np.int64)

    def like(self, references: Any) -> Traced:
        return Traced(self.graph, references)

    def lift(self, value: Any) -> Integers:
        """References to anything that may meet a traced array: numbers, lists, object arrays."""
        if isinstance(value, Traced):
            if value.graph is not self.graph:
                raise TraceError(
                    "it keeps values from one call for the next. Make it a pure function."
                )
            return value.references
        if isinstance(value, np.ndarray) and value.dtype == object:
            return self.lift(value.tolist())
        if isinstance(value, list | tuple) and not set(map(type, value)) <= {int, float}:
            return np.array([self.lift(item) for item in value], dtype=np.int64)
        if hasattr(value, "cut"):
            raise TraceError("it uses a fuzzy number from outside. Pass that in `params`.")
        return self.graph.constant(real_array("a constant", value, allow_inf=True))

    def traced(self, value: Any) -> Traced:
        return self.like(self.lift(value))

    def apply(self, kind: Any, *operands: Any) -> Traced:
        arrays = np.broadcast_arrays(*map(self.lift, operands))
        columns = zip(*(array.ravel().tolist() for array in arrays), strict=True)
        nodes = [self.graph.add(kind, *references) for references in columns]
        return self.like(np.reshape(nodes, arrays[0].shape))

    def depends(self, *operands: Any) -> int:
        references = np.concatenate([self.lift(x).ravel() for x in operands]).tolist()
        return self.graph.depends_on(references)

    def is_forcing(self, *operands: Any) -> bool:
        return not self.depends(*operands) & (STATE | PARAMETER)

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *inputs: Any, out: Any = None, **options: Any
    ) -> Any:
        if method == "reduce" and out is None:
            return self._reduce(ufunc, inputs[0], **{"axis": 0, **options})
        if method != "__call__" or options:
            raise TraceError(f"it calls {ufunc.__name__}.{method} with {options}. {SUPPORTED}")
        result = self._call(ufunc, inputs)
        if out is None or (isinstance(out[0], Traced) and not out[0].ndim):
            return result  # As for NumPy's scalars, `s += 1` makes a new one.
        if not isinstance(out[0], Traced) and out[0].dtype != object:
            raise TraceError("it updates a plain array in place. Start from np.zeros_like(x).")
        out[0][...] = result
        return out[0]

    def _call(self, ufunc: np.ufunc, inputs: Any) -> Any:
        if ufunc is np.matmul:
            return self._matmul(*inputs)
        result = spell(ufunc, inputs, self.apply)
        if result is not NotImplemented:
            return self.like(self.lift(result).copy())  # Even +x is a new array.
        ufunc = _LOGICAL.get(ufunc, ufunc)
        if self.is_forcing(*inputs) and ufunc.nout == 1:
            return self.apply(ufunc, *inputs)
        if ufunc not in _CONDITIONS:
            raise TraceError(f"it calls {ufunc.__name__}, which the engine lacks. {SUPPORTED}")
        if self.depends(*inputs) & STATE:
            raise TraceError(f"it compares a state. {NO_BRANCHING}")
        return _CONDITIONS[ufunc](partial(self.apply, "step"), *(self.traced(x) for x in inputs))

    def _reduce(self, ufunc: np.ufunc, array: Any, axis: Any = None, keepdims: bool = False) -> Any:
        references = self.lift(array)
        axes = normalize_axis_tuple(
            range(references.ndim) if axis is None else axis, references.ndim
        )
        rows = np.moveaxis(references, axes, range(len(axes)))
        rows = rows.reshape(math.prod(rows.shape[: len(axes)]), *rows.shape[len(axes) :]).copy()
        if not len(rows):
            return np.full(rows.shape[1:], float(ufunc.identity))
        result = reduce(ufunc, self.like(rows))
        return np.expand_dims(result, axes) if keepdims else result

    def _matmul(self, left: Any, right: Any) -> Any:
        a, b = self.lift(left), self.lift(right)
        if not (a.ndim in (1, 2) and b.ndim in (1, 2) and a.shape[-1] == len(b)):
            raise ValueError(f"the shapes {a.shape} and {b.shape} do not fit a matrix product")
        if a.size and b.size and (a < 0).all():
            columns = b.reshape(len(b), -1).T.tolist()
            nodes = [self.graph.add_product(np.atleast_2d(a), column) for column in columns]
            return self.like(np.transpose(nodes).reshape(a.shape[:-1] + b.shape[1:]))
        if a.size and b.size and (b < 0).all():
            return self._matmul(self.like(b.T), self.like(a.T)).T
        terms = self.like(a if b.ndim == 1 else a[..., None]) * self.like(b)
        return terms.sum(axis=a.ndim - 1)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function not in ARRAY_FUNCTIONS:
            name = f"{function.__module__}.{function.__name__}"
            raise TraceError(f"it calls {name}, which the engine lacks. {SUPPORTED}")
        return ARRAY_FUNCTIONS[function](self, *args, **kwargs)

    def __getitem__(self, index: Any) -> Traced:
        return self.like(self.references[index])

    def __setitem__(self, index: Any, value: Any) -> None:
        self.references[index] = self.lift(value)

    def __len__(self) -> int:
        return len(self.references)

    def __iter__(self) -> Iterator[Traced]:
        return map(self.like, self.references)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        if dtype not in (None, object):
            self.__float__()
        boxed = np.empty(self.shape, dtype=object)
        for index in np.ndindex(self.shape):
            boxed[index] = self[index]
        return boxed

    def __bool__(self) -> NoReturn:
        raise TraceError(f"it branches on a value, as `if`, `min` and `max` do. {NO_BRANCHING}")

    def __float__(self) -> NoReturn:
        raise TraceError(
            "it needs a plain number, as math.sin, float(), dtype=float and assignment into "
            "np.zeros(n) do. Write np.sin and the like, drop the dtype, and use np.zeros_like(x)."
        )

    def __index__(self) -> NoReturn:
        raise TraceError(
            "it uses t, a state or a parameter as an integer. For a recorded input, "
            "write np.interp(t, times, measured)."
        )

    shape = property(lambda self: self.references.shape)
    ndim = property(lambda self: self.references.ndim)
    size = property(lambda self: self.references.size)
    T = property(lambda self: self.like(self.references.T))
    dtype = np.dtype(object)  # So that np.zeros(n, dtype=x.dtype) can hold expressions.

    def reshape(self, *shape: Any) -> Traced:
        return self.like(self.references.reshape(*shape))

    def flatten(self) -> Traced:
        return self.like(self.references.flatten())

    def astype(self, dtype: Any) -> Traced:
        if np.dtype(dtype).kind != "f":
            self.__index__()
        return self.like(self.references.copy())

    def __getattr__(self, name: str) -> Any:
        """x.sum() and the like. NumPy also calls `.tanh()` on each item of an object array."""
        function = vars(np).get(name)
        if callable(function) and (function in ARRAY_FUNCTIONS or name in OPERATIONS):
            return partial(function, self)
        raise AttributeError(f"traced arrays have no attribute {name!r}. {SUPPORTED}")


_LOGICAL: dict[Any, Any] = {
    np.bitwise_and: np.logical_and,
    np.bitwise_or: np.logical_or,
    np.bitwise_xor: np.logical_xor,
    np.invert: np.logical_not,
}
# Conditions that involve parameters, as 0 or 1, from `step(x)`, which is x > 0.
_CONDITIONS: dict[Any, Callable[..., Any]] = {
    np.greater: lambda step, a, b: step(a - b),
    np.less: lambda step, a, b: step(b - a),
    np.greater_equal: lambda step, a, b: 1 - step(b - a),
    np.less_equal: lambda step, a, b: 1 - step(a - b),
    np.not_equal: lambda step, a, b: step(abs(a - b)),
    np.equal: lambda step, a, b: 1 - step(abs(a - b)),
    np.logical_and: lambda step, a, b: step(abs(a * b)),
    np.logical_or: lambda step, a, b: step(abs(a) + abs(b)),
    np.logical_not: lambda step, a: 1 - step(abs(a)),
}
