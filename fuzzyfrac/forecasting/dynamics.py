"""One set of equations at work: filling gaps, and forecasting from many origins at once."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ..analysis.nabla import difference
from ..checks import Floats, Integers
from ..models.activation import Activation
from .equations import Equation
from .stability import stacked_weights

FILL_REACH = 512  # How far back one filled value is allowed to correct the next.
BLOCK_VALUES = 2**20


@dataclass(frozen=True, eq=False)
class Dynamics:
    """One equation for each state. Methods take standardised values, with NaN where missing."""

    equations: tuple[Equation, ...]
    activation: Activation

    @cached_property
    def order(self) -> Floats:
        return np.array([equation.order for equation in self.equations])

    @cached_property
    def _bias(self) -> Floats:
        return np.array([equation.bias for equation in self.equations])

    @cached_property
    def _weights(self) -> Floats:
        """(lag · state, equation), oldest lag first, to multiply a window of the series."""
        return stacked_weights(list(self.equations))[::-1].reshape(-1, len(self.equations))

    @property
    def lags(self) -> int:
        return len(self._weights) // len(self.equations)

    def _drive(self, window: Floats) -> Floats:
        """q(Σ W_l x(t-l) + p), from the last `lags` rows: (…, lag, state)."""
        flat = window.reshape(*window.shape[:-2], len(self._weights))
        return np.asarray(self.activation(flat @ self._weights + self._bias))

    def _memory(self, x: Floats) -> Floats:
        """Σ_k c_k x(t-k), for every t."""
        return x - difference(x, self.order)

    def _memory_weights(self, count: int) -> Floats:
        """c_count, …, c_1, shaped (lag, state)."""
        impulse = np.zeros((count + 1, len(self.order)))
        impulse[0] = 1
        return self._memory(impulse)[:0:-1]

    def filled(self, x: Floats) -> Floats:
        """Each missing value as its forecast from the past, which leaks nothing into a fit."""
        guess = carried_forward(x)
        is_missing = np.isnan(x) & (np.cumsum(~np.isnan(x), axis=0) > 0)
        if not is_missing.any():
            return guess
        memory, c, lags = self._memory(guess), self._memory_weights(FILL_REACH), self.lags
        filled = np.concatenate([np.repeat(guess[:1], lags, axis=0), guess])
        corrections = np.zeros((FILL_REACH + len(x), x.shape[1]))
        # An unstable fit must not run away inside a long gap.
        limit = 10 + 2 * np.maximum.accumulate(abs(guess))
        for t in np.flatnonzero(is_missing.any(axis=1)):
            value = (
                memory[t]
                + (c * corrections[t : t + FILL_REACH]).sum(axis=0)
                + self._drive(filled[t : t + lags])
            )
            filled[lags + t] = np.where(
                is_missing[t], np.clip(value, -limit[t], limit[t]), guess[t]
            )
            corrections[FILL_REACH + t] = filled[lags + t] - guess[t]
        return filled[lags:]

    def _bridged(self, x: Floats, filled: Floats) -> Floats:
        """Filled values, bent to meet the value that ends each gap, as far as the series persists.

        Otherwise that value would look like a sudden jump, and be extrapolated as one.
        """
        filled, rows = filled.copy(), np.arange(len(x))
        for i, equation in enumerate(self.equations):
            seen = rows[~np.isnan(x[:, i])]
            gaps = rows[np.isnan(x[:, i]) & (seen[0] < rows) & (rows < seen[-1])]
            start, end = (seen[np.searchsorted(seen, gaps) + side] for side in (-1, 0))
            persistence = np.clip(equation.order + equation.weights[:1, i].sum(), 0, 1)
            share = persistence ** (end - gaps) * (gaps - start) / (end - start)
            filled[gaps, i] += share * (filled[end, i] - filled[end - 1, i])
        return filled

    def forecasts(self, x: Floats, origins: Integers, horizons: Integers, jumps: Floats) -> Floats:
        """Shaped (origin, horizon, state), with `jumps` added to each origin's own row."""
        filled, result = self.filled(x), np.empty((len(origins), len(horizons), x.shape[1]))
        # From inside a gap, its end is still unknown.
        in_gap = np.isnan(x[origins]).any(axis=1)
        for series, own in ((filled, in_gap), (self._bridged(x, filled), ~in_gap)):
            if own.any():
                result[own] = self._continued(series, origins[own], horizons, jumps[own])
        return result

    def _continued(self, x: Floats, origins: Integers, horizons: Integers, jumps: Floats) -> Floats:
        steps, lags = int(horizons.max()), self.lags
        x = np.concatenate([x, np.zeros((steps, x.shape[1]))])
        memory, c = self._memory(x), self._memory_weights(steps).T.copy()[:, None]
        # A whole order remembers one step at most.
        reach = steps if (self.order % 1).any() else 1
        padded = np.concatenate([np.repeat(x[:1], lags, axis=0), x])
        result = np.empty((len(origins), len(horizons), x.shape[1]))
        size = max(1, BLOCK_VALUES // ((lags + steps) * x.shape[1]))
        for start in range(0, len(origins), size):
            part = slice(start, start + size)
            block = origins[part]
            paths = padded[block[:, None] + np.arange(lags + steps + 1)]
            paths[:, lags] += jumps[part]
            # The memory ran over what came after each origin. These terms swap that for forecasts.
            swaps = np.empty((x.shape[1], steps + 1, len(block)))
            swaps[:, 0] = jumps[part].T
            for h in range(1, steps + 1):
                back = min(h, reach)
                swapped = memory[block + h] + (c[..., -back:] @ swaps[:, h - back : h])[:, 0].T
                value = swapped + self._drive(paths[:, h : h + lags])
                swaps[:, h] = (value - paths[:, lags + h]).T
                paths[:, lags + h] = value
            result[part] = paths[:, lags + horizons]
        return result


def carried_forward(x: Floats) -> Floats:
    """Gaps hold the last value before them; those at the start hold the first."""
    return pd.DataFrame(x).ffill().bfill().to_numpy(copy=True) if np.isnan(x).any() else x
