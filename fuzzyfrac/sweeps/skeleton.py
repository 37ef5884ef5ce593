"""An empty Zarr group for a result, as plain `xarray.open_zarr` should see it.

`sweep` takes only the variables' values from a store. Its labels come from the call, so what Zarr
or a file system cannot hold as it is may be respelled here.
"""

import json
import re
import unicodedata
from collections.abc import Hashable, Mapping
from pathlib import Path

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr
from zarr.codecs import Crc32cCodec, ZstdCodec

from .folder import FINISHED, LOCK, MANIFEST, MARKERS, UNFINISHED
from .job import SweepJob

_UNSAFE = re.compile(r'[\x00-\x20<>:"|?*]|^\.|\.$|^_(?=_)')
_TAKEN = {"", FINISHED, UNFINISHED, MARKERS, LOCK, "aux", "con", "nul", "prn"}
_TAKEN |= {f"{port}{i}" for port in ("com", "lpt") for i in range(10)}  # Windows' devices.
_MAX_NAME = 60  # A character takes up to 4 of a file name's 255 bytes.
# Readers take these as orders to transform the values.
_DECODED = {"_FillValue", "_Unsigned", "_Encoding", "add_offset", "scale_factor", "missing_value"}
_DECODED |= {"calendar", "coordinates", "dtype", MANIFEST}


def names_on_disk(job: SweepJob, template: xr.Dataset) -> dict[Hashable, str]:
    """Names that stay apart on every file system, where k and K may be the same folder."""
    for name, variable in template.data_vars.items():
        if variable.dtype.kind not in "biuf":
            raise ValueError(f"store holds real numbers, but {name!r} is of {variable.dtype}")
    labels = job.grid.labels.variables
    names, taken = {}, set(_TAKEN)
    for name in dict.fromkeys([*(x for x in template.variables if x not in labels), *labels]):
        if {"/", "\\"} & set(str(name)):
            raise ValueError(
                f"store cannot hold the name {name!r}, since Zarr reads / and \\ as folders. "
                "Rename it: letters of any alphabet will do."
            )
        safe = _UNSAFE.sub("-", str(name)[:_MAX_NAME])
        while _folded(safe) in taken or (safe != name and safe in {*template.dims, *labels}):
            safe += "_"
        names[name] = safe
        taken.add(_folded(safe))
    return names


def _folded(name: str) -> str:
    return unicodedata.normalize("NFD", name.casefold())


def write_skeleton(
    job: SweepJob, template: xr.Dataset, names: Mapping[Hashable, str], path: Path
) -> None:
    """Write everything but the variables' chunks."""
    # One Dask chunk each, which is never computed: a task for each block would take long.
    whole = job.whole(template, lambda _, shape, dtype: da.zeros(shape, dtype=dtype, chunks=-1))
    variables = {}
    for name, x in whole.variables.items():
        is_label = name in whole.coords
        if is_label and isinstance(whole.indexes.get(name), pd.MultiIndex) and name in whole.dims:
            continue  # Its levels stay.
        data = np.asarray(x.data) if is_label else x.data
        if data.dtype.kind not in "biufmM":  # Zarr has no standard for NumPy's own strings.
            data = np.vectorize(str, otypes=[object])(data)
        # On doubles, higher levels take twice as long and save nothing.
        encoding: dict[str, object] = {"compressors": [ZstdCodec(level=1), Crc32cCodec()]}
        if not is_label:
            encoding["chunks"] = tuple(max(1, side) for side in job.chunk_shape(x.shape))
        attrs = _inert(x.attrs, data.dtype.kind in "mM")
        if names[name] != name:
            attrs["original_name"] = str(name)
        dims = [names.get(dim, str(dim)) for dim in x.dims]
        variables[name] = xr.Variable(dims, data, attrs, encoding)
    blank = xr.Dataset(
        {names[name]: variables.pop(name) for name in whole.data_vars},
        {names[name]: x for name, x in variables.items()},
        _inert(whole.attrs),
    )
    blank.to_zarr(path, compute=False, consolidated=False, zarr_format=3, safe_chunks=False)
    # xarray warns if the group does not list its arrays, and Zarr warns if it is asked to.
    arrays = {x.parent.name: json.loads(x.read_bytes()) for x in sorted(path.glob(f"*/{FINISHED}"))}
    listing = {"kind": "inline", "must_understand": False, "metadata": arrays}
    group = json.loads((path / FINISHED).read_bytes()) | {"consolidated_metadata": listing}
    (path / FINISHED).write_text(json.dumps(group), encoding="utf-8")


def _inert(attrs: Mapping[Hashable, object], is_time: bool = False) -> dict[str, object]:
    """Attributes that JSON can hold, and that no reader acts on."""

    def plain(value: object) -> object:
        try:
            return json.loads(json.dumps(value, default=_listed))
        except (TypeError, ValueError):
            return str(value)

    def is_decoded(key: Hashable) -> bool:
        return key in _DECODED or (key == "units" and (is_time or "since" in str(attrs[key])))

    return {f"{'original_' * is_decoded(key)}{key}": plain(x) for key, x in attrs.items()}


def _listed(value: object) -> object:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)
