"""Call a user's function on traced arrays, and say what is wrong if that fails."""

import math
from collections.abc import Callable, Mapping

import numpy as np

from ..checks import Floats
from .digest import digest_now
from .graph import Graph, collector_paused
from .traced import SUPPORTED, Traced, TraceError
from .verification import verify

MAX_OPERATIONS = 5_000_000  # So many take about a minute and 5 GB to build and lower.

# Of (t, x, all parameters in a row): traced arrays, or plain numbers to check them against.
Build = Callable[[Traced | float, Traced | Floats, Traced | Floats], object]


def trace(name: str, build: Build, graph: Graph, count: int | None = None) -> list[int]:
    """Add a call that gives `count` values, or one for each state. Errors blame `name`."""
    x, parameters = Traced(graph, np.arange(graph.states)), ~np.arange(graph.parameters)
    size = count or graph.states
    wanted = "one number" if count else f"one value per state, shape ({size},)"
    graph.most_nodes = MAX_OPERATIONS
    try:
        returned = build(x.like(graph.time), x, x.like(parameters))
        if returned is None:
            raise TraceError(f"it returns None. Return {wanted}.")
        results = x.lift(returned)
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
    graph.most_nodes = math.inf
    if results.shape != (size,) and (size, results.shape) not in ((1, ()), (1, (1, 1))):
        raise ValueError(f"{name} must return {wanted}; got shape {results.shape}")
    return list(results.ravel().tolist())


@collector_paused()
def graph_of(
    name: str,
    build: Build,
    states: int,
    parameters: Floats,
    dt: float = 1.0,
    outputs: Mapping[str, Build] | None = None,
    *,
    points: int = 1,
    is_checked: bool = True,
) -> Graph:
    """The graph of a user's functions, which must give what plain calls of them do."""
    first, second = (Graph(states, len(parameters)) for _ in range(2))
    first.points = points
    for label, function, is_output in [
        (name, build, False),
        *((*x, True) for x in (outputs or {}).items()),
    ]:
        for graph in (second, first) if is_checked else (first,):
            references = trace(label, function, graph, points if is_output else None)
            (graph.outputs if is_output else graph.results).extend(references)
        if not is_checked:
            continue
        if not first.is_like(second) and digest_now(first) != digest_now(second):
            raise ValueError(
                f"{label} gave two different programs when traced twice, as it does if it draws "
                "random numbers or counts its calls. Draw noise beforehand and use "
                "np.interp(t, times, noise)."
            )
        verify(label, function, first, references, parameters, dt)
    return first
