"""The memory alone, on series that are already known."""

import math

import numpy as np

from ..jit import LANES, Array, Int, Pack, Scratch, Workspace, kernel, loop, when
from ..threads import Pool
from .memory import Memory
from .modes import Modes, modes_for
from .program import Table
from .schedule import balance

VALUES_PER_CALL, VALUES_WORTH_A_THREAD = 2**23, 2**17
MOST_COLUMNS = 32


@kernel
def sums(
    scratch: Scratch,
    modes: Modes,
    series: Array,
    orders: Array,
    first: Int,
    count: Int,
    start: Int,
    stop: Int,
) -> None:
    """Sum `count` columns from `first` on, in place, from step `start` to `stop`."""
    memory = Memory(scratch, modes, (count + LANES - 1) // LANES, 1, Int.of(1))
    scratch.claim()

    def read(array: Array, pack: Int) -> Pack:
        return array.read(first + pack * LANES, count - pack * LANES)

    for step in loop(start, stop):
        row = series[step]

        def write(pack: Int, _: Int, total: Pack) -> None:
            row.write(first + pack * LANES, total, count - pack * LANES)

        with when(step == 0):
            memory.set_orders(lambda pack, _: read(orders, pack))
            memory.begin(lambda pack, _: read(row, pack), Int.of(0))
        with when(step > 0):
            memory.advance(step, lambda pack, _: read(row, pack), write)


def sum_in_place(drives: Table, orders: Table) -> Table:
    """Σ_s h_(t-s) u(s) along axis 0 of a C-ordered array. `orders` broadcasts against the rest."""
    steps, columns = len(drives), math.prod(drives.shape[1:])
    series, modes = drives.reshape(steps, columns), modes_for(steps - 1)
    orders = np.full(drives.shape[1:], orders, dtype=float).ravel()
    pool = Pool.create(None if drives.size > VALUES_WORTH_A_THREAD else 1)
    width = LANES * balance(max(1, math.ceil(columns / LANES)), MOST_COLUMNS, pool.workers)[0]

    def work(first: int, thread: int) -> None:
        workspace, count, span = Workspace(), min(width, columns - first), VALUES_PER_CALL // width
        for start in range(0, steps, span):
            sums(workspace, modes, series, orders, first, count, start, min(start + span, steps))
            pool.report(0.0)

    pool.each(work, range(0, columns, width))
    return drives
