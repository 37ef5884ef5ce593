"""The possibility that a fuzzy model's equilibrium is unstable, marginal or gone.

The search lowers the margin inside one cut. The first models that it finds not to be stable are
moved toward the centre for as long as they stay so, and the search goes on in the next narrower
cut. The margin only guides it: each verdict is an exact count.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ..checks import Floats, Integers
from ..failures import Failures
from ..search.cuts import cuts_of
from ..search.incumbents import SearchOptions
from ..search.region import Region
from ..search.sampling import seeds
from ..threads import Pool
from .branch import Branches
from .lockstep import Ask, Function, in_lockstep
from .margin import BANDS, Margin
from .verdicts import linearised, worst_side

LEVELS = np.arange(401) / 400
CLOSE = 3  # Levels. If the cut so much narrower is safe, the risk is known to within 0.01.
MOST_RAYS, PARTS = 48, 20
LEAST_RISK = 1e-9  # That of a loss on the very edge of the widest cut.
# The search lowers the margin's logarithm, down to this, so it looks closely only near a loss.
SMALL_MARGIN = 1e-4
MARGIN_RTOL, STATE_RTOL = 0.02, 0.01
MOST_PER_BLOCK, ENTRIES_PER_BLOCK = 4096, 2**18  # Points, and entries of their Jacobians.
Judge = Callable[[Floats], Floats]  # From one branch's points to their margins.


class Risk(NamedTuple):
    level: float
    at: Floats  # (input,); NaN if the level is 0.
    failures: Failures


def _in_blocks(branches: Branches, function: Function) -> Function:
    size = max(1, min(MOST_PER_BLOCK, ENTRIES_PER_BLOCK // branches.states**2))

    def blocked(points: Floats, rows: Integers) -> Floats:
        blocks = (slice(first, first + size) for first in range(0, len(points), size))
        return np.concatenate([function(points[x], rows[x]) for x in blocks])

    return blocked


def _seconds(branches: Branches) -> float:
    """Roughly, for one point among many."""
    return 1e-4 + 2e-6 * branches.states**2


def _margins(branches: Branches, margin: Margin | None, points: Floats, rows: Integers) -> Floats:
    """The least of any side, or NaN where a point is not stable. Without a `margin` they are 1."""
    _, field, sides = branches.settle(points, rows)
    system = linearised(field, sides, np.arange(len(points)))
    is_stable, least = worst_side(system, sides, len(points))[1], np.ones((len(points), 1 + BANDS))
    if margin and (own := is_stable[sides.owner]).any():
        np.fmin.at(least, sides.owner[own], margin(system.at(own), rows[sides.owner[own]]))
    return np.where(is_stable[:, None], least, np.nan)


def _margin_of(branches: Branches, region: Region) -> Margin:
    count = branches.count
    points = np.r_[region.peaks[None], region.inputs(seeds(region.coordinates, 16, 0).at, 0)]
    each, rows = np.tile(points, (count, 1)), np.arange(count).repeat(len(points))
    _, field, sides = branches.settle(each, rows)
    sides = sides.at(~sides.is_steep | (sides.owner % len(points) == 0))
    equations = linearised(field, sides, np.arange(len(each)))
    centers = np.searchsorted(rows[sides.owner], np.arange(count))
    return Margin(equations.at(centers), equations, rows[sides.owner])


def risks_of(max_runs: int | None, branches: Branches, pool: Pool) -> list[Risk]:
    """For branches that are stable at the centre."""
    region = branches.region(levels := branches.bounded(LEVELS))
    guided, plain = (
        _in_blocks(branches, partial(_margins, branches, margin))
        for margin in (_margin_of(branches, region), None)
    )

    def search(ask: Ask, pool: Pool) -> Risk:
        judges = partial(ask, guided), partial(ask, plain)
        risk = _risk(*judges, region, levels, max_runs, _seconds(branches), pool)
        pool.report(1.0)
        return risk

    return in_lockstep(search, branches.count, pool)


def _risk(
    guided: Judge,
    plain: Judge,
    region: Region,
    levels: Floats,
    max_runs: int | None,
    seconds: float,
    pool: Pool,
) -> Risk:
    options, losses, failures = SearchOptions(MARGIN_RTOL, max_runs), list[Floats](), Failures()

    def log_margin(points: Floats, pool: Pool) -> Floats:
        """NaN, which ends the search, where a point is not stable."""
        if losses:
            return np.full((len(points), 1 + BANDS), np.nan)
        margins = guided(points)
        losses.extend(points[np.isnan(margins[:, 0])])
        pool.report(0.0)
        return np.arcsinh(margins / SMALL_MARGIN)

    risky, safe, level, at = -1, int(np.count_nonzero(region.sizes)), 0, np.nan * region.peaks
    turn = 0
    while not turn or (safe - risky > CLOSE and safe):
        # A loss mostly lies on the first ray. Halving now and then bounds the work where not.
        if turn:
            level = (risky + safe) // 2 if turn % 3 == 0 else risky + CLOSE
        losses.clear()
        cut, turn = region.at_levels(np.array([level])), turn + 1
        # The margin's kinks, where one mode takes over from another, point away from a loss.
        found = cuts_of(
            log_margin, cut, options, pool.part(0.0), seconds=seconds, error=0.003, is_smooth=True
        )
        if losses:
            risky, at = _furthest_in(plain, region, np.array(losses), level, safe)
        else:
            safe = level
            failures = found.failures if found.failures.tallies else failures
    return Risk(max(levels[risky], LEAST_RISK) if risky >= 0 else 0.0, at, failures)


def _furthest_in(
    judge: Judge, region: Region, lost: Floats, level: int, safe: int
) -> tuple[int, Floats]:
    """The highest level below `safe` at which some ray from these points is not yet stable."""
    chosen = np.unique(np.linspace(0, len(lost) - 1, MOST_RAYS).astype(np.int64))
    rays, best = region.at(lost[chosen], level), lost[0]
    while safe - level > 1:
        tried: Integers = np.unique(np.linspace(level, safe, PARTS + 1).astype(np.int64))[1:]
        tried = tried[(tried > level) & (tried < safe)]
        points = region.inputs(np.tile(rays, (len(tried), 1)), tried.repeat(len(rays)))
        is_lost = np.isnan(judge(points)[:, 0])
        if is_lost.any():
            last = np.flatnonzero(is_lost)[-1]
            level, best = int(tried[row := last // len(rays)]), points[last]
            rays = rays[is_lost.reshape(len(tried), -1)[row]]
        safe = int(tried[tried > level].min(initial=safe))
    return level, best


def equilibrium_cuts(
    levels: Floats, max_runs: int | None, branches: Branches, pool: Pool
) -> list[tuple[Floats, Failures]]:
    """Each shaped (end, state, level), with NaN where the equilibrium can vanish."""
    region, options = branches.region(levels), SearchOptions(STATE_RTOL, max_runs)
    settled = _in_blocks(branches, lambda points, rows: branches.settle(points, rows)[0])

    def search(ask: Ask, pool: Pool) -> tuple[Floats, Failures]:
        def states(points: Floats, pool: Pool) -> Floats:
            pool.report(0.0)
            return ask(settled, points)

        seconds = _seconds(branches)
        found = cuts_of(states, region, options, pool.part(0.0), seconds=seconds, error=1e-10)
        pool.report(1.0)
        return np.where(np.isfinite(found.ends), found.ends, np.nan), found.failures

    return in_lockstep(search, branches.count, pool)
