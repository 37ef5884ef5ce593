"""The search for peaks on a narrow ridge, such as a kink or the border between two basins.

A move of one input falls off a ridge that slants, so an ascent stalls there. But a line that
crosses the ridge can find it again, however narrow it is, by halving where the trajectories part.
So whole lines take the place of points.
"""

import numpy as np

from ..checks import Flags, Floats, Integers
from .climb import Climb
from .lines import SPACING, Lines
from .points import FIRST_STRIDE, Points, is_inside, is_untried

# Only so many targets steer a scan, though its runs compete for all. Some more are monitored
# to see where the trajectories part, which the few that are sought may not show.
SOUGHT, MONITORED = 96, 32
SOUGHT_ON_RIM = 24  # There no two share a line, and each line can shift in every coordinate.
# In units of a target's slack.
BENT = 1.0  # A piece of a line that is straighter holds no peak.
APART = 2.0  # Nor does one whose ends are nearer, for every target.
REACH = 10.0  # A challenger that is further below the leader is dropped.
JUMP = 0.25  # Of a cut's width. Any peak may hide in a piece whose ends differ so much.
SHORTEST = 2.0**-44  # Of a piece.
FEW_RUNS = 96  # They cost less than the call, so a few pieces are split in more than two.
WIDE_STEPS, CLOSEST = 3, 1 / 64  # The long moves of a line along a ridge, and its shortest one.
# These bound the memory. Only chaos splits lines into so many pieces.
MOST_LINES, MOST_POINTS = 2**13, 2**15


class Scan:
    """Lines for one climb. Each is scanned once."""

    def __init__(self, climb: Climb) -> None:
        incumbents, level = climb.incumbents, climb.level
        finite = np.flatnonzero(incumbents.best[level] < np.inf)
        mixed = np.random.default_rng(climb.budget.spent).permutation(finite)
        self.climb, self.sought = climb, _varied(climb, mixed[climb.ascent.is_sought[mixed]])
        self.targets = np.r_[self.sought, np.setdiff1d(mixed[:MONITORED], self.sought)]
        self._slack = incumbents.slack(level)[self.targets]
        self._tried: set[int] = set()

    def follow_far(self) -> None:
        """Follow the ridges far."""
        for _ in range(WIDE_STEPS):
            own = self._leading()
            far, near = (own.shifted(x, off_sides=True) for x in (1, 1 / 4))
            self.search(Lines.joined(far, near, own.turned()))
        self._close_in(1 / 8)

    def follow_near(self) -> None:
        """Follow them as far as a peak moves from one level to the next."""
        own = self._leading()
        self.search(Lines.joined(own.shifted(1 / 4), own.turned()))
        self._close_in(1 / 16)

    def _close_in(self, distance: float) -> None:
        while distance >= CLOSEST:
            self.search(self._leading(min(distance, SPACING)).shifted(distance))
            distance /= 2

    def _leading(self, spacing: float = SPACING) -> Lines:
        """Those through the challengers that may yet win."""
        ascent, best = self.climb.ascent, self.climb.incumbents.best[self.climb.level]
        least = best[self.sought] - REACH * self._slack[: len(self.sought)]
        hopeful = self.sought[ascent.led[self.sought] > least]
        lines = Lines.across(ascent.points.some(np.unique(ascent.leader[hopeful])), spacing)
        return lines.some(slice(MOST_LINES // (6 * ascent.inputs)))  # Six lie beside, for an input.

    def search(self, lines: Lines) -> None:
        """Split the new lines until no piece can hide a peak, or the runs give out."""
        keys, firsts = np.unique(lines.keys(), return_index=True)
        pieces = lines.some(firsts[is_untried(keys, self._tried)])
        if not len(pieces.along) or not len(self.sought):
            return
        ends, places = Points.of(np.r_[pieces.start, pieces.start + pieces.direction]).distinct()
        if (heights := self._heights(ends, self.targets)) is None:
            return
        heights = heights[places.reshape(2, -1).T]  # (piece, end, target)
        length, unsure = 1.0, self.targets
        while (count := len(pieces.along)) and length > SHORTEST:
            parts = 8 if 7 * count <= FEW_RUNS else 4 if 3 * count <= FEW_RUNS else 2
            length, part = length / parts, np.tile(np.arange(parts), count)
            pieces = pieces.some(np.arange(count).repeat(parts))
            pieces.start[pieces.direction] += length * part
            strides = np.where(pieces.direction, min(length, FIRST_STRIDE), FIRST_STRIDE)
            inner = self._heights(Points.of(pieces.start, strides).some(part > 0), unsure)
            if inner is None:
                return
            inner = inner.reshape(count, parts - 1, -1)
            heights = np.hstack([heights[:, :1], inner, heights[:, 1:]])
            may_hide = self._may_hide_peak(heights)
            is_open, unsure = may_hide.any(axis=2), self.targets[may_hide.any(axis=(0, 1))]
            pieces = pieces.some(np.flatnonzero(is_open))
            heights = np.stack([heights[:, :-1][is_open], heights[:, 1:][is_open]], axis=1)

    def _heights(self, points: Points, unsure: Integers) -> Floats | None:
        """In slacks. If the runs give out, the `unsure` targets are in doubt."""
        climb = self.climb
        if not climb.budget.is_in_doubt and len(points.at) > min(climb.left, MOST_POINTS):
            climb.budget.doubt(int((unsure % climb.incumbents.values).min()))
        if climb.budget.is_in_doubt:
            return None
        return climb.observe(points, self.targets) / self._slack

    def _may_hide_peak(self, heights: Floats) -> Flags:
        """(piece, part, target), from the heights at the parts' ends."""
        rise, own = np.diff(heights, axis=1), slice(len(self.sought))
        gap = np.where(abs(rise) < np.inf, abs(rise), 0)
        bend = abs(rise[:, 1::2, own] - rise[:, ::2, own]).repeat(2, axis=1) / 2
        highest = np.maximum(heights[:, :-1, own], heights[:, 1:, own]) + bend
        is_near = (bend > BENT) & (highest > self.climb.ascent.led[self.sought] / self._slack[own])
        may_hide: Flags = gap > JUMP / self.climb.incumbents.rtol
        may_hide[..., own] |= is_near & (gap > APART).any(axis=2, keepdims=True)
        return may_hide


def _varied(climb: Climb, targets: Integers) -> Integers:
    """Some of these targets. Most are the first on their leaders' lines."""
    leaders = climb.incumbents.leaders[climb.level]
    keys = np.zeros(len(leaders.points.at), np.uint64)
    keys[is_inside(leaders.points.at).any(axis=1)] = Lines.across(leaders.points).keys()
    firsts = np.sort(np.unique(keys[leaders.leader[targets]], return_index=True)[1])
    most = SOUGHT_ON_RIM if climb.incumbents.region.spheres else SOUGHT
    is_first = np.isin(np.arange(len(targets)), firsts[: most * 3 // 4])
    return np.concatenate([targets[is_first], targets[~is_first]])[:most]
