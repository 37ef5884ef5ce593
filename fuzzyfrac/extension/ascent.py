"""The extremes of many values over one box of inputs, by a pooled ascent over real runs.

A target is one end of one value, such as the highest infected share on day 30. There are thousands,
but every run is a candidate for all of them, so they share a few hundred leaders. A leader is
probed along each input, without derivatives: they would miss a jump, such as a switching time's.

Points have coordinates from 0 to 1 across the box. They stay on a lattice of powers of two, so that
targets at neighbouring times ask for the very same points.
"""

from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..checks import Flags, Floats, Integers
from .contest import Contest

TAKEOVER = 0.1  # A run must gain this part of a target's tolerance to become its leader.
LARGEST_DROP = 0.7  # A leader's neighbours must be this close to it, or a peak may hide between.
FIRST_STRIDE, LAST_STRIDE, NUDGE = 2.0**-3, 2.0**-20, 2.0**-6
MOST_SEEN = 2**22  # Heights in one round.
FEW_INPUTS = 12  # With more, each matters less, and gets a shorter probe.
PAIRED_FROM, MOST_PAIRED = 11, 20  # Inputs. With fewer, the seeds hold most corners.


class Box(NamedTuple):
    low: Floats
    high: Floats

    def inputs(self, points: Floats) -> Floats:
        return np.where(points == 1, self.high, self.low + points * (self.high - self.low))

    def points(self, inputs: Floats) -> Floats:
        """The nearest points in the box."""
        side = self.high - self.low
        return np.divide(inputs - self.low, side, np.zeros(inputs.shape), where=side > 0).clip(0, 1)


def distinct(points: Floats, strides: Floats) -> tuple[Floats, Floats, Integers]:
    """The different points, their strides, and each point's place among them.

    Sorting by a hash is far quicker than np.unique along an axis.
    """
    bits = (points + 0.0).view(np.uint64)
    keys = ((bits ^ bits >> np.uint64(37)) * _odd_numbers(points.shape[1])).sum(axis=1)
    _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
    return points[firsts], strides[firsts], places


def renumbered(numbers: Integers, count: int) -> tuple[Integers, Integers]:
    """As np.unique with its inverse, for numbers below `count`, but with no sorting."""
    is_used = np.zeros(count, bool)
    is_used[numbers] = True
    return np.flatnonzero(is_used), (is_used.cumsum() - 1)[numbers]


@cache
def _odd_numbers(count: int) -> NDArray[np.uint64]:
    return np.random.default_rng(0).integers(2**63, size=count, dtype=np.uint64) | np.uint64(1)


class Followers(NamedTuple):
    """The targets of the leaders that are being probed, as they stood before the probes ran."""

    targets: Integers
    rows: Integers  # Each one's leader, as a row of the probes,
    leader: Integers  # and as a row of the ascent's points.
    height: Floats


class Ascent:
    """Each target's best height so far, and the run that leads it."""

    def __init__(self, box: Box, targets: int, tolerance: Callable[[Floats], Floats]) -> None:
        self.box, self.tolerance, self.inputs = box, tolerance, len(box.low)
        self.best, self.led = np.full(targets, -np.inf), np.full(targets, -np.inf)
        self.slack = np.zeros(targets)  # The tolerance, as it stands.
        self.leader = np.zeros(targets, np.int64)  # A row of `points` and `strides`.
        self.points, self.strides = np.zeros((2, 0, self.inputs))
        self.is_due = np.zeros((0, self.inputs), bool)  # By leader: the inputs to probe next.
        self.is_open = np.ones(targets, bool)  # Whether its leader has yet to be probed for it.
        self.is_sought = np.ones(targets, bool)
        self._tried: set[bytes] = set()

    def take(self, points: Floats, strides: Floats, contest: Contest) -> None:
        """Take in a contest of these points against the leaders."""
        top = contest.top.ravel()
        np.maximum(self.best, top, out=self.best)
        self.slack = self.tolerance(self.best)
        won = np.flatnonzero(top > self.led + TAKEOVER * self.slack)
        winners, leader = renumbered(contest.winner.ravel()[won], len(points))
        self.led[won], self.leader[won] = top[won], len(self.points) + leader
        self.is_open[won] = True
        self.points = np.concatenate([self.points, points[winners]])
        self.strides = np.concatenate([self.strides, strides[winners]])
        self.is_due = np.concatenate([self.is_due, np.ones((len(winners), self.inputs), bool)])

    def waiting(self) -> Flags:
        return np.asarray(self.is_open & self.is_sought & (self.led < np.inf))

    def first_waiting(self) -> int:
        """The first value that is not settled, or else their number."""
        return int(np.append(self.waiting().reshape(2, -1).any(axis=0), True).argmax())

    def next_leaders(self, most: int) -> Integers:
        """Leaders to probe, those of the earliest values first: on chaos, only they can settle."""
        kept, self.leader = renumbered(self.leader, len(self.points))
        self.points, self.strides = self.points[kept], self.strides[kept]
        self.is_due = self.is_due[kept]
        targets = np.flatnonzero(self.waiting())
        leader, first = self.leader[targets], np.full(len(self.points), len(self.best))
        np.minimum.at(first, leader, targets % (len(self.best) // 2))
        leaders = np.argsort(first, kind="stable")[: (first < len(self.best)).sum()][:most]
        followers = np.bincount(leader)[leaders].cumsum()
        return leaders[: 1 + np.searchsorted(followers, MOST_SEEN // self.probes_per_leader)]

    @property
    def probes_per_leader(self) -> int:
        return self.inputs * (4 if self.inputs <= FEW_INPUTS else 2)

    def probes(self, leaders: Integers) -> Floats:
        """Coordinates to try, shaped (leader, input, try). The two neighbours come first."""
        at, stride = self.points[leaders], self.strides[leaders]
        is_end, inward, is_few = (at == 0) | (at == 1), 1 - 2 * at, self.inputs <= FEW_INPUTS
        nearest = at + inward * (np.minimum(stride, NUDGE) if is_few else stride)
        from_end = [nearest, 0 * at + 0.5 if is_few else 1 - at]
        near = np.where(is_end, from_end, [at - stride, at + stride]).clip(0, 1)
        sides = [0 * at, 0 * at + 1] if is_few else []
        return np.where(
            self.is_due[leaders, :, None], np.stack([*near, *sides], axis=-1), at[..., None]
        )

    def spelt_out(self, leaders: Integers, probes: Floats) -> tuple[Floats, Floats, Integers]:
        """The probes' different points, their strides, and each probe's place among them."""
        row, along, turn = np.nonzero(probes != self.points[leaders, :, None])
        points, places = self.points[leaders[row]], np.full(probes.shape, -1)
        points[np.arange(len(row)), along] = probes[row, along, turn]
        points, strides, places[row, along, turn] = distinct(points, self.strides[leaders[row]])
        return points, strides, places.reshape(len(leaders), -1)

    def followers(self, leaders: Integers) -> Followers:
        row = np.full(len(self.points), -1)
        row[leaders] = np.arange(len(leaders))
        targets = np.flatnonzero(self.waiting() & (row[self.leader] >= 0))
        return Followers(
            targets, row[self.leader[targets]], self.leader[targets], self.led[targets]
        )

    def judge(self, followers: Followers, probes: Floats, seen: Floats) -> tuple[Floats, Floats]:
        """Close the targets that their leaders have settled. Give (points, strides) to try next.

        `seen` has the probes' heights, shaped (probe, follower).
        """
        targets, rows, leader, height = followers
        seen, slack = seen.reshape(*probes.shape[1:], -1), self.slack[targets]
        is_finite = self.led[targets] < np.inf
        stays = (self.leader[targets] == leader) & is_finite

        # Where a neighbour lies far below, the peak is not yet pinned down.
        is_refinable = (self.points > 0) & (self.points < 1) & (self.strides > LAST_STRIDE)
        is_coarse = np.minimum(seen[:, 0], seen[:, 1]) < height - LARGEST_DROP * slack
        is_coarse &= is_refinable.T[:, leader] & stays
        self.is_open[targets] = ~stays | is_coarse.any(axis=0)
        was_probed, before = np.bincount(leader, minlength=len(self.points)) > 0, self.strides
        self.is_due[was_probed] = False
        along, follower = np.nonzero(is_coarse)
        self.is_due[leader[follower], along] = True
        self.strides = np.where(self.is_due & was_probed[:, None], before / 2, before)

        # The probes compete themselves. What is new is to make all the moves that gain at once.
        gain = (seen.max(axis=1) - height).clip(0)
        total = gain.sum(axis=0)
        is_promising = is_finite & (total > TAKEOVER * slack) & (gain.max(axis=0) < total)
        own = np.flatnonzero(is_promising)
        at, strides, gain = self.points[leader[own]], before[leader[own]], gain[:, own].T
        choice = seen[..., own].argmax(axis=1).T
        moved = np.where(gain > 0, probes[rows[own, None], np.arange(self.inputs), choice], at)
        proposals = [(moved, strides)]
        if self.inputs > FEW_INPUTS:  # So many moves may overshoot. Try the strongest alone too.
            is_strong = gain > 0.25 * gain.max(axis=1, keepdims=True)
            proposals.append((np.where(is_strong, moved, at), strides))
        if self.inputs >= PAIRED_FROM:
            is_closed, losses = ~self.is_open[targets], ((height - seen.min(axis=1)) / slack).T
            proposals.append(self._pairs(leader[is_closed], losses[is_closed]))
        return self.fresh(*map(np.concatenate, zip(*proposals, strict=True)))

    def _pairs(self, leader: Integers, losses: Floats) -> tuple[Floats, Floats]:
        """Leaders with two of their weightiest inputs moved across the box at once.

        A product such as w · x has peaks at opposite corners, and no single move leads between.
        """
        leaders, rows = np.unique(leader, return_inverse=True)
        weight = np.zeros((len(leaders), self.inputs))
        np.maximum.at(weight, rows, losses)
        ranked = np.argsort(-weight, axis=1, kind="stable")[:, :MOST_PAIRED]
        pairs = ranked[:, np.transpose(np.triu_indices(ranked.shape[1], 1))]  # (leader, pair, 2)
        row, pair = np.nonzero(np.take_along_axis(weight, pairs[..., 1], 1) > 0.5)
        points, moved = self.points[leaders[row]], pairs[row, pair]
        np.put_along_axis(points, moved, 1 - np.take_along_axis(points, moved, 1), 1)
        return points, self.strides[leaders[row]]

    def fresh(self, points: Floats, strides: Floats) -> tuple[Floats, Floats]:
        """Those that have not been proposed before."""
        points, strides, _ = distinct(points, strides)
        keys = [point.tobytes() for point in points]
        is_new = np.array([key not in self._tried for key in keys], bool)
        self._tried.update(keys)
        return points[is_new], strides[is_new]


def seeds(inputs: int, count: int, seed: int) -> Iterator[Floats]:
    """About `count` points. Extremes mostly lie at corners, then on edges, and seldom inside."""
    rng = np.random.default_rng(seed)
    edges = inputs << min(inputs - 1, 40)
    if 2**inputs <= count:
        corners = (np.arange(2**inputs)[:, None] >> np.arange(inputs) & 1) + 0.0
        yield corners
    if 2 * edges <= count:
        along = np.linspace(0, 1, 1 + min(64, 2 ** int(np.log2(max(4, count // edges)))))[1:-1]
        for i in range(inputs):
            moved = np.arange(inputs) == i
            yield np.where(moved, along[:, None, None], corners[corners[:, i] == 0]).reshape(
                -1, inputs
            )
    inside = rng.integers(0, 65, (count // 2, inputs)) / 64
    is_free = rng.random(inside.shape) < rng.choice([1 / inputs, 2 / inputs, 1], (len(inside), 1))
    yield np.where(is_free, inside, inside.round())
