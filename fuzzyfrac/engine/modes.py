"""The memory's weights as a short sum of decaying exponentials, for a cost linear in the steps.

For 0 < α < 1, h_k = (sin πα / π) ∫ e^(-λk) (e^λ - 1)^(-α) dλ over λ > 0. The trapezoid rule in
log λ turns that into h_k = Σ_m w_m(α) e^(-λ_m k), within 1e-12 for 1 ≤ k ≤ horizon.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from .program import Table

BLOCK = 16  # Steps between updates of the modes.
LONGEST_DIRECT_SUM = 64  # Up to here, summing every lag is cheaper than the modes.
FASTEST_RATE, LOG_SPACING = 34.0, 0.3
SLOW_MODES = 13
DEGREE = 20


class Modes(NamedTuple):
    """Tables that hold for every order, so that lanes with different orders share them.

    w_m(α) = α · e^((1-α) exponent_m) · (a Chebyshev series in 2α - 1).
    """

    block: Table
    decay: Table  # (mode,): the part of a mode that is lost over a block.
    gather: Table  # (mode, block): from a block's drives to the modes, divided by the block.
    release: Table  # (block, mode): from the modes to the next block's states.
    exponent: Table  # (mode,)
    series: Table  # (2, mode, DEGREE + 1): for w_m, and for ∂w_m/∂α with the factor α inside.


def modes_for(steps: int) -> Modes:
    if steps <= LONGEST_DIRECT_SUM:
        return _NO_MODES._replace(block=steps + 1)
    return _modes(1 << (steps - 1).bit_length())


_NO_MODES = Modes(0, *(np.empty((0,) * axes) for axes in (1, 2, 2, 1, 3)))


@cache
def _modes(horizon: int) -> Modes:
    slow = 2 / horizon
    nodes = np.exp(np.arange(np.log(FASTEST_RATE), np.log(slow * 1e-18), -LOG_SPACING))
    points = chebyshev.chebpts1(DEGREE + 1)
    order, rest = (1 + points) / 2, (1 - points) / 2
    scale = LOG_SPACING * np.sin(np.pi * np.minimum(order, rest)) / np.pi
    weights = scale * nodes[:, None] * np.expm1(nodes[:, None]) ** -order
    geometric_tail = scale * nodes[-1] ** rest / np.expm1(LOG_SPACING * rest)

    # Slow exponentials are nearly polynomials in λ: interpolate them on a few rates, zero first.
    is_slow = nodes < slow
    rates = slow * (1 + chebyshev.chebpts2(SLOW_MODES)) / 2
    slow_weights = _lagrange(rates, nodes[is_slow]) @ weights[is_slow]
    slow_weights[0] += geometric_tail
    weights = np.concatenate([slow_weights, weights[~is_slow]])
    rates = np.concatenate([rates, nodes[~is_slow]])

    exponent = np.log(np.expm1(np.maximum(rates, slow)))
    series = chebyshev.chebfit(
        points, (weights / order / np.exp(np.outer(exponent, rest))).T, DEGREE
    )
    value, slope = (
        chebyshev.chebval(points, series),
        chebyshev.chebval(points, chebyshev.chebder(series)),
    )
    derivative = value + order * (2 * slope - exponent[:, None] * value)
    lags = np.arange(BLOCK)
    return Modes(
        block=BLOCK,
        decay=-np.expm1(-rates * BLOCK),
        gather=np.exp(-np.outer(rates, BLOCK - lags)) / BLOCK,
        release=np.exp(-np.outer(lags, rates)),
        exponent=exponent,
        series=np.array([series.T, chebyshev.chebfit(points, derivative.T, DEGREE).T], order="C"),
    )


def _lagrange(nodes: Table, x: Table) -> Table:
    """Lagrange's basis at x, shaped (node, x). Products keep its tiny values near zero accurate."""
    others = ~np.eye(len(nodes), dtype=bool)
    return np.array(
        [
            np.prod((x[:, None] - nodes[other]) / (node - nodes[other]), axis=1)
            for node, other in zip(nodes, others, strict=True)
        ]
    )
