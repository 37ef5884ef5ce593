import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from reference import BOX, OPERATORS, STABLE, assert_close, assert_nested, gamma_weight

import fuzzyfrac as ff


@pytest.mark.parametrize("order", [0, 1e-9, 0.37, 1])
def test_the_difference_is_the_literal_one(order):
    x = np.random.default_rng(0).normal(size=150)
    c = [float(gamma_weight(order, k)) for k in range(1, 150)]
    assert_close(ff.nabla_difference(x, order), np.convolve(x, [1, *np.negative(c)])[:150], 1e-12)


@given(
    st.integers(1, 300),
    st.lists(st.floats(0, 1), min_size=1, max_size=20),
    st.sampled_from(OPERATORS),
    st.floats(0.01, 3),
)
def test_the_sum_inverts_the_difference(length, orders, operator, dt):
    x = np.random.default_rng(length).normal(size=(length, 15, len(orders)))
    u = ff.nabla_difference(x, orders, operator=operator, dt=dt)
    np.testing.assert_array_equal(u[0], x[0])
    assert_close(ff.nabla_sum(u, orders, operator=operator, dt=dt), x)


def test_labels_are_kept_and_matched():
    frame = pd.DataFrame({"a": [1, 3, 6], "b": [1, 3, 6]}, index=[7, 8, 9])
    pd.testing.assert_frame_equal(
        ff.nabla_difference(frame, {"b": 0, "a": 1}), frame.assign(a=[1, 2, 3]).astype(float)
    )
    center = ff.simulate(STABLE, BOX, 9).center
    xr.testing.assert_identical(
        ff.nabla_sum(center.T, [0.2, 0.7]), ff.nabla_sum(center, [0.2, 0.7]).T
    )


@pytest.mark.parametrize("operator", OPERATORS)
def test_a_result_satisfies_its_fuzzy_equation(operator):
    network = ff.Network(STABLE.weights, STABLE.bias, STABLE.order, operator=operator, dt=0.5)
    sol = ff.simulate(network, BOX, 300)
    u = ff.nabla_difference(sol, network.order, operator=operator, dt=0.5)
    positive, negative = np.maximum(network.weights, 0), np.minimum(network.weights, 0)
    assert_close(
        u.lower[1:],
        np.tanh(
            positive @ sol.lower.values[:-1]
            + negative @ sol.upper.values[:-1]
            + network.bias[:, None]
        ),
    )
    assert_nested(u)
    xr.testing.assert_allclose(
        ff.nabla_sum(u, network.order, operator=operator, dt=0.5), sol, atol=1e-10
    )


def test_a_missing_h_difference_and_gaps_are_refused():
    shrinking = ff.simulate(ff.Network(0.1, 0, 0.2), ff.triangular(0, 1, 2), 9)
    with pytest.raises(ValueError, match=r"H-difference .* does not exist at t=1"):
        ff.nabla_difference(shrinking, 0.9)
    for part in (
        shrinking.isel(t=slice(None, None, 2)),
        shrinking.isel(t=slice(3, None)),
        shrinking.center[[0, 1, 3]],
    ):
        with pytest.raises(ValueError, match="gaps in t"):
            ff.nabla_difference(part, 0.2)


@pytest.mark.parametrize("levels", [2, 101, [0, 0.1, 1]])
def test_summaries_of_known_shapes(levels):
    start = [ff.triangular(0, 1, 5), ff.trapezoidal(0, 1, 2, 6), 7]
    sol = ff.simulate(ff.Network(np.eye(3), 0, 0.5), start, 0, levels=levels)
    np.testing.assert_allclose(ff.defuzzify(sol, "centroid")[0], [2, 17 / 7, 7])
    np.testing.assert_allclose(ff.defuzzify(sol, "mean")[0], [1.75, 2.25, 7])
    values = xr.DataArray([-1, 0.25, 1.5, 4, 7], dims="x")
    expected = [[0, 0.25, 0.875, 0.25, 0], [0, 0.25, 1, 0.5, 0], [0, 0, 0, 0, 1]]
    np.testing.assert_allclose(ff.membership(sol, values)[0], expected)
    assert ff.membership(sol, 1).dims == ("t", "state")


def test_a_centroid_needs_the_whole_range_of_levels():
    with pytest.raises(ValueError, match="levels to run from 0 to 1"):
        ff.defuzzify(ff.simulate(STABLE, BOX, 1, levels=[0.5, 1]))
    crisp = ff.simulate(STABLE, [0.5, 0], 3)
    np.testing.assert_array_equal(ff.defuzzify(crisp), crisp.center)


def test_swept_orders_go_with_their_dimension():
    swept = ff.sweep(STABLE, BOX, 5, {"order": [0.3, 0.6]})
    for part in (swept, swept.center):
        xr.testing.assert_allclose(
            ff.nabla_difference(part, swept.order).sel(order=0.6),
            ff.nabla_difference(part.sel(order=0.6), 0.6),
        )
    with pytest.raises(ValueError, match="another time step than dt=1"):
        ff.nabla_difference(swept.center[:, ::2], 0.5)


@pytest.mark.parametrize("operator", ["riemann-liouville", "caputo"])
def test_differences_and_sums_of_orders_up_to_2(operator):
    orders = [0, 0.5, 1, 1.25, 1.9, 2]
    model = ff.System(
        lambda t, x, p: np.cos(t) - x / 9, orders, states=6, operator=operator, dt=0.5
    )
    x = ff.simulate(model, np.ones(6), 300).center
    u = ff.nabla_difference(x, orders, operator=operator, dt=0.5)
    np.testing.assert_allclose(u[1:], np.cos(x.t.values[:-1, None]) - x.values[:-1] / 9, atol=1e-10)
    np.testing.assert_allclose(ff.nabla_sum(u, orders, operator=operator, dt=0.5), x, atol=1e-9)
    assert ff.nabla_difference([1, 0, 0, 0], 1.5).tolist() == [1, -1.5, 0.375, 0.0625]
