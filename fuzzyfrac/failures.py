"""What went wrong in a batch, gathered so that a call warns once."""

from __future__ import annotations

import math
import warnings
from typing import NamedTuple

from .checks import Floats


class DivergenceWarning(RuntimeWarning):
    """A trajectory or a cut overflowed, or left a function's domain."""


class ToleranceWarning(RuntimeWarning):
    """`rtol` was not reached: "zadeh" ran out of boxes, or "search" out of runs."""


class Failures(NamedTuple):
    """Counts of runs, and the earliest steps."""

    runs: int = 0
    diverged: int = 0
    diverged_at: float = math.inf
    lost: int = 0
    lost_at: float = math.inf
    loose: int = 0
    gap: float = 0.0
    boxes: int = 0
    unproven: int = 0  # Runs in which "zadeh" found no finite bound, though no trajectory failed.
    unproven_at: float = math.inf
    unsettled: int = 0  # Runs in which "search" reached max_runs.
    unsettled_at: float = math.inf  # A time, not a step.
    max_runs: int = 0
    inverted: int = 0  # Runs in which a cut of "hukuhara-ii" turned inside out.
    inverted_at: float = math.inf

    @classmethod
    def of(cls, diverged_at: Floats, lost_at: Floats | None = None) -> Failures:
        """From steps by run, and by run and level, with -1 for never."""
        failures = cls(len(diverged_at))
        if diverged_at.max() >= 0:
            steps = diverged_at[diverged_at >= 0]
            failures = failures._replace(diverged=len(steps), diverged_at=steps.min())
        if lost_at is not None and lost_at.max() >= 0:
            lost = (lost_at >= 0) & (lost_at != diverged_at[:, None])
            first = lost_at.min(where=lost, initial=math.inf)
            failures = failures._replace(lost=int(lost.any(axis=1).sum()), lost_at=first)
        return failures

    def __add__(self, other: Failures) -> Failures:  # type: ignore[override]
        return Failures(
            self.runs + other.runs,
            self.diverged + other.diverged,
            min(self.diverged_at, other.diverged_at),
            self.lost + other.lost,
            min(self.lost_at, other.lost_at),
            self.loose + other.loose,
            max(self.gap, other.gap),
            max(self.boxes, other.boxes),
            self.unproven + other.unproven,
            min(self.unproven_at, other.unproven_at),
            self.unsettled + other.unsettled,
            min(self.unsettled_at, other.unsettled_at),
            max(self.max_runs, other.max_runs),
            self.inverted + other.inverted,
            min(self.inverted_at, other.inverted_at),
        )

    def _among(self, count: int, lead: str = "") -> str:
        return f" in {count} of {self.runs} runs{lead}" if self.runs > 1 else ""

    def warn(self, stacklevel: int = 3, times: Floats | None = None) -> None:
        """A differential equation's steps are indices into its `times`."""

        def at(step: float) -> str:
            return f"at step {step:.0f}" if times is None else f"by t={times[int(step)]:g}"

        sentences = []
        if self.diverged and times is not None:
            sentences.append(
                "The solution blew up, left a function's domain or could not be continued"
                f"{self._among(self.diverged, ', first')} {at(self.diverged_at)}. Results are NaN "
                "from `diverged_at` on, which is an index into `times`."
            )
        elif self.diverged:
            sentences.append(
                "The centre overflowed or left a function's "
                f"domain{self._among(self.diverged, ', first')} at step {self.diverged_at:.0f}. "
                "Results are NaN from `diverged_at` on."
            )
        if self.lost:
            sentences.append(
                f"A cut overflowed or left a function's domain{self._among(self.lost, ', first')} "
                f"{at(self.lost_at)}, and is (-inf, inf) from then on."
            )
        if self.inverted:
            sentences.append(
                f"A cut turned inside out{self._among(self.inverted, ', first')} "
                f'{at(self.inverted_at)}. The "hukuhara-ii" solution ends there, and is NaN from '
                'then on. Use method="search" for the values that trajectories reach.'
            )
        if self.unproven:
            sentences.append(
                f'"zadeh" found no finite bound{self._among(self.unproven, ", first")} at step '
                f"{self.unproven_at:.0f}, so a cut is (-inf, inf) from then on. No trajectory was "
                "seen to fail: `attained_lower` and `attained_upper` hold what they reach. "
                'Use method="search" for that alone.'
            )
        if sentences:
            warnings.warn(" ".join(sentences), DivergenceWarning, stacklevel)
        if self.unsettled:
            since = f" from t={self.unsettled_at:g} on" if self.unsettled_at < math.inf else ""
            warnings.warn(
                f"rtol was not reached within max_runs={self.max_runs}"
                f"{self._among(self.unsettled)}, so the cuts may be too narrow{since}. Real "
                "trajectories reach them. Narrower inputs help, and so may more runs.",
                ToleranceWarning,
                stacklevel,
            )
        if self.loose:
            gap = f"up to {100 * self.gap:.3g}% of the widest cut"
            warnings.warn(
                f"rtol was not reached within max_boxes={self.boxes}{self._among(self.loose)}. "
                "The bounds hold, but their gap to the attained values is "
                f"{gap if self.gap < math.inf else 'infinite'}. More boxes, fewer steps or "
                "narrower inputs help, unless a cut holds a singular point. For an estimate "
                'without a guarantee, use method="search".',
                ToleranceWarning,
                stacklevel,
            )
