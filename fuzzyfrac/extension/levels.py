"""The extremes of a function over nested boxes, one for each level. Every end is from a real run.

An ascent at each of 101 levels would be wasteful, since the leaders move little from one to the
next. So a level between two searched ones first inherits their leaders. Its own ascent then shows
how much that missed, and only targets that it missed are searched again at the levels beside it.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..checks import Flags, Floats, Integers
from ..threads import Pool
from .ascent import FEW_INPUTS, FIRST_STRIDE, Ascent, Box, distinct, seeds
from .contest import NO_WATCH, Compete, Contest, Watch, heights

RUNS_PER_ROUND = 4096
SEEDS, FIRST_SEEDS, FILLERS = 256, 2048, 64
# As parts of a target's tolerance: an inherited end that falls this short has that target searched
# again at the levels beside it, or has all targets searched again.
MISSED, ROUGH = 0.2, 0.5
# Few values share few runs, and so stall more. They get more levels and a finer tolerance.
FEW_VALUES = 1024
DEFAULT_SECONDS = 5.0  # Of one thread, by a rough estimate. This sets max_runs.
FEWEST_DEFAULT_RUNS = 200_000


Points = tuple[Floats, Floats]  # Their coordinates in a box, and the strides to probe them with.


class Settings(NamedTuple):
    rtol: float
    max_runs: int | None


class Function(NamedTuple):
    compete: Compete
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

    `at` is (level, end, value, input): the inputs that reach the first `with_inputs` values' ends.
    """

    def __init__(
        self,
        function: Function,
        peaks: Floats,
        boxes: Sequence[Box],
        settings: Settings,
        pool: Pool,
        *,
        with_inputs: int = 0,
    ) -> None:
        self.function, self.boxes, self.pool = function, boxes, pool
        self.inputs, self.values = len(peaks), len(function.center)
        # Every target is sought in so many halvings of the range of levels.
        self.is_thin = self.values < FEW_VALUES and self.inputs <= FEW_INPUTS
        self.full_depth, self.rtol = (4, settings.rtol / 2) if self.is_thin else (2, settings.rtol)
        sides = np.array([box.high - box.low for box in boxes])
        self.sizes = (sides / np.maximum(sides[0], 1e-300)).sum(axis=1)
        self.best = np.tile(heights(function.center[None]).ravel(), (len(boxes), 1))
        self.at = np.tile(peaks, (len(boxes), 2, with_inputs, 1))
        seconds = function.seconds + 1e-9 * self.values + 3e-6
        default = max(FEWEST_DEFAULT_RUNS, int(DEFAULT_SECONDS / seconds))
        self.max_runs = settings.max_runs or default * math.ceil(self.inputs / 8) + 500 * len(boxes)
        self.spent, self.settled = (
            0,
            self.values,
        )  # So many values, from the first, are within rtol.

    def search(self) -> None:
        wide = np.flatnonzero(self.sizes).tolist()
        if wide:
            outer = self._ascend(0, None, None)[0]
            if last := wide[-1]:
                self._fill(outer, self._ascend(last, None, None)[0], None, 0)
        for level in range(len(self.boxes) - 2, -1, -1):  # A narrower cut's runs lie in this one.
            is_wider = self.best[level + 1] > self.best[level]
            np.copyto(self.best[level], self.best[level + 1], where=is_wider)
            moved = is_wider.reshape(2, -1)[:, : self.at.shape[2]]
            self.at[level, moved] = self.at[level + 1, moved]

    def _tolerance(self, best: Floats) -> Floats:
        width = best[: self.values] + best[self.values :]
        return np.tile(self.rtol * np.where(width < np.inf, width, 0) + self.function.noise, 2)

    def _seeds(self, count: int, level: int) -> Points:
        points = np.concatenate(list(seeds(self.inputs, count, level)))
        return distinct(points, np.full(points.shape, FIRST_STRIDE))[:2]

    def _afford(self, count: int, limit: int) -> int:
        """How many of these runs may be made. If not all, no value can be vouched for."""
        allowed = max(0, min(count, limit - self.spent))
        self.spent += allowed
        self.settled = self.settled if allowed == count else 0
        return allowed

    def _compete(self, level: int, points: Floats, contest: Contest, pool: Pool) -> None:
        inputs, best = self.boxes[level].inputs(points), self.best[level].reshape(2, -1)
        self.function.compete(inputs, contest, pool)
        if count := self.at.shape[2]:
            is_better = (contest.top > best)[:, :count]
            self.at[level, is_better] = inputs[contest.winner[:, :count][is_better]]
        np.maximum(best, contest.top, out=best)

    def _run(
        self, level: int, ascent: Ascent, points: Floats, strides: Floats, watch: Watch = NO_WATCH
    ) -> None:
        if len(points):
            contest = Contest.against(ascent.led, watch)
            self._compete(level, points, contest, self.pool.part(0.0))
            ascent.take(points, strides, contest)

    def _offer(
        self, level: int, ascent: Ascent, points: Floats, strides: Floats, limit: int
    ) -> None:
        count = self._afford(len(points), limit)
        self._run(level, ascent, points[:count], strides[:count])

    def _ascend(
        self, level: int, inherited: Points | None, sought: Flags | None
    ) -> tuple[Leaders, Floats]:
        """Search one level, with a share of the runs that are left. If `sought` is None, for all.

        Also gives the heights that the inherited points reached alone.
        """
        ascent = Ascent(self.boxes[level], 2 * self.values, self._tolerance)
        share = 2 if len(self.boxes) < 8 else 8
        limit = self.spent + math.ceil((self.max_runs - self.spent) / share)
        ascent.is_sought.reshape(2, -1)[:, self.settled :] = False
        ascent.is_sought &= True if sought is None else sought
        if inherited is None:
            # Seen from the middle, each input points to its better side. Among many inputs, that
            # is a far better start than any random corner.
            self._offer(
                level, ascent, np.full((1, self.inputs), 0.5), np.full((1, self.inputs), 0.5), limit
            )
            self._probe(level, ascent, limit)
            ascent.strides = np.minimum(ascent.strides, FIRST_STRIDE)
        else:
            self._offer(level, ascent, *inherited, limit)
        reached = ascent.best.copy()
        if sought is None:
            self._offer(level, ascent, *self._seeds(SEEDS if level else FIRST_SEEDS, level), limit)
        # If this level runs out, the others are searched only as far as it got cheaply.
        cheap, reached_cheaply = self.spent + (limit - self.spent) // 32, 0
        while self._probe(level, ascent, limit):
            if self.spent <= cheap or not reached_cheaply:
                reached_cheaply = ascent.first_waiting()
        if ascent.waiting().any():
            self.settled = min(self.settled, reached_cheaply, ascent.first_waiting())
        self.pool.report(1 / len(self.boxes))
        return Leaders(level, ascent.points, ascent.strides, ascent.leader), reached

    def _probe(self, level: int, ascent: Ascent, limit: int) -> bool:
        """One round of an ascent. False if it has no more to do, or no runs to do it with."""
        most = RUNS_PER_ROUND // ascent.probes_per_leader
        if not (len(ascent.points) and len(leaders := ascent.next_leaders(max(1, most)))):
            return False
        probes, followers = ascent.probes(leaders), ascent.followers(leaders)
        points, strides, places = ascent.spelt_out(leaders, probes)
        if self.spent + len(points) > limit:
            return False
        self.spent += len(points)
        seen = np.tile(followers.height, (places.shape[1], 1))
        watch = Watch.of(2 * self.values, followers.targets, followers.rows, places, seen)
        self._run(level, ascent, points, strides, watch)
        self._offer(level, ascent, *ascent.judge(followers, probes, seen), self.max_runs)
        return True

    def _inherit(self, level: int, outer: Leaders, inner: Leaders) -> Points:
        """For each target: its leaders at the two levels, and a point between them."""
        if not (len(outer.points) and len(inner.points)):
            return self._seeds(SEEDS, level)
        by_time = (outer.leader * len(inner.points) + inner.leader).reshape(2, -1).T.ravel()
        pairs, firsts = np.unique(by_time, return_index=True)
        # If runs are short, the earliest values get them. A few of the rest fill in a chaotic tail.
        pairs, firsts = pairs[np.argsort(firsts)], np.sort(firsts) // 2
        count = min(
            (self.max_runs - self.spent) // (2 * (inner.level - outer.level)),
            int(np.searchsorted(firsts, self.settled)) + FILLERS,
        )
        if count < len(pairs):
            self.settled = min(self.settled, int(firsts[count]))
        first, second = np.divmod(pairs[:count], len(inner.points))
        a, b = outer.points[first], inner.points[second]
        strides = np.minimum(outer.strides[first], inner.strides[second])
        wide, own, narrow = self.sizes[[outer.level, level, inner.level]]
        share = (wide - own) / (wide - narrow) if wide > narrow else 0.0
        between = np.round((a + share * (b - a)) / strides) * strides
        is_inside = (a > 0) & (a < 1)
        between = np.where(abs(a - b) == 1, a, between)
        # A peak inside the wider box may also stay where it is while the box shrinks around it.
        moved = self.boxes[level].points(self.boxes[outer.level].inputs(a))
        staying = np.where(is_inside, np.round(moved / strides) * strides, a)
        # Among many values the points between are enough, unless the two leaders differ much.
        is_unsure = self.is_thin | (abs(a - b).max(axis=1) > 0.25) | (is_inside.sum(axis=1) > 1)
        points = np.concatenate([between, *(x[is_unsure] for x in (a, b, staying))])
        strides = np.concatenate([strides, np.tile(strides[is_unsure], (3, 1))])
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
        middle, inherited = self._ascend(level, self._inherit(level, outer, inner), sought)
        missed = (self.best[level] - inherited) / self._tolerance(self.best[level])
        missed[self.best[level] == np.inf] = missed.reshape(2, -1)[:, self.settled :] = 0
        is_rough = depth + 1 < self.full_depth or missed.max() > ROUGH * (1 if self.is_thin else 2)
        for pair in ((outer, middle), (middle, inner)):
            self._fill(*pair, None if is_rough else missed > MISSED, depth + 1)

    def _only_inherit(self, outer: Leaders, inner: Leaders) -> None:
        jobs = []
        for level in range(outer.level + 1, inner.level):
            points = self._inherit(level, outer, inner)[0]
            jobs.append((level, points[: self._afford(len(points), self.max_runs)]))

        def work(job: tuple[int, Floats], thread: int) -> None:
            level, points = job
            if len(points):
                self._compete(
                    level, points, Contest.against(self.best[level]), self.pool.part(0.0, 1)
                )
            self.pool.report(1 / len(self.boxes))

        is_long = sum(len(points) for _, points in jobs) * self.function.seconds > 2e-3
        self.pool.each(work, jobs, None if is_long else 1)
