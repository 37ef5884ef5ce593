"""Continuation in the level: start each ascent from the peak of the level beside it.

That finds ends that a level's own ascent missed. Such a start, a challenger, lies below the leader
and would lose at once. So it climbs in an ascent of its own.
"""

from itertools import pairwise

import numpy as np

from ..checks import Flags, Floats, Integers
from .climb import Climb
from .incumbents import Incumbents
from .leader_changes import Trials, skipped
from .points import Points
from .ridges import on_ridge, recover

# In units of a target's slack.
DIP = 0.3  # After a step, this makes an end suspect.
CARRIED = 0.3  # A gain that is worth following up at other levels.


def continue_peaks(incumbents: Incumbents, last: int, among: Flags) -> Floats:
    """Carry these targets' peaks inward and back. Gives each target's largest gain."""
    thirds = skipped(incumbents, among)
    for level in np.unique(thirds.level).tolist():
        own = thirds.some(np.flatnonzero(thirds.level == level))
        _challenge(incumbents, level, np.isin(np.arange(len(among)), own.target), Points.of(own.at))
    ways = range(last + 1), range(last, -1, -1)
    return np.asarray(np.fmax(*(_carry(incumbents, levels, among, thirds) for levels in ways)))


def _challenge(incumbents: Incumbents, level: int, sought: Flags, points: Points) -> Floats:
    climb = Climb(incumbents, level, sought)
    climb.offer(points)
    recover(climb, points)
    return climb.challenge()


def _carry(incumbents: Incumbents, levels: range, among: Flags, thirds: Trials) -> Floats:
    """Each target's largest gain."""
    sought, most = np.zeros(len(among), bool), np.zeros(len(among))
    for source, level in pairwise(levels):
        if source in incumbents.leaders and level in incumbents.leaders:
            suspects = _suspects(incumbents, source, level)
            sought[suspects[among[suspects]]] = True
            sought[thirds.target[thirds.level == source]] = True
            if (sought := incumbents.budget.among_pursued(sought)).any():
                points = incumbents.leaders[source].moved_to(incumbents.region, level, sought)
                gains = _challenge(incumbents, level, sought, points)
                sought, most = gains > CARRIED, np.fmax(most, gains)
    return most


def _suspects(incumbents: Incumbents, source: int, level: int) -> Integers:
    """The targets that may have a higher peak at `level`, near their leaders at `source`."""
    best, least = incumbents.best, DIP * incumbents.slack(level)
    is_suspect = best[max(source, level)] > best[level] + least  # A wider cut holds a narrower.
    # A step down has lost a peak, whereas a mere bend is where one hands over to another. Beside
    # a cliff or at the widest level no dip can show, but there a ridge is easily lost.
    leaders, falls_away = incumbents.leaders[source], ~(incumbents.dip(source) > -least)
    is_on_ridge = on_ridge(incumbents, leaders.points)[leaders.leader]
    is_suspect |= falls_away & ((incumbents.dip(level) > least) | is_on_ridge)
    return np.flatnonzero(is_suspect)
