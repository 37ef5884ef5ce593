"""Cut a job into tiles, and its tiles into calls short enough for Ctrl-C."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..jit import Workspace
from ..threads import Pool
from .machine import Run, Window
from .modes import modes_for
from .program import Problem, Table

CALL_SECONDS = 0.02
WORTH_A_THREAD = 2e-4  # Starting one costs about half of this.
MAX_FORCING_VALUES = 2**20


def plan(problem: Problem, centers: Table, kept: Table, steps: int) -> Run:
    return Run(problem.program, problem.values, modes_for(steps), centers, kept, steps)


def seconds_per_column(run: Any) -> float:
    """A rough cost of one step on one pack. It sizes calls and budgets, never results."""
    program, modes = run.program, run.modes
    memory = 4 + 0.12 * modes.block + 0.35 * len(modes.decay)
    work = len(program.results) * memory + 2 * len(program.instructions)
    return 1e-9 * float(work + 0.15 * len(program.entries))


def packs_per_column(run: Run) -> int:
    modes = len(run.modes.decay)
    remembered = run.modes.block * (2 if modes else 1) + modes
    return int(run.program.rows + len(run.program.results) * remembered)


def threads_for(run: Run, columns: float, pool: Pool) -> int:
    seconds = (run.steps + 1) * columns * seconds_per_column(run)
    return max(1, min(pool.workers, int(seconds / WORTH_A_THREAD)))


def balance(count: int, most: int, multiple: int) -> tuple[int, int]:
    """(size, parts): even parts of at most `most` that cover `count`, for `multiple` threads."""
    parts = min(count, multiple * math.ceil(count / most / multiple))
    size = math.ceil(count / parts)
    return size, math.ceil(count / size)


def run_tiles(
    kernel: Callable[..., None],
    problem: Problem,
    run: Run,
    *,
    tiles: int,
    columns: float,
    arguments: Callable[[int], tuple[Any, ...]],
    pool: Pool,
    workspaces: list[Workspace] | None = None,
) -> None:
    """Call `kernel(workspace, run, window, *arguments(thread))` until every tile is done."""
    threads = min(tiles, threads_for(run, tiles * columns, pool))
    stop = run.steps + 1
    steps_per_call = max(1, int(CALL_SECONDS / (columns * seconds_per_column(run))))
    if run.program.forcings:
        steps_per_call = min(steps_per_call, MAX_FORCING_VALUES // run.program.forcings)
    calls = 1 if threads == 1 else 16 * threads  # Several calls a thread even out their loads.
    tiles_per_call = max(1, min(steps_per_call // stop, tiles // calls))
    spaces = workspaces or [Workspace() for _ in range(threads)]

    def work(first_tile: int, thread: int) -> None:
        stop_tile = min(first_tile + tiles_per_call, tiles)
        for first in range(0, stop, steps_per_call):
            last = min(first + steps_per_call, stop)
            row = int(np.searchsorted(run.kept, first)) if first else 0
            window = Window(first_tile, stop_tile, first, last, row, problem.forcing(first, last))
            kernel(spaces[thread], run, window, *arguments(thread))
            pool.report((stop_tile - first_tile) * (last - first) / (tiles * stop))

    pool.each(work, range(0, tiles, tiles_per_call), threads)
