"""NumPy's functions, typed for packs. They are NumPy's own, so they work on arrays too."""

from collections.abc import Callable
from importlib import import_module
from typing import cast

import numpy as np

from .elementary import from_c_library, pade_odds
from .values import Mask, Pack, Real, Truth


def _unary(*functions: np.ufunc) -> list[Callable[[Real], Pack]]:
    return cast(list[Callable[[Real], Pack]], functions)


def _binary(*functions: np.ufunc) -> list[Callable[[Real, Real], Pack]]:
    return cast(list[Callable[[Real, Real], Pack]], functions)


def library(c_name: str, python_name: str) -> Callable[..., Pack]:
    """A function that packs take from the C library, and arrays from NumPy or SciPy."""
    module, _, name = python_name.rpartition(".")

    def function(*operands: Real) -> Pack:
        if any(isinstance(x, Pack) for x in operands):
            return from_c_library(c_name, *map(Pack.of, operands))
        # SciPy takes long to import, so only a model that needs it does that.
        return cast(Pack, getattr(import_module(module), name)(*operands))

    return function


def exp_odds(x: Pack) -> tuple[Pack, Pack]:
    """Two numbers in the ratio of e^x to 1 - e^x, at half the cost. A positive x counts as 0."""
    if isinstance(x, Pack):
        return pade_odds(x)
    return exp(minimum(x, 0.0)), abs(expm1(minimum(x, 0.0)))


exp, expm1, log, log1p, sqrt = _unary(np.exp, np.expm1, np.log, np.log1p, np.sqrt)
sin, cos, tanh, arctan = _unary(np.sin, np.cos, np.tanh, np.arctan)
tan, sinh, cosh = _unary(np.tan, np.sinh, np.cosh)
floor, ceil = _unary(np.floor, np.ceil)
power, arctan2, copysign, remainder = _binary(np.power, np.arctan2, np.copysign, np.remainder)
exact_power, floor_divide, hypot = _binary(np.float_power, np.floor_divide, np.hypot)
maximum, minimum, fmax, fmin = _binary(np.maximum, np.minimum, np.fmax, np.fmin)
isnan = cast(Callable[[Pack], Mask], np.isnan)
where = cast(Callable[[Mask | Truth, Real, Real], Pack], np.where)
