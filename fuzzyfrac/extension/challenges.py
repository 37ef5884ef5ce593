"""Second tries at ends that a level's own ascent may have missed.

A challenger starts below the leader, and would lose at once. So it climbs in an ascent of its own.
"""

from itertools import count, pairwise

import numpy as np

from ..checks import Flags, Floats, Integers
from .handovers import Trials, skipped
from .lines import Lines
from .points import Points, is_inside
from .scan import Scan
from .standings import WAVE, Climb, Combed, Standings

# In units of a target's slack.
DIP = 0.3  # After a step, this makes an end suspect.
CARRIED, LARGE = 0.3, 0.8  # Gains that send a march on to the next level, and that repeat it.
AUDIT = 0.6  # A gain from combing that has more levels combed.
CLIFF = 3.0  # The dip of an end whose peak may have been lost, where it only shrank.
SMOOTH_NARROW, KINKED_NARROW = 2.0**-7, 2.0**-5  # The stride of a peak that may be on a ridge.
EDGES_UP_TO = 10  # Inputs. Then a box has 5,120 edges.
MOST_TURNS = 8
FUTILE_RUNS = 300_000
COMB_SPACING = 12  # Levels.


def _on_ridge(standings: Standings, peaks: Points) -> Flags:
    """One input makes no ridge, and in chaos a scan would never end."""
    stride = SMOOTH_NARROW if standings.function.is_smooth else KINKED_NARROW
    is_narrow = (is_inside(peaks.at) & (peaks.strides <= stride)).any(axis=1)
    return np.asarray(is_narrow & (standings.inputs > 1 and not standings.budget.is_in_doubt))


def _conclude(climb: Climb, before: Floats) -> Floats:
    """What each target has gained on these heights, once the challengers have climbed."""
    standings, level = climb.standings, climb.level
    if not (challengers := climb.finish()):
        return np.zeros(len(before))
    gains: Floats = (standings.best[level] - before) / standings.slack(level)
    standings.leaders[level] = standings.leaders[level].replaced(challengers, gains > 0)
    return gains


def comb(standings: Standings, level: int) -> Floats:
    """Follow a level's ridges, if it has any, and give what each target gains."""
    if level not in standings.leaders or not _is_worth_combing(standings, level):
        return np.zeros(2 * standings.values)
    first, spent = standings.best[level].copy(), standings.budget.spent
    if standings.inputs <= EDGES_UP_TO:
        scan = Scan(Climb(standings, level, None))
        scan.search(Lines.edges(standings.inputs))
        _roam(scan, first)
    before, leaders = standings.best[level].copy(), standings.leaders[level]
    scan = Scan(Climb(standings, level, None))
    scan.climb.offer(own := leaders.points.some(np.unique(leaders.leader[scan.sought])))
    scan.recover(own)
    _roam(scan, before)
    gains: Floats = (standings.best[level] - first) / standings.slack(level)
    standings.combed.append(
        Combed(level, standings.budget.spent - spent, bool((gains > CARRIED).any()))
    )
    return gains


def _is_worth_combing(standings: Standings, level: int) -> bool:
    """Not if much combing has only ever confirmed the ascents."""
    runs = sum(x.runs for x in standings.combed)
    if runs > FUTILE_RUNS and not any(x.has_gained for x in standings.combed):
        return False
    return bool(_on_ridge(standings, standings.leaders[level].points).any())


def _roam(scan: Scan, before: Floats) -> None:
    scan.roam()
    climb = scan.climb
    climb.ascent.is_sought = climb.standings.best[climb.level] > before
    _conclude(climb, before)


def _challenge(climb: Climb, points: Points) -> Floats:
    before = climb.standings.best[climb.level].copy()
    climb.offer(points)
    if (is_on_ridge := _on_ridge(climb.standings, points)).any():
        scan = Scan(climb)
        scan.recover(points.some(is_on_ridge))
        scan.adjust()
    return _conclude(climb, before)


def march(standings: Standings, last: int) -> None:
    """Carry peaks from level to level, inward and back, wherever an end dips.

    A large gain shows that peaks are hard to find. So the marches go on until a whole turn gains
    little. Each turn also combs other levels, until that gains little.
    """
    budget = standings.budget
    among = budget.among_pursued(np.ones(2 * standings.values, bool))
    is_combing = bool(standings.combed)
    for turn in count(1):
        spent, thirds = budget.spent, skipped(standings, among)
        for level in np.unique(thirds.level).tolist():
            own = thirds.some(np.flatnonzero(thirds.level == level))
            climb = Climb(standings, level, np.isin(np.arange(len(among)), own.target))
            _challenge(climb, Points.of(standings.boxes[level].points(own.inputs)))
        ways = range(last + 1), range(last, -1, -1)
        gains = np.fmax(*(_march(standings, levels, among, thirds) for levels in ways))
        if is_combing:
            found = _comb_anew(standings, turn)
            gains, is_combing = np.fmax(gains, found), bool((found > AUDIT).any())
        is_hard = budget.among_pursued(gains > LARGE).reshape(2, -1).any(axis=0)
        if turn == MOST_TURNS or budget.is_in_doubt or 2 * budget.left < budget.spent - spent:
            return budget.doubt(int(is_hard.argmax())) if is_hard.any() else None
        if not is_hard.any() and not is_combing:
            return
        among = budget.among_pursued(gains > CARRIED)


def _comb_anew(standings: Standings, turn: int) -> Floats:
    """Comb the widest level, some spread over the rest, and those below the steepest cliffs.

    Gives each target's largest gain.
    """
    fresh = sorted(standings.leaders.keys() - {x.level for x in standings.combed})
    cliffs = np.array([np.fmax.reduce(standings.dip(x) / standings.slack(x)) for x in fresh])
    levels = [fresh[i] for i in np.argsort(-cliffs)[:WAVE] if cliffs[i] > CLIFF]
    levels = sorted(
        {0, *levels, *range(5 * turn % COMB_SPACING, len(standings.boxes), COMB_SPACING)}
    )
    most = np.zeros(2 * standings.values)
    for first in range(0, len(levels), WAVE):
        most = np.fmax.reduce([most, *standings.side_by_side(comb, levels[first : first + WAVE])])
    return most


def _march(standings: Standings, levels: range, among: Flags, thirds: Trials) -> Floats:
    """Each target's largest gain."""
    sought, most = np.zeros(len(among), bool), np.zeros(len(among))
    for source, level in pairwise(levels):
        if source in standings.leaders and level in standings.leaders:
            suspects = _suspects(standings, source, level)
            sought[suspects[among[suspects]]] = True
            sought[thirds.target[thirds.level == source]] = True
            if (sought := standings.budget.among_pursued(sought)).any():
                points = standings.leaders[source].moved_to(standings.boxes[level], sought)
                gains = _challenge(Climb(standings, level, sought), points)
                sought, most = gains > CARRIED, np.fmax(most, gains)
    return most


def _suspects(standings: Standings, source: int, level: int) -> Integers:
    """The targets that may have a higher peak at `level`, near their leaders at `source`."""
    best, least = standings.best, DIP * standings.slack(level)
    is_suspect = best[max(source, level)] > best[level] + least  # A wider cut holds a narrower.
    if len(low := np.flatnonzero(standings.dip(level) > least)):
        # A step down has lost a peak. A mere bend is where one peak hands over to another.
        is_suspect[low[~(standings.dip(source, low) > -least[low])]] = True
    if level == 0 and standings.combed:  # No dip can show there.
        leaders = standings.leaders[source]
        is_suspect |= _on_ridge(standings, leaders.points)[leaders.leader]
    return np.flatnonzero(is_suspect)
