"""When a value first passes a limit."""

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from ..checks import Floats, brief, instance_of, real_array
from ..labels import by_state


def first_time(x: xr.DataArray, *, above: object = None, below: object = None) -> xr.DataArray:
    """The first time at which `x` is above a limit, or below it, or inf if it never is.

    Between its times, `x` is taken as linear. The result is NaN if `x` is NaN before it crosses.
    If the times are dates, "never" is NaT.

    Args:
        x: Any DataArray over `t`, such as `sol.center` or the runs that a quantity gets.
        above, below: A number, one for each state, or a DataArray, which may run over `t`. With
            both, it is the time of entering the range between them if `above` is the smaller, and
            of leaving it otherwise.

    >>> import xarray as xr
    >>> x = xr.DataArray([0.0, 2.0, 6.0], {"t": [0, 10, 20]})
    >>> ff.first_time(x, above=3).item(), ff.first_time(x, below=-1).item()
    (12.5, inf)
    """
    instance_of("x", x, xr.DataArray, "a DataArray over t, such as sol.center")
    if not x.sizes.get("t") or x["t"].dtype.kind not in "iufmM":
        raise ValueError(f"x must run over t, as numbers or dates; got the sizes {dict(x.sizes)}")
    if x.dtype.kind not in "biuf":
        raise TypeError(f"x must hold real numbers; got the type {x.dtype}")
    if above is None and below is None:
        raise TypeError("give above, below or both, as in above=0.2")
    if not isinstance(x["t"].dtype, np.dtype):
        raise ValueError(
            "x has dates in a time zone, which an array of results cannot hold. Drop it with "
            'x.assign_coords(t=x.indexes["t"].tz_localize(None)).'
        )
    if not x.get_index("t").is_monotonic_increasing:
        x = x.sortby("t")
    limits = [
        np.inf if above is None else _limit("above", above, x),
        -np.inf if below is None else _limit("below", below, x),
    ]
    t = x["t"].values

    def crossing(values: Floats, high: Floats, low: Floats) -> NDArray[np.generic]:
        with np.errstate(all="ignore"):
            rises = np.inf if above is None else _place(np.subtract(values, high, dtype=float))
            falls = np.inf if below is None else _place(np.subtract(low, values, dtype=float))
            is_range = np.atleast_1d(high < low).all(axis=-1)
            either = np.where(
                np.fmin(rises, falls) < np.inf, np.fmin(rises, falls), np.add(rises, falls)
            )
            return _time_at(np.where(is_range, np.maximum(rises, falls), either), t)

    result: xr.DataArray = xr.apply_ufunc(
        crossing,
        x,
        *limits,
        input_core_dims=[["t"], *(["t"] * isinstance(y, xr.DataArray) for y in limits)],
        dask="parallelized",
        output_dtypes=[t.dtype if t.dtype.kind in "mM" else float],
        dask_gufunc_kwargs={"allow_rechunk": True},
        keep_attrs=False,
    )
    result.name = "first_time"
    return result


def _limit(name: str, value: object, x: xr.DataArray) -> xr.DataArray | float:
    """A number, or an array with the times of `x`."""
    if not isinstance(value, xr.DataArray):
        if "state" in x.dims:
            value = by_state(name, value, list(x.get_index("state")))
        array = real_array(name, value)
        if not array.ndim:
            return float(array)
        if array.shape != (x.sizes.get("state"),):
            raise ValueError(
                f"{name} must be a number, one for each state, or a DataArray; got {brief(value)}"
            )
        value = xr.DataArray(array, dims="state")
    if "state" in value.indexes and "state" in x.indexes:
        value = value.sel(state=x.indexes["state"])
    if "t" not in value.dims:
        return value.expand_dims(t=x.sizes["t"])
    return value.sortby("t") if "t" in value.indexes else value


def _place(margin: Floats) -> Floats:
    """Where it first exceeds 0 along the last axis, as a fractional index."""
    has_passed = ~(margin <= 0)
    first = has_passed.argmax(axis=-1, keepdims=True)
    before, after = (np.take_along_axis(margin, i, -1) for i in ((first - 1).clip(0), first))
    part = np.nan_to_num(after / (after - before), nan=0.0)
    place = np.where(np.isnan(after), np.nan, np.where(first == 0, 0, first - part))
    return np.where(after <= 0, np.inf, place)[..., 0]


def _time_at(place: Floats, t: NDArray[np.generic]) -> NDArray[np.generic]:
    is_date = t.dtype.kind in "mM"
    numbers = (t - t[0] if is_date else t).astype(float)
    times = np.where(place == np.inf, np.inf, np.interp(place, np.arange(len(t)), numbers))
    if not is_date:
        return times
    offsets = np.where(times < np.inf, times.round(), np.nan).astype((t - t[0]).dtype)
    return np.asarray(t[0] + offsets)
