"""NumPy's functions that are not elementwise, on traced arrays. `tracer` is any traced operand."""

import itertools
from collections.abc import Callable, Iterable
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from .forcing import Measured
from .graph import STATE
from .products import matmul
from .traced import ARRAY_FUNCTIONS, Axes, Traced, TraceError

OnArrays = Callable[..., ArrayLike]

# These only move values about, so NumPy can do the same to the references.
_REARRANGING: tuple[OnArrays, ...] = (
    *(np.roll, np.flip, np.take, np.repeat, np.tile, np.copy, np.broadcast_to),
    *(np.reshape, np.ravel, np.transpose, np.squeeze, np.expand_dims, np.atleast_1d),
)
_JOINING: tuple[OnArrays, ...] = (np.stack, np.concatenate, np.hstack, np.vstack, np.column_stack)
_MEASURING: tuple[OnArrays, ...] = (np.shape, np.ndim, np.size)
_REDUCING: dict[object, np.ufunc] = {
    np.sum: np.add,
    np.prod: np.multiply,
    np.max: np.maximum,
    np.amax: np.maximum,
    np.min: np.minimum,
    np.amin: np.minimum,
}
_FILLING: dict[object, float] = {np.zeros_like: 0.0, np.empty_like: 0.0, np.ones_like: 1.0}


def _rearrange(
    function: OnArrays, tracer: Traced, x: object, *args: object, **options: object
) -> Traced:
    return tracer.like(function(tracer.lift(x), *args, **options))


def _join(
    function: OnArrays, tracer: Traced, parts: Iterable[object], *args: object, **options: object
) -> Traced:
    return tracer.like(function([tracer.lift(x) for x in parts], *args, **options))


def _reduce(
    reduce: OnArrays, tracer: Traced, x: object, axis: Axes = None, **options: object
) -> Traced:
    return tracer.traced(reduce(x, axis=axis, **options))


def _measure(function: OnArrays, tracer: Traced, x: object, *args: object) -> ArrayLike:
    return function(tracer.lift(x), *args)


def _full_like(
    tracer: Traced, x: Traced, fill_value: object, dtype: object = None, shape: Axes = None
) -> Traced:
    return tracer.like(np.full(np.shape(x) if shape is None else shape, tracer.lift(fill_value)))


def _fill(
    value: float, tracer: Traced, x: Traced, dtype: object = None, shape: Axes = None
) -> Traced:
    return _full_like(tracer, x, value, shape=shape)


def _mean(tracer: Traced, x: Traced, axis: Axes = None, **options: object) -> Traced:
    total = x.sum(axis, **options)
    return tracer.apply("divide", total, x.size // total.size)


def _clip(
    tracer: Traced,
    x: object,
    a_min: object = None,
    a_max: object = None,
    *,
    min: object = None,
    max: object = None,
) -> Traced:
    for name, bounds in (("maximum", (a_min, min)), ("minimum", (a_max, max))):
        for bound in bounds:
            x = x if bound is None else tracer.apply(name, x, bound)
    return tracer.traced(x)


def _diag(tracer: Traced, x: Traced) -> Traced:
    if x.ndim != 1:
        return tracer.like(np.diag(x.references).copy())
    return tracer.like(np.where(np.eye(len(x)), x.references, tracer.graph.zero))


def _on_expressions(
    function: OnArrays, tracer: Traced, x: object, *args: object, **options: object
) -> Traced:
    """NumPy's own, on an object array of the expressions."""
    for end in options.keys() & {"prepend", "append"}:
        options[end] = np.asarray(tracer.traced(options[end]))
    return tracer.traced(function(np.asarray(tracer.traced(x)), *args, **options))


def _where(tracer: Traced, condition: ArrayLike, chosen: object, otherwise: object) -> Traced:
    if tracer.depends(condition) & STATE:
        return tracer.apply("select", condition, chosen, otherwise)
    if not isinstance(condition, Traced) and np.asarray(condition).dtype != object:
        return tracer.like(np.where(condition, tracer.lift(chosen), tracer.lift(otherwise)))
    holds = tracer.traced(condition) != 0
    halves = tracer.apply("gate", holds, chosen), tracer.apply("gate", 1 - holds, otherwise)
    return tracer.apply("add", *halves)


def _interp(
    tracer: Traced,
    x: object,
    xp: object,
    fp: object,
    left: object = None,
    right: object = None,
    period: object = None,
) -> Traced:
    if isinstance(xp, Traced) or isinstance(fp, Traced) or not tracer.is_forcing(x):
        raise TraceError(
            "it calls np.interp on states or params. Write np.interp(t, times, measured), "
            "with plain arrays from outside the function."
        )
    return tracer.apply(Measured(xp, fp, left, right, period), x)


_FUNCTIONS: dict[object, Callable[..., object]] = {
    **{function: partial(_rearrange, function) for function in _REARRANGING},
    **{function: partial(_join, function) for function in _JOINING},
    **{function: partial(_reduce, ufunc.reduce) for function, ufunc in _REDUCING.items()},
    **{function: partial(_measure, function) for function in _MEASURING},
    **{function: partial(_fill, value) for function, value in _FILLING.items()},
    np.full_like: _full_like,
    np.mean: _mean,
    np.clip: _clip,
    np.diag: _diag,
    np.diff: partial(_on_expressions, np.diff),
    np.where: _where,
    np.interp: _interp,
    np.matmul: matmul,
    np.vecdot: lambda tracer, a, b: tracer.apply("multiply", a, b).sum(-1),
    np.dot: lambda _, a, b: (np.matmul if np.ndim(a) and np.ndim(b) else np.multiply)(a, b),
    np.outer: lambda tracer, a, b: tracer.traced(a).reshape(-1, 1) * tracer.traced(b).ravel(),
    np.append: lambda tracer, a, b: np.concatenate([tracer.traced(x).ravel() for x in (a, b)]),
    np.cumsum: lambda _, x: np.stack(list(itertools.accumulate(np.ravel(x)))),
}
ARRAY_FUNCTIONS.update(_FUNCTIONS)
