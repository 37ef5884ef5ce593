"""A model with its starts and times, some of whose inputs are fuzzy and some chosen."""

from collections.abc import Iterable, Mapping
from typing import cast

import numpy as np

from ..checks import Floats, real_number, require_memory, unit_interval
from ..fuzzy.number import FuzzyNumber, shape_of
from ..models.definition import MAX_LISTED_PARAMETERS, UNVARIED, Definition
from ..program.inputs import Variations
from ..search.runs import ModelRegion, Runs, fuzzy_among
from ..simulation.methods import Search
from ..simulation.options import Options, centers_of, has_spread, read_options, samples_of
from ..simulation.solve import fuzzy_columns


def search_options(
    model: Definition,
    start: FuzzyNumber,
    steps: object,
    times: object,
    levels: object,
    rtol: object,
    max_runs: object,
    variations: Variations = UNVARIED,
) -> Options:
    rows = model.engine.read_span(steps, times).last
    require_memory(512.0 * rows * model.layout.size, "the runs", "Use fewer steps.")
    is_fuzzy = has_spread(model, start, variations.values)
    return read_options(
        model,
        is_fuzzy,
        steps,
        times=times,
        levels=levels,
        method="search",
        rtol=rtol,
        max_runs=max_runs,
    )


def one_level(level: object) -> list[float]:
    return [float(unit_interval("level", real_number("level", level)))]


class Study:
    """A run is a row of the batch's columns. A choice has a value for each chosen input.

    The chosen inputs are 0 in the regions, so that one region serves every choice. A chosen start
    keeps its spreads. If `spread` is chosen, it is a choice's last value.
    """

    def __init__(
        self,
        model: Definition,
        start: FuzzyNumber,
        options: Options,
        variations: Variations = UNVARIED,
        names: Iterable[str] = (),
    ) -> None:
        """The model refuses `variations` that it cannot run. `names` are the user's for them."""
        self.has_spread = variations.stretch is not None
        if self.has_spread and not shape_of(start).has_spread().any():
            raise ValueError(
                "'spread' multiplies the spreads of initial, which is crisp; pass a fuzzy one"
            )
        self.model, self.options, self.names = model, options, list(names)
        starts = centers_of(start)
        batch = model.batch(
            starts, options.span, variations, is_fuzzy=True, is_strict=options.is_strict
        )
        self._column_of = {x: i for i, x in enumerate(batch.problem.columns.tolist())}
        self._chosen = [self._column_of[index] for index in variations.values]
        self.choices = as_choices(variations)
        batch = batch._replace(centers=batch.centers[: len(starts)].copy())
        batch.centers[:, self._chosen] = 0
        self.runs = Runs(model.engine, batch)
        self.fuzzy = fuzzy = fuzzy_columns(batch.problem, start, options.levels)
        # With many starts, an input is listed if it is fuzzy in any of them.
        columns, listed = fuzzy_among(batch.problem, fuzzy.spreads.left + fuzzy.spreads.right)
        self.fuzzy_names, self.fuzzy_columns = model.inputs.labels(listed), columns[listed.firsts]
        self.samples, self.settings = range(len(starts)), cast(Search, options.method).settings
        self.leading = samples_of(start)

    @property
    def labels(self) -> dict[str, object]:
        """For a result's dimensions `sample` and `input`."""
        samples = {str(name): np.arange(size) for name, size in self.leading.items()}
        return {**samples, "input": np.array(self.fuzzy_names, str)}

    @property
    def varying_names(self) -> list[str]:
        """Those of the fuzzy inputs and the chosen ones, with an array's entries."""
        entries = (
            self.model.inputs.names[i] for i, x in self._column_of.items() if x in self._chosen
        )
        return list(dict.fromkeys([*self.fuzzy_names, *self.names, *entries]))

    def region(self, sample: int) -> ModelRegion:
        return ModelRegion(self.runs.batch, self.fuzzy, sample)

    def chosen(self, rows: Floats, peaks: Floats, choices: Floats) -> Floats:
        """Each of a region's rows at each choice, as (row, choice, column). `peaks` are by row.

        A last column, which the engine does not get, has the factor on the starts' spreads.
        """
        runs = np.ones((len(rows), len(choices), rows.shape[1] + 1))
        runs[..., :-1] = rows[:, None]
        if self.has_spread:
            starts, runs[..., -1] = slice(len(self.model.inputs.starts)), choices[:, -1]
            runs[..., starts] += (rows - peaks)[:, None, starts] * (choices[:, -1:] - 1)
        runs[..., self._chosen] += choices[:, : len(self._chosen)]
        return runs

    def carried(self) -> Mapping[str, int | float]:
        """The inputs that label a run, each with its column, or with its value if it has none."""
        inputs, centers = self.model.inputs, self.model.table.centers
        is_small = len(centers) <= MAX_LISTED_PARAMETERS
        given = set(self.model.equation.starts if not self.model.layout.grid else ())
        computed = {i for i in inputs.starts if ~i not in given}  # A field's have no names.
        found = {
            inputs.names[i]: self._column_of[i] if i in self._column_of else float(centers[i])
            for i in (range(len(inputs)) if is_small else self._column_of)
            if i not in computed
        }
        if inputs.table.has_one_order or "order" in self.names:
            tied = [x for x in inputs.names[: len(inputs.orders)] if x not in self.names]
            if tied and tied[0] in found:
                found["order"] = found[tied[0]]
        return found | {"spread": -1} if self.has_spread else found


def as_choices(variations: Variations) -> Floats:
    """Shaped (choice, value)."""
    columns = [*variations.values.values(), variations.stretch]
    return np.array([x for x in columns if x is not None]).reshape(-1, variations.count).T
