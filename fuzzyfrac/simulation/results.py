"""The layout of a result: its dimensions, coordinates and attributes."""

from collections.abc import Hashable, Mapping
from functools import lru_cache
from typing import TypeVar

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from ..checks import Floats, brief
from ..layout import Layout
from ..models.definition import Definition
from ..version import __version__
from .options import Options

Labelled = TypeVar("Labelled", xr.Dataset, xr.DataArray)
Values = NDArray[np.generic]

_CUT = ("t", "state", "r")
VARIABLES = {
    "lower": (_CUT, "lower end of the cut"),
    "upper": (_CUT, "upper end of the cut"),
    "center": (_CUT[:2], "centre"),
    "diverged_at": ((), "first step at which the centre diverged, or -1"),
    "attained_lower": (_CUT, "low value that a trajectory attains"),
    "attained_upper": (_CUT, "high value that a trajectory attains"),
}
NAMES = {*_CUT, "sample", *VARIABLES}  # A swept name becomes a dimension, so it cannot be one.
MAX_CACHED_STEPS = 20_000


def labelled(
    variables: Mapping[str, Values],
    t: object,
    layout: Layout,
    levels: Floats,
    leading: Mapping[Hashable, int],
) -> xr.Dataset:
    """A Dataset of arrays whose first axis holds all the `leading` dimensions, flattened."""
    data = {
        name: _variable(
            (*leading, *(x for dim in dims for x in (layout.dims if dim == "state" else [dim]))),
            _unflatten(variables[name], leading, layout),
            title,
        )
        for name, (dims, title) in VARIABLES.items()
        if name in variables
    }
    coords = {
        "t": _variable(("t",), t),
        **layout.coords(),
        "r": _variable(("r",), levels.copy(), "membership level r"),
    }
    if "sample" in leading:
        coords["sample"] = _variable(("sample",), np.arange(leading["sample"]))
    return xr.Dataset(data, coords)


def _variable(dims: tuple[Hashable, ...], array: object, title: str = "") -> xr.Variable:
    # Without `fastpath`, xarray imports Dask to inspect the array, which slows start-up.
    return xr.Variable(dims, array, {"long_name": title} if title else None, fastpath=True)


def _unflatten(array: Values, leading: Mapping[Hashable, int], layout: Layout) -> Values:
    array = layout.unflattened(array, 2) if array.ndim > 2 else array
    return array.reshape((*leading.values(), *array.shape[1:]))


def as_result(
    variables: Mapping[str, Values],
    model: Definition,
    options: Options,
    leading: Mapping[Hashable, int],
) -> xr.Dataset:
    t, layout = options.times, model.layout
    if len(t) > MAX_CACHED_STEPS:
        result = labelled(variables, t, layout, options.levels, leading)
        return result.assign_attrs(attributes(model, options))
    key = (t.tobytes(), t.dtype, layout, options.levels.tobytes(), *leading.items())
    templates = _templates_for((*key, *variables))
    # Building the indexes takes longer than a short run, so like calls share the first one's.
    if templates:
        # `_replace` is private to xarray, but `copy(data=…)` makes a short run a quarter slower.
        result = templates[0]._replace(
            {
                name: xr.Variable(
                    x.dims, variables[str(name)].reshape(x.shape), x.attrs, fastpath=True
                )
                if name in variables
                else x.copy(deep=False)
                for name, x in templates[0].variables.items()
            }
        )
    else:
        result = labelled(variables, t, layout, options.levels, leading)
        blanks = {name: np.broadcast_to(0.0, x.shape) for name, x in variables.items()}
        templates.append(frozen(labelled(blanks, t.copy(), layout, options.levels, leading)))
    result.attrs = attributes(model, options)
    return result


def frozen(template: Labelled) -> Labelled:
    """With indexes that cannot be written to, which under pandas 2 they otherwise can."""
    for index in template.indexes.values():
        array: object = np.asarray(index)
        while isinstance(array, np.ndarray):
            array.flags.writeable = False
            array = array.base
    return template


def attributes(model: Definition, options: Options) -> dict[Hashable, str | float]:
    return {
        "model": model.description,
        **options.method.attributes,
        "fuzzyfrac_version": __version__,
    }


@lru_cache(maxsize=16)
def _templates_for(key: Hashable) -> list[xr.Dataset]:
    """A place for the empty result with this layout."""
    return []


def check_result(
    name: str, result: object, variables: tuple[str, ...] = ("lower", "upper")
) -> None:
    """Refuse what is not a result, or a selection from one that still has its levels."""
    if not isinstance(result, xr.Dataset) or not all(x in result for x in variables):
        raise TypeError(
            f"{name} must be a Dataset from simulate, sweep or predict, with "
            f"{' and '.join(variables)}; got {brief(result)}"
        )
    if "lower" in variables and "r" not in result["lower"].dims:
        raise ValueError(f"{name} has no dimension r. Keep it when selecting: .sel(r=[0.5])")
    if "lower" in variables and not (np.diff(result["r"].values) > 0).all():
        raise ValueError(f"{name}'s levels must ascend: use .sortby('r')")
