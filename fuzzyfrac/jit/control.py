"""Control flow that happens at run time."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, Self, TypeVar

from llvmlite import ir
from numba.core import cgutils

from .values import INDEX, Int, Pack, Truth, target

Case = TypeVar("Case")


def loop(*bounds: Int | int) -> Iterator[Int]:
    """`range`, with a positive step. Its body is emitted once, so it cannot `break`."""
    start, stop, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    builder = target.builder
    counter = Variable(Int.of(start))
    test, body, done = (builder.append_basic_block(name) for name in ("test", "body", "done"))
    builder.branch(test)
    builder.position_at_end(test)
    index = counter.value
    builder.cbranch((index < stop).code, body, done)
    builder.position_at_end(body)
    yield index
    counter.value = index + step
    builder.branch(test).set_metadata("llvm.loop", _leave_as_written())
    builder.position_at_end(done)


def _leave_as_written() -> Any:
    """Loop metadata. The code is vector code already: unrolling would only slow the compiler."""
    module = target.builder.module
    hint = module.add_metadata(["llvm.loop.disable_nonforced"])
    node = ir.MDValue(module, [], name=str(len(module.metadata)))
    node.operands = (node, hint)  # LLVM knows a loop's metadata by this reference to itself.
    return node


def when(condition: Truth) -> AbstractContextManager[Any]:
    """`if`, as a `with` block."""
    block: AbstractContextManager[Any] = target.builder.if_then(condition.code)
    return block


def switch(selector: Int, cases: Sequence[Case]) -> Iterator[Case]:
    """Emit the loop's body for every case, and run it for `cases[selector]` alone."""
    builder = target.builder
    done = builder.append_basic_block("done")
    table = builder.switch(selector.code, done)
    for number, case in enumerate(cases):
        block = builder.append_basic_block("case")
        table.add_case(INDEX(number), block)
        builder.position_at_end(block)
        yield case
        builder.branch(done)
    builder.position_at_end(done)


class Variable:
    """A pack or an integer that changes inside a `loop` or a `when`."""

    def __init__(self, initial: Any) -> None:
        self._kind: Any = Int if isinstance(initial, Int) else Pack
        self._slot = cgutils.alloca_once_value(target.builder, self._kind.of(initial).code)

    @property
    def value(self) -> Any:
        return self._kind(target.builder.load(self._slot))

    @value.setter
    def value(self, value: Any) -> None:
        target.builder.store(self._kind.of(value).code, self._slot)

    def __iadd__(self, term: Any) -> Self:
        self.value = self.value + term
        return self
