"""A user's series, as pandas really loads it, turned into numbers on a regular grid."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..checks import Floats, brief, require_memory
from .dates import TIME_NAMES, with_time_index
from .timeline import Timeline, find_timeline, require_dense

MAX_COLUMNS = 100


@dataclass(frozen=True, eq=False)
class Record:
    values: Floats  # (time, state), NaN where missing.
    states: tuple[str, ...]
    timeline: Timeline
    first: int = 0  # The position of the first row on the timeline.

    def labels(self, rows: Any) -> Any:
        return self.timeline.labels(self.first + np.asarray(rows))

    def head(self, rows: int) -> Record:
        return replace(self, values=self.values[:rows])

    def refuse(self, name: str, is_bad: Any, reason: str) -> None:
        if is_bad.any():
            row, column = np.argwhere(is_bad)[0]
            label = pd.Index(self.labels([row]))[0]
            raise _cell_error(name, self.states[column], label, self.values[row, column], reason)


def _cell_error(name: str, column: Any, row: Any, value: Any, reason: str) -> ValueError:
    row = str(row).removesuffix(" 00:00:00")
    return ValueError(f"{name} has {brief(value)} in column {column!r}, row {row}: {reason}")


def read_record(name: str, series: Any, like: Record | None = None) -> Record:
    """With `like`, the record takes that one's states and grid."""
    frame = with_time_index(name, _as_frame(name, series))
    if like is not None:
        frame = _matching_columns(name, frame, like.states)
    if not 0 < frame.shape[1] <= MAX_COLUMNS or not len(frame):
        raise ValueError(
            f"{name} must have time along its rows, and 1 to {MAX_COLUMNS} columns of numbers; "
            f"got shape {frame.shape}"
        )
    is_unnamed = list(frame.columns) == list(range(frame.shape[1]))
    states = tuple(f"x{i + 1}" if is_unnamed else str(x) for i, x in enumerate(frame.columns))
    if len(set(states)) < len(states):
        raise ValueError(f"{name} has two columns with the same name: {brief(states)}")
    numbers = np.column_stack([_numbers(name, x, frame.iloc[:, i]) for i, x in enumerate(states)])

    if like is None:
        timeline = find_timeline(name, frame.index)
        positions = timeline.place(frame.index)[0]
    else:
        is_array = not isinstance(series, pd.Series | pd.DataFrame | xr.DataArray)
        timeline, positions = like.timeline, _positions_like(name, frame.index, is_array, like)
    require_memory(400.0 * (np.ptp(positions) + 1), name, "Use its recent part.")
    values = np.full((np.ptp(positions) + 1, len(states)), np.nan)
    values[positions - positions[0]] = numbers
    for state, is_empty in zip(states, np.isnan(values).all(axis=0), strict=True):
        if is_empty:
            raise ValueError(f"{name} has no values in column {state!r}; drop it")
    return Record(values, states, timeline, int(positions[0]))


def _as_frame(name: str, series: Any) -> pd.DataFrame:
    if isinstance(series, pd.DataFrame):
        return series
    if isinstance(series, xr.DataArray) and series.ndim in (1, 2):
        is_time = [
            dim in TIME_NAMES or dim == "t" or series[dim].dtype.kind == "M" for dim in series.dims
        ]
        series = series.transpose(series.dims[np.argmax(is_time)], ...).to_pandas()
    try:
        if isinstance(series, pd.Series | pd.DataFrame) or np.ndim(series) in (1, 2):
            require_memory(400.0 * np.size(series), name, "Use its recent part.")
            return pd.DataFrame(series)
    except ValueError:
        pass
    raise TypeError(
        f"{name} must be a pandas Series or DataFrame, a DataArray or an array, with time along "
        f"the first of one or two axes; got {brief(series)}"
    )


def _numbers(name: str, state: str, column: pd.Series) -> Floats:
    if column.dtype.kind in "biuf":
        numbers = column.to_numpy(float, na_value=np.nan)
        is_bad = np.isinf(numbers)
    else:
        text = column.astype(object).where(column.notna(), "").astype(str).str.strip()
        is_number = pd.to_numeric(text, errors="coerce").notna().to_numpy()
        # Python's own conversion is exact to the last digit, which pandas' fast one is not.
        numbers = np.where(is_number, text.to_numpy(object), np.nan).astype(float)
        is_bad = ~np.isfinite(numbers) & ~text.str.lower().isin(["", "nan"]).to_numpy()
    if is_bad.any():
        row = int(is_bad.argmax())
        reason = (
            "it is not a finite number. Drop the column, or mark such cells as missing with "
            'pd.to_numeric(…, errors="coerce").'
        )
        raise _cell_error(name, state, column.index[row], column.iloc[row], reason)
    return np.asarray(numbers, dtype=float)


def _matching_columns(name: str, frame: pd.DataFrame, states: tuple[str, ...]) -> pd.DataFrame:
    names = [str(column) for column in frame.columns]
    if set(names) >= set(states):
        return frame.set_axis(names, axis=1)[list(states)]
    if len(names) == len(states) and (
        len(states) == 1 or list(frame.columns) == list(range(len(states)))
    ):
        return frame.set_axis(list(states), axis=1)
    raise ValueError(
        f"{name} must have the fitted columns {brief(list(states))}; got {brief(names)}"
    )


def _positions_like(name: str, index: Any, is_array: bool, like: Record) -> Any:
    timeline, start = like.timeline, like.labels([0])[0]
    # Row numbers are times only if the fitted record was labelled by row numbers too.
    is_numbered = timeline.kind == "number" and timeline.step == 1 and 0 <= start < len(index)
    if index.equals(pd.RangeIndex(len(index))) and (is_array or not is_numbered):
        return like.first + np.arange(len(index))
    is_dated = isinstance(index, pd.DatetimeIndex)
    if is_dated == (timeline.kind == "number") or (timeline.zone == "UTC" and index.tz is None):
        zone = " and has a time zone" * (timeline.zone is not None)
        raise ValueError(
            f"{name} must be labelled like the fitted series, which starts at {start}{zone}; got "
            f"{index[0]}"
        )
    positions, is_off = timeline.place(index)
    if is_off.any():
        raise ValueError(
            f"{name} has the row {index[is_off.argmax()]}, which is off the fitted series' time "
            "grid"
        )
    require_dense(name, index, positions)
    return positions
