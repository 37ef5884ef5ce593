"""What a fit gives: values, errors, a report, fuzzy numbers and predictions."""

import uuid
import warnings
from collections.abc import Hashable, Mapping
from functools import cached_property
from typing import Generic, TypeVar

import numpy as np
import pandas as pd
import xarray as xr

from ...checks import Floats, brief, flag, instance_of, one_of, whole_number
from ...failures import FitWarning
from ...fuzzy.correlation import linked
from ...fuzzy.number import FuzzyNumber, as_fuzzy, from_shape
from ...models.functions import functions_in
from ...models.model import Model, definition_of
from ...simulation.options import read_levels, read_start
from ...simulation.resolution import check_grid
from ...simulation.results import labelled
from ...threads import Pool
from ...version import __version__
from .bands import Conditions, Predictor
from .curves import inputs_set_by
from .diagnostics import barely_determined, on_bounds, reasons_to_doubt
from .intervals import Confidence, half_widths, new_subject
from .misfit import BestFit
from .uncertainty import Uncertainty

M = TypeVar("M", bound=Model)
STRONG_CORRELATION = 0.9
MOST_LISTED, MOST_PAIRS = 60, 10  # Values and correlations in a summary.


class Fit(Generic[M]):
    """Fitted values with their errors, bands and a report. `ff.fit` makes one.

    Attributes:
        model: The model with the fitted parameters and orders. A name in `each` has the
            centre of the experiments' values.
        experiments: The experiments that it was fitted to, as a tuple.
        labels: Their names, or their positions.
        converged: Whether the descent reached a minimum.
        aic: Akaike's criterion. Of two models for the same data, it prefers the lower.
        warnings: The sentences of the `FitWarning`, if there was one.
    """

    def __init__(self, model: M, best: BestFit, is_listed: bool, pool: Pool) -> None:
        misfit, point, self._is_listed = best.misfit, best.point, is_listed
        self.experiments, self.labels = tuple(misfit.experiments), misfit.unknowns.labels
        self._free, self._unknowns, self._places = misfit.unknowns, best.unknowns, best.places
        self._theta, self.converged = best.theta, best.has_converged
        self._series, self._residuals = misfit.series, misfit.measured - point.fitted
        self._uncertainty = uncertainty = Uncertainty(best)
        self._predictor, self._token = Predictor(best, uncertainty, pool), uuid.uuid4().hex

        errors = uncertainty.errors(np.eye(len(best.theta)))
        is_bound = on_bounds(best, errors)
        is_open = (errors == np.inf) | barely_determined(best, errors, pool) & ~is_bound
        self._factor = np.hstack([uncertainty.factor, best.slack])
        self._errors = np.hypot(errors, np.linalg.norm(best.slack, axis=1))
        self._is_lag = np.empty(len(errors), bool)
        self._is_lag[best.places] = misfit.switches.is_lag
        self.warnings = reasons_to_doubt(best, is_open, is_bound)
        self.aic = misfit.noise.aic(point.energy, len(errors))

        theta = best.theta[best.places[0]]
        for i in np.flatnonzero(self._free.is_own).tolist():
            theta[i] = self._new_subject(i).center
        self.model = model.replace(**self._parameters(misfit.switches.snapped(theta)))

    def _parameters(self, theta: Floats) -> dict[str, float]:
        """From one value for each name, those that `replace` takes."""
        return {self._free.names[i]: theta[i] for i in np.flatnonzero(~self._free.is_start)}

    @property
    def values(self) -> pd.Series:
        """The fitted values by name."""
        return pd.Series(self._theta, list(self._unknowns.names), name="value", copy=True)

    @property
    def stderr(self) -> pd.Series:
        """Standard errors by name: inf for one that the data leaves open."""
        return pd.Series(self._errors, list(self._unknowns.names), name="stderr", copy=True)

    @property
    def covariance(self) -> pd.DataFrame:
        """The fitted values' covariance matrix, with NaN beside an infinite variance."""
        factor = np.where(np.isinf(self._errors)[:, None], np.nan, self._factor)
        matrix, names = factor @ factor.T, list(self._unknowns.names)
        np.fill_diagonal(matrix, self._errors**2)
        return pd.DataFrame(matrix, names, names)

    @property
    def residuals(self) -> pd.DataFrame:
        """Measured minus fitted, laid out like the data. Several experiments add a level."""
        return self._like_data(self._residuals)

    @property
    def scaled_residuals(self) -> pd.DataFrame:
        """Likewise, in standard deviations of the noise at each value."""
        return self._like_data(self._uncertainty.residuals)

    def _like_data(self, values: Floats) -> pd.DataFrame:
        tables = [np.full(x.values.shape, np.nan) for x in self.experiments]
        for x in self._series:
            column = self.experiments[x.experiment].columns.index(x.name)
            tables[x.experiment][x.rows, column] = values[x.span]
        frames = [
            pd.DataFrame(table, x.labels, list(x.columns))
            for table, x in zip(tables, self.experiments, strict=True)
        ]
        keys = [str(x) if isinstance(x, tuple) else x for x in self.labels]
        return pd.concat(frames, keys=keys, names=["experiment"]) if self._is_listed else frames[0]

    def fuzzy(
        self, experiment: Hashable = None, *, starts: bool = True, correlated: bool = True
    ) -> dict[str, FuzzyNumber]:
        """Each fitted value as a fuzzy number, whose r-cut is its 1 - r confidence interval.

        Cuts end at the bounds, and levels under 0.001 count as 0.001. A System's lag is crisp,
        since it must be a multiple of dt.

        Args:
            experiment: The one whose values the names in `each` get. Without it, their cuts are the
                1 - r prediction intervals for a new subject, and independent of the others.
            starts: Whether to include the free starts, which `model.replace` does not take.
            correlated: Whether the numbers vary together, by `covariance`. If not, envelopes hold
                combinations that the data rules out.
        """
        free = self._free
        starts = flag("starts", starts)
        correlated = flag("correlated", correlated)
        numbers = {}
        for i, place in enumerate(self._places[self._number(experiment)].tolist()):
            if free.is_own[i] and experiment is None:
                number = self._new_subject(i)
            elif correlated and place in self._family:
                number = self._family[place]
            else:
                number = self._interval(place)
            if starts or not free.is_start[i]:
                numbers[free.names[i]] = number
        return numbers

    def _interval(self, i: int) -> FuzzyNumber:
        u, error = self._unknowns, 0.0 if self._is_lag[i] else self._errors[i]
        freedom = self._uncertainty.freedom
        return from_shape(Confidence(self._theta[i], error, freedom, u.lowest[i], u.highest[i]))

    @cached_property
    def _family(self) -> dict[int, FuzzyNumber]:
        """The values that have an error, and a finite one, as correlated numbers by place."""
        errors, freedom = self._errors, self._uncertainty.freedom
        places = np.flatnonzero((errors > 0) & (errors < np.inf) & ~self._is_lag).tolist()
        factor = self._factor[places] / errors[places, None]
        unclipped = [from_shape(Confidence(self._theta[i], errors[i], freedom)) for i in places]
        numbers = {i: self._interval(i) for i in places}
        return linked(numbers, (factor @ factor.T).clip(-1, 1), unclipped, self._token)

    def _new_subject(self, name: int) -> FuzzyNumber:
        free, places = self._free, self._places[:, name]
        own = self._theta[places], self._errors[places], free.lowest[name], free.highest[name]
        if self._is_lag[places[0]]:
            return as_fuzzy("lag", np.quantile(own[0], 0.5, method="lower"))
        return new_subject(*own)

    def fuzzy_initial(self, experiment: Hashable = None, *, correlated: bool = True) -> FuzzyNumber:
        """An experiment's start for `simulate`, with the free states as in `fuzzy`.

        By default the other states are those of the first experiment.
        """
        numbers = self.fuzzy(experiment, correlated=correlated)
        start = self._numeric_start(self._number(experiment), "Pass that function to simulate.")
        return as_fuzzy("initial", [numbers.get(f"initial_{x}", y) for x, y in start.items()])

    def _numeric_start(self, number: int, way_out: str) -> dict[str, FuzzyNumber]:
        if functions_in(initial := self.experiments[number].initial):
            raise ValueError(
                f"experiment {self.labels[number]!r} computes its start from params. {way_out}"
            )
        definition, start = read_start(self.model, initial)
        return dict(zip(self.model.states, start.reshape(-1, *definition.layout.grid), strict=True))

    def _number(self, experiment: object) -> int:
        """Its position. A number means a position too, unless other numbers are labels."""
        labels, count = self.labels, len(self.labels)
        is_name = isinstance(experiment, Hashable) and not isinstance(experiment, bool | np.bool_)
        if experiment is None or (is_name and experiment in set(labels)):
            return 0 if experiment is None else labels.index(experiment)
        names = [x for x in labels if isinstance(x, str)]
        if isinstance(experiment, str) and names:
            one_of("experiment", experiment, names)
        if len(names) < count and labels != tuple(range(count)):
            raise ValueError(f"experiment must be one of {brief(labels)}; got {brief(experiment)}")
        return whole_number("experiment", experiment, -count, count - 1) % count

    def predict(
        self,
        experiment: Hashable = None,
        *,
        times: object = None,
        initial: object = None,
        params: Mapping[str, object] | None = None,
        noise: bool = False,
        levels: object = 101,
        workers: int | None = None,
    ) -> xr.Dataset:
        """The fitted curves in `simulate`'s layout. The r-cut is their 1 - r confidence band.

        If the conditions have fuzzy values, here or in the experiment or the model, the r-cut holds
        the bands for all values in their r-cuts.

        Args:
            experiment: The name or number of the one whose conditions apply; by default the first.
            times: Numbers since the start, or dates or timedeltas; by default those that were
                measured. They come back ascending, each once.
            initial: Another start, or a dict that changes some states.
            params: Other values, such as a new dose, on top of the experiment's. What is set here
                or in `initial` replaces a fitted value and its error.
            noise: Whether the band is for a new measurement, and not for the curve itself.
            levels: How many evenly spaced levels r, or a list of them.
            workers: Threads; by default, the cores that this process may use.
        """
        number, r, noise = self._number(experiment), read_levels(levels), flag("noise", noise)
        run, conditions = self.experiments[number], self._conditions(number, initial, params)
        t = run.times if times is None else run.timescale.since_start("times", times)
        if run.timescale.could_be_labels(t, run.times.max()):
            message = (
                f"times count from the start, so {t.min():g} is far past the data. If it is like "
                f"the data's index, subtract {run.timescale.start:g}."
            )
            warnings.warn(message, FitWarning, 2)
        with Pool.create(workers, None, "predict") as pool, np.errstate(all="ignore"):
            variables, curves, failures = self._predictor.predict(conditions, t, r, noise, pool)
            definition = definition_of(conditions.model)
            check_grid(definition, conditions.initial, curves.span, pool)
        failures.warn(curves.span)
        band = labelled(variables, curves.times, definition.layout, r, {}).assign_attrs(
            model=definition.description, method="confidence", fuzzyfrac_version=__version__
        )
        dates = run.timescale.dates_at(curves.times.astype(float))
        return band if dates is None else band.assign_coords(date=("t", dates))

    def _conditions(
        self, number: int, initial: object, params: Mapping[str, object] | None
    ) -> Conditions:
        instance_of("params", params, Mapping | None, "a dict of names and values")
        run, params, states = self.experiments[number], dict(params or {}), self.model.states
        own = self._parameters(self._theta[self._places[number]]) if self._free.each else {}
        model = self.model
        for changes in (run.params, dict[str, object](own), params):
            model = model.replace(**changes) if changes else model
        unknown_of = self._free.places_in(model)
        unknown_of[inputs_set_by(model, params)] = -1
        if initial is not None:
            given = initial if isinstance(initial, dict) else states
            unknown_of[-len(states) :][[state in given for state in states]] = -1
            if isinstance(initial, dict) and not set(states) <= set(initial):
                others = self._numeric_start(number, "Give initial a value for every state.")
                initial = others | initial
        return Conditions(number, model, run.initial if initial is None else initial, unknown_of)

    def summary(self) -> str:
        """A report: values, errors and intervals, strong correlations, residuals and AIC."""
        u, count = self._unknowns, len(self.experiments)
        half = half_widths(self._errors, self._uncertainty.freedom, np.array([0.05]))
        table = pd.concat([self.values, self.stderr], axis=1)
        table[["95% from", "to"]] = (self._theta + half.T * [[-1], [1]]).clip(u.lowest, u.highest).T
        residuals = self.residuals
        sizes = pd.DataFrame(
            {"values": residuals.count(), "rms residual": (residuals**2).mean() ** 0.5}
        )
        correlations = (self.covariance / np.outer(self._errors, self._errors)).to_numpy()
        pairs = np.argwhere(np.triu(abs(correlations) >= STRONG_CORRELATION, 1))
        strongest = np.sort((-abs(correlations[*pairs.T])).argsort()[:MOST_PAIRS])
        strong = [
            f"  {u.names[i]} and {u.names[j]}: {correlations[i, j]:+.3f}"
            for i, j in pairs[strongest]
        ] + [f"  and {len(pairs) - MOST_PAIRS:,} weaker ones"] * (len(pairs) > MOST_PAIRS)
        subjects = [
            "  {}: {:.5g} to {:.5g}".format(self._free.names[i], *self._new_subject(i).cut(0.05))
            for i in np.flatnonzero(self._free.is_own).tolist()
        ]
        drifts = [
            f"The noise of {name} is correlated in time, and the errors allow for that."
            for name in self._uncertainty.drifting
        ]
        is_timed = any(x.index.dtype.kind == "m" and not x.timescale.unit for x in self.experiments)
        verdict = "Converged" if self.converged else "Not converged"
        source = f"{count} experiment{'s' * (count > 1)}{', with t in seconds' * is_timed}"
        parts = [
            f"{verdict} on {len(self._residuals):,} values from {source}. AIC {self.aic:.2f}.",
            table.to_string(
                float_format="{:.5g}".format, max_rows=MOST_LISTED, min_rows=MOST_LISTED
            ),
            "\n".join(["95% intervals for a new subject:", *subjects]) if subjects else "",
            "\n".join(["Strong correlations:" + " none" * (not strong), *strong]),
            sizes.to_string(float_format="{:.3g}".format),
            "\n".join([*drifts, *self.warnings]),
        ]
        return "\n\n".join(filter(None, parts))

    def __repr__(self) -> str:
        return self.summary()
