"""Fractional memory: x(t) = base + Σ_s h_(t-s) u(s), the solution (50) as a sum over the drive.

The paper's weights c_k add up to one, so errors in them would grow like T^α. Those of h_k do not.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..jit import Int, Pack, Scratch, Variable, choose, loop, product, switch, when, where
from .modes import BLOCK, DEGREE, Modes

STRIDE = 4  # Steps whose direct sums share one pass over the older drives.

Source = Callable[[Int, Int], Any]  # (state, column) -> pack
Sink = Callable[[Int, Int, Pack], None]


class Memory:
    """The past of `states` × `groups` × `width` packs. The columns of a group share their orders.

    Lags inside the current block are summed directly, and older ones live in the modes.
    With `derivative`, the weights are ∂h_k/∂α.
    """

    def __init__(
        self,
        scratch: Scratch,
        modes: Modes,
        states: Any,
        groups: Any,
        width: Any,
        *,
        derivative: bool = False,
    ) -> None:
        self.modes, self.derivative = modes, derivative
        self.states, self.groups, self.width = states, groups, width
        self.count = modes.decay.size
        self.far_rows = choose(self.count > 0, modes.block, 1)
        series = states * groups
        self.near_weights = scratch.packs(series, modes.block + STRIDE - 1)
        self.mode_weights = scratch.packs(series, self.count)
        self.drives = scratch.packs(series, modes.block, width)
        self.amplitudes = scratch.packs(series, self.count, width)
        self.far = scratch.packs(series, self.far_rows, width)
        self.partial = scratch.packs(series, STRIDE, width)
        self.polynomials = scratch.packs(DEGREE + 1)

    def _series(self) -> Iterator[tuple[Int, Int, Int]]:
        """(index, state, first column) of each series."""
        for state in loop(self.states):
            for group in loop(self.groups):
                yield state * self.groups + group, state, group * self.width

    def set_orders(self, orders: Source) -> None:
        for series, state, first in self._series():
            order = orders(state, first)
            for k in loop(self.modes.block, self.near_weights.shape[1]):
                self.near_weights[series, k] = 0.0  # Only steps past the last would use these.
            weight, slope = Variable(1.0), Variable(0.0)
            for k in loop(self.modes.block):
                self.near_weights[series, k] = (slope if self.derivative else weight).value
                # The recurrence for h_k and its derivative (64): finite at orders 0 and 1.
                slope.value = (slope.value * (order + k) + weight.value) / (k + 1)
                weight.value = weight.value * (order + k) / (k + 1)
            with when(self.count > 0):
                self._set_mode_weights(series, order)

    def _set_mode_weights(self, series: Int, order: Pack) -> None:
        polynomials, x = self.polynomials, 2 * order - 1
        polynomials[0], polynomials[1] = 1.0, x
        for k in loop(2, DEGREE + 1):
            polynomials[k] = 2 * x * polynomials[k - 1] - polynomials[k - 2]
        for m in loop(self.count):
            total = Variable(0.0)
            for degree in range(DEGREE, -1, -1):
                total += self.modes.series[int(self.derivative), m, degree] * polynomials[degree]
            weight = total.value * np.exp((1 - order) * self.modes.exponent[m])
            if not self.derivative:  # Order 1 is a plain sum: the mode that never decays, exactly.
                weight = where(order == 1, where(m == 0, 1.0, 0.0), order * weight)
            self.mode_weights[series, m] = weight * self.modes.block

    def begin(self, start: Source, caputo: Any) -> None:
        """Forget the past. x(0) is the drive at step 0, or under Caputo's operator the base."""
        for series, state, first in self._series():
            self.amplitudes[series] = 0.0
            for j in loop(self.width):
                value = start(state, first + j)
                base = where(caputo == 1, 0.0 if self.derivative else value, 0.0)
                self.drives[series, 0, j] = where(caputo == 1, 0.0, value)
                for row in loop(self.far_rows):
                    self.far[series, row, j] = base
                for ahead in range(STRIDE):
                    self.partial[series, ahead, j] = base
                with when(self.count > 0):
                    self.amplitudes[series, 0, j] = base

    def advance(self, step: Int, drive: Source, store: Sink, width: Int | None = None) -> None:
        """Take u(step) and give x(step), in the first `width` columns of each group."""
        width = self.width if width is None else width
        lag = choose(self.count > 0, step % BLOCK, step)
        with when(lag == 0):
            for series, _, _ in self._series():
                self._fold_block(series, width)
        with when(lag % STRIDE == 0):
            for series, _, _ in self._series():
                self._sum_older(series, lag, width)
        # Every drive is read before any state is stored: a drive may be another state's row.
        for series, state, first in self._series():
            for j in loop(width):
                self.drives[series, lag, j] = drive(state, first + j)
        for series, state, first in self._series():
            self._sum_newer(series, lag, width, lambda j, x: store(state, first + j, x))

    def _sum_older(self, series: Int, lag: Int, width: Int) -> None:
        """What the next few steps owe to the modes, and to this block's drives so far."""
        weights, drives, far = self.near_weights[series], self.drives[series], self.far[series]

        def keep(ahead: Int, j: Int, total: Pack) -> None:
            self.partial[series, ahead, j] = total

        product(
            (STRIDE, lag, width),
            lambda ahead, s: weights[lag + ahead - s],
            lambda s, j: drives[s, j],
            keep,
            initial=lambda ahead, j: far[choose(self.count > 0, lag + ahead, 0), j],
        )

    def _sum_newer(
        self, series: Int, lag: Int, width: Int, store: Callable[[Int, Pack], None]
    ) -> None:
        weights, drives = self.near_weights[series], self.drives[series]
        for ahead in switch(lag % STRIDE, range(STRIDE)):
            factors = [weights[k] for k in range(ahead + 1)]
            for j in loop(width):
                total = self.partial[series, ahead, j]
                for k in range(ahead, -1, -1):
                    total = total + factors[k] * drives[lag - k, j]
                store(j, total)

    def _fold_block(self, series: Int, width: Int) -> None:
        """Move a finished block into the modes, and find their share of the next block."""
        modes, weights = self.modes, self.mode_weights[series]
        drives, amplitudes, far = self.drives[series], self.amplitudes[series], self.far[series]

        def update(m: Int, j: Int, gathered: Pack) -> None:
            # Adding the change keeps slow modes accurate: their factor would round to one.
            old = amplitudes[m, j]
            new = old + (weights[m] * gathered - modes.decay[m] * old)
            # Left to decay, a mode turns subnormal, which is slow on many processors.
            amplitudes[m, j] = where(abs(new) < 1e-300, 0.0, new)

        def release(t: Int, j: Int, total: Pack) -> None:
            far[t, j] = total

        product(
            (self.count, modes.block, width),
            lambda m, s: modes.gather[m, s],
            lambda s, j: drives[s, j],
            update,
        )
        product(
            (modes.block, self.count, width),
            lambda t, m: modes.release[t, m],
            lambda m, j: amplitudes[m, j],
            release,
        )
