"""Equilibria by a damped Newton's method, from many points at once.

The damping is the natural monotonicity test of Deuflhard, Newton Methods for Nonlinear Problems
(2004). A point is a root when its residual is within its own rounding, which needs no unit.
"""

from typing import NamedTuple

import numpy as np

from ..checks import Flags, Floats, Integers
from .field import ROUNDING, RightHandSide, Values

ITERATIONS, MOST_ITERATIONS = 100, 400  # Only a point that is closing in on a root gets the more.
SHORTEST_STEP = 2.0**-12
CLOSING_IN, NEGLIGIBLE = 1e-6, 1e-30  # Steps, as parts of each state's scale.
SLACK = 8  # A root's residual may be so many times its rounding.
SINGULAR = 1e-10
STEEPEST = 1e100  # Stands for an infinite slope.


class Residual(NamedTuple):
    """What is zero at an equilibrium."""

    error: Floats  # (point, state)
    noise: Floats  # Likewise: a bound on its rounding.
    jacobian: Floats  # (point, state, state), finite.

    def is_zero(self, slack: float = SLACK) -> Flags:
        return np.asarray((abs(self.error) <= slack * self.noise).all(axis=1))

    def significant(self) -> Floats:
        """Without the rounding of one equation, which would hide the progress of a smaller one."""
        return np.where(abs(self.error) <= self.noise / 2, 0.0, self.error)


def residual(
    field: RightHandSide, x: Floats, points: Integers, has_slopes: bool = True
) -> Residual:
    return residual_of(field, field(x, points, has_slopes), x, points)


def residual_of(field: RightHandSide, values: Values, x: Floats, points: Integers) -> Residual:
    """A state of order 0 is an ordinary map, x = rhs(x)."""
    (rhs, noise, jacobian), is_map = values, field.orders(points) == 0
    if jacobian.shape[2]:
        if not np.isfinite(jacobian).all():
            jacobian = np.nan_to_num(jacobian, posinf=STEEPEST, neginf=-STEEPEST)
        jacobian = field.by_state(jacobian) - is_map[..., None] * np.eye(field.states)
    return Residual(rhs - is_map * x, noise, jacobian)


def invert(jacobian: Floats, scale: Floats) -> tuple[Floats, Flags]:
    """The inverses, and which are singular. Those get the inverse that gives the shortest step."""
    scaled = jacobian * scale[:, None]
    rows = abs(scaled).max(axis=2, keepdims=True)
    rows[~(rows > 0)] = 1
    scaled = np.nan_to_num(scaled / rows, copy=False)
    try:
        inverse, is_singular = np.linalg.inv(scaled), np.zeros(len(scaled), bool)
    except np.linalg.LinAlgError:  # It refuses the whole batch.
        is_singular = np.linalg.slogdet(scaled)[0] == 0
        inverse = np.linalg.inv(
            np.where(is_singular[:, None, None], np.eye(scale.shape[1]), scaled)
        )
    # Unlike a condition number, these products do not change with any state's unit.
    is_singular |= ~(abs(inverse.swapaxes(1, 2) * scaled).max(axis=(1, 2)) < 1 / SINGULAR)
    if is_singular.any():
        inverse[is_singular] = np.linalg.pinv(scaled[is_singular], SINGULAR)
    return scale[..., None] * inverse / rows.swapaxes(1, 2), is_singular


def times(matrices: Floats, vectors: Floats) -> Floats:
    return np.asarray(np.einsum("pij,pj->pi", matrices, vectors))


def all_finite(*arrays: Floats) -> Flags:
    """For each point."""
    return np.asarray(np.all([np.isfinite(x).all(axis=tuple(range(1, x.ndim))) for x in arrays], 0))


def newton(field: RightHandSide, starts: Floats, points: Integers, least_scale: Floats) -> Floats:
    """The root that each start leads to, or NaN."""
    least_scale = np.broadcast_to(least_scale, starts.shape)
    x, damping, doubt = starts.copy(), np.ones(len(starts)), np.zeros(starts.shape)
    best = residual(field, x, points)
    active = np.flatnonzero(all_finite(best.error) & ~best.is_zero(0.5))
    for iteration in range(MOST_ITERATIONS):
        if not len(active):
            break
        here, own = x[active], Residual._make(array[active] for array in best)
        scale = np.maximum(least_scale[active], abs(here))
        inverse, _ = invert(own.jacobian, scale)
        step = -times(inverse, own.significant())
        trial, found = _try(field, here, damping[active, None] * step, points[active])
        doubt[active] = abs(step) * ~found.is_zero()[:, None] + times(abs(inverse), own.noise)
        length = abs(step / scale).max(axis=1)
        is_better = abs(times(inverse, found.significant()) / scale).max(axis=1) < length
        for array, new in zip((x, *best), (trial, *found), strict=True):
            array[active[is_better]] = new[is_better]
        damping[active] = np.where(
            is_better, np.minimum(1, 4 * damping[active]), damping[active] / 2
        )
        is_over = np.where(is_better, found.is_zero(0.5), own.is_zero())
        is_over |= (abs(step) <= ROUNDING / 4 * abs(here) + NEGLIGIBLE * scale).all(axis=1)
        is_over |= (iteration >= ITERATIONS) & (length > CLOSING_IN)
        active = active[~is_over & (damping[active] > SHORTEST_STEP)]

    # A multiple root at 0 is approached without end, since the rounding shrinks as well.
    is_nearly_zero = (x != 0) & (abs(x) < np.minimum(100 * doubt, 1e-2 * least_scale))
    is_root = best.is_zero()
    if len(rows := np.flatnonzero(is_nearly_zero.any(axis=1))):
        rounded = np.where(is_nearly_zero, 0.0, x)[rows]
        is_good = residual(field, rounded, points[rows], has_slopes=False).is_zero()
        x[rows[is_good]], is_root[rows[is_good]] = rounded[is_good], True
    x[~is_root] = np.nan
    return x


def _try(
    field: RightHandSide, x: Floats, step: Floats, points: Integers
) -> tuple[Floats, Residual]:
    """The step's end. A state stops at 0 if only rounding is left of it, or its domain ends."""
    trial = np.where(abs(x + step) < 64 * ROUNDING * abs(x), 0.0, x + step)
    found, has_crossed = residual(field, trial, points), trial * np.sign(x) < 0
    if (again := ~all_finite(found.error) & has_crossed.any(axis=1)).any():
        trial[has_crossed & again[:, None]] = 0
        for array, new in zip(found, residual(field, trial[again], points[again]), strict=True):
            array[again] = new
    return trial, found
