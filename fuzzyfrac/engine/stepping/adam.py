"""The update of the paper's mini-batch Adam (Kingma and Ba, 2015), inside a kernel."""

from typing import Generic, NamedTuple

import numpy as np

from ...jit import LANES, Doubles, F, Int, N, loop
from ...jit.maths import maximum, minimum, sqrt, where

MEAN_DECAY, SQUARE_DECAY, EPSILON = 0.9, 0.999, 1e-8


class AdamState(NamedTuple, Generic[F, N]):
    """Adam's state, which each call carries on. The first five are by value."""

    mean: F
    square: F
    units: F  # What a step of 1 is for each value; 0 holds it fixed.
    lowest: F  # Orders keep to their side of 1.
    highest: F
    decayed: F  # The two decays, to the power of the updates so far.
    rate: F  # (1,)
    per_energy: F  # (1,): one over the energy's unit, beside which EPSILON is small.
    batch_size: N
    tied: N  # So many orders, from the first on, move as one.


NO_UPDATES: AdamState = AdamState._make([*np.empty((8, 0)), 0, 0])


def update(state: AdamState[Doubles, Int], values: Doubles, gradient: Doubles, count: Int) -> None:
    """Move `values` by the summed gradient of `count` samples, and clear that gradient."""
    for i in loop(1, state.tied):
        gradient[0] += gradient[i]
    for i in loop(1, state.tied):
        gradient[i] = gradient[0]
    for k, decay in enumerate((MEAN_DECAY, SQUARE_DECAY)):
        state.decayed[k] = maximum(decay * state.decayed[k], 1e-30)  # Never subnormal.
    rate = state.rate[0] * sqrt(1 - state.decayed[1]) / (1 - state.decayed[0])
    scale = 1 / count.as_pack() * state.per_energy[0]
    for i in loop(0, gradient.size, LANES):
        left = gradient.size - i
        unit = state.units.read(i, left)
        slope = where(unit > 0, scale * unit * gradient.read(i, left), 0.0)
        mean = MEAN_DECAY * state.mean.read(i, left) + (1 - MEAN_DECAY) * slope
        square = SQUARE_DECAY * state.square.read(i, left) + (1 - SQUARE_DECAY) * slope * slope
        value = values.read(i, left) - unit * rate * mean / (sqrt(square) + EPSILON)
        value = minimum(maximum(value, state.lowest.read(i, left)), state.highest.read(i, left))
        for array, pack in ((state.mean, mean), (state.square, square), (values, value)):
            array.write(i, pack, left)
    gradient.fill(0.0)
