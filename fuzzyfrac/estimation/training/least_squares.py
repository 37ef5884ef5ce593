"""Training by bounded least squares on exact derivatives.

Few unknowns take the trust region. Many take L-BFGS-B (Byrd, Lu, Nocedal and Zhu, SIAM J. Sci.
Comput. 16, 1995).
"""

import itertools
from typing import TYPE_CHECKING

import numpy as np

from ...checks import Floats
from ...engine.stepping.energy import seconds_per_sample
from ...models.network import Network
from ...threads import Pool, single_threaded_blas
from ..gram import trust_region
from ..restarts import FACTORS, UNEXPLAINED, best_descent, default_restarts
from .objective import MOST_JACOBIAN_COLUMNS, History, Objective

if TYPE_CHECKING:
    from scipy.optimize import OptimizeResult

GAUSS_NEWTON_ITERATIONS, QUASI_NEWTON_ITERATIONS = 1000, 5000
MOST_ROUNDS = 50  # Of descending, and then stepping over a jump.
QUICK_JACOBIAN_SECONDS = 0.01


def least_squares(
    objective: Objective, restarts: int | None, iterations: int | None, seed: int
) -> History:
    count, data = len(objective.unknowns), objective.data
    if restarts is None:
        seconds = count * len(data.inputs) * seconds_per_sample(data)
        restarts = default_restarts(count, seconds < QUICK_JACOBIAN_SECONDS)
    starts = TrainingStarts(objective, iterations, seed, objective.pool.part(1 / (1 + restarts)))
    with single_threaded_blas(), np.errstate(all="ignore"):
        best = best_descent(starts, restarts)
        may_scan = restarts and objective.unknowns.is_scale.any()
        for steps in _scanned_lengths(objective) if may_scan else ():
            if objective.unexplained(best.energy[best.best_step]) > UNEXPLAINED:
                best = starts.better(best, starts.from_scan(steps))
    best.converged |= starts.is_exact(best)
    return best


def _scanned_lengths(objective: Objective) -> list[int]:
    """The shorter a trajectory, the fewer minima a frequency has."""
    shorter = [objective.steps // 64, objective.steps // 8] * (objective.data.targets.shape[1] > 1)
    return [
        *(steps for steps in shorter if steps > 2 * len(objective.unknowns) + 6),
        objective.steps,
    ]


class TrainingStarts:
    """The `Starts` of training. Each descent reports the whole of `pool`'s share."""

    def __init__(self, objective: Objective, iterations: int | None, seed: int, pool: Pool) -> None:
        self.objective, self.iterations, self.pool = objective, iterations, pool
        self.rng = np.random.default_rng(seed)

    def from_guess(self) -> History:
        return self._descend(self.objective, self.objective.unknowns.guess, self.pool)

    def from_random(self, number: int) -> History:
        objective, u = self.objective, self.objective.unknowns
        noise = self.rng.normal(size=len(u))
        if isinstance(objective.model, Network):
            others = objective.units * noise * 0.7 / np.sqrt(len(objective.model.states))
        else:  # Each keeps its sign and rough size. A 0 with no unit may be as large as the data.
            sizes = objective.size.max() ** self.rng.random(len(u))
            sizes = np.where(objective.units == 1, sizes, objective.units)
            others = np.where(u.is_scale, u.guess * np.exp(noise), 0.5 * noise * sizes)
        orders = u.highest - 1 + self.rng.uniform(0.05, 0.95, len(u))
        return self._descend(objective, np.where(u.is_order, orders, others), self.pool)

    def from_scan(self, steps: int) -> History:
        """Scan around the guess over so many steps, then fit twice as many, and so on."""
        whole, u, quiet = self.objective, self.objective.unknowns, self.pool.part(0.0)
        scans = [
            u.along(u.guess, i, u.guess[i] * FACTORS) for i in np.flatnonzero(u.is_scale).tolist()
        ]
        thetas, part = np.concatenate(scans), whole.early(steps)
        theta = thetas[part.energies(part.values(thetas)).argmin()]
        while steps < whole.steps:
            theta = self._descend(whole.early(steps), theta, quiet).last_values[u.firsts]
            steps *= 2
        return self._descend(whole, theta, quiet)

    def better(self, old: History, new: History) -> History:
        return new if new.best_score < old.best_score * (1 - 1e-7) else old

    def is_exact(self, end: History) -> bool:
        return bool(end.energy[end.best_step] <= self.objective.exact)

    def _descend(self, objective: Objective, theta: Floats, pool: Pool) -> History:
        history = History(objective)
        minimise = _gauss_newton if len(theta) <= MOST_JACOBIAN_COLUMNS else _quasi_newton
        start = objective.values(theta)[None]
        history.extend(start, objective.energies(start))
        if not np.isfinite(history.energy[0]):
            return history
        minimise(history, theta, self.iterations, pool)
        for _ in range(MOST_ROUNDS):
            if (lower := _step_over_jumps(history)) is None:
                return history
            minimise(history, lower, self.iterations, pool.part(0.0))
        history.converged = False
        return history


def _step_over_jumps(history: History) -> Floats | None:
    """A point below the last one, if a switch can move and a coordinate search finds one."""
    objective, lowest = history.objective, None
    if objective.switches.can_jump.any() and history.energy[-1] > objective.exact:
        last = history.last_values[objective.unknowns.firsts]
        for lowest, energy in objective.switches.lower_points(
            last,
            history.energy[-1],
            objective.units,
            lambda x: objective.energies(objective.values(x)),
        ):
            history.extend(objective.values(lowest)[None], np.array([energy]))
    return lowest


def _gauss_newton(history: History, theta: Floats, iterations: int | None, pool: Pool) -> None:
    objective, limit = history.objective, iterations or GAUSS_NEWTON_ITERATIONS
    unit, calls = history.energy[0] or 1.0, itertools.count()

    def energy(theta: Floats) -> float:
        return float(objective.energies(objective.values(theta))[0] / unit)

    def gram(theta: Floats) -> Floats:
        values = objective.values(theta)
        products = objective.gram(values)
        if next(calls):  # The first call is at the start, which the history has.
            history.extend(values[None], products[0, :1])
        pool.report(1 / limit)
        if products[0, 0] <= objective.exact or len(history.energy) > limit:
            raise StopIteration
        return products / unit

    bounds = (objective.unknowns.lowest, objective.unknowns.highest)
    has_converged = trust_region(energy, gram, theta, bounds, objective.units, 20 * limit)
    history.converged = has_converged or bool(history.energy[-1] <= objective.exact)
    pool.report(max(0, 1 - len(history.energy) / limit))


def _quasi_newton(history: History, theta: Floats, iterations: int | None, pool: Pool) -> None:
    """SciPy's L-BFGS-B on the reverse-mode gradient, for problems with many parameters."""
    from scipy.optimize import Bounds, minimize

    objective, limit = history.objective, iterations or QUASI_NEWTON_ITERATIONS
    floor, units = objective.exact + 1e-300, objective.units

    def logarithm(theta: Floats) -> tuple[float, Floats]:
        """On log E, the solver's tolerances are relative, whatever the data's scale."""
        energy, gradient = objective.gradient(objective.values(units * theta))
        if not (np.isfinite(energy) and np.isfinite(gradient).all()):
            # The line search backs away from a high wall, but gives up at an infinite one.
            return np.log(history.energy[0] + floor) + 10, np.zeros(len(theta))
        return np.log(energy + floor), units * gradient / (energy + floor)

    def record(intermediate_result: "OptimizeResult") -> None:
        energy = max(np.exp(intermediate_result.fun) - floor, 0.0)
        history.extend(objective.values(units * intermediate_result.x)[None], np.array([energy]))
        pool.report(1 / limit)
        has_stalled = len(history.energy) > 50 and energy > (1 - 1e-4) * history.energy[-50]
        if has_stalled or objective.is_nearly_exact(energy, 1e-8):
            history.converged = True
            raise StopIteration

    options = {"maxiter": limit, "maxfun": 20 * limit, "ftol": 1e-13, "gtol": 1e-9, "maxcor": 20}
    bounds = Bounds(objective.unknowns.lowest, objective.unknowns.highest)
    result = minimize(
        logarithm,
        theta / units,
        jac=True,
        method="L-BFGS-B",
        bounds=bounds,
        callback=record,
        options=options,
    )
    history.converged |= bool(result.success)
    pool.report(max(0, 1 - len(history.energy) / limit))
