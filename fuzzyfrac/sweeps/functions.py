"""A function's identity: its code, that of the user's functions it calls, and what they capture."""

import datetime
import enum
import functools
import gc
import numbers
import operator
import re
import site
import sys
import sysconfig
from collections import deque
from collections.abc import Iterator, Mapping, Sequence, Set
from contextlib import suppress
from pathlib import Path, PurePath
from types import BuiltinMethodType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import TypedDict

import numpy as np
import pandas as pd
import xarray as xr

from .digests import digest
from .spelling import is_same_code, names_in, spellings

MAX_DEPTH = 50
MAX_NAMED_ITEMS = 64  # A longer dict or tuple has one digest.
# The objects of these libraries are data. Others, such as locks, loggers and progress bars, hold
# values that differ from run to run, so only their type counts.
DATA_LIBRARIES = {"argparse", "fuzzyfrac", "scipy", "sklearn", "types"}

_PLAIN = {bool, int, float, str, type(None)}
_SPELLED = (
    *(numbers.Number, bytes, bytearray, range, slice, PurePath, re.Pattern, enum.Enum, np.dtype),
    *(datetime.date, datetime.time, datetime.timedelta),
)
_LIBRARIES = [
    Path(str(folder)).resolve()
    for folder in (
        *map(sysconfig.get_path, ("stdlib", "purelib", "platlib")),
        *site.getsitepackages(),
        site.getusersitepackages(),
        Path(__file__).parents[1],
    )
]
Parts = Iterator[tuple[str, object]]


class Identity(TypedDict):
    """Digests by the way to each thing, such as "reduce > settings['limit']"."""

    code: dict[str, dict[str, str]]
    constants: dict[str, str]


def identify(functions: Mapping[str, object]) -> Identity:
    walk = _Walk()
    for name, function in functions.items():
        walk.visit(name, function)
    return {"code": walk.code, "constants": walk.constants}


def unchanged(before: Identity, after: Identity) -> Identity:
    """Leave out what changed while the functions ran. A counter or a cache is no constant."""
    return {
        "code": before["code"],
        "constants": dict(sorted(before["constants"].items() & after["constants"].items())),
    }


def edited(stored: Identity, now: Identity) -> list[str]:
    """The functions whose code is certainly different."""
    return [
        way
        for way, code in stored["code"].items()
        if is_same_code(code, now["code"].get(way, {})) is False
    ]


def doubts(stored: Identity, now: Identity) -> list[str]:
    """What has changed, or cannot be compared, but need not affect the output."""
    return [way for way, x in stored["constants"].items() if now["constants"].get(way) != x] + [
        way for way, x in stored["code"].items() if not is_same_code(x, now["code"].get(way, {}))
    ]


class _Walk:
    def __init__(self) -> None:
        self.code: dict[str, dict[str, str]] = {}
        self.constants: dict[str, str] = {}
        self._seen: dict[int, tuple[str, object]] = {}  # Holding an object keeps its id unique.

    def visit(self, way: str, value: object, depth: int = 0) -> None:
        if (data := _as_data(value)) is not None:
            self.constants[way] = digest(data)
        elif id(value) in self._seen:
            self.constants[way] = digest(self._seen[id(value)][0])
        elif depth < MAX_DEPTH:
            self._seen[id(value)] = way, value
            if isinstance(value, FunctionType) and _is_users(value.__code__.co_filename):
                self.code[way] = spellings(value)
            else:
                self.constants[way] = digest(_label(value))
            first = len(self.constants)
            for step, part in _parts(value):
                self.visit(way + step, part, depth + 1)
            is_record = isinstance(value, Mapping | tuple) and len(value) <= MAX_NAMED_ITEMS
            if isinstance(value, Mapping | Sequence | Set) and not is_record:
                items = [self.constants.popitem() for _ in range(len(self.constants) - first)]
                self.constants[way] = digest(sorted((x[len(way) :], y) for x, y in items))
            if isinstance(value, tuple | frozenset):  # Whether equal ones are shared is chance.
                del self._seen[id(value)]


def _as_data(value: object) -> object:
    """What `digest` takes for a number, text or an array. Anything else gives None."""
    if isinstance(value, np.generic) and value.dtype.kind in "biufU":
        value = value.item()
    if type(value) in _PLAIN:
        return [value]
    if isinstance(value, list | tuple | deque) and set(map(type, value)) <= _PLAIN:
        return ["list", *value]
    if isinstance(value, (str, *_SPELLED)):
        return [str(value), _as_data(value.value) if isinstance(value, enum.Enum) else None]
    if isinstance(value, np.ma.MaskedArray):
        return [value.data, np.ma.getmaskarray(value)]
    if isinstance(value, np.ndarray | np.generic | pd.Index):
        return np.asarray(value)
    if isinstance(value, pd.Series | pd.DataFrame):
        return [np.asarray(x) for x in (value, *value.axes)]
    if isinstance(value, xr.Variable):  # A Dask array's name stands for its values.
        return [list(map(str, value.dims)), value.data.name if value.chunks else value.values]
    return None


def _label(value: object) -> object:
    """A library's function is known by name, so that upgrading the library changes nothing."""
    if isinstance(value, Mapping):
        return sorted(map(_key, value))
    if isinstance(value, tuple):
        return len(value)
    if isinstance(value, ModuleType):
        return value.__name__
    return getattr(value if callable(value) else None, "__name__", type(value).__name__)


def _key(key: object) -> str:
    return repr(key) if type(key) in _PLAIN else digest(identify({"": key})["constants"])


def _parts(value: object) -> Parts:
    """What a value holds, each with the step that leads to it."""
    if isinstance(value, FunctionType):
        yield from ((f" > {name}", part) for name, part in _captured(value))
    elif isinstance(value, xr.Dataset):
        yield ".variables", dict(value.variables)
    elif isinstance(value, Mapping):
        items = ((f"[{_key(key)}]", part) for key, part in value.items())
        yield from sorted(items, key=lambda item: item[0])
    elif isinstance(value, Sequence | Set):
        ordered = sorted(value, key=_key) if isinstance(value, Set) else value
        yield from ((f"[{i}]", part) for i, part in enumerate(ordered))
    elif isinstance(value, xr.DataArray):
        yield from ((".variable", value.variable), (".coords", dict(value.coords.variables)))
    elif isinstance(value, functools.partial):
        yield from ((".func", value.func), (".args", value.args), (".keywords", value.keywords))
    elif isinstance(value, MethodType):
        yield from ((".__func__", value.__func__), (".__self__", value.__self__))
    elif isinstance(value, BuiltinMethodType) and not isinstance(value.__self__, ModuleType):
        yield ".__self__", value.__self__
    elif isinstance(value, operator.itemgetter | operator.attrgetter | operator.methodcaller):
        yield ".arguments", value.__reduce__()
    elif isinstance(value, property):
        yield ".fget", value.fget
    elif isinstance(value, np.ufunc):  # Only the collector knows what np.frompyfunc wrapped.
        yield from ((".function", x) for x in gc.get_referents(value) if callable(x))
    elif not isinstance(value, ModuleType):
        yield from ((f".{name}", part) for name, part in sorted(_attributes(value).items()))


def _captured(function: FunctionType) -> Parts:
    code, variables = function.__code__, {}
    names, is_users = names_in(code), _is_users(code.co_filename)
    if is_users:
        variables = {
            x: function.__globals__[x] for x in names.outside & function.__globals__.keys()
        }
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # The variable has no value yet.
            variables[name] = cell.cell_contents
    for name, value in sorted(variables.items()):
        if isinstance(value, ModuleType):
            yield from _module_parts(name, value, names.attributes)
        elif not (name in names.grown and isinstance(value, list | set | deque)):
            yield name, value
    if is_users:
        last_first = reversed(code.co_varnames[: code.co_argcount])
        defaults = dict(zip(last_first, reversed(function.__defaults__ or ()), strict=False))
        yield from (defaults | (function.__kwdefaults__ or {})).items()
        yield from ((f".{name}", part) for name, part in sorted(vars(function).items()))


def _module_parts(name: str, module: ModuleType, attributes: set[str]) -> Parts:
    """The module, and what the code may read from it if it is the user's, as in config.LIMIT."""
    yield name, module
    if _is_users_module(module.__name__):
        for attribute in sorted(attributes & vars(module).keys()):
            part = vars(module)[attribute]
            if isinstance(part, ModuleType):
                yield from _module_parts(f"{name}.{attribute}", part, attributes - {attribute})
            else:
                yield f"{name}.{attribute}", part


def _attributes(value: object) -> dict[str, object]:
    kind = value if isinstance(value, type) else type(value)
    found: dict[str, object] = {}
    for base in reversed(kind.__mro__):
        if _is_users_module(base.__module__):
            found |= {x: y for x, y in vars(base).items() if x == "__call__" or x[:2] != "__"}
            found |= {"__init__": vars(base).get("__init__")} if value is kind else {}
    if value is kind:
        return found
    if _is_users_module(kind.__module__) or kind.__module__.partition(".")[0] in DATA_LIBRARIES:
        for base in kind.__mro__:
            slots = (x for x, y in vars(base).items() if isinstance(y, MemberDescriptorType))
            found |= {slot: getattr(value, slot, None) for slot in slots}
        return found | getattr(value, "__dict__", {})
    # Where decorators keep their function: Numba's, functools' and NumPy's.
    places = (
        ("__wrapped__", "func", "pyfunc") if callable(value) or hasattr(kind, "__get__") else ()
    )
    return {name: getattr(value, name) for name in places if hasattr(value, name)}


def _is_users_module(name: str) -> bool:
    module = sys.modules.get(name)
    # A notebook's __main__ has no file. Nor has a folder without __init__.py.
    places = [getattr(module, "__file__", None), *getattr(module, "__path__", ())]
    return name == "__main__" or module is None or any(x and _is_users(x) for x in places)


@functools.lru_cache(maxsize=1024)
def _is_users(file: str) -> bool:
    if file.startswith("<"):
        return not file.startswith("<frozen")
    return not any(map(Path(file).resolve().is_relative_to, _LIBRARIES))
