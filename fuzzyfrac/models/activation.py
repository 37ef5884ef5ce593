"""A network's activation q, by name or as a traced NumPy expression."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..checks import brief, one_of
from ..labels import by_state
from ..operations import OPERATIONS
from .traced import Traced
from .tracing import trace_twice

Step = tuple[Any, ...]


@dataclass(frozen=True)
class Activation:
    """Steps (operation, *operands). An integer operand is an earlier result, with 0 for z.

    A float is a constant. Being plain data, an activation pickles and saves even from a lambda.
    """

    name: str
    steps: tuple[Step, ...] = field(compare=False)
    # Compared as text, since in a tuple the result 1 would equal the constant 1.0.
    spelling: str = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "spelling", repr(self.steps))

    def __call__(self, z: Any) -> Any:
        results = [z]
        for name, *references in self.steps:
            operands = [results[x] if isinstance(x, int) else x for x in references]
            is_traced = isinstance(z, Traced)
            results.append(
                z.apply(name, *operands) if is_traced else OPERATIONS[name].value(*operands)
            )
        return results[-1]

    def slope(self, z: Any) -> Any:
        """q′(z), for an array z."""
        results, slopes = [z], [np.ones_like(z)]
        for name, *references in self.steps:
            operands = [results[x] if isinstance(x, int) else x for x in references]
            results.append(OPERATIONS[name].value(*operands))
            partials = zip(OPERATIONS[name].slopes(results[-1], *operands), references, strict=True)
            slopes.append(sum(partial * slopes[x] for partial, x in partials if isinstance(x, int)))
        return slopes[-1]

    def __repr__(self) -> str:
        return f"<activation: {', '.join(step[0] for step in self.steps)}>"

    @property
    def public(self) -> str | Activation:
        return self.name if self.name in NAMED else self


NAMED = {
    name: Activation(name, steps)
    for name, steps in {
        "tanh": (("tanh", 0),),
        "sigmoid": (("sigmoid", 0),),
        "relu": (("maximum", 0, 0.0),),
        "softplus": (("softplus", 0),),
        "arctan": (("arctan", 0),),
        "identity": (),
    }.items()
}
CUSTOM = "custom"


def activations_for(activation: Any, states: tuple[str, ...]) -> tuple[Activation, ...]:
    activation = by_state("activation", activation, states)
    if isinstance(activation, str) or not np.iterable(activation):
        return (as_activation(activation),) * len(states)
    activations = tuple(map(as_activation, activation))
    if len(activations) != len(states):
        raise ValueError(
            f"activation must be one for all states or a list of {len(states)}; got "
            f"{brief(activation)}"
        )
    return activations


def as_activation(activation: Any) -> Activation:
    if isinstance(activation, Activation):
        return activation
    if not callable(activation):
        return NAMED[one_of("activation", activation, NAMED)]
    graph = trace_twice("activation", lambda t, z: activation(z), states=1, parameters=0)
    nodes = [node for node in graph.reachable(graph.results) if node > 0]
    if graph.results[0] < 0 or not all(graph.nodes[node][0] in OPERATIONS for node in nodes):
        raise ValueError("activation must be an elementwise function of its argument")
    position = {node: i for i, node in enumerate([0, *nodes])}
    steps = tuple(
        (name, *(position[x] if x >= 0 else float(graph.constants[~x]) for x in references))
        for name, *references in (graph.nodes[node] for node in nodes)
    )
    custom = Activation(CUSTOM, steps)
    return next((known for known in NAMED.values() if known.spelling == custom.spelling), custom)
