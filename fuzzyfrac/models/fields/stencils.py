"""Derivatives along a grid's axes, by finite differences of the fourth order.

A stencil's weights are the derivatives of Lagrange's polynomials: Fornberg, "Generation of finite
difference formulas on arbitrarily spaced grids" (1988). The weighted Laplacian is the narrow
stencil of Mattsson, "Summation by parts operators for finite difference approximations of
second-derivatives with variable coefficients" (2012), away from the ends.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from typing import NamedTuple, TypeAlias, TypeVar, cast

import numpy as np

from ...checks import Floats, Integers, real_array, whole_number
from ...engine.lagrange import lagrange_basis
from ...program.delays import first_traced
from ...program.traced import Traced
from .axes import Axes, Axis

T = TypeVar("T")
Profile: TypeAlias = Traced | Floats  # Its last axes are the grid's.
INTERPOLATED_POINTS = 6
_AXES: ContextVar[Axes] = ContextVar("the grid that a function is called on", default=())


class Stencil(NamedTuple):
    """A sparse matrix. Both tables are shaped (row, entry), and spare entries weigh 0."""

    columns: Integers
    weights: Floats

    def rows(self, numbers: list[int]) -> "Stencil":
        return Stencil(self.columns[numbers], self.weights[numbers])

    def along(self, axis: int, values: Profile) -> Profile:
        if not isinstance(values, Traced):
            terms = values.swapaxes(axis, -1)[..., self.columns] * self.weights
            return np.asarray(terms.sum(axis=-1).swapaxes(axis, -1))
        graph, lines = values.graph, values.references.swapaxes(axis, -1)
        out = np.empty((*lines.shape[:-1], len(self.columns)), np.int64)
        for row, (columns, weights) in enumerate(zip(*self, strict=True)):
            is_used = weights != 0
            matrix = graph.constant(weights[None, is_used])
            operands = lines[..., columns[is_used]].reshape(-1, matrix.size).tolist()
            nodes = [graph.add_product(matrix, x)[0] for x in operands]
            out[..., row] = np.reshape(nodes, out.shape[:-1])
        return values.like(out.swapaxes(axis, -1))


def _weights(offsets: Integers, n: int) -> Floats:
    """Of the nth derivative at 0. The products are of small whole numbers, and so exact."""
    others = [np.delete(offsets, i) for i in range(len(offsets))]
    ratios = [np.poly(x)[-1 - n] / np.prod(own - x) for own, x in zip(offsets, others, strict=True)]
    return np.asarray(math.factorial(n) * np.array(ratios))


@lru_cache(maxsize=64)
def difference(axis: Axis, n: int) -> Stencil:
    """Central where it fits. Near an end, it leans inward and may take one more point."""
    half, size = (n + 3) // 2, axis.points
    width = 2 * half + 1 if axis.is_periodic else max(2 * half + 1, n + 4)
    offsets = np.arange(width) - half
    columns, weights = (np.arange(size)[:, None] + offsets) % size, np.zeros((size, width))
    weights[:, : 2 * half + 1] = _weights(offsets[: 2 * half + 1], n)
    for row in () if axis.is_periodic else range(half):
        near = np.arange(min(n + 4, size))
        columns[row], weights[row] = np.minimum(np.arange(width), size - 1), 0
        weights[row, near] = _weights(near - row, n)
        columns[-1 - row], weights[-1 - row] = size - 1 - columns[row], (-1) ** n * weights[row]
    return Stencil(columns, weights / axis.spacing**n)


def interpolation(axis: Axis, positions: Floats) -> Stencil:
    """From the axis's points to these positions, by the polynomial through the nearest six."""
    place, width = (positions - axis.low) / axis.spacing, min(INTERPOLATED_POINTS, axis.points)
    first = np.floor(place).astype(np.int64) - (width - 1) // 2
    if not axis.is_periodic:
        first = first.clip(0, axis.points - width)
    weights = lagrange_basis(np.arange(float(width)), place - first).T
    return Stencil((first[:, None] + np.arange(width)) % axis.points, weights)


@lru_cache(maxsize=64)
def _between(source: Axis, target: Axis) -> Stencil:
    return interpolation(source, target.positions)


def regridded(values: Profile, source: Axes, target: Axes | None = None) -> Profile:
    """On other points of the same domain: by default, those that a function is called on."""
    for place, (old, new) in enumerate(zip(source, target or _AXES.get(), strict=True)):
        if old != new:
            values = _between(old, new).along(place - len(source), values)
    return values


@contextmanager
def on_grid(axes: Axes) -> Iterator[None]:
    token = _AXES.set(axes)
    try:
        yield
    finally:
        _AXES.reset(token)


def dx(u: T, n: int = 1) -> T:
    """Inside a `FieldSystem`'s `rhs` or output: the nth derivative along the first axis.

    Args:
        u: The states, one of them, or any expression with a value at each point.
        n: 1 or 2, or on a periodic axis up to 4.

    >>> model = ff.FieldSystem(
    ...     lambda t, x, u, p: -ff.dx(u), 1, states=["u"], domain={"x": (0, 2 * np.pi)},
    ...     boundary="periodic",
    ... )
    >>> sol = ff.simulate(model, lambda x, p: np.sin(x), times=[np.pi / 2])
    >>> round(sol.center.sel(x=0).item(), 4)
    -1.0
    """
    return cast(T, _derivative("dx", 0, u, n))


def dy(u: T, n: int = 1) -> T:
    """As `dx`, along the second axis."""
    return cast(T, _derivative("dy", 1, u, n))


def laplacian(u: T, weight: object = None) -> T:
    """Inside a `FieldSystem`'s `rhs` or output: ∇·(weight ∇u).

    Args:
        u: The states, one of them, or any expression with a value at each point.
        weight: A number, or an expression in t, x, u and p. Use it in place of
            `ff.dx(weight * ff.dx(u))`, which lets odd and even points drift apart.
    """
    axes, values = _read("laplacian", u)
    numbered = list(enumerate(axes, -len(axes)))
    factor = as_profile("the weight of ff.laplacian", 1.0 if weight is None else weight)
    if math.prod(factor.shape[-len(axes) :]) == 1:  # It is the same at every point.
        first, *rest = (difference(axis, 2).along(place, values) for place, axis in numbered)
        return cast(T, sum(rest, first) if weight is None else factor * sum(rest, first))
    shape = np.broadcast_shapes(factor.shape, values.shape)
    tracer = first_traced([values, factor])
    w, v = (_spread(x if tracer is None else tracer.traced(x), shape) for x in (factor, values))
    first, *rest = (_weighted(axis, place, w, v) for place, axis in numbered)
    return cast(T, sum(rest, first))


def _weighted(axis: Axis, place: int, w: Profile, u: Profile) -> Profile:
    """As fluxes between points, which conserve the total and only damp, whatever the weight."""

    def index(rows: Integers | list[int]) -> tuple[Integers, ...]:
        return cast(tuple[Integers, ...], (..., rows, *[slice(None)] * (-1 - place)))

    def at(values: Profile, shift: int) -> Profile:
        return values[index((np.arange(axis.points) + shift) % axis.points)]

    def mean(offsets: list[int], shares: list[int], divisor: float) -> Profile:
        columns = (np.arange(axis.points)[:, None] + offsets) % axis.points
        weights = np.broadcast_to(shares, columns.shape) / (divisor * axis.spacing**2)
        return Stencil(columns, weights).along(place, w)

    near = mean([-1, 0, 1, 2], [1, 3, 3, 1], 6) * (at(u, 1) - u)
    far = mean([-1, 0, 1], [3, -4, 3], 24) * (at(u, 1) - at(u, -1))
    out = (near - at(near, -1)) - (at(far, 1) - at(far, -1))
    if not axis.is_periodic:
        rows = [0, 1, -2, -1]
        slope, bend = (difference(axis, n).rows(rows) for n in (1, 2))
        product = slope.along(place, w) * slope.along(place, u)
        out[index(rows)] = w[index(rows)] * bend.along(place, u) + product
    return out


def _spread(values: Profile, shape: tuple[int, ...]) -> Profile:
    if isinstance(values, Traced):
        return values.like(np.broadcast_to(values.references, shape))
    return np.broadcast_to(values, shape)


def as_profile(name: str, value: object) -> Profile:
    if (tracer := first_traced(value)) is not None:
        return tracer.traced(value)
    return real_array(name, value, allow_nan=True, allow_inf=True, copy=False)


def _read(name: str, u: object) -> tuple[Axes, Profile]:
    if not (axes := _AXES.get()):
        raise TypeError(
            f"ff.{name} needs a grid, so it belongs in the rhs, an output or the start of an "
            "ff.FieldSystem. Do not call it yourself, or in a boundary condition: ff.Slope gives "
            "the derivative there"
        )
    values, grid = as_profile(f"the argument of ff.{name}", u), tuple(x.points for x in axes)
    if values.shape[-len(axes) :] != grid:
        raise ValueError(
            f"ff.{name} needs a value at each point, so a shape that ends in {grid}; got "
            f"{values.shape}"
        )
    return axes, values


def _derivative(name: str, number: int, u: object, n: int) -> Profile:
    axes, values = _read(name, u)
    if number >= len(axes):
        raise ValueError("ff.dy needs a second axis in domain. Along the first, use ff.dx")
    axis = axes[number]
    label = f"n in ff.{name}" + ("" if axis.is_periodic else ", on an axis that is not periodic,")
    n = whole_number(label, n, 1, 4 if axis.is_periodic else 2)
    return difference(axis, n).along(number - len(axes), values)
