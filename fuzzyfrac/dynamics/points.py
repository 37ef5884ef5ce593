"""The points of `over`, for functions that may be called without it."""

from collections.abc import Hashable, Iterable

import xarray as xr

from ..fuzzy.number import FuzzyNumber
from ..models.definition import Definition
from ..program.inputs import Variations
from ..simulation.options import samples_of
from ..sweeps.grid import Grid


def read_over(
    model: Definition, over: object, start: FuzzyNumber, taken: Iterable[str]
) -> tuple[Variations, dict[Hashable, int], xr.Coordinates]:
    """What differs by point, and the sizes and labels of a result's leading dimensions."""
    variations, sizes, labels = Variations(), {}, xr.Dataset()
    if over is not None:
        grid = Grid(model, over, {"sample", *taken})
        variations, sizes, labels = grid.variations(grid.labels), dict(grid.sizes), grid.labels
        if variations.stretch is not None:
            raise ValueError("over cannot vary spread here, since only the centres are followed")
    for dim, size in samples_of(start).items():
        sizes[dim], labels = size, labels.assign_coords({dim: range(size)})
    return variations, sizes, xr.Coordinates(labels.coords)
