"""Lines that cross a box from side to side, each along one input."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..checks import Flags, Floats, Integers
from .points import Points, is_inside

SPACING = 1 / 16  # Leaders that are this near each other share a line.


class Lines(NamedTuple):
    start: Floats  # (line, input)
    along: Integers

    @staticmethod
    def through(at: Floats, along: Integers) -> Lines:
        return Lines(np.where(along[:, None] == np.arange(at.shape[1]), 0.0, at), along)

    @staticmethod
    def across(peaks: Points, spacing: float = SPACING) -> Lines:
        """Through each peak that is not at a corner, along the input in which it is narrowest."""
        at, strides, *_ = peaks.off_corners()
        along = np.where(is_inside(at), strides, 1).argmin(axis=1)
        return Lines.through((at / spacing).round() * spacing, along)

    @staticmethod
    def joined(*parts: Lines) -> Lines:
        return Lines._make(map(np.concatenate, zip(*parts, strict=True)))

    @property
    def direction(self) -> Flags:
        return np.asarray(self.along[:, None] == np.arange(self.start.shape[1]))

    def some(self, rows: Integers | slice) -> Lines:
        return Lines(self.start[rows], self.along[rows])

    def keys(self) -> NDArray[np.uint64]:
        return Points.of(np.c_[self.start, self.along]).keys()

    def shifted(self, distance: float, *, off_sides: bool = False) -> Lines:
        """Each line moved both ways, in one other input at a time."""
        line, moved = np.nonzero(~self.direction & (off_sides | is_inside(self.start)))
        start, along = self.some(line)
        step = distance * (moved[:, None] == np.arange(start.shape[1]))
        return Lines.joined(*(Lines((start + x).clip(0, 1), along) for x in (step, -step)))

    def turned(self) -> Lines:
        """Through both ends of each line, along every other input.

        A ridge that has slipped off the end of a line crosses one of these.
        """
        line, along = np.nonzero(~self.direction)
        own = self.some(line)
        return Lines.joined(*(Lines.through(own.start + x * own.direction, along) for x in (0, 1)))
