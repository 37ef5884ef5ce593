"""How far a model is from all the measurements."""

import copy
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from ...checks import Floats, Integers, brief, one_of
from ...models.model import Model, definition_of
from ...threads import Pool
from ..gram import gram_of
from .curves import Curves, inputs_set_by, switches_of
from .experiment import Experiment, beginning
from .free import Free
from .noise import KINDS, Noise, NormalNoise
from .positions import by_position


class Series(NamedTuple):
    """The measured values of one column of one experiment at one position, by time."""

    experiment: int
    name: str
    kind: NormalNoise
    rows: Integers  # In the experiment's table.
    times: Floats
    span: slice  # Among all the values.
    result: int  # The nearest to it, on the flat axis of a run's results.


@dataclass
class Point:
    """A trial θ. Residuals are fitted minus measured, on their noise's scale and over its sigma."""

    theta: Floats
    energy: float  # inf if a run failed.
    fitted: Floats
    residuals: Floats
    slopes: Floats  # J: (value, unknown)
    grams: Floats  # [r J]ᵀ[r J] for each group.
    weights: Floats  # ∂energy/∂(rᵀr) for each group.
    widths: Floats  # Of the differences that stand in for derivatives.
    slack: Floats  # Its columns are moves of θ that the data cannot see, as they stay on a plateau.

    @staticmethod
    def of(
        noise: Noise, theta: Floats, fitted: Floats, r: Floats, slopes: Floats, widths: Floats
    ) -> "Point":
        grams = np.array([gram_of(r[group], slopes[group]) for group in noise.groups])
        energy, weights = noise.weighed(grams)
        slack = np.empty((len(widths), 0))
        return Point(theta, energy, fitted, r, slopes, grams, weights, widths, slack)

    @cached_property
    def gains(self) -> dict[bytes, float]:
        """What a descent has predicted from here, by the unknowns that move."""
        return {}

    @cached_property
    def gram(self) -> Floats:
        """The groups' weighted sum, with the energy in the place of rᵀr."""
        gram: Floats = np.einsum("g,gij->ij", self.weights, self.grams)
        gram[0, 0] = self.energy
        return gram


class Misfit:
    """All the experiments' residuals, as one vector, for any θ."""

    def __init__(self, model: Model, experiments: Sequence[Experiment], unknowns: Free) -> None:
        self.unknowns, self.switches = unknowns, switches_of(model, unknowns)
        self.model, self.experiments = model, experiments
        self.curves: list[Curves] = []
        self.series: list[Series] = []
        # For each experiment, the cells of a run that make up each value, and their weights.
        self._cells: list[tuple[Integers, Floats]] = []
        self.spans: list[slice] = []  # And where they are among all the values.
        measured, sigma, count, layout = [], [], 0, definition_of(model).layout
        for number, experiment in enumerate(experiments):
            label = f"experiments[{unknowns.labels[number]!r}]"
            label = label if len(experiments) > 1 else "the experiment"
            first = count
            curves, cells, shares = _curves(label, model, experiment, unknowns), [], []
            points, weights = layout.probes("data", experiment.positions, len(experiment.times))
            by_time = np.argsort(experiment.times, kind="stable")
            for column, name in enumerate(experiment.columns):
                given_rows = by_time[~np.isnan(experiment.values[by_time, column])]
                for rows in by_position(given_rows, experiment.positions):
                    results = layout.results.index(name) * layout.points + points[rows]
                    nearest = int(results[0, weights[rows[0]].argmax()])
                    span = slice(count, count + len(rows))
                    kind, times = KINDS[experiment.noise[column]], experiment.times[rows]
                    self.series.append(Series(number, name, kind, rows, times, span, nearest))
                    count += len(rows)
                    cells.append(curves.rows[rows, None] * layout.size + results)
                    shares.append(weights[rows])
                    measured.append(experiment.values[rows, column])
                    given = experiment.sigma
                    sigma.append(np.ones(len(rows)) if given is None else given[rows, column])
            self.curves.append(curves)
            self.spans.append(slice(first, count))
            self._cells.append((np.concatenate(cells), np.concatenate(shares)))
        self.measured = np.concatenate(measured)
        # One group for the values that have a sigma, and one for each other column's name.
        keys = [
            (x.name if experiments[x.experiment].sigma is None else None, x.kind, x.span)
            for x in self.series
        ]
        size = len(unknowns) + int(unknowns.is_own.sum()) * (len(experiments) - 1)
        self.noise = Noise(self.measured, np.concatenate(sigma), keys, size, self.curves[0].error)

    def holding(self, held: Floats, sigma: Floats | None = None) -> Self:
        """With other values for the names that its unknowns hold, and with known sizes of noise."""
        other = copy.copy(self)
        other.unknowns = copy.copy(self.unknowns)
        other.curves = [x.holding(held) for x in self.curves]
        other.unknowns.held = dict(zip(self.unknowns.held, held, strict=True))
        other.noise = self.noise if sigma is None else self.noise.with_sigma(sigma)
        return other

    def is_exact(self, residuals: Floats) -> bool:
        """Whether all that is left is the solver's own error, which is smooth."""
        return bool(
            residuals @ residuals <= len(residuals) * max(1e-8, 1e3 * self.noise.error) ** 2
        )

    def early(self, share: float) -> "Misfit":
        """The misfit of this share of each experiment's rows, from its start."""
        parts = [beginning(x, share) for x in self.experiments]
        return Misfit(self.model, parts, self.unknowns)

    def fitted_in(self, experiment: int, thetas: Floats, pool: Pool) -> Floats:
        """One experiment's values, for each row of `thetas`."""
        values = self.curves[experiment].values(self.switches.snapped(thetas), pool)
        return _read(values.reshape(len(thetas), -1).T, *self._cells[experiment]).T

    def residuals(self, thetas: Floats, pool: Pool) -> Floats:
        """Shaped (row of `thetas`, value)."""
        parts = [self.fitted_in(i, thetas, pool) for i in range(len(self.curves))]
        return self.noise.residuals(np.concatenate(parts, axis=1))[0]

    def energies(self, thetas: Floats, pool: Pool) -> Floats:
        return self.noise.energies(self.residuals(thetas, pool))

    def at(self, theta: Floats, pool: Pool, *, across_jumps: bool = True) -> Point:
        """With differences for slopes that do not exist, and `across_jumps`, that miss a jump."""
        theta, values, parts = self.switches.snapped(theta), [], []
        for curves, cells in zip(self.curves, self._cells, strict=True):
            out = curves.tangents(theta, pool)
            values.append(_read(out.center.reshape(-1, 1), *cells)[:, 0])
            parts.append(_read(out.slopes.reshape(-1, len(theta)), *cells))
        fitted, slopes, widths = np.concatenate(values), np.concatenate(parts), np.zeros(len(theta))
        r, factors = self.noise.residuals(fitted)
        slopes *= factors[:, None]
        may_jump = across_jumps and self.switches.may_jump
        if (may_jump or not np.isfinite(slopes).all()) and np.isfinite(r).all():
            widths = self.switches.put_differences(slopes, theta, lambda x: self.residuals(x, pool))
        return Point.of(self.noise, theta, fitted, r, slopes, widths)


def _read(table: Floats, cells: Integers, weights: Floats) -> Floats:
    """Weighted sums of its rows. Only a field's values lie between the cells of a run."""
    if cells.shape[1] == 1:
        return table.take(cells[:, 0], axis=0)
    return np.asarray(np.einsum("vc,vck->vk", weights, table[cells]))


class BestFit(NamedTuple):
    """Where a fit ended. A name in `each` has one place in the misfit, but many in `unknowns`."""

    misfit: Misfit
    unknowns: Free
    places: Integers  # (experiment, name): in `unknowns` and `theta`.
    theta: Floats
    point: Point  # Its slopes are by name.
    slack: Floats
    has_converged: bool


def _advice_for_column(name: str, columns: tuple[str, ...]) -> str:
    """For one that the model does not give. Pandas reads a repeated heading c as c, c.1, c.2."""
    stems = [re.sub(r"(?i)[\W_]*(rep[a-z]*)?[\W_]*\d+\W*$|[\W_]+[a-z]$", "", x) for x in columns]
    stem = stems[columns.index(name)]
    if len(copies := [x for x, own in zip(columns, stems, strict=True) if own == stem]) > 1:
        return (
            f"If {brief(copies)} are replicates, stack them under the one name, since times may "
            f"repeat: pd.concat([data[x] for x in {brief(copies)}]).rename(…). If not, rename them."
        )
    return (
        f"If it holds the times, use data.set_index({name!r}). If it tells runs apart, make an "
        "Experiment of each; if variables, give each a column with .pivot. Otherwise rename it, "
        "or drop it."
    )


def _curves(label: str, model: Model, experiment: Experiment, unknowns: Free) -> Curves:
    for name in experiment.columns:
        try:
            one_of(f"a column of {label}", name, model.states + model.outputs)
        except ValueError as error:
            raise ValueError(f"{error} {_advice_for_column(name, experiment.columns)}") from None
    own = model.replace(**experiment.params) if experiment.params else model
    unknown_of = unknowns.places_in(own)
    for place in unknown_of[inputs_set_by(own, experiment.params)]:
        if 0 <= place < len(unknowns) and not unknowns.is_own[place]:
            raise ValueError(
                f"{unknowns.names[place]} is in free, but the params of {label} set it. A free "
                "value is one for all experiments: put its first guess in the model, or name "
                "it in each."
            )
    held = list(unknowns.held.values())
    return Curves(label, own, experiment.initial, experiment.times, unknown_of, len(unknowns), held)
