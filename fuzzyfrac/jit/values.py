"""The symbolic values of a kernel: integers, truth values, and packs of eight doubles."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import NoReturn, Self, TypeAlias

import numpy as np
from llvmlite import ir

from .emitter import Emitted, KernelError, call, emitter

LANES = 8
INDEX, DOUBLE = ir.IntType(64), ir.DoubleType()
PACK, BITS = ir.VectorType(DOUBLE, LANES), ir.VectorType(INDEX, LANES)

Index: TypeAlias = "Int | int"
Real: TypeAlias = "Pack | float"

# What NumPy's functions do to packs, so that one formula serves arrays and kernels.
PACK_FUNCTIONS: dict[object, Callable[..., Symbolic]] = {}


def splat(scalar: ir.Value) -> ir.Value:
    vector = ir.VectorType(scalar.type, LANES)(ir.Undefined)
    first = emitter.builder.insert_element(vector, scalar, INDEX(0))
    return emitter.builder.shuffle_vector(first, vector, ir.VectorType(ir.IntType(32), LANES)(None))


@lru_cache(maxsize=1024)
def _constant(digits: str) -> ir.Constant:
    """Shared, since each takes long to print. As numbers, 0 and -0 would be one key."""
    return PACK([float.fromhex(digits)] * LANES)


class Symbolic(Emitted):
    def __bool__(self) -> NoReturn:
        raise KernelError("`if`, `and` and `or` cannot see a kernel's value: use `when`, & and |")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Real) -> Symbolic:
        return self.__array_function__(ufunc, (), map(Pack.of, inputs), {})

    def __array_function__(
        self, function: object, types: object, args: Iterable[object], kwargs: dict[str, object]
    ) -> Symbolic:
        if function not in PACK_FUNCTIONS:
            raise KernelError(f"kernels have no {function}")
        return PACK_FUNCTIONS[function](*args, **kwargs)


class _Logical(Symbolic):
    def __and__(self, other: Self) -> Self:
        return type(self)(emitter.builder.and_(self.code, other.code))

    def __or__(self, other: Self) -> Self:
        return type(self)(emitter.builder.or_(self.code, other.code))

    def __invert__(self) -> Self:
        return type(self)(emitter.builder.icmp_unsigned("==", self.code, self.code.type(None)))


class Truth(_Logical):
    """A comparison of integers."""


class Mask(_Logical):
    """A comparison of packs: one truth value for each lane."""

    def any(self) -> Truth:
        return Truth(call(f"vector.reduce.or.v{LANES}i1", ir.IntType(1), self.code))


def _integer(instruction: str, swap: bool = False) -> Callable[[Int, Index], Int]:
    neutral = {"add": 0, "mul": 1}.get(instruction)

    def method(self: Int, other: Index) -> Int:
        a, b = (self.code, Int.of(other).code)[:: -1 if swap else 1]
        for kept, idle in ((a, b), (b, a)):  # Such terms are many, and slow the compiler.
            if isinstance(idle, ir.Constant) and idle.constant == neutral:
                return Int(kept)
        return Int(getattr(emitter.builder, instruction)(a, b))

    return method


def _ordering(symbol: str) -> Callable[[Int, object], Truth]:
    return lambda a, b: Truth(emitter.builder.icmp_signed(symbol, a.code, _as_int(b).code))


def _as_int(value: object) -> Int:
    if isinstance(value, int | np.integer):
        return Int(INDEX(int(value)))
    if not isinstance(value, Int):
        raise KernelError(f"expected an integer; got a {type(value).__name__}")
    return value


class Int(Symbolic):
    """An index. `//` and `%` are for values that are not negative."""

    @staticmethod
    def of(value: Index) -> Int:
        return _as_int(value)

    __add__ = __radd__ = _integer("add")
    __mul__ = __rmul__ = _integer("mul")
    __sub__, __rsub__ = _integer("sub"), _integer("sub", swap=True)
    __floordiv__, __rfloordiv__ = _integer("udiv"), _integer("udiv", swap=True)
    __mod__ = _integer("urem")
    __lt__, __le__, __gt__, __ge__ = map(_ordering, ("<", "<=", ">", ">="))
    __eq__, __ne__ = _ordering("=="), _ordering("!=")  # type: ignore[assignment]

    def as_pack(self) -> Pack:
        return Pack(splat(emitter.builder.sitofp(self.code, DOUBLE)))


def _comparison(symbol: str) -> Callable[[Pack, Real], Mask]:
    def method(self: Pack, other: Real) -> Mask:
        builder = emitter.builder
        compare = builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered
        return Mask(compare(symbol, self.code, Pack.of(other).code))

    return method


class Pack(Symbolic):
    """Eight doubles, its lanes, that move in step.

    `a * b + c` is fused here and nowhere else, so a formula rounds alike in every kernel.
    """

    factors: tuple[Pack, Pack] | None = None

    @staticmethod
    def of(value: Real) -> Pack:
        if isinstance(value, Pack):
            return value
        if isinstance(value, Emitted):
            raise KernelError(f"expected a pack; got a {type(value).__name__}")
        return Pack(_constant(float(value).hex()))

    @staticmethod
    def lane_numbers() -> Pack:
        return Pack.of_lanes(range(LANES))

    @staticmethod
    def of_lanes(numbers: Iterable[float]) -> Pack:
        return Pack(PACK([float(number) for number in numbers]))

    def lane(self, number: Index) -> Pack:
        """That lane's value, in every lane."""
        return Pack(splat(emitter.builder.extract_element(self.code, Int.of(number).code)))

    def after(self, earlier: Pack) -> Pack:
        """Each lane's predecessor, where this pack follows that one."""
        lanes = ir.VectorType(ir.IntType(32), LANES)(list(range(LANES - 1, 2 * LANES - 1)))
        return Pack(emitter.builder.shuffle_vector(earlier.code, self.code, lanes))

    def apply(self, intrinsic: str, *others: Pack) -> Pack:
        return Pack(call(f"{intrinsic}.v{LANES}f64", PACK, self.code, *(x.code for x in others)))

    def fold(self, combine: Callable[[Pack, Pack], Pack] = operator.add) -> Pack:
        """All lanes combined pairwise; every lane holds the result."""
        for distance in (4, 2, 1):
            self = combine(self, self.exchanged(distance))
        return self

    def exchanged(self, distance: int) -> Pack:
        """Each lane changes places with its partner, which is 1, 2 or 4 lanes away."""
        partner = ir.VectorType(ir.IntType(32), LANES)([i ^ distance for i in range(LANES)])
        return Pack(emitter.builder.shuffle_vector(self.code, self.code, partner))

    def as_int(self) -> Int:
        """The first lane, which must hold a whole number."""
        builder = emitter.builder
        return Int(builder.fptosi(builder.extract_element(self.code, INDEX(0)), INDEX))

    def __add__(self, other: Real) -> Pack:
        other = Pack.of(other)
        for term, rest in ((other, self), (self, other)):
            if term.factors and term.exists:
                return term.factors[0].apply("fmuladd", term.factors[1], rest)
        return Pack(emitter.builder.fadd(self.code, other.code))

    def __mul__(self, other: Real) -> Pack:
        other = Pack.of(other)
        result = Pack(emitter.builder.fmul(self.code, other.code))
        result.factors = (self, other)
        return result

    def __neg__(self) -> Pack:
        if self.factors and self.exists:
            return -self.factors[0] * self.factors[1]
        return Pack(emitter.builder.fneg(self.code))

    def __sub__(self, other: Real) -> Pack:
        return self + -Pack.of(other)

    def __rsub__(self, other: Real) -> Pack:
        return Pack.of(other) - self

    def __truediv__(self, other: Real) -> Pack:
        return Pack(emitter.builder.fdiv(self.code, Pack.of(other).code))

    def __rtruediv__(self, other: Real) -> Pack:
        return Pack.of(other) / self

    def __abs__(self) -> Pack:
        return self.apply("fabs")

    __radd__, __rmul__ = __add__, __mul__
    __lt__, __le__, __gt__, __ge__ = map(_comparison, ("<", "<=", ">", ">="))
    __eq__, __ne__ = _comparison("=="), _comparison("!=")  # type: ignore[assignment]


def where(condition: Mask | Truth, chosen: Real, otherwise: Real) -> Pack:
    codes = Pack.of(chosen).code, Pack.of(otherwise).code
    return Pack(emitter.builder.select(condition.code, *codes))


def choose(condition: Truth, chosen: Index, otherwise: Index) -> Int:
    return Int(emitter.builder.select(condition.code, Int.of(chosen).code, Int.of(otherwise).code))


def smaller(first: Index, second: Index) -> Int:
    return choose(Int.of(first) < second, first, second)


PACK_FUNCTIONS.update(
    {
        np.add: Pack.__add__,
        np.subtract: Pack.__sub__,
        np.multiply: Pack.__mul__,
        np.divide: Pack.__truediv__,
        np.negative: Pack.__neg__,
        np.absolute: Pack.__abs__,
        np.square: lambda x: x * x,
        np.sqrt: lambda x: x.apply("sqrt"),
        np.floor: lambda x: x.apply("floor"),
        np.ceil: lambda x: x.apply("ceil"),
        np.copysign: lambda x, sign: x.apply("copysign", sign),
        np.isnan: lambda x: x != x,
        np.where: where,
        # As in NumPy, these keep a NaN; the processor's own instructions would drop it.
        np.maximum: lambda a, b: where(a != a, a, where(a > b, a, b)),
        np.minimum: lambda a, b: where(a != a, a, where(a < b, a, b)),
        np.fmax: lambda a, b: a.apply("maxnum", b),
        np.fmin: lambda a, b: a.apply("minnum", b),
    }
)
