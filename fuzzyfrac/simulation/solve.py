"""Run a batch of points by the method that was asked for."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..checks import Floats, require_memory
from ..engine.crisp import trajectories
from ..engine.hukuhara import Envelopes, Spreads, empty_envelopes, fill_envelopes
from ..engine.program import Problem
from ..fuzzy.number import FuzzyNumber
from ..models.model import Model
from ..threads import Pool
from .failures import Failures
from .options import SMALLER_RESULT, Options
from .zadeh import tighten

SPREADS_PER_BLOCK = 2**20
COPY_WORTH_A_THREAD = 2**19  # Values.
_UNSTRETCHED = np.ones(1)


@dataclass(frozen=True)
class Variations:
    """What a sweep changes, for each of its points."""

    count: int = 1
    parameters: dict[int, Floats] = field(default_factory=dict)  # By index in the model.
    peaks: dict[int, Floats] = field(default_factory=dict)  # By state.
    stretch: Floats | None = None


class Solution(NamedTuple):
    variables: dict[str, Any]  # The first axis runs over points, and within each over samples.
    failures: Failures


def result_bytes(model: Model, options: Options, points: float) -> float:
    kept = options.kept if options.arrangement is None else options.arrangement
    cuts = (4 if options.method == "zadeh" else 2) * len(options.levels)
    return 8.0 * points * (len(kept) * len(model.states) * (cuts + 1) + len(options.levels))


def solve(
    model: Model, start: FuzzyNumber, options: Options, pool: Pool, variations: Variations
) -> Solution:
    starts = np.atleast_2d(start._shape.center)
    size = result_bytes(model, options, variations.count * len(starts))
    require_memory(size, "the result", SMALLER_RESULT)
    fuzzy = tuple(i for i in model._fuzzy_indices if i not in variations.parameters)
    varying = (*variations.parameters, *fuzzy)
    problem, centers = model._problem(varying, fuzzy), _centers(model, starts, variations, varying)
    if options.is_fuzzy:
        variables, failures = _solve_fuzzy(
            problem, centers, model, start, variations, options, pool
        )
    else:
        variables, failures = _solve_crisp(problem, centers, options, pool)

    diverged_at = variables.pop("diverged_at").astype(np.int64)
    if options.arrangement is not None:
        variables = {name: array[:, options.arrangement] for name, array in variables.items()}
    return Solution(variables | {"diverged_at": diverged_at}, failures)


def _attained_names(options: Options) -> list[str]:
    return ["attained_lower", "attained_upper"] if options.method == "zadeh" else []


def _solve_crisp(problem: Problem, centers: Floats, options: Options, pool: Pool) -> Solution:
    out = trajectories(problem, centers, options.kept, options.steps, pool)
    shape = (*out.center.shape, len(options.levels))
    ends = {name: np.empty(shape) for name in ("lower", "upper", *_attained_names(options))}
    threads = pool.workers if np.prod(shape) > COPY_WORTH_A_THREAD else 1
    pool.each(lambda end, _: np.copyto(end, out.center[..., None]), list(ends.values()), threads)
    return Solution(ends | out._asdict(), Failures.of(out.diverged_at))


def _solve_fuzzy(
    problem: Problem,
    centers: Floats,
    model: Model,
    start: FuzzyNumber,
    variations: Variations,
    options: Options,
    pool: Pool,
) -> Solution:
    (points, sources), levels = centers.shape, len(options.levels)
    out = empty_envelopes(points, len(options.kept), len(model.states), levels)
    attained = {name: np.empty_like(out.lower) for name in _attained_names(options)}
    # Many starts go in blocks, or their spreads could take more memory than the result.
    size = max(1, SPREADS_PER_BLOCK // (sources * levels)) if variations.count == 1 else points
    failures = Failures()
    for first in range(0, points, size):
        rows = slice(first, first + size)
        block = out if size >= points else Envelopes(*(array[rows] for array in out))
        spreads = _spreads(
            model, start if size >= points else start[rows], options, variations, sources
        )
        share = pool.part(len(block.center) / points)
        if attained:
            inner = [array[rows] for array in attained.values()]
            failures += tighten(block, inner, problem, centers[rows], spreads, options, share)
        else:
            fill_envelopes(
                block, problem, centers[rows], spreads, options.kept, options.steps, share
            )
            failures += Failures.of(block.diverged_at, block.lost_at)
    names = ("lower", "upper", "center", "diverged_at")
    return Solution({name: getattr(out, name) for name in names} | attained, failures)


def _centers(
    model: Model, starts: Floats, variations: Variations, varying: tuple[int, ...]
) -> Floats:
    samples, states = starts.shape
    centers = np.empty((variations.count, samples, states + len(varying)))
    centers[..., :states] = starts
    if varying:
        centers[..., states:] = model._values[list(varying)]
    columns = {**variations.peaks, **dict(enumerate(variations.parameters.values(), states))}
    for column, values in columns.items():
        centers[..., column] = values[:, None]
    return centers.reshape(-1, centers.shape[-1])


def _spreads(
    model: Model, start: FuzzyNumber, options: Options, variations: Variations, sources: int
) -> Spreads:
    states, levels = len(model.states), options.levels
    samples = len(start) if start.ndim == 2 else 1
    sides = np.zeros((2, samples, sources, len(levels)))
    sides[0, :, :states], sides[1, :, :states] = start._shape.spreads(levels)
    if model._fuzzy is not None:
        unswept = [i not in variations.parameters for i in model._fuzzy_indices]
        for side, spread in zip(sides, model._fuzzy._shape.spreads(levels), strict=True):
            side[:, states + len(variations.parameters) :] = spread[unswept]
    stretch = _UNSTRETCHED if variations.stretch is None else np.repeat(variations.stretch, samples)
    return Spreads(sides[0], sides[1], stretch)
