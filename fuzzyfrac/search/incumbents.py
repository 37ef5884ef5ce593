"""The best heights so far at every level."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from ..checks import Floats
from ..engine.maxima import NO_RECORDING, Maxima, Maximise, Recording, heights
from ..threads import Pool
from .ascent import FEW_INPUTS
from .budget import Budget
from .points import Points
from .region import Region
from .warm_start import Leaders

HALF_OPEN = 0.05  # A cut that holds "never" counts as so wide, as a share of its finite end.
WAVE = 4  # Ascents that run side by side. More would each get too few of the runs.
FEW_VALUES, FEW_ON_RIM = 1024, 32  # They share few runs, and so stall more.

Item = TypeVar("Item")
Result = TypeVar("Result")


class SearchOptions(NamedTuple):
    rtol: float
    max_runs: int | None


class Function(NamedTuple):
    maximise: Maximise
    center: Floats  # (value,): at the peaks.
    noise: Floats  # (value,): differences this small mean nothing.
    seconds: float  # Roughly, for one run among many.
    is_smooth: bool  # Whether it is known to have no kinks or jumps.


class Incumbents:
    """`best` is (level, target): minus the lower ends, then the upper ones. Level 0 is the widest.

    `reached_at` is (level, end, value, input): the inputs for the first `with_inputs` values' ends.
    """

    def __init__(
        self,
        function: Function,
        region: Region,
        settings: SearchOptions,
        pool: Pool,
        *,
        with_inputs: int = 0,
        out: Floats | None = None,
    ) -> None:
        self.function, self.region, self.pool = function, region, pool
        self.inputs, self.values = region.coordinates, len(function.center)
        is_thin = self.values < FEW_VALUES
        self.is_thorough = self.inputs <= FEW_INPUTS and (is_thin or not function.is_smooth)
        self.is_thorough &= not region.spheres  # A smooth rim has no corners to stall at.
        is_finer = self.values < FEW_ON_RIM if region.spheres else is_thin and self.is_thorough
        self.rtol = settings.rtol / 2 if is_finer else settings.rtol
        self.sizes = region.sizes
        shape = len(self.sizes), 2 * self.values
        self.best = np.empty(shape) if out is None else out.reshape(shape)
        self.best[:] = heights(function.center[None]).ravel()
        self.reached_at = np.tile(region.peaks, (len(self.sizes), 2, with_inputs, 1))
        self.leaders: dict[int, Leaders] = {}
        self.budget = Budget(
            settings.max_runs, function.seconds, self.inputs, len(self.sizes), self.values
        )

    def slack(self, level: int) -> Floats:
        """Each target's tolerance."""
        ends = self.best[level].reshape(2, -1)
        if not (is_finite := np.isfinite(width := ends[0] + ends[1])).all():
            finite_end = np.nan_to_num(abs(ends), posinf=0.0).sum(axis=0)
            width = np.where(is_finite, width, HALF_OPEN * finite_end)
        slack = self.rtol * width + self.function.noise
        return np.concatenate([slack, slack])

    def dip(self, level: int) -> Floats:
        """How far the ends lie below the line between their neighbours; NaN if there is none."""
        if not 0 < level < len(self.sizes) - 1:
            return np.full(2 * self.values, np.nan)
        wide, own, narrow = self.sizes[level - 1 : level + 2]
        outer, middle, inner = self.best[level - 1 : level + 2]
        return np.asarray(outer - middle + (wide - own) / (wide - narrow or 1) * (inner - outer))

    def maximise(
        self,
        level: int,
        points: Points,
        against: Floats,
        pool: Pool,
        recording: Recording = NO_RECORDING,
    ) -> Maxima:
        inputs, best = self.region.inputs(points.at, level), self.best[level].reshape(2, -1)
        maxima = Maxima.against(against, points.until.astype(float), recording)
        self.function.maximise(inputs, maxima, pool)
        if count := self.reached_at.shape[2]:
            is_better = (maxima.top > best)[:, :count]
            self.reached_at[level, is_better] = inputs[maxima.winner[:, :count][is_better]]
        np.maximum(best, maxima.top, out=best)
        return maxima

    def side_by_side(
        self,
        work: Callable[[Incumbents, Item], Result],
        items: Sequence[Item],
        most_threads: int | None = None,
    ) -> list[Result]:
        """Work at different levels, on at most so many threads.

        Each item gets a share of the runs, and sees nothing of what the others do. So the result
        does not depend on the threads.
        """
        if not items:
            return []
        parts = [copy.copy(self) for _ in items]
        for part, budget in zip(parts, self.budget.parts(len(items)), strict=True):
            part.budget = budget

        def serve(i: int, pool: Pool) -> Result:
            parts[i].pool = pool.part(len(items))  # It reports in shares of the whole search.
            with np.errstate(all="ignore"):  # Infinite ends are data here.
                return work(parts[i], items[i])

        # Ascents with long runs keep all threads busy by themselves. Others wait for Python.
        threads = most_threads or (1 if self.budget.has_slow_runs else WAVE)
        results = self.pool.map(serve, range(len(items)), threads)
        self.budget.merge([part.budget for part in parts])
        return results

    def nest(self) -> None:
        """A narrower cut's runs lie in every wider one."""
        for level in range(len(self.sizes) - 2, -1, -1):
            moved = (self.best[level + 1] > self.best[level]).reshape(2, -1)[
                :, : self.reached_at.shape[2]
            ]
            self.reached_at[level, moved] = self.reached_at[level + 1, moved]
            np.maximum(self.best[level], self.best[level + 1], out=self.best[level])
