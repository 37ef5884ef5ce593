"""The paper's forward sensitivities (64-72): each companion is the derivative by one unknown."""

from typing import Generic, NamedTuple

import numpy as np

from ...checks import Integers
from ...jit import Doubles, F, Int, Ints, Pack, Packs, Real, Scratch, kernel, loop, when
from ...jit.maths import where
from ...operations import Operation
from ...program.instructions import Instruction
from ...threads import Pool
from ..loop import Run, Window
from ..problem import Code
from ..schedule import Batch, plan
from ..tiles import Tile
from .crisp import CenterLoop, Trajectories, empty_trajectories, trajectories
from .evaluator import Evaluator, Matrix, chain, chain_columns

MOST_COLUMNS = 19


class Derivatives(NamedTuple, Generic[F]):
    center: F  # (point, kept, result)
    diverged_at: F  # (point,)
    slopes: F  # (point, kept, result, unknown)


class Tangents(Evaluator):
    """A row is the value, then its derivatives."""

    tile: Tile

    def __init__(
        self, code: Code[Doubles, Ints, Int], rows: Packs, unknown_of: Ints, in_matrices: Int
    ) -> None:
        """`unknown_of` has each value's number among the unknowns, or -1."""
        super().__init__(code, rows)
        self.unknown_of, self.in_matrices = unknown_of, in_matrices

    def add_explicit(self, row: Int, value_index: Int, term: Real) -> None:
        """Add a term to the row's derivative by this value, if the tile holds that derivative."""
        tile, lanes = self.tile, Pack.lane_numbers()
        offset = self.unknown_of[value_index] - tile.first_companion
        with when((offset >= 0) & (offset < tile.tiling.columns * tile.per_column)):
            lane = where(tile.by_point, lanes, (offset % tile.per_column).as_pack())
            self.rows[row, 1 + offset // tile.per_column] += where(lanes == lane, term, 0.0)

    def operate(
        self, operation: Operation, out: Packs, operands: list[Packs], instruction: Instruction[Int]
    ) -> None:
        centers = [x[0] for x in operands]
        out[0] = value = operation.apply(centers)
        chain_columns(out, operation.differentiate(value, centers), operands, self.columns)

    def multiply(self, matrix: Matrix) -> None:
        super().multiply(matrix)
        for i in loop(self.in_matrices * matrix.height):
            for j in loop(matrix.length):
                value_index = self.program.entries[matrix.entry(i, j)]
                self.add_explicit(matrix.out + i, value_index, matrix.operand(j, 0))


class TangentLoop(CenterLoop):
    """A second memory sums the drives with the weights ∂h_k/∂α, if an order may be an unknown."""

    def __init__(
        self,
        scratch: Scratch,
        tangents: Tangents,
        run: Run[Doubles, Ints, Int],
        out: Derivatives[Doubles],
    ) -> None:
        super().__init__(scratch, tangents, run, Trajectories(out.center, out.diverged_at))
        self.tangents, self.out, sums = tangents, out, self.program.sums.shape[0]
        self.by_order = self.new_memory(self.program.orders_vary * sums, 1, 1, derivative=True)

    def load(self) -> None:
        super().load()
        for leaf in loop(self.program.leaves.shape[0]):
            self.tangents.add_explicit(leaf, self.program.leaves[leaf, 0], 1.0)

    def start_tile(self, tile: Tile) -> None:
        self.tile = self.tangents.tile = tile

    def set_orders(self) -> None:
        super().set_orders()
        self.by_order.set_orders(self.reader(lambda rows: rows.order))

    def begin(self) -> None:
        super().begin()
        self.by_order.begin(self.reader(lambda rows: rows.impulse), lambda number, column: 0.0)

    def advance(self, step: Int, first: Int, stop: Int) -> None:
        def add(number: Int, _: Int, term: Pack) -> None:
            out, order = (self.tangents.row(x) for x in self.sum(number)[:2])
            for k in loop(1, self.width):
                out[k] += chain(order[k], term)

        super().advance(step, first, stop)
        with when(self.program.orders_vary > 0):
            self.by_order.advance(step, first, stop, 1, self.reader(lambda rows: rows.drive), add)

    def write(self, index: tuple[Int, Int], result: Packs) -> None:
        super().write(index, result)
        for k, (store,) in self.tile.writers(index, self.out.slopes):
            store(where(self.diverged_at[0] < 0, result[1 + k], np.nan))


@kernel
def tangents(
    scratch: Scratch,
    run: Run[Doubles, Ints, Int],
    window: Window[Doubles, Int],
    unknown_of: Ints,
    in_matrices: Int,
    out: Derivatives[Doubles],
) -> None:
    rows = scratch.packs(run.code.program.rows, 1 + run.tiling.columns)
    evaluator = Tangents(run.code, rows, unknown_of, in_matrices)
    TangentLoop(scratch, evaluator, run, out).run_window(window)


def derivatives(batch: Batch, unknown_of: Integers, count: int, pool: Pool) -> Derivatives:
    """Trajectories, and their derivatives by `count` unknowns.

    `unknown_of` says which of them each parameter is, and then each start if it goes that far.
    It is -1 for a fixed one. Values with the same number move together.
    """
    if not count:  # A model with a variable order may have no parameters.
        return Derivatives(*trajectories(batch, pool), np.empty((*batch.shape, 0)))
    graph = batch.problem.step
    unknown_of = np.concatenate([unknown_of, np.full(graph.size - len(unknown_of), -1)])
    shared = np.delete(unknown_of[: graph.parameters], list(batch.problem.varying))
    has_shared = bool((shared >= 0).any())
    out = Derivatives(*empty_trajectories(batch), np.empty((*batch.shape, count)))
    job = plan(
        batch, pool, count, most_columns=MOST_COLUMNS, may_pack=False, is_differentiated=has_shared
    )
    job.execute(tangents, pool, lambda _: (unknown_of, int(has_shared), out))
    return out
