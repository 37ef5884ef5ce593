"""The first call of each kind of job, which compiles it.

Give the folder of another release to time that beside this one.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

SCRIPT = """
import time, numpy as np, fuzzyfrac as ff
network = ff.Network([[0.8, 0.1], [-0.1, 0.9]], 0.1, 0.3)
start, inputs = ff.triangular(0, [0.5, 0.2], 1), np.random.default_rng(0).normal(0, 0.5, (320, 2))
decay = ff.DifferentialSystem(lambda t, x, p: -x, states=1, order=0.7)
began = time.perf_counter()
{}
print(time.perf_counter() - began)
"""
JOBS = {
    "Algorithm 1": "ff.simulate(network, start, 35)",
    '"zadeh"': "ff.simulate(network, start, 35, method='zadeh')",
    "Adam": "ff.train(network, inputs, np.tanh(inputs), optimizer='adam', epochs=3)",
    "a differential equation": "ff.simulate(decay, 1.0, times=np.linspace(0, 1, 11))",
}


def seconds(job: str, release: Path) -> float:
    with tempfile.TemporaryDirectory() as empty:
        command = [sys.executable, "-W", "ignore", "-c", SCRIPT.format(job)]
        environment = os.environ | {"NUMBA_CACHE_DIR": empty, "PYTHONPATH": str(release)}
        return float(subprocess.check_output(command, cwd=empty, env=environment))


if __name__ == "__main__":
    releases = [Path(__file__).parents[1].resolve(), *(Path(x).resolve() for x in sys.argv[1:])]
    for name, job in JOBS.items():
        rounds = [[seconds(job, release) for release in releases] for _ in range(3)]
        own, *others = map(min, zip(*rounds, strict=True))
        cells = [name, f"{own:.2f} s", *(f"{x:.2f} s | {x / own:.2g}×" for x in others)]
        print("|", " | ".join(cells), "|", flush=True)
