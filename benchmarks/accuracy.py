"""Print the tables of docs/forecasting.md: errors on real series, coverage on simulated ones."""

import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.signal import lfilter
from statsmodels import datasets
from statsmodels.datasets import elec_equip

import fuzzyfrac as ff

Floats = NDArray[np.float64]
Case = tuple[str, list[Floats], ff.Forecaster]

HORIZONS, TEST_SIZES = [1, 4, 10], (0.2, 0.3, 0.4)
SEEDS, STEPS = range(10_000, 14_000), 24


def columns(dataset: str, names: str) -> list[Floats]:
    data = getattr(datasets, dataset).load_pandas().data
    return [data[name].to_numpy(float) for name in names.split()]


def seen_in_design() -> Iterator[Case]:
    """The shares of the average were chosen with these in view."""
    growing = columns("macrodata", "realgdp realcons realdpi realinv realgovt cpi m1 pop")
    yield "macrodata, growing, `log=True`", growing, ff.Forecaster(log=True)
    yield "macrodata, growing", growing, ff.Forecaster()
    yield "macrodata, rates", columns("macrodata", "tbilrate unemp infl realint"), ff.Forecaster()
    yield "sunspots", columns("sunspots", "SUNACTIVITY"), ff.Forecaster()
    yield "nile", columns("nile", "volume"), ff.Forecaster()
    yield "co2, `season=52.18`", columns("co2", "co2"), ff.Forecaster(season=52.18)


def held_out() -> Iterator[Case]:
    """The other time series in statsmodels that are long enough to split."""
    nino = datasets.elnino.load_pandas().data.iloc[:, 1:].to_numpy().ravel()
    yield "elnino, `season=12`", [nino], ff.Forecaster(season=12)
    orders = elec_equip.load().data.to_numpy(float).ravel()
    yield "elec_equip, `season=12`", [orders], ff.Forecaster(season=12)
    yield "danish_data", columns("danish_data", "lrm lry lpy ibo ide"), ff.Forecaster()
    yield "interest_inflation", columns("interest_inflation", "Dp R"), ff.Forecaster()


def by_country() -> Iterator[Case]:
    """Also held out, but so many and so alike that they would swamp the rest."""
    births = datasets.fertility.load_pandas().data.loc[:, "1960":"2011"].dropna()
    yield "fertility, by country", list(births.to_numpy(float)), ff.Forecaster()


def print_errors(title: str, cases: Iterator[Case]) -> None:
    print(f"| {title} | series | 1 step | 4 | 10 | all three | worst series | 90% band covers |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    every = []
    for name, group, forecaster in cases:
        runs = [
            ff.backtest(forecaster, x, horizons=HORIZONS, test_size=size, levels=[0.1])
            for x in group
            for size in TEST_SIZES
        ]
        scores = np.array([[x.rmse / x.rmse_ar, x.coverage[..., 0]] for x in runs])
        every.append(scores.reshape(len(group), len(TEST_SIZES), 2, len(HORIZONS)))
        print_row(name, every[-1])
    if len(every) > 1:
        print_row("**all**", np.concatenate(every))
    print()


def print_row(name: str, scores: Floats) -> None:
    """From ratios and coverage, shaped (series, split, 2, horizon)."""
    logs = np.log(scores[:, :, 0])
    ratios = np.exp([*logs.mean(axis=(0, 1)), logs.mean(), logs.mean(axis=(1, 2)).max()])
    cells = [name, str(len(scores)), *(f"{x:.2f}" for x in ratios), f"{scores[:, :, 1].mean():.0%}"]
    print("|", " | ".join(cells), "|")


def remembered(shocks: Floats, memory: float = 0.7) -> Floats:
    return np.asarray(lfilter([1], [1, -memory], shocks))


def percent(rng: Generator, n: int, rate: float) -> Floats:
    return np.exp(rng.normal(rate, 0.02, n).cumsum())


def late_spike(rng: Generator, n: int) -> Floats:
    x = remembered(rng.normal(size=n))
    x[n - STEPS - rng.integers(2, 60)] += 3000
    return x


# Each kind's rows to fit on, and how to make n of its values.
KINDS: dict[str, tuple[int, Callable[[Generator, int], Floats]]] = {
    "white noise": (30, lambda rng, n: rng.normal(size=n)),
    "AR(1), 0.7, short": (40, lambda rng, n: remembered(rng.normal(size=n))),
    "AR(1), 0.7, long": (2000, lambda rng, n: remembered(rng.normal(size=n))),
    "AR(1), 0.95": (150, lambda rng, n: remembered(rng.normal(size=n), 0.95)),
    "long memory, order 0.4": (500, lambda rng, n: ff.nabla_sum(rng.normal(size=n), 0.4)),
    "random walk": (50, lambda rng, n: rng.normal(size=n).cumsum()),
    "random walk with drift": (150, lambda rng, n: rng.normal(0.5, size=n).cumsum()),
    "trend and AR(1)": (150, lambda rng, n: 0.2 * np.arange(n) + remembered(rng.normal(size=n))),
    "growth of 1.5% a step": (200, lambda rng, n: percent(rng, n, 0.015)),
    "the same, short": (60, lambda rng, n: percent(rng, n, 0.015)),
    "decay of 1.5% a step": (200, lambda rng, n: percent(rng, n, -0.015)),
    "wandering slope": (200, lambda rng, n: remembered(rng.normal(size=n), 0.8).cumsum()),
    "skewed (lognormal shocks)": (300, lambda rng, n: remembered(rng.lognormal(size=n))),
    "heavy tails (t, 2 degrees)": (300, lambda rng, n: remembered(rng.standard_t(2, n))),
    "3% spikes": (300, lambda rng, n: rng.normal(size=n) + 30 * (rng.random(n) < 0.03)),
    "one late spike": (500, late_spike),
    "rainfall, 70% zeros": (500, lambda rng, n: rng.gamma(0.8, 6, n) * (rng.random(n) < 0.3)),
    "counts (Poisson, 3)": (200, lambda rng, n: rng.poisson(3, n).astype(float)),
}


def coverage_row(name: str) -> str:
    (rows, make), hits = KINDS[name], []
    for seed in SEEDS:
        x = make(np.random.default_rng(seed), rows + STEPS)
        with warnings.catch_warnings(action="ignore", category=ff.FitWarning):
            band = ff.Forecaster().fit(x[:rows]).predict(STEPS, levels=[0.1])
        lower, upper = band.lower.values.ravel(), band.upper.values.ravel()
        hits.append((lower <= x[rows:]) & (x[rows:] <= upper))
    share = np.mean(hits, axis=0)
    cells = [name, str(rows), *(f"{x:.0%}" for x in share[[0, 5, 11, 23]])]
    return f"| {' | '.join(cells)} | {100 * share.min():.1f}–{share.max():.1%} |"


def print_coverage() -> None:
    print("| simulated series | rows | 1 step | 6 | 12 | 24 | range over 1 to 24 |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    with ProcessPoolExecutor() as executor:
        print(*executor.map(coverage_row, KINDS), sep="\n")


# Each kind's values, from a generator and the times 0 to 199.
TRENDS: dict[str, Callable[[Generator, Floats], Floats]] = {
    "random walk with drift": lambda rng, t: 20 + rng.normal(0.5, size=len(t)).cumsum(),
    "line and AR(1)": lambda rng, t: 10 + 0.2 * t + remembered(rng.normal(size=len(t))),
    "parabola and AR(1)": lambda rng, t: 10 + 0.003 * t**2 + remembered(rng.normal(size=len(t))),
    "growth of 1.5% a step": lambda rng, t: percent(rng, len(t), 0.015),
    "decay of 1.5% a step": lambda rng, t: percent(rng, len(t), -0.015),
    "exponential, 10% noise": lambda rng, t: np.exp(rng.normal(0.015 * t, 0.1)),
    "exponential, added noise": lambda rng, t: rng.normal(10 * np.exp(0.015 * t)),
    "logistic": lambda rng, t: percent(rng, len(t), 0) / (1 + np.exp((110 - t) / 25)),
}


def simulated_trends() -> Iterator[Case]:
    for name, make in TRENDS.items():
        group = [make(np.random.default_rng(seed), np.arange(200.0)) for seed in SEEDS[:100]]
        yield name, group, ff.Forecaster()


if __name__ == "__main__":
    warnings.simplefilter("ignore", ff.FitWarning)
    print_errors("seen in design", seen_in_design())
    print_errors("held out", held_out())
    print_errors("held out", by_country())
    print_errors("simulated trends", simulated_trends())
    print_coverage()
