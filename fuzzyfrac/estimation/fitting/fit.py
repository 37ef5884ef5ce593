"""Fit a model to experiments."""

import warnings
from collections.abc import Hashable, Mapping, Sequence
from typing import TypeVar, cast

import numpy as np

from ...checks import brief
from ...failures import FitWarning
from ...models.model import definition_of
from ...program.parameters import RATE
from ...simulation.resolution import check_grid
from ...tables.cells import cell_error
from ...threads import Pool, single_threaded_blas
from ..restarts import read_restarts
from .curves import one_start
from .descent import Descent
from .each import best_for_each
from .experiment import Experiment
from .free import Free, read_bounds, read_free
from .misfit import BestFit, Misfit, Point
from .result import Fit, M
from .starts import best_fit

Label = TypeVar("Label", bound=Hashable)


def fit(
    model: M,
    experiments: Experiment | Sequence[Experiment] | Mapping[Label, Experiment],
    free: object = None,
    *,
    each: object = None,
    bounds: Mapping[str, object] | None = None,
    restarts: int | None = None,
    seed: int = 0,
    workers: int | None = None,
    progress: bool | None = None,
) -> Fit[M]:
    """Fit some of a model's values to measurements by least squares, and estimate their errors.
    A fuzzy value in the model or in an experiment counts as its centre.

    Args:
        model: Any model. Its values are the first guess.
        experiments: One `Experiment`, a list of them, or a dict of them by name.
        free: The names to fit: keys of `model.parameters`, "order" for one order that all states
            share, and "initial_<state>" for a start that all experiments share.
        each: Such names, which get a value for each experiment, as in "k[ann]". An experiment's
            own `params` and `initial` may give their first guesses.
        bounds: (lowest, highest) by name. None leaves a side as it is: open, or for an order,
            the end of its guess's side of 1.
        restarts: Further descents from random points around the guess; by default 12 on small
            problems, and none on large ones.
        seed: For the restarts. The same seed gives the same result.
        workers: Threads; by default, the cores that this process may use.
        progress: Whether to show a bar; by default, on long runs only.

    >>> import pandas as pd
    >>> decay = ff.System(
    ...     lambda t, x, p: -p["k"] * x, 1, states=["x"], operator="caputo", params={"k": 0.1}
    ... )
    >>> data = pd.Series([0.51, 0.24, 0.13, 0.03], index=[1, 2, 3, 5], name="x")
    >>> fit = ff.fit(decay, ff.Experiment(data, initial=1.0), ["k"])
    >>> print(f"{fit.values['k']:.3f} ± {fit.stderr['k']:.3f}")
    0.499 ± 0.005
    """
    definition_of(model)
    runs = _read_experiments(experiments)
    names, own = read_free(model, free, each, len(runs))
    restarts, seed = read_restarts(restarts, seed)
    if any(name.startswith(f"{RATE}_") and name not in model.parameters for name in names):
        model = model.replace(**{RATE: 0.0})
    copies = {x: model.replace(**run.params) if run.params else model for x, run in runs.items()}
    conditions = {x: (y, one_start(y, runs[x].initial)[1]) for x, y in copies.items()}
    unknowns = Free(model, names, own, conditions)
    unknowns.keep_within(read_bounds(model, names, bounds))
    misfit = Misfit(model, list(runs.values()), unknowns)
    if len(misfit.measured) < (count := len(names) + len(own) * (len(runs) - 1)):
        raise ValueError(
            f"{'free and each name' if own else 'free names'} {count} values to fit, but the "
            f"experiments hold only {len(misfit.measured)} measured values. Free fewer, or measure "
            "more."
        )

    with (
        Pool.create(workers, progress, "fit") as pool,
        single_threaded_blas(),
        np.errstate(all="ignore"),
    ):
        best = (best_for_each if own else _best_for_all)(misfit, restarts, seed, pool)
        _check_curves(misfit, best.point)
        result = Fit(model, best, not isinstance(experiments, Experiment), pool.part(0.0))
        fields = zip(runs.values(), misfit.curves, strict=True)
        for run, curves in fields if definition_of(model).layout.grid else ():
            fitted = result.model.replace(**run.params) if run.params else result.model
            if check_grid(definition_of(fitted), run.initial, curves.span, pool):
                break
    if result.warnings:
        warnings.warn(" ".join(result.warnings), FitWarning, 2)
    return result


def _read_experiments(experiments: object) -> dict[Hashable, Experiment]:
    """By their labels: a mapping's keys, or their positions."""
    listed = experiments if isinstance(experiments, list | tuple) else [experiments]
    runs = dict(experiments if isinstance(experiments, Mapping) else enumerate(listed))
    if not runs or not all(isinstance(x, Experiment) for x in runs.values()):
        raise TypeError(
            "experiments must be an ff.Experiment(data, initial), or a list or a dict of them; "
            f"got {brief(experiments)}"
        )
    if len(set(map(str, runs))) < len(runs):
        raise ValueError(f"experiments has two names that read alike: {brief(list(runs))}")
    return cast(dict[Hashable, Experiment], runs)


def _best_for_all(misfit: Misfit, restarts: int | None, seed: int, pool: Pool) -> BestFit:
    descent, u = Descent(misfit, pool.part(0.0)), misfit.unknowns
    point = best_fit(descent, restarts, seed, pool)
    places = np.arange(len(u))[None].repeat(len(misfit.experiments), axis=0)
    return BestFit(misfit, u, places, point.theta, point, point.slack, descent.has_converged(point))


def _check_curves(misfit: Misfit, point: Point) -> None:
    """Refuse a best fit that has no value for some measurement, or none that its noise allows."""
    if point.energy == np.inf:
        first = int(np.argmin(abs(point.residuals) < 1e150))
        series = next(x for x in misfit.series if first < x.span.stop)
        t = series.times[first - series.span.start]
        label = misfit.unknowns.labels[series.experiment]
        raise ValueError(
            f"model overflows or leaves a function's domain, for {series.name!r} at t={t:g} in "
            f"experiment {label!r}, at the first guess. No point tried around it was better. "
            "Start from milder values, or drop a measurement that the model cannot give."
        )
    for series in (x for x in misfit.series if x.kind.is_positive):
        fitted, measured = point.fitted[series.span], misfit.measured[series.span]
        if (is_bad := (fitted <= 0) & (measured > 0)).any():
            i, run = is_bad.argmax(), misfit.experiments[series.experiment]
            reason = (
                f"the best fit gives {fitted[i]:.3g} there, from which noise that grows with the "
                "value cannot lead to that. Start from a guess whose curve is positive, drop the "
                'row, add a background to the model, or use noise="normal".'
            )
            name = f"experiment {misfit.unknowns.labels[series.experiment]!r}"
            raise cell_error(name, series.name, run.index[series.rows[i]], measured[i], reason)
