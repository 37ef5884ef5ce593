"""The memory alone, on series that are already known."""

import math

import numpy as np

from ..simd import LANES, Array, Int, Pack, Scratch, Workspace, kernel, loop, when
from .memory import Memory
from .modes import Modes, modes_for
from .program import Table

VALUES_PER_CALL = 2**23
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


def fractional_sum(drives: Table, orders: Table) -> Table:
    """Σ_s h_(t-s) u(s) along axis 0. `orders` broadcasts against the other axes."""
    out = np.array(drives, dtype=float, order="C")
    series = out.reshape(len(out), math.prod(out.shape[1:]))
    orders = np.array(np.broadcast_to(orders, out.shape[1:]), dtype=float).ravel()
    modes, workspace, width = modes_for(len(out) - 1), Workspace(), MOST_COLUMNS * LANES
    for first in range(0, len(orders), width):
        count = min(width, len(orders) - first)
        steps = VALUES_PER_CALL // max(count, LANES)
        for start in range(0, len(out), steps):
            sums(
                workspace, modes, series, orders, first, count, start, min(start + steps, len(out))
            )
    return out
