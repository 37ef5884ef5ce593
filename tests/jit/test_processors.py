"""The registers of a processor decide how a kernel is laid out, and never what it computes."""

import os
import subprocess
import sys

import pytest
from llvmlite.binding import get_host_cpu_features

SCRIPT = """
import hashlib, numpy as np, fuzzyfrac as ff
rng = np.random.default_rng(0)
network = ff.Network(rng.normal(0, 0.3, (45, 45)), 0.1, rng.uniform(0, 1, 45))
start = ff.triangular(-1, rng.uniform(-1, 1, 45), 1)
results = [ff.simulate(network, start, 300, levels=n).lower for n in (2, 3, 4, 21)]
results.append(ff.energy_gradient(network, *rng.normal(size=(2, 100, 45)), steps=5))
print([hashlib.sha256(x.values.tobytes()).hexdigest() for x in results])
"""


@pytest.mark.slow
@pytest.mark.skipif(not get_host_cpu_features().get("avx512f"), reason="compares with AVX-512")
def test_avx2_and_avx512_give_the_same_bits():
    def run(name, features):
        processor = {"NUMBA_CPU_NAME": name, "NUMBA_CPU_FEATURES": features}
        return subprocess.check_output([sys.executable, "-c", SCRIPT], env=os.environ | processor)

    assert run("haswell", "+avx2,+fma") == run("x86-64", "+avx512f,+fma")
