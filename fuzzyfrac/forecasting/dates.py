"""Where a table keeps its times, and what they are. Nothing ambiguous is guessed."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from ..checks import brief

TIME_NAMES = ("date", "datetime", "time", "year")
MONTHS_IN = {"month": 1, "quarter": 3}
CONVERT = "Convert it with pd.to_datetime(…, format=…)."


def with_time_index(name: str, frame: pd.DataFrame) -> pd.DataFrame:
    """The frame indexed by dates or numbers, in order, without the columns that held them."""
    index, source, used = _time_labels(frame)
    if index.nlevels == 1 and index.hasnans:  # Spreadsheets export their blank rows.
        is_blank = index.isna() & frame.isna().all(axis=1).to_numpy()
        frame, index = frame[~is_blank], index[~is_blank]
    times = _as_times(name, source, index)
    if times.hasnans:
        row = int(times.isna().argmax())
        raise ValueError(
            f"{name} has {brief(index[row])} in {source}, row {row}, which is not a date"
        )
    if times.has_duplicates:
        rows = np.flatnonzero(times == times[times.duplicated()][0])
        raise ValueError(
            f"{name} has the duplicate date {index[rows[0]]} in {source}, rows {rows[0]} and "
            f"{rows[1]}. Give each row a date of its own, or keep one row for each."
        )
    return (
        frame.iloc[:, [i for i in range(frame.shape[1]) if i not in used]]
        .set_axis(times)
        .sort_index()
    )


def _time_labels(frame: pd.DataFrame) -> tuple[Any, str, list[int]]:
    """The labels, their place in words, and the columns that they came from."""
    if frame.index.dtype.kind in "iu" and frame.shape[1] > 1:
        named = {str(column).lower(): i for i, column in enumerate(frame.columns)}
        dated = [i for i in range(frame.shape[1]) if _looks_like_dates(frame.iloc[:, i])]
        for part in MONTHS_IN if not dated and "year" in named else ():
            used = [named["year"], named.get(part, -1)]
            year, count = (frame.iloc[:, i] for i in used)
            if part in named and {year.dtype.kind, count.dtype.kind} <= set("iuf"):
                parts = {"year": year, "month": (count - 1) * MONTHS_IN[part] + 1, "day": 1}
                if part == "month" and "day" in named:
                    parts["day"], used = frame.iloc[:, named["day"]], [*used, named["day"]]
                return (
                    pd.Index(pd.to_datetime(parts, errors="coerce")),
                    f"columns year and {part}",
                    used,
                )
        if frame.index.name is None:
            dated += [named[word] for word in TIME_NAMES if word in named]
        if dated:
            return (
                pd.Index(frame.iloc[:, dated[0]]),
                f"column {frame.columns[dated[0]]!r}",
                dated[:1],
            )
    return frame.index, "the index", []


def _looks_like_dates(column: pd.Series) -> bool:
    if column.dtype.kind in "biufc":
        return False
    first = column.dropna().iloc[:1].astype(str)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        is_date = pd.to_datetime(first, errors="coerce").notna().any()
    return bool(is_date and pd.to_numeric(first, errors="coerce").isna().all())


def _as_times(name: str, source: str, index: Any) -> Any:
    if isinstance(index, pd.MultiIndex) or index.dtype.kind in "bcm":
        raise TypeError(
            f"{name} needs dates or numbers in {source}; got {type(index).__name__} of "
            f"{index.dtype}"
        )
    if isinstance(index, pd.PeriodIndex):
        return index.to_timestamp()
    if isinstance(index, pd.DatetimeIndex):
        return index
    numbers = pd.Index(
        pd.to_numeric(index.astype(object) if index.dtype.kind == "O" else index, errors="coerce")
    )
    if len(index) and numbers.isna().all():
        return _parse_text(name, source, index.astype(str).str.strip())
    values = numbers.to_numpy(float, na_value=np.nan)
    values = np.where(np.isfinite(values), values, np.nan)
    if not (values % 1 == 0).all():
        return pd.Index(values)
    return _decode(name, source, pd.Index(numbers.to_numpy(np.int64)))


def _decode(name: str, source: str, codes: Any) -> Any:
    """Integers, unless they spell dates. Read as numbers, those would invent gaps."""
    if len(codes) and codes.min() >= 10_000_101 and codes.max() <= 29_991_231:
        dates = pd.to_datetime(codes.astype(str), format="%Y%m%d", errors="coerce")
        if not dates.hasnans:
            return dates
    is_year_first = len(codes) and codes.min() >= 100_001 and codes.max() <= 299_953
    if is_year_first and (codes % 100).isin(range(1, 54)).all() and 1 in np.diff(np.unique(codes)):
        raise ValueError(
            f"{name} has {codes[0]} in {source}, row 0, which looks like a year and its month or "
            f"week. {CONVERT}"
        )
    return codes


def _parse_text(name: str, source: str, text: Any) -> Any:
    def parse(**options: Any) -> Any:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            return pd.DatetimeIndex(pd.to_datetime(text, errors="coerce", utc=True, **options))

    def refuse(row: Any, reason: str) -> None:
        raise ValueError(
            f"{name} has {text[row]!r} in {source}, row {row}, which {reason}. {CONVERT}"
        )

    if not text.str.contains(r"\d{4}").any():
        refuse(0, "is not a date with a four-digit year")
    dates = parse(format="ISO8601")
    if dates.isna().all():
        dates, day_first = parse(), parse(dayfirst=True)
        if not (dates.hasnans or day_first.hasnans or dates.equals(day_first)):
            refuse((dates != day_first).argmax(), "reads as two dates")
        dates = min(dates, day_first, key=lambda x: x.isna().sum())
    # Offsets such as +02:00 give instants. If the clock time never changes, the dates are meant.
    clock = text.str.extract(r"^(.*:\d\d)\s*[+-]\d\d:?\d\d$", expand=False)
    if clock.notna().all():
        wall = pd.DatetimeIndex(pd.to_datetime(clock, errors="coerce"))
        return wall if (wall - wall.normalize()).nunique() == 1 else dates
    return dates.tz_localize(None)
