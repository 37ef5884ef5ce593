"""A user's own partial differential equations."""

import dataclasses
import math
import pickle
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Self, cast

import numpy as np
import xarray as xr

from ...checks import brief, instance_of
from ...engine.collocation.engine import Collocation
from ...engine.protocol import Ability
from ...fuzzy.number import holds_fuzzy
from ...program.digest import digest
from ...program.operators import Operator
from ...program.parameters import RATE
from ...program.traced import Traced
from ..definition import Definition
from ..differential import ContinuousModel, read_engine
from ..functions import functions_in, required_arguments
from ..model import redefined, state_names
from ..traced_model import Function, Functions, changed, traced_equation
from .axes import Axes, Axis, read_domain, with_points
from .boundary import Side, bounded, impose, read_boundary
from .layout import GridLayout, check_arguments
from .stencils import Profile, regridded

_ON_A_STENCIL = (
    "take a FieldSystem: interval arithmetic takes each point's error as independent, so its "
    "widths would depend on the grid, and not on the equation"
)
_LACKING: dict[Ability, str] = {
    "cuts": _ON_A_STENCIL,
    "adjoints": "take a FieldSystem",
    "modes": "take a FieldSystem. Simulate from beside a steady profile to see whether it returns",
}


class GridCollocation(Collocation):
    model = "FieldSystem"

    def lacks(self, ability: Ability) -> str | None:
        return _LACKING.get(ability) or super().lacks(ability)


@dataclasses.dataclass(frozen=True)
class FieldEquation:
    """As the user wrote it, so that it can be traced on any grid."""

    rhs: Function
    outputs: Mapping[str, Function]
    history: Function | None
    sides: list[Side]
    settings: Mapping[str, object]  # An order or an initial rate that is a function.

    def __reduce__(self) -> tuple[object, ...]:
        """A traced lambda need not pickle. The copy then cannot change its points."""
        fields = tuple(vars(self).values())
        with suppress(Exception):
            pickle.dumps(fields)
            return FieldEquation, fields
        return type, (None,)

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def on(self, layout: GridLayout) -> Functions:
        """As functions of the flat state."""
        shape = (len(layout.states), *layout.grid)

        def rhs(t: object, flat: Profile, p: dict[str, object]) -> object:
            u, p = flat.reshape(shape), layout.params(p)
            drives = layout.by_state("rhs", layout.call(self.rhs, (t,), u.copy(), p))
            drives = (flat.traced(drives) if isinstance(flat, Traced) else drives).reshape(shape)
            impose(self.sides, layout, drives, t, u, p)
            return drives.flatten()

        def output(name: str, function: Function) -> Function:
            return lambda t, flat, p: layout.on_points(
                f"outputs[{name!r}]",
                layout.call(function, (t,), flat.reshape(shape).copy(), layout.params(p)),
            )

        def past(t: object, *p: dict[str, object]) -> object:
            assert self.history
            return layout.by_state(
                "history", layout.call(self.history, (t,), *map(layout.params, p))
            )

        rhs.__name__ = getattr(self.rhs, "__name__", type(self.rhs).__name__)
        history: Function | None = past if self.history else None
        if self.history and len(required_arguments(self.history)) == 3:
            history = lambda t, p: past(t, p)  # noqa: E731 (two required arguments ask for p)
        outputs = {name: output(name, x) for name, x in self.outputs.items()}
        fixed = np.flatnonzero(bounded(self.sides, layout)).tolist()
        return Functions(rhs, outputs, history, tuple(fixed))


class FieldSystem(ContinuousModel):
    """The equation D^α u(t, x) = rhs(t, x, u, p), on an interval or a rectangle.

    It is solved as a `DifferentialSystem` is, on evenly spaced points, by differences of the fourth
    order. Results run over (t, state, x, r), and a grid that is too coarse gives a warning.

    Args:
        rhs: `rhs(t, x, u, p)`, in ordinary NumPy with `ff.dx`, `ff.dy` and `ff.laplacian`. `u` is
            shaped (state, x) or (state, x, y), and so is the result. With two axes, `x` is a pair
            of arrays, each shaped (x, y).
        order, states, params, tolerance, operator: As for a `DifferentialSystem`.
        domain: One axis or two, each with its ends, such as `{"x": (0, 1)}`.
        boundary: `ff.Value(g)`, `ff.Slope(g)`, "periodic", or "open" for an end that needs no
            condition; a pair for the two ends; or a dict of those by axis or by state.
        points: One count, or one for each axis, with both ends. A periodic axis leaves out its
            last. The default is 65 on one axis and 33 on two.
        outputs: Functions `(t, x, u, p)` by name, each giving a value at each point.
        history: `history(t, x)` or `history(t, x, p)` gives the states before t = 0.
        initial_rate: ∂u/∂t at t = 0, for orders above 1, in any form that a start takes.

    >>> heat = ff.FieldSystem(
    ...     lambda t, x, u, p: ff.laplacian(u), 0.5, states=["u"], domain={"x": (0, np.pi)},
    ...     boundary=ff.Value(0), params={"k": ff.triangular(0.75, 1, 1.125)},
    ... )
    >>> sol = ff.simulate(heat, lambda x, p: p["k"] * np.sin(2 * x), times=[1], levels=2)
    >>> sol.upper.sel(x=np.pi / 4).values.ravel().round(4).tolist()
    [0.1541, 0.137]
    """

    def __init__(
        self,
        rhs: Function,
        order: object,
        *,
        states: Sequence[str],
        domain: Mapping[str, object],
        boundary: object,
        points: object = None,
        params: Mapping[str, object] | None = None,
        outputs: Mapping[str, Function] | None = None,
        history: Function | None = None,
        initial_rate: object = None,
        tolerance: float = 1e-6,
        operator: str | Operator = "caputo",
    ) -> None:
        names, engine = state_names(states), read_engine(GridCollocation, tolerance, operator)
        sides, axes = read_boundary(boundary, names, read_domain(domain, names))
        axes = with_points(axes, points, len(names))
        check_arguments("rhs", rhs, "t, x, u, p")
        instance_of("outputs", outputs, Mapping | None, "a dict of functions (t, x, u, p) by name")
        for name, function in (outputs or {}).items():
            check_arguments(f"outputs[{name!r}]", function, "t, x, u, p")
        takes_params = callable(history) and len(required_arguments(history)) == 3
        if history is not None and not takes_params:
            check_arguments("history", history, "t, x")
        layout = GridLayout(names, tuple(map(str, outputs or ())), axes)
        given = _with_rate_function({"order": order, RATE: initial_rate}, layout)
        self._equation = FieldEquation(
            rhs, dict(outputs or {}), history, sides, _settings({}, given)
        )
        own = self._equation.on(layout)
        params = layout.unlabelled_params(params) if isinstance(params, Mapping) else params
        super().__init__(own, order, layout, engine, params, given[RATE])
        self._definition = dataclasses.replace(self._definition, default_method="search")
        self._definition = self._with_coarser(self._definition)

    @property
    def points(self) -> tuple[int, ...]:
        """The count on each axis."""
        return self._definition.layout.grid

    @property
    def coords(self) -> dict[str, xr.DataArray]:
        """The points' positions on each axis, as in a result."""
        axes = _layout(self._definition).axes
        return {x.name: xr.DataArray(x.positions, {x.name: x.positions}) for x in axes}

    def replace(self, /, **changes: object) -> Self:
        """As for a DifferentialSystem. It also takes `points`, unless `params` has that name."""
        if "doses" in changes and "doses" not in self.params:
            raise TypeError("A FieldSystem cannot take doses. Add a source to rhs.")
        old, layout = self._definition, _layout(self._definition)
        points = [changes.pop("points")] if "points" in changes.keys() - self.params.keys() else []
        if RATE not in self.params:
            changes = _with_rate_function(changes, layout)
        changes |= layout.unlabelled_params({x: changes[x] for x in changes.keys() & self.params})
        model = super().replace(**changes)
        if isinstance(equation := self._equation, FieldEquation):
            model._equation = dataclasses.replace(
                equation, settings=_settings(equation.settings, changes)
            )
        if "tolerance" not in self.params:
            changes.pop("tolerance", None)
        if points:
            return model._on_points(*points)
        if model._definition.equation is old.equation:
            return model
        coarser = tuple(changed(x, dict(changes)) for x in old.coarser_copies())
        return redefined(model, dataclasses.replace(model._definition, coarser=coarser))

    def _on_points(self, points: object) -> Self:
        own, layout = self._definition, _layout(self._definition)
        axes = with_points(layout.axes, points, len(layout.states))
        if not isinstance(self._equation, FieldEquation):
            raise ValueError(
                "points cannot change in this copy of the model, since its functions could not be "
                "pickled. Build it again with those points."
            )
        if digest(self._traced(own, layout, False).equation) != digest(own.equation):
            raise ValueError(
                "points cannot change, since the model's functions no longer give what they did "
                "when it was built. Build it again with those points."
            )
        try:
            refined = self._traced(own, dataclasses.replace(layout, axes=axes), True)
        except ValueError as error:
            raise ValueError(
                "points cannot change in a model that holds arrays on its own points. Build it "
                f"again, with those arrays on the new ones. There, {error}"
            ) from error
        return redefined(self, self._with_coarser(refined))

    def _traced(self, model: Definition, layout: GridLayout, is_checked: bool) -> Definition:
        """The same model on another grid."""
        functions = self._equation.on(layout)
        graph = traced_equation(functions, layout, model.table, model.functions, None, is_checked)
        model = dataclasses.replace(model, layout=layout, equation=graph, coarser=(), unchecked="")
        return changed(model, dict(self._equation.settings))

    def _with_coarser(self, model: Definition) -> Definition:
        """They are traced at once, while the user's functions still mean what they do now."""
        layout = _layout(model)
        copies = [
            dataclasses.replace(layout, axes=axes, original=layout.axes)
            for axes in _coarser_grids(layout.axes)
        ]
        try:
            coarser = tuple(self._traced(model, x, False) for x in copies)
        except (TypeError, ValueError) as error:
            return dataclasses.replace(model, unchecked=str(error))
        return dataclasses.replace(model, coarser=coarser)


def _layout(model: Definition) -> GridLayout:
    return cast(GridLayout, model.layout)


def _coarser_grids(axes: Axes) -> list[Axes]:
    """About half the points, off the grid's own; half of them; and a quarter, if that is a grid.

    A wave that the grid mistakes for a longer one looks the same on every second point. So the
    first grid shares no point with it but the ends.
    """

    def apart(axis: Axis) -> Axis:
        n = axis.intervals
        return axis.divided(next(k for k in range(n // 2 + 1, n) if math.gcd(k, n) == 1))

    shares = [2, 4] if min(axis.intervals for axis in axes) >= 8 else [2]
    return [tuple(map(apart, axes))] + [
        tuple(axis.divided(axis.intervals // share) for axis in axes) for share in shares
    ]


def _settings(old: Mapping[str, object], changes: Mapping[str, object]) -> dict[str, object]:
    merged = {**old, **{name: changes[name] for name in ("order", RATE) if name in changes}}
    return {name: value for name, value in merged.items() if functions_in(value)}


def _with_rate_function(changes: dict[str, object], layout: GridLayout) -> dict[str, object]:
    """An initial rate that is given on the points becomes a function, which suits any grid."""
    rate = changes.get(RATE)
    entries = list(rate.values()) if isinstance(rate, Mapping) else rate
    is_listed = isinstance(entries, list | tuple) or getattr(entries, "ndim", 0) > 0
    if not is_listed or functions_in(rate) or holds_fuzzy(entries):
        return changes
    listed = cast(Sequence[object], entries)
    if len(listed) == len(layout.states) and all(map(_is_number, listed)):
        return changes
    flat = layout.by_state(RATE, rate)
    if flat.shape != (layout.count,):
        raise ValueError(f"{RATE} must be one profile for each state; got {brief(rate)}")
    profiles = flat.reshape(-1, *layout.grid)
    return changes | {RATE: lambda x, p: regridded(profiles, layout.axes)}


def _is_number(value: object) -> bool:
    return not isinstance(value, list | tuple) and getattr(value, "ndim", 0) == 0
