"""The regular grid of times that a record lies on."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.tseries.frequencies import to_offset

from ..checks import Flags, Floats, Integers

KINDS = ("number", "elapsed", "clock", "week", "month", "offset")
DAY = 86_400_000_000  # In microseconds, as all times here are.
WEEK = 7 * DAY
Labels = NDArray[np.generic]


@dataclass(frozen=True)
class Timeline:
    """Position i is tick `origin + i · step`.

    | kind | a tick counts |
    |---|---|
    | "number" | the labels themselves |
    | "elapsed", "clock" | microseconds: of a duration, or since 1970 |
    | "week" | the `slots` of each week, which starts on a Thursday, as 1970 did |
    | "month" | months, dated on `day` at `time` |
    | "offset" | steps of the pandas frequency `freq` from the instant `time` |
    """

    kind: str
    origin: float = 0
    step: float = 1
    slack: float = 0  # How far a label may be from its place on the grid.
    zone: str | None = None  # The time zone on whose clock the ticks are counted.
    slots: tuple[int, ...] = ()
    day: int | str = 1  # Of the month, or its "first" or "last" working day.
    time: int = 0
    freq: str = ""

    def labels(self, positions: Integers) -> Labels:
        if self.kind == "number":
            return self._instants(positions)
        return self._instants(positions).astype("m8[us]" if self.kind == "elapsed" else "M8[us]")

    def _instants(self, positions: Integers) -> Integers | Floats:
        ticks = np.asarray(self.origin + self.step * positions)
        if self.kind == "week":
            weeks, slots = np.divmod(ticks, len(self.slots))
            return np.asarray(WEEK * weeks + np.array(self.slots)[slots])
        if self.kind == "offset":
            first = pd.Timestamp(self.time, unit="us") + int(ticks.min()) * to_offset(self.freq)
            grid = pd.date_range(first, periods=np.ptp(ticks) + 1, freq=self.freq)
            return np.asarray(instants(grid)[ticks - ticks.min()])
        if self.kind == "month":
            first, after = (x.astype("M8[M]").astype("M8[D]") for x in (ticks, ticks + 1))
            one = np.timedelta64(1, "D")
            if self.day == "first":
                days = np.busday_offset(first, 0, "forward")
            elif self.day == "last":
                days = np.busday_offset(after - one, 0, "backward")
            else:
                days = np.minimum(first + int(self.day) * one, after) - one
            return np.asarray(DAY * days.astype(np.int64) + self.time)
        return ticks

    def place(self, index: pd.Index) -> tuple[Integers, Flags]:
        """The positions of ascending labels, and which of them are off the grid."""
        times = instants(index, self.zone)
        if self.kind == "month":
            # A monthly figure belongs to its month on whatever day it is dated.
            months = times.astype("M8[us]").astype("M8[M]").astype(np.int64)
            positions, rest = np.divmod(months - int(self.origin), int(self.step))
            return positions, rest != 0
        ticks = self._nearest_ticks(times)
        positions = np.round((ticks - self.origin) / self.step).astype(np.int64)
        return positions, abs(self._instants(positions) - times) > self.slack

    def _nearest_ticks(self, times: Integers | Floats) -> Integers | Floats:
        if self.kind == "week":
            ring = np.array([self.slots[-1] - WEEK, *self.slots, self.slots[0] + WEEK])
            return np.asarray(times // WEEK * len(self.slots) + _nearest(ring, times % WEEK) - 1)
        if self.kind != "offset":
            return times
        low, high = -1, 1
        while self._instants(np.array([low]))[0] > times[0]:
            low *= 2
        while self._instants(np.array([high]))[0] < times[-1]:
            high *= 2
        grid = self._instants(np.arange(low, high + 1))
        # Months, quarters and years are periods, named by their start or their end.
        if side := re.match(r"\d*B?[MQY]([SE])", self.freq):
            days, wanted = grid // DAY, times // DAY
            return low + np.searchsorted(days, wanted + (side[1] == "S")) - (side[1] == "S")
        return low + _nearest(grid, times)


def _nearest(grid: Integers | Floats, times: Integers | Floats) -> Integers:
    return np.searchsorted(grid[:-1] + np.diff(grid) // 2, times)


def instants(index: pd.Index, zone: str | None = None) -> Integers | Floats:
    """Numbers as they are, and times in microseconds: on this zone's clock, or else their own."""
    if index.dtype.kind not in "Mm":
        return np.asarray(index)
    if getattr(index, "tz", None) is not None:
        index = (index.tz_convert(zone) if zone else index).tz_localize(None)
    return np.asarray(index.as_unit("us").asi8)
