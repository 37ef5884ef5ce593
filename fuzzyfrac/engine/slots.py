"""Tiles in which each point has many companions: its levels, or its derivatives."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from ..jit import LANES, Array, Int, Pack, Scratch, choose, loop, when
from ..threads import Pool
from .machine import Machine, Run
from .schedule import balance, threads_for


class Tiling(NamedTuple):
    """How points and their slots fill the lanes.

    With `split` = 1, a tile's lanes are eight points, and each column is a slot. With `split` = 8,
    all lanes are one point, and each column is eight slots.
    """

    slots: Any
    split: Any
    depth: Any  # Columns of slots in a tile.
    slices: Any  # Tiles that share the same points.


def tile_slots(run: Run, slots: int, most: int, pool: Pool) -> tuple[Tiling, int]:
    """The tiling with the fewest packs, and its number of tiles."""
    points = len(run.centers)
    across, along = math.ceil(points / LANES), math.ceil(slots / LANES)
    # Each tile also carries the centre, and filling lanes by points costs more to write out.
    if across * (1.2 * slots + 1) < points * (along + 1):
        split, sets, columns = 1, across, slots
    else:
        split, sets, columns = LANES, points, along
    threads = threads_for(run, 2 * sets * columns, pool)
    depth, slices = balance(columns, most, 1 if sets >= 4 * threads else threads)
    return Tiling(slots, split, depth, slices), sets * slices


class SlottedMachine(Machine):
    """Column 0 is the centre, and each slot has a place in `per_slot` of the other columns."""

    def __init__(self, scratch: Scratch, run: Run, tiling: Tiling, per_slot: int) -> None:
        super().__init__(scratch, run, 1, 1 + per_slot * tiling.depth)
        self.tiling, self.depth = tiling, tiling.depth
        self.by_point = tiling.split == 1

    def start_tile(self) -> None:
        tiling = self.tiling
        self.first_point = self.tile // tiling.slices * (LANES // tiling.split)
        self.first_slot = self.tile % tiling.slices * tiling.depth * tiling.split

    def point(self, lane: Int) -> Any:
        return self.first_point + choose(self.by_point, lane, 0)

    def slot(self, k: Int, lane: Any = 0) -> Any:
        return self.first_slot + k * self.tiling.split + choose(self.by_point, 0, lane)

    def real_columns(self) -> Iterator[Int]:
        """The columns of this tile that are more than padding."""
        for k in loop(self.depth):
            with when(self.slot(k) < self.tiling.slots):
                yield k

    def write_slots(self, out: Array, index: tuple[Int, ...], k: Int, pack: Pack) -> None:
        """Store column k in `out`, which is shaped (point, *index, slot)."""
        slot = self.slot(k)
        count = choose(self.by_point, out.shape[0] - self.first_point, self.tiling.slots - slot)
        stride = choose(self.by_point, out[0].size, 1)
        out.write((self.first_point, *index, slot), pack, count, stride)

    def write_center(self, out: Array, index: tuple[Int, ...], pack: Pack) -> None:
        """Store a pack of centres in `out`, which is shaped (point, *index)."""
        with when(self.first_slot == 0):
            count = choose(self.by_point, out.shape[0] - self.first_point, 1)
            out.write((self.first_point, *index), pack, count, out[0].size if index else 1)
