"""Squared errors and their gradient in reverse mode: one pass forward on a tape, and one back.

The memory is linear, so its adjoint is the same memory run from the last step to the first.

See Griewank and Walther, Evaluating Derivatives (SIAM, 2008).
"""

from collections.abc import Iterator
from functools import partial
from typing import Generic, NamedTuple

import numpy as np

from ...jit import (
    LANES,
    Doubles,
    F,
    I,
    Index,
    Int,
    Ints,
    N,
    Pack,
    Packs,
    Scratch,
    Truth,
    Variable,
    choose,
    loop,
    product,
    smaller,
    when,
)
from ...jit.maths import isnan, where
from ...operations import Operation
from ...program.graph import CORRECTION
from ...program.instructions import Instruction, Program, Section
from ..evaluators.evaluator import Evaluator, chain
from ..evaluators.matrix import Matrix
from ..problem import Code
from .loop import TimeLoop
from .memory.tiers import Tiers
from .past import Delays

STEPS_BETWEEN_LOOKS = 1024  # At `TrainingData.is_cancelled`.


class TrainingData(NamedTuple, Generic[F, I, N]):
    """A program and the data that it should reproduce."""

    program: Program[I, N]
    tiers: Tiers[F, I, N]
    forcing: F  # (steps + 1, forcing)
    inputs: F  # (sample, state)
    targets: F  # (sample, step, state), for the last steps; NaN where not observed.
    is_cancelled: I  # (1,). Another thread may set it, and then the kernel gives up.
    delays: Delays[F, I, N] | tuple[()]


class Tape(Evaluator):
    """Values that are all kept: each step has its own copy of the rows from the states on."""

    def __init__(
        self, scratch: Scratch, code: Code[Doubles, Ints, Int], steps: Int, columns: Int
    ) -> None:
        self.frame = code.program.rows - code.program.first_state
        super().__init__(code, scratch.packs(code.program.rows + steps * self.frame, columns))
        self.step = Int.of(0)

    def enter(self, section: Int, step: Int) -> None:
        self.step = self.frame_number = step

    def row(self, number: Index) -> Packs:
        is_fixed = self.program.first_state > number
        return self.rows.at(number + choose(is_fixed, 0, self.step * self.frame))

    def next_state(self, number: Int) -> Packs:
        return self.rows.at(self.program.first_state + number + (self.step + 1) * self.frame)


class Reverse(Evaluator):
    """A row holds adjoints. Run backward, an instruction hands its result's to its operands."""

    def __init__(self, scratch: Scratch, code: Code[Doubles, Ints, Int], tape: Tape) -> None:
        super().__init__(code, scratch.packs(code.program.rows, tape.columns))
        self.tape, self.entries = tape, scratch.packs(code.program.entries.size)

    def operate(
        self, operation: Operation, out: Packs, operands: list[Packs], instruction: Instruction[Int]
    ) -> None:
        y, *x = map(self.tape.row, instruction[1 : 2 + operation.arity])
        for column in loop(self.columns):
            slopes = operation.differentiate(y[column], [row[column] for row in x])
            for slope, total in zip(slopes, operands, strict=True):
                total[column] += chain(slope, out[column])

    def multiply(self, matrix: Matrix) -> None:
        def adjoint(i: Int, column: Int) -> Pack:
            return self.rows[matrix.out + i, column]

        def operand(j: Int, column: Int) -> Pack:
            return self.tape.row(matrix.operand_row(j))[column]

        def to_operand(j: Int, column: Int, total: Pack) -> None:
            self.rows[matrix.operand_row(j), column] += total

        def entry(j: Int, i: Int) -> Pack:
            return self.entries[matrix.entry(i, j)]

        def to_entry(j: Int, i: Int, total: Pack) -> None:
            self.entries[matrix.entry(i, j)] = total

        height, length, columns = matrix.height, matrix.length, self.columns
        product((length, height, columns), lambda j, i: matrix.weight(i, j), adjoint, to_operand)
        # Transposed, so that successive patches lie side by side in memory.
        product((length, columns, height), operand, lambda k, i: adjoint(i, k), to_entry, entry)


class Adjoint(TimeLoop):
    """Lanes are samples. Its adjoints are halves: `collect` adds the factor 2 of a square."""

    def __init__(
        self, scratch: Scratch, data: TrainingData[Doubles, Ints, Int], columns: Int
    ) -> None:
        program, self.data, self.steps = data.program, data, data.forcing.shape[0] - 1
        self.matrices = scratch.doubles(program.entries.size)
        code = Code(program, self.matrices, self.matrices)
        self.tape = Tape(scratch, code, self.steps, columns)
        super().__init__(scratch, self.tape, data.tiers)
        self.groups = self.columns = columns  # All are centres, but they share their orders.
        self.states, self.leaves = data.inputs.shape[1], program.leaves.shape[0]
        self.reverse = Reverse(scratch, code, self.tape)
        self.equip(scratch, data.delays, frames=self.steps)
        if self.newton:
            self.reverse.further = {CORRECTION: partial(self.newton.undo_correction, self.reverse)}
        self.by_order = self.new_memory(self.memory.sums, 1, columns, derivative=True)
        self.residuals = scratch.packs(data.targets.shape[1], self.states, columns)
        self.first_observed = self.steps + 1 - data.targets.shape[1]
        self.squares, self.are_orders_set = Variable(0.0), Variable(Int.of(0))

    def set_values(self, values: Doubles) -> None:
        for entry in loop(self.matrices.size):
            self.matrices[entry] = values[self.program.entries[entry]]
            self.reverse.entries[entry] = 0.0
        for leaf in loop(self.leaves):
            for column in loop(self.columns):
                self.tape.rows[leaf, column] = values[self.program.leaves[leaf, 0]]
                self.reverse.rows[leaf, column] = 0.0
        self.are_orders_set.value = 0

    def has_new_orders(self) -> Truth:
        return self.are_orders_set.value == 0

    def set_orders(self) -> None:
        super().set_orders()
        self.by_order.set_orders(self.reader(lambda rows: rows.order))
        self.are_orders_set.value = 1

    def is_kept(self, step: Int) -> Truth:
        return step < 0

    def _stretches(self) -> Iterator[tuple[Int, Int]]:
        for first in loop(0, self.steps + 1, STEPS_BETWEEN_LOOKS):
            with when(self.data.is_cancelled.watch(0) == 0):
                yield first, smaller(first + STEPS_BETWEEN_LOOKS, self.steps + 1)

    def add_samples(self, samples: Ints, backward: Truth) -> Pack:
        """The sum of these samples' squared errors. If `backward`, their adjoints pile up too."""
        self.squares.value = Pack.of(0)
        for start in loop(0, samples.size, self.columns * LANES):
            self._load(samples, start)
            for stretch in self._stretches():
                self.run_steps(*stretch, self.data.forcing.at)
            with when(backward):
                for memory in (self.memory, self.by_order):
                    memory.begin(lambda number, column: 0.0, lambda number, column: 0.0)
                self._clear(self.leaves, self.program.rows)
                if self.past:
                    self.past.ring.fill(0.0)
                for stretch in self._stretches():
                    for back in loop(*stretch):
                        self._step_back(self.steps - back)
        return self.squares.value.fold()

    def _load(self, samples: Ints, start: Int) -> None:
        """Spare lanes repeat the last sample, with no targets. The starts are the first leaves."""
        lanes, goals = self.columns * LANES, self.data.targets.at(0).size
        starts = self.tape.rows.lanes.part(0, self.states, lanes)
        residuals = self.residuals.lanes.part(0, goals, lanes)
        for lane in loop(lanes):
            sample = samples[smaller(start + lane, samples.size - 1)]
            inputs, targets = (
                self.data.inputs.at(sample),
                self.data.targets.at(sample).part(0, goals),
            )
            for state in loop(self.states):
                starts[state, lane] = inputs[state]
            for goal in loop(goals):
                residuals[goal, lane] = where(start + lane < samples.size, targets[goal], np.nan)

    def inspect(self, step: Int) -> None:
        with when(step >= self.first_observed):
            for state in loop(self.states):
                goal, x = self.residuals.at(step - self.first_observed, state), self.state(state)
                for column in loop(self.columns):
                    residual = where(isnan(goal[column]), 0.0, x[column] - goal[column])
                    goal[column] = residual
                    self.squares += residual * residual

    def _clear(self, first: Int, stop: Int) -> None:
        self.reverse.rows.part(first * self.columns, stop - first, self.columns).fill(0.0)

    def _step_back(self, step: Int) -> None:
        """Turn the adjoints of x(step) into those of x(step - 1), or at step 0 of the leaves."""
        program, adjoints = self.program, self.reverse.rows
        self._clear(program.first_state + program.carried.shape[0], program.rows)
        for state in loop(program.carried.shape[0]):
            own = adjoints.at(program.first_state + state)
            source = adjoints.at(program.carried[state, smaller(step, 1)])
            with when((step >= self.first_observed) & (state < self.states)):
                for column in loop(self.columns):
                    own[column] += self.residuals[step - self.first_observed, state, column]
            for column in loop(self.columns):
                source[column], own[column] = source[column] + own[column], 0.0
        section = choose(step == 0, Section.PROLOGUE, Section.STEP)
        self.tape.enter(section, step - 1)
        self.reverse.run(section, lambda *sums: self._undo_sums(step, *sums), backward=True)
        if self.past:
            with when(step > 0):
                self.past.retreat(step - 1, self.reverse.row)

    def _undo_sums(self, step: Int, first: Int, stop: Int) -> None:
        """ū(s) = Σ_t h_(t-s) ȳ(t), and ᾱ = Σ_s u(s) Σ_t (∂h_(t-s)/∂α) ȳ(t)."""
        adjoints = self.reverse.rows

        def driver(number: Int) -> Int:
            return choose(step > 0, self.sum(number).drive, self.sum(number).impulse)

        def adjoint(number: Int, column: Int) -> Pack:
            return adjoints[self.sum(number).out, column]

        def to_drive(number: Int, column: Int, total: Pack) -> None:
            adjoints[driver(number), column] += total
            adjoints[self.sum(number).base, column] += adjoint(number, column)

        def to_order(number: Int, column: Int, total: Pack) -> None:
            drive = self.tape.row(driver(number))[column]
            adjoints[self.sum(number).order, column] += chain(drive, total)

        for memory, store in ((self.memory, to_drive), (self.by_order, to_order)):
            memory.advance(self.steps + 1 - step, first, stop, self.columns, adjoint, store)

    def collect(self, gradient: Doubles) -> None:
        """Add the gradient of the summed squares, by value."""
        for leaf in loop(self.states, self.leaves):
            total = Variable(0.0)
            for column in loop(self.columns):
                total += self.reverse.rows[leaf, column]
            gradient[self.program.leaves[leaf, 0]] += 2 * total.value.fold()
        for entry in loop(self.matrices.size):
            gradient[self.program.entries[entry]] += 2 * self.reverse.entries[entry].fold()
