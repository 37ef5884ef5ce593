"""Arrays inside a kernel: the caller's, and those carved from scratch space."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import ClassVar, Generic, Self, TypeVar

from llvmlite import ir

from .control import V, loop, when
from .emitter import Emitted, KernelError, allocate, call, emitter
from .values import DOUBLE, INDEX, LANES, PACK, Index, Int, Pack, Real, smaller, splat

Place = Int | int | tuple[Index, ...]


class Array:
    """A C-ordered array. Brackets take an index for every axis; `at` gives a view."""

    element: ClassVar[ir.Type]

    def __init__(self, data: ir.Value, shape: Sequence[Index], is_constant: bool = False) -> None:
        self._data = Emitted(emitter.builder.bitcast(data, self.element.as_pointer()))
        self.shape, self.is_constant = tuple(map(Int.of, shape)), is_constant

    @property
    def size(self) -> Int:
        return math.prod(self.shape, start=Int.of(1))

    def at(self, *indices: Index) -> Self:
        if len(indices) > len(self.shape):
            raise KernelError(f"{len(indices)} indices are too many for {len(self.shape)} axes")
        offset, rest = Int.of(0), self.shape[len(indices) :]
        for axis, (position, size) in enumerate(zip(indices, self.shape, strict=False)):
            check_bounds(Int.of(position), size)
            offset = offset * size + position if axis else Int.of(position)
        first = emitter.builder.gep(self._data.code, [math.prod(rest, start=offset).code])
        return type(self)(first, rest, self.is_constant)

    def part(self, first: Index, *shape: Index) -> Self:
        """A view with a shape of its own, from the element at this flat position on."""
        start = emitter.builder.gep(self._data.code, [Int.of(first).code])
        view = type(self)(start, shape, self.is_constant)
        if emitter.fail_out_of_bounds:
            check_bounds(first + view.size, self.size + 1)
        return view

    def _address(self, place: Place) -> ir.Value:
        view = self.at(*place) if isinstance(place, tuple) else self.at(place)
        if view.shape:
            raise KernelError(f"an element needs {len(self.shape)} indices: use `at` for a view")
        return view._data.code

    def _load(self, place: Place) -> ir.Value:
        load = emitter.builder.load(self._address(place), align=8)
        if self.is_constant:  # Then LLVM can move the load out of a loop that stores elsewhere.
            load.set_metadata("invariant.load", emitter.builder.module.add_metadata([]))
        return load

    def _store(self, place: Place, code: ir.Value) -> None:
        if self.is_constant:
            raise KernelError("the array is read-only")
        emitter.builder.store(code, self._address(place), align=8)


class Ints(Array):
    """Integers. The last three methods are atomic, for signals between threads."""

    element = INDEX

    def __getitem__(self, place: Place) -> Int:
        return Int(self._load(place))

    def __setitem__(self, place: Place, value: Index) -> None:
        self._store(place, Int.of(value).code)

    def watch(self, place: Place) -> Int:
        return Int(emitter.builder.load_atomic(self._address(place), "acquire", 8))

    def raise_to(self, place: Place, value: Int) -> Int:
        """Keep the larger of the two, and give what was there."""
        return Int(emitter.builder.atomic_rmw("max", self._address(place), value.code, "acq_rel"))

    def increment(self, place: Place) -> None:
        emitter.builder.atomic_rmw("add", self._address(place), INDEX(1), "acq_rel")


class _Reals(Array):
    def __setitem__(self, place: Place, value: Real) -> None:
        code = Pack.of(value).code
        if self.element == DOUBLE:
            code = emitter.builder.extract_element(code, INDEX(0))
        self._store(place, code)

    def __getitem__(self, place: Place) -> Pack:
        code = self._load(place)
        return Pack(splat(code) if self.element == DOUBLE else code)

    def fill(self, value: Real) -> None:
        flat = self.part(0, self.size)
        for i in loop(self.size):
            flat[i] = value


class Doubles(_Reals):
    """A double is read into every lane of a pack, and written from the first."""

    element = DOUBLE

    def as_packs(self) -> Packs:
        """A flat view, eight at a time."""
        return Packs(self._data.code, (self.size // LANES,))

    def read(self, place: Place, count: Index) -> Pack:
        """Up to eight consecutive doubles, with zeros in the lanes past `count`."""
        address = emitter.builder.bitcast(self._address(place), PACK.as_pointer())
        mask = (Pack.lane_numbers() < Int.of(count).as_pack()).code
        name = f"masked.load.v{LANES}f64.p0"
        return Pack(call(name, PACK, address, ir.IntType(32)(8), mask, PACK(None)))

    def write(self, place: Place, pack: Pack, count: Index, stride: Index = 1) -> None:
        """Store the first `count` lanes, `stride` doubles apart."""
        address, is_whole = self._address(place), (Int.of(stride) == 1) & (Int.of(count) >= LANES)
        with when(is_whole):
            Packs(address, (1,))[0] = pack
        with when(~is_whole):  # A masked store is slower than this on AMD's AVX2 processors.
            lanes = Doubles(allocate(pack.code), (LANES,))
            column = Doubles(address, (LANES, stride))
            for lane in loop(smaller(count, LANES)):
                column[lane, 0] = lanes[lane]

    def prefetch(self, place: Place, ahead: Index) -> None:
        """Say that the double so far past this one will be written. It need not exist."""
        address = emitter.builder.gep(self._address(place), [Int.of(ahead).code])
        call("prefetch.p0", ir.VoidType(), address, *map(ir.IntType(32), (1, 3, 1)))

    def pick(self, positions: Sequence[Int]) -> Pack:
        """A pack of the doubles at eight flat positions."""
        builder, flat, code = emitter.builder, self.part(0, self.size), PACK(ir.Undefined)
        for lane, position in enumerate(positions):
            code = builder.insert_element(code, builder.load(flat._address(position)), INDEX(lane))
        return Pack(code)


class Packs(_Reals):
    element = PACK

    @property
    def lanes(self) -> Doubles:
        """The same memory as doubles, with one more axis."""
        return Doubles(self._data.code, (*self.shape, LANES))


def check_bounds(position: Int, size: Int) -> None:
    """All checks share one exit. With Numba's own, one for each, a kernel compiles for minutes."""
    builder = emitter.builder
    if emitter.fail_out_of_bounds is None:
        return
    if emitter.out_of_bounds is None:
        emitter.out_of_bounds = builder.append_basic_block("out_of_bounds")
        with builder.goto_block(emitter.out_of_bounds):
            emitter.fail_out_of_bounds()
    inside = builder.append_basic_block("inside")
    is_inside = builder.icmp_unsigned("<", position.code, size.code)
    builder.cbranch(is_inside, inside, emitter.out_of_bounds)
    builder.position_at_end(inside)


class Cell(Generic[V]):
    """Like a `Variable`, but in scratch space, so that it lasts from one call to the next."""

    def __init__(self, array: Ints | Packs, kind: type[V]) -> None:
        self._array = array
        self._kind: type[V] = kind

    @property
    def value(self) -> V:
        return self._kind(self._array._load(0))

    @value.setter
    def value(self, value: V | float) -> None:
        self._array._store(0, self._kind.of(value).code)  # type: ignore[arg-type]


A = TypeVar("A", bound=Array)


class Scratch:
    """Working memory. A kernel takes all its arrays, and only then uses them, after `claim`.

    The layout depends only on the sizes, so a later call finds what an earlier one left.
    """

    def __init__(self, buffer: Doubles) -> None:
        start = Int(emitter.builder.ptrtoint(buffer._data.code, INDEX))
        self._buffer, self._block = buffer, emitter.blocks[-1]
        self._used = (LANES - start // 8 % LANES) % LANES  # Packs start on a cache line.
        self._unclaimed: list[tuple[Array, Emitted]] = []
        self._is_claimed = False

    def packs(self, *shape: Index) -> Packs:
        return self._take(Packs, shape, LANES)

    def doubles(self, *shape: Index) -> Doubles:
        return self._take(Doubles, shape, 1)

    def ints(self, *shape: Index) -> Ints:
        return self._take(Ints, shape, 1)

    def integer(self) -> Cell[Int]:
        return Cell(self.ints(1), Int)

    def pack(self) -> Cell[Pack]:
        return Cell(self.packs(1), Pack)

    def _take(self, kind: type[A], shape: Sequence[Index], width: int) -> A:
        if self._is_claimed or emitter.blocks[-1] is not self._block:
            raise KernelError("scratch space must be taken before `claim`, and outside any block")
        array = kind(emitter.builder.gep(self._buffer._data.code, [self._used.code]), shape)
        self._used += (array.size * width + LANES - 1) // LANES * LANES
        self._unclaimed.append((array, array._data))
        array._data = _Unclaimed(array._data.code)
        return array

    def claim(self) -> None:
        """Leave the kernel, asking for a larger buffer, unless everything fits."""
        with when(self._used > self._buffer.size):
            emitter.leave((self._used + LANES).code)
        for array, data in self._unclaimed:
            array._data = data
        self._is_claimed = True


class _Unclaimed(Emitted):
    @property
    def code(self) -> ir.Value:
        raise KernelError("scratch space is used before `claim` has checked that it fits")
