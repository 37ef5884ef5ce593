"""A user's functions and numbers, turned into a table of parameters and a graph."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import Self

import numpy as np

from ..checks import OPERATORS, Floats, brief, instance_of, one_of
from ..fuzzy.number import FuzzyNumber, as_fuzzy
from ..labels import by_state
from ..program.delays import lags_of
from ..program.forcing import Entry
from ..program.graph import Node
from ..program.parameters import RATE, Names, OrderRange, Parameter, ParameterTable
from ..program.signals import OfTime, Signal
from ..program.traced import Traced
from ..program.tracing import Build, graph_of
from .model import Model, state_names, table_of

# The names in results and sweeps.
RESERVED = {
    *("t", "r", "state", "sample", "parameter", "lower", "upper", "center", "diverged_at"),
    *("attained_lower", "attained_upper", "order", "spread", "value"),
}

Function = Callable[..., object]  # Of (t, x, p), which may be numbers or traced arrays.


class TracedModel(Model):
    """A model that a user defines by a function rhs(t, x, p)."""

    def __init__(
        self,
        rhs: Function,
        order: object,
        orders: OrderRange,
        *,
        states: Sequence[str],
        operator: str,
        params: Mapping[str, object] | None,
        dt: float | None,
        outputs: Mapping[str, Function] | None,
        history: OfTime | None,
        initial_rate: object,
    ) -> None:
        """`dt` is None if time is continuous, and `order` is `NO_ORDERS` if it is no parameter."""
        check_function("rhs", rhs)
        one_of("operator", operator, OPERATORS)
        instance_of("params", params, Mapping | None, "a dict of names and values")
        names, groups, self._grid = state_names(states), {}, dt
        self._inputs: dict[str, Signal] = {}  # The params that are functions of t.
        for name, value in (params or {}).items():
            instance_of("each name in params", name, str, "a string")
            if not name or name in RESERVED:
                raise ValueError(
                    f"params cannot use the name {name!r}, which results and sweeps need"
                )
            label = f"params[{name!r}]"
            if callable(value):
                self._inputs[name] = Signal(label, value, dt)
            else:
                groups[name] = as_fuzzy(label, by_state(label, value, names, axes=2))
        table = table_of(names, order, groups, by_states=False, orders=orders)
        table = self._with_rates(table, initial_rate, operator)
        self._check_names(table.names)

        builds = {
            label: _on_all_parameters(function, table.names, self._inputs)
            for label, function in _labelled(outputs, names).items()
        }
        own = _on_all_parameters(rhs, table.names, self._inputs)
        equation = graph_of("rhs", own, len(names), table.centers, dt or 1.0, builds)
        if history is not None:
            equation.history = Signal("history", history, dt, names, first=-(dt or 0.0))
        self._name = getattr(rhs, "__name__", type(rhs).__name__)
        super().__init__(table, equation, operator, dt or 1.0, tuple(map(str, outputs or ())))
        self.check({})

    def _with_rates(self, table: ParameterTable, rate: object, operator: str) -> ParameterTable:
        """The rates are parameters only once they are given, or an order is above 1."""
        if rate is not None and operator != "caputo":
            raise ValueError(
                f'initial_rate needs operator="caputo": under "{operator}" the past is zero'
            )
        if rate is not None and not table.names.orders:
            raise ValueError("initial_rate has no effect on a VariableOrder, which is at most 1")
        if table.names.has_rates or operator != "caputo" or (rate is None and not table.exceeds_1):
            return table
        if RATE in table.names.shapes:
            raise ValueError(f"params cannot use the name {RATE!r} at orders above 1")
        return table.with_rates(0.0 if rate is None else rate)

    def _check_names(self, names: Names) -> None:
        arrays = [name for name in names.params if names.shapes[name]]
        scalars = set(names.params) - set(arrays)
        for name in [*arrays, *self._inputs, *(f"initial_{state}" for state in names.states)]:
            if name in names.index_of or name in scalars:
                raise ValueError(
                    f"params cannot use the name {name!r}: it means something else too"
                )

    @property
    def params(self) -> Mapping[str, Parameter | OfTime]:
        """The parameters as the constructor took them, arrays whole. Read-only."""
        numbers = {name: self.table.group(name) for name in self.table.names.params}
        return MappingProxyType(numbers | {name: x.given for name, x in self._inputs.items()})

    @property
    def initial_rate(self) -> Floats | FuzzyNumber:
        """Each state's rate of change at t = 0. It acts where the order is above 1."""
        return self.table.array(RATE) if self.table.names.has_rates else np.zeros(len(self.states))

    @property
    def signals(self) -> list[Signal]:
        return [*self._inputs.values(), *filter(None, [self.equation.history])]

    def lags(self, changes: Mapping[int, Floats]) -> Floats:
        """The lags of `equation.delays`, shaped (point, delay), where some parameters differ."""
        return lags_of(self.equation, self.table.centers, changes)

    def check(self, changes: Mapping[int, Floats]) -> None:
        table = self.table
        if self.equation.delays and not ((lags := self.lags(changes)) >= 0).all():
            raise ValueError(f"a lag must be 0 or more; got {lags[~(lags >= 0)][0]:g}")
        if table.names.has_rates and (fuzzy := set(table.fuzzy_orders) - set(changes)):
            rates = table.names.groups[RATE]
            for i, low, high in zip(table.fuzzy_orders, *table.cuts(0.0), strict=False):
                rate = changes.get(rates[i], table.entry(rates[i]))
                is_moving = isinstance(rate, FuzzyNumber) or np.any(rate)
                if i in fuzzy and low <= 1 < high and is_moving:
                    raise ValueError(
                        f"the fuzzy order of {self.states[i]!r} crosses 1, where its initial_rate "
                        "would begin to act with a jump. Make that rate 0, or keep to one side."
                    )

    def replace(self, /, **changes: object) -> Self:
        """A new model with some parameters changed.

        A name is a key of `parameters`, a whole group such as `order` or `initial_rate`, or one
        of `params` that is a function of t. Groups are set first.
        """
        table, swaps = self.table, {x: changes.pop(x) for x in self._inputs if x in changes}
        for name in changes:
            if name.startswith(RATE) and name not in {*table.names.shapes, *table.names.index_of}:
                table = self._with_rates(table, 0.0, self.operator)
        model = self.with_table(self._with_rates(table.changed(changes), None, self.operator))
        if model.table.names is not self.table.names:
            self._check_names(model.table.names)
            model._equation = self.equation.widened(len(self.states))
        for name, function in swaps.items():
            model._swap(name, function)
        model.check({})
        return model

    def _swap(self, name: str, function: object) -> None:
        old = self._inputs[name]
        if not callable(function):
            raise TypeError(
                f"{name} must stay a function of t, such as lambda t: 1.0; got {brief(function)}. "
                "To make it a number, build the model again."
            )
        new = Signal(old.label, function, self._grid)
        if new.shape != old.shape:
            raise ValueError(f"{name} must give shape {old.shape}; got {new.shape}")
        self._inputs, self._equation = self._inputs | {name: new}, self._equation.copy()
        for number, (kind, operands) in enumerate(self._equation.nodes):
            if isinstance(kind, Entry) and kind.signal is old:
                self._equation.nodes[number] = Node(new.entries[kind.index], operands)

    def _settings(self) -> dict[str, object]:
        functions = {"functions": [x.label for x in self.signals]} if self.signals else {}
        return {"rhs": self._name, **super()._settings(), **functions}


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
        p = _Params()
        for name in names.params:
            span, shape = names.groups[name], names.shapes[name]
            own = parameters[span.start : span.stop]
            p[name] = own.reshape(*shape) if shape else own[0]
        for name, signal in inputs.items():
            p[name] = signal.traced(t) if isinstance(t, Traced) else signal.at(t)
        return function(t, x, p)

    return build


class _Params(dict[str, object]):
    """The `p` of rhs(t, x, p)."""

    def __missing__(self, name: str) -> None:
        if not self:
            raise ValueError(f"it reads p[{name!r}], but params is empty")
        one_of("the name in p[…]", name, self)
