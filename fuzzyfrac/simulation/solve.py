"""Run a batch of points by the method that was asked for."""

from collections.abc import Iterator

import numpy as np

from ..checks import Floats, require_memory
from ..engine.problem import Batch, Problem, Spreads
from ..engine.protocol import Engine
from ..engine.spans import Steps
from ..failures import Failures
from ..fuzzy.correlation import links_of
from ..fuzzy.number import FuzzyNumber, shape_of
from ..models.definition import UNVARIED, Definition
from ..program.inputs import Variations
from ..search.runs import FuzzyColumns, ModelRegion
from ..threads import Pool
from .methods import Arrays
from .options import SMALLER_RESULT, Options, centers_of
from .results import Values

SPREADS_PER_BLOCK = 2**20
COPY_WORTH_A_THREAD = 2**19  # Values.
_UNSTRETCHED = np.ones(1)


def solve(
    model: Definition,
    start: FuzzyNumber,
    options: Options,
    pool: Pool,
    variations: Variations = UNVARIED,
) -> tuple[dict[str, Values], Failures]:
    """The first axis of each variable runs over points, and within each over samples."""
    starts = centers_of(start)
    size = result_bytes(model, options, variations.count * len(starts))
    require_memory(size, "the result", SMALLER_RESULT)
    batch = model.batch(
        starts, options.span, variations, is_fuzzy=True, is_strict=options.is_strict
    )
    options.method.check(model.engine, batch)
    if options.is_fuzzy:
        out, failures = _solve_fuzzy(model.engine, batch, start, variations, options, pool)
    else:
        out, failures = _solve_crisp(model.engine, batch, options, pool)

    rows = slice(None) if options.arrangement is None else options.arrangement
    variables: dict[str, Values] = {x: out[x][:, rows] for x in (*options.method.ends, "center")}
    return variables | {"diverged_at": out["diverged_at"].astype(np.int64)}, failures


def _solve_crisp(
    engine: Engine, batch: Batch, options: Options, pool: Pool
) -> tuple[Arrays, Failures]:
    """Every cut is the centre."""
    out, levels = engine.trajectories(batch, pool), len(options.levels)
    ends = {name: np.empty((*out.center.shape, levels)) for name in options.method.ends}
    threads = pool.at_most(out.center.size * levels // COPY_WORTH_A_THREAD + 1)
    pool.each(lambda end, _: np.copyto(end, out.center[..., None]), list(ends.values()), threads)
    return ends | out._asdict(), Failures.of(out.diverged_at)


def _solve_fuzzy(
    engine: Engine,
    batch: Batch,
    start: FuzzyNumber,
    variations: Variations,
    options: Options,
    pool: Pool,
) -> tuple[Arrays, Failures]:
    (points, sources), method, levels = batch.centers.shape, options.method, options.levels
    out, failures = method.empty(batch.shape, len(levels)), Failures()
    # Many starts go in blocks, or their spreads could take more memory than the result.
    size = max(1, SPREADS_PER_BLOCK // (sources * len(levels))) if variations.count == 1 else points
    for first in range(0, points, size):
        rows, block, part, starts = slice(first, first + size), out, batch, start
        if size < points:
            block, starts = {name: array[rows] for name, array in out.items()}, start[rows]
            part = batch._replace(centers=batch.centers[rows])
        fuzzy = fuzzy_columns(batch.problem, starts, levels, variations.stretch)
        failures += method.fill(block, engine, part, fuzzy, pool.part(len(part.centers) / points))
    return out, failures


def fuzzy_columns(
    problem: Problem, start: FuzzyNumber, levels: Floats, stretch: Floats | None = None
) -> FuzzyColumns:
    states, table = problem.step.states, problem.table
    samples = len(start) if start.ndim == 2 else 1
    sides = np.zeros((2, samples, states + len(problem.varying), len(levels)))
    sides[0, :, :states], sides[1, :, :states] = shape_of(start).spreads(levels)
    links = np.full(sides.shape[1:3], None)
    links[:, :states] = links_of(start)
    if table.fuzzy is not None and problem.fuzzy:
        own = np.searchsorted(table.fuzzy_indices, problem.fuzzy)
        for side, spread in zip(sides, shape_of(table.fuzzy).spreads(levels), strict=True):
            side[:, -len(own) :] = spread[own]
        if table.links is not None:
            links[:, -len(own) :] = table.links[own]
    factors = _UNSTRETCHED if stretch is None else np.repeat(stretch, samples)
    return FuzzyColumns(Spreads(sides[0], sides[1], factors), levels, links)


def regions_of(
    model: Definition, start: FuzzyNumber, levels: Floats, variations: Variations = UNVARIED
) -> Iterator[ModelRegion]:
    """The fuzzy inputs at each variation, and within it for each start. What is varied is crisp."""
    batch = model.batch(centers_of(start), Steps.up_to(0), variations, is_fuzzy=True)
    fuzzy = fuzzy_columns(batch.problem, start, levels, variations.stretch)
    return (ModelRegion(batch, fuzzy, point) for point in range(len(batch.centers)))


def result_bytes(model: Definition, options: Options, points: float) -> float:
    levels = len(options.levels)
    values = len(options.rows) * model.layout.size * (1 + len(options.method.ends) * levels)
    return 8.0 * points * (values + levels)


def seconds_per_run(model: Definition, options: Options) -> float:
    """Roughly, for one start at one point of a large sweep."""
    batch = model.batch(np.zeros((1, model.layout.count)), options.span, is_fuzzy=True)
    if options.is_fuzzy:
        return options.method.seconds(model.engine, batch, len(options.levels))
    return model.engine.seconds(batch)
