"""How much error a step may have."""

import numpy as np

from ...jit import Doubles, Index, Int, Pack, Scratch, Truth, Variable, loop, when
from ...jit.maths import exp, fmax, fmin, log, where
from .fields import Field
from .integrals import Integrals
from .polynomials import peak

SMALL = 1e-3  # The first guess at a state's size, as a share of the largest state's.
NOISE = 1e-14
TINY = 1e-290


class Accuracy:
    """The tolerance is a share of each state's largest size at the returned times.

    That is known only at the end. A state that grows from zero needs it sooner, or the steps would
    chase its first digits. So a run guesses, and is repeated if it relied on a guess too large.
    """

    def __init__(
        self, scratch: Scratch, field: Field, integrals: Integrals, tolerance: Pack, units: Doubles
    ) -> None:
        """`units` has each unknown's own size, by point, which says what a large derivative is."""
        self.field, self.integrals, self.tolerance, self.units = field, integrals, tolerance, units
        self.sizes = scratch.packs(field.size, field.columns)  # At the times returned so far.
        self.largest = scratch.packs(field.columns)  # Of any state, in any trial.
        self.guesses = scratch.packs(field.size)  # From the last run, or NaN.
        self.excused = scratch.packs(field.size)  # The largest error that only a guess allowed.
        self.influence = scratch.packs(field.size)  # Of an error here, on a returned value.
        self.errors, self.noise = scratch.packs(field.size), scratch.packs(field.size)
        self.point = scratch.integer()

    def begin_point(self, point: Int) -> None:
        self.point.value = point
        self.guesses.fill(np.nan)

    def begin(self) -> None:
        for array in (self.sizes, self.largest, self.excused):
            array.fill(0.0)

    def weigh(self, nearness: Pack, share: Pack, is_first: Truth) -> None:
        """For a step that is `nearness` times its distance from the next returned time.

        Below order 1 an error fades like a power of time. That is what lets a step start at zero,
        where no polynomial follows t^α. Above order 1 it grows, which matters for just such a step.
        `share` is the step's share of the run.
        """
        fading, growing = log(fmin(nearness, 1.0)), where(is_first, log(fmax(share, 0.01)), 0.0)
        for u in loop(self.field.size):
            rest = 1 - self.field.order(u)
            self.influence[u] = exp(rest * where(rest > 0, fading, growing))

    def measure_noise(self) -> None:
        """The rounding in each state, which no step is short enough to remove."""
        field = self.field
        for u in loop(field.size):
            reach, damping = self.integrals.own[u, 0, 3], Variable(1.0)
            remembered = where(field.order(u) == 1, 0.0, abs(field.start(u, 0)))
            terms = Variable(remembered + abs(self.integrals.known[u, 0]))
            for entry, v in field.entries(u):
                slope = abs(reach * field.jacobian[entry])
                terms += slope * abs(field.values[v, 0])
                damping += where(v == u, slope, 0.0)
            self.noise[u] = NOISE * peak(terms.value) / peak(damping.value) + TINY

    def _size(self, u: Int, column: Index, with_step: bool = True) -> Pack:
        """For a cut, that of its larger end."""
        parts, total = self.field.parts, Pack.of(0)
        for v in (u - u % parts + part for part in range(parts)):
            size = self.sizes[v, column]
            total += fmax(size, peak(self.field.values[v, column])) if with_step else size
        return total

    def allowed(self, u: Int, column: Int) -> Pack:
        guess = SMALL * self.largest[column]
        size, noise = Variable(fmax(self._size(u, column), guess)), Variable(self.noise[u])
        with when((column == 0) & (self.guesses[u] >= 0).any()):
            size.value = fmax(self._size(u, 0), self.guesses[u])
        with when(column > 0):
            unit = self.units[self.point.value, column - 1]
            size.value = fmax(size.value, SMALL * self._size(u, 0) / unit)
            noise.value = noise.value / unit + TINY
        return self.tolerance * size.value / self.influence[u] + noise.value

    def note_trial(self) -> None:
        for u in loop(self.field.size):
            for c in loop(self.field.columns):
                self.largest[c] = fmax(self.largest[c], peak(self.field.values[u, c]))

    def note_step(self) -> None:
        for u in loop(self.field.size):
            error = (self.errors[u] - self.noise[u]) * self.influence[u]
            is_excused = error > self.tolerance * self._size(u, 0)
            self.excused[u] = fmax(self.excused[u], where(is_excused, error, 0.0))

    def revise(self) -> Truth:
        """At the end: whether a guess was too large. Then the next run has a better one."""
        excess = Variable(0.0)
        for u in loop(self.field.size):
            size = self._size(u, 0, with_step=False)
            self.guesses[u] = where(size > 0, 0.5 * size, np.nan)
            excess += where((size > 0) & (self.excused[u] > self.tolerance * size), 1.0, 0.0)
        return (excess.value > 0).any()
