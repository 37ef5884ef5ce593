"""Functions of one operand."""

import math

import numpy as np

from .rules import Ball, Curve, Cut, Line, Pair, Real, Valley, hull, reaches_zero


def _both_signs(x: Real) -> Pair:
    return -x, x


class Tanh(Curve):
    value = np.tanh

    def slopes(self, y: Real, x: Real) -> tuple[Real]:
        return (1 - y * y,)

    def _climb(self, x: Real, s: Real) -> Real:
        """tanh(x + s) - tanh x for s ≥ 0, from positive terms alone."""
        # Below -300 tanh is flat to 1e-260. Starting there keeps 1 + tanh x from underflowing.
        start = np.maximum(x, -300.0)
        exponent = -2 * (s - (start - x))
        exponent = np.where(exponent > 0, 0.0, exponent)
        small = np.exp(-2 * abs(start))
        large = 2 / (1 + small)
        above_floor = np.where(x < 0, small * large, large)  # 1 + tanh x
        below_ceiling = np.where(x < 0, large, small * large)  # 1 - tanh x
        gain = above_floor * abs(np.expm1(exponent))
        return below_ceiling * (gain / (2 * np.exp(exponent) + gain))

    def spreads(self, y: Real, x: Cut) -> Pair:
        return self._climb(-x.d, x.f), self._climb(x.d, x.g)

    def rise(self, y: Real, x: Real, s: Real) -> Real:
        return np.copysign(self._climb(np.where(s < 0, -x, x), abs(s)), s)

    def touches(self, slope: Real, x: Ball) -> Pair:
        return _both_signs(np.log((1 + np.sqrt(abs(1 - slope))) / np.sqrt(slope)))


class Sigmoid(Tanh):
    """(1 + tanh(x/2)) / 2."""

    def value(self, x: Real) -> Real:  # type: ignore[override]
        small = np.exp(-abs(x))
        return np.where(x < 0, small, 1.0) / (1 + small)

    def slopes(self, y: Real, x: Real) -> tuple[Real]:
        return (y * (1 - y),)

    def _climb(self, x: Real, s: Real) -> Real:
        return 0.5 * super()._climb(0.5 * x, 0.5 * s)

    def touches(self, slope: Real, x: Ball) -> Pair:
        return _both_signs(2 * super().touches(4 * slope, x)[1])


class Softplus(Curve):
    def value(self, x: Real) -> Real:
        return np.maximum(x, 0.0) + np.log1p(np.exp(-abs(x)))

    def slopes(self, y: Real, x: Real) -> tuple[Real]:
        return (Sigmoid().value(x),)

    def rise(self, y: Real, x: Real, s: Real) -> Real:
        top, length = x + np.maximum(s, 0.0), abs(s)
        straight = np.maximum(np.minimum(top, length) - 40, 0.0)  # Above 40 the slope is 1.
        rest = straight - length
        ratio = -np.expm1(rest) / (np.exp(straight - top) + np.exp(rest))
        return np.copysign(straight + np.log1p(ratio), s)

    def touches(self, slope: Real, x: Ball) -> tuple[Real]:
        return (np.log(slope / abs(1 - slope)),)


class Arctan(Curve):
    value = np.arctan

    def slopes(self, y: Real, x: Real) -> tuple[Real]:
        return (1 / (1 + x * x),)

    def rise(self, y: Real, x: Real, s: Real) -> Real:
        return np.arctan2(s, 1 + x * (x + s))

    def touches(self, slope: Real, x: Ball) -> Pair:
        return _both_signs(np.sqrt(abs(1 / slope - 1)))


class Exp(Curve):
    value = np.exp

    def slopes(self, y: Real, x: Real) -> tuple[Real]:
        return (np.exp(x),)

    def rise(self, y: Real, x: Real, s: Real) -> Real:
        # From the higher end: y · expm1(s) would be 0 · inf on a wide cut far to the left.
        return np.copysign(np.exp(x + np.maximum(s, 0.0)) * np.expm1(-abs(s)), s)

    def touches(self, slope: Real, x: Ball) -> tuple[Real]:
        return (np.log(slope),)


class Expm1(Exp):
    value = np.expm1  # type: ignore[assignment]


class Log(Curve):
    value = np.log
    pole = 0.0

    def slopes(self, y: Real, x: Real) -> tuple[Real]:
        return (1 / (x - self.pole),)

    def rise(self, y: Real, x: Real, s: Real) -> Real:
        return np.log1p(s / (x - self.pole))

    def is_fragile(self, *x: Cut) -> tuple[Real]:
        return (x[0].d > self.pole,)

    def touches(self, slope: Real, x: Ball) -> tuple[Real]:
        return (1 / slope + self.pole,)


class Log1p(Log):
    value = np.log1p  # type: ignore[assignment]
    pole = -1.0


class Sqrt(Curve):
    value = np.sqrt

    def slopes(self, y: Real, x: Real) -> tuple[Real]:
        return (0.5 / y,)

    def rise(self, y: Real, x: Real, s: Real) -> Real:
        return np.where(reaches_zero(x, s), -y, s / (np.sqrt(x + s) + y))

    def touches(self, slope: Real, x: Ball) -> tuple[Real]:
        return (0.25 / (slope * slope),)


class Square(Valley):
    value = np.square

    def slopes(self, y: Real, x: Real) -> tuple[Real]:
        return (2 * x,)

    def rise(self, y: Real, x: Real, s: Real) -> Real:
        return s * (2 * x + s)

    def touches(self, slope: Real, x: Ball) -> tuple[Real]:
        return (0.5 * slope,)


class Cube(Curve):
    def value(self, x: Real) -> Real:
        return x * x * x

    def slopes(self, y: Real, x: Real) -> tuple[Real]:
        return (3 * x * x,)

    def rise(self, y: Real, x: Real, s: Real) -> Real:
        return s * (3 * x * (x + s) + s * s)

    def touches(self, slope: Real, x: Ball) -> Pair:
        return _both_signs(np.sqrt(slope / 3))


class Absolute(Valley):
    value = np.absolute

    def slopes(self, y: Real, x: Real) -> tuple[Real]:
        return (np.where(x == 0, 0.0, np.copysign(1.0, x)),)

    def rise(self, y: Real, x: Real, s: Real) -> Real:
        outward = np.where(x < 0, -s, s)
        return np.maximum(outward, -outward - 2 * y)

    def touches(self, slope: Real, x: Ball) -> tuple[Real]:
        return (0.0,)


class Sin(Curve):
    value = np.sin
    crest = math.pi / 2

    def slopes(self, y: Real, x: Real) -> tuple[Real]:
        return (np.cos(x),)

    def rise(self, y: Real, x: Real, s: Real) -> Real:
        return 2 * self.slopes(None, x + 0.5 * s)[0] * np.sin(0.5 * s)

    def _next(self, start: Real, phase: Real) -> Real:
        """The first point from `start` on that is whole turns away from `phase`."""
        return phase + math.tau * np.ceil((start - phase) / math.tau)

    def spreads(self, y: Real, x: Cut) -> Pair:
        rises = [self.rise(y, x.d, -x.f), self.rise(y, x.d, x.g)]
        for phase, extreme in ((self.crest, 1), (self.crest + math.pi, -1)):
            inside = self._next(x.d - x.f, phase) - x.d <= x.g
            rises.append(np.where(inside & (x.f + x.g > 0), extreme - y, 0.0))
        return hull(rises)

    def linearise(self, y: Real, x: Ball) -> Line:
        center, (slope,), error = super().linearise(y, x)
        is_turn = (x.radius > math.pi) & (x.radius < np.inf)  # Then no line beats 0 ± 1.
        return Line(
            np.where(is_turn, 0.0, center),
            (np.where(is_turn, 0.0, slope),),
            np.where(is_turn, 1.0, error),
        )

    def touches(self, slope: Real, x: Ball) -> list[Real]:
        angle = np.arctan2(slope, np.sqrt(abs(1 - slope * slope)))
        phases = (self.crest - angle, self.crest + math.pi + angle)
        return [self._next(x.center - x.radius, phase) for phase in phases]


class Cos(Sin):
    value = np.cos  # type: ignore[assignment]
    crest = 0.0

    def slopes(self, y: Real, x: Real) -> tuple[Real]:
        return (-np.sin(x),)
