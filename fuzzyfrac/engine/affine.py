"""Affine arithmetic: a state is its centre plus Σ generator · ε, for unknown ε in [-1, 1].

There is a generator for each fuzzy input, and one for the linearisation error of each nonlinear
operation at each step. Keeping them apart lets errors cancel, as intervals cannot.
Each lane follows one box of inputs.
"""

from typing import Any, NamedTuple

import numpy as np

from ..jit import LANES, Array, Int, Pack, Scratch, Variable, kernel, loop, smaller, when, where
from ..operations import Ball, Operation
from .enclosure import Bounds, Enclosure, Goal
from .machine import Machine, Run, Window, multiply_rows
from .program import Instruction, Matrix, Table, chain_columns, operands_of


class Boxes(NamedTuple):
    """Boxes of inputs, as offsets from the peaks, and what a run finds out about each."""

    middle: Table  # (box, input)
    half: Table  # (box, input): half the side.
    blame: Table  # (box, input): how much each side adds to the errors.
    unsettled: Table  # (box,): 1 if the box's bounds are too loose, else 0.


class Affine(Machine):
    """A row is the centre, the inputs' generators, then the errors' generators step by step."""

    def __init__(
        self, scratch: Scratch, run: Run, input_of: Array, boxes: Boxes, goal: Goal, bounds: Bounds
    ) -> None:
        self.inputs = boxes.middle.shape[1]
        super().__init__(scratch, run, 1, 1 + self.inputs + run.steps * run.program.noises)
        self.input_of, self.boxes = input_of, boxes
        self.blame = scratch.packs(self.inputs)
        self.forms = scratch.packs(run.kept.size, self.states, self.inputs + 2)
        self.enclosure = Enclosure(scratch, goal, bounds)

    def _box(self, lane: Int) -> Int:
        return smaller(self.tile * LANES + lane, self.boxes.middle.shape[0] - 1)

    def load(self) -> None:
        self.load_centers(lambda column, lane: 0)
        self.blame.fill(0.0)
        for row, source in self.varying_rows():
            side = self.input_of[source]
            with when(side >= 0):
                for lane in loop(LANES):
                    self.rows.lanes[row, 0, lane] += self.boxes.middle[self._box(lane), side]
                    self.rows.lanes[row, 1 + side, lane] = self.boxes.half[self._box(lane), side]

    def begin(self) -> None:
        self.memory.drives.fill(0.0)  # A generator has no past before the step that makes it.
        super().begin()

    def evaluate(self, step: Int) -> None:
        self.first_new = 1 + self.inputs + (step - 1) * self.program.noises
        self.live = self.first_new + self.program.noises
        super().evaluate(step)

    def remember(self, step: Int) -> None:
        self.memory.advance(step, self.drive, self.set_state, self.live)

    def multiply(self, matrix: Matrix) -> None:
        multiply_rows(matrix, self.rows, self.live)

    def operate(self, operation: Operation, instruction: Instruction) -> None:
        out, operands = self.rows[instruction.out], operands_of(operation, instruction, self.rows)
        balls = [Ball(x[0], _magnitude(x, 1, self.live)) for x in operands]
        line = operation.linearise(operation.value(*(x.center for x in balls)), *balls)
        out[0] = line.center
        chain_columns(out, line.slopes, operands, self.live)
        if not operation.is_linear(*[True] * operation.arity):
            with when(instruction.noise >= 0):
                out[self.first_new + instruction.noise] = line.error
                self._assign_blame(line.error, operands)

    def _assign_blame(self, error: Pack, operands: list[Array]) -> None:
        for x in operands:
            weight = error / _magnitude(x, 1, 1 + self.inputs)
            for side in loop(self.inputs):
                share = weight * abs(x[1 + side])
                self.blame[side] += where(share < np.inf, share, 0.0)

    def record(self, row: Int) -> None:
        live = 1 + self.inputs + self.run.kept[row] * self.program.noises
        for state in loop(self.states):
            form, x = self.forms[row, state], self.rows[state]
            for k in loop(1 + self.inputs):
                form[k] = x[k]
            # A huge error comes with a huge centre. The margin covers rounding in their difference.
            form[1 + self.inputs] = (1 + 1e-9) * _magnitude(x, 1 + self.inputs, live)

    def finish(self) -> None:
        boxes = self.boxes
        for lane in loop(smaller(LANES, boxes.middle.shape[0] - self.tile * LANES)):
            box = self._box(lane)
            boxes.unsettled[box] = self.enclosure.add(
                boxes.middle[box],
                boxes.half[box],
                lambda row, state, k: self.forms.lanes[row, state, k, lane],
            )
            for side in loop(self.inputs):
                boxes.blame[box, side] = self.blame.lanes[side, lane]


def _magnitude(x: Array, first: Any, stop: Any) -> Pack:
    total = Variable(0.0)
    for k in loop(first, stop):
        total += abs(x[k])
    return Pack.of(total.value)


@kernel
def affine(
    scratch: Scratch,
    run: Run,
    window: Window,
    input_of: Array,
    boxes: Boxes,
    goal: Goal,
    bounds: Bounds,
) -> None:
    Affine(scratch, run, input_of, boxes, goal, bounds).run_window(window)
