"""Amounts that are added to a state at given times."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from ..checks import Floats, as_written, brief, instance_of, one_of, real_array
from ..fuzzy.number import holds_fuzzy
from ..program.graph import DOSES, Graph
from ..program.parameters import ParameterTable
from ..program.traced import Traced
from ..program.tracing import graph_of, trace
from .functions import Numbers, Params, called, functions_in, refuse_terms, required_arguments

MAX_DOSES = 100_000
Entry = TypeVar("Entry", np.float64, np.int64)  # A number, or a reference to one.
_NUMBERS = ("amount", "at", "duration")


@dataclass(frozen=True, eq=False)
class Dose:
    """Adds exactly `amount` to a state of a `DifferentialSystem`, whatever its order.

    Each of the numbers may be an array, for many doses, or a function of `params`.

    Args:
        state: The state's name.
        amount: How much is added.
        at: When. The result at that time includes it.
        duration: 0 to add it at once, or the time over which it is spread evenly.

    >>> doses = [ff.Dose("blood", 25, at=[0, 8, 16])]
    >>> model = ff.DifferentialSystem(lambda t, x, p: 0 * x, 0.5, states=["blood"], doses=doses)
    >>> ff.simulate(model, 0, times=[0, 7, 8, 24]).center.values.ravel().round(9).tolist()
    [25.0, 25.0, 50.0, 75.0]
    """

    state: str
    amount: object
    at: object = 0.0
    duration: object = 0.0

    def __post_init__(self) -> None:
        instance_of("a Dose's state", self.state, str, "the name of a state")
        for name in _NUMBERS:
            if functions := functions_in(value := getattr(self, name)):
                if any(len(required_arguments(x)) > 1 for x in functions):
                    raise TypeError(
                        f"a Dose's {name} may be a function of params alone, as in "
                        f"lambda p: p['{name}']"
                    )
                continue
            if holds_fuzzy(value):
                raise TypeError(
                    f"a Dose's {name} cannot be a fuzzy number. Put that in params, and pass a "
                    f"function such as lambda p: p['{name}']."
                )
            value = value if name == "amount" else as_written(value)
            vars(self)[name] = real_array(f"a Dose's {name}", value).tolist()


def with_doses(equation: Graph, table: ParameterTable, given: object) -> Graph:
    """A copy that has these doses in place of any others."""
    listed = given if isinstance(given, Sequence) else [] if given is None else [given]
    if len(doses := [x for x in listed if isinstance(x, Dose)]) < len(listed):
        raise TypeError(
            f"doses must be a list such as [ff.Dose('x', 25, at=[0, 8])]; got {brief(given)}"
        )
    states = {name: number for number, name in enumerate(table.names.states)}
    for dose in doses:
        if states[one_of("a Dose's state", dose.state, states)] in equation.algebraic:
            raise ValueError(
                f"a Dose cannot go to {dose.state!r}, whose order is None: it always equals its rhs"
            )

    def numbers(parameters: Numbers, read: Callable[[object], NDArray[Entry]]) -> NDArray[Entry]:
        """Shaped (4, dose): the state's number, the amount, the time and the duration."""
        p, parts = Params(table.names, parameters), [read(np.empty((len(DOSES), 0)))]
        for dose in doses:
            own = [read(called(getattr(dose, name), p)) for name in _NUMBERS]
            try:
                rows = np.broadcast_arrays(read(states[dose.state]), *own)
            except ValueError:
                raise ValueError(
                    f"the amount, at and duration of a Dose for {dose.state!r} must have one "
                    f"length; got the shapes {', '.join(str(x.shape) for x in own)}"
                ) from None
            parts.append(np.reshape(rows, (len(DOSES), -1)))
        return np.concatenate(parts, axis=1)

    def plain(parameters: Numbers) -> Floats:
        return numbers(parameters, lambda x: real_array("a Dose's numbers", x))

    def build(t: Traced | float, x: Numbers, parameters: Numbers) -> object:
        if not isinstance(x, Traced):
            return plain(parameters).ravel()
        return refuse_terms(x.like(numbers(parameters, x.lift).ravel()))

    graph, size = equation.copy(), plain(table.centers.copy()).size
    graph.computed = {role: x for role, x in graph.computed.items() if role not in DOSES}
    if size > len(DOSES) * MAX_DOSES:
        raise ValueError(f"a model takes up to {MAX_DOSES:,} doses; got {size // len(DOSES):,}")
    if any(functions_in(getattr(dose, name)) for dose in doses for name in _NUMBERS):
        graph_of("doses", build, size, table.centers)  # That checks it.
    if size:
        rows = np.reshape(trace("doses", build, graph, size), (len(DOSES), -1))
        graph.computed |= zip(DOSES, rows.tolist(), strict=True)
    return graph
