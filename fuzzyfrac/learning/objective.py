"""What the optimisers minimise, and the record of where they have been."""

from dataclasses import dataclass, field

import numpy as np

from ..checks import Floats, Integers
from ..engine.adjoint import Fit, energies
from ..models.model import Model
from ..threads import Team


@dataclass
class Objective:
    model: Model
    data: Fit
    validation: Fit | None
    free: Integers  # The parameters to fit, by index.
    team: Team

    def __post_init__(self) -> None:
        is_order = self.free < len(self.model.states)
        self.lowest, self.highest = np.where(is_order, 0, -np.inf), np.where(is_order, 1, np.inf)
        with np.errstate(over="ignore"):
            self.exact = 1e-24 * np.nansum(self.data.targets**2) / len(self.data.inputs)

    def values(self, theta: Floats) -> Floats:
        """All the model's values, with these in the free places."""
        values = self.model._values.copy()
        values[self.free] = theta
        return values

    def energies(self, values: Floats, data: Fit | None = None) -> Floats:
        result: Floats = energies(data or self.data, np.atleast_2d(values), self.team.part(0.0))[0]
        return result


@dataclass
class Trail:
    """The energies along one descent, and its best point: by validation, if there is any."""

    objective: Objective
    energy: list[float] = field(default_factory=list)
    validation_energy: list[float] = field(default_factory=list)
    best_score: float = np.inf
    best_step: int = 0
    best_values: Floats | None = None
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
