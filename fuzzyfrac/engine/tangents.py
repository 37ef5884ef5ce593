"""The paper's forward sensitivities (64-72): each slot is the derivative by one parameter."""

from typing import Any, NamedTuple

import numpy as np

from ..jit import Array, Int, Pack, Scratch, kernel, loop, when, where
from ..operations import Operation
from ..threads import Pool
from .machine import Run, Window
from .memory import Memory
from .program import Instruction, Matrix, Problem, Table, chain, chain_columns, operands_of
from .schedule import plan, run_tiles
from .slots import SlottedMachine, Tiling, tile_slots

MOST_DEPTH = 19


class Derivatives(NamedTuple):
    center: Table  # (point, kept, state)
    slopes: Table  # (point, kept, state, parameter)
    diverged_at: Table  # (point,)


class Tangents(SlottedMachine):
    def __init__(
        self, scratch: Scratch, run: Run, tiling: Tiling, slot_of: Array, out: Derivatives
    ) -> None:
        super().__init__(scratch, run, tiling, per_slot=1)
        self.slot_of, self.out = slot_of, out
        self.by_order = Memory(scratch, run.modes, self.states, 1, Int.of(1), derivative=True)
        self.diverged_at = scratch.packs(1)
        self.order_terms = scratch.packs(self.states)
        self.log_dt = np.log(run.program.dt)

    def _add_explicit(self, row: Int, value_index: Int, term: Any) -> None:
        """Add a term to the row's derivative by this value, if the tile holds that derivative."""
        offset, split = self.slot_of[value_index] - self.first_slot, self.tiling.split
        with when((offset >= 0) & (offset < self.depth * split)):
            lane = where(self.by_point, Pack.lane_numbers(), offset % split)
            self.rows[row, 1 + offset // split] += where(Pack.lane_numbers() == lane, term, 0.0)

    def load(self) -> None:
        self.load_centers(lambda _, lane: self.point(lane))
        self.diverged_at[0] = -1.0
        for leaf in loop(self.program.leaves.size):
            self._add_explicit(self.states + leaf, self.program.leaves[leaf], 1.0)

    def set_orders(self) -> None:
        super().set_orders()
        self.by_order.set_orders(self.order)

    def begin(self) -> None:
        super().begin()
        self.by_order.begin(lambda state, _: self.rows[state, 0], self.program.caputo)

    def operate(self, operation: Operation, instruction: Instruction) -> None:
        out, operands = self.rows[instruction.out], operands_of(operation, instruction, self.rows)
        centers = [x[0] for x in operands]
        out[0] = value = operation.value(*centers)
        chain_columns(out, operation.slopes(value, *centers), operands, 1 + self.depth)

    def multiply(self, matrix: Matrix) -> None:
        super().multiply(matrix)
        for i in loop(matrix.height):
            for j in loop(matrix.depth):
                value_index = self.program.entries[matrix.entry(i, j)]
                self._add_explicit(matrix.out + i, value_index, self.rows[matrix.operand(j), 0])

    def remember(self, step: Int) -> None:
        def keep(state: Int, _: Int, term: Pack) -> None:
            self.order_terms[state] = term

        self.by_order.advance(step, super().drive, keep)
        super().remember(step)

    def drive(self, state: Int, column: Int) -> Any:
        # An order's own row says which slot is that order's. dt^α depends on it too.
        is_order = where(column == 0, 0.0, self.order(state, column))
        return super().drive(state, column) + is_order * (self.log_dt * super().drive(state, 0))

    def set_state(self, state: Int, column: Int, value: Pack) -> None:
        is_order = where(column == 0, 0.0, self.order(state, column))
        self.rows[state, column] = value + chain(is_order, self.order_terms[state])

    def inspect(self, step: Int) -> None:
        self.note_failure(self.diverged_at, 0, lambda state: [self.rows[state, 0]], step)

    def record(self, row: Int) -> None:
        alive = self.diverged_at[0] < 0
        for state in loop(self.states):
            x, index = self.rows[state], (row, state)
            self.write_center(self.out.center, index, where(alive, x[0], np.nan))
            for k in self.real_columns():
                self.write_slots(self.out.slopes, index, k, where(alive, x[1 + k], np.nan))

    def finish(self) -> None:
        self.write_center(self.out.diverged_at, (), self.diverged_at[0])


@kernel
def tangents(
    scratch: Scratch, run: Run, window: Window, tiling: Tiling, slot_of: Array, out: Derivatives
) -> None:
    Tangents(scratch, run, tiling, slot_of, out).run_window(window)


def derivatives(
    problem: Problem, starts: Table, free: Table, kept: Table, steps: int, pool: Pool
) -> Derivatives:
    """Trajectories, and their derivatives by the values that `free` indexes."""
    run = plan(problem, starts, kept, steps)
    shape = (len(starts), len(kept), len(run.program.results))
    out = Derivatives(np.empty(shape), np.empty((*shape, len(free))), np.empty(len(starts)))
    slot_of = np.full(len(run.values), -1)
    slot_of[free] = np.arange(len(free))
    tiling, tiles = tile_slots(run, len(free), MOST_DEPTH, pool)
    run_tiles(
        tangents,
        problem,
        run,
        tiles=tiles,
        columns=tiling.depth + 3,
        pool=pool,
        arguments=lambda _: (tiling, slot_of, out),
    )
    return out
