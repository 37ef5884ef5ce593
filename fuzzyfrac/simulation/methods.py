"""The meanings that a fuzzy solution can have: one class for each `method`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar

import numpy as np

from ..bounds import zadeh
from ..checks import Floats, one_of, positive_number, whole_number
from ..engine.problem import Batch
from ..engine.protocol import Ability, Engine
from ..engine.results import Envelopes, empty_envelopes
from ..failures import Failures
from ..models.definition import Definition
from ..search import search
from ..search.incumbents import SearchOptions
from ..search.runs import FuzzyColumns, Runs
from ..threads import Pool

Arrays = dict[str, Floats]  # The first axis of each runs over points.


@dataclass(frozen=True)
class Method(ABC):
    """Its fields are the options that its results depend on."""

    name: ClassVar[str]
    purpose: ClassVar[str]
    revision: ClassVar[int] = 1  # It goes up when a release mends results, so that stores recheck.
    ends: ClassVar[tuple[str, ...]] = ("lower", "upper")  # The results that have levels.

    @property
    def attributes(self) -> dict[Hashable, str | float]:
        """What a result says of it."""
        return {"method": self.name}

    def needs(self, is_fuzzy: bool) -> list[Ability]:
        return ["cuts", "intervals"] if is_fuzzy else ["cuts"]

    def check(self, engine: Engine, batch: Batch) -> None:
        """Refuse points that it has no meaning for."""
        inputs, fuzzy = batch.problem.inputs, batch.problem.fuzzy
        is_lag = bool(fuzzy) and not set(fuzzy).isdisjoint(inputs.behind_lags)
        if is_lag or (fuzzy and not set(fuzzy).isdisjoint(inputs.behind_orders)):
            timing = "lag or time of a dose" if batch.problem.step.doses[0] else "lag"
            feature = timing if is_lag else "order"
            raise ValueError(
                f'method="{self.name}" cannot take a fuzzy {feature}. Use method="search".'
            )

    def seconds(self, engine: Engine, batch: Batch, levels: int) -> float:
        """Roughly, for one point of a large sweep."""
        return engine.seconds(batch, levels)

    def empty(self, shape: tuple[int, int, int], levels: int) -> Arrays:
        return empty_envelopes(shape, levels)._asdict()

    @abstractmethod
    def fill(
        self, out: Arrays, engine: Engine, batch: Batch, fuzzy: FuzzyColumns, pool: Pool
    ) -> Failures:
        """`out` is the batch's part of what `empty` gave."""


def _envelopes(arrays: Arrays) -> Envelopes:
    return Envelopes._make(map(arrays.__getitem__, Envelopes._fields))


class Hukuhara(Method):
    """Algorithm 1 of the paper."""

    name, purpose = "hukuhara", "the paper's solution"

    def fill(
        self, out: Arrays, engine: Engine, batch: Batch, fuzzy: FuzzyColumns, pool: Pool
    ) -> Failures:
        return engine.cuts(_envelopes(out), batch, fuzzy.spreads, False, pool)


class SecondHukuhara(Method):
    name, purpose = "hukuhara-ii", "a solution whose cuts may shrink"
    revision = 2

    def check(self, engine: Engine, batch: Batch) -> None:
        super().check(engine, batch)
        highest = batch.problem.inputs.orders_at(batch.changes).max(initial=0)
        if engine.operator == "riemann-liouville" or highest > 1 + 1e-13:
            raise ValueError(
                'method="hukuhara-ii" needs operator="caputo" and orders up to 1; got '
                f'"{engine.operator}" and an order of {highest:g}. Use method="search".'
            )

    def fill(
        self, out: Arrays, engine: Engine, batch: Batch, fuzzy: FuzzyColumns, pool: Pool
    ) -> Failures:
        return engine.cuts(_envelopes(out), batch, fuzzy.spreads, True, pool)


@dataclass(frozen=True)
class Extension(Method):
    """Zadeh's extension principle, to within a tolerance."""

    rtol: float

    @property
    def attributes(self) -> dict[Hashable, str | float]:
        return super().attributes | {"rtol": self.rtol}


@dataclass(frozen=True)
class Search(Extension):
    max_runs: int | None

    name, purpose = "search", "the values that trajectories from the cuts can reach"
    revision = 3

    @property
    def settings(self) -> SearchOptions:
        return SearchOptions(self.rtol, self.max_runs)

    def needs(self, is_fuzzy: bool) -> list[Ability]:
        return []

    def check(self, engine: Engine, batch: Batch) -> None:
        """Crisp runs are all that it takes."""

    def seconds(self, engine: Engine, batch: Batch, levels: int) -> float:
        return search.typical_seconds(engine.seconds(batch), levels)

    def empty(self, shape: tuple[int, int, int], levels: int) -> Arrays:
        by_level, envelopes = search.empty_ends(shape, levels)
        return {"by_level": by_level, **envelopes._asdict()}

    def fill(
        self, out: Arrays, engine: Engine, batch: Batch, fuzzy: FuzzyColumns, pool: Pool
    ) -> Failures:
        runs = Runs(engine, batch)
        return search.fill(out["by_level"], _envelopes(out), runs, fuzzy, self.settings, pool)


@dataclass(frozen=True)
class Zadeh(Extension):
    """Around correlated inputs it takes the box, for the attained values as well as the bounds."""

    max_boxes: int | None

    name, purpose = "zadeh", "a guarantee"
    ends = ("lower", "upper", "attained_lower", "attained_upper")

    def needs(self, is_fuzzy: bool) -> list[Ability]:
        return [*super().needs(is_fuzzy), "guarantees"]

    def seconds(self, engine: Engine, batch: Batch, levels: int) -> float:
        return engine.seconds(batch, levels) + zadeh.typical_seconds(batch, levels, self.max_boxes)

    def empty(self, shape: tuple[int, int, int], levels: int) -> Arrays:
        return super().empty(shape, levels) | {x: np.empty((*shape, levels)) for x in self.ends[2:]}

    def fill(
        self, out: Arrays, engine: Engine, batch: Batch, fuzzy: FuzzyColumns, pool: Pool
    ) -> Failures:
        attained, runs = [out[name] for name in self.ends[2:]], Runs(engine, batch)
        return zadeh.fill(_envelopes(out), attained, runs, fuzzy, self.rtol, self.max_boxes, pool)


@lru_cache(maxsize=8)
def _methods(rtol: float, max_boxes: int | None, max_runs: int | None) -> dict[str, Method]:
    each = Search(rtol, max_runs), Hukuhara(), SecondHukuhara(), Zadeh(rtol, max_boxes)
    return {method.name: method for method in each}


def read_method(
    model: Definition,
    is_fuzzy: bool,
    name: object,
    rtol: object,
    max_boxes: object,
    max_runs: object,
) -> Method:
    methods = _methods(
        positive_number("rtol", rtol),
        None if max_boxes is None else whole_number("max_boxes", max_boxes, 1, 10**8),
        None if max_runs is None else whole_number("max_runs", max_runs, 1, 10**12),
    )

    def obstacle(method: Method) -> str | None:
        return next(filter(None, map(model.engine.lacks, method.needs(is_fuzzy))), None)

    if name is None:
        name = model.default_method or (None if is_fuzzy else Hukuhara.name)
    if name is None:
        problem = f"method must be named for a fuzzy {model.kind}"
    elif reason := obstacle(method := methods[one_of("method", name, methods)]):
        problem = f'method="{name}" cannot {reason}'
    else:
        return method
    choices = [f'"{x.name}" for {x.purpose}' for x in methods.values() if not obstacle(x)]
    raise ValueError(f"{problem}. Use method={'; or '.join(choices)}.")
