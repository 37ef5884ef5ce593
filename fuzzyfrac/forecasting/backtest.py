"""How a forecaster would have done on the last part of a record."""

import numpy as np
import xarray as xr

from ..checks import (
    Floats,
    Integers,
    brief,
    instance_of,
    real_array,
    real_number,
    require_memory,
    whole_number,
)
from ..simulation.options import read_levels
from ..threads import single_threaded_blas
from .average import Average
from .bands import RECENT_ERRORS, Bands, observed
from .dynamics import carried_forward
from .fitted import Fitted
from .forecaster import Forecaster, Time
from .record import Record, read_series

MAX_HORIZON = 500
BLOCK_VALUES = 2**18


def backtest(
    forecaster: Forecaster,
    series: object,
    *,
    horizons: object = (1, 10),
    test_size: float = 0.2,
    levels: object = (0.05, 0.1, 0.2, 0.5),
    time: Time = None,
    freq: object = None,
    workers: int | None = None,
) -> xr.Dataset:
    """Fit on the first part of a series, then forecast from every later origin without refitting.

    Args:
        forecaster: Gives the settings. It is not changed, and any fit that it has is not used,
            since that may have seen the test part.
        series, time, freq, workers: As for `Forecaster.fit`.
        horizons: The steps ahead to score.
        test_size: The last part, as a fraction or a number of rows.
        levels: The cuts whose coverage to report.

    Returns:
        By horizon and state, in the series' units: `rmse`, `rmse_persistence`, `rmse_ar` (a plain
        AR of each column alone, by AIC, after the same `log` and `season`) and `count`, the
        forecasts scored. `coverage` is by r too, and should be near 1 - r. `forecast` and
        `observed` are by origin too; a forecast is scored if its origin and target were observed.
    """
    instance_of("forecaster", forecaster, Forecaster, "an ff.Forecaster")
    listed = np.unique(real_array("horizons", horizons))
    ahead = np.array([whole_number("each of horizons", h, 1, MAX_HORIZON) for h in listed])
    if not len(ahead):
        raise ValueError(f"horizons must name at least one number of steps; got {brief(horizons)}")
    settings, record, r = forecaster._settings, read_series(series, time, freq), read_levels(levels)
    values = settings.working_values("series", record)
    split = len(values) - _test_rows(test_size, len(values), ahead[-1])
    origins = np.arange(split - 1, len(values) - 1)
    require_memory(
        64.0 * len(origins) * len(ahead) * values.shape[1], "the backtest", "Use fewer horizons."
    )
    actual = observed(record.values, origins, ahead)
    is_scored = ~np.isnan(actual)
    if not is_scored.any(axis=0).all():
        raise ValueError(
            f"test_size={test_size} leaves a column of series with no value to score; raise it"
        )

    fitted = Fitted.of("series, before its test part,", record.head(split), settings, workers)
    own = fitted.model.forecasts(values, record.first, origins, ahead)
    by_ar = np.empty_like(own)
    for i, column in enumerate(values.T[..., None]):
        with single_threaded_blas():
            ar = Average.autoregression(column[:split], record.first, settings.season)
        by_ar[..., i] = ar.forecasts(column, record.first, origins, ahead)[..., 0]
    forecasts = {
        "rmse": settings.in_units(own),
        "rmse_persistence": carried_forward(record.values)[origins, None],
        "rmse_ar": settings.in_units(by_ar),
    }
    dims, scale = ("horizon", "state"), np.nanmax(abs(record.values), axis=0)
    covered = _covered(fitted, record, origins, ahead, own, r)
    variables = {
        **{name: (dims, _rmse(x, actual, scale)) for name, x in forecasts.items()},
        "coverage": ((*dims, "r"), covered / is_scored.sum(axis=0)[..., None]),
        "count": (dims, is_scored.sum(axis=0)),
        "forecast": (("origin", *dims), forecasts["rmse"]),
        "observed": (("origin", *dims), actual),
    }
    coords = {
        "horizon": ahead,
        "state": list(record.states),
        "r": r,
        "origin": record.labels(origins),
    }
    return xr.Dataset(variables, coords)


def _rmse(forecast: Floats, actual: Floats, scale: Floats) -> Floats:
    """Over the origins that are scored. `scale` keeps the squares from overflowing."""
    with np.errstate(all="ignore"):
        errors = np.nan_to_num((forecast - actual) / scale, nan=np.inf)
        return np.asarray(scale * np.sqrt(np.mean(errors**2, axis=0, where=~np.isnan(actual))))


def _test_rows(test_size: object, rows: int, longest: int) -> int:
    size = real_number("test_size", test_size)
    count = round(size * rows) if size < 1 else whole_number("test_size", test_size, 1, 2**62)
    if not longest <= count < rows:
        raise ValueError(
            f"test_size={test_size} gives {count} of the {rows} rows of series. It must leave "
            f"rows to fit on, and hold the longest of horizons, {longest}."
        )
    return count


def _covered(
    fitted: Fitted,
    record: Record,
    origins: Integers,
    horizons: Integers,
    centers: Floats,
    r: Floats,
) -> Floats:
    """How many values fell inside the cuts that `predict` would have given at their origins."""
    values = fitted.settings.working_values("series", record)
    bands = Bands(fitted, record, origins[0], horizons)
    counts = np.zeros((*centers.shape[1:], len(r)))
    actual = observed(values, origins, horizons)
    size = max(1, BLOCK_VALUES // (RECENT_ERRORS + len(horizons) * len(r)))
    for state in range(values.shape[1]):
        for first in range(0, len(origins), size):
            block = slice(first, first + size)
            lower, upper = bands.cuts(origins[block], horizons, state, centers[block, :, state], r)
            value = actual[block, :, state, None]
            counts[:, state] += ((lower <= value) & (value <= upper)).sum(axis=0)
    return counts
