"""The function being emitted, and the checks that keep Python's meaning and LLVM's the same."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from types import FrameType
from typing import Protocol

from llvmlite import ir


class KernelError(TypeError):
    """A kernel's Python code would compile to something other than it appears to say."""


class Caller(Protocol):
    """Emits calls of one kernel's subroutines."""

    def call(
        self, method: Callable[..., None], owner: object, values: Sequence[Emitted]
    ) -> None: ...


class Emitter:
    """One is enough, since Numba compiles under a global lock."""

    builder: ir.IRBuilder
    blocks: list[object]  # The open bodies of `loop`, `when` and `switch`, outermost first.
    sums_in_registers: int  # Packs, beside their factors. AVX-512 holds 32 in all, and AVX2 8.
    fail_out_of_bounds: Callable[[], None] | None  # None if indices are not checked.
    out_of_bounds: ir.Block | None
    leave: Callable[[ir.Value], None]  # Return this integer from the kernel.
    root: FrameType | None
    subroutines: Caller | None  # Made when the first one is called.
    borrow: Callable[[ir.Value], ir.Value] | None  # In a subroutine: get a value of the kernel's.


emitter = Emitter()


class Emitted:
    """An LLVM value, which exists only inside the block that computed it."""

    def __init__(self, code: ir.Value) -> None:
        self._code, self._block = code, emitter.blocks[-1]

    @property
    def exists(self) -> bool:
        return self._block in emitter.blocks

    @property
    def code(self) -> ir.Value:
        if not self.exists:
            raise KernelError("a value is used outside the block that made it: use a Variable")
        if emitter.borrow and self._block is emitter.blocks[0]:
            return emitter.borrow(self._code)
        return self._code


@contextmanager
def block() -> Iterator[None]:
    """A body that may run any number of times."""
    emitter.blocks.append(own := object())
    yield
    if emitter.blocks.pop() is not own:
        raise KernelError("`break` or `return` left a loop half emitted: use `when`")


@contextmanager
def no_assignments() -> Iterator[None]:
    """Refuse `total = total + x` in a body. Python would run it once, whatever the kernel does."""
    before: list[tuple[FrameType, str, object]] = []
    frame = inspect.currentframe()
    while frame is not None and frame is not emitter.root:
        before += [
            (frame, name, value)
            for name, value in frame.f_locals.items()
            if isinstance(value, int | float) or (isinstance(value, Emitted) and value.exists)
        ]
        frame = frame.f_back
    yield
    for frame, name, value in before:
        if frame.f_locals.get(name, value) is not value:
            raise KernelError(
                f"{name!r} in {frame.f_code.co_name} is assigned inside `loop`, `when` or "
                "`switch`, and has a value outside: use a Variable"
            )


def call(intrinsic: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
    """Call an LLVM intrinsic."""
    module, name = emitter.builder.module, f"llvm.{intrinsic}"
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    function = module.globals.get(name) or ir.Function(module, signature, name)
    return emitter.builder.call(function, arguments)


def allocate(initial: ir.Value) -> ir.Value:
    """A place on the stack. LLVM keeps it in a register only if the entry block makes it."""
    builder = emitter.builder
    with builder.goto_entry_block():
        place = builder.alloca(initial.type)
    builder.store(initial, place)
    return place
