"""The results of docs/recipes.md, against closed forms and Laplace transforms."""

from types import SimpleNamespace

import mpmath
import numpy as np
import pytest
from exact import assert_within, inverse_laplace
from scipy.special import erfcx
from test_manual import ROOT, code_of

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def page():
    names = {}
    exec(code_of(ROOT / "docs" / "recipes.md"), names)
    return SimpleNamespace(**names)


def series(z, alpha, beta=1):
    """The Mittag-Leffler function, from its definition."""
    with mpmath.workdps(60):
        z, alpha = mpmath.mpf(z), mpmath.mpf(alpha)
        return float(sum(z**k * mpmath.rgamma(alpha * k + beta) for k in range(300)))


def assert_cuts(sol, lower, upper):
    for found, exact in (sol.lower, lower), (sol.upper, upper):
        assert (abs(found.squeeze() - exact) <= 0.01 * (upper - lower) + 1e-6).all()


def test_granular_derivative(page):
    r, root = page.granular.r.values, np.sqrt(page.times)[:, None]
    lower = (0.9 + 0.1 * r) * erfcx((2 - r) * root)
    assert_cuts(page.granular, lower, (1.2 - 0.2 * r) * erfcx((0.5 + 0.5 * r) * root))


def test_gaussian_fuzzy_number(page):
    x = np.linspace(0.7, 1.3, 13)
    assert np.allclose(page.gaussian(1, 0.1).membership(x), np.exp(-((x - 1) ** 2) / 0.02))
    spread = 0.1 * np.sqrt(-2 * np.log(page.bell.r.values.clip(0.001)))
    root = np.sqrt(page.times)[:, None]
    assert_cuts(page.bell, erfcx((1 + spread) * root), erfcx((1 - spread) * root))


@pytest.mark.parametrize("z", [-3, 0, 2])
@pytest.mark.parametrize(("alpha", "beta"), [(0.5, 1), (0.7, 1.3), (1, 2), (1.5, 2.5), (2, 3)])
def test_mittag_leffler_function(page, z, alpha, beta):
    assert page.mittag_leffler(z, alpha, beta) == pytest.approx(series(z, alpha, beta), rel=1e-9)


def test_volterra_equation(page):
    assert_within(page.cubic.center.values, page.times + page.times**3 / 6)


def test_conformable_derivative(page):
    assert_within(page.conformable.center.values, np.exp(-(page.times**0.6) / 0.6))


def test_fractal_fractional_derivative(page):
    """Picard's iteration gives a series in t^(α + β − 1)."""
    with mpmath.workdps(40):
        alpha, beta = mpmath.mpf("0.8"), mpmath.mpf("0.6")
        power, terms = alpha + beta - 1, [1]
        for k in range(100):
            terms.append(-beta * terms[-1] / mpmath.rf(k * power + beta, alpha))
        exact = [float(sum(c * t ** (k * power) for k, c in enumerate(terms))) for t in page.times]
    assert_within(page.fractal_fractional.center.values, exact)


def test_riemann_liouville_derivative(page):
    exact = [t**-0.2 * series(-(t**0.8), 0.8, 0.8) for t in page.times]
    assert_within(page.riemann_liouville.values, exact)


def test_shooting(page):
    held, pushed = np.transpose(
        [(series(-(t**1.5), 1.5), t * series(-(t**1.5), 1.5, 2)) for t in page.times]
    )
    slope = (-held / pushed)[page.times == 2].item()
    assert page.slope == pytest.approx(slope, abs=1e-6)
    assert_within(page.shot.center.values, held + slope * pushed)


def test_closed_loop(page):
    def step_response(gain):
        def transform(s):
            forward = gain * (2 + 3 * s**-0.8)
            return forward / (s**0.9 + 1 + forward + gain * 0.2 * s**0.4) / s

        return inverse_laplace(transform, page.times)

    runs = np.array([step_response(gain) for gain in np.geomspace(0.5, 2, 9)])
    assert_within(page.response.center.values, runs[4])
    assert_cuts(page.response.sel(r=0), runs.min(axis=0), runs.max(axis=0))


def test_synchronisation(page):
    fading = inverse_laplace(lambda s: s**-0.1 / (s**0.9 + 5), page.times)
    assert_within(page.error, np.outer(fading, [10, 7, -11]), 1e-5)
