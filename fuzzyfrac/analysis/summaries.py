"""Crisp summaries of a fuzzy result. Between its levels, the cuts' ends are taken as linear."""

from collections.abc import Callable

import numpy as np
import xarray as xr

from ..checks import Floats, brief, one_of, real_array
from ..labels import by_state
from ..simulation.layout import check_result

BLOCK_VALUES = 2**15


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

    steps = np.diff(r)
    weights = (np.r_[steps, 0] + np.r_[0, steps]) / 2  # The trapezoid rule.

    def summarise(lower: Floats, upper: Floats, center: Floats) -> Floats:
        unit = upper[:, 0] - lower[:, 0]
        with np.errstate(all="ignore"):
            f, g = (
                (end - center[:, None]) * (sign / unit)[:, None]
                for sign, end in ((-1, lower), (1, upper))
            )
            shift = (g - f) @ weights / 2
            if method == "centroid":  # ∫(g² - f²)/2 over ∫(f + g), exactly on each linear piece.
                left, right = (
                    2 * (x * x) @ weights + (x[:, 1:] * x[:, :-1]) @ steps for x in (f, g)
                )
                shift = (right - left) / (6 * (f + g) @ weights)
            return center + np.where(unit == 0, 0, shift * unit)

    return _over_levels(summarise, sol).rename(method)


def membership(sol: xr.Dataset, value: object) -> xr.DataArray:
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


def _like_center(value: object, center: xr.DataArray) -> xr.DataArray:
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
    def in_blocks(lower: Floats, upper: Floats, *rest: Floats) -> Floats:
        """So that the temporary arrays stay in the cache, however large the result."""
        shape = np.broadcast_shapes(lower.shape[:-1], *(x.shape for x in rest))
        levels, out = lower.shape[-1], np.empty(shape)
        rows = np.broadcast_to(
            np.arange(lower.size // levels).reshape(lower.shape[:-1]), shape
        ).ravel()
        ends = [x.reshape(-1, levels) for x in (lower, upper)]
        flat, size = [np.broadcast_to(x, shape).ravel() for x in rest], 1 + BLOCK_VALUES // levels
        for first in range(0, out.size, size):
            block = slice(first, first + size)
            cuts = (x[rows[block]] for x in ends)
            out.ravel()[block] = function(*cuts, *(x[block] for x in flat))
        return out

    result: xr.DataArray = xr.apply_ufunc(
        in_blocks,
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
