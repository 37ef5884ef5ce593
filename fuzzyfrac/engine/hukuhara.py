"""Algorithm 1: the centre d and the spreads f and g of every level, step by step (47, 49, 51).

Carrying the cuts' ends instead would let rounding split a level that has no spread, and the
interval system would amplify the split.
"""

from typing import Any, NamedTuple

import numpy as np

from ..jit import (
    LANES,
    Array,
    Int,
    Pack,
    Scratch,
    Variable,
    kernel,
    loop,
    product,
    smaller,
    when,
    where,
)
from ..operations import Cut, Operation
from ..threads import Pool
from .machine import NARROW, Run, Window, multiply_centers, multiply_lanes
from .nesting import restore_nesting
from .program import Instruction, Matrix, Problem, Table, operands_of
from .schedule import plan, run_tiles
from .slots import SlottedMachine, Tiling, tile_slots

MOST_DEPTH = 14
FEW_LEVELS = 4


class Spreads(NamedTuple):
    """The inputs' spreads. Point i takes set i modulo the number of sets."""

    left: Table  # (set, source, level)
    right: Table
    stretch: Table  # (point,) or (1,): a factor on the states' spreads.


class Envelopes(NamedTuple):
    center: Table  # (point, kept, state)
    lower: Table  # (point, kept, state, level)
    upper: Table
    diverged_at: Table  # (point,), as floats; -1 for never.
    lost_at: Table  # (point, level): the first step at which the cut is unbounded, or -1.


class Hukuhara(SlottedMachine):
    """A row is d, then `depth` columns of f, then as many of g."""

    def __init__(
        self, scratch: Scratch, run: Run, tiling: Tiling, spreads: Spreads, out: Envelopes
    ) -> None:
        super().__init__(scratch, run, tiling, per_slot=2)
        self.spreads, self.out = spreads, out
        self.failed_at = scratch.packs(1 + self.depth)
        self.skews = scratch.packs(run.program.depth, self.depth)
        self.widths = scratch.packs(run.program.depth, self.depth)

    def _f(self, k: Int) -> Any:
        return 1 + k

    def _g(self, k: Int) -> Any:
        return 1 + self.depth + k

    def load(self) -> None:
        self.load_centers(lambda _, lane: self.point(lane))
        self.failed_at.fill(-1.0)
        left, right, stretch = self.spreads
        for lane in loop(LANES):
            point = smaller(self.point(lane), self.run.centers.shape[0] - 1)
            own = point % left.shape[0]
            for row, source in self.varying_rows():
                factor = where(row < self.states, stretch[smaller(point, stretch.size - 1)], 1.0)
                for k in loop(self.depth):
                    level = smaller(self.slot(k, lane), self.tiling.slots - 1)
                    self.rows.lanes[row, self._f(k), lane] = factor * left[own, source, level]
                    self.rows.lanes[row, self._g(k), lane] = factor * right[own, source, level]

    def operate(self, operation: Operation, instruction: Instruction) -> None:
        out, operands = self.rows[instruction.out], operands_of(operation, instruction, self.rows)
        centers = [x[0] for x in operands]
        out[0] = value = operation.value(*centers)
        for k in loop(self.depth):
            f, g = self._f(k), self._g(k)
            cuts = [Cut(d, x[f], x[g]) for d, x in zip(centers, operands, strict=True)]
            out[f], out[g] = operation.enclose(value, *cuts)

    def multiply(self, matrix: Matrix) -> None:
        multiply_centers(matrix, self.rows, 1, ~self.by_point)
        with when(matrix.depth <= NARROW):
            for i in loop(matrix.height):
                out = self.rows[matrix.out + i]
                for k in loop(self.depth):
                    out[self._f(k)], out[self._g(k)] = self._sum_by_sign(matrix, i, k)
        with when(matrix.depth > NARROW):
            self._multiply_wide(matrix)

    def _sum_by_sign(self, matrix: Matrix, i: Int, k: Int) -> tuple[Pack, Pack]:
        """A negative weight swaps the spreads (42)."""
        f, g = Variable(0.0), Variable(0.0)
        for j in loop(matrix.depth):
            weight, x = matrix.weight(i, j), self.rows[matrix.operand(j)]
            left, right = x[self._f(k)], x[self._g(k)]
            f += abs(weight) * where(weight < 0, right, left)
            g += abs(weight) * where(weight < 0, left, right)
        return f.value, g.value

    def _multiply_wide(self, matrix: Matrix) -> None:
        """The same from two products, not four: g - f maps by W, and g + f by |W|."""
        for j in loop(matrix.depth):
            x = self.rows[matrix.operand(j)]
            for k in loop(self.depth):
                f, g = 0.5 * x[self._f(k)], 0.5 * x[self._g(k)]
                self.skews[j, k], self.widths[j, k] = g - f, g + f

        self._apply(matrix, lambda w: w, self.skews, self._f)
        self._apply(matrix, abs, self.widths, self._g)
        for i in loop(matrix.height):
            out = self.rows[matrix.out + i]
            for k in loop(self.depth):
                skew, width = out[self._f(k)], out[self._g(k)]
                out[self._f(k)], out[self._g(k)] = f, g = width - skew, width + skew
                # A spread far below its partner has lost digits in that difference.
                is_sound = (f >= g / 1024) & (g >= f / 1024)
                with when((~is_sound).any()):
                    exact_f, exact_g = self._sum_by_sign(matrix, i, k)
                    out[self._f(k)] = where(is_sound, f, exact_f)
                    out[self._g(k)] = where(is_sound, g, exact_g)

    def _apply(self, matrix: Matrix, weigh: Any, operands: Array, column: Any) -> None:
        def store(i: Int, k: Int, total: Pack) -> None:
            self.rows[matrix.out + i, column(k)] = total

        across = ~self.by_point & (self.tiling.slots <= FEW_LEVELS)
        with when(across):
            multiply_lanes(
                matrix,
                self.rows,
                column(0),
                self.tiling.slots,
                lambda j: operands.lanes[j, 0],
                weigh,
            )
        with when(~across):
            shape = (matrix.height, matrix.depth, self.depth)
            product(
                shape, lambda i, j: weigh(matrix.weight(i, j)), lambda j, k: operands[j, k], store
            )

    def _ends(self, state: Int, k: Int) -> tuple[Pack, Pack]:
        x = self.rows[state]
        return x[0] - x[self._f(k)], x[0] + x[self._g(k)]

    def inspect(self, step: Int) -> None:
        self.note_failure(self.failed_at, 0, lambda state: [self.rows[state, 0]], step)
        for k in loop(self.depth):
            self.note_failure(self.failed_at, 1 + k, lambda state: self._ends(state, k), step)

    def record(self, row: Int) -> None:
        alive = self.failed_at[0] < 0
        unbounded = where(alive, np.inf, np.nan)
        for state in loop(self.states):
            index = (row, state)
            self.write_center(self.out.center, index, where(alive, self.rows[state, 0], np.nan))
            for k in self.real_columns():
                bounded, (lower, upper) = self.failed_at[1 + k] < 0, self._ends(state, k)
                self.write_slots(self.out.lower, index, k, where(bounded, lower, -unbounded))
                self.write_slots(self.out.upper, index, k, where(bounded, upper, unbounded))

    def finish(self) -> None:
        self.write_center(self.out.diverged_at, (), self.failed_at[0])
        for k in self.real_columns():
            self.write_slots(self.out.lost_at, (), k, self.failed_at[1 + k])


@kernel
def hukuhara(
    scratch: Scratch, run: Run, window: Window, tiling: Tiling, spreads: Spreads, out: Envelopes
) -> None:
    Hukuhara(scratch, run, tiling, spreads, out).run_window(window)


def empty_envelopes(points: int, kept: int, states: int, levels: int) -> Envelopes:
    shape = (points, kept, states, levels)
    sizes = (shape[:3], shape, shape, (points,), (points, levels))
    return Envelopes(*map(np.empty, sizes))


def fill_envelopes(
    out: Envelopes,
    problem: Problem,
    centers: Table,
    spreads: Spreads,
    kept: Table,
    steps: int,
    pool: Pool,
) -> None:
    run = plan(problem, centers, kept, steps)
    tiling, tiles = tile_slots(run, out.lower.shape[-1], MOST_DEPTH, pool)
    run_tiles(
        hukuhara,
        problem,
        run,
        tiles=tiles,
        columns=2 * tiling.depth + 2,
        pool=pool,
        arguments=lambda _: (tiling, spreads, out),
    )
    restore_nesting(out.lower, out.upper, pool)
