"""Starts, orders, initial rates and histories that are functions of `params`.

Each is traced into the model's own graph. So a parameter is one input wherever it is used, and
every evaluator follows it there.
"""

import dataclasses
import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import TypeAlias
from weakref import WeakKeyDictionary

import numpy as np

from ..checks import Floats, one_of
from ..engine.problem import recent
from ..fuzzy.number import FuzzyNumber, applied, as_fuzzy
from ..layout import Layout
from ..program.digest import digest
from ..program.evaluation import evaluate
from ..program.graph import STATE, Graph
from ..program.parameters import RATE, Names, ParameterTable, algebraic_in, entries_of
from ..program.traced import Traced, TraceError
from ..program.tracing import Build, graph_of, trace
from .definition import Definition

Numbers: TypeAlias = Traced | Floats
_STARTED: WeakKeyDictionary[Graph, dict[str, Graph]] = WeakKeyDictionary()


class Params(dict[str, object]):
    """The `p` that a user's functions get."""

    def __init__(self, names: Names, parameters: Numbers) -> None:
        for name in names.params:
            span, shape = names.groups[name], names.shapes[name]
            own = parameters[span.start : span.stop]
            self[name] = own.reshape(*shape) if shape else own[0]

    def __missing__(self, name: str) -> None:
        if not self:
            raise ValueError(f"it reads p[{name!r}], but params holds no numbers")
        one_of("the name in p[…]", name, self)


def functions_in(value: object) -> list[Callable[..., object]]:
    """The value itself if it is a function, or any among its entries."""
    entries = list(value.values()) if isinstance(value, Mapping) else value
    return [x for x in (entries if isinstance(entries, list | tuple) else [value]) if callable(x)]


def required_arguments(function: Callable[..., object]) -> list[str]:
    try:
        arguments = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):  # It has no signature to look at.
        return []
    return [x.name for x in arguments if x.default is x.empty and x.kind < x.VAR_POSITIONAL]


def called(value: object, *arguments: object) -> object:
    if callable(value):
        return value(*arguments)
    if isinstance(value, Mapping):
        return {name: called(x, *arguments) for name, x in value.items()}
    return [called(x, *arguments) for x in value] if isinstance(value, list | tuple) else value


def _build(
    role: str, function: object, names: Names, layout: Layout, may_be_one: bool = True
) -> Build:
    """It gives one value for each state."""
    if role not in ("order", "history"):
        function = layout.placed(role, function)

    def build(t: Traced | float, x: Numbers, parameters: Numbers) -> object:
        p = Params(names, parameters)
        value = called(function, *((t, p) if role == "history" else (p,)))
        if value is None:
            return None
        if role in ("order", RATE) and names.algebraic:
            value = _with_zeros(names, role, Layout(names.states).by_state(role, value))
        value = layout.by_state(role, value)
        own = refuse_terms(x.traced(value)) if isinstance(x, Traced) else np.asarray(value, float)
        return own[None][[0] * layout.count] if may_be_one and not own.ndim else own

    return build


def _with_zeros(names: Names, role: str, value: object) -> list[object]:
    """One entry for each state, which is 0 for an algebraic one."""
    own, count = names.for_ordered(role, value), len(names.ordered)
    by_name = dict(zip(names.ordered, entries_of(own, count) or [own] * count, strict=True))
    return [by_name.get(state, 0.0) for state in names.states]


def refuse_terms(values: Traced) -> Traced:
    if values.depends(values) & STATE:
        raise TraceError("ff.integral belongs in rhs or in an output.")
    return values


def algebraic_states(order: object, table: ParameterTable) -> tuple[int, ...]:
    """Those for which this function of `params` gives None. Tracing reports any fault of it."""
    with suppress(Exception), np.errstate(all="ignore"):
        value = called(order, Params(table.names, table.centers.copy()))
        listed = Layout(table.names.states).by_state("order", value)
        return () if listed is None else algebraic_in(listed, len(table.names.states))
    return ()


def with_function(
    equation: Graph, table: ParameterTable, layout: Layout, role: str, function: object
) -> Graph:
    """A copy whose "order" or "initial_rate" is this function of `params`."""
    build, graph = _build(role, function, table.names, layout), equation.copy()
    if role == "order" and any(
        required_arguments(x)[:1] in (["t"], ["time"]) for x in functions_in(function)
    ):
        raise TypeError(
            'an order that is a function of t needs a kind: ff.VariableOrder(function, "current"), '
            'or "sampled", in a System. A function of params takes p.'
        )
    graph_of(role, build, graph.states, table.centers)  # That checks it.
    graph.computed[role] = references = trace(role, build, graph)
    for state in graph.algebraic:
        references[state] = graph.zero
    return graph


def with_history(
    equation: Graph, table: ParameterTable, layout: Layout, function: object, dt: float
) -> Graph:
    """A copy in which each delay knows what it reads before t = 0."""
    build, graph = _build("history", function, table.names, layout), equation.copy()
    graph_of("history", build, graph.states, table.centers, -dt)  # That checks it.

    def behind(lag: int) -> list[int]:
        def earlier(t: Traced | float, x: Numbers, parameters: Numbers) -> object:
            assert isinstance(t, Traced)
            return build(t.apply("minimum", t - t.like(lag), 0.0), x, parameters)

        return trace("history", earlier, graph)

    delays = [graph.nodes[node].operands for node in graph.delays]
    by_lag = {lag: behind(lag) for lag in dict.fromkeys(lag for _, lag in delays)}
    graph.computed["history"] = [by_lag[lag][state] for state, lag in delays]
    return graph


def with_start(model: Definition, name: str, function: object) -> tuple[Definition, Floats]:
    """The model that computes its own start, and that start at the parameters' centres.

    An entry that reads no parameter stays an ordinary start, which may be swept or fitted.
    """
    table, states = model.table, model.layout.count
    if not (model.has_params and (table.names.params or model.layout.grid)):
        raise TypeError(f"{name} cannot be a function of params, since this {model.kind} has none")
    build = _build(name, function, table.names, model.layout, may_be_one=False)

    def traced() -> Graph:
        graph_of(name, build, states, table.centers)  # That checks it.
        graph = model.equation.copy()
        pairs = zip(trace(name, build, graph), graph.starts, strict=True)
        graph.computed["initial"] = [x if graph.depends_on([x]) else given for x, given in pairs]
        return graph

    # An equal function gets the same graph again, and with it all that was prepared for that.
    own = graph_of(name, build, states, table.centers, is_checked=False)
    start = plain_start(model, name, function)
    if not own.depends_on(own.results):
        return model, start
    equation = recent(_STARTED.setdefault(model.equation, {}), digest(own), traced)
    return dataclasses.replace(model, equation=equation), start


def plain_start(model: Definition, name: str, function: object) -> Floats:
    """At the parameters' centres, shaped as a user would give it."""
    layout, table = model.layout, model.table
    build = _build(name, function, table.names, layout, may_be_one=False)
    with np.errstate(all="ignore"):
        start = np.asarray(build(0.0, np.zeros(layout.count), table.centers.copy()))
    return layout.unflattened(start.reshape(layout.count), 0)


def value_of(model: Definition, references: list[int]) -> Floats | FuzzyNumber:
    """As a user gets by calling the function on `params`: a fuzzy number if it reads any."""
    entries = evaluate(model.equation, references, model.table.entry, lambda x, y: applied(x, *y))
    number = as_fuzzy("params", entries)
    if np.any(number.left_spread(0) + number.right_spread(0)):
        return number
    return np.asarray(number.center)
