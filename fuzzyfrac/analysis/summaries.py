"""Crisp summaries of a fuzzy result. Between its levels, the cuts' ends are taken as linear."""

from collections.abc import Callable
from typing import Any

import numpy as np
import xarray as xr

from ..checks import Floats, brief, by_state, one_of, real_array
from ..simulation.layout import check_result


def defuzzify(sol: xr.Dataset, method: str = "centroid") -> xr.DataArray:
    """One number for each step and state.

    Args:
        sol: A result. Unless it is crisp, its levels must include 0 and 1.
        method: "centroid" (the centre of the area under the membership function), "mean" (the
            cuts' midpoint, averaged over r) or "center" (the trajectory from the peaks).

    An unbounded cut has no centroid or mean, and gives NaN.
    """
    check_result("sol", sol, ("lower", "upper", "center"))
    if one_of("method", method, ("centroid", "mean", "center")) == "center":
        return sol["center"].copy()
    r = sol["r"].values
    if (r[0], r[-1]) != (0, 1) and (sol["upper"] > sol["lower"]).any():
        raise ValueError(
            f"the {method} needs sol's levels to run from 0 to 1; got r = {brief(r.tolist())}"
        )

    def summarise(lower: Floats, upper: Floats, center: Floats) -> Floats:
        with np.errstate(invalid="ignore", divide="ignore"):
            offset = ((lower - center[..., None]) + (upper - center[..., None])) / 2
            width = upper - lower
            weight = width / width[..., :1] if method == "centroid" else np.ones_like(width)
            # Simpson's rule, which is exact for a product of two linear pieces.
            a, b = weight[..., :-1], weight[..., 1:]
            moment = ((2 * a + b) * offset[..., :-1] + (a + 2 * b) * offset[..., 1:]) @ np.diff(r)
            shift = moment / (3 * (a + b) @ np.diff(r))
        return center + np.where(
            width[..., 0] == 0, 0, np.where(np.isinf(width[..., 0]), np.nan, shift)
        )

    return _over_levels(summarise, sol).rename(method)


def membership(sol: xr.Dataset, value: Any) -> xr.DataArray:
    """How possible `value` is at each step and state: the highest level whose cut holds it.

    `value` is a number, an array that broadcasts against `sol.center`, or a DataArray.
    The result is 0 outside the widest cut, and NaN after a divergence.
    """
    check_result("sol", sol, ("lower", "upper", "center"))
    values = _like_center(value, sol["center"])
    r = np.append(sol["r"].values, 1.0)  # The centre stands in for a missing level 1.

    def level(lower: Floats, upper: Floats, center: Floats, x: Floats) -> Floats:
        x, center = x[..., None], center[..., None]
        margin = np.where(x < center, x - lower, upper - x)
        margin = np.concatenate(
            [margin, np.broadcast_to(-abs(x - center), margin[..., :1].shape)], -1
        )
        inside = (margin >= 0).sum(axis=-1, keepdims=True)
        last, following = np.maximum(inside - 1, 0), np.minimum(inside, len(r) - 1)
        near, far = (np.take_along_axis(margin, k, -1) for k in (last, following))
        with np.errstate(invalid="ignore", divide="ignore"):
            part = np.nan_to_num(near / (near - far), nan=0.0, posinf=0.0, neginf=0.0)
        grade = np.where(inside == 0, 0.0, r[last] + part * (r[following] - r[last]))
        return np.where(np.isnan(center + x), np.nan, grade)[..., 0]

    return _over_levels(level, sol, values).rename("membership")


def _like_center(value: Any, center: xr.DataArray) -> xr.DataArray:
    if isinstance(value, xr.DataArray):
        return value.copy(data=real_array("value", value, allow_nan=True))
    if "state" in center.indexes:
        value = by_state("value", value, list(center.indexes["state"]))
    array = real_array("value", value)
    try:
        return xr.DataArray(np.broadcast_to(array, center.shape), dims=center.dims)
    except ValueError:
        raise ValueError(
            f"value must broadcast against the shape {center.shape} of {center.dims}; got "
            f"{array.shape}. To try many values, pass a DataArray with a dimension of its own."
        ) from None


def _over_levels(
    function: Callable[..., Floats], sol: xr.Dataset, *others: xr.DataArray
) -> xr.DataArray:
    result: xr.DataArray = xr.apply_ufunc(
        function,
        sol["lower"],
        sol["upper"],
        sol["center"],
        *others,
        input_core_dims=[["r"], ["r"], []] + [[]] * len(others),
        join="inner",
        dask="parallelized",
        output_dtypes=[float],
        keep_attrs=False,
    )
    return result
