"""One search for several variants of a quantity, such as its values at several doses.

A point of the region stands for one run of each variant. They share the search's own work, and each
call of the quantity, which for a quick model take far longer than the runs.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from ..checks import Floats, Integers
from ..engine.results import Trajectories
from ..failures import Failures
from ..search.cuts import Reached
from ..search.quantities import search_quantity
from ..search.runs import ModelRegion, Runs
from ..threads import Pool
from .quantity import Measures
from .study import Study

# From a region's rows and the numbers of some variants to runs, as `Study.chosen` makes them.
Vary = Callable[[Floats, Integers], Floats]
Evaluation = Callable[[Floats, Floats], Floats]  # From runs and trajectories to (run, value).
MOST_TOGETHER, MOST_VALUES = 32, 2**14  # Variants, and the values in their trajectories.


class StackedRuns(Runs):
    """The variants' trajectories follow each other, as if they were one long one."""

    def __init__(self, runs: Runs, vary: Vary, variants: Integers) -> None:
        super().__init__(runs.engine, runs.batch)
        self._single, self._vary, self._variants = runs, vary, variants
        self.values *= len(variants)

    def run(self, points: Floats, pool: Pool, *, may_fail: bool = False) -> Trajectories:
        runs = self._vary(points, self._variants)[..., :-1].reshape(-1, points.shape[1])
        center, diverged_at = super().run(np.ascontiguousarray(runs), pool, may_fail=may_fail)
        stacked = center.reshape(len(points), -1, center.shape[-1])
        return Trajectories(stacked, diverged_at.reshape(len(points), -1).max(axis=1))

    @cached_property
    def seconds(self) -> float:
        return len(self._variants) * self._single.seconds


def groups_of(variants: int, runs: Runs) -> Sequence[Integers]:
    most = max(1, min(MOST_VALUES // runs.values, MOST_TOGETHER))
    return np.array_split(np.arange(variants), -(-variants // most))


def refusing_nan(measures: Measures) -> Evaluation:
    def evaluate(runs: Floats, trajectories: Floats) -> Floats:
        (values,) = measures(runs, trajectories)
        if len(failed := runs[np.isnan(values).any(axis=1)]):
            raise ValueError(
                f"quantity gives NaN for the run from {measures.varying(failed[0])}. Give it a "
                "value for every run, for example with .fillna()."
            )
        return values

    return evaluate


def search_variants(
    study: Study,
    region: ModelRegion,
    vary: Vary,
    variants: Integers,
    evaluate: Evaluation,
    count: int,
    pool: Pool,
) -> Reached:
    """Each variant's `count` values follow the last one's. `at` has the region's inputs."""

    def measure(points: Floats, trajectories: Floats) -> Floats:
        own = vary(region.centers(points), variants)
        return evaluate(own.reshape(-1, own.shape[-1]), trajectories).reshape(len(points), -1)

    stacked, settings = StackedRuns(study.runs, vary, variants), study.settings
    found = search_quantity(stacked, region, measure, count * len(variants), settings, pool)
    if len(variants) == 1 or not found.failures.tallies:
        return found._replace(failures=replace(found.failures, runs=len(variants)))
    # One variant that diverges, or uses up the runs, must not spoil the others.
    alone, quiet = variants[:, None], pool.part(0.0)
    each = [search_variants(study, region, vary, x, evaluate, count, quiet) for x in alone]
    center, ends, at, failures, _ = zip(*each, strict=True)
    return Reached(np.hstack(center), np.hstack(ends), np.hstack(at), sum(failures, Failures()))
