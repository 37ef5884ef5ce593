"""Users' times, which may be dates or durations, as the model's time since its start."""

import datetime
import re
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import xarray as xr

from ...checks import Floats, as_written, brief, real_array, real_number
from ...tables.cells import as_text, numbers_of
from ...tables.dates import UnreadableTimeError, as_times
from ...tables.times import looks_like_clock, looks_like_dates

DURATIONS = (datetime.timedelta, np.timedelta64)
MOMENTS = (datetime.date, np.datetime64, pd.Period)
LABELS = (str, *MOMENTS, *DURATIONS)  # The kinds of time that are no numbers.
DAY, SECOND = pd.Timedelta(days=1), pd.Timedelta(seconds=1)
UNIT_NAMES = {7 * DAY: "weeks", DAY: "days", DAY / 24: "h", 60 * SECOND: "min", SECOND: "s"}
GIVE_UNIT = (
    "a fit needs the time since the start. Give the Experiment the model's unit, such as "
    'unit="1D". Or convert them yourself. Subtract the start from pd.to_datetime(dates), and '
    "divide by the unit."
)


class Timescale(NamedTuple):
    """Which label is the model's t = 0, and how long its unit of time is."""

    start: pd.Timestamp | pd.Timedelta | float = 0.0
    unit: pd.Timedelta | None = None

    @classmethod
    def of(cls, index: pd.Index, start: object, unit: object) -> Self:
        length = None if unit is None else _read_unit(unit)
        labels = _labels("data's index", index, length is not None)
        if start is None and length and isinstance(labels, np.ndarray) and labels.min() > 10_000:
            raise ValueError(
                f"data's index has numbers such as {labels[0]:.12g}, which may be a spreadsheet's "
                'dates. Convert those with pd.to_datetime(…, unit="D", origin="1899-12-30"). If '
                "they count in the model's unit, give a start."
            )
        if start is None:
            return cls(labels.min() if isinstance(labels, pd.DatetimeIndex) else 0.0, length)
        if isinstance(start, DURATIONS) or (
            isinstance(start, str) and isinstance(labels, pd.TimedeltaIndex)
        ):
            origin = pd.to_timedelta(start, errors="coerce")
        elif isinstance(start, (str, *MOMENTS)):
            origin = _dates("start", pd.Index([start]))[0]
        else:
            origin = real_number("start", start)
        if isinstance(labels, pd.DatetimeIndex | pd.TimedeltaIndex):
            if type(origin) is not type(labels[0]):
                raise TypeError(
                    f"start must be like data's times, such as {_shown(labels[0])!r}; got "
                    f"{brief(start)}"
                )
        elif not isinstance(origin, float):
            raise TypeError(f"start must be a number, as data's times are; got {brief(start)}")
        return cls(origin, length)

    def since_start(self, name: str, times: object, is_index: bool = False) -> Floats:
        """Numbers are the model's own times already, except in the data's index."""
        labels, start = _labels(name, times, self.unit is not None), self.start
        if isinstance(labels, pd.DatetimeIndex):
            numbers = self._elapsed(name, labels) / self.unit
        elif isinstance(labels, pd.TimedeltaIndex):
            elapsed = labels - (start if isinstance(start, pd.Timedelta) else 0 * DAY)
            numbers = elapsed / (self.unit or SECOND)
        else:
            numbers = labels - (start if isinstance(start, float) and is_index else 0.0)
        found = real_array(name, numbers)
        if found.min() < 0:
            first = labels[found.argmin()]
            origin = start if is_index or not isinstance(first, float) else 0.0
            raise ValueError(
                f"{name} has the time {_shown(first)}, before the model starts at {_shown(origin)}"
            )
        return found

    def could_be_labels(self, times: Floats, last: float) -> bool:
        """Whether model times would lie far past the `last` measured, and fit the data's index."""
        return isinstance(self.start, float) and 2 * last < self.start <= times.min()

    def _elapsed(self, name: str, dates: pd.DatetimeIndex) -> pd.TimedeltaIndex:
        """A date without a zone is in the other's. A day stays one day when the clocks change."""
        if not isinstance(start := self.start, pd.Timestamp):
            raise TypeError(f"{name} has dates, but the experiment's times are not dates")
        zone = start.tz or dates.tz
        if dates.tz is not None:
            dates = dates.tz_convert(zone)
        if self._is_in_days:
            return dates.tz_localize(None) - start.tz_localize(None)
        dates = dates if dates.tz else dates.tz_localize(zone)
        return dates - (start if start.tz else start.tz_localize(zone))

    @property
    def _is_in_days(self) -> bool:
        return self.unit is not None and not self.unit % DAY

    def describe(self, index: pd.Index) -> str:
        """For an axis, as in "days since 2020-03-01". It is empty for plain numbers."""
        unit = self.unit or (SECOND if index.dtype.kind == "m" else None)
        name = "" if unit is None else UNIT_NAMES.get(unit, f"units of {unit}")
        return f"{name} since {_shown(self.start)}".strip() if self.start else name

    def dates_at(self, times: Floats) -> pd.DatetimeIndex | None:
        """On the start's own clock, and without its zone, which a netCDF file cannot hold."""
        if not isinstance(self.start, pd.Timestamp) or self.unit is None:
            return None
        start = self.start.tz_localize(None) if self._is_in_days else self.start
        elapsed = np.rint(times * self.unit.total_seconds() * 1e6).astype("timedelta64[us]")
        return (start.as_unit("us") + pd.TimedeltaIndex(elapsed)).tz_localize(None)


def _shown(time: object) -> str:
    return f"{time:.12g}" if isinstance(time, float) else str(time).removesuffix(" 00:00:00")


def _read_unit(unit: object) -> pd.Timedelta:
    length = pd.NaT
    if isinstance(unit, DURATIONS) or (isinstance(unit, str) and re.search("[a-zA-Z]", unit)):
        text = re.sub(r"^(?=[a-zA-Z]+$)", "1", unit) if isinstance(unit, str) else unit
        length = pd.to_timedelta(text, errors="coerce")
    if not length > 0 * DAY:
        raise ValueError(
            'unit must be a length of time, such as "1D", "6h" or "1min"; got '
            f'{brief(unit)}. Months and years vary, so give theirs in days, as in "365.25D".'
        )
    return length


def _dates(name: str, labels: pd.Index) -> pd.Index:
    if labels.inferred_type.startswith(("date", "period")) and labels.dtype == object:
        labels = pd.Index(labels.astype(str))
    try:
        first, *others = as_times(name, "its labels", pd.Series(labels))
    except UnreadableTimeError as error:
        advice = "Correct it, drop the row, or convert it with pd.to_datetime(…, format=…)."
        raise ValueError(f"{error.finding} {advice}") from None
    if others:
        row = int((first != others[0]).argmax())
        raise ValueError(
            f"{name} has {labels[row]!r}, in which day and month could be swapped. Convert it with "
            "pd.to_datetime(…, format=…)."
        )
    return first


def _labels(name: str, times: object, has_unit: bool) -> pd.Index | Floats:
    """One or more dates, durations or numbers."""
    if isinstance(times, pd.MultiIndex):
        raise ValueError(
            f"{name} must hold times alone; got the levels {times.names}. If a level names "
            "variables, make them columns with .unstack. If it names runs, make an Experiment of "
            "each. Otherwise drop it."
        )
    if isinstance(times, LABELS):
        times = [times]
    if isinstance(times, np.ndarray | pd.Series | xr.DataArray) and times.ndim == 1:
        times = pd.Index(times if isinstance(times, pd.Series) else np.asarray(times))
    elif isinstance(times, list | tuple) and times and isinstance(times[0], LABELS):
        times = pd.Index(times)
    if isinstance(times, pd.Index) and len(times):
        kind = times.inferred_type
        if kind.startswith("timedelta") or times.dtype.kind == "m":
            return pd.TimedeltaIndex(times)
        if times.dtype.kind in "iuf":
            # With a unit, 20200301 is a date.
            may_be_coded = has_unit and times.min() >= 10**7
            if may_be_coded and isinstance(x := _dates(name, times), pd.DatetimeIndex):
                return x
        elif kind.startswith(("date", "period")) or looks_like_dates(pd.Series(times)):
            if not has_unit:
                raise TypeError(f"{name} has dates, but {GIVE_UNIT}")
            return _dates(name, times)
        elif times.dtype.kind != "c":
            times = _numbers_from_text(name, as_text(pd.Series(times.astype(object))))
    numbers = np.atleast_1d(real_array(name, as_written(times)))
    if numbers.ndim != 1 or not numbers.size:
        raise ValueError(f"{name} must be a list of one or more times; got shape {numbers.shape}")
    return numbers


def _numbers_from_text(name: str, text: pd.Series) -> Floats:
    is_duration = text.str.fullmatch(r"(\d+ days? )?\d+:\d\d[:.\d]*|[.\d]+ ?[a-zA-Z]+")
    if looks_like_clock(text) or is_duration.all():
        raise TypeError(
            f"{name} has text such as {text.iloc[-1]!r}. Convert it with pd.to_timedelta, which "
            'takes 1:30:00 or 90 min. Then give the Experiment a unit, such as "1h", and for times '
            "of day a start."
        )
    is_dated = text.str.fullmatch(r"\w{1,9}[-/][-/\w]+").all()
    if is_dated and not text.str.contains(r"\d[eE]-\d").any():
        raise TypeError(
            f"{name} has dates such as {text.iloc[0]!r}. Convert them with pd.to_datetime(…, "
            'format=…), and give the Experiment a unit, such as "1D".'
        )
    if (is_word := ~text.str.contains(r"\d")).any():
        raise ValueError(
            f"{name} has {text[is_word].iloc[0]!r}, which is no time. Index the data by time, and "
            "skip titles, notes and totals: pd.read_csv(…, index_col=…, skiprows=…, skipfooter=…)."
        )
    return numbers_of(name, "t", text)
