"""What a skilled user would write without fuzzyfrac: the yardsticks for its speed.

Each solver takes a tanh network (weights, bias, order) and the initial cut ends
`lower` and `upper`, shaped (state, level). It returns the cut ends, shaped
(state, t, end, level). They are for timing only: they carry cut ends rather than
spreads, so their r = 1 level goes wrong on long runs.
JAX is imported only by the functions that use it.
"""

from functools import cache

import numpy as np
import scipy.fft
import xarray as xr


def memory_weights(order, count):
    """c_1 .. c_count for each order, shaped (state, count)."""
    order = np.asarray(order)[:, None]
    k = np.arange(1, count)
    return order * np.cumprod(np.c_[np.ones(len(order)), (k - order) / (k + 1)], axis=1)


def _drive(weights, bias, levels):
    positive, negative = np.maximum(weights, 0), np.minimum(weights, 0)

    def drive(x):
        swapped = np.concatenate([x[:, levels:], x[:, :levels]], axis=1)
        return np.tanh(positive @ x + negative @ swapped + bias[:, None])

    return drive


def numpy_direct(weights, bias, order, lower, upper, steps):
    """Algorithm 1, vectorised over levels, one BLAS product a step: O(steps^2)."""
    states, levels = lower.shape
    drive = _drive(weights, bias, levels)
    c = memory_weights(order, steps)[:, None, ::-1].copy()
    x = np.empty((states, steps + 1, 2 * levels))
    x[:, 0] = np.c_[lower, upper]
    for t in range(1, steps + 1):
        x[:, t] = (c[:, :, steps - t :] @ x[:, :t])[:, 0] + drive(x[:, t - 1])
    return x.reshape(states, steps + 1, 2, levels)


def numpy_crisp(weights, bias, order, start, steps):
    """One crisp run, shaped (t, state)."""
    c = memory_weights(order, steps)[:, None, ::-1].copy()
    x = np.empty((len(start), steps + 1, 1))
    x[:, 0, 0] = start
    for t in range(1, steps + 1):
        memory = (c[:, :, steps - t :] @ x[:, :t])[:, 0, 0]
        x[:, t, 0] = memory + np.tanh(weights @ x[:, t - 1, 0].copy() + bias)
    return x[:, :, 0].T


def numpy_fft(weights, bias, order, lower, upper, steps, block=64):
    """The Hairer-Lubich-Schlichte splitting of fast fractional codes: O(steps log^2 steps)."""
    states, levels = lower.shape
    drive = _drive(weights, bias, levels)
    c = np.c_[np.zeros(states), memory_weights(order, 2 * (steps + block))]
    near = c[:, None, block:0:-1].copy()
    spectra = {}
    x = np.zeros((states, steps + 1, 2 * levels))
    x[:, 0] = np.c_[lower, upper]
    for t in range(1, steps + 1):
        done, offset = divmod(t, block)
        if offset == 0:
            size = block * (done & -done)
            if size not in spectra:
                spectra[size] = scipy.fft.rfft(c[:, : 2 * size], axis=1)[:, :, None]
            past = scipy.fft.rfft(x[:, t - size : t], 2 * size, axis=1, workers=-1)
            tail = scipy.fft.irfft(past * spectra[size], axis=1, workers=-1)
            reach = min(size, steps + 1 - t)
            x[:, t : t + reach] += tail[:, size : size + reach]
        x[:, t] += (near[:, :, block - offset :] @ x[:, t - offset : t])[:, 0] + drive(x[:, t - 1])
    return x.reshape(states, steps + 1, 2, levels)


def as_dataset(ends, r):
    """Label a solver's output, so that both sides of a timing deliver the same thing."""
    ends = np.asarray(ends)
    dims = ("state", "t", "r")
    return xr.Dataset(
        {
            "lower": (dims, ends[:, :, 0]),
            "upper": (dims, ends[:, :, 1]),
            "center": (dims[:2], ends[:, :, 0, -1]),
        },
        {"state": [f"x{i + 1}" for i in range(len(ends))], "t": np.arange(ends.shape[1]), "r": r},
    )


def numpy_sampling(weights, bias, order, lower, upper, steps, points=21):
    """Zadeh's extension for two states from a grid of starts per level. No guarantee."""
    c = memory_weights(order, steps)[:, None, ::-1].copy()
    grid = np.stack(np.meshgrid(*2 * [np.linspace(0, 1, points)])).reshape(2, -1)
    ends = np.empty((2, steps + 1, 2, lower.shape[1]))
    x = np.empty((2, steps + 1, points**2))
    for level in range(lower.shape[1]):
        x[:, 0] = lower[:, [level]] + (upper - lower)[:, [level]] * grid
        for t in range(1, steps + 1):
            memory = (c[:, :, steps - t :] @ x[:, :t])[:, 0]
            x[:, t] = memory + np.tanh(weights @ x[:, t - 1] + bias[:, None])
        ends[:, :, 0, level], ends[:, :, 1, level] = x.min(axis=-1), x.max(axis=-1)
    return ends


def _jax():
    import jax

    jax.config.update("jax_enable_x64", True)
    return jax, jax.numpy


def _jax_memory_weights(order, count):
    _, jnp = _jax()
    k = jnp.arange(1, count)
    ratios = jnp.c_[jnp.ones(len(order)), (k - order[:, None]) / (k + 1)]
    return order[:, None] * jnp.cumprod(ratios, axis=1)


@cache
def jax_scan(steps):
    """A compiled solver (weights, bias, order, lower, upper) -> cut ends."""
    jax, jnp = _jax()

    def solve(weights, bias, order, lower, upper):
        states = len(order)
        c = jnp.c_[_jax_memory_weights(order, steps)[:, ::-1], jnp.zeros((states, steps + 1))]
        positive, negative = jnp.maximum(weights, 0), jnp.minimum(weights, 0)

        def step(carry, t):
            past, x = carry
            window = jax.lax.dynamic_slice_in_dim(c, steps - t, steps + 1, axis=1)
            z = jnp.tensordot(positive, x, 1) + jnp.tensordot(negative, x[:, ::-1], 1)
            x = jnp.einsum("is,iser->ier", window, past) + jnp.tanh(z + bias[:, None, None])
            return (past.at[:, t].set(x), x), None

        x = jnp.stack([lower, upper], axis=1)
        past = jnp.zeros((states, steps + 1, *x.shape[1:])).at[:, 0].set(x)
        return jax.lax.scan(step, (past, x), jnp.arange(1, steps + 1))[0][0]

    return jax.jit(solve)


@cache
def jax_sweep(steps, batch=8):
    """A compiled sweep (weights, bias, orders, lower, upper) -> last cut ends per row of orders."""
    jax, _ = _jax()
    solve = jax_scan(steps)

    def sweep(weights, bias, orders, lower, upper):
        def last(order):
            return solve(weights, bias, order, lower, upper)[:, -1]

        return jax.lax.map(last, orders, batch_size=batch)

    return jax.jit(sweep)


@cache
def jax_energy(steps):
    """The compiled energy ((weights, bias, order), inputs, targets) -> (E, gradient)."""
    jax, jnp = _jax()

    def energy(parameters, inputs, targets):
        weights, bias, order = parameters
        c = _jax_memory_weights(order, steps)
        x = [inputs]
        for t in range(1, steps + 1):
            memory = sum(c[:, k] * x[t - 1 - k] for k in range(t))
            x.append(memory + jnp.tanh(x[-1] @ weights.T + bias))
        return ((x[-1] - targets) ** 2).sum(axis=1).mean()

    return jax.jit(jax.value_and_grad(energy))


@cache
def jax_adam(steps, learning_rate=1e-3):
    """Adam compiled whole: (parameters, inputs, targets, batches) -> parameters.

    `batches` holds one row of sample indices per update.
    """
    jax, jnp = _jax()
    energy, each = jax_energy(steps), jax.tree.map

    def train(parameters, inputs, targets, batches):
        def update(carry, rows):
            theta, mean, square, n = carry
            _, gradient = energy(theta, inputs[rows], targets[rows])
            mean = each(lambda m, g: 0.9 * m + 0.1 * g, mean, gradient)
            square = each(lambda v, g: 0.999 * v + 0.001 * g * g, square, gradient)
            rate = learning_rate * jnp.sqrt(1 - 0.999**n) / (1 - 0.9**n)
            moved = each(lambda x, m, v: x - rate * m / (jnp.sqrt(v) + 1e-8), theta, mean, square)
            return ((*moved[:2], jnp.clip(moved[2], 0, 1)), mean, square, n + 1), None

        zeros = each(jnp.zeros_like, parameters)
        return jax.lax.scan(update, (parameters, zeros, zeros, 1.0), batches)[0][0]

    return jax.jit(train)
