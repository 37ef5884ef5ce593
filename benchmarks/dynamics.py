"""Stability maps against a vectorised NumPy count, and Lyapunov exponents against a plain sweep."""

from functools import partial

import numpy as np
from equations import LOGISTIC
from harness import agree, best_seconds, print_row, race, random_network

import fuzzyfrac as ff

WEIGHTS = np.array([[-0.9, 0.9, 0.1], [-0.8, -0.3, 0.5], [0.3, -0.7, -0.6]])
ORDERS = np.linspace(0.05, 1, 200)


def numpy_count(weights: np.ndarray, orders: np.ndarray, nodes: int) -> np.ndarray:
    """The winding of the determinant on a fixed half circle, crowded at z = 1. One row a point."""
    half = nodes // 2
    z = np.exp(1j * np.r_[np.geomspace(1e-40, 0.05, half), np.linspace(0.05, np.pi, half)])
    log_s, counts = np.log(-np.expm1(np.log(z))), []
    for part in np.array_split(orders, 1 + len(orders) * nodes // 2**15):
        powers = np.exp(part[:, None] * log_s[:, None])
        det = np.linalg.det(powers[..., None] * np.eye(3) - z[:, None, None] * weights)
        counts.append(np.angle(det[:, 1:] / det[:, :-1]).sum(axis=1) / np.pi)
    return np.concatenate(counts).round()


def stability_map() -> None:
    network = ff.Network(WEIGHTS, 0, 0.7)
    ours = partial(ff.stability, network, [0, 0, 0], over={"order_x1": ORDERS, "order_x2": ORDERS})
    counts = ours().unstable_roots.values.ravel()
    orders = np.stack(np.broadcast_arrays(ORDERS[:, None], ORDERS, 0.7), axis=-1).reshape(-1, 3)
    # The rival gets the fewest nodes that count right where it is hard: beside the boundaries.
    hard = np.flatnonzero(np.diff(counts)) + np.arange(2)[:, None]
    nodes = next(
        n
        for n in 2 ** np.arange(4, 16)
        if (numpy_count(WEIGHTS, orders[hard.ravel()], n) == counts[hard.ravel()]).all()
    )
    assert (numpy_count(WEIGHTS, orders[::20], nodes) == counts[::20]).all()
    own, twentieth = best_seconds(ours, partial(numpy_count, WEIGHTS, orders[::20], nodes))
    print_row(
        "stability, 200 × 200 orders, 3 states",
        own,
        f"NumPy on {nodes:,} nodes",
        20 * twentieth,
        "10×",
    )


def risks() -> None:
    """The Brusselator's Hopf point, against the crisp verdicts on a grid of its inputs."""

    def rhs(t, x, p):
        reaction = p["d"] * x[0] ** 2 * x[1]
        return [p["a"] - (p["b"] + p["c"]) * x[0] + reaction, p["b"] * x[0] - reaction]

    cuts = {"a": (0.8, 1, 1.2), "b": (1, 1.5, 2.5), "c": (0.9, 1, 1.1), "d": (0.8, 1, 1.3)}
    params = {name: ff.triangular(*x) for name, x in cuts.items()}
    model = ff.DifferentialSystem(rhs, 0.9, states=2, params=params)
    call = partial(ff.stability, model, [1, 1.5])
    grid = {name: np.linspace(x[0], x[-1], 10) for name, x in cuts.items()}
    race("risk, four fuzzy inputs", call, {"10,000 crisp verdicts": partial(call, over=grid)})
    few = {"c": np.linspace(0.9, 1.1, 10), "d": np.linspace(0.8, 1.3, 10)}
    race(
        "risk, a 10 × 10 map with two fuzzy inputs",
        partial(call, over=few),
        {"10,000 crisp verdicts": partial(call, over=grid)},
    )


def main() -> None:
    stability_map()
    risks()
    weights, bias, order = random_network(200, scale=1.2)
    wide = partial(ff.stability, ff.Network(weights - np.eye(200), bias, order), np.zeros(200))
    race(
        "stability, 200 states",
        wide,
        {"its eigenvalues alone": partial(np.linalg.eigvals, weights)},
    )
    weights, bias, _ = random_network(1000, scale=1.2)
    race(
        "stability, 1,000 states of one order",
        partial(ff.stability, ff.Network(weights - np.eye(1000), bias, 0.7), np.zeros(1000)),
        {"its eigenvalues alone": partial(np.linalg.eigvals, weights)},
    )
    decay = ff.DifferentialSystem(lambda t, x, p: -1e6 * x, 1, states=1)
    agree(ff.lyapunov(decay, 1, times=[10]), -1e6)
    race(
        "Lyapunov exponent of x′ = −10⁶ x",
        partial(ff.lyapunov, decay, 1, times=[10]),
        {"one run": partial(ff.simulate, decay, 1, times=[10])},
    )
    arguments = (LOGISTIC, 0.3, 5000)
    over = {"mu": np.linspace(1.5, 2.6, 2000)}
    race(
        "Lyapunov exponents, 2,000 × 5,000",
        partial(ff.lyapunov, *arguments, over=over),
        {"the bifurcation sweep": partial(ff.sweep, *arguments, over, progress=False)},
        "0.33×",
    )
