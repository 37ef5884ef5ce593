"""Cuts against time, or along a field's axis."""

from collections.abc import Hashable
from typing import TypeVar

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.collections import Collection, LineCollection, PolyCollection
from matplotlib.dates import ConciseDateFormatter
from matplotlib.patches import Patch
from numpy.typing import NDArray

from ..checks import Flags, Floats, Integers, flag, one_of
from ..simulation.results import check_result
from .colors import AREAS, STROKES, Scale, center_color, explain_levels, filled
from .common import (
    LARGEST,
    NEVER,
    States,
    axes,
    by_states,
    evenly,
    field_axes,
    is_never,
    label_axes,
    note,
    symbol,
)
from .legends import CENTRE, add_series, name_series, next_style, selection_of

Time = TypeVar("Time", bound=np.generic)
MAX_COLUMNS = 1000  # Longer runs are drawn as the extremes of this many stretches.
MAX_LEVELS = 101
MERGING_LEVELS = 30  # More lines than this look like a band.


def envelopes(
    sol: xr.Dataset,
    state: States = None,
    *,
    style: str = "bands",
    colorbar: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """The cuts against time, in a colour for each state that darkens with r.

    Args:
        sol: A result, for one run. Of a field, select a position, or a time for the cuts against x.
        state: A state's name or number, or a list of them. By default, all.
        style: "bands" fills each cut. "lines" draws its two ends, as the paper does.
        colorbar: Whether to explain r by a colour bar. The panels of a figure share one.
        ax: The Axes to draw on; by default, those of a new figure.
    """
    one_of("style", style, ("bands", "lines"))
    flag("colorbar", colorbar)
    check_result("sol", sol, ("lower", "upper", "center"))
    is_sparse = style == "lines" and sol.sizes.get("r", 0) <= MERGING_LEVELS
    return draw_envelopes(sol, state, style, STROKES if is_sparse else AREAS, colorbar, ax)


def draw_envelopes(
    sol: xr.Dataset,
    state: States,
    style: str,
    scale: Scale,
    colorbar: bool,
    ax: Axes | None,
    center_name: str = CENTRE,
) -> Axes:
    dim = _abscissa(sol)
    if dim in sol.indexes and not sol.indexes[dim].is_monotonic_increasing:
        sol = sol.sortby(dim)
    parts = by_states(sol, state, (dim, "r"))
    ax, t, along = axes(ax), sol[dim].values, symbol(str(dim))
    chosen = np.unique(np.linspace(0, sol.sizes["r"] - 1, MAX_LEVELS).round().astype(int))
    levels = sol["r"].values[chosen]
    is_fuzzy = any((part["upper"] > part["lower"]).any() for part in parts.values())
    argument, colors = along.strip("$") if along.startswith("$") else "", []
    for name, part in parts.items():
        color, dashes, _ = next_style(ax)
        center = part["center"].values
        (line,) = ax.plot(
            *_trace(t, np.where(np.isinf(center), np.nan, center.clip(-LARGEST, LARGEST))),
            color=center_color(color, is_fuzzy),
            linestyle=dashes,
            linewidth=1.3,
            marker="o" * (len(t) == 1),
            zorder=3,
        )
        add_series(line, selection_of(part), symbol(name, argument), color * is_fuzzy)
        colors.append(color)
    x = np.asarray(ax.xaxis.convert_units(t), np.float64)  # type: ignore[no-untyped-call]
    outlines = [
        [_outline(x, part[end].values, extreme, style, chosen) for end, extreme in _EXTREMES]
        for part in parts.values()
    ]
    # Level by level, so that no state's wide cuts hide another's narrow ones.
    curves = np.moveaxis(np.array(outlines), 2, 0)  # (level, state, end, column, xy)
    _fit_view(ax, curves)
    _mark_losses(ax, list(parts.values()), dim, x)
    shades = np.stack([scale.shades(color, levels) for color in colors], axis=1).reshape(-1, 3)
    cuts = _collection(curves, shades, style, ax)
    ax.add_collection(cuts, autolim=False)
    if is_fuzzy:  # The widest cut is pale, and may lie under another state's.
        edges = shades[: len(colors)] if scale == STROKES else np.array(colors)
        ends = list(np.concatenate(curves[0]))
        outline = PolyCollection(ends, closed=False, fc="none", ec=edges.repeat(2, axis=0), lw=0.7)
        ax.add_collection(outline, autolim=False).set_zorder(2)
    keys = []
    if is_fuzzy and len(levels) == 1:
        shade = scale.shades(colors[0] if len(colors) == 1 else "black", levels[0])
        keys.append(Patch(color=tuple(shade), label=f"cut at $r$ = {levels[0]:g}"))
    elif is_fuzzy and colorbar:
        explain_levels(ax, cuts, scale, set(colors))
    label_axes(
        ax, "date" if t.dtype.kind == "M" else along, name_series(ax, center_name * is_fuzzy, keys)
    )
    if t.dtype.kind == "M":
        dates = ConciseDateFormatter(ax.xaxis.get_major_locator())  # type: ignore[no-untyped-call]
        ax.xaxis.set_major_formatter(dates)
    return ax


def _abscissa(sol: xr.Dataset) -> Hashable:
    space = field_axes(sol)
    if len(dims := ["t"] * (sol.sizes.get("t", 0) > 1) + space) > 1:
        raise ValueError(
            f"sol runs over {dims}, and envelopes are drawn against one of them. Select the rest, "
            f"as in sol.isel({dims[0]}=-1), or use ff.plot.surface."
        )
    return space[0] if space else "t"


_EXTREMES = (("lower", np.fmin), ("upper", np.fmax))


def _fit_view(ax: Axes, curves: Floats) -> None:
    """Show everything but a cut's last climb to infinity, which would flatten the rest."""
    y = curves[..., 1]
    is_finite, is_lost = abs(y) < LARGEST, (abs(y) >= LARGEST).any(axis=(1, 2, 3))
    shown = is_finite.copy()
    shown[is_lost, ..., 1:] = False
    ax.update_datalim(curves[shown])
    if is_lost.any() and np.isfinite(ax.dataLim.height):
        for level in np.flatnonzero(is_lost):
            shown[level] = is_finite[level] & _before_climb(y[level], *ax.dataLim.intervaly)
        ax.update_datalim(curves[shown])
    # An unbounded cut fills the margin, and so stands out from the bounded ones.
    ax.margins(x=0, y=0.15 if is_lost.any() else 0.05)
    ax.autoscale_view()
    low, high = sorted(ax.get_ylim())
    if (is_finite & ~shown & ((y < low) | (y > high))).any():
        note(ax, "cuts run off the plot as they grow")


def _before_climb(y: Floats, low: float, high: float) -> Flags:
    """Which ends y, shaped (..., column), are near [low, high] or precede their last calm step."""
    distance = abs(y - (low + high) / 2)
    finite = np.where(distance < LARGEST, distance, 0)
    scale = high - low or finite.min(where=finite > 0, initial=LARGEST)
    # A climb may waver. It is over only if the cut is near the rest, or far below its own peak.
    near = np.maximum(10 * scale, np.maximum.accumulate(finite, axis=-1) / 10)
    is_calm = (np.diff(finite, prepend=0) <= 0) & (distance <= near)
    precedes_calm = np.logical_or.accumulate(is_calm[..., ::-1], axis=-1)[..., ::-1]
    return precedes_calm | (distance <= 2 * scale)


def _mark_losses(ax: Axes, parts: list[xr.Dataset], dim: Hashable, x: Floats) -> None:
    """Name and mark the first step with an unbounded cut, with one that ended, or diverged."""
    t, r = parts[0][dim].to_index(), parts[0]["r"].values
    never = np.any(list(map(is_never, parts)), 0)
    infinite = (np.isinf(x[end].values) & ~is_never(x) for x in parts for end in ("lower", "upper"))
    unbounded = np.any(list(infinite), 0)
    diverged = np.any([np.isnan(x["center"].values) for x in parts], 0)
    ended = np.any([np.isnan(x["lower"].values) for x in parts], 0) & ~diverged[:, None]
    highest = [r.max(where=cuts.any(axis=0), initial=0) for cuts in (unbounded, ended, never)]
    for steps, text in (
        (unbounded.any(axis=1), rf"unbounded for $r \leq {highest[0]:g}$, first at"),
        (ended.any(axis=1), rf"cuts end for $r \leq {highest[1]:g}$, first at"),
        (never.any(axis=1), rf"{NEVER} for $r \leq {highest[2]:g}$, first at"),
        (diverged, "diverged at"),
    ):
        if steps.any():
            first = steps.argmax()
            is_number = t.dtype.kind in "iuf"
            place = f"{symbol(str(dim))} = {t[first]:.10g}" if is_number else t[first]
            note(ax, f"{text} {place}")
            ax.axvline(x[first], color="black", linestyle=":", linewidth=1, zorder=3, clip_on=False)


def _trace(x: NDArray[Time], y: Floats) -> tuple[NDArray[Time], Floats]:
    """A line that looks like (x, y) and has few points: it keeps every stretch's extremes."""
    if len(x) <= 2 * MAX_COLUMNS:
        return x, y
    starts = evenly(len(x), MAX_COLUMNS)
    extremes = np.stack([np.fmin.reduceat(y, starts), np.fmax.reduceat(y, starts)], axis=1)
    return np.repeat(x[starts], 2), extremes.reshape(-1, *y.shape[1:])


def _outline(x: Floats, ends: Floats, extreme: np.ufunc, style: str, levels: Integers) -> Floats:
    """One end of each cut, shaped (level, column, xy)."""
    if len(x) == 1:  # A single step is a narrow bar.
        x, ends = x + np.array([-0.25, 0.25]), np.repeat(ends, 2, axis=0)
    if style == "lines":
        x, ends = _trace(x, ends)
    elif len(x) > 2 * MAX_COLUMNS:
        starts = evenly(len(x), MAX_COLUMNS)
        x, ends = x[starts], extreme.reduceat(ends, starts)
    return np.stack(np.broadcast_arrays(x, ends[:, levels].T), axis=-1)


def _collection(curves: Floats, shades: Floats, style: str, ax: Axes) -> Collection:
    if style == "lines":
        lines = list(curves.reshape(-1, *curves.shape[-2:]))
        return LineCollection(lines, colors=shades.repeat(2, axis=0), linewidths=0.7)
    low, high = sorted(ax.get_ylim())
    rings = np.concatenate([curves[:, :, 0], curves[:, :, 1, ::-1]], axis=2)
    far = 1000 * (high - low)  # An unbounded cut fills the Axes.
    rings[..., 1] = rings[..., 1].clip(low - far, high + far)
    return filled((ring[~np.isnan(ring[:, 1])] for level in rings for ring in level), shades)
