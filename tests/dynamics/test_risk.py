"""The stability of fuzzy models, against boundaries that are known in closed form."""

import itertools
import threading

import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import fuzzyfrac as ff
from fuzzyfrac.dynamics.lockstep import in_lockstep
from fuzzyfrac.threads import Pool

T = ff.triangular


def ode(rhs, order=1.0, states=1, **params):
    return ff.DifferentialSystem(rhs, order, states=states, params=params)


def brusselator(t, x, p):
    reaction = x[0] ** 2 * x[1]
    return [p["a"] - (p["b"] + 1) * x[0] + reaction, p["b"] * x[0] - reaction]


def lake(t, x, p):
    return p["g"] * x * (1 - x / p["K"]) - p["quota"] * np.tanh(x / 20)


def oscillator(t, x, p):
    """Its eigenvalues are s ± 3i, with s > 0 only near (a, b) = (0.4, -0.3)."""
    s = 0.0025 - (p["a"] - 0.4) ** 2 - (p["b"] + 0.3) ** 2
    return [s * x[0] + 3 * x[1], s * x[1] - 3 * x[0]]


def neuron(t, x, p):
    return np.tanh(p["w"] * x) - x


def bump(a):
    return 0.3 + 0.7 * np.exp((0.05**2 - (a - 0.45) ** 2) / 0.02)


def linear(t, x, p):
    return (p["a"] + p["b"] - 1) * x


UNIT = T(-1, 0, 1)
PAIR = ff.correlated({"a": UNIT, "b": UNIT}, 0.5)
GAIN = ff.System(
    lambda t, x, p: -p["k"] * x, 1, states=1, operator="caputo", params={"k": T(1, 1.5, 3)}
)
# A model, a state near its equilibrium, and its risk.
CASES = {
    "a flip": (GAIN, 0, 2 / 3),
    "a network": (ff.Network(T(-2, -1, -0.5), 0, 0.5), 0, 2 - 2**0.5),
    "a Hopf point": (ode(brusselator, 1, 2, a=1, b=T(1, 1.5, 3)), [1, 1.5], 2 / 3),
    # With u = 1 - r, 1.5 + u = 1 + (1 - 0.2 u)².
    "a Hopf point in two inputs": (
        ode(brusselator, 1, 2, a=T(0.8, 1, 1.2), b=T(1, 1.5, 2.5)),
        [1, 1.5],
        1 - np.roots([0.04, -1.4, 0.5]).min(),
    ),
    "a fold": (ode(lambda t, x, p: p["a"] - x**2, 0.7, a=T(-1, 1, 2)), 1, 0.5),
    "a fold beside a stable state": (
        ode(lake, 0.8, g=0.8, K=1000, quota=T(150, 180, 230)),
        700,
        0.6,
    ),
    "a fold in nanomolar": (
        ode(lambda t, x, p: p["a"] + x - 1e18 * x**3, 0.9, a=T(-1e-9, 0, 1e-9)),
        1e-9,
        1 - 2 / 27**0.5,
    ),
    "a pitchfork": (ode(lambda t, x, p: p["a"] * x - x**3, a=T(-1, 1, 2)), 1, 0.5),
    "a pitchfork at the edge": (ode(neuron, 0.8, w=T(0.5, 10, 12)), 1, 0.5 / 9.5),
    "a pitchfork near the centre": (ode(neuron, 0.8, w=T(0, 1.01, 2)), 1, 1 / 1.01),
    "two pitchforks at once": (ode(neuron, 0.8, 2, w=T(0.8, 2, 3)), [1, -1], 1 / 6),
    "a pitchfork of a network": (ff.Network(T(0.5, 3, 4), 0, 0), 1, 0.2),
    "an imperfect pitchfork": (ode(lambda t, x, p: 1e-6 + p["a"] * x - x**3, a=T(-1, 1, 2)), 1, 0),
    "a fold on a kink": (
        ode(lambda t, x, p: p["a"] + np.clip(2 * x, -1, 1) - x, a=T(-1, 0, 1)),
        1,
        0.5,
    ),
    "a kink that flattens": (
        ode(lambda t, x, p: p["a"] - np.maximum(x, x / 100), a=T(-1, 1, 2)),
        1,
        0,
    ),
    "an exchange of stability": (ode(lambda t, x, p: x * (p["a"] - x), a=T(-3, -1, 3)), 0, 0.75),
    "a lag": (
        ode(lambda t, x, p: -ff.delayed(x, p["lag"]), 0.8, lag=T(1, 1.5, 2.5)),
        0,
        2.5 - 0.6 * np.pi,
    ),
    "an order": (ode(brusselator, T(0.5, 0.6, 0.8), 2, a=1, b=3), [1, 3], 2 / 3),
    "a computed order": (
        ode(brusselator, lambda p: 1 - p["c"], 2, a=1, b=3, c=T(0.2, 0.4, 0.5)),
        [1, 3],
        2 / 3,
    ),
    "a real island": (
        ode(lambda t, x, p: (1e-4 - (p["a"] - 0.437) ** 2) * x, 0.6, a=UNIT),
        0,
        1 - 0.427,
    ),
    "an oscillating island": (ode(oscillator, 1, 2, a=UNIT, b=UNIT), [0, 0], 1 - 0.35),
    # The gain passes 1 only where 0.4 < a < 0.5, at a frequency above all those of the centre.
    "an island behind a lag": (
        ode(lambda t, x, p: -bump(p["a"]) * ff.delayed(x, 0.6 * np.pi), 0.8, a=UNIT),
        0,
        0.6,
    ),
    "a box": (ode(linear, a=UNIT, b=UNIT), 0, 0.5),
    "an ellipse": (ode(linear, **PAIR), 0, 1 - 3**-0.5),
    "a narrow ellipse": (ode(linear, **ff.correlated({"a": UNIT, "b": UNIT}, -0.9)), 0, 0),
    "a kink": (ode(lambda t, x, p: p["a"] * np.maximum(x, 0) - x, a=T(0, 0.5, 2.5)), 0, 0.75),
    "a root that moves past others": (ode(lambda t, x, p: np.sin(p["a"] - x), a=T(-9, 0, 9)), 0, 0),
    "a root over decades": (ode(lambda t, x, p: 1 - p["a"] * x, a=T(1e-3, 1, 1e3)), 1, 0),
    "a safe Hopf point": (ode(brusselator, 1, 2, a=1, b=T(1, 1.5, 1.99)), [1, 1.5], 0),
    "an unstable centre": (GAIN.replace(k=T(1, 2.5, 3)), 0, 1),
    "a flat core": (GAIN.replace(k=ff.trapezoidal(1, 1.2, 2.1, 3)), 0, 1),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_the_risk_and_the_model_that_has_it(name):
    model, at, risk = CASES[name]
    found = ff.stability(model, at)
    assert risk - 0.01 <= found.risk <= risk + 1e-6
    assert found.stable == (risk == 0)
    if not risk:
        assert found.risk_at.isnull().all()
        return
    values = found.risk_at.to_pandas().to_dict()
    for key, value in values.items():
        number = model.order[0] if key == "order" else model.parameters[key]
        assert number.membership(value) >= found.risk - 1e-6
    there = ff.stability(model.replace(**values), found.equilibrium)
    # Past a fold, Newton's method may reach another equilibrium.
    assert not there.stable or there.equilibrium[0] / found.equilibrium[0] < 0.1


@pytest.mark.slow
@settings(max_examples=10)
@given(st.integers(0, 10**6))
def test_random_matrices_against_their_eigenvalues(seed):
    rng = np.random.default_rng(seed)
    order, (base, first, second) = rng.uniform(0.4, 1.3), rng.normal(size=(3, 3, 3))
    base -= (0.5 + np.linalg.eigvals(base).real.max()) * np.eye(3)

    def rhs(t, x, p):
        return (base + p["a"] * first + p["b"] ** 2 * second) @ x

    a, b = np.reshape(np.meshgrid(*[np.linspace(-1, 1, 401)] * 2), (2, -1, 1, 1))
    angles = abs(np.angle(np.linalg.eigvals(base + a * first + b**2 * second))).min(axis=1)
    levels = 1 - np.maximum(abs(a), abs(b)).ravel()
    risk = levels.max(where=angles <= order * np.pi / 2, initial=0)
    found = ff.stability(ode(rhs, order, 3, a=UNIT, b=UNIT), [0, 0, 0]).risk.item()
    assert risk - 0.01 <= found <= risk + 0.0051


def test_a_loss_on_the_very_edge_is_a_risk():
    found = ff.stability(GAIN.replace(k=T(1, 1.5, 2)), 0)
    assert not found.stable and 0 < found.risk < 0.01 and found.risk_at.item() == 2


def test_a_crisp_model_has_a_risk_of_0_or_1():
    found = ff.stability(GAIN, 0, over={"k": [1, 3]}, levels=3)
    assert found.risk.values.tolist() == [0, 1]
    assert (found.lower == found.equilibrium).all() and (found.upper == found.equilibrium).all()
    assert "risk_at" not in ff.stability(GAIN.replace(k=1), 0)


@pytest.mark.slow
def test_a_map_of_risks_for_several_equilibria():
    model = CASES["a fold beside a stable state"][0].replace(g=T(0.6, 0.8, 0.9))
    over = {"quota": [100.0, 180.0, 250.0]}
    found = ff.stability(model, [[700], [-5]], over=over, workers=2)
    assert found.risk_at.dims == ("quota", "sample", "input") and found.input == ["g"]
    np.testing.assert_allclose(found.risk[:2], [[0, 0], [0.6, 0]], atol=0.01)
    xr.testing.assert_identical(found, ff.stability(model, [[700], [-5]], over=over, workers=1))


def test_the_searches_of_a_map_keep_to_their_own_points():
    """The equilibrium is √(a + shift), which is gone once a < -shift."""
    model = ode(lambda t, x, p: p["a"] + p["shift"] - x**2, 0.7, a=UNIT, shift=1)
    shift = np.array([0.2, 0.5, -1, 0.9, 1e6])
    found = ff.stability(model, 1, over={"shift": shift}, levels=[0.9])
    missed = np.clip(1 - shift, 0, 1) - found.risk
    assert (missed >= -1e-6).all() and (missed <= 0.01).all()
    np.testing.assert_allclose(found.upper[:, 0, 0] ** 2, np.where(shift > 0, shift + 0.1, np.nan))


@pytest.mark.parametrize("culprit", ["search", "function"])
def test_an_error_ends_all_the_searches_of_a_map(culprit):
    calls = itertools.count()

    def function(points, rows):
        if culprit == "function" and points.max() == 3:
            raise ZeroDivisionError
        return points + 1

    def search(ask, pool):
        x = np.zeros(1)
        if culprit == "search" and next(calls) == 2:
            raise ZeroDivisionError
        while x < 5:
            x = ask(function, x)

    threads = threading.active_count()
    with pytest.raises(ZeroDivisionError):
        in_lockstep(search, 4, Pool.create())
    assert threading.active_count() == threads


def test_the_cuts_of_an_equilibrium_end_where_it_can_vanish():
    model, r = CASES["a fold"][0], np.array([0, 0.25, 0.45, 0.55, 0.75, 1])
    found = ff.stability(model, 1, levels=r).isel(state=0)
    assert (
        found.lower.dims == ("r",)
        and found.lower[:3].isnull().all() & found.upper[:3].isnull().all()
    )
    np.testing.assert_allclose(found.lower[3:], np.sqrt(2 * r[3:] - 1), rtol=1e-9)
    np.testing.assert_allclose(found.upper[3:], np.sqrt(2 - r[3:]), rtol=1e-9)


def test_an_unstable_equilibrium_has_cuts_too():
    found = ff.stability(CASES["a fold"][0], -1, levels=[0.75])
    assert [found.risk, found.lower, found.upper] == pytest.approx([1, -(1.25**0.5), -(0.5**0.5)])


@pytest.mark.slow
def test_a_cut_that_is_unbounded_at_0():
    def spread(r):
        with np.errstate(divide="ignore"):
            return np.sqrt(-2 * np.log(r))

    found = ff.stability(ode(lambda t, x, p: p["a"] * x, a=ff.FuzzyNumber(-1, spread, spread)), 0)
    assert found.risk == pytest.approx(np.exp(-0.5), abs=0.01)


def test_too_few_runs_give_a_lower_bound_and_say_so():
    model = CASES["an oscillating island"][0]
    with pytest.warns(ff.ToleranceWarning, match="max_runs=20.*lower bound"):
        assert ff.stability(model, [0, 0], max_runs=20).risk <= 0.65


@pytest.mark.slow
@pytest.mark.parametrize("name", ["a flip", "an order", "a fold"])
def test_the_region_shows_the_risk(name):
    model, at, _ = CASES[name]
    ax = ff.plot.stability_region(model, at)
    assert f"risk {ff.stability(model, at).risk.item():.2f}" in ax.get_title(loc="right")
    assert len(ax.collections[0].get_offsets()) > 20
    plt.close(ax.figure)


def cubic(t, x, p):
    """Integral control of two lags: s³ + 2s² + s + k = 0, which is stable for k < 2."""
    return [-x[0] + p["k"] * ff.integral(1 - x[1]), x[0] - x[1]]


WITH_TERMS = {
    "an integral": (ode(cubic, 1, 2, k=T(0.5, 1, 3)), [1, 1], 0.5),
    "a derivative": (
        ode(lambda t, x, p: -p["c"] * ff.derivative(x, 1) - x, 2, c=T(-1, 1, 2)),
        0,
        0.5,
    ),
    "no derivative": (
        ode(lambda t, x, p: [x[1] - x[0] + 1, p["k"] * x[0]], [0.8, None], 2, k=T(0, 0.5, 2.5)),
        [2, 1],
        0.75,
    ),
    "another operator": (
        ff.DifferentialSystem(
            lambda t, x, p: p["a"] - x**2,
            0.7,
            states=1,
            params={"a": T(-1, 1, 2)},
            operator=ff.AtanganaBaleanu(),
        ),
        1,
        0.5,
    ),
}


@pytest.mark.parametrize("name", WITH_TERMS)
def test_the_risk_with_terms_and_operators(name):
    model, at, risk = WITH_TERMS[name]
    found = ff.stability(model, at, levels=[0.9, 1])
    assert risk - 0.01 <= found.risk <= risk + 1e-6
    assert (
        (found.lower <= found.equilibrium + 1e-9) & (found.equilibrium <= found.upper + 1e-9)
    ).all()


def test_the_cuts_end_where_a_pitchfork_takes_the_equilibrium():
    model = ode(lambda t, x, p: p["a"] * x - x**3, a=T(-1, 1, 2))
    cuts = ff.stability(model, 1, levels=[0, 0.4, 0.6, 1])
    np.testing.assert_allclose(cuts.lower[0], [np.nan, np.nan, 0.2**0.5, 1], atol=0.007)


def test_a_picture_of_cuts_that_hold_a_bounded_kernels_pole():
    model = ff.DifferentialSystem(
        lambda t, x, p: p["k"] * x,
        0.5,
        states=1,
        params={"k": T(1, 3, 4)},
        operator=ff.CaputoFabrizio(),
    )
    assert ff.plot.stability_region(model, 0).get_title(loc="right") == "risk 0.50"
