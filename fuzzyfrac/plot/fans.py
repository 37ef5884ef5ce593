"""Forecasts as fan charts."""

from typing import Any

import xarray as xr
from matplotlib.axes import Axes

from ..forecasting.prediction import recent_history
from ..simulation.layout import check_result
from .bands import envelopes
from .common import axes, by_states

WIDEST = 0.05


def forecast(sol: xr.Dataset, state: Any = None, *, ax: Axes | None = None) -> Axes:
    """A forecast's fan of cuts, after the recent history. The arguments are those of `envelopes`.

    The fan ends at the 95% band: wider cuts follow single extreme errors, and would dwarf the rest.
    """
    check_result("sol", sol, ("lower", "upper", "center"))
    names, past = list(by_states(sol, state, ("t", "r"))), recent_history(sol)
    ax = axes(ax)
    for name in names:
        ax.plot(past.index.values, past[name].to_numpy(), color="0.35", linewidth=1)
    envelopes(sol.sel(r=slice(min(WIDEST, sol["r"].values[-1]), None)), state, ax=ax)
    if bar := ax.collections[-1].colorbar:
        bar.set_label("level $r$ (coverage $1 - r$)")
    return ax
