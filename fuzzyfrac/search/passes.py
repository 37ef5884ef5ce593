"""The search, as a list of passes. docs/methods.md says what each one buys.

1. `explore` climbs from seeds at the widest level, and later at the narrowest.
2. `look_again` and `restart` try points off the seeds' lattice, and judge the function's roughness.
3. `fill_between` starts each further level from the leaders of the levels on either side.
4. `scan_ridges` follows kinks and borders along whole lines, at a few levels.
5. `continue_peaks` carries peaks from level to level, wherever an end dips or changes its leader.

The last two take turns until they gain little.
"""

from contextlib import AbstractContextManager, nullcontext

import numpy as np

from .climb import Climb
from .continuation import CARRIED, continue_peaks
from .incumbents import Incumbents
from .levels import explore, fill_between
from .points import Points, is_inside
from .ridges import scan_ridges
from .sampling import near_zero, scattered

RESTART, PER_BEND = 256, 12  # Fresh points: at least, and for each crest or trough of a wave.
SURPRISE = 0.8  # In slacks, a gain that earns another turn.
MOST_TURNS = 8  # If they all gain, the search warns.
DIAGONAL, FINEST_DIAGONAL, WATCHED = 64, 2**14, 32  # Points, and values.
WAVY = 10  # So many bends in every 64 points may hide more.
NARROW = 2.0**-5  # The stride of a peak that shows a function to be rough.
USUAL_LEVELS, MOST_HEIGHTS = 100, 2**24
WIDEST_COST = 10  # The widest level takes about as many runs as so many others.


def search_levels(incumbents: Incumbents, *, is_rough: bool = False) -> None:
    """Raise the incumbents to the extremes. The caller may know that the function `is_rough`."""
    if incumbents.sizes.any():
        widest = explore(incumbents, 0)
        has_gained, bends = look_again(incumbents)
        if has_gained or bends:
            restart(incumbents, 0, bends)
        is_rough |= has_gained or bends > 0 or _has_narrow_peaks(incumbents)
        with _with_guiding_levels(incumbents, is_rough) as own:
            if last := int(np.flatnonzero(own.sizes)[-1]):
                fill_between(own, widest, explore(own, last))
            for level in range(1, last + 1) if bends else ():
                restart(own, level, bends)
            _take_turns(own, last)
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


def restart(incumbents: Incumbents, level: int, bends: int) -> None:
    """Try fresh points in growing numbers, until they find nothing new."""
    count = max(RESTART, int(PER_BEND * bends * incumbents.sizes[level]))
    for turn in range(MOST_TURNS):
        if incumbents.budget.is_in_doubt or level not in incumbents.leaders:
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


def _with_guiding_levels(
    incumbents: Incumbents, is_rough: bool
) -> AbstractContextManager[Incumbents]:
    """A rough function is searched at the usual number of levels, however few were asked for.

    Each level is another look at it, and hands its peaks on to the others.
    """
    budget, sizes = incumbents.budget, incumbents.sizes
    affordable = WIDEST_COST * budget.left // (budget.spent + 1)
    count = min(USUAL_LEVELS, affordable, MOST_HEIGHTS // (2 * incumbents.values))
    if not is_rough or budget.is_in_doubt or count < 1.5 * len(sizes):
        return nullcontext(incumbents)
    gaps = np.round(-np.diff(sizes, append=0) * count).clip(1)
    places = [level + np.arange(parts) / parts for level, parts in enumerate(gaps)]
    return incumbents.among_levels(np.concatenate(places))
