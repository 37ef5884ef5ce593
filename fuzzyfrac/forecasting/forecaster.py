"""The forecaster that users hold."""

import json
import warnings
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from ..checks import Floats, flag, one_of, real_number, require_memory, whole_number
from ..learning.train import FitWarning
from ..models.activation import as_activation
from ..simulation.layout import labelled
from ..simulation.options import read_levels
from ..simulation.trouble import Trouble
from ..version import __version__
from .bands import FEWEST_ERRORS, spreads
from .fitted import MOST_MEASURED_HORIZONS, Fitted, Settings
from .record import Record, read_record

MAX_STEPS, MAX_LAGS = 10_000, 1000
FEWEST_RECENT, MOST_RECENT = 40, 500  # The rows of history that a result keeps for its plot.


class Forecaster:
    """x(t) = Σ_k c_k(α) x(t-k) + q(Σ_l W_l x(t-l) + p), with the memory run over the observed past.

    Args:
        lags: How many lags l each equation has, or "auto" to choose by AIC.
        activation: q, as for a `Network`.
        season: The period of a seasonal pattern, in steps, such as 12 or 365.25.
        log: Whether to model the logarithm. Results are in the series' own units either way.

    >>> noise = ff.nabla_sum(np.random.default_rng(0).normal(size=2000), 0.3)
    >>> forecaster = ff.Forecaster(lags=0).fit(noise)
    >>> forecaster.order.round(1).tolist(), forecaster.predict(3).t.values.tolist()
    ([0.3], [2000, 2001, 2002])
    """

    def __init__(
        self,
        lags: int | str = "auto",
        activation: Any = "identity",
        season: float | None = None,
        log: bool = False,
    ) -> None:
        if isinstance(lags, str):
            one_of("lags, unless a whole number,", lags, ["auto"])
        if season is not None and real_number("season", season) < 2:
            raise ValueError(f"season must be a period of at least 2 steps, or None; got {season}")
        self._settings = Settings(
            None if isinstance(lags, str) else whole_number("lags", lags, 0, MAX_LAGS),
            as_activation(activation),
            None if season is None else float(season),
            flag("log", log),
        )
        self._fit: Fitted | None = None

    def fit(self, series: Any) -> Self:
        """Learn from a Series, DataFrame, DataArray or array, and return this forecaster.

        Time runs along the first axis. Missing values and absent dates keep their place in it.
        """
        self._fit = Fitted.of("series", read_record("series", series), self._settings)
        return self

    @property
    def _fitted(self) -> Fitted:
        if self._fit is None:
            raise ValueError("this Forecaster is not fitted yet; call fit(series) first")
        return self._fit

    @property
    def states(self) -> tuple[str, ...]:
        """The names of the fitted columns."""
        return self._fitted.record.states

    @property
    def order(self) -> Floats:
        """Each state's fitted order. With lags it is weakly identified: see `summary`."""
        return self._fitted.dynamics.order.copy()

    def summary(self) -> str:
        """Each equation's order and lags, and whether a plain VAR fits as well by AIC."""
        fitted, width = self._fitted, max(len(name) for name in ["state", *self.states])
        lines = [f"{self!r}", f"{'state':{width}}  order  lags  by AIC"]
        for state, equation in zip(self.states, fitted.dynamics.equations, strict=True):
            verdict = (
                f"the fractional memory gains {equation.gain:.1f}"
                if equation.gain > 0
                else "a plain VAR fits as well"
            )
            lines.append(
                f"{state:{width}}  {equation.order:5.3f}  {len(equation.weights):4}  {verdict}"
            )
        if fitted.dynamics.lags:
            lines.append("With lags, the order is weakly identified; lags=0 estimates it alone.")
        return _Text("\n".join(lines))

    def predict(self, steps: int, *, history: Any = None, levels: Any = 101) -> xr.Dataset:
        """The next `steps` values, laid out as by `simulate`, with the future dates in `t`.

        The r-cut holds the future value with probability 1 - r, judged by recent errors.

        Args:
            steps: How far to forecast. The first `t` is one step ahead.
            history: A longer record to forecast from, without refitting. Its newer errors
                refresh the bands.
            levels: As for `simulate`.
        """
        fitted, steps, r = (
            self._fitted,
            whole_number("steps", steps, 1, MAX_STEPS),
            read_levels(levels),
        )
        require_memory(
            64.0 * steps * len(r) * len(self.states), "the forecast", "Use fewer levels."
        )
        record = (
            fitted.record if history is None else read_record("history", history, fitted.record)
        )
        values, horizons = self._settings.working_values("history", record), np.arange(1, steps + 1)
        if len(values) <= fitted.dynamics.lags:
            raise ValueError(
                f"history is too short: it has {len(values)} rows, and the model "
                f"{fitted.dynamics.lags} lags"
            )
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
        variables = {name: self._settings.in_units(x)[None] for name, x in ends.items()}
        is_finite = np.isfinite(variables["center"][0]).all(axis=1)
        diverged_at = np.array([-1 if is_finite.all() else 1 + is_finite.argmin()])
        if not is_finite.all():
            for array in variables.values():
                array[:, is_finite.argmin() :] = np.nan
        Trouble.of(diverged_at).warn()
        t = record.labels(len(values) - 1 + horizons)
        result = labelled({**variables, "diverged_at": diverged_at}, t, self.states, r, {})
        if record.timeline.zone:
            result["t"].attrs["time_zone"] = record.timeline.zone
        result["r"].attrs["long_name"] = "level r, for coverage 1 - r"
        recent = _recent(record, int(np.clip(4 * steps, FEWEST_RECENT, MOST_RECENT)))
        return result.assign_attrs(
            model=repr(self), method="forecast", fuzzyfrac_version=__version__, recent=recent
        )

    def __repr__(self) -> str:
        lags, season = self._settings.lags, self._settings.season
        season = int(season) if season and season.is_integer() else season
        text = (
            f"Forecaster(lags={'auto' if lags is None else lags!r}, "
            f"activation={self._settings.activation.public!r}, season={season}, "
            f"log={self._settings.log})"
        )
        return (
            text
            if self._fit is None
            else f"{text}, fitted on {len(self._fit.record.values):,} rows"
        )


class _Text(str):
    """Text that a notebook shows as it is, without quotes."""

    def __repr__(self) -> str:
        return str(self)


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
            3,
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
