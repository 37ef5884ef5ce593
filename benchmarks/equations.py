"""Users' own equations: against `Network`, and against NumPy with FFT memory."""

from collections.abc import Callable
from functools import partial

import baselines
import numpy as np
import scipy.fft
import scipy.sparse
from harness import agree, race, random_network, random_start

import fuzzyfrac as ff

LOGISTIC = ff.System(
    lambda t, x, p: p["mu"] * x * (1 - x), 0.8, states=["x"], operator="caputo", params={"mu": 1.5}
)


def numpy_caputo(
    rhs: Callable, order: float, start: np.ndarray, steps: int, block: int = 64
) -> np.ndarray:
    """A Caputo map, vectorised over starts, with the same splitting as `baselines.numpy_fft`."""
    c = np.r_[0, baselines.memory_weights([order], 2 * (steps + block))[0]]
    near, spectra = c[block:0:-1].copy(), {}
    y = np.zeros((steps + 1, len(start)))  # x - x(0), to which the paper's recurrence applies.
    for t in range(1, steps + 1):
        done, offset = divmod(t, block)
        if offset == 0:
            size = block * (done & -done)
            if size not in spectra:
                spectra[size] = scipy.fft.rfft(c[: 2 * size])[:, None]
            past = scipy.fft.rfft(y[t - size : t], 2 * size, axis=0, workers=-1)
            tail = scipy.fft.irfft(past * spectra[size], axis=0, workers=-1)
            reach = min(size, steps + 1 - t)
            y[t : t + reach] += tail[size : size + reach]
        y[t] += near[block - offset :] @ y[t - offset : t] + rhs(start + y[t - 1])
    return start + y


def as_system(steps: int) -> None:
    weights, bias, order = random_network(2)

    def rhs(t: float, x: np.ndarray, p: dict) -> np.ndarray:
        return np.tanh(p["W"] @ x + p["b"])

    system = ff.System(
        rhs,
        order,
        states=["x1", "x2"],
        operator="riemann-liouville",
        params={"W": weights, "b": bias},
    )
    ours, network = (
        partial(ff.simulate, model, random_start(2), steps, method="hukuhara")
        for model in (system, ff.Network(weights, bias, order))
    )
    agree(ours().upper, network().upper)
    race(f"the network as a System, 2 × {steps:,}", ours, {"Network": network}, "0.67×")


def derived_matrix(states: int = 500, steps: int = 100) -> None:
    options = {"states": states, "operator": "caputo", "params": {"A": random_network(states)[0]}}
    ours, other = (
        partial(ff.simulate, ff.System(rhs, 0.7, dt=0.1, **options), np.ones(states), steps)
        for rhs in (lambda t, x, p: -p["A"] @ x, lambda t, x, p: -(p["A"] @ x))
    )
    agree(ours().center, other().center)
    race(f"`-A @ x`, {states} × {steps}", ours, {"`-(A @ x)`": other})


def sparse_ring(states: int = 10_000, steps: int = 1000) -> None:
    offsets, start = [1 - states, -1, 0, 1, states - 1], np.random.default_rng(0).random(states)
    ring = scipy.sparse.diags_array(
        [0.2, 0.2, -0.4, 0.2, 0.2], offsets=offsets, shape=(states,) * 2
    ).tocsr()

    def ours() -> np.ndarray:
        model = ff.System(lambda t, x, p: ring @ x, 0.7, states=states, operator="caputo")
        return ff.simulate(model, start, steps, keep=[-1], progress=False).center.values[0]

    theirs = partial(numpy_caputo, lambda x: ring @ x, 0.7, start, steps)
    agree(ours(), theirs()[-1])
    race(
        f"building and running a sparse ring, {states:,} × {steps:,}",
        ours,
        {"NumPy with FFT": theirs},
    )


def long_sums() -> None:
    """Ten times the terms should take ten times as long."""

    def ours(terms: int) -> float:
        def rhs(t, x, p):
            return sum(np.sin(k * x[0]) / k**3 for k in range(1, terms + 1)) - 2 * x[0]

        model = ff.System(rhs, 1, states=1, operator="caputo")
        return ff.simulate(model, 1, 1).center.values[1, 0]

    k = np.arange(1.0, 10_001)
    agree(ours(10_000), (np.sin(k) / k**3).sum() - 1)
    race(
        "building and running a Python sum of 10,000 terms",
        partial(ours, 10_000),
        {"10 × 1,000 terms": lambda: [ours(1000) for _ in range(10)]},
        "1×",
    )


def logistic(work: str, mu: np.ndarray, steps: int, target: str) -> None:
    theirs = partial(numpy_caputo, lambda x: mu * x * (1 - x), 0.8, np.full(len(mu), 0.3), steps)
    ours = partial(ff.sweep, LOGISTIC, 0.3, steps, {"mu": mu}, progress=False)
    if len(mu) == 1:
        ours = partial(ff.simulate, LOGISTIC.replace(mu=mu[0]), 0.3, steps, progress=False)
    regular = mu < 2.1  # Chaos makes any two solvers part.
    agree(ours().center.values.reshape(len(mu), -1)[regular], theirs().T[regular])
    race(work, ours, {"NumPy with FFT": theirs}, target)


def main() -> None:
    as_system(1000)
    derived_matrix()
    sparse_ring()
    long_sums()
    logistic("bifurcation diagram, 2,000 × 5,000", np.linspace(1.5, 2.6, 2000), 5000, "10×")
    logistic("one crisp run of 1,000,000 steps", np.array([1.5]), 10**6, "30×")
