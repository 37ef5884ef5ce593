"""Guaranteed bounds, against sampling that guarantees nothing."""

from functools import partial

import baselines
import numpy as np
from harness import LEVELS, race

import fuzzyfrac as ff

BOX = ff.triangular([0.3, -0.5], [0.5, -0.3], [0.8, 0.0])
EASY, HARD = "5×, aim 20×", "0.017×"
CASES = {
    "stable network A": ([[0.3, -0.4], [0.5, -0.2]], [0.1, -0.05], [0.6, 0.35], BOX, EASY),
    "stable network B": ([[-0.5, 0.3], [-0.3, -0.4]], [0.2, 0.1], [0.8, 0.6], BOX, EASY),
    "oscillating network": ([[0.2, -1.1], [0.9, 0.1]], [0, 0.1], [0.9, 0.7], BOX, HARD),
    "bistable network": ([[0.9, -0.2], [0.3, 0.8]], [-0.3, 0.1], [0.3, 0.5], BOX, HARD),
    "Figures 3–4": (
        [[0.8, 0.1], [-0.1, 0.9]],
        [0.2, 0.1],
        [0.3, 0.25],
        ff.triangular([0.1, -0.5], [0.5, 0], [0.9, 0.5]),
        HARD,
    ),
}


def main() -> None:
    for name, (*parameters, start, target) in CASES.items():
        ours = partial(ff.simulate, ff.Network(*parameters), start, 35, method="zadeh")
        theirs = partial(
            baselines.numpy_sampling, *map(np.array, parameters), *start.cut(LEVELS), 35
        )
        bounds, samples = ours(), baselines.as_dataset(theirs(), LEVELS)
        assert (bounds.lower <= samples.lower + 1e-12).all()
        assert (bounds.upper >= samples.upper - 1e-12).all()
        race(f"zadeh, {name}", ours, {"numpy_sampling": theirs}, target)
