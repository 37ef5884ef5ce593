"""A default picture is fit for print: it can be seen, and it explains each thing once."""

import itertools

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.colors import to_rgb
from reference import BOX, STABLE

import fuzzyfrac as ff
from fuzzyfrac.plot.colors import COLORS

SOL = ff.simulate(STABLE, BOX, 20, levels=5)
SERIES_PLOTS = [ff.plot.envelopes, ff.plot.cuts, ff.plot.membership]
TO_XYZ = np.array([[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]])
# On linear RGB, from Machado, Oliveira and Fernandes (2009).
VISION = {
    "normal": np.eye(3),
    "protanopia": [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    "deuteranopia": [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
}


def linear(rgb):
    rgb = np.asarray(rgb)[..., :3]
    return np.where(rgb < 0.04045, rgb / 12.92, ((rgb + 0.055) / 1.055) ** 2.4)


def contrast(rgb):
    """With white, as WCAG defines it. It asks 3 of a line."""
    return 1.05 / (linear(rgb) @ TO_XYZ[1] + 0.05)


def pixels(ax):
    ax.figure.set_dpi(300)
    ax.figure.canvas.draw()
    return np.asarray(ax.figure.canvas.buffer_rgba())[::-1] / 255


def contrast_at(ax, image, point, radius=0):
    x, y = ax.transData.transform(point).astype(int)
    return contrast(image[y - radius : y + radius + 1, x - radius : x + radius + 1]).max()


def bars(figure):
    return [x for x in figure.axes if x.get_label() == "<colorbar>" and x.get_visible()]


def listed(*axes):
    return [x.get_text() for ax in axes if ax.get_legend() for x in ax.get_legend().get_texts()]


@pytest.mark.parametrize("vision", VISION)
def test_the_colours_show_on_white_and_differ_for_every_reader(vision):
    rgb = np.array([to_rgb(x) for x in COLORS])
    assert contrast(rgb).min() >= 3
    seen = (linear(rgb) @ np.transpose(VISION[vision])).clip(0, 1) @ TO_XYZ.T / TO_XYZ.sum(axis=1)
    x, y, z = np.where(seen > 0.008856, np.cbrt(seen), 7.787 * seen + 16 / 116).T
    lab = np.c_[116 * y, 500 * (x - y), 200 * (y - z)]
    assert min(np.linalg.norm(a - b) for a, b in itertools.combinations(lab, 2)) > 15


@pytest.mark.parametrize(("style", "levels"), [("bands", 5), ("lines", 5), ("lines", 101)])
def test_the_outermost_cut_stands_out_from_white(style, levels):
    sol = ff.simulate(STABLE, BOX, 20, levels=levels)
    ax = ff.plot.envelopes(sol, 0, style=style)
    image = pixels(ax)
    for end in (sol.lower, sol.upper):
        assert contrast_at(ax, image, (15, end[15, 0, 0]), radius=1) >= 3


def test_the_outermost_box_stands_out_from_white():
    ax = ff.plot.phase(SOL.isel(t=[0]), 0, 1)
    assert contrast_at(ax, pixels(ax), (SOL.upper[0, 0, 0], SOL.center[0, 1]), radius=2) >= 3


def test_in_grey_a_level_looks_the_same_for_every_state_as_on_the_bar():
    ax = ff.plot.envelopes(SOL)
    cuts = ax.collections[0]
    drawn = contrast(cuts.get_facecolor()).reshape(5, 2)
    on_bar = contrast(cuts.colorbar.mappable.to_rgba(SOL.r.values))
    np.testing.assert_allclose(drawn, np.c_[on_bar, on_bar], rtol=0.04)
    assert (np.diff(on_bar) > 0).all()
    assert contrast(to_rgb(ax.lines[0].get_color())) / drawn.max() >= 2.5


@pytest.mark.parametrize("plot", SERIES_PLOTS)
def test_states_differ_in_colour_and_dashes_whether_drawn_together_or_in_turn(plot):
    for ax in (plot(SOL), plot(SOL, "x2", ax=plot(SOL, "x1"))):
        assert listed(ax) == ["$x_{1}$", "$x_{2}$"]
        first, second = ax.get_legend().get_lines()
        assert to_rgb(first.get_color()) != to_rgb(second.get_color())
        assert first.get_linestyle() != second.get_linestyle()


def test_twenty_states_all_look_different_and_their_legend_covers_nothing():
    ax = ff.plot.envelopes(SOL.isel(state=[0] * 20, r=[0, 4]).assign_coords(state=range(20)))
    ax.figure.draw_without_rendering()
    assert len({(x.get_color(), x.get_linestyle()) for x in ax.lines}) == len(listed(ax)) == 20
    box = ax.get_legend().get_window_extent()
    assert 0 <= box.y0 < box.y1 < ax.xaxis.label.get_window_extent().y0


@pytest.mark.parametrize("plot", SERIES_PLOTS)
def test_results_on_one_axes_are_named_by_what_differs(plot):
    def names(*results, label=None):
        ax = plot(results[0], 0)
        if label:
            ax.lines[0].set_label(label)
        return listed(plot(results[1], 0, ax=ax))

    assert names(*(SOL.assign_coords(k=x, g=1) for x in (0.5, 2))) == ["$k$ = 0.5", "$k$ = 2"]
    assert names(*(SOL.assign_coords(case=x) for x in ("$a$", "_b"))) == [r"\$a\$", "_b"]
    assert [x[-3:] for x in names(SOL, SOL)] == ["(1)", "(2)"]
    assert "mine" in names(SOL, SOL, label="mine")


def test_sections_say_their_time():
    ax = ff.plot.membership(SOL, 0, t=3, ax=ff.plot.membership(SOL, 0, t=1))
    assert listed(ax) == ["$t$ = 1", "$t$ = 3"]
    named = SOL.assign_coords(state=["gut", "blood"])
    assert ff.plot.cuts(named, "gut", t=3).get_ylabel() == "gut at $t$ = 3"


@pytest.mark.filterwarnings("error:.*layout")
@pytest.mark.parametrize("layout", ["constrained", "tight", None])
def test_panels_share_one_bar_and_say_each_thing_once(layout):
    figure, axes = plt.subplots(2, 2, sharex=True, sharey=True, layout=layout)
    for ax in (*axes.flat, axes[1, 1]):
        ff.plot.envelopes(SOL, 0, ax=ax)
    figure.draw_without_rendering()
    (bar,) = bars(figure)
    assert bar.get_position().x0 > max(ax.get_position().x1 for ax in axes.flat)
    assert np.ptp([ax.get_position().width for ax in axes.flat]) < 1e-3
    assert [ax.get_xlabel() for ax in axes.flat] == ["", "", "$t$", "$t$"]
    assert [bool(ax.get_ylabel()) for ax in axes.flat] == [True, False, True, False]
    assert listed(*axes.flat).count("centre") == 1


def test_a_shared_axis_keeps_the_labels_that_differ():
    _, axes = plt.subplots(1, 2, sharey=True)
    labels = [ff.plot.envelopes(SOL, i, ax=ax).get_ylabel() for i, ax in enumerate(axes)]
    assert labels == ["$x_{1}(t)$", "$x_{2}(t)$"]


def test_a_bar_is_shared_between_kinds_of_plot_and_returns_once_removed():
    figure, axes = plt.subplots(1, 3, layout="constrained")
    ff.plot.envelopes(SOL, 0, ax=axes[0])
    ff.plot.phase(SOL, 0, 1, ax=axes[1])
    assert listed(*axes) == ["centre", "start"]
    axes[0].collections[0].colorbar.remove()
    assert not bars(figure)
    ff.plot.envelopes(SOL, 0, ax=axes[2])
    assert len(bars(figure)) == 1


def test_only_what_is_drawn_is_explained():
    crisp = ff.plot.envelopes(ff.simulate(STABLE, [0, 0], 20), 0)
    assert not bars(crisp.figure) and not listed(crisp)
    single = ff.plot.envelopes(SOL.sel(r=[0.5]), 0)
    assert not bars(single.figure) and listed(single) == ["centre", "cut at $r$ = 0.5"]
    starts = ff.plot.phase(ff.simulate(STABLE, [[0, 0], [1, 1]], 20), 0, 1)
    assert listed(starts) == ["sample = 0", "sample = 1", "start"]


def test_what_the_user_drew_first_is_listed_too():
    _, ax = plt.subplots()
    ax.errorbar([1, 2], [0, 1], 0.1, label="data")
    ax.bar([3], [1], label="doses")
    ff.plot.envelopes(SOL, 0, ax=ax).figure.draw_without_rendering()
    assert listed(ax) == ["centre", "data", "doses"]
