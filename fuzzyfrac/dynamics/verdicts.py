"""From a guess to an equilibrium, its linear equations, and whether those are stable."""

import numpy as np

from ..checks import Flags, Floats, Integers
from ..program.operators import Operator
from ..program.traced import Traced
from .counting import LinearEquations, count_modes, is_countable
from .field import RightHandSide
from .isolation import classify
from .newton import all_finite, newton
from .reduction import with_algebraic_solved, with_derivatives, with_direct_terms
from .sides import Sides, sides_of


def settle(
    field: RightHandSide, guesses: Floats, points: Integers, samples: Integers
) -> tuple[Floats, Sides]:
    """The equilibrium near each point's guess, and its Jacobians."""
    guesses = np.pad(guesses, [(0, 0), (0, field.states - field.shown)])
    has_map = (field.orders(points) == 0).any(axis=1)
    # Points that differ only in their orders or lags share their equilibria.
    keys = np.where(has_map | (not field.is_shared), len(guesses) + np.arange(len(points)), samples)
    _, firsts, place = np.unique(keys, return_index=True, return_inverse=True)
    largest, points = abs(guesses).max(axis=0), points[firsts]
    scale = np.where(largest > 0, largest, largest.max() or 1.0)
    x = newton(field, guesses[samples[firsts]], points, scale)
    x[has_map[firsts] & field.keeps_start] = np.nan
    if (is_suspect := all_finite(x) & field.has_lost_terms(x, points).any(axis=1)).any():
        is_true = classify(field, x[is_suspect], points[is_suspect], scale).is_true
        x[np.flatnonzero(is_suspect)[~is_true]] = np.nan
    return x[place, : field.shown], sides_of(field, x, points, scale).shared(place)


def worst_side(system: LinearEquations, sides: Sides, count: int) -> tuple[Integers, Flags]:
    """For so many points: the most growing modes of any side, and whether all are stable."""
    # An infinite gain beside a delay can make infinitely many modes grow.
    is_known = all_finite(system.jacobian)
    is_steep = sides.is_steep & is_known
    is_known[is_steep] = is_countable(system.at(is_steep))
    growing, is_stable = np.full(len(is_known), -1), np.zeros(len(is_known), bool)
    growing[is_known], is_stable[is_known] = count_modes(system.at(is_known))
    most = np.full(count, -1)
    np.maximum.at(most, sides.owner, growing)
    return most, (most == 0) & (np.bincount(sides.owner, ~is_stable, count) == 0)


def linearised(field: RightHandSide, sides: Sides, points: Integers) -> LinearEquations:
    points = points[sides.owner]
    engine, lags = field.definition.engine, field.lags(points)
    dt = engine.dt
    if dt is not None:
        lags = np.round(lags / dt) + (not engine.is_implicit)
    orders, integrals = field.orders(points), np.arange(field.shown, field.states)
    system = LinearEquations(
        sides.jacobian, sides.doubt, field.state_of, lags, orders, dt, integrals
    )
    if (lower := field.derivative_orders(points)).shape[1]:
        system = with_derivatives(system, lower)
    if isinstance(operator := field.model.operator, Operator) and operator.has_direct_term:
        own, graph = np.delete(np.arange(field.shown), field.graph.algebraic), field.graph.copy()
        alpha = Traced(graph, graph.orders)[own]
        form = operator.integral_form(alpha.traced(np.ones(len(own))), alpha)
        numbers = (field.values_of(graph, alpha.lift(x).tolist(), points) for x in form)
        system = with_direct_terms(system, own, *numbers)
    is_algebraic = dt is None and (system.orders == 0).any()
    return with_algebraic_solved(system) if is_algebraic else system
