"""The search, as a list of passes. docs/methods.md says what each one buys.

1. `explore` climbs from seeds at the widest level, and later at the narrowest.
2. `look_again` tries points off the seeds' lattice, and judges the function's roughness.
3. `fill_between` starts each further level from the leaders of the levels on either side.
4. `restart` gives fresh points to each level of a wavy function, or of a rough one with few levels.
5. `scan_ridges` follows kinks and borders along whole lines, at a few levels.
6. `continue_peaks` carries peaks from level to level, wherever an end dips or changes its leader.

The last two take turns until they gain little.
"""

import numpy as np

from .climb import Climb
from .continuation import CARRIED, continue_peaks
from .incumbents import Incumbents
from .levels import explore, fill_between
from .points import Points, is_inside
from .ridges import scan_ridges
from .sampling import near_zero, scattered

RESTART, PER_BEND = 256, 32  # Fresh points: for a level, and for each crest or trough of a wave.
SURPRISE = 0.8  # In slacks, a gain that earns another turn.
MOST_TURNS = 8  # If they all gain, the search warns.
DIAGONAL, FINEST_DIAGONAL, WATCHED = 64, 2**14, 32  # Points, and values.
WAVY = 10  # So many bends in every 64 points may hide more.
NARROW = 2.0**-5  # The stride of a peak that shows a function to be rough.
FEW_LEVELS = 64  # With fewer, a rough function gets the fresh points that so many would have had.


def search_levels(incumbents: Incumbents, *, is_rough: bool = False) -> None:
    """Raise the incumbents to the extremes. The caller may know that the function `is_rough`."""
    if incumbents.sizes.any():
        widest = explore(incumbents, 0)
        has_gained, bends = look_again(incumbents)
        is_rough |= has_gained or _has_narrow_peaks(incumbents)
        restart(incumbents, 0, RESTART * has_gained)
        if last := int(np.flatnonzero(incumbents.sizes)[-1]):
            fill_between(incumbents, widest, explore(incumbents, last))
        spare = min(RESTART * FEW_LEVELS, incumbents.budget.left // 16) // (last + 1)
        fewest = spare if is_rough and last < FEW_LEVELS else 0
        for level in range(last + 1):
            restart(incumbents, level, max(fewest, PER_BEND * bends))
        _take_turns(incumbents, last)
    incumbents.nest()


def look_again(incumbents: Incumbents) -> tuple[bool, int]:
    """At the widest level, off the seeds' lattice: towards zero, and along the diagonal.

    Gives whether that found more, and how often a value turned on the way, if it is wavy.
    """
    climb, count, budget = Climb(incumbents, 0, None), DIAGONAL, incumbents.budget
    if budget.is_in_doubt or climb.left < count:
        return False, 0
    climb.start_from_incumbents()
    some = np.unique(np.linspace(0, incumbents.values - 1, WATCHED).astype(np.int64))
    while True:
        along = np.sort(scattered(1, count, 0).at, axis=0).repeat(incumbents.inputs, 1)
        rises = np.diff(climb.observe(Points.of(along), some), axis=0)
        signs = np.sign(rises) * (abs(rises) > incumbents.slack(0)[some])
        bends = (signs[1:] * signs[:-1] < 0).sum(axis=0)
        if not (is_blurred := bends * DIAGONAL >= WAVY * count).any():
            break
        if (count := 4 * count) > min(climb.left, FINEST_DIAGONAL):
            budget.doubt(
                int(np.r_[0, some + 1][is_blurred.argmax()]),
                for_lack_of_runs=count <= FINEST_DIAGONAL,
            )
            break
    climb.offer(near_zero(incumbents.region))
    return bool((climb.challenge() > CARRIED).any()), int(bends.max()) * (count > DIAGONAL)


def _has_narrow_peaks(incumbents: Incumbents) -> bool:
    if 0 not in incumbents.leaders:
        return False
    at, strides, *_ = incumbents.leaders[0].points
    narrow = np.where(incumbents.region.is_spherical, NARROW / 4, NARROW)
    return bool((is_inside(at) & (strides <= narrow)).any())


def restart(incumbents: Incumbents, level: int, count: int) -> None:
    """Try so many fresh points, and then ever more, until they find nothing new."""
    for turn in range(MOST_TURNS):
        if incumbents.budget.is_in_doubt or level not in incumbents.leaders or not count:
            return
        climb = Climb(incumbents, level, None)
        climb.start_from_incumbents()
        climb.offer(scattered(incumbents.inputs, min(count * 2**turn, climb.left + 1), level))
        if not (is_new := (climb.challenge() > CARRIED).reshape(2, -1).any(axis=0)).any():
            return
    incumbents.budget.doubt(int(is_new.argmax()), for_lack_of_runs=False)


def _take_turns(incumbents: Incumbents, last: int) -> None:
    """A large gain shows that peaks are hard to find, so there may be more."""
    budget, gains = incumbents.budget, np.full(2 * incumbents.values, np.inf)
    for turn in range(1, MOST_TURNS + 1):
        spent, found = budget.spent, scan_ridges(incumbents, last, turn)
        among = budget.among_pursued(np.fmax(gains, found) > CARRIED)
        gains = np.fmax(found, continue_peaks(incumbents, last, among))
        is_hard = budget.among_pursued(gains > SURPRISE).reshape(2, -1).any(axis=0)
        if not is_hard.any():
            return
        if budget.is_in_doubt or 2 * budget.left < budget.spent - spent:
            break
    budget.doubt(int(is_hard.argmax()), for_lack_of_runs=turn < MOST_TURNS)
