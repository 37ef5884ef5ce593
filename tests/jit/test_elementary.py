"""The engine's own exp, log and the rest, through one step of a System of order 0."""

import mpmath as mp
import numpy as np
import pytest
from scipy.special import expit

import fuzzyfrac as ff

pytestmark = pytest.mark.filterwarnings("ignore::fuzzyfrac.DivergenceWarning")

RNG = np.random.default_rng(0)
POINTS = np.r_[
    RNG.normal(0, 2, 400),
    RNG.uniform(-700, 700, 200),
    RNG.choice([-1, 1], 400) * 10 ** RNG.uniform(-300, 300, 400),
    0,
    1,
    -1,
    709.7,
    1e6,
    2e6 + 1,
]
FUNCTIONS = {
    np.exp: mp.exp,
    np.expm1: mp.expm1,
    np.log: mp.log,
    np.log1p: mp.log1p,
    np.sqrt: mp.sqrt,
    np.tanh: mp.tanh,
    np.arctan: mp.atan,
    np.sin: mp.sin,
    np.cos: mp.cos,
    expit: lambda x: 1 / (1 + mp.exp(-x)),
}


def one_step(function, start, **options):
    system = ff.System(lambda t, x, p: function(x), 0, states=["x"], operator="riemann-liouville")
    return ff.simulate(system, start, 1, **options).isel(t=1, state=0)


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda f: f.__name__)
def test_values_are_within_four_ulp(function):
    with np.errstate(all="ignore"):
        defined = np.isfinite(function(POINTS))
    values = one_step(function, POINTS[:, None]).center.values
    assert np.isnan(values[~defined]).all()
    with mp.workdps(40):
        exact = np.array([float(FUNCTIONS[function](mp.mpf(x))) for x in POINTS[defined]])
    assert (abs(values[defined] - exact) <= 4 * np.spacing(abs(exact)) + 1e-306).all()


@pytest.mark.parametrize(
    "function",
    [*FUNCTIONS, lambda x: np.maximum(x, 0), lambda x: np.minimum(0, x), lambda x: x**1.5],
)
def test_infinities_and_nan_behave_as_in_numpy(function):
    for special in (lambda x: 1 / x, lambda x: -1 / x, lambda x: x / (2 * x)):
        with np.errstate(all="ignore"):
            expected = function(special(np.float64(0)))
        value = one_step(lambda x, special=special: function(special(x)), 0.0).center
        np.testing.assert_allclose(value, expected if np.isfinite(expected) else np.nan, rtol=1e-15)


@pytest.mark.parametrize("exponent", [-3, -1, 0, 2, 3, 4, 5, 6, 0.5, 0.3, -1.7])
def test_powers(exponent):
    bases = np.array([-2.5, -1, 0, 1e-3, 1, 7])
    with np.errstate(all="ignore"):
        expected = bases**exponent
    values = one_step(lambda x: x**exponent, bases[:, None]).center
    np.testing.assert_allclose(
        values, np.where(np.isfinite(expected), expected, np.nan), rtol=1e-14
    )


RANGES = {
    "square": (lambda x: x * x, (-1, 0.5, 2), (0, 4)),
    "abs": (abs, (-3, 1, 2), (0, 3)),
    "cube": (lambda x: x**3, (-1, 0, 2), (-1, 8)),
    "even power": (lambda x: x**6, (-2, 0.5, 1), (0, 64)),
    "odd power": (lambda x: x**5, (-2, 0.5, 1), (-32, 1)),
    "negative power": (lambda x: x**-2, (-4, -2, -1), (1 / 16, 1)),
    "root at zero": (lambda x: x**0.25, (0, 1, 16), (0, 2)),
    "exponent": (lambda x: 0.5**x, (-1, 0, 2), (0.25, 2)),
    "sin over a crest": (np.sin, (1, 1.2, 3), (np.sin(3), 1)),
    "sin over turns": (np.sin, (-10, 0, 10), (-1, 1)),
    "cos over a trough": (np.cos, (2, 2.5, 4), (-1, np.cos(2))),
    "reciprocal": (lambda x: 1 / x, (-4, -1, -0.5), (-2, -0.25)),
    "clip": (lambda x: np.clip(x, -1, 1), (-0.5, 2, 3), (-0.5, 1)),
    "saturated tanh": (np.tanh, (-2000, -1000, 1000), (-1, 1)),
    "tanh from far away": (np.tanh, (-1000, -1000, 0.5), (-1, np.tanh(0.5))),
    "exp from far away": (np.exp, (-900, -800, 0), (0, 1)),
    "softplus": (lambda x: np.logaddexp(0, x), (-1000, 2, 1000), (0, 1000)),
    "arctan": (np.arctan, (-5, 3, 4), (np.arctan(-5), np.arctan(4))),
    "division across zero": (lambda x: 1 / x, (-1, 1, 2), (-np.inf, np.inf)),
    "pole of a power": (lambda x: x**-3, (-1, 0.5, 1), (-np.inf, np.inf)),
    "root that touches zero": (lambda x: np.sqrt(1 - x * x), (-1, 0.1, 1), (0, 1)),
    "root of a root": (lambda x: np.sqrt(np.tanh(x)) ** 0.3, (0, 0.2, 1), (0, np.tanh(1) ** 0.15)),
    "log outside its domain": (np.log, (-1, 1, 2), (-np.inf, np.inf)),
    "root outside its domain": (lambda x: np.minimum(np.sqrt(x), 5), (-1, 1, 2), (-np.inf, np.inf)),
}


@pytest.mark.parametrize("case", RANGES)
def test_ranges_are_exact_in_the_engine_and_on_fuzzy_numbers(case):
    function, corners, expected = RANGES[case]
    number = ff.triangular(*corners)
    sol = one_step(function, number, method="hukuhara").sel(r=0)
    np.testing.assert_allclose([sol.lower, sol.upper], expected, rtol=1e-14, atol=1e-14)
    if case != "clip":
        np.testing.assert_allclose(function(number).cut(0), expected, rtol=1e-14, atol=1e-14)


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda f: f.__name__)
@pytest.mark.parametrize("peak", [0.3, 19.0])
def test_tiny_spreads_do_not_cancel(function, peak):
    spread = function(ff.FuzzyNumber(peak, lambda r: 1e-14, lambda r: 1e-14)).right_spread(0)
    assert spread == pytest.approx(
        1e-14 * abs(float(mp.diff(FUNCTIONS[function], peak))), rel=1e-10, abs=0
    )


@pytest.mark.parametrize("peak", [0.0, 0.3, -2.0, 19.0, -250.0])
def test_the_spreads_of_tanh_are_within_eight_ulp(peak):
    rng = np.random.default_rng(1)
    spreads = np.r_[10 ** rng.uniform(-20, 0, 60), rng.uniform(0, 3, 60), rng.uniform(0, 400, 60)]
    # Its cut's ends would round the small ones away, so subtract the centre inside the model.
    start, centre = (
        ff.triangular(-spreads, 0, spreads)[:, None],
        float(one_step(np.tanh, peak).center),
    )
    cut = one_step(lambda x: np.tanh(x + peak) - centre, start, method="hukuhara", levels=[0, 1])
    with mp.workdps(300):
        for end, sign in ((cut.lower, -1), (cut.upper, 1)):
            exact = [float(mp.tanh(mp.mpf(peak) + sign * s) - mp.tanh(peak)) for s in spreads]
            np.testing.assert_allclose(end.sel(r=0), exact, rtol=8 * 2.0**-52, atol=0)
