"""Measurements of a field, as a table with one row for each time and position."""

from collections.abc import Hashable, Mapping

import numpy as np
import pandas as pd
import xarray as xr

from ...analysis.times import TIME_NAMES
from ...checks import Floats, Integers, brief, real_array


class FieldData:
    """A Dataset over time and one or two axes. Its rows run through the times first."""

    def __init__(self, data: xr.Dataset, time: Hashable, axes: list[Hashable]) -> None:
        self._given = list(data.data_vars.values())
        data = data.expand_dims([x for x in (*axes, time) if x not in data.dims])
        self._coords = xr.Dataset(coords={x: data[x].variable for x in (*axes, time)})
        self._sizes = {x: data.sizes[x] for x in (*axes, time)}
        self.index = pd.MultiIndex.from_product([data.get_index(x) for x in self._sizes])
        self.index = self.index.reorder_levels([time, *axes])
        self.positions = {
            str(x): real_array(f"data's {x}", self.index.get_level_values(x).to_numpy())
            for x in axes
        }
        columns = {name: self._flat(x) for name, x in data.data_vars.items()}
        self.frame = pd.DataFrame(columns, self.index.get_level_values(0))

    @staticmethod
    def of(data: object) -> "FieldData | None":
        """None for any other data."""
        if not isinstance(data, xr.Dataset | xr.DataArray):
            return None
        times = [x for x in ("t", *TIME_NAMES) if x in data.coords and data[x].dims in ((), (x,))]
        times = times or [x for x in data.indexes if data[x].dtype.kind in "mM"]
        others = [x for x in data.dims if x not in (*times[:1], "state")]
        picked = [x for x, own in data.coords.items() if not own.ndim and "axis" in own.attrs]
        are_axes = all(x in data.indexes and data[x].dtype.kind in "iuf" for x in others)
        if not (times and are_axes and others + picked) or {"r", "sample"} & {*others}:
            return None
        if isinstance(data, xr.DataArray):
            if "state" in data.coords:
                data = data if "state" in data.dims else data.expand_dims("state")
                data = data.to_dataset("state")
            elif data.name is None:
                raise ValueError('data needs the name of what was measured: array.rename("u")')
            else:
                data = data.to_dataset()
        return None if "state" in data.dims else FieldData(data, times[0], others + picked)

    def _flat(self, array: xr.DataArray) -> np.typing.NDArray[np.generic]:
        return np.asarray(array.variable.set_dims(self._sizes).values.ravel())

    def by_row(self, sigma: object) -> object:
        """Sizes that are laid out like the data, with one for each row."""
        if isinstance(sigma, Mapping):
            return {name: self.by_row(x) for name, x in sigma.items()}
        if isinstance(sigma, np.ndarray) and sigma.ndim > 1 and sigma.shape == self._given[0].shape:
            sigma = xr.DataArray(sigma, dims=self._given[0].dims)
        if not isinstance(sigma, xr.DataArray):
            return sigma
        if "state" in sigma.dims:
            return self.by_row(sigma.to_dataset("state"))
        try:
            own = {x: self._coords[x] for x in sigma.indexes}
            return self._flat(sigma.sel(own))
        except (KeyError, ValueError):
            raise ValueError(
                f"sigma must have data's times and positions; got {brief(dict(sigma.sizes))}"
            ) from None


def by_position(rows: Integers, positions: Mapping[str, Floats]) -> list[Integers]:
    """These rows, split into those of each position. They keep their order."""
    if not positions:
        return [rows] if len(rows) else []
    table = np.column_stack([x[rows] for x in positions.values()])
    _, place, counts = np.unique(table, axis=0, return_inverse=True, return_counts=True)
    return np.split(rows[np.argsort(place.ravel(), kind="stable")], counts.cumsum())[:-1]
