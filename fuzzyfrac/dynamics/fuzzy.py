"""What the fuzzy parameters add to a verdict on stability: its risk, and the equilibrium's cuts."""

import warnings
from collections.abc import Callable, Iterable
from itertools import chain
from typing import TypeVar

import numpy as np

from ..checks import Flags, Floats
from ..failures import Failures, ToleranceWarning
from ..program.inputs import Selection
from ..threads import Pool
from .branch import Branches
from .field import RightHandSide

Result = TypeVar("Result")
MOST_TOGETHER, ENTRIES_TOGETHER = 128, 1024  # Searches, and entries of their Jacobians.


def along_branches(
    field: RightHandSide,
    chosen: Selection,
    rests: Floats,
    per_point: int,
    searches: Callable[[Branches, Pool], list[Result]],
    is_wanted: Flags,
    pool: Pool,
) -> dict[int, Result]:
    """By row of `rests`, the centre's equilibria. Each of the field's points has so many."""
    rows = np.flatnonzero(is_wanted)
    size = max(1, min(MOST_TOGETHER, ENTRIES_TOGETHER // field.states**2))

    def work(first: int, pool: Pool) -> list[Result]:
        own = rows[first : first + size]
        with np.errstate(all="ignore"):
            return searches(Branches(field, chosen, rests[own], own // per_point), pool)

    # Small models leave most of the work to Python, where threads only hinder each other.
    groups = pool.map(work, range(0, len(rows), size), max(1, MOST_TOGETHER // size))
    return dict(zip(rows.tolist(), chain(*groups), strict=True))


def warn_if_unsettled(failures: Iterable[Failures]) -> None:
    if tally := sum(failures, Failures()).tallies.get("unsettled"):
        warnings.warn(
            f"The search ran out at max_runs={tally.limit}, so `risk` is a lower bound, and any "
            "cuts may be too narrow. Narrower inputs help, and so may more runs.",
            ToleranceWarning,
            stacklevel=3,
        )
