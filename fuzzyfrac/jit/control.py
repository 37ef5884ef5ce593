"""Control flow that happens at run time."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Generic, Self, TypeVar, overload

from llvmlite import ir

from .emitter import Emitted, KernelError, allocate, block, emitter, no_assignments
from .values import INDEX, Index, Int, Pack, Real, Truth

Case = TypeVar("Case")
V = TypeVar("V", Int, Pack)


def loop(*bounds: Index) -> Iterator[Int]:
    """`range`, with a positive step. Its body is emitted once, so it cannot `break`."""
    start, stop, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    if isinstance(step, int) and step <= 0:
        raise KernelError(f"a loop's step must be positive; got {step}")
    counter = Variable(Int.of(start))
    with repeat_while(lambda: counter.value < stop):
        yield (index := counter.value)
        counter.value = index + step


@contextmanager
def repeat_while(condition: Callable[[], Truth]) -> Iterator[None]:
    """`while`, as a `with` block."""
    builder = emitter.builder
    test, body, done = (builder.append_basic_block(name) for name in ("test", "body", "done"))
    builder.branch(test)
    builder.position_at_end(test)
    builder.cbranch(condition().code, body, done)
    builder.position_at_end(body)
    with no_assignments(), block():
        yield
    builder.branch(test).set_metadata("llvm.loop", _leave_as_written())
    builder.position_at_end(done)


def _leave_as_written() -> ir.MDValue:
    """Loop metadata. The code is vector code already: unrolling would only slow the compiler."""
    module = emitter.builder.module
    hint = module.add_metadata(["llvm.loop.disable_nonforced"])
    node = ir.MDValue(module, [], name=str(len(module.metadata)))
    node.operands = (node, hint)  # LLVM knows a loop's metadata by this reference to itself.
    return node


@contextmanager
def when(condition: Truth) -> Iterator[None]:
    """`if`, as a `with` block."""
    if not isinstance(condition, Truth):
        raise KernelError("`when` needs one truth value: use mask.any(), or `where` on lanes")
    with emitter.builder.if_then(condition.code), no_assignments(), block():
        yield


def switch(selector: Int, cases: Sequence[Case]) -> Iterator[Case]:
    """Emit the loop's body once for each different case, and run it for `cases[selector]`."""
    builder = emitter.builder
    done = builder.append_basic_block("done")
    table = builder.switch(selector.code, done)
    with no_assignments():
        for case in dict.fromkeys(cases):
            body = builder.append_basic_block("case")
            for number in (number for number, other in enumerate(cases) if other == case):
                table.add_case(INDEX(number), body)
            builder.position_at_end(body)
            with block():
                yield case
            builder.branch(done)
    builder.position_at_end(done)


class Variable(Generic[V]):
    """A pack or an integer that changes inside a `loop` or a `when`."""

    @overload
    def __init__(self: Variable[Int], initial: Int) -> None: ...
    @overload
    def __init__(self: Variable[Pack], initial: Real) -> None: ...
    def __init__(self, initial: Int | Real) -> None:
        first = initial if isinstance(initial, Int) else Pack.of(initial)
        self._kind: type[V] = type(first)  # type: ignore[assignment]
        self._place = Emitted(allocate(first.code))

    @property
    def value(self) -> V:
        return self._kind(emitter.builder.load(self._place.code))

    @value.setter
    def value(self, value: V | int) -> None:
        emitter.builder.store(self._kind.of(value).code, self._place.code)

    def __iadd__(self, term: V | int) -> Self:
        self.value = self.value + term
        return self
