"""How a fit's energy fell."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from ..checks import brief
from .colors import style_of
from .common import axes, label_axes, note, plain
from .legends import legend


def training(result: object, *, label: str = "", ax: Axes | None = None) -> Axes:
    """The energy over a fit, with the validation energy dashed.

    `result` is what `train` returned, or its `history`. To compare fits, draw them on the same
    `ax`, each with a `label`.
    """
    history = getattr(result, "history", result)
    if not isinstance(history, xr.Dataset) or "energy" not in history:
        raise TypeError(f"result must be what train returned; got {brief(result)}")
    ax, (counter,) = axes(ax), history["energy"].dims
    shade = style_of(sum(line.get_linestyle() == "-" for line in ax.lines)).color
    for name, kind, dashes in (
        ("energy", "training", "-"),
        ("validation_energy", "validation", "--"),
    ):
        if name in history:
            text = f"{plain(label)}, {kind}" if label else kind
            (line,) = ax.plot(history[counter], history[name], dashes, color=shade)
            legend(ax, {line: text})
            if not np.isfinite(history[name].values).all():
                note(ax, f"{text}: diverged where the line breaks")
    xlabel = counter if ax.get_xlabel() in ("", counter) else "epoch or iteration"
    ax.set_yscale("log" if history["energy"].max() > 0 else "linear")
    label_axes(ax, str(xlabel), "energy $E$")
    return ax
