"""Delays, orders above 1, variable orders and implicit steps: against a plain System, and NumPy."""

from collections.abc import Callable
from functools import partial

import numpy as np
from harness import agree, race, random_network

import fuzzyfrac as ff

STEPS, LAG, DT = 10_000, 20, 0.1


def wave(t: np.ndarray) -> np.ndarray:
    return 0.6 + 0.3 * np.sin(t / 5)


KINDS: dict[str, dict] = {
    "a delay": {"lag": LAG},
    "order 1.3": {"order": 1.3},
    "a current variable order": {"order": ff.VariableOrder(wave, "current")},
    "a sampled variable order": {"order": ff.VariableOrder(wave, "sampled")},
    "an implicit step": {"implicit": True},
}


def hopfield(states: int, order: object = 0.8, lag: int = 0, implicit: bool = False) -> ff.System:
    def rhs(t: float, x: np.ndarray, p: dict) -> np.ndarray:
        return p["W"] @ np.tanh(ff.delayed(x, p["tau"]) if lag else x) - p["k"] * x + 0.1

    params = {"W": random_network(states)[0], "k": 1.0, "tau": lag * DT}
    return ff.System(
        rhs, order, states=states, operator="caputo", params=params, dt=DT, implicit=implicit
    )


def numpy_loop(
    states: int, order: object = 0.8, lag: int = 0, implicit: bool = False
) -> np.ndarray:
    """The literal sums, each as one dot product. Weights are reused wherever the kind allows."""
    matrix, kind, k = (
        random_network(states)[0],
        getattr(order, "kind", None),
        np.arange(STEPS + 1.0),
    )
    orders = wave(k * DT) if kind else np.full(STEPS + 1, order)
    x, drives, unit = np.ones((STEPS + 1, states)), np.zeros((STEPS, states)), np.eye(states)
    h = np.r_[1, np.cumprod((k[:-1] + orders[0]) / k[1:])][::-1].copy()
    own, inverse = np.ones(STEPS), 1 / k[:0:-1]
    for t in range(1, STEPS + 1):
        a = orders[t]
        if kind == "current":
            np.cumprod(1 + (a - 1) * inverse[:-t:-1], out=h[-2 : -t - 1 : -1])
        elif kind == "sampled":
            own[: t - 1] *= 1 + (orders[1:t] - 1) * inverse[STEPS - t + 1 :]
        gain, weights = DT**a, own[: t - 1] if kind == "sampled" else h[-t:-1]
        past = 1 + (1 if kind == "sampled" else gain) * (weights @ drives[: t - 1])
        y = x[t - 1]
        while implicit:
            q = np.tanh(y)
            jacobian = (1 + gain) * unit - gain * matrix * (1 - q * q)
            change = np.linalg.solve(jacobian, y - past - gain * (matrix @ q - y + 0.1))
            y = y - change
            if abs(change).max() < 1e-8:
                break
        rhs = matrix @ np.tanh(x[max(0, t - 1 - lag)] if lag else y) - y + 0.1
        drives[t - 1], x[t] = gain * rhs if kind == "sampled" else rhs, past + gain * rhs
    return x


def one_run(model: ff.System, steps: int) -> Callable:
    start = np.ones(len(model.states))
    return partial(ff.simulate, model, start, steps, keep=[-1], workers=1, progress=False)


def main() -> None:
    for name, options in KINDS.items():
        ours, theirs = (
            partial(ff.simulate, hopfield(2, **options), [1, 1], STEPS),
            partial(numpy_loop, 2, **options),
        )
        agree(ours().center, theirs())
        race(f"{name}, 2 × {STEPS:,}", ours, {"NumPy loop": theirs}, "30×")
    for name in ("a delay", "order 1.3"):
        for states, steps in ((1, 200_000), (50, 20_000)):
            ours, plain = (one_run(hopfield(states, **x), steps) for x in (KINDS[name], {}))
            race(f"{name}, {states} × {steps:,}", ours, {"a plain System": plain}, "0.67×")
    over = {"tau": DT * np.arange(256)}, {"k": np.linspace(1, 2, 256)}
    ours, plain = (
        partial(ff.sweep, hopfield(2, lag=lag), [1, 1], STEPS, own, keep=[-1], progress=False)
        for lag, own in zip((LAG, 0), over, strict=True)
    )
    race(f"256 lags, 2 × {STEPS:,}", ours, {"a plain System": plain}, "0.67×")
