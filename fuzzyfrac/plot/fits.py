"""Measurements with their fitted curves, and what the fit leaves of them."""

from collections.abc import Hashable, Iterator, Sequence

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke

from ..checks import Floats, Integers, instance_of, one_of
from ..estimation.fitting.experiment import Experiment
from ..estimation.fitting.positions import by_position
from ..estimation.fitting.result import Fit, M
from ..models.model import Model, definition_of
from .colors import COLORS, Style, with_lightness
from .common import States, axes, by_states, label_axes, note, numbers_of, plain, symbol
from .legends import Selection, add_series, name_series, next_style

POINTS = 400
BAND = 0.3  # Its opacity.
DENSE = 100  # More dots than this would merge with a curve of their own colour.


def fit(fit: Fit[M], state: States = None, *, ax: Axes | None = None) -> Axes:
    """Each experiment's measurements, with the fitted curve and its 95% confidence band.

    Args:
        fit: The result of `ff.fit`.
        state: A state's or an output's name or number, or a list. By default, what was measured.
        ax: The Axes to draw on; by default, those of a new figure.
    """
    instance_of("fit", fit, Fit, "the result of ff.fit")
    curves = []
    for label, run in zip(fit.labels, fit.experiments, strict=True):
        times = _dense(run.times[~np.isnan(run.values).all(axis=1)], fit.model)
        sol = fit.predict(label, times=times, levels=[0.05])
        for place, rows, own in _positions(run, sol):
            parts = by_states(own, list(run.columns) if state is None else state, ("t", "r"))
            curves += [(label, name, place, run, part, rows) for name, part in parts.items()]
    ax = axes(ax)
    styles = _styles(ax, [x[:3] for x in curves])
    for (style, selection), (_, name, _, run, part, rows) in zip(styles, curves, strict=True):
        t, lower, upper = part["t"].values, part["lower"].values[:, 0], part["upper"].values[:, 0]
        (line,) = ax.plot(t, part["center"].values, style.dashes, color=style.color, linewidth=1.3)
        ax.fill_between(t, lower, upper, color=style.color, alpha=BAND, linewidth=0)
        if selection:
            add_series(line, selection, symbol(name, "t"))
        if np.isinf(upper).any():
            note(ax, "an unbounded band is not drawn")
        if name in run.columns:
            measured = run.values[rows, run.columns.index(name)]
            _dots(ax, run.times[rows], measured, style)
            if np.isfinite(measured).sum() > DENSE:
                outline = withStroke(linewidth=2.6, foreground="white")
                line.set(color=with_lightness(style.color, 25), path_effects=[outline])
    positions = (by_position(np.arange(len(x.times)), x.positions) for x in fit.experiments)
    if max(map(len, positions)) > len(COLORS):
        note(ax, f"{len(COLORS)} of the measured positions are drawn")
    label_axes(ax, _time_label(fit), name_series(ax, "fit"))
    if box := ax.get_legend():
        has_dots = any(name in run.columns for _, name, _, run, *_ in curves)
        box.set_title("dots: measured\n" * has_dots + "shade: 95% band")
        box.get_title().set_fontsize("small")
    return ax


def _positions(run: Experiment, sol: xr.Dataset) -> Iterator[tuple[str, Integers, xr.Dataset]]:
    """A label, the rows and the curves of each position at which a field was measured."""
    places = by_position(np.arange(len(run.times)), run.positions)
    for i in np.unique(np.linspace(0, len(places) - 1, len(COLORS)).round().astype(int)):
        at = {x: own[places[i][0]] for x, own in run.positions.items() if x in sol.dims}
        label = ", ".join(f"{symbol(x)} = {value:.4g}" for x, value in at.items())
        beyond = {"fill_value": None if len(at) > 1 else "extrapolate"}
        yield label, places[i], sol.interp(at, kwargs=beyond) if at else sol


def residuals(fit: Fit[M], state: States = None, *, ax: Axes | None = None) -> Axes:
    """Measured minus fitted, over time. Those of a good fit scatter evenly around 0.

    If the noise's size differs between the values shown, they are in its standard deviations.

    Args:
        fit: The result of `ff.fit`.
        state: A measured state's or output's name or number, or a list. By default, all of them.
        ax: The Axes to draw on; by default, those of a new figure.
    """
    instance_of("fit", fit, Fit, "the result of ff.fit")
    names = measured = list(fit.residuals.columns)
    if state is not None:
        results = list(fit.model.states + fit.model.outputs)
        names = [one_of("state", results[i], measured) for i in numbers_of(state, results)]
    noises = (pair for run in fit.experiments for pair in zip(run.columns, run.noise, strict=True))
    is_normal = {kind for name, kind in noises if name in names} == {"normal"}
    is_even = len(names) == 1 and is_normal and all(x.sigma is None for x in fit.experiments)
    table, series, first = fit.residuals if is_even else fit.scaled_residuals, [], 0
    for label, run in zip(fit.labels, fit.experiments, strict=True):
        own, first = table.iloc[first : first + len(run.times)], first + len(run.times)
        series += [(label, x, run.times, own[x].to_numpy()) for x in names if x in run.columns]
    ax = axes(ax)
    styles = _styles(ax, [(label, name, "") for label, name, *_ in series])
    for (style, selection), (_, name, t, values) in zip(styles, series, strict=True):
        dots = _dots(ax, t, values, style)
        if selection:
            add_series(dots, selection, symbol(name))
    ax.axhline(0, color="0.2", linewidth=0.8)
    name_series(ax)
    ylabel = f"residual of {symbol(names[0])}" if len(names) == 1 else "residual"
    label_axes(ax, _time_label(fit), ylabel + ", in standard deviations" * (not is_even))
    return ax


def _dots(ax: Axes, t: Floats, values: Floats, style: Style) -> Line2D:
    count = int(np.isfinite(values).sum())
    size = float(np.clip(4 * (DENSE / max(count, 1)) ** 0.2, 1.5, 4.5))
    (dots,) = ax.plot(t, values, style.marker, color=style.color, ms=size, mew=0, zorder=1)
    dots.set_rasterized(count > 10_000)
    return dots


def _styles(
    ax: Axes, series: Sequence[tuple[Hashable, str, str]]
) -> Iterator[tuple[Style, Selection]]:
    """A style for each experiment's label, column and position, and their words if it is new.

    If colours would repeat, they tell only the column.
    """
    styles: dict[object, Style] = {}
    for label, name, place in series:
        title = plain(label) if isinstance(label, str) else f"experiment {plain(label)}"
        words: Selection = {"state": symbol(name)}
        if len(series) <= len(COLORS):
            words |= {"experiment": title, "position": place}
        is_new = (own := tuple(words.values())) not in styles
        yield styles.setdefault(own, next_style(ax)), words if is_new else {}


def _time_label(fit: Fit[M]) -> str:
    units = {run.timescale.describe(run.index) for run in fit.experiments}
    if len(units) > 1:
        units = {x.partition(" since")[0] for x in units}
    return f"$t$ ({unit})" if len(units) == 1 and (unit := units.pop()) else "$t$"


def _dense(measured: Floats, model: Model) -> Floats:
    """Evenly spread times, and more where the measurements are close."""
    shares = np.linspace(0, 1, POINTS)
    times = np.concatenate(
        [measured.min() + shares * np.ptp(measured), np.quantile(measured, shares)]
    )
    return definition_of(model).engine.nearest(times)
