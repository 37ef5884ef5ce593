"""The main verb."""

import xarray as xr

from ..models.model import Model
from ..threads import Pool
from .options import has_spread, read_options, read_start, samples_of
from .resolution import check_grid
from .results import as_result
from .solve import solve


def simulate(
    model: Model,
    initial: object,
    steps: int | None = None,
    *,
    times: object = None,
    levels: object = None,
    keep: object = slice(None),
    method: str | None = None,
    rtol: float = 0.01,
    max_boxes: int | None = None,
    max_runs: int | None = None,
    workers: int | None = None,
    progress: bool | None = None,
) -> xr.Dataset:
    """Run a model from a fuzzy or crisp start, with its full memory.

    Args:
        model: A `Network`, a `System`, a `DifferentialSystem` or a `FieldSystem`.
        initial: x(0), shaped (state,): a FuzzyNumber, numbers, or a list that mixes both.
            The shape (n, state) runs n starts and adds a `sample` dimension. A function of `p`,
            such as `lambda p: [1 - p["i0"], p["i0"]]`, may use one number twice. A field starts
            from a number, a function `(x, p)`, or an array on its points.
        steps: How many steps to take.
        times: For a `DifferentialSystem`, in place of `steps`: the times to return. They ascend
            from 0 or later, at any spacing.
        levels: A count n, for r = k/(n-1), or the levels themselves. A count of 1 is r = 1 alone.
            The default is 101, or 1 when nothing is fuzzy.
        keep: The steps to return, as a NumPy index into 0..steps, or into `times`.
        method: "search", for the values that trajectories from the cuts can reach; "zadeh", for
            a guaranteed enclosure of those; "hukuhara", the paper's Algorithm 1 and a Network's
            default; or "hukuhara-ii", whose cuts may shrink. Other fuzzy models must name one.
        rtol: For "search", the error allowed in each end, as a fraction of that cut's width. For
            "zadeh", the gap allowed between outer and attained bounds, as a fraction of the
            widest cut at that step and state.
        max_boxes: For "zadeh", the most boxes to evaluate for one start. The default is what fits
            in a few seconds.
        max_runs: For "search", the most trajectories to run for one start.
        workers: Threads; by default, the cores that this process may use.
        progress: Whether to show a bar; by default, on long runs only.

    Returns:
        A Dataset with `lower` and `upper` (t, state, r), `center` (t, state) and `diverged_at`.
        "zadeh" adds `attained_lower` and `attained_upper`. A field's axes follow `state`.

    >>> network = ff.Network([[0.8, 0.1], [-0.1, 0.9]], [0.2, 0.1], order=[0.3, 0.25])
    >>> start = ff.triangular([0.1, -0.5], [0.5, 0.0], [0.9, 0.5])
    >>> ff.simulate(network, start, 35).center.sel(t=35).values.round(6).tolist()
    [3.126594, -2.207623]
    """
    definition, start = read_start(model, initial)
    options = read_options(
        definition,
        has_spread(definition, start),
        steps,
        times=times,
        levels=levels,
        keep=keep,
        method=method,
        rtol=rtol,
        max_boxes=max_boxes,
        max_runs=max_runs,
    )
    with Pool.create(workers, progress, "simulate") as pool:
        variables, failures = solve(definition, start, options, pool)
        center = options.ascending(variables["center"])
        check_grid(definition, initial, options.span, pool, center=center)
    failures.warn(options.span)
    return as_result(variables, definition, options, samples_of(start))
