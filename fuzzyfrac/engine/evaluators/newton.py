"""Newton's method, for the unknowns of an implicit step.

The instructions between a root and its correction give the residuals. They run here on rows of
their own, with derivatives by the unknowns, until each lane has a root or is given up.
"""

from collections.abc import Callable

import numpy as np

from ...jit import Index, Int, Pack, Packs, Scratch, Variable, loop, repeat_while, when
from ...jit.maths import maximum, where
from ...operations import Operation
from ...program.graph import CORRECTION, ROOT
from ...program.instructions import Instruction
from ..elimination import Elimination
from ..problem import Code
from .evaluator import Evaluator, Matrix, chain, chain_columns

TOLERANCE = 2.0**-43  # Of the sizes that a residual's rounding comes from.
SHORTEST = 2.0**-24  # The least part of a step that is tried.
MOST_TRIALS = 1000


class Trial(Evaluator):
    """A row is the value, its derivatives, and last a bound on its rounding, over epsilon.

    With that bound a residual is judged with no unit, and even where its terms cancel.
    """

    def __init__(self, scratch: Scratch, outer: Evaluator) -> None:
        program = outer.program
        rows = scratch.packs(program.rows, program.unknowns + 2)
        super().__init__(Code(program, outer.matrices, outer.matrices), rows)
        self.columns = self.noise = program.unknowns + 1

    def operate(
        self, operation: Operation, out: Packs, operands: list[Packs], instruction: Instruction[Int]
    ) -> None:
        centers = [x[0] for x in operands]
        out[0] = value = operation.apply(centers)
        slopes = operation.differentiate(value, centers)
        chain_columns(out, slopes, operands, self.columns)
        terms = (
            chain(abs(Pack.of(k)), x[self.noise]) for k, x in zip(slopes, operands, strict=True)
        )
        out[self.noise] = sum(terms, abs(value))

    def multiply(self, matrix: Matrix) -> None:
        super().multiply(matrix)
        for i in loop(matrix.height):
            total = Variable(0.0)
            for j in loop(matrix.length):
                total += abs(matrix.weight(i, j)) * matrix.operand(j, self.noise)
            self.row(matrix.out + i)[self.noise] = total.value


class Newton:
    """Serves an evaluator whose first `groups` columns are centres. A tape has many `frames`."""

    def __init__(self, scratch: Scratch, outer: Evaluator, groups: Index, frames: Index) -> None:
        self.outer, self.groups, self.size = outer, groups, outer.program.unknowns
        self.trial = Trial(scratch, outer)
        self.factors = scratch.packs(frames, groups, 2, self.size, self.size)
        self.points = scratch.packs(self.size, 3)  # The best point, its step, and the next step.
        outer.further = {ROOT: self._find_roots, CORRECTION: self._correct}

    def begin(self) -> None:
        self.trial.rows.fill(0.0)

    def _elimination(self, group: Int) -> Elimination:
        return Elimination(self.factors.at(self.outer.frame_number, group))

    def _operands(self, rows: Evaluator, instruction: Instruction[Int]) -> Callable[[Int], Packs]:
        return lambda i: rows.row(rows.program.operands[instruction.a + i])

    def _find_roots(self, root: Instruction[Int]) -> None:
        outer, trial = self.outer, self.trial
        for i in loop(self.size):
            outer.row(root.out + i).fill(0.0)
            trial.rows[root.out + i, 1 + i] = 1.0
        for group in loop(self.groups):
            for row in loop(outer.program.rows):
                trial.rows[row, 0] = outer.row(row)[group]
            for i in loop(self.size):
                self.points[i, 0], self.points[i, 1] = self._operands(outer, root)(i)[group], 0.0
            excess = self._iterate(root, self._elimination(group))
            for i in loop(self.size):
                outer.row(root.out + i)[group] = where(excess == 0, self.points[i, 0], np.nan)

    def _iterate(self, root: Instruction[Int], elimination: Elimination) -> Pack:
        """Gives 0 in lanes that found a root. Those stand still, so none affects another."""
        best, length, trials = Variable(np.inf), Variable(1.0), Variable(Int.of(0))
        is_open = Variable(1.0)
        with repeat_while(lambda: (is_open.value > 0).any() & (trials.value < MOST_TRIALS)):
            for i in loop(self.size):
                unknown = self.trial.row(root.out + i)
                unknown[0] = self.points[i, 0] - length.value * self.points[i, 1]
                unknown[self.trial.noise] = abs(unknown[0])
            excess = self._evaluate(root, elimination)
            # A step is halved until it helps. If none does, this is a valley with no root in it,
            # and a whole step is the way out.
            is_taken, is_stuck = excess < best.value, length.value < SHORTEST
            is_open.value = where((excess > 0) | ((best.value < np.inf) & ~is_taken), 1.0, 0.0)
            is_open.value = where(excess == 0, 0.0, is_open.value)
            with when((is_open.value > 0).any()):
                elimination.solve(self.points.at, Int.of(2))
            for i in loop(self.size):
                point, new = self.points.at(i), self.trial.rows[root.out + i, 0]
                # At a singular point, take a step of the plain iteration v = rhs.
                step = where(abs(point[2]) < np.inf, point[2], -self._residual(root, i)[0])
                point[0] = where(is_taken, new, point[0])
                point[1] = where(excess == 0, 0.0, where(is_taken, step, point[1]))
            best.value = where(is_taken, excess, where(is_stuck & (excess != 0), 1e308, best.value))
            length.value = where(is_taken | is_stuck, 1.0, 0.5 * length.value)
            trials += 1
        return best.value

    def _residual(self, root: Instruction[Int], i: Int) -> Packs:
        correction = self.trial.instruction(root.length)
        return self._operands(self.trial, correction)(i)

    def _evaluate(self, root: Instruction[Int], elimination: Elimination) -> Pack:
        """Factorise the Jacobian, and give how far the residuals are past their rounding."""
        self.trial.run_between(root.b, root.length, lambda first, stop: None)
        excess = Variable(0.0)
        for i in loop(self.size):
            residual = self._residual(root, i)
            noise = where(residual[self.trial.noise] < np.inf, residual[self.trial.noise], 0.0)
            excess += maximum(abs(residual[0]) - (TOLERANCE * noise + 1e-300), 0.0)
            self.points[i, 2] = residual[0]
            for j in loop(self.size):
                # An infinite slope, as of sqrt at 0, would hold the iteration still.
                slope = residual[1 + j]
                elimination.a[i, j] = where(abs(slope) < np.inf, slope, where(i == j, -1.0, 0.0))
        elimination.factorise()
        return excess.value

    def _correct(self, correction: Instruction[Int]) -> None:
        """The residuals, over the last Jacobian."""
        outer = self.outer
        for column in loop(outer.columns):
            for i in loop(self.size):
                outer.row(correction.out + i)[column] = self._operands(outer, correction)(i)[column]
            elimination = self._elimination(column % self.groups)
            elimination.solve(lambda i: outer.row(correction.out + i), column)

    def undo_correction(self, reverse: Evaluator, correction: Instruction[Int]) -> None:
        for column in loop(reverse.columns):
            self._elimination(column).solve_transposed(
                lambda i: reverse.row(correction.out + i), column
            )
            for i in loop(self.size):
                total = self._operands(reverse, correction)(i)
                total[column] += reverse.rows[correction.out + i, column]
