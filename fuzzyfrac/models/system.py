"""A user's own equations."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Self, cast

from ..checks import OPERATORS, Floats, brief, flag, one_of, positive_number
from ..engine.stepping.engine import Stepping
from ..engine.stepping.schemes import Varying
from ..fuzzy.number import FuzzyNumber
from ..layout import Layout
from ..program.operators import Operator
from ..program.parameters import OrderRange
from ..program.signals import OfTime
from .model import NO_ORDERS, state_names, with_engine
from .traced_model import Function, Functions, TracedModel
from .variable_order import VariableOrder, is_variable, read_variable

MAX_IMPLICIT_STATES = 1_000


class System(TracedModel):
    """The fractional system ∇^α x(t) = rhs(t - dt, x(t - dt), p).

    Args:
        rhs: `rhs(t, x, p)`, in ordinary NumPy, gives one value per state. `x` is the previous
            state, `t` is its time, and `p` maps names to `params`. It is traced and checked when
            the System is built, so values that it reads from outside are captured then.
        order: α in [0, 2]: one for each state, or one number, which `train` keeps as one.
            Under "search" it may be fuzzy. It may be a function of `p`, or under "caputo" a
            `VariableOrder`.
        states: The states' names.
        operator: "caputo" or "riemann-liouville".
        params: Numbers, arrays, fuzzy numbers or functions of t, by name. An array's
            entries are named A_0_1, ….
        dt: The time step. The right-hand side is multiplied by dt^α.
        outputs: Functions `(t, x, p)` by name, each giving one number from the state at time t.
            Results list them after the states.
        history: `history(t)` or `history(t, p)` gives the states that `delayed` reads before
            t = 0. By default they hold their starting values.
        initial_rate: (x(0) - x(-dt)) / dt for each state, or a function of `p`. It is 0 by
            default, and acts where the order is above 1. It needs "caputo".
        implicit: Whether `rhs` sees the new state and its time: ∇^α x(t) = rhs(t, x(t), p).
        doses: They need a `DifferentialSystem`.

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
        history: OfTime | None = None,
        initial_rate: object = None,
        implicit: bool = False,
        doses: None = None,
    ) -> None:
        if isinstance(operator, Operator | type) or doses is not None:
            feature = f"operator={brief(operator)}" if doses is None else "doses"
            raise TypeError(f"A System cannot take {feature}. Use an ff.DifferentialSystem.")
        dt, names = positive_number("dt", dt), state_names(states)
        operator, implicit = one_of("operator", operator, OPERATORS), flag("implicit", implicit)
        if implicit and len(names) > MAX_IMPLICIT_STATES:
            raise ValueError(
                f"implicit=True takes up to {MAX_IMPLICIT_STATES:,} states; got {len(names):,}"
            )
        varying: tuple[Varying, ...] = ()
        if is_variable(order):
            if operator != "caputo":
                raise ValueError(f'a VariableOrder needs operator="caputo"; got {operator!r}')
            varying, order = read_variable(order, names, dt), NO_ORDERS
        own, orders = Functions(rhs, outputs, history), OrderRange(highest=2)
        engine = Stepping(operator, dt, implicit, varying)
        super().__init__(own, order, orders, Layout(names), engine, params, initial_rate)

    @property
    def _engine(self) -> Stepping:
        return cast(Stepping, self._definition.engine)

    @property
    def order(self) -> Floats | FuzzyNumber | VariableOrder | list[VariableOrder]:  # type: ignore[override]
        """Each state's order: a read-only array, a FuzzyNumber if any is fuzzy, or variable."""
        if not (varying := self._engine.varying):
            return super().order
        each = {x.order.signal: VariableOrder(x.order.signal.given, x.kind) for x in varying}
        return list(each.values()) if len(each) > 1 else each.popitem()[1]

    @property
    def dt(self) -> float:
        return self._engine.dt

    @property
    def implicit(self) -> bool:
        """Whether rhs sees the new state."""
        return self._engine.is_implicit

    def replace(self, /, **changes: object) -> Self:
        if "order" in changes and is_variable(changes["order"]) != bool(self._engine.varying):
            raise ValueError(
                "replace cannot turn a fixed order into a VariableOrder, or back: build a System"
            )
        if not (self._engine.varying and "order" in changes):
            return super().replace(**changes)
        varying = read_variable(changes.pop("order"), self.states, self.dt)
        engine = dataclasses.replace(self._engine, varying=varying)
        return with_engine(self, engine).replace(**changes)
