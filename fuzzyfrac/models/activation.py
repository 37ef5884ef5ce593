"""A network's activation q, by name or as a traced NumPy expression."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from ..checks import Floats, brief, one_of
from ..labels import by_state
from ..operations import OPERATIONS
from ..program.traced import Traced
from ..program.tracing import graph_of

Step = tuple[str | int | float, ...]
Dual = tuple[Floats, Floats]  # Values, and their derivatives.
T = TypeVar("T")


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

    def _replay(self, z: T, apply: Callable[[str, list[T | float]], T]) -> T:
        results = [z]
        for name, *operands in self.steps:
            results.append(
                apply(str(name), [results[x] if isinstance(x, int) else float(x) for x in operands])
            )
        return results[-1]

    def __call__(self, z: Floats) -> Floats:
        return self._replay(z, lambda name, x: OPERATIONS[name].array_value(x))

    def traced(self, z: Traced) -> Traced:
        return self._replay(z, lambda name, x: z.apply(name, *x))

    def slope(self, z: Floats) -> Floats:
        """q′(z)."""

        def apply(name: str, operands: list[Dual | float]) -> Dual:
            x = [x[0] if isinstance(x, tuple) else x for x in operands]
            y = OPERATIONS[name].array_value(x)
            partials = zip(OPERATIONS[name].array_slopes(y, x), operands, strict=True)
            return y, np.sum([k * x[1] for k, x in partials if isinstance(x, tuple)], axis=0)

        return self._replay((z, np.ones_like(z)), apply)[1]

    def __repr__(self) -> str:
        return f"<activation: {', '.join(str(step[0]) for step in self.steps)}>"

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


def activations_for(activation: object, states: tuple[str, ...]) -> tuple[Activation, ...]:
    activation = by_state("activation", activation, states)
    if isinstance(activation, str) or not isinstance(activation, Iterable):
        return (as_activation(activation),) * len(states)
    activations = tuple(map(as_activation, activation))
    if len(activations) != len(states):
        raise ValueError(
            f"activation must be one for all states or a list of {len(states)}; got "
            f"{brief(activation)}"
        )
    return activations


def as_activation(activation: object) -> Activation:
    if isinstance(activation, Activation):
        return activation
    if not callable(activation):
        return NAMED[one_of("activation", activation, NAMED)]
    graph = graph_of("activation", lambda t, z, _: activation(z), 1, np.empty(0))
    nodes = [node for node in graph.reachable(graph.results) if node > 0]
    if graph.results[0] < 0 or not all(graph.nodes[node][0] in OPERATIONS for node in nodes):
        raise ValueError("activation must be an elementwise function of its argument")
    position = {node: i for i, node in enumerate([0, *nodes])}
    steps = tuple(
        (str(name), *(position[x] if x >= 0 else float(graph.numbers(x)) for x in references))
        for name, references in (graph.nodes[node] for node in nodes)
    )
    custom = Activation(CUSTOM, steps)
    return next((known for known in NAMED.values() if known.spelling == custom.spelling), custom)
