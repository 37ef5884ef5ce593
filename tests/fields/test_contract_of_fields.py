"""A field works with every verb, or is refused by name."""

import copy
import pickle

import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr
from scipy.special import erfcx

import fuzzyfrac as ff

TIMES = np.array([0.1, 0.4, 1])
D, K = ff.triangular(0.5, 1, 2), ff.triangular(0.75, 1, 1.125)


def heat(t, x, u, p):
    return p["D"] * ff.laplacian(u)


def start(x, p):
    return p["k"] * np.sin(x)


def exact(t, x, D=1.0, k=1.0):
    return k * erfcx(D * np.sqrt(t)) * np.sin(x)


def assert_near(found, truth, tolerance=1e-5):
    assert abs(found - truth).max(skipna=False) < tolerance


OPTIONS = {"states": ["u"], "domain": {"x": (0, np.pi)}, "boundary": ff.Value(0), "points": 33}
CRISP = ff.FieldSystem(heat, 0.5, **OPTIONS, params={"D": 1, "k": 1})
FUZZY = CRISP.replace(D=D, k=K)


@pytest.fixture(scope="module")
def sol():
    return ff.simulate(FUZZY, start, times=TIMES, levels=5)


@pytest.fixture(autouse=True)
def _closing_figures():
    yield
    plt.close("all")


def test_cuts_are_the_extremes_over_the_inputs(sol):
    (slow, fast), (low, high) = ([xr.DataArray(x, dims="r") for x in y.cut(sol.r)] for y in (D, K))
    assert_near(sol.lower, exact(sol.t, sol.x, fast, low), 2e-4)
    assert_near(sol.upper, exact(sol.t, sol.x, slow, high), 2e-4)


def test_summaries_keep_the_axis(sol):
    assert ff.defuzzify(sol).dims == ff.possibility(sol, above=0.4).dims == ("t", "state", "x")
    top = sol.upper.sel(r=0.5, drop=True)
    assert_near(ff.possibility(sol, above=top).isel(x=slice(1, -1)), 0.5, 1e-9)


def test_a_sweep_and_its_store(tmp_path):
    over = {"D": [0.5, 2], "k": [1, 2, 3]}
    swept = ff.sweep(CRISP, start, over, times=TIMES)
    assert swept.center.dims == ("D", "k", "t", "state", "x")
    assert_near(swept.center, exact(swept.t, swept.x, swept.D, swept.k), 2e-5)
    for _ in range(2):
        stored = ff.sweep(CRISP, start, over, times=TIMES, store=tmp_path / "a").load()
        xr.testing.assert_equal(stored, swept)
    assert ff.plot.envelopes(stored.isel(D=0, k=0, t=0)).get_xlabel() == "$x$"
    xr.testing.assert_equal(ff.sweep(CRISP, start, over, times=TIMES, lazy=True).load(), swept)
    wider = ff.FieldSystem(heat, 0.5, **OPTIONS | {"domain": {"x": (0, 4)}}, params=CRISP.params)
    with pytest.raises(ValueError, match="a different"):
        ff.sweep(wider, start, over, times=TIMES, store=tmp_path / "a")


def test_a_fuzzy_sweep_that_reduces_over_the_axis():
    swept = ff.sweep(
        FUZZY, start, {"D": [0.5, 2]}, times=[1], levels=2, reduce=lambda x: x.upper.max("x")
    )
    assert_near(swept.upper.sel(r=0), 1.125 * erfcx(swept.D))


@pytest.mark.slow
def test_orders_are_swept_alike_alone_and_together_on_a_square():
    domain = {"x": (0, np.pi), "y": (0, np.pi)}
    options = OPTIONS | {"domain": domain, "points": 17, "states": ["u", "v"]}
    model = ff.FieldSystem(heat, 0.5, **options, params={"D": 0.5})

    def bump(x, p):
        return [np.sin(x[0]) * np.sin(x[1])] * 2

    swept = ff.sweep(model, bump, {"order_v": [0.5, 1]}, times=[1]).center
    assert_near(swept.max(["x", "y"]).squeeze(), [[erfcx(1)] * 2, [erfcx(1), np.exp(-1)]], 2e-5)
    alone = ff.simulate(model, bump, times=[1]).center
    np.testing.assert_array_equal(swept.sel(order_v=0.5), alone)


def test_quantities_integrate_along_the_axis():
    def total(u):
        return u.sel(t=1, state="u").integrate("x")

    cuts = ff.propagate(total, FUZZY, start, times=[1], levels=2).sel(r=0)
    assert [cuts.lower, cuts.upper] == pytest.approx([1.5 * erfcx(2), 2.25 * erfcx(0.5)], rel=2e-3)
    assert cuts.upper_at.values.tolist() == [0.5, 1.125]
    shares = ff.importance(total, FUZZY, start, times=[1])
    assert shares.sel(input="D") > shares.sel(input="k") > 0
    best = ff.optimize(lambda u: (total(u) - 1) ** 2, CRISP, start, times=[1], free={"k": (0, 5)})
    assert best.values["k"] == pytest.approx(0.5 / erfcx(1), rel=5e-3)


def test_sensitivities():
    slopes = ff.sensitivities(CRISP, start, times=TIMES)
    assert slopes.dims == ("t", "state", "x", "parameter")
    assert slopes.parameter.values.tolist() == ["order_u", "D", "k"]
    t, x = slopes.t, slopes.x
    assert_near(slopes.sel(parameter="k"), exact(t, x))
    assert_near(slopes.sel(parameter="D"), (exact(t, x, 1 + 1e-5) - exact(t, x, 1 - 1e-5)) / 2e-5)
    runs = ff.sweep(CRISP.replace(tolerance=1e-10), start, {"order": [0.4999, 0.5001]}, times=TIMES)
    assert_near(slopes.sel(parameter="order_u"), runs.center.diff("order").squeeze("order") / 2e-4)


def test_sensitivities_on_a_square():
    domain = {"x": (0, np.pi), "y": (0, np.pi)}
    model = ff.FieldSystem(
        heat, 0.5, **OPTIONS | {"domain": domain, "points": 21}, params={"D": 0.5}
    )
    slopes = ff.sensitivities(model, lambda x, p: np.sin(x[0]) * np.sin(x[1]), times=[1])
    by_rate = 2 * (2 * erfcx(1) - 2 / np.sqrt(np.pi))
    assert_near(slopes.sel(parameter="D"), by_rate * np.sin(slopes.x) * np.sin(slopes.y), 2e-5)


def measured(noise=0.002):
    places = xr.Coordinates({"t": np.linspace(0.1, 2, 12), "x": [2.9, 0.31, 1.234, 2]})
    truth = exact(places["t"], places["x"], 0.7, 1.3)
    return (truth + np.random.default_rng(0).normal(0, noise, truth.shape)).to_dataset(name="u")


def test_a_fit_at_any_positions():
    data = measured()
    data.u[3, 1] = np.nan
    fit = ff.fit(CRISP, ff.Experiment(data, start), ["D", "k", "order"], restarts=0)
    assert (abs(fit.values - [0.7, 1.3, 0.5]) < 3 * fit.stderr).all()
    assert (fit.stderr < 0.02).all()
    residuals = fit.residuals.to_xarray().u
    assert residuals.count() == 47
    band = fit.predict(noise=True, levels=[0.05])
    assert band.lower.dims == ("t", "state", "x", "r")
    assert abs(band.center.interp(x=data.x) + residuals - data.u).max() < 2e-3
    assert ((band.upper - band.lower) > 0.005).all()
    assert "47 values" in fit.summary()
    assert len(ff.plot.fit(fit).get_legend().get_texts()) == 4
    assert len(ff.plot.residuals(fit).lines[0].get_xdata()) == 48


def test_spellings_of_a_fields_data_agree():
    data = measured()
    sigma = 1 + data.x + 0 * data.t
    spellings = [
        (data, sigma),
        (data.u.T, sigma.values),
        (data.to_dataarray("state"), {"u": 1 + data.x.sortby("x")}),
    ]
    fits = [
        ff.fit(CRISP, ff.Experiment(x, start, sigma=sigma), ["D", "k"], restarts=0).values
        for x, sigma in spellings
    ]
    np.testing.assert_allclose(fits[1:], [fits[0]] * 2, rtol=1e-9)


def test_a_fit_to_one_snapshot_of_a_square():
    domain = {"x": (0, np.pi), "y": (0, np.pi)}
    model = ff.FieldSystem(heat, 0.5, **OPTIONS | {"domain": domain, "points": 17}, params={"D": 1})
    at = xr.Coordinates({"y": [0.5, 1.7, 2.2], "x": [0.4, 1, 2.5, 3], "t": 1.0})
    truth = exact(1, at["x"], 2 * 0.3) * np.sin(at["y"])
    data = (truth + np.random.default_rng(1).normal(0, 1e-3, truth.shape)).to_dataset(name="u")
    initial = np.sin(model.coords["x"]) * np.sin(model.coords["y"])
    fit = ff.fit(model, ff.Experiment(data, initial), "D", restarts=0)
    assert fit.values["D"] == pytest.approx(0.3, abs=0.003)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (measured().assign_coords(x=[1, 2, 3, 4]), "x=4, outside"),
        (measured().rename(x="z"), r"must run over \['t', 'x'\]"),
        (measured().isel(x=0, drop=True), r"must run over \['t', 'x'\]"),
    ],
)
def test_data_must_lie_in_the_domain(data, words):
    with pytest.raises(ValueError, match=words):
        ff.fit(CRISP, ff.Experiment(data, start), "D")


@pytest.mark.parametrize("method", ["hukuhara", "hukuhara-ii", "zadeh"])
@pytest.mark.parametrize("model", [CRISP, FUZZY])
def test_interval_methods_are_refused_with_the_reason(model, method):
    with pytest.raises(ValueError, match=r'depend on the grid.*Use method="search"'):
        ff.simulate(model, start, times=TIMES, method=method)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: ff.stability(CRISP, 0), "stability cannot take a FieldSystem"),
        (lambda: ff.equilibria(CRISP, (0, 1)), "equilibria cannot take a FieldSystem"),
        (lambda: ff.lyapunov(CRISP, 0, times=[1]), "lyapunov cannot take a FieldSystem"),
        (lambda: ff.plot.stability_region(CRISP, 0), "cannot take a FieldSystem"),
        (lambda: ff.train(CRISP, [[0]], [[0]]), "FieldSystem"),
        (lambda: ff.save(CRISP, "model.json"), "FieldSystem"),
        (lambda: CRISP.replace(doses=[ff.Dose("u", 1)]), "FieldSystem cannot take doses"),
        (lambda: ff.FieldSystem(lambda t, u, x, p: u, 1, **OPTIONS), "in that order"),
        (lambda: ff.FieldSystem(lambda x, t, y, p: y, 1, **OPTIONS), r"got \(x, t, y, p\)"),
        (lambda: ff.Value(lambda x, t, u, p: t), "in that order"),
        (lambda: ff.simulate(CRISP, 0, 10), "a FieldSystem picks its own steps"),
        (lambda: ff.sweep(CRISP, 0, {"initial_u": [1]}, times=[1]), "from params"),
        (lambda: ff.fit(CRISP, ff.Experiment(measured(), 0), "initial_u"), "from params"),
    ],
)
def test_what_a_field_does_not_take(call, words):
    with pytest.raises((TypeError, ValueError), match=words):
        call()


def test_copies_run_alike(sol):
    nameless = ff.FieldSystem(
        lambda t, x, u, p: heat(t, x, u, p), 0.5, **OPTIONS, params=CRISP.params
    )
    for model in (CRISP, nameless):
        for other in (pickle.loads(pickle.dumps(model)), copy.deepcopy(model)):
            assert other == model
            np.testing.assert_allclose(
                ff.simulate(other, start, times=TIMES).center, sol.center, atol=1e-9
            )
    assert pickle.loads(pickle.dumps(CRISP)).replace(points=9).points == (9,)
    assert CRISP.replace(points=9) != CRISP == CRISP.replace(points=9).replace(points=33)
    with pytest.raises(ValueError, match="could not be pickled"):
        pickle.loads(pickle.dumps(nameless)).replace(points=9)


def test_envelopes_run_along_whatever_is_left(sol):
    along_x, along_t = ff.plot.envelopes(sol.sel(t=1)), ff.plot.envelopes(sol.isel(x=[8]))
    assert (along_x.get_xlabel(), along_x.get_ylabel()) == ("$x$", "$u(x)$")
    assert (along_t.get_xlabel(), along_t.get_ylabel()) == ("$t$", "$u(t)$")
    np.testing.assert_array_equal(along_x.lines[0].get_data(), [sol.x, sol.center[-1, 0]])
    np.testing.assert_array_equal(along_t.lines[0].get_data(), [sol.t, sol.center[:, 0, 8]])
    with pytest.raises(ValueError, match=r"Select the rest.*surface"):
        ff.plot.envelopes(sol)


def test_surfaces_are_the_ends_of_the_cut(sol, monkeypatch):
    drawn, ax = [], plt.figure().add_subplot(projection="3d")
    monkeypatch.setattr(ax, "plot_surface", lambda x, t, z, **_: drawn.append(z))
    assert ff.plot.surface(sol, "u", r=0.3, ax=ax) is ax
    cut = sol.interp(r=0.3).squeeze("state")
    np.testing.assert_allclose(drawn, [cut.lower.T, cut.upper.T], atol=1e-15)
    assert [ax.get_xlabel(), ax.get_ylabel(), ax.get_zlabel()] == ["$x$", "$t$", "$u$"]
    assert len(ff.plot.surface(sol).collections) == 2
    assert len(ff.plot.surface(ff.simulate(CRISP, start, times=TIMES)).collections) == 1


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda sol: {"sol": sol.sel(t=1)}, "envelopes"),
        (lambda sol: {"sol": sol.sel(r=[0.5, 1])}, "r must lie within"),
        (lambda sol: {"r": 2}, "r must"),
        (lambda sol: {"state": "v"}, "state cannot be 'v'"),
        (lambda sol: {"ax": plt.gca()}, 'projection="3d"'),
    ],
)
def test_what_a_surface_cannot_draw(sol, change, words):
    with pytest.raises((TypeError, ValueError), match=words):
        ff.plot.surface(**{"sol": sol} | change(sol))


def test_a_fuzzy_order_boundary_and_rate():
    model = CRISP.replace(order=ff.triangular(0.5, 0.75, 1))
    top = ff.simulate(model, start, times=[3], levels=2).sel(r=0).max("x")
    assert [top.lower.item(), top.upper.item()] == pytest.approx(
        [np.exp(-3), erfcx(3**0.5)], abs=1e-5
    )

    options = OPTIONS | {"boundary": (ff.Value(lambda t, x, u, p: p["k"]), ff.Slope(0))}
    held = ff.FieldSystem(heat, 1, **options, params={"D": 1, "k": K})
    cut = ff.simulate(held, 0, times=[100], levels=2).sel(r=0)
    assert_near(cut.lower, 0.75)
    assert_near(cut.upper, 1.125)

    wave = CRISP.replace(order=2, k=K, initial_rate=start)
    cut = ff.simulate(wave, 0, times=[1], levels=2).sel(r=0)
    assert_near(cut.upper, 1.125 * np.sin(1) * np.sin(cut.x))
    drift = ff.FieldSystem(
        heat, 2, **OPTIONS | {"boundary": ff.Slope(0)}, params={"D": 1}, initial_rate=K
    )
    assert_near(ff.simulate(drift, 0, times=[2], levels=2).upper.sel(r=0), 2.25)


def test_correlated_numbers_keep_to_their_line():
    pair = ff.correlated(dict.fromkeys(["D", "k"], ff.triangular(0.5, 1, 1.5)), 1)
    cut = ff.simulate(CRISP.replace(**pair), start, times=[1], levels=2).sel(r=0)
    assert_near(cut.upper, exact(1, cut.x, 1.5, 1.5), 1e-3)


def test_keep_and_an_input_in_time():
    model = ff.FieldSystem(heat, 1, **OPTIONS, params={"D": lambda t: 1, "k": 1})
    model = model.replace(D=lambda t: 2 * t)
    for own in (model, model.replace(points=41)):
        u = ff.simulate(own, start, times=TIMES, keep=[2, 0, 2]).center
        assert_near(u, np.exp(-(u.t.variable**2)) * np.sin(u.x.variable))


def test_fits_of_several_dated_experiments_with_relative_noise():
    def run(k, seed):
        at = xr.Coordinates({"t": np.arange(1.0, 9), "x": [0.4, 1.3, 2.2]})
        truth = exact(at["t"], at["x"], 0.7, k)
        data = truth * np.random.default_rng(seed).lognormal(0, 0.01, truth.shape)
        dates = np.datetime64("2020-01-01") + np.arange(1, 9).astype("timedelta64[D]")
        data = data.assign_coords(t=dates.astype("datetime64[ns]")).to_dataset(name="u")
        return ff.Experiment(data, start, noise="relative", start="2020-01-01", unit="1D")

    fit = ff.fit(CRISP, {"a": run(1, 0), "b": run(2, 1)}, ["D"], each=["k"], restarts=0)
    assert (abs(fit.values[["D", "k[a]", "k[b]"]] - [0.7, 1, 2]) < 3.5 * fit.stderr).all()
    band = fit.predict("b", times=[2], params={"k": K}, levels=[0.5, 1]).sel(r=0.5)
    truth = exact(2, band.x, fit.values["D"], 1.0625)
    assert ((band.upper > truth - 1e-5) & (band.upper < 1.1 * truth + 1e-5)).all()


LINE = np.linspace(0, 1, 9)
SOURCE = xr.DataArray(LINE[:, None] + 10 * LINE, {"x": LINE, "y": LINE})


@pytest.mark.parametrize(
    "given",
    [SOURCE, SOURCE.T, SOURCE[::-1], SOURCE.T[::-1].to_pandas(), SOURCE[0, ::-1].to_pandas()],
    ids=["in order", "transposed", "descending", "a frame", "a series"],
)
def test_labelled_profiles_are_placed_by_their_positions(given):
    expected = SOURCE if given.ndim == 2 else SOURCE[0]
    model = ff.FieldSystem(
        lambda t, x, u, p: p["source"] + 0 * u,
        1,
        states=["u"],
        domain=dict.fromkeys(expected.dims, (0, 1)),
        points=9,
        boundary="open",
        params={"source": given},
    )
    for own, factor in ((model, 2), (model.replace(source=2 * given), 3)):
        found = ff.simulate(own, given, times=[1]).center[0, 0]
        np.testing.assert_allclose(found, factor * expected, atol=1e-9)
    with pytest.raises(ValueError, match="not the model's points"):
        model.replace(source=expected.assign_coords(y=LINE**2))
