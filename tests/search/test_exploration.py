"""Peaks that a first look misses: among decades, among many inputs, and on rough functions."""

import numpy as np
import pytest

import fuzzyfrac as ff

T = ff.triangular


def searched(function, params, levels=None):
    """The cuts of a function of the parameters, as one step from 0."""
    model = ff.System(lambda t, x, p: [function(p)], 1, states=1, operator="caputo", params=params)
    return ff.simulate(model, 0, 1, method="search", levels=levels).isel(t=1, state=0)


def bell(c):
    """It peaks at c = 1, where it is 1 / 1.2."""
    return c / (0.1 + c + c**2 / 10)


@pytest.mark.slow
@pytest.mark.parametrize("levels", [[0], None])
@pytest.mark.parametrize(
    "ends", [(1e-3, 1e4, 1e6), (1e-9, 1e-8, 1e9), (0, 5e5, 1e6), (0, 1e9, 1e9)]
)
@pytest.mark.parametrize("sign", [1, -1])
def test_a_dose_that_spans_decades(ends, sign, levels):
    dose = T(*ends)
    cuts = searched(lambda p: bell(sign * p["c"]), {"c": sign * dose}, levels)
    low, high = dose.cut(cuts.r)
    top = bell(np.clip(1, low, high))
    assert (top - cuts.upper <= 0.01 * (top - np.minimum(bell(low), bell(high))) + 1e-12).all()


def test_two_such_doses_at_once():
    params = {"a": T(1e-3, 1e4, 1e6), "b": T(1e-7, 1e-6, 1e5)}
    cuts = searched(lambda p: bell(p["a"]) * bell(p["b"]), params, [0])
    assert cuts.upper.item() == pytest.approx(1 / 1.44, rel=0.01)


@pytest.mark.parametrize("count", [8, 20, 50])
def test_a_smooth_peak_among_many_inputs(count):
    peak = np.random.default_rng(count).uniform(-0.8, 0.8, count)
    cuts = searched(lambda p: np.prod(np.cos(p["a"] - peak)), {"a": T(-np.ones(count), 0, 1)}, 11)
    size = 1 - cuts.r.values[:, None]
    top = np.cos((abs(peak) - size).clip(0)).prod(axis=1)
    assert (top - cuts.upper <= 0.01 * (top - cuts.lower) + 1e-12).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("time", "levels"),
    [(30, [0]), (30, 11), (67.02, [0]), (67.02, [0, 0.3]), (150, 101), (700, 11)],
)
def test_a_fuzzy_frequency(time, levels):
    """At 67.02 the wave has 64 periods across the widest cut, and so looks flat on a lattice."""

    def wave(p):
        return np.sin(p["w"] * time) / (1 + (p["w"] - 3) ** 2)

    cuts = searched(wave, {"w": T(2, 5, 8)}, levels)
    exact = wave({"w": np.linspace(*T(2, 5, 8).cut(cuts.r), 100_001)})
    for short in (cuts.lower - exact.min(axis=0), exact.max(axis=0) - cuts.upper):
        assert (short <= 0.01 * np.ptp(exact, axis=0) + 1e-12).all()


@pytest.mark.slow
def test_two_pulses_that_must_coincide():
    def rhs(t, x, p):
        return np.exp(-((t - p["a"]) ** 2) - (t - p["b"]) ** 2) - x

    params = {"a": T(5, 20, 100), "b": T(5, 70, 100)}
    model = ff.System(rhs, 1, states=1, operator="caputo", params=params)
    sol = ff.simulate(model, 0, 101, method="search", levels=[0, 0.5])
    assert (sol.upper.sel(r=0, t=slice(6, None)) > 0.99).all()
