"""Whether a network with a bounded activation can reach its targets at all."""

from functools import cache

import numpy as np

from ...checks import Floats
from ...engine.problem import Batch
from ...engine.spans import Steps
from ...engine.stepping.crisp import trajectories
from ...models.model import definition_of
from ...models.network import Network, activations_of
from ...threads import Pool
from .objective import Objective

MOST_VALUES = 20_000
ORDERS = tuple(np.linspace(0, 1, 21))
PROBES = np.sinh(np.linspace(-30, 30, 601))


def unreachable_states(objective: Objective, energy: float) -> list[str]:
    """States whose targets lie so far outside every possible x(t) that no fit can be good."""
    model, data = objective.model, objective.data
    if not isinstance(model, Network):
        return []
    stride = 1 + data.targets[..., 0].size // MOST_VALUES
    inputs, targets, steps = data.inputs[::stride], data.targets[::stride], objective.steps
    states, pool = [], objective.pool.part(0.0)
    responses = cache(lambda orders: _responses(model, orders, steps, pool))
    for i, (name, activation) in enumerate(zip(model.states, activations_of(model), strict=True)):
        observed = targets[..., i][~np.isnan(targets[..., i])]
        variation = observed.var() * len(observed) / len(inputs) if len(observed) else 0.0
        # Noise can put a saturated state's targets out of reach too, but only by a little.
        if energy <= (little := 0.05 * variation):
            continue
        orders = ORDERS if objective.is_free[i] else (objective.definition.table.centers[i],)
        allowed = max(little, 0.2 * energy / len(model.states), objective.exact)
        with np.errstate(all="ignore"):
            q = activation(PROBES)
            low, high = np.nanmin(q), np.nanmax(q)
            least = (
                _least_energy(targets[..., i] - inputs[:, [i]] * from_start, total, low, high)
                for from_start, total in responses(orders)[..., -targets.shape[1] :]
            )
            if all(x > allowed for x in least):
                states.append(name)
    return states


def _least_energy(needed: Floats, total: Floats, low: float, high: float) -> float:
    """x(t) is linear in x(0) and in every q, and each q lies within the activation's range."""
    miss = np.fmax(needed - total * high, total * low - needed)
    return float(np.square(np.fmax(miss, 0.0)).sum() / len(needed))


def _responses(model: Network, orders: tuple[float, ...], steps: int, pool: Pool) -> Floats:
    """For each order: x(1..steps) from x(0) = 1 with q = 0, and from x(0) = 0 with q = 1."""
    unit = Network(0, 0, 1, "identity", operator=model.operator, dt=model.dt)
    points = np.array([[start, order, 1 - start] for start in (1, 0) for order in orders])
    problem = definition_of(unit).problem._replace(varying=(0, 2))
    runs = trajectories(Batch(problem, points, Steps(steps, np.arange(1, steps + 1))), pool)
    return runs.center.reshape(2, len(orders), steps).swapaxes(0, 1)
