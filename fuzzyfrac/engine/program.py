"""A right-hand side as plain data, and the loop that interprets it."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..jit import LANES, Array, Int, Pack, loop, smaller, switch, where
from ..operations import OPERATIONS, Operation

Table = Any  # A NumPy array in Python, and an `Array` inside a kernel. So too for numbers.

PRODUCT = "product"
CODES = {name: code for code, name in enumerate([*OPERATIONS, PRODUCT])}


class Instruction(NamedTuple):
    """rows[out] = operation(rows[a], rows[b]).

    A product fills `height` rows from `out` on. Its `depth` operands are listed from
    `Program.operands[a]`, and its matrix from `Program.entries[b]`.
    """

    code: Any
    out: Any
    a: Any
    b: Any
    height: Any = 0
    depth: Any = 0
    noise: Any = -1  # Its number among the operations whose linearisation has an error.


class Program(NamedTuple):
    """Instructions on rows: first the states, then leaves, then forcings, then results.

    A leaf is a parameter or a constant; the first leaves are the orders. Their numbers are kept
    apart, in a vector of values, so that one program serves every model of the same form.
    """

    instructions: Table
    operands: Table
    entries: Table  # For each matrix entry, its index among the values.
    leaves: Table  # For each leaf, its index among the values.
    sources: Table  # For each state and leaf, its column in a batch, or -1 if all points share it.
    results: Table  # For each state, the row that holds its right-hand side.
    forcings: Any
    rows: Any
    depth: Any  # The most operands of any product.
    noises: Any
    caputo: Any
    dt: Any


class Problem(NamedTuple):
    """All that the engine needs of a model."""

    program: Program
    values: Table
    forcing: Callable[[int, int], Table]  # (first, stop) -> (step, forcing), for those steps.


def in_panels(matrix: Table) -> Table:
    """A matrix in the order that kernels keep it: eight rows at a time, column by column."""
    return np.concatenate(
        [matrix[top : top + LANES].T.ravel() for top in range(0, len(matrix), LANES)]
    )


class Matrix:
    """A product instruction inside a kernel."""

    def __init__(self, program: Program, instruction: Instruction, matrices: Array) -> None:
        self.height, self.depth, self.out = instruction.height, instruction.depth, instruction.out
        self._program, self._instruction, self._matrices = program, instruction, matrices

    def operand(self, j: Int) -> Any:
        return self._program.operands[self._instruction.a + j]

    def entry(self, i: Int, j: Int) -> Any:
        top = i - i % LANES
        return (
            self._instruction.b
            + top * self.depth
            + j * smaller(self.height - top, LANES)
            + i % LANES
        )

    def weights(self, top: Int, j: Int) -> Any:
        """Column j's weights from row `top`, a multiple of eight, as one pack."""
        return self._matrices.read(self.entry(top, j), self.height - top)

    def weight(self, i: Int, j: Int) -> Any:
        return self._matrices[self.entry(i, j)]


def gather_matrices(program: Program, values: Array, matrices: Array) -> None:
    for entry in loop(program.entries.size):
        matrices[entry] = values[program.entries[entry]]


def feed_forcing(program: Program, rows: Array, forcing: Array, columns: Any) -> None:
    for i in loop(forcing.size):
        for column in loop(columns):
            rows[program.sources.size + i, column] = forcing[i]


def interpret(
    program: Program,
    matrices: Array,
    operate: Callable[[Operation, Instruction], None],
    multiply: Callable[[Matrix], None],
    *,
    backward: bool = False,
) -> None:
    """Run the instructions, with the given meanings for operations and products."""
    count = program.instructions.shape[0]
    for position in loop(count):
        fields = program.instructions[count - 1 - position if backward else position]
        instruction = Instruction(*(fields[i] for i in range(len(Instruction._fields))))
        for name in switch(instruction.code, list(CODES)):
            if name == PRODUCT:
                multiply(Matrix(program, instruction, matrices))
            else:
                operate(OPERATIONS[name], instruction)


def operands_of(operation: Operation, instruction: Instruction, rows: Array) -> list[Array]:
    return [rows[row] for row in (instruction.a, instruction.b)[: operation.arity]]


def chain(slope: Any, change: Pack) -> Any:
    """slope · change, where a zero wins over inf and NaN, as for sqrt at a constant zero."""
    if isinstance(slope, float):
        return slope * change
    return where((slope == 0) | (change == 0), 0.0, slope * change)


def chain_columns(out: Array, slopes: Sequence[Any], operands: list[Array], stop: Int) -> None:
    """out = Σ slope · operand, in the columns from 1 to `stop`: derivatives, or generators."""
    for k in loop(1, stop):
        first, *rest = (chain(slope, x[k]) for slope, x in zip(slopes, operands, strict=True))
        out[k] = sum(rest, first)
