"""NumPy's functions, typed for packs. They are NumPy's own, so they work on arrays too."""

from collections.abc import Callable
from typing import cast

import numpy as np

from . import elementary  # noqa: F401 (teaches packs the transcendental functions)
from .values import Mask, Pack, Real, Truth


def _unary(*functions: np.ufunc) -> list[Callable[[Real], Pack]]:
    return cast(list[Callable[[Real], Pack]], functions)


def _binary(*functions: np.ufunc) -> list[Callable[[Real, Real], Pack]]:
    return cast(list[Callable[[Real, Real], Pack]], functions)


exp, expm1, log, log1p, sqrt = _unary(np.exp, np.expm1, np.log, np.log1p, np.sqrt)
sin, cos, tanh, arctan = _unary(np.sin, np.cos, np.tanh, np.arctan)
tan, sinh, cosh = _unary(np.tan, np.sinh, np.cosh)
floor, ceil = _unary(np.floor, np.ceil)
power, arctan2, copysign, remainder = _binary(np.power, np.arctan2, np.copysign, np.remainder)
maximum, minimum, fmax, fmin = _binary(np.maximum, np.minimum, np.fmax, np.fmin)
isnan = cast(Callable[[Pack], Mask], np.isnan)
where = cast(Callable[[Mask | Truth, Real, Real], Pack], np.where)
