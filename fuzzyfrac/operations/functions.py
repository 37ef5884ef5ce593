"""Functions of one operand."""

import math

import numpy as np

from ..jit import Mask, Pack, Real
from ..jit.maths import (
    arctan,
    arctan2,
    ceil,
    copysign,
    cos,
    cosh,
    exp,
    exp_odds,
    expm1,
    log,
    log1p,
    maximum,
    minimum,
    sin,
    sinh,
    sqrt,
    tan,
    tanh,
    where,
)
from .rules import Ball, Curve, Cut, Group, Line, Pair, Valley, both_signs, hull, reaches_zero


class Tanh(Curve, group=Group.COMMON):
    value = staticmethod(tanh)
    has_edge = True

    def slopes(self, y: Pack, x: Pack) -> tuple[Pack]:
        return (1 - y * y,)

    def _climb(self, x: Pack, s: Pack) -> Pack:
        """tanh(x + s) - tanh x for s ≥ 0, from positive terms alone."""
        # Below -300 tanh is flat to 1e-260. Starting there keeps 1 + tanh x from underflowing.
        start = maximum(x, -300.0)
        kept, lost = exp_odds(-2 * s + 2 * (start - x))
        small = exp(-2 * abs(x))  # The same at -x, so a cut's two sides share it.
        large = 2 / (1 + small)
        above_floor = where(x < 0, maximum(small, np.exp(-600)) * large, large)  # 1 + tanh x
        below_ceiling = where(x < 0, large, small * large)  # 1 - tanh x
        gain = above_floor * lost
        return below_ceiling * (gain / (gain + 2 * kept))

    def spreads(self, y: Pack, x: Cut) -> Pair:
        return self._climb(-x.d, x.f), self._climb(x.d, x.g)

    def rise(self, y: Pack, x: Pack, s: Pack) -> Pack:
        return copysign(self._climb(where(s < 0, -x, x), abs(s)), s)

    def touches(self, slope: Pack, x: Ball) -> Pair:
        return both_signs(log((1 + sqrt(abs(1 - slope))) / sqrt(slope)))


class Sigmoid(Tanh, group=Group.COMMON):
    """(1 + tanh(x/2)) / 2."""

    def value(self, x: Pack) -> Pack:  # type: ignore[override]
        small = exp(-abs(x))
        return where(x < 0, small, 1.0) / (1 + small)

    def slopes(self, y: Pack, x: Pack) -> tuple[Pack]:
        return (y * (1 - y),)

    def _climb(self, x: Pack, s: Pack) -> Pack:
        return 0.5 * super()._climb(0.5 * x, 0.5 * s)

    def touches(self, slope: Pack, x: Ball) -> Pair:
        return both_signs(2 * super().touches(4 * slope, x)[1])


class Softplus(Curve, group=Group.COMMON):
    has_edge = True

    def value(self, x: Pack) -> Pack:
        return maximum(x, 0.0) + log1p(exp(-abs(x)))

    def slopes(self, y: Pack, x: Pack) -> tuple[Pack]:
        return (Sigmoid().value(x),)

    def rise(self, y: Pack, x: Pack, s: Pack) -> Pack:
        top, length = x + maximum(s, 0.0), abs(s)
        straight = maximum(minimum(top, length) - 40, 0.0)  # Above 40 the slope is 1.
        rest = straight - length
        ratio = -expm1(rest) / (exp(straight - top) + exp(rest))
        return copysign(straight + log1p(ratio), s)

    def touches(self, slope: Pack, x: Ball) -> tuple[Pack]:
        return (log(slope / abs(1 - slope)),)


class Arctan(Curve, group=Group.COMMON):
    value = staticmethod(arctan)
    has_edge = True

    def slopes(self, y: Pack, x: Pack) -> tuple[Pack]:
        return (1 / (1 + x * x),)

    def rise(self, y: Pack, x: Pack, s: Pack) -> Pack:
        return arctan2(s, 1 + x * (x + s))

    def touches(self, slope: Pack, x: Ball) -> Pair:
        return both_signs(sqrt(abs(1 / slope - 1)))


class Exp(Curve, group=Group.COMMON):
    value = staticmethod(exp)

    def slopes(self, y: Pack, x: Pack) -> tuple[Pack]:
        return (exp(x),)

    def rise(self, y: Pack, x: Pack, s: Pack) -> Pack:
        # From the higher end: y · expm1(s) would be 0 · inf on a wide cut far to the left.
        return copysign(exp(x + maximum(s, 0.0)) * expm1(-abs(s)), s)

    def touches(self, slope: Pack, x: Ball) -> tuple[Pack]:
        return (log(slope),)


class Expm1(Exp, group=Group.COMMON):
    value = staticmethod(expm1)


class Log(Curve, group=Group.COMMON):
    value = staticmethod(log)
    pole = 0.0

    def slopes(self, y: Pack, x: Pack) -> tuple[Pack]:
        return (1 / (x - self.pole),)

    def rise(self, y: Pack, x: Pack, s: Pack) -> Pack:
        return log1p(s / (x - self.pole))

    def is_fragile(self, *x: Cut) -> tuple[Mask]:
        return (x[0].d > self.pole,)

    def touches(self, slope: Pack, x: Ball) -> tuple[Pack]:
        return (1 / slope + self.pole,)


class Log1p(Log, group=Group.COMMON):
    value = staticmethod(log1p)
    pole = -1.0


class Sqrt(Curve, group=Group.COMMON):
    value = staticmethod(sqrt)

    def slopes(self, y: Pack, x: Pack) -> tuple[Pack]:
        return (0.5 / y,)

    def rise(self, y: Pack, x: Pack, s: Pack) -> Pack:
        return where(reaches_zero(x, s), -y, s / (sqrt(x + s) + y))

    def touches(self, slope: Pack, x: Ball) -> tuple[Pack]:
        return (0.25 / (slope * slope),)


class Square(Valley, group=Group.COMMON):
    value = staticmethod(np.square)

    def slopes(self, y: Pack, x: Pack) -> tuple[Pack]:
        return (2 * x,)

    def rise(self, y: Pack, x: Pack, s: Pack) -> Pack:
        return s * (2 * x + s)

    def touches(self, slope: Pack, x: Ball) -> tuple[Pack]:
        return (0.5 * slope,)


class Cube(Curve, group=Group.COMMON):
    def value(self, x: Pack) -> Pack:
        return x * x * x

    def slopes(self, y: Pack, x: Pack) -> tuple[Pack]:
        return (3 * x * x,)

    def rise(self, y: Pack, x: Pack, s: Pack) -> Pack:
        return s * (3 * x * (x + s) + s * s)

    def touches(self, slope: Pack, x: Ball) -> Pair:
        return both_signs(sqrt(slope / 3))


class Absolute(Valley, group=Group.COMMON):
    value = staticmethod(abs)
    has_kink = has_edge = True

    def slopes(self, y: Pack, x: Pack) -> tuple[Pack]:
        return (where(x == 0, 0.0, copysign(1.0, x)),)

    def rise(self, y: Pack, x: Pack, s: Pack) -> Pack:
        outward = where(x < 0, -s, s)
        return maximum(outward, -outward - 2 * y)

    def touches(self, slope: Pack, x: Ball) -> tuple[float]:
        return (0.0,)


class Sin(Curve, group=Group.COMMON):
    value = staticmethod(sin)
    crest = math.pi / 2

    def slopes(self, y: Pack, x: Pack) -> tuple[Pack]:
        return (cos(x),)

    def rise(self, y: Pack, x: Pack, s: Pack) -> Pack:
        return 2 * self.slopes(y, x + 0.5 * s)[0] * sin(0.5 * s)

    def _next(self, start: Pack, phase: Real) -> Pack:
        """The first point from `start` on that is whole turns away from `phase`."""
        return phase + math.tau * ceil((start - phase) / math.tau)

    def spreads(self, y: Pack, x: Cut) -> Pair:
        rises = [self.rise(y, x.d, -x.f), self.rise(y, x.d, x.g)]
        for phase, extreme in ((self.crest, 1), (self.crest + math.pi, -1)):
            inside = self._next(x.d - x.f, phase) - x.d <= x.g
            rises.append(where(inside & (x.f + x.g > 0), extreme - y, 0.0))
        return hull(rises)

    def linearise(self, y: Pack, x: Ball) -> Line:
        center, (slope,), error = super().linearise(y, x)
        is_turn = (x.radius > math.pi) & (x.radius < np.inf)  # Then no line beats 0 ± 1.
        return Line(
            where(is_turn, 0.0, center),
            (where(is_turn, 0.0, slope),),
            where(is_turn, 1.0, error),
        )

    def touches(self, slope: Pack, x: Ball) -> list[Pack]:
        angle = arctan2(slope, sqrt(abs(1 - slope * slope)))
        phases = (self.crest - angle, self.crest + math.pi + angle)
        return [self._next(x.center - x.radius, phase) for phase in phases]


class Cos(Sin, group=Group.COMMON):
    value = staticmethod(cos)
    crest = 0.0

    def slopes(self, y: Pack, x: Pack) -> tuple[Pack]:
        return (-sin(x),)


class Tan(Curve, group=Group.RARE):
    value = staticmethod(tan)

    def slopes(self, y: Pack, x: Pack) -> tuple[Pack]:
        return (1 + y * y,)

    def rise(self, y: Pack, x: Pack, s: Pack) -> Pack:
        cosines = cos(x) * cos(x + s)
        return where((cosines > 0) & (abs(s) < math.pi), sin(s) / cosines, np.nan)  # Or a pole.

    def is_fragile(self, *x: Cut) -> tuple[Mask]:
        return (x[0].d != 0,)

    def touches(self, slope: Pack, x: Ball) -> list[Pack]:
        zero = math.pi * ceil(x.center / math.pi - 0.5)
        return [zero + angle for angle in both_signs(arctan(sqrt(abs(slope - 1))))]


class Sinh(Curve, group=Group.RARE):
    value = staticmethod(sinh)

    def slopes(self, y: Pack, x: Pack) -> tuple[Pack]:
        return (cosh(x),)

    def rise(self, y: Pack, x: Pack, s: Pack) -> Pack:
        return 2 * cosh(x + 0.5 * s) * sinh(0.5 * s)

    def touches(self, slope: Pack, x: Ball) -> Pair:
        return both_signs(log(slope + sqrt(abs(slope - 1)) * sqrt(slope + 1)))


class Cosh(Valley, group=Group.RARE):
    value = staticmethod(cosh)
    has_edge = True

    def slopes(self, y: Pack, x: Pack) -> tuple[Pack]:
        return (sinh(x),)

    def rise(self, y: Pack, x: Pack, s: Pack) -> Pack:
        return 2 * sinh(x + 0.5 * s) * sinh(0.5 * s)

    def touches(self, slope: Pack, x: Ball) -> tuple[Pack]:
        size = abs(slope)
        return (copysign(log(size + where(size > 1e8, size, sqrt(1 + size * size))), slope),)
