"""A model as a fit sees it: its values and their slopes at some times, as functions of θ."""

from collections.abc import Mapping

import numpy as np

from ..checks import MAX_STEPS, Floats, Integers, require_memory
from ..engine.evaluators.crisp import Trajectories, trajectories
from ..engine.evaluators.tangents import Derivatives, derivatives
from ..engine.problem import Problem
from ..engine.schedule import Batch
from ..fuzzy.number import shape_of
from ..models.model import Model
from ..simulation import layout
from ..simulation.options import read_initial
from ..threads import Pool

ROUNDING = 1e-12  # The engine's error, as a fraction of a state's size.


class Curves:
    """One run of a model. Only this class knows the engine.

    `times` are those that were asked for, ascending and each once, and `rows` says which of them
    each given time is.
    """

    def __init__(
        self,
        name: str,
        model: Model,
        start: Floats,
        times: Floats,
        unknown_of: Integers,
        count: int,
    ) -> None:
        self.model, self.count, self.error = model, count, ROUNDING
        self._kept, self.rows = np.unique(_steps(name, times, model.dt), return_inverse=True)
        self.times, self.work = layout.times(model, self._kept), int(self._kept[-1])
        results = len(model.states + model.outputs)
        require_memory(32.0 * len(self.times) * results * (count + 1), name, "Use fewer times.")
        parameters = len(model.table.centers)
        varying = np.flatnonzero(unknown_of[:parameters] >= 0)
        self._varying, self._unknown_of = tuple(varying.tolist()), unknown_of
        self._given = np.concatenate([start, model.table.centers[varying]])
        self._places = np.concatenate([unknown_of[parameters:], unknown_of[varying]])

    def _batch(self, thetas: Floats) -> Batch:
        centers = np.where(self._places >= 0, thetas[:, self._places], self._given)
        changes = dict(zip(self._varying, centers.T[len(self.model.states) :], strict=True))
        problem = Problem(self.model.step_for(changes), self.model.table, self._varying)
        return Batch(problem, np.ascontiguousarray(centers), int(self._kept[-1]), self._kept)

    def values(self, thetas: Floats, pool: Pool) -> Trajectories:
        """For each row of `thetas`. A run is NaN from where it fails."""
        return trajectories(self._batch(thetas), pool)

    def tangents(self, theta: Floats, pool: Pool) -> Derivatives:
        return derivatives(self._batch(theta[None]), self._unknown_of, self.count, pool)


def _steps(name: str, times: Floats, dt: float) -> Integers:
    steps = np.rint(times / dt)
    if steps.max() > MAX_STEPS:
        raise ValueError(f"{name} reaches t={times.max():g}, over {MAX_STEPS:,} steps of dt={dt:g}")
    is_off = abs(times / dt - steps) > 1e-6 + 1e-11 * steps
    if is_off.any():
        raise ValueError(
            f"{name} has the time {times[is_off][0]:.12g}, which is not a multiple of the model's "
            f"dt={dt:g}. Use a dt that divides every time, or an ff.DifferentialSystem."
        )
    return steps.astype(np.int64)


def read_start(model: Model, initial: object) -> Floats:
    start = read_initial(model, initial)
    if start.ndim != 1:
        raise ValueError(f"initial must be one start for an experiment; got shape {start.shape}")
    return shape_of(start).center


def inputs_set_by(model: Model, params: Mapping[str, object]) -> list[int]:
    """The indices of the parameters that `model.replace(**params)` sets."""
    names = model.table.names
    known = [name for name in params if name in names.groups or name in names.index_of]
    return [i for name in known for i in names.indices(name).ravel().tolist()]
