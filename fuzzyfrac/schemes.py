"""The fractional operators. Each is a function from the graph of rhs to the graph of a step.

With the drive u(s) = dt^α rhs(x(s-1)), the paper's solution (50) is a sum over the drive, whose
weights are h_0 = 1 and h_(k+1) = h_k (k + α)/(k + 1).
"""

from collections.abc import Callable
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from .program.forcing import Clock
from .program.graph import SUM, Graph, Node
from .program.traced import Traced


class Terms(NamedTuple):
    """What a scheme is written in. Each has one entry for each state."""

    order: Traced
    start: Traced
    drive: Traced


def fractional_sum(
    order: Traced, drive: Traced, *, impulse: object = 0, base: object = 0
) -> Traced:
    """base + h_t impulse + Σ_(s=1..t) h_(t-s) drive(s)."""
    return drive.apply(SUM, order, drive, impulse, base)


def riemann_liouville(terms: Terms) -> Traced:
    """x(t) = h_t x(0) + Σ_(s=1..t) h_(t-s) u(s): the paper's, with x(0) inside the memory."""
    return fractional_sum(terms.order, terms.drive, impulse=terms.start)


def caputo(terms: Terms) -> Traced:
    """x(t) = x(0) + Σ_(s=1..t) h_(t-s) u(s)."""
    return fractional_sum(terms.order, terms.drive, base=terms.start)


SCHEMES: dict[str, Callable[[Terms], Traced]] = {
    "riemann-liouville": riemann_liouville,
    "caputo": caputo,
}


# Networks of one form share their equation, and through this their programs too.
_STEPS: WeakKeyDictionary[Graph, tuple[str, float, Graph]] = WeakKeyDictionary()


def step_of(equation: Graph, operator: str, dt: float) -> Graph:
    """The graph whose results are the next states."""
    if (last := _STEPS.get(equation)) and last[:2] == (operator, dt):
        return last[2]
    step = equation.copy()
    step.nodes[step.time] = Node(Clock(dt))
    order, rhs = Traced(step, ~np.arange(step.states)), Traced(step, step.results)
    start = Traced(step, ~np.arange(step.parameters, step.given))
    terms = Terms(order, start, drive=rhs if dt == 1 else dt**order * rhs)
    step.results = SCHEMES[operator](terms).references.tolist()
    _STEPS[equation] = (operator, dt, step)
    return step
