"""The extremes of a function over nested boxes, one for each level. Every end is from a real run.

An ascent at each of 101 levels would be wasteful, since the leaders move little from one to the
next. So a level between two searched ones first inherits their leaders. Its own ascent then shows
how much that missed, and only targets that it missed are searched again at the levels beside it.
"""

from collections import deque
from typing import NamedTuple

import numpy as np

from ..checks import Flags
from .ascent import LOOSE, Sides
from .climb import Climb
from .incumbents import WAVE, Incumbents
from .leader_changes import ALL_CORNERS
from .points import ALL, Points, all_corners
from .ridges import has_ridges
from .sampling import seeds
from .warm_start import Leaders, WarmStart

SEEDS, FIRST_SEEDS = 256, 2048
# In units of a target's slack: an inherited end that falls this short has that target searched
# again at the levels beside it, or has all targets searched again.
MISSED, ROUGH = 0.15, 1.0
# Every target is sought in so many halvings of the range of levels. The fewer the inputs, the more
# the extremes leave the corners, and the less a level costs.
DEPTH, THOROUGH_DEPTH = 2, 4
ONE_MORE_UP_TO = 8  # Inputs.
STEEP = 3.5  # Every target is also sought in a gap over which the box shrinks by more.
WORTH_THREADS = 5e-3  # Seconds.


class Searched(NamedTuple):
    level: int
    firm: Sides


class Gap(NamedTuple):
    """The levels between two that have been searched."""

    outer: Searched
    inner: Searched
    sought: Flags | None  # The targets to search for there, or None for all.
    depth: int


def _finish(climb: Climb) -> Searched:
    incumbents, level = climb.incumbents, climb.level
    if leaders := climb.finish():
        incumbents.leaders[level] = leaders
    incumbents.pool.report(1 / len(incumbents.sizes))
    return Searched(level, climb.ascent.firm)


def explore(incumbents: Incumbents, level: int) -> Searched:
    """Search a level with nothing to go on."""
    climb = Climb(incumbents, level, None)
    # Seen from the middle, each input points to its better side. Among many inputs, that is a far
    # better start than any random corner.
    climb.offer(Points.of(np.full((1, incumbents.inputs), 0.5), 0.5))
    climb.probe()
    climb.ascent.start_afresh()
    climb.offer(seeds(incumbents.inputs, SEEDS if level else FIRST_SEEDS, level))
    return _finish(climb)


def fill_between(incumbents: Incumbents, widest: Searched, narrowest: Searched) -> None:
    """Wide gaps come first, so that all levels are equally good should the runs give out."""
    gaps, unsearched = deque([Gap(widest, narrowest, None, 0)]), list[tuple[int, WarmStart]]()
    while gaps:
        wave = list[tuple[Gap, WarmStart]]()
        while gaps and len(wave) < WAVE:
            gap = gaps.popleft()
            ends = [gap.outer.level, gap.inner.level]
            if not (between := range(ends[0] + 1, ends[1])):
                continue
            if any(level not in incumbents.leaders for level in ends):
                incumbents.budget.give_up(0)
                continue
            outer, inner = (incumbents.leaders[level] for level in ends)
            warm_start = WarmStart(incumbents.region, outer, inner)
            if incumbents.sizes[ends[0]] > STEEP * incumbents.sizes[ends[1]]:
                gap = gap._replace(sought=None)
            if gap.sought is None or gap.sought.any():
                wave.append((gap, warm_start))
            else:
                unsearched += [(level, warm_start) for level in between]
        for halves in incumbents.side_by_side(lambda own, x: _split(own, *x), wave):
            gaps += halves
    seconds = sum(len(x.first_values) for _, x in unsearched) * incumbents.function.seconds
    incumbents.side_by_side(
        lambda own, x: _only_inherit(own, *x),
        unsearched,
        len(unsearched) if seconds > WORTH_THREADS else 1,
    )


def _split(incumbents: Incumbents, gap: Gap, warm_start: WarmStart) -> list[Gap]:
    """Search one level of a gap, and give the two gaps that are left."""
    (outer, inner, sought, depth), budget = gap, incumbents.budget
    # Cuts near the core are narrow, and so are their tolerances: halve the root of the size.
    roots = np.sqrt(incumbents.sizes[outer.level : inner.level + 1])
    level = outer.level + 1 + int(abs(roots[1:-1] - (roots[0] + roots[-1]) / 2).argmin())
    climb = Climb(incumbents, level, sought, np.where(outer.firm == inner.firm, outer.firm, LOOSE))
    if depth >= DEPTH:
        climb.ascent.is_sought = budget.among_pursued(climb.ascent.is_sought)
    before = budget.spent
    climb.offer(_inherited(incumbents, level, warm_start, climb.left))
    inherited = incumbents.best[level].copy()
    if sought is None and (depth <= DEPTH or not incumbents.function.is_smooth):
        climb.offer(seeds(incumbents.inputs, SEEDS, level))
    middle = _finish(climb)

    missed = (incumbents.best[level] - inherited) / incumbents.slack(level)
    missed[~budget.among_pursued(incumbents.best[level] < np.inf)] = 0
    is_hard = incumbents.is_thorough or has_ridges(incumbents, level)
    full = THOROUGH_DEPTH if is_hard else DEPTH + (incumbents.inputs <= ONE_MORE_UP_TO)
    is_rough = missed.max() > ROUGH and (budget.spent - before) * 2 ** (depth + 3) < budget.left
    again = None if depth + 1 < full or is_rough else missed > MISSED
    return [Gap(outer, middle, again, depth + 1), Gap(middle, inner, again, depth + 1)]


def _inherited(
    incumbents: Incumbents, level: int, warm_start: WarmStart, most: int, stops_early: bool = False
) -> Points:
    """If runs are short, the earliest values get them. Some of the rest fill in a chaotic tail."""
    budget, firsts = incumbents.budget, warm_start.first_values
    wanted = int(np.searchsorted(firsts, budget.pursued)) + budget.fillers
    for count in (wanted, min(wanted, most // warm_start.MOST_PER_PAIR)):
        is_whole = count >= len(firsts)
        points = warm_start.points(level, count, stops_early=stops_early)
        if len(points.at) <= most:
            break
    if not is_whole:
        budget.doubt(int(firsts[count]))
        points.until[: budget.fillers] = ALL
    # A corner may lead at a few levels only. That is likelier where there are many leaders.
    few = max(2**ALL_CORNERS, 2 * len(incumbents.leaders[0].points.at))
    if 2**incumbents.inputs <= min(few, most - len(points.at)) and not incumbents.region.spheres:
        points = Points.joined(points, Points.of(all_corners(incumbents.inputs))).distinct()[0]
    return points


def _only_inherit(incumbents: Incumbents, level: int, warm_start: WarmStart) -> None:
    budget = incumbents.budget
    stops_early = not incumbents.is_thorough and (budget.has_slow_runs or not budget.is_in_doubt)
    points = _inherited(incumbents, level, warm_start, budget.own, stops_early)
    if len(points.at):
        budget.spent += len(points.at)
        nobody = np.full(2 * incumbents.values, -np.inf)
        winners = incumbents.maximise(
            level, points, nobody, incumbents.pool.part(0.0)
        ).winner.ravel()
        incumbents.leaders[level] = Leaders.of(level, points, winners)
    incumbents.pool.report(1 / len(incumbents.sizes))
