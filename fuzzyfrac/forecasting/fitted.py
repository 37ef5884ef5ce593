"""What a forecaster learns from a record."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..checks import Floats, flag, one_of, real_number, whole_number
from ..models.activation import Activation, as_activation
from ..tables.cells import cell_error
from ..threads import Pool, single_threaded_blas
from .average import Average
from .equations import unbroken
from .record import Record

FEWEST_VALUES, MAX_LAGS = 20, 1000
NEEDS_POSITIVE = "log=True needs values above 0. Use log=False, or add a constant to the column."


@dataclass(frozen=True)
class Settings:
    lags: int | None  # None chooses them by AIC.
    activation: Activation
    season: float | None
    log: bool

    @classmethod
    def read(cls, lags: object, activation: object, season: object, log: object) -> Settings:
        if isinstance(lags, str):
            one_of("lags, unless a whole number,", lags, ["auto"])
        period = None if season is None else real_number("season", season)
        if period is not None and period < 2:
            raise ValueError(f"season must be a period of at least 2 steps, or None; got {season}")
        count = None if isinstance(lags, str) else whole_number("lags", lags, 0, MAX_LAGS)
        return cls(count, as_activation(activation), period, flag("log", log))

    def working_values(self, name: str, record: Record) -> Floats:
        if not self.log:
            return record.values
        if (is_bad := record.values <= 0).any():
            row, column = np.argwhere(is_bad)[0]
            label = pd.Index(record.labels(np.array([row])))[0]
            value = record.values[row, column]
            raise cell_error(name, record.states[column], label, value, NEEDS_POSITIVE)
        return np.log(record.values)

    def in_units(self, values: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return np.exp(values) if self.log else values


@dataclass(frozen=True, eq=False)
class Fitted:
    settings: Settings
    record: Record
    model: Average

    @classmethod
    def of(cls, name: str, record: Record, settings: Settings, workers: object) -> Fitted:
        values = settings.working_values(name, record)
        check_enough(name, record, settings)
        lags, activation = settings.lags, settings.activation
        season, log = settings.season, settings.log
        with Pool.create(workers) as pool, single_threaded_blas():
            model = Average.fit(values, record.first, lags, activation, season, log, pool)
        return cls(settings, record, model)


def check_enough(name: str, record: Record, settings: Settings) -> None:
    states = len(record.states)
    needed = int(
        max(FEWEST_VALUES, 2 * (settings.lags or 0) * (2 * states + 1), 2 * (settings.season or 0))
    )
    for state, column in zip(record.states, record.values.T, strict=True):
        values = column[~np.isnan(column)]
        if len(values) < needed:
            asked = f" for lags={settings.lags or 'auto'} and season={settings.season}"
            raise ValueError(
                f"{name} is too short: column {state!r} has {len(values)} values in "
                f"{len(column)} rows, and at least {needed} are needed"
                f"{asked if needed > FEWEST_VALUES else ''}"
            )
        pairs = unbroken(~np.isnan(column)).sum()
        if pairs < max(0.25 * len(values), 0.75 * needed):
            raise ValueError(
                f"{name} is too broken in column {state!r}: of its {len(values)} values, only "
                f"{pairs} follow the row before. Forecast that column alone, after .dropna(), "
                "and with time=False if its rows are not evenly spaced."
            )
        if np.ptp(values) == 0:
            raise ValueError(
                f"{name} is constant in column {state!r}: every row is {values[0]:g}. Drop it."
            )
