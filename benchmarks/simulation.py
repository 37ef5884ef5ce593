"""`simulate`, warm and from a cold start."""

import importlib.util
import os
import subprocess
import sys
import tempfile
from functools import partial
from typing import Any

import baselines
import numpy as np
from harness import agree, race, random_network, random_start

import fuzzyfrac as ff

SIZES = {
    (2, 35): "3×",
    (2, 1000): "10×, aim 25×",
    (2, 100_000): "60×, aim 65×",
    (256, 200): "4×, aim 8×",
}
OTHER_SIZES = [(1, 350, 1001), (3, 10_000, 11), (17, 2000, 2), (1000, 100, 101), (1000, 100, 2)]
SCRIPT = """
import fuzzyfrac as ff
ff.simulate(ff.Network([[0.8, 0.1], [-0.1, 0.9]], 0.1, 0.3), ff.triangular(0, [0.5, 0.2], 1), 35)
"""


def warm(states: int, steps: int, target: str = "", levels: int = 101) -> None:
    r = np.linspace(0, 1, levels)
    parameters, start = random_network(states), random_start(states)
    arguments = (*parameters, *start.cut(r))
    solvers = {"numpy_fft": partial(baselines.numpy_fft, *arguments, steps)}
    if steps <= 1000:  # These two are quadratic in the steps.
        solvers["numpy_direct"] = partial(baselines.numpy_direct, *arguments, steps)
        solvers["jax_scan"] = partial(baselines.jax_scan(steps), *arguments)
    rivals = {
        name: lambda solve=solve: baselines.as_dataset(solve(), r)
        for name, solve in solvers.items()
    }
    ours = partial(ff.simulate, ff.Network(*parameters), start, steps, levels=r, progress=False)
    for rival in rivals.values():
        theirs, own = rival(), ours()
        for end in ("lower", "upper"):  # The baselines' level r = 1 drifts on long runs.
            agree(own[end][..., :-1], theirs[end].transpose("t", ...)[..., :-1])
    race(f"simulate, {states:,} × {steps:,}, {levels:,} levels", ours, rivals, target)


def crisp(states: int, steps: int) -> None:
    """The rival gives a bare array, while `simulate` labels its result too."""
    parameters, start = random_network(states), random_start(states).center
    ours = partial(ff.simulate, ff.Network(*parameters), start, steps, progress=False)
    theirs = partial(baselines.numpy_crisp, *parameters, start, steps)
    agree(ours().center, theirs())
    race(f"one crisp run, {states:,} × {steps:,}", ours, {"numpy_crisp": theirs})


def brainpy(steps: int = 1000) -> None:
    import brainpy as bp
    import brainpy.math as bm

    bm.enable_x64()
    weights, bias, order = random_network(2)
    start = np.array([0.5, -0.3])

    def rhs(x: Any, y: Any, t: Any) -> Any:
        z = bm.tanh(weights @ bm.concatenate([x, y]) + bias)
        return z[:1], z[1:]

    solver = bp.fde.GLShortMemory(
        rhs, alpha=list(order), inits=list(start), num_memory=steps, dt=1.0
    )

    def step(state: Any, t: Any) -> Any:
        state = tuple(solver(*state, t))
        return state, bm.concatenate(state).value

    scan = bm.jit(lambda: bm.scan(step, (start[:1], start[1:]), np.arange(float(steps)))[1])

    def theirs() -> Any:
        solver.reset(list(start))
        return np.asarray(scan())

    ours = partial(ff.simulate, ff.Network(weights, bias, order), start, steps)
    agree(ours().center[1:], theirs())
    race(f"simulate, crisp, 2 × {steps:,}", ours, {"BrainPy": theirs})


def start_up() -> None:
    def python(code: str, **environment: str) -> None:
        subprocess.run([sys.executable, "-c", code], check=True, env=os.environ | environment)

    def first_run() -> None:
        with tempfile.TemporaryDirectory() as empty:
            python(SCRIPT, NUMBA_CACHE_DIR=empty)

    imports = {"imports alone": partial(python, "import xarray, numba, scipy.io")}
    race("a script that simulates once", partial(python, SCRIPT), imports, "0.5×")
    race("its first run, which compiles", first_run, imports, "0.067×")


def main() -> None:
    for size, target in SIZES.items():
        warm(*size, target)
    for states, steps, levels in OTHER_SIZES:
        warm(states, steps, levels=levels)
    warm(900, 100, "1.7×, aim 3×", levels=2)
    for states, steps in [(20, 200), (100, 100), (1000, 100), (3000, 50)]:
        crisp(states, steps)
    if importlib.util.find_spec("brainpy"):
        brainpy()
    start_up()
