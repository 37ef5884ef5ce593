"""Where a target passes from one leader to a distant one, a third may be higher than both.

Inputs mostly change sides one at a time. So if two change between one level and the next, the
corner between may have been skipped, and it is furthest ahead just there.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..checks import Flags, Floats, Integers
from .ascent import FEW_INPUTS
from .contest import Contest, Watch
from .heritage import FAR, SPARSE_FROM
from .points import Points
from .standings import Standings

# In units of a target's slack.
BEND = 0.025  # Where an end bends less, a third peak gains under half a slack in 40 levels.
GAIN = 0.2
LONG_STEP = 1.1  # Where the box shrinks by more, each leader is tried at both levels.
TRIALS_PER_CALL = 1024


class Trials(NamedTuple):
    """Points between two leaders. Each is meant for one target at one level."""

    inputs: Floats
    level: Integers
    target: Integers
    bar: Floats  # The height to beat.

    def some(self, rows: Integers) -> "Trials":
        return Trials._make(x[rows] for x in self)


def skipped(standings: Standings, among: Flags) -> Trials:
    """The points near handovers that beat the leaders."""
    none = Trials(np.zeros((0, standings.inputs)), np.arange(0), np.arange(0), np.zeros(0))
    levels = standings.leaders if standings.inputs >= SPARSE_FROM else ()
    parts = (x for level in levels for x in _between(standings, level, among))
    trials, budget = (
        Trials._make(map(np.concatenate, zip(none, *parts, strict=True))),
        standings.budget,
    )
    values, most = trials.target % standings.values, budget.limit() - budget.spent
    order = np.argsort(values, kind="stable")
    if len(order) > most:
        budget.doubt(int(values[order[most]]))
    # Those of all levels run together, since a call for each level would cost more than its runs.
    order, wins = order[:most], np.zeros(len(order), bool)
    for first in range(0, len(order), TRIALS_PER_CALL):
        own = order[first : first + TRIALS_PER_CALL]
        wins[own] = _heights(standings, trials.inputs[own], trials.target[own]) > trials.bar[own]
    return trials.some(np.flatnonzero(wins))


def _between(standings: Standings, level: int, among: Flags) -> Iterator[Trials]:
    """Each of the two leaders, with one input taken from the other, or moved across the box."""
    if level + 1 not in standings.leaders:
        return
    levels, slack = (level, level + 1), standings.slack(level)
    bend = np.nansum([abs(standings.dip(x)) for x in levels], axis=0) / slack
    targets = np.flatnonzero(among & (bend > BEND))
    targets = targets[np.argsort(-bend[targets], kind="stable")]
    outer, inner = (standings.leaders[x] for x in levels)
    # Of the targets that share both leaders, the one that bends most stands for all.
    pairs = outer.leader[targets].astype(np.int64) * len(inner.points.at) + inner.leader[targets]
    targets = targets[np.unique(pairs, return_index=True)[1]]
    ends = np.array([outer.of_targets(targets), inner.of_targets(targets)])
    differs = abs(ends[0] - ends[1]) > FAR
    is_distant = differs.sum(axis=1, keepdims=True) > 1
    row, moved = np.nonzero(is_distant & (differs | (standings.inputs <= FEW_INPUTS)))
    ends, targets, is_moved = (
        ends[:, row],
        targets[row],
        moved[:, None] == np.arange(standings.inputs),
    )
    points = np.where(is_moved, np.where(differs[row], ends[::-1], 1 - ends.round()), ends)
    is_long_step = standings.sizes[level] > LONG_STEP * standings.sizes[level + 1]
    for own, other in [(0, 0), (1, 1), (0, 1), (1, 0)][: 4 if is_long_step else 2]:
        inputs = standings.boxes[levels[own]].inputs(points[other])
        bar = standings.best[levels[own], targets] + GAIN * slack[targets]
        yield Trials(inputs, np.full(len(row), levels[own]), targets, bar)


def _heights(standings: Standings, inputs: Floats, targets: Integers) -> Floats:
    """Each run's height for its own target. They compete for nothing."""
    (runs, row), (watched, column) = (
        Points.of(inputs).distinct(),
        np.unique(targets, return_inverse=True),
    )
    count, until = 2 * standings.values, (watched % standings.values).max() + 1.0
    watch = Watch.of_all(count, watched, len(runs.at))
    contest = Contest.against(np.full(count, np.inf), np.full(len(runs.at), until), watch)
    standings.function.compete(runs.at, contest, standings.pool.part(0.0))
    standings.budget.spent += len(runs.at)
    return watch.seen[row, column]
