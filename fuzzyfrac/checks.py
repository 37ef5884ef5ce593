"""Arguments are checked and converted here, once, before any work starts."""

import difflib
import math
import operator
import reprlib
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import SupportsIndex, cast

import numpy as np
import pandas as pd
import psutil
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]

MAX_STEPS = 10**10
OPERATORS = ("riemann-liouville", "caputo")
_MEMORY_BYTES = psutil.virtual_memory().total
_UNCHECKED_BYTES = 2**24  # Reading a container's limit would take longer than a short run.
_OWN_GROUPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# Linux's control groups, versions 2 and 1: the controller, its limit, its use, and a prefix for
# the statistics that include the groups below.
_MEMORY_CONTROLLERS = (
    ("", "memory.max", "memory.current", ""),
    ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
)


def brief(value: object) -> str:
    """A value as an error message shows it."""
    return reprlib.repr(value.tolist() if isinstance(value, np.generic) else value)


def real_array(
    name: str, value: object, *, allow_nan: bool = False, allow_inf: bool = False, copy: bool = True
) -> Floats:
    """A C-ordered float64 array: a fresh one, unless `copy` is false."""
    try:
        if isinstance(value, list | tuple) and np.ma.MaskedArray in map(type, value):
            value = np.ma.stack(value)
        array = np.asarray(value)
        if array.dtype == object and not any(isinstance(x, str | bytes | None) for x in array.flat):
            array = np.where(pd.isna(array), np.nan, array).astype(float)
    except (TypeError, ValueError, OverflowError):
        array = np.asarray(None)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must be real numbers in a regular array; got {brief(value)}")
    require_memory(8 * array.size, name, "Pass a smaller array.")
    array = np.array(array, dtype=float, order="C", copy=copy or None)
    if isinstance(value, np.ma.MaskedArray):
        array = np.where(np.ma.getmaskarray(value), np.nan, array)
    if not np.isfinite(array).all():
        bad = (np.isnan(array) & (not allow_nan)) | (np.isinf(array) & (not allow_inf))
        if bad.any():
            place = f" at index {np.argwhere(bad)[0].tolist()}" if array.ndim else ""
            raise ValueError(f"{name} must be finite; got {array[bad][0]}{place}")
    return array


def as_written(numbers: object) -> object:
    """Times in float32 as they were typed: 0.1, and not 0.10000000149, which comes after it."""
    if isinstance(numbers, list | tuple) and any(isinstance(x, np.float32) for x in numbers):
        return [as_written(x) for x in numbers]
    if getattr(numbers, "dtype", None) == np.float32:
        return np.asarray(numbers).astype(str).astype(float)
    return numbers


def real_number(name: str, value: object) -> float:
    if isinstance(value, float) and math.isfinite(value):
        return float(value)
    array = real_array(name, value)
    if array.ndim:
        raise ValueError(f"{name} must be one number; got an array of shape {array.shape}")
    return float(array)


def positive_number(name: str, value: object) -> float:
    number = real_number(name, value)
    if number <= 0:
        raise ValueError(f"{name} must be greater than 0; got {number:g}")
    return number


def unit_interval(name: str, value: object, *, keep_tiny: bool = False) -> Floats:
    """Numbers in [0, 1]. One that misses a limit by rounding, as np.arange's do, is that limit."""
    array = real_array(name, value)
    rounding = 1e-6 if getattr(value, "dtype", None) == np.float32 else 1e-13
    outside = abs(array - 0.5) > 0.5 + rounding
    if outside.any():
        raise ValueError(f"{name} must lie in [0, 1]; got {array[outside][0]}")
    array[array <= (0 if keep_tiny else rounding)] = 0
    array[array >= 1 - rounding] = 1
    return array


def whole_number(name: str, value: object, least: int, most: int) -> int:
    """An integer, or a float such as 1e6 that is one."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        value = int(value)
    try:
        number = operator.index(cast(SupportsIndex, None if isinstance(value, bool) else value))
    except TypeError:
        raise TypeError(f"{name} must be a whole number; got {brief(value)}") from None
    if not least <= number <= most:
        raise ValueError(f"{name} must be from {least} to {most:,}; got {brief(number)}")
    return number


def flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False; got {brief(value)}")
    return bool(value)


def one_of(name: str, value: object, choices: Collection[str]) -> str:
    """The value, if it is a choice. Otherwise an error that offers the nearest spelling."""
    if isinstance(value, str) and value in choices:
        return str(value)
    some = list(choices)[:5000]
    nearest = difflib.get_close_matches(str(value), some, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    listed = ", ".join(map(repr, some[:12])) + (", …" if len(some) > 12 else "")
    error = ValueError if isinstance(value, str) else TypeError
    raise error(f"{name} cannot be {brief(value)}.{hint} Choose from {listed}.")


def instance_of(name: str, value: object, kind: object, description: str) -> None:
    # To mypy, `Callable` is no class, so `kind` cannot be annotated as one.
    if not isinstance(value, cast(type, kind)):
        raise TypeError(f"{name} must be {description}; got {brief(value)}")


def require_memory(size: float, what: str, way_out: str) -> None:
    if size <= _UNCHECKED_BYTES:
        return
    if size > 0.8 * _MEMORY_BYTES:
        raise MemoryError(
            f"{what} would take {_amount(size)}, and this machine has {_amount(_MEMORY_BYTES)}. "
            f"{way_out}"
        )
    for limit, held in _container_limits():
        if size > min(0.8 * limit, limit - held):
            in_use = f", of which {_amount(held)} is in use" if held else ""
            raise MemoryError(
                f"{what} would take {_amount(size)}, and this container or job has a limit of "
                f"{_amount(limit)}{in_use}. {way_out}"
            )


def _amount(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"


def _container_limits() -> Iterator[tuple[int, int]]:
    """For each control group around this process: its limit, and the bytes that it cannot free."""
    own = {}
    with suppress(OSError):
        rows = (line.split(":", 2) for line in _OWN_GROUPS.read_text().splitlines())
        own = {name: path for _, names, path in rows for name in names.split(",")}
    for controller, limit_file, use_file, prefix in _MEMORY_CONTROLLERS:
        group = Path(own.get(controller, "").lstrip("/"))
        for folder in (_GROUPS / controller / x for x in (group, *group.parents)):
            # A container may not see the groups above it, and "max" means no limit.
            with suppress(OSError, ValueError):
                limit = int((folder / limit_file).read_text())
                if limit < _MEMORY_BYTES:
                    held = _held_bytes(folder, use_file, prefix)
                    yield limit, held if held <= limit else 0  # Past it, the count is not usable.


def _held_bytes(group: Path, use_file: str, prefix: str) -> int:
    """Caches of files do not count, since the system drops them to make room."""
    with suppress(OSError, ValueError):
        counts = dict(map(str.split, (group / "memory.stat").read_text().splitlines()))
        caches = ("active_file", "inactive_file", "slab_reclaimable")
        cached = sum(int(counts.get(prefix + name, 0)) for name in caches)
        return max(0, int((group / use_file).read_text()) - cached)
    return 0
