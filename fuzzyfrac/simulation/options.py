"""The arguments that `simulate` and `sweep` share, checked and put in one form."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ..checks import (
    MAX_STEPS,
    Floats,
    Integers,
    brief,
    instance_of,
    one_of,
    positive_number,
    real_array,
    require_memory,
    unit_interval,
    whole_number,
)
from ..fuzzy.number import FuzzyNumber, as_fuzzy
from ..labels import by_state
from ..models.differential import DifferentialSystem
from ..models.model import Model
from ..models.network import Network

DEFAULT_LEVELS = 101
WIDEST_SPAN = 1e100  # Of a differential equation's times, and their ratio.
MAX_LEVELS = 1_000_001
METHODS = ("hukuhara", "hukuhara-ii", "search", "zadeh")
SMALLER_RESULT = "Return fewer steps with `keep`; a sweep can also `reduce` or `store` its blocks."


@dataclass(frozen=True)
class Options:
    steps: int  # With `times`, the last index into those.
    times: Floats | None
    levels: Floats
    kept: Integers  # Ascending, each step once.
    arrangement: Integers | None  # Positions in `kept`, if `keep` asked for another order.
    method: str
    rtol: float
    max_boxes: int | None
    max_runs: int | None
    is_fuzzy: bool
    is_strict: bool = True  # Whether a run that the solver gives up is an error. Not in a sweep.

    @property
    def span(self) -> int | Floats:
        return self.steps if self.times is None else self.times

    @property
    def has_rtol(self) -> bool:
        return self.method in ("search", "zadeh")


def check_model(model: object) -> None:
    instance_of("model", model, Model, "an ff.Network, an ff.System or an ff.DifferentialSystem")


def read_initial(model: Model, initial: object, name: str = "initial") -> FuzzyNumber:
    """The starts, shaped (state,) or (sample, state)."""
    check_model(model)
    start, states = (
        as_fuzzy(name, by_state(name, initial, model.states, 1, model.outputs)),
        len(model.states),
    )
    if states == 1 and not start.ndim:
        return start[None]
    if start.ndim not in (1, 2) or start.shape[-1] != states or not len(start):
        raise ValueError(
            f"{name} must have shape ({states},), or (samples, {states}) for many starts; "
            f"got shape {start.shape}"
        )
    return start


def read_options(
    model: Model,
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
    steps, times = read_span(model, steps, times)
    if times is not None and (method == "zadeh" or (method is None and is_fuzzy)):
        raise ValueError(
            (
                'method="zadeh" cannot bound the error of a DifferentialSystem\'s solver.'
                if method
                else "method must be named for a fuzzy DifferentialSystem."
            )
            + ' Use method="search" for the values that trajectories from the cuts can reach, or '
            '"hukuhara" or "hukuhara-ii" for a solution under that derivative.'
        )
    if method is None and is_fuzzy and not isinstance(model, Network):
        raise ValueError(
            'method must be named for a fuzzy System. Use method="search" for the values that '
            "trajectories from the cuts can reach, unless you want the paper's solution, which is "
            '"hukuhara", or a guarantee, which is "zadeh".'
        )
    return Options(
        steps,
        times,
        read_levels((DEFAULT_LEVELS if is_fuzzy else 1) if levels is None else levels),
        *_read_keep(keep, steps),
        method=METHODS[0] if method is None else one_of("method", method, METHODS),
        rtol=positive_number("rtol", rtol),
        max_boxes=None if max_boxes is None else whole_number("max_boxes", max_boxes, 1, 10**8),
        max_runs=None if max_runs is None else whole_number("max_runs", max_runs, 1, 10**12),
        is_fuzzy=is_fuzzy,
    )


def read_span(model: Model, steps: object, times: object) -> tuple[int, Floats | None]:
    """Whichever of the two the model takes. With times, the steps are their last index."""
    if not isinstance(model, DifferentialSystem):
        if times is not None:
            raise TypeError(
                f"times is for a DifferentialSystem. A {type(model).__name__} takes steps, a whole "
                "number; `keep` picks which of them to return."
            )
        return whole_number("steps", steps, 0, MAX_STEPS), None
    if steps is not None or times is None:
        raise TypeError(
            "a DifferentialSystem picks its own steps. In place of steps, pass the times to "
            "return by name, as in times=np.linspace(0, 20, 201)."
        )
    t = real_array("times", times)
    if t.ndim != 1 or not t.size:
        raise ValueError(f"times must be a list of one or more times; got {brief(times)}")
    if t[0] < 0:
        raise ValueError(f"times must be 0 or later, since the start is at t=0; got {t[0]:g}")
    if not (rises := t[1:] > t[:-1]).all():
        i = int(rises.argmin())
        raise ValueError(f"times must ascend; got {t[i]:g} and then {t[i + 1]:g}, at index {i + 1}")
    if t[-1] and not (first := t[int(t[0] == 0)]) / max(1, t[-1]) >= 1 / WIDEST_SPAN:
        raise ValueError(
            f"times above 0 must lie within 100 decades of 1 and of each other; got {first:g} "
            f"to {t[-1]:g}"
        )
    return len(t) - 1, t + 0.0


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
