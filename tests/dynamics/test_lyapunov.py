"""Lyapunov exponents, against known values and against literal sums of tangents."""

import numpy as np
import pytest
import xarray as xr
from reference import OPERATORS, STABLE, complex_step, direct

import fuzzyfrac as ff


def system(rhs, order, states=1, operator="caputo", **options):
    return ff.System(rhs, order, states=states, operator=operator, **options)


LOGISTIC = system(lambda t, x, p: p["k"] * x * (1 - x) - x, 1, params={"k": 4})


def henon(t, x, p):
    return [1 - 1.4 * x[0] ** 2 + x[1] - x[0], 0.3 * x[0] - x[1]]


@pytest.mark.slow
def test_known_exponents():
    assert ff.lyapunov(LOGISTIC, 0.3, 10**5).item() == pytest.approx(np.log(2), abs=1e-3)
    exponents = ff.lyapunov(system(henon, 1, 2), [0.1, 0.1], 2 * 10**6, count=2)
    assert exponents[0] == pytest.approx(0.41922, abs=2e-3)
    assert exponents.sum() == pytest.approx(np.log(0.3), abs=1e-10)
    fractional = LOGISTIC.replace(order=0.5, k=3.3)
    assert ff.lyapunov(fractional, 0.3, 20_000).item() == pytest.approx(0.35, abs=0.02)


def test_a_stable_orbit_below_order_one_has_zero_from_below():
    exponents = ff.lyapunov(LOGISTIC.replace(order=0.5, k=2), 0.3, 10**5).item()
    assert exponents == pytest.approx(-0.5 * np.log(10) / 90_000, rel=0.01)  # As t^-α.


def test_a_superstable_orbit_has_minus_infinity():
    assert ff.lyapunov(LOGISTIC.replace(k=2), 0.5, 100).item() == -np.inf


@pytest.mark.parametrize("operator", OPERATORS)
def test_renewing_the_tangents_keeps_their_whole_memory(operator):
    """Volumes grow by the Jacobian's determinant, however the tangents were chosen and renewed."""

    def rhs(t, x, p=None):
        return [0.08 * np.cos(t) * x[0] + 0.3 * x[1], 0.2 * x[0] - 0.1 * x[1]]

    order, model = [0.6, 0.9], system(rhs, [0.6, 0.9], 2, operator, dt=0.3)
    jacobian = complex_step(lambda x: direct(rhs, order, x, 300, operator, 0.3), np.zeros(2))
    volumes = np.linalg.slogdet(jacobian[[30, 300]])[1]
    exponents = ff.lyapunov(model, [0, 0], 300, count=2)
    assert exponents.sum() == pytest.approx(np.diff(volumes).item() / 81, abs=1e-7)
    assert exponents[0] > exponents[1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "characteristic"),
    [
        ({"order": 0.5}, lambda z: (1 - z) ** 0.5 - 0.4 * z),
        ({"order": 1.5}, lambda z: (1 - z) ** 1.5 - 0.4 * z),
        ({"order": 0.5, "implicit": True}, lambda z: (1 - z) ** 0.5 - 0.4),
        ({"order": 0.5, "lag": 20}, lambda z: (1 - z) ** 0.5 - 0.4 * z**21),
        (
            {"order": ff.VariableOrder(lambda t: 0.5 + 0.3 * np.exp(-t), "current")},
            lambda z: (1 - z) ** 0.5 - 0.4 * z,
        ),
        (
            {"order": ff.VariableOrder(lambda t: 0.5 + 0.3 * np.exp(-t), "sampled")},
            lambda z: (1 - z) ** 0.5 - 0.4 * z,
        ),
    ],
)
def test_every_kind_grows_at_its_fastest_mode_far_past_overflow(options, characteristic):
    from scipy.optimize import brentq

    lag = options.pop("lag", 0)
    model = system(lambda t, x, p: 0.4 * (ff.delayed(x, lag) if lag else x), **options)
    rate = -np.log(brentq(characteristic, 0, 1, xtol=1e-15))
    assert ff.lyapunov(model, 0, 80_000).item() == pytest.approx(rate, rel=1e-9)


def test_a_sweep_with_a_point_that_diverges():
    over = {"k": [3.2, 3.9, 5], "initial_x1": [0.2, 0.3]}
    with pytest.warns(ff.DivergenceWarning, match="2 of 6"):
        swept = ff.lyapunov(LOGISTIC, 0.3, 3000, over=over)
    assert np.isnan(swept.sel(k=5)).all()
    for k in (3.2, 3.9):
        alone = ff.lyapunov(LOGISTIC.replace(k=k), [[0.2], [0.3]], 3000)
        np.testing.assert_array_equal(swept.sel(k=k), alone)
    assert swept.sel(k=3.2)[0, 0] == pytest.approx(np.log(4 + 2 * 3.2 - 3.2**2) / 2)


def test_fuzzy_inputs_count_as_their_centres():
    fuzzy = STABLE.replace(bias_x1=ff.triangular(0, 0.1, 0.3), order=ff.triangular(0.4, 0.5, 0.6))
    exponents = ff.lyapunov(fuzzy, ff.triangular(-1, [0, 0.5], 1), 200, count=2, transient=0)
    crisp = ff.lyapunov(STABLE.replace(order=0.5), [0, 0.5], 200, count=2, transient=0)
    xr.testing.assert_allclose(exponents, crisp)
    with pytest.raises(ValueError, match=r"count.*number of states"):
        ff.lyapunov(STABLE, [0, 0], 200, count=3)


def lorenz(t, x, p):
    return [10 * (x[1] - x[0]), x[0] * (28 - x[2]) - x[1], x[0] * x[1] - 8 / 3 * x[2]]


@pytest.mark.slow
def test_the_lorenz_equations():
    """Sprott (2003), Chaos and Time-Series Analysis: 0.9056, 0 and -14.5723."""
    model = ff.DifferentialSystem(lorenz, 1, states=3)
    exponents = ff.lyapunov(model, [1, 1, 20], times=[3000], count=3)
    np.testing.assert_allclose(exponents, [0.9056, 0, -14.5723], atol=0.02)
    assert exponents.sum() == pytest.approx(-41 / 3, abs=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(("order", "lag"), [(0.5, 0), (1, 0), (1.6, 0), (0.7, 1.5)])
def test_a_differential_equation_grows_at_its_fastest_mode_far_past_overflow(order, lag):
    from scipy.optimize import brentq

    model = ff.DifferentialSystem(
        lambda t, x, p: p["k"] * (ff.delayed(x, lag) if lag else x),
        order,
        states=1,
        params={"k": 1},
    )
    rates = [brentq(lambda s, k=k: s**order - k * np.exp(-s * lag), 0, 99) for k in (0.8, 2)]
    exponents = ff.lyapunov(model, 0, times=[3000], over={"k": [0.8, 2]})
    np.testing.assert_allclose(exponents[:, 0], rates, rtol=1e-5)


def test_a_differential_equation_keeps_its_tangents_whole_memory():
    matrix, times = np.array([[0.1, 0.3], [0.2, -0.5]]), [2, 20]
    model = ff.DifferentialSystem(lambda t, x, p: matrix @ x, [0.6, 0.9], states=2, tolerance=1e-9)
    flows = ff.simulate(model, np.eye(2), times=times).center.transpose("t", ...)
    volumes = np.linalg.slogdet(flows)[1]
    exponents = ff.lyapunov(model, [1, 1], times=times, count=2)
    assert exponents.sum() == pytest.approx(np.diff(volumes).item() / 18, abs=1e-6)


def test_a_differential_equation_that_blows_up_or_jumps():
    model = ff.DifferentialSystem(lambda t, x, p: x**2 - x, 1, states=1)
    with pytest.warns(ff.DivergenceWarning, match="1 of 2"):
        exponents = ff.lyapunov(model, [[0.5], [2]], times=[1000], transient=50)
    np.testing.assert_allclose(exponents[:, 0], [-1, np.nan], rtol=1e-5)
    with pytest.raises(ValueError, match="before the last time"):
        ff.lyapunov(model, 0.5, times=[10], transient=10)
    relay = ff.DifferentialSystem(lambda t, x, p: np.sign(x) - x, 1, states=1)
    with pytest.raises(ValueError, match="jumps with the state"):
        ff.lyapunov(relay, 0.5, times=[10])


def logistic_exponent(k, x, steps):
    total = 0
    for step in range(steps):
        total += np.log(abs(k * (1 - 2 * x))) if step >= steps // 10 else 0
        x = k * x * (1 - x)
    return total / (steps - steps // 10)


def test_a_zero_slope_in_the_transient_is_forgotten():
    chaotic, periodic = (logistic_exponent(k, 0.5, 20_000) for k in (3.9, 3.2))
    swept = ff.lyapunov(LOGISTIC, 0.5, 20_000, over={"k": [3.9, 3.2, 2]})
    np.testing.assert_allclose(swept[:, 0], [chaotic, periodic, -np.inf], atol=0.02)
    assert ff.lyapunov(LOGISTIC.replace(k=3.9), 0.5, 20_000, transient=1) == pytest.approx(
        chaotic, abs=0.02
    )
    # Only the chaotic state's direction is lost, and the tangent lives on in the other's.
    pair = system(lambda t, x, p: np.array([3.9, 3.2]) * x * (1 - x) - x, 1, 2)
    for count in (1, 2):
        exponents = ff.lyapunov(pair, [0.5, 0.3], 20_000, count=count)
        np.testing.assert_allclose(exponents, [chaotic, periodic][:count], atol=0.02)
    flat_at_first = system(lambda t, x, p: np.minimum(x, 1) / 2 - x, 1)
    assert ff.lyapunov(flat_at_first, 5, 100).item() == pytest.approx(np.log(0.5))


def test_a_tangent_with_memory_that_is_zero_as_the_transient_ends():
    exponent = ff.lyapunov(system(lambda t, x, p: -x, 0.5), 1, 10_000, transient=1)
    assert abs(exponent) < 2e-3


def test_a_map_that_reads_only_its_past():
    def rhs(t, x, p):
        past = ff.delayed(x, 2)
        return 3.9 * past * (1 - past)

    model = system(rhs, 0, 1, "riemann-liouville", history=lambda t: 0.5)
    expected = logistic_exponent(3.9, 0.5, 20_000) / 3
    assert ff.lyapunov(model, 0.5, 60_000).item() == pytest.approx(expected, abs=0.01)


def delayed_decays(t, x, p):
    return -p["k"] * ff.delayed(x, p["lag"])


@pytest.mark.slow
@pytest.mark.parametrize("gains", [[1, 2], [0.2, 0.3, 0.1], [0.01, 0.02, 9, 0.03], [-1, 0.2, 1]])
def test_further_exponents_of_a_delayed_differential_equation(gains):
    """The modes of x' = -k x(t - 1) are the values of Lambert's W at -k. A pair counts twice."""
    from scipy.special import lambertw

    n, params = len(gains), {"k": np.array(gains, float), "lag": 1}
    model = ff.DifferentialSystem(delayed_decays, 1, states=n, params=params)
    modes = -np.sort(-lambertw(-params["k"], np.arange(-4, 5)[:, None]).real.ravel())
    exponents = ff.lyapunov(model, np.zeros(n), times=[400], count=n)
    np.testing.assert_allclose(exponents, modes[:n], atol=0.005)


@pytest.mark.slow
@pytest.mark.parametrize("implicit", [False, True])
def test_further_exponents_of_a_delayed_map(implicit):
    gains, lags = np.array([0.02, 0.9, 0.1]), [0, 1, 4, 12]
    model = system(delayed_decays, 1, 3, params={"k": gains, "lag": 1}, implicit=implicit)
    swept = ff.lyapunov(model, np.zeros(3), 5000, count=3, over={"lag": lags})
    for lag, exponents in zip(lags, swept, strict=True):
        z = np.polynomial.Polynomial([0, 1])
        roots = np.ravel([(1 - z + k * z ** (lag + 1 - implicit)).roots() for k in gains])
        np.testing.assert_allclose(exponents, -np.log(np.sort(abs(roots))[:3]), atol=2e-3)
        alone = ff.lyapunov(model.replace(lag=lag), np.zeros(3), 5000, count=3, workers=1)
        np.testing.assert_array_equal(exponents, alone)


@pytest.mark.slow
def test_a_chaotic_delayed_equation_has_a_zero_exponent():
    """Mackey and Glass's, with a state that only follows. A flow has 0 along its own path."""

    def rhs(t, x, p):
        past = ff.delayed(x[0], 17)
        return [0.2 * past / (1 + past**10) - 0.1 * x[0], x[0] - x[1]]

    exponents = ff.lyapunov(ff.DifferentialSystem(rhs, 1, states=2), [1.2, 1], times=[3e4], count=2)
    assert exponents[0] > 0.004
    assert abs(exponents[1]) < 3e-4


def test_a_stiff_decay_beside_mild_ones():
    model = ff.DifferentialSystem(lambda t, x, p: -p["k"] * x, 1, states=1, params={"k": 1})
    rates = [0.5, 1e6, 3, 1e12]
    found = ff.lyapunov(model, 1, times=[100], over={"k": rates})
    np.testing.assert_allclose(-found[:, 0], rates, rtol=1e-6)


def test_a_stiff_decay_whose_rate_changes():
    model = ff.DifferentialSystem(
        lambda t, x, p: -1e7 * (2 + np.sin(t)) * (x - np.cos(t)), 1, states=1
    )
    mean = 2 + (np.cos(1) - np.cos(10)) / 9
    assert ff.lyapunov(model, 1, times=[10]).item() == pytest.approx(-1e7 * mean, rel=1e-6)


def test_the_exponents_of_a_stiff_limit_cycle_and_a_slow_follower():
    """The radius returns to 1 at a rate of 2k."""

    def rhs(t, x, p):
        turning = np.array([[0, -1], [1, 0]]) @ x[:2]
        return [*(turning + 1e5 * (1 - x[:2] @ x[:2]) * x[:2]), np.tanh(x[0]) - 2 * x[2]]

    model = ff.DifferentialSystem(rhs, 1, states=3)
    found = ff.lyapunov(model, [0.5, 0, 0], times=[8 * np.pi], transient=4 * np.pi, count=3)
    np.testing.assert_allclose(found, [0, -2, -2e5], rtol=1e-5, atol=1e-5)


def test_a_stiff_decay_across_a_kink():
    """The state has the sign of cos t, and so the rate is doubled for half of each period."""
    model = ff.DifferentialSystem(
        lambda t, x, p: -1e6 * (x + np.maximum(x, 0) - np.cos(t)), 1, states=1
    )
    found = ff.lyapunov(model, 1, times=[1 + 2 * np.pi], transient=1)
    assert found.item() == pytest.approx(-1.5e6, rel=1e-5)
