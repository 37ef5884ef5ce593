"""exp, log and the other elementary functions on packs, accurate to a few ulp.

Each reduces its argument to a short range and sums a Taylor series there. The rarer
functions come from the C library instead, which is slower to run and far quicker to compile.
"""

import math
from collections.abc import Sequence

import numpy as np
from llvmlite import ir

from .control import Variable, loop, repeat_while, when
from .emitter import call, emitter
from .values import BITS, DOUBLE, INDEX, LANES, PACK, PACK_FUNCTIONS, Mask, Pack, splat, where

# The leading parts end in zero bits, so that their multiples are exact.
LN2 = (0.6931471803691238, 1.9082149292705877e-10)
HALF_PI = (1.5707963267341256, 6.077100506303966e-11, 2.0222662487959506e-21)
# Adding this rounds to an integer, and leaves that integer in the lowest bits.
ROUNDER = 1.5 * 2.0**52


def _series(x: Pack, coefficients: Sequence[float]) -> Pack:
    """A polynomial, lowest power first. Its odd and even halves run side by side."""
    square, halves = x * x, []
    for half in (coefficients[::2], coefficients[1::2]):
        total = Pack.of(half[-1])
        for coefficient in half[-2::-1]:
            total = total * square + coefficient
        halves.append(total)
    return halves[0] + x * halves[1]


def _on_bits(x: Pack, instruction: str, operand: int) -> Pack:
    builder = emitter.builder
    bits = getattr(builder, instruction)(builder.bitcast(x.code, BITS), BITS([operand] * LANES))
    return Pack(builder.bitcast(bits, PACK))


def from_c_library(name: str, *operands: Pack) -> Pack:
    """The function of that name, called on each lane."""
    builder, result = emitter.builder, PACK(ir.Undefined)
    if (function := builder.module.globals.get(name)) is None:
        signature = ir.FunctionType(DOUBLE, [DOUBLE] * len(operands))
        function = ir.Function(builder.module, signature, name)
        function.attributes.add("readnone")  # So a call whose result is unused costs nothing.
        function.attributes.add("nounwind")
    for lane in map(INDEX, range(LANES)):
        scalars = [builder.extract_element(x.code, lane) for x in operands]
        result = builder.insert_element(result, builder.call(function, scalars), lane)
    return Pack(result)


def _reduce_exp(x: Pack, highest: float, shift: int) -> tuple[Pack, Pack]:
    """(2^(n + shift), r) with x = n log 2 + r, for x clipped to the range of normal results."""
    x = where(x < -707.0, -707.0, x)
    x = where(x > highest, highest, x)
    rounded = x * math.log2(math.e) + (ROUNDER + 1023 + shift)
    n = rounded - (ROUNDER + 1023 + shift)
    return _on_bits(rounded, "shl", 52), x - n * LN2[0] - n * LN2[1]


def _split_exp(x: Pack) -> tuple[Pack, Pack]:
    """(h, p) with exp x = 2h(1 + p). Halving keeps h finite up to the largest double."""
    half, r = _reduce_exp(x, 710.0, -1)
    tail = _series(r, [1 / math.factorial(k) for k in range(2, 14)])
    return half, r + (r * r) * tail


def pade_odds(x: Pack) -> tuple[Pack, Pack]:
    """`maths.exp_odds`, from Padé's exp r = (even + odd) / (even - odd), without its division."""
    power, r = _reduce_exp(x, 0.0, 0)
    z, terms = r * r, [math.comb(6, k) / math.perm(12, k) for k in range(7)]
    even = ((terms[6] * z + terms[4]) * z + terms[2]) * z + terms[0]
    odd = r * ((terms[5] * z + terms[3]) * z + terms[1])
    return power * (even + odd), (1 - power) * even - (1 + power) * odd


def _exp(x: Pack) -> Pack:
    half, p = _split_exp(x)
    # Results under 1e-307 become zero: subnormal numbers are slow on many processors.
    return where(x < -707.0, 0.0, 2 * (half * p + half))


def _expm1(x: Pack) -> Pack:
    half, p = _split_exp(x)
    return 2 * (half * p + (half - 0.5))


def _log(x: Pack) -> Pack:
    subnormal = x < 2.0**-1022
    scaled = where(subnormal, x * 2.0**54, x)
    biased = _on_bits(_on_bits(scaled, "lshr", 52), "or_", 0x433 << 52) - 2.0**52
    mantissa = _on_bits(_on_bits(scaled, "and_", 2**52 - 1), "or_", 1023 << 52)
    large = mantissa > math.sqrt(2)
    n = biased - where(subnormal, 1023 + 54, 1023) + where(large, 1, 0)
    f = where(large, 0.5 * mantissa, mantissa) - 1
    s = f / (2 + f)  # log(1 + f) = 2 artanh s, and 2s = f - fs.
    tail = s * s * _series(s * s, [2 / k for k in range(3, 23, 2)])
    finite = n * LN2[0] + (f - s * (f - tail) + n * LN2[1])
    special = where(x == 0, -np.inf, where(x < 0, np.nan, x))
    return where((x > 0) & (x < np.inf), finite, special)


def _log1p(x: Pack) -> Pack:
    u = 1 + x
    return _log(u) + where((u > 0) & (u < np.inf), (x - (u - 1)) / u, 0)


def _tanh(x: Pack) -> Pack:
    m = _expm1(-2 * abs(x))
    return (m / (2 + m)).apply("copysign", x)


def _arctan2(y: Pack, x: Pack) -> Pack:
    """For (y, x) other than (0, 0) and (±inf, ±inf)."""
    a, b = abs(y), abs(x)
    steep, shallow = a > b * math.tan(3 * math.pi / 8), a < b * math.tan(math.pi / 8)
    t = where(steep, -b, where(shallow, a, a - b)) / where(steep, a, where(shallow, b, a + b))
    tail = t * t * _series(t * t, [(-1) ** k / (2 * k + 1) for k in range(1, 21)])
    angle = where(steep, math.pi / 2, where(shallow, 0, math.pi / 4)) + (t + t * tail)
    return where(x < 0, math.pi - angle, angle).apply("copysign", y)


def _sine(x: Pack, quarter_turns: int) -> Pack:
    """sin(x + quarter_turns · π/2)."""
    n = (x * (2 / math.pi) + ROUNDER) - ROUNDER
    r = x - n * HALF_PI[0] - n * HALF_PI[1] - n * HALF_PI[2]
    z = r * r
    terms = [(-1) ** (k // 2) / math.factorial(k) for k in range(18)]
    sine, cosine = r + (r * z) * _series(z, terms[3::2]), _series(z, terms[::2])
    turn = 0.25 * (n + quarter_turns)
    turn = turn - turn.apply("floor")
    value = where((turn == 0) | (turn == 0.5), sine, cosine)
    result = Variable(where(turn < 0.5, value, -value))
    far = abs(x) > 1e6  # There the multiples of HALF_PI are no longer exact.
    with when(far.any()):
        for lane in loop(LANES):
            scalar = emitter.builder.extract_element(x.code, lane.code)
            exact = Pack(splat(call(("sin.f64", "cos.f64")[quarter_turns], DOUBLE, scalar)))
            result.value = where(far & (Pack.lane_numbers() == lane.as_pack()), exact, result.value)
    return result.value


def _power(base: Pack, exponent: Pack) -> Pack:
    size = where(exponent == 0, 1, _exp(exponent * _log(abs(base))))
    size = where(exponent == 1, abs(base), size)  # Exactly, so that order 1 is the plain loop.
    whole, half = exponent == exponent.apply("floor"), 0.5 * exponent
    sign = where(whole, where(half == half.apply("floor"), 1, -1), np.nan)
    return where(base < 0, sign * size, size)


def _exact_power(base: Pack, exponent: Pack) -> Pack:
    """`_power`, except that round operands give the round result: 2³ is 8, and not a hair less."""

    def is_round(x: Pack) -> Mask:
        return _on_bits(x, "and_", -(2**26)) == x  # At most 27 bits, so that a square fits.

    result = Variable(rough := _power(base, exponent))
    with when(is_round(base).any()):
        # States often rest at 0 or 1, where the quick way is exact.
        is_doubtful = is_round(base) & is_round(exponent) & (rough != base) & (rough != 1)
        with when(is_doubtful.any()):
            result.value = where(is_doubtful, base.apply("pow", exponent), rough)
    return result.value


def _hypot(a: Pack, b: Pack) -> Pack:
    size = abs(a) + abs(b)
    scale = where(size > 1e150, 2.0**-600, where(size < 1e-150, 2.0**600, 1.0))
    a, b = a * scale, b * scale
    return (a * a + b * b).apply("sqrt") / scale


def _sinh(x: Pack) -> Pack:
    m = _expm1(abs(x))
    return (0.5 * m * (1 + 1 / (1 + m))).apply("copysign", x)


def _cosh(x: Pack) -> Pack:
    large = _exp(abs(x))
    return 0.5 * (large + 1 / large)


def _less_multiple(a: Pack, n: Pack, b: Pack) -> Pack:
    """a - nb, rounded once. With n = 0, b may be infinite."""
    return where(n == 0, a, (-n).apply("fma", b, a))


def _are_opposed(a: Pack, b: Pack) -> Mask:
    return a * Pack.of(1).apply("copysign", b) < 0


def _floor_divide(a: Pack, b: Pack) -> Pack:
    """Of the exact quotient: 1 // 0.1 is 9, though 1 / 0.1 rounds to 10."""
    n = (a / b).apply("floor")
    return where(_are_opposed(_less_multiple(a, n, b), b), n - 1, n)


def _remainder(a: Pack, b: Pack) -> Pack:
    """With the sign of b, and as exact as NumPy's. Only a quotient past 2^53 needs more passes."""

    def reduced(x: Pack) -> Pack:
        return _less_multiple(x, (x / b).apply("floor"), b)

    rest = Variable(reduced(a))
    with repeat_while(lambda: (abs(rest.value) > abs(b)).any()):
        rest.value = where(abs(rest.value) > abs(b), reduced(rest.value), rest.value)
    return where(_are_opposed(rest.value, b), rest.value + b, rest.value)


PACK_FUNCTIONS.update(
    {
        np.exp: _exp,
        np.expm1: _expm1,
        np.log: _log,
        np.log1p: _log1p,
        np.tanh: _tanh,
        np.arctan: lambda x: _arctan2(x, Pack.of(1)),
        np.arctan2: _arctan2,
        np.sin: lambda x: _sine(x, 0),
        np.cos: lambda x: _sine(x, 1),
        np.tan: lambda x: _sine(x, 0) / _sine(x, 1),
        np.sinh: _sinh,
        np.cosh: _cosh,
        np.power: _power,
        np.float_power: _exact_power,
        np.remainder: _remainder,
        np.floor_divide: _floor_divide,
        np.hypot: _hypot,
    }
)
