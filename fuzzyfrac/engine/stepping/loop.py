"""The time loop. It knows no equation: the program describes the whole step."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Generic, NamedTuple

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
    smaller,
    when,
)
from ...jit.maths import where
from ...program.instructions import Section, Sum
from ..evaluators.evaluator import Evaluator
from ..problem import Code
from .memory.memory import Memory
from .memory.tiers import Tiers
from .newton import ImplicitSolver
from .past import Delays, Past
from .tiles import Tile, Tiling


class TimeLoop:
    """Takes an evaluator's rows from step to step. Subclasses fill the leaves, and take results."""

    def __init__(
        self,
        scratch: Scratch,
        evaluator: Evaluator,
        tiers: Tiers[Doubles, Ints, Int],
        groups: Index = 1,
    ) -> None:
        """The first `groups` columns are centres. If there are several, there are no others."""
        self.evaluator, self.program, self.groups = evaluator, evaluator.program, groups
        self.width = evaluator.rows.shape[-1]
        self.apart = choose(self.program.orders_vary > 0, groups, 1)  # Groups with own orders.
        sums = self.program.sums.shape[0]
        self.new_memory = partial(Memory, scratch, tiers, is_late=self.program.is_implicit)
        self.memory = self.new_memory(sums, self.apart, self.width // self.apart)
        self.past: Past | None = None
        self.newton: ImplicitSolver | None = None

    def equip(
        self, scratch: Scratch, delays: Delays[Doubles, Ints, Int] | tuple[()], frames: Index = 1
    ) -> None:
        """Add what delays and implicit steps need, if the program has them."""
        if delays:
            cells = self.evaluator.cells
            self.past = Past(scratch, delays, self.program, cells, self.groups, self.width)
        if self.program.is_implicit:
            self.newton = ImplicitSolver(scratch, self.evaluator, self.groups, frames)

    def carried(self) -> Iterator[Packs]:
        """Every row that a run may carry from step to step, for a loop with one group.

        A linear map on the companions of all these acts on the whole of their past.
        """
        arrays = [self.evaluator.rows, self.memory.tables, self.memory.bases]
        for array in arrays + ([self.past.ring] if self.past else []):
            rows = array.part(0, array.size // self.width, self.width)
            for number in loop(rows.shape[0]):
                yield rows.at(number)

    def run_steps(self, first: Int, stop: Int, forcing: Callable[[Int], Doubles]) -> None:
        """Reach each of these steps. `forcing(step)` is its row of the table of forcings."""
        for step in loop(first, stop):
            # Both passes share one copy of the interpreter, which is most of what is compiled.
            for turn in loop(choose(self.is_kept(step), 2, 1)):
                moving = choose(step == 0, Section.PROLOGUE, Section.STEP)
                section = choose(turn == 0, moving, Section.OUTPUTS)
                self.evaluator.enter(section, step - 1 + turn)
                self.evaluator.run(section, lambda first, stop: self._sums(step, first, stop))
                with when(turn == 0):
                    self._carry(step)
                self.evaluator.enter(Int.of(Section.OUTPUTS), step)
                with when(turn == 0):
                    self._feed(forcing(step))
                    self._feed_delays(step)
                    self.inspect(step)
                with when(turn == 1):
                    self.record()

    def _sums(self, step: Int, first: Int, stop: Int) -> None:
        with when(step == 0):
            self.begin()
        with when(step > 0):
            self.advance(step, first, stop)

    def sum(self, number: Int) -> Sum[Int]:
        return Sum(*(self.program.sums[number, field] for field in range(len(Sum._fields))))

    def reader(self, field: Callable[[Sum[Int]], Int]) -> Callable[[Int, Int], Pack]:
        return lambda number, column: self.evaluator.row(field(self.sum(number)))[column]

    def set_orders(self) -> None:
        self.memory.set_orders(self.reader(lambda rows: rows.order))

    def begin(self) -> None:
        with when(self.has_new_orders()):
            self.set_orders()
        if self.newton:
            self.newton.begin()
        self.memory.begin(
            self.reader(lambda rows: rows.impulse), self.reader(lambda rows: rows.base)
        )

    def advance(self, step: Int, first: Int, stop: Int) -> None:
        width = self.evaluator.columns // self.apart
        self.memory.advance(
            step, first, stop, width, self.reader(lambda rows: rows.drive), self.store_sum
        )

    def store_sum(self, number: Int, column: Int, value: Pack) -> None:
        self.evaluator.row(self.sum(number).out)[column] = value

    def _carry(self, step: Int) -> None:
        evaluator, carried = self.evaluator, self.program.carried
        for i in loop(carried.shape[0]):
            source, state = evaluator.row(carried[i, smaller(step, 1)]), evaluator.next_state(i)
            for column in loop(evaluator.columns):
                state[column] = source[column]

    def _feed(self, forcing: Doubles) -> None:
        first = self.program.first_state + self.program.carried.shape[0]
        for i in loop(self.program.forcings.shape[0]):
            pack = self.pick(forcing, self.program.forcings.at(i))
            for group in loop(self.groups):
                self.evaluator.row(first + i)[group] = pack

    def _feed_delays(self, step: Int) -> None:
        if self.past:
            with when(self.past.count > 0):
                with when(step == 0):
                    self.past.begin(self.evaluator.row, self.point)
                self.past.advance(step, self.evaluator.row)

    def point(self, group: Index, lane: Int) -> Int:
        """Whose lags this lane has."""
        return Int.of(0)

    def pick(self, numbers: Doubles, cells: Ints) -> Pack:
        if self.evaluator.cells == 1:
            return numbers[cells[0]]
        return numbers.pick([cells[lane] for lane in range(LANES)])

    def state(self, number: Int) -> Packs:
        return self.evaluator.row(self.program.first_state + number)

    def has_new_orders(self) -> Truth:
        """Whether the orders may differ from those of the last run."""
        raise NotImplementedError

    def is_kept(self, step: Int) -> Truth:
        raise NotImplementedError

    def inspect(self, step: Int) -> None:
        """Look at the states, after every step."""

    def record(self) -> None:
        """Take the results of a kept step."""


class Run(NamedTuple, Generic[F, I, N]):
    """What stays the same over all the calls of one job."""

    code: Code[F, I, N]
    tiers: Tiers[F, I, N]
    tiling: Tiling[N]
    centers: F  # (point, source): the starts, then the parameters that differ by point.
    kept: I  # The steps to record, ascending.
    delays: Delays[F, I, N] | tuple[()] = ()


class Window(NamedTuple, Generic[F, N]):
    """The part of a job that one call does: many whole tiles, or some steps of one."""

    first_tile: N
    stop_tile: N
    first_step: N
    stop_step: N
    first_kept: N
    forcing: F  # (step, forcing)


class TiledLoop(TimeLoop):
    """Runs the tiles of a batch of points."""

    def __init__(
        self, scratch: Scratch, evaluator: Evaluator, run: Run[Doubles, Ints, Int]
    ) -> None:
        super().__init__(scratch, evaluator, run.tiers, run.tiling.groups)
        self.equip(scratch, run.delays)
        self.scratch, self.run = scratch, run
        self.kept_row = Variable(Int.of(0))

    def run_window(self, window: Window[Doubles, Int]) -> None:
        self.scratch.claim()
        for number in loop(window.first_tile, window.stop_tile):
            self.start_tile(Tile(self.run.tiling, number))
            self._is_first = number == window.first_tile
            self.kept_row.value = window.first_kept
            with when(window.first_step == 0):
                self.load()
            first, stop = window.first_step, self.stop_step(window)
            self.run_steps(first, stop, lambda step: window.forcing.at(step - first))
            with when(window.stop_step > self.run.tiers.steps):
                self.finish()

    def start_tile(self, tile: Tile) -> None:
        self.tile = tile

    def stop_step(self, window: Window[Doubles, Int]) -> Int:
        return window.stop_step

    def has_new_orders(self) -> Truth:
        return self._is_first | (self.program.orders_vary > 0)

    def is_kept(self, step: Int) -> Truth:
        return step == self.run.kept[smaller(self.kept_row.value, self.run.kept.size - 1)]

    def record(self) -> None:
        for i in loop(self.program.results.size):
            result = self.evaluator.row(self.program.results[i])
            self.write((self.kept_row.value, i * self.evaluator.cells), result)
        self.kept_row += 1

    def load(self) -> None:
        """Start the leaves as crisp."""
        program, rows = self.program, self.evaluator.rows
        first_forcing = program.first_state + program.carried.shape[0]
        rows.part(0, first_forcing + program.forcings.shape[0], self.width).fill(0.0)
        for leaf in loop(program.leaves.shape[0]):
            for group in loop(self.groups):
                rows[leaf, group] = self.pick(self.run.code.values, program.leaves.at(leaf))
        for leaf, lane, source in self.varying_cells():
            for group in loop(self.groups):
                rows.lanes[leaf, group, lane] = self.run.centers[self.point(group, lane), source]

    def point(self, group: Index, lane: Int) -> Int:
        """Spare lanes repeat the last point."""
        return smaller(self.tile.point(group, lane), self.run.centers.shape[0] - 1)

    def varying_cells(self) -> Iterator[tuple[Int, Int, Int]]:
        """(leaf, lane, column of the batch), for all that differs by point."""
        for leaf in loop(self.program.sources.shape[0]):
            for lane in loop(LANES):
                source = self.program.sources[leaf, lane % self.evaluator.cells]
                with when(source >= 0):
                    yield leaf, lane, source

    def note_failure(
        self, failed_at: Packs, column: Index, step: Int, watched: Callable[[Packs], Sequence[Pack]]
    ) -> None:
        """Keep the first step at which any of `watched(state)` was not finite."""
        probe = Variable(0.0)
        for number in loop(self.program.carried.shape[0]):
            for value in watched(self.state(number)):
                probe += 0 * value
        total = probe.value if self.evaluator.cells == 1 else probe.value.fold()
        with when((total != 0).any()):
            first = failed_at[column]
            failed_at[column] = where((total != 0) & (first < 0), step.as_pack(), first)

    def write(self, index: tuple[Int, Int], result: Packs) -> None:
        """Store a row of results at this (kept step, state)."""
        raise NotImplementedError

    def finish(self) -> None:
        """Write what is known only after the last step."""
