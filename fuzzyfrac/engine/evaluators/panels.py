"""The wide product of a packed program: one pass over the matrix, which threads can share.

One run of a large model is bound by reading its matrix, and a step is too short to start threads
for. So assistants wait in a kernel of their own, and take chunks of each product as it is posted.
The owner takes chunks too, and never waits for an assistant that has none.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Generic, NamedTuple

import numpy as np

from ...jit import (
    LANES,
    Doubles,
    F,
    I,
    Int,
    Ints,
    N,
    Pack,
    Packs,
    Scratch,
    Variable,
    Workspace,
    choose,
    kernel,
    loop,
    repeat_while,
    switch,
    when,
)
from ...jit.product import heights_for, runs
from ..problem import Code
from .matrix import Matrix

MOST_LEVELS = 4
ENTRIES_WORTH_A_THREAD = 2**16
MOST_THREADS = 8  # Memory cannot feed more.
CHUNKS_PER_THREAD = 4

# The rows of `SharedProduct.signals`, each a cache line. The chunks' claims follow.
POSTED, FINISHED, STOP, TASK, CLAIMS = range(5)


class SharedProduct(NamedTuple, Generic[F, I, N]):
    """What the owner of a run shares with its assistants."""

    signals: I  # (CLAIMS + chunk, 8). A claim is the number of the last product that took it.
    terms: F  # (column, operand)
    totals: F  # (panel, column, lane), flat.
    threads: N


def shared_product_for(code: Code, threads: int = 1) -> SharedProduct:
    program, columns = code.program, 1 + 2 * MOST_LEVELS
    chunks = CHUNKS_PER_THREAD * threads if len(code.matrices) > ENTRIES_WORTH_A_THREAD else 1
    rows = program.rows if program.longest else 0
    terms, totals = np.empty((columns, program.longest + LANES)), np.empty(rows * columns * LANES)
    return SharedProduct(np.zeros((CLAIMS + chunks, LANES), np.int64), terms, totals, threads)


class Panels:
    """A panel is eight rows of a matrix. Column 0 and one for each level meet the matrix as it is,
    and one more for each level meets its absolute values.
    """

    def __init__(
        self, shared: SharedProduct[Doubles, Ints, Int], matrices: Doubles, levels: Sequence[int]
    ) -> None:
        self.shared, self.matrices, self.levels = shared, matrices, levels

    def multiply(
        self,
        matrix: Matrix,
        levels: Int,
        term: Callable[[Int, Int], Pack],
        row: Callable[[Int], Packs],
    ) -> None:
        """Fill the product's rows, from `term(operand's row, column)`."""
        signals, columns = self.shared.signals, 1 + 2 * levels
        for column in loop(columns):
            for j in loop(matrix.operand_rows):
                self.shared.terms.at(column).as_packs()[j] = term(matrix.operand_row(j), column)
        for field, value in enumerate((matrix.first_entry, matrix.height, matrix.length, levels)):
            signals[TASK, field] = value
        signals[FINISHED, 0] = 0
        signals.increment((POSTED, 0))
        self.serve(Int.of(0), signals[POSTED, 0])
        with repeat_while(lambda: signals.watch((FINISHED, 0)) < signals.shape[0] - CLAIMS):
            pass
        for i in loop(matrix.height):
            for column in loop(columns):
                row(matrix.out + i)[column] = self.shared.totals.as_packs()[i * columns + column]

    def serve(self, thread: Int, posted: Int) -> None:
        """Take this thread's own chunks, whose part of the matrix is in its cache, then any."""
        signals = self.shared.signals
        chunks = signals.shape[0] - CLAIMS
        own = chunks // self.shared.threads
        for turn in loop(chunks):
            # Every other pass goes backward, and so begins with what was read last.
            place = choose((turn < own) & (posted % 2 == 0), own - 1 - turn, turn)
            chunk = (thread * own + place) % chunks
            with when(signals.watch((CLAIMS + chunk, 0)) < posted):
                with when(signals.raise_to((CLAIMS + chunk, 0), posted) < posted):
                    height = signals[TASK, 1]
                    first, stop = height * chunk // chunks, height * (chunk + 1) // chunks
                    for levels in switch(signals[TASK, 3] - self.levels[0], self.levels):
                        for panels in runs(stop - first, heights_for(1 + 2 * levels)):
                            self._multiply_panels([first + i for i in panels], levels)
                    signals.increment((FINISHED, 0))

    def _multiply_panels(self, panels: list[Int], levels: int) -> None:
        first_entry, length = self.shared.signals[TASK, 0], self.shared.signals[TASK, 2]
        columns = 1 + 2 * levels
        sums = [[Variable(0.0) for _ in range(columns)] for _ in panels]
        for j in loop(length):
            terms = [self.shared.terms[column, j] for column in range(columns)]
            for i, own in zip(panels, sums, strict=True):
                weights = self.matrices.as_packs()[first_entry + i * length + j]
                for column, total in enumerate(own):
                    total += (weights if column <= levels else abs(weights)) * terms[column]
        for i, own in zip(panels, sums, strict=True):
            for column, total in enumerate(own):
                self.shared.totals.as_packs()[i * columns + column] = total.value


@kernel
def assist(
    scratch: Scratch, shared: SharedProduct[Doubles, Ints, Int], matrices: Doubles, thread: Int
) -> None:
    panels, served = Panels(shared, matrices, range(MOST_LEVELS + 1)), Variable(Int.of(0))
    with repeat_while(lambda: shared.signals.watch((STOP, 0)) == 0):
        posted = shared.signals.watch((POSTED, 0))
        with when(posted > served.value):
            served.value = posted
            panels.serve(thread, posted)


@contextmanager
def assisted(shared: SharedProduct, code: Code) -> Iterator[None]:
    """A block in which the product has its assistants."""
    with ThreadPoolExecutor(shared.threads) as executor:
        try:
            assistants = [
                executor.submit(assist, Workspace(), shared, code.matrices, thread)
                for thread in range(1, shared.threads)
            ]
            yield
        finally:
            shared.signals[STOP] = 1
    for assistant in assistants:
        assistant.result()
