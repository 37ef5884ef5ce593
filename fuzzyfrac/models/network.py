"""The paper's recurrent network."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..fuzzy.number import as_fuzzy
from ..labels import by_state
from .activation import Activation, activations_for
from .graph import Graph
from .model import Model, state_names
from .traced import Traced
from .tracing import trace


class Network(Model):
    """The fractional network ∇^α x(t) = q(W x(t-1) + p) of Shiri et al. (2025), equation (2).

    Args:
        weights: W, shaped (state, state). Row i feeds state i. It may be fuzzy.
        bias: p, one number or one per state. It may be fuzzy.
        order: α, one number or one per state, in [0, 1].
        activation: q: "tanh", "sigmoid", "relu", "softplus", "arctan", "identity", or a NumPy
            expression such as `lambda z: np.clip(z, -1, 1)`; or a list with one per state.
        states: The states' names; x1, x2, … by default.
        operator: "riemann-liouville", as in the paper, or "caputo".
        dt: The time step. The right-hand side is multiplied by dt^α.

    >>> network = ff.Network([[0.8, 0.1], [-0.1, 0.9]], [0.2, 0.1], order=[0.3, 0.25])
    >>> network.replace(order_x1=0.4).order.tolist()
    [0.4, 0.25]
    """

    def __init__(
        self,
        weights: Any,
        bias: Any,
        order: ArrayLike,
        activation: Any = "tanh",
        *,
        states: Sequence[str] | None = None,
        operator: str = "riemann-liouville",
        dt: float = 1.0,
    ) -> None:
        shape = as_fuzzy("weights", weights).shape or (1, 1)
        if len(shape) != 2 or shape[0] != shape[1] or not shape[0]:
            raise ValueError(f"weights must be a square matrix; got shape {shape}")
        size = shape[0]
        names = state_names(size if states is None else states)
        if len(names) != size:
            raise ValueError(f"states has {len(names)} names, but weights has shape {shape}")
        matrix = as_fuzzy("weights", by_state("weights", weights, names, axes=2))
        vector = as_fuzzy("bias", by_state("bias", bias, names))
        if vector.shape not in ((), (size,)):
            raise ValueError(f"bias must be one number or have shape ({size},); got {vector.shape}")
        groups = {
            "weights": matrix if matrix.ndim else matrix[None, None],
            "bias": vector if vector.ndim else vector[None][[0] * size],
        }
        self._activations = activations_for(activation, names)
        super().__init__(names, order, groups, _graph(self._activations), operator, dt)
        if any("_" in name for name in names):
            self._index_of  # noqa: B018 (refuses names that clash, as a_b + c does with a + b_c)

    @property
    def weights(self) -> Any:
        """W: a read-only array, or a FuzzyNumber if any weight is fuzzy."""
        return self._group("weights")

    @property
    def bias(self) -> Any:
        """p: a read-only array, or a FuzzyNumber if any bias is fuzzy."""
        return self._group("bias")

    @property
    def activation(self) -> Any:
        """q, as the constructor takes it."""
        each = [activation.public for activation in self._activations]
        return each[0] if len(set(each)) == 1 else each

    def _group_names(self, group: str) -> list[str]:
        if group == "bias":
            return [f"bias_{state}" for state in self.states]
        return [f"weights_{row}_{column}" for row in self.states for column in self.states]

    def _settings(self) -> dict[str, Any]:
        names = [activation.name for activation in self._activations]
        return {"activation": names[0] if len(set(names)) == 1 else names, **super()._settings()}


@lru_cache(maxsize=16)
def _graph(activations: tuple[Activation, ...]) -> Graph:
    n = len(activations)

    def rhs(t: Traced, x: Traced) -> Any:
        parameters = Traced(x.graph, ~np.arange(n, n * (n + 2)))
        z = parameters[: n * n].reshape(n, n) @ x + parameters[n * n :]
        for activation in dict.fromkeys(activations):
            own = [i for i in range(n) if activations[i] == activation]
            z[own] = activation(z[own])
        return z

    return trace("activation", rhs, n, n * (n + 2))
