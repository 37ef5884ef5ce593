"""The search for the cuts of a quantity that is computed from whole trajectories."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np

from ..checks import Floats
from ..engine.maxima import VALUES_PER_CALL, Evaluate, maximising
from ..failures import Kind, Tally
from ..threads import Pool
from .cuts import Reached, noise_of, reached
from .incumbents import Function, Incumbents, SearchOptions
from .passes import search_levels
from .points import Points
from .runs import ModelRegion, Runs
from .search import guiding_rows
from .surface import SurfaceSearch, Surrogate

# From inputs (run, input) and their trajectories (run, kept, result) to values (run, value).
Measure = Callable[[Floats, Floats], Floats]


CONFIRMED = 0.3  # In slacks, how far a real run may fall short of the surface's end.


def search_quantity(
    runs: Runs,
    region: ModelRegion,
    measure: Measure,
    count: int,
    settings: SearchOptions,
    pool: Pool,
) -> Reached:
    """`measure` gives `count` values, and sees only runs that did not diverge."""
    nudged = runs.run(region.centers(region.near_peaks()), pool.part(0.0)).center
    _, kept, results = nudged.shape
    # The states' own extremes guide the search, as the times before do for a late time.
    # A single input needs no guide, since the seeds scan its whole range.
    # On an ellipsoid each guide has a peak of its own to climb, and a smooth model needs few.
    guides = guiding_rows(results) // (8 if region.spheres and runs.is_smooth else 2)
    rows = np.unique(np.linspace(0, kept - 1, guides * (len(region.peaks) > 1)).astype(np.int64))
    size, first_failures = max(16, 4 * VALUES_PER_CALL // nudged[0].size), [np.inf]

    def run(points: Floats, pool: Pool) -> Floats:
        values = np.full((len(points), count + len(rows) * results), np.nan)
        for first in range(0, len(points), size):
            own, out = points[first : first + size], values[first : first + size]
            center, diverged_at = runs.run(region.centers(own), pool)
            out[:, count:] = center[:, rows].reshape(out[:, count:].shape)
            if (is_sound := diverged_at < 0).all():
                out[:, :count] = measure(own, center)
                continue
            first_failures.append(diverged_at[~is_sound].min())
            if is_sound.any():
                out[is_sound, :count] = measure(own[is_sound], center[is_sound])
        return values

    center = run(region.peaks[None], pool.part(0.0))[0]
    # A quantity may be a difference, and has the noise of the states that went into it.
    sizes = np.nan_to_num(abs(center[:count]), posinf=0.0)
    own_noise = (1e-13 + runs.engine.error) * sizes + 1e-300
    own_noise += 30 * np.nan_to_num(
        np.ptp(run(region.near_peaks(), pool.part(0.0))[:, :count], axis=0)
    ).clip(max=1e-12 * np.nanmax(abs(nudged)))
    of_states = noise_of(nudged, runs.engine.error, runs.problem.step.points)
    noise = np.concatenate([own_noise, of_states[rows].ravel()])
    seconds = runs.seconds + 4e-9 * nudged[0].size
    function = Function(maximising(run), center, noise, seconds, is_smooth=False)

    surfaces: list[Surrogate] = []

    def on_surface(surface: Surrogate) -> Function:
        """Trajectories that are so smooth need no guides."""
        surfaces.append(surface)

        def evaluate(points: Floats, pool: Pool) -> Floats:
            parts = np.split(points, range(size, len(points), size))
            return np.concatenate(
                [measure(x, surface(x).reshape(-1, kept, results)) for x in parts]
            )

        seconds = surface.seconds + function.seconds - runs.seconds
        return Function(maximising(evaluate), center[:count], own_noise, seconds, is_smooth=False)

    # The surface is of the trajectories: a quantity such as a peak has kinks where they have none.
    states = Function(
        function.maximise, nudged[0].ravel(), of_states.ravel(), runs.seconds, runs.is_smooth
    )
    trial, incumbents = (
        SurfaceSearch(partial(runs.at_nodes, region), states, region, settings),
        None,
    )
    if has_center := len(first_failures) == 1:
        with suppress(ValueError):  # The surface may just leave the quantity's domain.
            incumbents = trial.search(on_surface, pool, with_inputs=count)
    if not (incumbents and _made_real(incumbents, run, trial, pool.part(0.0))):
        surfaces.clear()
        incumbents = Incumbents(function, region, trial.left, pool, with_inputs=count)
        if has_center:
            search_levels(incumbents, is_rough=trial.has_failed)
    found = reached(incumbents, settings)._replace(surface=surfaces[-1] if surfaces else None)
    if not has_center:
        found.ends[:] = np.nan
    if len(first_failures) == 1:
        return found
    kind: Kind = "unbounded" if has_center else "diverged"
    return found._replace(failures=found.failures.with_tally(kind, Tally(1, min(first_failures))))


def _made_real(incumbents: Incumbents, run: Evaluate, trial: SurfaceSearch, pool: Pool) -> bool:
    """Replace a surface's ends by the real runs at their inputs. False if any falls far short."""
    levels, _, count, inputs = incumbents.reached_at.shape
    points, places = Points.of(incumbents.reached_at.reshape(-1, inputs)).distinct()
    if len(points.at) > (trial.left.max_runs or np.inf) / 2:
        return False
    trial.runs += len(points.at)
    real = run(points.at, pool)[places.reshape(levels, 2, count), np.arange(count)] * [[-1], [1]]
    best = incumbents.best.reshape(levels, 2, -1)[..., :count]
    slack = np.array([incumbents.slack(level)[:count] for level in range(levels)])[:, None]
    is_close = bool(((real == best) | (abs(real - best) <= CONFIRMED * slack)).all())
    best[:] = real
    incumbents.nest()
    return is_close
