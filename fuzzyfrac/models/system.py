"""A user's own equations."""

from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..checks import instance_of, one_of
from ..fuzzy.number import as_fuzzy
from ..labels import by_state
from .model import Model, state_names
from .traced import Traced
from .tracing import trace_twice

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


class System(Model):
    """The fractional system ∇^α x(t) = rhs(t - dt, x(t - dt), p).

    Args:
        rhs: `rhs(t, x, p)`, in ordinary NumPy, gives one value per state. `x` is the previous
            state, `t` is its time, and `p` maps names to `params`. It is traced when the System is
            built, so values that it reads from outside are captured then.
        order: α, one number or one per state, in [0, 1].
        states: The states' names.
        operator: "caputo" or "riemann-liouville".
        params: Numbers, arrays or fuzzy numbers by name. An array's entries are named A_0_1, ….
        dt: The time step. The right-hand side is multiplied by dt^α.

    >>> logistic = ff.System(
    ...     lambda t, x, p: p["mu"] * x * (1 - x),
    ...     0.8, states=["x"], operator="caputo", params={"mu": 2.5},
    ... )
    >>> ff.simulate(logistic, 0.3, 2).center.values.ravel().round(7).tolist()
    [0.3, 0.825, 1.0809375]
    """

    def __init__(
        self,
        rhs: Callable[[Any, Any, Any], Any],
        order: ArrayLike,
        *,
        states: Sequence[str],
        operator: str,
        params: Mapping[str, Any] | None = None,
        dt: float = 1.0,
    ) -> None:
        instance_of("rhs", rhs, Callable, "a function rhs(t, x, p)")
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
        sizes = [np.size(group.center) for group in groups.values()]
        firsts = np.cumsum([len(names), *sizes]).tolist()

        def build(t: Traced, x: Traced) -> Any:
            p = {
                name: Traced(x.graph, ~(first + group._positions()))
                for first, (name, group) in zip(firsts, groups.items(), strict=False)
            }
            return rhs(t, x, _Params(p))

        self._name = getattr(rhs, "__name__", type(rhs).__name__)
        graph = trace_twice("rhs", build, len(names), firsts[-1])
        super().__init__(names, order, groups, graph, operator, dt)
        arrays = [name for name, group in groups.items() if group.ndim]
        for name in [*arrays, *(f"initial_{state}" for state in names)]:
            if name in self._index_of or (name in groups and name not in arrays):
                raise ValueError(
                    f"params cannot use the name {name!r}: it means something else too"
                )

    @property
    def params(self) -> Mapping[str, Any]:
        """The parameters as the constructor took them, arrays whole. Read-only."""
        return MappingProxyType({name: self._group(name) for name in list(self._shapes)[1:]})

    def _group_names(self, group: str) -> list[str]:
        return ["_".join([group, *map(str, index)]) for index in np.ndindex(self._shapes[group])]

    def _settings(self) -> dict[str, Any]:
        return {"rhs": self._name, **super()._settings()}


class _Params(dict[str, Traced]):
    def __missing__(self, name: str) -> Any:
        if not self:
            raise ValueError(f"it reads p[{name!r}], but params is empty")
        one_of("the name in p[…]", name, self)
