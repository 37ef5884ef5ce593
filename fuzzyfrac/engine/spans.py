"""How far a run goes, and which of its rows it returns. A row is a step, or one of some times."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..checks import (
    MAX_STEPS,
    Floats,
    Integers,
    as_written,
    brief,
    real_array,
    real_number,
    whole_number,
)
from ..program import forcing

WIDEST_SPAN = 1e100  # Of times from 1, and from each other.


@dataclass(frozen=True, eq=False)
class Span(ABC):
    last: int
    kept: Integers  # Ascending, each row once.

    @property
    @abstractmethod
    def divergence(self) -> str:
        """What a warning says of a run that fails, with {} for where."""

    def keeping(self, kept: Integers) -> Self:
        return replace(self, kept=kept)

    @property
    @abstractmethod
    def argument(self) -> dict[str, int | Floats]:
        """As a user gives it: `steps` or `times`."""

    @abstractmethod
    def times_of(self, rows: Integers) -> Floats | Integers: ...

    @property
    def times(self) -> Floats | Integers:
        return self.times_of(self.kept)

    @abstractmethod
    def place(self, row: int) -> str:
        """For a message."""

    @abstractmethod
    def denser(self, rows: int) -> tuple[Span, Integers]:
        """With about so many more rows, spread up to the last kept; and where the old rows are."""

    @abstractmethod
    def after(self, transient: object) -> tuple[Span, float]:
        """Keep the end of a user's `transient`, and the last row. Also the time between the two."""


@dataclass(frozen=True, eq=False)
class Steps(Span):
    dt: float = 1.0
    divergence = (
        "The centre overflowed or left a function's domain{}. Results are NaN from "
        "`diverged_at` on."
    )

    @staticmethod
    def up_to(last: int, dt: float = 1.0) -> Steps:
        """It keeps the last step alone."""
        return Steps(last, np.array([last]), dt)

    @property
    def argument(self) -> dict[str, int | Floats]:
        return {"steps": self.last}

    def times_of(self, rows: Integers) -> Floats | Integers:
        return rows if self.dt == 1 else forcing.times(rows, self.dt)

    def place(self, row: int) -> str:
        return f"at step {row}"

    def denser(self, rows: int) -> tuple[Span, Integers]:
        kept = np.union1d(self.kept, np.linspace(0, self.kept[-1], rows).astype(np.int64))
        return self.keeping(kept), np.searchsorted(kept, self.kept)

    def after(self, transient: object) -> tuple[Span, float]:
        last = whole_number("steps", self.last, 1, MAX_STEPS)
        first = whole_number(
            "transient", last // 10 if transient is None else transient, 0, last - 1
        )
        return self.keeping(np.array([first, last])), (last - first) * self.dt


@dataclass(frozen=True, eq=False)
class Times(Span):
    listed: Floats  # The time of every row, ascending.
    labels: Floats  # The same as they were given, which in float32 is a little off.
    start: float = 0.0
    is_algebraic: bool = False  # Whether some state has no derivative, or jumps like one.

    @property
    def divergence(self) -> str:
        unsolved = ", or an equation with no derivative has no solution" * self.is_algebraic
        return (
            f"The solution blew up, left a function's domain or could not be continued{unsolved}"
            "{}. Results are NaN from `diverged_at` on, which is an index into `times`."
        )

    @staticmethod
    def of(listed: Floats, start: float = 0.0, is_algebraic: bool = False) -> Times:
        return Times(len(listed) - 1, np.arange(len(listed)), listed, listed, start, is_algebraic)

    @staticmethod
    def read(times: object, start: float = 0.0, is_algebraic: bool = False) -> Times:
        t = real_array("times", as_written(times))
        if t.ndim != 1 or not t.size:
            raise ValueError(f"times must be a list of one or more times; got {brief(times)}")
        if t[0] < start:
            raise ValueError(
                f"times must be {start:g} or later, since the start is at t={start:g}; got {t[0]:g}"
            )
        if not (rises := t[1:] > t[:-1]).all():
            i = int(rises.argmin())
            raise ValueError(
                f"times must ascend; got {t[i]:g} and then {t[i + 1]:g}, at index {i + 1}"
            )
        first, last = t[int(t[0] == start < t[-1])] - start, t[-1] - start
        if last and min(first, 1) / max(last, 1) < 1 / WIDEST_SPAN:
            raise ValueError(
                f"times above 0 must lie within 100 decades of 1 and of each other; got {first:g} "
                f"to {t[-1]:g}"
            )
        return replace(
            Times.of(t + 0.0, start, is_algebraic), labels=np.asarray(times, float) + 0.0
        )

    @property
    def argument(self) -> dict[str, int | Floats]:
        return {"times": self.labels}

    def times_of(self, rows: Integers) -> Floats:
        return self.labels[rows]

    def place(self, row: int) -> str:
        return f"by t={self.listed[row]:g}"

    def denser(self, rows: int) -> tuple[Span, Integers]:
        own = self.listed[self.kept]
        more = np.union1d(own, np.linspace(self.start, own[-1], rows))
        return Times.of(more, self.start, self.is_algebraic), np.searchsorted(more, own)

    def after(self, transient: object) -> tuple[Span, float]:
        end = self.listed[-1]
        since = end / 10 if transient is None else real_number("transient", transient)
        if not 0 <= since < end:
            raise ValueError(
                f"transient must be 0 or more, and before the last time, {end:g}; got {since:g}"
            )
        return Times.read([since, end], is_algebraic=self.is_algebraic), end - since
