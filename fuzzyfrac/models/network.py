"""The paper's recurrent network."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from ..checks import OPERATORS, Floats, one_of, positive_number
from ..engine.stepping.engine import Stepping
from ..fuzzy.number import FuzzyNumber, as_fuzzy
from ..labels import by_state
from ..layout import Layout
from ..program.graph import Graph
from ..program.traced import Traced
from .activation import Activation, activations_for
from .definition import Definition
from .model import Model, state_names, table_of


class Network(Model):
    """The fractional network ∇^α x(t) = q(W x(t-1) + p) of Shiri et al. (2025), equation (2).

    Args:
        weights: W, shaped (state, state). Row i feeds state i. It may be fuzzy.
        bias: p, one number or one per state. It may be fuzzy.
        order: α, one number or one per state, in [0, 1]. Under "search" it may be fuzzy.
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
        weights: object,
        bias: object,
        order: object,
        activation: object = "tanh",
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
        table = table_of(names, order, groups, by_states=True)
        self._dt = positive_number("dt", dt)
        engine = Stepping(one_of("operator", operator, OPERATORS), self._dt)
        each = [activation.name for activation in self._activations]
        title = {"activation": each[0] if len(set(each)) == 1 else each}
        kind, graph = type(self).__name__, _graph(self._activations)
        super().__init__(
            Definition(
                kind, title, Layout(names), table, graph, engine, {}, "hukuhara", has_params=False
            )
        )
        if any("_" in name for name in names):
            table.names.index_of  # noqa: B018 (refuses names that clash, as a_b + c does with a + b_c)

    @property
    def dt(self) -> float:
        return self._dt

    @property
    def weights(self) -> Floats | FuzzyNumber:
        """W: a read-only array, or a FuzzyNumber if any weight is fuzzy."""
        return self._definition.table.array("weights")

    @property
    def bias(self) -> Floats | FuzzyNumber:
        """p: a read-only array, or a FuzzyNumber if any bias is fuzzy."""
        return self._definition.table.array("bias")

    @property
    def activation(self) -> str | Activation | list[str | Activation]:
        """q, as the constructor takes it."""
        each = [activation.public for activation in self._activations]
        return each[0] if len(set(each)) == 1 else each


def activations_of(network: Network) -> tuple[Activation, ...]:
    """q for each state, as a function of arrays."""
    return network._activations


@lru_cache(maxsize=4)
def _graph(activations: tuple[Activation, ...]) -> Graph:
    n = len(activations)
    graph = Graph(n, n * (n + 2))
    x, parameters = Traced(graph, np.arange(n)), Traced(graph, ~np.arange(n, n * (n + 2)))
    z = parameters[: n * n].reshape(n, n) @ x + parameters[n * n :]
    for activation in dict.fromkeys(activations):
        own = [i for i in range(n) if activations[i] == activation]
        z[own] = activation.traced(z[own])
    graph.results = z.references.tolist()
    return graph
