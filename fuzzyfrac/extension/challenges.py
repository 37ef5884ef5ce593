"""Second tries at ends that a level's own ascent may have missed.

A challenger starts below the leader, and would lose at once. So it climbs in an ascent of its own.
"""

from itertools import pairwise

import numpy as np

from ..checks import Flags, Floats
from .points import Points
from .standings import Climb, Standings

# In units of a target's slack.
STEP = 0.6  # A step in an end, from one level to the next, that makes it suspect.
CARRIED, LARGE = 0.3, 1.0  # Gains that send a march on to the next level, and that repeat it.
MARCHES = 2


def _challenge(standings: Standings, level: int, points: Points, sought: Flags) -> Floats:
    """What each target gains."""
    before, climb = standings.best[level].copy(), Climb(standings, level, sought)
    climb.offer(points)
    gains = np.zeros(len(before))
    if challengers := climb.finish():
        gains = (standings.best[level] - before) / standings.slack(level)
        standings.leaders[level] = standings.leaders[level].replaced(challengers, gains > 0)
    return gains


def slide(standings: Standings, level: int) -> None:
    """A sharp peak is mostly a ridge, which rises until it meets a side of the box.

    Probes cannot follow one that slants. So jump to each side, and find the ridge again there.
    """
    for along in range(standings.inputs if standings.leaders[level].is_sharp.any() else 0):
        for side in (0, 1):
            leaders = standings.leaders[level]
            points, can_slide = leaders.slid(along, side)
            if (sought := standings.budget.among_pursued(can_slide[leaders.leader])).any():
                _challenge(standings, level, points.some(np.unique(leaders.leader[sought])), sought)


def march(standings: Standings, last: int) -> None:
    """Carry peaks from level to level, inward and back, wherever an end takes an odd step."""
    for _ in range(MARCHES):
        gains = [_march(standings, levels) for levels in (range(last + 1), range(last, -1, -1))]
        if not any(gains):
            return


def _march(standings: Standings, levels: range) -> bool:
    """Whether it gained much."""
    is_carried, has_gained = np.zeros(2 * standings.values, bool), False
    for source, level in pairwise(levels):
        if source in standings.leaders and level in standings.leaders:
            is_suspect = _shortfall(standings, source, level) > STEP * standings.slack(level)
            if (sought := standings.budget.among_pursued(is_carried | is_suspect)).any():
                points = standings.leaders[source].moved_to(standings.boxes[level], sought)
                gains = _challenge(standings, level, points, sought)
                is_carried, has_gained = gains > CARRIED, has_gained or bool((gains > LARGE).any())
    return has_gained


def _shortfall(standings: Standings, source: int, level: int) -> Floats:
    """How much less each end rises from `source` to `level` than the steps beside suggest."""
    best, sizes, step = standings.best, standings.sizes, level - source
    rises = [
        (best[b] - best[a]) * ((sizes[level] - sizes[source]) / (sizes[b] - sizes[a]))
        for a, b in ((source - step, source), (level, level + step))
        if min(a, b) >= 0 and max(a, b) < len(sizes) and sizes[a] != sizes[b]
    ]
    expected = np.minimum(rises[0], rises[-1]) if rises else -np.inf
    if step < 0:  # A wider cut holds all of a narrower one.
        expected = np.maximum(expected, 0)
    return np.asarray(expected + best[source] - best[level])
