"""`delayed`, and the lags that a graph asks for."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar, cast
from weakref import WeakKeyDictionary

import numpy as np

from ..checks import Floats, real_array
from .evaluation import values_at
from .graph import DELAY, STATE, TERMS, Graph, Kind
from .subgraph import rewrite
from .traced import Traced, TraceError

T = TypeVar("T")
_IS_CHECKING = ContextVar("is checking a trace", default=False)


def delayed(x: T, lag: object) -> T:
    """Inside `rhs`: the state `x`, or a part of it such as `x[0]`, at time t - lag.

    Args:
        x: States, not an expression in them. Write `np.tanh(ff.delayed(x, 2))`.
        lag: A number, or an expression in `params` and t, that is never negative. An array gives
            each state its own. In a `System` it is a fixed, crisp multiple of `dt`.

    >>> model = ff.System(lambda t, x, p: -ff.delayed(x, 2), 1, states=["x"], operator="caputo")
    >>> ff.simulate(model, 1, 5).center.values.ravel().tolist()
    [1.0, 0.0, -1.0, -2.0, -2.0, -1.0]
    """
    if (tracer := first_traced([x, lag])) is None:
        return cast(T, made_up(DELAY, x, lag))
    if hasattr(lag, "cut"):
        raise TraceError("its lag is a fuzzy number from outside. Pass that in `params`.")
    states = tracer.lift(x)
    if ((states < 0) | (states >= tracer.graph.states)).any():
        raise TraceError(
            "ff.delayed takes x or a part of it, not an expression. Write "
            "np.tanh(ff.delayed(x, lag)), not ff.delayed(np.tanh(x), lag)."
        )
    if tracer.depends(lag) & STATE:
        raise TraceError("its lag depends on the state. A lag may depend only on t and on params.")
    return cast(T, tracer.apply(DELAY, x, lag))


def first_traced(value: object) -> Traced | None:
    if isinstance(value, np.ndarray) and value.dtype == object:
        value = value.tolist()
    if isinstance(value, list | tuple):
        return next((x for x in map(first_traced, value) if x is not None), None)
    return value if isinstance(value, Traced) else None


def made_up(kind: str, x: object, number: object) -> object:
    """A delay or a term, of plain numbers."""
    if not _IS_CHECKING.get():
        raise TypeError(
            f"ff.{'delayed' if kind == DELAY else kind} has a past to read only while a model "
            "runs, and only in rhs or an output. Use it there on t, x or p, pass the function to "
            "ff.System or ff.DifferentialSystem, and do not call it yourself."
        )
    x, number = (real_array("x", y, allow_nan=True, allow_inf=True) for y in (x, number))
    return made_up_past(kind, x, number)[()]


def made_up_past(kind: str, x: Floats, number: Floats) -> Floats:
    """What both a graph and a plain call read while they are compared. It keeps the sign of x."""
    return x * (1 + 0.5 * np.sin(number + (DELAY, *TERMS).index(kind)))


@contextmanager
def with_made_up_past() -> Iterator[None]:
    token = _IS_CHECKING.set(True)
    try:
        yield
    finally:
        _IS_CHECKING.reset(token)


def lags_of(graph: Graph, parameters: Floats, changes: Mapping[int, Floats]) -> Floats:
    """Shaped (point, delay), for points that change some parameters. One row may serve them all."""
    return values_at(graph, graph.lags, parameters, changes)


def timings(graph: Graph) -> list[int]:
    _, _, times, durations = graph.doses
    return [*graph.lags, *times, *durations]


_WITH_PAST: WeakKeyDictionary[Graph, Graph] = WeakKeyDictionary()


def reading_history(equation: Graph, margin: float) -> Graph:
    """With a history that depends on the parameters written into rhs and the outputs.

    A delay that reaches back no further than `margin` before t = 0 reads the run itself.
    """
    if not (past := equation.computed.get("history")):
        return equation
    if equation not in _WITH_PAST:
        graph, before = equation.copy(), dict(zip(equation.delays, past, strict=True))
        t = Traced(graph, graph.time)

        def rule(number: int, kind: Kind, operands: list[int]) -> int:
            if kind != DELAY:
                return graph.add(kind, *operands)
            then = t - t.like(operands[1])
            has_begun = int(t.apply("reaches", then + margin if margin else then).references)
            return graph.add("select", has_begun, number, before[number])

        inputs = {i: i for i in range(graph.time + 1)}
        roots = rewrite(equation, [*graph.results, *graph.outputs], graph, rule, inputs)
        graph.results, graph.outputs = roots[: graph.states], roots[graph.states :]
        del graph.computed["history"]
        _WITH_PAST[equation] = graph
    return _WITH_PAST[equation]
