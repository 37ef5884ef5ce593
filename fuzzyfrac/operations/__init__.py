"""The operations of a program, and how NumPy's functions are spelt in them."""

import sys
from collections.abc import Callable, Sequence
from typing import TypeVar, cast

import numpy as np

from . import arithmetic, functions, switches
from .rules import Ball, Cut, Operation

__all__ = ["COMMON", "OPERATIONS", "RARE", "Ball", "Cut", "Operation", "is_standard", "spell"]

# Saved models name operations, so a name never changes.
COMMON: dict[str, Operation] = {
    operation.name: operation
    for operation in (
        arithmetic.Add(),
        arithmetic.Subtract(),
        arithmetic.Negative(),
        arithmetic.Multiply(),
        arithmetic.Divide(),
        arithmetic.Power(),
        arithmetic.Maximum(),
        arithmetic.Minimum(),
        arithmetic.Gate(),
        switches.Step(),
        functions.Tanh(),
        functions.Sigmoid(),
        functions.Softplus(),
        functions.Arctan(),
        functions.Exp(),
        functions.Expm1(),
        functions.Log(),
        functions.Log1p(),
        functions.Sqrt(),
        functions.Square(),
        functions.Cube(),
        functions.Absolute(),
        functions.Sin(),
        functions.Cos(),
    )
}
# Only the kernels of models that use one of these hold them, so the others compile sooner.
RARE: dict[str, Operation] = {
    operation.name: operation
    for operation in (
        switches.Above(),
        switches.Reaches(),
        switches.Sign(),
        switches.Floor(),
        switches.Select(),
        switches.Remainder(),
        functions.Tan(),
        functions.Sinh(),
        functions.Cosh(),
        arithmetic.Weigh(),
    )
}
OPERATIONS = COMMON | RARE

_SYNONYMS = {"expit": "sigmoid", "fabs": "absolute", "float_power": "power"}
# Whole powers and roots have forms that are exact and much faster than exp(b log a).
_POWERS = {1: (), 2: ("square",), 3: ("cube",), 4: ("square", "square"), 0.5: ("sqrt",)}

T = TypeVar("T")


def is_standard(function: object) -> bool:
    """Whether this is NumPy's or SciPy's own function, not a user's of the same name."""
    name, modules = getattr(function, "__name__", ""), (np, sys.modules.get("scipy.special"))
    return any(vars(module).get(name) is function for module in modules if module)


def spell(ufunc: np.ufunc, operands: Sequence[object], apply: Callable[..., T]) -> T | None:
    """`ufunc(*operands)` through `apply(operation_name, *operands)`, if it can be spelt so."""
    if not is_standard(ufunc):
        return None
    name, first, last = _SYNONYMS.get(ufunc.__name__, ufunc.__name__), operands[0], operands[-1]
    if name == "power" and isinstance(last, int | float | np.number) and float(last) in _POWERS:
        for step in _POWERS[float(last)]:
            first = apply(step, first)
        return cast(T, first)
    if name == "positive":
        return cast(T, first)
    if name == "ceil":
        return apply("negative", apply("floor", apply("negative", first)))
    if name == "reciprocal":
        return apply("divide", 1.0, first)
    if name == "logaddexp":
        for zero, other in (operands, operands[::-1]):
            if isinstance(zero, int | float) and zero == 0:
                return apply("softplus", other)
    return apply(name, *operands) if name in OPERATIONS else None
