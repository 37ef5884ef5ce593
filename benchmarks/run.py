"""Print the table of docs/performance.md. Name some parts to run only those.

An extra column has each row's target: the speed-up that a change to the engine should reach.
"""

import argparse
import importlib
import os

PARTS = (
    "simulation",
    "training",
    "fitting",
    "sweeps",
    "equations",
    "kinds",
    "differential",
    "terms",
    "fields",
    "search",
    "zadeh",
    "decisions",
    "dynamics",
    "forecasting",
)

# These hold Numba, NumPy, JAX and OpenBLAS to the instructions of an ordinary laptop.
AVX2 = {
    "NUMBA_CPU_NAME": "znver3",
    "NUMBA_CPU_FEATURES": "+avx2,+fma",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("parts", nargs="*", help=", ".join(PARTS))
parser.add_argument("--avx2", action="store_true", help="keep both sides from using AVX-512")
arguments = parser.parse_args()
parts = arguments.parts or PARTS
if arguments.avx2:
    os.environ.update(AVX2)
if unknown := set(parts) - set(PARTS):
    parser.error(f"no such part: {', '.join(unknown)}")
print(
    "| work | fuzzyfrac | fastest rival | its time | speed-up | target |\n|---|--:|---|--:|--:|---|"
)
for part in parts:
    importlib.import_module(part).main()
