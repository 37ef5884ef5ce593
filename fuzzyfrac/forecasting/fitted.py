"""What a forecaster learns from a record: its model, and that model's honest errors."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..checks import Floats, Integers
from ..models.activation import Activation
from ..threads import single_threaded_blas
from .bands import RECENT_ERRORS, windows
from .dynamics import Dynamics
from .equations import unbroken
from .record import Record

FEWEST_VALUES = 20
MOST_MEASURED_HORIZONS = 500


@dataclass(frozen=True)
class Settings:
    lags: int | None  # None chooses them by AIC.
    activation: Activation
    season: float | None
    log: bool

    def working_values(self, name: str, record: Record) -> Floats:
        if self.log:
            record.refuse(
                name,
                record.values <= 0,
                "log=True needs values above 0. Shift the data, or mark it missing.",
            )
        return np.log(record.values) if self.log else record.values

    def in_units(self, values: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return np.exp(values) if self.log else values


@dataclass(frozen=True, eq=False)
class Fitted:
    """`dynamics` is fitted on the whole record, and `rehearsal` on its first `split` rows.

    The rehearsal's errors on the rest are out of sample, so the first bands come from them.
    """

    settings: Settings
    record: Record
    dynamics: Dynamics
    rehearsal: Dynamics
    split: int

    @classmethod
    def of(cls, name: str, record: Record, settings: Settings) -> Fitted:
        values = settings.working_values(name, record)
        check_enough(name, record, settings)
        seen = np.cumsum(unbroken(~np.isnan(values)), axis=0).min(axis=1)  # The sparsest column.
        # Enough for a full set of errors at short horizons, and on a long record at long ones too.
        held_out = np.clip(
            0.2 * seen[-1], RECENT_ERRORS + 50, RECENT_ERRORS + MOST_MEASURED_HORIZONS
        )
        split = 1 + int(np.searchsorted(seen, seen[-1] - int(min(held_out, 0.4 * seen[-1]))))
        with single_threaded_blas():
            whole, early = (
                Dynamics.fit(
                    part, record.first, settings.lags, settings.activation, settings.season
                )
                for part in (values, values[:split])
            )
        return cls(settings, record, whole, early, split)

    def errors(
        self, record: Record, horizons: Integers, first_origin: int, dynamics: Dynamics
    ) -> Floats:
        """Observed minus forecast, after any log: (origin, horizon, state), NaN if unknown."""
        values = self.settings.working_values("history", record)
        origins = np.arange(first_origin, len(values) - 1)
        return observed(values, origins, horizons) - dynamics.forecasts(
            values, record.first, origins, horizons
        )

    def rehearsed_errors(self, horizons: Integers) -> Floats:
        return self.errors(self.record, horizons, self.split - 1, self.rehearsal)

    def recent_errors(self, record: Record, horizons: Integers) -> Floats:
        """The latest errors up to the record's end, shaped (horizon, state, error)."""
        errors = self.rehearsed_errors(horizons)
        seen = np.cumsum(~np.isnan(record.values), axis=0).min(axis=1)
        needed = int(np.searchsorted(seen, seen[-1] - RECENT_ERRORS)) - int(horizons.max())
        fitted_end = self.record.first + len(self.record.values) - 1 - record.first
        if fitted_end >= len(record.values):  # The rehearsal's errors lie in this record's future.
            errors, fitted_end = errors[:0], 0
        first_origin = max(fitted_end, needed, self.dynamics.lags)
        if first_origin < len(record.values) - 1:
            errors = np.concatenate(
                [errors, self.errors(record, horizons, first_origin, self.dynamics)]
            )
        return np.apply_along_axis(lambda own: windows(own)[-1], -1, np.moveaxis(errors, 0, -1))


def observed(values: Floats, origins: Integers, horizons: Integers) -> Floats:
    """What came after each origin, shaped (origin, horizon, state); NaN where it is not scored."""
    rows = np.minimum(origins[:, None] + horizons, len(values))
    following = np.concatenate([values, np.full_like(values[:1], np.nan)])[rows]
    return np.where(np.isnan(values[origins, None]), np.nan, following)


def check_enough(name: str, record: Record, settings: Settings) -> None:
    states = len(record.states)
    needed = int(
        max(FEWEST_VALUES, 2 * (settings.lags or 0) * (2 * states + 1), 2 * (settings.season or 0))
    )
    for state, column in zip(record.states, record.values.T, strict=True):
        values = column[~np.isnan(column)]
        if len(values) < needed:
            asked = (
                ""
                if needed == FEWEST_VALUES
                else f" for lags={settings.lags or 'auto'} and season={settings.season}"
            )
            raise ValueError(
                f"{name} is too short: column {state!r} has {len(values)} values in "
                f"{len(column)} rows, and at least {needed} are needed{asked}"
            )
        pairs = unbroken(~np.isnan(column)).sum()
        if pairs < max(0.25 * len(values), 0.75 * needed):
            raise ValueError(
                f"{name} is too broken in column {state!r}: of its {len(values)} values, only "
                f"{pairs} follow the row before. Forecast that column alone, at its own time "
                "step, after .dropna()."
            )
        if np.ptp(values) == 0:
            raise ValueError(
                f"{name} is constant in column {state!r}: every row is {values[0]:g}. Drop it."
            )
