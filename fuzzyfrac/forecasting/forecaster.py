"""The forecaster that users hold."""

from collections.abc import Sequence
from typing import Literal, Self

import xarray as xr

from ..checks import Floats, require_memory, whole_number
from ..simulation.options import read_levels
from .candidates import NAMES
from .fitted import Fitted, Settings
from .prediction import MAX_STEPS, prediction
from .record import read_history, read_series

Time = str | int | Sequence[str | int] | Literal[False] | None


class Forecaster:
    """x(t) = Σ_k c_k(α) x(t-k) + q(Σ_l W_l x(t-l) + p), with the memory run over the observed past.

    Args:
        lags: How many lags l each equation has. "auto" averages the forecasts of a few equations,
            each with lags of its own choosing.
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
        activation: object = "identity",
        season: float | None = None,
        log: bool = False,
    ) -> None:
        self._settings = Settings.read(lags, activation, season, log)
        self._fit: Fitted | None = None

    def fit(
        self, series: object, *, time: Time = None, freq: object = None, workers: int | None = None
    ) -> Self:
        """Learn from a Series, DataFrame, DataArray, Dataset or array, and return this forecaster.

        Time runs along the first axis. Missing values and absent dates keep their place in it.

        Args:
            series: The record.
            time: The column of times, or several, as in ["Date", "Time"]. False takes the rows as
                they come. By default the times are looked for.
            freq: A pandas frequency, or a number if the times are numbers. Each row moves to its
                nearest step. By default the step is found from the times.
            workers: Threads; by default, the cores that this process may use.
        """
        self._fit = Fitted.of("series", read_series(series, time, freq), self._settings, workers)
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
        """The order of each state's fractional equation. With lags it is weakly identified."""
        return self._fitted.model.members[0].order.copy()

    def summary(self) -> str:
        """Each fractional equation's order and lags, what it gains, and the average's shares."""
        model, width = self._fitted.model, max(len(name) for name in ["state", *self.states])
        lines = [f"{self!r}", f"{'state':{width}}  order  lags  by AIC"]
        for state, equation in zip(self.states, model.members[0].equations, strict=True):
            verdict = (
                f"the fractional memory gains {equation.gain:.1f}"
                if equation.gain > 0
                else "a plain VAR fits as well"
            )
            lines.append(
                f"{state:{width}}  {equation.order:5.3f}  {len(equation.weights):4}  {verdict}"
            )
        if model.members[0].lags:
            lines.append("With lags, the order is weakly identified; lags=0 estimates it alone.")
        if len(model.members) > 1:
            lines.append("The forecast is an average, with these shares:")
            for state, shares in zip(self.states, model.shares.T, strict=True):
                each = (f"{name} {share:.0%}" for name, share in zip(NAMES, shares, strict=False))
                lines.append(f"{state:{width}}  {', '.join(each)}")
        return _Text("\n".join(lines))

    def predict(self, steps: int, *, history: object = None, levels: object = 101) -> xr.Dataset:
        """The next `steps` values, laid out as by `simulate`, with the future dates in `t`.

        The r-cut holds the future value with probability 1 - r, judged by recent errors.

        Args:
            steps: How far to forecast. The first `t` is one step ahead.
            history: A longer record to forecast from, without refitting. It is read as the
                fitted series was, and its newer errors refresh the bands.
            levels: As for `simulate`.
        """
        fitted = self._fitted
        steps = whole_number("steps", steps, 1, MAX_STEPS)
        r = read_levels(levels)
        require_memory(
            64.0 * steps * len(r) * len(self.states), "the forecast", "Use fewer levels."
        )
        record = fitted.record if history is None else read_history(history, fitted.record)
        rows = len(record.values)
        if rows <= fitted.model.lags:
            raise ValueError(
                f"history is too short: it has {rows} rows, and the model {fitted.model.lags} lags"
            )
        return prediction(fitted, record, steps, r).assign_attrs(model=repr(self))

    def __repr__(self) -> str:
        lags, season = self._settings.lags, self._settings.season
        season = int(season) if season and season.is_integer() else season
        text = (
            f"Forecaster(lags={'auto' if lags is None else lags!r}, "
            f"activation={self._settings.activation.public!r}, season={season}, "
            f"log={self._settings.log})"
        )
        if self._fit is None:
            return text
        return f"{text}, fitted on {len(self._fit.record.values):,} rows"


def fit_of(forecaster: Forecaster) -> Fitted:
    """All that a saved file needs."""
    return forecaster._fitted


def with_fit(fitted: Fitted) -> Forecaster:
    """The inverse of `fit_of`."""
    forecaster = Forecaster()
    forecaster._settings, forecaster._fit = fitted.settings, fitted
    return forecaster


class _Text(str):
    """Text that a notebook shows as it is, without quotes."""

    def __repr__(self) -> str:
        return str(self)
