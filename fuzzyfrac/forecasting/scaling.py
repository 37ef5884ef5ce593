"""From a series' own units to the centred, scaled values that the equations see, and back."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..checks import Floats, Integers
from .regression import Nested, aic, gram_matrix

MOST_HARMONICS = 200


@dataclass(frozen=True, eq=False)
class Scaling:
    """Values, after any log, are mean + season + scale · x."""

    mean: Floats
    scale: Floats
    period: float | None
    harmonics: Floats  # (2 · harmonic, state): the weights of cos, sin, cos 2, sin 2, …

    @classmethod
    def fit(cls, values: Floats, first: int, period: float | None) -> Scaling:
        states = values.shape[1]
        # Squares of the raw values could overflow.
        size = np.nanmax(abs(values - np.nanmean(values, axis=0)), axis=0)
        size = np.where(size > 0, size, 1.0)
        columns = [_fit_season(x, first, period) for x in (values / size).T] if period else []
        harmonics = np.zeros((max(map(len, columns), default=0), states))
        for i, column in enumerate(columns):
            harmonics[: len(column), i] = column * size[i]
        rest = cls(np.zeros(states), size, period, harmonics).standardise(values, first)
        # A series that the season explains exactly leaves only rounding, not to be blown up.
        mean, scale = np.nanmean(rest, axis=0), np.maximum(np.nanstd(rest, axis=0), 1e-6)
        return cls(mean * size, scale * size, period, harmonics)

    def baseline(self, positions: Integers) -> Floats:
        """Shaped (*positions.shape, state)."""
        if self.period is None:
            return self.mean
        phases, place = np.unique(positions % self.period, return_inverse=True)
        waves = _waves(phases.astype(float), self.period, len(self.harmonics) // 2)
        return self.mean + (waves @ self.harmonics)[place.reshape(positions.shape)]

    def standardise(self, values: Floats, first: int) -> Floats:
        return (values - self.baseline(first + np.arange(len(values)))) / self.scale


def _waves(positions: Floats | Integers, period: float, count: int) -> Floats:
    turn = np.exp(2j * np.pi * (positions % period) / period)
    return np.cumprod(np.repeat(turn[:, None], count, axis=1), axis=1).view(float)


def _fit_season(x: Floats, first: int, period: float) -> Floats:
    """As many harmonics as AIC supports.

    Both sides are whitened by x(t) - ρ x(t-1), or a trend or a slow drift would pass for season.
    """
    x, observed = x - np.nanmean(x), np.flatnonzero(~np.isnan(x))
    now, before = observed[1:], observed[:-1]
    count = max(1, min(int(period / 2), MOST_HARMONICS, len(now) // 3))
    rho, best = 1.0, np.zeros(2)
    for _ in range(2):

        def columns(rows: Integers, rho: float = rho) -> Floats:
            both = [
                np.c_[t / len(x), _waves(first + t, period, count), x[t]]
                for t in (now[rows], before[rows])
            ]
            whitened = both[0] - rho ** (now - before)[rows, None] * both[1]
            return np.column_stack([np.ones(len(rows)), whitened])

        nested = Nested(gram_matrix(columns, np.arange(len(now))), 2 + 2 * count)
        used = 4 + 2 * np.arange(count)
        scores = aic(nested.residual_squares(np.ones((1, 1)))[used - 1, 0], len(now), used)
        best = nested.coefficients(used[scores.argmin()], np.ones(1))[2:]
        season = Scaling(np.zeros(1), np.ones(1), period, best[:, None])
        rest = season.standardise(x[:, None], first)[observed, 0]
        rest -= rest.mean()
        rho = float(np.clip(rest[1:] @ rest[:-1] / (rest @ rest + 1e-300), 0, 1))
    return best
