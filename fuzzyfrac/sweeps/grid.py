"""The points of a sweep, and the rectangular blocks that they are run in."""

from __future__ import annotations

import math
from collections.abc import Container, Hashable, Mapping

import numpy as np
import pandas as pd
import xarray as xr

from ..checks import Integers, brief
from ..models.definition import Definition
from ..program.inputs import Variations

MAX_POINTS = 10**10
MAX_VALUES = 10**8  # Of one name.
Region = Mapping[Hashable, slice | Integers]  # The positions along each swept dimension.


class Grid:
    """The swept values, as the coordinates of a Dataset that has no variables."""

    def __init__(self, model: Definition, over: object, taken: Container[str]) -> None:
        """`taken` are the names that the result needs for its own dimensions and variables."""
        if not isinstance(over, Mapping):
            raise TypeError(
                f'over must be a dict such as {{"order": [0.3, 0.6]}}; got {brief(over)}'
            )
        if not over:
            raise ValueError('over is empty; name what to vary, as in {"order": [0.3, 0.6]}')
        self.has_spread = "spread" in over
        arrays = {name: self._read(model, name, values) for name, values in over.items()}
        arrays = {name: _without_stale_labels(name, arrays) for name in arrays}
        self.names: list[str] = list(arrays)
        self._inputs = [x for x in arrays if x != "spread"]
        self._selection = model.inputs.named(self._inputs)
        self.sizes = {dim: size for array in arrays.values() for dim, size in array.sizes.items()}
        for name, array in arrays.items():
            if name in taken:
                raise ValueError(
                    f"over cannot vary {name!r}, since the result needs that name itself. Give the "
                    "parameter another name."
                )
            for label in {*array.dims, *array.coords}:
                if not isinstance(label, str) or label in taken:
                    raise ValueError(
                        f"over[{name!r}] cannot use the name {label!r}; rename it, say to 'point'"
                    )
        try:
            aligned = xr.align(*arrays.values(), join="exact", copy=False)
            values = {name: array.variable for name, array in arrays.items()}
            for array in aligned:  # These are labels already.
                for level in _levels(array):
                    values.pop(level, None)
            self.labels = xr.merge(
                [*(x.coords.to_dataset() for x in aligned), xr.Dataset(coords=values)],
                compat="equals",
                join="exact",
            )
        except ValueError as error:
            raise ValueError(
                f"over's arrays must agree on the dimensions that they share: {error}"
            ) from None
        self.count = math.prod(self.sizes.values())
        if self.count > MAX_POINTS:
            raise ValueError(f"over has {self.count:,} points, and the limit is {MAX_POINTS:,}")

    def _read(self, model: Definition, name: str, values: object) -> xr.DataArray:
        label = f"over[{name!r}]"
        if isinstance(values, range) and values[MAX_VALUES:]:  # It is too long to be an array.
            raise ValueError(f"{label} can list up to {MAX_VALUES:,} values; got {brief(values)}")
        array = model.read_values("over", name, values, ["order"])
        is_labelled = isinstance(values, xr.DataArray)
        if not array.size or not (array.ndim == 1 or (is_labelled and array.ndim)):
            raise ValueError(
                f"{label} must be a list of one or more values, or a DataArray; got {brief(values)}"
            )
        if isinstance(values, xr.DataArray):
            return values.copy(data=array).reset_coords(drop=True)
        return xr.DataArray(array, dims=name)

    @property
    def swept(self) -> set[int]:
        """The indices of the inputs that are varied."""
        return set(self._selection.indices.tolist())

    def variations(self, labels: xr.Dataset) -> Variations:
        """The points of `self.labels`, or of a part of it, in C order."""
        sizes = {dim: labels.sizes[dim] for dim in self.sizes}
        flat = {
            name: np.asarray(labels[name].variable.set_dims(sizes).values, np.float64).ravel()
            for name in self.names
        }
        pairs = zip(self._selection.indices.tolist(), self._selection.entries, strict=True)
        return Variations(
            math.prod(sizes.values()),
            {index: flat[self._inputs[entry]] for index, entry in pairs},
            flat["spread"] if self.has_spread else None,
        )

    def block_shape(self, points: int) -> tuple[int, ...]:
        """Blocks of at most this many points, as even as can be, last dimension first."""
        shape = []
        for size in reversed(self.sizes.values()):
            shape.append(math.ceil(size / math.ceil(size / max(1, points))))
            points //= shape[-1]
        return tuple(reversed(shape))

    def block_counts(self, shape: tuple[int, ...]) -> list[int]:
        return [
            math.ceil(size / side) for size, side in zip(self.sizes.values(), shape, strict=True)
        ]

    def block(self, shape: tuple[int, ...], number: int) -> dict[Hashable, slice]:
        places = np.unravel_index(number, self.block_counts(shape))
        return {
            dim: slice(int(place) * side, (int(place) + 1) * side)
            for dim, place, side in zip(self.sizes, places, shape, strict=True)
        }

    def lattice(self, points: int) -> Region:
        """At most this many points, spread from end to end of the grid. Stores rely on which."""
        region = {}
        by_size = sorted(self.sizes.items(), key=lambda item: item[1])
        for done, (dim, size) in enumerate(by_size):
            count = min(size, max(1, int(points ** (1 / (len(by_size) - done)))))
            region[dim] = np.linspace(0, size - 1, count).round().astype(int)
            points //= count
        return region


def _levels(array: xr.DataArray) -> dict[str, Hashable]:
    """The levels of a stacked array's MultiIndexes, each with its dimension."""
    indexes = {dim: array.get_index(dim) for dim in array.dims}
    stacked = {dim: index for dim, index in indexes.items() if isinstance(index, pd.MultiIndex)}
    return {level: dim for dim, index in stacked.items() for level in index.names}


def _without_stale_labels(name: str, arrays: Mapping[str, xr.DataArray]) -> xr.DataArray:
    """Swept values replace labels of the same name. A MultiIndex stays if it holds those values."""
    array = arrays[name]
    for level, dim in _levels(array).items():
        if level in arrays and not _holds(arrays[level], arrays[name][level]):
            array = array.drop_vars([dim, *array.get_index(dim).names], errors="ignore")
    return array if name in _levels(array) else array.drop_vars(name, errors="ignore")


def _holds(array: xr.DataArray, level: xr.DataArray) -> bool:
    return array.dims == level.dims and np.array_equal(array.values, level.values)
