"""The extremes of a function over nested boxes, one for each level. Every end is from a real run.

An ascent at each of 101 levels would be wasteful, since the leaders move little from one to the
next. So a level between two searched ones first inherits their leaders. Its own ascent then shows
how much that missed, and only targets that it missed are searched again at the levels beside it.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..checks import Flags, Floats, Integers
from ..threads import Pool
from .ascent import FIRST_STRIDE, Ascent, Box, columns, distinct, heights, seeds

VALUES_PER_CALL = 2**20  # Results this small stay in the cache.
VALUES_PER_ROUND = 2**22
FEWEST_PER_CALL = 16
SEEDS, FIRST_SEEDS = 256, 2048
# As parts of a target's tolerance: an inherited end that falls this short has that target searched
# again at the levels beside it, or has all targets searched again.
MISSED, ROUGH = 0.2, 0.5
# Few values share few runs, and so stall more. They get more levels and a finer tolerance.
FEW_VALUES = 1024
DEFAULT_SECONDS = 10.0  # Of one thread, by a rough estimate. This sets max_runs.
FEWEST_DEFAULT_RUNS = 200_000


class Settings(NamedTuple):
    rtol: float
    max_runs: int | None


class Function(NamedTuple):
    run: Callable[[Floats, Pool], Floats]  # From (run, input) to (run, value); NaN where one fails.
    center: Floats  # (value,): at the peaks.
    noise: Floats  # (value,): differences this small mean nothing.
    seconds: float  # Roughly, for one run among many.


class Leaders(NamedTuple):
    """What is kept of a finished ascent."""

    level: int
    points: Floats
    strides: Floats
    leader: Integers


class Levels:
    """`best` is (level, target): minus the lower ends, then the upper ones. Level 0 is the widest.

    `at`, if asked for, is (level, target, input): the inputs that reach them.
    """

    def __init__(
        self,
        function: Function,
        peaks: Floats,
        boxes: Sequence[Box],
        settings: Settings,
        pool: Pool,
        *,
        with_inputs: bool = False,
    ) -> None:
        self.function, self.boxes, self.pool = function, boxes, pool
        self.inputs, self.values = len(peaks), len(function.center)
        # Every target is sought in so many halvings of the range of levels.
        self.full_depth, margin = (4, 0.5) if self.values < FEW_VALUES else (2, 1.0)
        self.rtol = margin * settings.rtol
        sides = np.array([box.high - box.low for box in boxes])
        self.sizes = (sides / np.maximum(sides[0], 1e-300)).sum(axis=1)
        self.best = np.tile(heights(function.center[None]), (len(boxes), 1))
        self.at = np.tile(peaks, (*self.best.shape, 1)) if with_inputs else None
        seconds = function.seconds + 1e-9 * self.values + 3e-6
        default = max(FEWEST_DEFAULT_RUNS, int(DEFAULT_SECONDS / seconds))
        self.max_runs = settings.max_runs or default * math.ceil(self.inputs / 8) + 500 * len(boxes)
        self.spent, self.settled = (
            0,
            self.values,
        )  # So many values, from the first, are within rtol.
        self.per_call = max(FEWEST_PER_CALL, VALUES_PER_CALL // self.values // 8 * 8)

    def search(self) -> None:
        wide = np.flatnonzero(self.sizes).tolist()
        if wide:
            outer = self._ascend(0, self._seeds(FIRST_SEEDS, 0))
            if last := wide[-1]:
                self._fill(outer, self._ascend(last, self._seeds(SEEDS, last)), None, 0)
        for level in range(len(self.boxes) - 2, -1, -1):  # A narrower cut's runs lie in this one.
            is_wider = self.best[level + 1] > self.best[level]
            self.best[level, is_wider] = self.best[level + 1, is_wider]
            if self.at is not None:
                self.at[level, is_wider] = self.at[level + 1, is_wider]

    def _tolerance(self, best: Floats) -> Floats:
        width = best[: self.values] + best[self.values :]
        return np.tile(self.rtol * np.where(width < np.inf, width, 0) + self.function.noise, 2)

    def _seeds(self, count: int, level: int) -> tuple[Floats, Floats]:
        points = np.concatenate(list(seeds(self.inputs, count, level)))
        return distinct(points, np.full(points.shape, FIRST_STRIDE))[:2]

    def _afford(self, count: int, limit: int) -> int:
        """How many of these runs may be made. If not all, no value can be vouched for."""
        allowed = max(0, min(count, limit - self.spent))
        self.spent += allowed
        self.settled = self.settled if allowed == count else 0
        return allowed

    def _note(self, level: int, inputs: Floats, values: Floats) -> Floats:
        top = heights(values)
        if self.at is not None and len(won := np.flatnonzero(top > self.best[level])):
            self.at[level, won] = inputs[columns(values, won).argmax(axis=0)]
        np.maximum(self.best[level], top, out=self.best[level])
        return top

    def _run(self, level: int, ascent: Ascent, points: Floats, strides: Floats) -> Floats:
        inputs = ascent.box.inputs(points)
        values = self.function.run(inputs, self.pool.part(0.0))
        ascent.take(points, strides, values, self._note(level, inputs, values))
        return values

    def _offer(self, level: int, ascent: Ascent, points: Floats, strides: Floats) -> None:
        for first in range(0, len(points), 2 * self.per_call):
            part = slice(first, first + 2 * self.per_call)
            self._run(level, ascent, points[part], strides[part])

    def _ascend(
        self, level: int, *offers: tuple[Floats, Floats], sought: Flags | None = None
    ) -> Leaders:
        """Search one level from these first points, with up to half the runs that are left."""
        ascent = Ascent(self.boxes[level], 2 * self.values, self._tolerance)
        limit = self.spent + math.ceil((self.max_runs - self.spent) / 2)
        ascent.is_sought.reshape(2, -1)[:, self.settled :] = False
        if sought is not None:
            ascent.is_sought &= sought
        for number, (points, strides) in enumerate(offers):
            count = self._afford(len(points), limit)
            self._offer(level, ascent, points[:count], strides[:count])
            if not number:
                self.inherited = ascent.best.copy()
        most = max(
            1, VALUES_PER_ROUND // (ascent.probes_per_leader * max(self.values, 8 * self.inputs))
        )
        while len(ascent.points) and len(leaders := ascent.next_leaders(most)):
            probes = ascent.probes(leaders)
            points, strides, places = ascent.spelt_out(leaders, probes)
            if self.spent + len(points) > limit:
                self.settled = min(
                    self.settled, int(ascent.waiting().reshape(2, -1).any(axis=0).argmax())
                )
                break
            self.spent += len(points)
            followers = ascent.followers(leaders)
            points, strides = ascent.judge(
                followers, probes, places, self._run(level, ascent, points, strides)
            )
            count = self._afford(len(points), self.max_runs)
            self._offer(level, ascent, points[:count], strides[:count])
        self.pool.report(1 / len(self.boxes))
        return Leaders(level, ascent.points, ascent.strides, ascent.leader)

    def _inherit(self, level: int, outer: Leaders, inner: Leaders) -> tuple[Floats, Floats]:
        """For each target: its leaders at the two levels, and a point between them."""
        if not (len(outer.points) and len(inner.points)):
            return self._seeds(SEEDS, level)
        first, second = np.divmod(
            np.unique(outer.leader * len(inner.points) + inner.leader), len(inner.points)
        )
        a, b = outer.points[first], inner.points[second]
        strides = np.minimum(outer.strides[first], inner.strides[second])
        wide, own, narrow = self.sizes[[outer.level, level, inner.level]]
        share = (wide - own) / (wide - narrow) if wide > narrow else 0.0
        between = np.round((a + share * (b - a)) / strides) * strides
        is_inside = (0 < a) & (a < 1)
        between = np.where(abs(a - b) == 1, a, between)
        # A peak inside the wider box may also stay where it is while the box shrinks around it.
        moved = self.boxes[level].points(self.boxes[outer.level].inputs(a))
        staying = np.where(is_inside, np.round(moved / strides) * strides, a)
        points = np.concatenate([between, a, b, staying])
        strides = np.tile(strides, (4, 1))
        return distinct(points, strides)[:2]

    def _fill(self, outer: Leaders, inner: Leaders, sought: Flags | None, depth: int) -> None:
        """The levels between two that have been searched."""
        if inner.level - outer.level < 2:
            return
        if sought is not None and not sought.any():
            return self._only_inherit(outer, inner)
        # Cuts near the core are narrow, and so are their tolerances: halve the root of the size.
        roots = np.sqrt(self.sizes[outer.level : inner.level + 1])
        level = outer.level + 1 + int(abs(roots[1:-1] - (roots[0] + roots[-1]) / 2).argmin())
        offers = [self._inherit(level, outer, inner)]
        if sought is None:
            offers.append(self._seeds(SEEDS, level))
        middle = self._ascend(level, *offers, sought=sought)
        missed = (self.best[level] - self.inherited) / self._tolerance(self.best[level])
        missed[self.best[level] == np.inf] = 0
        is_rough = depth + 1 < self.full_depth or missed.max() > ROUGH
        for pair in ((outer, middle), (middle, inner)):
            self._fill(*pair, None if is_rough else missed > MISSED, depth + 1)

    def _only_inherit(self, outer: Leaders, inner: Leaders) -> None:
        jobs = []
        for level in range(outer.level + 1, inner.level):
            points = self._inherit(level, outer, inner)[0]
            jobs.append((level, points[: self._afford(len(points), self.max_runs)]))

        def work(job: tuple[int, Floats], thread: int) -> None:
            level, points = job
            for first in range(0, len(points), self.per_call):
                inputs = self.boxes[level].inputs(points[first : first + self.per_call])
                self._note(level, inputs, self.function.run(inputs, self.pool.part(0.0, 1)))
            self.pool.report(1 / len(self.boxes))

        is_long = sum(len(points) for _, points in jobs) * self.function.seconds > 2e-3
        self.pool.each(work, jobs, None if is_long else 1)
