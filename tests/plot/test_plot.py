import io

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from reference import BOX, STABLE

import fuzzyfrac as ff

SOL = ff.simulate(STABLE, BOX, 20)


def rendered(ax):
    ax.figure.savefig(io.BytesIO(), format="png", dpi=30)
    return ax


@pytest.mark.parametrize("style", ["bands", "lines"])
def test_envelopes_draw_every_cut_with_a_colour_bar(style):
    ax = rendered(ff.plot.envelopes(SOL, "x2", style=style))
    heights = np.concatenate([path.vertices[:, 1] for path in ax.collections[0].get_paths()])
    assert set(heights) == {*SOL.lower[:, 1].values.flat, *SOL.upper[:, 1].values.flat}
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("$t$", "$x_{2}(t)$")
    assert "$r$" in ax.figure.axes[1].get_ylabel()


@pytest.mark.parametrize("style", ["bands", "lines"])
def test_a_long_run_is_thinned_but_keeps_its_spikes(style):
    sol = ff.simulate(STABLE, BOX, 100_000, levels=3)
    sol.upper[54_321, 0, 0] = 9999
    paths = ff.plot.envelopes(sol, 0, style=style).collections[0].get_paths()
    assert max(len(path.vertices) for path in paths) < 5000
    assert max(path.vertices[:, 1].max() for path in paths) == 9999


def test_cuts_and_membership_show_one_time():
    _, (left, right) = plt.subplots(1, 2)
    assert ff.plot.cuts(SOL, "x1", t=3, ax=left) is left
    np.testing.assert_array_equal(left.lines[0].get_xydata(), np.c_[SOL.r, SOL.lower[3, 0]])
    x, r = ff.plot.membership(ff.triangular(0, 1, 3), ax=right).lines[0].get_data()
    np.testing.assert_allclose(r, np.minimum(x, (3 - x) / 2), atol=1e-15)


@pytest.mark.slow
@pytest.mark.parametrize(
    "plot", [ff.plot.envelopes, ff.plot.cuts, ff.plot.membership, ff.plot.forecast]
)
@pytest.mark.parametrize("state", [None, 0])
def test_users_text_stays_text(plot, state):
    values = np.random.default_rng(0).normal(size=(80, 2))
    frame = pd.DataFrame(values, pd.date_range("2020", periods=80), [r"$\oops$", "_a$"])
    ax = rendered(plot(ff.Forecaster().fit(frame).predict(3), state))
    assert any(r"\$\oops\$" in text.get_text() for text in ax.figure.findobj(plt.Text))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::fuzzyfrac.DivergenceWarning")
@pytest.mark.parametrize("plot", [ff.plot.envelopes, ff.plot.cuts, ff.plot.membership])
def test_awkward_results_still_draw(plot):
    logistic = ff.System(lambda t, x, p: 1.5 * x * (1 - x), 0.8, states="x", operator="caputo")
    for sol in (
        ff.simulate(logistic, ff.triangular(0.2, 0.3, 0.4), 40, method="hukuhara"),
        ff.simulate(ff.Network(10, 0, 0, "identity"), ff.triangular(-1, 1, 1.7), 400),
        ff.simulate(STABLE, [0, 0], 0),
        SOL.sel(state="x1"),
    ):
        assert np.isfinite(rendered(plot(sol)).get_ylim()).all()


def test_a_bifurcation_diagram_has_the_orbits_and_leaves_out_diverged_runs():
    logistic = ff.System(
        lambda t, x, p: p["mu"] * x * (1 - x), 1, states="x", operator="caputo", params={"mu": 1}
    )
    with pytest.warns(ff.DivergenceWarning):
        swept = ff.sweep(logistic, 0.3, 200, {"mu": [1.5, 2.2, 9]}, keep=slice(-50, None))
    swept = swept.isel(t=np.tile(np.arange(50), 1000))  # So many that equal dots are merged.
    assert rendered(ff.plot.bifurcation(swept)).lines[0].get_xdata().tolist() == [1.5, 2.2, 2.2]


def test_a_run_on_its_way_to_overflow_does_not_flatten_a_bifurcation_diagram():
    model = ff.System(
        lambda t, x, p: 1 + p["k"] * x - x, 1, states="x", operator="caputo", params={"k": 0}
    )
    swept = ff.sweep(model, 0, 500, {"k": [-1, 0.5, 0.9, 1.5, -2]}, keep=slice(-50, None))
    ax = rendered(ff.plot.bifurcation(swept))
    assert set(ax.lines[0].get_xdata()) == {-1, 0.5, 0.9}
    assert "2 runs are on their way" in ax.get_title("right")


@pytest.mark.slow
def test_training_curves():
    inputs = np.random.default_rng(0).normal(size=(30, 2))
    result = ff.train(STABLE, inputs, 0.5 * inputs, validation=(inputs, 0.4 * inputs))
    lines = rendered(ff.plot.training(result, label="$")).lines
    np.testing.assert_array_equal(
        [line.get_ydata() for line in lines], result.history.to_dataarray()
    )


def test_bad_arguments_open_no_figure():
    for call, message in (
        (lambda: ff.plot.envelopes(SOL, "x3"), "state cannot be 'x3'"),
        (lambda: ff.plot.envelopes(SOL, style="line"), "Did you mean 'lines'"),
        (lambda: ff.plot.envelopes(SOL.expand_dims(sample=2)), r"isel\(sample=0\)"),
        (lambda: ff.plot.cuts(SOL, t=21), "t must be a time in sol"),
        (lambda: ff.plot.bifurcation(SOL), "sweep over one parameter"),
        (lambda: ff.plot.forecast(SOL), "Forecaster.predict"),
    ):
        with pytest.raises(ValueError, match=message):
            call()
    assert not plt.get_fignums()


def result_with(upper):
    """A result whose widest cut has this upper end, and whose others stay within [0, 1]."""
    sol = ff.simulate(ff.Network(0, 0, 1), ff.triangular(0, 0.5, 1), len(upper) - 1, levels=3)
    sol.upper[:, 0, 0] = upper
    return sol


@pytest.mark.slow
@pytest.mark.parametrize("style", ["bands", "lines"])
@pytest.mark.parametrize(
    ("upper", "peak", "runs_off"),
    [
        ([1, 9, 1, 1, np.inf], 9, False),
        ([1, 9, 9, np.inf], 9, False),
        ([1, 1000, 20, 20, np.inf], 1000, False),
        ([1, 9, 3, 50, 1e5, 1e200, np.inf], 9, True),
        ([1, 1.5, 1e3, 900, 1e9, 9e8, np.inf], 1.5, True),
        ([1, *[1] * 3000, 9, *[1] * 3000, np.inf], 9, False),
    ],
)
def test_envelopes_show_peaks_and_say_what_they_cannot_show(style, upper, peak, runs_off):
    ax = rendered(ff.plot.envelopes(result_with(upper), style=style))
    assert peak < ax.get_ylim()[1] < 1.5 * peak
    text = ax.get_title(loc="right")
    assert rf"unbounded for $r \leq 0$, first at $t$ = {len(upper) - 1}" in text
    assert ("run off" in text) == runs_off


@pytest.mark.slow
def test_every_plot_says_what_is_missing():
    def said(ax):
        return rendered(ax).get_title(loc="right")

    assert not said(ff.plot.envelopes(SOL))
    second_has_a_pole = 1 / ff.triangular([1, -1], 2, 3)
    for plot in (ff.plot.cuts, ff.plot.membership):
        assert said(plot(second_has_a_pole)) == r"unbounded for $r \leq 0.33$"
        assert "unbounded" in said(plot(SOL, ax=plot(second_has_a_pole)))
    root = ff.System(lambda t, x, p: -np.sqrt(x), 1, states="x", operator="caputo")
    with pytest.warns(ff.DivergenceWarning):
        swept = ff.sweep(root, 0.5, 4, {"order": [1, 0.99]})
    assert said(ff.plot.envelopes(swept.isel(order=0))) == "diverged at $t$ = 2"
    assert said(ff.plot.bifurcation(swept)).startswith("2 of 2 runs diverged")
    history = xr.Dataset({"energy": ("epoch", [2, np.inf, 1])})
    assert "diverged" in said(ff.plot.training(history))
    series = pd.Series(np.random.default_rng(0).normal(size=80), pd.date_range("2020", periods=80))
    fan = ff.Forecaster().fit(series).predict(3).copy(deep=True)
    fan.upper[-1] = np.inf
    assert "first at 2020-03-23" in said(ff.plot.forecast(fan))


def test_a_section_without_the_level_one_keeps_its_peak():
    sol = ff.simulate(STABLE, BOX, 3, levels=[0, 0.5])
    x, r = ff.plot.membership(sol, 0).lines[0].get_data()
    assert (x[r.argmax()], r.max()) == (sol.center[-1, 0], 1)


def legend_of(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


@pytest.mark.parametrize("plot", [ff.plot.membership, ff.plot.cuts])
def test_a_fuzzy_number_is_drawn_by_its_labels(plot):
    peaks = pd.Series({"x2": 11.0, "x1": 1.0, "_free": 5.0})
    number = ff.triangular(peaks - 1, peaks, peaks + 1)
    assert plot(number, "x1").lines[0].get_xydata().max() <= 2
    assert legend_of(plot(number)) == ["$x_{2}$", "$x_{1}$", "_free"]
    table = pd.DataFrame({"b": [1.0, 2.0], "a": [3.0, 4.0]}, ["north", "south"])
    ax = plot(ff.triangular(table, table, table), "south, b")
    assert ax.lines[0].get_xydata().max() == 2


def test_a_legend_keeps_every_name_and_what_was_there():
    history = xr.Dataset({"energy": ("epoch", [1.0, 0.5])})
    ax = ff.plot.training(history, label="_first")
    ax.axhline(0.1, label="goal")
    ff.plot.training(history, label="_second", ax=ax)
    assert legend_of(ax) == ["_first, training", "_second, training", "goal"]
    model = ff.System(
        lambda t, x, p: -p["k"] * x, 1, states=["_a", "bb"], operator="caputo", params={"k": 0.3}
    )
    data = ff.simulate(model, [2, 3], 9).center
    fit = ff.fit(model, ff.Experiment(data, [2, 3]), "k", restarts=0)
    assert legend_of(ff.plot.fit(fit)) == ["_a", "bb"]
    assert legend_of(ff.plot.residuals(fit)) == ["_a", "bb"]
    ax = ff.plot.fit(fit, "bb")
    assert legend_of(ax) == ["fit"]
    assert ax.get_legend().get_title().get_text() == "dots: measured\nshade: 95% band"
    assert len({x.get_color() for x in ff.plot.fit(fit, "bb", ax=ax).lines}) == 2


def test_a_time_must_be_the_one_that_was_selected():
    selected = ff.simulate(ff.Network(0.5, 0, 0.5), ff.triangular(0, 1, 2), 10).sel(t=5)
    assert ff.plot.cuts(selected, t=5).lines
    with pytest.raises(ValueError, match="10"):
        ff.plot.cuts(selected, t=10)
