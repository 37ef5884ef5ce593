"""method="search": the cuts that real trajectories reach, level by level."""

from __future__ import annotations

from typing import NamedTuple

from ..engine.evaluators.hukuhara import Envelopes, Spreads
from ..failures import Failures
from ..threads import Pool
from .runs import Runs


class Settings(NamedTuple):
    rtol: float
    max_runs: int | None


def typical_seconds(runs: Runs, levels: int) -> float:
    return 0.02 + (5000 + 100 * levels) * runs.seconds


def fill_by_search(
    out: Envelopes, runs: Runs, spreads: Spreads, settings: Settings, pool: Pool
) -> Failures:
    raise NotImplementedError
