"""Labels as dates, elapsed times or numbers. Nothing ambiguous is guessed."""

import datetime
import re
import warnings
from typing import NoReturn

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from ..checks import brief
from .cells import as_text
from .times import CLOCK_PARTS, ISO_WEEK, PARTS, QUARTER, with_colons

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
CONVERT = "Convert it with pd.to_datetime(…, format=…), or say where the times are with time=."
OTHER_CALENDAR = (
    "Dates are read in the Gregorian calendar, with ISO weeks. For another, such as MMWR weeks or "
    "years of 360 days, drop the columns of times and pass time=False to take the rows as they "
    "come."
)


class UnreadableTimeError(ValueError):
    """`finding` is its first sentence. The rest is advice for a forecaster's arguments."""

    finding: str


def as_times(name: str, source: str, column: pd.Series) -> list[pd.Index]:
    """One reading of the labels, or two if day and month could be swapped."""
    if column.dtype.kind in "bc":
        raise TypeError(f"{name} needs dates or numbers in {source}; got {column.dtype}")
    if isinstance(column.dtype, pd.PeriodDtype):
        readings = [pd.PeriodIndex(column).to_timestamp()]
    elif column.dtype.kind in "Mm":
        # An Arrow column gives up its time zone only with its values.
        plain = column if not isinstance(column.dtype, pd.ArrowDtype) else column.astype(object)
        readings = [(pd.DatetimeIndex if column.dtype.kind == "M" else pd.TimedeltaIndex)(plain)]
    else:
        cells = column if column.dtype.kind in "iuf" else as_text(column).astype(object)
        numbers = pd.to_numeric(cells, errors="coerce")
        if 2 * numbers.isna().sum() > len(numbers):
            readings = _parse_text(name, source, as_text(column))
        else:
            readings = [_decode(name, source, numbers)]
    if readings[0].hasnans:
        row = int(readings[0].isna().argmax())
        advice = "Correct it, or drop the row if it holds no data."
        advice += f" {OTHER_CALENDAR}" * bool(re.search(r"\d{4}", str(column.iloc[row])))
        _refuse(name, source, column, row, f"is not a date or a time. {advice}")
    return readings


def _refuse(name: str, source: str, column: pd.Series, row: int, reason: str) -> NoReturn:
    place = f"{source}, row {column.index[row]}"
    cell = f"{name} has {brief(column.iloc[row])} in {place}, which"
    error = UnreadableTimeError(f"{cell} {reason}")
    error.finding = f"{cell} {reason.partition('. ')[0]}."
    raise error


def _decode(name: str, source: str, numbers: pd.Series) -> pd.Index:
    """Numbers, unless they spell dates. Read as numbers, those would invent gaps."""
    values = numbers.to_numpy(float, na_value=np.nan)
    values = np.where(np.isfinite(values), values, np.nan)
    if not len(values) or not ((values % 1 == 0) & (abs(values) < 2**63)).all():
        return pd.Index(values)
    codes = pd.Index(numbers.to_numpy(np.int64))
    for digits in (8, 10, 12, 14):
        if codes.min() >= 10 ** (digits - 1) and codes.max() < 3 * 10 ** (digits - 1):
            dates = pd.to_datetime(
                codes.astype(str), format="%Y%m%d%H%M%S"[: digits - 2], errors="coerce"
            )
            # Epoch seconds have ten digits too, and would spell years before 1900.
            if not dates.hasnans and (digits == 8 or dates.min().year >= 1900):
                return dates
    is_year_first = codes.min() >= 100_001 and codes.max() <= 299_953
    if is_year_first and (codes % 100).isin(range(1, 54)).all() and 1 in np.diff(np.unique(codes)):
        _refuse(name, source, numbers, 0, f"looks like a year and its month or week. {CONVERT}")
    return codes


def _parse_text(name: str, source: str, text: pd.Series) -> list[pd.Index]:
    def parse(cells: pd.Series, style: str | None = None, dayfirst: bool = False) -> pd.Index:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            dates = pd.to_datetime(
                cells, errors="coerce", utc=True, format=style, dayfirst=dayfirst
            )
        return pd.DatetimeIndex(dates)

    if text.str.fullmatch(r"(\d+ days? )?\d+:\d\d(:\d\d(\.\d+)?)?").all():
        clock = pd.TimedeltaIndex(_clock(text))
        is_ordered = clock.is_monotonic_increasing or clock.is_monotonic_decreasing
        if not is_ordered and clock.max().days < 1:
            reason = "has no date, and the rows may pass midnight. Add one, or pass time=False."
            _refuse(name, source, text, int(clock.argmin()), reason)
        return [clock]
    if not text.str.contains(r"\d{4}").any():
        _refuse(name, source, text, 0, f"is not a date with a four-digit year. {CONVERT}")
    if text.str.fullmatch(ISO_WEEK).all():
        return [_mondays(text.str.replace("-", ""))]
    if text.str.fullmatch(QUARTER).all():
        return [pd.PeriodIndex(text.str.replace(" ", ""), freq="Q").to_timestamp()]

    text = with_colons(text)
    readings = [parse(text, "ISO8601")]
    if readings[0].isna().all():
        # Pandas takes the format from the first cell, where "May" is both short and long.
        short = text.str.replace(rf"(?i)({'|'.join(MONTHS)})[a-z]*\.?", r"\1", regex=True)
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            styles = [guess_datetime_format(short.iloc[0], dayfirst=x) for x in (False, True)]
        readings = [
            parse(short, (x or "mixed").replace("%B", "%b"), bool(i)) for i, x in enumerate(styles)
        ]
        if readings[0].equals(readings[1]) or any(x.hasnans for x in readings):
            readings = [min(readings, key=lambda x: int(x.isna().sum()))]
    zoned = text.str.extract(r"^(.*:\d\d(?:\.\d+)?)\s*(Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)$")
    if zoned[0].isna().any():
        if zoned[0].notna().any() and not readings[0].hasnans:
            row = int(zoned[0].isna().argmax())
            _refuse(name, source, text, row, "has no time zone, though others have. Give it one.")
        return [x.tz_localize(None) for x in readings]
    # Offsets such as +02:00 give instants. If rows keep to the local clock, its times are meant.
    wall = parse(zoned[0]).tz_localize(None)
    on_wall, in_utc = ((x - x.normalize()).nunique() for x in (wall, readings[0]))
    is_utc = wall.equals(readings[0].tz_localize(None))
    is_local = on_wall == 1 or (on_wall < in_utc and wall.is_unique)
    return [wall] if is_local and not is_utc and len(readings) == 1 else readings


def combined(name: str, source: str, columns: dict[str, pd.Series]) -> list[pd.Index]:
    """Times from a date or its parts, and then a time of day or its parts."""
    rest = dict(columns)
    if "year" in rest:
        readings = [_from_parts(rest)]
    else:
        readings = as_times(name, source, rest.pop(next(iter(rest))))
    unknown = [
        x
        for key, x in rest.items()
        if key not in CLOCK_PARTS and pd.to_numeric(as_text(x), errors="coerce").notna().all()
    ]
    if unknown or not isinstance(readings[0], pd.DatetimeIndex):
        raise ValueError(
            f"{name} has its times in {source}. Several time columns must be a date and then a "
            f"time of day, or be named from {', '.join(PARTS)}. Rename them, or give time= one. "
            "Write a time of day such as 730 or 7.3 as the text 7:30. If one of them names several "
            "series, give each a column with .unstack."
        )
    for key, column in rest.items():
        if key in CLOCK_PARTS and not as_text(column).str.contains(":").any():
            numbers = pd.to_numeric(column, errors="coerce").astype(float)
            clock = pd.to_timedelta(numbers, CLOCK_PARTS[key])
        else:
            clock = _clock(as_text(column))
        readings = [x + pd.TimedeltaIndex(clock) for x in readings]
    if readings[0].hasnans:
        rows = pd.DataFrame(columns).astype(str).apply(tuple, axis=1)
        reason = f"is not a date{' and a time of day' * bool(rest)}. Correct it. {OTHER_CALENDAR}"
        _refuse(name, source, rows, int(readings[0].isna().argmax()), reason)
    return readings


def _clock(text: pd.Series) -> pd.Series:
    """Times of day, such as 9:30, 24:00:00, 09.30.00, 9h30 or 9:30 PM, as durations."""
    text = with_colons(text).str.lower().str.replace(r"^(\d+:\d\d)(?![:\d])", r"\1:00", regex=True)
    clock = pd.to_timedelta(text.str.replace(r" ?[ap]m$", "", regex=True), errors="coerce")
    noon, is_after = pd.Timedelta(hours=12), text.str.endswith("pm").astype(int)
    return clock.mask(text.str.endswith("m"), clock % noon + noon * is_after)


def _from_parts(columns: dict[str, pd.Series]) -> pd.Index:
    """Takes the parts of the date out of `columns`."""

    def take(key: str) -> pd.Series:
        initial = key[0] * (key in ("quarter", "week"))
        text = as_text(columns.pop(key)).str.lower().str.removeprefix(initial)
        by_name = text.str[:3].map({month: i + 1 for i, month in enumerate(MONTHS)})
        return pd.to_numeric(text, errors="coerce").astype(float).fillna(by_name.astype(float))

    year = take("year")
    if "week" in columns:
        return _mondays(year.map("{:.0f}".format) + take("week").map("W{:02.0f}".format))
    month = 3 * take("quarter") - 2 if "quarter" in columns else None
    month = take("month") if "month" in columns else month
    count = next((take(key) for key in ("doy", "dayofyear", "day") if key in columns), 1)
    parts = {"year": year, "month": 1, "day": 1}
    parts |= {} if month is None else {"month": month, "day": count}
    dates = pd.DatetimeIndex(pd.to_datetime(parts, errors="coerce"))
    return dates if month is not None else dates + pd.to_timedelta(np.asarray(count - 1), "D")


def _mondays(weeks: pd.Series) -> pd.Index:
    """Of weeks such as 2020W09. Pandas 2 would carry a year's missing week 53 into the next."""
    dates = pd.DatetimeIndex(pd.to_datetime(weeks + "-1", format="%GW%V-%u", errors="coerce"))
    return dates.where(dates.strftime("%G") == weeks.str[:4].to_numpy())


def zone_name(zone: datetime.tzinfo | str) -> str:
    """A name that pandas reads back on any machine. Dateutil's zones print as file paths."""
    if match := re.fullmatch(r"tzfile\('(?:.*zoneinfo/)?(.*)'\)", str(zone)):
        return match[1]
    offset = None if isinstance(zone, str) else zone.utcoffset(None)
    name = str(zone if offset is None else datetime.timezone(offset))
    return {"tzutc()": "UTC"}.get(name, name)
