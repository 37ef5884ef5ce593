"""Every read of a model's private attributes that sweeps make."""

from collections.abc import Callable

import numpy as np

from ..checks import Floats
from ..engine.program import Problem
from ..models.model import Model

Forcing = tuple[object, Callable[[Floats], Floats]]


def indices_of(model: Model, name: str, argument: str) -> list[int]:
    """Where one parameter, or a whole group, stands in `model.parameters`."""
    return [int(index) for index in model._indices(name, argument).flat]


def centers(model: Model) -> Floats:
    """The centres of `model.parameters`."""
    return model._values[: len(model.parameters)]


def fuzzy_indices(model: Model) -> tuple[int, ...]:
    return model._fuzzy_indices


def fuzzy_cuts(model: Model, levels: Floats) -> tuple[Floats, ...]:
    """The fuzzy parameters' lower and upper ends, shaped (parameter, level). Empty if crisp."""
    return () if model._fuzzy is None else model._fuzzy.cut(levels)


def problem_of(model: Model) -> Problem:
    return model._problem(model._fuzzy_indices, model._fuzzy_indices)


def equation_digest(model: Model) -> str:
    """It covers the equation's constants and tables, and a forcing ufunc's name."""
    return model._graph.digest


def forcings(model: Model) -> list[Forcing]:
    """Each function of time that NumPy evaluates, and how to get its output at given times."""
    graph = model._graph

    def output(number: int) -> Callable[[Floats], Floats]:
        return lambda times: np.ravel(graph.tabulate([number], times))

    return [(node[0], output(i)) for i, node in enumerate(graph.nodes) if callable(node[0])]
