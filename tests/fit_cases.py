"""Models and synthetic measurements that the tests of fitting share."""

import numpy as np
import pandas as pd
from scipy.optimize import curve_fit
from scipy.special import gamma, poch

import fuzzyfrac as ff

TIMES = np.arange(1, 31) / 5


def caputo(rhs, order, states=("x",), outputs=None, dt=0.1, **params):
    return ff.System(
        rhs, order, states=states, operator="caputo", params=params, dt=dt, outputs=outputs
    )


DECAY = caputo(lambda t, x, p: -p["k"] * x, 1, k=0.8)
DRUG = caputo(
    lambda t, x, p: [-p["ka"] * x[0], p["ka"] * x[0] - p["ke"] * x[1]],
    1,
    ["gut", "blood"],
    {"c": lambda t, x, p: x[1] / p["V"]},
    ka=1.5,
    ke=0.3,
    V=3e4,
)
_CREEP = {
    "rhs": lambda t, x, p: [1 / p["eta"], 1 / p["G"]],
    "order": [1, 0.42],
    "states": ["flow", "spring"],
    "params": {"G": 2.6e4, "eta": 6.8e4},
    "outputs": {"J": lambda t, x, p: x[0] + x[1]},
}
CREEP = {
    "steps": ff.System(**_CREEP, operator="caputo", dt=0.1),
    "times": ff.DifferentialSystem(**_CREEP),
}


def creep_curve(kind):
    """On a grid, the rising factorial takes the power's place."""

    def curve(t, G, eta, order):
        power = 0.1**order * poch(10 * t, order) if kind == "steps" else t**order
        return t / eta + power / (G * gamma(1 + order))

    return curve


def assert_like_curve_fit(fit, function, t, y, truth, sigma=None):
    values, covariance = curve_fit(
        function, t, y, truth, sigma, xtol=1e-14, ftol=1e-14, epsfcn=1e-13
    )
    np.testing.assert_allclose(fit.values, values, rtol=1e-5)
    np.testing.assert_allclose(fit.stderr, np.diag(covariance) ** 0.5, rtol=1e-3)
    np.testing.assert_allclose(fit.covariance, covariance, rtol=3e-3)
    assert fit.converged


def decay_data(seed=0, times=TIMES):
    exact = 2 * 0.92 ** (10 * times)
    return pd.Series(np.random.default_rng(seed).normal(exact, 0.02), times, name="x")


def measured(model, initial, times=TIMES, noise=0.01, seed=0):
    """All states and outputs, with noise as a share of each one's largest value."""
    steps = np.rint(times / model.dt).astype(int)
    exact = ff.simulate(model, initial, steps[-1], keep=steps).center.to_pandas()
    sizes = noise * exact.abs().max().to_numpy()
    return exact + sizes * np.random.default_rng(seed).normal(size=exact.shape)
