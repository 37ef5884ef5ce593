"""Vector code for Numba, written as ordinary Python.

Numba does not vectorise `exp` or `tanh`, and its loops treat the last few lanes differently from
the rest. Here a function decorated with `kernel` runs once, at compile time, on symbolic values,
and each operation on them emits one LLVM instruction. So Python's own loops, classes and closures
cost nothing at run time, and `loop`, `when` and `switch` are the control flow that remains.
"""

from .arrays import Array, Scratch
from .control import Variable, loop, switch, when
from .kernel import Workspace, kernel
from .product import product
from .values import LANES, Int, Pack, choose, smaller, where

__all__ = [
    "LANES",
    "Array",
    "Int",
    "Pack",
    "Scratch",
    "Variable",
    "Workspace",
    "choose",
    "kernel",
    "loop",
    "product",
    "smaller",
    "switch",
    "when",
    "where",
]
