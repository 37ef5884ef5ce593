"""Algorithm 1: the centre d and the spreads f and g of every level, step by step (47, 49, 51).

Carrying the cuts' ends instead would let rounding split a level that has no spread, and the
interval system would amplify the split.
"""

from collections.abc import Callable
from typing import Generic, NamedTuple

import numpy as np

from ...jit import (
    LANES,
    Doubles,
    F,
    Int,
    Ints,
    Pack,
    Packs,
    Scratch,
    Variable,
    choose,
    kernel,
    loop,
    product,
    smaller,
    when,
)
from ...jit.maths import where
from ...operations import Cut, Operation
from ...program.instructions import WIDE, Instruction
from ...threads import Pool
from ..loop import Run, Window
from ..nesting import OUTSIDE, restore_nesting
from ..panels import MOST_LEVELS, Board, Panels
from ..problem import Code
from ..schedule import Batch, plan
from ..tiles import Along, Tile
from .crisp import CenterLoop, Trajectories
from .evaluator import Evaluator, Matrix

MOST_COLUMNS = 14


class Spreads(NamedTuple, Generic[F]):
    """The inputs' spreads. Point i takes set i modulo the number of sets."""

    left: F  # (set, source, level)
    right: F
    stretch: F  # (point,) or (1,): a factor on the starts' spreads.


class Envelopes(NamedTuple, Generic[F]):
    center: F  # (point, kept, result)
    diverged_at: F  # (point,), as floats; -1 for never.
    lower: F  # (point, kept, result, level)
    upper: F
    lost_at: F  # (point, level): the first step at which the cut is unbounded, or -1.


class Cuts(Evaluator):
    """A row is d, then `levels` columns of f, then as many of g."""

    def __init__(
        self, scratch: Scratch, code: Code[Doubles, Ints, Int], levels: Int, panels: Panels | None
    ) -> None:
        super().__init__(code, scratch.packs(code.program.rows, 1 + 2 * levels), panels)
        self.levels = levels
        self.terms = scratch.packs(0 if panels else code.program.longest, 1 + 2 * levels)

    def sides(self, k: Int) -> tuple[Int, Int]:
        """The columns of f and g."""
        return 1 + k, 1 + self.levels + k

    def ends(self, row: Packs, k: Int) -> tuple[Pack, Pack]:
        f, g = self.sides(k)
        return row[0] - row[f], row[0] + row[g]

    def actions(self) -> dict[str, Callable[[Instruction[Int]], None]]:
        return super().actions() | {WIDE: self._multiply_wide}

    def operate(
        self, operation: Operation, out: Packs, operands: list[Packs], instruction: Instruction[Int]
    ) -> None:
        centers = [x[0] for x in operands]
        out[0] = value = operation.apply(centers)
        for k in loop(self.levels):
            f, g = self.sides(k)
            cuts = [Cut(d, x[f], x[g]) for d, x in zip(centers, operands, strict=True)]
            out[f], out[g] = operation.enclose(value, cuts)

    def multiply(self, matrix: Matrix) -> None:
        for i in loop(matrix.height):
            out, center = self.row(matrix.out + i), Variable(0.0)
            for j in loop(matrix.length):
                center += matrix.weight(i, j) * matrix.operand(j, 0)
            out[0] = center.value
            for k in loop(self.levels):
                f, g = self.sides(k)
                out[f], out[g] = self._sum_by_sign(matrix, i, k)

    def _sum_by_sign(self, matrix: Matrix, i: Int, k: Int) -> tuple[Pack, Pack]:
        """A negative weight swaps the spreads (42)."""
        f, g = Variable(0.0), Variable(0.0)
        for j in loop(matrix.length):
            weight, (left, right) = (
                matrix.weight(i, j),
                (matrix.operand(j, x) for x in self.sides(k)),
            )
            f += abs(weight) * where(weight < 0, right, left)
            g += abs(weight) * where(weight < 0, left, right)
        return f.value, g.value

    def _term(self, number: Int, column: Int) -> Pack:
        """d; g - f in the columns of f; and g + f in those of g. The last two are halved."""
        row, is_skew = self.row(number), column <= self.levels
        left = choose(is_skew, column, column - self.levels)
        f, g = 0.5 * row[left], 0.5 * row[left + self.levels]
        return where(column == 0, row[0], where(is_skew, g - f, g + f))

    def multiply_wide(self, matrix: Matrix) -> None:
        """The same from two products, not four: g - f maps by W, and g + f by |W|."""
        if self.panels:
            self.panels.multiply(matrix, self.levels, self._term, self.row)
        else:
            for j in loop(matrix.length):
                for column in loop(self.columns):
                    self.terms[j, column] = self._term(matrix.operand_row(j), column)
            self._apply(matrix, matrix.weight, Int.of(0), 1 + self.levels)
            self._apply(matrix, lambda i, j: abs(matrix.weight(i, j)), 1 + self.levels, self.levels)
        for i in loop(matrix.height):
            out = self.row(matrix.out + i)
            for k in loop(self.levels):
                left, right = self.sides(k)
                out[left], out[right] = f, g = out[right] - out[left], out[right] + out[left]
                # A spread far below its partner has lost digits in that difference.
                is_sound = (f >= g / 1024) & (g >= f / 1024)
                with when((~is_sound).any()):
                    exact_f, exact_g = self._sum_by_sign(matrix, i, k)
                    out[left], out[right] = where(is_sound, f, exact_f), where(is_sound, g, exact_g)

    def _apply(
        self, matrix: Matrix, weight: Callable[[Int, Int], Pack], first: Int, count: Int
    ) -> None:
        def store(i: Int, k: Int, total: Pack) -> None:
            self.row(matrix.out + i)[first + k] = total

        shape = (matrix.height, matrix.length, count)
        product(shape, weight, lambda j, k: self.terms[j, first + k], store)


class CutLoop(CenterLoop):
    def __init__(
        self,
        scratch: Scratch,
        cuts: Cuts,
        run: Run[Doubles, Ints, Int],
        spreads: Spreads[Doubles],
        states: Int,
        out: Envelopes[Doubles],
        has_crossed: Ints,
    ) -> None:
        """`has_crossed` is set if a cut falls outside the one before it in the same tile."""
        self.has_crossed = has_crossed
        super().__init__(scratch, cuts, run, Trajectories(out.center, out.diverged_at))
        self.cuts, self.spreads, self.states, self.out = cuts, spreads, states, out
        self.lost_at = scratch.packs(cuts.levels)

    def start_tile(self, tile: Tile) -> None:
        super().start_tile(tile)
        self.cuts.levels = tile.columns
        self.cuts.columns = 1 + 2 * tile.columns

    def load(self) -> None:
        super().load()
        self.lost_at.fill(-1.0)
        left, right, stretch = self.spreads
        for leaf, lane, source in self.varying_cells():
            point = self.point(0, lane)
            factor = where(source < self.states, stretch[smaller(point, stretch.size - 1)], 1.0)
            own = [side.at(point % side.shape[0], source) for side in (left, right)]
            for k in loop(self.cuts.levels):
                level = smaller(self.tile.companion(k, lane), left.shape[2] - 1)
                for column, side in zip(self.cuts.sides(k), own, strict=True):
                    self.cuts.rows.lanes[leaf, column, lane] = factor * side[level]

    def inspect(self, step: Int) -> None:
        super().inspect(step)
        for k in loop(self.cuts.levels):
            self.note_failure(self.lost_at, k, step, lambda state: self.cuts.ends(state, k))

    def write(self, index: tuple[Int, Int], result: Packs) -> None:
        super().write(index, result)
        # A centre that has failed has no cut either.
        unbounded = where(self.diverged_at[0] < 0, 0 * result[0] + np.inf, np.nan)
        wider, crossed = (Variable(-np.inf), Variable(np.inf)), Variable(0.0)
        for k, stores in self.tile.writers(index, self.out.lower, self.out.upper):
            lower, upper = self.cuts.ends(result, k)
            bounded = (self.lost_at[k] < 0) & (0 * lower + 0 * upper == 0)
            ends = where(bounded, lower, -unbounded), where(bounded, upper, unbounded)
            for store, end, last, outside in zip(stores, ends, wider, OUTSIDE, strict=True):
                store(end)
                before = where(self.tile.by_companion, end.after(last.value), last.value)
                crossed.value, last.value = where(outside(end, before), 1.0, crossed.value), end
        with when((crossed.value > 0).any()):
            self.has_crossed[0] = 1

    def finish(self) -> None:
        super().finish()
        for k, (store,) in self.tile.writers((), self.out.lost_at):
            store(self.lost_at[k])


@kernel
def hukuhara(
    scratch: Scratch,
    run: Run[Doubles, Ints, Int],
    window: Window[Doubles, Int],
    spreads: Spreads[Doubles],
    states: Int,
    out: Envelopes[Doubles],
    has_crossed: Ints,
    board: Board[Doubles, Ints, Int] | None = None,
) -> None:
    panels = board and Panels(board, run.code.matrices, range(1, MOST_LEVELS + 1))
    cuts = Cuts(scratch, run.code, run.tiling.columns, panels)
    CutLoop(scratch, cuts, run, spreads, states, out, has_crossed).run_window(window)


def empty_envelopes(shape: tuple[int, int, int], levels: int) -> Envelopes:
    points, cuts = shape[0], (*shape, levels)
    return Envelopes(*map(np.empty, (shape, (points,), cuts, cuts, (points, levels))))


def fill_envelopes(out: Envelopes, batch: Batch, spreads: Spreads, pool: Pool) -> None:
    job = plan(batch, pool, out.lower.shape[-1], parts=2, most_columns=MOST_COLUMNS)
    has_crossed, tiling = np.zeros(1, np.int64), job.run.tiling
    job.execute(hukuhara, pool, lambda _: (spreads, batch.problem.step.states, out, has_crossed))
    if has_crossed or tiling.slices > 1:
        in_order = tiling.columns * (LANES if tiling.along == Along.COMPANIONS else 1)
        restore_nesting(out.lower, out.upper, pool, 1 if has_crossed else in_order)
