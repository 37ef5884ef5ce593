import math

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from reference import (
    COMPLEX_ACTIVATIONS,
    OPERATORS,
    STABLE,
    assert_close,
    complex_step,
    direct,
    network_run,
    random_network,
    random_rhs,
)

import fuzzyfrac as ff

PUBLISHED = ff.Network(
    [[0.9662264009849, -0.0067547002337], [-0.0067547423047, 0.9662262855277]],
    [0.007754739375402, 0.007754742992966],
    [0.1506754746276, 0.0993245241422],
)
SERIES = np.c_[np.cos(0.02 * np.arange(1001)), 0.5 * np.sin(0.03 * np.arange(1001))]
PAIRS = SERIES[:-1], SERIES[1:]


def theta_of(model):
    return np.array(list(model.parameters.values()))


def pairs_from(model, samples, steps=2, seed=0):
    inputs = np.random.default_rng(seed).uniform(-1, 1, (samples, len(model.states)))
    return inputs, ff.simulate(model, inputs, steps, keep=[-1]).center.values[:, 0]


@pytest.mark.slow
@given(
    st.integers(0, 999),
    st.integers(1, 6),
    st.sampled_from(list(COMPLEX_ACTIVATIONS)),
    st.sampled_from(OPERATORS),
    st.sampled_from([1, 2, 7, 63, 64, 100]),
    st.sampled_from([1, 9, 70]),
    st.sampled_from([0, 1, 0.4]),
)
def test_forward_reverse_and_complex_step_agree(
    seed, states, activation, operator, steps, samples, order
):
    network = random_network(
        seed, states, 0.2, activation=activation, operator=operator, dt=0.7
    ).replace(order_x1=order)
    rng = np.random.default_rng(seed)
    inputs, targets = rng.normal(size=(samples, states)), rng.normal(size=(samples, steps, states))
    targets[:, :-1][rng.random((samples, steps - 1, states)) < 0.3] = np.nan

    def run(theta):
        return np.moveaxis(network_run(network, theta, inputs.T, steps), -1, 0)

    slopes, residuals = (
        complex_step(run, theta_of(network)),
        np.nan_to_num(run(theta_of(network))[:, 1:] - targets),
    )
    assert_close(ff.sensitivities(network, inputs, steps), slopes, 1e-9)
    assert ff.energy(network, inputs, targets, steps=steps) == pytest.approx(
        (residuals**2).sum() / samples, rel=1e-10
    )
    assert_close(
        ff.energy_gradient(network, inputs, targets, steps=steps),
        np.tensordot(residuals, slopes[:, 1:], 3) * 2 / samples,
        1e-9,
    )
    assert_close(
        ff.energy_gradient(network, inputs, targets[:, -1], steps=steps),
        np.tensordot(residuals[:, -1], slopes[:, -1], 2) * 2 / samples,
        1e-9,
    )


@pytest.mark.slow
@given(st.integers(0, 10**6))
def test_derivatives_of_random_expressions(seed):
    rhs, start, theta = random_rhs(seed), np.array([0.53, -0.31]), np.array([0.4, 0.8, 0.61])
    system = ff.System(rhs, theta[:2], states=["a", "b"], operator="caputo", params={"k": theta[2]})

    def run(theta):
        return direct(lambda t, x: rhs(t, x, {"k": theta[2]}), theta[:2], start, 4, "caputo")

    slopes = np.stack(
        [(run(theta + step) - run(theta - step)) / 2e-6 for step in 1e-6 * np.eye(3)], axis=-1
    )
    forward = ff.sensitivities(system, start, 4)
    np.testing.assert_allclose(forward, slopes, atol=1e-6)
    np.testing.assert_allclose(
        ff.energy_gradient(system, start, [0, 0], steps=4),
        2 * run(theta)[-1] @ forward.values[-1],
        atol=1e-12,
    )


@pytest.mark.parametrize("order", [0, 0.3, 1])
def test_the_product_formula_64(order):
    """With no drive, x(t) = Σ c_(t-s) x(s), so its derivative follows from (64) alone."""
    c = [-math.prod(j - order for j in range(k)) / math.factorial(k) for k in range(13)]
    dc = [
        sum(math.prod(j - order for j in range(k) if j != m) for m in range(k)) / math.factorial(k)
        for k in range(13)
    ]
    x, dx = [1.0], [0.0]
    for t in range(1, 13):
        dx.append(sum(c[t - s] * dx[s] + dc[t - s] * x[s] for s in range(t)))
        x.append(sum(c[t - s] * x[s] for s in range(t)))
    assert_close(
        ff.sensitivities(ff.Network(0, 0, order), 1, 12).sel(state="x1", parameter="order_x1"),
        dx,
        1e-13,
    )


def test_the_published_weights_and_what_training_makes_of_them():
    assert ff.energy(PUBLISHED, *PAIRS) == pytest.approx(0.0055033, abs=5e-8)
    for optimizer, bound in (("least-squares", 3.1e-4), ("adam", 5e-4)):
        result = ff.train(PUBLISHED, *PAIRS, optimizer=optimizer)
        assert result.converged
        assert result.energy == ff.energy(result.model, *PAIRS) <= bound
        assert result.history.energy.min() == pytest.approx(result.energy)


@pytest.mark.slow
def test_random_networks_are_recovered():
    recovered = 0
    for seed in range(50):
        truth = random_network(seed)
        result = ff.train(
            ff.Network(0.1 * np.eye(2), 0, 0.5), *pairs_from(truth, 300, 3, seed), steps=3
        )
        recovered += abs(theta_of(result.model) - theta_of(truth)).max() < 1e-5
    assert recovered >= 45


@pytest.mark.slow
def test_a_network_too_large_for_its_jacobian():
    truth = random_network(0, 64, 0.3)
    result = ff.train(
        ff.Network(0.1 * np.eye(64), 0, 0.5), *pairs_from(truth, 1000), progress=False
    )
    assert result.converged
    assert abs(theta_of(result.model) - theta_of(truth)).max() < 1e-4


@pytest.mark.filterwarnings("ignore::fuzzyfrac.FitWarning")
def test_adam_is_the_textbook_method_and_repeatable():
    inputs, targets = pairs_from(STABLE, 50)
    start = ff.Network(0.1 * np.eye(2), 0, [0.5, 0.001])
    theta, mean, square, rng, count = theta_of(start), 0, 0, np.random.default_rng(7), 0
    for _ in range(3):
        for rows in np.split(rng.permutation(50), [16, 32, 48]):
            gradient = complex_step(
                lambda x, rows=rows: (
                    ((network_run(start, x, inputs[rows].T, 2)[-1].T - targets[rows]) ** 2).sum()
                    / len(rows)
                ),
                theta,
            )
            mean, square, count = (
                0.9 * mean + 0.1 * gradient,
                0.999 * square + 0.001 * gradient**2,
                count + 1,
            )
            theta = theta - 0.01 * np.sqrt(1 - 0.999**count) / (1 - 0.9**count) * mean / (
                np.sqrt(square) + 1e-8
            )
            theta[:2] = theta[:2].clip(0, 1)
    options = {"optimizer": "adam", "epochs": 3, "batch_size": 16, "learning_rate": 0.01}
    results = [ff.train(start, inputs, targets, seed=seed, **options) for seed in (7, 7, 8)]
    assert_close(theta_of(results[0].model), theta, 1e-12)
    assert results[0].energy == results[1].energy != results[2].energy


def test_one_record_with_gaps_identifies_a_system():
    truth = ff.System(
        lambda t, x, p: -p["rate"] * x,
        0.6,
        states="x",
        operator="caputo",
        params={"rate": 1.7},
        dt=0.01,
    )
    record = ff.simulate(truth, 1, 500).center.values[1:].copy()
    record[np.random.default_rng(0).random(500) < 0.7] = np.nan
    result = ff.train(truth.replace(order=0.9, rate=0.3), [1], record, steps=500)
    np.testing.assert_allclose(theta_of(result.model), [0.6, 1.7], atol=1e-8)


def test_values_in_fixed_are_refused_and_not_ignored():
    with pytest.raises(TypeError, match="names, not values"):
        ff.train(ff.Network(np.zeros((2, 2)), 0, 0.3), *PAIRS, fixed={"order": 0.5})


@pytest.mark.parametrize("optimizer", ["least-squares", "adam"])
def test_fixed_parameters_and_the_orders_bounds(optimizer):
    start = ff.Network(np.zeros((2, 2)), ff.triangular(-1, [0, 0], 1), 0.5, "identity")
    result = ff.train(
        start,
        PAIRS[0],
        PAIRS[0] * [1.5, -0.5],
        steps=1,
        fixed=["weights", "bias_x2"],
        optimizer=optimizer,
    )
    np.testing.assert_allclose(result.model.order, [1, 0], atol=1e-9)
    assert not result.model.weights.any()
    assert result.model.parameters["bias_x2"].cut(0) == (-1, 1)
    assert result.model.parameters["bias_x1"].left_spread(0) == 1


@pytest.mark.parametrize("optimizer", ["least-squares", "adam"])
def test_validation_keeps_the_best_model(optimizer):
    held_out = pairs_from(STABLE.replace(weights=0.5 * STABLE.weights), 40, seed=1)
    result = ff.train(
        STABLE.replace(weights=0), *pairs_from(STABLE, 40), validation=held_out, optimizer=optimizer
    )
    assert ff.energy(result.model, *held_out) == pytest.approx(
        result.history.validation_energy.min()
    )
    assert result.energy > result.history.energy.min()


@pytest.mark.parametrize("optimizer", ["least-squares", "adam"])
def test_a_fit_that_did_not_converge_says_so(optimizer):
    with pytest.warns(ff.FitWarning, match="did not converge"):
        result = ff.train(PUBLISHED, *PAIRS, epochs=2, optimizer=optimizer)
    assert not result.converged
    assert repr(result).startswith("Not converged after 2 ")


def test_targets_out_of_reach_ask_for_scaling():
    with pytest.warns(ff.FitWarning, match="x1, x2 .* needs scaling"):
        ff.train(PUBLISHED, PAIRS[0], 100 * PAIRS[1], restarts=0)


def test_divergence_is_reported():
    wild = ff.Network(1e200, 0, 0.5, "identity")
    with pytest.warns(ff.DivergenceWarning):
        assert ff.energy(wild, [[1]], [[1]]) == np.inf
    with pytest.raises(ValueError, match="overflows"):
        ff.train(wild, [[1]], [[1]], restarts=0)


def test_labelled_data_is_matched_by_name():
    frame, array = (
        pd.DataFrame(PAIRS[0], columns=["x1", "x2"]),
        xr.DataArray(PAIRS[1], {"state": ["x1", "x2"]}, ("sample", "state")),
    )
    assert ff.energy(PUBLISHED, frame[["x2", "x1"]], array.T[::-1]) == ff.energy(PUBLISHED, *PAIRS)


@pytest.mark.parametrize("optimizer", ["least-squares", "adam"])
@pytest.mark.parametrize(("states", "scale"), [(2, 1e-4), (2, 1e9), (15, 1e6)])
def test_a_linear_fit_does_not_depend_on_the_units(optimizer, states, scale):
    x = scale * np.random.default_rng(0).normal(size=(200, states))
    start = ff.Network(np.zeros((states, states)), 0, 0.2, "identity")
    result = ff.train(start, x, 0.5 * x + scale, steps=1, fixed="order", optimizer=optimizer)
    np.testing.assert_allclose(result.model.bias, scale, rtol=1e-3)


@pytest.mark.parametrize("optimizer", ["least-squares", "adam"])
def test_a_systems_parameters_may_be_far_from_one(optimizer):
    truth = ff.System(
        lambda t, x, p: p["a"] * x * (1 - x / p["K"]),
        0.8,
        states="n",
        operator="caputo",
        params={"a": 0.3, "K": 1e6},
    )
    record = ff.simulate(truth, [[1e4]], 60).center[:, 1:]
    result = ff.train(
        truth.replace(a=0.2, K=2e6, order=0.6), [[1e4]], record, steps=60, optimizer=optimizer
    )
    np.testing.assert_allclose(theta_of(result.model), theta_of(truth), rtol=1e-2)


def test_adam_tells_a_crawl_from_a_minimum():
    with pytest.warns(ff.FitWarning, match="did not converge"):
        ff.train(STABLE, *PAIRS, optimizer="adam", learning_rate=1e-7, epochs=128)
    assert ff.train(ff.train(PUBLISHED, *PAIRS).model, *PAIRS, optimizer="adam").converged


def test_a_record_in_a_list_keeps_its_labels_and_mask():
    record = ff.simulate(STABLE, [1, -1], 9).center[1:].to_pandas()
    masked = np.ma.masked_equal(record.mask(record > 1, -999).values, -999)
    for spelling in (record[["x2", "x1"]], masked):
        assert ff.energy(STABLE, [[1, -1]], [spelling], steps=9) < 1e-28


@pytest.mark.filterwarnings("ignore::fuzzyfrac.FitWarning")
@pytest.mark.parametrize("options", [{"restarts": 1}, {"optimizer": "adam", "epochs": 300}])
def test_one_order_given_stays_one_order(options):
    def exchange(t, x, p):
        return [-p["k"] * x[0] * x[1], p["k"] * x[0] * x[1]]

    truth = ff.System(exchange, 0.8, states=2, operator="caputo", params={"k": 0.3})
    record = ff.simulate(truth, [0.9, 0.1], 30).center.values[1:]
    data = [[0.9, 0.1]], [record + np.random.default_rng(0).normal(0, 0.02, record.shape)]
    guess = truth.replace(order=0.6)
    fitted = ff.train(guess, *data, steps=30, **options).model
    assert fitted.order[0] == fitted.order[1] == pytest.approx(0.8, abs=0.03)
    np.testing.assert_allclose(ff.simulate(fitted, [0.9, 0.1], 30).center.sum("state"), 1)
    assert np.ptp(ff.train(fitted, *data, steps=30, **options).model.order) == 0
    assert (ff.train(guess, *data, steps=30, fixed="order_x2", **options).model.order == 0.6).all()
    for each in (truth.replace(order=[0.6, 0.6]), guess.replace(order_x1=0.6)):
        assert np.ptp(ff.train(each, *data, steps=30, **options).model.order) > 0


def test_fuzzy_data_counts_as_its_centres():
    network = ff.Network([[0.3, 0.1], [0.2, -0.4]], 0.1, 0.6)
    x, y = np.random.default_rng(0).uniform(-1, 1, (2, 5, 2))
    expected, table = (
        ff.energy(network, x, y),
        pd.DataFrame(y, columns=network.states)[["x2", "x1"]],
    )
    for inputs, targets in [
        (ff.triangular(x - 1, x, x + 2), y),
        (x, ff.triangular(table - 1, table, table + 2)),
        (x, [[ff.triangular(a - 1, a, a + 2), b] for a, b in y]),
    ]:
        assert ff.energy(network, inputs, targets) == expected
    gappy = [[[ff.triangular(0, 1, 3), np.nan], [0.5, 0.2]]]
    assert ff.energy(network, x[:1], gappy) == ff.energy(
        network, x[:1], [[[1, np.nan], [0.5, 0.2]]]
    )


@pytest.mark.filterwarnings("ignore::fuzzyfrac.FitWarning")
@pytest.mark.parametrize("options", [{"restarts": 0}, {"optimizer": "adam", "epochs": 2}])
def test_workers_do_not_change_the_result(options):
    data, start = pairs_from(STABLE, 20_000), STABLE.replace(weights=0)
    one, three = (ff.train(start, *data, workers=n, **options) for n in (1, 3))
    xr.testing.assert_identical(one.history, three.history)
    xr.testing.assert_identical(*(ff.energy_gradient(start, *data, workers=n) for n in (1, 3)))


@pytest.mark.parametrize("optimizer", ["least-squares", "adam"])
@pytest.mark.parametrize("dt", [1e-7, 1, 86400])
def test_a_guess_of_zero_in_any_unit_of_time(optimizer, dt):
    model = ff.System(
        lambda t, x, p: -p["k"] * x, 1, states="x", operator="caputo", params={"k": 0}, dt=dt
    )
    x = np.linspace(1, 2, 40)
    result = ff.train(model, x, 0.9**2 * x, fixed="order", optimizer=optimizer)
    assert result.model.parameters["k"] * dt == pytest.approx(0.1, rel=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("guess", [1, 1.8, 3.5])
def test_a_frequency_from_a_near_guess(guess):
    def rhs(t, x, p):
        return p["a"] * np.sin(p["w"] * t) - x

    truth = ff.System(rhs, 0.7, states="x", operator="caputo", params={"w": 2, "a": 1}, dt=0.1)
    record = ff.simulate(truth, [[0]], 1000).center[:, 1:]
    result = ff.train(truth.replace(w=guess), [[0]], record, steps=1000, restarts=1)
    np.testing.assert_allclose(theta_of(result.model), theta_of(truth), rtol=1e-6)


@pytest.mark.parametrize("sizes", [(1e6, 1), (1e4, 1), (1e-2, 1e4)])
def test_adam_trains_a_small_state_beside_a_large_one(sizes):
    truth = ff.System(
        lambda t, x, p: -p["k"] * x,
        [0.7, 0.7],
        states=2,
        operator="caputo",
        params={"k": [0.5, 0.3]},
    )
    x = np.random.default_rng(0).uniform(-1, 1, (77, 2)) * sizes
    y = ff.simulate(truth, x, 5).center.values[:, 1:]
    result = ff.train(
        truth.replace(k=[0.35, 0.2], order=[0.5, 0.5]), x, y, steps=5, optimizer="adam"
    )
    np.testing.assert_allclose(theta_of(result.model), theta_of(truth), atol=1e-4)
