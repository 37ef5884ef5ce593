"""Zadeh's extension: enclose the outcomes of each cut, splitting boxes of inputs until tight."""

import numpy as np

from ..checks import Floats, require_memory
from ..engine.hukuhara import Envelopes, Spreads, fill_envelopes
from ..engine.machine import Run
from ..engine.program import Problem
from ..engine.schedule import packs_per_column, plan, seconds_per_column
from ..jit import LANES
from ..threads import Pool
from .failures import Failures
from .options import Options
from .search import Search, mean_columns

BUDGET_SECONDS = 8.0  # Of one thread, by the engine's rough estimate. This sets max_boxes.


def tighten(
    out: Envelopes,
    attained: list[Floats],
    problem: Problem,
    centers: Floats,
    spreads: Spreads,
    options: Options,
    pool: Pool,
) -> Failures:
    """Fill `out` with Algorithm 1's cuts, narrow them, and fill the lower and upper `attained`."""
    run = plan(problem, centers[:1], options.kept, options.steps)
    inputs = int((spreads.left + spreads.right)[..., 0].any(axis=0).sum())
    if np.isinf(spreads.left + spreads.right).any():
        raise ValueError('method="zadeh" cannot split an unbounded cut: leave its r out of levels')
    max_boxes = _budget(run, inputs, options)
    fill_envelopes(out, problem, centers, spreads, options.kept, options.steps, pool.part(0.0))
    each_failures, states = [Failures()] * len(centers), out.center.shape[-1]
    # Threads take whole points if there are enough, and boxes otherwise.
    threads = pool.workers if len(centers) >= 2 * pool.workers else 1
    share = pool.part(1 / len(centers), pool.workers // threads)

    def work(point: int, thread: int) -> None:
        sides = np.array([x[point % len(x)] for x in (spreads.left, spreads.right)])
        sides[:, :states] *= spreads.stretch[point % len(spreads.stretch)]
        own = Envelopes(*(array[point] for array in out))
        search = Search(
            problem, run._replace(centers=centers[[point]]), sides, own, options.rtol, share
        )
        with np.errstate(all="ignore"):  # Infinite bounds are data here.
            search.refine(max_boxes)
            each_failures[point] = search.finish(
                own, attained[0][point], attained[1][point], max_boxes
            )

    pool.each(work, range(len(centers)), threads)
    return sum(each_failures, Failures())


def _budget(run: Run, inputs: int, options: Options) -> int:
    if not run.program.noises:
        return 1
    columns = 1 + inputs + run.steps * run.program.noises
    seconds = (run.steps + 1) * mean_columns(run, inputs) * seconds_per_column(run)
    way_out = 'Use fewer steps or fewer fuzzy inputs, or method="hukuhara".'
    if options.max_boxes is None and seconds > BUDGET_SECONDS:
        raise ValueError(
            f'method="zadeh" cannot fit one box in the default max_boxes, which is about '
            f"{BUDGET_SECONDS:g} s of work: over {run.steps:,} steps a box would take "
            f"{seconds:,.0f} s. {way_out} Or set max_boxes, and wait."
        )
    packs = columns * packs_per_column(run) + len(run.kept) * len(run.program.results) * inputs
    require_memory(64.0 * packs, 'one box of method="zadeh" (max_boxes=1)', way_out)
    return options.max_boxes or max(1, LANES * int(BUDGET_SECONDS / (seconds + 1e-5)))
