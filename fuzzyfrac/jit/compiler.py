"""Compile a kernel's body with Numba, and cache it on disk. Only this file knows Numba."""

import contextlib
import hashlib
import inspect
import pickle
from collections.abc import Callable
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
from llvmlite import binding, ir
from numba import types
from numba.core import caching, cgutils, config, registry, serialize
from numba.extending import intrinsic

from ..checks import Floats
from .arrays import Doubles, Ints, Scratch
from .emitter import KernelError, allocate, block, emitter
from .values import INDEX, Int, Pack, splat

Compiled = Callable[[Floats, tuple[object, ...]], int]


def compile_kernel(body: Callable[..., None], source_digest: str | None) -> Compiled:
    """`function(buffer, arguments)`, which gives 0, or else the size of buffer that it needs."""

    def signature(typing_context: object, buffer: Any, arguments: Any) -> object:
        def generate(context: Any, builder: ir.IRBuilder, _: object, codes: Any) -> ir.Value:
            _optimise_once(context.active_code_library)
            return _emit(body, context, builder, types.Tuple([buffer, arguments]), codes)

        return types.int64(buffer, arguments), generate

    # The body goes in as a global: Numba's cache never finds a closure again in a new process.
    entry = FunctionType(_entry.__code__, {"body": intrinsic(signature), "__name__": __name__})
    entry.__qualname__ = body.__name__
    # A kernel only borrows its arrays, so it needs no reference counts (Numba's runtime, NRT).
    options = {"nopython": True, "nogil": True, "no_cfunc_wrapper": True, "_nrt": False}
    # Not `njit`, which NUMBA_DISABLE_JIT turns off: a kernel cannot run as plain Python.
    function = registry.CPUDispatcher(entry, targetoptions=options)
    if source_digest is not None:
        with contextlib.suppress(RuntimeError):  # No folder is writable: compile in every process.
            function._cache = caching.FunctionCache(entry)
            identity = (source_digest, body.__module__, numba.__version__, config.BOUNDSCHECK)
            function._cache._cache_file = _CacheFile(function._cache, identity)
            # Numba would first import all that it can compile, which a cached kernel never needs.
            function._cache.load_overload = function._cache._load_overload
    compiled: Compiled = function
    return compiled


def _optimise_once(library: Any) -> None:
    """In place of Numba's three pipelines, which take four times as long and gain nothing here.

    A kernel is vector code already, with nothing to inline.
    """

    def optimise(module: binding.ModuleRef) -> None:
        for function in (x for x in module.functions if not x.is_declaration):
            tuning = binding.create_pipeline_tuning_options(speed_level=1)
            passes = binding.create_pass_builder(library.codegen._tm, tuning)
            passes.getFunctionPassManager().run(function, passes)

    library._optimize_functions, library._optimize_final_module = optimise, lambda: None


def _entry(buffer: object, arguments: object) -> object:
    return body(buffer, arguments)  # type: ignore[name-defined]  # noqa: F821


def _emit(
    body: Callable[..., None], context: Any, builder: ir.IRBuilder, kinds: Any, codes: Any
) -> ir.Value:
    def symbolic(kind: Any, code: ir.Value) -> object:
        if isinstance(kind, types.BaseTuple):
            items = map(symbolic, kind.types, cgutils.unpack_tuple(builder, code))
            return getattr(kind, "instance_class", lambda *items: items)(*items)
        if isinstance(kind, types.Array) and kind.layout == "C" and kind.dtype in arrays:
            array = context.make_array(kind)(context, builder, code)
            shape = [Int(size) for size in cgutils.unpack_tuple(builder, array.shape)]
            return arrays[kind.dtype](array.data, shape, not kind.mutable)
        if kind not in (types.int64, types.float64):
            raise KernelError(f"a kernel cannot take {kind}")
        return Int(code) if kind == types.int64 else Pack(splat(code))

    def leave(code: ir.Value) -> None:
        builder.store(code, result)
        builder.branch(done)

    def fail() -> None:
        context.call_conv.return_user_exc(builder, IndexError, ("index is out of bounds",))

    arrays = {types.float64: Doubles, types.int64: Ints}
    emitter.builder, emitter.blocks, emitter.root = builder, [], inspect.currentframe()
    emitter.sums_in_registers = 24 if "+avx512f" in context.codegen().magic_tuple()[2] else 6
    emitter.fail_out_of_bounds = fail if context.enable_boundscheck else None
    emitter.out_of_bounds, emitter.leave = None, leave
    emitter.subroutines = emitter.borrow = None
    result, done = allocate(INDEX(0)), builder.append_basic_block("leave")
    with block():
        buffer, arguments = map(symbolic, kinds.types, codes)
        assert isinstance(buffer, Doubles) and isinstance(arguments, tuple)
        body(Scratch(buffer), *arguments)
    builder.branch(done)
    builder.position_at_end(done)
    return builder.load(result)


class _CacheFile:
    """In place of Numba's, which fails on a damaged file or a full disk, and runs a corrupt one.

    Each file stands alone, so machines that share a folder cannot confuse each other's.
    """

    def __init__(self, cache: Any, identity: object) -> None:
        self._folder, self._name = Path(cache.cache_path), cache._impl.filename_base
        self._identity = identity

    def _path(self, key: object) -> Path:
        """Numba's key holds the arguments' types, and the processor with its features."""
        digest = hashlib.sha256(repr((self._identity, key)).encode()).hexdigest()
        return self._folder / f"{self._name}.{digest[:24]}.nbc"

    def load(self, key: object) -> object:
        with contextlib.suppress(OSError):
            data = self._path(key).read_bytes()
            if hashlib.sha256(data[32:]).digest() == data[:32]:
                return pickle.loads(data[32:])
        return None

    def save(self, key: object, compiled: object) -> None:
        data = serialize.dumps(compiled)
        with contextlib.suppress(OSError):  # A partly written file fails its checksum.
            self._path(key).write_bytes(hashlib.sha256(data).digest() + data)
