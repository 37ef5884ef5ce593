"""`first_time`, and its "never" through cuts, summaries and plots."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import fuzzyfrac as ff

WAVE = xr.DataArray([0.0, 4, 2, -6, 8], {"t": [0, 1, 3, 4, 6]})


@pytest.mark.parametrize(
    ("limits", "time"),
    [
        ({"above": 1}, 0.25),
        ({"above": 4}, 4 + 10 / 7),
        ({"above": 0}, 0),
        ({"above": -1}, 0),
        ({"above": 8}, np.inf),
        ({"below": -2}, 3.5),
        ({"above": 5, "below": -2}, 3.5),
        ({"above": 9, "below": -9}, np.inf),
        ({"above": 2, "below": 3}, 0.5),
        ({"above": -4, "below": -2}, 3.5),
        ({"above": 6 - WAVE.t}, 4 + 16 / 16),
    ],
)
def test_the_first_crossing_is_interpolated(limits, time):
    for x in (WAVE, WAVE[::-1], WAVE.astype(int), WAVE.chunk(t=2)):
        assert float(ff.first_time(x, **limits)) == pytest.approx(time)


def test_limits_by_state_and_with_dimensions_of_their_own():
    both = xr.concat([WAVE, 2 * WAVE], pd.Index(["a", "b"], name="state"))
    for limit in ([1, 4], {"b": 4, "a": 1}, xr.DataArray([1, 4], {"state": ["a", "b"]})):
        assert ff.first_time(both, above=limit).values.tolist() == [0.25, 0.5]
    found = ff.first_time(both, above=xr.DataArray([2, 12], dims="limit"))
    assert found.dims == ("state", "limit")
    np.testing.assert_allclose(found, [[0.5, np.inf], [0.25, 4 + 12 / 7]])


def test_gaps_infinities_and_dates():
    gap = WAVE.where(WAVE.t != 3)
    assert ff.first_time(gap, above=1) == ff.first_time(gap, above=1, below=-9) == 0.25
    assert np.isnan(ff.first_time(gap, above=5))
    assert ff.first_time(gap.fillna(np.inf), above=5) == 3
    dated = WAVE.assign_coords(t=pd.date_range("2030-01-01", periods=5))
    assert ff.first_time(dated, above=1) == np.datetime64("2030-01-01T06")
    assert np.isnat(ff.first_time(dated, above=9).values)
    with pytest.raises(ValueError, match="x must run over t"):
        ff.first_time(WAVE.isel(t=0), above=1)
    with pytest.raises(TypeError, match="above, below or both"):
        ff.first_time(WAVE)


def filling(limit, **options):
    """It rises to `top`, which may be below the limit."""
    params = {"top": ff.triangular(1, 2, 3), "k": ff.triangular(0.8, 1, 1.5)}
    model = ff.DifferentialSystem(
        lambda t, x, p: p["k"] * (p["top"] - x), 1, states=["x"], params=params
    )
    times = np.linspace(0, 20, 401)
    return ff.propagate(
        lambda x: ff.first_time(x.sel(state="x"), above=limit), model, 0, times=times, **options
    )


@pytest.mark.slow
@pytest.mark.parametrize("limit", [1.455, 2.455, 2.975, 4])
def test_cuts_hold_never(limit):
    sol = filling(limit)
    r = sol.r.values
    for end, top, k in (("lower", 3 - r, 1.5 - r / 2), ("upper", 1 + r, 0.8 + r / 5)):
        exact = np.where(top > limit, -np.log(abs(1 - limit / top)) / k, np.inf)
        np.testing.assert_allclose(sol[end], exact, atol=2e-3)
    assert float(ff.membership(sol, np.inf)) == pytest.approx(min(limit - 1, 1), abs=0.011)
    assert float(ff.possibility(sol, above=20)) == pytest.approx(min(limit - 1, 1), abs=0.011)
    assert float(ff.possibility(sol, below=20)) == pytest.approx(
        np.clip(3 - limit, 0, 1), abs=0.011
    )
    assert float(ff.necessity(sol, below=20)) == pytest.approx(max(2 - limit, 0), abs=0.011)
    assert ff.defuzzify(sol, "center") == sol.center
    assert not np.isfinite(ff.defuzzify(sol))


def test_a_finite_end_inside_the_cuts_beside_never():
    params = dict.fromkeys("ab", ff.triangular(-1, 0, 1))
    model = ff.System(
        lambda t, x, p: p["a"] + p["b"] * x, 1, states=1, operator="caputo", params=params
    )

    def bowl(x):
        height = (x["a"] - 0.61) ** 2 + (x["b"] + 0.37) ** 2
        return (5 + 20 * height).where(height < 0.04, np.inf)

    sol = ff.propagate(bowl, model, 0, 1, levels=11)
    gaps = np.maximum(0, np.add.outer([0.61, 0.37], sol.r.values - 1))
    height = (gaps**2).sum(axis=0)
    np.testing.assert_allclose(
        sol.lower, np.where(height < 0.04, 5 + 20 * height, np.inf), atol=0.01
    )


@pytest.mark.slow
@pytest.mark.parametrize(("limit", "level"), [(1.455, 0.4), (2.455, 1), (4, 1)])
def test_plots_say_never(limit, level):
    sol = filling(limit, levels=11)
    for plot in (ff.plot.cuts, ff.plot.membership):
        ax = plot(sol)
        ax.figure.canvas.draw()
        assert ax.get_title(loc="right") == rf'reaches $\infty$ ("never") for $r \leq {level:g}$'
        assert np.abs([ax.get_xlim(), ax.get_ylim()]).max() < 30


def test_limits_are_matched_by_state_and_a_time_zone_is_refused_by_name():
    x = xr.DataArray(np.arange(5.0)[:, None] * [1, 2], {"t": np.arange(5), "state": ["a", "b"]})
    limits = xr.DataArray([3, 1], {"state": ["b", "a"]})
    assert ff.first_time(x, above=limits).values.tolist() == [1, 1.5]
    with pytest.raises(ValueError, match="time zone"):
        ff.first_time(x.assign_coords(t=pd.date_range("2024", periods=5, tz="UTC")), above=1)
