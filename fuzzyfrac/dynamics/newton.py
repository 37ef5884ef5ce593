"""Equilibria by Newton's method, from many points at once."""

from typing import NamedTuple

import numpy as np

from ..checks import Flags, Floats, Integers
from .field import Field

ITERATIONS, SHORTEST_STEP = 100, 2.0**-12
SETTLED, NEARLY_SETTLED = 1e-13, 1e-6  # Steps, as parts of each state's scale.
SINGULAR = 1e-10


class Equilibria(NamedTuple):
    states: Floats  # (point, state); NaN where none was found.
    jacobian: Floats  # (point, state, column)
    doubt: Floats  # Likewise: how much it changed over the last, tiny step.


def residual(field: Field, x: Floats, points: Integers) -> tuple[Floats, Floats, Floats]:
    """What is zero at an equilibrium, its square Jacobian, and the field's own.

    A state of order 0 is an ordinary map, x = rhs(x).
    """
    (rhs, jacobian), is_map = field(x, points), field.orders(points) == 0
    square = field.by_state(jacobian) - is_map[..., None] * np.eye(field.states)
    return rhs - is_map * x, square, jacobian


def _inverse(square: Floats, scale: Floats) -> Floats:
    """Where there is none, as on a continuum, the inverse that gives the shortest step."""
    scaled = square * scale[:, None]
    rows = abs(scaled).max(axis=2, keepdims=True)
    rows[rows == 0] = 1
    scaled /= rows
    # The faint, irregular diagonal only keeps `inv` from refusing the whole batch.
    inverse = np.linalg.inv(scaled + np.diag(1e-15 * np.sqrt(2 + np.arange(square.shape[1]) % 97)))
    is_singular = ~(abs(inverse).max(axis=(1, 2)) < 1 / SINGULAR)
    inverse[is_singular] = np.linalg.pinv(scaled[is_singular], SINGULAR)
    return np.asarray(inverse / rows.swapaxes(1, 2))


def all_finite(*arrays: Floats) -> Flags:
    """For each point."""
    return np.asarray(np.all([np.isfinite(x).all(axis=tuple(range(1, x.ndim))) for x in arrays], 0))


def newton(field: Field, starts: Floats, points: Integers, least_scale: Floats) -> Equilibria:
    """A step is halved until it brings the next one down, a test that ignores the units."""
    x = starts.copy()
    error, square, jacobian = residual(field, x, points)
    doubt, length, damping = np.zeros(jacobian.shape), np.full(len(x), np.inf), np.ones(len(x))
    active = np.flatnonzero(all_finite(error, square))
    for _ in range(ITERATIONS):
        if not len(active):
            break
        scale = np.maximum(least_scale, abs(x[active]))
        inverse = _inverse(square[active], scale)
        step = -np.einsum("pij,pj->pi", inverse, error[active])
        length[active] = abs(step).max(axis=1)
        trial = x[active] + damping[active, None] * step * scale
        found = residual(field, trial, points[active])
        following = abs(np.einsum("pij,pj->pi", inverse, found[0])).max(axis=1)
        is_better = all_finite(*found) & (following < length[active])
        moved = active[is_better]
        is_tiny = length[moved, None, None] < NEARLY_SETTLED
        doubt[moved] = is_tiny * abs(found[2][is_better] - jacobian[moved])
        for array, new in zip((x, error, square, jacobian), (trial, *found), strict=True):
            array[moved] = new[is_better]
        damping[active] = np.where(
            is_better, np.minimum(1, 4 * damping[active]), damping[active] / 2
        )
        active = active[(length[active] > SETTLED) & (damping[active] > SHORTEST_STEP)]
    # A short step may also mean a least residual that is not zero.
    reach = np.einsum("pij,pj->pi", abs(square), np.maximum(least_scale, abs(x)))
    is_found = (length < NEARLY_SETTLED) & (abs(error) <= NEARLY_SETTLED * reach).all(axis=1)
    x[~(is_found | (error == 0).all(axis=1))] = np.nan
    return Equilibria(x, jacobian, doubt)
