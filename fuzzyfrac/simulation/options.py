"""The arguments that `simulate` and `sweep` share, checked and put in one form."""

from collections.abc import Container, Hashable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from ..checks import Floats, Integers, brief, require_memory, unit_interval, whole_number
from ..engine.spans import Span
from ..fuzzy.number import FuzzyNumber, as_fuzzy, shape_of
from ..models.definition import Definition
from ..models.functions import functions_in, with_start
from ..models.model import Model, definition_of
from .methods import Method, read_method

DEFAULT_LEVELS = 101
MAX_LEVELS = 1_000_001
SMALLER_RESULT = "Return fewer steps with `keep`; a sweep can also `reduce` or `store` its blocks."


@dataclass(frozen=True)
class Options:
    span: Span
    arrangement: Integers | None  # Positions in the span's `kept`, if `keep` has another order.
    levels: Floats
    method: Method
    is_fuzzy: bool
    is_strict: bool = True  # Whether a run that the solver gives up is an error. Not in a sweep.

    @property
    def rows(self) -> Integers:
        """Those of the result, in its order."""
        return self.span.kept if self.arrangement is None else self.span.kept[self.arrangement]

    def ascending(self, values: NDArray[np.generic]) -> Floats:
        """A result's values, shaped (point, row, …), at the span's `kept`."""
        if self.arrangement is not None:
            values = values[:, np.unique(self.arrangement, return_index=True)[1]]
        return np.asarray(values, float)

    @property
    def times(self) -> Floats | Integers:
        return self.span.times_of(self.rows)


def read_start(
    model: Model, initial: object, name: str = "initial"
) -> tuple[Definition, FuzzyNumber]:
    """As `read_initial`, with the definition to run: it computes a start that reads `params`."""
    definition = definition_of(model)
    if functions_in(initial):
        definition, initial = with_start(definition, name, initial)
    return definition, read_initial(definition, initial, name)


def read_initial(model: Definition, initial: object, name: str = "initial") -> FuzzyNumber:
    """The starts, shaped (state,) or (sample, state)."""
    start, states = as_fuzzy(name, model.layout.by_state(name, initial)), model.layout.count
    if states == 1 and not start.ndim:
        return start[None]
    if start.ndim not in (1, 2) or start.shape[-1] != states or not len(start):
        raise ValueError(
            f"{name} must have shape ({states},), or (samples, {states}) for many starts; "
            f"got shape {start.shape}"
        )
    return start


def centers_of(start: FuzzyNumber) -> Floats:
    """Shaped (sample, state), even for one start."""
    return np.atleast_2d(shape_of(start).center)


def samples_of(start: FuzzyNumber) -> dict[Hashable, int]:
    """The dimension that many starts add to a result."""
    return {"sample": len(start)} if start.ndim == 2 else {}


def has_spread(model: Definition, start: FuzzyNumber, varied: Container[int] = ()) -> bool:
    """A parameter that is `varied` takes crisp values, so it has none."""
    is_left = any(index not in varied for index in model.table.fuzzy_indices)
    return is_left or bool(shape_of(start).has_spread().any())


def read_options(
    model: Definition,
    is_fuzzy: bool,
    steps: object,
    *,
    times: object = None,
    levels: object = None,
    keep: object = slice(None),
    method: object = None,
    rtol: object = 0.01,
    max_boxes: object = None,
    max_runs: object = None,
) -> Options:
    span = model.engine.read_span(steps, times)
    chosen = read_method(model, is_fuzzy, method, rtol, max_boxes, max_runs)
    r = read_levels((DEFAULT_LEVELS if is_fuzzy else 1) if levels is None else levels)
    kept, arrangement = _read_keep(keep, span.last)
    return Options(span.keeping(kept), arrangement, r, chosen, is_fuzzy)


def read_levels(levels: object) -> Floats:
    if isinstance(levels, int | np.integer):
        return _even_levels(whole_number("levels", levels, 1, MAX_LEVELS))
    if isinstance(levels, np.ndarray) and levels.dtype == float and levels.ndim == 1:
        return _levels_from_bytes(levels.tobytes())
    return _listed_levels(levels)


@lru_cache(maxsize=8)
def _levels_from_bytes(data: bytes) -> Floats:
    """Checking the levels would be a tenth of a short run."""
    return _listed_levels(np.frombuffer(data))


def _listed_levels(levels: object) -> Floats:
    r = unit_interval("levels (an integer count, or a list of r)", levels)
    if r.ndim != 1 or not 0 < r.size <= MAX_LEVELS:
        raise ValueError(
            f"levels must be an integer count or a list of 1 to {MAX_LEVELS:,} levels, such as "
            f"[0.5]; got {brief(levels)}"
        )
    return np.unique(r)


@lru_cache(maxsize=8)
def _even_levels(count: int) -> Floats:
    # Dividing gives the double nearest to 0.3, which `sel` needs. linspace does not.
    return np.arange(count) / (count - 1) if count > 1 else np.ones(1)


def _read_keep(keep: object, steps: int) -> tuple[Integers, Integers | None]:
    try:
        if isinstance(keep, slice):
            span = range(steps + 1)[keep]
            require_memory(32 * len(span), "the result", SMALLER_RESULT)
            chosen = np.arange(span.start, span.stop, span.step)
            if len(span) and span.step > 0:
                return chosen, None
        else:
            chosen = np.atleast_1d(np.asarray(keep))
            if chosen.dtype == bool and chosen.shape == (steps + 1,):
                chosen = np.flatnonzero(chosen)
    except (TypeError, ValueError):
        chosen = np.arange(0)
    if chosen.dtype.kind not in "iu" or chosen.ndim != 1 or not chosen.size:
        raise ValueError(
            f"keep must pick some of the steps 0..{steps} with integers, a slice or a mask, "
            f"such as [-1] or slice(None, None, 100); got {brief(keep)}"
        )
    if int(chosen.max()) > steps or int(chosen.min()) < -steps - 1:
        raise ValueError(f"keep must lie within the steps 0..{steps}; got {brief(keep)}")
    chosen = chosen.astype(np.int64) % (steps + 1)
    if (chosen[1:] > chosen[:-1]).all():
        return chosen, None
    return np.unique(chosen, return_inverse=True)
