"""Which peaks lie on ridges, and the scans that follow them there."""

import numpy as np

from ..checks import Flags, Floats
from .climb import Climb
from .incumbents import Incumbents
from .lines import Lines
from .points import Points, is_inside
from .scan import Scan

SMOOTH_NARROW, KINKED_NARROW = 2.0**-7, 2.0**-5  # The stride of a peak that may be on a ridge.
RIDGES_UP_TO = 256  # Inputs.
SCANNED = 4  # Levels in one turn, besides the widest. A scan costs several ascents.
SIMILAR = 0.78  # A ratio of sizes.


def on_ridge(incumbents: Incumbents, peaks: Points) -> Flags:
    """Which peaks are worth a scan. One input makes no ridge, and in chaos no scan would end."""
    is_smooth = incumbents.function.is_smooth | incumbents.region.is_spherical
    stride = np.where(is_smooth, SMOOTH_NARROW, KINKED_NARROW)
    is_narrow = (is_inside(peaks.at) & (peaks.strides <= stride)).any(axis=1)
    can_scan = 1 < incumbents.inputs <= RIDGES_UP_TO and not incumbents.budget.is_in_doubt
    return np.asarray(is_narrow & can_scan)


def has_ridges(incumbents: Incumbents, level: int) -> bool:
    leaders = incumbents.leaders.get(level)
    return leaders is not None and bool(on_ridge(incumbents, leaders.points).any())


def scan_ridges(incumbents: Incumbents, last: int, turn: int) -> Floats:
    """At the widest level, and at some that differ in each turn. Gives each target's gain."""
    sizes, places = incumbents.sizes[: last + 1], (np.arange(SCANNED) + 0.618 * turn % 1) / SCANNED
    levels = {0, *(places * len(sizes)).astype(int).tolist()}
    if turn == 1:  # Continuation cannot serve a level that is unlike the one before it.
        levels.update((1 + np.flatnonzero(sizes[1:] < SIMILAR * sizes[:-1])).tolist())
    ridged = [level for level in sorted(levels) if has_ridges(incumbents, level)]
    gains = incumbents.side_by_side(_scan_level, ridged)
    return np.asarray(np.fmax.reduce([np.zeros(2 * incumbents.values), *gains]))


def _scan_level(incumbents: Incumbents, level: int) -> Floats:
    scan = Scan(climb := Climb(incumbents, level, None))
    climb.offer(own := incumbents.leaders[level].holding(scan.sought))
    scan.search(Lines.across(own))
    scan.follow_far()
    # Only the challengers that are ahead at the end go on to climb.
    climb.ascent.is_sought = incumbents.best[level] > climb.before
    return climb.challenge()


def recover(climb: Climb, peaks: Points) -> None:
    """Find again those peaks of another level that lay on ridges."""
    if (is_on_ridge := on_ridge(climb.incumbents, peaks)).any():
        scan = Scan(climb)
        scan.search(Lines.across(peaks.some(is_on_ridge)))
        scan.follow_near()
