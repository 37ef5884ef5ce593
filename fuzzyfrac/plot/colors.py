"""A colour for each series, its shades for the levels, and the colour bar that explains those."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import Collection, PathCollection
from matplotlib.colors import ListedColormap, Normalize, to_rgb
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.path import Path
from matplotlib.typing import ColorType
from numpy.typing import ArrayLike

from ..checks import Floats

LEVEL = "membership level $r$"
# Colour-blind readers can tell these apart, and each has a contrast of 3:1 or more with white.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#882255", "#000000", "#7A68EE", "#6B5500")
DASHES = ("-", "--", "-.", ":")
MARKERS = "os^Dv"


class Style(NamedTuple):
    """Dashes and markers tell series apart in grey print, and where the colours repeat."""

    color: str
    dashes: str
    marker: str


def style_of(number: int) -> Style:
    return Style(*(options[number % len(options)] for options in (COLORS, DASHES, MARKERS)))


def with_lightness(color: str, lightness: ArrayLike) -> Floats:
    """The colour, mixed with white or black until its CIE lightness, from 0 to 100, is this."""
    corners = np.array([to_rgb(x) for x in ("black", color, "white")])
    mixes = np.concatenate(np.linspace(corners[:-1], corners[1:], 64, axis=1))
    own = 116 * np.cbrt(mixes**2.2 @ [0.2126, 0.7152, 0.0722]) - 16
    return np.stack([np.interp(np.asarray(lightness), own, part) for part in mixes.T], axis=-1)


def center_color(color: str, is_fuzzy: bool) -> ColorType:
    """Among cuts, the line must be darker than the darkest of them."""
    return tuple(with_lightness(color, 18)) if is_fuzzy else color


class Scale(NamedTuple):
    """How r is shown: by a lightness that is the same in every colour, so one bar serves all."""

    lightest: float
    darkest: float
    label: str = LEVEL

    def shades(self, color: str, r: Floats | float) -> Floats:
        return with_lightness(color, self.lightest + r * (self.darkest - self.lightest))


# An area has an outline, and a dark line along its middle. A line or a dot must show by itself.
AREAS, STROKES = Scale(86, 46), Scale(60, 25)


def filled(polygons: Iterable[Floats], shades: Floats) -> Collection:
    """Not a PolyCollection: to place a legend, Matplotlib would test every corner of those."""
    return PathCollection([Path(x) for x in polygons], facecolors=shades, linewidths=0)


class _Key(ScalarMappable):
    """What a colour bar shows. It is grey if it explains several colours."""

    def __init__(self, scale: Scale) -> None:
        super().__init__(Normalize(0, 1))
        self.scale, self.colors = scale, set[str]()

    def include(self, colors: set[str]) -> None:
        self.colors |= colors
        color = min(self.colors) if len(self.colors) == 1 else "black"
        self.set_cmap(ListedColormap(self.scale.shades(color, np.linspace(0, 1, 256))))


def explain_levels(ax: Axes, drawn: Collection, scale: Scale, colors: set[str]) -> None:
    """Give these cuts a colour bar, which they share with the other panels of their grid."""
    figure, grid = ax.figure, _outermost(ax)
    key, cuts = _Key(scale), {}
    for panel in [x for x in figure.axes if _outermost(x) is grid] if grid else [ax]:
        for collection in panel.collections:
            own = collection.colorbar and collection.colorbar.mappable
            if isinstance(own, _Key) and own.scale == scale and own.colorbar:
                key, cuts[collection] = own, panel
    key.include(colors)
    if ax not in cuts.values():
        panels = [ax]
        if key.colorbar and isinstance(figure.figure.get_layout_engine(), ConstrainedLayoutEngine):
            key.colorbar.remove()
            panels += dict.fromkeys(cuts.values())
        elif key.colorbar:
            # Other layouts cannot fit a bar to several panels. Each gives up the same room, so
            # that they stay aligned, and only the last bar shows.
            key.colorbar.ax.set_visible(False)
        pad = 0.12 if ax.name == "3d" else 0.03 / len(panels)
        figure.colorbar(key, ax=panels if len(panels) > 1 else ax, label=scale.label, pad=pad)
    for collection in (*cuts, drawn):
        collection.colorbar = key.colorbar


def _outermost(ax: Axes) -> object:
    """The grid that holds a panel. A colour bar may have moved it into a small grid of its own."""
    place = ax.get_subplotspec()
    return place and place.get_topmost_subplotspec().get_gridspec()
