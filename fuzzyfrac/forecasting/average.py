"""The fitted model: an average of candidates, between a series' own values and theirs."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..checks import Floats, Integers
from ..models.activation import NAMED, Activation
from ..threads import Pool
from .candidates import NAMES, candidates
from .dynamics import Dynamics, carried_forward
from .equations import OrderScan
from .scaling import Scaling

SPIKE_RATIO, FEWEST_ZEROS = 5, 3


@dataclass(frozen=True, eq=False)
class Average:
    """Methods take values after any log, and `first`, the position of their first row."""

    scaling: Scaling
    members: tuple[Dynamics, ...]
    shares: Floats  # (member, state)
    band_shares: Floats  # The same, for how errors grow with the horizon.
    spike: Floats  # By state: how far a lone value may stand out before the memory ignores it.
    floor: Floats  # By state: 0 for a series that rests there, as rainfall does, or else -inf.

    @classmethod
    def fit(
        cls,
        values: Floats,
        first: int,
        lags: int | None,
        activation: Activation,
        season: float | None,
        is_log: bool,
        pool: Pool,
    ) -> Average:
        spike = np.array([_spike_height(column, season) for column in values.T])
        calm = _without_spikes(values, spike)
        scaling = Scaling.fit(calm, first, season)
        x = scaling.standardise(calm, first)
        is_observed = ~np.isnan(x)
        zero = np.where(is_log, np.inf, -scaling.mean / scaling.scale)
        known = (is_observed, lags, activation, zero, pool)
        members, shares, band_shares = candidates(carried_forward(x), *known)
        if not is_observed.all():
            members, shares, band_shares = candidates(members[0].filled(x), *known)
        rests = (np.nanmin(values, axis=0) == 0) & ((values == 0).sum(axis=0) >= FEWEST_ZEROS)
        return cls(scaling, members, shares, band_shares, spike, np.where(rests, 0.0, -np.inf))

    @classmethod
    def autoregression(cls, column: Floats, first: int, season: float | None) -> Average:
        """The yardstick: a plain AR of one column by AIC, with none of the safeguards."""
        scaling, identity = Scaling.fit(column, first, season), NAMED["identity"]
        x = scaling.standardise(column, first)

        def fit_on(filled: Floats) -> Dynamics:
            search = OrderScan(filled, ~np.isnan(x), 0, None, fractional=False)
            return Dynamics((search.best(identity),), identity)

        ar = fit_on(carried_forward(x))
        ar = fit_on(ar.filled(x)) if np.isnan(x).any() else ar
        whole, never = np.ones((1, 1)), np.array([np.inf])
        return cls(scaling, (ar,), whole, whole, never, -never)

    @property
    def lags(self) -> int:
        return max(member.lags for member in self.members)

    @property
    def parameter_counts(self) -> Floats:
        """By state, how many weights were fitted, on average."""
        counts = [[np.count_nonzero(x.weights) for x in each.equations] for each in self.members]
        waves = np.count_nonzero(self.scaling.harmonics, axis=0)
        return np.asarray((self.shares * counts).sum(axis=0) + waves)

    @property
    def growth_shares(self) -> Floats:
        """By state, that of the candidate which grows by a steady percentage."""
        return np.asarray(self.shares[NAMES.index("growth") :].sum(axis=0))

    def floors(self, values: Floats, origins: Integers) -> Floats:
        """By origin and state. A history that has gone below the floor has none."""
        return np.where(np.fmin.accumulate(values)[origins] >= self.floor, self.floor, -np.inf)

    def forecasts(
        self, values: Floats, first: int, origins: Integers, horizons: Integers
    ) -> Floats:
        """Shaped (origin, horizon, state). Each uses the rows up to its origin alone."""
        calm = _without_spikes(values, self.spike)
        x = self.scaling.standardise(calm, first)
        # At its own row, a spike cannot yet be told from a lasting jump.
        jumps = np.nan_to_num((values[origins] - calm[origins]) / self.scaling.scale)
        with np.errstate(all="ignore"):
            mean = self._mean(self.shares, x, origins, horizons, jumps)
            level = self.scaling.baseline(first + origins[:, None] + horizons)
            return np.maximum(
                level + self.scaling.scale * mean, self.floors(values, origins)[:, None]
            )

    def _mean(
        self, shares: Floats, x: Floats, origins: Integers, horizons: Integers, jumps: Floats
    ) -> Floats:
        total = np.zeros((len(origins), len(horizons), x.shape[1]))
        for share, member in zip(shares, self.members, strict=True):
            if share.any():
                total += share * member.forecasts(x, origins, horizons, jumps)
        return total

    def responses(self, shocks: Floats, steps: int) -> Floats:
        """What a shock to each state alone adds, 0 to steps - 1 later: (shock, step, state)."""
        jumps = np.r_[np.zeros((1, len(shocks))), np.diag(shocks)]
        origins = np.zeros(len(jumps), np.int64)
        paths = self._mean(self.band_shares, jumps[:1], origins, np.arange(1, steps + 1), jumps)
        return np.concatenate([jumps[1:, None], (paths[1:] - paths[0])[:, :-1]], axis=1)


def _spike_height(column: Floats, season: float | None) -> float:
    """Far more than any but the rarest changes. Spikes that recur are part of the series."""
    changes = np.sort(abs(np.diff(column[~np.isnan(column)])))
    rare = min(2 + len(changes) // 500, int(len(changes) / (season or 1)) - 1)
    return float(SPIKE_RATIO * changes[-1 - 2 * max(rare, 0)]) or np.inf


def _without_spikes(values: Floats, height: Floats) -> Floats:
    """A value that stands out from both its neighbours becomes their mean."""
    before, after = values[:-2], values[2:]
    above = values[1:-1] - np.maximum(before, after)
    below = np.minimum(before, after) - values[1:-1]
    calm = values.copy()
    np.copyto(calm[1:-1], before / 2 + after / 2, where=np.maximum(above, below) > height)
    return calm
