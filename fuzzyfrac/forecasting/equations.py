"""Fit ∇^α x_i(t) = q(Σ_l W_l x(t-l) + p), one equation at a time, one step ahead."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev

from ..analysis.nabla import difference
from ..checks import Floats, Integers
from ..models.activation import Activation
from .regression import Nested, aic, gram_matrix

MOST_AUTO_LAGS, ROWS_PER_WEIGHT = 40, 10
# ∇^α x is so smooth in α that its values at these orders give it at every other, to rounding.
NODES = (1 + chebyshev.chebpts2(24)) / 2
_TO_SERIES = np.linalg.inv(chebyshev.chebvander(2 * NODES - 1, len(NODES) - 1))
# The loss often has two minima in α, so the whole range is scanned.
SCANNED = np.arange(501) / 500


def mixture(order: Any, derivative: int = 0) -> Floats:
    """The weights that take differences at NODES to the one at this order, or to its derivative."""
    return chebyshev.chebval(2 * order - 1, chebyshev.chebder(_TO_SERIES, derivative, scl=2))


_SCANNED_MIXTURES = mixture(SCANNED)


@dataclass(frozen=True, eq=False)
class Equation:
    order: float
    bias: float
    weights: Floats  # (lag, state), from lag 1 on.
    gain: float  # How far the AIC is below that of the best plain VAR.


def lagged(x: Floats, rows: Integers, lags: int) -> Floats:
    """The columns 1, x(t-1), …, x(t-lags), for each t in rows."""
    columns = np.ones((len(rows), 1 + lags * x.shape[1]))
    if lags:
        windows = np.lib.stride_tricks.sliding_window_view(x[::-1].ravel(), lags * x.shape[1])
        columns[:, 1:] = windows[(len(x) - rows) * x.shape[1]]
    return columns


def unbroken(is_observed: Any) -> Any:
    """The values that can be fitted. Right after a gap, an error is that of a longer horizon."""
    return is_observed & np.r_[np.zeros_like(is_observed[:1]), is_observed[:-1]]


def _most_lags(is_observed: Any, rows: Integers) -> int:
    most = min(MOST_AUTO_LAGS, (len(rows) + 1) // (ROWS_PER_WEIGHT * is_observed.shape[1]))
    # Under regular gaps a lag may never be observed. Its filled values would only echo the others.
    for lag in range(2, most + 1) if not is_observed.all() else ():
        if (is_observed[rows - lag].mean(axis=0) < 0.2 * is_observed[rows - 1].mean(axis=0)).any():
            return lag - 1
    return most


def fit_equation(
    x: Floats,
    state: int,
    is_observed: Any,
    lags: int | None,
    activation: Activation,
    *,
    plain: bool = False,
) -> Equation:
    """`x` has its gaps filled; only observed rows are fitted. A `plain` equation has order 0."""
    states, usable = x.shape[1], np.flatnonzero(unbroken(is_observed[:, state]))
    most = _most_lags(is_observed, usable) if lags is None else lags
    targets = difference(np.repeat(x[:, [state]], len(NODES), axis=1), NODES)

    def gram(rows: Integers, lags: int) -> Floats:
        return gram_matrix(lambda t: np.concatenate([lagged(x, t, lags), targets[t]], axis=1), rows)

    def scan(gram: Floats, rows: int, choices: Integers) -> tuple[Nested, Floats]:
        """AIC by choice of lags and by order, before the cost of a fractional order."""
        nested, used = Nested(gram, len(gram) - len(NODES)), 1 + states * choices
        squares = nested.residual_squares(_SCANNED_MIXTURES[:, : 1 if plain else None])[used - 1]
        # With lags, orders 0 and 1 are the same VAR. The last term breaks that tie.
        return nested, aic(squares, rows, used[:, None]) + 1e-4 * SCANNED[: squares.shape[1]]

    common = usable[usable >= usable[0] - 1 + most]
    whole, choices = gram(common, most), np.arange(most + 1) if lags is None else np.array([lags])
    scores = scan(whole, len(common), choices)[1]
    gain = float(scores[:, [0, -1]].min() - scores.min() - 2)
    # Where AIC chooses the lags, it also decides whether a fractional order earns its place.
    is_var = lags is None and gain <= 0
    lags = int(choices[(scores[:, [0, -1]] if is_var else scores).min(axis=1).argmin()])

    # The rows that the common sample left out join the final fit.
    rows = usable[usable >= usable[0] - 1 + lags]
    kept = np.r_[: 1 + states * lags, -len(NODES) : 0]
    final = whole[np.ix_(kept, kept)] + gram(rows[: len(rows) - len(common)], lags)
    nested, scores = scan(final, len(rows), np.array([lags]))
    order = float(scores[0, -1] < scores[0, 0]) if is_var else _refined(scores[0])
    theta = np.r_[order, nested.coefficients(1 + states * lags, mixture(order))]
    if activation.steps:
        # At order 1, q only has to give the increments, which a bounded one can.
        starts = [theta, np.r_[1.0, nested.coefficients(1 + states * lags, mixture(1.0))]]
        theta = _fit_nonlinear(lagged(x, rows, lags), targets[rows], activation, starts)
    return Equation(float(theta[0]), float(theta[1]), theta[2:].reshape(lags, states), gain)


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

    def residuals(theta: Floats) -> Any:
        return activation(columns @ theta[1:]) - targets @ mixture(theta[0])

    def jacobian(theta: Floats) -> Any:
        return np.c_[
            -targets @ mixture(theta[0], 1),
            activation.slope(columns @ theta[1:])[:, None] * columns,
        ]

    low, middle, high = activation(np.array([-0.5, 0.0, 0.5]))
    if not np.isfinite([low, middle, high]).all():
        raise ValueError("activation must be defined around 0, where centred data lies")
    free = np.full(columns.shape[1], np.inf)
    fits = []
    for start in starts:  # The linear fit, seen through the activation's line at zero.
        theta = np.r_[start[0], np.r_[start[1] - middle, start[2:]] / (high - low or 1.0)]
        fits.append(
            least_squares(
                residuals,
                theta,
                jacobian,
                (np.r_[0, -free], np.r_[1, free]),
                ftol=1e-6,
                max_nfev=50,
            )
        )
    return np.asarray(min(fits, key=lambda fit: fit.cost).x)
