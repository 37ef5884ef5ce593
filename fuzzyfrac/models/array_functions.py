"""NumPy's functions other than ufuncs, on traced arrays. `tracer` is any traced operand."""

import hashlib
import itertools
from functools import partial
from typing import Any

import numpy as np

from ..checks import Floats, real_array
from .graph import STATE
from .traced import ARRAY_FUNCTIONS, NO_BRANCHING, Traced, TraceError

# These only move values about, so NumPy can do the same to the references.
_REARRANGING = (
    *(np.roll, np.flip, np.take, np.repeat, np.tile, np.copy, np.broadcast_to),
    *(np.reshape, np.ravel, np.transpose, np.squeeze, np.expand_dims, np.atleast_1d),
)
_JOINING = (np.stack, np.concatenate, np.hstack, np.vstack, np.column_stack)
_REDUCING: dict[Any, np.ufunc] = {
    np.sum: np.add,
    np.prod: np.multiply,
    np.max: np.maximum,
    np.amax: np.maximum,
    np.min: np.minimum,
    np.amin: np.minimum,
}
_FILLING: dict[Any, float] = {np.zeros_like: 0.0, np.empty_like: 0.0, np.ones_like: 1.0}


def _rearrange(function: Any, tracer: Traced, x: Any, *args: Any, **options: Any) -> Traced:
    return tracer.like(function(tracer.lift(x), *args, **options))


def _join(function: Any, tracer: Traced, parts: Any, *args: Any, **options: Any) -> Traced:
    return tracer.like(function([tracer.lift(x) for x in parts], *args, **options))


def _reduce(ufunc: np.ufunc, tracer: Traced, x: Any, axis: Any = None, **options: Any) -> Any:
    return ufunc.reduce(x, axis=axis, **options)


def _measure(function: Any, tracer: Traced, x: Any, *args: Any) -> Any:
    return function(tracer.lift(x), *args)


def _fill(value: Any, tracer: Traced, x: Any, dtype: Any = None, shape: Any = None) -> Traced:
    return tracer.like(np.full(np.shape(x) if shape is None else shape, tracer.lift(value)))


def _full_like(tracer: Traced, x: Any, fill_value: Any, **options: Any) -> Traced:
    return _fill(fill_value, tracer, x, **options)


def _mean(tracer: Traced, x: Any, axis: Any = None, **options: Any) -> Any:
    total = np.sum(x, axis, **options)
    return total / (np.size(x) // np.size(total))


def _clip(
    tracer: Traced,
    x: Any,
    a_min: Any = None,
    a_max: Any = None,
    *,
    min: Any = None,
    max: Any = None,
) -> Any:
    for name, bounds in (("maximum", (a_min, min)), ("minimum", (a_max, max))):
        for bound in bounds:
            x = x if bound is None else tracer.apply(name, x, bound)
    return x


def _diag(tracer: Traced, x: Traced) -> Traced:
    if x.ndim != 1:
        return tracer.like(np.diag(x.references).copy())
    return tracer.like(np.where(np.eye(len(x)), x.references, tracer.graph.zero))


def _diff(tracer: Traced, x: Any, *args: Any, **options: Any) -> Traced:
    """NumPy's own, on an object array of the expressions."""
    for end in options.keys() & {"prepend", "append"}:
        options[end] = np.asarray(tracer.traced(options[end]))
    return tracer.traced(np.diff(np.asarray(tracer.traced(x)), *args, **options))


def _where(tracer: Traced, condition: Any, chosen: Any, otherwise: Any) -> Any:
    if tracer.depends(condition) & STATE:
        raise TraceError(f"it branches on a state. {NO_BRANCHING}")
    if not isinstance(condition, Traced) and np.asarray(condition).dtype != object:
        return tracer.like(np.where(condition, tracer.lift(chosen), tracer.lift(otherwise)))
    holds = tracer.traced(condition) != 0
    return tracer.apply("gate", holds, chosen) + tracer.apply("gate", 1 - holds, otherwise)


def _interp(
    tracer: Traced,
    x: Any,
    xp: Any,
    fp: Any,
    left: Any = None,
    right: Any = None,
    period: Any = None,
) -> Traced:
    if isinstance(xp, Traced) or isinstance(fp, Traced) or not tracer.is_forcing(x):
        raise TraceError(
            "it calls np.interp on states or params. Write np.interp(t, times, measured), "
            "with plain arrays from outside the function."
        )
    return tracer.apply(Measured(xp, fp, left, right, period), x)


class Measured:
    """A measured input, interpolated in time. It keeps its own copy of the data."""

    def __init__(self, times: Any, measured: Any, *options: Any) -> None:
        self.times = real_array("np.interp's times", times)
        self.measured = real_array("np.interp's values", measured)
        self.options = [None if option is None else float(option) for option in options]
        if options[-1] is None and (np.diff(self.times) < 0).any():
            raise ValueError("np.interp's times must ascend")

    def __call__(self, t: Floats) -> Any:
        return np.interp(t, self.times, self.measured, *self.options)

    def __repr__(self) -> str:
        data = hashlib.sha256(self.times.tobytes() + self.measured.tobytes()).hexdigest()
        return f"Measured({data}, {self.options})"


_FUNCTIONS: dict[Any, Any] = {
    **{function: partial(_rearrange, function) for function in _REARRANGING},
    **{function: partial(_join, function) for function in _JOINING},
    **{function: partial(_reduce, ufunc) for function, ufunc in _REDUCING.items()},
    **{function: partial(_measure, function) for function in (np.shape, np.ndim, np.size)},
    **{function: partial(_fill, value) for function, value in _FILLING.items()},
    np.full_like: _full_like,
    np.mean: _mean,
    np.clip: _clip,
    np.diag: _diag,
    np.diff: _diff,
    np.where: _where,
    np.interp: _interp,
    np.dot: lambda _, a, b: (np.matmul if np.ndim(a) and np.ndim(b) else np.multiply)(a, b),
    np.outer: lambda tracer, a, b: tracer.traced(a).reshape(-1, 1) * tracer.traced(b).ravel(),
    np.append: lambda tracer, a, b: np.concatenate([tracer.traced(x).ravel() for x in (a, b)]),
    np.cumsum: lambda _, x: np.stack(list(itertools.accumulate(np.ravel(x)))),
}
ARRAY_FUNCTIONS.update(_FUNCTIONS)
