"""Print the table of docs/methods.md: how far "search" falls short on random systems."""

import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from numpy.random import Generator
from search import Problem, on_faces, setting

import fuzzyfrac as ff

SEEDS = range(4000, 4030)
CHECKED_LEVELS = [0, 0.08, 0.15, 0.29, 0.46, 0.52, 0.66, 0.83, 0.97]


def around(rng: Generator, peak: float, share: float) -> tuple[float, float, float]:
    left, right = rng.uniform(0.3, 1, 2) * share * (abs(peak) or 1)
    return peak - left, peak, peak + right


def epidemic(rng: Generator) -> Problem:
    def rhs(t, x, p):
        infected = np.where(t < p["lockdown"], 1, 0.5) * p["contact"] * x[0] * x[1]
        return [0.01 * (1 - x[0] - x[1]) - infected, infected - p["recovery"] * x[1]]

    peaks = {"contact": 0.5, "recovery": 0.12, "lockdown": 20}
    params = {name: around(rng, x * rng.uniform(0.7, 1.3), 0.3) for name, x in peaks.items()}
    return rhs, rng.uniform(0.7, 1), [0.99, around(rng, 0.01, 0.6)], params, 0.2, 500


def oscillator(rng: Generator) -> Problem:
    def rhs(t, x, p):
        return [x[1], p["push"] * np.cos(t) - p["stiffness"] * np.sin(x[0]) - p["drag"] * x[1]]

    peaks = {"push": 0.2, "stiffness": 1.5, "drag": 0.2}
    params = {name: around(rng, x * rng.uniform(0.5, 1.5), 0.3) for name, x in peaks.items()}
    return rhs, rng.uniform(0.85, 1), [around(rng, 0.7, 0.4), 0], params, 0.04, 600


def saturated(rng: Generator) -> Problem:
    matrix = rng.normal(size=(2, 2)) + np.array([[0, 1.5], [-1.5, 0]])

    def rhs(t, x, p):
        return np.clip(p["gain"] * (matrix @ x) + p["bias"], -p["limit"], p["limit"]) - x / 2

    params = {"gain": around(rng, 1, 0.4), "bias": around(rng, 0, 0.3), "limit": (0.3, 0.5, 0.8)}
    return rhs, rng.uniform(0.6, 1), [around(rng, 0.5, 0.7), -0.3], params, 0.05, 300


def network(rng: Generator, activation: Callable) -> Problem:
    states = rng.integers(3, 9)
    weights = rng.normal(0, 2 / np.sqrt(states), (states, states))
    start = [(x - 0.3, x, x + 0.3) for x in rng.uniform(-0.9, 0.9, states)]
    return lambda t, x, p: weights @ activation(x) - x, 0.8, start, {}, 0.1, 150


FAMILIES: dict[str, Callable[[Generator], Problem]] = {
    "an epidemic with a fuzzy date of lockdown": epidemic,
    "a driven pendulum": oscillator,
    "feedback through `clip`": saturated,
    "3 to 8 tanh neurons, often bistable": partial(network, activation=np.tanh),
    "the same with `clip`": partial(network, activation=lambda x: np.clip(x, -0.5, 0.5)),
}


def misses(family: str, seed: int) -> tuple[float, float, bool]:
    """The worst, against a sweep alone and with a far finer search, and whether it warned."""
    rng = np.random.default_rng(seed)
    arguments, sweep_of, inputs = setting(FAMILIES[family](rng))
    search = partial(ff.simulate, *arguments, method="search", progress=False, workers=1)
    with warnings.catch_warnings(record=True, action="always") as caught:
        sol = search()
    found = []
    for r in CHECKED_LEVELS:
        cut, runs = sol.sel(r=r), sweep_of(on_faces(rng, inputs), r)(workers=1).center
        with warnings.catch_warnings(action="ignore"):
            finer = search(levels=[r], rtol=1e-3, max_runs=100_000).isel(r=0)
        lowers, uppers = (runs.min("n"), finer.lower), (runs.max("n"), finer.upper)
        width = np.maximum(*uppers) - np.minimum(*lowers) + 1e-12
        pairs = zip(lowers, uppers, strict=True)
        found.append([(np.maximum(cut.lower - a, b - cut.upper) / width).max() for a, b in pairs])
    return np.max(found, axis=0)[0], np.max(found), bool(caught)


if __name__ == "__main__":
    print("| systems | within 1% | warned | worst miss of the others | against the sweep alone |")
    print("|---|--:|--:|--:|--:|")
    with ProcessPoolExecutor() as executor:
        for name in FAMILIES:
            swept, worst, warned = np.transpose(list(executor.map(partial(misses, name), SEEDS)))
            silent = [f"{x[warned == 0].max():.1%}" for x in (worst, swept)]
            cells = [name, f"{(worst <= 0.01).sum()} of {len(SEEDS)}", f"{warned.sum():.0f}"]
            print("|", " | ".join(cells + silent), "|", flush=True)
