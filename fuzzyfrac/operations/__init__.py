"""The operations of a program, and how NumPy's functions are spelt in them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from . import arithmetic, functions
from .rules import Ball, Cut, Operation

__all__ = ["OPERATIONS", "Ball", "Cut", "Operation", "spell"]

# Saved models name operations, so a name never changes.
OPERATIONS: dict[str, Operation] = {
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
        arithmetic.Step(),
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

_SYNONYMS = {"expit": "sigmoid", "fabs": "absolute", "float_power": "power"}
# Whole powers and roots have forms that are exact and much faster than exp(b log a).
_POWERS = {1: (), 2: ("square",), 3: ("cube",), 4: ("square", "square"), 0.5: ("sqrt",)}


def spell(ufunc: np.ufunc, operands: Any, apply: Callable[..., Any]) -> Any:
    """`ufunc(*operands)` through `apply(operation_name, *operands)`, or NotImplemented."""
    name, first, last = _SYNONYMS.get(ufunc.__name__, ufunc.__name__), operands[0], operands[-1]
    if name == "power" and isinstance(last, int | float | np.number) and last in _POWERS:
        for step in _POWERS[float(last)]:
            first = apply(step, first)
        return first
    if name == "positive":
        return first
    if name == "reciprocal":
        return apply("divide", 1.0, first)
    if name == "logaddexp":
        for zero, other in (operands, operands[::-1]):
            if isinstance(zero, int | float) and zero == 0:
                return apply("softplus", other)
    return apply(name, *operands) if name in OPERATIONS else NotImplemented
