"""How a forecaster would have done on the last part of a record."""

from typing import Any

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
from ..models.activation import NAMED
from ..simulation.options import read_levels
from .bands import spreads, windows
from .dynamics import Dynamics, carried_forward
from .fitted import MOST_MEASURED_HORIZONS, Fitted, observed
from .forecaster import Forecaster
from .record import read_record

ORIGINS_PER_BLOCK = 1000


def backtest(
    forecaster: Forecaster,
    series: Any,
    *,
    horizons: Any = (1, 10),
    test_size: float = 0.2,
    levels: Any = (0.05, 0.1, 0.2, 0.5),
) -> xr.Dataset:
    """Fit on the first part of a series, then forecast from every later origin without refitting.

    Args:
        forecaster: Gives the settings. It is not changed, and any fit that it has is not used,
            since that may have seen the test part.
        series: As for `Forecaster.fit`.
        horizons: The steps ahead to score.
        test_size: The last part, as a fraction or a number of rows.
        levels: The cuts whose coverage to report.

    Returns:
        By horizon and state, in the series' units: `rmse`, `rmse_persistence`, `rmse_ar` (a plain
        AR by AIC, after the same `log` and `season`) and `count`, the forecasts scored. `coverage`
        is by r too, and should be near 1 - r. `forecast` and `observed` are by origin too;
        a forecast is scored if both its origin and its target were observed.
    """
    instance_of("forecaster", forecaster, Forecaster, "an ff.Forecaster")
    listed = np.unique(real_array("horizons", horizons))
    ahead = np.array(
        [whole_number("each of horizons", h, 1, MOST_MEASURED_HORIZONS) for h in listed]
    )
    if not len(ahead):
        raise ValueError(f"horizons must name at least one number of steps; got {brief(horizons)}")
    settings, record, r = forecaster._settings, read_record("series", series), read_levels(levels)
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

    fitted = Fitted.of("series, before its test part,", record.head(split), settings)
    plain = Dynamics.fit(
        values[:split], record.first, None, NAMED["identity"], settings.season, plain=True
    )
    own, by_ar = (
        x.forecasts(values, record.first, origins, ahead) for x in (fitted.dynamics, plain)
    )
    forecasts = {
        "rmse": settings.in_units(own),
        "rmse_persistence": carried_forward(record.values)[origins, None],
        "rmse_ar": settings.in_units(by_ar),
    }
    dims, scale = ("horizon", "state"), np.nanmax(abs(record.values), axis=0)
    variables: dict[str, Any] = {
        name: (dims, _rmse(x, actual, scale)) for name, x in forecasts.items()
    }
    errors = observed(values, origins, ahead) - own
    variables |= {
        "coverage": (
            (*dims, "r"),
            _covered(fitted.rehearsed_errors(ahead), errors, ahead, r)
            / is_scored.sum(axis=0)[..., None],
        ),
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


def _rmse(forecast: Floats, actual: Floats, scale: Floats) -> Any:
    """Over the origins that are scored. `scale` keeps the squares from overflowing."""
    with np.errstate(all="ignore"):
        errors = np.nan_to_num((forecast - actual) / scale, nan=np.inf)
        return scale * np.sqrt(np.mean(errors**2, axis=0, where=~np.isnan(actual)))


def _test_rows(test_size: Any, rows: int, longest: int) -> int:
    size = real_number("test_size", test_size)
    count = round(size * rows) if size < 1 else whole_number("test_size", test_size, 1, 2**62)
    if not longest <= count < rows:
        raise ValueError(
            f"test_size={test_size} gives {count} of the {rows} rows of series. It must leave "
            f"rows to fit on, and hold the longest of horizons, {longest}."
        )
    return count


def _covered(rehearsed: Floats, errors: Floats, horizons: Integers, levels: Floats) -> Floats:
    """How many errors fell inside the cuts that `predict` would have given at their origins."""
    counts = np.zeros((*errors.shape[1:], len(levels)))
    for index in np.ndindex(errors.shape[1:]):
        own, known = errors[:, *index], np.r_[rehearsed[:, *index], errors[:, *index]]
        # An error is known only once its horizon has passed.
        passed = len(rehearsed) + np.maximum(np.arange(len(own)) + 1 - horizons[index[0]], 0)
        recent, rows = windows(known), np.cumsum(np.r_[0, np.isfinite(known)])[passed]
        for first in range(0, len(own), ORIGINS_PER_BLOCK):
            block = slice(first, first + ORIGINS_PER_BLOCK)
            f, g = spreads(recent[rows[block]], levels)
            counts[index] += ((-f <= own[block, None]) & (own[block, None] <= g)).sum(axis=0)
    return counts
