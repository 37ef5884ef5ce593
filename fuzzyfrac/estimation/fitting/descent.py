"""From one point down to a minimum of the misfit, in coordinates that have no unit."""

import math
from dataclasses import replace
from typing import Generic, Protocol, TypeVar

import numpy as np

from ...checks import Flags, Floats
from ...threads import Pool
from ..gram import reach, trust_region
from .free import Free
from .misfit import Point
from .noise import Noise

MOST_TRIALS, MOST_HOPS = 300, 60
SINGULAR = 1e-13  # An eigenvalue of JᵀJ, with unit columns, that is only rounding.


class Surface(Protocol):
    """What a descent asks of a misfit."""

    unknowns: Free
    noise: Noise

    def at(self, theta: Floats, pool: Pool, *, across_jumps: bool = True) -> Point: ...


S = TypeVar("S", bound=Surface)


def _crosses_fold(old: Point, new: Point) -> bool:
    """Whether a step turns the slopes into their mirror image, as when two rates pass each other.

    Beyond such a fold lies a twin of the minimum on this side, and the guess has chosen this one.
    """
    sizes = [np.sqrt(x.grams.sum(axis=0).diagonal()[1:]) + 1e-150 for x in (old, new)]
    overlap = old.slopes.T @ new.slopes / np.outer(*sizes)
    return bool(np.linalg.det(overlap) < 0 and np.linalg.cond(overlap) < 0.01 / SINGULAR)


class Descent(Generic[S]):
    """The local minimiser of one misfit, and its tests of convergence."""

    def __init__(self, misfit: S, pool: Pool) -> None:
        self.misfit, self.unknowns, self.pool = misfit, misfit.unknowns, pool

    def minimum(self, point: Point) -> Point:
        if point.energy == np.inf:
            return point
        everything = np.ones(len(self.unknowns), bool)
        # Moving by factors crosses decades quickly, and keeps clear of a pole at 0. Only then may
        # a value change its sign.
        point = self._descend(point, everything, self.unknowns.is_scale & (point.theta != 0))
        point = self._descend(point, everything, ~everything)
        return self._search_plateaus(point) if point.widths.any() else point

    def _descend(self, start: Point, moves: Flags, by_factors: Flags) -> Point:
        """One run of the trust region, in coordinates that are 0 at the start and have no unit."""
        if start.energy == np.inf or self._is_settled(start, moves):
            return start
        u, logs, best, last = self.unknowns, by_factors[moves], start, start
        origin, lowest, highest = start.theta[moves], u.lowest[moves], u.highest[moves]
        units = np.where(logs, origin, self._units(start)[moves])
        ends = (np.array([lowest, highest]) - origin) / units
        low, high = np.sort(np.where(logs, np.log1p(ends.clip(-1)), ends), axis=0)
        # SciPy's first radius is the start's distance from 0, or 1 if that is 0. It cannot start
        # on a bound.
        margin = 1e-3 * np.minimum(high - low, 1)
        shift = np.clip(0, low + margin, high - margin)
        rows = np.flatnonzero(np.concatenate([[True], moves]))
        across_jumps = bool(moves.all())

        def energy(z: Floats) -> float:
            nonlocal best, last
            theta, z = start.theta.copy(), z + shift
            moved = np.where(logs, origin * np.exp(z), origin + units * z)
            theta[moves] = moved.clip(lowest, highest)
            if not np.isfinite(theta).all():
                return np.inf
            if (theta != last.theta).any():
                last = self.misfit.at(theta, self.pool, across_jumps=across_jumps)
            if last.energy < best.energy:
                if logs.any() and _crosses_fold(best, last):
                    return np.inf
                best = last
            elif self._is_too_rough(best, last, moves):
                raise StopIteration
            if last.energy == np.inf and (z == shift).all():  # SciPy needs a finite start.
                raise StopIteration
            return last.energy / start.energy

        def gram(_: Floats) -> Floats:
            if self._is_settled(last, moves):
                raise StopIteration
            scale = np.concatenate([[1.0], np.where(logs, last.theta[moves], units)])
            products = last.gram[rows][:, rows] * scale * scale[:, None]
            return np.asarray(products / start.energy)

        bounds = (low - shift, high - shift)
        trust_region(energy, gram, 0 * origin, bounds, np.ones(len(origin)), MOST_TRIALS)
        return best

    def _units(self, point: Point) -> Floats:
        """For plain steps. A guess of 0 has no size, so it gets what would explain the misfit."""
        u, size = self.unknowns, self.unknowns.size(point.theta)
        far = reach(point.gram)
        size = np.where((u.guess == 0) & np.isfinite(far), np.maximum(far, abs(point.theta)), size)
        return np.where(u.is_order, 0.3, size)

    def _gain(self, point: Point, moves: Flags) -> float:
        """How much a full Gauss-Newton step would lower the energy."""
        if (known := point.gains.get(moves.tobytes())) is not None:
            return known
        gram = point.gram
        slope, scale = gram[0, 1:], np.sqrt(gram.diagonal()[1:])
        u, theta = self.unknowns, point.theta
        room = np.where(slope > 0, theta - u.lowest, u.highest - theta)
        at_most = 2 * room * abs(slope)  # Before it meets its bound.
        is_free = moves & (scale > 0) & ~(at_most <= 1e-10 * point.energy + self.floor(point))
        scale, matrix = scale[is_free], gram[1:, 1:][is_free][:, is_free]
        matrix = matrix / scale / scale[:, None] + 10 * SINGULAR * np.eye(len(scale))
        slope = slope[is_free] / scale
        return point.gains.setdefault(
            moves.tobytes(), float(slope @ np.linalg.solve(matrix, slope))
        )

    def floor(self, point: Point) -> float:
        """The solver's share of the energy. One exact column must not excuse the others."""
        return float((point.weights * self.misfit.noise.floors).min()) * len(point.weights)

    def one_error(self, point: Point) -> float:
        """The change in energy that one standard error makes, or that the solver's error could."""
        return point.energy / len(point.residuals) + 1e4 * self.floor(point)

    def _is_settled(self, point: Point, moves: Flags) -> bool:
        return self._gain(point, moves) <= 1e-9 * point.energy + self.floor(point)

    def _is_too_rough(self, best: Point, trial: Point, moves: Flags) -> bool:
        """Whether a trial failed only because the energy is too rough to show so small a gain."""
        if trial is best:
            return False
        if best.widths.any() and moves.all():
            return bool((abs(trial.theta - best.theta) < best.widths / 3)[best.widths > 0].all())
        return self._gain(best, moves) <= math.sqrt(best.energy * self.floor(best))

    def _search_plateaus(self, point: Point) -> Point:
        """Along unknowns in which the energy is piecewise constant, hop, and fit the rest again.

        Hops shrink until they stay on one plateau. The widest of those become the point's `slack`.
        """
        u, jumps, flat = self.unknowns, point.widths > 0, np.zeros(len(point.theta))
        slack = np.zeros((len(u), len(u)))

        def refitted(theta: Floats) -> Point:
            trial = self.misfit.at(u.clipped(theta), self.pool, across_jumps=False)
            return self._descend(trial, ~jumps, np.zeros_like(jumps))

        hops = np.maximum(point.widths, u.size(point.theta) / 4)
        point = refitted(point.theta)
        for _ in range(MOST_HOPS):
            for i in np.flatnonzero(jumps & (hops > flat / 8)):
                hop = hops[i] * (np.arange(len(u)) == i)
                trials = [refitted(point.theta + sign * hop) for sign in (-1, 1)]
                changes = np.array([x.energy - point.energy for x in trials])
                changes /= self.one_error(point)
                lowest = trials[changes.argmin()]
                if changes.min() < -1e-3:
                    point, flat[i] = lowest, 0
                    continue
                if changes.min() < 1e-3 and not flat[i]:
                    flat[i], slack[:, i] = hops[i], lowest.theta - point.theta
                hops[i] /= 2
        final = self.misfit.at(point.theta, self.pool)
        return replace(final, widths=np.where(jumps, hops, final.widths), slack=slack)

    def has_converged(self, point: Point) -> bool:
        """Whether the minimum is well within one standard error."""
        if not point.energy < np.inf:
            return False
        return self._gain(point, point.widths == 0) <= 0.25 * self.one_error(point)
