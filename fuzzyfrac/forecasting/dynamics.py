"""A fitted model at work: filling gaps, and forecasting from many origins at once."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..analysis.nabla import difference
from ..checks import Floats, Integers
from ..models.activation import Activation
from .equations import Equation, fit_equation
from .scaling import Scaling

FILL_REACH = 512  # How far back one filled value is allowed to correct the next.
BLOCK_VALUES = 2**20


@dataclass(frozen=True, eq=False)
class Dynamics:
    """Methods take values after any log, and `first`, the position of their first row."""

    scaling: Scaling
    equations: tuple[Equation, ...]
    activation: Activation

    @classmethod
    def fit(
        cls,
        values: Floats,
        first: int,
        lags: int | None,
        activation: Activation,
        season: float | None,
        *,
        plain: bool = False,
    ) -> Dynamics:
        scaling = Scaling.fit(values, first, season)
        x = scaling.standardise(values, first)
        is_observed = ~np.isnan(x)

        def fit_on(filled: Floats) -> Dynamics:
            equations = (
                fit_equation(filled, i, is_observed, lags, activation, plain=plain)
                for i in range(x.shape[1])
            )
            return cls(scaling, tuple(equations), activation)

        dynamics = fit_on(carried_forward(x))
        return dynamics if is_observed.all() else fit_on(dynamics._filled(x))

    @cached_property
    def order(self) -> Floats:
        return np.array([equation.order for equation in self.equations])

    @cached_property
    def _bias(self) -> Floats:
        return np.array([equation.bias for equation in self.equations])

    @cached_property
    def _weights(self) -> Floats:
        """(lag · state, equation), oldest lag first, to multiply a window of the series."""
        states, lags = (
            len(self.equations),
            max(len(equation.weights) for equation in self.equations),
        )
        weights = np.zeros((lags, states, states))
        for i, equation in enumerate(self.equations):
            weights[: len(equation.weights), :, i] = equation.weights
        return weights[::-1].reshape(lags * states, states)

    @property
    def lags(self) -> int:
        return len(self._weights) // len(self.equations)

    def _drive(self, window: Floats) -> Any:
        """q(Σ W_l x(t-l) + p), from the last `lags` rows: (…, lag, state)."""
        return self.activation(
            window.reshape(*window.shape[:-2], len(self._weights)) @ self._weights + self._bias
        )

    def _memory(self, x: Floats) -> Floats:
        """Σ_k c_k x(t-k), for every t."""
        return x - difference(x, self.order)

    def _memory_weights(self, count: int) -> Floats:
        """c_count, …, c_1, shaped (lag, state)."""
        impulse = np.zeros((count + 1, len(self.order)))
        impulse[0] = 1
        return self._memory(impulse)[:0:-1]

    def _filled(self, x: Floats) -> Floats:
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

    def forecasts(
        self, values: Floats, first: int, origins: Integers, horizons: Integers
    ) -> Floats:
        """Shaped (origin, horizon, state). Each uses the rows up to its origin alone."""
        x = self.scaling.standardise(values, first)
        filled, result = self._filled(x), np.empty((len(origins), len(horizons), x.shape[1]))
        # From inside a gap, its end is still unknown.
        in_gap = np.isnan(x[origins]).any(axis=1)
        for series, own in ((filled, in_gap), (self._bridged(x, filled), ~in_gap)):
            if own.any():
                result[own] = self._continued(series, origins[own], horizons)
        with np.errstate(all="ignore"):
            return (
                self.scaling.baseline(first + origins[:, None] + horizons)
                + self.scaling.scale * result
            )

    def _continued(self, x: Floats, origins: Integers, horizons: Integers) -> Floats:
        steps, lags = int(horizons.max()), self.lags
        x = np.concatenate([x, np.zeros((steps, x.shape[1]))])
        memory, c = self._memory(x), self._memory_weights(steps).T.copy()[:, None]
        padded = np.concatenate([np.repeat(x[:1], lags, axis=0), x])
        result = np.empty((len(origins), len(horizons), x.shape[1]))
        size = max(1, BLOCK_VALUES // ((lags + steps) * x.shape[1]))
        for start in range(0, len(origins), size):
            block = origins[start : start + size]
            paths = padded[block[:, None] + np.arange(1, lags + steps + 1)]
            # The memory ran over what came after each origin. These terms swap that for forecasts.
            swaps = np.empty((x.shape[1], steps, len(block)))
            with np.errstate(all="ignore"):
                for h in range(steps):
                    swapped = memory[block + 1 + h] + (c[..., steps - h :] @ swaps[:, :h])[:, 0].T
                    value = swapped + self._drive(paths[:, h : h + lags])
                    swaps[:, h] = (value - paths[:, lags + h]).T
                    paths[:, lags + h] = value
            result[start : start + size] = paths[:, lags - 1 + horizons]
        return result


def carried_forward(x: Floats) -> Floats:
    """Gaps hold the last value before them; those at the start hold the first."""
    return pd.DataFrame(x).ffill().bfill().to_numpy(copy=True) if np.isnan(x).any() else x
