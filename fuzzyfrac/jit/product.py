"""The one matrix product, behind the weights, the memory and their derivatives."""

from collections.abc import Callable, Iterator, Sequence

from .control import Variable, loop
from .emitter import emitter
from .values import Index, Int, Pack, Real

Entry = Callable[[Int, Int], Pack]
Totals = list[tuple[Int, Pack]]  # (column, sum)


def product(
    shape: tuple[Index, Index, Index],
    left: Entry,
    right: Entry,
    store: Callable[[Int, Int, Pack], None],
    initial: Callable[[Int, Int], Real] = lambda i, j: 0.0,
    reach: Callable[[Int], tuple[Index, Index]] | None = None,
) -> None:
    """`store(i, j, initial(i, j) + Σ_k left(i, k) · right(k, j))`, for shape (i, k, j).

    A patch of sums stays in registers. Every sum runs over k in order, so its rounding does not
    depend on the patch that it falls in. Outside the range `reach(i)` of k, `left` must be zero
    in row i and all later rows.
    """

    def store_each(i: Int, totals: Totals) -> None:
        for j, total in totals:
            store(i, j, total)

    product_by_rows(shape, left, right, store_each, initial, reach)


def product_by_rows(
    shape: tuple[Index, Index, Index],
    left: Entry,
    right: Entry,
    store: Callable[[Int, Totals], None],
    initial: Callable[[Int, Int], Real] = lambda i, j: 0.0,
    reach: Callable[[Int], tuple[Index, Index]] | None = None,
) -> None:
    """The same, for a `store` that takes a few sums of one row at once."""
    height, length, width = shape

    def patch(rows: list[Int], columns: list[Int]) -> None:
        sums = [[Variable(initial(i, j)) for j in columns] for i in rows]
        for k in loop(*reach(rows[0]) if reach else [length]):
            rights = [right(k, j) for j in columns]
            for i, row in zip(rows, sums, strict=True):
                factor = left(i, k)
                for total, value in zip(row, rights, strict=True):
                    total += factor * value
        for i, row in zip(rows, sums, strict=True):
            store(i, [(j, total.value) for j, total in zip(columns, row, strict=True)])

    many = emitter.sums_in_registers >= 16
    heights = {4: (4, 2, 1), 2: (8, 2, 1), 1: (8, 2, 1)} if many else {2: (2, 1), 1: (4, 1)}
    for columns in runs(width, list(heights)):
        for rows in runs(height, heights[len(columns)]):
            patch(rows, columns)


def heights_for(width: int) -> list[int]:
    """The heights of patches of this width: the tallest that the registers hold, and its halves."""
    return [x for x in (8, 4, 2) if x * width <= emitter.sums_in_registers] + [1]


def runs(count: Index, sizes: Sequence[int]) -> Iterator[list[Int]]:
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
