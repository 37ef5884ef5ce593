"""One sweep, as something that can compute any of its blocks, in any process."""

import math
from collections.abc import Callable, Hashable
from dataclasses import replace

import numpy as np
import xarray as xr

from ..checks import brief
from ..failures import Failures
from ..fuzzy.number import FuzzyNumber
from ..models.definition import Definition
from ..simulation.options import Options, samples_of
from ..simulation.results import Values, as_result
from ..simulation.solve import result_bytes, seconds_per_run, solve
from ..threads import Pool
from .grid import Grid, Region

BLOCK_SECONDS = 0.3  # By the engine's rough estimate, which leaves room for slower machines.
BLOCK_BYTES = 2**24
MAX_BLOCKS = 10**6

Reduce = Callable[[xr.Dataset], object]


class SweepJob:
    def __init__(
        self,
        model: Definition,
        start: FuzzyNumber,
        options: Options,
        grid: Grid,
        reduce: Reduce | None,
    ) -> None:
        self.model, self.start, self.options = model, start, options
        self.grid, self.reduce = grid, reduce
        self.samples = samples_of(start)
        self.shape = grid.block_shape(self._points_per_block())

    def check_blocks(self) -> None:
        if self.blocks > MAX_BLOCKS:
            raise ValueError(
                f"over needs {self.blocks:,} blocks, and the limit is {MAX_BLOCKS:,}. Split the "
                "sweep, or return fewer steps with `keep`."
            )

    @property
    def full_bytes(self) -> float:
        """The size of the result before any `reduce`."""
        points = self.grid.count * self.samples.get("sample", 1)
        return result_bytes(self.model, self.options, points)

    def _points_per_block(self) -> int:
        model, options, samples = self.model, self.options, self.samples.get("sample", 1)
        inputs = 8 * (model.layout.count + len(self.grid.swept))
        size = result_bytes(model, options, samples) + samples * inputs
        return int(
            min(BLOCK_SECONDS / (samples * seconds_per_run(model, options)), BLOCK_BYTES / size)
        )

    @property
    def blocks(self) -> int:
        return math.prod(self.grid.block_counts(self.shape))

    def region(self, number: int) -> dict[Hashable, slice]:
        return self.grid.block(self.shape, number)

    def chunk_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """One block's part of a variable with this shape."""
        return self.shape + shape[len(self.shape) :]

    def run(self, region: Region, pool: Pool) -> tuple[xr.Dataset, Failures]:
        """The result on part of the grid, with the swept dimensions first."""
        block, failures = self.unreduced(region, pool)
        return self.reduced(block), failures

    def unreduced(
        self, region: Region, pool: Pool, nudge: float = 0.0
    ) -> tuple[xr.Dataset, Failures]:
        """A `nudge` moves every start by that share of its size, or by that much from 0."""
        labels = self.grid.labels.isel(region)
        start, variations = self.start, self.grid.variations(labels)
        if nudge:
            swept, starts = variations.values, self.model.inputs.starts
            moved = {i: x + nudge * (abs(x) + (x == 0)) for i, x in swept.items() if i in starts}
            variations = replace(variations, values={**swept, **moved})
            start = start + nudge * (abs(start.center) + (start.center == 0))
        variables, failures = solve(self.model, start, self.options, pool, variations)
        sizes = {dim: labels.sizes[dim] for dim in self.grid.sizes}
        block = as_result(variables, self.model, self.options, sizes | self.samples)
        return block.assign_coords(labels.coords), failures

    def template(self, pool: Pool) -> xr.Dataset:
        """The result at one point, which is enough to learn the layout."""
        return self.run(self.grid.lattice(1), pool.part(0.0))[0]

    def reduced(self, block: xr.Dataset) -> xr.Dataset:
        if self.reduce is None:
            return block
        dims = list(self.grid.sizes)
        with np.errstate(invalid="ignore"):  # A diverged point's NaN is reported once, at the end.
            result = self.reduce(block.copy())
        if isinstance(result, xr.DataArray):
            result = result.to_dataset(name="value" if result.name is None else result.name)
        if not isinstance(result, xr.Dataset):
            raise TypeError(f"reduce must return a Dataset or a DataArray; got {brief(result)}")
        # A coordinate that was computed from the data, as by isel with argmax, is data.
        computed = [
            x
            for x in result.coords
            if x not in self.grid.labels.coords and set(result[x].dims) & set(dims)
        ]
        result = result.reset_coords(computed)
        for name, variable in result.data_vars.items():
            for dim in dims:
                is_moved = dim in result.indexes and not np.array_equal(result[dim], block[dim])
                if variable.sizes.get(dim) != block.sizes[dim] or is_moved:
                    raise ValueError(
                        f"reduce must keep the swept dimension {dim!r} as it is, since it sees "
                        f"one block at a time; {name!r} has {dict(variable.sizes)}. Reduce over "
                        "t, state or r."
                    )
        if "diverged_at" not in result and all(
            result.sizes.get(d, n) == n for d, n in self.samples.items()
        ):
            result["diverged_at"] = block["diverged_at"]
        # The grid's labels come back as they were, as they do when blocks are put together.
        labels = block.drop_dims([dim for dim in block.dims if dim not in dims]).coords
        for name in labels.keys() & result.data_vars.keys():
            if not np.array_equal(result[name].values, labels[name].values):
                raise ValueError(f"reduce cannot name a variable {name!r}, which over uses")
        result = result.drop_vars(list(labels), errors="ignore")
        return result.assign_coords(labels).transpose(*dims, ...).assign_attrs(block.attrs)

    def arrays(
        self, number: int, template: xr.Dataset, pool: Pool
    ) -> tuple[dict[Hashable, Values], Failures]:
        """A block's variables, which must be laid out like those of `template`."""
        block, failures = self.run(self.region(number), pool)
        if _layout(block, self.grid) != _layout(template, self.grid):
            raise ValueError(
                "reduce must give the same variables, shapes and types for every block; got "
                f"{_layout(template, self.grid)} and then {_layout(block, self.grid)}"
            )
        return {name: variable.values for name, variable in block.data_vars.items()}, failures

    def whole(
        self,
        template: xr.Dataset,
        make: Callable[[Hashable, tuple[int, ...], np.dtype[np.generic]], object],
    ) -> xr.Dataset:
        """The full result, whose arrays `make(name, shape, dtype)` provides."""
        sizes = {**template.sizes, **self.grid.sizes}
        variables = {
            name: (x.dims, make(name, tuple(sizes[dim] for dim in x.dims), x.dtype), x.attrs)
            for name, x in template.data_vars.items()
        }
        others = template.drop_dims(list(self.grid.sizes)).coords
        return xr.Dataset(variables, others, template.attrs).assign_coords(self.grid.labels.coords)


def _layout(block: xr.Dataset, grid: Grid) -> dict[Hashable, object]:
    return {
        name: (str(x.dtype), [item for item in x.sizes.items() if item[0] not in grid.sizes])
        for name, x in block.data_vars.items()
    }
