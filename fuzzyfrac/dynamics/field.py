"""A model's right-hand side in NumPy, at many points, with its Jacobian and its rounding.

The rounding is a running error bound: Higham, Accuracy and Stability of Numerical Algorithms
(2002), section 3.3.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ..checks import Flags, Floats, Integers
from ..models.definition import require_modes
from ..models.model import Model, definition_of
from ..operations import OPERATIONS, Operation
from ..program.evaluation import values_at
from ..program.graph import DERIVATIVE, INTEGRAL, Graph, Kind
from ..program.subgraph import Subgraph
from ..program.terms import terms_in

MAX_STATES = 1000  # The matrices are dense.
ENTRIES_AT_ONCE = 2**14  # Of jets, so that they stay in the cache.
ROUNDING, UNDERFLOW = 2.0**-52, 1e-300
ABSORBED = 1e-11  # An operand that makes up less of a result than this may be lost in its rounding.

# A jet is shaped (point, 2 + column): a value, the size of its terms, and its slopes.
JetRule = Callable[[Operation, list[Floats]], Floats]


class Values(NamedTuple):
    rhs: Floats  # (point, state)
    noise: Floats  # Likewise: a bound on its rounding.
    jacobian: Floats  # (point, state, column)


class RightHandSide:
    """`rhs` when the state has always been x, at the centres of the parameters.

    Each integral in it is a further state, whose own rhs is its integrand. The Jacobian's columns
    are the states, then each state that is read with a delay, and then each that is read through a
    derivative. That derivative counts as its column less the state, which is 0 at rest.
    """

    def __init__(self, model: Model, changes: Mapping[int, Floats], caller: str) -> None:
        """`changes` gives the parameters that differ by point."""
        self.definition = definition = definition_of(model)
        require_modes(definition.engine, caller)
        self.model, self.graph = model, definition.equation
        graph, has_fixed_orders = self.graph, not definition.has_variable_order
        integrals, integrands, orders = terms_in(graph, graph.results, INTEGRAL)
        self._orders = [*graph.orders, *orders.references.tolist()]
        self._subgraph = Subgraph(graph, [*graph.results, *integrands.references.tolist()])
        self.shown, self.states, self.nodes = graph.states, len(self._orders), self._subgraph.nodes
        if graph.time in self.nodes or not has_fixed_orders:
            raise ValueError(
                f"{caller} needs a model that does not depend on t, but this one's "
                f"{'rhs does' if has_fixed_orders else 'order does'}. Build the model "
                "with a number in its place."
            )
        if self.states > MAX_STATES:
            raise ValueError(
                f"{caller} takes at most {MAX_STATES:,} states and integrals; model has "
                f"{self.states:,}"
            )
        self._delays = [node for node in graph.delays if node in self.nodes]
        self._derivatives = terms_in(graph, graph.results, DERIVATIVE)[0]
        self._inputs = [*range(self.shown), *integrals, *self._delays, *self._derivatives]
        read = [graph.nodes[node].operands[0] for node in self._inputs[self.states :]]
        self.state_of: Integers = np.array([*range(self.states), *read])  # By column.
        self._is_read = graph.values_read(self._subgraph.roots, ignored={*self._inputs})
        # Whether a state of order 0 settles where x = x(0) + rhs(x), and not where x = rhs(x).
        self.keeps_start = definition.engine.dt is not None and model.operator == "caputo"
        self._vary(changes)

    def _vary(self, changes: Mapping[int, Floats]) -> None:
        self.definition.check(changes)
        self.changes, self.is_shared = changes, not self._is_read[list(changes)].any()
        self._all_orders = values_at(
            self.graph, self._orders, self.definition.table.centers, changes
        )

    def at(self, changes: Mapping[int, Floats]) -> RightHandSide:
        """The same, at other points."""
        field = copy.copy(self)
        field._vary(changes)
        return field

    def _parameters(self, points: Integers) -> Floats:
        """Shaped (point, parameter)."""
        parameters = np.tile(self.definition.table.centers, (len(points), 1))
        for index, values in self.changes.items():
            parameters[:, index] = values[points]
        return parameters

    def values_of(self, graph: Graph, references: list[int], points: Integers) -> Floats:
        """Shaped (point, reference), for expressions in the parameters."""
        own = {index: values[points] for index, values in self.changes.items()}
        values = values_at(graph, references, self.definition.table.centers, own)
        return np.broadcast_to(values, (len(points), len(references)))

    def orders(self, points: Integers) -> Floats:
        return self._all_orders[points % len(self._all_orders)]

    def derivative_orders(self, points: Integers) -> Floats:
        orders = [self.graph.nodes[node].operands[1] for node in self._derivatives]
        return self.values_of(self.graph, orders, points)

    def lags(self, points: Integers) -> Floats:
        """Shaped (point, column)."""
        lags = np.zeros((len(points), len(self.state_of)))
        own = [self.graph.nodes[node].operands[1] for node in self._delays]
        lags[:, self.states : self.states + len(own)] = self.values_of(self.graph, own, points)
        return lags

    def by_state(self, jacobian: Floats) -> Floats:
        """The columns of each state added up."""
        if len(self.state_of) == self.states:
            return jacobian
        return np.asarray(jacobian @ np.eye(self.states)[self.state_of])

    def __call__(self, x: Floats, points: Integers, has_slopes: bool = True) -> Values:
        """`x` is shaped (point, state), or (point, column) to give each delayed state its own."""
        columns = np.eye(len(self.state_of), len(self.state_of) * has_slopes)
        jets = self._fold(x, points, columns)
        return Values(jets[..., 0], _noise(jets), jets[..., 2:])

    def kinks(self, x: Floats, points: Integers, seeds: Floats | None = None) -> Floats:
        """The operations that are, but for rounding, on a kink, a jump or their domain's edge.

        Shaped (point, operation, 1 + seed): 1 if it is, and then its normal along each of `seeds`.
        """
        seeds = np.zeros((len(self.state_of), 0)) if seeds is None else seeds
        found = [np.zeros((len(x), 1 + seeds.shape[1]))]

        def rule(operation: Operation, operands: list[Floats]) -> Floats:
            jet = _chain(operation, operands)
            if (is_kink := _is_on_kink(operation, operands) & np.isfinite(jet[:, 0])).any():
                normal = operands[0][:, 2:] - sum(other[:, 2:] for other in operands[1:])
                found.append(np.where(is_kink[:, None], np.c_[is_kink, normal], 0.0))
            return jet

        self._fold(x, points, seeds, rule)
        return np.stack(found, axis=1)

    def jacobian_across_jumps(self, x: Floats, rest: Floats, points: Integers) -> Floats:
        """At `x`, where each jump between `rest` and `x` counts as a steep, straight line."""

        def rule(operation: Operation, operands: list[Floats]) -> Floats:
            jet, first = _chain(operation, operands), operands[0]
            if operation.jumps or (operation.has_kink and operation.arity == 1):  # As in |x > 0|.
                rise, run = (a[: len(x), :1] - a[len(x) :, :1] for a in (jet, first))
                jet[: len(x), 2:] += np.where(run == 0, 0.0, rise / run) * first[: len(x), 2:]
            return jet

        columns = np.eye(len(self.state_of))
        return self._fold(np.r_[x, rest], np.r_[points, points], columns, rule)[: len(x), :, 2:]

    def has_lost_terms(self, x: Floats, points: Integers) -> Flags:
        """Shaped (point, state): whether it rests on a term that underflowed or was rounded away.

        A lost term is given a slope of its own, which a true zero factor removes again.
        """
        marks = np.random.default_rng(0)

        def rule(operation: Operation, operands: list[Floats]) -> Floats:
            jet, centers = _chain(operation, operands), [a[:, 0] for a in operands]
            if not (operation.jumps or operation.has_kink):
                slopes = operation.array_slopes(jet[:, 0], centers)
                least = np.min([abs(k * a) for k, a in zip(slopes, centers, strict=True)], axis=0)
                is_absorbed = ~(least > ABSORBED * abs(jet[:, 0]) + UNDERFLOW / ABSORBED)
                has_no_zero = np.all([(a[:, 0] != 0) | (a[:, 2] != 0) for a in operands], axis=0)
                jet[:, 2] += (is_absorbed & has_no_zero) * marks.uniform(1, 2)
            return jet

        jets = self._fold(x, points, np.zeros((len(self.state_of), 1)), rule)
        return np.asarray(jets[..., 2] != 0)

    def _fold(
        self, x: Floats, points: Integers, seeds: Floats, rule: JetRule | None = None
    ) -> Floats:
        """The jets of rhs, shaped (point, state, …). `seeds` has each column's own slopes."""
        graph, shared = self.graph, self.definition.table.centers[None]
        values = graph.values(shared if self.is_shared else self._parameters(points))

        shape = (len(x), 2 + seeds.shape[1])

        @lru_cache(maxsize=4)
        def value(reference: int) -> Floats:
            jet = np.zeros(shape)
            jet[:, 0], jet[:, 1] = values[:, ~reference], abs(values[:, ~reference])
            return jet

        def node(number: int, kind: Kind, operands: list[Floats]) -> Floats:
            return (rule or _chain)(OPERATIONS[str(kind)], operands)

        def run(kind: Kind, operands: list[list[Floats]]) -> Iterator[Floats]:
            size = ENTRIES_AT_ONCE // math.prod(shape)
            for first in range(0, len(operands[0]), size):
                jets = [np.concatenate(own[first : first + size]) for own in operands]
                yield from node(0, kind, jets).reshape(-1, *shape)

        def product(matrix: Integers, operands: list[Floats]) -> Iterable[Floats]:
            weights, jets = values[:, ~matrix], np.array(operands).swapaxes(0, 1)
            rows = weights @ jets
            rows[..., 1:2] = abs(weights) @ (jets[..., 1:2] + abs(jets[..., :1]))
            return list(rows.swapaxes(0, 1))

        columns = x.T if x.shape[1] > self.states else x.T[self.state_of]
        inputs = np.empty((len(columns), *shape))
        inputs[..., 0], inputs[..., 1], inputs[..., 2:] = columns, abs(columns), seeds[:, None]
        given = dict(zip(self._inputs, inputs, strict=True))
        for number in self._derivatives:
            given[number] -= given[graph.nodes[number].operands[0]]
            given[number][:, 1] = abs(given[number][:, 0])
        # Large jets gain nothing from being joined, and other rules tell the points apart.
        is_joined = not rule and 0 < math.prod(shape) < ENTRIES_AT_ONCE / 4
        jets = self._subgraph.fold(given, value, node, product, run if is_joined else None)
        return np.array(jets).swapaxes(0, 1)


def _noise(jets: Floats) -> Floats:
    return np.asarray(ROUNDING * jets[..., 1] + UNDERFLOW)


def _chain(operation: Operation, operands: list[Floats]) -> Floats:
    centers, jet = [x[:, :1] for x in operands], np.zeros(operands[0].shape)
    value = operation.array_value(centers)
    for slope, x in zip(operation.array_slopes(value, centers), operands, strict=True):
        if not np.isfinite(change := slope * x).all():
            change[(x == 0) | (slope == 0)] = 0  # A zero wins over inf and NaN.
        np.abs(change[:, 1], out=change[:, 1])
        jet += change
    terms = jet[:, 1:2] + abs(value)
    jet[:, :1], jet[:, 1:2] = value, np.where(terms < np.inf, terms, 0.0)
    return jet


def _is_on_kink(operation: Operation, operands: list[Floats]) -> Flags:
    """Whether moving the first operand by its rounding changes the formula that holds."""
    first, *others = (x[:, 0] for x in operands)
    is_kink = np.zeros(len(first), bool)
    if operation.arity > 2:  # A choice between two branches: the jump is its condition's.
        return is_kink
    margin = 16 * sum(map(_noise, operands))
    sides = [[first + side * margin, *others] for side in (-1, 0, 1)]
    values = [operation.array_value(x) for x in sides]
    slopes = [operation.array_slopes(y, x) for y, x in zip(values, sides, strict=True)]
    for value, own in zip(values, slopes, strict=True):
        is_kink |= ~np.isfinite(value + own[0])
    if operation.has_kink:  # Its slopes are at most 1, and may also change smoothly, as hypot's do.
        is_kink |= np.abs(slopes[0][0] - slopes[2][0]) > 0.5
    if operation.jumps:
        is_kink |= abs(values[0] - values[2]) > 100 * margin * np.abs(slopes[1][0])
    return is_kink
