"""Independent truth: the equations as they are written, with nothing of the engine."""

import mpmath as mp
import numpy as np
from scipy.special import expit

import fuzzyfrac as ff

mp.mp.dps = 50

EXACT_ACTIVATIONS = {
    "tanh": mp.tanh,
    "sigmoid": lambda z: 1 / (1 + mp.exp(-z)),
    "relu": lambda z: max(z, 0),
    "softplus": lambda z: mp.log1p(mp.exp(z)),
    "arctan": mp.atan,
    "identity": lambda z: z,
}
COMPLEX_ACTIVATIONS = {
    "tanh": np.tanh,
    "sigmoid": lambda z: 1 / (1 + np.exp(-z)),
    "relu": lambda z: np.where(z.real > 0, z, 0),
    "softplus": lambda z: (
        np.where(z.real > 0, z, 0) + np.log(1 + np.exp(np.where(z.real > 0, -z, z)))
    ),
    "arctan": np.arctan,
    "identity": lambda z: z,
}
OPERATORS = ("riemann-liouville", "caputo")

STABLE = ff.Network([[0.3, -0.4], [0.5, -0.2]], [0.1, -0.05], [0.6, 0.35])
BOX = ff.triangular([0.3, -0.5], [0.5, -0.3], [0.8, 0.0])
FIGURES = ff.Network([[0.8, 0.1], [-0.1, 0.9]], [0.2, 0.1], [0.3, 0.25])
FIGURES_START = ff.triangular([0.1, -0.5], [0.5, 0.0], [0.9, 0.5])


def gamma_weight(order, k):
    """c_k of equation (50)."""
    if order == 1:
        return mp.mpf(k == 1)
    order = mp.mpf(order)
    return order * mp.gamma(k - order) / (mp.gamma(1 - order) * mp.gamma(k + 1))


def literal_cut(network, lower, upper, steps):
    """Algorithm 1 on one cut's ends, in 50 digits. Shaped (t, end, state)."""
    n, q = len(lower), EXACT_ACTIVATIONS[network.activation]
    c = [[gamma_weight(order, k) for k in range(1, steps + 1)] for order in network.order]
    weights, bias = (as_ends(x) for x in (network.weights, network.bias))
    ends = [[[mp.mpf(x) for x in lower], [mp.mpf(x) for x in upper]]]
    for t in range(1, steps + 1):
        new = [[], []]
        for i in range(n):
            for end, extreme in enumerate((min, max)):
                z = mp.mpf(bias[end][i]) + sum(
                    extreme(mp.mpf(w[i, j]) * x[j] for w in weights for x in ends[-1])
                    for j in range(n)
                )
                base = ends[0][end][i] if network.operator == "caputo" else 0
                past = mp.fsum(c[i][t - s - 1] * (ends[s][end][i] - base) for s in range(t))
                new[end].append(base + past + mp.mpf(network.dt) ** mp.mpf(network.order[i]) * q(z))
        ends.append(new)
    return np.array(ends, dtype=float)


def as_ends(value):
    return value.cut(0) if isinstance(value, ff.FuzzyNumber) else (value, value)


def direct(rhs, order, start, steps, operator="riemann-liouville", dt=1.0):
    """The recurrence (50) in NumPy, complex if need be. `start` is (state, ...)."""
    start = np.asarray(start)
    order = np.reshape(order, (-1,) + (1,) * (start.ndim - 1))
    c = [order]
    for k in range(1, steps):
        c.append(c[-1] * (k - order) / (k + 1))
    c, base, x = np.array(c), start * (operator == "caputo"), [start + 0 * order]
    for t in range(1, steps + 1):
        past = (c[:t][::-1] * (np.array(x) - base)).sum(axis=0)
        x.append(base + past + dt**order * np.asarray(rhs((t - 1) * dt, x[-1])))
    return np.array(x)


def complex_step(function, theta):
    """Derivatives exact to rounding, along a new last axis."""
    return np.stack(
        [function(theta + 1e-30j * e).imag / 1e-30 for e in np.eye(len(theta))], axis=-1
    )


def network_run(network, theta, start, steps):
    n, q = len(network.states), COMPLEX_ACTIVATIONS[network.activation]
    weights, bias = theta[n:-n].reshape(n, n), theta[-n:, None]
    return direct(
        lambda t, x: q(weights @ x + bias), theta[:n], start, steps, network.operator, network.dt
    )


def random_network(seed, states=2, scale=0.5, **options):
    rng = np.random.default_rng(seed)
    weights = rng.normal(0, scale * np.sqrt(2 / states), (states, states))
    return ff.Network(
        weights, rng.normal(0, 0.2, states), rng.uniform(0.05, 0.95, states), **options
    )


def random_start(seed, shape):
    peak, left, right = np.random.default_rng(seed).uniform(0, 1, (3, *np.atleast_1d(shape)))
    return ff.triangular(peak - 0.5 - 0.3 * left, peak - 0.5, peak - 0.5 + 0.3 * right)


def assert_close(actual, expected, tolerance=1e-10):
    """Relative to the largest value."""
    expected = np.asarray(expected, dtype=float)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * np.abs(expected).max())


def assert_nested(sol):
    assert (sol.lower <= sol.center).all()
    assert (sol.center <= sol.upper).all()
    assert (sol.lower.values[..., :-1] <= sol.lower.values[..., 1:]).all()
    assert (sol.upper.values[..., :-1] >= sol.upper.values[..., 1:]).all()


# Expressions that are defined for all real arguments.
UNARY = [
    np.tanh, np.arctan, np.sin, np.cos, expit, abs, np.negative, np.square,
    lambda a: np.exp(-a * a), lambda a: np.expm1(np.sin(a)), lambda a: np.log1p(a * a),
    lambda a: np.log(2 + np.cos(a)), lambda a: np.sqrt(1 + a * a), lambda a: np.tanh(a) ** 3,
    lambda a: np.tanh(a) ** 5, lambda a: np.clip(a, -0.2, 0.3), lambda a: (1 + abs(a)) ** -1.5,
    lambda a: np.logaddexp(0, a),
]  # fmt: skip
BINARY = [
    np.add, np.subtract, np.multiply, np.maximum, np.minimum,
    lambda a, b: a / (1 + b * b), lambda a, b: (1.5 + np.sin(a)) ** np.tanh(b),
]  # fmt: skip


def random_rhs(seed):
    """A bounded right-hand side in two states, one parameter k, and time."""

    def rhs(t, x, p):
        rng = np.random.default_rng(seed)

        def grow(depth):
            if not depth:
                return [x[0], x[1], x[0], x[1], p["k"], np.sin(t)][rng.integers(6)]
            if rng.random() < 0.5:
                return UNARY[rng.integers(len(UNARY))](grow(depth - 1))
            return BINARY[rng.integers(len(BINARY))](grow(depth - 1), grow(depth - 1))

        return [np.tanh(grow(3)) - 0.3 * x[i] for i in range(2)]

    return rhs


def sum_weights(order, count):
    """h_0 … h_(count-1), along a new first axis."""
    k = np.arange(count - 1).reshape(-1, *[1] * np.ndim(order))
    return np.concatenate(
        [np.ones((1, *np.shape(order))), np.cumprod((k + order) / (k + 1), axis=0)]
    )


def literal(
    rhs, order, start, steps, operator="caputo", dt=1.0, rate=0.0, history=None, implicit=False
):
    """Every kind of equation as its literal sum, complex if need be.

    `rhs(t, x, delayed)` reads the past as `delayed(lag)`. `order` may be a VariableOrder.
    """
    kind, n = getattr(order, "kind", None), len(start)
    alpha = (lambda t: order.function(t) + np.zeros(n)) if kind else (lambda t: order + np.zeros(n))
    x, drives = np.zeros((2, steps + 1, n), complex)
    x[0], h, own = start, sum_weights(alpha(dt), steps + 1), np.ones((steps + 1, n))
    orders = np.array([alpha(s * dt) for s in range(steps + 1)])
    for t in range(1, steps + 1):
        a, now = orders[t], t - 1 + implicit

        def drive(t=t, now=now):
            def delayed(lag):
                s = now - round(lag / dt)
                return x[s] if s >= 0 else x[0] if history is None else history(s * dt) + 0 * x[0]

            return np.asarray(rhs(now * dt, x[now], delayed))

        if kind == "sampled":
            k = np.arange(t - 1, 0, -1)[:, None]
            own[1:t] *= (k - 1 + orders[1:t]) / k
            past = (own[1:t] * dt ** orders[1:t] * drives[1:t]).sum(axis=0)
        else:
            h = sum_weights(a, t + 1) if kind else h
            past = dt**a * (h[t - 1 : 0 : -1] * drives[1:t]).sum(axis=0)
        past = past + (x[0] + t * dt * rate * (a.real > 1) if operator == "caputo" else h[t] * x[0])
        x[t] = x[t - 1]
        for _ in range(200 if implicit else 1):  # The tests' implicit steps are contractions.
            drives[t] = drive()
            before, x[t] = x[t].copy(), past + dt**a * drives[t]
            if (before == x[t]).all():
                break
    return x if x.imag.any() else x.real
