"""Run a model at many points, and label the results."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike

import numpy as np
import xarray as xr

from ..checks import brief, flag, one_of, require_memory
from ..failures import Failures
from ..files import as_path
from ..fuzzy.number import shape_of
from ..models.model import Model
from ..simulation.options import SMALLER_RESULT, has_spread, read_options, read_start
from ..simulation.resolution import check_grid
from ..simulation.results import NAMES
from ..simulation.simulate import simulate
from ..threads import Pool
from .grid import Grid
from .job import SweepJob

OPTIONS = list(inspect.signature(simulate).parameters)[3:]


def sweep(
    model: Model,
    initial: object,
    steps: int | Mapping[str, object] | None = None,
    over: Mapping[str, object] | None = None,
    *,
    reduce: Callable[[xr.Dataset], xr.Dataset | xr.DataArray] | None = None,
    lazy: bool = False,
    store: str | PathLike[str] | None = None,
    **simulate_options: object,
) -> xr.Dataset:
    """`simulate` at every point of a grid or a design, with the swept dimensions in front.

    Args:
        model, initial, steps, **simulate_options: As for `simulate`. A `DifferentialSystem` takes
            `times=` in place of `steps`.
        over: Values by name. A name is a key of `model.parameters`, "order" (every state's),
            "initial_<state>" (moves that state's peak) or "spread" (scales the initial spreads).
            Each list is a dimension. DataArrays that share a dimension vary together.
        reduce: Maps a block's Dataset to a smaller Dataset or DataArray. It must keep the swept
            dimensions, and treat each point on its own. `diverged_at` stays in the result.
        lazy: Return Dask arrays, which compute on any Dask scheduler.
        store: A path for a Zarr store, written block by block. The same call again computes only
            what is missing or damaged, after checking the rest. A call with other arguments or
            other results is refused.

    >>> network = ff.Network([[0.8, 0.1], [-0.1, 0.9]], [0.2, 0.1], order=0.3)
    >>> over = {"order_x1": [0.2, 0.4, 0.6], "bias_x2": [0.0, 0.1]}
    >>> dict(ff.sweep(network, [0.5, 0.0], 35, over, keep=[-1]).center.sizes)
    {'order_x1': 3, 'bias_x2': 2, 't': 1, 'state': 2}
    """
    definition, start = read_start(model, initial)
    if over is None and isinstance(steps, Mapping):  # With `times`, there are no steps before it.
        steps, over = None, steps
    taken = {*NAMES, *definition.layout.dims}
    grid = Grid(definition, over, taken)
    if grid.has_spread and not shape_of(start).has_spread().any():
        raise ValueError(
            "over['spread'] multiplies the spreads of initial, which is crisp; pass a fuzzy one"
        )
    for name in simulate_options:
        if name not in OPTIONS:
            try:
                one_of("an option of sweep", name, [*OPTIONS, "reduce", "lazy", "store"])
            except ValueError as error:
                raise TypeError(*error.args) from None
    if not (reduce is None or callable(reduce)):
        raise TypeError(f"reduce must be a function of a Dataset; got {brief(reduce)}")
    pool = Pool.create(
        simulate_options.pop("workers", None), simulate_options.pop("progress", None), "sweep"
    )
    is_fuzzy = has_spread(definition, start, grid.swept)
    options = read_options(definition, is_fuzzy, steps, **simulate_options)
    job = SweepJob(definition, start, replace(options, is_strict=False), grid, reduce)

    if not flag("lazy", lazy) and store is None and reduce is None:
        require_memory(job.full_bytes, "the result", SMALLER_RESULT)
    job.check_blocks()
    if definition.layout.grid:  # A field's is checked at the ends of what is swept.
        ends = grid.labels.isel(grid.lattice(min(max(3, 2 ** len(grid.sizes)), 8)))
        check_grid(definition, initial, options.span, pool, variations=grid.variations(ends))
    if lazy and store is None:
        with _needing_dask("lazy=True"):
            from .lazy import lazy_result
        return lazy_result(job, job.template(pool))
    with pool:
        if store is not None:
            with _needing_dask("store"):
                from .store import stored_result
            result, failures = stored_result(job, as_path("store", store), pool)
        elif reduce is None:
            result, failures = job.run({}, pool)
        else:
            result, failures = _in_blocks(job, pool)
    failures.warn(options.span)
    return result


@contextmanager
def _needing_dask(argument: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise ImportError(
            f"{argument} needs the dask extra, fuzzyfrac[dask]. In the project's folder, run: "
            f'pip install ".[dask]" ({error})'
        ) from error


def _in_blocks(job: SweepJob, pool: Pool) -> tuple[xr.Dataset, Failures]:
    if job.blocks == 1:
        return job.run({}, pool)
    template = job.template(pool)
    size = sum(variable.nbytes for variable in template.data_vars.values()) * job.grid.count
    require_memory(size, "the reduced result", "Have `reduce` return less, or `store` it.")
    result = job.whole(template, lambda _, shape, dtype: np.empty(shape, dtype))
    outputs = {name: variable.values for name, variable in result.data_vars.items()}

    def work(number: int, pool: Pool) -> Failures:
        arrays, failures = job.arrays(number, template, pool)
        for name, values in arrays.items():
            outputs[name][tuple(job.region(number).values())] = values
        return failures

    # With blocks to spare, each thread takes whole ones, so that `reduce` runs in parallel too.
    threads = pool.workers if job.blocks >= 4 * pool.workers else 1
    return result, sum(pool.map(work, range(job.blocks), threads), Failures())
