"""The energy of many samples, and its gradient, summed over threads."""

import math

import numpy as np

from ..jit import LANES, Array, Int, Scratch, Workspace, kernel, loop, when
from ..threads import Pool
from .adjoint import Adjoint, Fit
from .program import Table
from .schedule import CALL_SECONDS, WORTH_A_THREAD, balance, seconds_per_column

MOST_COLUMNS = 8
TAPE_PACKS = 2**15
MOST_PARTS = 16


@kernel
def squared_errors(
    scratch: Scratch,
    fit: Fit,
    columns: Int,
    first: Int,
    stop: Int,
    values: Array,
    squares: Array,
    gradient: Array,
) -> None:
    """Add to `squares` for each row of `values`, and to `gradient` unless it is empty."""
    adjoint = Adjoint(scratch, fit, columns)
    scratch.claim()
    for row in loop(values.shape[0]):
        adjoint.set_values(values[row])
        squares[row] += adjoint.add_samples(first, stop, lambda i: i, gradient.size > 0)
        with when(gradient.size > 0):
            adjoint.collect(gradient)


def columns_for(fit: Fit, samples: int) -> int:
    most = min(MOST_COLUMNS, max(1, TAPE_PACKS // (len(fit.forcing) * fit.program.rows)))
    return balance(math.ceil(samples / LANES), most, 1)[0]


def seconds_per_sample(fit: Fit) -> float:
    """Roughly, for the forward pass. With the backward pass it is three times this."""
    return len(fit.forcing) * seconds_per_column(fit) / LANES


def energies(
    fit: Fit, values: Table, pool: Pool, *, with_gradient: bool = False
) -> tuple[Table, Table]:
    """E for each row of `values`, inf where a run diverges, and the gradient of their sum."""
    samples, columns = len(fit.inputs), columns_for(fit, len(fit.inputs))
    tile = columns * LANES
    seconds = tile * len(values) * seconds_per_sample(fit) * (3 if with_gradient else 1)
    tiles = math.ceil(samples / tile)
    # The parts do not depend on the threads, so neither does the rounding of their sum.
    size, parts = balance(
        tiles, max(math.ceil(tiles / MOST_PARTS), int(4 * WORTH_A_THREAD / seconds), 1), 1
    )
    squares, gradient = (
        np.zeros((parts, len(values))),
        np.zeros((parts, values.shape[1] * with_gradient)),
    )
    call = tile * max(1, int(CALL_SECONDS / seconds))
    workspaces = [Workspace() for _ in range(min(parts, pool.workers))]

    def work(part: int, thread: int) -> None:
        stop = min(samples, (part + 1) * size * tile)
        for first in range(part * size * tile, stop, call):
            last = min(stop, first + call)
            squared_errors(
                workspaces[thread], fit, columns, first, last, values, squares[part], gradient[part]
            )
            pool.report((last - first) / samples)

    pool.each(work, range(parts))
    with np.errstate(all="ignore"):
        energy = squares.sum(axis=0) / samples
        return np.where(np.isnan(energy), np.inf, energy), gradient.sum(axis=0) / samples
