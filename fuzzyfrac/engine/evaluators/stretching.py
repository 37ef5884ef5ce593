"""How tangents to the start grow, for Lyapunov exponents.

Before a tangent overflows or falls in line with an earlier one, they are made orthonormal again.
The same linear map acts on all that their memories hold, so the run goes on exactly as it would.
"""

import math
from collections.abc import Callable, Iterator
from typing import Generic, NamedTuple

import numpy as np

from ...checks import Floats
from ...jit import (
    LANES,
    Doubles,
    F,
    Int,
    Ints,
    Mask,
    Pack,
    Packs,
    Scratch,
    Variable,
    kernel,
    loop,
    when,
)
from ...jit.maths import log, sqrt, where
from ...threads import Pool
from ..loop import Run, Window
from ..schedule import Batch, plan
from ..tiles import Along, Tile, Tiling
from .crisp import CenterLoop, Trajectories, empty_trajectories
from .tangents import Tangents

LARGEST_SQUARE = 1e100
SMALLEST_SHARE = 1e-6  # Of a tangent's square, in the part that is its own.


class Stretches(NamedTuple, Generic[F]):
    center: F  # (point, kept, result)
    diverged_at: F  # (point,)
    logs: F  # (point, kept, tangent): the log of its length across the earlier tangents.


class Frame:
    """Gram and Schmidt's process on the tangents, which are the columns from 1 on."""

    def __init__(self, scratch: Scratch, states: Int, count: Int) -> None:
        self.states, self.count = states, count
        self.own = scratch.packs(count, states)  # Each tangent, less its shares of earlier ones.
        self.shares = scratch.packs(count, count)
        self.squares, self.factors, self.logs = (scratch.packs(count) for _ in range(3))

    def _dot(self, j: Int, k: Int) -> Pack:
        total = Variable(0.0)
        for i in loop(self.states):
            total += self.own[j, i] * self.own[k, i]
        return total.value

    def measure(self, state: Callable[[Int], Packs], is_eager: bool = False) -> Mask:
        """Find the shares and squares. Gives the lanes whose tangents are due to be renewed."""
        is_due, is_sound = Variable(float(is_eager)), Variable(1.0)
        for k in loop(self.count):
            for i in loop(self.states):
                self.own[k, i] = state(i)[1 + k]
            whole = self._dot(k, k)
            for j in loop(k):
                self.shares[j, k] = share = self._dot(j, k) / self.squares[j]
                for i in loop(self.states):
                    self.own[k, i] -= share * self.own[j, i]
            self.squares[k] = square = self._dot(k, k)
            is_extreme = (square > LARGEST_SQUARE) | (square < 1 / LARGEST_SQUARE)
            is_due.value = where(is_extreme | (square < SMALLEST_SHARE * whole), 1.0, is_due.value)
            is_sound.value = where((whole > 0) & (whole < np.inf), is_sound.value, 0.0)
        return is_due.value * is_sound.value > 0

    def renew(self, lanes: Mask, rows: Iterator[Packs]) -> None:
        for k in loop(self.count):
            # A tangent with nothing of its own left stays zero, and its exponent is -inf.
            square = where(lanes & (self.squares[k] > 0), self.squares[k], 1.0)
            self.factors[k], self.squares[k] = 1 / sqrt(square), self.squares[k] / square
            self.logs[k] += 0.5 * log(square)
        for row in rows:
            for k in loop(1, self.count):
                for j in loop(k):
                    row[1 + k] = where(
                        lanes, row[1 + k] - self.shares[j, k] * row[1 + j], row[1 + k]
                    )
            for k in loop(self.count):
                row[1 + k] *= self.factors[k]

    def log_length(self, k: Int) -> Pack:
        return self.logs[k] + 0.5 * log(self.squares[k])


class StretchLoop(CenterLoop):
    def __init__(
        self,
        scratch: Scratch,
        run: Run[Doubles, Ints, Int],
        directions: Doubles,
        out: Stretches[Doubles],
    ) -> None:
        rows = scratch.packs(run.code.program.rows, 1 + directions.shape[1])
        tangents = Tangents(run.code, rows, run.kept, Int.of(0))
        super().__init__(scratch, tangents, run, Trajectories(out.center, out.diverged_at))
        self.tangents, self.directions, self.out = tangents, directions, out
        self.frame = Frame(scratch, *directions.shape)

    def start_tile(self, tile: Tile) -> None:
        self.tile = self.tangents.tile = tile

    def load(self) -> None:
        super().load()
        self.frame.logs.fill(0.0)
        for state in loop(self.frame.states):
            for k in loop(self.frame.count):
                self.evaluator.rows[self.program.carried[state, 0], 1 + k] = self.directions[
                    state, k
                ]

    def inspect(self, step: Int) -> None:
        super().inspect(step)
        lanes = self.frame.measure(self.state)
        with when(lanes.any()):
            self.frame.renew(lanes, self.carried())

    def record(self) -> None:
        for k, (store,) in self.tile.writers((self.kept_row.value,), self.out.logs):
            store(self.frame.log_length(k))
        super().record()


@kernel
def stretch(
    scratch: Scratch,
    run: Run[Doubles, Ints, Int],
    window: Window[Doubles, Int],
    directions: Doubles,
    out: Stretches[Doubles],
) -> None:
    StretchLoop(scratch, run, directions, out).run_window(window)


def stretches(batch: Batch, directions: Floats, pool: Pool) -> Stretches:
    """For tangents that start as the columns of `directions`, shaped (state, tangent)."""
    (points, kept, _), count = batch.shape, directions.shape[1]
    out = Stretches(*empty_trajectories(batch), np.empty((points, kept, count)))
    job = plan(batch, pool, count, may_pack=False)
    # A point's tangents act on each other, so they must share a tile and a lane.
    tiling = Tiling(Along.POINTS.value, 1, count, count, 1, math.ceil(points / LANES))
    job = job._replace(run=job.run._replace(tiling=tiling), columns=2 + count + count**2 / 8)
    job.execute(stretch, pool, lambda _: (directions, out))
    return out
