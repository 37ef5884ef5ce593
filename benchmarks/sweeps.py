"""`sweep`, against a compiled JAX sweep, and against itself at other sizes."""

from functools import partial
from typing import Any

import baselines
import jax
import numpy as np
import xarray as xr
from harness import LEVELS, agree, best_seconds, print_row, race, random_network, random_start

import fuzzyfrac as ff

PARAMETERS, START = random_network(2), random_start(2)


def sweep_of(points: int, **options: Any) -> tuple[np.ndarray, partial]:
    orders = np.random.default_rng(2).uniform(0.05, 0.95, (points, 2))
    over = {f"order_x{i + 1}": xr.DataArray(orders[:, i], dims="point") for i in range(2)}
    return orders, partial(
        ff.sweep, ff.Network(*PARAMETERS), START, 35, over, keep=[-1], progress=False, **options
    )


def width(block: xr.Dataset) -> xr.DataArray:
    widest = block.isel(t=-1, state=0, r=0)
    return widest.upper - widest.lower


def main() -> None:
    orders, ours = sweep_of(4096)

    def theirs() -> Any:
        return jax.block_until_ready(
            baselines.jax_sweep(35)(*PARAMETERS[:2], orders, *START.cut(LEVELS))
        )

    agree(ours().lower[:, 0], theirs()[:, :, 0])
    agree(ours().upper[:, 0], theirs()[:, :, 1])
    race("sweep, 4,096 pairs of orders", ours, {"jax_sweep": theirs}, "4×, aim 7×")
    race(
        "the same, on two threads",
        partial(ours, workers=2),
        {"one thread": partial(ours, workers=1)},
        "1.7×",
    )
    few, many = best_seconds(*(sweep_of(points, reduce=width)[1] for points in (10**4, 10**6)))
    print_row("sweep with `reduce`, 1,000,000 points", many, "100 × 10,000 points", 100 * few, "1×")
