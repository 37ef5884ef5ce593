"""Cuts against time."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.dates import ConciseDateFormatter

from ..checks import Floats, flag, one_of
from ..simulation.layout import check_result
from .common import LARGEST, axes, by_states, symbol

MAX_COLUMNS = 1000  # Longer runs are drawn as the extremes of this many stretches.
MAX_LEVELS = 101
# Wide, barely possible cuts are light. The darkest part is left out, so a black line shows on it.
SHADES = ListedColormap(colormaps["viridis_r"](np.linspace(0.02, 0.85, 256)))


def envelopes(
    sol: xr.Dataset,
    state: Any = None,
    *,
    style: str = "bands",
    colorbar: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """The cuts against time, coloured by r, with the centre in black.

    Args:
        sol: A result, for one run.
        state: A state's name or number, or a list of them. By default, all.
        style: "bands" fills each cut. "lines" draws its two ends, as the paper does.
        colorbar: Whether to add a colour bar for r, if there is more than one level.
        ax: The Axes to draw on; by default, those of a new figure.
    """
    one_of("style", style, ("bands", "lines"))
    flag("colorbar", colorbar)
    check_result("sol", sol, ("lower", "upper", "center"))
    if "t" in sol.indexes and not sol.indexes["t"].is_monotonic_increasing:
        sol = sol.sortby("t")
    parts = by_states(sol, state, ("t", "r"))
    ax, t = axes(ax), sol["t"].values
    ax.xaxis.update_units(t)
    x = np.asarray(ax.convert_xunits(t), dtype=float)
    chosen = np.unique(np.linspace(0, sol.sizes["r"] - 1, MAX_LEVELS).round().astype(int))
    levels = sol["r"].values[chosen]
    centers = {name: part["center"].values.clip(-LARGEST, LARGEST) for name, part in parts.items()}
    for center in centers.values():
        ax.plot(
            *_trace(t, center), color="black", linewidth=1.2, marker="o" * (len(t) == 1), zorder=3
        )
    outlines = [
        [_outline(x, part[end].values, extreme, style, chosen) for end, extreme in _EXTREMES]
        for part in parts.values()
    ]
    # Level by level, so that no state's wide cuts hide another's narrow ones.
    curves = np.moveaxis(np.array(outlines), 2, 0)  # (level, state, end, column, xy)
    _fit_view(ax, curves)
    if len(parts) > 1:
        _name_ends(ax, centers)
    collection = _collection(curves, levels, style, ax)
    ax.add_collection(collection, autolim=False)
    if colorbar and len(levels) > 1:
        ax.figure.colorbar(
            collection, ax=ax, label="membership level $r$", pad=0.03 + 0.03 * (len(parts) > 1)
        )
    ax.set(
        xlabel="$t$",
        ylabel=", ".join(symbol(name, "t") for name in parts) if len(parts) < 4 else "$x(t)$",
    )
    if t.dtype.kind == "M":
        ax.set_xlabel("")
        ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator()))
    return ax


_EXTREMES = (("lower", np.fmin), ("upper", np.fmax))


def _fit_view(ax: Axes, curves: Floats) -> None:
    """A cut on its way to overflow would flatten the rest, so it may run off the Axes."""
    is_huge = abs(curves[..., 1]) >= LARGEST
    overflows = is_huge.any(axis=(1, 2, 3))
    for points in (curves[~overflows], curves[..., 0, :]):
        ax.update_datalim(points[abs(points[..., 1]) < LARGEST])
    ax.margins(x=0, y=0.5 if overflows.any() else 0.05)
    ax.autoscale_view()


def _name_ends(ax: Axes, centers: dict[str, Floats]) -> None:
    """Each state's name at the right, by the end of its line, moved down from any above it."""
    (low, high), ceiling = ax.get_ylim(), np.inf
    ends = {name: np.r_[low, y[np.isfinite(y)]][-1] for name, y in centers.items()}
    for name in sorted(ends, key=ends.__getitem__, reverse=True):
        ceiling = min(ends[name], ceiling - 0.05 * (high - low))
        ax.text(1.01, ceiling, symbol(name), transform=ax.get_yaxis_transform(), va="center")


def _stretches(count: int) -> Any:
    return np.unique(np.linspace(0, count - 1, MAX_COLUMNS).astype(int))


def _trace(x: Any, y: Floats) -> tuple[Any, Floats]:
    """A line that looks like (x, y) and has few points: it keeps every stretch's extremes."""
    if len(x) <= 2 * MAX_COLUMNS:
        return x, y
    starts = _stretches(len(x))
    extremes = np.stack([np.fmin.reduceat(y, starts), np.fmax.reduceat(y, starts)], axis=1)
    return np.repeat(x[starts], 2), extremes.reshape(-1, *y.shape[1:])


def _outline(x: Floats, ends: Floats, extreme: np.ufunc, style: str, levels: Any) -> Floats:
    """One end of each cut, shaped (level, column, xy)."""
    if len(x) == 1:  # A single step is a narrow bar.
        x, ends = x + np.array([-0.25, 0.25]), np.repeat(ends, 2, axis=0)
    if style == "lines":
        x, ends = _trace(x, ends)
    elif len(x) > 2 * MAX_COLUMNS:
        starts = _stretches(len(x))
        x, ends = x[starts], extreme.reduceat(ends, starts)
    return np.stack(np.broadcast_arrays(x, ends[:, levels].T), axis=-1)


def _collection(curves: Floats, levels: Floats, style: str, ax: Axes) -> Any:
    shading: dict[str, Any] = {"cmap": SHADES, "norm": Normalize(0, 1)}
    if style == "lines":
        lines = curves.reshape(-1, *curves.shape[-2:])
        return LineCollection(
            list(lines),
            array=np.repeat(levels, len(lines) // len(levels)),
            linewidths=0.7,
            **shading,
        )
    low, high = ax.get_ylim()
    rings = np.concatenate([curves[:, :, 0], curves[:, :, 1, ::-1]], axis=2)
    far = 1000 * (high - low)  # An unbounded cut fills the Axes.
    rings[..., 1] = rings[..., 1].clip(low - far, high + far)
    polygons = [ring[~np.isnan(ring[:, 1])] for level in rings for ring in level]
    return PolyCollection(
        polygons, array=np.repeat(levels, curves.shape[1]), linewidths=0, **shading
    )
