"""A model as a fit sees it: its values and their slopes at some times, as functions of θ."""

import copy
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Self

import numpy as np

from ...checks import Floats, Integers, require_memory
from ...engine.problem import Batch
from ...engine.results import Derivatives
from ...failures import IllPosedError
from ...fuzzy.number import shape_of
from ...models.definition import Definition
from ...models.model import Model, definition_of
from ...program.inputs import Variations
from ...simulation.options import read_start
from ...threads import Pool
from ..switches import MovingSwitches
from .free import Free

ROUNDING = 1e-12  # The engine's error, as a fraction of a state's size.
SOLVER_STEPS = 1000  # A System's steps that cost as much as a typical differential solution.


class Curves:
    """One run of a model.

    `times` are those that were asked for, ascending and each once, and `rows` says which of them
    each given time is. Places in `unknown_of` from `count` on are those of the values `held`.
    """

    def __init__(
        self,
        name: str,
        model: Model,
        initial: object,
        times: Floats,
        unknown_of: Integers,
        count: int,
        held: Sequence[float] = (),
    ) -> None:
        self.model, self.count, self._held = model, count, np.array(held)
        self._definition, start = one_start(model, initial)
        self._engine = engine = self._definition.engine
        self.span, self.rows = engine.span_through(name, times)
        self.times, self.work = self.span.times, self.span.last if engine.dt else SOLVER_STEPS
        self.error = max(ROUNDING, 0.01 * engine.error)  # It is seldom near the tolerance.
        self._shape = (1, len(self.times), self._definition.layout.size)
        require_memory(32.0 * math.prod(self._shape) * (count + 1), name, "Use fewer times.")
        self._start, self._unknown_of = start[None], np.where(unknown_of < count, unknown_of, -1)
        inputs = self._definition.inputs
        for i, reference in zip(inputs.starts, self._definition.equation.starts, strict=True):
            if unknown_of[i] >= 0 and reference != ~i:
                raise ValueError(
                    f"{inputs.names[i]} is in free, but {name} computes it from params. Free the "
                    "parameter behind it."
                )
        self._places = {i: place for i, place in enumerate(unknown_of.tolist()) if place >= 0}

    def holding(self, held: Floats) -> Self:
        other = copy.copy(self)
        other._held = held
        return other

    def _batch(self, thetas: Floats) -> Batch | None:
        """None if the model refuses any of them, as it does a negative lag."""
        if len(self._held):
            thetas = np.hstack([thetas, self._held[None].repeat(len(thetas), axis=0)])
        variations = Variations(len(thetas), {i: thetas[:, x] for i, x in self._places.items()})
        try:
            return self._definition.batch(self._start, self.span, variations, is_strict=False)
        except ValueError:
            return None

    def orders_at_limits(self, theta: Floats) -> list[str]:
        """The states whose orders are functions of params, and have all but left their range."""
        inputs, states = self._definition.inputs, self._definition.layout.states
        if "order" not in inputs.computed:
            return []
        orders = inputs.orders_at({i: theta[[x]] for i, x in self._places.items()})[0]
        gaps = np.minimum(orders, inputs.table.names.order_range.highest - orders)
        return [state for state, gap in zip(states, gaps, strict=True) if gap < 1e-3]

    def values(self, thetas: Floats, pool: Pool) -> Floats:
        """Shaped (row of `thetas`, time, result). A run is NaN from where it fails."""
        if (batch := self._batch(thetas)) is not None:
            with suppress(IllPosedError):
                return self._engine.trajectories(batch, pool).center
        if len(thetas) == 1:
            return np.full(self._shape, np.nan)
        return np.concatenate([self.values(theta[None], pool) for theta in thetas])

    def tangents(self, theta: Floats, pool: Pool) -> Derivatives:
        if (batch := self._batch(theta[None])) is not None:
            return self._engine.derivatives(batch, self._unknown_of, self.count, pool)
        slopes = np.full((*self._shape, self.count), np.nan)
        return Derivatives(slopes[..., 0], np.zeros(1), slopes)


def switches_of(model: Model, free: Free) -> MovingSwitches:
    definition = definition_of(model)
    roots = definition.equation.results + definition.equation.outputs
    return MovingSwitches(definition, free, free.places_in(model), roots)


def one_start(model: Model, initial: object) -> tuple[Definition, Floats]:
    """The definition to run, which computes a start that reads params, and the start's centre."""
    definition, start = read_start(model, initial)
    if start.ndim != 1:
        raise ValueError(f"initial must be one start for an experiment; got shape {start.shape}")
    return definition, shape_of(start).center


def inputs_set_by(model: Model, params: Mapping[str, object]) -> list[int]:
    """The indices of the parameters that `model.replace(**params)` sets."""
    names = definition_of(model).table.names
    known = [name for name in params if name in names.groups or name in names.index_of]
    return [i for name in known for i in names.indices(name).ravel().tolist()]
