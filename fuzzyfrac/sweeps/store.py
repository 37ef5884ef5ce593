"""A sweep on disk: make or recognise its store, compute what that lacks, and give the result."""

import json
import math
import shutil
import uuid
from collections.abc import Hashable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import cast

import xarray as xr

from ..failures import Failures
from ..files import draft_in
from ..simulation.results import Values
from ..threads import Pool
from . import migration
from .chunks import Chunks
from .comparison import Comparison
from .fingerprint import GridSample, arguments
from .folder import FINISHED, MANIFEST, MARKERS, BusyError, DamageError, Folder, Writer, refusal
from .job import SweepJob
from .lazy import dask_result
from .manifest import (
    FORMAT_VERSION,
    Manifest,
    checked,
    failure_fields,
    failures_from,
    file_digest,
    file_digests,
    store_id,
    with_checksum,
)
from .schedule import each_block
from .skeleton import names_on_disk, write_skeleton

LEAST_SAMPLE = 3  # Points. A sample is otherwise one block's worth.


def stored_result(job: SweepJob, path: Path, pool: Pool) -> tuple[xr.Dataset, Failures]:
    folder = Folder(path)
    sample = _create(job, folder, pool) if folder.is_vacant() else None
    _version(folder, folder.attribute(MANIFEST))  # No lock may be left in someone else's folder.
    with ExitStack() as stack:
        # A finished store may be on a read-only disk, and any number of calls may read it.
        writer = None if folder.is_finished() else stack.enter_context(folder.locked())
        store = _Store(job, folder, stack, writer, *_recognised(job, folder, pool, sample))
        failures = store.complete(pool)
    return store.opened(), failures


def _create(job: SweepJob, folder: Folder, pool: Pool) -> GridSample | None:
    """Make an empty store. Gives the sample behind it, or None if another call made one first."""
    draft = draft_in(folder.path.parent)
    sample = GridSample(job, max(LEAST_SAMPLE, math.prod(job.shape)), pool)
    names = names_on_disk(job, sample.results)
    try:
        write_skeleton(job, sample.results, names, draft)
        manifest: Manifest = {
            "format_version": FORMAT_VERSION,
            "id": uuid.uuid4().hex,
            "arguments": arguments(job),
            "fingerprint": sample.fingerprint,
            "origin": {"revisions": sample.fingerprint["revisions"], "rounding": sample.rounding},
            "sample_points": sample.points,
            "layout": sample.layout,
            "labels": sample.labels,
            "block_shape": list(job.shape),
            "variables": {str(name): names[name] for name in sample.results},
            "files": file_digests(draft, draft.glob("*/**/*")),
        }
        Writer(Folder(draft), draft).describe(with_checksum(manifest), job.model.description, False)
        (draft / FINISHED).unlink()
        return sample if folder.move_in(draft) else None
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _version(folder: Folder, manifest: str) -> object:
    try:
        version = json.loads(manifest)["format_version"]
    except (ValueError, KeyError, TypeError):
        raise ValueError(f"{folder} has a damaged description; choose a new path") from None
    if version not in range(1, FORMAT_VERSION + 1):
        raise ValueError(f"{folder} has format version {version}; upgrade fuzzyfrac to open it")
    return version


def _recognised(
    job: SweepJob, folder: Folder, pool: Pool, sample: GridSample | None
) -> tuple[Manifest, GridSample]:
    """The store's description in today's format, if this call has the same arguments and layout."""
    text = folder.attribute(MANIFEST)  # Once, since another call may be migrating it.
    if (version := _version(folder, text)) == 1:
        return migration.from_version_1(job, folder, text, pool)
    try:
        record = checked(text)
    except ValueError:
        raise DamageError(
            f"{folder} is damaged: its description fails its checksum. Choose a new path."
        ) from None
    record["id"] = store_id(text)
    manifest = migration.from_version_2(job, record) if version == 2 else cast(Manifest, record)
    stored, now = manifest["arguments"], arguments(job)
    for name in now | stored:
        if stored.get(name) != now.get(name):
            raise refusal(folder, name)
    sample = sample or GridSample(job, manifest["sample_points"], pool)
    labels = manifest.get("labels", sample.labels)
    if sample.layout != manifest["layout"] or sample.labels != labels:
        raise refusal(
            folder, "reduce" if job.reduce else "layout", ": its variables or labels differ"
        )
    if version == 2:
        migration.compare_version_2_sample(json.loads(text)["outputs"], manifest, sample)
    return manifest, sample


class _Store:
    """A store that has this call's arguments."""

    def __init__(
        self,
        job: SweepJob,
        folder: Folder,
        stack: ExitStack,
        writer: Writer | None,
        manifest: Manifest,
        sample: GridSample,
    ) -> None:
        self.job, self.folder, self.manifest, self.sample = job, folder, manifest, sample
        self._stack, self._writer, self._is_version_1 = stack, writer, not manifest["files"]
        job.shape = tuple(manifest["block_shape"])
        self.template = sample.results.head(dict.fromkeys(job.grid.sizes, 1))  # Workers get a copy.
        names = {name: manifest["variables"][str(name)] for name in self.template}
        shapes = {name: x.shape[len(job.shape) :] for name, x in self.template.items()}
        self.chunks = Chunks(folder, names, shapes, job.grid, job.shape, self._is_version_1)

    @cached_property
    def writer(self) -> Writer:
        """Asking for it takes the lock."""
        writer = self._writer or self._stack.enter_context(self.folder.locked())
        _check_unchanged(self.folder, self.manifest["id"])
        return writer

    def complete(self, pool: Pool) -> Failures:
        """Check the stored blocks, and compute the rest."""
        blocks, is_finished = self.job.blocks, self.folder.is_finished()
        was_mended = self._mend_skeleton()
        failures = self._marked() if not is_finished else dict.fromkeys(range(blocks), Failures())
        held = list(failures) if self._is_version_1 else self._undamaged(list(failures), pool)
        missing = sorted(set(range(blocks)) - set(held))
        comparison = Comparison(self.job, self.manifest, self.sample)
        if comparison.needs_recheck:
            share = pool.part(len(held) / blocks)
            recomputed, self.manifest["origin"] = comparison.recheck(self.chunks, held, share)
            failures |= recomputed if self._is_version_1 else {}
        else:
            pool.report(len(held) / blocks)
        if self._is_version_1 and is_finished:
            self.manifest["failures"] = failure_fields(sum(failures.values(), Failures()))
        if is_finished and not missing:
            if comparison.needs_recheck or was_mended or (self.folder.path / MARKERS).exists():
                # This only spares the next call a recheck, and tidies up after a killed one.
                with suppress(OSError, BusyError):
                    self._adopt(held, failures)
            return failures_from(self.manifest["failures"])
        if self.manifest["origin"]["rounding"] != self.sample.rounding:
            self.manifest["origin"]["rounding"] = None
        self._adopt(held, failures)
        task = _BlockWriter(self.job, self.template, self.chunks, self.writer)
        share = pool.part(len(missing) / blocks)
        computed = each_block(task, missing, share, lambda: len(self.folder.marked()))
        if not is_finished:
            failures.update(zip(missing, computed, strict=True))
            self.manifest["failures"] = failure_fields(sum(failures.values(), Failures()))
            self._describe(is_finished=True)
        return failures_from(self.manifest["failures"])

    def _marked(self) -> dict[int, Failures]:
        """The blocks that have a readable marker. The recheck gives version 1's failures."""
        marked = {}
        for number in (x for x in self.folder.marked() if x < self.job.blocks):
            with suppress(ValueError, TypeError, FileNotFoundError):
                text = self.folder.marker(number).read_text("utf-8")
                marked[number] = Failures() if self._is_version_1 else failures_from(checked(text))
        return marked

    def _undamaged(self, numbers: list[int], pool: Pool) -> list[int]:
        def is_whole(number: int, pool: Pool) -> bool:
            try:
                for name in self.chunks.names:
                    self.chunks.read(name, number)
            except DamageError:
                return False
            return True

        checks = pool.part(0.0).map(is_whole, numbers, len(numbers))
        return [number for number, check in zip(numbers, checks, strict=True) if check]

    def _mend_skeleton(self) -> bool:
        """Write again the labels and the metadata of each array in which those are damaged."""
        path, files = self.folder.path, self.manifest["files"]
        damaged = {x.partition("/")[0] for x, y in files.items() if file_digest(path / x) != y}
        if not damaged:
            return False
        draft, names = draft_in(self.writer.drafts), names_on_disk(self.job, self.template)
        write_skeleton(self.job, self.template, {**names, **self.chunks.names}, draft)
        fresh = file_digests(draft, (x for array in damaged for x in (draft / array).rglob("*")))
        for name, expected in fresh.items():
            if file_digest(path / name) != expected:
                self.writer.write(path / name, (draft / name).read_bytes())
        sound = {x: y for x, y in files.items() if x.partition("/")[0] not in damaged}
        self.manifest["files"] = sound | fresh
        return True

    def _adopt(self, held: list[int], failures: dict[int, Failures]) -> None:
        """Record that the blocks agree with this call. The description is written last."""
        is_finished = self.folder.is_finished()
        if self._is_version_1:
            self.manifest["files"] = migration.add_checksums(self.chunks, held, self.writer)
            for number in () if is_finished else held:
                _mark(self.writer, number, failures[number])
            self.chunks = replace(self.chunks, omits_blanks=False)
        self.manifest["fingerprint"] = self.sample.fingerprint
        self.manifest["labels"] = self.sample.labels
        self._describe(is_finished)

    def _describe(self, is_finished: bool) -> None:
        self.writer.describe(with_checksum(self.manifest), self.job.model.description, is_finished)

    def opened(self) -> xr.Dataset:
        """The call's own labels, around values that are read and checked when they are needed."""
        key = f"sweep-store-{uuid.uuid4().hex}"
        reader = _BlockReader(self.chunks, self.manifest["id"])
        reads = {name: partial(_BlockReader.read, name=name) for name in self.template}
        return dask_result(self.job, self.template, {key: reader}, lambda x, i: (reads[x], key, i))


@dataclass(frozen=True, eq=False)
class _BlockWriter:
    job: SweepJob
    template: xr.Dataset
    chunks: Chunks
    writer: Writer

    def __call__(self, number: int, pool: Pool) -> Failures:
        arrays, failures = self.job.arrays(number, self.template, pool)
        for name, values in arrays.items():
            self.chunks.write(name, number, values, self.writer)
        _mark(self.writer, number, failures)
        return failures


def _mark(writer: Writer, number: int, failures: Failures) -> None:
    writer.write(writer.folder.marker(number), with_checksum(failure_fields(failures)))


@dataclass(frozen=True, eq=False)
class _BlockReader:
    chunks: Chunks
    store_id: str

    def read(self, number: int, name: Hashable) -> Values:
        try:
            return self.chunks.read(name, number)
        finally:
            _check_unchanged(self.chunks.folder, self.store_id)


def _check_unchanged(folder: Folder, expected_id: str) -> None:
    with suppress(ValueError):
        if store_id(folder.attribute(MANIFEST)) == expected_id:
            return
    raise FileNotFoundError(
        f"{folder} has been deleted or replaced since ff.sweep opened it. To keep a result "
        "without its store, call .load() on it first."
    )
