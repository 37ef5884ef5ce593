"""The times at which a narrow pulse could hide between a step's nodes. Steps end there.

An operation makes something narrow out of a wide operand: a bump such as exp(-(t - 5)²/w²) peaks
where that turns, and an edge such as tanh(k (t - 5)) lies where it crosses zero. So a sample of
the operands finds pulses far narrower than its own spacing.
"""

from typing import NamedTuple

import numpy as np

from ...checks import Floats
from ...program.graph import INPUT, PRODUCT, ROW, compute
from .equations import Equations, values_read

SAMPLES = 2**15
_LINEAR = {"add", "subtract", "negative", PRODUCT, ROW}
_PRODUCTS = {"multiply", "gate", "select"}
_STAIRS = {"step", "above", "reaches", "sign", "floor"}
_EDGES = {"tanh", "cosh", "sigmoid", "arctan", "softplus", "absolute", "maximum", "minimum"}


class Watched(NamedTuple):
    operand: int
    level: int | None  # The reference that it must not cross unseen.
    is_straight: bool


class Features:
    def __init__(self, equations: Equations) -> None:
        self.equations, graph = equations, equations.graph
        self.watched: set[Watched] = set()
        timed, curved = {equations.time, *equations.rows["tables"]}, set(equations.rows["tables"])
        flat: set[int] = set()  # They only jump, and the kernel finds where.
        for number in graph.reachable(equations.unheld):
            kind, operands = graph.nodes[number]
            moving = [x for x in operands if x >= 0]
            if kind == INPUT or not timed.issuperset(moving):
                continue
            timed.add(number)
            if kind in _STAIRS or flat.issuperset(moving):
                flat.add(number)
            if flat.issuperset(moving):
                curved.add(number)
                continue
            is_straight = curved.isdisjoint(moving)
            is_scaling = (kind in _PRODUCTS and len(moving) == 1) or (
                kind == "divide" and operands[1] < 0
            )
            if not (is_straight and (kind in _LINEAR or is_scaling)) or kind == "select":
                curved.add(number)
            if kind in _EDGES:
                level = operands[1] if len(operands) > 1 else graph.zero
                self.watched.add(Watched(operands[0], level, is_straight))
            if kind not in _LINEAR | _PRODUCTS:
                bent = curved.intersection(operands[1:] if kind == "divide" else operands)
                self.watched.update(Watched(x, None, False) for x in bent)
        roots = [x for watched in self.watched for x in watched[:2] if x is not None]
        self._nodes = graph.reachable(roots)
        lags = [table.lag for table in equations.tables if table.lag is not None]
        # For each value, whether these times, or the tables, depend on it.
        self.depend_on = graph.sources([*values_read(graph, self._nodes), *roots, *lags])

    def stops(self, values: Floats, end: float) -> Floats:
        """Ascending, and ending with inf."""
        is_straight = all(watched.is_straight for watched in self.watched)
        times = np.array([0.0, end]) if is_straight else np.linspace(0, end, SAMPLES + 1)
        known, found = self._evaluate(values, times), [np.array([np.inf])]
        with np.errstate(all="ignore"):
            for operand, level, _ in self.watched:
                own = known[operand] if operand >= 0 else values[~operand]
                if level is None:
                    found.append(_turns(times, own))
                else:
                    gap = own - (known[level] if level >= 0 else values[~level])
                    found.append(_crossings(times, gap))
        return np.unique(np.concatenate(found))

    def _evaluate(self, values: Floats, times: Floats) -> dict[int, Floats]:
        graph, known = self.equations.graph, {self.equations.time: times}
        for table in (x for x in self.equations.tables if x.node in self._nodes):
            then = times if table.lag is None else np.minimum(times - values[~table.lag], 0)
            known[table.node] = table.function(then)
        for number in self._nodes:
            kind, references = graph.nodes[number]
            operands = [known[x] if x >= 0 else values[~x] for x in references]
            if kind == PRODUCT:
                rows = values[~graph.matrices[number]] @ np.broadcast_arrays(times, *operands)[1:]
                known.update(enumerate(rows, number))
            elif kind not in (INPUT, ROW):
                known[number] = compute(kind, operands)
        return known


def _crossings(times: Floats, gap: Floats) -> Floats:
    i = np.flatnonzero(((gap[:-1] > 0) != (gap[1:] > 0)) & np.isfinite(np.diff(gap)))
    return np.asarray(times[i] + times[1] * gap[i] / (gap[i] - gap[i + 1]))


def _turns(times: Floats, sample: Floats) -> Floats:
    """The local extremes, each from a parabola. Moves as small as rounding do not count."""
    rises = np.diff(sample)
    size = np.median([0, *abs(sample[::64][np.isfinite(sample[::64])])])
    moves = np.flatnonzero(abs(rises) > 1e-12 * abs(sample[1:]) + 1e-15 * size)
    i = moves[:-1][np.diff(rises[moves] > 0)]
    share = np.nan_to_num(rises[i] / (rises[i] - rises[i + 1]))
    return np.asarray(times[i] + times[1] * (0.5 + np.clip(share, 0, 1)))
