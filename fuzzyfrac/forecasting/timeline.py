"""The regular grid of times that a record lies on, found from its labels."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.tseries.frequencies import to_offset

from ..checks import Integers

MOST_GRID_PER_ROW = 5
DAY = np.timedelta64(1, "D")


@dataclass(frozen=True)
class Timeline:
    """Position i is tick `origin + i · step`. Plain data, so that it saves as JSON.

    | kind | a tick counts | detail |
    |---|---|---|
    | "number" | the labels themselves | |
    | "clock" | microseconds | |
    | "business" | working days | the weekdays that count, as in "1111100" |
    | "month" | months | the day of the month, or "first" or "last" working day |
    | "offset" | steps of a pandas frequency from `time` | the frequency |
    """

    kind: str
    origin: Any = 0
    step: Any = 1
    detail: Any = None
    time: int = 0  # In microseconds: the time of day, or where an "offset" starts.
    zone: str | None = None  # The time zone on whose clock the ticks are counted.

    def _naive(self, index: Any) -> Any:
        if index.tz is not None:
            is_foreign = self.zone not in (None, str(index.tz))
            index = (index.tz_convert(self.zone) if is_foreign else index).tz_localize(None)
        return index.as_unit("us").values

    def _ticks(self, index: Any) -> Any:
        if self.kind == "number":
            return np.asarray(index)
        times = self._naive(index)
        if self.kind == "business":
            return np.busday_count(np.datetime64(0, "D"), times.astype("M8[D]"), self.detail)
        if self.kind == "offset":
            start = np.datetime64(self.time, "us")
            grid = pd.date_range(min(times[0], start), max(times[-1], start), freq=self.detail)
            return grid.searchsorted(times) - grid.searchsorted(start)
        return (times.astype("M8[M]") if self.kind == "month" else times).astype(np.int64)

    def labels(self, positions: Integers) -> Any:
        ticks = self.origin + self.step * positions
        if self.kind == "number":
            return ticks
        if self.kind == "clock":
            return ticks.astype("M8[us]")
        if self.kind == "offset":
            first = pd.Timestamp(np.datetime64(self.time, "us")) + int(ticks.min()) * to_offset(
                self.detail
            )
            grid = pd.date_range(first, periods=np.ptp(ticks) + 1, freq=self.detail)
            return grid.as_unit("us").values[ticks - ticks.min()]
        if self.kind == "business":
            days = np.busday_offset(np.datetime64(0, "D"), ticks, "forward", self.detail)
        else:
            first, after = (x.astype("M8[M]").astype("M8[D]") for x in (ticks, ticks + 1))
            if self.detail == "first":
                days = np.busday_offset(first, 0, "forward")
            elif self.detail == "last":
                days = np.busday_offset(after - DAY, 0, "backward")
            else:
                days = np.minimum(first + self.detail * DAY, after) - DAY
        return days + np.timedelta64(self.time, "us")

    def place(self, index: Any) -> tuple[Integers, Any]:
        """The positions of ascending labels, and which of them are off the grid."""
        offsets = self._ticks(index) - self.origin
        if self.kind == "number":
            positions = np.round(offsets / self.step).astype(np.int64)
            # Fractions of a year are often rounded in files.
            is_off = abs(offsets - positions * self.step) > 0.1 * self.step * isinstance(
                self.step, float
            )
        else:
            positions = offsets // self.step
            # A monthly figure belongs to its month on whatever day it is dated.
            is_off = (
                offsets % self.step != 0
                if self.kind == "month"
                else self.labels(positions) != self._naive(index)
            )
        return positions, is_off | (np.diff(positions, prepend=positions[0] - 1) == 0)

    def fitted(self, index: Any) -> Timeline:
        """This kind of grid, through the first label and with the most common step."""
        ticks = self._ticks(index)
        steps = np.diff(ticks) if len(ticks) > 1 else np.ones(1, int)
        if steps.dtype.kind == "f":
            step = steps.sum() / np.round(steps / np.quantile(steps, 0.5, method="lower")).sum()
        else:
            step = pd.Series(steps).mode()[0]
        return replace(self, origin=ticks[0].item(), step=step.item() or 1)


def find_timeline(name: str, index: Any) -> Timeline:
    """The simplest grid that holds these ascending labels. Absent ones are gaps in it."""
    best: tuple[int, Any] | None = None
    for candidate in _candidates(index):
        timeline = candidate.fitted(index)
        positions, is_off = timeline.place(index)
        if not is_off.any():
            require_dense(name, index, positions)
            return timeline
        if best is None or is_off.sum() < best[0]:
            best = is_off.sum(), index[is_off.argmax()]
    assert best is not None
    raise ValueError(
        f"{name} must be evenly spaced in time, apart from absent rows; the row {best[1]} is not. "
        'Put it on a grid first, as with .resample("D").mean().'
    )


def require_dense(name: str, index: Any, positions: Integers) -> None:
    if positions[-1] - positions[0] >= MOST_GRID_PER_ROW * len(index):
        row = np.diff(positions).argmax()
        raise ValueError(
            f"{name} is mostly gaps; the longest is from the row {index[row]} to {index[row + 1]}. "
            "Resample it, keep its unbroken part, or convert coded dates with pd.to_datetime."
        )


def _candidates(index: Any) -> Iterator[Timeline]:
    if not isinstance(index, pd.DatetimeIndex):
        yield Timeline("number")
        return
    zone, local = index.tz and str(index.tz), index.tz_localize(None).as_unit("us")
    times = local.values - local.values.astype("M8[D]")
    time, is_daily = int(times[-1].astype(np.int64)), (times == times[0]).all()

    def by_frequency() -> Iterator[Timeline]:
        if len(index) > 2 and (frequency := index.freqstr or pd.infer_freq(local)):
            yield Timeline("offset", detail=frequency, time=int(local.asi8[0]), zone=zone)

    if isinstance(index.freq, pd.offsets.BusinessHour):
        yield from by_frequency()
    if is_daily:
        seen = "".join(str(int(count > 0)) for count in np.bincount(local.day_of_week, minlength=7))
        if len(index) > 1 and np.diff(local.values).min() > np.timedelta64(20, "D"):
            days = (31, int(local.day.max()), "first", "last", local[-1].day)
            months = [Timeline("month", detail=day, time=time, zone=zone) for day in days]
            matches = [(x.labels(x._ticks(index)) == local.values).mean() for x in months]
            if max(matches) < 1:
                yield Timeline("clock", zone=zone)
                yield from by_frequency()
            yield months[np.argmax(matches)]
        elif 2 <= seen.count("1") < 7 and (local[-1] - local[0]).days >= 13:
            yield Timeline("business", detail=seen, time=time, zone=zone)
        yield Timeline("clock", zone=zone)
    # Steps within a day go by elapsed time, which only UTC shows without repeats.
    yield Timeline("clock", zone=zone and "UTC")
    yield Timeline("clock", zone=zone)
    yield from by_frequency()
