"""`optimize` against closed forms."""

import math

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import brentq
from scipy.special import erfcx

import fuzzyfrac as ff

UNIT = ff.triangular(0, 0.4, 1)


def still(**params):
    """Its quantities read only their inputs."""
    return ff.System(
        lambda t, x, p: 0 * x + sum(p.values()), 1, states=1, operator="caputo", params=params
    )


def solved(cost, free, require=(), fuzzy=None, **options):
    model = still(**dict.fromkeys(free, 0.0), **({"a": UNIT} if fuzzy is None else fuzzy))
    return ff.optimize(cost, model, 0, 1, free=free, require=require, **options)


@pytest.mark.slow
def test_the_worst_case_lies_at_two_places_at_once():
    best = solved(lambda x: (x["d"] - x["a"]) ** 2, {"d": (-3, 2)})
    assert (best.values["d"], best.cost) == pytest.approx((0.5, 0.25), abs=1e-6)
    assert best.feasible
    assert best.model.parameters["d"] == best.values["d"]
    assert best.cost_at["a"] in (0, 1)
    narrower = solved(lambda x: (x["d"] - x["a"]) ** 2, {"d": (-3, 2)}, level=0.5)
    assert (narrower.values["d"], narrower.cost) == pytest.approx((0.45, 0.0625), abs=1e-6)


@pytest.mark.slow
def test_the_worst_case_moves_inside_the_cut():
    best = solved(lambda x: 2 * (x["d"] - 0.73) ** 2 + 1 - (x["a"] - x["d"]) ** 2, {"d": (0, 1)})
    assert best.values["d"] == pytest.approx(0.73, abs=5e-3)
    assert best.cost == pytest.approx(1 + 2 * (best.values["d"] - 0.73) ** 2, abs=1e-8)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("design", "cost", "limit"), [(1, 1, 1), (1e-9, 1e12, 1e-8), (1e7, 1e-11, 1e9)]
)
def test_a_requirement_for_every_angle_is_a_circle_in_any_units(design, cost, limit):
    best = solved(
        lambda x: -cost * (x["u"] + 2 * x["v"]) / design,
        {"u": (0, 3 * design), "v": (0, 2 * design)},
        lambda x: (
            limit * ((x["u"] * np.cos(1.5 * x["a"]) + x["v"] * np.sin(1.5 * x["a"])) / design - 1)
        ),
    )
    u, v = (best.values[x] / design for x in "uv")
    assert best.feasible
    assert 1 - 1e-4 < math.hypot(u, v) <= 1 + 1e-9
    assert best.cost / cost == pytest.approx(-math.sqrt(5), rel=1e-4)


def test_correlated_inputs_keep_to_their_ellipse():
    both = ff.correlated({"a": ff.triangular(0, 1, 2), "b": ff.triangular(0, 1, 2)}, -0.6)
    best = solved(
        lambda x: -x["u"] - x["v"],
        {"u": (0, 1), "v": (0, 1)},
        lambda x: x["a"] * x["u"] + x["b"] * x["v"] - 1,
        both,
    )
    u, v = best.values.values()
    assert u + v + math.sqrt(u * u + v * v - 1.2 * u * v) <= 1 + 1e-8
    assert best.cost == pytest.approx(-2 / (2 + math.sqrt(0.8)), rel=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_several_starts_find_the_narrow_valley(seed):
    def cost(x):
        wide = np.exp(-((x["u"] - 0.3) ** 2 + (x["v"] - 0.3) ** 2) / 0.1)
        narrow = np.exp(-((x["u"] - 0.85) ** 2 + (x["v"] - 0.8) ** 2) / 0.006)
        return 0.1 * x["a"] - wide - 1.3 * narrow

    first, second = (solved(cost, {"u": (0, 1), "v": (0, 1)}, seed=seed, workers=n) for n in (1, 2))
    assert list(first.values.values()) == pytest.approx([0.85, 0.8], abs=1e-3)
    assert (first.values, first.cost) == (second.values, second.cost)


def test_a_valley_that_only_the_centre_likes_is_left():
    def cost(x):
        return np.minimum((x["d"] - 1) ** 2 + 9 * (x["a"] - 0.4) ** 2, (x["d"] - 4) ** 2 + 1)

    best = solved(cost, {"d": (0, 5)})
    assert (best.values["d"], best.cost) == pytest.approx((4, 1), abs=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("bounds", [(0, 1e6), (1e-6, 1e9)])
def test_bounds_far_wider_than_the_answer(bounds):
    best = solved(lambda x: (x["d"] - 3 - x["a"]) ** 2, {"d": bounds})
    assert best.values["d"] == pytest.approx(3.5, rel=1e-3)
    least = solved(lambda x: x["d"], {"d": bounds}, lambda x: 3 + x["a"] - x["d"])
    assert 4 <= least.values["d"] < 4.004


@pytest.mark.parametrize(
    "require",
    [
        lambda x: 1 * (x["d"] + x["a"] < 2.3),
        lambda x: (2.3 - x["d"] - x["a"]).clip(min=0),
        lambda x: np.ceil(10 * (2.3 - x["d"] - x["a"])),
        lambda x: (0 * x["d"]).where(x["d"] + x["a"] >= 2.3, np.inf),
    ],
)
def test_requirements_with_no_slope(require):
    best = solved(lambda x: x["d"], {"d": (0, 7)}, require)
    assert best.feasible
    assert 2.3 - 1e-12 <= best.values["d"] < 2.301


def test_the_nearest_design_if_none_is_feasible():
    require = [lambda x: x["d"] + x["a"] - 1, lambda x: 1e6 * (0.6 + x["a"] - x["d"])]
    with pytest.warns(ff.FeasibilityWarning, match=r"require\[0\] reaches 0.8"):
        best = solved(lambda x: x["d"], {"d": (-2, 2)}, require)
    assert not best.feasible
    assert (best.values["d"], best.cost) == pytest.approx((0.8, 0.8), abs=1e-4)
    assert best.required == pytest.approx((0.8, 8e5), rel=1e-3)


def test_a_design_that_diverges_is_only_a_bad_one():
    params = {"take": 0.0, "a": ff.triangular(1, 2, 3)}
    model = ff.System(
        lambda t, x, p: np.sqrt(p["a"] - p["take"]) + 0 * x,
        1,
        states=1,
        operator="caputo",
        params=params,
    )
    best = ff.optimize(lambda x: -x["take"], model, 0, 3, free={"take": (0, 10)})
    assert best.feasible
    assert 0.999 < best.values["take"] <= 1
    with pytest.warns(ff.FeasibilityWarning, match="diverges"):
        best = ff.optimize(lambda x: -x["take"], model, 0, 3, free={"take": (1.5, 10)})
    assert (best.feasible, best.cost) == (False, np.inf)


@pytest.mark.slow
def test_a_solver_that_blows_up_is_only_a_bad_design():
    params = {"gain": 0.0, "a": ff.triangular(0.5, 1, 2)}
    model = ff.DifferentialSystem(
        lambda t, x, p: p["gain"] * p["a"] * x**2, 1, states=1, params=params
    )
    options = {"times": [0, 1], "free": {"gain": (0, 2)}, "require": lambda x: x - 5}
    assert ff.optimize(lambda x: -x["gain"], model, 1, **options).cost == pytest.approx(
        -0.4, abs=1e-5
    )


def test_starts_spreads_and_many_samples():
    model, start = still(a=0.0), ff.triangular([[0], [5]], [[1], [6]], [[3], [7]])

    def under(x):
        return x.isel(t=-1) - 10

    best = ff.optimize(
        lambda x: -x["initial_x1"], model, start, 1, free={"initial_x1": (0, 20)}, require=under
    )
    assert best.values == pytest.approx({"initial_x1": 8}, abs=1e-4)
    best = ff.optimize(
        lambda x: -x["spread"], model, start, 1, free={"spread": (0, 20)}, require=under
    )
    assert best.values == pytest.approx({"spread": 4}, abs=1e-4)


def test_the_least_dose_that_lasts_and_the_time_as_a_requirement():
    params = {"dose": 1.0, "k": ff.triangular(0.2, 0.3, 0.5)}
    model = ff.DifferentialSystem(lambda t, x, p: -p["k"] * x, 0.5, states=["c"], params=params)
    best = ff.optimize(
        lambda x: x["dose"],
        model,
        lambda p: [p["dose"]],
        times=np.linspace(0, 8, 33),
        free={"dose": (0, 50)},
        require=[lambda x: 4 - ff.first_time(x, below=2)],
    )
    assert best.values["dose"] == pytest.approx(2 / erfcx(1), rel=1e-4)


def test_an_order_is_one_value():
    model = ff.DifferentialSystem(lambda t, x, p: 1 + 0 * x, 0.5, states=2)
    best = ff.optimize(
        lambda x: ((x - 3) ** 2).sum(["t", "state"]),
        model,
        [0, 0],
        times=[4],
        free={"order": (0.1, 1)},
    )
    assert best.values["order"] == pytest.approx(
        brentq(lambda a: 4**a / math.gamma(1 + a) - 3, 0.1, 1), abs=1e-4
    )
    assert best.model.order.tolist() == [best.values["order"]] * 2


def controlled(rhs, order, knots):
    def both(t, x, p):
        return rhs(t, x[0], np.interp(t, knots, p["u"]))

    return ff.DifferentialSystem(both, [order, 1], states=["x", "j"], params={"u": 0 * knots})


def total(x):
    return x.sel(state="j").isel(t=-1)


def test_the_textbook_regulator():
    model = controlled(lambda t, x, u: [u - x, (x**2 + u**2) / 2], 1, np.linspace(0, 1, 21))
    best = ff.optimize(total, model, [1, 0], times=[1], free={"u": (-2, 2)})
    assert best.cost == pytest.approx(0.192909298093, abs=1e-6)
    assert best.values["u"][0] == pytest.approx(-2 * 0.192909298093, abs=2e-3)


def test_a_fractional_control_with_a_closed_form():
    """The least of ½∫u² - x(1) under D^α x = u has u = (1 - t)^(α - 1)/Γ(α)."""
    knots, order = np.linspace(0, 1, 21), 1.6
    model = controlled(lambda t, x, u: [u, u**2 / 2], order, knots)
    best = ff.optimize(
        lambda x: total(x) - x.sel(state="x", t=1), model, [0, 0], times=[1], free={"u": (-5, 5)}
    )
    assert best.cost == pytest.approx(-1 / (2 * (2 * order - 1) * math.gamma(order) ** 2), abs=1e-5)
    exact = (1 - knots) ** (order - 1) / math.gamma(order)
    np.testing.assert_allclose(best.values["u"][:-3], exact[:-3], atol=2e-3)


@pytest.mark.slow
@pytest.mark.parametrize("keeps_t", [True, False])
def test_a_window_with_many_peaks_against_a_linear_programme(keeps_t):
    from scipy.optimize import linprog

    def rhs(t, x, p):
        return sum(p["u"][i] * (t == 1 + 8 * i) for i in range(5)) - p["k"] * x

    params = {"u": np.zeros(5), "k": ff.triangular(0.08, 0.1, 0.13)}
    model = ff.System(rhs, 0.9, states=1, operator="caputo", params=params)
    window = [lambda x: x - 10, lambda x: 2 - x.isel(t=slice(2, None))]
    require = window if keeps_t else [lambda x, f=f: f(x).max("t") for f in window]
    best = ff.optimize(
        lambda x: sum(x[f"u_{i}"] for i in range(5)),
        model,
        0,
        39,
        free={"u": (0, 20)},
        require=require,
    )
    runs = np.array(
        [
            [ff.simulate(model.replace(u=u, k=k), 0, 39).center[:, 0] for u in np.eye(5)]
            for k in np.linspace(0.08, 0.13, 6)
        ]
    ).swapaxes(1, 2)
    high, low = np.concatenate(runs), np.concatenate(runs[:, 2:])
    exact = linprog(
        np.ones(5), np.r_[high, -low], np.r_[np.full(len(high), 10), np.full(len(low), -2)]
    )
    assert best.feasible
    assert best.cost == pytest.approx(exact.fun, rel=1e-4)


def test_progress_and_an_interrupt(capsys):
    solved(lambda x: x["d"] * x["a"], {"d": (0, 1)}, progress=True)
    assert "optimize: 100%" in capsys.readouterr().err
    calls = []

    def interrupted(x):
        calls.append(1)
        if len(calls) == 6:
            raise KeyboardInterrupt
        return x["d"] * x["a"]

    with pytest.raises(KeyboardInterrupt):
        solved(interrupted, {"d": (0, 1)})


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"free": {"dd": (0, 1)}}, "Did you mean 'd'"),
        ({"free": {"d": (1, 0)}}, "low at most high"),
        ({"free": {"d": (0, np.inf)}}, "finite"),
        ({"free": {"d": 3}}, "a pair"),
        ({"free": {"d": ([0, 0], 1)}}, "shape"),
        ({"free": {"order": (0.5, 3)}}, "must lie in"),
        ({"free": {"spread": (0, 1)}}, "crisp"),
        ({"cost": lambda x: x}, "one value for each run"),
        ({"require": [abs, lambda x: x.max()]}, r"require\[1\] must keep the dimension run"),
        ({"require": lambda x: x.isel(t=[])}, "no values"),
        ({"require": lambda x: x["d"] >= 0.5}, "True or False.*write b - a"),
        ({"level": 2}, "level"),
    ],
)
def test_a_bad_problem_is_refused(changes, message):
    good = {
        "cost": lambda x: x["d"],
        "model": still(d=0.0),
        "initial": 0,
        "steps": 1,
        "free": {"d": (0, 1)},
    }
    with pytest.raises((TypeError, ValueError), match=message):
        ff.optimize(**good | changes)


def test_from_data_to_a_decision():
    """x = a t + b t², so its interval at t = 12 follows from the fit's covariance."""
    model = ff.DifferentialSystem(
        lambda t, x, p: [p["a"] + 2 * p["b"] * t - p["take"]],
        1,
        states=["x"],
        params={"a": 1, "b": 1, "take": 0},
    )
    t = np.arange(1.0, 11)
    data = pd.Series(3 * t + 0.2 * t**2 + np.random.default_rng(0).normal(0, 0.5, 10), t, name="x")
    fit = ff.fit(model, ff.Experiment(data, 0), free=["a", "b"])
    options = {"times": [12], "free": {"take": (0, 9)}, "require": lambda x: 10 - x, "level": 0.05}
    ellipse, box = (
        ff.optimize(lambda x: -x["take"], model.replace(**fit.fuzzy(correlated=x)), 0, **options)
        for x in (True, False)
    )
    design = np.c_[t, t**2]
    covariance = np.linalg.inv(design.T @ design)
    correlation = covariance[0, 1] / np.sqrt(covariance.diagonal().prod())
    a, b = (
        x * np.diff(y.cut(0.05))[0] / 2 for x, y in zip((1, 12), fit.fuzzy().values(), strict=True)
    )
    usual = fit.values["a"] + 12 * fit.values["b"] - 10 / 12
    assert box.values["take"] == pytest.approx(usual - a - b, rel=1e-5)
    assert usual - ellipse.values["take"] == pytest.approx(
        np.sqrt(a * a + b * b + 2 * correlation * a * b), rel=0.1
    )


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_random_waves_against_a_grid(seed):
    weights = np.random.default_rng(seed).normal(0, 3, (4, 4))

    def waves(d, a, b):
        return sum(np.sin(w[0] * 2 * d + w[1] * a + w[2] * b + w[3]) for w in weights)

    def worst(d):
        return waves(d, *np.meshgrid(*[np.linspace(0, 1, 81)] * 2)).max()

    best = solved(
        lambda x: x["d"].copy(data=waves(*(x[n].values for n in "dab"))),
        {"d": (0, 1)},
        fuzzy={"a": UNIT, "b": UNIT},
    )
    assert (
        worst(best.values["d"]) - 1e-6
        <= best.cost
        <= min(map(worst, np.linspace(0, 1, 201))) + 5e-3
    )


def test_the_time_of_a_dose_is_free():
    """The later it comes, the more is left at the end."""
    model = ff.DifferentialSystem(
        lambda t, x, p: -p["k"] * x,
        1,
        states=["c"],
        params={"k": ff.triangular(0.2, 0.3, 0.5), "when": 1.0},
        doses=[ff.Dose("c", 10, at=lambda p: p["when"])],
    )
    best = ff.optimize(
        lambda x: x["when"], model, 0, times=[10], free={"when": (0, 9)}, require=lambda x: 1 - x
    )
    assert best.values["when"] == pytest.approx(10 - 2 * math.log(10), abs=1e-4)


def test_a_lag_of_whole_steps_cannot_be_free():
    model = ff.System(
        lambda t, x, p: -ff.delayed(x, p["lag"]), 1, states=1, operator="caputo", params={"lag": 1}
    )
    with pytest.raises(ValueError, match="lag"):
        ff.optimize(lambda x: x.max("t"), model, 1, 9, free={"lag": (1, 5)})


def test_the_soonest_crossing_where_most_designs_never_get_there():
    params = {"u": 0.0, "k": ff.triangular(0.5, 1, 1.6)}
    model = ff.DifferentialSystem(
        lambda t, x, p: p["u"] * (4 - p["u"]) / 2 - p["k"] * x, 1, states=1, params=params
    )

    def solve(bounds):
        times = np.linspace(0, 5, 501)
        return ff.optimize(
            lambda x: ff.first_time(x, above=1.2), model, 0, times=times, free={"u": bounds}
        )

    for best in (solve((0, 20)), solve((2, 2))):
        assert (best.values["u"], best.cost) == pytest.approx((2, math.log(25) / 1.6), abs=2e-3)
    never = solve((0, 1))
    assert (never.feasible, never.cost) == (True, np.inf)


def test_a_networks_array_with_bounds_of_its_own():
    network = ff.Network(
        np.zeros((2, 2)), [0, 0], order=1, activation="identity", operator="caputo"
    )
    free = {"bias": ([-9, -1], 9), "order": (1, 1)}
    best = ff.optimize(
        lambda x: (x.isel(t=-1) ** 2).sum("state"),
        network,
        ff.triangular(1, [2, 2], 5),
        1,
        free=free,
    )
    np.testing.assert_allclose(best.values["bias"], [-3, -1], atol=1e-5)
    np.testing.assert_array_equal(best.model.bias, best.values["bias"])
    assert best.cost == pytest.approx(20)
