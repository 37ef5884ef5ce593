"""Compare a graph with plain calls of the function that it was traced from.

A trace sees one call, so it misses hidden state, aliasing, and anything else that makes traced
arrays behave unlike numbers. Calls on numbers show all of those.
"""

import itertools
import warnings
from collections.abc import Callable

import numpy as np

from ..checks import Floats, Integers
from ..operations import OPERATIONS
from .delays import made_up_past, with_made_up_past
from .graph import Graph, Kind, compute
from .subgraph import Subgraph

MOST_CALLS, FEWEST_CALLS = 64, 4  # Hidden state can take dozens of calls to show.
CHEAP_WORK = 2**19  # Nodes times calls.
NUDGE = 1e-7  # The rounding of float32, in which a function may hold its constants.


def verify(
    name: str,
    function: Callable[[float, Floats, Floats], object],
    graph: Graph,
    results: list[int],
    parameters: Floats,
    dt: float,
) -> None:
    calls = max(FEWEST_CALLS, min(MOST_CALLS, CHEAP_WORK // (len(graph.nodes) + graph.size // 32)))
    rng = np.random.default_rng(0)
    t = dt * (np.geomspace(0.1, 1e4, calls) + rng.random(calls) / 2)  # Off the grid of steps.
    t[0] = 0  # A measured input may cover only a far shorter run.
    x = rng.random((graph.states, calls)) * 10.0 ** rng.choice([-2, 0, 0, 0, 0.5, 1, 2], calls)
    x[:, 1::2] *= rng.choice([-1, 1], x[:, 1::2].shape)  # Half stay in the domain of log and sqrt.

    # Python's floats and NumPy's differ in corners, such as ~(t > 1). To match either will do.
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"), with_made_up_past():
        for number in (float, np.float64):
            plain, own, error = {}, parameters.copy(), None
            for call in range(calls):
                try:
                    returned = function(number(t[call]), x[:, call].copy(), own)
                    plain[call] = np.array(returned, dtype=float).reshape(len(results))
                except Exception as failure:  # It may be defined for some times or states only.
                    error = failure
            if plain:
                found, good = np.transpose(list(plain.values())), list(plain)
                traced, *nudged = _evaluate(graph, results, parameters, t[good], x[:, good], rng)
                slack = 100 * abs(nudged - traced).max(axis=0) + 100 * NUDGE * abs(traced) + 1e-300
                if not (wrong := np.isfinite(found) & (abs(found - traced) > slack)).any():
                    return
    if not plain:
        raise TypeError(
            f"{name} can be traced, but fails on plain numbers: {type(error).__name__}: {error}"
        ) from error
    call, item = np.argwhere(wrong.T)[0]
    raise ValueError(
        f"{name} gives {found[item, call]:.6g} when called at t={t[good[call]]:.6g}, but its trace "
        f"gives {traced[item, call]:.6g}. It must be a pure function: keep nothing between calls, "
        "draw no random numbers, assign into no view such as np.asarray(y), and join conditions "
        "with & and |."
    )


def _evaluate(
    graph: Graph,
    results: list[int],
    parameters: Floats,
    t: Floats,
    x: Floats,
    rng: np.random.Generator,
) -> Floats:
    """Shaped (copy, result, call). Later copies are nudged, to show how far rounding reaches."""
    values = graph.values(parameters)
    nudges = 1 + NUDGE * rng.uniform(-1, 1, (61, 4, len(t))) * (np.arange(4) > 0)[:, None]
    turns, ones = itertools.cycle(nudges), np.ones(nudges.shape[1:])

    def node(number: int, kind: Kind, operands: list[Floats]) -> Floats:
        if not isinstance(kind, str):  # It may be defined only at the very times that were tried.
            return compute(kind, [x[0] for x in operands]) * ones
        nudged = [x * next(turns) for x in operands]
        if kind in OPERATIONS:
            return OPERATIONS[kind].array_value(nudged)
        return made_up_past(kind, nudged[0], operands[1])

    def each_nudged(operands: list[Floats]) -> Floats:
        stacked, count = np.array(operands), len(operands)
        stacked *= nudges[:count] if count <= len(nudges) else np.resize(nudges, stacked.shape)
        return stacked

    def product(matrix: Integers, operands: list[Floats]) -> Floats:
        rows: Floats = values[~matrix].dot(each_nudged(operands).reshape(len(operands), -1))
        return rows.reshape(-1, *ones.shape)

    inputs = dict(enumerate(np.broadcast_to(np.r_[x, t[None]][:, None], (len(x) + 1, *ones.shape))))
    found = Subgraph(graph, results).fold(inputs, lambda x: values[~x] * ones, node, product)
    return each_nudged(found).swapaxes(0, 1)
