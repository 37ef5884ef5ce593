"""A sweep as Dask arrays: one task for each block."""

import itertools
import operator
import uuid
from typing import Any

import dask.array as da
import xarray as xr

from ..threads import Pool
from .job import Job


def lazy_result(job: Job, template: xr.Dataset) -> xr.Dataset:
    token = uuid.uuid4().hex
    shared = f"sweep-job-{token}"
    tasks: dict[Any, Any] = {shared: _Blocks(job, template)}
    tasks |= {(f"sweep-{token}", i): (_Blocks.compute, shared, i) for i in range(job.blocks)}

    def make(name: Any, shape: tuple[int, ...], dtype: Any) -> Any:
        key, origin = f"{name}-{token}", (0,) * (len(shape) - len(job.shape))
        places = itertools.product(*map(range, job.grid.block_counts(job.shape)))
        picks = {
            (key, *place, *origin): (operator.itemgetter(name), (f"sweep-{token}", number))
            for number, place in enumerate(places)
        }
        return da.Array(tasks | picks, key, chunks_of(job, shape), dtype, shape=shape)

    return job.whole(template, make)


def chunks_of(job: Job, shape: tuple[int, ...]) -> tuple[int, ...]:
    return job.shape + shape[len(job.shape) :]


class _Blocks:
    def __init__(self, job: Job, template: xr.Dataset) -> None:
        self.job, self.template = job, template

    def compute(self, number: int) -> dict[Any, Any]:
        # Dask runs blocks side by side, so each takes one thread.
        arrays, failures = self.job.arrays(number, self.template, Pool.create(1))
        failures.warn()
        return arrays
