"""Lyapunov exponents: how fast nearby trajectories part."""

from functools import partial

import numpy as np
import xarray as xr

from ..checks import require_memory, whole_number
from ..failures import Failures
from ..models.definition import require_modes
from ..models.model import Model, definition_of
from ..simulation.options import centers_of, read_start
from ..threads import Pool
from .frames import are_stiff, by_frames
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
    workers: int | None = None,
) -> xr.DataArray:
    """The largest Lyapunov exponents, per unit of time, from tangents with their whole memory.
    A fuzzy start or parameter counts as its centre.

    Args:
        model, initial, steps, times: As for `simulate`. Of `times`, only the last matters.
        count: How many exponents; at most the number of states.
        transient: The steps, or a DifferentialSystem's time, to leave out of the average;
            by default, the first tenth.
        over: As in `sweep`.
        workers: Threads; by default, the cores that this process may use.

    Returns:
        A DataArray over (…, exponent), largest first. It is NaN where the run diverges.

    >>> logistic = ff.System(lambda t, x, p: 3 * x - 4 * x**2, 1, states=["x"], operator="caputo")
    >>> round(ff.lyapunov(logistic, 0.3, 10_000).item(), 2)
    0.69
    """
    require_modes(definition_of(model).engine, "lyapunov")
    (definition, start), states = read_start(model, initial), len(model.states)
    count = whole_number("count (at most the number of states)", count, 1, states)
    span, duration = definition.engine.read_span(steps, times).after(transient)
    variations, sizes, labels = read_over(definition, over, start, ["exponent", "lyapunov"])
    starts = centers_of(start)
    require_memory(64.0 * variations.count * starts.size, "the result", "Use fewer points.")
    # The tangents begin at the starts, so those must be inputs.
    variations = definition.with_numeric_starts(variations)
    batch = definition_of(model).batch(starts, span, variations, is_strict=False)
    # An axis might lie in a subspace that the model never leaves. A random direction does not.
    directions = np.linalg.qr(np.random.default_rng(0).normal(size=(states, count)))[0]
    directions, size = np.ascontiguousarray(directions), len(batch.centers)
    logs, diverged_at = np.empty((size, 2, count)), np.empty(size)
    with Pool.create(workers, None, "lyapunov") as pool:
        stiff = are_stiff(definition, batch, directions, pool)
        for own, solve in (
            (~stiff, definition.engine.stretches),
            (stiff, partial(by_frames, definition)),
        ):
            if own.any():
                part = batch._replace(centers=batch.centers[own])
                _, diverged_at[own], logs[own] = solve(part, directions, pool.part(own.mean()))
    Failures.of(diverged_at).warn(span)

    before, after = logs.swapaxes(0, 1)
    with np.errstate(invalid="ignore"):
        rates = np.where(after == -np.inf, after, after - before) / duration
    rates[diverged_at >= 0] = np.nan
    rates = -np.sort(-rates).reshape(*sizes.values(), count)
    result = xr.DataArray(
        rates, labels, (*sizes, "exponent"), "lyapunov", {"long_name": "Lyapunov exponent"}
    )
    return result.assign_coords(exponent=np.arange(count))
