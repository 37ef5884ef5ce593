"""Mini-batch Adam (Kingma and Ba, ICLR 2015): its epochs, its rate, and when it has converged."""

import math
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np

from ...checks import Floats, Integers
from ...engine.stepping.adam import AdamState
from ...engine.stepping.energy import columns_for, interruptibly, seconds_per_sample, squared_errors
from ...jit import LANES, Workspace
from ...threads import CALL_SECONDS
from .objective import History, Objective

T = TypeVar("T")
FIRST_RATE, MOST_HALVINGS = 0.01, 8
STAGE_UPDATES = 1000  # Progress is judged after whole epochs that make at least this many.
MOST_STAGES, MOST_STAGE_EPOCHS = 300, 250
PROGRESS = 0.99  # A stage must bring the energy down to this fraction.


def adam(
    objective: Objective, epochs: int | None, batch_size: int, rate: float | None, seed: int
) -> History:
    """Run exactly `epochs`, or until converged. A `rate` stays constant; the default one falls."""
    samples, rng = len(objective.data.inputs), np.random.default_rng(seed)
    batch_size = min(batch_size, samples)
    stage = min(MOST_STAGE_EPOCHS, math.ceil(STAGE_UPDATES / math.ceil(samples / batch_size)))
    limit, history = epochs or MOST_STAGES * stage, History(objective)
    start = objective.definition.table.centers
    history.extend(start[None], objective.energies(start))
    if history.best_values is None:
        return history
    schedule = _Schedule(objective, rate, history.energy[0], [start])
    point, state = start, _at_rest(objective, batch_size, rate is None)

    def draw(first: int) -> Integers:
        orders = np.tile(np.arange(samples), (max(0, min(stage, limit - first)), 1))
        return rng.permuted(orders, axis=1, out=orders)

    def record(values: Floats, last_energy: Floats) -> None:
        others = objective.energies(values[:-1]) if len(values) > 1 else np.empty(0)
        history.extend(values, np.concatenate([others, last_energy]))

    def aside(job: Callable[[], T]) -> Future[T]:
        future = executor.submit(job)
        if objective.pool.workers == 1:
            wait([future])
        return future

    # The updates are one chain. A second worker shuffles ahead of them, and records behind.
    with ThreadPoolExecutor(1) as executor:
        drawn, records = aside(partial(draw, 0)), []
        for first in range(0, limit, stage):
            shuffles, drawn = drawn.result(), aside(partial(draw, first + stage))
            state.rate[0] = schedule.step_size
            values = _descend(objective, point, state, shuffles)
            energy = objective.energies(point := values[-1])
            records.append(aside(partial(record, values, energy)))
            objective.pool.report(len(values) / limit)
            schedule.note(point, energy[0], is_whole_stage=len(values) == stage)
            if not np.isfinite(energy[0]):
                point = schedule.lowest_points[-1]
                state = _at_rest(objective, batch_size, rate is None)
            if epochs is None and schedule.has_converged():
                break
        for recorded in records:
            recorded.result()
    history.converged = schedule.has_converged()
    return history


@dataclass
class _Schedule:
    """The step size, and whether the descent is over, from the energy after each stage."""

    objective: Objective
    rate: float | None
    lowest: float
    lowest_points: list[Floats]  # The best so far, after each stage.
    halvings: int = 0
    is_at_rest: bool = False

    @property
    def step_size(self) -> float:
        return self.rate or FIRST_RATE / 2**self.halvings

    def note(self, values: Floats, energy: float, is_whole_stage: bool) -> None:
        has_stalled = energy >= PROGRESS * self.lowest
        self.lowest_points.append(values if energy < self.lowest else self.lowest_points[-1])
        self.lowest = min(self.lowest, energy)
        can_slow = self.rate is None and self.halvings < MOST_HALVINGS
        if is_whole_stage:
            self.halvings += bool(has_stalled and can_slow)
            self.is_at_rest = has_stalled and not can_slow and math.isfinite(energy)

    def has_converged(self) -> bool:
        if self.objective.is_nearly_exact(self.lowest, 1e-6):
            return True
        points = self.lowest_points
        if self.is_at_rest and _can_go_lower(self.objective, points[-1], points[len(points) // 2]):
            self.is_at_rest, self.halvings = False, 2
        return self.is_at_rest


def _can_go_lower(objective: Objective, values: Floats, earlier: Floats) -> bool:
    """A stall may be only a crawl. Look far down the gradient, and on along the way so far."""
    energy, gradient = objective.gradient(values)
    u = objective.unknowns
    theta, lengths = values[u.firsts], 4.0 ** np.arange(8)[:, None]
    with np.errstate(all="ignore"):
        downhill = -(objective.units**2) * gradient / abs(objective.units * gradient).max()
        moves = np.nan_to_num(np.r_[downhill / lengths, (theta - earlier[u.firsts]) * lengths])
    return bool(
        objective.energies(objective.values(u.clipped(theta + moves))).min() < 0.95 * energy
    )


def _at_rest(objective: Objective, batch_size: int, is_scaled: bool) -> AdamState:
    """The default rate follows the data's units. With a given one, this is plain Adam."""
    size, u = objective.definition.problem.step.size, objective.unknowns
    mean, square, units = np.zeros((3, size))
    lowest, highest = np.full((2, size), [[-np.inf], [np.inf]])
    free, places = np.flatnonzero(objective.is_free), objective.places[objective.is_free]
    units[free] = objective.units[places] if is_scaled else 1.0
    lowest[free], highest[free] = u.lowest[places], u.highest[places]
    per_energy = np.array([objective.smallest**-2 if is_scaled else 1.0])
    tied = int((places == 0).sum())
    return AdamState(
        mean, square, units, lowest, highest, np.ones(2), np.empty(1), per_energy, batch_size, tied
    )


def _descend(objective: Objective, start: Floats, state: AdamState, shuffles: Integers) -> Floats:
    """The values after each epoch. Calls take several short epochs, or part of a long one."""
    epochs, samples = shuffles.shape
    # No NumPy runs between two updates, so the program must derive all values itself.
    code = objective.definition.problem.lowered(is_differentiated=True)[0]
    data = objective.data._replace(program=code.program)
    point, gradient = objective.definition.problem.step.values(start), np.zeros_like(state.mean)
    values, squares = np.empty((epochs, len(point))), np.zeros(epochs)
    call = partial(squared_errors, Workspace(), data, columns_for(data, state.batch_size))
    seconds = 3 * max(state.batch_size, 4 * LANES) * seconds_per_sample(data)
    span = state.batch_size * max(1, int(CALL_SECONDS / seconds))
    together = max(1, span // samples)
    for epoch in range(0, epochs, together):
        rows = slice(epoch, epoch + together)
        values[epoch] = values[epoch - 1] if epoch else point
        for first in range(0, samples, span):
            arguments = (shuffles[rows, first : first + span], values[rows], squares, gradient)
            interruptibly(partial(call, *arguments, state), seconds, data, objective.pool)
            objective.pool.report(0.0)
    return values[:, : len(objective.places)]
