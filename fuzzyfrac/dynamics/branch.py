"""Equilibria of a fuzzy model, followed from the centre to other values of the parameters.

Newton's method alone would jump to another equilibrium where its own vanishes. So it moves in
steps along a straight path, with a secant predictor: see Allgower and Georg, Numerical Continuation
Methods (1990).
"""

import numpy as np

from ..checks import Flags, Floats, Integers
from ..program.inputs import Selection
from ..search.region import Region
from .field import RightHandSide
from .newton import all_finite, invert, newton, residual, times
from .sides import Sides
from .verdicts import settle

FIRST_STEP, SHORT_STEP, SHORTEST_STEP = 1 / 64, 2.0**-13, 1e-14  # As shares of the path.
MOST_STEPS = 1000
CORRECTIONS = 3
NEAR = 0.01  # A correction this small, as a part of each state's size, stays on the branch.


def fuzzy_inputs(field: RightHandSide) -> Selection:
    """The fuzzy parameters that an equilibrium or its stability can depend on."""
    definition, graph = field.definition, field.graph
    is_read = graph.values_read([*graph.results, *graph.orders])
    own = [i for i in definition.table.fuzzy_indices if is_read[i] and i not in field.changes]
    return definition.inputs.among(np.array(own, np.int64))


class Branches:
    """One for each row. Their points are values of the chosen inputs, shaped (point, input)."""

    def __init__(
        self, field: RightHandSide, chosen: Selection, rests: Floats, swept: Integers
    ) -> None:
        """`rests` are the equilibria at the centre, at these of the field's points."""
        self._field, self._chosen, self._swept = field, chosen, swept
        self._table, self.count, self.states = field.definition.table, len(rests), field.shown
        self.peaks = self._table.centers[chosen.indices[chosen.firsts]]
        rows, sizes = np.arange(len(rests)), abs(rests).max(axis=1, keepdims=True)
        rests = np.pad(rests, [(0, 0), (0, field.states - field.shown)])
        self._scale = np.where(rests == 0, np.where(sizes > 0, sizes, 1.0), abs(rests))
        central = self.field(np.tile(self.peaks, (len(rows), 1)), rows)
        self._rests = newton(central, rests, rows, self._scale)

    def bounded(self, levels: Floats) -> Floats:
        """Those at which no cut is infinite."""
        return np.asarray(levels[np.isfinite(self._table.cuts(levels)).all(axis=(0, 1))])

    def region(self, levels: Floats) -> Region:
        table, chosen = self._table, self._chosen
        assert table.fuzzy is not None
        places = np.searchsorted(table.fuzzy_indices, chosen.indices[chosen.firsts])
        return Region.of(table.fuzzy[places], levels)

    def field(self, points: Floats, rows: Integers) -> RightHandSide:
        changes = {index: x[self._swept[rows]] for index, x in self._field.changes.items()}
        pairs = zip(self._chosen.indices.tolist(), points.T[self._chosen.entries], strict=True)
        return self._field.at(changes | dict(pairs))

    def settle(self, points: Floats, rows: Integers) -> tuple[Floats, RightHandSide, Sides]:
        """The equilibrium at each point, or NaN where it is gone; and its Jacobians."""
        field, each, rests = self.field(points, rows), np.arange(len(points)), self._rests[rows]
        x = rests if field.is_shared else self._follow(points, rows)
        guesses, is_found = np.where(np.isnan(x), rests, x)[:, : self.states], all_finite(x)
        samples = np.searchsorted(rows, rows) if field.is_shared else each  # The rows ascend.
        states, sides = settle(field, guesses, each, samples)
        return np.where(is_found[:, None], states, np.nan), field, sides.at(is_found[sides.owner])

    def _follow(self, points: Floats, rows: Integers) -> Floats:
        x, least = self._rests[rows], 0.1 * self._scale[rows]
        slope = np.zeros(x.shape)
        done, step = np.zeros(len(points)), np.full(len(points), FIRST_STEP)
        active = np.arange(len(points))
        for _ in range(MOST_STEPS):
            end = np.minimum(done[active] + step[active], 1)
            length = (end - done[active])[:, None]
            there = points[active] + (end[:, None] - 1) * (points[active] - self.peaks)
            field, scale = self.field(there, rows[active]), np.maximum(abs(x), least)[active]
            new, is_good, is_easy = _step(field, x[active], length * slope[active], scale)
            moved = active[is_good]
            slope[moved] = ((new - x[active]) / length)[is_good]
            x[moved], done[moved] = new[is_good], end[is_good]
            step[active] = length[:, 0] * np.where(is_good, np.where(is_easy, 16, 2), 0.25)
            # At a fold even a short step that hardly moves the state fails. A steep branch moves.
            far = abs(length * slope[active] / np.maximum(abs(x), least)[active]).max(axis=1)
            is_fold = ~is_good & (step[active] < SHORT_STEP) & (far < NEAR) & (done[active] > 0)
            active = active[(done[active] < 1) & (step[active] > SHORTEST_STEP) & ~is_fold]
            if not len(active):
                break
        x[done < 1] = np.nan
        return x


def _step(
    field: RightHandSide, x: Floats, move: Floats, scale: Floats
) -> tuple[Floats, Flags, Flags]:
    """The corrected states, whether each is on the branch, and whether a longer step may be."""
    rows: Integers = np.arange(len(x))
    new = x + move
    inverse = invert((own := residual(field, new, rows)).jacobian, scale)[0]
    sizes: list[Floats] = []
    for turn in range(CORRECTIONS):
        correction = times(inverse, own.significant())
        new, sizes = new - correction, [*sizes, abs(correction / scale).max(axis=1)]
        if not sizes[-1].any() or turn == CORRECTIONS - 1:
            break
        own = residual(field, new, rows)
        # Where one Jacobian serves again, the root is near and alone (Kantorovich).
        sizes.append(abs(times(inverse, own.significant()) / scale).max(axis=1))
        inverse = invert(own.jacobian, scale)[0]
    miss, far = abs((new - x - move) / scale).max(axis=1), abs(move / scale).max(axis=1)
    contracts = sizes[min(1, len(sizes) - 1)] <= 0.3 * sizes[0] + 1e-9
    is_good = (sizes[-1] <= 0.02 * sizes[0] + 1e-9) & (contracts | (sizes[-1] <= 1e-9))
    is_good &= all_finite(own.error) & (miss <= NEAR + 0.4 * far)
    return new, is_good, miss <= 0.1 * (NEAR + 0.4 * far)
