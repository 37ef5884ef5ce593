"""Boundary conditions. A point that has one has no derivative: it equals what they give."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import EllipsisType
from typing import ClassVar, NamedTuple

import numpy as np

from ...checks import Flags, brief, real_number
from ...fuzzy.number import holds_fuzzy
from ...program.traced import Traced
from .axes import Axes, Axis
from .layout import GridLayout, check_arguments
from .stencils import Profile, Stencil, difference, on_grid

WORDS = "periodic", "open"


@dataclass(frozen=True)
class Condition:
    g: float | Callable[..., object]
    rank: ClassVar[int]  # At a corner the higher rank holds, or the mean of two that are equal.

    def __post_init__(self) -> None:
        name = f"the g of ff.{type(self).__name__}"
        if holds_fuzzy(self.g):
            raise TypeError(
                f"{name} cannot be a fuzzy number. Put that in params, and write "
                f'ff.{type(self).__name__}(lambda t, x, u, p: p["g"]).'
            )
        if callable(self.g):
            check_arguments(name, self.g, "t, x, u, p")
        else:
            object.__setattr__(self, "g", real_number(name, self.g))

    def end(self, g: Profile, u: Profile, axis: Axis, place: int, row: int) -> Profile:
        """What one state equals at the first or the last row of an axis."""
        return g


class Value(Condition):
    """A boundary condition of a `FieldSystem`: the state equals `g` there.

    `g` is a number, or a function `(t, x, u, p)` of that side's positions and states.
    """

    rank = 2


class Slope(Condition):
    """A boundary condition of a `FieldSystem`: the state's derivative along the axis equals `g`.

    `g` is as for `Value`. The derivative points the same way at both ends, and not outward.

    >>> cooling = ff.Slope(lambda t, x, u, p: -p["h"] * (u - p["air"]))  # At the upper end.
    """

    rank = 1

    def end(self, g: Profile, u: Profile, axis: Axis, place: int, row: int) -> Profile:
        columns, weights = difference(axis, 1).rows([row])
        inner = Stencil(columns[:, 1:], -weights[:, 1:] / weights[0, 0]).along(place, u)
        shape = inner.shape[:place] + inner.shape[place + 1 :]
        return inner.reshape(shape) + g / float(weights[0, 0])


class Side(NamedTuple):
    """One state's condition at one end of an axis."""

    condition: Condition
    state: int
    place: int  # Of the axis.
    row: int  # 0 or -1.

    @property
    def points(self) -> tuple[int | slice | EllipsisType, ...]:
        """Its index in an array over the grid."""
        return (*[slice(None)] * self.place, self.row, ...)


def read_boundary(boundary: object, states: Sequence[str], axes: Axes) -> tuple[list[Side], Axes]:
    """Also gives the axes, marked if they are periodic."""
    sides, marked, names = [], [], [axis.name for axis in axes]
    for place, axis in enumerate(axes):
        pairs = [_pair(boundary, [(states, state), (names, axis.name)]) for state in states]
        if len(kinds := {x == "periodic" for pair in pairs for x in pair}) > 1:
            raise ValueError(
                f'boundary must be "periodic" at both ends of {axis.name!r} and for every state, '
                "or for none"
            )
        marked.append(axis._replace(is_periodic=kinds.pop()))
        sides += [
            Side(condition, state, place, row)
            for state, pair in enumerate(pairs)
            for row, condition in zip((0, -1), pair, strict=True)
            if isinstance(condition, Condition)
        ]
    return sorted(sides, key=lambda side: side.condition.rank), tuple(marked)


def _pair(boundary: object, choices: list[tuple[Sequence[str], str]]) -> Sequence[object]:
    """`choices` has the keys that a mapping may have, and which of them to follow."""
    if isinstance(boundary, Mapping):
        for choice in choices:
            if set(boundary) == set(choice[0]):
                return _pair(boundary[choice[1]], [x for x in choices if x is not choice])
        wanted = " or ".join(brief(list(keys)) for keys, _ in choices) or "no further mapping"
        raise ValueError(f"boundary has the keys {brief(list(boundary))}, but needs {wanted}")
    pair = boundary if isinstance(boundary, list | tuple) else [boundary] * 2
    is_known = [isinstance(x, Condition) or (isinstance(x, str) and x in WORDS) for x in pair]
    if is_known != [True, True]:
        raise (ValueError if isinstance(boundary, str | list | tuple) else TypeError)(
            'boundary must be ff.Value(g), ff.Slope(g), "periodic" or "open", a pair of them for '
            f"the two ends, or a dict of those by axis or by state; got {brief(boundary)}"
        )
    return pair


def bounded(sides: Sequence[Side], layout: GridLayout) -> Flags:
    """Shaped (state, …): whether a condition holds at each point."""
    flags = np.zeros((len(layout.states), *layout.grid), bool)
    for side in sides:
        flags[side.state][side.points] = True
    return flags


def impose(
    sides: Sequence[Side], layout: GridLayout, rhs: Profile, t: object, u: Profile, p: object
) -> None:
    """Write what each boundary point equals into its entry of `rhs`. Both are shaped like `u`."""
    ranks = np.zeros(u.shape, np.int64)
    for side in sides:
        condition, state, place, row = side
        here = (state, *side.points)
        g = _evaluated(side, layout, t, u[(slice(None), *side.points)], p)
        end = condition.end(g, u[state], layout.axes[place], place, row)
        is_shared, earlier = ranks[here] == condition.rank, rhs[here].copy()
        rhs[here], ranks[here] = end, condition.rank  # type: ignore[assignment]
        if is_shared.any():
            rhs[here][is_shared] = (earlier[is_shared] + rhs[here][is_shared]) / 2


def _evaluated(side: Side, layout: GridLayout, t: object, u: Profile, p: object) -> Profile:
    """`u` has every state on this side. `g` may give a value for each of them, or one for all."""
    g: object = side.condition.g
    if callable(g):
        x = [coordinate[side.points][()] for coordinate in layout.mesh]
        with on_grid(()):
            g = g(t, x[0] if len(x) == 1 else tuple(x), u.copy(), p)
        if g is None:
            raise ValueError(f"the g of ff.{type(side.condition).__name__} returns None")
    values = u.traced(g) if isinstance(u, Traced) else np.asarray(g, float)
    if values.shape == u.shape:
        return values[side.state]
    if values.size > 1 and values.shape != u.shape[1:]:
        raise ValueError(
            f"the g of ff.{type(side.condition).__name__} must give one number, or a value at each "
            f"point of its side, shape {u.shape[1:]} or {u.shape}; got shape {values.shape}"
        )
    return values.reshape(()) if values.size == 1 else values
