"""A System gives the numbers of a loop that calls rhs, or is refused when it is built."""

import gc
from fractions import Fraction

import numba
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from reference import assert_close, direct

import fuzzyfrac as ff
from fuzzyfrac.models.model import definition_of
from fuzzyfrac.program.digest import digest

A = np.array([[-0.1, 0.05, 0], [0, 0, 0], [0.1, 0, -0.3]])


def system(rhs, states=3, **options):
    return ff.System(rhs, 1, states=states, operator="caputo", **options)


def named(name):
    def wave(t):
        return 1.0 if t % 4 < 2 else -1.0

    wave.__name__ = name
    return numba.vectorize(["float64(float64)"])(wave)


RIGHT = {
    **{name: lambda t, x, p, f=named(name): f(t) - x / 9 for name in ("square", "exp")},  # noqa: B008
    "vecdot": lambda t, x, p: np.vecdot(np.stack([t, t]), np.stack([t, 1])) - np.vecdot(A, x),
    "csr": lambda t, x, p: scipy.sparse.csr_array(A) @ x,
    "coo": lambda t, x, p: scipy.sparse.coo_array(A) @ np.tanh(x),
    "dot": lambda t, x, p: scipy.sparse.csr_array(A).dot(x),
    "sparse on the right": lambda t, x, p: x @ scipy.sparse.csc_matrix(A),
    "the old sparse star": lambda t, x, p: scipy.sparse.csr_matrix(A) * x,
    "float32 constants": lambda t, x, p: A.astype("float32") @ x,
    "not": lambda t, x, p: np.where(~np.greater(t, 3), x, -x),
    "a record that ends": lambda t, x, p, f=np.frompyfunc(lambda t: A.flat[int(t)], 1, 1): f(t) - x,  # noqa: B008
}


@pytest.mark.parametrize("form", RIGHT)
def test_like_a_plain_loop(form):
    expected = direct(lambda t, x: RIGHT[form](t, x, {}), 1, [1.0, 2, 3], 9)
    assert_close(ff.simulate(system(RIGHT[form]), [1, 2, 3], 9).center, expected, 1e-13)


def delay_in_a_list(lag):
    past = []
    return lambda t, x, p: past.append(x) or -past[-lag if len(past) >= lag else -1]


def rare_kicks():
    rng = np.random.default_rng(0)
    return lambda t, x, p: (rng.random() < 0.05) - x


def through_a_view(t, x, p):
    np.asarray(change := -x)[0] = 0.0
    return change


def edits_its_parameters(t, x, p):
    p["v"] *= 2
    return p["v"] * x


@pytest.mark.parametrize(
    "rhs",
    [
        delay_in_a_list(40),
        rare_kicks(),
        through_a_view,
        edits_its_parameters,
        lambda t, x, p: ((np.sin(t) > 0) + (np.cos(t) > 0)) * x,
        lambda t, x, p: x if isinstance(x, np.ndarray) else -x,
    ],
)
def test_a_trace_that_differs_from_plain_calls_is_refused(rhs):
    with pytest.raises((TypeError, ValueError), match=r"^rhs"):
        system(rhs, params={"v": np.ones(3)})


def test_the_order_of_odeint_is_refused():
    for rhs in (lambda y, t, p: -y, lambda state, time, p: -state):
        with pytest.raises(TypeError, match=r"odeint.*rhs\(t, x, p\)"):
            system(rhs)
    assert ff.simulate(system(lambda time, T, p: -T, 1), 1, 1).center[1] == 0


def test_a_forcing_that_changes_after_the_build_is_refused():
    gain = [1.0]
    ramp = np.frompyfunc(lambda t: gain[0] * t, 1, 1)
    model = system(lambda t, x, p: ramp(t), 1)
    assert ff.simulate(model, 0, 5).center[-1] == 10
    gain[0] = 2.0
    with pytest.raises(ValueError, match="Build the System again"):
        ff.simulate(model, 0, 5)


def test_a_loop_over_single_numbers_records_what_arrays_do():
    gains = np.random.default_rng(0).normal(size=3)

    def looped(t, x, p):
        return [p["a"] * 2 * x[i] * x[i] - gains[i] * np.sin(t + x[i - 1]) for i in range(3)]

    def whole(t, x, p):
        return p["a"] * 2 * x * x - gains * np.sin(t + np.roll(x, 1))

    graphs = [definition_of(system(rhs, params={"a": 0.1})).equation for rhs in (looped, whole)]
    assert digest(graphs[0]) == digest(graphs[1])


def test_too_many_operations_are_refused():
    with pytest.raises(ValueError, match=r"at most 5,000,000 operations.*matrix products"):
        system(lambda t, x, p: np.sin(x - x[:, None]).sum(axis=1), 2500)
    assert gc.isenabled()


CONDITIONS = [
    lambda t, a, b: t == a,
    lambda t, a, b: t - b <= a,
    lambda t, a, b: t % a < b,
    lambda t, a, b: (t + b) % a == 0,
    lambda t, a, b: t // a % 2 == 1,
    lambda t, a, b: np.floor(t / a) % 2 == 0,
    lambda t, a, b: abs(3 * t - a) * b > a,
]


@given(
    st.sampled_from([Fraction(1, 10), Fraction(7, 100), Fraction(1, 3), Fraction(3, 10**8)]),
    st.sampled_from(CONDITIONS),
    st.integers(1, 40),
    st.integers(1, 9),
)
def test_times_and_conditions_on_them_hold_as_typed(dt, holds, a, b):
    model = ff.System(
        lambda t, x, p: 1.0 * holds(t, float(a * dt), float(b * dt)),
        0,
        states=1,
        operator="riemann-liouville",
        dt=float(dt),
    )
    sol = ff.simulate(model, 0, 200)
    assert sol.t.values.tolist() == [float(k * dt) for k in range(201)]
    assert sol.center.values[1:, 0].tolist() == [holds(k * dt, a * dt, b * dt) for k in range(200)]
