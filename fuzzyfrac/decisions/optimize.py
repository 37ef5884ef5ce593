"""The design whose worst case is best."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Generic

import numpy as np

from ..checks import Floats, brief, whole_number
from ..failures import FeasibilityWarning
from ..models.model import Kind
from ..simulation.options import centers_of, read_start
from ..simulation.resolution import check_grid
from ..threads import Pool, single_threaded_blas
from .exchange import Exchange
from .free import DesignSpace
from .minimax import FEW
from .objective import Gauge
from .quantity import Measures, Quantity
from .study import Study, one_level, search_options

MOST_SAMPLES, SAMPLING_SECONDS = 512, 0.01  # Slow runs get fewer, but 40 for each free value.


@dataclass(frozen=True, eq=False)
class Optimum(Generic[Kind]):
    """What `optimize` returns."""

    values: dict[str, float | Floats]  # By the names in `free`.
    cost: float  # The upper end of its cut.
    feasible: bool
    model: Kind  # With those values, apart from starts and `spread`.
    required: tuple[float, ...]  # The upper end of each quantity in `require`.
    cost_at: dict[str, float]  # The fuzzy inputs that reach `cost`.

    def __repr__(self) -> str:
        return f"Optimum(values={self.values}, cost={self.cost:.6g}, feasible={self.feasible})"


def optimize(
    cost: Quantity,
    model: Kind,
    initial: object,
    steps: int | None = None,
    *,
    times: object = None,
    free: Mapping[str, object],
    require: Quantity | Sequence[Quantity] = (),
    level: float = 0,
    seed: int = 0,
    rtol: float = 0.01,
    max_runs: int | None = None,
    workers: int | None = None,
    progress: bool | None = None,
) -> Optimum[Kind]:
    """The values that make the highest `cost` least, and meet `require` for all inputs in a cut.

    With nothing fuzzy this is plain optimisation, and with an array of knots it is optimal control.
    A design is bad, but no error, if any of its runs diverges or gives NaN. If none meets the
    requirements, `feasible` is False, with a `FeasibilityWarning`, and `values` come nearest.

    Args:
        cost: A quantity, as for `propagate`, with one value for each run.
        free: (low, high) by the names that `sweep` takes. An array's name frees all its entries,
            and its bounds may be arrays.
        require: Quantities that must be at most 0. They may keep dimensions such as `t`.
        level: The r of the inputs' cut. 0 guards against all that is possible.
        seed: For the starting points.
        model, initial, steps, times, rtol, max_runs, workers, progress: As for `propagate`.

    >>> params = {"dose": 0, "uptake": ff.triangular(0.5, 0.8, 1)}
    >>> rhs = lambda t, x, p: [p["uptake"] * p["dose"]]
    >>> model = ff.System(rhs, 1, states=1, operator="caputo", params=params)
    >>> enough = lambda x: 10 - x.isel(t=-1)
    >>> best = ff.optimize(lambda x: x["dose"], model, 0, 1, free={"dose": (0, 50)}, require=enough)
    >>> round(best.values["dose"], 3), best.feasible
    (20.0, True)
    """
    definition, start = read_start(model, initial)
    quantities = {"cost": cost, **_named(require)}
    space = DesignSpace(definition, free)
    rng = np.random.default_rng(whole_number("seed", seed, 0, 2**63))
    present = np.r_[definition.table.centers, centers_of(start)[0]]
    samples = space.samples(MOST_SAMPLES if space.size <= FEW else 16, present, rng)
    variations = space.variations(samples)
    options = search_options(
        definition, start, steps, times, one_level(level), rtol, max_runs, variations
    )
    study = Study(definition, start, replace(options, is_strict=False), variations, free)

    with (
        Pool.create(workers, progress, "optimize") as pool,
        single_threaded_blas(),
        np.errstate(all="ignore"),
    ):
        measures = Measures(quantities, study, pool)
        sizes = dict(measures.templates[0].sizes)
        if measures.templates[0].size != 1:
            raise ValueError(
                f"cost must give one value for each run; it gave the sizes {sizes}. Reduce over "
                'them, as in x.sel(state=…).max("t").'
            )
        for name, template in zip(quantities, measures.templates, strict=True):
            if not template.size:
                raise ValueError(
                    f"{name} gives no values; it gave the sizes {dict(template.sizes)}"
                )
            if name != "cost" and template.dtype == bool:  # True is 1, which would count as unmet.
                raise TypeError(
                    f"{name} gives True or False, but must give a number that is at most 0 where "
                    "it is met. For a >= b, write b - a."
                )
        samples = samples[: max(40 * space.size, int(SAMPLING_SECONDS / study.runs.seconds))]
        exchange = Exchange(study, space, Gauge(study, measures, pool.part(0.0)), samples)
        worst = exchange.solve(rng, pool)
        best = space.variations(worst.design[None])
        check_grid(definition, initial, options.span, pool, variations=best)

    values, (highest, *required, unsound) = space.named(worst.design), worst.heights.tolist()
    worst.failures.warn(options.span)
    if not (feasible := max(unsound, *required, 0) == 0):
        warnings.warn(_shortfall(required, unsound > 0), FeasibilityWarning, 2)
    kept = values.keys() - {"spread", *definition.table.names.starts}
    chosen = model.replace(**{name: x for name, x in values.items() if name in kept})
    cost_at = dict(zip(study.fuzzy_names, worst.run[study.fuzzy_columns].tolist(), strict=True))
    return Optimum(values, highest, feasible, chosen, tuple(required), cost_at)


def _named(require: object) -> dict[str, Quantity]:
    if callable(require):
        return {"require": require}
    if not isinstance(require, list | tuple | None):
        raise TypeError(f"require must be a list of functions of the runs; got {brief(require)}")
    return {f"require[{i}]": x for i, x in enumerate(require or ())}


def _shortfall(required: list[float], is_unsound: bool) -> str:
    if is_unsound:
        return (
            "Every design that was tried has a run that diverges, or a quantity that is NaN. "
            "Change the bounds in free, or raise level."
        )
    missed = ", ".join(f"require[{i}] reaches {x:.6g}" for i, x in enumerate(required) if x > 0)
    return (
        f"No design was found that meets the requirements. At the nearest, {missed}. Widen the "
        "bounds in free, or raise level."
    )
