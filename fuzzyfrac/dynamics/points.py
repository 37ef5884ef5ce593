"""The points of `over`, for functions that may be called without it."""

from collections.abc import Hashable

import xarray as xr

from ..models.model import Model
from ..simulation.solve import Variations
from ..sweeps.grid import Grid


def read_over(
    model: Model, over: object, samples: int | None
) -> tuple[Variations, dict[Hashable, int], xr.Coordinates]:
    """What differs by point, and the sizes and labels of a result's leading dimensions."""
    variations, sizes, labels = Variations(), {}, xr.Dataset()
    if over is not None:
        grid = Grid(model, over)
        variations, sizes, labels = grid.variations(grid.labels), dict(grid.sizes), grid.labels
        if variations.stretch is not None:
            raise ValueError("over cannot vary spread here, since only the centres are followed")
    if samples is not None:
        sizes["sample"], labels = samples, labels.assign_coords(sample=range(samples))
    return variations, sizes, xr.Coordinates(labels.coords)
