"""Mini-batch Adam: its epochs, its learning rate, and when it has converged."""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from ..engine.adjoint import columns_for, seconds_per_sample
from ..engine.descent import Descent, descend
from ..engine.schedule import CALL_SECONDS
from ..simd import LANES, Workspace
from .objective import Objective, Trail

FIRST_RATE, LAST_RATE = 0.01, 5e-5
STAGE_UPDATES = 1000  # Progress is judged after whole epochs that make at least this many.
MOST_STAGES, MOST_STAGE_EPOCHS = 300, 250
PROGRESS = 0.99  # A stage must bring the energy down to this fraction.


def adam(
    objective: Objective, epochs: int | None, batch_size: int, rate: float | None, seed: int
) -> Trail:
    """Run exactly `epochs`, or until converged. A `rate` stays constant; the default one falls."""
    samples = len(objective.data.inputs)
    batch_size = min(batch_size, samples)
    stage = min(MOST_STAGE_EPOCHS, math.ceil(STAGE_UPDATES / math.ceil(samples / batch_size)))
    limit, step_size = epochs or MOST_STAGES * stage, rate or FIRST_RATE
    trail, start = Trail(objective), objective.model._values[None]
    trail.extend(start, objective.energies(start))
    if trail.best_values is None:
        return trail
    state, workspace, lowest = (
        _at_rest(objective, start[0], batch_size),
        Workspace(),
        trail.energy[0],
    )
    for shuffles in _shuffles(samples, limit, stage, seed):
        count, values = len(shuffles), _descend(objective, state, step_size, shuffles, workspace)
        energy = objective.energies(values)
        trail.extend(values, energy)
        objective.team.report(count / limit)

        has_failed = not np.isfinite(energy[-1])
        has_stalled = energy.min() >= PROGRESS * lowest or lowest <= 1e12 * objective.exact
        lowest = min(lowest, energy.min())
        if count == stage:
            is_final = rate is not None or step_size < LAST_RATE
            trail.converged = (
                bool(has_stalled and is_final and lowest < trail.energy[0])
                or lowest <= objective.exact
            )
            if (has_stalled or has_failed) and not is_final:
                step_size /= 2
        if has_failed:
            trail.converged, state = False, _at_rest(objective, trail.best_values, batch_size)
        if trail.converged and epochs is None:
            break
    return trail


def _shuffles(samples: int, epochs: int, stage: int, seed: int) -> Iterator[np.ndarray]:
    """Each stage's orders of the samples. A second thread draws the next while this one is used."""
    rng = np.random.default_rng(seed)

    def draw(first: int) -> np.ndarray:
        orders = np.tile(np.arange(samples), (max(0, min(stage, epochs - first)), 1))
        return rng.permuted(orders, axis=1, out=orders)

    with ThreadPoolExecutor(1) as pool:
        drawn = pool.submit(draw, 0)
        for first in range(stage, epochs + stage, stage):
            current, drawn = drawn.result(), pool.submit(draw, first)
            yield current


def _at_rest(objective: Objective, values: np.ndarray, batch_size: int) -> Descent:
    mean, square, is_free = np.zeros((3, len(values)))
    is_free[objective.free] = 1
    return Descent(values.copy(), mean, square, np.ones(2), is_free, batch_size)


def _descend(
    objective: Objective, state: Descent, rate: float, shuffles: np.ndarray, workspace: Workspace
) -> np.ndarray:
    """The values after each epoch. Calls take several short epochs, or part of a long one."""
    data, (epochs, samples) = objective.data, shuffles.shape
    columns, values = columns_for(data, state.batch_size), np.empty((epochs, len(state.values)))
    seconds = 3 * max(state.batch_size, 4 * LANES) * seconds_per_sample(data)
    span = state.batch_size * max(1, int(CALL_SECONDS / seconds))
    together = max(1, span // samples)
    for epoch in range(0, epochs, together):
        rows = slice(epoch, epoch + together)
        for first in range(0, samples, span):
            descend(
                workspace,
                data,
                columns,
                state,
                rate,
                shuffles[rows, first : first + span],
                values[rows],
            )
            objective.team.report(0.0)
    return values
