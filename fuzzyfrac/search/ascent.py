"""The extremes of many values over one box of inputs, by a pooled ascent over real runs.

A target is one end of one value, such as the highest infected share on day 30. There are thousands,
but every run is a candidate for all of them, so they share a few hundred leaders. A leader is
probed along each input, without derivatives: they would miss a jump, such as a switching time's.

Each ascent is a compass search: see Kolda, Lewis and Torczon, SIAM Review 45 (2003).
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..checks import Flags, Floats, Integers
from ..engine.maxima import Maxima, Recording
from .newton import newton_steps
from .points import FIRST_STRIDE, MANY_FREE, Points, is_inside, is_untried, renumbered
from .region import Region

# These are in units of a target's tolerance, which is called its slack.
SMOOTH_TAKEOVER, KINKED_TAKEOVER = 0.1, 0.05  # What a run must gain to become the leader.
ROUND_TAKEOVER = 0.3  # On an ellipsoid every target has a peak of its own, and they must share.
# How far below a leader its neighbours may lie. A peak that hides between them is at most an eighth
# of that higher if it is smooth, but all of it at a kink.
SMOOTH_DROP, KINKED_DROP = 2.0, 0.6
FIRM = 20.0  # What crossing the box must cost, over the number of inputs, to hold one at its side.
LAST_STRIDE, NUDGE = 2.0**-20, 2.0**-6
MOST_SEEN = 2**22  # Heights in one round.
FEW_INPUTS = 12  # With more, each matters less, and gets a shorter probe.
PAIRED_FROM, MOST_PAIRED = 11, 20  # Inputs. With fewer, the seeds hold most corners.
LOOSE = -1

Sides = NDArray[np.int8]  # (input, target): the side at which the input is held, or LOOSE.


class Round(NamedTuple):
    """The probes of some leaders, and their followers as they stood before the probes ran."""

    leaders: Integers
    is_probed: Flags  # (leader, input)
    tries: Floats  # (leader, input, try): coordinates. The two neighbours come first.
    points: Points
    targets: Integers
    height: Floats
    recording: Recording


class Ascent:
    """Each target's height so far, and the run that leads it."""

    def __init__(
        self, is_sought: Flags, held: Sides, region: Region, *, is_smooth: bool, stops_early: bool
    ) -> None:
        """Inputs that are `held` are not probed, as long as the leader agrees with them all.

        If it `stops_early`, a probe is run only as far as its leader's targets go.
        """
        self.region, self.stops_early = region, stops_early
        self.is_sought, self.held, self.firm = is_sought, held, held.copy()
        self.is_smooth, (self.inputs, targets) = is_smooth, held.shape
        self.takeover = SMOOTH_TAKEOVER if is_smooth else KINKED_TAKEOVER
        self.led, self.slack = np.full(targets, -np.inf), np.zeros(targets)
        self.points = Points.of(np.zeros((0, self.inputs)))
        self.leader = np.zeros(targets, np.int64)  # A row of `points`.
        self.is_open = np.ones(targets, bool)  # Whether its leader has yet to be probed for it.
        self._tried: set[int] = set()

    def take(self, points: Points, maxima: Maxima, slack: Floats) -> None:
        """Take in the maxima over these points and the leaders."""
        top, self.slack = maxima.top.ravel(), slack
        won = np.flatnonzero(
            top > self.led + (ROUND_TAKEOVER if self.region.spheres else self.takeover) * slack
        )
        winners, leader = renumbered(maxima.winner.ravel()[won], len(points.at))
        self.led[won], self.leader[won] = top[won], len(self.points.at) + leader
        self.is_open[won] = True
        new = points.some(winners)
        self.points = Points.joined(self.points, new._replace(at=self.region.normalised(new.at)))

    def start_afresh(self) -> None:
        """Treat the leaders as points that have just been offered."""
        self.points = Points.of(self.points.at, np.minimum(self.points.strides, FIRST_STRIDE))

    def waiting(self) -> Flags:
        return np.asarray(self.is_open & self.is_sought & (abs(self.led) < np.inf))

    def first_beyond(self, leaders: int) -> int:
        """The first value that is not settled, or that the first so many leaders do not reach."""
        firsts = np.sort(np.unique(self.leader.reshape(2, -1).T, return_index=True)[1]) // 2
        waiting = np.flatnonzero(self.waiting().reshape(2, -1).any(axis=0))
        return int(min([waiting[0], *firsts[leaders : leaders + 1]]))

    def next_round(self, most_runs: int) -> Round | None:
        if not len(targets := np.flatnonzero(self.waiting())):
            return None
        leaders = self._next_leaders(targets, most_runs)
        row = np.full(len(self.points.at), -1)
        row[leaders] = np.arange(len(leaders))
        targets = targets[row[self.leader[targets]] >= 0]
        rows, own = row[self.leader[targets]], self.points.some(leaders)

        held = self.held.take(targets, axis=1)
        is_loose = held == LOOSE
        is_loose |= (~is_loose & (held != own.at.T.take(rows, axis=1))).any(axis=0)
        is_probed = _for_any_follower(is_loose, rows)
        tries = np.where(is_probed[..., None], self._tries(own), own.at[..., None])

        leader, along, turn = np.nonzero(tries != own.at[..., None])
        own = self._made_for(own, rows, targets)
        points, places = own.some(leader), np.full(tries.shape, -1)
        points.at[np.arange(len(leader)), along] = tries[leader, along, turn]
        points, places[leader, along, turn] = points.distinct()
        height = self.led[targets]
        recording = Recording.of(
            len(self.led), targets, rows, places.reshape(len(leaders), -1), height
        )
        return Round(leaders, is_probed, tries, points, targets, height, recording)

    def _made_for(self, leaders: Points, rows: Integers, targets: Integers) -> Points:
        if not self.stops_early:
            return Points.of(leaders.at, leaders.strides)
        last = np.zeros(len(leaders.at), np.int64)
        np.maximum.at(last, rows, targets % (len(self.led) // 2))
        return leaders.made_for(last)

    def _next_leaders(self, targets: Integers, most_runs: int) -> Integers:
        """Those of the earliest values come first: on chaos, only they can settle."""
        kept, self.leader = renumbered(self.leader, len(self.points.at))
        self.points = self.points.some(kept)
        leader, first = self.leader[targets], np.full(len(kept), len(self.led))
        np.minimum.at(first, leader, targets % (len(self.led) // 2))
        leaders = np.argsort(first, kind="stable")[: (first < len(self.led)).sum()]
        runs = 3 * self.inputs * np.arange(1, len(leaders) + 1)
        seen = 4 * self.inputs * np.bincount(leader)[leaders].cumsum()
        return leaders[: 1 + ((runs < most_runs) & (seen < MOST_SEEN)).sum()]

    def _tries(self, leaders: Points) -> Floats:
        at, stride, is_few = leaders.at, leaders.strides, self.inputs <= FEW_INPUTS
        nearest = at + (1 - 2 * at) * (np.minimum(stride, NUDGE) if is_few else stride)
        from_end = [nearest, 0 * at + 0.5 if is_few else 1 - at]
        near = np.where(is_inside(at), [at - stride, at + stride], from_end).clip(0, 1)
        sides = [np.where(self.region.is_round, at, side) for side in (0, 1)] if is_few else []
        return np.stack([*near, *sides], axis=-1)

    def judge(self, done: Round) -> Points:
        """Close the targets that their leaders have settled, and propose points to try next."""
        targets, rows, own = done.targets, done.recording.leader, self.points.some(done.leaders)
        # (input, try, follower)
        gains = done.recording.seen.reshape(*done.tries.shape[1:], -1) - done.height
        gains /= self.slack[targets]
        is_finite = self.led[targets] < np.inf
        stays = (self.leader[targets] == done.leaders[rows]) & is_finite

        # Where a neighbour lies far below, the peak is not yet pinned down.
        drop = np.where(self.is_smooth | self.region.is_spherical, SMOOTH_DROP, KINKED_DROP)
        finest = LAST_STRIDE * (64 * np.minimum(own.at, 1 - own.at)).clip(max=1)
        is_coarse = (is_inside(own.at) & (own.strides > finest)).T.take(rows, axis=1) & stays
        is_coarse &= np.minimum(gains[:, 0], gains[:, 1]) < -drop[:, None]
        self.is_open[targets] = ~stays | is_coarse.any(axis=0)
        self.points.strides[done.leaders] /= 1 + _for_any_follower(is_coarse, rows)
        if self.is_smooth and not PAIRED_FROM <= self.inputs <= MOST_PAIRED:  # Pairs need probes.
            self._note_firm(done, own.at, gains)

        proposals = [self._combined(done, own, gains, is_finite)]
        is_coupled = (is_inside(own.at).sum(axis=1) >= MANY_FREE) | bool(self.region.spheres)
        if len(some := np.flatnonzero(is_coupled[rows] & is_finite)):
            proposals.append(
                newton_steps(self.region, own, done.tries, rows[some], gains[..., some])
            )
        if len(self.region.independent) >= PAIRED_FROM:
            is_closed = ~self.is_open[targets]
            losses = -gains[..., is_closed].min(axis=1).T * ~self.region.is_round
            proposals.append(_pairs(own, rows[is_closed], losses))
        points = Points.joined(*proposals).distinct()[0]
        return points.some(is_untried(points.keys(), self._tried))

    def _note_firm(self, done: Round, at: Floats, gains: Floats) -> None:
        """An input is firm at a side if every move inward loses clearly, for its length."""
        rows = done.recording.leader
        most = np.moveaxis(abs(done.tries - at[..., None]), 0, -1) * (-FIRM / self.inputs)
        is_firm = (gains <= most.take(rows, axis=-1)).all(axis=1)
        sides = np.where(is_inside(at), LOOSE, at).astype(np.int8).T.take(rows, axis=1)
        firm, kept = np.where(is_firm, sides, LOOSE), self.firm.take(done.targets, axis=1)
        self.firm[:, done.targets] = np.where(done.is_probed.T.take(rows, axis=1), firm, kept)

    def _combined(self, done: Round, own: Points, gains: Floats, is_finite: Flags) -> Points:
        """The probes compete themselves. What is new is to make all the moves that gain at once."""
        gain = gains.max(axis=1).clip(0)
        gain[self.region.is_round] = 0
        total = gain.sum(axis=0)
        hopeful = np.flatnonzero(is_finite & (total > self.takeover) & (gain.max(axis=0) < total))
        rows, gain = done.recording.leader[hopeful], gain[:, hopeful].T
        choice = gains[..., hopeful].argmax(axis=1).T
        moved = done.tries[rows[:, None], np.arange(self.inputs), choice]
        return Points.of(np.where(gain > 0, moved, own.at[rows]), own.strides[rows])


def _for_any_follower(flags: Flags, rows: Integers) -> Flags:
    """From (input, follower) to (leader, input). `rows` has each follower's leader."""
    return np.transpose([np.bincount(rows, x) > 0 for x in flags])


def _pairs(leaders: Points, rows: Integers, losses: Floats) -> Points:
    """Leaders with two of their weightiest inputs moved across the box at once.

    A product such as w · x has peaks at opposite corners, and no single move leads between.
    """
    weight = np.zeros(leaders.at.shape)
    np.maximum.at(weight, rows, losses)
    ranked = np.argsort(-weight, axis=1, kind="stable")[:, :MOST_PAIRED]
    pairs = ranked[:, np.transpose(np.triu_indices(ranked.shape[1], 1))]  # (leader, pair, 2)
    row, pair = np.nonzero(np.take_along_axis(weight, pairs[..., 1], 1) > 0.5)
    points, moved = Points.of(leaders.at[row], leaders.strides[row]), pairs[row, pair]
    np.put_along_axis(points.at, moved, 1 - np.take_along_axis(points.at, moved, 1), 1)
    return points
