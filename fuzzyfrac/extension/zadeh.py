"""method="zadeh": enclose the outcomes of each cut, splitting boxes of inputs until tight."""

import math

import numpy as np

from ..checks import Floats, require_memory
from ..engine.evaluators.hukuhara import Envelopes, Spreads, fill_envelopes
from ..engine.memory.tiers import DIRECT
from ..engine.schedule import Batch, seconds_per_column
from ..failures import Failures
from ..jit import LANES
from ..threads import Pool
from .boxes import Bisection, mean_columns
from .runs import is_linear

BUDGET_SECONDS = 8.0  # Of one thread, by the engine's rough estimate. This sets max_boxes.


def tighten(
    out: Envelopes,
    attained: list[Floats],
    batch: Batch,
    spreads: Spreads,
    rtol: float,
    max_boxes: int | None,
    pool: Pool,
) -> Failures:
    """Fill `out` with Algorithm 1's cuts, narrow them, and fill the lower and upper `attained`."""
    inputs, points = (
        int((spreads.left + spreads.right)[..., 0].any(axis=0).sum()),
        len(batch.centers),
    )
    if np.isinf(spreads.left + spreads.right).any():
        raise ValueError('method="zadeh" cannot split an unbounded cut: leave its r out of levels')
    budget = _budget(batch, inputs, out.lower.shape[-1], max_boxes)
    fill_envelopes(out, batch, spreads, pool.part(0.0))
    failures, states = [Failures()] * points, batch.problem.step.states
    # Threads take whole points if there are enough, and boxes otherwise.
    threads = pool.workers if points >= 2 * pool.workers else 1
    share = pool.part(1 / points, pool.workers // threads)

    def work(point: int, thread: int) -> None:
        sides = np.array([x[point % len(x)] for x in (spreads.left, spreads.right)])
        sides[:, :states] *= spreads.stretch[point % len(spreads.stretch)]
        own = Envelopes(*(array[point] for array in out))
        boxes = Bisection(batch._replace(centers=batch.centers[[point]]), sides, own, rtol, share)
        with np.errstate(all="ignore"):  # Infinite bounds are data here.
            boxes.refine(budget)
            failures[point] = boxes.finish(own, attained[0][point], attained[1][point], budget)

    pool.each(work, range(points), threads)
    return sum(failures, Failures())


def seconds_per_box(batch: Batch, inputs: int, levels: int) -> float:
    """Roughly: its share of a run, what it says of every cut, and its splitting."""
    program, (_, kept, results) = batch.problem.lowered()[0].program, batch.shape
    columns = mean_columns(program, batch.steps, inputs)
    run = (batch.steps + 1) * columns * seconds_per_column(program, batch.steps) / LANES
    cuts = math.ceil(levels / LANES) * kept * results * (inputs + 8) * 0.5e-9
    return run + cuts + 1e-6 + 1e-7 * inputs


def _budget(batch: Batch, inputs: int, levels: int, max_boxes: int | None) -> int:
    program = batch.problem.lowered()[0].program
    if is_linear(program):
        return 1
    seconds = LANES * seconds_per_box(batch, inputs, levels)
    way_out = 'Use fewer steps or fewer fuzzy inputs, or method="hukuhara".'
    if max_boxes is None and seconds > BUDGET_SECONDS:
        raise ValueError(
            f'method="zadeh" cannot fit one box in the default max_boxes, which is about '
            f"{BUDGET_SECONDS:g} s of work: over {batch.steps:,} steps a box would take "
            f"{seconds:,.0f} s. {way_out} Or set max_boxes, and wait."
        )
    rows = program.rows + len(program.sums) * min(batch.steps + 4, 3 * DIRECT)
    packs = (
        2 * mean_columns(program, batch.steps, inputs) * rows + math.prod(batch.shape[1:]) * inputs
    )
    require_memory(64.0 * packs, 'one box of method="zadeh" (max_boxes=1)', way_out)
    return max_boxes or max(1, LANES * int(BUDGET_SECONDS / seconds))
