"""Every number that a run depends on, as one named vector: the parameters, then the starts.

Sweeps, fits, training, the search and stability all choose some of these, by name or by index.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..checks import Flags, Floats, Integers, real_array
from .delays import timings
from .evaluation import parameters_behind, values_at
from .graph import Graph
from .parameters import RATE, ParameterTable

SAMPLES = 256


class Selection(NamedTuple):
    """Some inputs, as the entries of a shorter vector. Tied inputs share an entry."""

    indices: Integers  # Of the inputs.
    entries: Integers  # Which entry each of those is.

    @property
    def firsts(self) -> Integers:
        """For each entry, the position in `indices` of its first input."""
        return np.unique(self.entries, return_index=True)[1]

    def places(self, inputs: int) -> Integers:
        """For each of so many inputs, its entry, or -1."""
        places = np.full(inputs, -1)
        places[self.indices] = self.entries
        return places


@dataclass(frozen=True)
class Variations:
    """What differs between the points of a sweep."""

    count: int = 1
    values: Mapping[int, Floats] = field(default_factory=dict)  # By input.
    stretch: Floats | None = None  # A factor on the starts' spreads.


class Inputs:
    """The indices are those of a graph's given values."""

    def __init__(self, table: ParameterTable, equation: Graph) -> None:
        self.table, self._equation = table, equation
        self.orders = range(table.names.orders)
        self.parameters = range(equation.parameters)
        self.starts = range(equation.parameters, equation.given)

    def __len__(self) -> int:
        return self.starts.stop

    @cached_property
    def names(self) -> list[str]:
        return [*self.table.names.index_of, *self.table.names.starts]

    @cached_property
    def behind_lags(self) -> list[int]:
        """The parameters that a lag or a dose's timing is, or is computed from."""
        return parameters_behind(self._equation, timings(self._equation))

    @cached_property
    def behind_orders(self) -> Sequence[int]:
        """Likewise for the order of a state or of a term."""
        computed = [*self._equation.computed.get("order", []), *self._term_orders]
        behind = parameters_behind(self._equation, computed)
        return [*self.orders, *behind] if behind else self.orders

    @cached_property
    def _term_orders(self) -> list[int]:
        return [self._equation.nodes[term].operands[1] for term in self._equation.terms]

    def are_lags(self, indices: Integers) -> Flags:
        return np.isin(~indices, timings(self._equation))

    def orders_at(self, changes: Mapping[int, Floats]) -> Floats:
        """Shaped (point, state), as `values_at` gives. A VariableOrder has no columns."""
        has_orders = self.orders or "order" in self._equation.computed
        return values_at(
            self._equation, self._equation.orders * bool(has_orders), self.table.centers, changes
        )

    def covering(self, indices: Sequence[int], changes: Mapping[int, Floats]) -> dict[int, Floats]:
        """Values for these parameters that span their widest cuts, at each of the `changes`.

        They are shaped (point, sample), so that an expression's range shows at each point.
        """
        wanted, table = set(indices), self.table
        swept = [i for i in changes if i in wanted]
        fuzzy = [n for n, i in enumerate(table.fuzzy_indices) if i in wanted and i not in changes]
        rows = np.column_stack([changes[i] for i in swept]) if swept else np.empty((1, 0))
        rows, shares = np.unique(rows, axis=0) if fuzzy and swept else rows, _shares(len(fuzzy))
        found = {i: row[:, None] for i, row in zip(swept, rows.T, strict=True)}
        if fuzzy:
            low, high = (x[fuzzy] for x in table.cuts(0.0))
            samples = np.where(shares == 1, high, low + shares * (high - low))
            found |= {
                table.fuzzy_indices[n]: x[None] for n, x in zip(fuzzy, samples.T, strict=True)
            }
        return dict(zip(found, np.broadcast_arrays(*found.values()), strict=True))

    def indices(self, name: str, argument: str = "name") -> Integers:
        """Of a start, a parameter, or a whole group such as `order`."""
        if (state := self.table.names.starts.get(name)) is not None:
            if self._equation.points > 1:
                raise ValueError(
                    f"{argument} cannot be {name!r}, since a field starts from a value at each "
                    "point. Let `initial` read a number from params, and name that instead."
                )
            if self._equation.starts[state] != ~self.starts[state]:
                raise ValueError(
                    f"{argument} cannot be {name!r}, since `initial` computes that start from "
                    "params. Name one of those instead."
                )
            return np.array([self.starts[state]])
        if name in self.computed:
            raise ValueError(
                f"{argument} cannot be {name!r}, since the model computes that from params. Name "
                "one of those instead."
            )
        return self.table.names.indices(name, argument).ravel()

    @cached_property
    def computed(self) -> set[str]:
        """The names that orders and rates would have, if they were not functions of params."""
        roles, states = {"order", RATE} & self._equation.computed.keys(), self.table.names.ordered
        return roles | {f"{role}_{state}" for role in roles for state in states}

    def named(self, names: Sequence[str], argument: str = "name") -> Selection:
        """One entry for each name, which ties a group. A state's own order overrides `order`."""
        entry_of = {
            index: entry
            for entry, name in sorted(enumerate(names), key=lambda item: item[1] != "order")
            for index in self.indices(name, argument).tolist()
        }
        return Selection(np.array([*entry_of], np.int64), np.array([*entry_of.values()], np.int64))

    def among(self, indices: Integers) -> Selection:
        """One entry for each, in this order, but one for all orders that were given as one."""
        is_tied = self._are_tied(indices)
        is_new = ~is_tied | (is_tied.cumsum() == 1)
        entries = is_new.cumsum() - 1
        entries[is_tied] = entries[is_tied][:1]
        return Selection(indices, entries)

    def labels(self, selection: Selection) -> list[str]:
        """The names of the entries that `among` made, as `sweep` takes them."""
        firsts = selection.indices[selection.firsts]
        pairs = zip(firsts, self._are_tied(firsts), strict=True)
        return ["order" if is_tied else self.names[index] for index, is_tied in pairs]

    def _are_tied(self, indices: Integers) -> Flags:
        return (indices < len(self.orders)) & self.table.has_one_order

    def bounds(self, indices: Integers) -> tuple[Floats, Floats]:
        """The lowest and highest values that the model takes. It may refuse an order of 0."""
        is_order = (indices < len(self.orders)) | np.isin(~indices, self._term_orders)
        highest = self.table.names.order_range.highest
        return (
            np.where(is_order | self.are_lags(indices), 0.0, -np.inf),
            np.where(is_order, highest, np.inf),
        )

    def read(self, name: str, argument: str, values: object) -> Floats:
        """A user's crisp values for what this name means."""
        if self.indices(name, argument)[0] in self.orders:
            return self.table.names.order_range.crisp(argument, values)
        return real_array(argument, values)

    def split(self, values: Mapping[int, Floats]) -> tuple[dict[int, Floats], dict[int, Floats]]:
        """Those of parameters, by index, and those of starts, by state."""
        first = self.starts.start
        return (
            {i: x for i, x in values.items() if i < first},
            {i - first: x for i, x in values.items() if i >= first},
        )


def _shares(count: int) -> Floats:
    """(sample, input), from 0 to 1: the corners, or many of them, and points inside."""
    if count < 2:
        return np.linspace(0, 1, SAMPLES + 1 if count else 1)[:, None][:, :count]
    inside = np.random.default_rng(0).random((SAMPLES, count))
    bits = np.arange(2 ** min(count, 8))[:, None] >> np.arange(count) % 8 & 1
    return np.concatenate([bits, inside.round()[: SAMPLES * (count > 8)], inside])
