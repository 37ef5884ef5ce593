"""What the engine must know of an operation, and what follows from a little of it.

All formulas are plain NumPy. They run on arrays for fuzzy numbers, and on packs in kernels.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

Real = Any  # An array, a number or a pack.
Pair = tuple[Real, Real]


class Cut(NamedTuple):
    """The interval [d - f, d + g]."""

    d: Real
    f: Real
    g: Real

    def widened(self, condition: Real) -> "Cut":
        """Rounded outward where the condition holds."""
        factor = np.where(condition, 1 + 2.0**-49, 1.0)
        return Cut(self.d, self.f * factor, self.g * factor)


class Ball(NamedTuple):
    """The interval [center - radius, center + radius]."""

    center: Real
    radius: Real


class Line(NamedTuple):
    """Over its operands' balls, the result is within `error` of center + Σ slope · offset."""

    center: Real
    slopes: Sequence[Real]
    error: Real


class Operation:
    """Subclasses give four methods. `y` is always the value at the operands' centres.

    - `value(*x)`
    - `slopes(y, *x)`: the partial derivatives.
    - `spreads(y, *cuts)`: (f, g) of the exact range. Zero spreads give exactly zero, small ones
      do not cancel, and leaving the domain gives NaN or inf.
    - `linearise(y, *balls)`: a `Line`.
    """

    arity = 1
    is_multilinear = False
    value: Callable[..., Real]
    slopes: Callable[..., Sequence[Real]]
    spreads: Callable[..., Pair]
    linearise: Callable[..., Line]

    @property
    def name(self) -> str:
        return type(self).__name__.lower()

    def is_fragile(self, *x: Cut) -> Sequence[Real]:
        """For each operand, whether the rounding in its ends, d - f and d + g, could matter.

        It does near a pole, and for any nonlinear function if the centre dwarfs an end.
        """
        return [abs(cut.d) > 2.0**12 for cut in x]

    def enclose(self, y: Real, *x: Cut) -> Pair:
        """`spreads`, rounded outward where rounding inward would break the enclosure."""
        if self.is_multilinear:
            return self.spreads(y, *x)
        return self.spreads(y, *map(Cut.widened, x, self.is_fragile(*x)))

    def is_linear(self, *uncertain: bool) -> bool:
        """Whether `linearise` has no error when only these operands have a radius."""
        return not any(uncertain)


def hull(rises: Sequence[Real]) -> Pair:
    """The spreads that cover these offsets from the centre."""
    return -reduce(np.minimum, rises, 0.0), reduce(np.maximum, rises, 0.0)


def clip(x: Real, low: Real, high: Real) -> Real:
    """Clip, with NaN going to `low`."""
    return np.fmin(np.fmax(x, low), high)


def reaches_zero(x: Real, s: Real) -> Real:
    """Whether x + s is zero but for rounding, which a root must neither refuse nor amplify."""
    return abs(x + s) <= 2.0**-40 * abs(x)


def chord(x: Ball, y: Real, rise: Callable[[Real], Real], touches: Callable[[Real], Any]) -> Line:
    """The line with the chord's slope that is closest to a function over a ball.

    The function is furthest from it at the ends, or where `touches` says that it has that slope.
    """
    down, up = rise(-x.radius), rise(x.radius)
    slope = np.where(x.radius > 0, (up - down) / (2 * x.radius), 0.0)
    offsets = [clip(point - x.center, -x.radius, x.radius) for point in touches(slope)]
    below, above = hull([0.5 * (up + down), *(rise(s) - slope * s for s in offsets)])
    return Line(y + 0.5 * (above - below), (slope,), 0.5 * (above + below))


class Curve(Operation):
    """An increasing function q of one operand, unless a subclass has its own `spreads`.

    - `rise(y, x, s)` is q(x + s) - q(x), in a form that does not cancel.
    - `touches(slope, x)` lists the points where q has that slope, or a kink.
    """

    rise: Callable[..., Real]
    touches: Callable[..., Sequence[Real]]

    def spreads(self, y: Real, x: Cut) -> Pair:
        return -self.rise(y, x.d, -x.f), self.rise(y, x.d, x.g)  # (49)

    def linearise(self, y: Real, x: Ball) -> Line:
        return chord(x, y, lambda s: self.rise(y, x.center, s), lambda k: self.touches(k, x))


class Valley(Curve):
    """A function that falls until zero and rises after it."""

    def spreads(self, y: Real, x: Cut) -> Pair:
        return hull([self.rise(y, x.d, s) for s in (-x.f, x.g, clip(-x.d, -x.f, x.g))])
