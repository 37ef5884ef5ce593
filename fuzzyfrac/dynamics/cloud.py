"""The linear equations of models from all over a fuzzy model's cuts, for a picture."""

from typing import NamedTuple

import numpy as np

from ..checks import Floats
from ..models.model import Model
from ..search.sampling import seeds
from .branch import Branches, fuzzy_inputs
from .counting import LinearEquations
from .field import RightHandSide
from .newton import all_finite
from .stability import stability
from .verdicts import linearised

LEVELS = np.arange(10) / 10
EIGENVALUES = 400  # For each level.


class Cloud(NamedTuple):
    equations: LinearEquations
    levels: Floats  # Of each, ascending.
    risk: float
    can_vanish: bool


def cloud_at(model: Model, at: object) -> Cloud | None:
    """None if nothing fuzzy bears on the equilibrium near `at`."""
    chosen = fuzzy_inputs(field := RightHandSide(model, {}, "stability_region"))
    if not len(chosen.indices):
        return None
    verdict = stability(model, at)
    with np.errstate(all="ignore"):
        rest = verdict.equilibrium.values.reshape(1, -1)
        branch = Branches(field, chosen, rest, np.zeros(1, np.int64))
    region = branch.region(levels := branch.bounded(LEVELS))
    shares = seeds(region.coordinates, max(4, EIGENVALUES // len(model.states)), 0).at
    level = np.arange(len(levels)).repeat(len(shares))
    points, r = region.inputs(np.tile(shares, (len(levels), 1)), level), levels[level]
    if risk := verdict.risk.item():
        points, r = np.r_[points, verdict.risk_at.values.reshape(1, -1)], np.r_[r, risk]
    by_level = np.argsort(r, kind="stable")
    with np.errstate(all="ignore"):
        states, field, sides = branch.settle(points[by_level], np.zeros(len(points), np.int64))
    sides = sides.at(~sides.is_steep)
    equations = linearised(field, sides, np.arange(len(points)))
    is_finite = all_finite(equations.jacobian.sum(axis=2))  # A bounded kernel has a pole.
    levels = r[by_level][sides.owner[is_finite]]
    return Cloud(equations.at(is_finite), levels, risk, bool(np.isnan(states).any()))
