"""A design is solved for a few scenarios. Its worst inputs then join them, until none is worse.

This is the exchange method: Blankenship and Falk, Journal of Optimization Theory and Applications
19 (1976).
"""

import warnings
from functools import partial
from typing import NamedTuple

import numpy as np

from ..checks import Floats, Integers
from ..failures import Failures, ToleranceWarning
from ..search.runs import ModelRegion
from ..threads import Pool
from .free import DesignSpace
from .minimax import Candidate, Minimax, Outcome, candidates
from .objective import Gauge, RunObjective
from .study import Study
from .variants import Vary, search_variants

MOST_ROUNDS = 40
# The margin is a share of a design's values, and the gap a share of a cut's width. Both grow from
# round to round, since a worst case that moves with the design is only ever approached.
FIRST_MARGIN, FIRST_GAP, GROWTH, MOST_GROWTH = 1e-7, 1e-6, 1.6, 3e3


class WorstCase(NamedTuple):
    """What the search found at one design."""

    design: Floats
    heights: Floats  # The highest of each quantity, as `Gauge.highest` gives them.
    run: Floats  # That of the highest cost.
    failures: Failures


class Exchange:
    """The scenarios so far. Each is a row of a sample's region."""

    def __init__(self, study: Study, space: DesignSpace, gauge: Gauge, samples: Floats) -> None:
        self._study, self._space, self._gauge, self._samples = study, space, gauge, samples
        self._regions = [study.region(sample) for sample in study.samples]
        self._rows = self._peaks = study.runs.batch.centers[:1]
        self._sampled, self._at_samples = 0, np.full((len(samples), len(gauge.firsts)), -np.inf)
        # A requirement's unit is how much it varies among designs. Only an infeasible one needs it.
        self._units = np.array([_spread(x) for x in self._sample_heights().T[1:]])
        self._objective = RunObjective(gauge, self._runs_at, self._outcome_of)

    def _runs_at(self, designs: Floats, first: int = 0) -> Floats:
        choices = self._space.choices(designs)
        return self._study.chosen(self._rows[first:], self._peaks[first:], choices).swapaxes(0, 1)

    def _outcome_of(self, values: Floats) -> Outcome:
        units = np.repeat(self._units, np.diff([*self._gauge.firsts[1:], values.shape[-1]]))
        return Outcome(values[..., 0], (values[..., 1:] / units).reshape(len(values), -1))

    def _ranks(self, heights: Floats) -> Floats:
        return Outcome(heights[..., :1], heights[..., 1:] / self._units).ranks()

    def _sample_heights(self) -> Floats:
        if self._sampled < len(self._rows):
            heights = self._gauge.highest(self._gauge(self._runs_at(self._samples, self._sampled)))
            self._at_samples = np.maximum(self._at_samples, heights.max(axis=1))
            self._sampled = len(self._rows)
        return self._at_samples

    def _ranked_samples(self) -> list[Candidate]:
        return candidates(self._samples, self._ranks(self._sample_heights()))

    def solve(self, rng: np.random.Generator, pool: Pool) -> WorstCase:
        design, searched, is_explored = self._ranked_samples()[0].at, [], False
        noise = 1e-12 + self._study.runs.engine.error
        for turn in range(MOST_ROUNDS):
            growth = min(GROWTH**turn, MOST_GROWTH)
            minimax = Minimax(
                self._objective, partial(self._space.margins, FIRST_MARGIN * growth), noise
            )
            best = minimax.descend(design)
            share = pool.part(0.2 * 0.8**turn / 2)  # How many rounds it takes is not known.
            # Without a slope, a descent cannot mend what the last scenarios have shown.
            is_explored = bool(best.violation)
            if is_explored:
                best = minimax.explore(best, self._ranked_samples(), rng)
            while True:
                worst, is_settled = self._search(best.at, FIRST_GAP * growth, share)
                searched.append(worst)
                if not is_settled:
                    break
                other = best if is_explored else minimax.explore(best, self._ranked_samples(), rng)
                if other is best:
                    return worst
                best, is_explored = other, True
            design = best.at
        warnings.warn(
            f"The worst case still moved after {MOST_ROUNDS} rounds, so a better design may exist. "
            "`cost` and `feasible` are right for this one.",
            ToleranceWarning,
            3,
        )
        return min(searched, key=lambda x: self._ranks(x.heights).tolist())

    def _search(self, design: Floats, gap: float, pool: Pool) -> tuple[WorstCase, bool]:
        """And whether the scenarios held it already. If not, they do now."""
        choice, known = self._space.choices(design[None]), len(self._rows)
        share = pool.part(1 / len(self._regions))
        found, lowest, failures = zip(
            *(self._worst_in(x, choice, share) for x in self._regions), strict=True
        )
        rows = np.concatenate([self._rows, *found])
        peaks = np.r_[self._peaks, self._study.runs.batch.centers.repeat(len(found[0]), axis=0)]
        runs = self._study.chosen(rows, peaks, choice)[:, 0]
        each = self._gauge.highest(self._gauge(runs))
        heights, before = each.max(axis=0), each[:known].max(axis=0)
        widths = np.nan_to_num(heights - np.min(lowest, axis=0), posinf=0.0)
        is_worse, was_feasible = heights > before + gap * widths, (before[1:] <= 0).all()
        is_worse[1:] = (heights[1:] > 0) & (is_worse[1:] | was_feasible)
        if is_worse.any():
            # A requirement that holds now may not at the next design, so its worst case joins too.
            new = each.argmax(axis=0)[heights > before]
            kept = np.r_[:known, new[np.unique(rows[new], axis=0, return_index=True)[1]]]
            self._rows, self._peaks = rows[kept], peaks[kept]
        worst = WorstCase(design, heights, runs[each[:, 0].argmax()], sum(failures, Failures()))
        return worst, not is_worse.any()

    def _worst_in(
        self, region: ModelRegion, choice: Floats, pool: Pool
    ) -> tuple[Floats, Floats, Failures]:
        """For each quantity, the row at which it is highest, and its lowest value."""
        gauge, study = self._gauge, self._study

        def vary(rows: Floats, variants: Integers) -> Floats:
            return study.chosen(rows, region.center, choice)

        def evaluate(runs: Floats, trajectories: Floats) -> Floats:
            return gauge.highest(gauge.of(runs, trajectories))

        found = search_variants(
            study, region, vary, np.arange(1), evaluate, len(gauge.firsts), pool
        )
        (low, high), inputs = found.ends[..., 0], found.at[1, :, 0].copy()
        # The search is right within rtol, and a requirement is to hold exactly.
        is_near = np.r_[True, (high + 10 * study.settings.rtol * (high - low))[1:] > 0]
        for i in np.flatnonzero(is_near & (low < high) & (high < np.inf)).tolist():
            inputs[i] = self._sharpened(region, vary, inputs[i], i)
        unsettled = found.failures.tallies.get("unsettled")  # A divergence is only a bad design.
        failures = Failures(1, {"unsettled": unsettled} if unsettled else {})
        return region.centers(inputs), low, failures

    def _sharpened(self, region: ModelRegion, vary: Vary, inputs: Floats, quantity: int) -> Floats:
        """Nearby inputs at which this quantity is as high as it gets."""

        def runs_at(points: Floats) -> Floats:
            return vary(region.centers(region.inputs(points, 0)), np.arange(1))

        def outcome_of(values: Floats) -> Outcome:
            return Outcome(-self._gauge.highest(values)[..., quantity], -np.ones((len(values), 1)))

        minimax = Minimax(
            RunObjective(self._gauge, runs_at, outcome_of), lambda x: 0 * x + FIRST_MARGIN, 0.0
        )
        top = minimax.descend(region.at(inputs[None], 0)[0]).at
        return region.inputs(top[None], 0).ravel()


def _spread(values: Floats) -> float:
    """A typical distance between these values, or failing that their size, or 1."""
    if not len(values := values[np.isfinite(values)]):
        return 1.0
    distances = abs(values - np.median(values))
    return float(np.median(distances) or distances.max() or abs(values[0]) or 1.0)
