"""Fit ∇^α x_i(t) = q(Σ_l W_l x(t-l) + p), one equation at a time, one step ahead."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.polynomial import chebyshev

from ..analysis.nabla import difference
from ..checks import Flags, Floats, Integers
from ..models.activation import Activation
from ..threads import Pool
from .regression import Nested, aic, forward_selection, gram_matrix

MOST_AUTO_LAGS, ROWS_PER_WEIGHT, MOST_CROSS_TERMS = 40, 10, 200
# ∇^α x is so smooth in α that its values at these orders give it at every other, to rounding.
NODES = (1 + chebyshev.chebpts2(24)) / 2
_TO_SERIES = np.linalg.inv(chebyshev.chebvander(2 * NODES - 1, len(NODES) - 1))
# The loss often has two minima in α, so the whole range is scanned.
SCANNED = np.arange(501) / 500


def mixture(order: float | Floats, derivative: int = 0) -> Floats:
    """The weights that take differences at NODES to the one at this order, or to its derivative."""
    series = chebyshev.chebder(_TO_SERIES, derivative, scl=2)
    return np.asarray(chebyshev.chebval(2 * order - 1, series))


_SCANNED_MIXTURES = mixture(SCANNED)


@dataclass(frozen=True, eq=False)
class Equation:
    order: float
    bias: float
    weights: Floats  # (lag, state), from lag 1 on.
    gain: float = 0.0  # How far the AIC is below that of the best whole order.


def unbroken(is_observed: Flags) -> Flags:
    """The values that can be fitted. Right after a gap, an error is that of a longer horizon."""
    usable = np.zeros_like(is_observed)
    usable[1:] = is_observed[1:] & is_observed[:-1]
    return usable


def _most_lags(is_observed: Flags, rows: Integers, most: int) -> int:
    # Under regular gaps a lag may never be observed. Its filled values would only echo the others.
    for lag in range(2, most + 1) if not is_observed.all() else ():
        if is_observed[rows - lag].mean() < 0.2 * is_observed[rows - 1].mean():
            return lag - 1
    return most


class OrderScan:
    """The equations that one state could have, all read off one Gram matrix.

    `x` has its gaps filled, and only observed rows are fitted. Given `lags`, every state enters
    at each of them. Otherwise the state's own lags are chosen, and then single terms of the others.
    """

    def __init__(
        self,
        x: Floats,
        is_observed: Flags,
        state: int,
        lags: int | None,
        *,
        fractional: bool,
        pool: Pool | None = None,
    ) -> None:
        self._x, self._is_auto, states = x, lags is None, x.shape[1]
        self._usable = usable = np.flatnonzero(unbroken(is_observed[:, state]))
        self._targets, self._mixtures = x[:, [state]], np.ones((1, 1))
        if fractional:
            self._targets = difference(
                np.repeat(self._targets, len(NODES), axis=1), NODES, pool=pool
            )
            self._mixtures = _SCANNED_MIXTURES
        if lags is None:
            most = min(MOST_AUTO_LAGS, (len(usable) + 1) // ROWS_PER_WEIGHT)
            reach = [most if i == state else MOST_CROSS_TERMS // states for i in range(states)]
            reach = [
                _most_lags(is_observed[:, i], usable, min(most, reach[i])) for i in range(states)
            ]
            self._own = reach[state]
        else:
            reach, self._own = [lags] * states, lags * states
        own_first = [state, *(i for i in range(states) if i != state)]
        terms = [(lag, i) for i in own_first for lag in range(1, reach[i] + 1)]
        self._terms = np.array(terms, dtype=np.int64).reshape(-1, 2)
        # Criteria can be compared only on the same rows.
        self._common = self._rows(self._terms)
        self._gram = self._gram_of(self._common, self._terms)

    def _rows(self, terms: Integers) -> Integers:
        first = self._usable[0] - 1 + terms[:, 0].max(initial=0)
        return self._usable[np.searchsorted(self._usable, first) :]

    def _columns(self, rows: Integers, terms: Integers) -> Floats:
        """1, the terms, and the targets."""
        states = self._x.shape[1]
        lagged = self._x.take(states * rows[:, None] + (terms[:, 1] - states * terms[:, 0]))
        return np.concatenate([np.ones((len(rows), 1)), lagged, self._targets[rows]], axis=1)

    def _gram_of(self, rows: Integers, terms: Integers) -> Floats:
        return gram_matrix(lambda block: self._columns(block, terms), rows)

    def _part(self, terms: Integers) -> Floats:
        kept = np.r_[0, 1 + terms, -self._targets.shape[1] : 0]
        return np.asarray(self._gram[np.ix_(kept, kept)])

    def best(
        self,
        activation: Activation,
        *,
        whole: bool = False,
        sparing: bool = False,
        alone: bool = False,
    ) -> Equation:
        """The equation that AIC chooses, or BIC if `sparing`. A `whole` one has order 0.

        One that stands `alone` takes no term from another state.
        """
        count, mixtures = len(self._common), self._mixtures[:, : 1 if whole else None]
        # With no lag, an activation would be a constant push, which nothing turns back.
        fewest = min(len(activation.steps), 1, self._own) if self._is_auto else self._own
        used = 1 + np.arange(fewest, self._own + 1)
        squares = Nested(self._part(np.arange(self._own)), 1 + self._own).residual_squares(mixtures)
        cost = used[:, None] * (np.log(count) / 2 if sparing else 1)
        # With lags, orders 0 and 1 are the same autoregression. The last term breaks that tie.
        tie = 1e-4 * SCANNED[: mixtures.shape[1]]
        scores = aic(squares[used - 1], count, cost) + tie
        gain = float(scores[:, [0, -1]].min() - scores.min() - 2)
        row, column = np.unravel_index(scores.argmin(), scores.shape)
        chosen = np.arange(used[row] - 1)
        if self._own < len(self._terms) and not alone:
            mix = np.eye(len(self._gram), len(self._terms) + 2)
            mix[-len(mixtures) :, -1] = mixtures[:, column]
            # The best of many terms looks good by chance, above all among drifting series.
            penalty = 2 * np.log(count * (len(self._terms) - self._own))
            others = forward_selection(
                mix.T @ self._gram @ mix, used[row], 1 + self._own, count, penalty
            )
            chosen = np.r_[chosen, others[: count // ROWS_PER_WEIGHT] - 1]

        # The rows that the common sample left out join the final fit.
        terms, size = self._terms[chosen], 1 + len(chosen)
        rows = self._rows(terms)
        nested = Nested(self._part(chosen) + self._gram_of(rows[: len(rows) - count], terms), size)
        order = _refined(len(rows) * np.log(nested.residual_squares(mixtures)[-1]) + tie)
        target = mixture(order) if len(mixtures) > 1 else np.ones(1)
        theta = np.r_[order, nested.coefficients(size, target)]
        if activation.steps:
            # At order 1, q only has to give the increments, which a bounded one can.
            starts = [theta, np.r_[1.0, nested.coefficients(size, mixture(1.0))]]
            columns = self._columns(rows, terms)
            theta = _fit_nonlinear(columns[:, :size], columns[:, size:], activation, starts)
        weights = np.zeros((terms[:, 0].max(initial=0), self._x.shape[1]))
        weights[terms[:, 0] - 1, terms[:, 1]] = theta[2:]
        return Equation(float(theta[0]), float(theta[1]), weights, gain)


def _refined(scores: Floats) -> float:
    """The order at the vertex of a parabola through the best scanned one and its neighbours."""
    best = int(scores.argmin())
    if not 0 < best < len(scores) - 1:
        return float(SCANNED[best])
    left, middle, right = scores[best - 1 : best + 2]
    return float(SCANNED[best] + SCANNED[1] * (left - right) / (2 * (left - 2 * middle + right)))


def _fit_nonlinear(
    columns: Floats, targets: Floats, activation: Activation, starts: list[Floats]
) -> Floats:
    from scipy.optimize import least_squares  # Slow to import.

    def residuals(theta: Floats) -> Floats:
        return np.asarray(activation(columns @ theta[1:]) - targets @ mixture(theta[0]))

    def jacobian(theta: Floats) -> Floats:
        by_weights = activation.slope(columns @ theta[1:])[:, None] * columns
        return np.column_stack([-targets @ mixture(theta[0], 1), by_weights])

    low, middle, high = activation(np.array([-0.5, 0.0, 0.5]))
    if not np.isfinite([low, middle, high]).all():
        raise ValueError("activation must be defined around 0, where centred data lies")
    free = np.full(columns.shape[1], np.inf)
    bounds, fits = (np.r_[0, -free], np.r_[1, free]), []
    for start in starts:  # The linear fit, seen through the activation's line at zero.
        theta = np.r_[start[0], np.r_[start[1] - middle, start[2:]] / (high - low or 1.0)]
        fits.append(least_squares(residuals, theta, jacobian, bounds, ftol=1e-6, max_nfev=50))
    return np.asarray(min(fits, key=lambda fit: fit.cost).x)
