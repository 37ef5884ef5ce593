"""Warm starts: the points that the leaders at other levels suggest for a level."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..checks import Flags, Floats, Integers
from .points import Points, is_inside, renumbered, snapped
from .region import Region

FAR = 0.25  # Leaders this far apart may be on different peaks.


class Leaders(NamedTuple):
    """The run that holds each target at one level."""

    level: int
    points: Points
    leader: Integers  # In the smallest type that will do, since every level keeps one.

    @staticmethod
    def of(level: int, points: Points, leader: Integers) -> Leaders:
        kept, leader = renumbered(leader, len(points.at))
        own = Points.of(points.at[kept], points.strides[kept])
        return Leaders(level, own, leader.astype(np.min_scalar_type(len(kept))))

    def replaced(self, other: Leaders, where: Flags) -> Leaders:
        leader = np.where(where, other.leader.astype(np.int64) + len(self.points.at), self.leader)
        return Leaders.of(self.level, Points.joined(self.points, other.points), leader)

    def of_targets(self, targets: Integers) -> Floats:
        return self.points.at.take(self.leader[targets], axis=0)

    def holding(self, targets: Integers | Flags) -> Points:
        """The leaders of these targets, each once."""
        return self.points.some(np.unique(self.leader[targets]))

    def pairs(self, other: Leaders) -> Integers:
        """By target, one number for its two leaders."""
        return self.leader.astype(np.int64) * len(other.points.at) + other.leader

    def moved_to(self, region: Region, level: int, targets: Flags) -> Points:
        """These targets' leaders, as they might lie at a neighbouring level."""
        own = self.holding(targets)
        return Points.joined(own, _staying(own, region, self.level, level)).distinct()[0]


def _staying(points: Points, region: Region, old: int, new: int) -> Points:
    """A peak inside the region may stay where it is while the sides move."""
    is_free = region.is_free(points.at)
    moved = np.where(is_free, region.at(region.inputs(points.at, old), new), points.at)
    return points._replace(at=np.where(is_free, snapped(moved, points.strides), points.at))


class WarmStart:
    """The pairs of leaders that targets have at two levels, those of the earliest values first."""

    MOST_PER_PAIR = 4

    def __init__(self, region: Region, outer: Leaders, inner: Leaders) -> None:
        count = len(inner.points.at)
        by_time = outer.pairs(inner).reshape(2, -1).T
        is_new = np.r_[[[True, True]], by_time[1:] != by_time[:-1]]
        pairs, firsts = np.unique(by_time[is_new], return_index=True)
        is_last = np.roll(is_new, -1, axis=0)
        lasts = np.unique(by_time[is_last][::-1], return_index=True)[1]
        order = np.argsort(firsts)
        self.first_values = np.nonzero(is_new)[0][firsts[order]]
        self._last_values = np.nonzero(is_last)[0][::-1][lasts[order]]
        first, second = np.divmod(pairs[order], count)
        self._outer, self._inner = outer.points.some(first), inner.points.some(second)
        self._region, self._levels = region, [outer.level, inner.level]

    def points(self, level: int, count: int, *, stops_early: bool) -> Points:
        """From the first `count` pairs, for a level in between."""
        region = self._region
        wide, narrow = region.sizes[self._levels]
        share = (wide - region.sizes[level]) / (wide - narrow or 1)
        outer, inner = self._outer.some(slice(count)), self._inner.some(slice(count))
        a, b, strides = outer.at, inner.at, np.minimum(outer.strides, inner.strides)
        between = snapped(a + share * (b - a), strides)
        middle = Points.of(np.where(abs(a - b) == 1, a, between), strides)
        # Among many values the points between are enough, unless the two leaders differ much.
        is_unsure = (abs(a - b) > FAR).any(axis=1) | (region.is_free(a).sum(axis=1) > 1)
        if stops_early:
            # A peak on the move is often caught by a run that was made for an earlier one.
            middle = middle.made_for(
                self._last_values[:count] * (1 + is_inside(middle.at).any(axis=1))
            )
        ends = [middle._replace(at=x).some(is_unsure) for x in (a, b)]
        staying = _staying(ends[0], region, self._levels[0], level)
        return Points.joined(middle, *ends, staying).distinct()[0]
