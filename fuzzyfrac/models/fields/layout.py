"""How a field's states and points lie along an engine's one flat axis."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd
import xarray as xr

from ...checks import Floats, Integers, brief, instance_of, real_array
from ...fuzzy.number import FuzzyNumber, holds_fuzzy, shape_of
from ...layout import Layout
from ...program.delays import first_traced
from ...program.traced import Traced
from .axes import Axes
from .stencils import Profile, as_profile, interpolation, on_grid, regridded


@dataclass(frozen=True)
class GridLayout(Layout):
    """Each state and each output has a value at every point, in C order."""

    axes: Axes = ()
    original: Axes = ()  # The grid that this one is a coarser copy of, if it is one.

    @property
    def sizes(self) -> dict[str, int]:
        return {axis.name: axis.points for axis in self.axes}

    @property
    def periodic(self) -> list[str]:
        return [axis.name for axis in self.axes if axis.is_periodic]

    @property
    def settings(self) -> dict[str, object]:
        return {
            "domain": {axis.name: [axis.low, axis.high] for axis in self.axes},
            "points": list(self.grid),
            "periodic": self.periodic,
        }

    def coords(self) -> dict[str, xr.Variable]:
        """The attribute `axis` is that of the CF conventions. Plots know an axis by it."""
        return super().coords() | {
            axis.name: xr.Variable((axis.name,), axis.positions, {"axis": letter}, fastpath=True)
            for axis, letter in zip(self.axes, "XY", strict=False)
        }

    @cached_property
    def mesh(self) -> tuple[Floats, ...]:
        """For each axis, its coordinate at every point."""
        return tuple(np.meshgrid(*(axis.positions for axis in self.axes), indexing="ij"))

    def call(
        self, function: Callable[..., object], before: tuple[object, ...], *after: object
    ) -> object:
        """A user's function, with `x` between these arguments."""
        x = [coordinate.copy() for coordinate in self.mesh]
        with on_grid(self.axes):
            return function(*before, x[0] if len(x) == 1 else tuple(x), *after)

    def params(self, p: dict[str, object]) -> dict[str, object]:
        """Arrays with a value at each point of the original grid are moved to this one."""
        grid = tuple(axis.points for axis in self.original)
        for name, value in p.items() if grid else ():
            if isinstance(value, Traced | np.ndarray) and value.shape[-len(grid) :] == grid:
                p[name] = regridded(value, self.original, self.axes)
        return p

    def placed(self, name: str, value: object) -> object:
        if callable(value):
            return partial(self._of_params, name, value)
        if isinstance(value, Mapping):
            return {state: self.placed(name, x) for state, x in value.items()}
        if isinstance(value, list | tuple):
            return [self.placed(name, x) for x in value]
        is_profile = isinstance(value, np.ndarray | xr.DataArray) and value.ndim
        if is_profile and self.original:  # It stands beside another state's function.
            own = GridLayout(self.states[:1], (), self.original)
            return regridded(own.on_points(name, value).reshape(own.grid), self.original, self.axes)
        return value

    def _of_params(
        self, name: str, function: Callable[..., object], p: dict[str, object]
    ) -> object:
        try:
            return self.call(function, (), self.params(p))
        except TypeError:  # Looking at every signature would be a fifth of a short run.
            check_arguments(name, function, "x, p")
            raise

    def by_state(self, name: str, value: object) -> Profile:
        """Flat, or shaped (sample, flat) if there are several."""
        value, states = self._unlabelled(name, super().by_state(name, value)), len(self.states)
        if isinstance(value, list | tuple) and len(value) == states:
            try:
                parts = [self.on_points(name, x) for x in value]
            except ValueError:
                if first_traced(value) is not None or not self._are_samples(value):
                    raise
            else:
                tracer = first_traced(parts)
                return np.ravel(parts) if tracer is None else tracer.traced(parts).flatten()
        array, whole = _numbers(name, value), (states, *self.grid)
        if array.shape in (whole, whole[states == 1 :]):
            return array.flatten()
        if array.shape[1:] in (whole, whole[states == 1 :]) and not isinstance(array, Traced):
            return array.reshape(len(array), -1)
        if states == 1 or not array.ndim:
            return self.by_state(name, [array] * states)
        if array.shape[:1] == (states,):
            return self.by_state(name, list(array))
        raise ValueError(
            f"{name} must give each of the {states} states a number or a value at each point, "
            f"shape {whole}; got shape {array.shape}"
        )

    def _are_samples(self, value: list[object] | tuple[object, ...]) -> bool:
        whole = (len(self.states), *self.grid)
        return all(getattr(x, "shape", None) == whole for x in value)

    def on_points(self, name: str, value: object) -> Profile:
        """One state's or one output's values, flat. A number holds at every point."""
        array = _numbers(name, self._unlabelled(name, value))
        table = array.references if isinstance(array, Traced) else array
        shape = table.shape[1:] if table.ndim > len(self.grid) and len(table) == 1 else table.shape
        fits = len(shape) == len(self.grid) and all(
            own in (1, size) for own, size in zip(shape, self.grid, strict=True)
        )
        if table.size != 1 and not fits:
            raise ValueError(
                f"{name} must give a number, or a value at each point, shape {self.grid}; got "
                f"shape {table.shape}"
            )
        flat = np.broadcast_to(table.reshape(shape if fits else ()), self.grid).flatten()
        return array.like(flat) if isinstance(array, Traced) else np.asarray(flat, float)

    def unlabelled_params(self, params: Mapping[str, object]) -> dict[str, object]:
        """With those that have a value at each point of an axis in the layout's order."""

        def lies_on_points(value: object) -> bool:
            sizes = value.sizes if isinstance(value, xr.DataArray) else {}
            return not self.sizes.items().isdisjoint(sizes.items())

        return {
            name: self._unlabelled(name, x) if lies_on_points(self._with_dims(x)) else x
            for name, x in params.items()
        }

    def _with_dims(self, value: object) -> object:
        """A pandas profile as a DataArray, if its labels are positions."""
        if not isinstance(value, pd.Series | pd.DataFrame) or value.shape != self.grid:
            return value
        if any(labels.dtype.kind != "f" for labels in value.axes):
            return value
        names = [labels.name for labels in value.axes]
        dims = names if set(names) == set(self.sizes) else list(self.sizes)
        return xr.DataArray(
            value.to_numpy(), list(zip(dims, map(np.asarray, value.axes), strict=True))
        )

    def _unlabelled(self, name: str, value: object) -> object:
        """A labelled array's values in the layout's order, if its positions are the points."""
        if not isinstance(value := self._with_dims(value), xr.DataArray):
            return value
        for axis in self.axes:
            if axis.name in value.indexes and not value.indexes[axis.name].is_monotonic_increasing:
                value = value.sortby(axis.name)
            given = value[axis.name].values if axis.name in value.indexes else axis.positions
            if given.shape != (axis.points,) or (
                abs(real_array(name, given) - axis.positions).max() > 1e-3 * axis.spacing
            ):
                raise ValueError(
                    f"{name} has the positions {axis.name}={brief(given.tolist())}, which are not "
                    f"the model's points. Use .interp({axis.name}=model.coords[{axis.name!r}])."
                )
        return value.transpose(..., *self.dims, missing_dims="ignore").values

    def moved(self, values: Floats, source: Layout) -> Floats:
        assert isinstance(source, GridLayout)
        count = values.shape[-1] // source.points
        profiles = values.reshape(*values.shape[:-1], count, *source.grid)
        moved = regridded(profiles, source.axes, self.axes)
        return np.asarray(moved, float).reshape(*values.shape[:-1], count * self.points)

    def probes(
        self, name: str, positions: Mapping[str, Floats], count: int
    ) -> tuple[Integers, Floats]:
        points, weights = super().probes(name, positions, count)
        for axis in self.axes:
            x, margin = positions[axis.name], 1e-6 * axis.spacing
            is_outside = (x < axis.low - margin) | (x > axis.high + margin)
            if is_outside.any():
                raise ValueError(
                    f"{name} has the position {axis.name}={x[is_outside][0]:g}, outside the "
                    f"model's domain, which runs from {axis.low:g} to {axis.high:g}"
                )
            near = interpolation(axis, x)
            points = (points[:, :, None] * axis.points + near.columns[:, None]).reshape(count, -1)
            weights = (weights[:, :, None] * near.weights[:, None]).reshape(count, -1)
        return points, weights


def _numbers(name: str, value: object) -> Profile:
    if value is None:
        raise ValueError(f"{name} gives None, in place of a value at each point")
    if isinstance(value, FuzzyNumber) and not shape_of(value).has_spread().any():
        return np.asarray(value.center)
    if holds_fuzzy(value):
        raise TypeError(
            f"{name} cannot hold a fuzzy number, since each point would vary on its own. Put it in "
            'params, and read it in a function, such as lambda x, p: p["k"] * np.sin(x)'
        )
    return as_profile(name, value)


def check_arguments(name: str, function: object, arguments: str) -> None:
    wanted = f"a function of ({arguments})"
    instance_of(name, function, Callable, wanted)
    assert callable(function)
    names = arguments.split(", ")
    try:
        own = list(inspect.signature(function).bind(*names).arguments)
    except ValueError:  # It has no signature to look at.
        return
    except TypeError as error:
        raise TypeError(f"in a FieldSystem, {name} must be {wanted}: {error}") from None
    if (known := [x for x in own if x in names]) != sorted(known, key=names.index):
        raise TypeError(
            f"in a FieldSystem, {name} must be {wanted}, in that order; got ({', '.join(own)})"
        )
