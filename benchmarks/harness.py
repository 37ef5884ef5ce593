"""Timing and reporting, shared by the benchmarks."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

import fuzzyfrac as ff

LEVELS = np.arange(101) / 100


def best_seconds(*calls: Callable[[], Any], budget: float = 1.0) -> list[float]:
    """Each call's best warm time. The calls take turns, so that all meet the same machine."""
    best = [float("inf")] * len(calls)
    for _ in range(3):
        for i, call in enumerate(calls):
            if 3 * budget < best[i] < float("inf"):
                continue
            time.sleep(0.15)  # BLAS and JAX threads spin for a while after their last job.
            deadline = time.perf_counter() + budget / 3
            while (start := time.perf_counter()) < deadline:
                call()
                best[i] = min(best[i], time.perf_counter() - start)
    return best


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 1 else f"{1e3 * seconds:.3g} ms"


def race(
    work: str, ours: Callable[[], Any], rivals: dict[str, Callable[[], Any]], target: str = ""
) -> None:
    """Print one table row: our time against the fastest rival's."""
    own, *others = best_seconds(ours, *rivals.values())
    theirs, name = min(zip(others, rivals, strict=True))
    print_row(work, own, name, theirs, target)


def print_row(work: str, own: float, rival: str, theirs: float, target: str) -> None:
    cells = (work, duration(own), rival, duration(theirs), f"{theirs / own:.3g}×", target)
    print("|", " | ".join(cells), "|", flush=True)


def agree(ours: Any, theirs: Any, tolerance: float = 1e-9) -> None:
    """Both sides must give the same answer before either is timed."""
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance * np.abs(theirs).max())


def random_network(states: int, seed: int = 0, scale: float = 0.5) -> tuple[Any, Any, Any]:
    """(weights, bias, order)."""
    rng = np.random.default_rng(seed)
    weights = rng.normal(0, scale / np.sqrt(states), (states, states))
    return weights, rng.normal(0, 0.1, states), rng.uniform(0.2, 0.9, states)


def random_start(states: int, seed: int = 0) -> ff.FuzzyNumber:
    peak = np.random.default_rng(seed).normal(0, 0.5, states)
    return ff.triangular(peak - 0.2, peak, peak + 0.3)
