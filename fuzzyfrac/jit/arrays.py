"""Arrays inside a kernel: the caller's, and those carved from scratch space."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from .control import loop, when
from .values import DOUBLE, INDEX, LANES, PACK, Int, Pack, call, smaller, splat, target

Index = Int | int


class Array:
    """A C-ordered array of integers, doubles or packs. Fewer indices than axes give a view.

    A double is read into every lane of a pack, and written from the first.
    """

    def __init__(self, data: Any, element: Any, shape: Sequence[Index]) -> None:
        self.data = target.builder.bitcast(data, element.as_pointer())
        self.element = element
        self.shape = tuple(map(Int.of, shape))

    def _address(self, index: Index | tuple[Index, ...]) -> tuple[Any, tuple[Int, ...]]:
        """A pointer to the indexed part, and that part's shape."""
        indices = index if isinstance(index, tuple) else (index,)
        offset = Int.of(0)
        for position, size in zip(indices, self.shape, strict=False):
            if target.context.enable_boundscheck:
                _check_bounds(Int.of(position), size)
            offset = offset * size + position
        rest = self.shape[len(indices) :]
        return target.builder.gep(self.data, [math.prod(rest, start=offset).code]), rest

    def __getitem__(self, index: Index | tuple[Index, ...]) -> Any:
        address, rest = self._address(index)
        if rest:
            return Array(address, self.element, rest)
        code = target.builder.load(address)
        if self.element == INDEX:
            return Int(code)
        return Pack(code if self.element == PACK else splat(code))

    def __setitem__(self, index: Index | tuple[Index, ...], value: Any) -> None:
        address, rest = self._address(index)
        if rest:
            Array(address, self.element, rest).fill(value)
            return
        code = Int.of(value).code if self.element == INDEX else Pack.of(value).code
        if self.element == DOUBLE:
            code = target.builder.extract_element(code, INDEX(0))
        target.builder.store(code, address)

    @property
    def size(self) -> Int:
        return math.prod(self.shape, start=Int.of(1))

    @property
    def lanes(self) -> Array:
        """An array of packs, seen as doubles with one more axis."""
        return Array(self.data, DOUBLE, (*self.shape, LANES))

    def reshape(self, *shape: Index) -> Array:
        return Array(self.data, self.element, shape)

    def fill(self, value: Any) -> None:
        flat = self.reshape(self.size)
        for i in loop(self.size):
            flat[i] = value

    def read(self, index: Index | tuple[Index, ...], count: Index) -> Any:
        """Up to eight consecutive doubles as a pack, with zeros in the lanes past `count`."""
        address, mask = self._run(index, count)
        name = f"masked.load.v{LANES}f64.p0"
        return Pack(call(name, PACK, address, ir.IntType(32)(8), mask, PACK(None)))

    def write(
        self, index: Index | tuple[Index, ...], pack: Pack, count: Index, stride: Index = 1
    ) -> None:
        """Store the first `count` lanes, `stride` doubles apart."""
        stride = Int.of(stride)
        address, mask = self._run(index, count)
        with when(stride == 1):
            name = f"masked.store.v{LANES}f64.p0"
            call(name, ir.VoidType(), pack.code, address, ir.IntType(32)(8), mask)
        with when(stride != 1):
            spilled = Array(cgutils.alloca_once_value(target.builder, pack.code), DOUBLE, (LANES,))
            column = Array(address, DOUBLE, (LANES, stride))
            for lane in loop(smaller(count, LANES)):
                column[lane, 0] = spilled[lane]

    def _run(self, index: Index | tuple[Index, ...], count: Index) -> tuple[Any, Any]:
        address = target.builder.bitcast(self._address(index)[0], PACK.as_pointer())
        return address, (Pack.lane_numbers() < count).code


def _check_bounds(position: Int, size: Int) -> None:
    """All checks share one exit. With Numba's own, one for each, a kernel compiles for minutes."""
    builder = target.builder
    if target.out_of_bounds is None:
        target.out_of_bounds = builder.append_basic_block("out_of_bounds")
        with builder.goto_block(target.out_of_bounds):
            target.context.call_conv.return_user_exc(
                builder, IndexError, ("index is out of bounds",)
            )
    inside = builder.append_basic_block("inside")
    builder.cbranch(
        builder.icmp_unsigned("<", position.code, size.code), inside, target.out_of_bounds
    )
    builder.position_at_end(inside)


class Scratch:
    """Working memory. A kernel takes all its arrays, then calls `claim`.

    The layout depends only on the sizes, so a later call finds what an earlier one left.
    """

    def __init__(self, buffer: Array) -> None:
        start = Int(target.builder.ptrtoint(buffer.data, INDEX))
        self._buffer = buffer
        self._used = (LANES - start // 8 % LANES) % LANES  # Packs start on a cache line.

    def packs(self, *shape: Index) -> Array:
        return self._take(PACK, shape, LANES)

    def doubles(self, *shape: Index) -> Array:
        return self._take(DOUBLE, shape, 1)

    def _take(self, element: Any, shape: Sequence[Index], width: int) -> Array:
        array = Array(target.builder.gep(self._buffer.data, [self._used.code]), element, shape)
        self._used += (array.size * width + LANES - 1) // LANES * LANES
        return array

    def claim(self) -> None:
        """Leave the kernel, asking for a larger buffer, unless everything fits."""
        with when(self._used > self._buffer.size):
            target.context.call_conv.return_value(target.builder, (self._used + LANES).code)
