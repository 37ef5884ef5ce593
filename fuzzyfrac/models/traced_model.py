"""A user's functions and numbers, turned into a table of parameters and a graph."""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple, Self

import numpy as np

from ..checks import Floats, brief, instance_of
from ..engine.protocol import Engine
from ..fuzzy.number import FuzzyNumber, as_fuzzy
from ..labels import by_state
from ..layout import Layout
from ..program.forcing import Entry
from ..program.graph import Graph, Node
from ..program.parameters import RATE, Names, OrderRange, Parameter, ParameterTable, algebraic_in
from ..program.signals import OfTime, Signal
from ..program.terms import with_boundary_derivatives
from ..program.traced import Traced
from ..program.tracing import Build, graph_of
from .definition import Definition, require_terms
from .doses import with_doses
from .functions import (
    Params,
    algebraic_states,
    functions_in,
    required_arguments,
    value_of,
    with_function,
    with_history,
)
from .model import NO_ORDERS, Model, redefined, table_of

RESERVED = ("t", "order", "spread")  # The last is what a sweep calls a factor on the spreads.

Function = Callable[..., object]  # Of (t, x, p), which may be numbers or traced arrays.


class Functions(NamedTuple):
    """A user's, of the flat state."""

    rhs: Function
    outputs: Mapping[str, Function] | None
    history: OfTime | None
    # Flat states that equal their entries of rhs, whatever their order.
    fixed: tuple[int, ...] = ()


class TracedModel(Model):
    """A model that a user defines by a function rhs(t, x, p)."""

    def __init__(
        self,
        own: Functions,
        order: object,
        orders: OrderRange,
        layout: Layout,
        engine: Engine,
        params: Mapping[str, object] | None,
        initial_rate: object,
    ) -> None:
        """`order` is `NO_ORDERS` if it is no parameter."""
        check_function("rhs", own.rhs)
        instance_of("params", params, Mapping | None, "a dict of names and values")
        names, dt, groups, functions = layout.states, engine.dt, {}, {}
        for name, value in (params or {}).items():
            instance_of("each name in params", name, str, "a string")
            if not name or name in RESERVED:
                raise ValueError(f"params cannot use the name {name!r}, which has its own meaning")
            label = f"params[{name!r}]"
            if callable(value):
                functions[name] = Signal(label, value, dt)
            else:
                groups[name] = as_fuzzy(label, by_state(label, value, names, axes=2))
        listed = NO_ORDERS if functions_in(order) else order
        if listed is NO_ORDERS:
            algebraic = algebraic_states(order, table_of(names, listed, groups, by_states=False))
        else:
            algebraic = algebraic_in(by_state("order", order, names), len(names))
        if algebraic:
            require_terms(engine, "a state of order None")
        table = table_of(names, listed, groups, False, orders, algebraic)
        _check_names(table.names, functions)

        equation = traced_equation(own, layout, table, functions, dt)
        title = {"rhs": getattr(own.rhs, "__name__", type(own.rhs).__name__)}
        layout = dataclasses.replace(layout, outputs=tuple(map(str, own.outputs or ())))
        kind = type(self).__name__
        changes = {} if initial_rate is None else {RATE: initial_rate}
        if changes and RATE in table.names.shapes:
            raise ValueError(f"params cannot use the name {RATE!r} beside that argument")
        definition = Definition(kind, title, layout, table, equation, engine, functions)
        super().__init__(
            changed(definition, changes | ({"order": order} if listed is not order else {}))
        )

    def _by_state(self, references: list[int]) -> Floats | FuzzyNumber:
        own = self._definition
        return value_of(own, [references[i] for i in own.layout.middles])

    @property
    def order(self) -> Floats | FuzzyNumber:
        """Each state's fractional order: an array, or a FuzzyNumber if any is fuzzy."""
        references = self._definition.equation.computed.get("order")
        return self._by_state(references) if references else super().order

    @property
    def params(self) -> Mapping[str, Parameter | OfTime]:
        """The parameters as the constructor took them, arrays whole. Read-only."""
        table, functions = self._definition.table, self._definition.functions
        numbers = {name: table.group(name) for name in table.names.params}
        return MappingProxyType(numbers | {name: x.given for name, x in functions.items()})

    @property
    def initial_rate(self) -> Floats | FuzzyNumber:
        """Each state's rate of change at t = 0. It acts where the order is above 1."""
        if references := self._definition.equation.computed.get(RATE):
            rates, grid = value_of(self._definition, references), self._definition.layout.grid
            return rates.reshape(-1, *grid)
        table = self._definition.table
        if table.names.has_rates and table.names.algebraic:
            return self._by_state(self._definition.equation.rates(True))
        return table.array(RATE) if table.names.has_rates else np.zeros(len(self.states))

    def replace(self, /, **changes: object) -> Self:
        """A new model with some parameters changed.

        A name is a key of `parameters`, a whole group such as `order` or `initial_rate`, or one
        of `params` that is a function of t. Groups are set first.
        """
        return redefined(self, changed(self._definition, changes))


def traced_equation(
    own: Functions,
    layout: Layout,
    table: ParameterTable,
    signals: Mapping[str, Signal],
    dt: float | None,
    is_checked: bool = True,
) -> Graph:
    builds = {
        label: _on_all_parameters(function, table.names, signals)
        for label, function in _labelled(own.outputs, layout.states).items()
    }
    rhs, points = _on_all_parameters(own.rhs, table.names, signals), layout.points
    graph = graph_of(
        "rhs",
        rhs,
        layout.count,
        table.centers,
        dt or 1.0,
        builds,
        points=points,
        is_checked=is_checked,
    )
    whole = (state * points + i for state in table.names.algebraic for i in range(points))
    graph.algebraic = tuple(sorted({*whole, *own.fixed}))
    with_boundary_derivatives(graph, set(own.fixed))
    if callable(own.history) and len(required_arguments(own.history)) == 2:
        return with_history(graph, table, layout, own.history, dt or 1.0)
    if own.history is not None:
        graph.history = Signal("history", own.history, dt, layout.owners, first=-(dt or 0.0))
    return graph


def changed(model: Definition, changes: dict[str, object]) -> Definition:
    if "doses" in changes and "doses" not in (*model.table.names.params, *model.functions):
        require_terms(model.engine, "doses")
        equation = with_doses(model.equation, model.table, changes.pop("doses"))
        model = dataclasses.replace(model, equation=equation)
    for name in model.functions.keys() & changes.keys():
        model = _swapped(model, name, changes.pop(name))
    names = model.table.names
    for name in (model.inputs.computed - {"order", RATE}) & changes.keys():
        model.inputs.indices(name, "a parameter's name")  # It refuses.
    # The rates are parameters only once they are given, or an order is above 1.
    known = {*names.params, *names.starts.keys() - {RATE}}
    if any(x.startswith(RATE) and x not in known and x not in names.index_of for x in changes):
        _check_takes_rates(model)
        model = _with_setting(model, RATE, changes)
    if "order" in changes:
        model = _with_setting(model, "order", changes)
    if changes:
        model = dataclasses.replace(model, table=model.table.changed(changes))
    needs_rates = model.table.exceeds_1 and model.engine.operator != "riemann-liouville"
    if needs_rates and RATE not in model.equation.computed:
        model = _with_setting(model, RATE, {})
    model.check({})
    return model


def _with_setting(model: Definition, name: str, changes: dict[str, object]) -> Definition:
    """Make room in the table for "order" or "initial_rate", or take its function from `changes`."""
    table, equation = model.table, model.equation
    is_listed = not functions_in(changes.get(name))
    if is_listed != (name in table.names.by_state):
        if name == RATE and RATE in table.names.params:
            raise ValueError(f"params cannot use the name {RATE!r} at orders above 1")
        first = table.names.groups[name].stop if name in table.names.groups else len(table.centers)
        table = table.with_group(name, is_listed)
        equation = equation.widened(len(table.centers) - equation.parameters, first)
        equation.computed.pop(name, None)
        _check_names(table.names, model.functions)
    if not is_listed:
        equation = with_function(equation, table, model.layout, name, changes.pop(name))
    return dataclasses.replace(model, table=table, equation=equation)


def _check_takes_rates(model: Definition) -> None:
    if model.table.names.order_range.highest <= 1:
        raise ValueError(f"initial_rate has no effect under {model.engine.operator}")
    if (operator := model.engine.operator) == "riemann-liouville":
        raise ValueError(
            f'initial_rate needs operator="caputo": under "{operator}" the past is zero'
        )
    if model.has_variable_order:
        raise ValueError("initial_rate has no effect on a VariableOrder, which is at most 1")


def _check_names(names: Names, functions: Iterable[str]) -> None:
    stems = [name.partition("_")[0] for name in (*names.shapes, *functions, "initial")]
    if len(set(stems)) == len(stems):  # Naming every entry of a large array would take seconds.
        return
    for state in names.ordered if names.has_rates else ():
        if (name := f"{RATE}_{state}") in names.starts:
            raise ValueError(
                f"{name!r} would name both the initial rate of {state!r} and the start of "
                f"'rate_{state}'. Rename one of these states."
            )
    arrays = [name for name in names.params if names.shapes[name]]
    scalars = set(names.params) - set(arrays)
    for name in [*arrays, *functions, *names.starts]:
        if name in names.index_of or name in scalars:
            raise ValueError(f"params cannot use the name {name!r}: it means something else too")


def _swapped(model: Definition, name: str, function: object) -> Definition:
    """With another function of t under one of the names in `params`."""
    old = model.functions[name]
    if not callable(function):
        raise TypeError(
            f"{name} must stay a function of t, such as lambda t: 1.0; got {brief(function)}. "
            "To make it a number, build the model again."
        )
    new, equation = Signal(old.label, function, model.engine.dt), model.equation.copy()
    if new.shape != old.shape:
        raise ValueError(f"{name} must give shape {old.shape}; got {new.shape}")
    for number, (kind, operands) in enumerate(equation.nodes):
        if isinstance(kind, Entry) and kind.signal is old:
            equation.nodes[number] = Node(new.entries[kind.index], operands)
    return dataclasses.replace(model, equation=equation, functions={**model.functions, name: new})


def _labelled(outputs: Mapping[str, Function] | None, states: Sequence[str]) -> dict[str, Function]:
    instance_of("outputs", outputs, Mapping | None, "a dict of names and functions (t, x, p)")
    for name, function in (outputs or {}).items():
        instance_of("each name in outputs", name, str, "a string")
        if not name or name in states:
            raise ValueError(
                f"outputs cannot use the name {name!r}: it needs one that no state has"
            )
        check_function(f"outputs[{name!r}]", function)
    return {f"outputs[{name!r}]": function for name, function in (outputs or {}).items()}


def check_function(name: str, function: Function) -> None:
    instance_of(name, function, Callable, f"a function {name}(t, x, p)")
    try:
        signature = inspect.signature(function)
        arguments = list(signature.bind(0, 0, 0).arguments)
    except ValueError:  # It has no signature to look at.
        return
    except TypeError as error:
        raise TypeError(f"{name} must be a function {name}(t, x, p): {error}") from None
    is_time = [argument.lower() in ("t", "time") for argument in arguments[:2]]
    if is_time == [False, True]:
        raise TypeError(
            f"{name}{signature} has the order of SciPy's odeint. Write {name}(t, x, p), with "
            "the time first."
        )


def _on_all_parameters(function: Function, names: Names, inputs: Mapping[str, Signal]) -> Build:
    def build(t: Traced | float, x: Traced | Floats, parameters: Traced | Floats) -> object:
        p = Params(names, parameters)
        for name, signal in inputs.items():
            p[name] = signal.traced(t) if isinstance(t, Traced) else signal.at(t)
        return function(t, x, p)

    return build
