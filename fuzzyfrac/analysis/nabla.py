"""The fractional nabla difference and its inverse, the fractional sum."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..checks import OPERATORS, Floats, by_state, one_of, positive_number, real_array, unit_interval
from ..engine.nesting import restore_nesting
from ..engine.sums import fractional_sum
from ..simulation.layout import check_result
from ..threads import Team

ROUNDING = 1e-11  # Relative to the largest value so far.


def nabla_difference(
    x: Any, order: Any, *, operator: str = "riemann-liouville", dt: float = 1.0
) -> Any:
    """∇^α x along t, or along axis 0 of an array or a pandas object. Entry 0 is x(0).

    `order` is one number in [0, 1], or one per state or column. On a fuzzy result this is the
    paper's H-difference, and a ValueError says where it does not exist.

    >>> ff.nabla_difference([1, 0, 0, 0], 0.5).tolist()
    [1.0, -0.5, -0.125, -0.0625]
    """
    return _along_time(difference, "x", x, order, operator, dt)


def nabla_sum(u: Any, order: Any, *, operator: str = "riemann-liouville", dt: float = 1.0) -> Any:
    """The x whose `nabla_difference` is u. Entry 0 of u is x(0).

    >>> ff.nabla_sum([1, 0, 0, 0], 0.5).tolist()
    [1.0, 0.5, 0.375, 0.3125]
    """
    return _along_time(_sum, "u", u, order, operator, dt)


def _sum(u: Floats, order: Floats, caputo: bool, dt: float) -> Floats:
    drives = u * dt**order
    drives[0] = 0.0 if caputo else u[0]
    x: Floats = fractional_sum(drives, order)
    return x + u[0] if caputo else x


def difference(x: Floats, order: Floats, caputo: bool = False, dt: float = 1.0) -> Floats:
    """∇^α is the plain difference, followed by the sum of order 1 - α."""
    base = x[:1] if caputo else np.zeros_like(x[:1])
    u: Floats = fractional_sum(np.diff(x, axis=0, prepend=base), 1 - order)
    if (order == 0).any():  # Exactly, not as the sum of differences.
        u = np.where(order == 0, x - base, u)
    u /= dt**order
    u[0] = x[0]
    return u


def _along_time(
    rule: Callable[..., Floats], name: str, series: Any, order: Any, operator: Any, dt: Any
) -> Any:
    dt = positive_number("dt", dt)
    rule = partial(rule, caputo=one_of("operator", operator, OPERATORS) == "caputo", dt=dt)
    if isinstance(series, xr.Dataset):
        return _on_result(rule, name, series, order, dt)
    if isinstance(series, xr.DataArray):
        return _on_labelled(rule, name, series, order)
    if isinstance(series, pd.DataFrame):
        values = _on_array(rule, name, series, by_state("order", order, list(series.columns)))
        return pd.DataFrame(values, series.index, series.columns)
    values = _on_array(rule, name, series, order)
    return (
        pd.Series(values, series.index, name=series.name)
        if isinstance(series, pd.Series)
        else values
    )


def _on_array(rule: Callable[..., Floats], name: str, series: Any, order: Any) -> Floats:
    values, orders = real_array(name, series), unit_interval("order", order)
    if not values.ndim or not len(values):
        raise ValueError(
            f"{name} must be a series with at least one entry; got shape {values.shape}"
        )
    try:
        np.broadcast_to(orders, values.shape[1:])
    except ValueError:
        raise ValueError(
            f"order must be one number or fit the shape {values.shape[1:]} of one entry of {name}; "
            f"got shape {orders.shape}"
        ) from None
    with np.errstate(over="ignore", invalid="ignore"):
        result = rule(values, orders)
    if not np.isfinite(result).all():
        raise ValueError(f"{name} is so large that the result overflows; scale it down")
    return result


def _on_labelled(
    rule: Callable[..., Floats], name: str, series: xr.DataArray, order: Any
) -> xr.DataArray:
    if "t" in series.indexes and series["t"].dtype.kind in "iuf":
        spacing = np.diff(series["t"].values)
        if not ((spacing > 0).all() and np.allclose(spacing, spacing[:1], rtol=1e-6, atol=0)):
            raise ValueError(f"{name} has gaps in t; the memory needs every step, in order")
    if "state" in series.indexes:
        order = by_state("order", order, list(series.indexes["state"]))
    arranged = series.transpose("t", ..., "state", missing_dims="ignore")
    return arranged.copy(data=_on_array(rule, name, arranged, order)).transpose(*series.dims)


def _on_result(
    rule: Callable[..., Floats], name: str, result: xr.Dataset, order: Any, dt: float
) -> xr.Dataset:
    check_result(name, result, ("lower", "upper", "center"))
    t = result["t"].values
    if (
        t.ndim != 1
        or t.dtype.kind not in "iuf"
        or not np.allclose(t, dt * np.arange(len(t)), 1e-9, 0)
    ):
        raise ValueError(
            f"{name} has gaps in t, or another time step: t must be 0, dt, 2·dt, … with dt={dt:g}. "
            "Simulate without `keep`, and pass the model's dt."
        )
    # No weight of the sum is negative, so d, f and g go through it apart. So too for its inverse.
    center = result["center"]
    d, f, g = (
        _on_labelled(rule, name, x, order)
        for x in (center, center - result["lower"], result["upper"] - center)
    )
    size = abs(result["lower"]).max("r") + abs(result["upper"]).max("r")
    size = size.copy(data=np.maximum.accumulate(size.values, size.get_axis_num("t")))
    slack = ROUNDING * max(1, 1 / dt) * size

    narrow_f, narrow_g = f.isel(r=-1, drop=True), g.isel(r=-1, drop=True)
    # A flat core need not hold the centres' difference. Without the level 1, it has to.
    inverted: Any = narrow_f + narrow_g if result["r"][-1] == 1 else np.minimum(narrow_f, narrow_g)
    wrong = (inverted < -slack) | ((f.diff("r") > slack) | (g.diff("r") > slack)).any("r")
    if wrong.any():
        first = t[wrong.any([dim for dim in wrong.dims if dim != "t"]).values][0]
        raise ValueError(
            f"the H-difference of {name} does not exist at t={first:g}: the differences of the "
            "cuts' ends do not form nested cuts. It exists for a hukuhara result at its model's "
            "own order."
        )
    moved: Any = np.minimum(np.maximum(d, d - narrow_f), d + narrow_g)
    ends: dict[str, Any] = {"lower": np.minimum(d - f, moved), "upper": np.maximum(d + g, moved)}
    dims = result["lower"].transpose(..., "r").dims
    arrays = {end: np.array(values.transpose(*dims), order="C") for end, values in ends.items()}
    restore_nesting(arrays["lower"], arrays["upper"], Team.hire())
    changed = {end: (dims, array, result[end].attrs) for end, array in arrays.items()}
    kept = result.drop_vars(["attained_lower", "attained_upper"], errors="ignore")
    return kept.assign(changed).assign(
        center=center.copy(data=moved.transpose(*center.dims).values)
    )
