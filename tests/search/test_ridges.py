"""The search where extremes lie on narrow ridges, or at corners that lead for a few levels."""

import contextlib
import itertools
import tracemalloc

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import direct
from scipy.optimize import linprog

import fuzzyfrac as ff
from fuzzyfrac.engine.maxima import maximising
from fuzzyfrac.search.climb import Climb
from fuzzyfrac.search.incumbents import Function, Incumbents, SearchOptions
from fuzzyfrac.search.lines import Lines
from fuzzyfrac.search.points import Points
from fuzzyfrac.search.region import Region
from fuzzyfrac.search.scan import Scan
from fuzzyfrac.search.warm_start import Leaders
from fuzzyfrac.threads import Pool

T = ff.triangular


def ridge(seed, thickness=1e-7):
    """One step gives a cliff along a plane, with a thin crest on it whose height is linear.

    Also gives the exact upper end at any level.
    """
    rng = np.random.default_rng(seed)
    normal, slope = rng.uniform(0.3, 1, 5) * rng.choice([-1, 1], 5), rng.uniform(-0.3, 0.3, 5)

    def rhs(t, x, p):
        y = np.stack([p[name] for name in "abcde"])
        across = np.tanh(normal @ y / thickness)
        return [across / 2 + (2 + slope @ y) * (1 - across**2) - x[0]]

    def upper(r):
        crest = 2 - linprog(-slope, A_eq=[normal], b_eq=[0], bounds=(r - 1, 1 - r)).fun
        return crest + 1 / (16 * crest)

    params = dict.fromkeys("abcde", T(-1, 0, 1))
    return ff.System(rhs, 1, states=1, operator="caputo", params=params), upper


@pytest.mark.slow
@settings(max_examples=5)
@given(st.integers(0, 10**6), st.sampled_from([1e-3, 1e-9]))
def test_a_crest_is_followed_to_its_top_at_every_level(seed, thickness):
    model, upper = ridge(seed, thickness)
    cut = ff.simulate(model, 0, 1, method="search", levels=11).isel(t=1, state=0, r=slice(-1))
    exact = np.array([upper(r) for r in cut.r.values])
    assert (exact - cut.upper <= 0.01 * (exact + 0.5)).all()
    assert (cut.upper <= exact + thickness).all()


@pytest.mark.slow
def test_propagate_gives_the_inputs_on_the_crest():
    model, upper = ridge(1)
    top = ff.propagate(lambda x: x.isel(t=1, state=0), model, 0, 1, levels=[0]).isel(r=0)
    assert top.upper == pytest.approx(upper(0), abs=0.01 * (upper(0) + 0.5))
    inputs = dict(zip(top.input.values, top.upper_at.values, strict=True))
    assert ff.simulate(model.replace(**inputs), 0, 1).center[1, 0] == top.upper


@pytest.mark.slow
@pytest.mark.parametrize("max_runs", [3000, 20_000, 60_000])
def test_max_runs_holds_while_levels_run_side_by_side(max_runs):
    counts = []

    def quantity(x):
        counts.append(x.sizes["run"])
        return x.isel(t=1, state=0)

    with pytest.warns(ff.ToleranceWarning, match=f"max_runs={max_runs},"):
        ff.propagate(quantity, ridge(1)[0], 0, 1, max_runs=max_runs)
    assert sum(counts) <= max_runs + 20  # A few runs at the peaks come first.


@pytest.mark.slow
@pytest.mark.parametrize("max_runs", [None, 30_000])
def test_the_threads_do_not_change_a_ridges_cuts(max_runs):
    call, options = (ridge(2)[0], 0, 1), {"method": "search", "levels": 12, "max_runs": max_runs}
    with pytest.warns(ff.ToleranceWarning) if max_runs else contextlib.nullcontext():
        one, three = (ff.simulate(*call, workers=n, **options) for n in (1, 3))
    xr.testing.assert_equal(one, three)


def network(seed, sizes):
    """The system, its start, and its literal runs from starts shaped (state, run)."""
    rng = np.random.default_rng(seed)
    weights = rng.normal(0, 2 / np.sqrt(states := int(rng.integers(*sizes))), (states, states))
    peaks = rng.uniform(-0.9, 0.9, states)

    def rhs(t, x, p=None):
        return weights @ np.tanh(x) - x

    model = ff.System(rhs, 0.8, states=states, operator="caputo", dt=0.1)
    return (
        model,
        T(peaks - 0.3, peaks, peaks + 0.3),
        lambda x: direct(rhs, 0.8, x, 150, "caputo", 0.1),
    )


def corners_of(start, r):
    return np.transpose(list(itertools.product(*zip(*start.cut(r), strict=True))))


def miss(cut, runs):
    outside = np.maximum(cut.lower - runs.min(axis=-1), runs.max(axis=-1) - cut.upper)
    return (outside / (cut.upper - cut.lower)).max()


@pytest.mark.slow
def test_runs_that_linger_between_two_stable_states():
    """Bisection finds them on each edge whose ends go to different states."""
    model, start, run = network(4017, (3, 9))
    cut = ff.simulate(model, start, 150, method="search", levels=11).isel(r=0)
    corners = corners_of(start, 0)
    ends = run(corners)[-1]
    first, second = np.nonzero(np.triu((corners[:, :, None] != corners[:, None]).sum(axis=0) == 1))
    parting = np.argsort(-abs(ends[:, first] - ends[:, second]).max(axis=0))[:60]
    first, second = first[parting], second[parting]
    a, b = corners[:, first], corners[:, second]
    for _ in range(16):
        runs = run(middle := (a + b) / 2)
        assert miss(cut, runs) < 0.01
        to_a, to_b = (abs(runs[-1] - ends[:, x]).max(axis=0) for x in (first, second))
        a, b = np.where(to_a < to_b, middle, a), np.where(to_a < to_b, b, middle)


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "r"), [(96, 0.2), (50, 0.94), (0, 0.96)])
def test_a_corner_between_two_leaders(seed, r):
    model, start, run = network(seed, (5, 11))
    sol = ff.simulate(model, start, 150, method="search")
    assert miss(sol.sel(r=r), run(corners_of(start, r))) < 0.01


@pytest.mark.slow
def test_a_scan_of_chaos_ends_in_bounded_memory():
    def rhs(t, x, p):
        return [1 - p["a"] * abs(x[0]) + x[1] - x[0], x[0] / 2 - x[1]]

    model = ff.System(rhs, 1, states=2, operator="caputo", params={"a": T(1.6, 1.65, 1.7)})
    call, options = (model, [T(0, 0.05, 0.1), 0]), {"method": "search", "levels": [0]}
    ff.simulate(*call, 1, **options)
    tracemalloc.start()
    with pytest.warns(ff.ToleranceWarning, match=r"too narrow from t=\d\d on"):
        ff.simulate(*call, 100, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 400e6


def test_runs_that_give_out_at_a_cliff_leave_a_doubt():
    cliff = maximising(lambda inputs, pool: 1.0 * (inputs[:, :1] > 0.3))
    function = Function(cliff, np.ones(1), np.full(1, 1e-9), 1e-6, is_smooth=True)
    box, peak = Region(np.full(2, 0.5), np.full((2, 1, 2), 0.5)), Points.of(np.array([[0.3, 1.0]]))
    with Pool.create(1) as pool:
        incumbents = Incumbents(function, box, SearchOptions(0.01, 24), pool)
        incumbents.best[0] = 0, 1
        incumbents.leaders[0] = Leaders.of(0, peak, np.zeros(2, np.int64))
        Scan(Climb(incumbents, 0, None)).search(Lines.across(peak))
    assert incumbents.budget.is_in_doubt
    assert 2 < incumbents.budget.spent <= 24


def test_a_ridge_at_the_last_level_before_it_leaves_the_box():
    """It crosses one edge ever nearer to the corner, and at r = 0.18 the end falls off a cliff."""
    rng = np.random.default_rng(7007)
    weights = rng.normal(0, 1, (states := rng.integers(3, 5), states))
    peaks = rng.uniform(-0.9, 0.9, states)

    def rhs(t, x, p=None):
        return weights @ np.clip(x, -0.5, 0.5) - x

    model = ff.System(rhs, 0.8, states=4, operator="caputo", dt=0.5)
    start = T(peaks - 0.3, peaks, peaks + 0.3)
    sol, (low, high) = ff.simulate(model, start, 30, method="search"), start.cut(0.17)
    corner = np.where([0, 0, 1, 0], high, low)
    edge = corner[:, None] + np.outer([0, 0, 0, 1], np.linspace(0, 0.03, 3001))
    assert miss(sol.sel(r=0.17), direct(rhs, 0.8, edge, 30, "caputo", 0.5)) < 0.01
