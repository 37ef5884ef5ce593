"""The values that `optimize` may choose, as a unit cube."""

from collections.abc import Mapping
from operator import length_hint

import numpy as np

from ..checks import Floats, brief, instance_of
from ..models.definition import Definition
from ..program.inputs import Variations
from ..search.region import Region
from .study import as_choices

MOST_FREE = 1000  # SLSQP's matrices are dense.


class DesignSpace:
    def __init__(self, model: Definition, free: object) -> None:
        instance_of("free", free, Mapping, 'a dict of bounds, such as {"dose": (0, 100)}')
        assert isinstance(free, Mapping)
        if not free:
            raise ValueError('free is empty; name what to choose, as in {"dose": (0, 100)}')
        self._bounds = {x: _read_bounds(model, x, y) for x, y in free.items()}
        low, high = np.hstack([x.reshape(2, -1) for x in self._bounds.values()])
        if len(low) > MOST_FREE:
            raise ValueError(f"free has {len(low):,} values, and the limit is {MOST_FREE:,}")
        ends = np.cumsum([x[0].size for x in self._bounds.values()])
        self.size = len(low)
        self._entries = dict(zip(free, np.split(np.arange(len(low)), ends[:-1]), strict=True))
        # A single name overrides its group, as in a sweep.
        self._entry_of = {
            int(index): int(entry)
            for name in sorted(free, key=lambda x: x not in model.table.names.groups)
            if name != "spread"
            for index, entry in np.broadcast(model.inputs.indices(name), self._entries[name])
        }
        self._low, self._high = low, high
        # The search's axes give each decade of a wide range its share.
        self._box = Region(low, np.array([[0 * low], [high - low]]))

    def _values(self, points: Floats) -> Floats:
        return np.where(
            points == 1, self._high, self._box.inputs(points, 0).clip(self._low, self._high)
        )

    def variations(self, points: Floats) -> Variations:
        values = self._values(points).T
        spread = values[self._entries["spread"][0]] if "spread" in self._entries else None
        return Variations(len(points), {i: values[x] for i, x in self._entry_of.items()}, spread)

    def choices(self, points: Floats) -> Floats:
        return as_choices(self.variations(points))

    def margins(self, share: float, point: Floats) -> Floats:
        """That share of each value, in the cube. The bounds may be far wider than the values."""
        sizes = abs(self._values(point[None])[0]) / (self._high - self._low + 1e-300)
        return np.asarray(share * sizes.clip(1e-4, 1))

    def named(self, point: Floats) -> dict[str, float | Floats]:
        values = self._values(point[None])[0]
        found = {x: values[self._entries[x]].reshape(y.shape[1:]) for x, y in self._bounds.items()}
        return {name: x if x.ndim else float(x) for name, x in found.items()}

    def samples(self, count: int, present: Floats, rng: np.random.Generator) -> Floats:
        """The nearest point to the `present` inputs, the cube's diagonal, and scattered points."""
        values = np.ones(self.size)
        values[list(self._entry_of.values())] = present[list(self._entry_of)]
        own = self._box.at(values.clip(self._low, self._high)[None], 0)
        # A Kronecker sequence. Unlike a Latin hypercube, any number of its first points are even.
        ratio = max(np.roots([1, *[0] * (min(self.size, 8) - 1), -1, -1]).real)
        strides = np.r_[ratio ** -np.arange(1.0, 9)[: self.size], rng.random(self.size)[8:]]
        diagonal = np.linspace(0, 1, 5)[:, None] * np.ones(self.size)
        scattered = (rng.random(self.size) + np.outer(range(count), strides)) % 1
        return np.concatenate([own, diagonal, scattered])


def _read_bounds(model: Definition, name: str, bounds: object) -> Floats:
    """Shaped (2, …) by the name's group. `order` is one value for all states."""
    label, shapes = f"free[{name!r}]", model.table.names.shapes
    if not isinstance(bounds, tuple | list | np.ndarray) or length_hint(bounds) != 2:
        raise TypeError(f"{label} must be a pair (low, high); got {brief(bounds)}")
    ends = [model.read_values("free", name, x, shapes) for x in bounds]
    shape = () if name == "order" else shapes.get(name, ())
    if any(x.shape not in ((), shape) for x in ends):
        raise ValueError(
            f"{label} must have ends of the shape {shape}, or single numbers; got {brief(bounds)}"
        )
    low, high = both = np.array([np.broadcast_to(x, shape) for x in ends])
    if (low > high).any():
        raise ValueError(f"{label} must be (low, high) with low at most high; got {brief(bounds)}")
    return both
