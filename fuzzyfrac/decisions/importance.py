"""Which input to measure better: how much a cut narrows when each is known exactly.

This is pinching: Ferson and Tucker, Reliability Engineering and System Safety 91 (2006).
"""

import numpy as np
import xarray as xr

from ..checks import Flags, Floats, Integers
from ..engine.maxima import VALUES_PER_CALL
from ..failures import Failures
from ..models.model import Model
from ..search.cuts import Reached, cuts_of
from ..search.region import Region
from ..search.runs import ModelRegion
from ..search.search import for_each_point
from ..simulation.options import read_start
from ..simulation.resolution import check_grid
from ..threads import Pool
from .quantity import Measures, Quantity
from .study import Study, one_level, search_options
from .variants import Evaluation, groups_of, refusing_nan, search_variants

ROUNDING = 1e-12  # Of a cut's ends. A narrower cut has no width to share out.


def importance(
    quantity: Quantity,
    model: Model,
    initial: object,
    steps: int | None = None,
    *,
    times: object = None,
    level: float = 0,
    rtol: float = 0.01,
    max_runs: int | None = None,
    workers: int | None = None,
    progress: bool | None = None,
) -> xr.DataArray:
    """For each fuzzy input, the share of a cut's width that goes if it is fixed at its centre.

    Fixing a correlated input narrows the others too. The shares need not add up to 1.

    Args:
        level: The r of the cut whose width is meant.
        quantity, model, initial, steps, times, rtol, max_runs, workers, progress: As for
            `propagate`.

    Returns:
        A DataArray over (…, input), from 0 to 1. It is 0 where the cut has no width. Of an infinite
        width it is 1 if the rest is finite, and NaN otherwise.

    >>> params = {"a": ff.triangular(-1, 0, 1), "b": ff.triangular(-3, 0, 3)}
    >>> rhs = lambda t, x, p: [p["a"] + p["b"]]
    >>> model = ff.System(rhs, 1, states=1, operator="caputo", params=params)
    >>> ff.importance(lambda x: x.isel(t=-1, state=0), model, 0, 1).to_series().to_dict()
    {'a': 0.25, 'b': 0.75}
    """
    definition, start = read_start(model, initial)
    options = search_options(definition, start, steps, times, one_level(level), rtol, max_runs)
    study = Study(definition, start, options)
    inputs = len(study.fuzzy_names)

    with Pool.create(workers, progress, "importance") as pool:
        measures = Measures({"quantity": quantity}, study, pool)
        (template,), evaluate = measures.templates, refusing_nan(measures)
        ends = np.empty((2, len(study.samples), 1 + inputs, template.size))

        def work(sample: int, pool: Pool) -> Failures:
            slices = Slices(study, study.region(sample), evaluate, template.size, pool.part(0.3))
            ends[:, sample, 0], failures = slices.whole.ends[..., 0], slices.whole.failures
            for own in groups_of(inputs, study.runs) if inputs else ():
                found = slices.cuts(study.fuzzy_columns[own], pool.part(0.7 * len(own) / inputs))
                ends[:, sample, 1 + own] = found.ends.reshape(2, len(own), -1)
                failures += found.failures
            return failures

        failures = for_each_point(work, len(study.samples), pool)
        check_grid(definition, initial, options.span, pool)
    failures.warn(options.span)
    sizes = {**study.leading, **template.sizes, "input": inputs}
    shares = _shares(*np.moveaxis(ends, 2, -1)).reshape(tuple(sizes.values()))
    title = {"long_name": f"share of the width at r = {options.levels[0]:g}"}
    result = xr.DataArray(shares, template.coords, tuple(sizes), "importance", title)
    return result.assign_coords(study.labels)


def _shares(lower: Floats, upper: Floats) -> Floats:
    """From the ends of the whole cut, and then of each slice's, along the last axis."""
    lower[..., 0], upper[..., 0] = lower.min(axis=-1), upper.max(axis=-1)
    with np.errstate(invalid="ignore"):
        widths = np.where(upper == lower, 0, upper - lower)
        size = np.nan_to_num(abs(lower[..., :1]), posinf=0.0)
        whole, parts = widths[..., :1], widths[..., 1:]
        return np.where(whole <= ROUNDING * size, 0, 1 - parts / whole)


class Slices:
    """The parts of a region in which one input is at its centre, after a search of the `whole`.

    They are searched together: a point stands for its shadow on each. They lie inside the whole, so
    any surface that served for that serves for them.
    """

    def __init__(
        self, study: Study, region: ModelRegion, evaluate: Evaluation, count: int, pool: Pool
    ) -> None:
        self._study, self._region, self._evaluate, self._count = study, region, evaluate, count
        self.whole = search_variants(study, region, self._vary, np.arange(1), evaluate, count, pool)
        # A bound may cut an ellipsoid. The shadows need it whole, so the bound cuts them instead.
        spreads = region.spreads.copy()
        for ellipsoid in region.ellipsoids:
            spreads[..., ellipsoid.members] = ellipsoid.spreads
        self._uncut = Region(region.peaks, spreads, region.ellipsoids)

    def _vary(self, rows: Floats, variants: Integers) -> Floats:
        return self._runs(rows)[:, None]

    def _runs(self, rows: Floats) -> Floats:
        return self._study.chosen(rows, rows, self._study.choices)[:, 0]

    def cuts(self, columns: Integers, pool: Pool) -> Reached:
        """The values with each of these columns fixed follow each other."""
        region, runs = self._region, self._study.runs
        size = max(1, 4 * VALUES_PER_CALL // runs.values // len(columns))

        def evaluate(points: Floats, pool: Pool) -> Floats:
            shadows = np.stack([self._pinched(points, region.sources == x) for x in columns], 1)
            parts = np.split(
                shadows.clip(region.low[0], region.high[0]), range(size, len(points), size)
            )
            values = [
                self._values(x.reshape(len(x) * len(columns), x.shape[2]), pool) for x in parts
            ]
            return np.concatenate(values).reshape(len(points), -1)

        seconds, settings = len(columns) * runs.seconds, self._study.settings
        return cuts_of(
            evaluate, self._uncut, settings, pool, seconds=seconds, error=runs.engine.error
        )

    def _values(self, inputs: Floats, pool: Pool) -> Floats:
        rows = self._region.centers(inputs)
        if surface := self.whole.surface:
            pool.report(0.0)
            return self._evaluate(self._runs(rows), surface(inputs))
        center, diverged_at = self._study.runs.run(rows, pool)
        values = np.full((len(rows), self._count), np.nan)
        if (is_sound := diverged_at < 0).any():
            values[is_sound] = self._evaluate(self._runs(rows[is_sound]), center[is_sound])
        return values

    def _pinched(self, inputs: Floats, is_fixed: Flags) -> Floats:
        peaks = self._region.peaks
        pinched = np.where(is_fixed, peaks, inputs)
        for members, factor, ((left,), (right,)) in self._region.ellipsoids:
            for member in np.flatnonzero(is_fixed[members]):
                offsets = (inputs - peaks)[:, members]
                spreads = np.where(offsets < 0, left, right)
                shares = np.divide(offsets, spreads, np.zeros(offsets.shape), where=spreads > 0)
                shares -= shares[:, [member]] * (factor @ factor[member])
                pinched[:, members] = peaks[members] + shares * np.where(shares < 0, left, right)
        return pinched
