"""method="search": the cuts that real trajectories reach."""

from collections.abc import Callable

import numpy as np

from ..checks import Floats
from ..engine.evaluators.hukuhara import Envelopes, Spreads
from ..failures import Failures
from ..threads import Pool
from .ascent import Box
from .levels import Function, Levels, Settings
from .runs import Runs

ROUNDING = 1e-13
VALUES_PER_CALL = 2**23


class Inputs:
    """One point's fuzzy inputs, and runs of the model on them."""

    def __init__(self, runs: Runs, spreads: Spreads, point: int) -> None:
        self.runs, self.center = runs, runs.centers[point]
        sides = np.array([x[point % len(x)] for x in (spreads.left, spreads.right)])
        sides[:, : runs.states] *= spreads.stretch[point % len(spreads.stretch)]
        if np.isinf(sides).any():
            raise ValueError(
                "an unbounded cut cannot be searched or split: leave its r out of levels"
            )
        self.sides = sides  # (side, source, level)
        is_input = sides.any(axis=(0, 2))
        is_input[runs.tied[1:]] = False
        self.sources = np.flatnonzero(is_input)
        self.peaks, (self.left, self.right) = self.center[self.sources], sides[:, self.sources]

    @property
    def boxes(self) -> list[Box]:
        """By level."""
        return list(map(Box, self.peaks - self.left.T, self.peaks + self.right.T))

    def run(self, inputs: Floats, pool: Pool) -> Floats:
        """From (run, input) to (run, kept, result)."""
        return self.runs.run(self.points(inputs), pool).center

    def points(self, inputs: Floats) -> Floats:
        points = np.tile(self.center, (len(inputs), 1))
        points[:, self.sources] = inputs
        points[:, self.runs.tied] = points[:, self.runs.tied[:1]]
        return points

    def nudged(self, pool: Pool) -> Floats:
        """Runs from the peaks, and from a few points that differ from them only by rounding."""
        ulps = np.random.default_rng(0).uniform(-1e-15, 1e-15, (8, len(self.peaks)))
        inputs = self.peaks * (1 + ulps * (np.arange(8) > 0)[:, None])
        return self.run(inputs.clip(*self.boxes[0]), pool.part(0.0))


def noise_of(nudged: Floats, relative: float, largest: Floats | float) -> Floats:
    """What rounding does to each value: more than its own size suggests, if it is a difference.

    `largest` is the size of what went into it. That limits the noise, or chaos would pass for it.
    """
    seen = 30 * np.nan_to_num(np.ptp(nudged, axis=0))
    own = (ROUNDING + relative) * np.nan_to_num(abs(nudged[0]))
    return np.asarray(own + np.minimum(seen, 10 * ROUNDING * largest) + 1e-300)


def extremes(inputs: Inputs, settings: Settings, pool: Pool) -> tuple[Floats, Failures]:
    """(level, end, kept, result): minus the lower ends, then the upper. Failed ends are infinite."""
    runs, nudged = inputs.runs, inputs.nudged(pool)
    center, shape = nudged[0], (inputs.left.shape[1], 2, *nudged[0].shape)
    if runs.is_linear:
        return _superposed(inputs, center, pool), Failures()
    size = np.nan_to_num(abs(center))
    noise = noise_of(nudged, 0.0, np.maximum.accumulate(size.max(axis=1))[:, None])
    noise = np.maximum(noise, runs.error * size.max(axis=0))
    function = Function(
        lambda x, pool: inputs.run(x, pool).reshape(len(x), -1),
        center.ravel(),
        noise.ravel(),
        runs.seconds,
    )
    levels = Levels(function, inputs.peaks, inputs.boxes, settings, pool)
    levels.search()
    if levels.settled == center.size:
        return levels.best.reshape(shape), Failures()
    first = runs.times[levels.settled // center.shape[1]]
    return levels.best.reshape(shape), Failures(
        unsettled=1, unsettled_at=first, max_runs=levels.max_runs
    )


def _superposed(inputs: Inputs, center: Floats, pool: Pool) -> Floats:
    """A linear system's cuts are exact, from one run for each input."""
    left, right, (low, high) = inputs.left.T, inputs.right.T, inputs.boxes[0]
    best = np.tile(np.stack([-center, center]), (len(left), 1, 1, 1))
    moves = np.where(high - inputs.peaks >= inputs.peaks - low, high, low) - inputs.peaks
    size = max(8, VALUES_PER_CALL // center.size)
    for first in range(0, len(moves), size):
        own = np.arange(first, min(first + size, len(moves)))
        runs = inputs.run(
            inputs.peaks + (own[:, None] == np.arange(len(moves))) * moves, pool.part(0.0)
        )
        slopes = (runs - center) / np.where(moves == 0, 1, moves)[own, None, None]
        both = np.concatenate([np.maximum(slopes, 0), np.maximum(-slopes, 0)])
        for end, sides in enumerate([(left, right), (right, left)]):
            spreads = np.concatenate([side[:, own] for side in sides], axis=1)
            best[:, end] += np.tensordot(spreads, both, 1)
        pool.report(len(own) / len(moves))
    is_crisp = ~(left + right).any(axis=1)
    best[is_crisp] = np.stack([-center, center])
    return np.maximum.accumulate(np.where(np.isnan(best), np.inf, best)[::-1])[::-1]


def typical_seconds(runs: Runs, levels: int) -> float:
    return 0.02 + (5000 + 100 * levels) * runs.seconds


def for_each_point(work: Callable[[int, Pool], Failures], points: int, pool: Pool) -> Failures:
    """Threads take whole points if there are enough, and share each point's work otherwise."""
    failures, threads = [Failures()] * points, pool.at_most(points // 2)
    share = pool.part(1 / points, pool.workers // threads)

    def serve(point: int, thread: int) -> None:
        with np.errstate(all="ignore"):  # Infinite ends are data here.
            failures[point] = work(point, share)

    pool.each(serve, range(points), threads)
    return sum(failures, Failures())


def fill_by_search(
    out: Envelopes, runs: Runs, spreads: Spreads, settings: Settings, pool: Pool
) -> Failures:
    out.center[:], out.diverged_at[:] = runs.run(runs.centers, pool.part(0.0))

    def work(point: int, pool: Pool) -> Failures:
        best, failures = extremes(Inputs(runs, spreads, point), settings, pool)
        no_cut = 0 * out.center[point, ..., None]
        np.subtract(no_cut, np.moveaxis(best[:, 0], 0, -1), out=out.lower[point])
        np.add(no_cut, np.moveaxis(best[:, 1], 0, -1), out=out.upper[point])
        is_lost = (best[:, 1, :, : runs.states] == np.inf).any(axis=-1) & ~np.isnan(no_cut[:, 0, 0])
        out.lost_at[point] = np.where(is_lost.any(axis=1), runs.kept[is_lost.argmax(axis=1)], -1)
        return failures

    return for_each_point(work, len(runs.centers), pool) + Failures.of(out.diverged_at, out.lost_at)
