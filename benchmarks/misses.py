"""Print the tables of docs/methods.md: how far "search" falls short on random systems.

`--passes` prints what each pass of the search is worth, by leaving it out.
"""

import argparse
import itertools
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
from numpy.random import Generator, default_rng
from search import Problem, on_faces, setting

import fuzzyfrac as ff

FIRST_SEED = 7000
CHECKED_LEVELS = [0, 8, 15, 29, 46, 52, 66, 83, 97]
BISECTED_EDGES, HALVINGS = 200, 30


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


def predators(rng: Generator) -> Problem:
    def rhs(t, x, p):
        eaten = p["attack"] * x[0] * x[1] / (1 + x[0])
        return [
            p["growth"] * x[0] * (1 - x[0] / p["room"]) - eaten,
            p["yield"] * eaten - p["death"] * x[1],
        ]

    peaks = {"growth": 1, "room": 4, "attack": 1, "yield": 0.7, "death": 0.35}
    params = {name: around(rng, x * rng.uniform(0.8, 1.2), 0.1) for name, x in peaks.items()}
    return rhs, rng.uniform(0.8, 1), [around(rng, 2, 0.2), around(rng, 1, 0.2)], params, 0.1, 400


def toggle(rng: Generator) -> Problem:
    def rhs(t, x, p):
        return [p["a"] / (1 + x[1] ** 3) - x[0], p["b"] / (1 + x[0] ** 3) - p["decay"] * x[1]]

    peaks = {"a": 3, "b": 3, "decay": 1}
    params = {name: around(rng, x * rng.uniform(0.9, 1.1), 0.15) for name, x in peaks.items()}
    start = [around(rng, x, 0.3) for x in rng.uniform(0.8, 1.6, 2)]
    return rhs, rng.uniform(0.7, 1), start, params, 0.1, 250


def double_well(rng: Generator) -> Problem:
    def rhs(t, x, p):
        return [x[1], p["depth"] * x[0] - x[0] ** 3 - p["drag"] * x[1]]

    start = [around(rng, rng.uniform(1.2, 2), 0.15), around(rng, 0, 0.3)]
    params = {"depth": around(rng, 1, 0.15), "drag": around(rng, 0.35, 0.3)}
    return rhs, rng.uniform(0.85, 1), start, params, 0.04, 500


def network(rng: Generator, activation: Callable, most: int) -> Problem:
    states = rng.integers(3, most + 1)
    weights = rng.normal(0, 2 / np.sqrt(states), (states, states))
    start = [(x - 0.3, x, x + 0.3) for x in rng.uniform(-0.9, 0.9, states)]
    return lambda t, x, p: weights @ activation(x) - x, 0.8, start, {}, 0.1, 150


def fuzzy_weights(rng: Generator) -> dict[str, object]:
    """The arguments of `simulate`. Only `--passes` takes it, since it has a million corners."""
    weights, start = rng.normal(0, 0.6, (4, 4)), rng.normal(0, 0.3, 4)
    weights, start = (ff.triangular(x - y, x, x + y) for x, y in ((weights, 0.1), (start, 0.4)))
    return {"model": ff.Network(weights, rng.normal(0, 0.1, 4), 0.7), "initial": start, "steps": 20}


WEIGHTS = "4 neurons with fuzzy weights"
FAMILIES: dict[str, Callable[[Generator], Problem]] = {
    "an epidemic with a fuzzy date of lockdown": epidemic,
    "a driven pendulum": oscillator,
    "feedback through `clip`": saturated,
    "predators and prey, 7 inputs": predators,
    "a genetic toggle switch": toggle,
    "a ball in a double well": double_well,
    "3 to 10 tanh neurons, often bistable": partial(network, activation=np.tanh, most=10),
    "3 to 8 `clip` neurons": partial(network, activation=lambda x: np.clip(x, -0.5, 0.5), most=8),
}
# These are differential equations too, where a surface may stand in for them.
SMOOTH = {
    "a driven pendulum, as a differential equation": oscillator,
    "predators and prey, as a differential equation": predators,
    "a toggle switch, as a differential equation": toggle,
}
# Each pass, as a name under `fuzzyfrac.search`, and what does nothing in its place.
PASSES: dict[str, tuple[str, object]] = {
    "second look": ("passes.look_again", lambda _: (False, 0)),
    "restarts": ("passes.restart", lambda *_: None),
    "ridge scans": ("passes.scan_ridges", lambda own, *_: np.zeros(2 * own.values)),
    "continuation": ("continuation._carry", lambda _, levels, among, thirds: 0.0 * among),
    "scans in continuation": ("continuation.recover", lambda *_: None),
    "changes of leader": ("leader_changes._changes", lambda *_: []),
    "Newton steps": ("ascent.newton_steps", lambda region, own, *_: own.some(slice(0))),
    "pairs": ("ascent._pairs", lambda own, *_: own.some(slice(0))),
    "firm sides": ("ascent.Ascent._note_firm", lambda *_: None),
    "early stopping": ("points.Points.made_for", lambda x, _: x.of(x.at, x.strides)),
}


def ends_of(runs: np.ndarray) -> np.ndarray:
    """Minus the lower ends, and the upper ones."""
    return np.stack([-runs.min(axis=0), runs.max(axis=0)])


def along_edges(run: Callable, corners: np.ndarray) -> np.ndarray:
    """The ends that bisection finds on the edges whose two trajectories part the most."""
    ends = ends_of(runs := run(corners))
    width = ends.sum(axis=0)[-1] + 1e-12

    def distance(a, b):
        return (abs(a - b) / width).max(axis=1)

    first, second = np.nonzero(np.triu(abs(corners[:, None] - corners).sum(axis=2) == 1))
    last = runs[:, -1]
    chosen = np.argsort(-distance(last[first], last[second]))[:BISECTED_EDGES]
    (a, at_a), (b, at_b) = ((corners[x[chosen]], last[x[chosen]]) for x in (first, second))
    for _ in range(HALVINGS):
        runs = run(middle := (a + b) / 2)
        ends, at_middle = np.maximum(ends, ends_of(runs)), runs[:, -1]
        is_left = distance(at_a, at_middle) > distance(at_middle, at_b)
        b[is_left], at_b[is_left] = middle[is_left], at_middle[is_left]
        a[~is_left], at_a[~is_left] = middle[~is_left], at_middle[~is_left]
    return ends


def system_of(family: str, seed: int):
    return setting((FAMILIES | SMOOTH)[family](default_rng(seed)), family in SMOOTH)


def searched(arguments: dict, **options) -> tuple[np.ndarray, bool]:
    """The ends, shaped (end, time, state, level), and whether the search warned."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        sol = ff.simulate(**arguments, method="search", progress=False, workers=1, **options)
    return np.stack([-sol.lower.values, sol.upper.values]), bool(caught)


def swept(family: str, seed: int) -> np.ndarray:
    """The ends that crisp sweeps reach: from corners, and at some levels from edges and faces."""
    _, sweep_of, inputs = system_of(family, seed)
    corners, rng = np.array([*itertools.product([0.0, 1.0], repeat=inputs)]), default_rng(seed)

    def at(level: int) -> np.ndarray:
        def run(points):
            return sweep_of(points, level / 100)(workers=1).center.values

        if level not in CHECKED_LEVELS:
            return ends_of(run(corners))
        return np.maximum(ends_of(run(on_faces(rng, inputs))), along_edges(run, corners))

    return np.stack([*map(at, range(100))], axis=-1)


def finer(family: str, seed: int) -> np.ndarray:
    """The ends at the checked levels, from searches at a tenth of the tolerance."""
    arguments, options = system_of(family, seed)[0], {"rtol": 1e-3, "max_runs": 400_000}
    ends = [searched(arguments, levels=[x / 100], **options)[0] for x in CHECKED_LEVELS]
    return np.concatenate(ends, axis=-1)


def kept(folder: Path | None, reference: Callable, family: str, seed: int) -> np.ndarray:
    """Any release's references will do, and they take far longer than the search."""
    if folder is None:
        return reference(family, seed)
    if not (path := folder / f"{family}, {seed}, {reference.__name__}.npy").exists():
        folder.mkdir(parents=True, exist_ok=True)
        np.save(path, reference(family, seed))
    return np.load(path)


def misses(folder: Path | None, family: str, seed: int) -> tuple[float, float, bool, float]:
    """The worst against sweeps, and with a far finer search too; whether it warned; its time."""
    arguments = system_of(family, seed)[0]
    searched(arguments, levels=[1 - 1e-9])  # Compiles.
    started = time.process_time()
    own, has_warned = searched(arguments)
    own, seconds = own[..., :-1], time.process_time() - started
    best = (in_sweeps := np.maximum(own, kept(folder, swept, family, seed))).copy()
    checked = np.s_[..., CHECKED_LEVELS]
    best[checked] = np.maximum(best[checked], kept(folder, finer, family, seed))
    worst = (((x - own) / (best.sum(axis=0) + 1e-12)).max() for x in (in_sweeps, best))
    return *worst, has_warned, seconds


def without_each_pass(family: str, seed: int) -> list[tuple[float, float]]:
    """The worst miss and the time: with all passes, then without each. The widest is the truth."""
    arguments = (
        fuzzy_weights(default_rng(seed)) if family == WEIGHTS else system_of(family, seed)[0]
    )
    searched(arguments, levels=[1 - 1e-9])
    ends, seconds = [], []
    for change in [nullcontext(), *(patch(f"fuzzyfrac.search.{x}", y) for x, y in PASSES.values())]:
        started = time.process_time()
        with change:
            ends.append(searched(arguments)[0])
        seconds.append(time.process_time() - started)
    best = np.max(ends, axis=0)
    shares = (best - ends) / (best.sum(axis=0) + 1e-12)
    return list(zip(shares.max(axis=(1, 2, 3, 4)), seconds, strict=True))


def print_misses(executor: ProcessPoolExecutor, seeds: range, folder: Path | None) -> None:
    print("| systems | within 1% | worst miss | against sweeps | warned | median time | longest |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name in FAMILIES | SMOOTH:
        rows = executor.map(partial(misses, folder, name), seeds)
        in_sweeps, worst, warned, seconds = np.transpose([*rows])
        cells = [name, f"{(worst <= 0.01).sum()} of {len(seeds)}"]
        cells += [f"{worst.max():.1%}", f"{in_sweeps.max():.1%}", f"{warned.sum():.0f}"]
        cells += [f"{x:.1f} s" for x in (np.median(seconds), seconds.max())]
        print("|", " | ".join(cells), "|", flush=True)


def print_passes(executor: ProcessPoolExecutor, seeds: range) -> None:
    print("| systems | all passes |", " | ".join(f"no {name}" for name in PASSES), "|")
    print("|---|--:|" + "--:|" * len(PASSES))
    for name in [*FAMILIES, WEIGHTS]:
        worst, seconds = np.transpose([*executor.map(partial(without_each_pass, name), seeds)])
        cells = (f"{x.max():.1%}, {y.mean():.1f} s" for x, y in zip(worst, seconds, strict=True))
        print(f"| {name} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--passes", action="store_true")
    parser.add_argument("--systems", type=int, default=30, help="of each kind")
    parser.add_argument("--processes", type=int)
    parser.add_argument("--references", type=Path, help="a folder to keep them in, for later runs")
    given = parser.parse_args()
    with ProcessPoolExecutor(given.processes) as executor:
        table = print_passes if given.passes else partial(print_misses, folder=given.references)
        table(executor, range(FIRST_SEED, FIRST_SEED + given.systems))
