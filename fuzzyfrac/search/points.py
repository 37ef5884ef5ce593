"""Points of the unit cube, which a region maps onto its levels.

They stay on a lattice of powers of two, so that
targets at neighbouring times ask for the very same points.
"""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..checks import Flags, Floats, Integers

FIRST_STRIDE, ALL = 2.0**-3, 2**52
MANY_FREE = 3  # Coordinates that are at neither side.
OVERRUN = 1.25  # A run that is made for some values may turn out best for those just after.


class Points(NamedTuple):
    """The first two fields are shaped (point, input)."""

    at: Floats
    strides: Floats  # How far away its neighbours are.
    until: Integers  # How many values, from the first, it is run for. A short run costs less.

    @staticmethod
    def of(at: Floats, strides: Floats | float = FIRST_STRIDE) -> Points:
        return Points(at, np.full(at.shape, strides), np.full(len(at), ALL))

    @staticmethod
    def joined(*parts: Points) -> Points:
        return Points._make(map(np.concatenate, zip(*parts, strict=True)))

    def some(self, rows: Integers | Flags | slice) -> Points:
        numbers = np.arange(len(self.at))[rows]  # Taking these is thrice as quick as indexing.
        return Points._make([x.take(numbers, axis=0) for x in self])

    def off_corners(self) -> Points:
        return self.some(np.flatnonzero(is_inside(self.at).any(axis=1)))

    def keys(self) -> NDArray[np.uint64]:
        """Sorting by these hashes is far quicker than np.unique along an axis."""
        bits = (self.at + 0.0).view(np.uint64)
        return np.asarray((bits ^ bits >> np.uint64(37)) @ _odd_numbers(self.at.shape[1]))

    def distinct(self) -> tuple[Points, Integers]:
        """The different points, the longest runs first, and each point's place among them."""
        keys = self.keys()
        by_key = keys.argsort()  # np.unique would use a stable sort, which is far slower.
        is_new = np.ones(len(keys), bool)
        is_new[1:] = np.diff(keys[by_key]) != 0
        starts = np.flatnonzero(is_new)
        firsts = np.minimum.reduceat(by_key, starts)
        until = np.maximum.reduceat(self.until[by_key], starts)
        order = np.argsort(-until, kind="stable")
        ranks, places = np.empty_like(starts), np.empty_like(by_key)
        ranks[order] = np.arange(len(order))
        places[by_key] = ranks[is_new.cumsum() - 1]
        return self.some(firsts[order])._replace(until=until[order]), places

    def made_for(self, last_values: Integers) -> Points:
        return self._replace(until=1 + (OVERRUN * last_values).astype(np.int64))


@cache
def _odd_numbers(count: int) -> NDArray[np.uint64]:
    return np.random.default_rng(0).integers(2**63, size=count, dtype=np.uint64) | np.uint64(1)


def is_inside(at: Floats) -> Flags:
    return (at > 0) & (at < 1)


def snapped(at: Floats, strides: Floats) -> Floats:
    """Onto the lattice. Where several coordinates are free their errors add up, so it is finer."""
    spacing = np.where(is_inside(at).sum(axis=-1, keepdims=True) < MANY_FREE, strides, strides / 8)
    return np.asarray((np.round(at / spacing) * spacing).clip(0, 1))


def is_untried(keys: NDArray[np.uint64], tried: set[int]) -> Flags:
    """Which of these distinct keys are not yet among the `tried`. They all are afterwards."""
    own = keys.tolist()
    is_new = np.array([key not in tried for key in own], bool)
    tried.update(own)
    return is_new


def renumbered(numbers: Integers, count: int) -> tuple[Integers, Integers]:
    """As np.unique with its inverse, for numbers below `count`, but with no sorting."""
    is_used = np.zeros(count, bool)
    is_used[numbers] = True
    return np.flatnonzero(is_used), (is_used.cumsum() - 1)[numbers]


def all_corners(inputs: int) -> Floats:
    return np.asarray((np.arange(2**inputs)[:, None] >> np.arange(inputs) & 1) + 0.0)
