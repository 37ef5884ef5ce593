"""The series on an Axes, however many calls drew them, and the legend that names them."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke

from .colors import AREAS, Style, style_of
from .common import joined, plain, symbol

Selection = dict[Hashable, str]  # A series' state, time, swept values and so on, in words.
CENTRE = "centre"
MOST_ROWS = 7  # A longer legend would cover the data.
SOLID = {"dash_offset": 0, "dash_list": None}


@dataclass
class _Plotted:
    selection: Selection
    quantity: str  # Its label on an axis.
    cuts: str  # The colour of the cuts around its line, if it has any.
    label: str  # The last that we gave it. Any other is the user's, and stays.


_SERIES: WeakKeyDictionary[Artist, _Plotted] = WeakKeyDictionary()


def next_style(ax: Axes, ahead: int = 0) -> Style:
    return style_of(sum(line in _SERIES for line in ax.lines) + ahead)


def add_series(line: Line2D, selection: Selection, quantity: str, cuts: str = "") -> None:
    _SERIES[line] = _Plotted(selection, quantity, cuts, str(line.get_label()))


def selection_of(part: xr.Dataset) -> Selection:
    return {name: _in_words(x) for name, x in part.coords.items() if not x.ndim}


def _in_words(x: xr.DataArray) -> str:
    if x.dtype.kind in "iuf":
        return f"{symbol(str(x.name))} = {x.item():.6g}"
    text = np.datetime_as_string(x.values, "auto") if x.dtype.kind == "M" else x.values
    return symbol(str(text)) if x.name == "state" else plain(text)


def name_series(ax: Axes, alone: str = "", keys: Sequence[Artist] = ()) -> str:
    """List the series by what differs between them, and return a label for their values.

    A single series is listed as `alone`, unless that is empty or another panel has it already.
    """
    series = {line: _SERIES[line] for line in ax.lines if line in _SERIES}
    selections = [x.selection for x in series.values()]
    texts = [
        ", ".join(x for name, x in own.items() if x and any(y.get(name) != x for y in selections))
        for own in selections
    ]
    names: dict[Artist, str] = {}
    for i, ((line, own), text) in enumerate(zip(series.items(), texts, strict=True)):
        if len(series) == 1:
            text = "" if alone in _listed_elsewhere(ax) else alone
        elif not text or texts.count(text) > 1:
            text = f"{text or own.quantity or 'path'} ({texts[: i + 1].count(text)})"
        if text and line.get_label() == own.label:
            names[line] = own.label = text
    keys = [x for x in keys if x.get_label() not in _listed_elsewhere(ax)]
    if names or keys:
        legend(ax, names, keys)
    return joined(x.quantity for x in series.values())


def _listed(ax: Axes) -> set[str]:
    box = ax.get_legend()
    return {text.get_text() for text in box.get_texts()} if box else set()


def _listed_elsewhere(ax: Axes) -> set[str]:
    return {text for other in ax.figure.axes if other is not ax for text in _listed(other)}


def key(label: str, color: str, face: str = "") -> Line2D:
    """A dot that is only in the legend."""
    return Line2D([], [], label=label, marker="o", ls="", color=color, mfc=face or color, ms=4.5)


def legend(ax: Axes, names: Mapping[Artist, str], keys: Sequence[Artist] = ()) -> None:
    """Label these artists, and list them with the keys and whatever else on the Axes has a label.

    Matplotlib would leave out a label that starts with an underscore, as a user's name may.
    """
    for artist, name in names.items():
        artist.set_label(name)
    listed = {*names.values(), *_listed(ax)}
    ours = [x for x in (*ax.patches, *ax.lines) if x.get_label() in listed]
    handles = list(dict.fromkeys([*ours, *ax.get_legend_handles_labels()[0], *keys]))
    blanks = ["?"] * len(handles)
    make = partial(ax.legend, handles, blanks, fontsize="small", edgecolor="0.85", handlelength=2.6)
    if len(handles) > MOST_ROWS and ax.figure.figure.get_layout_engine():  # It can make room below.
        inches = max(1, int(ax.bbox.width / ax.figure.dpi))
        box = make(ncols=inches, loc="upper center", bbox_to_anchor=(0.5, 0), borderaxespad=4.5)
    else:
        box = make(ncols=1 + (len(handles) - 1) // MOST_ROWS)
    for handle, text, shown in zip(handles, box.get_texts(), box.legend_handles, strict=True):
        text.set_text(handle.get_label())
        if handle in _SERIES and isinstance(shown, Line2D):
            # Dense dots are too small to show their colour.
            shown.set_markersize(9 if shown.get_marker() == "." else 4.5)
            if (color := _SERIES[handle].cuts) and handle.get_label() != CENTRE:
                shade = AREAS.shades(color, 0.4)
                band = withStroke(linewidth=7, foreground=shade, dashes=SOLID, capstyle="butt")
                shown.set_path_effects([band])
