"""A user's series as numbers on a regular grid of times."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import xarray as xr

from ..checks import Floats, Integers, brief, require_memory
from ..tables.cells import numbers_of
from ..tables.dates import OTHER_CALENDAR
from ..tables.frames import BYTES_PER_CELL, as_frame, column_names
from .grids import find_timeline, given_timeline, require_dense
from .time_columns import TimeColumns, Timed, labels_in, read_time_argument, split_off_time
from .timeline import Labels, Timeline

MAX_COLUMNS = 100


@dataclass(frozen=True, eq=False)
class Record:
    values: Floats  # (time, state), NaN where missing.
    states: tuple[str, ...]
    timeline: Timeline
    first: int  # The position of the first row on the timeline.
    time: TimeColumns

    def labels(self, rows: Integers) -> Labels:
        return self.timeline.labels(self.first + rows)

    def head(self, rows: int) -> Record:
        return replace(self, values=self.values[:rows])


def read_series(series: object, time: object, freq: object) -> Record:
    columns = read_time_argument(time)
    timed = split_off_time("series", _frame("series", series, columns), columns)
    return _read("series", timed, columns, freq=freq)


def read_history(history: object, like: Record) -> Record:
    """It takes the fitted record's states and grid, and has its times in the same columns."""
    frame = _frame("history", history, like.time)
    is_array = not isinstance(history, pd.Series | pd.DataFrame | xr.DataArray | xr.Dataset)
    time = like.time if set(like.time or ()) <= set(labels_in(frame)) else None
    if is_array and frame.shape[1] == len(like.states):
        time = ()
    timed = split_off_time("history", frame, time)
    timed = replace(timed, frame=_matching_columns(timed.frame, like.states))
    index, timeline = timed.readings[0], like.timeline
    # Row numbers are times only if the fitted record was labelled by row numbers too.
    start = timeline.origin + like.first
    is_numbered = timeline.kind == "number" and timeline.step == 1 and 0 <= start < len(index)
    is_counted = timed.source == "the index" and index.equals(pd.RangeIndex(len(index)))
    if is_counted and (is_array or not is_numbered):
        counted = _read("history", timed, (), Timeline("number"))
        return replace(like, values=counted.values)
    kind = {"number": "iuf", "elapsed": "m"}.get(timeline.kind, "M")
    if index.dtype.kind not in kind or (timeline.zone == "UTC" and index.tz is None):
        zone = " and has a time zone" * (timeline.zone is not None)
        raise ValueError(
            "history must be labelled like the fitted series, which starts at "
            f"{like.labels(np.arange(1))[0]}{zone}; got {index[0]}"
        )
    return _read("history", timed, like.time, timeline)


def _frame(name: str, series: object, time: TimeColumns) -> pd.DataFrame:
    frame = as_frame(name, series, time)
    if frame.empty:
        raise ValueError(f"{name} must have time along its rows; got shape {frame.shape}")
    return frame


def _read(
    name: str,
    timed: Timed,
    time: TimeColumns,
    timeline: Timeline | None = None,
    freq: object = None,
) -> Record:
    frame = timed.frame.set_axis(timed.readings[0])
    if not 0 < frame.shape[1] <= MAX_COLUMNS or not len(frame):
        raise ValueError(
            f"{name} must have time along its rows, and 1 to {MAX_COLUMNS} columns of numbers; "
            f"got shape {frame.shape}"
        )
    states = column_names(name, frame)
    numbers = np.column_stack([numbers_of(name, x, frame.iloc[:, i]) for i, x in enumerate(states)])
    for state, column in zip(states, numbers.T, strict=True):
        if np.isnan(column).all():
            raise ValueError(f"{name} has no values in column {state!r}; drop it")

    records, errors = [], []
    for index in timed.readings:
        try:
            grid, first, values = _on_grid(name, timed.source, index, numbers, timeline, freq)
            records.append(Record(values, states, grid, first, time))
        except ValueError as error:
            errors.append(error)
    if len(timed.readings) == 1 and errors:
        raise errors[0]
    # Of two readings, one is believed only if it alone is regular, and has few gaps.
    if len(records) == 1 and (not errors or len(records[0].values) < 2 * len(numbers)):
        return records[0]
    one, other = timed.readings
    row = (one != other).argmax()
    raise ValueError(
        f"{name} has a label in {timed.source}, row {row}, which reads as two dates: {one[row]} "
        f"and {other[row]}. Convert it with pd.to_datetime(…, format=…)."
    )


def _on_grid(
    name: str,
    source: str,
    index: pd.Index,
    numbers: Floats,
    timeline: Timeline | None,
    freq: object,
) -> tuple[Timeline, int, Floats]:
    """The grid, the first row's position on it, and the values from there."""
    # An empty row says nothing about a calendar: it may be a Saturday that a spreadsheet filled in.
    is_empty = np.isnan(numbers).all(axis=1) & (index.dtype.kind == "M")
    _refuse_duplicates(name, source, index, numbers, np.flatnonzero(~is_empty))
    if not index.is_monotonic_increasing:
        order = index.argsort()
        index, numbers, is_empty = index[order], numbers[order], is_empty[order]
    filled = index[~is_empty] if is_empty.any() else index
    if filled.dtype.kind in "Mm" and filled.unit == "ns" and not filled.as_unit("us").is_unique:
        raise ValueError(f"{name} has steps under a microsecond. Give its times as plain numbers.")
    if timeline is None:
        timeline = find_timeline(name, filled) if freq is None else given_timeline(filled, freq)
    positions, is_off = timeline.place(index)
    if (is_off & ~is_empty).any():
        raise ValueError(
            f"{name} has the row {index[(is_off & ~is_empty).argmax()]}, which is off the fitted "
            "series' time grid. Fit with freq= to move each row to its nearest step."
        )
    own = positions[~is_empty]
    if not np.diff(own).all():
        row = int(np.diff(own).argmin())
        raise ValueError(
            f"{name} has the rows {filled[row]} and {filled[row + 1]} on one step of its time "
            "grid. Fit with a freq= that gives each row a step of its own, or drop one of them."
        )
    require_dense(name, filled, own, timeline)
    first, last = positions[~is_off][[0, -1]]
    require_memory(BYTES_PER_CELL * (last - first + 1), name, "Use its recent part.")
    values = np.full((last - first + 1, numbers.shape[1]), np.nan)
    values[own - first] = numbers[~is_empty]
    return timeline, int(first), values


def _refuse_duplicates(
    name: str, source: str, index: pd.Index, numbers: Floats, rows: Integers
) -> None:
    times = index[rows] if len(rows) < len(index) else index
    if times.is_unique:
        return
    repeats = times[times.duplicated()]
    one, other = rows[times == repeats[0]][:2]
    is_naive = isinstance(times, pd.DatetimeIndex) and times.tz is None
    is_autumn = is_naive and repeats.hour.isin([23, 0, 1, 2, 3]).all() and times.hour.nunique() > 12
    otherwise = "Otherwise keep one row for each time, or average them: .groupby(times).mean()."
    otherwise += f" {OTHER_CALENDAR}" * ("week" in source.lower())
    if is_autumn and repeats.normalize().nunique() <= 1 + np.ptp(times.year):
        advice = (
            "If the clocks went back then, make the times the index and give them their time "
            f'zone: .tz_localize("Area/City", ambiguous="infer"). {otherwise}'
        )
    elif pd.DataFrame(numbers[rows]).assign(time=times).duplicated().sum() == len(repeats):
        advice = "The repeated rows are identical, so keep one row of each."
    else:
        advice = (
            "If the time takes several columns, name them all with time=[…]. If the rows belong "
            f"to several series, give each a column with .pivot. {otherwise}"
        )
    raise ValueError(
        f"{name} has the duplicate date {repeats[0]} in {source}, rows {one} and {other}. {advice}"
    )


def _matching_columns(frame: pd.DataFrame, states: tuple[str, ...]) -> pd.DataFrame:
    names = [str(column) for column in frame.columns]
    if set(names) >= set(states):
        return frame.set_axis(names, axis=1)[list(states)]
    if len(names) == len(states) and (
        len(states) == 1 or list(frame.columns) == list(range(len(states)))
    ):
        return frame.set_axis(list(states), axis=1)
    raise ValueError(
        f"history must have the fitted columns {brief(list(states))}; got {brief(names)}"
    )
