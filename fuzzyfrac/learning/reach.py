"""Whether a network with a bounded activation can reach its targets at all."""

import numpy as np

from ..engine.sums import sum_in_place
from ..models.network import Network
from .objective import Objective

MOST_VALUES = 20_000
PROBES = np.sinh(np.linspace(-30, 30, 601))


def unreachable_states(objective: Objective, energy: float) -> list[str]:
    """States whose targets lie so far outside every possible x(t) that no fit can be good."""
    model, data = objective.model, objective.data
    if not isinstance(model, Network):
        return []
    stride = 1 + data.targets[..., 0].size // MOST_VALUES
    inputs, targets, steps = data.inputs[::stride], data.targets[::stride], len(data.forcing) - 1
    states = []
    for i, (name, activation) in enumerate(zip(model.states, model._activations, strict=True)):
        orders = np.linspace(0, 1, 21) if i in objective.free else model.order[[i]]
        impulse = np.zeros((steps + 1, len(orders)))
        impulse[0] = 1
        h = sum_in_place(impulse, orders)
        # x(t) = h_t x(0) + dt^α Σ h_k q, and every q lies within the activation's range.
        total = (np.cumsum(h, axis=0)[:-1] * model.dt**orders)[-targets.shape[1] :]
        carried = inputs[:, i, None, None] * (h[-len(total) :] if model.operator != "caputo" else 1)
        with np.errstate(all="ignore"):
            q, needed = activation(PROBES), targets[:, :, i, None] - carried
            miss = np.maximum(needed - total * np.nanmax(q), total * np.nanmin(q) - needed).clip(0)
            least = np.nansum(miss**2, axis=(0, 1)).min() / len(inputs)
        observed = targets[..., i][~np.isnan(targets[..., i])]
        variation = observed.var() * len(observed) / len(inputs) if len(observed) else 0.0
        # Noise can put a saturated state's targets out of reach too, but only by a little.
        if least > max(0.05 * variation, 0.2 * energy / len(model.states), objective.exact):
            states.append(name)
    return states
