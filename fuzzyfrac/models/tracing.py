"""Call a user's function on traced arrays, and say what is wrong if that fails."""

from collections.abc import Callable
from typing import Any

import numpy as np

from . import array_functions  # noqa: F401 (teaches traced arrays NumPy's functions)
from .graph import Graph
from .traced import SUPPORTED, Traced, TraceError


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
