"""A user's own differential equations."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Self, cast

import numpy as np

from ..checks import Floats, brief, real_number
from ..engine.collocation.engine import Collocation
from ..fuzzy.number import FuzzyNumber
from ..layout import Layout
from ..program.evaluation import values_at
from ..program.operators import CAPUTO, Operator
from ..program.signals import OfTime
from .doses import Dose, with_doses
from .model import state_names, with_engine
from .traced_model import Function, Functions, TracedModel
from .variable_order import is_variable

TIGHTEST, LOOSEST = 1e-12, 0.1


class ContinuousModel(TracedModel):
    """A model in continuous time, which collocation solves."""

    def __init__(
        self,
        own: Functions,
        order: object,
        layout: Layout,
        engine: Collocation,
        params: Mapping[str, object] | None,
        initial_rate: object,
    ) -> None:
        if is_variable(order):
            raise TypeError("a VariableOrder needs an ff.System, which moves in steps of dt")
        super().__init__(own, order, engine.derivative.orders, layout, engine, params, initial_rate)
        engine = dataclasses.replace(engine, is_algebraic=bool(self._definition.equation.algebraic))
        self._definition = dataclasses.replace(self._definition, engine=engine)

    @property
    def _engine(self) -> Collocation:
        return cast(Collocation, self._definition.engine)

    @property
    def operator(self) -> str | Operator:  # type: ignore[override]
        return "caputo" if super().operator == "caputo" else self._engine.derivative

    @property
    def order(self) -> Floats | FuzzyNumber | list[float | FuzzyNumber | None]:  # type: ignore[override]
        """Each state's order: an array, a FuzzyNumber if any is fuzzy, or a list if any is None."""
        own = self._definition
        if not (algebraic := set(own.table.names.algebraic)):
            return super().order
        orders = self._by_state(own.equation.orders)
        listed = orders.tolist() if isinstance(orders, np.ndarray) else orders
        return [None if i in algebraic else listed[i] for i in range(len(self.states))]

    @property
    def tolerance(self) -> float:
        return self._definition.engine.error

    def replace(self, /, **changes: object) -> Self:
        """As for a System. It also takes `tolerance` and `doses`, unless `params` has that name."""
        if "tolerance" not in changes or "tolerance" in self.params:
            return super().replace(**changes)
        engine = dataclasses.replace(self._engine, error=_read_tolerance(changes.pop("tolerance")))
        return with_engine(self, engine).replace(**changes)


class DifferentialSystem(ContinuousModel):
    """The equation D^α x(t) = rhs(t, x(t), p), by default with Caputo's derivative from t = 0.

    It runs to `times`, not `steps`. The solver is implicit and picks its own steps.

    Args:
        rhs: `rhs(t, x, p)`, in ordinary NumPy, gives one value per state. It may use `ff.delayed`,
            `ff.integral` and `ff.derivative`. It is traced and checked when the model is built.
        order: α in (0, 2]: one number, one for each state, or a function of `p`. Under "search"
            it may be fuzzy. A state of order None has no derivative: it equals its entry of `rhs`,
            and its start is a first guess.
        states: The states' names.
        params: Numbers, arrays, fuzzy numbers or functions of t, by name.
        outputs: Functions `(t, x, p)` by name, each giving one number. Results list them after
            the states.
        history: `history(t)` or `history(t, p)` gives the states before t = 0. By default they
            hold their starts.
        initial_rate: x′(0), for the states whose order is above 1, or a function of `p`. The
            default is 0.
        tolerance: The error allowed at each returned time, as a share of that state's largest
            size at those times. From 1e-12 to 0.1. A sensitive solution, such as a chaotic one,
            magnifies it: check that with `model.replace(tolerance=1e-10)`.
        operator: "caputo", or an `AtanganaBaleanu`, a `CaputoFabrizio` or a `Psi`.
        doses: A list of `Dose`s, which add amounts to states at given times.

    >>> model = ff.DifferentialSystem(lambda t, x, p: -10 * x, 0.5, states=["y"])
    >>> ff.simulate(model, 1.0, times=[0, 0.01, 1]).center.values.ravel().round(5).tolist()
    [1.0, 0.42758, 0.05614]
    """

    def __init__(
        self,
        rhs: Function,
        order: object,
        *,
        states: Sequence[str],
        params: Mapping[str, object] | None = None,
        outputs: Mapping[str, Function] | None = None,
        history: OfTime | None = None,
        initial_rate: object = None,
        tolerance: float = 1e-6,
        operator: str | Operator = "caputo",
        doses: Sequence[Dose] = (),
    ) -> None:
        engine = read_engine(Collocation, tolerance, operator)
        functions, layout = Functions(rhs, outputs, history), Layout(state_names(states))
        super().__init__(functions, order, layout, engine, params, initial_rate)
        own = self._definition
        equation = with_doses(own.equation, own.table, doses)
        self._definition = dataclasses.replace(own, equation=equation)
        self._definition.check({})

    @property
    def doses(self) -> list[Dose]:
        """One `Dose` for each state that has any. Its numbers are at the centres of `params`."""
        own = self._definition
        states, *numbers = (
            values_at(own.equation, x, own.table.centers, {})[0] for x in own.equation.doses
        )
        return [
            Dose(self.states[int(i)], *(x[states == i] for x in numbers)) for i in np.unique(states)
        ]


def read_engine(kind: type[Collocation], tolerance: object, operator: object) -> Collocation:
    return kind(_read_tolerance(tolerance), _read_operator(operator))


def _read_operator(value: object) -> Operator:
    if isinstance(value, Operator):
        return value
    if isinstance(value, str) and value == "caputo":
        return CAPUTO
    raise (ValueError if isinstance(value, str) else TypeError)(
        'operator must be "caputo", ff.AtanganaBaleanu(), ff.CaputoFabrizio() or ff.Psi(function); '
        f"got {brief(value)}. docs/recipes.md has Riemann–Liouville's and other derivatives."
    )


def _read_tolerance(value: object) -> float:
    if not TIGHTEST <= (tolerance := real_number("tolerance", value)) <= LOOSEST:
        raise ValueError(
            f"tolerance must be from {TIGHTEST:g}, the least that float64 can meet, to "
            f"{LOOSEST:g}; got {tolerance:g}"
        )
    return tolerance
