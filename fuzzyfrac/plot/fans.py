"""Forecasts as fan charts."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from ..forecasting.prediction import recent_history
from ..simulation.results import check_result
from .bands import draw_envelopes
from .colors import AREAS
from .common import States, axes, by_states
from .legends import next_style

WIDEST = 0.05
COVERAGE = AREAS._replace(label="level $r$ (coverage $1 - r$)")


def forecast(sol: xr.Dataset, state: States = None, *, ax: Axes | None = None) -> Axes:
    """A forecast's fan of cuts, after the recent history. The arguments are those of `envelopes`.

    The fan ends at the 95% band: wider cuts follow single extreme errors, and would dwarf the rest.
    """
    check_result("sol", sol, ("lower", "upper", "center"))
    names, past = list(by_states(sol, state, ("t", "r"))), recent_history(sol)
    ax, is_elapsed = axes(ax), sol["t"].dtype.kind == "m"
    if is_elapsed:  # Matplotlib has no axis for durations.
        second = np.timedelta64(1, "s")
        sol, past.index = sol.assign_coords(t=sol["t"].values / second), past.index / second
    for number, name in enumerate(names):
        color = next_style(ax, number).color if len(names) > 1 else "0.35"
        label = "history" if len(names) == 1 and not ax.lines else None
        ax.plot(past.index.values, past[name].to_numpy(), color=color, linewidth=1, label=label)
    fan = sol.sel(r=slice(min(WIDEST, sol["r"].values[-1]), None))
    draw_envelopes(fan, state, "bands", COVERAGE, True, ax, "forecast")
    if is_elapsed:
        ax.set_xlabel("elapsed time (s)")
    return ax
