"""The Jacobians of an equilibrium: one where rhs is smooth, and one for each side of its kinks.

They are the limits from points close by, whose convex hull is the generalised Jacobian of Clarke,
Optimization and Nonsmooth Analysis (1983). A jump counts as a very steep slope.
"""

from typing import NamedTuple

import numpy as np

from ..checks import Flags, Floats, Integers
from .field import RightHandSide
from .newton import SLACK, all_finite, invert, residual_of, times

# Probes go as far as they must to be clear of the kinks. These are parts of each state's scale.
DISTANCES, CLOSE = (1e-40, 1e-20, *np.logspace(-13, 11, 13)), 2e-9
MOST_KINKS = 12  # Every side of so many is tried.
FEWEST_PROBES, MOST_PROBES, ENTRIES_AT_ONCE = 4, 512, 2**18
STEEP = 1e9  # A jump's slope, over the largest of the others, which must survive beside it.


class Sides(NamedTuple):
    owner: Integers  # (side,), ascending: whose side it is. A point with no equilibrium has none.
    jacobian: Floats  # (side, state, column)
    doubt: Floats  # Likewise: how well each entry is known.
    is_steep: Flags  # Whether it holds a jump or an infinite slope.
    is_partial: Flags  # Whether its owner has sides that were not tried, and might differ.

    def at(self, sides: Integers | Flags) -> "Sides":
        return Sides._make(x[sides] for x in self)

    def shared(self, place: Integers) -> "Sides":
        """For new owners, of which each takes the sides of the old owner `place`."""
        first, stop = (np.searchsorted(self.owner, place, side) for side in ("left", "right"))
        owner = np.repeat(np.arange(len(place)), stop - first)
        sides = np.arange(len(owner)) + (stop - np.cumsum(stop - first))[owner]
        return self.at(sides)._replace(owner=owner)


def sides_of(field: RightHandSide, x: Floats, points: Integers, scale: Floats) -> Sides:
    """`x` is NaN where there is no equilibrium."""
    scale = np.where(x == 0, scale, abs(x))
    is_found = all_finite(x)
    kinks = field.kinks(x, points).sum(axis=(1, 2)).astype(np.int64) * is_found
    parts = [_smooth(field, x, points, scale, np.flatnonzero(is_found & (kinks == 0)))]
    entries = field.states * len(field.state_of)
    for count in np.unique(kinks[kinks > 0]).tolist():
        probes = max(FEWEST_PROBES, min(8 * 2**count, MOST_PROBES, ENTRIES_AT_ONCE // entries))
        signs = _signs(probes, count)
        if is_whole := count <= MOST_KINKS and 2**count * entries <= 64 * ENTRIES_AT_ONCE:
            signs = 1.0 - 2 * (np.arange(2**count)[:, None] >> np.arange(count) & 1)
        rows, size = np.flatnonzero(kinks == count), max(1, ENTRIES_AT_ONCE // (probes * entries))
        for first in range(0, len(rows), size):
            own = rows[first : first + size]
            steps = _steps(field, x[own], points[own], scale[own], signs, probes)
            sides = _beside(field, x[own], points[own], steps)
            sides = sides if is_whole else _marked_partial(sides)
            parts.append(sides._replace(owner=own[sides.owner]))
    sides = Sides._make(map(np.concatenate, zip(*parts, strict=True)))
    sides = sides.at(np.argsort(sides.owner, kind="stable"))
    return sides.at(all_finite(sides.jacobian))


def _smooth(
    field: RightHandSide, x: Floats, points: Integers, scale: Floats, rows: Integers
) -> Sides:
    """The doubt is how much the Jacobian changes within the rounding of the root."""
    x, points = x[rows], points[rows]
    values = field(x, points)
    own, jacobian = residual_of(field, values, x, points), values.jacobian
    shift = 2 * SLACK * times(invert(own.jacobian, scale[rows])[0], own.noise)
    doubt = np.fmax(*(abs(field(y, points).jacobian - jacobian) for y in (x - shift, x + shift)))
    never = np.zeros(len(rows), bool)
    return Sides(rows, jacobian, np.where(doubt < np.inf, doubt, 0.0), never, never)


def _signs(count: int, length: int) -> Floats:
    """Random rows, from all positive to all negative."""
    shares = np.linspace(1, 0, count)[:, None]
    return np.where(np.random.default_rng(0).random((count, length)) < shares, 1.0, -1.0)


def _steps(
    field: RightHandSide, x: Floats, points: Integers, scale: Floats, signs: Floats, count: int
) -> Floats:
    """Shaped (point, probe, column): one aimed at each row of `signs`, and `count` at random.

    The random ones reach kinks that have no normal here, such as those behind another kink.
    """
    rng, scale = np.random.default_rng(0), scale[:, field.state_of]
    kinks = field.kinks(x, points, np.eye(scale.shape[1]))
    own = np.argsort(-kinks[..., :1], axis=1, kind="stable")[:, : signs.shape[1]]
    normals = np.nan_to_num(np.take_along_axis(kinks, own, 1)[..., 1:], posinf=0, neginf=0)
    # A state at 0 has no size of its own, so the normals give it one.
    normals /= _largest(normals * scale[:, None], axis=2)
    units = scale / _largest(normals * scale[:, None], axis=1)[:, 0]
    aimed = signs @ np.linalg.pinv(normals * units[:, None]).swapaxes(1, 2)
    aimed += 1e-3 * rng.uniform(-1, 1, aimed.shape[1:])
    shape = (count, scale.shape[1])
    spread = 10 ** -(rng.choice([0.0, 1.0, 4.0, 15.0], (count, 1)) * rng.random(shape))
    random = _signs(*shape) * rng.uniform(0.3, 1, shape) * spread
    steps = np.concatenate([aimed, np.broadcast_to(random, (len(x), *shape))], 1) * units[:, None]
    return np.asarray(steps / abs(steps / scale[:, None]).max(axis=2, keepdims=True))


def _clear_of_kinks(
    field: RightHandSide, rest: Floats, points: Integers, steps: Floats, owner: Integers
) -> tuple[Floats, Floats]:
    """The nearest points along these steps with the fewest kinks, and how many those are."""
    seeds = np.random.default_rng(0).uniform(1, 2, (rest.shape[1], 1))
    probes, left, active = rest.copy(), np.full(len(rest), np.inf), np.arange(len(rest))
    for distance in DISTANCES:
        if distance > CLOSE:  # Only a state at 0, whose unit is unknown, may have to go further.
            active = active[~np.isin(owner[active], owner[left == 0])]
        if not len(active):
            break
        x = rest[active] + np.where(rest[active], min(distance, CLOSE), distance) * steps[active]
        # A kink whose operands stand still, as behind a ReLU that is off, has no sides.
        count = (field.kinks(x, points[active], seeds)[..., 1] != 0).sum(axis=1)
        has_moved = (x != rest[active]).all(axis=1)
        is_better = (count < left[active]) & (has_moved | (distance > CLOSE / 10))
        probes[active[is_better]], left[active[is_better]] = x[is_better], count[is_better]
        active = active[left[active] > 0]
    return probes, left


def _beside(field: RightHandSide, x: Floats, points: Integers, steps: Floats) -> Sides:
    """The distinct Jacobians a little way along these steps."""
    owner = np.repeat(np.arange(len(x)), steps.shape[1])
    rest, points = x[:, field.state_of][owner], points[owner]
    probes, left = _clear_of_kinks(field, rest, points, steps.reshape(rest.shape), owner)
    here, there = field(rest, points), field(probes, points)
    # A probe outside the domain is on no side, and nor is one that is still on a kink.
    is_inside = all_finite(there.rhs, there.jacobian)
    left = np.where(is_inside, left, np.inf).reshape(len(x), -1)
    is_clear = is_inside & (left == left.min(axis=1, keepdims=True)).ravel()

    jacobian, doubt = there.jacobian, np.zeros(there.jacobian.shape)
    smooth_rise = times(abs(jacobian), abs(probes - rest)) + here.noise + there.noise
    has_jump = (abs(there.rhs - here.rhs) > 100 * smooth_rise) & is_clear[:, None]
    if len(rows := np.flatnonzero(has_jump.any(axis=1))):
        normals = field.jacobian_across_jumps(probes[rows], rest[rows], points[rows])
        normals = np.where(has_jump[rows, :, None], normals - jacobian[rows], 0.0)
        gentle = _largest(jacobian[rows], (1, 2))
        jacobian[rows] += normals * (STEEP * gentle / _largest(normals, (1, 2)))
        # An undamped state creeps at 1 / STEEP where a true jump, such as dry friction, holds it.
        is_undamped = (jacobian[rows] == 0) * np.eye(*jacobian.shape[1:])
        doubt[rows] = is_undamped * gentle / STEEP
    is_steep = has_jump.any(axis=1) | ~all_finite(here.jacobian)

    fractions, exponents = np.frexp(jacobian.reshape(len(owner), -1))
    keys = np.c_[owner, np.ldexp(fractions.round(6), exponents)] + 0.0
    distinct = {keys[side].tobytes(): side for side in np.flatnonzero(is_clear).tolist()}
    sides = Sides(owner, jacobian, doubt, is_steep, np.zeros(len(owner), bool))
    return sides.at(np.array(list(distinct.values()), np.int64))


def _largest(x: Floats, axis: int | tuple[int, ...]) -> Floats:
    """Or 1 where all are 0."""
    largest = abs(x).max(axis, keepdims=True)
    return np.where(largest > 0, largest, 1.0)


def _marked_partial(sides: Sides) -> Sides:
    """Unless each state's own damping outweighs all that can drive it.

    That is, unless the matrix of the largest entries is stable, which then holds for every side.
    """
    is_partial, states = np.ones(len(sides.owner), bool), sides.jacobian.shape[1]
    for owner in np.unique(sides.owner):
        own = sides.jacobian[sides.owner == owner]
        if own.shape[2] == states:
            envelope = np.where(np.eye(states, dtype=bool), own, abs(own)).max(axis=0)
            is_partial[sides.owner == owner] = np.linalg.eigvals(envelope).real.max() >= 0
    return sides._replace(is_partial=is_partial)
