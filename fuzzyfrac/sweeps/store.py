"""A sweep on disk: a Zarr group that survives a kill at any moment.

Until every block is written, the group's own metadata waits in UNFINISHED instead of zarr.json,
so no reader can open it. A block counts once its marker is in DONE, which is written last.
"""

import json
import math
import os
import shutil
import threading
import warnings
from pathlib import Path
from typing import Any

import dask
import dask.array as da
import xarray as xr
import zarr

from ..files import draft_of, write_atomically
from ..simulation.failures import Failures
from ..threads import Pool
from .fingerprint import fingerprint, is_same_witness, witness
from .job import Job
from .lazy import chunks_of

FORMAT_VERSION = 1
FINISHED, UNFINISHED, DONE = "zarr.json", "unfinished.json", "unfinished.blocks"
MANIFEST = "fuzzyfrac_sweep"  # The attribute that describes the sweep, as a JSON string.


def stored_result(job: Job, path: Path, pool: Pool) -> tuple[xr.Dataset, Failures]:
    is_new = not path.exists() or (path.is_dir() and not any(path.iterdir()))
    template = _create(job, path, pool) if is_new else _resume(job, path, pool)
    metadata, manifest = _read_manifest(path)
    if not (path / FINISHED).exists():
        (path / DONE).mkdir(exist_ok=True)
        failures = _Writer(job, template, path).finish_blocks(pool)
        metadata["attributes"][MANIFEST] = json.dumps(manifest := manifest | {"trouble": failures})
        write_atomically(path / FINISHED, json.dumps(metadata))
    (path / UNFINISHED).unlink(missing_ok=True)
    shutil.rmtree(path / DONE, ignore_errors=True)
    result = xr.open_zarr(path)
    del result.attrs[MANIFEST]
    if "state" in result.indexes:
        result = result.assign_coords(state=result["state"].values.tolist())
    return result[list(template.data_vars)].drop_encoding(), Failures(*manifest["trouble"])


def _create(job: Job, path: Path, pool: Pool) -> xr.Dataset:
    """Make an empty store in one atomic step, and give a sample of its layout."""
    points = 1 if job.reduce is None else math.prod(job.shape)
    template, draft = job.sample(points, pool), draft_of(path)
    for name, variable in template.variables.items():
        if "/" in str(name) or (name in template.data_vars and variable.dtype.kind not in "biuf"):
            raise ValueError(
                f"store holds real numbers under names with no '/'; got {name!r} of "
                f"{variable.dtype}"
            )
    manifest = {
        "format_version": FORMAT_VERSION,
        "fingerprint": fingerprint(job),
        "block_shape": job.shape,
        "witness_points": points,
        "witness": witness(template) if job.reduce else {},
    }
    blank = job.whole(
        template, lambda _, shape, dtype: da.zeros(shape, dtype=dtype, chunks=chunks_of(job, shape))
    )
    # Zarr has no standard for NumPy's fixed-width strings.
    texts = {
        name: x.astype(object) for name, x in blank.coords.variables.items() if x.dtype.kind == "U"
    }
    blank = blank.assign_coords(texts).assign_attrs({MANIFEST: json.dumps(manifest)})
    try:
        with warnings.catch_warnings():  # Zarr warns if it consolidates, and xarray if it has not.
            warnings.filterwarnings("ignore", "Consolidated metadata")
            blank.to_zarr(draft, compute=False, consolidated=True, zarr_format=3)
        (draft / FINISHED).rename(draft / UNFINISHED)
        if path.exists():
            path.rmdir()
        draft.rename(path)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return template


def _read_manifest(path: Path) -> tuple[Any, dict[str, Any]]:
    try:
        name = FINISHED if (path / FINISHED).exists() else UNFINISHED
        metadata = json.loads((path / name).read_text(encoding="utf-8"))
        manifest = json.loads(metadata["attributes"][MANIFEST])
        version = manifest["format_version"]
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
        raise ValueError(
            f"store={str(path)!r} holds something other than a sweep; choose a new path"
        ) from None
    if version != FORMAT_VERSION:
        raise ValueError(
            f"store={str(path)!r} has format version {version}; upgrade fuzzyfrac to open it"
        )
    return metadata, manifest


def _resume(job: Job, path: Path, pool: Pool) -> xr.Dataset:
    """Refuse another sweep's store. Take up this one's blocks, and give a sample of its layout."""
    manifest = _read_manifest(path)[1]
    different = [
        name for name, digest in fingerprint(job).items() if manifest["fingerprint"][name] != digest
    ]
    if not different:
        template = job.sample(manifest["witness_points"], pool)
        if job.reduce is None or is_same_witness(witness(template), manifest["witness"]):
            job.shape = tuple(manifest["block_shape"])
            return template
    raise ValueError(
        f"store={str(path)!r} holds a sweep with a different {(different or ['reduce'])[0]}. "
        "Repeat the call that made it, or choose a new path."
    )


class _Writer:
    def __init__(self, job: Job, template: xr.Dataset, path: Path) -> None:
        self.job, self.template, self.path = job, template, path

    def write(self, number: int, workers: int) -> None:
        arrays, failures = self.job.arrays(number, self.template, Pool.create(workers))
        for name, values in arrays.items():
            array = zarr.open_array(self.path / name, mode="r+")
            array[tuple(self.job.region(number).values())] = values
        write_atomically(self.path / DONE / str(number), json.dumps(failures))

    def _done(self) -> list[str]:
        return [name for name in os.listdir(self.path / DONE) if name.isdigit()]

    def finish_blocks(self, pool: Pool) -> Failures:
        missing = sorted(set(range(self.job.blocks)) - set(map(int, self._done())))
        stop = threading.Event()

        def watch() -> None:
            """The markers show the progress on any scheduler."""
            reported = 0
            while not stop.wait(max(0.1, reported * 1e-5)):
                count = len(self._done())
                pool.report((count - reported) / self.job.blocks)
                reported = count

        watcher = threading.Thread(target=watch)
        watcher.start()
        try:
            shared, workers = (
                dask.delayed(self, traverse=False),
                pool.workers if len(missing) == 1 else 1,
            )
            tasks = [
                dask.delayed(_Writer.write, pure=False)(shared, number, workers)
                for number in missing
            ]
            dask.compute(tasks, num_workers=pool.workers)
        finally:
            stop.set()
            watcher.join()
        markers = (self.path / DONE / str(number) for number in range(self.job.blocks))
        return sum((Failures(*json.loads(marker.read_text())) for marker in markers), Failures())
