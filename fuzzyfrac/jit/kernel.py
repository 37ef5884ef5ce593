"""Compile a kernel with Numba on its first call, and cache it on disk."""

import contextlib
import hashlib
from collections import deque
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any, ClassVar, cast

import numba
import numpy as np
from numba.core import cgutils, types
from numba.extending import intrinsic

from ..checks import require_memory
from . import elementary  # noqa: F401 (teaches packs NumPy's functions)
from .arrays import Array, Scratch
from .values import DOUBLE, INDEX, Int, Pack, splat, target


class Workspace:
    """One thread's scratch buffer. It grows to whatever a kernel asks for.

    Small buffers are handed on, since touching fresh pages takes longer than a short run.
    """

    _spare: ClassVar[deque[Any]] = deque(maxlen=16)

    def __init__(self) -> None:
        try:
            self.buffer = self._spare.pop()
        except IndexError:
            self.buffer = np.empty(0)

    def __del__(self) -> None:
        if self.buffer.nbytes <= 2**22:
            self._spare.append(self.buffer)


def kernel(body: Callable[..., None]) -> Callable[..., None]:
    """Turn `body(scratch, *arguments)` into the compiled `function(workspace, *arguments)`.

    Arguments are integers, floats, named tuples of arguments, and C-ordered arrays of
    float64 or int64. The function releases the GIL.
    """

    def signature(typing_context: Any, buffer: Any, arguments: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, codes: Any) -> Any:
            target.context, target.builder, target.out_of_bounds = context, builder, None
            body(Scratch(_symbolic(buffer, codes[0])), *_symbolic(arguments, codes[1]))
            return INDEX(0)

        return types.int64(buffer, arguments), generate

    _BODIES[name := f"{body.__module__}.{body.__name__}"] = intrinsic(signature)

    def run(workspace: Workspace, *arguments: Any) -> None:
        while needed := _compiled(name)(workspace.buffer, arguments):
            require_memory(8 * needed, "the working memory", "Use fewer states or steps.")
            workspace.buffer = np.empty(needed)

    return run


_BODIES: dict[str, Any] = {}


def _entry(buffer: Any, arguments: Any) -> Any:
    return body(buffer, arguments)  # type: ignore[name-defined]  # noqa: F821


@cache
def _compiled(name: str) -> Any:
    # The body goes in as a global: Numba's cache never finds a closure again in a new process.
    entry = FunctionType(_entry.__code__, {"body": _BODIES[name], "__name__": __name__})
    # The cache file takes this name. Numba itself would notice edits to this one file only.
    entry.__qualname__ = f"{name.rpartition('.')[2]}_{_source_digest()}"
    function = numba.njit(entry, nogil=True, error_model="numpy")
    with contextlib.suppress(RuntimeError):  # No folder is writable: compile in every process.
        function.enable_caching()
    return function


@cache
def _source_digest() -> str:
    package = Path(__file__).parents[1]
    digest = hashlib.sha256(str(numba.config.BOUNDSCHECK).encode())  # type: ignore[attr-defined]
    for folder in ("jit", "operations", "engine"):
        for path in sorted((package / folder).glob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


def _symbolic(kind: Any, code: Any) -> Any:
    """A Numba argument as the kernel's body sees it."""
    builder = target.builder
    if isinstance(kind, types.BaseTuple):
        items = map(_symbolic, cast(Any, kind), cgutils.unpack_tuple(builder, code))
        return getattr(kind, "instance_class", lambda *items: items)(*items)
    if isinstance(kind, types.Array) and kind.layout == "C":
        array = target.context.make_array(kind)(target.context, builder, code)
        shape = [Int(size) for size in cgutils.unpack_tuple(builder, array.shape)]
        return Array(array.data, {types.float64: DOUBLE, types.int64: INDEX}[kind.dtype], shape)
    return {types.int64: Int, types.float64: lambda code: Pack(splat(code))}[kind](code)
