"""A result at one time, as a fuzzy number."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from ..checks import brief
from ..fuzzy.number import CHECKED_LEVELS, FuzzyNumber
from ..simulation.layout import check_result
from .common import axes, by_states, color, name_lines, symbol

LEVEL = "membership level $r$"


def cuts(
    sol: xr.Dataset | FuzzyNumber, state: Any = None, *, t: Any = None, ax: Axes | None = None
) -> Axes:
    """Both ends of the cut against r, as in the paper's Figure 6.

    `sol` is a result or a fuzzy number, and `t` is a time in the result; by default, its last.
    The other arguments are those of `envelopes`.
    """
    parts, label = _at_time(sol, state, t)
    ax, handles = axes(ax), []
    for number, part in enumerate(parts.values()):
        marker = "o" * (part.sizes["r"] == 1)
        handles += ax.plot(part["r"], part["lower"], color=color(number), marker=marker)
        ax.plot(part["r"], part["upper"], color=color(number), marker=marker)
        ax.fill_between(
            part["r"], part["lower"], part["upper"], color=color(number), alpha=0.15, linewidth=0
        )
    _annotate(ax, handles, parts)
    ax.set(xlabel=LEVEL, ylabel=label, xlim=(0, 1))
    return ax


def membership(
    sol: xr.Dataset | FuzzyNumber, state: Any = None, *, t: Any = None, ax: Axes | None = None
) -> Axes:
    """The membership function: r against the value. The arguments are those of `cuts`."""
    parts, label = _at_time(sol, state, t)
    ax, handles = axes(ax), []
    for number, part in enumerate(parts.values()):
        r = part["r"].values
        outline = np.r_[part["lower"], part["upper"][::-1]], np.r_[r, r[::-1]]
        handles += ax.plot(*outline, color=color(number), marker="o" * (len(r) == 1))
        ax.fill_betweenx(
            r, part["lower"], part["upper"], color=color(number), alpha=0.15, linewidth=0
        )
    _annotate(ax, handles, parts)
    ax.set(xlabel=label, ylabel=LEVEL, ylim=(0, 1.05))
    return ax


def _annotate(ax: Axes, handles: list[Any], parts: dict[str, xr.Dataset]) -> None:
    """Name the states, and say why any levels are missing."""
    name_lines(ax, handles, list(parts))
    part = next(iter(parts.values()))
    if np.isnan(part["upper"]).any():
        ax.set_title("diverged", loc="right", fontsize="small")
    elif len(lost := part["r"].values[np.isinf(part["upper"].values)]):
        ax.set_title(rf"unbounded for $r \leq {lost[-1]:g}$", loc="right", fontsize="small")


def _at_time(sol: Any, state: Any, t: Any) -> tuple[dict[str, xr.Dataset], str]:
    """The chosen states' cuts, and a label for their values."""
    if isinstance(sol, FuzzyNumber):
        lower, upper = sol.reshape(-1).cut(CHECKED_LEVELS)
        names = [f"x{i + 1}" for i in range(len(lower))] if sol.ndim else ["x"]
        dims = ("state", "r")
        sol = xr.Dataset(
            {"lower": (dims, lower), "upper": (dims, upper)}, {"state": names, "r": CHECKED_LEVELS}
        )
    check_result("sol", sol)
    if "t" in sol.dims:
        sol = sol.isel(t=-1 if t is None else _position(sol["t"].values, t))
    parts = by_states(sol, state, ("r",))
    is_number = "t" in sol.coords and sol["t"].dtype.kind in "iuf"
    moment = f"{sol['t'].item():.10g}" if is_number else ""
    return parts, symbol(next(iter(parts)) if len(parts) == 1 else "x", moment)


def _position(times: Any, t: Any) -> int:
    try:
        if times.dtype.kind == "M":
            matches = times == np.datetime64(t)
        else:  # 3 · 0.1 is not 0.3.
            matches = np.isclose(times, float(t), rtol=1e-12, atol=0)
        return int(np.flatnonzero(matches)[0])
    except (TypeError, ValueError, IndexError, OverflowError):
        raise ValueError(
            f"t must be a time in sol, from {times[0]} to {times[-1]}; got {brief(t)}"
        ) from None
