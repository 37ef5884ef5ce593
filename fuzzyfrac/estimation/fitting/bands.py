"""Confidence bands around fitted curves, for crisp or fuzzy conditions."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...checks import Flags, Floats, Integers, require_memory
from ...failures import Failures
from ...fuzzy.number import FuzzyNumber, as_fuzzy
from ...models.definition import Definition
from ...models.model import Model, definition_of
from ...search.runs import ModelRegion
from ...simulation.methods import read_method
from ...simulation.options import Options, has_spread, read_start
from ...simulation.results import Values
from ...simulation.solve import regions_of, solve
from ...threads import Pool
from .curves import Curves, switches_of
from .free import Free
from .intervals import quantiles
from .misfit import BestFit
from .noise import NormalNoise
from .uncertainty import Uncertainty

MOST_CORNERS = 16  # Of a cut of fuzzy inputs, at which the errors are found.
RTOL = 0.01


class Instrument(NamedTuple):
    """How one result of one experiment was measured."""

    experiment: int
    result: int
    kind: NormalNoise
    times: Floats
    sizes: Floats  # Of the noise at those times, on the scale of its residuals.
    freedom: float


class Conditions(NamedTuple):
    """Those of a prediction. The model has the fitted values already."""

    experiment: int
    model: Model
    initial: object
    unknown_of: Integers  # For each input, its name's number, or -1 if it is not the fitted one.


class Predictor:
    """What a fit keeps in order to predict."""

    def __init__(self, best: BestFit, uncertainty: Uncertainty, pool: Pool) -> None:
        misfit, layout = best.misfit, definition_of(best.misfit.model).layout
        self._points = layout.points
        self._free: Free = misfit.unknowns
        self._places, self._theta, self._uncertainty = best.places, best.theta, uncertainty
        sigma = misfit.noise.sigma
        self._instruments = [
            Instrument(x.experiment, x.result, x.kind, x.times, size * sigma[x.span], freedom)
            for x, (size, freedom) in zip(misfit.series, uncertainty.scatters, strict=True)
        ]
        # Where all that was measured is an amount, so is whatever else never goes negative.
        self._is_amount = np.full(layout.size, all(x.kind.is_positive for x in misfit.series))
        if self._is_amount.any():
            for curves, own in zip(misfit.curves, best.places, strict=True):
                self._is_amount &= _never_negative(curves.values(best.theta[own][None], pool)[0])

    def predict(
        self, conditions: Conditions, times: Floats, r: Floats, with_noise: bool, pool: Pool
    ) -> tuple[dict[str, Values], Curves, Failures]:
        """The variables of a result, the run that they are of, and its failures."""
        number, model, initial, unknown_of = conditions
        curves = Curves("times", model, initial, times, unknown_of, len(self._free))
        size = 48.0 * len(curves.times) * len(self._is_amount) * len(r)
        require_memory(size, "the prediction", "Ask for fewer times or levels.")
        center, errors, diverged_at = self._linearised(curves, number, pool.part(0.0))
        is_amount, failures = self._is_amount & _never_negative(center), Failures.of(diverged_at)
        instruments = {x.result: x for x in reversed(self._instruments)}
        instruments |= {x.result: x for x in self._instruments if x.experiment == number}
        instruments = _at_every_point(instruments, self._points)
        is_amount[list(instruments)] = [x.kind.is_positive for x in instruments.values()]
        floor = np.where(is_amount, 0.0, -np.inf)

        def cuts(center: Floats, errors: Floats, r: Floats) -> Floats:
            """Shaped (end, time, result, level)."""
            center, errors = np.maximum(center, floor)[..., None], errors[..., None]
            freedom, none = self._uncertainty.freedom, np.zeros(1)
            usual = quantiles(freedom, r)
            ends = np.array(NormalNoise().cuts(center, errors, none, usual))
            for i, x in instruments.items():
                if with_noise:
                    noise = np.interp(curves.times, x.times, x.sizes)[:, None]
                    t = quantiles(min(freedom, x.freedom), r)
                    ends[:, :, i] = x.kind.cuts(center[:, i], errors[:, i], noise, t)
                elif x.kind.is_positive:
                    ends[:, :, i] = x.kind.cuts(center[:, i], errors[:, i], none, usual)
            ends[..., r == 1] = center
            return np.maximum(ends, floor[:, None], out=ends)

        ends = cuts(center, errors, r)
        if fuzzy := self._fuzzy_inputs(conditions):
            search = read_method(fuzzy[0], True, "search", RTOL, None, None)
            found, failures = solve(*fuzzy, Options(curves.span, None, r, search, True), pool)
            envelope = np.array([found["lower"][0], found["upper"][0]], float)
            region = next(regions_of(*fuzzy, r))
            extremes = self._extremes(conditions, times, region, envelope, pool.part(0.0))
            for level, runs in enumerate(extremes):
                bands = np.array([cuts(*run, r[level : level + 1]) for run in runs])
                # A cut holds all the narrower ones.
                wider = np.s_[..., : level + 1]
                np.minimum(ends[0][wider], bands[:, 0].min(axis=0), out=ends[0][wider])
                np.maximum(ends[1][wider], bands[:, 1].max(axis=0), out=ends[1][wider])
        variables: dict[str, Values] = {
            "lower": ends[:1],
            "upper": ends[1:],
            "center": np.maximum(center, floor)[None],
            "diverged_at": diverged_at.astype(np.int64),
        }
        return variables, curves, failures

    def _fuzzy_inputs(self, conditions: Conditions) -> tuple[Definition, FuzzyNumber] | None:
        """The model and the start to search, if anything is fuzzy but the fitted values."""
        definition, start = read_start(conditions.model, conditions.initial)
        if not has_spread(definition, start):
            return None
        theta = self._theta[self._places[conditions.experiment]]
        pairs = zip(start, conditions.unknown_of[definition.inputs.starts], strict=True)
        start = as_fuzzy("initial", [x if i < 0 else theta[i] for x, i in pairs])
        return (definition, start) if has_spread(definition, start) else None

    def _extremes(
        self,
        conditions: Conditions,
        times: Floats,
        region: ModelRegion,
        envelope: Floats,
        pool: Pool,
    ) -> Iterator[list[tuple[Floats, Floats]]]:
        """For each level, values with their errors: at the cut's corners, and the envelope's ends.

        An end that lies between the corners gets the errors of the corner that is nearest in value.
        """
        number, model, initial, unknown_of = conditions
        unknown_of, count = unknown_of.copy(), len(self._free)
        unknown_of[region.selection.indices] = count + region.selection.entries
        curves = Curves("times", model, initial, times, unknown_of, count)
        corners = _corners(len(region.sources))
        for level, ends in enumerate(np.moveaxis(envelope, -1, 0)):
            points = np.unique(region.inputs(corners, level), axis=0)
            runs = [self._linearised(curves.holding(x), number, pool)[:2] for x in points]
            values, errors = map(np.array, zip(*runs, strict=True))
            gaps = np.nan_to_num(abs(values - ends[:, None]), nan=np.inf)
            nearest = np.take_along_axis(errors, gaps.argmin(axis=1), axis=0)
            yield [*runs, *zip(ends, nearest, strict=True)]

    def _linearised(self, curves: Curves, number: int, pool: Pool) -> tuple[Floats, Floats, Floats]:
        """The values and their standard errors, shaped (time, result), and the failure."""
        places = self._places[number]
        out = curves.tangents(self._theta[places], pool)
        exists = np.isfinite(out.center[0])
        slopes = out.slopes[0, exists]
        switches_of(curves.model, self._free).put_differences(
            slopes, self._theta[places], lambda rows: curves.values(rows, pool)[:, exists]
        )
        errors = np.full(exists.shape, np.nan)
        found = self._uncertainty.errors(slopes, places)
        errors[exists] = np.nan_to_num(found, nan=np.inf, posinf=np.inf)
        return out.center[0], errors, out.diverged_at


def _at_every_point(instruments: dict[int, Instrument], points: int) -> dict[int, Instrument]:
    """A point of a field that was not measured counts as the last before it that was."""
    everywhere: dict[int, Instrument] = {}
    for name, group in itertools.groupby(sorted(instruments), lambda i: i // points):
        measured, results = np.array(list(group)), range(name * points, (name + 1) * points)
        nearest = measured[(np.searchsorted(measured, results, "right") - 1).clip(0)]
        everywhere |= {i: instruments[j] for i, j in zip(results, nearest.tolist(), strict=True)}
    return everywhere


def _never_negative(values: Floats) -> Flags:
    """For each result, beyond the solver's error."""
    return np.asarray(~(values < -1e-6 * np.fmax.reduce(abs(values))).any(axis=0))


def _corners(count: int) -> Floats:
    """Of the unit cube: all of them, or some with their opposites."""
    if 2**count <= MOST_CORNERS:
        return np.array(list(itertools.product([0.0, 1.0], repeat=count)))
    some = np.random.default_rng(0).integers(2, size=(MOST_CORNERS // 2, count)).astype(float)
    some[0] = 0
    return np.concatenate([some, 1 - some])
