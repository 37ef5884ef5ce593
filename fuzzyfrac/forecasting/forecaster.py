"""The forecaster that users hold."""

from typing import Any, Self

import xarray as xr

from ..checks import Floats, flag, one_of, real_number, require_memory, whole_number
from ..models.activation import as_activation
from ..simulation.options import read_levels
from .fitted import Fitted, Settings
from .prediction import MAX_STEPS, prediction
from .record import read_record

MAX_LAGS = 1000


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
        rows = len(record.values)
        if rows <= fitted.dynamics.lags:
            raise ValueError(
                f"history is too short: it has {rows} rows, and the model "
                f"{fitted.dynamics.lags} lags"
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
        return (
            text
            if self._fit is None
            else f"{text}, fitted on {len(self._fit.record.values):,} rows"
        )


class _Text(str):
    """Text that a notebook shows as it is, without quotes."""

    def __repr__(self) -> str:
        return str(self)
