"""Mini-batch Adam: its epochs, its learning rate, and when it has converged."""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from ..checks import Floats
from ..engine.descent import Descent, descend
from ..engine.energy import columns_for, seconds_per_sample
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
    state, workspace = _at_rest(objective, start[0], batch_size, rate is None), Workspace()
    lowest, earlier = trail.energy[0], [start[0]]  # `earlier` has each stage's lowest point.
    for shuffles in _shuffles(samples, limit, stage, seed):
        values = _descend(objective, state, step_size, shuffles, workspace)
        energy = objective.energies(values)
        trail.extend(values, energy)
        objective.team.report(len(values) / limit)

        has_stalled = len(values) == stage and energy.min() >= PROGRESS * lowest
        earlier.append(values[energy.argmin()] if energy.min() < lowest else earlier[-1])
        lowest = min(lowest, energy.min())
        trail.converged = lowest <= 1e12 * objective.exact or (
            trail.converged and len(values) < stage
        )
        if has_stalled and rate is None and step_size >= LAST_RATE:
            step_size /= 2
        elif has_stalled and not trail.converged:
            trail.converged = not _can_go_lower(objective, earlier[-1], earlier[len(earlier) // 2])
            step_size = step_size if trail.converged else rate or FIRST_RATE / 4
        if not np.isfinite(energy[-1]):
            trail.converged, state = (
                False,
                _at_rest(objective, earlier[-1], batch_size, rate is None),
            )
        if trail.converged and epochs is None:
            break
    return trail


def _can_go_lower(objective: Objective, values: Floats, earlier: Floats) -> bool:
    """A stall may be only a crawl. Look far down the gradient, and on along the way so far."""
    energy, gradient = objective.gradient(values)
    theta, lengths = values[objective.free], 4.0 ** np.arange(8)[:, None]
    with np.errstate(all="ignore"):
        downhill = -(objective.units**2) * gradient / abs(objective.units * gradient).max()
        moves = np.nan_to_num(
            np.r_[downhill / lengths, (theta - earlier[objective.free]) * lengths]
        )
    probes = [
        objective.values(x) for x in (theta + moves).clip(objective.lowest, objective.highest)
    ]
    return bool(objective.energies(np.array(probes)).min() < 0.95 * energy)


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


def _at_rest(objective: Objective, values: Floats, batch_size: int, is_scaled: bool) -> Descent:
    """The default rate follows the data's units. With a given one, this is plain Adam."""
    mean, square, units = np.zeros((3, len(values)))
    units[objective.free] = objective.units if is_scaled else 1.0
    per_energy = float(objective.size.max() ** -2) if is_scaled else 1.0
    return Descent(values.copy(), mean, square, np.ones(2), units, per_energy, batch_size)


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
