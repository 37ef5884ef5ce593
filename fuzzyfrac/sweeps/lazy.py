"""A sweep as Dask arrays: one task for each block."""

import itertools
import operator
import uuid
from collections.abc import Callable, Hashable
from dataclasses import dataclass

import dask.array as da
import numpy as np
import xarray as xr

from ..simulation.results import Values
from ..threads import Pool
from .job import SweepJob
from .remote import held_warnings, this_process

Task = tuple[object, ...]


def lazy_result(job: SweepJob, template: xr.Dataset) -> xr.Dataset:
    shared = f"sweep-job-{uuid.uuid4().hex}"
    tasks: dict[Hashable, object] = {shared: _Blocks(job, template, this_process())}
    tasks.update(((f"run-{shared}", i), (_Blocks.compute, shared, i)) for i in range(job.blocks))

    def task_for(name: Hashable, number: int) -> Task:
        return operator.itemgetter(name), (f"run-{shared}", number)

    return dask_result(job, template, tasks, task_for)


def dask_result(
    job: SweepJob,
    template: xr.Dataset,
    shared: dict[Hashable, object],
    task_for: Callable[[Hashable, int], Task],
) -> xr.Dataset:
    """The whole result, from a task for each variable and block, and the tasks that those need."""

    def make(name: Hashable, shape: tuple[int, ...], dtype: np.dtype[np.generic]) -> da.Array:
        key, origin = f"{name}-{uuid.uuid4().hex}", (0,) * (len(shape) - len(job.shape))
        places = itertools.product(*map(range, job.grid.block_counts(job.shape)))
        tasks = {(key, *place, *origin): task_for(name, i) for i, place in enumerate(places)}
        return da.Array({**shared, **tasks}, key, job.chunk_shape(shape), dtype, shape=shape)

    return job.whole(template, make)


@dataclass(frozen=True, eq=False)
class _Blocks:
    job: SweepJob
    template: xr.Dataset
    caller: str

    def compute(self, number: int) -> dict[Hashable, Values]:
        with held_warnings(self.caller) as held:
            # Dask runs blocks side by side, so each takes one thread.
            arrays, failures = self.job.arrays(number, self.template, Pool.create(1))
            failures.warn(self.job.options.span)
        for message, category in held:
            import distributed  # Slow to import, and most sweeps give no warning.

            distributed.warn(message, category)
        return arrays
