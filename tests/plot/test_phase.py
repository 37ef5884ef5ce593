"""Phase portraits and regions of stability draw what the numbers say."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.path import Path
from reference import BOX, STABLE, random_start

import fuzzyfrac as ff


def test_a_phase_portrait_is_the_path_with_a_box_for_each_cut():
    sol = ff.simulate(STABLE, BOX, 9, method="search", levels=3)
    ax = ff.plot.phase(sol, "x2", 0)
    np.testing.assert_array_equal(ax.lines[0].get_xydata(), sol.center[:, ::-1])
    boxes = np.array([path.vertices[:4] for path in ax.collections[0].get_paths()])
    for end, extreme in ((sol.lower, np.min), (sol.upper, np.max)):
        np.testing.assert_array_equal(
            extreme(boxes, 1), end[:, ::-1].transpose("r", ...).values.reshape(-1, 2)
        )
    assert ax.get_xlim()[1] >= sol.upper.sel(state="x2").max()


def test_three_dimensions_many_starts_and_names_that_stay_text():
    network = ff.Network(np.eye(3) / 2, 0, 0.5, states=["$a", "$b$", "c"])
    sol = ff.simulate(network, random_start(0, (2, 3)), 20)
    ax = ff.plot.phase(sol, "$a", "$b$", "c")
    ax.figure.canvas.draw()
    np.testing.assert_array_equal(ax.lines[2].get_data_3d(), sol.center[1].T)
    assert ax.get_ylabel() == r"\$b\$"
    with pytest.raises(ValueError, match="3d"):
        ff.plot.phase(sol, 0, 1, 2, ax=Figure().subplots())


def test_a_portrait_says_what_it_cannot_show():
    with pytest.warns(ff.DivergenceWarning):
        sol = ff.simulate(
            ff.Network(1e30 * np.eye(2), 0, 0, "identity"), ff.triangular(0, [1e-99] * 2, 1), 20
        )
    title = ff.plot.phase(sol, 0, 1).get_title("right")
    assert "diverged" in title
    assert "unbounded" in title


@pytest.mark.parametrize("order", [0.4, 1, 1.6])
@pytest.mark.parametrize("kind", ["explicit", "implicit", "differential"])
def test_the_region_holds_just_the_eigenvalues_that_are_stable(kind, order):
    def rhs(t, x, p):
        return [p["a"] * x[0] - p["b"] * x[1], p["b"] * x[0] + p["a"] * x[1]]

    options = {"states": 2, "params": {"a": -0.3, "b": 0.4}}
    if kind == "differential":
        model = ff.DifferentialSystem(rhs, order, **options)
    else:
        model = ff.System(
            rhs, order, operator="caputo", dt=0.9, implicit=kind == "implicit", **options
        )
    ax = ff.plot.stability_region(model, [0, 0])
    np.testing.assert_allclose(ax.lines[1].get_xydata(), [[-0.3, 0.4], [-0.3, -0.4]])
    over = {"a": np.linspace(-3.1, 3, 12), "b": np.linspace(0.07, 2, 7)}
    points = np.stack(np.meshgrid(*over.values(), indexing="ij"), -1).reshape(-1, 2)
    stable = ff.stability(model, [0, 0], over=over).stable.values.ravel()
    np.testing.assert_array_equal(Path(ax.patches[0].get_xy()).contains_points(points), stable)


def test_no_region_is_drawn_for_unequal_orders():
    with pytest.raises(ValueError, match=r"unequal orders.*ff\.stability"):
        ff.plot.stability_region(STABLE, [0, 0])
