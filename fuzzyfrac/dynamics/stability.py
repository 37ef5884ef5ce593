"""Whether an equilibrium is stable, at one point or over a map of them."""

import warnings
from functools import partial

import numpy as np
import xarray as xr

from ..checks import Flags, Floats, Integers, brief, require_memory, whole_number
from ..failures import Failures
from ..models.definition import require_modes
from ..models.model import Model, definition_of
from ..simulation.options import centers_of, read_levels, read_start
from ..threads import Pool, single_threaded_blas
from .branch import fuzzy_inputs
from .counting import LinearEquations
from .equilibria import check_orders
from .field import RightHandSide
from .fuzzy import along_branches, warn_if_unsettled
from .newton import all_finite
from .points import read_over
from .risk import equilibrium_cuts, risks_of
from .verdicts import linearised, settle, worst_side

NAMES = ("state", "stable", "unstable_roots", "equilibrium", "risk", "risk_at", "input")
ENTRIES_PER_BLOCK = 2**14


def stability(
    model: Model,
    at: object,
    *,
    over: object = None,
    levels: object = None,
    max_runs: int | None = None,
    workers: int | None = None,
) -> xr.Dataset:
    """Count the growing modes at an equilibrium, for any orders and delays, and over all the cuts.

    Args:
        model: One that does not depend on t.
        at: A state near the equilibrium. Several, as from `equilibria`, add a dimension `sample`.
        over: As in `sweep`. The equilibrium is found again from `at` for each point.
        levels: As for `simulate`. They add the equilibrium's cuts, `lower` and `upper`.
        max_runs: The most models to try in one search of a cut.
        workers: Threads; by default, the cores that this process may use.

    Returns:
        A Dataset. `stable` says that every mode decays, for every model in the widest cut. `risk`
        is the highest level whose cut holds a model for which that fails, and `risk_at` is that
        model. `equilibrium` and `unstable_roots`, the number of growing modes, are the centre's. A
        marginal case is not stable, and has none. The count is -1 where no equilibrium is found,
        or the modes are too many. On a kink or a jump, the verdict is that of the worst side.

    >>> decay = ff.Network(-1, 0, order=0.5)
    >>> ff.stability(decay, 0, over={"weights_x1_x1": [-1.4, -1.5]}).stable.values.tolist()
    [True, False]
    >>> fuzzy = decay.replace(weights=ff.triangular(-2, -1, -0.5))
    >>> round(ff.stability(fuzzy, 0).risk.item(), 1)
    0.6
    """
    require_modes(definition_of(model).engine, "stability")
    definition, start = definition_of(model), read_start(model, at, "at")[1]
    r = None if levels is None else read_levels(levels)
    max_runs = None if max_runs is None else whole_number("max_runs", max_runs, 1, 10**12)
    taken = NAMES if r is None else (*NAMES, "r", "lower", "upper")
    guesses = centers_of(start)
    variations, sizes, labels = read_over(definition, over, start, taken)
    changes, peaks = definition.inputs.split(variations.values)
    if peaks:
        raise ValueError("over cannot vary a start here, since stability does not depend on one")
    field = RightHandSide(model, changes, "stability")
    if changes.keys().isdisjoint(definition.inputs.behind_orders):
        check_orders(field)
    count = variations.count * len(guesses)
    numbers = field.states * (1 if r is None else 1 + 2 * len(r)) + 2
    way_out = "Use fewer points." if r is None else "Use fewer points or levels."
    require_memory(8.0 * count * numbers, "the result", way_out)
    states, roots = np.empty((count, field.shown)), np.full(count, -1)
    chosen = fuzzy_inputs(field)
    names = definition.inputs.labels(chosen)
    stable, is_unsure = np.zeros((2, count), bool)
    size = max(1, ENTRIES_PER_BLOCK // field.states**2)
    if field.graph.delays:  # A long delay takes many nodes for each point.
        longest = field.lags(np.arange(variations.count)).max() / (definition.engine.dt or 1.0)
        size = max(1, int(size / (1 + longest / 10)))

    def work(first: int, thread: int) -> None:
        rows = np.arange(first, min(first + size, count))
        points, samples = np.divmod(rows, len(guesses))
        with np.errstate(all="ignore"):
            states[rows], sides = settle(field, guesses, points, samples)
            system = linearised(field, sides, points)
            roots[rows], stable[rows] = worst_side(system, sides, len(rows))
        is_unsure[rows] = stable[rows] & np.isin(rows, rows[sides.owner[sides.is_partial]])
        pool.report(len(rows) / count * (not names))

    with Pool.create(workers, None, "stability") as pool, single_threaded_blas():
        pool.each(work, range(0, count, size))
        peak = definition.table.centers[chosen.indices[chosen.firsts]]
        risk, risk_at = 1.0 - stable, np.where(stable[:, None], np.nan, peak)
        ends = np.tile(states[:, None, :, None], (1, 2, 1, 0 if r is None else len(r)))
        failures, part = list[Failures](), pool.part(1.0 if r is None else 0.5)
        own = field, chosen, states, len(guesses)
        if names:
            risks = along_branches(*own, partial(risks_of, max_runs), stable, part)
            for row, found in risks.items():
                risk[row], risk_at[row] = found.level, found.at
                failures.append(found.failures)
        if names and r is not None:
            cuts = along_branches(
                *own, partial(equilibrium_cuts, r, max_runs), all_finite(states), part
            )
            for row, (reached, failure) in cuts.items():
                ends[row] = reached
                failures.append(failure)
    warn_if_unsettled(failures)
    if is_unsure.any():
        warnings.warn(
            "An equilibrium lies on so many kinks that only some of its sides were tried. It is "
            "called stable because those attract. Check it with `simulate` from starts near it.",
            stacklevel=2,
        )
    by_row: dict[str, tuple[tuple[str, ...], Floats | Integers | Flags]] = {
        "stable": ((), risk == 0),
        "unstable_roots": ((), roots),
        "equilibrium": (("state",), states),
        "risk": ((), risk),
    }
    if definition.table.fuzzy is not None:
        by_row["risk_at"] = (("input",), risk_at)
    if r is not None:
        by_row |= {"lower": (("state", "r"), ends[:, 0]), "upper": (("state", "r"), ends[:, 1])}
    variables = {
        name: ((*sizes, *dims), x.reshape((*sizes.values(), *x.shape[1:])))
        for name, (dims, x) in by_row.items()
    }
    coords = {"state": list(model.states), "input": np.array(names, str), "r": r}
    result = xr.Dataset(variables, labels, {"model": definition.description})
    return result.assign_coords(
        {x: np.array(y) for x, y in coords.items() if x in result.dims and x not in sizes}
    )


def linearised_at(model: Model, at: object) -> LinearEquations:
    """The model's linear equation at the one equilibrium near `at`."""
    guesses = centers_of(read_start(model, at, "at")[1])
    field, point = RightHandSide(model, {}, "stability_region"), np.zeros(1, np.int64)
    check_orders(field)
    with np.errstate(all="ignore"):
        _, sides = settle(field, guesses, point, point)
    if len(guesses) > 1 or not len(sides.owner):
        raise ValueError(f"at must be one state near an equilibrium; got {brief(at)}")
    if len(sides.owner) > 1 or sides.is_steep.any():
        raise ValueError(
            f"the equilibrium near at={brief(at)} lies on a kink or a jump, where it has no one "
            "Jacobian. Use ff.stability, which tries each side."
        )
    return linearised(field, sides, point)
