"""Where trajectories go, against a swept parameter."""

from functools import partial

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from ..checks import Floats, Integers
from ..simulation.results import check_result
from .common import States, axes, by_states, label_axes, note, symbol
from .legends import add_series, name_series, next_style, selection_of

RESOLUTION = 2000  # Heights closer than this fraction of the range share a dot.
FAR = 10
LONGEST_PERIOD = 16


def bifurcation(sol: xr.Dataset, state: States = None, *, ax: Axes | None = None) -> Axes:
    """A dot for the centre at every kept step, against the one swept parameter.

    Drop the transient in the sweep, with `keep=slice(-200, None)`. Runs that diverged, or are
    about to, are left out. Samples are drawn together. Other arguments are as for `envelopes`.
    """
    check_result("sol", sol, ("center",))
    others = [dim for dim in sol["center"].dims if dim not in ("sample", "t", "state")]
    swept = [dim for dim in others if sol.sizes[dim] > 1]
    if len(swept) != 1:
        raise ValueError(f"sol must be a sweep over one parameter; it varies along {swept}")
    together = [dim for dim in ("sample", "t") if dim in sol["center"].dims]
    parts = by_states(sol, state, (*swept, *together), "center")
    ax, x = axes(ax), sol[swept[0]].values
    for name, part in parts.items():
        center = part["center"]
        if "diverged_at" in part and (lost := part["diverged_at"] >= 0).any():
            center = center.where(~lost)
            note(ax, f"{int(lost.sum()):,} of {lost.size:,} runs diverged, and are left out")
        if center.sizes.get("t", 0) >= 8 and (escaping := _is_escaping(center)).any():
            center = center.where(~escaping)
            note(ax, f"{int(escaping.sum()):,} runs are on their way to overflow, and are left out")
        y = center.values.reshape(len(x), -1)
        column, step = _distinct(y)
        size = np.clip(600 / len(x), 0.8, 4)
        draw = partial(ax.plot, ls="", marker=".", mew=0, c=next_style(ax).color, rasterized=True)
        (dots,) = draw(x[column], y[column, step], markersize=size)
        add_series(dots, selection_of(part), symbol(name, "t"))
        # Dots that are small enough for chaos would leave the branches of a cycle faint.
        is_cycle = np.bincount(column)[column] <= LONGEST_PERIOD
        draw(x[column[is_cycle]], y[column, step][is_cycle], markersize=max(size, 1.6))
    ax.margins(x=0.01)
    label_axes(ax, symbol(str(swept[0])), name_series(ax))
    return ax


def _is_escaping(center: xr.DataArray) -> xr.DataArray:
    """Runs that keep growing, far beyond the others, whose diagram they would flatten."""
    quarters = abs(center).coarsen(t=center.sizes["t"] // 4, boundary="trim").reduce(np.max)
    is_growing = (quarters.diff("t") > 0).all("t")
    largest = quarters.max("t")
    return is_growing & (largest / FAR > (largest.where(~is_growing).max() or np.inf))


def _distinct(y: Floats) -> tuple[Integers, ...]:
    """Indices of the finite values, less those that would land on the same dot."""
    finite = np.isfinite(y)
    if y.size < 10**5 or not finite.any():
        return np.nonzero(finite)
    low, high = np.nanmin(y), np.nanmax(y)
    scaled = (y - low) * (RESOLUTION / (high - low or 1))
    heights = np.where(finite, scaled, RESOLUTION + 1).astype(np.int16)
    order = np.argsort(heights, axis=1, kind="stable")
    heights = np.take_along_axis(heights, order, axis=1)
    column, rank = np.nonzero((np.diff(heights, axis=1, prepend=-1) > 0) & (heights <= RESOLUTION))
    return column, order[column, rank]
