"""A user's own differential equations."""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np

from ..checks import Floats, real_number
from ..program.delays import lag_parameters
from ..program.graph import Graph
from ..program.parameters import OrderRange
from ..program.signals import OfTime
from .definition import Function, TracedModel

TIGHTEST, LOOSEST = 1e-12, 0.1


class DifferentialSystem(TracedModel):
    """The equation D^α x(t) = rhs(t, x(t), p), with Caputo's derivative, from t = 0.

    It runs to `times`, not `steps`. The solver is implicit and picks its own steps.

    Args:
        rhs: `rhs(t, x, p)`, in ordinary NumPy, gives one value per state. It may read earlier
            states with `ff.delayed`. It is traced and checked when the model is built.
        order: α in (0, 2]: one number, or one for each state. Under "search" it may be fuzzy.
        states: The states' names.
        params: Numbers, arrays, fuzzy numbers or functions of t, by name.
        outputs: Functions `(t, x, p)` by name, each giving one number. Results list them after
            the states.
        history: `history(t)` gives the states before t = 0. By default they hold their starts.
        initial_rate: x′(0), for the states whose order is above 1. The default is 0.
        tolerance: The error allowed at each returned time, as a share of that state's largest
            size at those times. From 1e-12 to 0.1. A sensitive solution, such as a chaotic one,
            magnifies it: check that with `model.replace(tolerance=1e-10)`.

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
    ) -> None:
        self._tolerance = _read_tolerance(tolerance)
        super().__init__(
            rhs,
            order,
            OrderRange(2, has_zero=False),
            states=states,
            operator="caputo",
            params=params,
            dt=None,
            outputs=outputs,
            history=history,
            initial_rate=initial_rate,
        )

    @property
    def tolerance(self) -> float:
        return self._tolerance

    def replace(self, /, **changes: object) -> Self:
        """As for a System. It also takes `tolerance`, unless that names one of `params`."""
        is_given = "tolerance" in changes and "tolerance" not in self.params
        tolerance = _read_tolerance(changes.pop("tolerance")) if is_given else self._tolerance
        model = super().replace(**changes)
        model._tolerance = tolerance
        return model

    @property
    def step(self) -> Graph:  # type: ignore[override]
        """The solver makes its own steps, from the right-hand side."""
        return self.equation

    def check(self, changes: Mapping[int, Floats]) -> None:
        super().check(changes)
        fuzzy = set(lag_parameters(self.equation)).difference(changes)
        for i, low, high in zip(self.table.fuzzy_indices, *self.table.cuts(0.0), strict=True):
            for end in (low, high) if i in fuzzy else ():
                super().check({**changes, i: np.array([end])})

    def step_for(self, changes: Mapping[int, Floats]) -> Graph:
        self.check(changes)
        return self.equation

    def _settings(self) -> dict[str, object]:
        settings = {**super()._settings(), "tolerance": self._tolerance}
        del settings["dt"]
        return settings


def _read_tolerance(value: object) -> float:
    if not TIGHTEST <= (tolerance := real_number("tolerance", value)) <= LOOSEST:
        raise ValueError(
            f"tolerance must be from {TIGHTEST:g}, the least that float64 can meet, to "
            f"{LOOSEST:g}; got {tolerance:g}"
        )
    return tolerance
