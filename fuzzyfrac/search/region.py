"""The inputs that the cuts allow at each level, and coordinates for them.

Independent inputs fill a box, and correlated ones an ellipsoid. The search sees neither: its points
lie in a unit cube, which the region maps onto each level.
"""

from __future__ import annotations

import copy
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..checks import Flags, Floats, Integers
from ..fuzzy.correlation import Correlation, correlations_in, links_of
from ..fuzzy.number import FuzzyNumber, shape_of

DECADES = 32.0  # A cut whose ends are in a larger ratio gets a logarithmic axis.
FLAT = 1e-12  # An ellipsoid has no axis for a smaller eigenvalue.
Level = int | Integers  # One for all points, or one for each.


class Ellipsoid(NamedTuple):
    """Its coordinates are a direction in a space of one more dimension, whose last is the depth.

    The ball is the shadow of that space's sphere. So the rim is the cube's side of depth 0, and a
    smooth function stays smooth there.
    """

    members: Integers  # Of the inputs.
    factor: Floats  # (member, axis): from the unit ball to shares of the spreads.
    spreads: Floats  # (side, level, member)

    @staticmethod
    def of(correlation: Correlation, levels: Floats, stretch: Floats | float = 1.0) -> Ellipsoid:
        sizes, axes = np.linalg.eigh(correlation.matrix)
        factor = axes[:, sizes > FLAT] * np.sqrt(sizes[sizes > FLAT])
        factor /= np.linalg.norm(factor, axis=1, keepdims=True)
        spreads = np.swapaxes(correlation.unclipped.spreads(levels), 1, 2) * stretch
        return Ellipsoid(correlation.entries, factor[:, ::-1].copy(), spreads)

    @property
    def coordinates(self) -> int:
        """A line needs no depth."""
        rank = len(self.factor.T)
        return rank + (rank > 1)

    def principal_axes(self, inputs: int) -> Floats:
        """(axis, input): a basis for its points. A flat one bends if its sides differ."""
        left, right = self.spreads[:, 0]
        axes = self.factor.T
        if not np.allclose(left, right, rtol=1e-9, atol=0):
            axes = np.r_[axes, np.linalg.svd(axes)[2][len(axes) :]]
        return np.asarray(axes * (left + right) @ np.eye(inputs)[self.members])

    def offsets(self, at: Floats, level: Level) -> Floats:
        """From the peaks."""
        ball = 2 * at[:, : self.factor.shape[1]] - 1
        if self.coordinates > 1:
            ball /= np.sqrt(np.einsum("ij,ij->i", ball, ball) + at[:, -1] ** 2 + 1e-300)[:, None]
        shares, (left, right) = ball @ self.factor.T, self.spreads[:, level]
        return np.asarray(shares * np.where(shares < 0, left, right))

    def at(self, offsets: Floats, level: Level) -> Floats:
        spread = np.where(offsets < 0, self.spreads[0, level], self.spreads[1, level])
        shares = np.divide(offsets, spread, np.zeros(offsets.shape), where=spread > 0)
        ball = shares @ (self.factor / (self.factor**2).sum(axis=0))
        length = np.linalg.norm(ball, axis=1, keepdims=True)
        depth = np.sqrt((1 - length**2).clip(0))
        return np.hstack([(ball / length.clip(1) + 1) / 2, depth])[:, : self.coordinates]


class Axes(NamedTuple):
    """For each input, a scale that is linear, or else logarithmic below a knee and linear above.

    Half of the axis then serves the decades, and the top of the range keeps the other half.
    """

    bent: Integers  # The inputs that have a knee.
    knees: Floats  # Negative for negative inputs.

    @staticmethod
    def of(low: Floats, high: Floats, may_bend: Flags) -> Axes:
        near, far = np.where(high > 0, [low, high], [high, low])
        bent = np.flatnonzero(
            may_bend & (near * np.sign(far) > 0) & (abs(far) > DECADES * abs(near))
        )
        return Axes(bent, far[bent] / (np.log(abs(far[bent])) - np.log(abs(near[bent]))))

    def scaled(self, inputs: Floats) -> Floats:
        if not len(self.bent):
            return inputs
        scaled, own = inputs.copy(), inputs[..., self.bent] / self.knees
        scaled[..., self.bent] = np.sign(self.knees) * (own + np.log(-np.expm1(-own)))
        return scaled

    def unscaled(self, scaled: Floats) -> Floats:
        if not len(self.bent):
            return scaled
        inputs = scaled.copy()
        own = np.sign(self.knees) * scaled[..., self.bent]
        inputs[..., self.bent] = self.knees * np.logaddexp(0, own)
        return inputs


class Region:
    """Nested sets of inputs, one for each level. Level 0 is the widest."""

    def __init__(
        self, peaks: Floats, spreads: Floats, ellipsoids: Sequence[Ellipsoid] = ()
    ) -> None:
        """`spreads` are the cuts', shaped (side, level, input)."""
        if np.isinf(spreads).any():
            raise ValueError(
                "an unbounded cut cannot be searched or split: leave its r out of levels"
            )
        self.peaks, self.ellipsoids = peaks, ellipsoids
        is_alone = np.ones(len(peaks), bool)
        for ellipsoid in ellipsoids:
            is_alone[ellipsoid.members] = False
        self.independent = np.flatnonzero(is_alone)  # They have the first coordinates.
        ends = np.cumsum([len(self.independent), *(x.coordinates for x in ellipsoids)]).tolist()
        self.coordinates: int = ends[-1]
        self._spans = list(map(slice, ends, ends[1:]))
        self.spheres = [x for x in self._spans if x.stop - x.start > 1]
        self.is_round = np.zeros(self.coordinates, bool)  # Whether it is part of a direction.
        self.is_spherical = self.is_round.copy()  # Or a depth.
        for sphere in self.spheres:
            self.is_spherical[sphere] = True
            self.is_round[sphere.start : sphere.stop - 1] = True
        self.axes = Axes.of(peaks - spreads[0, 0], peaks + spreads[1, 0], is_alone)
        self._set_levels(spreads)

    def _set_levels(self, spreads: Floats) -> None:
        self.spreads, self.low, self.high = (
            spreads,
            self.peaks - spreads[0],
            self.peaks + spreads[1],
        )
        self._origin = self.axes.scaled(self.low)
        self._side = self.axes.scaled(self.high) - self._origin
        sides = self.high - self.low
        # By level: the mean share of the widest cuts.
        self.sizes: Floats = (sides / np.maximum(sides[0], 1e-300)).sum(axis=1) / (
            sides.shape[1] or 1
        )

    @cached_property
    def is_symmetric(self) -> bool:
        """Whether no ellipsoid is lopsided or cut by a bound, which would make kinks."""
        rounding = 1e-12 * self.spreads[0] + 1e-15 * abs(self.peaks)
        return all(
            (abs(self.spreads[..., x.members] - x.spreads[0]) <= rounding[:, x.members]).all()
            for x in self.ellipsoids
        )

    @staticmethod
    def of(numbers: FuzzyNumber, levels: Floats) -> Region:
        """Of a vector of fuzzy numbers that all have spreads, at ascending levels."""
        shape, correlations = shape_of(numbers), correlations_in(links_of(numbers))
        spreads = np.swapaxes(shape.spreads(levels), 1, 2)
        return Region(shape.center, spreads, [Ellipsoid.of(x, levels) for x in correlations])

    def inputs(self, at: Floats, level: Level) -> Floats:
        """From (point, coordinate) in the unit cube to (point, input)."""
        low, high, shares = self.low[level], self.high[level], at
        if self.ellipsoids:
            shares = np.full((len(at), len(self.peaks)), 0.5)
            shares[:, self.independent] = at[:, : len(self.independent)]
        inputs = self.axes.unscaled(self._origin[level] + shares * self._side[level])
        for ellipsoid, span in zip(self.ellipsoids, self._spans, strict=True):
            offsets = ellipsoid.offsets(at[:, span], level)
            inputs[:, ellipsoid.members] = self.peaks[ellipsoid.members] + offsets
        if self.ellipsoids or len(self.axes.bent):
            inputs = np.where(shares == 0, low, inputs.clip(low, high))
        return np.where(shares == 1, high, inputs)

    def at(self, inputs: Floats, level: Level) -> Floats:
        """The coordinates of these inputs, or of nearby ones if they lie outside the level."""
        offsets, side = self.axes.scaled(inputs) - self._origin[level], self._side[level]
        shares = np.divide(offsets, side, np.zeros(inputs.shape), where=side > 0).clip(0, 1)
        others = (x.at((inputs - self.peaks)[:, x.members], level) for x in self.ellipsoids)
        return np.hstack([shares[:, self.independent], *others])

    def normalised(self, at: Floats) -> Floats:
        """The same inputs, with directions of length 1. Short ones would make narrow peaks."""
        for sphere in self.spheres:
            middle = 0.5 * self.is_round[sphere]
            length = np.linalg.norm((at[:, sphere] - middle) / (1 - middle), axis=1, keepdims=True)
            at = at.copy()
            at[:, sphere] = np.where(
                length > 0, middle + (at[:, sphere] - middle) / length.clip(1e-300), 1 - middle
            )
        return at

    def is_free(self, at: Floats) -> Flags:
        """Which coordinates are inside the region. None of a point on an ellipsoid's rim is."""
        is_free = (at > 0) & (at < 1)
        for sphere in self.spheres:
            is_free[:, sphere] = at[:, sphere.stop - 1, None] > 0
        return is_free

    def at_levels(self, levels: Integers) -> Region:
        """With only these of its levels."""
        region = copy.copy(self)
        region.ellipsoids = [x._replace(spreads=x.spreads[:, levels]) for x in self.ellipsoids]
        region._set_levels(self.spreads[:, levels])
        return region

    def near_peaks(self) -> Floats:
        """The peaks, and a few points that differ from them only by rounding."""
        ulps = np.random.default_rng(0).uniform(-1e-15, 1e-15, (8, len(self.peaks)))
        ulps[0] = 0
        return np.asarray(np.clip(self.peaks * (1 + ulps), self.low[0], self.high[0]))
