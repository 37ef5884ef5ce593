"""The equations whose forecasts are averaged, since one record cannot tell which is best."""

import numpy as np

from ..checks import Flags, Floats
from ..models.activation import Activation
from ..threads import Pool
from .dynamics import Dynamics
from .equations import Equation, OrderScan, unbroken
from .growth import CLEAR_TREND, TINY, steady_growth
from .stability import stabilised

NAMES = ("fractional", "levels", "few lags", "changes", "growth")
# The share of the changes falls from the first to the second as a unit root becomes implausible.
# The third is the statistic at which it is halfway, and the fourth is how steeply it falls there.
CENTER_SHARE = (0.6, 0.05, 5.0, 4.0)
# Hedging pays for the centre, but would widen the bands of a series that does return to its mean.
BAND_SHARE = (1.0, 0.0, 2.05, 12.0)


def candidates(
    x: Floats,
    is_observed: Flags,
    lags: int | None,
    activation: Activation,
    zero: Floats,
    pool: Pool,
) -> tuple[tuple[Dynamics, ...], Floats, Floats]:
    """The candidates of NAMES, and their shares in the centre and in the growth of the bands.

    Fixed lags or a nonlinear activation ask for one particular equation, so it stands alone.
    `zero` is as in `steady_growth`, whose candidate is left out if no state has a use for it.
    """
    states, changes = range(x.shape[1]), np.diff(x, axis=0)
    trend = abs(changes.sum(axis=0)) / (changes.std(axis=0) * np.sqrt(len(changes)) + TINY)
    growing, growth_shares = zip(
        *(steady_growth(x, is_observed, i, zero[i]) for i in states), strict=True
    )
    by_percent = np.array(growth_shares)
    is_trending = (trend > CLEAR_TREND) | (by_percent > 0.01)
    growth, is_linear = np.where(is_trending, _growth_rate(x), 0), not activation.steps

    def stable(searches: list[OrderScan], whole: bool = True, sparing: bool = False) -> Dynamics:
        def simpler(state: int) -> Equation:
            return searches[state].best(activation, whole=is_linear, sparing=sparing, alone=True)

        equations = [search.best(activation, whole=whole, sparing=sparing) for search in searches]
        fallback = simpler if lags is None else None
        return Dynamics(stabilised(equations, activation, growth, fallback), activation)

    levels = [OrderScan(x, is_observed, i, lags, fractional=True, pool=pool) for i in states]
    fractional = stable(levels, whole=False)
    if lags is not None or not is_linear:
        return (fractional,), np.ones((1, len(states))), np.ones((1, len(states)))
    full, sparing = stable(levels), stable(levels, sparing=True)
    of_changes = stable(
        [OrderScan(changes, is_observed[1:], i, None, fractional=False) for i in states]
    )
    summed = tuple(
        _summed(equation, trend[i], _standard_error(equation, changes, is_observed[1:], i))
        for i, equation in enumerate(of_changes.equations)
    )
    # Dickey and Fuller's (1979) statistic: how far the root is from 1, in standard errors.
    statistic = np.array(
        [
            (1 - equation.weights[:, i].sum()) / _standard_error(equation, x, is_observed, i)
            for i, equation in enumerate(x.best(activation, whole=True, alone=True) for x in levels)
        ]
    )
    # The memory starts from nothing at the first row, and takes a trend for its own warming up.
    rest = np.array([~is_trending, *np.ones((2, len(states)))])

    count = len(NAMES) - (not by_percent.any())

    def shares(most: float, least: float, halfway: float, steepness: float) -> Floats:
        share = least + (most - least) / (1 + abs(statistic / halfway) ** steepness)
        others = np.vstack([(1 - share) * rest / rest.sum(axis=0), share])
        return np.vstack([(1 - by_percent) * others, by_percent])[:count]

    members = (fractional, full, sparing, *(Dynamics(x, activation) for x in (summed, growing)))
    return members[:count], shares(*CENTER_SHARE), shares(*BAND_SHARE)


def _growth_rate(x: Floats) -> Floats:
    """The exponential rate per step that the record itself shows, and a little more."""
    early, middle, late = (part.mean(axis=0) for part in np.array_split(x, 3))
    ratio = (late - middle) * (middle - early) / ((middle - early) ** 2 + TINY)
    return np.asarray((2 + 3 * np.log(np.maximum(ratio, 1))) / len(x))


def _standard_error(equation: Equation, x: Floats, is_observed: Flags, state: int) -> float:
    """That of the bias of an equation of order 0."""
    residuals = x[:, state] - equation.bias
    for lag, source in np.argwhere(equation.weights):
        residuals[lag + 1 :] -= equation.weights[lag, source] * x[: -lag - 1, source]
    rows = np.flatnonzero(unbroken(is_observed[:, state]))[len(equation.weights) :]
    return float(residuals[rows].std() / np.sqrt(len(rows))) + TINY


def _summed(equation: Equation, trend: float, standard_error: float) -> Equation:
    """An equation of the changes as one of order 1, with as much drift as there is evidence for."""
    evidence = max(trend, abs(equation.bias) / standard_error)
    weights = np.diff(equation.weights, axis=0, prepend=0, append=0)
    return Equation(1.0, equation.bias * float(np.clip(evidence - 1, 0, 1)), weights)
