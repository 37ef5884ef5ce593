"""A field's lower and upper surfaces."""

from collections.abc import Hashable
from typing import cast

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.patches import Patch
from mpl_toolkits.mplot3d import Axes3D

from ..checks import Floats, brief, instance_of, real_number, unit_interval
from ..simulation.results import check_result
from .colors import COLORS
from .common import LARGEST, axes, by_states, field_axes, note, symbol

MOST_FACETS = 40  # Along each side.


def surface(
    sol: xr.Dataset, state: str | int | None = None, *, r: float = 0, ax: Axes | None = None
) -> Axes:
    """Both ends of a field's cut as surfaces: over x and t, or at one time over x and y.

    Args:
        sol: A `FieldSystem`'s result, for one run. With two axes, select a time or a position.
        state: The name or number of a state or an output. By default, the first.
        r: The level. Between those of `sol`, the ends are taken as linear.
        ax: 3-D Axes to draw on; by default, those of a new figure.
    """
    check_result("sol", sol)
    level = float(unit_interval("r", real_number("r", r)))
    instance_of("ax", ax, Axes3D | None, 'one Axes with projection="3d"')
    instance_of("state", state, str | int | np.integer | None, "one name or number")
    dims = _two_dimensions(sol)
    ((name, part),) = by_states(sol.sortby(list(dims)), state or 0, (*dims, "r")).items()
    lower, upper = _cut(part, level)
    ax = axes(ax, is_3d=True)
    view, mesh = cast(Axes3D, ax), np.meshgrid(*(part[x].values for x in dims), indexing="ij")
    # Matplotlib sorts whole surfaces by their mean depth. From above, the upper one is in front.
    view.computed_zorder = False
    is_crisp = np.array_equal(lower, upper, equal_nan=True)
    ends = {"center": lower} if is_crisp else {"lower": lower, "upper": upper}
    handles = []
    for number, (label, end) in enumerate(ends.items()):
        color = to_rgba(COLORS[number], 0.18 if number else 0.9)
        edge = to_rgba(COLORS[number], 0.8) if number else (1, 1, 1, 0.5)
        view.plot_surface(
            *mesh,
            np.where(abs(end) < LARGEST, end, np.nan),
            color=color,
            edgecolor=edge,
            linewidth=0.4,
            shade=False,
            rcount=MOST_FACETS,
            ccount=MOST_FACETS,
        )
        handles.append(Patch(facecolor=color, edgecolor=edge, label=f"{label}, $r$ = {level:g}"))
    if not is_crisp:
        ax.legend(handles=handles[::-1], loc="upper left")
    if not np.isfinite([lower, upper]).all():
        note(ax, "left out where it diverged or is unbounded")
    x, y = (symbol(str(dim)) for dim in dims)
    ax.set(xlabel=x, ylabel=y, zlabel=symbol(name))
    view.view_init(elev=24, azim=-55)
    view.yaxis.set_inverted(dims[1] == "t")  # The start is at the back, where it hides nothing.
    view.set_box_aspect(None, zoom=0.9)
    return ax


def _two_dimensions(sol: xr.Dataset) -> tuple[Hashable, ...]:
    space = field_axes(sol)
    dims = (*space, *["t"] * (sol.sizes.get("t", 0) > 1))
    if not space or len(dims) < 2:
        raise ValueError(
            "sol must be a FieldSystem's result over two of its axes and t; got the sizes "
            f"{brief(dict(sol.sizes))}. For one of them, use ff.plot.envelopes."
        )
    if len(dims) > 2:
        raise ValueError(
            f"sol runs over {list(dims)}, and a surface has room for two. Pick a time or a "
            "position, as in sol.isel(t=-1)."
        )
    return dims


def _cut(part: xr.Dataset, level: float) -> tuple[Floats, ...]:
    levels, lower, upper = (part[name].values for name in ("r", "lower", "upper"))
    if levels.tolist() == [1] and np.array_equal(lower, upper, equal_nan=True):  # It is crisp.
        level = 1
    if not levels[0] <= level <= levels[-1]:
        raise ValueError(
            f"r must lie within sol's levels, from {levels[0]:g} to {levels[-1]:g}; got {level:g}"
        )
    place = float(np.interp(level, levels, np.arange(len(levels))))
    below, share = int(place), place % 1
    if not share:
        return lower[..., below], upper[..., below]
    return tuple((1 - share) * x[..., below] + share * x[..., below + 1] for x in (lower, upper))
