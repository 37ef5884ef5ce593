"""Which axis of a labelled series is time, and in what order its entries follow each other."""

from collections.abc import Hashable

import numpy as np
import pandas as pd
import xarray as xr

from ..checks import Integers, brief

TIME_NAMES = ("time", "date", "datetime", "timestamp", "step", "year", "month", "week", "day")
UNEVEN = 0.01  # Of a step. Files round their times, and loggers jitter.
_DATES = (pd.DatetimeIndex, pd.PeriodIndex, pd.TimedeltaIndex, xr.CFTimeIndex)


def likeliest_time(axes: list[pd.Index]) -> list[int]:
    """The axes that look most like time: all of them, if none does."""
    ranks = list(map(_rank, axes))
    return [i for i, rank in enumerate(ranks) if rank == max(ranks)]


def time_dimension(name: str, series: xr.DataArray) -> tuple[Hashable, pd.Index]:
    """The dimension of a DataArray that is time, and the times along it."""
    dated = {x.dims[0]: x for x in series.coords.values() if x.ndim == 1 and x.dtype.kind == "M"}
    axes = [
        pd.Index(dated[dim].values)
        if dim in dated and dim not in series.indexes
        else series.get_index(dim)
        for dim in series.dims
    ]
    likely = likeliest_time(axes)
    # What is left of `sol.sel(t=3)` runs across something else.
    is_picked = any(x.ndim == 0 for key, x in series.coords.items() if key in ("t", *TIME_NAMES))
    if len(likely) == 1 and (_rank(axes[likely[0]]) or not is_picked):
        return series.dims[likely[0]], axes[likely[0]]
    if series.dims[:1] == ("dim_0",):  # Unnamed, as an array's axes are.
        return "dim_0", axes[0]
    raise ValueError(
        f"{name} has the dimensions {series.dims}, and it is not clear which one is time. "
        'Name it t, with .rename({…: "t"}).'
    )


def in_time_order(name: str, index: pd.Index) -> list[Integers]:
    """The positions of each series, oldest first. A MultiIndex may hold one for each station."""
    if not isinstance(index, pd.MultiIndex):
        return [_ascending(name, _parsed(index))]
    level, *ties = likeliest_time(list(index.levels))
    if ties:
        raise ValueError(f"{name} has the index levels {list(index.names)}. Name the time level t.")
    times, groups = _parsed(index.get_level_values(level)), np.zeros(len(index), int)
    if index.nlevels > 1:
        groups = np.unique(np.delete(index.codes, level, 0), axis=1, return_inverse=True)[1]
    runs = pd.Series(groups.ravel()).groupby(groups.ravel()).indices.values()
    return [run[_ascending(name, times[run])] for run in runs]


def _rank(index: pd.Index) -> int:
    if isinstance(index, pd.MultiIndex):
        return max(map(_rank, index.levels))
    is_named = str(index.name).lower() in TIME_NAMES
    return 4 if index.name == "t" else 2 * isinstance(_parsed(index[:1]), _DATES) + is_named


def _parsed(index: pd.Index) -> pd.Index:
    """Python's dates, and text such as 2020-01-31, as pandas' dates. Bad ones become NaT."""
    if isinstance(index, pd.CategoricalIndex):
        index = index.astype(object)
    kind = index.inferred_type
    if kind in ("date", "datetime") or (kind == "string" and index.str.match(r"\d{4}-\d\d").any()):
        return pd.to_datetime(index, format="ISO8601", errors="coerce", utc=True)
    return index if isinstance(index, _DATES) else index.infer_objects()


def _ascending(name: str, times: pd.Index) -> Integers:
    is_dated = isinstance(times, _DATES)
    if times.hasnans or not (is_dated or times.dtype.kind in "iuf"):
        raise ValueError(
            f"{name} must be labelled with times; got {brief(list(times[:7]))}. Convert the labels "
            "with pd.to_datetime, or pass .to_numpy() to take the entries as they stand."
        )
    order: Integers = np.arange(len(times))
    if not times.is_monotonic_increasing:
        # Sorting a table by its dates leaves its row numbers like this, and so does reversing it.
        if times.name is None and times.dtype.kind in "iu":
            raise ValueError(
                f"{name} has row numbers that do not ascend. Use .sort_index() if they are times, "
                "or .reset_index(drop=True) if the rows are in order already."
            )
        order = times.argsort()
        times = times[order]
    if len(times) > 1 and not (times.is_unique and _is_even(times)):
        raise ValueError(
            f"{name} has gaps, repeats or uneven steps in time, and the memory needs every step "
            'once. Fill it, as with .resample("D").mean().interpolate(), or pass .to_numpy() to '
            "count each entry as one step."
        )
    return order


def _is_even(times: pd.Index) -> bool:
    """By the clock or by the calendar: months, working days and local days differ in length."""

    def is_line(ticks: pd.Index) -> bool:
        x = np.asarray(ticks - ticks[0], float)
        step = x[-1] / (len(x) - 1)
        return bool(abs(x - step * np.arange(len(x))).max() < UNEVEN * step)

    if not isinstance(times, _DATES):
        return is_line(times)
    if is_line(times.asi8):
        return True
    if not isinstance(times, pd.DatetimeIndex | xr.CFTimeIndex):
        return False
    is_monthly = (times[1:] - times[:-1]).min().days >= 25 and is_line(
        12 * times.year + times.month
    )
    return bool(is_monthly or times.freq or xr.infer_freq(times))  # type: ignore[no-untyped-call]
