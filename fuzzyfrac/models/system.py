"""A user's own equations."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType

from ..checks import Floats, instance_of, one_of, positive_number
from ..fuzzy.number import as_fuzzy
from ..labels import by_state
from ..program.graph import Graph
from ..program.parameters import Names, Parameter, ParameterTable
from ..program.traced import Traced
from ..program.tracing import Build, graph_of
from .model import Model, state_names, table_of

# The names in results and sweeps.
RESERVED = {
    "t",
    "r",
    "state",
    "sample",
    "parameter",
    "lower",
    "upper",
    "center",
    "diverged_at",
    "attained_lower",
    "attained_upper",
    "order",
    "spread",
    "value",
}


Function = Callable[..., object]  # Of (t, x, p), which may be numbers or traced arrays.


class System(Model):
    """The fractional system ∇^α x(t) = rhs(t - dt, x(t - dt), p).

    Args:
        rhs: `rhs(t, x, p)`, in ordinary NumPy, gives one value per state. `x` is the previous
            state, `t` is its time, and `p` maps names to `params`. It is traced and checked when
            the System is built, so values that it reads from outside are captured then.
        order: α in [0, 1]: one for each state, or one number, which `train` keeps as one.
            Under "search" it may be fuzzy.
        states: The states' names.
        operator: "caputo" or "riemann-liouville".
        params: Numbers, arrays or fuzzy numbers by name. An array's entries are named A_0_1, ….
        dt: The time step. The right-hand side is multiplied by dt^α.
        outputs: Functions `(t, x, p)` by name, each giving one number from the state at time t.
            Results list them after the states.

    >>> logistic = ff.System(
    ...     lambda t, x, p: p["mu"] * x * (1 - x),
    ...     0.8, states=["x"], operator="caputo", params={"mu": 2.5},
    ... )
    >>> ff.simulate(logistic, 0.3, 2).center.values.ravel().round(7).tolist()
    [0.3, 0.825, 1.0809375]
    """

    def __init__(
        self,
        rhs: Function,
        order: object,
        *,
        states: Sequence[str],
        operator: str,
        params: Mapping[str, object] | None = None,
        dt: float = 1.0,
        outputs: Mapping[str, Function] | None = None,
    ) -> None:
        check_function("rhs", rhs)
        instance_of("params", params, Mapping | None, "a dict of names and values")
        names, groups = state_names(states), {}
        for name, value in (params or {}).items():
            instance_of("each name in params", name, str, "a string")
            if not name or name in RESERVED:
                raise ValueError(
                    f"params cannot use the name {name!r}, which results and sweeps need"
                )
            label = f"params[{name!r}]"
            groups[name] = as_fuzzy(label, by_state(label, value, names, axes=2))
        table = table_of(names, order, groups, by_states=False)
        arrays = [name for name, group in groups.items() if group.ndim]
        for name in [*arrays, *(f"initial_{state}" for state in names)]:
            if name in table.names.index_of or (name in groups and name not in arrays):
                raise ValueError(
                    f"params cannot use the name {name!r}: it means something else too"
                )

        self._name = getattr(rhs, "__name__", type(rhs).__name__)
        equation = equation_of(rhs, outputs, table, positive_number("dt", dt))
        super().__init__(table, equation, operator, dt, tuple(map(str, outputs or ())))

    @property
    def params(self) -> Mapping[str, Parameter]:
        """The parameters as the constructor took them, arrays whole. Read-only."""
        names = list(self.table.names.shapes)[1:]
        return MappingProxyType({name: self.table.group(name) for name in names})

    def _settings(self) -> dict[str, object]:
        return {"rhs": self._name, **super()._settings()}


def equation_of(
    rhs: Function, outputs: Mapping[str, Function] | None, table: ParameterTable, dt: float
) -> Graph:
    def on_all_parameters(function: Function) -> Build:
        return lambda t, x, parameters: function(t, x, _Params(table.names, parameters))

    instance_of("outputs", outputs, Mapping | None, "a dict of names and functions (t, x, p)")
    states, builds = table.names.states, {}
    for name, function in (outputs or {}).items():
        instance_of("each name in outputs", name, str, "a string")
        if not name or name in states:
            raise ValueError(
                f"outputs cannot use the name {name!r}: it needs one that no state has"
            )
        check_function(label := f"outputs[{name!r}]", function)
        builds[label] = on_all_parameters(function)
    return graph_of("rhs", on_all_parameters(rhs), len(states), table.centers, dt, builds)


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


class _Params(dict[str, object]):
    """The `p` of rhs(t, x, p), from all the parameters in a row."""

    def __init__(self, names: Names, parameters: Traced | Floats) -> None:
        for name, span in list(names.groups.items())[1:]:
            own, shape = parameters[span.start : span.stop], names.shapes[name]
            self[name] = own.reshape(*shape) if shape else own[0]

    def __missing__(self, name: str) -> None:
        if not self:
            raise ValueError(f"it reads p[{name!r}], but params is empty")
        one_of("the name in p[…]", name, self)
