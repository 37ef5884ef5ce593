"""The energy that training minimises, and the record of a descent."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ...checks import Floats
from ...engine.problem import Batch
from ...engine.spans import Steps
from ...engine.stepping.adjoint import TrainingData
from ...engine.stepping.energy import energies, training_data
from ...models.model import Model, definition_of
from ...models.network import Network, activations_of
from ...program.inputs import Inputs
from ...threads import Pool
from ..gram import gram_of, reach
from ..switches import MovingSwitches
from ..unknowns import Unknowns

JACOBIAN_BLOCK_VALUES = 2**20
MOST_JACOBIAN_COLUMNS = 200  # Past this, a Jacobian costs more than the gradient steps it saves.


class Objective:
    """The energy of some data. Its methods take rows of all the model's parameters."""

    def __init__(
        self,
        model: Model,
        data: TrainingData,
        validation: TrainingData | None,
        unknowns: Unknowns,
        pool: Pool,
    ) -> None:
        self.model, self.definition, self.unknowns = model, definition_of(model), unknowns
        self.data, self.validation, self.pool = data, validation, pool
        self.places = unknowns.places[: len(model.parameters)]
        self.is_free = self.places >= 0
        self.steps = len(data.forcing) - 1
        with_feedback = self.steps > 1 or self.definition.engine.is_implicit
        results = self.definition.equation.results
        self.switches = MovingSwitches(
            self.definition, unknowns, unknowns.places, results, with_feedback
        )
        with np.errstate(over="ignore"):
            self.exact = 1e-24 * np.nansum(data.targets**2) / len(data.inputs)

    @cached_property
    def size(self) -> Floats:
        """Each state's typical size in the data, as a power of 100, so that ordinary data has 1."""
        largest = np.fmax(
            abs(self.data.inputs).max(axis=0), np.fmax.reduce(abs(self.data.targets), axis=(0, 1))
        )
        return _rounded(np.where(largest > 0, largest, 1.0), 100)

    def is_nearly_exact(self, energy: float, error: float) -> bool:
        """Whether the energy leaves even the smallest state no more than this relative error."""
        return bool(
            energy <= self.exact * max(1, 1e12 * error * self.smallest / self.size.max()) ** 2
        )

    @property
    def smallest(self) -> float:
        """The smallest state's size, but not so far below the largest that squares overflow."""
        return float(max(self.size.min(), 1e-50 * self.size.max()))

    @cached_property
    def units(self) -> Floats:
        """A natural step for each unknown, whatever the data's units."""
        model, u = self.model, self.unknowns
        if isinstance(model, Network):
            with np.errstate(all="ignore"):  # z can be as large as the data only if q is unbounded.
                ends = np.array(
                    [abs(q(np.array([-1e6, 1e6]))).max() for q in activations_of(model)]
                )
            z = np.where(ends < 1e3, 1.0, self.size)
            orders = np.ones(len(self.definition.inputs.orders))
            return np.asarray(np.r_[orders, np.outer(z, 1 / self.size).ravel(), z][u.firsts])
        sizes = np.where(u.is_scale, u.scale, 1.0)
        if (is_zero := u.has_unit & ~u.is_scale).any() and len(u) <= MOST_JACOBIAN_COLUMNS:
            # A guess of 0 takes its size from the data, unless that is an ordinary one.
            far = reach(self.gram(self.values(u.guess)))
            is_unusual = ((far > 0) & (far < 1e-3)) | ((far > 1e3) & (far < np.inf))
            sizes = np.where(is_zero & is_unusual, far, sizes)
        return _rounded(sizes, 10)

    def values(self, thetas: Floats) -> Floats:
        """All the model's parameters, with θ in the free places."""
        return np.where(self.is_free, thetas[..., self.places], self.definition.table.centers)

    def energies(self, values: Floats, data: TrainingData | None = None) -> Floats:
        rows, pool = np.atleast_2d(values), self.pool.part(0.0)
        return energies(data or self.data, self.definition.problem.step, rows, pool)[0]

    def gradient(self, values: Floats) -> tuple[float, Floats]:
        """E, and its derivatives by the unknowns."""
        step, pool = self.definition.problem.step, self.pool.part(0.0)
        (energy,), slopes = energies(self.data, step, values[None], pool, with_gradient=True)
        return energy, np.bincount(self.places[self.is_free], slopes[self.is_free]).astype(float)

    def gram(self, values: Floats) -> Floats:
        """[r J]ᵀ[r J] / samples."""
        (inputs, targets), count = (self.data.inputs, self.data.targets), len(self.unknowns)
        definition, states = self.definition, inputs.shape[1]
        moved = Inputs(definition.table.moved_to(values), definition.equation)
        span = Steps(self.steps, np.arange(self.steps + 1)[-targets.shape[1] :])
        size = max(1, JACOBIAN_BLOCK_VALUES // (targets[0].size * count))
        gram = np.zeros((1 + count, 1 + count))
        for rows in (slice(first, first + size) for first in range(0, len(inputs), size)):
            batch = Batch(definition.problem._replace(inputs=moved), inputs[rows], span)
            out = definition.engine.derivatives(batch, self.places, count, self.pool.part(0.0))
            r = (out.center[:, :, :states] - targets[rows]).ravel()
            slopes = out.slopes[:, :, :states].reshape(-1, count)
            missing = np.isnan(targets[rows]).ravel()
            r[missing], slopes[missing] = 0.0, 0.0
            gram += gram_of(r, slopes)
        return gram / len(inputs)

    def early(self, steps: int) -> "Objective":
        """That of the first steps of whole trajectories."""
        targets = np.ascontiguousarray(self.data.targets[:, :steps])
        data = training_data(self.definition.problem, self.data.inputs, targets, steps)
        return Objective(self.model, data, None, self.unknowns, self.pool)

    def unexplained(self, energy: float) -> float:
        """As a share of the targets' variance."""
        targets = self.data.targets.reshape(-1, self.data.inputs.shape[1])
        means = np.nansum(targets, axis=0) / np.isfinite(targets).sum(axis=0)
        return float(energy * len(self.data.inputs) / np.nansum((targets - means) ** 2))


def _rounded(size: Floats, base: int) -> Floats:
    return np.asarray(float(base) ** np.round(np.log(size) / np.log(base)))


@dataclass
class History:
    """The energies along one descent, and its best point: by validation, if there is any."""

    objective: Objective
    energy: list[float] = field(default_factory=list)
    validation_energy: list[float] = field(default_factory=list)
    best_score: float = np.inf
    best_step: int = 0
    best_values: Floats | None = None
    last_values: Floats = field(default_factory=lambda: np.empty(0))
    converged: bool = False

    def extend(self, values: Floats, energy: Floats) -> None:
        """Add rows of values, with their training energies."""
        score = energy
        if self.objective.validation is not None:
            score = self.objective.energies(values, self.objective.validation)
            self.validation_energy += score.tolist()
            score = np.where(np.isfinite(energy), score, np.inf)
        best = int(np.argmin(score))
        if score[best] < self.best_score:
            self.best_score, self.best_step = float(score[best]), len(self.energy) + best
            self.best_values = values[best].copy()
        self.energy += energy.tolist()
        self.last_values = values[-1]
