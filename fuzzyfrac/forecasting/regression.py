"""Least squares on the first 1, 2, 3, … columns at once, which is what AIC needs."""

from collections.abc import Callable

import numpy as np

from ..checks import Floats, Integers

BLOCK_VALUES = 2**18
RIDGE = 1e-13  # Lets columns be collinear, as they are for a pure sine wave.


def gram_matrix(columns: Callable[[Integers], Floats], rows: Integers) -> Floats:
    """AᵀA for A = columns(rows), which is never held whole."""
    width = columns(rows[:0]).shape[1]
    gram, size = np.zeros((width, width)), max(width, BLOCK_VALUES // width)
    for first in range(0, len(rows), size):
        block = columns(rows[first : first + size])
        gram += block.T @ block
    return gram


class Nested:
    """Regressions of mixtures of the Gram matrix's last columns on its first `count`."""

    def __init__(self, gram: Floats, count: int) -> None:
        ridge = RIDGE * np.trace(gram[:count, :count])
        self._factor = np.linalg.cholesky(gram[:count, :count] + ridge * np.eye(count))
        self._projected = np.linalg.solve(self._factor, gram[:count, count:])
        self._squares = gram[count:, count:]
        self._floor = 100 * ridge

    def residual_squares(self, mixtures: Floats) -> Floats:
        """Shaped (columns used - 1, mixture)."""
        total = (mixtures * (self._squares @ mixtures)).sum(axis=0)
        explained = np.cumsum((self._projected @ mixtures) ** 2, axis=0)
        # Below the floor is rounding, which must not look like a better fit.
        return np.maximum(total - explained, 0) + self._floor

    def coefficients(self, used: int, mixture: Floats) -> Floats:
        return np.linalg.solve(self._factor[:used, :used].T, self._projected[:used] @ mixture)


def aic(residual_squares: Floats, rows: int, parameters: Integers) -> Floats:
    return rows * np.log(residual_squares / rows) + 2 * parameters
