"""A result at one time, as a fuzzy number."""

import itertools
import math

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from ..checks import Floats, brief
from ..fuzzy.number import FuzzyNumber
from ..fuzzy.shapes import CHECKED_LEVELS
from ..simulation.results import check_result
from .colors import LEVEL
from .common import NEVER, States, axes, by_states, is_never, label_axes, note, symbol
from .legends import add_series, name_series, next_style, selection_of


def cuts(
    sol: xr.Dataset | FuzzyNumber, state: States = None, *, t: object = None, ax: Axes | None = None
) -> Axes:
    """Both ends of the cut against r, as in the paper's Figure 6.

    `sol` is a result or a fuzzy number, and `t` is a time in the result; by default, its last.
    The other arguments are those of `envelopes`.
    """
    return _section(_at_time(sol, state, t), axes(ax), is_upright=True)


def membership(
    sol: xr.Dataset | FuzzyNumber, state: States = None, *, t: object = None, ax: Axes | None = None
) -> Axes:
    """The membership function: r against the value. The arguments are those of `cuts`."""
    return _section(_at_time(sol, state, t), axes(ax), is_upright=False)


def _section(parts: dict[str, xr.Dataset], ax: Axes, is_upright: bool) -> Axes:
    areas = []
    for name, part in parts.items():
        (r, lower, upper, marker), (color, dashes, _) = _ends(part), next_style(ax)
        outline = np.r_[lower, upper[::-1]], np.r_[r, r[::-1]]
        lines = ax.plot(
            *((r, lower, r, upper) if is_upright else outline),
            color=color,
            linestyle=dashes,
            marker=marker,
            clip_on=not marker,
        )
        add_series(lines[0], selection_of(part), _quantity(name, part))
        areas.append((r, lower, upper, color))
    fill, limits = (ax.fill_between, ax.set_ylim) if is_upright else (ax.fill_betweenx, ax.set_xlim)
    edge = np.inf
    if any(is_never(part).any() for part in parts.values()):  # Such a cut goes on to the edge.
        low, high = ax.get_ylim() if is_upright else ax.get_xlim()
        limits(low, edge := high + 0.15 * (high - low))
    for r, lower, upper, color in areas:
        fill(r, lower, upper.clip(max=edge), color=color, alpha=0.15, linewidth=0)
    _note_losses(ax, parts)
    if is_upright:
        ax.set_xlim(0, 1)
        label_axes(ax, LEVEL, name_series(ax))
    else:
        ax.set_ylim(0, 1.05)
        label_axes(ax, name_series(ax), LEVEL)
    return ax


def _quantity(name: str, part: xr.Dataset) -> str:
    if "t" not in part.coords or part["t"].dtype.kind not in "iuf":
        return symbol(name)
    moment = f"{part['t'].item():.10g}"
    label = symbol(name, moment)
    return label if label.startswith("$") else f"{label} at $t$ = {moment}"


def _ends(part: xr.Dataset) -> tuple[Floats, Floats, Floats, str]:
    """The levels, their cuts' ends, and a marker if too few are bounded to make a line."""
    r, lower, upper = (part[name].values for name in ("r", "lower", "upper"))
    if r.max() < 1 and "center" in part:  # It stands in for the level 1, as in `ff.membership`.
        center = part["center"].values
        r, lower, upper = np.append(r, 1), np.append(lower, center), np.append(upper, center)
    return r, lower, upper, "o" * int((np.isfinite(lower) & np.isfinite(upper)).sum() == 1)


def _note_losses(ax: Axes, parts: dict[str, xr.Dataset]) -> None:
    """Say why any levels are missing."""
    ends = np.array([part[end] for part in parts.values() for end in ("lower", "upper")])
    if np.isnan(ends).any():
        note(ax, "diverged")
    r, never = next(iter(parts.values()))["r"].values, np.array(list(map(is_never, parts.values())))
    for cuts, text in ((np.isinf(ends) & ~never.repeat(2, axis=0), "unbounded"), (never, NEVER)):
        if cuts.any():
            note(ax, rf"{text} for $r \leq {r[cuts.any(axis=0)].max():g}$")


def _at_time(sol: xr.Dataset | FuzzyNumber, state: object, t: object) -> dict[str, xr.Dataset]:
    """The chosen states' cuts."""
    if isinstance(sol, FuzzyNumber):
        lower, upper = sol.reshape(-1).cut(CHECKED_LEVELS)
        names, dims = _names_of(sol), ("state", "r")
        sol = xr.Dataset(
            {"lower": (dims, lower), "upper": (dims, upper)}, {"state": names, "r": CHECKED_LEVELS}
        )
    check_result("sol", sol)
    if t is not None and "t" in sol.coords and not sol["t"].ndim:  # It must be the selected one.
        sol = sol.expand_dims("t")
    if "t" in sol.dims:
        sol = sol.isel(t=-1 if t is None else _position(sol["t"], t))
    return by_states(sol, state, ("r",))


def _names_of(number: FuzzyNumber) -> list[str]:
    """For each element: its labels, as in "north, x1", or else x1, x2, … by position."""
    labels = [None] * (number.ndim - len(number.labels)) + list(number.labels)
    if not any(labels):
        return [f"x{i + 1}" for i in range(math.prod(number.shape))] if number.ndim else ["x"]
    if any(own and len(set(own)) < len(own) for own in labels):
        raise ValueError(
            f"sol has a label twice: {brief(number.labels)}. Draw one element at a time."
        )
    along = [
        own or range(size)
        for own, size in zip(labels, number.shape, strict=True)
        if own or size > 1
    ]
    return [", ".join(map(str, parts)) for parts in itertools.product(*along)]


def _position(coordinate: xr.DataArray, t: object) -> int:
    times = coordinate.values
    try:
        moment = np.asarray(t).reshape(())
        if times.dtype.kind == "M":
            matches = times == moment.astype("datetime64")
        else:  # 3 · 0.1 is not 0.3.
            matches = np.isclose(times, float(moment.item()), rtol=1e-12, atol=0)
        return int(np.flatnonzero(matches)[0])
    except (TypeError, ValueError, IndexError, OverflowError):
        raise ValueError(
            f"t must be a time in sol, one of the {len(times):,} in sol.t from {times[0]} to "
            f"{times[-1]}; got {brief(t)}"
        ) from None
