"""Arrays that record what NumPy does to them."""

from __future__ import annotations

import itertools
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from typing import TYPE_CHECKING, Any, Literal, NoReturn, cast

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ..checks import Integers, real_array
from ..operations import is_standard, is_tabulated, spell
from .forcing import Foreign
from .graph import PARAMETER, STATE, Graph, Kind

SUPPORTED = (
    "Use arithmetic, comparisons, np.where, NumPy's elementary functions, sums and products, "
    "np.interp, or scipy.special's expit, erf and gamma. docs/systems.md lists them all."
)
NO_BRANCHING = (
    "Write np.where(x[0] > 0, a, b) instead, with & and | between conditions, or np.maximum, "
    "np.minimum, np.clip or abs. Join expressions with np.stack, not np.array, before passing "
    "them to those."
)

# By NumPy function, what it does given a traced array and its own arguments.
ARRAY_FUNCTIONS: dict[object, Callable[..., object]] = {}
Order = Literal["C", "F"]
Axes = int | Sequence[int] | None


class TraceError(TypeError):
    """The traced function did something that the engine cannot run."""


class Traced(NDArrayOperatorsMixin):
    """An array of references into a graph. Indexing and reshaping only move references."""

    def __init__(self, graph: Graph, references: ArrayLike) -> None:
        self.graph, self.references = graph, np.asarray(references, dtype=np.int64)

    def like(self, references: ArrayLike) -> Traced:
        return Traced(self.graph, references)

    def lift(self, value: object) -> Integers:
        """References to anything that may meet a traced array: numbers, lists, object arrays."""
        if isinstance(value, Traced):
            if value.graph is not self.graph:
                raise TraceError(
                    "it keeps values from one call for the next. Make it a pure function."
                )
            return value.references
        if isinstance(value, int | float) and abs(value) < 1e300:
            return np.array(self.graph.number(value))
        if isinstance(value, np.ndarray) and value.dtype == object:
            return self.lift(value.tolist())
        if isinstance(value, list | tuple) and not set(map(type, value)) <= {int, float}:
            return np.array([self.lift(item) for item in value], dtype=np.int64)
        if hasattr(value, "cut"):
            raise TraceError("it uses a fuzzy number from outside. Pass that in `params`.")
        return self.graph.constant(real_array("a constant", value, allow_inf=True))

    def traced(self, value: object) -> Traced:
        return self.like(self.lift(value))

    def apply(self, kind: Kind, *operands: object) -> Traced:
        lifted = [*map(self.lift, operands)]
        # Loops in Python would otherwise spend most of their time on broadcasting.
        if all(x.size == 1 for x in lifted):
            reference = self.graph.apply_once(kind, [x.item() for x in lifted])
            return self.like(np.array(reference, ndmin=max(x.ndim for x in lifted)))
        table = np.array(np.broadcast_arrays(*lifted))
        references = self.graph.apply(kind, table.reshape(len(table), table[0].size))
        return self.like(references.reshape(table.shape[1:]))

    def depends(self, *operands: object) -> int:
        references = np.concatenate([self.lift(x).ravel() for x in operands])
        if references.size > 100:  # Such as a long record, for np.interp.
            references = references[~self.graph.are_constant(references)]
        return self.graph.depends_on(references.tolist())

    def is_forcing(self, *operands: object) -> bool:
        return not self.depends(*operands) & (STATE | PARAMETER)

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *inputs: object, out: Any = None, **options: Any
    ) -> object:
        if options and np.dtype(options.pop("dtype", None) or float) not in (float, object):
            raise TraceError(f"it gives {ufunc.__name__} a dtype. Leave that out, or use float.")
        if method in ("reduce", "accumulate", "outer"):
            result: object = getattr(self, f"_{method}")(ufunc, *inputs, **options)
        elif ufunc in ARRAY_FUNCTIONS and method == "__call__":
            result = ARRAY_FUNCTIONS[ufunc](self, *inputs, **options)
        elif method == "__call__" and not options:
            result = self._call(ufunc, inputs)
        elif method == "__call__" and options.keys() == {"where"} and out is not None:
            result = np.where(options["where"], self.traced(self._call(ufunc, inputs)), out[0])
        else:
            raise TraceError(f"it calls {ufunc.__name__}.{method} with {options}. {SUPPORTED}")
        if out is None or (isinstance(out[0], Traced) and not out[0].ndim):
            return result  # As for NumPy's scalars, `s += 1` makes a new one.
        if not isinstance(out[0], Traced) and out[0].dtype != object:
            raise TraceError("it updates a plain array in place. Start from np.zeros_like(x).")
        out[0][...] = result
        return out[0]

    def _call(self, ufunc: np.ufunc, inputs: Sequence[object]) -> object:
        if ufunc is np.multiply and any(_is_sparse(x, "spmatrix") for x in inputs):
            return ARRAY_FUNCTIONS[np.matmul](self, *inputs)  # As SciPy's older classes have it.
        # NumPy does the rarer ones on t alone, which keeps times as typed.
        is_left_to_numpy = is_tabulated(ufunc, inputs) and self.is_forcing(*inputs)
        if not is_left_to_numpy and (result := spell(ufunc, inputs, self.apply)) is not None:
            return self.like(self.lift(result).copy())  # Even +x is a new array.
        ufunc = _LOGICAL.get(ufunc, ufunc)
        if self.is_forcing(*inputs) and ufunc.nout == 1 and ufunc.signature is None:
            return self.apply(ufunc if is_standard(ufunc) else Foreign(ufunc), *inputs)
        if ufunc not in _CONDITIONS:
            raise TraceError(f"it calls {ufunc.__name__}, which the engine lacks. {SUPPORTED}")
        operands = [self.traced(x) for x in inputs]
        if ufunc in _COMPARISONS and self.depends(*inputs) & STATE:
            return _COMPARISONS[ufunc](self.apply, *operands)
        return _CONDITIONS[ufunc](partial(self.apply, "step"), *operands)

    def _reduce(
        self,
        ufunc: np.ufunc,
        array: object,
        axis: Axes = 0,
        keepdims: bool = False,
        initial: object = None,
        where: object = True,
    ) -> Traced:
        if where is not True:
            ignored = initial if ufunc.identity is None else ufunc.identity
            array = np.where(cast(Traced, where), self.traced(array), self.traced(ignored))
        references = self.lift(array)
        ndim = references.ndim
        axes = normalize_axis_tuple(tuple(range(ndim)) if axis is None else axis, ndim)
        rows = np.moveaxis(references, axes, range(len(axes)))
        rows = rows.reshape(math.prod(rows.shape[: len(axes)]), *rows.shape[len(axes) :]).copy()
        if initial is not None:
            rows = np.insert(rows, 0, self.lift(initial), axis=0)
        result = reduce(ufunc, self.like(rows)) if len(rows) else ufunc.reduce(rows + 0.0)
        return self.like(np.expand_dims(self.lift(result), axes if keepdims else ()))

    def _accumulate(self, ufunc: np.ufunc, array: object, axis: int = 0) -> Traced:
        rows = self.like(np.moveaxis(self.lift(array), axis, 0))
        totals = self.lift(list(itertools.accumulate(rows, ufunc))).reshape(rows.shape)
        return self.like(np.moveaxis(totals, 0, axis))

    def _outer(self, ufunc: np.ufunc, a: object, b: object) -> object:
        left, right = self.traced(a), self.traced(b)
        return ufunc(left.reshape(left.shape + (1,) * right.ndim), right)

    def __array_function__(
        self, function: Callable[..., object], types: object, args: Any, kwargs: Any
    ) -> object:
        if function not in ARRAY_FUNCTIONS:
            name = f"{function.__module__}.{function.__name__}"
            raise TraceError(f"it calls {name}, which the engine lacks. {SUPPORTED}")
        return ARRAY_FUNCTIONS[function](self, *args, **kwargs)

    if TYPE_CHECKING:  # The mixin's operators all return Any.

        def __add__(self, other: object) -> Traced: ...

        __sub__ = __mul__ = __truediv__ = __mod__ = __iadd__ = __add__
        __rsub__ = __rmul__ = __rpow__ = __add__

    def __getitem__(self, index: Any) -> Traced:
        return self.like(self.references[index])

    def __setitem__(self, index: Any, value: object) -> None:
        self.references[index] = self.lift(value)

    def __len__(self) -> int:
        return len(self.references)

    def __iter__(self) -> Iterator[Traced]:
        return map(self.like, self.references)

    def __array__(self, dtype: DTypeLike | None = None, copy: object = None) -> NDArray[np.object_]:
        if dtype not in (None, object):
            self.__float__()
        # SciPy leaves `sparse @ x` to x only if x does not turn into an array.
        caller = str(sys._getframe(1).f_globals.get("__name__"))
        is_asked_by_sparse = caller.startswith("scipy.sparse")
        boxed = np.empty(() if is_asked_by_sparse else self.shape, dtype=object)
        for index in np.ndindex(boxed.shape):
            boxed[index] = None if is_asked_by_sparse else self[index]
        return boxed

    def __round__(self, decimals: int = 0) -> object:
        return np.round(self, decimals)

    def __bool__(self) -> NoReturn:
        raise TraceError(f"it branches on a value, as `if`, `min` and `max` do. {NO_BRANCHING}")

    def __float__(self) -> NoReturn:
        raise TraceError(
            "it needs a plain number, as math.sin, float(), dtype=float and assignment into "
            "np.zeros(n) do. Write np.sin and the like, drop the dtype, and use np.zeros_like(x)."
        )

    def __index__(self) -> NoReturn:
        raise TraceError(
            "it uses t, a state or a parameter as an integer. For a recorded input or a lookup "
            "table, write np.interp(t, times, measured)."
        )

    @property
    def shape(self) -> tuple[int, ...]:
        return self.references.shape

    @property
    def size(self) -> int:
        return self.references.size

    ndim = property(lambda self: self.references.ndim)
    T = property(lambda self: self.like(self.references.T))
    real = property(lambda self: self)
    dtype = np.dtype(object)  # So that np.zeros(n, dtype=x.dtype) can hold expressions.

    def reshape(self, *shape: int | tuple[int, ...], order: Order = "C") -> Traced:
        return self.like(self.references.reshape(*cast(tuple[int, ...], shape), order=order))

    def transpose(self, *axes: int | tuple[int, ...]) -> Traced:
        return self.like(self.references.transpose(*cast(tuple[int, ...], axes)))

    def flatten(self, order: Order = "C") -> Traced:
        return self.like(self.references.flatten(order))

    def tolist(self) -> object:
        return np.asarray(self).tolist()

    def item(self, *index: int) -> Traced:
        return self.like(self.references.item(*index))

    def astype(self, dtype: DTypeLike) -> Traced:
        if np.dtype(dtype).kind != "f":
            self.__index__()
        return self.like(self.references.copy())

    def __getattr__(self, name: str) -> Callable[..., Traced]:
        """x.sum() and the like. NumPy also calls `.tanh()` on each item of an object array."""
        function = vars(np).get(name)
        is_method = callable(function) and function in ARRAY_FUNCTIONS and name != "sort"
        if is_method or isinstance(function, np.ufunc):  # x.sort() would work in place.
            return cast(Callable[..., Traced], partial(vars(np)[name], self))
        raise AttributeError(f"traced arrays have no attribute {name!r}. {SUPPORTED}")


def _is_sparse(value: object, kind: str) -> bool:
    return isinstance(value, getattr(sys.modules.get("scipy.sparse"), kind, ()))


_LOGICAL: dict[np.ufunc, np.ufunc] = {
    np.bitwise_and: np.logical_and,
    np.bitwise_or: np.logical_or,
    np.bitwise_xor: np.logical_xor,
    np.invert: np.logical_not,
}
# Conditions that involve parameters, as 0 or 1, from `step(x)`, which is x > 0.
_CONDITIONS: dict[np.ufunc, Callable[..., Traced]] = {
    np.greater: lambda step, a, b: step(a - b),
    np.less: lambda step, a, b: step(b - a),
    np.greater_equal: lambda step, a, b: 1 - step(b - a),
    np.less_equal: lambda step, a, b: 1 - step(a - b),
    np.not_equal: lambda step, a, b: step(abs(a - b)),
    np.equal: lambda step, a, b: 1 - step(abs(a - b)),
    np.logical_and: lambda step, a, b: step(abs(a * b)),
    np.logical_or: lambda step, a, b: step(abs(a) + abs(b)),
    np.logical_xor: lambda step, a, b: abs(step(abs(a)) - step(abs(b))),
    np.logical_not: lambda step, a: 1 - step(abs(a)),
}
# Those on a state, where a NaN must compare as it does in NumPy.
_COMPARISONS: dict[np.ufunc, Callable[..., Traced]] = {
    np.greater: lambda apply, a, b: apply("above", a - b),
    np.less: lambda apply, a, b: apply("above", b - a),
    np.greater_equal: lambda apply, a, b: apply("reaches", a - b),
    np.less_equal: lambda apply, a, b: apply("reaches", b - a),
    np.equal: lambda apply, a, b: apply("reaches", -abs(a - b)),
    np.not_equal: lambda apply, a, b: 1 - apply("reaches", -abs(a - b)),
}
