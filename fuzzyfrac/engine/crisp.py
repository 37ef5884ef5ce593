"""Crisp trajectories: every lane is a point of its own."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..jit import LANES, Int, Scratch, choose, kernel, loop, when, where
from ..operations import Operation
from ..threads import Pool
from .machine import Machine, Run, Window, multiply_centers, operate_on_values
from .program import Instruction, Matrix, Problem, Table
from .schedule import balance, plan, run_tiles, threads_for

MOST_COLUMNS = 8


class Trajectories(NamedTuple):
    center: Table  # (point, kept, state), NaN from the failure on.
    diverged_at: Table  # (point,), as floats; -1 for never.


class Crisp(Machine):
    def __init__(self, scratch: Scratch, run: Run, columns: Int, out: Trajectories) -> None:
        self.program, self.states = run.program, run.program.results.size
        differ = self.orders_differ()
        super().__init__(scratch, run, choose(differ, columns, 1), choose(differ, 1, columns))
        self.crisp_columns, self.out = columns, out
        self.diverged_at = scratch.packs(columns)

    def _first_point(self, column: Int) -> Any:
        return (self.tile * self.crisp_columns + column) * LANES

    def load(self) -> None:
        self.load_centers(lambda column, lane: self._first_point(column) + lane)
        self.diverged_at.fill(-1.0)

    def operate(self, operation: Operation, instruction: Instruction) -> None:
        operate_on_values(operation, instruction, self.rows)

    def multiply(self, matrix: Matrix) -> None:
        multiply_centers(matrix, self.rows, self.crisp_columns, self.run.centers.shape[0] == 1)

    def drive(self, state: Int, column: Int) -> Any:
        return self.gains[state, column] * self.rows[self.program.results[state], column]

    def inspect(self, step: Int) -> None:
        for column in loop(self.crisp_columns):
            self.note_failure(self.diverged_at, column, lambda i: [self.rows[i, column]], step)

    def record(self, row: Int) -> None:
        center = self.out.center
        for column in loop(self.crisp_columns):
            first = self._first_point(column)
            with when(first < center.shape[0]):
                for state in loop(self.states):
                    value = where(self.diverged_at[column] < 0, self.rows[state, column], np.nan)
                    center.write(
                        (first, row, state), value, center.shape[0] - first, center[0].size
                    )

    def finish(self) -> None:
        out = self.out.diverged_at
        for column in loop(self.crisp_columns):
            first = self._first_point(column)
            with when(first < out.size):
                out.write(first, self.diverged_at[column], out.size - first)


@kernel
def crisp(scratch: Scratch, run: Run, window: Window, columns: Int, out: Trajectories) -> None:
    Crisp(scratch, run, columns, out).run_window(window)


def trajectories(
    problem: Problem, centers: Table, kept: Table, steps: int, pool: Pool
) -> Trajectories:
    run, points = plan(problem, centers, kept, steps), len(centers)
    out = Trajectories(np.empty((points, len(kept), len(run.program.results))), np.empty(points))
    packs = math.ceil(points / LANES)
    columns, tiles = balance(packs, MOST_COLUMNS, threads_for(run, packs, pool))
    run_tiles(
        crisp,
        problem,
        run,
        tiles=tiles,
        columns=columns + 1,
        pool=pool,
        arguments=lambda _: (columns, out),
    )
    return out
