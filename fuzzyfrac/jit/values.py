"""The symbolic values of a kernel: integers, truth values, and packs of eight doubles."""

from __future__ import annotations

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils

LANES = 8
INDEX, DOUBLE = ir.IntType(64), ir.DoubleType()
PACK, BITS = ir.VectorType(DOUBLE, LANES), ir.VectorType(INDEX, LANES)

# The function being compiled. One is enough: Numba compiles under a global lock.
target = SimpleNamespace(builder=None, context=None, out_of_bounds=None)

# What NumPy's functions do to packs, so that one formula serves arrays and kernels.
PACK_FUNCTIONS: dict[Any, Callable[..., Any]] = {}


def call(intrinsic: str, result: Any, *arguments: Any) -> Any:
    """Call an LLVM intrinsic."""
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(target.builder.module, signature, f"llvm.{intrinsic}")
    return target.builder.call(function, arguments)


def splat(scalar: Any) -> Any:
    vector = ir.VectorType(scalar.type, LANES)(ir.Undefined)
    first = target.builder.insert_element(vector, scalar, INDEX(0))
    return target.builder.shuffle_vector(first, vector, ir.VectorType(ir.IntType(32), LANES)(None))


class Value:
    """One LLVM value. Python's `if` cannot branch on it: use `when` or `np.where`."""

    def __init__(self, code: Any) -> None:
        self.code = code

    def __bool__(self) -> bool:
        raise TypeError("a kernel's value is not known at compile time")

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any) -> Any:
        return PACK_FUNCTIONS[ufunc](*map(Pack.of, inputs))

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return PACK_FUNCTIONS[function](*args, **kwargs)


class Truth(Value):
    """The result of a comparison: one bit for integers, one per lane for packs."""

    def __and__(self, other: Truth) -> Truth:
        return Truth(target.builder.and_(self.code, other.code))

    def __or__(self, other: Truth) -> Truth:
        return Truth(target.builder.or_(self.code, other.code))

    def __invert__(self) -> Truth:
        return Truth(target.builder.icmp_unsigned("==", self.code, self.code.type(None)))

    def any(self) -> Truth:
        return Truth(call(f"vector.reduce.or.v{LANES}i1", ir.IntType(1), self.code))


def _integer(instruction: str, *leading: str, swap: bool = False) -> Callable[[Any, Any], Any]:
    def method(self: Int, other: Int | int) -> Any:
        operands = (self.code, Int.of(other).code)
        code = getattr(target.builder, instruction)(*leading, *operands[:: -1 if swap else 1])
        return Int(code) if code.type == INDEX else Truth(code)

    return method


class Int(Value):
    """An index. `//` and `%` are for values that are not negative."""

    @staticmethod
    def of(value: Int | int) -> Int:
        return value if isinstance(value, Int) else Int(INDEX(value))

    __add__ = __radd__ = _integer("add")
    __mul__ = __rmul__ = _integer("mul")
    __sub__, __rsub__ = _integer("sub"), _integer("sub", swap=True)
    __floordiv__, __rfloordiv__ = _integer("udiv"), _integer("udiv", swap=True)
    __mod__ = _integer("urem")
    __lt__, __le__ = _integer("icmp_signed", "<"), _integer("icmp_signed", "<=")
    __gt__, __ge__ = _integer("icmp_signed", ">"), _integer("icmp_signed", ">=")
    __eq__, __ne__ = _integer("icmp_signed", "=="), _integer("icmp_signed", "!=")


def _comparison(operator: str) -> Callable[[Any, Any], Any]:
    def method(self: Pack, other: Any) -> Truth:
        builder = target.builder
        compare = builder.fcmp_unordered if operator == "!=" else builder.fcmp_ordered
        return Truth(compare(operator, self.code, Pack.of(other).code))

    return method


class Pack(Value):
    """Eight doubles that move in step.

    `a * b + c` is fused here and nowhere else, so a formula rounds alike in every kernel.
    """

    factors: tuple[Pack, Pack] | None = None

    @staticmethod
    def of(value: Any) -> Pack:
        if isinstance(value, Pack):
            return value
        if isinstance(value, Int):
            return Pack(splat(target.builder.sitofp(value.code, DOUBLE)))
        return Pack(PACK([float(value)] * LANES))

    @staticmethod
    def lane_numbers() -> Pack:
        return Pack(PACK([float(lane) for lane in range(LANES)]))

    def apply(self, intrinsic: str, *others: Pack) -> Pack:
        return Pack(call(f"{intrinsic}.v{LANES}f64", PACK, self.code, *(x.code for x in others)))

    def lane(self, index: Int | int) -> Pack:
        """One lane's value, in every lane."""
        return Pack(splat(target.builder.extract_element(self.code, Int.of(index).code)))

    def fold(self, combine: Callable[[Pack, Pack], Pack]) -> Pack:
        """All lanes combined pairwise; every lane holds the result."""
        for distance in (4, 2, 1):
            partner = ir.VectorType(ir.IntType(32), LANES)([i ^ distance for i in range(LANES)])
            self = combine(self, Pack(target.builder.shuffle_vector(self.code, self.code, partner)))
        return self

    def __add__(self, other: Any) -> Pack:
        other = Pack.of(other)
        for term, rest in ((other, self), (self, other)):
            if term.factors:
                return term.factors[0].apply("fmuladd", term.factors[1], rest)
        return Pack(target.builder.fadd(self.code, other.code))

    def __mul__(self, other: Any) -> Pack:
        other = Pack.of(other)
        result = Pack(target.builder.fmul(self.code, other.code))
        result.factors = (self, other)
        return result

    def __neg__(self) -> Pack:
        if self.factors:
            return -self.factors[0] * self.factors[1]
        return Pack(target.builder.fneg(self.code))

    def __sub__(self, other: Any) -> Pack:
        return self + -Pack.of(other)

    def __rsub__(self, other: Any) -> Pack:
        return Pack.of(other) - self

    def __truediv__(self, other: Any) -> Pack:
        return Pack(target.builder.fdiv(self.code, Pack.of(other).code))

    def __rtruediv__(self, other: Any) -> Pack:
        return Pack.of(other) / self

    def __abs__(self) -> Pack:
        return self.apply("fabs")

    __radd__, __rmul__ = __add__, __mul__
    __lt__, __le__, __gt__, __ge__ = map(_comparison, ("<", "<=", ">", ">="))
    __eq__, __ne__ = _comparison("=="), _comparison("!=")


def where(condition: Truth, chosen: Any, otherwise: Any) -> Pack:
    codes = Pack.of(chosen).code, Pack.of(otherwise).code
    return Pack(target.builder.select(condition.code, *codes))


def choose(condition: Truth, chosen: Int | int, otherwise: Int | int) -> Int:
    return Int(target.builder.select(condition.code, Int.of(chosen).code, Int.of(otherwise).code))


def smaller(first: Int | int, second: Int | int) -> Int:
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
