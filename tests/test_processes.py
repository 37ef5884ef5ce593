"""The library among threads, processes, signals and file permissions."""

import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from reference import BOX, FIGURES, STABLE, random_network

import fuzzyfrac as ff

posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")
HERE = Path(__file__).parent


def mixed_work(seed):
    network, inputs = random_network(seed), np.random.default_rng(seed).normal(size=(3000, 2))
    return xr.Dataset(
        {
            "long": ff.simulate(network, BOX, 3000, keep=[-1]).upper.isel(t=0, drop=True),
            "tight": ff.simulate(FIGURES, BOX, 10 + seed, method="zadeh").upper.isel(
                t=-1, drop=True
            ),
            "gradient": ff.energy_gradient(network, inputs, inputs, steps=9),
        }
    )


def test_calls_from_several_threads():
    with ThreadPoolExecutor(6) as pool:
        for seed, result in enumerate(pool.map(mixed_work, range(12))):
            xr.testing.assert_identical(result, mixed_work(seed))


@posix
@pytest.mark.filterwarnings("ignore:.*fork")
def test_calls_after_a_fork():
    expected = mixed_work(0)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        xr.testing.assert_identical(pool.apply_async(mixed_work, (0,)).get(timeout=120), expected)


LONG_CALLS = {  # Run with n = 0 to compile, and then with n = 1.
    "simulate": "ff.simulate(STABLE, BOX, 10 ** (9 * n), keep=[-1])",
    "zadeh": "ff.simulate(FIGURES, BOX, 20_000**n, method='zadeh', max_boxes=999)",
    "sweep": "ff.sweep(STABLE, BOX, 10 ** (8 * n), {'order': [1] * 99}, keep=[-1], reduce=abs)",
    "gradient": "ff.energy_gradient(STABLE, *np.ones((2, 10**5, 2)), steps=10 ** (6 * n))",
    "adam": "ff.train(STABLE, *np.ones((2, 10**5, 2)), optimizer='adam', epochs=10 ** (6 * n))",
}


@pytest.mark.slow
@posix
@pytest.mark.parametrize("call", LONG_CALLS)
def test_ctrl_c_stops_a_long_run(call):
    """Each of these would run for minutes, so to end at all it has to be interrupted."""
    script = (
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        f"from reference import *\nfor n in (0, 1): print(flush=True); {LONG_CALLS[call]}"
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", script], cwd=HERE, **pipes) as process:
        try:
            assert process.stdout.readline() + process.stdout.readline() == "\n\n"
            time.sleep(0.5)
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=20)[1].strip().endswith("KeyboardInterrupt")
        finally:
            process.kill()


@pytest.mark.slow
@posix
def test_an_install_with_no_writable_cache_folder(tmp_path):
    """Files where the folders should be stop even root, which permissions would not."""
    package = shutil.copytree(
        Path(ff.__file__).parent,
        tmp_path / "fuzzyfrac",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    blocked = package / "jit" / "__pycache__"
    blocked.touch()
    places = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked))
    script = "import fuzzyfrac as ff; print(ff.nabla_sum([1, 0], 0.5)[1], ff.__file__)"
    output = subprocess.check_output(
        [sys.executable, "-c", script], cwd=tmp_path, env=os.environ | places, text=True
    )
    assert output.split() == ["0.5", str(package / "__init__.py")]
    assert not list(tmp_path.rglob("*.nbi"))


@pytest.mark.slow
def test_a_second_process_compiles_nothing_and_imports_little():
    ff.simulate(STABLE, BOX, 1)
    script = """
import sys, fuzzyfrac as ff
from numba.core import event
model = ff.System(lambda t, x, p: -x**3, 0.5, states="y", operator="caputo")
with event.install_recorder("numba:compile") as compiled:
    ff.simulate(model, ff.triangular(0, 0.1, 0.2), 1, method="hukuhara")
slow = {"dask.array", "matplotlib", "numba.np.linalg", "scipy.optimize", "zarr"}
print(len(compiled.buffer), *sorted(slow & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["0"]
