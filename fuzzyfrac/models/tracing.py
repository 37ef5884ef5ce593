"""Arrays that record what NumPy does to them."""

from __future__ import annotations

import hashlib
import itertools
import math
from collections.abc import Callable, Iterator
from functools import partial, reduce
from typing import Any, NoReturn

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.mixins import NDArrayOperatorsMixin

from ..checks import Floats, Integers, real_array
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


class TraceError(TypeError):
    """The traced function did something that the engine cannot run."""


class Traced(NDArrayOperatorsMixin):
    """An array of references into a graph. Indexing and reshaping only move references."""

    def __init__(self, graph: Graph, references: Any) -> None:
        self.graph, self.references = graph, np.asarray(references, dtype=np.int64)

    def _like(self, references: Any) -> Traced:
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
            value = value.tolist()
            return self.lift(value)
        if isinstance(value, list | tuple) and not set(map(type, value)) <= {int, float}:
            return np.array([self.lift(item) for item in value], dtype=np.int64)
        if hasattr(value, "cut"):
            raise TraceError("it uses a fuzzy number from outside. Pass that in `params`.")
        return self.graph.constant(real_array("a constant", value, allow_inf=True))

    def apply(self, kind: Any, *operands: Any) -> Traced:
        arrays = np.broadcast_arrays(*map(self.lift, operands))
        columns = zip(*(array.ravel().tolist() for array in arrays), strict=True)
        nodes = [self.graph.add(kind, *references) for references in columns]
        return self._like(np.reshape(nodes, arrays[0].shape))

    def _depends(self, *operands: Any) -> int:
        references = np.concatenate([self.lift(x).ravel() for x in operands]).tolist()
        return reduce(int.__or__, map(self.graph.depends_on, references), 0)

    def _is_forcing(self, *operands: Any) -> bool:
        return not self._depends(*operands) & (STATE | PARAMETER)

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
            return self._like(self.lift(result).copy())  # Even +x is a new array.
        ufunc = _LOGICAL.get(ufunc, ufunc)
        if self._is_forcing(*inputs) and ufunc.nout == 1:
            return self.apply(ufunc, *inputs)
        if ufunc not in _CONDITIONS:
            raise TraceError(f"it calls {ufunc.__name__}, which the engine lacks. {SUPPORTED}")
        if self._depends(*inputs) & STATE:
            raise TraceError(f"it compares a state. {NO_BRANCHING}")
        return _CONDITIONS[ufunc](
            partial(self.apply, "step"), *(self._like(self.lift(x)) for x in inputs)
        )

    def _reduce(self, ufunc: np.ufunc, array: Any, axis: Any = None, keepdims: bool = False) -> Any:
        references = self.lift(array)
        axes = normalize_axis_tuple(
            range(references.ndim) if axis is None else axis, references.ndim
        )
        rows = np.moveaxis(references, axes, range(len(axes)))
        rows = rows.reshape(math.prod(rows.shape[: len(axes)]), *rows.shape[len(axes) :]).copy()
        if not len(rows):
            return np.full(rows.shape[1:], float(ufunc.identity))
        result = reduce(ufunc, self._like(rows))
        return np.expand_dims(result, axes) if keepdims else result

    def _matmul(self, left: Any, right: Any) -> Any:
        a, b = self.lift(left), self.lift(right)
        if not (a.ndim in (1, 2) and b.ndim in (1, 2) and a.shape[-1] == len(b)):
            raise ValueError(f"the shapes {a.shape} and {b.shape} do not fit a matrix product")
        if a.size and b.size and (a < 0).all():
            columns = b.reshape(len(b), -1).T.tolist()
            nodes = [self.graph.add_product(np.atleast_2d(a), column) for column in columns]
            return self._like(np.transpose(nodes).reshape(a.shape[:-1] + b.shape[1:]))
        if a.size and b.size and (b < 0).all():
            return self._matmul(self._like(b.T), self._like(a.T)).T
        terms = self._like(a if b.ndim == 1 else a[..., None]) * self._like(b)
        return terms.sum(axis=a.ndim - 1)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        name = {"amax": "max", "amin": "min"}.get(function.__name__, function.__name__)
        if name in _REARRANGING:
            return self._like(function(self.lift(args[0]), *args[1:], **kwargs))
        if name in _JOINING:
            return self._like(function([self.lift(x) for x in args[0]], *args[1:], **kwargs))
        if name in ("shape", "ndim", "size"):
            return function(self.references, *args[1:], **kwargs)
        if name not in _FUNCTIONS:
            raise TraceError(
                f"it calls {function.__module__}.{name}, which the engine lacks. {SUPPORTED}"
            )
        return _FUNCTIONS[name](self, *args, **kwargs)

    def _full_like(
        self, array: Any, fill_value: Any, dtype: Any = None, shape: Any = None
    ) -> Traced:
        shape = self.lift(array).shape if shape is None else shape
        return self._like(np.full(shape, self.lift(fill_value)))

    def _clip(
        self, x: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None
    ) -> Any:
        for name, bound in (
            ("maximum", a_min),
            ("maximum", min),
            ("minimum", a_max),
            ("minimum", max),
        ):
            x = x if bound is None else self.apply(name, x, bound)
        return x

    def _diag(self, x: Traced) -> Traced:
        if x.ndim != 1:
            return self._like(np.diag(x.references).copy())
        return self._like(np.where(np.eye(len(x)), x.references, self.graph.zero))

    def _diff(self, x: Any, n: int = 1, axis: int = -1, prepend: Any = (), append: Any = ()) -> Any:
        boxed = {
            name: np.asarray(self._like(self.lift(end)))
            for name, end in (("prepend", prepend), ("append", append))
            if np.size(end)
        }
        return self._like(
            self.lift(np.diff(np.asarray(self._like(self.lift(x))), n, axis, **boxed))
        )

    def _where(self, condition: Any, chosen: Any, otherwise: Any) -> Any:
        if self._depends(condition) & STATE:
            raise TraceError(f"it branches on a state. {NO_BRANCHING}")
        if not isinstance(condition, Traced) and np.asarray(condition).dtype != object:
            return self._like(np.where(condition, self.lift(chosen), self.lift(otherwise)))
        holds = self._like(self.lift(condition)) != 0
        return self.apply("gate", holds, chosen) + self.apply("gate", 1 - holds, otherwise)

    def _interp(
        self, x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None
    ) -> Traced:
        if isinstance(xp, Traced) or isinstance(fp, Traced) or not self._is_forcing(x):
            raise TraceError(
                "it calls np.interp on states or params. Write np.interp(t, times, measured), "
                "with plain arrays from outside the function."
            )
        return self.apply(Record(xp, fp, left, right, period), x)

    def __getitem__(self, index: Any) -> Traced:
        return self._like(self.references[index])

    def __setitem__(self, index: Any, value: Any) -> None:
        self.references[index] = self.lift(value)

    def __len__(self) -> int:
        return len(self.references)

    def __iter__(self) -> Iterator[Traced]:
        return map(self._like, self.references)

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
    T = property(lambda self: self._like(self.references.T))
    dtype = np.dtype(object)  # So that np.zeros(n, dtype=x.dtype) can hold expressions.

    def reshape(self, *shape: Any) -> Traced:
        return self._like(self.references.reshape(*shape))

    def flatten(self) -> Traced:
        return self._like(self.references.flatten())

    def astype(self, dtype: Any) -> Traced:
        if np.dtype(dtype).kind != "f":
            self.__index__()
        return self._like(self.references.copy())

    def __getattr__(self, name: str) -> Any:
        """x.sum() and the like. NumPy also calls `.tanh()` on each item of an object array."""
        if name in {*_REARRANGING, *_FUNCTIONS, *OPERATIONS} and hasattr(np, name):
            return partial(getattr(np, name), self)
        raise AttributeError(f"traced arrays have no attribute {name!r}. {SUPPORTED}")


class Record:
    """A measured input, interpolated in time. It keeps its own copy of the data."""

    def __init__(self, times: Any, measured: Any, *options: Any) -> None:
        self.times = real_array("np.interp's times", times)
        self.measured = real_array("np.interp's values", measured)
        self.options = [None if option is None else float(option) for option in options]
        self(np.zeros(1))
        if options[-1] is None and (np.diff(self.times) < 0).any():
            raise ValueError("np.interp's times must ascend")

    def __call__(self, t: Floats) -> Any:
        return np.interp(t, self.times, self.measured, *self.options)

    def __repr__(self) -> str:
        data = hashlib.sha256(self.times.tobytes() + self.measured.tobytes()).hexdigest()
        return f"Record({data}, {self.options})"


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
_REARRANGING = {
    "roll",
    "flip",
    "reshape",
    "ravel",
    "transpose",
    "copy",
    "squeeze",
    "expand_dims",
    "repeat",
    "tile",
    "take",
    "atleast_1d",
    "broadcast_to",
}
_JOINING = {"stack", "concatenate", "hstack", "vstack", "column_stack"}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "where": Traced._where,
    "clip": Traced._clip,
    "interp": Traced._interp,
    "dot": lambda self, a, b: (np.matmul if np.ndim(a) and np.ndim(b) else np.multiply)(a, b),
    "append": lambda self, a, b: np.concatenate([self._like(self.lift(x).ravel()) for x in (a, b)]),
    "cumsum": lambda self, x: np.stack(list(itertools.accumulate(np.ravel(x)))),
    "diag": Traced._diag,
    "full_like": Traced._full_like,
    "zeros_like": lambda self, x, *args, **options: self._full_like(x, 0.0, *args, **options),
    "empty_like": lambda self, x, *args, **options: self._full_like(x, 0.0, *args, **options),
    "ones_like": lambda self, x, *args, **options: self._full_like(x, 1.0, *args, **options),
    "sum": lambda self, *args, **options: self._reduce(np.add, *args, **options),
    "prod": lambda self, *args, **options: self._reduce(np.multiply, *args, **options),
    "max": lambda self, *args, **options: self._reduce(np.maximum, *args, **options),
    "min": lambda self, *args, **options: self._reduce(np.minimum, *args, **options),
    "mean": lambda self, x, axis=None, **options: np.sum(x, axis, **options) / np.size(x, axis),
    "diff": Traced._diff,
    "outer": lambda self, a, b: self.apply(
        "multiply", self._like(self.lift(a).reshape(-1, 1)), np.ravel(b)
    ),
}


def trace(name: str, build: Callable[[Traced, Traced], Any], states: int, parameters: int) -> Graph:
    """The graph of `build(t, x)`, which gives one value per state. Errors blame `name`."""
    graph = Graph(states, parameters)
    x = Traced(graph, np.arange(states))
    try:
        returned = build(Traced(graph, states), x)
        if returned is None:
            raise TraceError("it returns None. Return one value per state.")
        results = x.lift(returned)
        # NumPy evaluates forcings later, so try them now.
        graph.tabulate(list(filter(graph.is_forcing, range(len(graph.nodes)))), np.zeros(1))
    except Exception as error:
        # NumPy reports a failed conversion as its own error, with ours as the cause.
        cause = error.__cause__ if isinstance(error.__cause__, TraceError) else error
        if isinstance(cause, TraceError):
            raise TypeError(f"{name} cannot be traced: {cause}") from error
        kind = TypeError if isinstance(error, TypeError | AttributeError) else ValueError
        advice = f" {SUPPORTED} Join expressions with np.stack, not np.array." * (kind is TypeError)
        raise kind(
            f"{name} failed when traced: {type(error).__name__}: {error}.{advice}"
        ) from error
    if results.shape != (states,) and (states, results.shape) not in ((1, ()), (1, (1, 1))):
        raise ValueError(
            f"{name} must return one value per state, shape ({states},); got shape {results.shape}"
        )
    graph.results = results.ravel().tolist()
    return graph


def trace_twice(
    name: str, build: Callable[[Traced, Traced], Any], states: int, parameters: int
) -> Graph:
    """The same for a user's function, which must not change from call to call."""
    first, second = (trace(name, build, states, parameters) for _ in range(2))
    if first.digest != second.digest:
        raise ValueError(
            f"{name} gave two different programs when traced twice, as it does if it draws random "
            "numbers or counts its calls. Draw noise beforehand and use np.interp(t, times, noise)."
        )
    return first
