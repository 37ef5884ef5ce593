"""Noise that grows with the value or drifts, and bands for a new measurement."""

import warnings

import numpy as np
import pandas as pd
import pytest
from fit_cases import DECAY, DRUG, TIMES, assert_like_curve_fit, caputo, decay_data, measured
from scipy import stats
from scipy.optimize import brentq, minimize
from scipy.signal import lfilter
from scipy.special import erfcx

import fuzzyfrac as ff
from fuzzyfrac.estimation.fitting.drift import Drift

FREE = ["k", "initial_x"]
LINE = caputo(lambda t, x, p: p["slope"] + 0 * x, 1, slope=1.0)


def decay(t, k, start):
    return start * (1 - k / 10) ** np.rint(10 * t)


def fitted(values, times=TIMES, guess=100, **options):
    run = ff.Experiment(pd.Series(values, times, name="x"), guess, **options)
    return ff.fit(DECAY, run, FREE, restarts=0)


def drift(seed, correlation, count):
    noise = np.random.default_rng(seed).normal(size=count + 100)
    return lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], noise)[100:]


def ends(band):
    return np.array([band.lower.values.ravel(), band.upper.values.ravel()])


@pytest.mark.parametrize("sigma", [None, 1 + TIMES])
@pytest.mark.parametrize("guess", [100 / 30, 3000])
def test_relative_noise_fits_the_logarithms(guess, sigma):
    y = decay(TIMES, 0.8, 100) * np.random.default_rng(0).lognormal(0, 0.3, 30)
    fit = fitted(y, guess=guess, noise="relative", sigma=sigma)
    assert_like_curve_fit(fit, lambda *x: np.log(decay(*x)), TIMES, np.log(y), [0.8, 100], sigma)
    np.testing.assert_allclose(fit.residuals.x, y - decay(TIMES, *fit.values))


@pytest.mark.parametrize("noise", ["relative", "counts"])
def test_a_guess_may_be_negative_where_the_data_is_not(noise):
    run = ff.Experiment(pd.Series(50 - 5 * TIMES, TIMES, name="x"), 30, noise=noise)
    fit = ff.fit(LINE.replace(slope=-20), run, ["slope", "initial_x"], restarts=0)
    np.testing.assert_allclose(fit.values, [-5, 50])


def test_relative_bands_and_aic_are_the_lognormals():
    y = decay(TIMES, 0.8, 100) * np.random.default_rng(0).lognormal(0, 0.3, 30)
    fit, line = fitted(y, noise="relative"), stats.linregress(TIMES, np.log(y))
    logs = line.intercept + line.slope * TIMES
    size = np.sqrt(((np.log(y) - logs) ** 2).sum() / 28)
    leverage = (1 + (TIMES - TIMES.mean()) ** 2 / TIMES.var()) / 30
    for noise in (False, True):
        expected = np.exp(stats.t.interval(0.9, 28, logs, size * np.sqrt(leverage + noise)))
        np.testing.assert_allclose(ends(fit.predict(noise=noise, levels=[0.1])), expected, 1e-4)
    density = stats.lognorm.logpdf(y, size * np.sqrt(28 / 30), scale=np.exp(logs))
    assert fit.aic == pytest.approx(6 - 2 * density.sum())
    np.testing.assert_allclose(fit.scaled_residuals.x, (np.log(y) - logs) / size, atol=1e-4)


@pytest.mark.parametrize("unit", [1, 1e-7])
@pytest.mark.parametrize("start", [8, 5000])
def test_counts_have_poissons_best_fit_in_any_unit(start, unit):
    y = np.random.default_rng(1).poisson(decay(TIMES, 0.8, start))
    fit = fitted(y * unit, guess=100 * unit, noise="counts")
    shape = lambda k: decay(TIMES, k, 1)  # noqa: E731
    k = brentq(lambda k: TIMES @ (y / y.sum() - shape(k) / shape(k).sum()), 0.1, 3)
    np.testing.assert_allclose(fit.values, [k, unit * y.sum() / shape(k).sum()], rtol=1e-4)
    mean = shape(k) * y.sum() / shape(k).sum()
    slopes = np.c_[-TIMES / (1 - k / 10), np.ones(30) / mean[0] * shape(k)[0]] * mean[:, None]
    dispersion = ((y - mean) ** 2 / mean).sum() / 28
    errors = np.sqrt(dispersion * np.linalg.inv(slopes.T @ (slopes / mean[:, None])).diagonal())
    np.testing.assert_allclose(fit.stderr / [1, unit], errors, rtol=0.02 if start > 100 else 0.3)


@pytest.mark.parametrize("noise", ["relative", "counts"])
def test_no_band_goes_below_zero(noise):
    exact = measured(DRUG.replace(V=0.5), [100, 0], TIMES[::4], noise=0)["c"]
    data = exact * np.random.default_rng(3).lognormal(0, 0.4, len(exact))
    with warnings.catch_warnings(action="ignore", category=ff.FitWarning):
        run = ff.Experiment(data, [100, 0], noise=noise)
        fit = ff.fit(DRUG.replace(V=0.5), run, ["ka", "ke", "V"])
    for with_noise in (False, True):
        band = fit.predict(times=np.arange(0, 60), noise=with_noise)
        assert (band.lower >= 0).all() and np.isfinite(band.upper).all()
        assert (band.lower.diff("r") >= 0).all() and (band.upper.diff("r") <= 0).all()


@pytest.mark.parametrize("noise", ["relative", "counts"])
def test_what_the_data_leaves_open_has_every_positive_value(noise):
    outputs = {"y": lambda t, x, p: p["a"] * x[0]}
    model = caputo(lambda t, x, p: -p["k"] * x, 1, outputs=outputs, k=0.8, a=2.0, u=0.0)
    runs = [ff.Experiment(decay_data().iloc[:2].rename("y"), 1, noise=noise)]
    with pytest.warns(ff.FitWarning, match="cannot determine"):
        fit = ff.fit(model, runs, ["k", "a"], restarts=0)
    for with_noise in (False, True):
        band = fit.predict(levels=[0.05], noise=with_noise)
        assert (band.lower == 0).all() and (band.upper == np.inf).all()


def test_a_state_that_can_be_negative_keeps_its_band():
    model = caputo(lambda t, x, p: [x[1], -p["k"] * x[1]], 1, ["x", "v"], k=0.8)
    data = measured(model, [100, -50])["x"]
    fit = ff.fit(model, ff.Experiment(data, [100, -50], noise="relative"), "k")
    assert (fit.predict().upper.sel(state="v") < 0).all()


def test_each_column_has_its_kind_of_noise():
    model = caputo(lambda t, x, p: -p["k"] * x, 1, ["a", "b"], k=0.3)
    rng, shape = np.random.default_rng(2), decay(TIMES, 0.8, 1)
    data = pd.DataFrame(
        {"a": rng.normal(shape, 0.1), "b": shape * rng.lognormal(0, 0.2, 30)}, TIMES
    )
    data.iloc[::7, 0] = np.nan

    def deviance(k):
        own = [(data.a - decay(TIMES, k, 1)).dropna(), np.log(data.b / decay(TIMES, k, 1))]
        return sum(len(x) * np.log((x**2).mean()) for x in own)

    best = minimize(deviance, [0.8], method="Nelder-Mead", options={"xatol": 1e-10}).x[0]
    for noise in (["normal", "relative"], {"b": "relative"}, pd.Series({"b": "relative"})):
        fit = ff.fit(model, ff.Experiment(data, [1, 1], noise=noise), "k", restarts=0)
        assert fit.values["k"] == pytest.approx(best, rel=1e-5)


@pytest.mark.parametrize(
    ("value", "noise", "message"),
    [
        (-1, "counts", r"-1\.0 in column 'x', row 0\.4: noise=\"counts\""),
        (0, "relative", r"0\.0 in column 'x', row 0\.4: noise=\"relative\""),
        (1, "count", "Did you mean 'counts'"),
        (1, ["counts"] * 2, "one for each of the columns"),
        (1, {"y": "counts"}, "a column in noise cannot be 'y'"),
    ],
)
def test_what_a_noise_cannot_have_is_refused(value, noise, message):
    with pytest.raises(ValueError, match=message):
        ff.Experiment(decay_data().abs().mask(TIMES == 0.4, value), 2, noise=noise)


@pytest.mark.parametrize("noise", ["relative", "counts"])
def test_a_measurement_where_the_model_must_be_zero_is_named(noise):
    data = pd.Series([1, 2, 4, 7], [0.0, 1, 2, 3], name="x")
    with pytest.raises(ValueError, match=r"row 0\.0: the best fit gives 0 there"):
        ff.fit(LINE, ff.Experiment(data, 0, noise=noise), "slope")
    fit = ff.fit(LINE, ff.Experiment(data * [0, 1, 1, 1], 0, noise="counts"), "slope")
    assert fit.values["slope"] == pytest.approx(13 / 6, rel=1e-4)


def test_a_new_measurements_band_follows_sigma():
    sigma = 1 + TIMES
    fit = fitted(np.random.default_rng(0).normal(decay(TIMES, 0.8, 100), sigma), sigma=sigma)
    curve, new = (
        np.diff(ends(fit.predict(noise=x, levels=[0.1])), axis=0)[0] for x in (False, True)
    )
    size = np.sqrt(((fit.residuals.x / sigma) ** 2).sum() / 28)
    np.testing.assert_allclose(new, np.hypot(curve, 2 * stats.t.ppf(0.95, 28) * size * sigma))


@pytest.mark.parametrize("by_rows", [False, True])
def test_the_drifts_product_is_that_of_its_matrix(by_rows):
    rng = np.random.default_rng(0)
    t, columns = np.sort(rng.integers(0, 30, 20)).astype(float), rng.normal(size=(20, 3))
    places = np.arange(20) if by_rows else t
    matrix = 0.7 * np.exp(-abs(places - places[:, None]) / 4) + 0.3 * np.eye(20)
    np.testing.assert_allclose(Drift(by_rows, 4, 0.3, 1).correlated(t, columns), matrix @ columns)


@pytest.mark.slow
def test_correlated_errors_are_the_sandwich_at_the_restricted_likelihood():
    t = np.arange(1, 121) / 10
    y, design = 2 + 3 * t + drift(0, 0.8, 120), np.c_[t, np.ones(120)]
    run = ff.Experiment(pd.Series(y, t, name="x").sample(frac=1, random_state=0), 1)
    fit = ff.fit(LINE, run, ["slope", "initial_x"], restarts=0)
    solver, contrasts = np.linalg.pinv(design), np.linalg.svd(design)[0][:, 2:]

    def restricted(rho):
        matrix, z = rho ** (10 * abs(t - t[:, None])), y @ contrasts
        own = contrasts.T @ matrix @ contrasts
        variance = z @ np.linalg.solve(own, z) / 118
        return np.linalg.slogdet(own)[1] + 118 * np.log(variance), variance * matrix

    best = minimize(lambda x: restricted(x[0])[0], [0.7], bounds=[(0.1, 0.99)]).x[0]
    np.testing.assert_allclose(fit.values, solver @ y, rtol=1e-5)
    np.testing.assert_allclose(fit.covariance, solver @ restricted(best)[1] @ solver.T, rtol=0.02)
    assert "correlated in time" in fit.summary() and not fit.warnings


def test_replicates_at_one_time_share_a_drift():
    t, rng = np.repeat(np.arange(1, 101) / 10, 3), np.random.default_rng(0)
    y = 2 + 3 * t + np.repeat(drift(1, 0.8, 100), 3) + rng.normal(0, 0.3, 300)
    data = pd.Series(y, t, name="x")
    all_, means = (
        ff.fit(LINE, ff.Experiment(x, 1), ["slope", "initial_x"], restarts=0)
        for x in (data, data.groupby(level=0).mean())
    )
    np.testing.assert_allclose(all_.stderr, means.stderr, rtol=0.25)


NOISES = {
    "relative": lambda rng, exact: exact * rng.lognormal(0, 0.3, len(exact)),
    "counts": lambda rng, exact: rng.poisson(rng.gamma(exact / 2, 2)),
    "normal": lambda rng, exact: exact + 3 * drift(rng, 0.8, len(exact)),
}


@pytest.mark.slow
@pytest.mark.parametrize("noise", NOISES)
def test_intervals_and_bands_cover(noise):
    t, hits = np.arange(1, 101) / 10, []
    for seed in range(100):
        rng = np.random.default_rng(seed)
        with warnings.catch_warnings(action="ignore", category=ff.FitWarning):
            fit = fitted(NOISES[noise](rng, decay(t, 0.4, 100)), t, noise=noise)
        cuts = [fit.fuzzy()["k"].cut(0.1)]
        cuts += [ends(fit.predict(times=3, levels=[0.1], noise=x)) for x in (False, True)]
        truths = [0.4, decay(3, 0.4, 100), NOISES[noise](rng, np.full(50, decay(3, 0.4, 100)))]
        hits.append([np.mean((a <= x) & (x <= b)) for (a, b), x in zip(cuts, truths, strict=True)])
    np.testing.assert_allclose(np.mean(hits, axis=0), 0.9, atol=0.07)


@pytest.mark.parametrize("rows", [30, 100])
def test_a_wrong_model_is_named(rows):
    t = np.arange(1, rows + 1) / 10
    with pytest.warns(ff.FitWarning, match="residuals of x .* follow a smooth curve"):
        fitted(100 * erfcx(np.sqrt(t)) + np.random.default_rng(0).normal(0, 0.5, rows), t)


@pytest.mark.parametrize("seed", range(4))
def test_a_tail_of_zeros_is_no_wrong_model(seed):
    t = np.arange(1, 101) / 10
    y = np.random.default_rng(seed).poisson(decay(t, 2, 50))
    assert not fitted(y, t, noise="counts").warnings


def test_an_order_on_its_bound_has_the_interval_of_its_neighbour():
    data = measured(DECAY.replace(order=1.01), 2)
    with pytest.warns(
        ff.FitWarning, match="order is at its bound, 1, so its interval is one-sided"
    ):
        fit = ff.fit(DECAY, ff.Experiment(data, 2), ["k", "order"])
    beyond = ff.fit(DECAY, ff.Experiment(data, 2), ["k", "order"], bounds={"order": (0.5, 1.5)})
    np.testing.assert_allclose(fit.stderr, beyond.stderr, rtol=0.5)
    low, high = fit.fuzzy()["order"].cut(0.05)
    assert 0.97 < low < 0.999 and 1 - 1e-9 < high <= 1
    model = DECAY.replace(**fit.fuzzy())
    cut = ff.simulate(model, 2, 60, method="search", levels=[0.05]).sel(t=6)
    band = fit.predict(times=6, levels=[0.05])
    assert cut.upper.item() == pytest.approx(band.upper.item(), rel=0.03)


def test_the_plot_of_residuals():
    y = decay(TIMES, 0.8, 100) * np.random.default_rng(0).lognormal(0, 0.05, 30)
    runs = {"$a": ff.Experiment(decay_data()[::-1], 2), "b": ff.Experiment(decay_data(1)[5:], 2)}
    fit = ff.fit(DECAY, runs, "k")
    ax = ff.plot.residuals(fit)
    np.testing.assert_allclose(ax.lines[0].get_xydata().T, [TIMES[::-1], fit.residuals.x["$a"]])
    for own in (ax, ff.plot.fit(fit)):
        assert [x.get_text() for x in own.get_legend().get_texts()] == [r"\$a", "b"]
    ax = ff.plot.residuals(fit := fitted(y, noise="relative"))
    np.testing.assert_allclose(ax.lines[0].get_ydata(), fit.scaled_residuals.x)
    assert "standard deviations" in ax.get_ylabel()
