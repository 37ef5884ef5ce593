"""Find the grid that a record's times lie on. Absent rows are gaps in it; closed hours are not."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from pandas.tseries.frequencies import to_offset

from ..checks import Flags, Floats, Integers, brief, positive_number
from ..tables.dates import zone_name
from .timeline import DAY, WEEK, Timeline, instants

MOST_GRID_PER_ROW, MOST_GIVEN_GRID_PER_ROW = 5, 50
JITTER, ROUNDING = 0.1, 0.01  # How far off a grid a label may be, in steps: if many are, or any.
SECOND = 1_000_000
UNITS = {"D": DAY, "h": 3600 * SECOND, "min": 60 * SECOND, "s": SECOND, "ms": 1000, "us": 1}
CHANCE, MOST_STRAYS = 1e-4, 0.05  # For closed hours: their p-value, and the share of rows in them.
WEEKEND = [2, 3]  # Weeks start on a Thursday.


def find_timeline(name: str, index: pd.Index) -> Timeline:
    """The simplest grid that holds these ascending, distinct labels."""
    misfits = []
    for timeline in _candidates(name, index):
        positions, is_off = timeline.place(index)
        is_off[1:] |= np.diff(positions) == 0
        if not is_off.any():
            return timeline
        misfits.append((is_off.sum(), index[is_off.argmax()]))
    raise ValueError(
        f"{name} must be evenly spaced in time, apart from absent rows; the row {min(misfits)[1]} "
        f"is not. {_way_out(index, 'to move each row to the nearest such step')}"
    )


def given_timeline(index: pd.Index, freq: object) -> Timeline:
    """The grid that `freq` asks for. Every label moves to its nearest place on it."""
    if index.dtype.kind not in "Mm":
        if isinstance(freq, str | pd.DateOffset):
            raise ValueError(
                f"freq is {freq!r}, but the times are plain numbers. Give the step as a number, "
                "or convert them with pd.to_datetime or pd.to_timedelta."
            )
        step = positive_number("freq", freq)
        step = int(step) if step.is_integer() and index.dtype.kind == "i" else step
        return _through(Timeline("number", step=step, slack=np.inf), instants(index))
    try:
        offset = to_offset(freq)
        is_fixed = isinstance(offset, pd.offsets.Tick | pd.offsets.Day)
        if (offset.nanos // 1000 if is_fixed else offset.n * (index.dtype.kind == "M")) < 1:
            raise ValueError
        to_offset(offset.freqstr)
    except (ValueError, TypeError, OverflowError):
        raise ValueError(
            f'freq must be a pandas frequency that fits the times, such as "10min", "B" or "MS"; '
            f"got {brief(freq)}"
        ) from None
    zone = _zone(index)
    if not is_fixed:
        return replace(_by_offset(index, offset, zone), slack=np.inf)
    step = offset.nanos // 1000
    zone = zone if step >= DAY else zone and "UTC"
    kind = "clock" if index.dtype.kind == "M" else "elapsed"
    return _through(Timeline(kind, step=step, slack=np.inf, zone=zone), instants(index, zone))


def require_dense(name: str, index: pd.Index, positions: Integers, timeline: Timeline) -> None:
    most = MOST_GIVEN_GRID_PER_ROW if timeline.slack == np.inf else MOST_GRID_PER_ROW
    if positions[-1] - positions[0] >= most * len(index):
        row = np.diff(positions).argmax()
        raise ValueError(
            f"{name} is mostly gaps; the longest is from the row {index[row]} to {index[row + 1]}. "
            "Correct a mistyped time, give the step with freq=, or pass time=False to take the "
            "rows as they come."
        )


def _zone(index: pd.Index) -> str | None:
    return None if getattr(index, "tz", None) is None else zone_name(index.tz)


def _candidates(name: str, index: pd.Index) -> Iterator[Timeline]:
    local, zone = instants(index), _zone(index)
    if index.dtype.kind != "M":
        kind = "elapsed" if index.dtype.kind == "m" else "number"
        yield from (_even(kind, local, None), *_jittered(kind, local, None))
        return
    if isinstance(index.freq, pd.offsets.BusinessHour):
        yield _by_offset(index, index.freq, zone)
    steps = np.diff(local)
    is_slow, is_daily = len(steps) and steps.min() > 20 * DAY, not (steps % DAY).any()
    # Steps within a day go by elapsed time, which only UTC shows without repeats.
    clocks = [zone] if is_daily or not zone else ["UTC", zone]
    if is_slow:
        monthly, is_exact = _monthly(index, zone)
        if is_exact:
            yield monthly
    elif weekly := _opening_times(name, local, zone):
        yield weekly
    yield from (_even("clock", instants(index, x), x) for x in clocks)
    if is_daily and len(index) > 2:
        own = index.freq or pd.DatetimeIndex(index.tz_localize(None), freq="infer").freq
        for freq in filter(None, [own, *(["SMS", "SME"] if steps.min() > 10 * DAY else [])]):
            yield _by_offset(index, to_offset(freq), zone)
    if is_slow:
        yield monthly
    for clock in clocks[::-1] if len(steps) and np.median(steps) > DAY / 2 else clocks:
        for loose in _jittered("clock", instants(index, clock), clock):
            positions, is_off = loose.place(index)
            if not is_off.any() and np.diff(positions).all():
                snapped = pd.DatetimeIndex(loose.labels(positions))
                snapped = snapped.tz_localize("UTC") if clock == "UTC" else snapped
                if weekly := _opening_times(name, instants(snapped, zone), zone):
                    yield replace(weekly, slack=loose.slack)
            yield loose


def _commonest(values: Integers | Floats) -> float:
    distinct, counts = np.unique(values, return_counts=True)
    return distinct[counts.argmax()].item() if len(values) else 1


def _even(kind: str, times: Integers | Floats, zone: str | None) -> Timeline:
    steps = np.diff(times)
    if times.dtype.kind == "f" and len(steps):  # Fractions of a year are often rounded in files.
        step = float(steps.sum() / np.round(steps / np.quantile(steps, 0.5, method="lower")).sum())
        return Timeline(kind, times[0].item(), step, JITTER * step)
    step = _commonest(steps[steps > 0])
    slack = ROUNDING * step if not (steps % step).any() else 0
    return Timeline(kind, times[0].item(), step, slack, zone)


def _jittered(kind: str, times: Integers | Floats, zone: str | None) -> Iterator[Timeline]:
    """For a logger that is a little off: a round step, or else the one that its clock drifts at."""
    steps = np.diff(times)
    if len(steps) < 2 or np.median(steps) <= 0:
        return
    for step in (_round_step(times), _mean_step(times)):
        step = step if times.dtype.kind == "f" else max(round(step), 1)
        yield _through(Timeline(kind, step=step, slack=JITTER * step, zone=zone), times)


def _mean_step(times: Integers | Floats) -> float:
    steps = np.diff(times)
    usual = np.quantile(steps, 0.5, method="lower")
    usual = steps[abs(steps - usual) <= usual / 2].mean()
    return float(steps.sum() / np.round(steps / usual).sum())


def _round_step(times: Integers | Floats) -> float:
    step = _mean_step(times)
    for unit in UNITS.values() if times.dtype.kind != "f" else ():
        if abs(round(step / unit) * unit - step) <= ROUNDING * step:
            return round(step / unit) * unit
    return float(f"{step:.2g}") if times.dtype.kind == "f" else max(round(step), 1)


def _way_out(index: pd.Index, purpose: str) -> str:
    """It names a `freq` only if that leaves each row a step of its own."""
    times = instants(index, _zone(index) and "UTC")
    other = "time=False to take the rows as they come."
    usual = np.quantile(np.diff(times), 0.5, method="lower")
    for step in (_round_step(times), _round_step(usual * np.arange(3))):
        timeline = _through(Timeline("number", step=step, slack=np.inf), times)
        if np.diff(timeline.place(pd.Index(times))[0]).all():
            spelt = (
                f'"{step // size:.0f}{unit}"' for unit, size in UNITS.items() if step % size == 0
            )
            freq = next(spelt) if index.dtype.kind in "Mm" else f"{step:.12g}"
            return f"Pass freq={freq} {purpose}, or {other}"
    return f"Correct its time, or pass {other}"


def _through(timeline: Timeline, times: Integers | Floats) -> Timeline:
    """The grid through the middle of the labels' scatter, at as round a time as that allows."""
    step = timeline.step
    turns = np.exp(2j * np.pi * ((times - times[0]) % step) / step)
    scatter = abs(np.angle(turns * turns.mean().conj())).max() * step / (2 * np.pi)
    shift = np.angle(turns.mean()) * step / (2 * np.pi)
    middle = times[0].item() + (float(shift) if isinstance(step, float) else round(shift))
    units = [step, *(x for x in UNITS.values() if x < step)]
    rounded = ((middle + unit / 2) // unit * unit for unit in units)
    reach = min(2 * scatter, max(step / 2 - scatter, 0), JITTER * step if step < DAY else step)
    reach = min(reach, max(timeline.slack - scatter, 0))
    origin = next((x for x in rounded if abs(x - middle) <= reach), middle)
    return replace(timeline, origin=origin if isinstance(step, float) else int(origin))


def _monthly(index: pd.Index, zone: str | None) -> tuple[Timeline, bool]:
    """The grid of months that dates most rows as they are dated, and whether it so dates all."""
    local = instants(index)
    months = local.astype("M8[us]").astype("M8[M]").astype(np.int64)
    base = Timeline("month", zone=zone, time=int(_commonest(local % DAY)))
    days: list[int | str] = [31, int(index.day.max()), "first", "last", int(index[-1].day)]
    matches = [(replace(base, day=x).labels(months).view(np.int64) == local).mean() for x in days]
    step = _commonest(np.diff(months)) or 1
    best = replace(base, origin=int(months[0]), step=step, day=days[np.argmax(matches)])
    return best, max(matches) == 1


def _by_offset(index: pd.Index, offset: pd.DateOffset, zone: str | None) -> Timeline:
    first, is_hourly = index[0].tz_localize(None), isinstance(offset, pd.offsets.BusinessHour)
    if is_hourly or (isinstance(offset, pd.offsets.BusinessDay) and offset.n == 1):
        # Their hours and weekdays are not in their names. A week long before any holiday has them.
        start = pd.Timestamp("1700-01-04") + (first - first.normalize()) * int(not is_hourly)
        week = instants(pd.date_range(start, periods=7 * 24, freq=offset))
        slots = np.unique(week % WEEK)
        return Timeline("week", zone=zone, slots=tuple(slots.tolist()))
    is_daily = not (np.diff(instants(index)) % DAY).any()
    start = offset.rollforward(first if is_daily else first.normalize())
    return Timeline(
        "offset", zone=zone, time=int(start.as_unit("us").asm8.view("i8")), freq=offset.freqstr
    )


def _opening_times(name: str, times: Integers | Floats, zone: str | None) -> Timeline | None:
    """The times of the week that have rows, if the others are absent too steadily for chance."""
    steps = np.diff(times)
    if not len(steps) or steps.min() <= 0 or steps.min() == steps.max():
        return None
    step, usual = int(np.gcd.reduce(np.r_[steps, DAY])), _commonest(steps)
    if step < SECOND or (usual % step == 0 and usual > step and not (steps % usual).any()):
        return None
    if step != usual and times[-1] - times[0] < 3 * DAY:
        return None
    ticks, size = (times // step).astype(np.int64), WEEK // step
    slots = np.arange(size).reshape(7, -1)
    rows = np.bincount(ticks % size, minlength=size).reshape(7, -1)
    chances = (ticks[-1] - slots) // size - (ticks[0] - 1 - slots) // size
    # Off the usual step, a time must be more regular to be believed.
    is_closed = _closed_times(rows, chances, rare=0.25 if step == usual else 0.5)
    is_sparse = step != usual and 2 * len(times) < chances[~is_closed].sum()
    if is_sparse or not is_closed.any():
        return None
    is_stray = is_closed.ravel()[ticks % size]
    if is_stray.any() and step == usual:
        stray = pd.Timestamp(int(times[is_stray.argmax()]), unit="us")
        advice = _way_out(pd.Index(times.astype("M8[us]")), "to count all such times as steps")
        raise ValueError(
            f"{name} has a row on {stray:%A} {stray}, when it rarely has one. {advice}"
        )
    open_slots = slots[~is_closed] * step + int(times[0] % step)
    if is_stray.any():
        return None
    return Timeline("week", slack=ROUNDING * usual, zone=zone, slots=tuple(open_slots.tolist()))


def _closed_times(rows: Integers, chances: Integers, rare: float) -> Flags:
    """From the rows at each (day of the week, time of day), and how often that came round."""
    has_rows = rows.sum(axis=1) > 0
    nights = _rarely_seen(rows.sum(axis=0), chances[has_rows].sum(axis=0), rare)
    days = _rarely_seen(rows.sum(axis=1), chances[:, ~nights].sum(axis=1), rare)
    # Short records prove little, but a weekend, or a night between two like days, is expected.
    if has_rows.sum() == 2 and np.array_equal(*rows[has_rows]):
        nights = rows.sum(axis=0) == 0
    is_whole = chances[WEEKEND].min() > 0 and not has_rows[WEEKEND].any()
    is_weekend = np.isin(range(7), WEEKEND) & (is_whole or (nights.any() and chances.min() < 2))
    days |= ~has_rows & (is_weekend | (chances.min(axis=1) >= 3))
    return _rarely_seen(rows, chances, rare) | nights | days[:, None]


def _rarely_seen(rows: Integers, chances: Integers, rare: float) -> Flags:
    """The times with rows on at most a `rare` share of their chances, unless gaps explain it."""
    from scipy.special import bdtr, pdtrc  # Slow to import.

    is_rare, tries = (rows <= rare * chances) & (chances >= 2), chances[chances >= 2]
    if not is_rare.any() or rows[is_rare].sum() > MOST_STRAYS * rows.sum():
        return np.zeros_like(is_rare)
    present = rows[~is_rare].sum() / (chances[~is_rare].sum() + 1)
    expected = bdtr((rare * tries).astype(int), tries, present).sum()
    return is_rare & bool(pdtrc(is_rare.sum() - 1, expected) <= CHANCE)
