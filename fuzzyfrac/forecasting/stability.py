"""Keep fitted equations from running away."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..checks import Floats
from ..models.activation import Activation
from .equations import Equation

ROUNDING = 1e-5  # A root this near the unit circle is on it, as those of a sine wave are.
FAR = 10.0  # Standardised values, where an activation shows how it treats a runaway.


def stabilised(
    equations: list[Equation],
    activation: Activation,
    growth: Floats,
    simpler: Callable[[int], Equation] | None = None,
) -> tuple[Equation, ...]:
    """Each W_l times λ^l, with the largest λ ≤ 1 at which no disturbance grows exponentially.

    At order 0 this scales every root by λ. `growth` is the rate per step that each state may keep.
    Damping spoils a fit, so a state that needs it first tries its `simpler` equation.
    """
    with np.errstate(all="ignore"):
        secants = np.diff(activation(np.array([-FAR, 0.0, FAR]))) / FAR
    slopes, result = np.unique(secants[np.isfinite(secants)]), list(equations)
    is_replaced = False
    # A state that listens to no other has roots of its own, and is no reason to damp the rest.
    coupled = [i for i, x in enumerate(equations) if np.delete(x.weights, i, axis=1).any()]
    for group in filter(None, [coupled, *([i] for i in range(len(result)) if i not in coupled)]):
        members = [equations[i] for i in group]
        weights = stacked_weights(members)[:, group]
        orders, radius = np.array([x.order for x in members]), 1 + ROUNDING + growth[group].min()
        damping = min((_damping(orders, x * weights, radius) for x in slopes), default=1.0)
        if damping < 1 and simpler:
            members = [simpler(i) for i in group]
            damping, is_replaced = 1.0, True
        for i, member in zip(group, members, strict=True):
            powers = damping ** np.arange(1, len(member.weights) + 1)
            result[i] = replace(member, weights=member.weights * powers[:, None])
    return stabilised(result, activation, growth) if is_replaced else tuple(result)


def stacked_weights(equations: list[Equation]) -> Floats:
    """(lag, state, equation), from lag 1 on."""
    lags = max(len(x.weights) for x in equations)
    weights = np.zeros((lags, equations[0].weights.shape[1], len(equations)))
    for i, equation in enumerate(equations):
        weights[: len(equation.weights), :, i] = equation.weights
    return weights


def _damping(orders: Floats, weights: Floats, radius: float) -> float:
    """A disturbance grows faster than radius^t if det((1-z)^α - Σ W_l z^l) = 0 in |z| < 1/radius.

    The determinant's winding number counts those zeros. A fractional order has no companion matrix.
    """
    lags, states = weights.shape[:2]
    if not lags:
        return 1.0
    # The points crowd towards z = 1, as the roots of a drifting series do.
    z = np.exp(1j * np.pi * np.linspace(0, 1, 256 + 16 * (lags + states)) ** 3) / radius
    memory, powers = (1 - z[:, None]) ** orders, np.vander(z, lags + 1, increasing=True)[:, 1:]

    def is_stable(damping: float) -> bool:
        matrix = -np.tensordot(
            powers, weights * damping ** np.arange(1, lags + 1)[:, None, None], 1
        )
        matrix[:, range(states), range(states)] += memory
        sign = matrix[:, 0, 0] if states == 1 else np.linalg.slogdet(matrix)[0]
        return bool(abs(np.angle(sign[1:] * sign[:-1].conj()).sum()) < 1 and sign[0].real > 0)

    if is_stable(1.0):
        return 1.0
    damping = 0.0
    for step in 0.5 ** np.arange(1, 15):
        damping += step * is_stable(damping + step)
    return damping
