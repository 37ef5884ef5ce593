"""A series that grows or decays by a steady percentage, as a linear equation of its own values."""

import numpy as np

from ..checks import Flags, Floats
from ..models.activation import NAMED
from .equations import Equation, OrderScan, unbroken
from .stability import stabilised

CLEAR_TREND = 3.0  # The mean change, in standard errors.
# The drift follows the level, is constant, follows its root, is a share of it that changes with
# time, or follows its distance from some other base. For each, these are the odds that the errors
# follow the level, are constant, or follow its root, before the record is seen. Most series are
# either multiplicative or additive.
PRIOR = np.array([[1, 0.1, 0.1], [0.1, 1, 0.1], [0.3, 0.3, 0.3], *[[0.05, 0.02, 0.02]] * 2])
POWERS = (1, 0, 0.5)
MOST_SHARE = 0.9
WIDE_SPAN = 20.0  # Of the largest value over the least. Past it, additive equations are no hedge.
LOST = 1e-9  # Beside the largest value, one this small has lost its digits in x.
FEWEST_ROWS, FADING = 15, 0.02  # The memory must fade by this much a step.
TINY = 1e-12


def steady_growth(x: Floats, is_observed: Flags, state: int, zero: float) -> tuple[Equation, float]:
    """The equation, and its share, which follows the chance that this is how the series moves.

    `zero` is where the state's own zero lies in x, or inf if percentages of it mean nothing.
    """
    level = x[:, state] - zero
    nothing = Equation(1.0, 0.0, np.zeros((0, x.shape[1]))), 0.0
    usable = np.flatnonzero(level > LOST * abs(level).max())
    is_positive = level.min() > -LOST * level.max()
    if not (is_positive and len(usable) >= FEWEST_ROWS and np.ptp(usable) < len(usable)):
        return nothing
    level, observed = level[usable], is_observed[usable, state]
    if unbroken(observed).sum() < FEWEST_ROWS - 1:
        return nothing
    rates, seen = np.diff(np.log(level)), observed[1:]
    # A rate that slows must count against steady growth, and not pass for its memory.
    time = np.linspace(-1, 1, len(rates))
    whitening = _whitening(rates - time * (time @ rates) / (time @ time), seen)
    rows = unbroken(observed)[len(whitening) :]

    def whitened(series: Floats) -> Floats:
        return np.asarray(np.convolve(series, whitening, "valid")[rows])

    shocks = whitened(rates)
    if abs(shocks.sum()) <= CLEAR_TREND * shocks.std() * np.sqrt(len(shocks)) + TINY:
        return nothing

    # Midway through each step, the level shares no noise with the change.
    middle = np.sqrt(level[1:] * level[:-1])
    drifts = [*([middle**power] for power in POWERS), [middle, middle * time], [middle, middle**0]]
    slopes, misfits = np.empty((2, *PRIOR.shape))
    for j, power in enumerate(POWERS):
        changes = whitened(rates * middle ** (1 - power))
        sizes = power * np.log(middle[len(whitening) - 1 :][rows]).sum()
        for i, terms in enumerate(drifts):
            columns = np.transpose([whitened(term / middle**power) for term in terms])
            fit = np.linalg.lstsq(columns, changes)[0]
            squares = np.mean((changes - columns @ fit) ** 2) + TINY**2
            slopes[i, j], misfits[i, j] = fit[0], len(changes) / 2 * np.log(squares) + sizes
    odds = PRIOR * np.exp(misfits.min() - misfits)
    likeliest = odds[0].argmax()
    rate, power = slopes[0, likeliest], POWERS[likeliest]
    if not 0.5 < rate / (rates.mean() or 1) < 2:  # Then the memory has soaked up a change of rate.
        return nothing

    # The change, less its steady part, follows an autoregression. So e^rate is a root.
    memory = _whitening((rates - rate) * middle ** (1 - power), seen)
    memory *= np.exp(power * rate * np.arange(len(memory)))
    polynomial = np.convolve([1, -np.exp(rate)], memory)
    weights = np.zeros((len(memory), x.shape[1]))
    weights[:, state] = -polynomial[1:]
    equation = Equation(0.0, float(zero * polynomial.sum()), weights)
    share = MOST_SHARE * round(float(odds[0].sum() / odds.sum()), 2)
    favour = share * max(1, level.max() / level.min() / WIDE_SPAN) ** 2
    return equation, float(favour / (favour + 1 - share))


def _whitening(series: Floats, seen: Flags) -> Floats:
    """The filter that leaves of a series only the errors of its autoregression."""
    scaled = (series - series.mean()) / (series.std() + TINY)
    search = OrderScan(scaled[:, None], seen[:, None], 0, None, fractional=False)
    identity = NAMED["identity"]
    (equation,) = stabilised([search.best(identity)], identity, np.array([-FADING]))
    return np.asarray(np.r_[1, -equation.weights[:, 0]])
