"""What the plots share: axes, labels, and the choice of states."""

import re
from collections.abc import Hashable, Iterable, Sequence

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from mpl_toolkits.mplot3d import Axes3D

from ..checks import Flags, Integers, instance_of, one_of, whole_number

States = str | int | Sequence[str | int] | None
MAX_STATES = 20
NEVER = r'reaches $\infty$ ("never")'
LARGEST = 1e290  # Matplotlib's own arithmetic overflows not far past this.


def axes(ax: Axes | None, is_3d: bool = False) -> Axes:
    instance_of("ax", ax, Axes | None, "one Matplotlib Axes")
    if ax is None:
        import matplotlib.pyplot as plt  # Only now: it picks a backend.

        figure = plt.figure(figsize=(6.4, 5.0 if is_3d else 4.0), layout="constrained")
        ax = figure.add_subplot(projection="3d" if is_3d else None)
    if isinstance(ax, Axes3D):  # The default ticks run into each other.
        for axis in (ax.xaxis, ax.yaxis, ax.zaxis):
            axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    return ax


def plain(text: object) -> str:
    """A user's text, safe from being read as mathematics."""
    return str(text).replace("$", r"\$")


def symbol(state: str, argument: str = "") -> str:
    """x1 as a mathematical symbol; any other name as it is."""
    if match := re.fullmatch(r"([A-Za-z])([0-9]*)", state):
        subscript = f"_{{{match[2]}}}" if match[2] else ""
        return f"${match[1]}{subscript}{f'({argument})' if argument else ''}$"
    return plain(state)


def joined(symbols: Iterable[str]) -> str:
    """A label for an axis that these quantities share. Words, and long lists, go in the legend."""
    own = list(dict.fromkeys(symbols))
    is_short = len(own) < 4 and all(x.startswith("$") for x in own)
    return ", ".join(own) if is_short or len(own) == 1 else "value"


def label_axes(ax: Axes, x: str, y: str) -> None:
    """Panels that share an axis say the same thing only once, where its numbers are."""
    ax.set(xlabel=x, ylabel=y)
    for shared in (
        [panel.xaxis for panel in ax.get_shared_x_axes().get_siblings(ax)],
        [panel.yaxis for panel in ax.get_shared_y_axes().get_siblings(ax)],
    ):
        inner = [axis for axis in shared if not axis.majorTicks[0].label1.get_visible()]
        said = {axis.get_label_text() for axis in shared if axis not in inner}
        for axis in inner:
            if axis.get_label_text() in said:
                axis.set_label_text("")


def evenly(count: int, most: int) -> Integers:
    """At most so many of `count` positions, spread from the first to the last."""
    return np.unique(np.linspace(0, count - 1, most).astype(int))


def field_axes(sol: xr.Dataset) -> list[Hashable]:
    """The dimensions that are a field's axes, and still have more than one point."""
    return [dim for dim in sol["lower"].dims if "axis" in sol[dim].attrs and sol.sizes[dim] > 1]


def by_states(
    sol: xr.Dataset,
    state: object,
    dims: tuple[Hashable, ...],
    variable: str = "lower",
    name: str = "state",
) -> dict[str, xr.Dataset]:
    """The part of a result for each chosen state, with exactly these dimensions."""
    if "state" not in sol.dims:
        sol = sol.expand_dims("state") if "state" in sol.coords else sol.expand_dims(state=["x"])
    extra = [dim for dim in sol[variable].dims if dim not in (*dims, "state")]
    if any(sol.sizes[dim] > 1 for dim in extra):
        raise ValueError(
            f"sol also has the dimensions {extra}. Pick one run: sol.isel({extra[0]}=0)"
        )
    missing = [dim for dim in dims if not sol.sizes.get(dim)]
    if missing:
        raise ValueError(f"sol has nothing along {missing[0]}, which this plot needs")
    names = [str(x) for x in sol["state"].values]
    numbers, sol = numbers_of(names if state is None else state, names, name), sol.squeeze(extra)
    return {names[i]: sol.isel(state=i).transpose(*dims, ...) for i in numbers}


def numbers_of(state: object, names: list[str], name: str = "state") -> list[int]:
    """From a name or a number, or a list of them."""
    wanted = state if isinstance(state, list | tuple) else [state]
    if not 0 < len(wanted) <= MAX_STATES:
        raise ValueError(f"state must pick 1 to {MAX_STATES} states; got {len(wanted)}")
    return [
        whole_number(name, x, -len(names), len(names) - 1)
        if isinstance(x, int | np.integer)
        else names.index(one_of(name, x, names))
        for x in wanted
    ]


def is_never(part: xr.Dataset) -> Flags:
    """Which of a quantity's cuts hold inf as a value. One that has diverged has no lower end."""
    is_open = (part["upper"].values == np.inf) & (part["lower"].values > -np.inf)
    return np.asarray(is_open & ("upper_at" in part))


def note(ax: Axes, text: str) -> None:
    """Say above the Axes what the picture cannot show, beside what is said there already."""
    earlier = ax.get_title(loc="right").splitlines()
    ax.set_title("\n".join(dict.fromkeys([*earlier, text])), loc="right", fontsize="small")
