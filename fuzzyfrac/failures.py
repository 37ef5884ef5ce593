"""What went wrong in a batch, gathered so that a call warns once."""

from __future__ import annotations

import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol

from .checks import Floats


class DivergenceWarning(RuntimeWarning):
    """A trajectory or a cut overflowed, or left a function's domain."""


class FeasibilityWarning(RuntimeWarning):
    """`optimize` found no design that meets its requirements."""


class FitWarning(RuntimeWarning):
    """A fit did not converge, or its data cannot support what was asked."""


class IllPosedError(ValueError):
    """A run found that its equation has no meaning with these values of the parameters."""


class ToleranceWarning(RuntimeWarning):
    """`rtol` was not reached in the boxes or runs allowed, or a field's grid is too coarse."""


Kind = Literal["diverged", "unbounded", "inverted", "unproven", "unsettled", "loose"]
_DIVERGENCES: dict[Kind, str] = {
    "unbounded": "A cut overflowed or left a function's domain{}, and is (-inf, inf) from then on.",
    "inverted": "A cut turned inside out{}. The Hukuhara solution ends there, and is NaN from "
    'then on. Use method="search" for the values that trajectories reach.',
    "unproven": '"zadeh" found no finite bound{}, so a cut is (-inf, inf) from then on. No '
    "trajectory was seen to fail: `attained_lower` and `attained_upper` hold what they reach. Use "
    'method="search" for that alone.',
}


class Wording(Protocol):
    """How a run's rows are spoken of."""

    @property
    def divergence(self) -> str: ...

    def place(self, row: int) -> str: ...


class Tally(NamedTuple):
    """The runs that failed in one way."""

    runs: int = 1
    first: float = math.inf  # The earliest row; for "unsettled", the earliest time.
    limit: int = 0  # The `max_runs` if that left them "unsettled"; `max_boxes` if "loose".
    gap: float = 0.0  # For "loose": the largest, as a share of the widest cut.

    def joined(self, other: Tally) -> Tally:
        return Tally(
            self.runs + other.runs,
            min(self.first, other.first),
            max(self.limit, other.limit),
            max(self.gap, other.gap),
        )


@dataclass(frozen=True)
class Failures:
    runs: int = 0  # All of them, whether they failed or not.
    tallies: Mapping[Kind, Tally] = field(default_factory=dict)

    @classmethod
    def of(cls, diverged_at: Floats, lost_at: Floats | None = None) -> Failures:
        """From rows by run, and by run and level, with -1 for never."""
        failures = cls(len(diverged_at)).with_rows("diverged", diverged_at[:, None])
        if lost_at is None or lost_at.max() < 0:
            return failures
        # The cuts of a run that has diverged are no further news.
        return failures.with_rows(
            "unbounded", (lost_at + 1) * (lost_at != diverged_at[:, None]) - 1
        )

    def with_rows(self, kind: Kind, rows: Floats) -> Failures:
        """Add the failures at these rows, which are shaped (run, any), with -1 for never."""
        if rows.max() < 0:
            return self
        return self.with_tally(
            kind, Tally(int((rows >= 0).any(axis=1).sum()), rows[rows >= 0].min())
        )

    def with_tally(self, kind: Kind, tally: Tally) -> Failures:
        return self + Failures(0, {kind: tally})

    def __add__(self, other: Failures) -> Failures:
        tallies = dict(self.tallies)
        for kind, tally in other.tallies.items():
            tallies[kind] = tally.joined(tallies.get(kind, Tally(0)))
        return Failures(self.runs + other.runs, tallies)

    def _among(self, tally: Tally, lead: str = "") -> str:
        return f" in {tally.runs} of {self.runs} runs{lead}" if self.runs > 1 else ""

    def warn(self, span: Wording, stacklevel: int = 3) -> None:
        if not self.tallies:
            return
        templates: dict[Kind, str] = {"diverged": span.divergence, **_DIVERGENCES}
        sentences = [
            template.format(f"{self._among(tally, ', first')} {span.place(int(tally.first))}")
            for kind, template in templates.items()
            if (tally := self.tallies.get(kind))
        ]
        if sentences:
            warnings.warn(" ".join(sentences), DivergenceWarning, stacklevel)
        if tally := self.tallies.get("unsettled"):
            since = f" from t={tally.first:g} on" if tally.first < math.inf else ""
            cause, remedy = f"within max_runs={tally.limit}", ", and so may more runs"
            if not tally.limit:
                cause, remedy = "on a model so rough or wavy that new tries keep finding more", ""
            warnings.warn(
                f"rtol was not reached {cause}{self._among(tally)}, so the cuts may be too "
                f"narrow{since}. Real trajectories reach them. Narrower inputs help{remedy}.",
                ToleranceWarning,
                stacklevel,
            )
        if tally := self.tallies.get("loose"):
            gap = f"up to {100 * tally.gap:.3g}% of the widest cut"
            warnings.warn(
                f"rtol was not reached within max_boxes={tally.limit}{self._among(tally)}. "
                "The bounds hold, but their gap to the attained values is "
                f"{gap if tally.gap < math.inf else 'infinite'}. More boxes, fewer steps or "
                "narrower inputs help, unless a cut holds a singular point. For an estimate "
                'without a guarantee, use method="search".',
                ToleranceWarning,
                stacklevel,
            )
