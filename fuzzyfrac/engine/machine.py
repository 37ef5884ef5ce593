"""The time loop that every forward evaluator shares."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ..jit import LANES, Array, Int, Pack, Scratch, Variable, loop, product, smaller, when, where
from ..operations import Operation
from .memory import Memory
from .modes import Modes
from .program import (
    Instruction,
    Matrix,
    Program,
    Table,
    feed_forcing,
    gather_matrices,
    interpret,
    operands_of,
)

NARROW = 4  # A matrix with so few rows or columns is quickest multiplied in the plainest way.


class Run(NamedTuple):
    """What stays the same over all the calls of one job."""

    program: Program
    values: Table
    modes: Modes
    centers: Table  # (point, source): the starts, then the parameters that differ by point.
    kept: Table  # The steps to record, ascending.
    steps: Any


class Window(NamedTuple):
    """The part of a job that one call does: many whole tiles, or some steps of one."""

    first_tile: Any
    stop_tile: Any
    first_step: Any
    stop_step: Any
    first_kept: Any
    forcing: Table


class Machine:
    """Runs tiles, each a set of rows of `groups` × `width` packs, from step to step.

    Subclasses say what the columns mean. Column 0 of each group is always the crisp value.
    """

    def __init__(self, scratch: Scratch, run: Run, groups: Any, width: Any) -> None:
        self.run, self.program = run, run.program
        self.states = run.program.results.size
        self.rows = scratch.packs(run.program.rows, groups * width)
        self.matrices = scratch.doubles(run.program.entries.size)
        self.memory = Memory(scratch, run.modes, self.states, groups, width)
        self.gains = scratch.packs(self.states, groups * width)
        self.scratch = scratch
        self.crisp_columns: Any = 1
        self.tile = Int.of(0)

    def run_window(self, window: Window) -> None:
        self.scratch.claim()
        with when(window.first_step == 0):
            gather_matrices(self.program, self.run.values, self.matrices)
        for self.tile in loop(window.first_tile, window.stop_tile):
            self.start_tile()
            row = Variable(window.first_kept)
            for step in loop(window.first_step, window.stop_step):
                with when(step == 0):
                    self.load()
                    with when((self.tile == window.first_tile) | self.orders_differ()):
                        self.set_orders()
                    self.begin()
                with when(step > 0):
                    forcing = window.forcing[step - window.first_step]
                    feed_forcing(self.program, self.rows, forcing, self.crisp_columns)
                    self.evaluate(step)
                    self.remember(step)
                self.inspect(step)
                with when(step == self.run.kept[smaller(row.value, self.run.kept.size - 1)]):
                    self.record(row.value)
                    row += 1
            with when(window.stop_step > self.run.steps):
                self.finish()

    def orders_differ(self) -> Any:
        found = Variable(Int.of(0))
        for state in loop(self.states):
            found += self.program.sources[self.states + state] + 1
        return found.value > 0

    def load_centers(self, point_of: Any) -> None:
        """Start the states and leaves as crisp; `point_of(column, lane)` indexes the batch."""
        centers, last = self.run.centers, self.run.centers.shape[0] - 1
        for row in loop(self.program.sources.size + self.program.forcings):
            self.rows[row] = 0.0
        for row in loop(self.program.sources.size):
            source = self.program.sources[row]
            for column in loop(self.crisp_columns):
                with when(source < 0):
                    self.rows[row, column] = self.run.values[self.program.leaves[row - self.states]]
                with when(source >= 0):
                    for lane in loop(LANES):
                        point = smaller(point_of(column, lane), last)
                        self.rows.lanes[row, column, lane] = centers[point, source]

    def varying_rows(self) -> Iterator[tuple[Int, Int]]:
        """(row, source) of the states, and of the leaves that differ by point."""
        for row in loop(self.program.sources.size):
            source = self.program.sources[row]
            with when(source >= 0):
                yield row, source

    def order(self, state: Int, column: Any) -> Any:
        return self.rows[self.states + state, column]

    def set_orders(self) -> None:
        self.memory.set_orders(self.order)
        for state in loop(self.states):
            for column in loop(self.crisp_columns):
                self.gains[state, column] = np.power(self.program.dt, self.order(state, column))

    def begin(self) -> None:
        self.memory.begin(lambda state, column: self.rows[state, column], self.program.caputo)

    def evaluate(self, step: Int) -> None:
        interpret(self.program, self.matrices, self.operate, self.multiply)

    def remember(self, step: Int) -> None:
        self.memory.advance(step, self.drive, self.set_state)

    def drive(self, state: Int, column: Any) -> Any:
        return self.gains[state, 0] * self.rows[self.program.results[state], column]

    def set_state(self, state: Int, column: Int, value: Pack) -> None:
        self.rows[state, column] = value

    def multiply(self, matrix: Matrix) -> None:
        multiply_rows(matrix, self.rows, self.rows.shape[1])

    def note_failure(self, failed_at: Array, column: Any, watched: Any, step: Int) -> None:
        """Keep the first step at which any of `watched(state)` was not finite."""
        probe = Variable(0.0)
        for state in loop(self.states):
            for value in watched(state):
                probe += 0 * value
        first = failed_at[column]
        failed_at[column] = where((probe.value != 0) & (first < 0), step, first)

    def load(self) -> None:
        """Fill the rows of the states and leaves for this tile."""
        raise NotImplementedError

    def operate(self, operation: Operation, instruction: Instruction) -> None:
        raise NotImplementedError

    def record(self, row: Int) -> None:
        """Write the states into this row of the output."""
        raise NotImplementedError

    def start_tile(self) -> None:
        """Work out what depends on the tile's number alone."""

    def inspect(self, step: Int) -> None:
        """Look at the states after every step."""

    def finish(self) -> None:
        """Write what is known only after the last step."""


def operate_on_values(operation: Operation, instruction: Instruction, rows: Array) -> None:
    out, operands = rows[instruction.out], operands_of(operation, instruction, rows)
    for column in loop(rows.shape[1]):
        out[column] = operation.value(*(x[column] for x in operands))


def multiply_rows(matrix: Matrix, rows: Array, columns: Any) -> None:
    def store(i: Int, column: Int, total: Pack) -> None:
        rows[matrix.out + i, column] = total

    shape = (matrix.height, matrix.depth, columns)
    product(shape, matrix.weight, lambda j, column: rows[matrix.operand(j), column], store)


def multiply_lanes(
    matrix: Matrix,
    rows: Array,
    column: Any,
    lanes: Any,
    operand: Callable[[Int], Array],
    weigh: Callable[[Any], Any] = lambda w: w,
) -> None:
    """The product for one column of which only the first few lanes count; the last fills the rest.

    Here a pack is eight rows of the matrix. Sums run in the same order, so they round the same.
    """

    def store(lane: Int, panel: Int, totals: Pack) -> None:
        for i in loop(smaller(LANES, matrix.height - panel * LANES)):
            out = rows[matrix.out + panel * LANES + i]
            out[column] = where(Pack.lane_numbers() >= lane, totals.lane(i), out[column])

    product(
        (lanes, matrix.depth, (matrix.height + LANES - 1) // LANES),
        lambda lane, j: operand(j)[lane],
        lambda j, panel: weigh(matrix.weights(panel * LANES, j)),
        store,
    )


def multiply_centers(matrix: Matrix, rows: Array, columns: Any, is_one_point: Any) -> None:
    """The product for crisp columns. A single point would fill only one lane in eight."""
    across = is_one_point & (matrix.height > NARROW)
    with when(across):
        multiply_lanes(matrix, rows, 0, 1, lambda j: rows.lanes[matrix.operand(j), 0])
    with when(~across):
        multiply_rows(matrix, rows, columns)
