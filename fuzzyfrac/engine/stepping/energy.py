"""The energy of many samples, and its gradient, summed over threads."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial

import numpy as np

from ...checks import Floats
from ...jit import (
    LANES,
    Doubles,
    Int,
    Ints,
    Scratch,
    Workspace,
    choose,
    kernel,
    loop,
    smaller,
    when,
)
from ...operations import OPERATIONS
from ...program.graph import Graph
from ...threads import CALL_SECONDS, Pool, balance
from ..problem import Problem
from .adam import NO_UPDATES, AdamState, update
from .adjoint import Adjoint, TrainingData
from .memory.tiers import tiers_for
from .past import delays_for
from .schedule import WORTH_A_THREAD, seconds_per_column

MOST_COLUMNS = 14  # Rows of 16 would share too few of the cache's sets.
TAPE_PACKS = 2**17
MOST_PARTS = 16


def training_data(problem: Problem, inputs: Floats, targets: Floats, steps: int) -> TrainingData:
    code, forcings = problem.lowered()
    forcing, is_cancelled = forcings.between(0, steps + 1, steps), np.zeros(1, np.int64)
    delays = delays_for(problem, code.program, inputs, steps)
    return TrainingData(
        code.program, tiers_for(steps + 1), forcing, inputs, targets, is_cancelled, delays
    )


@kernel
def squared_errors(
    scratch: Scratch,
    data: TrainingData[Doubles, Ints, Int],
    columns: Int,
    samples: Ints,
    values: Doubles,
    squares: Doubles,
    gradient: Doubles,
    adam: AdamState[Doubles, Int],
) -> None:
    """Add to `squares` for each row of `values`, and to `gradient` unless it is empty.

    The rows take the rows of `samples` in turn. If Adam has a batch size, they are its epochs:
    each batch moves its row, and the next row starts from there. A kernel of its own would double
    the wait for compiling.
    """
    adjoint = Adjoint(scratch, data, columns)
    scratch.claim()
    count, descends = samples.shape[1], adam.batch_size > 0
    batch_size = choose(descends, adam.batch_size, count)
    for row in loop(values.shape[0]):
        with when(descends & (row > 0)):
            for i in loop(values.shape[1]):
                values[row, i] = values[row - 1, i]
        chosen = samples.at(row % samples.shape[0])
        for first in loop(0, count, batch_size):
            batch = chosen.part(first, smaller(batch_size, count - first))
            adjoint.set_values(values.at(row))
            squares[row] += adjoint.add_samples(batch, gradient.size > 0)
            with when(gradient.size > 0):
                adjoint.collect(gradient)
            with when(descends):
                update(adam, values.at(row), gradient, batch.size)


def columns_for(data: TrainingData, samples: int) -> int:
    most = min(MOST_COLUMNS, max(1, TAPE_PACKS // (len(data.forcing) * data.program.rows)))
    return balance(math.ceil(samples / LANES), most, 1)[0]


def seconds_per_sample(data: TrainingData) -> float:
    """Roughly, for the forward pass. With the backward pass it is three times this."""
    return len(data.forcing) * seconds_per_column(data.program, data.tiers.steps) / LANES


def interruptibly(call: Callable[[], None], seconds: float, data: TrainingData, pool: Pool) -> None:
    """Make a kernel's call. A long one runs in a thread, so that this one can see Ctrl-C."""
    if seconds < 4 * CALL_SECONDS:
        return call()
    with ThreadPoolExecutor(1) as executor:
        try:
            running = executor.submit(call)
            while wait([running], CALL_SECONDS).not_done:
                pool.report(0.0)
        except BaseException:
            data.is_cancelled[0] = 1
            raise
    running.result()


def energies(
    data: TrainingData, graph: Graph, parameters: Floats, pool: Pool, *, with_gradient: bool = False
) -> tuple[Floats, Floats]:
    """E for each row of `parameters`, inf where a run diverges. A gradient is for a single row."""
    values = graph.values(parameters)
    samples, columns = len(data.inputs), columns_for(data, len(data.inputs))
    tile = columns * LANES
    seconds = tile * len(values) * seconds_per_sample(data) * (3 if with_gradient else 1)
    tiles = math.ceil(samples / tile)
    # The parts do not depend on the threads, so neither does the rounding of their sum.
    parts = min(tiles, MOST_PARTS, math.ceil(tiles * seconds / (4 * WORTH_A_THREAD)))
    squares, slopes = np.zeros((parts, len(values))), np.zeros((parts, graph.size * with_gradient))
    span = tile * max(1, int(CALL_SECONDS / seconds))
    workspaces = [Workspace() for _ in range(pool.at_most(parts))]

    def work(part: int, thread: int) -> None:
        start, stop = (min(samples, tiles * x // parts * tile) for x in (part, part + 1))
        for first in range(start, stop, span):
            last = min(stop, first + span)
            chosen = np.arange(first, last, dtype=np.int64)[None]
            arguments = (data, columns, chosen, values, squares[part], slopes[part], NO_UPDATES)
            interruptibly(
                partial(squared_errors, workspaces[thread], *arguments), seconds, data, pool
            )
            pool.report((last - first) / samples)

    pool.each(work, range(parts))
    with np.errstate(all="ignore"):
        energy, gradient = squares.sum(axis=0) / samples, slopes.sum(axis=0) / samples
        if with_gradient:
            _through_derived(graph, values[0], gradient)
    return np.where(np.isnan(energy), np.inf, energy), gradient[: graph.parameters]


def _through_derived(graph: Graph, values: Floats, gradient: Floats) -> None:
    """Hand the derivatives by derived values on to what they were derived from."""
    for name, place, operands in reversed(graph.derived):
        if gradient[place].any():
            slopes = OPERATIONS[name].array_slopes(values[place], list(values[operands]))
            for indices, slope in zip(operands, slopes, strict=True):
                is_zero = (gradient[place] == 0) | (slope == 0)
                np.add.at(gradient, indices, np.where(is_zero, 0.0, slope * gradient[place]))
