"""Paths in the plane of two or three states, and the region of stability."""

import itertools

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgba
from mpl_toolkits.mplot3d import Axes3D
from mpl_toolkits.mplot3d.art3d import Poly3DCollection

from ..checks import Floats, instance_of
from ..dynamics.cloud import cloud_at
from ..dynamics.counting import Complex, LinearEquations
from ..dynamics.stability import linearised_at
from ..models.model import Model
from ..simulation.results import check_result
from .colors import AREAS, COLORS, DASHES, STROKES, center_color, explain_levels, filled
from .common import LARGEST, axes, by_states, evenly, label_axes, note, symbol
from .legends import CENTRE, add_series, key, legend, name_series, next_style, selection_of

MOST_BOXES, MOST_LEVELS, MOST_SOLIDS = 1000, 21, 40


def phase(
    sol: xr.Dataset,
    x: str | int,
    y: str | int,
    z: str | int | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """One state against another, or against two. A fuzzy result's cuts are boxes along the path.

    Args:
        sol: A result, for one run or for many starts.
        x, y, z: The states or outputs on the axes, by name or number.
        ax: The Axes to draw on, with projection="3d" if there is a `z`.
    """
    check_result("sol", sol, ("lower", "upper", "center"))
    chosen = {"x": x, "y": y} if z is None else {"x": x, "y": y, "z": z}
    for name, state in chosen.items():
        instance_of(name, state, str | int | np.integer, "a state's name or number")
    if "sample" not in sol.dims:
        sol = sol.drop_vars("sample", errors="ignore").expand_dims("sample")
    parts = [
        by_states(sol, state, ("sample", "t", "r"), name=name).popitem()
        for name, state in chosen.items()
    ]
    ax = axes(ax, is_3d=z is not None)
    if isinstance(ax, Axes3D) != (z is not None):
        raise ValueError('ax must have projection="3d" if z is given, and not otherwise')
    paths = np.stack([part["center"].values for _, part in parts], -1).clip(-LARGEST, LARGEST)
    is_fuzzy = any((part["upper"] > part["lower"]).any() for _, part in parts)
    colors = []
    for number, path in enumerate(paths):
        # Starts share a colour if there are too many to give each its own.
        is_named = number == 0 or len(paths) <= len(COLORS)
        if is_named:
            color, dashes, _ = next_style(ax)
        shade = center_color(color, is_fuzzy)
        # A map that jumps about is drawn as dots, since lines would hide its attractor.
        marks = "." if _jumps(path) else dashes
        (line,) = ax.plot(*path.T, marks, color=shade, lw=0.9, ms=1.5, mew=0, zorder=3)
        ax.plot(*path[:1].T, "o", color=shade, markerfacecolor="white", markersize=4, zorder=4)
        if is_named:
            run = parts[0][1].drop_vars("state").assign_coords(sample=sol["sample"])
            add_series(line, selection_of(run.isel(sample=number)), "", color * is_fuzzy)
        colors.append(color)
    if np.isnan(paths).any():
        note(ax, "diverged")
    if is_fuzzy:
        _draw_cuts(ax, [part for _, part in parts], sol["r"].values, colors)
    name_series(ax, CENTRE * is_fuzzy, [key("start", "0.2", face="white")])
    labels = [symbol(name) for name, _ in parts]
    label_axes(ax, *labels[:2])
    if z is not None:
        ax.set(zlabel=labels[2])
    return ax


def _jumps(path: Floats) -> bool:
    path = path[np.isfinite(path).all(axis=1)]
    moves = abs(np.diff(path, axis=0))
    return len(path) > 100 and bool((np.median(moves, axis=0) > 0.1 * np.ptp(path, axis=0)).any())


def _draw_cuts(ax: Axes, parts: list[xr.Dataset], r: Floats, colors: list[str]) -> None:
    is_solid, count = len(parts) == 3, parts[0].sizes["t"]
    steps = evenly(count, MOST_SOLIDS if is_solid else MOST_BOXES)
    levels = evenly(len(r), 3 if is_solid else MOST_LEVELS)
    # Shaped (axis, end, level, box). Wide cuts come first, so that narrow ones lie on top.
    picked = [x[["lower", "upper"]].isel(t=steps, r=levels) for x in parts]
    ends = np.array([[x[end].values.T.reshape(len(levels), -1) for end in x] for x in picked])
    is_bounded = (abs(ends) < LARGEST).all(axis=(0, 1))
    if any(np.isinf(x["upper"]).any() for x in parts):
        note(ax, "unbounded cuts are left out")
    ends, (level, box) = ends[..., is_bounded], np.nonzero(is_bounded)
    start = box % len(colors)
    shades = np.array([AREAS.shades(color, r[levels]) for color in colors])[start, level]
    square: list[tuple[int, ...]] = [(0, 0), (0, 1), (1, 1), (1, 0)]
    faces = [square]
    if is_solid:
        sides = itertools.product(range(3), (0, 1))
        faces = [
            [(*corner[:axis], end, *corner[axis:]) for corner in square] for axis, end in sides
        ]
    polygons = np.moveaxis(ends[np.arange(len(parts)), faces], -1, 0).reshape(-1, 4, len(parts))
    shades = shades.repeat(len(faces), axis=0)
    if isinstance(ax, Axes3D):
        edges = np.array([to_rgba(color, 0.4) for color in colors])[start.repeat(len(faces))]
        edges[level.repeat(len(faces)) > 0] = 0
        shades = np.c_[shades, np.full(len(shades), 0.15)]
        boxes = Poly3DCollection(polygons, facecolors=shades, edgecolors=edges, linewidths=0.4)
        ax.add_collection3d(boxes)
        ax.auto_scale_xyz(*ends.reshape(3, -1), had_data=True)
    else:
        boxes = filled(polygons, shades)
        ax.add_collection(boxes)
        # The edges lie beneath the boxes, so that only the outline of their union shows.
        widest, edges = list(polygons[level == 0]), np.array(colors)[start[level == 0]]
        ax.add_collection(PolyCollection(widest, color=edges, linewidths=1.2, zorder=0.9))
        ax.autoscale_view()
    if len(levels) > 1:
        explain_levels(ax, boxes, AREAS, set(colors))


def stability_region(model: Model, at: object, *, ax: Axes | None = None) -> Axes:
    """The Jacobian's eigenvalues at an equilibrium, over the region in which they must all lie.

    Such a region exists only for a model with one order and no delay. A fuzzy model adds its risk,
    and eigenvalues from its cuts, shaded by level. The arguments are those of `ff.stability`.
    """
    system = linearised_at(model, at)
    (orders,), (lags,) = system.orders, system.lags
    if np.ptp(orders) or len(lags) > len(orders):
        raise ValueError(
            "model has unequal orders or a delay, so its eigenvalues do not decide its stability. "
            "Use ff.stability, and its `over` for a map."
        )
    cloud = cloud_at(model, at)
    if cloud and np.ptp(cloud.equations.orders, axis=1).any():
        raise ValueError(
            "model's orders are unequal inside their cuts, so its eigenvalues do not decide its "
            "stability. Give it one fuzzy order, or use ff.stability."
        )
    ax, eigenvalues = axes(ax), np.linalg.eigvals(system.jacobian[0])
    others = np.linalg.eigvals(cloud.equations.jacobian) if cloud else eigenvalues[None]
    edge, region, reach = _region(system, orders[0], abs(others).max() or 1.0)
    label = f"stable at order {orders[0]:.3g}"
    ax.fill(region.real, region.imag, color=COLORS[0], alpha=0.2, linewidth=0, label=label)
    ax.plot(edge.real, edge.imag, color=COLORS[0], linewidth=1)
    if cloud:
        shades = STROKES.shades(COLORS[1], cloud.levels.repeat(others.shape[1]))
        dots = ax.scatter(
            others.real, others.imag, 8, shades, label="eigenvalues of the cuts", zorder=2
        )
        explain_levels(ax, dots, STROKES, {COLORS[1]})
        extremes = {cloud.equations.orders.min(), cloud.equations.orders.max()} - {orders[0]}
        for order, dashes in zip(sorted(extremes), DASHES[1:], strict=False):
            edge, _, reach = _region(system, order, reach)
            label = f"edge at order {order:.3g}"
            ax.plot(edge.real, edge.imag, dashes, color=COLORS[0], linewidth=1, label=label)
        note(ax, f"risk {cloud.risk:.2f}" + cloud.can_vanish * ": the equilibrium can vanish")
    ax.plot(eigenvalues.real, eigenvalues.imag, "kX", ms=7, mec="w", mew=0.5, label="eigenvalues")
    for line in (ax.axhline, ax.axvline):
        line(0, color="0.7", linewidth=0.6, zorder=0)
    view = (-1.2 * reach, 1.2 * reach)
    ax.set(xlim=view, ylim=view, aspect="equal")
    label_axes(ax, r"Re $\lambda$", r"Im $\lambda$")
    legend(ax, {})
    return ax


def _region(system: LinearEquations, order: float, reach: float) -> tuple[Complex, Complex, float]:
    """Its edge and its outline, and how far a view must reach to show those and `reach`."""
    # The eigenvalues whose mode lies on the imaginary axis are the region's edge.
    if system.dt is None:
        edge = np.array([1e3, 0, 1e3]) * reach * np.exp(0.5j * np.pi * order * np.array([-1, 0, 1]))
        arc = np.linspace(0.5 * np.pi * order, 2 * np.pi - 0.5 * np.pi * order, 99)
        return edge, np.r_[0, 1e3 * reach * np.exp(1j * arc)], reach
    p, lag = 1j * np.pi * np.linspace(-1, 1, 2001) ** 3, system.lags[0, 0]
    edge = (-np.expm1(-p) / system.dt) ** order * np.exp(p * lag)
    reach = max(reach, abs(edge).max())
    outside = 1e3 * reach * np.exp(1j * np.linspace(0, 2 * np.pi, 99))
    return edge, edge if lag else np.r_[edge, outside], reach  # An implicit step is stable there.
