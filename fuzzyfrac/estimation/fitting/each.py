"""A fit in which some values differ between experiments.

The Jacobian has one block for each experiment's own values, beside the columns of the shared ones.
So at each trial of the shared values we fit each experiment alone, and project its block out of
those columns. That is variable projection (Golub and Pereyra, SIAM J. Numer. Anal. 10, 1973), with
the slopes of Kaufman (BIT 15, 1975). Its cost is linear in the experiments.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...checks import Floats
from ...threads import Pool
from .descent import Descent
from .diagnostics import autocorrelations
from .misfit import BestFit, Misfit, Point
from .starts import best_fit, usual_restarts

MOST_PASSES = 30  # Of weighing the columns again.
OUTLIER = 4.0  # An experiment's mean square, over the median, that may be a wrong minimum.


class _Own(NamedTuple):
    """One experiment at its best, for some shared values."""

    point: Point  # By its own values.
    has_converged: bool


@dataclass
class _Projected(Point):
    """A point of the shared values, with what lies behind it."""

    whole: Point  # Its slopes are by all names, and its θ has a row for each experiment.
    owns: list[_Own]
    responses: Floats  # (experiment, own, shared): how the best own values follow the shared ones.


class _Profile:
    """The misfit as a function of the shared values, with the others at their best."""

    def __init__(self, pooled: Misfit, restarts: int, seed: int) -> None:
        u, self.pooled = pooled.unknowns, pooled
        self.measured, self.noise, self._search = pooled.measured, pooled.noise, (restarts, seed)
        self.unknowns = u.part(np.flatnonzero(~u.is_own), u.guess)
        own = np.flatnonzero(u.is_own)
        runs = list(zip(pooled.experiments, u.guesses, strict=True))
        self._wholes = [Misfit(pooled.model, [x], u) for x, _ in runs]
        self._alone = [Misfit(pooled.model, [x], u.part(own, guess)) for x, guess in runs]
        self.base: _Projected  # The lowest point so far, from which the next trial starts.

    def search(self, shared: Floats, pool: Pool, old: _Projected | None = None) -> _Projected:
        """With each experiment fitted from its guess; or only those that fit badly in `old`."""
        owns, is_wanted = [], np.ones(len(self._alone), bool)
        if old:
            squares = np.array([np.mean(old.whole.residuals[x] ** 2) for x in self.pooled.spans])
            is_wanted = squares > OUTLIER * np.median(squares) + self.noise.error**2
            if not is_wanted.any():
                return old
        for number, misfit in enumerate(self._alone):
            own = old.owns[number] if old else None
            if is_wanted[number]:
                descent = Descent(misfit.holding(shared), pool.part(0.0))
                point = best_fit(descent, *self._search, pool.part(1 / len(self._alone)))
                if not own or point.energy < descent.misfit.energies(
                    own.point.theta[None], descent.pool
                ):
                    own = _Own(point, descent.has_converged(point))
            assert own
            owns.append(own)
        self.base = self._projected(shared, owns, pool.part(0.0), True)
        return self.base

    def at(self, theta: Floats, pool: Pool, *, across_jumps: bool = True) -> Point:
        u, base, owns = self.pooled.unknowns, self.base, []
        row = u.guess.copy()
        row[~u.is_own] = theta
        theta = self.pooled.switches.snapped(row)[~u.is_own]
        sigma = self.noise.sigma * np.sqrt(base.weights.min() / self._weights(base))
        for number, (misfit, span) in enumerate(zip(self._alone, self.pooled.spans, strict=True)):
            descent = Descent(misfit.holding(theta, sigma[span]), pool)
            start = base.owns[number].point.theta
            move = base.responses[number] @ (theta - base.theta)
            if (abs(move) < misfit.unknowns.size(start) / 2).all():
                start = misfit.unknowns.clipped(start + move)
            point = descent.minimum(descent.misfit.at(start, pool))
            owns.append(_Own(point, descent.has_converged(point)))
        trial = self._projected(theta, owns, pool, across_jumps)
        self.base = trial if trial.energy < base.energy else base
        return trial

    def _weights(self, point: Point) -> Floats:
        weights = np.empty(len(self.measured))
        for group, weight in zip(self.noise.groups, point.weights, strict=True):
            weights[group] = weight
        return weights

    def _projected(
        self, shared: Floats, owns: list[_Own], pool: Pool, across_jumps: bool
    ) -> _Projected:
        is_own, spans = self.pooled.unknowns.is_own, self.pooled.spans
        rows = np.empty((len(owns), len(is_own)))
        rows[:, ~is_own], rows[:, is_own] = shared, [x.point.theta for x in owns]
        parts = [
            misfit.holding(shared[:0], self.noise.sigma[span]).at(
                row, pool, across_jumps=across_jumps
            )
            for misfit, span, row in zip(self._wholes, spans, rows, strict=True)
        ]
        fitted, residuals, slopes = (
            np.concatenate([getattr(x, name) for x in parts])
            for name in ("fitted", "residuals", "slopes")
        )
        widths = np.max([x.widths for x in parts], axis=0)
        whole = Point.of(self.noise, rows, fitted, residuals, slopes, widths)
        left, responses = slopes[:, ~is_own], np.zeros((len(owns), is_own.sum(), len(shared)))
        if whole.energy < np.inf and len(shared):
            roots = np.sqrt(self._weights(whole))[:, None]
            for number, span in enumerate(spans):
                block = np.c_[residuals[span], slopes[span][:, is_own]] * roots[span]
                responses[number], taken = _absorbed(block, left[span] * roots[span])
                left[span] += taken / roots[span]
        point = Point.of(self.noise, shared, fitted, residuals, left, widths[~is_own])
        point.energy = whole.energy
        return _Projected(**vars(point), whole=whole, owns=owns, responses=responses)


def _absorbed(block: Floats, shared: Floats) -> tuple[Floats, Floats]:
    """From [r J] of an experiment's own values: their response to these slopes, and its effect.

    An own value along which the energy still falls is held by a bound, and cannot respond. The
    effect has no part along r, so that the gradient by the shared values stays exact.
    """
    norms = np.linalg.norm(block, axis=0) + 1e-300
    r, own = block[:, 0] / norms[0], block[:, 1:] / norms[1:]
    cosines = r @ own
    own = (own - np.outer(r, cosines)) * (abs(cosines) < 0.01)
    response = np.linalg.lstsq(own, -shared, rcond=1e-6)[0]
    return response / norms[1:, None] * (abs(cosines) < 0.01)[:, None], own @ response


def _pooled_starts(pooled: Misfit, restarts: int, seed: int, pool: Pool) -> Iterator[Floats]:
    """For the shared values. A pooled fit always looks poor, so we search only if we have to."""
    descent, u = Descent(pooled, pool.part(0.0)), pooled.unknowns
    if not u.is_own.all():
        if not restarts:
            yield descent.minimum(pooled.at(u.guess, descent.pool)).theta
        yield best_fit(descent, restarts, seed, pool).theta
    yield u.guess


def best_for_each(pooled: Misfit, restarts: int | None, seed: int, pool: Pool) -> BestFit:
    """`pooled` has one value of each name for all experiments. It gives the shared ones a start."""
    u, quiet = pooled.unknowns, pool.part(0.0)
    flat, places = u.for_each()
    restarts = usual_restarts(pooled, len(flat)) if restarts is None else restarts
    profile = _Profile(pooled, restarts, seed)
    descent = Descent(profile, quiet)

    def minimum(point: Point) -> _Projected:
        for _ in range(MOST_PASSES * (point.energy < np.inf)):
            last, point = point, descent.minimum(profile.at(point.theta, quiet))
            if len(point.weights) == 1 or not point.energy < (1 - 1e-9) * last.energy:
                break
        assert isinstance(point, _Projected)
        return point

    ends = []
    for theta in _pooled_starts(pooled, restarts, seed, pool.part(0.2)):
        shared = theta[~u.is_own]
        end = minimum(profile.search(shared, pool.part(0.4)))
        again = profile.search(end.theta, quiet, end) if end.energy < np.inf else end
        end = minimum(again) if again.energy < 0.999 * end.energy else end
        ends.append(end)
        if descent.has_converged(end) and not autocorrelations(pooled, end):
            break
    end = min(ends, key=lambda x: x.energy)

    theta, slacks = np.empty(len(flat)), [(places[0, ~u.is_own], end.slack)]
    theta[places] = end.whole.theta
    slacks += [(own[u.is_own], x.point.slack) for own, x in zip(places, end.owns, strict=True)]
    slack = np.zeros((len(flat), len(flat) * any(x.size for _, x in slacks)))
    for own, moves in slacks:
        if moves.size:
            slack[own[:, None], own] = moves
    converged = all(x.has_converged for x in end.owns) and descent.has_converged(end)
    return BestFit(pooled, flat, places, theta, end.whole, slack, converged)
