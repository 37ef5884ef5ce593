"""Equilibria of a fuzzy model, followed from the centre to other values of the parameters.

Newton's method alone would jump to another equilibrium where its own vanishes. So it moves in
steps along a straight path, with a secant predictor: see Allgower and Georg, Numerical Continuation
Methods (1990).
"""

import numpy as np

from ..checks import Flags, Floats, Integers
from ..program.inputs import Selection
from ..search.region import Region
from .counting import Complex
from .field import RightHandSide
from .newton import all_finite, invert, newton, residual, times
from .sides import Sides
from .verdicts import settle

FIRST_STEP, SHORT_STEP, SHORTEST_STEP = 1 / 64, 2.0**-13, 1e-14  # As shares of the path.
MOST_STEPS = 1000
AT_PITCHFORK, SIGHTINGS = 1e-6, 4  # A pitchfork looks this near again and again; a kink, once.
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
        self._determinants = _log_determinant(residual(central, self._rests, rows).jacobian)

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
        slope, determinants = np.zeros(x.shape), self._determinants[rows]
        clear = np.full(len(points), np.inf)  # How far the determinant's secant is from zero.
        done, step = np.zeros(len(points)), np.full(len(points), FIRST_STEP)
        active, sightings = np.arange(len(points)), np.zeros(len(points), int)
        for _ in range(MOST_STEPS):
            end = np.minimum(done[active] + step[active], 1)
            length = (end - done[active])[:, None]
            there = points[active] + (end[:, None] - 1) * (points[active] - self.peaks)
            field, scale = self.field(there, rows[active]), np.maximum(abs(x), least)[active]
            new, logs, converges, miss = _step(field, x[active], length * slope[active], scale)
            # Past a pitchfork lies another branch, whose determinant has this one's sign. A branch
            # that really goes on through a singular point changes that sign, or does not move.
            fall = np.exp(determinants[active] - logs).real - 1
            has_jumped = (length[:, 0] > clear[active]) & (fall > -1) & (new != x[active]).any(1)
            is_good = converges & (miss <= 1) & ~has_jumped
            moved = active[is_good]
            slope[moved] = ((new - x[active]) / length)[is_good]
            clear[moved] = np.where(fall > 0, length[:, 0] / fall, np.inf)[is_good]
            x[moved], done[moved], determinants[moved] = new[is_good], end[is_good], logs[is_good]
            longer = length[:, 0] * np.where(is_good, np.where(miss <= 0.1, 16, 2), 0.25)
            step[active] = np.minimum(longer, np.where(has_jumped, clear[active] / 2, np.inf))
            # At a fold, Newton's method fails even on a short step that hardly moves the state.
            # A steep branch moves, and past a kink the method converges.
            far = abs(length * slope[active] / np.maximum(abs(x), least)[active]).max(axis=1)
            is_fold = ~converges & (step[active] < SHORT_STEP) & (far < NEAR) & (done[active] > 0)
            sightings[active] += has_jumped & (clear[active] < AT_PITCHFORK)
            is_gone = np.where(has_jumped, sightings[active] == SIGHTINGS, is_fold)
            active = active[(done[active] < 1) & (step[active] > SHORTEST_STEP) & ~is_gone]
            if not len(active):
                break
        x[done < 1] = np.nan
        return x


def _log_determinant(jacobian: Floats) -> Complex:
    """The imaginary part holds the sign."""
    sign, size = np.linalg.slogdet(jacobian)
    return np.asarray(size + 1j * np.pi * (sign < 0))


def _step(
    field: RightHandSide, x: Floats, move: Floats, scale: Floats
) -> tuple[Floats, Complex, Flags, Floats]:
    """The corrected states, and the logarithm of their determinants.

    Also whether each converged, and the size of its correction: up to 1 stays on the branch.
    """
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
    converges = (sizes[-1] <= 0.02 * sizes[0] + 1e-9) & (contracts | (sizes[-1] <= 1e-9))
    converges &= all_finite(own.error)
    return new, _log_determinant(own.jacobian), converges, miss / (NEAR + 0.4 * far)
