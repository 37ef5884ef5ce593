"""Lyapunov exponents: how fast nearby trajectories part."""

from dataclasses import replace

import numpy as np
import xarray as xr

from ..checks import MAX_STEPS, real_number, require_memory, whole_number
from ..failures import Failures
from ..fuzzy.number import shape_of
from ..models.model import Model
from ..simulation.engines import stretches
from ..simulation.options import Options, read_initial, read_options, read_span
from ..simulation.solve import batch_for
from ..threads import Pool
from .points import read_over


def lyapunov(
    model: Model,
    initial: object,
    steps: int | None = None,
    *,
    times: object = None,
    count: int = 1,
    transient: float | None = None,
    over: object = None,
) -> xr.DataArray:
    """The largest Lyapunov exponents, per unit of time, from tangents with their whole memory.

    Args:
        model, initial, steps, times: As for `simulate`. Anything fuzzy counts as its centre.
            Of `times`, only the last matters.
        count: How many exponents; at most the number of states.
        transient: The steps, or a DifferentialSystem's time, to leave out of the average;
            by default, the first tenth.
        over: As in `sweep`.

    Returns:
        A DataArray over (…, exponent), largest first. It is NaN where the run diverges.

    >>> logistic = ff.System(lambda t, x, p: 3 * x - 4 * x**2, 1, states=["x"], operator="caputo")
    >>> round(ff.lyapunov(logistic, 0.3, 10_000).item(), 2)
    0.69
    """
    start, states = read_initial(model, initial), len(model.states)
    count = whole_number("count (at most the number of states)", count, 1, states)
    options, duration = _read_window(model, steps, times, transient)
    variations, sizes, labels = read_over(model, over, len(start) if start.ndim == 2 else None)
    starts = np.atleast_2d(shape_of(start).center)
    require_memory(64.0 * variations.count * starts.size, "the result", "Use fewer points.")
    batch = batch_for(model, starts, options, variations)
    # An axis might lie in a subspace that the model never leaves. A random direction does not.
    directions = np.linalg.qr(np.random.default_rng(0).normal(size=(states, count)))[0]
    with Pool.create(progress=None, label="lyapunov") as pool:
        out = stretches(batch, np.ascontiguousarray(directions), pool)
    Failures.of(out.diverged_at).warn(times=options.times)

    before, after = out.logs.swapaxes(0, 1)
    with np.errstate(invalid="ignore"):
        rates = np.where(after == -np.inf, after, after - before) / duration
    rates[out.diverged_at >= 0] = np.nan
    rates = -np.sort(-rates).reshape(*sizes.values(), count)
    result = xr.DataArray(
        rates, labels, (*sizes, "exponent"), "lyapunov", {"long_name": "Lyapunov exponent"}
    )
    return result.assign_coords(exponent=np.arange(count))


def _read_window(
    model: Model, steps: object, times: object, transient: object
) -> tuple[Options, float]:
    """A run that returns the two ends of the average, and the time between them."""
    last, t = read_span(model, steps, times)
    if t is None:
        last = whole_number("steps", last, 1, MAX_STEPS)
        first = (
            last // 10 if transient is None else whole_number("transient", transient, 0, last - 1)
        )
        return read_options(model, False, last, keep=[first, last]), (last - first) * model.dt
    since = t[-1] / 10 if transient is None else real_number("transient", transient)
    if not 0 <= since < t[-1]:
        raise ValueError(
            f"transient must be 0 or more, and before the last time, {t[-1]:g}; got {since:g}"
        )
    options = read_options(model, False, None, times=[since, t[-1]])
    return replace(options, is_strict=False), t[-1] - since
