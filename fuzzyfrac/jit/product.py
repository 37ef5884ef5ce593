"""The one matrix product, behind the weights, the memory and their derivatives."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from .arrays import Index
from .control import Variable, loop
from .values import Int, Pack, target

Entry = Callable[[Int, Int], Any]


def product(
    shape: tuple[Index, Index, Index],
    left: Entry,
    right: Entry,
    store: Callable[[Int, Int, Pack], None],
    initial: Entry = lambda i, j: 0.0,
) -> None:
    """`store(i, j, initial(i, j) + Σ_k left(i, k) · right(k, j))`, for shape (i, k, j).

    A tile of sums stays in registers. Every sum runs over k in order, so its rounding does not
    depend on the tile that it falls in.
    """
    height, depth, width = shape
    # AVX-512 has registers for 32 packs; other processors have them for 8 to 16.
    roomy = "+avx512f" in target.context.codegen().magic_tuple()[2]
    tiles = {4: (4, 2, 1), 2: (8, 2, 1), 1: (8, 2, 1)} if roomy else {2: (2, 1), 1: (4, 1)}
    for columns in _groups(width, list(tiles)):
        for rows in _groups(height, tiles[len(columns)]):
            sums = [[Variable(initial(i, j)) for j in columns] for i in rows]
            for k in loop(depth):
                rights = [right(k, j) for j in columns]
                for i, row in zip(rows, sums, strict=True):
                    factor = left(i, k)
                    for total, value in zip(row, rights, strict=True):
                        total += factor * value
            for i, row in zip(rows, sums, strict=True):
                for j, total in zip(columns, row, strict=True):
                    store(i, j, total.value)


def _groups(count: Index, sizes: Sequence[int]) -> Iterator[list[Int]]:
    """Cover range(count) with runs of the given sizes, the longest first."""
    if isinstance(count, int):
        for begin in range(0, count, sizes[0]):
            yield [Int.of(i) for i in range(begin, min(count, begin + sizes[0]))]
        return
    start = Int.of(0)
    for size in sizes:
        stop = count - (count - start) % size
        for first in loop(start, stop, size):
            yield [first + offset for offset in range(size)]
        start = stop
