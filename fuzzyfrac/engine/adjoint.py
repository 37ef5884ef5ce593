"""The energy and its gradient in reverse mode: one pass forward on a tape, and one pass back.

The memory is linear, so its adjoint is the same memory run from the last step to the first.
"""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..jit import (
    LANES,
    Array,
    Int,
    Pack,
    Scratch,
    Variable,
    choose,
    loop,
    product,
    smaller,
    when,
    where,
)
from ..operations import Operation
from .machine import multiply_rows, operate_on_values
from .memory import Memory
from .modes import Modes, modes_for
from .program import (
    Instruction,
    Matrix,
    Problem,
    Program,
    Table,
    chain,
    feed_forcing,
    gather_matrices,
    interpret,
    operands_of,
)


class Fit(NamedTuple):
    """A program and the data that it should reproduce."""

    program: Program
    modes: Modes
    forcing: Table  # (steps + 1, forcing)
    inputs: Table  # (sample, state)
    targets: Table  # (sample, step, state), for the last steps; NaN where not observed.


def fit_of(problem: Problem, inputs: Table, targets: Table, steps: int) -> Fit:
    return Fit(
        problem.program, modes_for(steps + 1), problem.forcing(0, steps + 1), inputs, targets
    )


class Adjoint:
    """Frame t of the tape holds x(t), and all that the program makes of it."""

    def __init__(self, scratch: Scratch, fit: Fit, columns: Int) -> None:
        self.fit, self.program, self.columns = fit, fit.program, columns
        self.states, self.steps = fit.program.results.size, fit.forcing.shape[0] - 1
        self.tape = scratch.packs(self.steps + 1, fit.program.rows, columns)
        self.residuals = scratch.packs(fit.targets.shape[1], self.states, columns)
        self.adjoints = scratch.packs(fit.program.rows, columns)
        self.drive_adjoints = scratch.packs(self.states, columns)
        self.entry_adjoints = scratch.packs(fit.program.entries.size)
        self.matrices = scratch.doubles(fit.program.entries.size)
        self.gains = scratch.packs(self.states)
        self.memory = Memory(scratch, fit.modes, self.states, 1, columns)
        self.by_order = Memory(scratch, fit.modes, self.states, 1, columns, derivative=True)
        self.first_observed = self.steps + 1 - fit.targets.shape[1]
        self.log_dt = np.log(fit.program.dt)

    def set_values(self, values: Array) -> None:
        program = self.program
        gather_matrices(program, values, self.matrices)
        for step in loop(self.steps):
            for leaf in loop(program.leaves.size):
                self.tape[step, self.states + leaf] = values[program.leaves[leaf]]
            feed_forcing(program, self.tape[step], self.fit.forcing[step + 1], self.columns)
        for memory in (self.memory, self.by_order):
            memory.set_orders(lambda state, _: values[state])
        for state in loop(self.states):
            self.gains[state] = np.exp(values[state] * self.log_dt)
        self.adjoints.fill(0.0)
        self.entry_adjoints.fill(0.0)

    def add_samples(
        self, first: Int, stop: Int, sample_at: Callable[[Int], Any], backward: Any
    ) -> Pack:
        """The sum of these samples' squared errors. If `backward`, their adjoints pile up too."""
        squares = Variable(0.0)
        for start in loop(first, stop, self.columns * LANES):
            self._load(start, stop, sample_at)
            self._forward()
            for row in loop(self.residuals.shape[0]):
                for state in loop(self.states):
                    goal, x = (
                        self.residuals[row, state],
                        self.tape[self.first_observed + row, state],
                    )
                    for column in loop(self.columns):
                        goal[column] = residual = where(
                            np.isnan(goal[column]), 0.0, x[column] - goal[column]
                        )
                        squares += residual * residual
            with when(backward):
                self._backward()
        return Pack.of(squares.value).fold(operator.add)

    def _load(self, start: Int, stop: Int, sample_at: Callable[[Int], Any]) -> None:
        """Spare lanes repeat the last sample, with no targets."""
        slots, goals = self.columns * LANES, self.fit.targets[0].size
        starts = self.tape[0].lanes.reshape(self.states, slots)
        residuals = self.residuals.lanes.reshape(goals, slots)
        for slot in loop(slots):
            sample = sample_at(smaller(start + slot, stop - 1))
            inputs, targets = self.fit.inputs[sample], self.fit.targets[sample].reshape(goals)
            for state in loop(self.states):
                starts[state, slot] = inputs[state]
            for goal in loop(goals):
                residuals[goal, slot] = where(start + slot < stop, targets[goal], np.nan)

    def _drive(self, step: Int, state: Int, column: Int) -> Any:
        return self.gains[state] * self.tape[step - 1, self.program.results[state], column]

    def _forward(self) -> None:
        self.memory.begin(lambda state, column: self.tape[0, state, column], self.program.caputo)
        for step in loop(1, self.steps + 1):
            rows = self.tape[step - 1]
            interpret(
                self.program,
                self.matrices,
                lambda operation, instruction: operate_on_values(operation, instruction, rows),
                lambda matrix: multiply_rows(matrix, rows, self.columns),
            )

            def keep(state: Int, column: Int, value: Pack) -> None:
                self.tape[step, state, column] = value

            self.memory.advance(step, lambda state, column: self._drive(step, state, column), keep)

    def _backward(self) -> None:
        """Half the adjoints: the factor 2 of a square's derivative is left for `collect`."""
        for memory in (self.memory, self.by_order):
            memory.begin(lambda state, column: 0.0, Int.of(0))
        for state in loop(self.states):
            self.adjoints[state] = 0.0
        for back in loop(1, self.steps + 2):
            step = self.steps + 1 - back
            with when(step >= self.first_observed):
                for state in loop(self.states):
                    for column in loop(self.columns):
                        self.adjoints[state, column] += self.residuals[
                            step - self.first_observed, state, column
                        ]
            self._through_orders(back, step)
            with when(step > 0):
                self._through_memory(back, step)
                rows = self.tape[step - 1]
                interpret(
                    self.program,
                    self.matrices,
                    lambda operation, instruction: self._undo(operation, instruction, rows),
                    lambda matrix: self._undo_product(matrix, rows),
                    backward=True,
                )

    def _state_adjoint(self, state: Int, column: Int) -> Any:
        return self.adjoints[state, column]

    def _through_orders(self, back: Int, step: Int) -> None:
        """∂E/∂α = Σ_s u(s) Σ_t (∂h_(t-s)/∂α) x̄(t), where u(0) is x(0) unless Caputo's."""

        def add(state: Int, column: Int, total: Pack) -> None:
            start = where(self.program.caputo == 1, 0.0, self.tape[0, state, column])
            drive = where(step > 0, self._drive(choose(step > 0, step, 1), state, column), start)
            self.adjoints[self.states + state, column] += chain(drive, total)

        self.by_order.advance(back, self._state_adjoint, add)

    def _through_memory(self, back: Int, step: Int) -> None:
        """Turn the adjoint of x(step) into those of the program's results."""
        program = self.program

        def keep(state: Int, column: Int, total: Pack) -> None:
            self.drive_adjoints[state, column] = total

        self.memory.advance(back, self._state_adjoint, keep)
        for first, stop in ((0, self.states), (program.sources.size, program.rows)):
            for row in loop(first, stop):
                self.adjoints[row] = 0.0
        for state in loop(self.states):
            for column in loop(self.columns):
                total = self.drive_adjoints[state, column]
                self.adjoints[program.results[state], column] += self.gains[state] * total
                # dt^α depends on the order too.
                self.adjoints[self.states + state, column] += chain(
                    self.log_dt * self._drive(step, state, column), total
                )

    def _undo(self, operation: Operation, instruction: Instruction, rows: Array) -> None:
        operands, adjoints = (operands_of(operation, instruction, x) for x in (rows, self.adjoints))
        for column in loop(self.columns):
            adjoint = self.adjoints[instruction.out, column]
            slopes = operation.slopes(rows[instruction.out, column], *(x[column] for x in operands))
            for slope, total in zip(slopes, adjoints, strict=True):
                total[column] += chain(slope, adjoint)

    def _undo_product(self, matrix: Matrix, rows: Array) -> None:
        def adjoint(i: Int, column: Int) -> Any:
            return self.adjoints[matrix.out + i, column]

        def to_operand(j: Int, column: Int, total: Pack) -> None:
            self.adjoints[matrix.operand(j), column] += total

        def to_entry(i: Int, j: Int, total: Pack) -> None:
            self.entry_adjoints[matrix.entry(i, j)] += total

        height, depth, columns = matrix.height, matrix.depth, self.columns
        product((depth, height, columns), lambda j, i: matrix.weight(i, j), adjoint, to_operand)
        product(
            (height, columns, depth),
            adjoint,
            lambda column, j: rows[matrix.operand(j), column],
            to_entry,
        )

    def collect(self, gradient: Array) -> None:
        """Add the gradient of the summed squares, by value."""
        for leaf in loop(self.program.leaves.size):
            total = Variable(0.0)
            for column in loop(self.columns):
                total += self.adjoints[self.states + leaf, column]
            gradient[self.program.leaves[leaf]] += 2 * total.value.fold(operator.add)
        for entry in loop(self.program.entries.size):
            gradient[self.program.entries[entry]] += 2 * self.entry_adjoints[entry].fold(
                operator.add
            )
