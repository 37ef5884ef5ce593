"""A user's own equations."""

from collections.abc import Mapping, Sequence

from ..checks import positive_number
from ..program.parameters import OrderRange
from .definition import Function, TracedModel


class System(TracedModel):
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
        super().__init__(
            rhs,
            order,
            OrderRange(),
            states=states,
            operator=operator,
            params=params,
            dt=positive_number("dt", dt),
            outputs=outputs,
            history=None,
            initial_rate=None,
        )
        if self.equation.delays:
            raise ValueError("a System cannot take ff.delayed")
