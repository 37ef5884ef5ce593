"""Second tries at ends that a level's own ascent may have missed.

A challenger starts below the leader, and would lose at once. So it climbs in an ascent of its own.
"""

from collections.abc import Callable
from itertools import pairwise, product

import numpy as np

from ..checks import Flags, Floats, Integers
from .heritage import FAR, Leaders
from .points import Points
from .standings import Climb, Standings

# In units of a target's slack.
DIP, BEND = 0.3, 3.0  # The dips that make an end suspect, after a step and at a bend.
CARRIED, LARGE = 0.3, 1.0  # Gains that send a march on to the next level, and that repeat it.
MARCHES, SLIDE_SPACING = 4, 12
SPARSE_FROM = 5  # Inputs. With fewer, the leaders of other targets fill every corner.
SLIDE_SHARE = 0.1  # Of the runs that an ascent may have, for all the slides to one side.


def _challenge(climb: Climb, points: Points) -> Floats:
    """What each target gains."""
    standings, level = climb.standings, climb.level
    before = standings.best[level].copy()
    climb.offer(points)
    gains = np.zeros(len(before))
    if challengers := climb.finish():
        gains = (standings.best[level] - before) / standings.slack(level)
        standings.leaders[level] = standings.leaders[level].replaced(challengers, gains > 0)
    return gains


def slide(standings: Standings, level: int, among: Flags) -> None:
    """A sharp peak is mostly a ridge, which rises until it meets a side of the box.

    Probes cannot follow one that slants. So jump to each side, and find the ridge again there.
    """
    if level in standings.leaders and standings.leaders[level].is_sharp.any():
        _try_sides(standings, level, among, Leaders.slid, standings.inputs)


def leave_faces(standings: Standings, level: int, among: Flags) -> None:
    """A kink makes a ridge that stalls the probes even if it is blunt."""
    if standings.budget.left > standings.budget.spent:  # The rest is kept for the marches.
        _try_sides(standings, level, among, Leaders.on_rim, 2)


def _try_sides(
    standings: Standings,
    level: int,
    among: Flags,
    move: Callable[[Leaders, int, int], tuple[Points, Flags]],
    ways: int,
) -> None:
    for way, side in product(range(ways), (0, 1)):
        leaders = standings.leaders[level]
        points, is_worthy = move(leaders, way, side)
        if (sought := standings.budget.among_pursued(among & is_worthy[leaders.leader])).any():
            climb = Climb(standings, level, sought)
            climb.spare(SLIDE_SHARE / ways)
            _challenge(climb, points.some(np.unique(leaders.leader[sought])))


def march(standings: Standings, last: int) -> None:
    """Carry peaks from level to level, inward and back, wherever an end dips.

    Targets that gain from it have peaks that are hard to find, so they get more tries.
    """
    is_hard = standings.budget.among_pursued(np.ones(2 * standings.values, bool))
    for turn in range(MARCHES):
        for level in range(turn - 1, last + 1, SLIDE_SPACING) if turn else ():
            slide(standings, level, is_hard)
        ways = range(last + 1), range(last, -1, -1)
        is_hard = np.logical_or(*(_march(standings, levels, is_hard) for levels in ways))
        if not is_hard.any():
            return
    standings.budget.doubt(int(is_hard.reshape(2, -1).any(axis=0).argmax()))


def _march(standings: Standings, levels: range, among: Flags) -> Flags:
    """The targets that gained much."""
    sought, has_gained = np.zeros((2, len(among)), bool)
    for source, level in pairwise(levels):
        if source in standings.leaders and level in standings.leaders:
            suspects = _suspects(standings, source, level)
            sought[suspects[among[suspects]]] = True
            if (sought := standings.budget.among_pursued(sought)).any():
                points = standings.leaders[source].moved_to(standings.boxes[level], sought)
                gains = _challenge(Climb(standings, level, sought), points)
                sought, has_gained = gains > CARRIED, has_gained | (gains > LARGE)
    return has_gained


def _suspects(standings: Standings, source: int, level: int) -> Integers:
    """The targets that may have a higher peak at `level`, near their leaders at `source`."""
    best, least, beyond = standings.best, DIP * standings.slack(level), 2 * level - source
    is_suspect = best[max(source, level)] > best[level] + least  # A wider cut holds a narrower.
    dips = _dip(standings, level)
    if len(low := np.flatnonzero(dips > least)):
        # A step down has lost a peak. A mere bend is where one peak hands over to another.
        is_step = ~(_dip(standings, source, low) > -least[low])
        is_suspect[low[is_step]] = True
        if standings.inputs >= SPARSE_FROM and beyond in standings.leaders:
            low = low[dips[low] > BEND / DIP * least[low]]
            a, b = (standings.leaders[x].of_targets(low) for x in (source, beyond))
            is_suspect[low[(abs(a - b) > FAR).sum(axis=1) > 1]] = True  # A third may lie between.
    return np.flatnonzero(is_suspect)


def _dip(standings: Standings, level: int, targets: Integers | slice = slice(None)) -> Floats:
    """How far these ends lie below the line between their neighbours; NaN if there is none."""
    if not 0 < level < len(standings.sizes) - 1:
        return np.nan * standings.best[level, targets]
    wide, own, narrow = standings.sizes[level - 1 : level + 2]
    outer, middle, inner = standings.best[level - 1 : level + 2, targets]
    return np.asarray(outer - middle + (wide - own) / (wide - narrow or 1) * (inner - outer))
