"""Run a batch of points by the method that was asked for."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..checks import Floats, require_memory
from ..engine.evaluators.crisp import trajectories
from ..engine.evaluators.hukuhara import Envelopes, Spreads, empty_envelopes, fill_envelopes
from ..engine.problem import Problem
from ..engine.schedule import Batch, seconds_per_column
from ..extension.levels import Settings
from ..extension.runs import Runs, is_linear, stepping
from ..extension.search import fill_by_search, typical_seconds
from ..extension.zadeh import seconds_per_box, tighten
from ..failures import Failures
from ..fuzzy.number import FuzzyNumber, shape_of
from ..jit import LANES
from ..models.model import Model
from ..threads import Pool
from .layout import Values
from .options import SMALLER_RESULT, Options

SPREADS_PER_BLOCK = 2**20
COPY_WORTH_A_THREAD = 2**19  # Values.
HARD_BOXES = 12_000  # What "zadeh" takes at a hard point that it can still settle.
_UNSTRETCHED = np.ones(1)


@dataclass(frozen=True)
class Variations:
    """What a sweep changes, for each of its points."""

    count: int = 1
    parameters: dict[int, Floats] = field(default_factory=dict)  # By index in the model.
    peaks: dict[int, Floats] = field(default_factory=dict)  # By state.
    stretch: Floats | None = None


class Solution(NamedTuple):
    variables: dict[str, Values]  # The first axis runs over points, and within each over samples.
    failures: Failures


def result_bytes(model: Model, options: Options, points: float) -> float:
    kept = options.kept if options.arrangement is None else options.arrangement
    cuts = (4 if options.method == "zadeh" else 2) * len(options.levels)
    return (
        8.0
        * points
        * (len(kept) * len(model.states + model.outputs) * (cuts + 1) + len(options.levels))
    )


def seconds_per_run(model: Model, options: Options) -> float:
    """Roughly, for one start at one point of a large sweep."""
    batch = _batch(model, np.zeros((1, len(model.states))), options, Variations())
    program, levels = batch.problem.lowered()[0].program, len(options.levels) * options.is_fuzzy
    seconds = (
        (1 + 2 * levels) * (options.steps + 4) * seconds_per_column(program, options.steps) / LANES
    )
    if options.is_fuzzy and options.method == "zadeh":
        boxes = 0 if is_linear(program) else min(HARD_BOXES, options.max_boxes or HARD_BOXES)
        seconds += 1e-3 + boxes * seconds_per_box(batch, batch.centers.shape[1], levels)
    if options.is_fuzzy and options.method == "search":
        seconds = typical_seconds(stepping(batch, model.dt), levels)
    return seconds


def solve(
    model: Model, start: FuzzyNumber, options: Options, pool: Pool, variations: Variations
) -> Solution:
    starts = np.atleast_2d(shape_of(start).center)
    size = result_bytes(model, options, variations.count * len(starts))
    require_memory(size, "the result", SMALLER_RESULT)
    batch = _batch(model, starts, options, variations)
    if (
        options.method != "search"
        and min(batch.problem.fuzzy, default=np.inf) < model.table.names.orders
    ):
        raise ValueError(
            f'method="{options.method}" cannot take a fuzzy order. Use method="search".'
        )
    if model.implicit and options.is_fuzzy and options.method != "search":
        raise ValueError(
            f'method="{options.method}" cannot take implicit=True. Use method="search".'
        )
    if options.is_fuzzy:
        variables, failures = _solve_fuzzy(batch, model.dt, start, variations, options, pool)
    else:
        variables, failures = _solve_crisp(batch, options, pool)

    diverged_at = variables.pop("diverged_at").astype(np.int64)
    if options.arrangement is not None:
        variables = {name: array[:, options.arrangement] for name, array in variables.items()}
    return Solution(variables | {"diverged_at": diverged_at}, failures)


def _attained_names(options: Options) -> list[str]:
    return ["attained_lower", "attained_upper"] if options.method == "zadeh" else []


def _solve_crisp(batch: Batch, options: Options, pool: Pool) -> Solution:
    out = trajectories(batch, pool)
    shape = (*out.center.shape, len(options.levels))
    ends = {name: np.empty(shape) for name in ("lower", "upper", *_attained_names(options))}
    threads = pool.at_most(out.center.size * len(options.levels) // COPY_WORTH_A_THREAD + 1)
    pool.each(lambda end, _: np.copyto(end, out.center[..., None]), list(ends.values()), threads)
    return Solution(ends | out._asdict(), Failures.of(out.diverged_at))


def _solve_fuzzy(
    batch: Batch,
    dt: float,
    start: FuzzyNumber,
    variations: Variations,
    options: Options,
    pool: Pool,
) -> Solution:
    (points, sources), levels = batch.centers.shape, len(options.levels)
    out = empty_envelopes(batch, levels)
    attained = {name: np.empty_like(out.lower) for name in _attained_names(options)}
    # Many starts go in blocks, or their spreads could take more memory than the result.
    size = max(1, SPREADS_PER_BLOCK // (sources * levels)) if variations.count == 1 else points
    failures = Failures()
    for first in range(0, points, size):
        rows, block, part, starts = slice(first, first + size), out, batch, start
        if size < points:
            block, starts = Envelopes(*(array[rows] for array in out)), start[rows]
            part = batch._replace(centers=batch.centers[rows])
        spreads = _spreads(batch.problem, starts, options.levels, variations)
        share = pool.part(len(part.centers) / points)
        if options.method == "search":
            search = Settings(options.rtol, options.max_runs)
            failures += fill_by_search(block, stepping(part, dt), spreads, search, share)
        elif attained:
            inner = [array[rows] for array in attained.values()]
            failures += tighten(
                block,
                inner,
                part,
                stepping(part, dt),
                spreads,
                options.rtol,
                options.max_boxes,
                share,
            )
        else:
            fill_envelopes(block, part, spreads, share)
            failures += Failures.of(block.diverged_at, block.lost_at)
    ends = {"lower": out.lower, "upper": out.upper, "center": out.center}
    return Solution({**ends, "diverged_at": out.diverged_at, **attained}, failures)


def runs_of(model: Model, start: FuzzyNumber, options: Options) -> tuple[Runs, Spreads]:
    """What a search needs."""
    batch = _batch(model, np.atleast_2d(shape_of(start).center), options, Variations())
    return stepping(batch, model.dt), _spreads(batch.problem, start, options.levels, Variations())


def _batch(model: Model, starts: Floats, options: Options, variations: Variations) -> Batch:
    (samples, states), table = starts.shape, model.table
    fuzzy = tuple(i for i in table.fuzzy_indices if i not in variations.parameters)
    varying = (*variations.parameters, *fuzzy)
    centers = np.empty((variations.count, samples, states + len(varying)))
    centers[..., :states] = starts
    if varying:
        centers[..., states:] = table.centers[list(varying)]
    columns = {**variations.peaks, **dict(enumerate(variations.parameters.values(), states))}
    for column, values in columns.items():
        centers[..., column] = values[:, None]
    problem = Problem(model.step_for(variations.parameters), table, varying, fuzzy)
    return Batch(problem, centers.reshape(-1, centers.shape[-1]), options.steps, options.kept)


def _spreads(
    problem: Problem, start: FuzzyNumber, levels: Floats, variations: Variations
) -> Spreads:
    states, table = problem.step.states, problem.table
    samples = len(start) if start.ndim == 2 else 1
    sides = np.zeros((2, samples, states + len(problem.varying), len(levels)))
    sides[0, :, :states], sides[1, :, :states] = shape_of(start).spreads(levels)
    if table.fuzzy is not None:
        unswept = [i not in variations.parameters for i in table.fuzzy_indices]
        for side, spread in zip(sides, shape_of(table.fuzzy).spreads(levels), strict=True):
            side[:, states + len(variations.parameters) :] = spread[unswept]
    stretch = _UNSTRETCHED if variations.stretch is None else np.repeat(variations.stretch, samples)
    return Spreads(sides[0], sides[1], stretch)
