"""One point's tight bounds: sample, enclose, and split what is still loose."""

import itertools
import math

import numpy as np

from ..checks import Flags, Floats
from ..engine.enclosure import Bounds, Goal
from ..engine.evaluators.affine import Boxes, affine
from ..engine.evaluators.crisp import trajectories
from ..engine.evaluators.hukuhara import Envelopes
from ..engine.loop import Run
from ..engine.memory.tiers import tiers_for
from ..engine.schedule import Batch, Plan
from ..engine.tiles import Along, Tiling
from ..failures import Failures
from ..jit import LANES, Workspace
from ..program.instructions import Program
from ..threads import Pool
from .runs import is_linear

ROUNDING = 1e-13  # A gap this small, beside the state's largest value so far, is no gap.
ALL_CORNERS_UP_TO = 5  # Inputs.
MAX_SAMPLED_VALUES = 2**23
SMALLEST_ROUND = 2 * LANES


def mean_columns(program: Program, steps: int, inputs: int) -> float:
    """The width of a row, averaged over the steps, and with the cost of linearising."""
    once, each, _ = program.sections[:, 2]
    return float(1 + inputs + once + each * (steps / 2 + 8))


class Bisection:
    """One point's bounds, as the engine has them: (kept, state, end, level), larger is wider."""

    def __init__(
        self, batch: Batch, sides: Floats, first: Envelopes, rtol: float, pool: Pool
    ) -> None:
        self.batch, self.rtol, self.pool = batch, rtol, pool
        self.code, self.forcings = batch.problem.lowered()
        self.levels = sides.shape[-1]
        self.padding = np.minimum(
            np.arange(LANES * math.ceil(self.levels / LANES)), self.levels - 1
        )
        sides = sides[..., self.padding]
        self.sources = np.flatnonzero(sides.any(axis=(0, 2)))
        self.left, self.right = (np.ascontiguousarray(side[self.sources]) for side in sides)
        self.input_of = np.full(sides.shape[1], -1)
        self.input_of[self.sources] = np.arange(len(self.sources))

        self.outer = np.stack([-first.lower, first.upper], axis=2).take(self.padding, axis=-1)
        self.center = np.stack([-first.center, first.center], axis=2)[..., None]
        self.attained = np.repeat(self.center, len(self.padding), axis=-1)
        size = abs(first.center)
        states = batch.problem.step.states
        size[0, :states] += (abs(batch.centers[0]) + sides[..., 0].min(axis=0))[:states]
        self.floor = ROUNDING * np.fmax.accumulate(size)
        # Where a real trajectory has failed, no bound is finite and none is sought.
        self.failed_at = np.full(
            len(self.padding), np.inf if first.diverged_at < 0 else first.diverged_at
        )
        self.workspaces = [Workspace() for _ in range(pool.workers)]
        self.found: dict[int, Bounds] = {}  # By thread.
        self.is_tight = True

    def _failed(self) -> Flags:
        return self.batch.kept[:, None, None, None] >= self.failed_at

    def _widest(self) -> Floats:
        return np.asarray(self.attained[..., 0].sum(axis=2))

    def refine(self, max_boxes: int) -> None:
        if not len(self.sources):
            return
        if is_linear(self.code.program):
            self._superpose()
            return
        self._try_corners()
        low, high = -self.left.max(axis=1), self.right.max(axis=1)
        middle, half, blame = (
            (low + high)[None] / 2,
            (high - low)[None] / 2,
            np.zeros((1, len(low))),
        )
        spent = 0
        while True:
            # A round costs about the same until it fills the lanes.
            while 2 * len(middle) <= min(SMALLEST_ROUND, max_boxes - spent):
                middle, half, blame = _bisect(middle, half, blame, high - low)
            boxes = self._evaluate(middle, half, self.pool.part(len(middle) / max_boxes))
            spent += len(middle)
            loose = boxes.unsettled > 0
            if not loose.any():
                break
            middle, half, blame = middle[loose], half[loose], boxes.blame[loose]
            # Around a singular point, a box can shrink to rounding and still be loose.
            is_dust = (half < 1e-13 * (high - low)).any(axis=1)
            if spent + 2 * len(middle) > max_boxes or is_dust.all():
                self._try_middles(middle)
                self.is_tight = False
                break
            halves = _bisect(middle[~is_dust], half[~is_dust], blame[~is_dust], high - low)
            dust = (middle[is_dust], half[is_dust], blame[is_dust])
            middle, half, blame = map(np.concatenate, zip(halves, dust, strict=True))
        self.pool.report(1 - spent / max_boxes)

    def _superpose(self) -> None:
        """A linear system's cuts are exact, from one run for each input."""
        spans = self.left[:, 0] + self.right[:, 0]
        exact, size = self.attained.copy(), max(LANES, MAX_SAMPLED_VALUES // self.center.size)
        for first in range(0, len(spans), size):
            own = np.arange(first, min(first + size, len(spans)))
            offsets = (own[:, None] == np.arange(len(spans))) * spans
            slopes = (np.moveaxis(self._sample(offsets)[0], 0, -1) - self.center[:, :, 1]) / spans[
                own
            ]
            up, down = np.maximum(slopes, 0), np.maximum(-slopes, 0)
            exact[:, :, 0] += up @ self.left[own] + down @ self.right[own]
            exact[:, :, 1] += up @ self.right[own] + down @ self.left[own]
            self.pool.report(len(own) / len(spans))
        exact = _nested(exact)
        self.outer = np.fmin(self.outer, exact)
        self.attained = np.where(np.isfinite(exact), exact, self.attained)

    def _evaluate(self, middle: Floats, half: Floats, pool: Pool) -> Boxes:
        boxes = Boxes(middle, half, np.empty_like(middle), np.empty(len(middle)))
        wanted = np.where(self._failed(), np.inf, self.attained)
        goal = Goal(
            self.left, self.right, self.outer, wanted, self.rtol * self._widest() + self.floor
        )

        def arguments(thread: int) -> tuple[object, ...]:
            if thread not in self.found:
                self.found[thread] = Bounds(*np.full((3, *self.outer.shape), -np.inf))
            return self.input_of, boxes, goal, self.found[thread]

        batch, tiles = self.batch, math.ceil(len(middle) / LANES)
        tiling = Tiling(Along.POINTS.value, 1, 0, 0, 1, tiles)
        run = Run(self.code, tiers_for(batch.steps), tiling, batch.centers, batch.kept)
        columns = mean_columns(self.code.program, batch.steps, len(self.sources))
        Plan(run, self.forcings, columns).execute(affine, pool, arguments, self.workspaces)
        outer = np.full(self.outer.shape, -np.inf)
        for bounds in self.found.values():
            np.maximum(outer, np.maximum(bounds.settled, bounds.unsettled), out=outer)
            np.maximum(self.attained, bounds.attained, out=self.attained)
            bounds.unsettled.fill(-np.inf)
        self.outer, self.attained = np.minimum(self.outer, _nested(outer)), _nested(self.attained)
        return boxes

    def _sample(self, offsets: Floats) -> tuple[Floats, Floats]:
        """Real trajectories, shaped (sample, kept, state), and the steps at which they failed."""
        centers = np.repeat(self.batch.centers, len(offsets), axis=0)
        centers[:, self.sources] += offsets
        values, diverged_at = trajectories(
            self.batch._replace(centers=centers), self.pool.part(0.0)
        )
        return values, np.where(diverged_at < 0, np.inf, diverged_at)

    def _attain(self, offsets: Floats) -> None:
        """Run starts shaped (sample, level, input), each of which lies in its level's cut."""
        values, failed_at = self._sample(offsets.reshape(-1, offsets.shape[-1]))
        values = values.reshape(*offsets.shape[:2], *values.shape[1:])
        extremes = np.stack([-np.fmin.reduce(values), np.fmax.reduce(values)], axis=-1)
        self.attained = _nested(np.fmax(self.attained, np.moveaxis(extremes, 0, -1)))
        failed_at = failed_at.reshape(offsets.shape[:2]).min(axis=0)
        self.failed_at = np.minimum(self.failed_at, -_nested(-failed_at))

    def _affordable_samples(self) -> int:
        return max(2, 2 * MAX_SAMPLED_VALUES // self.outer.size)

    def _try_corners(self) -> None:
        """Extremes mostly lie at corners: all of a few inputs', else those that slopes point to."""
        inputs = len(self.sources)
        if inputs <= ALL_CORNERS_UP_TO:
            corners = np.array(list(itertools.product((False, True), repeat=inputs)))
        else:
            values, _ = self._sample(np.r_[np.diag(self.right[:, 0]), -np.diag(self.left[:, 0])])
            rising = np.unique((values[:inputs] > values[inputs:]).reshape(inputs, -1).T, axis=0)
            corners = np.stack([rising, ~rising], axis=1).reshape(-1, inputs)
        self._attain(
            np.where(corners[: self._affordable_samples(), None], self.right.T, -self.left.T)
        )

    def _try_middles(self, middle: Floats) -> None:
        """Where the affine forms are too loose to prove much, real runs still give inner bounds."""
        some = middle[:: math.ceil(len(middle) / min(256, self._affordable_samples()))]
        self._attain(some[:, None].clip(-self.left.T, self.right.T))

    def finish(
        self, out: Envelopes, attained_lower: Floats, attained_upper: Floats, max_boxes: int
    ) -> Failures:
        # Rounding may have crossed them. The centre is inside both, and Algorithm 1 outside.
        first = np.stack([-out.lower, out.upper], axis=2)
        attained = np.minimum(self.attained[..., : self.levels], first)
        failed = self._failed()[..., : self.levels]
        outer = np.maximum(self.outer[..., : self.levels], attained)
        lost = np.logical_or.accumulate(failed | np.isinf(outer).any(axis=(1, 2), keepdims=True))
        outer = np.where(lost, first, outer)
        np.negative(outer[:, :, 0], out=out.lower)
        np.negative(attained[:, :, 0], out=attained_lower)
        out.upper[:], attained_upper[:] = outer[:, :, 1], attained[:, :, 1]

        unbounded = np.isinf(outer).any(axis=(1, 2))
        lost_at = np.where(unbounded.any(axis=0), self.batch.kept[unbounded.argmax(axis=0)], -1)
        failed_at = self.failed_at[: self.levels]
        real = np.where((lost_at >= 0) & (failed_at < np.inf), failed_at, -1)
        failures = Failures.of(np.atleast_1d(out.diverged_at), real[None])
        if (is_unproven := (lost_at >= 0) & (lost_at < failed_at)).any():
            failures = failures._replace(unproven=1, unproven_at=lost_at[is_unproven].min())
        if self.is_tight:
            return failures
        excess = np.where(failed, 0.0, outer - attained).max(axis=(2, 3)) - self.floor
        gap = np.max(excess / self._widest(), where=excess > 0, initial=0.0)
        return failures._replace(loose=1, gap=gap, boxes=max_boxes) if gap > self.rtol else failures


def _nested(bounds: Floats) -> Floats:
    """Each level raised to the narrower ones."""
    nested = np.empty(bounds.shape)
    np.maximum.accumulate(bounds[..., ::-1], axis=-1, out=nested[..., ::-1])
    return nested


def _bisect(
    middle: Floats, half: Floats, blame: Floats, full: Floats
) -> tuple[Floats, Floats, Floats]:
    """Halve each box across the side that is most to blame."""
    length = half / full
    # Blame is a guess. A side that is left far longer than the rest gets its turn regardless.
    guess = blame / (blame.max(axis=1, keepdims=True) + 1e-300)
    is_cut = (
        np.arange(len(full))
        == (guess + length / length.max(axis=1, keepdims=True) / 8).argmax(axis=1)[:, None]
    )
    half, blame = np.where(is_cut, half / 2, half), np.where(is_cut, blame / 2, blame)
    shift = np.where(is_cut, half, 0.0)
    return np.r_[middle - shift, middle + shift], np.r_[half, half], np.r_[blame, blame]
