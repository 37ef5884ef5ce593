"""Inputs that are labelled with the states' names are matched by name, not by position."""

from collections.abc import Hashable, Iterable, Sequence
from types import EllipsisType

import pandas as pd
import xarray as xr

from .checks import brief

Labels = tuple[tuple[str, ...] | None, ...]  # Names along the last axes.
_LABELLED = dict | pd.Series | pd.DataFrame | xr.DataArray | xr.Dataset


class LabelledArray:
    """An array of this package's own that remembers the names it was made with."""

    @property
    def labels(self) -> Labels:
        raise NotImplementedError

    def __getitem__(self, index: tuple[EllipsisType | list[int] | slice, ...]) -> "LabelledArray":
        raise NotImplementedError


def labels_of(value: object) -> Labels:
    """For each axis of a pandas or xarray object, its labels if they are names."""
    if isinstance(value, xr.DataArray):
        axes = [value.get_index(dim) for dim in value.dims]
    else:
        axes = value.axes if isinstance(value, pd.Series | pd.DataFrame) else []
    return tuple(tuple(axis) if axis.inferred_type == "string" else None for axis in axes)


def by_state(
    name: str, value: object, states: Sequence[str], axes: int = 1, ignored: Sequence[str] = ()
) -> object:
    """Put a labelled input's last `axes` axes in the states' order, if its labels name states.

    Entries with an `ignored` label, such as an output's, are dropped.
    """

    def is_labelled(labels: Iterable[Hashable], required: bool = False) -> bool:
        return _is_labelled(name, [x for x in labels if x not in ignored], states, required)

    if axes == 1 and isinstance(value, list | tuple) and value and isinstance(value[0], _LABELLED):
        return [by_state(name, item, states, 1, ignored) for item in value]
    if isinstance(value, dict):
        is_labelled(value, required=True)
        return [value[state] for state in states]
    if isinstance(value, xr.Dataset) and is_labelled(value, required=True):
        value = value.to_dataarray("state")
    if isinstance(value, pd.Series | pd.DataFrame):
        table: pd.Series | pd.DataFrame = value
        for axis in range(table.ndim)[-axes:]:
            if is_labelled(table.axes[axis]):
                table = table.reindex(states, axis=axis)
        return table
    if isinstance(value, LabelledArray):
        for back, own in enumerate(value.labels[::-1][:axes]):
            if own and is_labelled(own):
                value = value[..., [own.index(state) for state in states], *[slice(None)] * back]
    elif isinstance(value, xr.DataArray):
        value = value.transpose("sample", ..., missing_dims="ignore")
        for dim in value.dims:
            if dim in value.indexes and is_labelled(value.indexes[dim]):
                value = value.sel({dim: list(states)})
                value = value.transpose(..., dim) if axes == 1 else value
            elif dim == "state" and axes == 1:
                value = value.transpose(..., dim)
    return value


def _is_labelled(
    name: str, labels: Sequence[Hashable], states: Sequence[str], required: bool
) -> bool:
    if len(labels) == len(states) and set(labels) == set(states):
        return True
    if required or not set(labels).isdisjoint(states):
        raise ValueError(
            f"{name} is labelled {brief(list(labels))}, but the states are {brief(list(states))}. "
            "Label it with each state once, or pass a plain array."
        )
    return False
