"""A forecast with its bands, as a labelled result."""

import json
import warnings

import numpy as np
import pandas as pd
import xarray as xr

from ..checks import Floats
from ..learning.train import FitWarning
from ..simulation.failures import Failures
from ..simulation.layout import labelled
from ..version import __version__
from .bands import FEWEST_ERRORS, spreads
from .fitted import MOST_MEASURED_HORIZONS, Fitted
from .record import Record

MAX_STEPS = 10_000
FEWEST_RECENT, MOST_RECENT = 40, 500  # The rows of history that a result keeps for its plot.


def prediction(fitted: Fitted, record: Record, steps: int, r: Floats) -> xr.Dataset:
    values, horizons = fitted.settings.working_values("history", record), np.arange(1, steps + 1)
    (center,) = fitted.dynamics.forecasts(
        values, record.first, np.array([len(values) - 1]), horizons
    )
    f, g = _spreads(fitted, record, steps, r)

    with np.errstate(invalid="ignore"):
        ends = {
            "lower": center[..., None] - f,
            "upper": center[..., None] + g,
            "center": center,
        }
    variables = {name: fitted.settings.in_units(x)[None] for name, x in ends.items()}
    is_finite = np.isfinite(variables["center"][0]).all(axis=1)
    diverged_at = np.array([-1 if is_finite.all() else 1 + is_finite.argmin()])
    if not is_finite.all():
        for array in variables.values():
            array[:, is_finite.argmin() :] = np.nan
    Failures.of(diverged_at).warn(stacklevel=4)
    t = record.labels(len(values) - 1 + horizons)
    result = labelled({**variables, "diverged_at": diverged_at}, t, record.states, r, {})
    if record.timeline.zone:
        result["t"].attrs["time_zone"] = record.timeline.zone
    result["r"].attrs["long_name"] = "level r, for coverage 1 - r"
    recent = _recent(record, int(np.clip(4 * steps, FEWEST_RECENT, MOST_RECENT)))
    return result.assign_attrs(method="forecast", fuzzyfrac_version=__version__, recent=recent)


def _spreads(fitted: Fitted, record: Record, steps: int, levels: Floats) -> tuple[Floats, Floats]:
    """(f, g) after any log, shaped (step, state, level)."""
    # A column whose last values are missing is forecast from further back.
    stale = (~np.isnan(record.values[::-1])).argmax(axis=0)
    ahead = np.minimum(np.arange(1, steps + 1)[:, None] + stale, MAX_STEPS)
    errors = fitted.recent_errors(
        record, np.arange(1, min(ahead.max(), MOST_MEASURED_HORIZONS) + 1)
    )
    counts, states = np.isfinite(errors).sum(axis=-1), np.arange(len(stale))
    is_few = counts < FEWEST_ERRORS
    if is_few.any():
        horizon, state = np.argwhere(is_few)[0]
        warnings.warn(
            f"Too few out-of-sample errors for a 90% band: {counts[horizon, state]} at horizon "
            f"{horizon + 1} of {record.states[state]!r}, and it needs {FEWEST_ERRORS}. From there "
            "on the bands are rough; use a longer record.",
            FitWarning,
            4,
        )
    # Past the last horizon with enough errors, its band grows as the model says that errors do.
    last = np.maximum(np.where(is_few.any(axis=0), is_few.argmax(axis=0), len(counts)), 1)
    measured = np.minimum(ahead, last)
    f, g = (side[measured - 1, states] for side in spreads(errors, levels))
    if (measured == ahead).all():
        return f, g
    growth = _error_growth(fitted, record, int(ahead.max()), errors[0])
    with np.errstate(all="ignore"):
        factor = (growth[ahead - 1, states] / growth[measured - 1, states])[..., None]
        return np.where(f > 0, f * factor, 0), np.where(g > 0, g * factor, 0)


def _error_growth(fitted: Fitted, record: Record, steps: int, one_step_errors: Floats) -> Floats:
    """How errors grow with the horizon, by state, if one-step errors are independent."""
    values, dynamics = fitted.settings.working_values("history", record), fitted.dynamics
    horizons, origin = np.arange(1, steps + 1), np.array([len(values)])
    following = dynamics.forecasts(values, record.first, origin - 1, horizons[:1])[0]
    shocks = np.diag(
        np.nanmedian(np.c_[abs(one_step_errors), 1e-9 * dynamics.scaling.scale], axis=-1)
    )
    calm, *shocked = (
        dynamics.forecasts(np.r_[values, following + shock], record.first, origin, horizons)[0]
        for shock in (0, *shocks)
    )
    with np.errstate(all="ignore"):
        responses = np.concatenate([shocks[:, None], np.array(shocked) - calm], axis=1)
        squares = ((responses / dynamics.scaling.scale) ** 2).sum(axis=0)
        return np.sqrt(np.cumsum(np.where(np.isnan(squares), np.inf, squares), axis=0))


def _recent(record: Record, rows: int) -> str:
    """The last rows as JSON, which survives in a netCDF attribute."""
    values = record.values[-rows:]
    t = record.labels(np.arange(len(record.values) - len(values), len(record.values)))
    times = t.astype(str) if t.dtype.kind == "M" else t
    return json.dumps(
        {"t": times.tolist(), "values": dict(zip(record.states, values.T.tolist(), strict=True))}
    )


def recent_history(forecast: xr.Dataset) -> pd.DataFrame:
    """The rows that `predict` kept with its result."""
    if "recent" not in forecast.attrs:
        raise ValueError("sol must be a result of Forecaster.predict; draw others with envelopes")
    recent = json.loads(forecast.attrs["recent"])
    return pd.DataFrame(recent["values"], np.array(recent["t"], dtype=forecast["t"].dtype))
