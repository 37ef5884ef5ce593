"""What every model shows its users: states, orders and named parameters."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from typing import Self, TypeVar, cast

import numpy as np

from ..checks import Floats, brief, instance_of, whole_number
from ..engine.protocol import Engine
from ..fuzzy.number import FuzzyNumber
from ..fuzzy.shapes import CHECKED_LEVELS
from ..labels import by_state
from ..program.parameters import Names, OrderRange, ParameterTable
from .definition import Definition

MAX_STATES = 10_000
NO_ORDERS = object()  # In place of an order that is not a parameter.


class Model:
    """A fractional system with one order for each state. Immutable."""

    def __init__(self, definition: Definition) -> None:
        self._definition = definition

    def __setattr__(self, name: str, value: object) -> None:
        if not name.startswith("_"):
            raise AttributeError(f"a model cannot be changed. Use model.replace({name}=…)")
        super().__setattr__(name, value)

    @property
    def states(self) -> tuple[str, ...]:
        return self._definition.layout.states

    @property
    def outputs(self) -> tuple[str, ...]:
        """The names that follow the states' in a result."""
        return self._definition.layout.outputs

    @property
    def operator(self) -> str:
        return self._definition.engine.operator

    @property
    def order(self) -> Floats | FuzzyNumber:
        """Each state's fractional order: a read-only array, or a FuzzyNumber if any is fuzzy."""
        return self._definition.table.array("order")

    @property
    def parameters(self) -> Mapping[str, float | FuzzyNumber]:
        """Every parameter by name, as a float or a single fuzzy number. Read-only."""
        return _Parameters(self._definition.table)

    def replace(self, /, **changes: object) -> Self:
        """A new model with some parameters changed.

        A name is a key of `parameters`, or a whole group such as `order` or `weights`.
        Groups are set first, so `replace(order=0.5, order_x1=0.4)` does as it reads.
        """
        return with_table(self, self._definition.table.changed(changes))

    def __eq__(self, other: object) -> bool:
        """The same equation and parameters. Fuzzy ones are compared at 101 levels."""
        return isinstance(other, Model) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def _identity(self) -> tuple[object, ...]:
        own = self._definition
        cuts = np.array(own.table.cuts(CHECKED_LEVELS))
        called = tuple(id(signal.function) for signal in own.signals)
        return own.description, own.table.fuzzy_indices, cuts.tobytes(), called

    def __repr__(self) -> str:
        lines, table = [f"{type(self).__name__}("], self._definition.table
        with np.printoptions(precision=6, threshold=64, edgeitems=2):
            for name in list(table.names.shapes)[not table.names.orders :]:
                value, prefix = table.group(name), f"    {name}="
                text = (
                    np.array2string(value, separator=", ", prefix=prefix)
                    if isinstance(value, np.ndarray)
                    else repr(value)
                )
                lines.append(f"{prefix}{text},")
        settings = self._definition.settings
        lines += [f"    {name}={brief(value)}," for name, value in settings.items()]
        return "\n".join([*lines, ")"])


Kind = TypeVar("Kind", bound=Model)


def definition_of(model: object) -> Definition:
    kinds = "an ff.Network, an ff.System, an ff.DifferentialSystem or an ff.FieldSystem"
    instance_of("model", model, Model, kinds)
    return cast(Model, model)._definition


def redefined(model: Kind, definition: Definition) -> Kind:
    changed = copy.copy(model)
    changed._definition = definition
    return changed


def with_table(model: Kind, table: ParameterTable) -> Kind:
    return redefined(model, dataclasses.replace(model._definition, table=table))


def with_engine(model: Kind, engine: Engine) -> Kind:
    return redefined(model, dataclasses.replace(model._definition, engine=engine))


class _Parameters(Mapping[str, float | FuzzyNumber]):
    def __init__(self, table: ParameterTable) -> None:
        self._table = table

    def __getitem__(self, name: str) -> float | FuzzyNumber:
        return self._table.entry(self._table.names.index_of[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._table.names.index_of)

    def __len__(self) -> int:
        return len(self._table.centers)

    def __repr__(self) -> str:
        return repr(dict(self))


def state_names(states: object) -> tuple[str, ...]:
    """Names from a list of them, from one name, or from a count."""
    if isinstance(states, int | np.integer) and not isinstance(states, bool):
        return tuple(f"x{i + 1}" for i in range(whole_number("states", states, 1, MAX_STATES)))
    is_listed = isinstance(states, Sequence) or getattr(states, "ndim", 0) == 1
    is_listed = is_listed and not isinstance(states, str)
    # One too many is enough to refuse, and a range may be too long to hold.
    names = list(islice(cast(Sequence[object], states) if is_listed else [states], MAX_STATES + 1))
    if len(names) > MAX_STATES:
        raise ValueError(f"states must be at most {MAX_STATES:,} names; got {brief(states)}")
    if not all(isinstance(name, str) and name for name in names):
        raise TypeError(f"states must be a list of names, such as ['s', 'i']; got {brief(states)}")
    if not names or len(set(names)) < len(names):
        raise ValueError(f"states must be 1 to {MAX_STATES:,} different names; got {brief(states)}")
    return tuple(map(str, names))


def table_of(
    states: tuple[str, ...],
    order: object,
    groups: Mapping[str, FuzzyNumber],
    by_states: bool,
    orders: OrderRange = OrderRange(),  # noqa: B008 (it is a tuple)
    algebraic: tuple[int, ...] = (),
) -> ParameterTable:
    """The orders, then the groups. Their entries are named after the states, or else numbered."""
    count = 0 if order is NO_ORDERS else len(states) - len(algebraic)
    names = Names(states, {}, frozenset(), orders, algebraic)
    read = names.for_ordered if algebraic else partial(by_state, states=states)
    given = orders.read("order", read("order", order) if count else [])
    if given.shape not in ((), (count,)):
        raise ValueError(
            f"order must be one number or one for each of {count} states; got shape {given.shape}"
        )
    parts = {"order": given if given.ndim else given[None][[0] * count], **groups}
    shapes = {name: part.shape for name, part in parts.items()}
    named = frozenset(parts if by_states else ["order"][: order is not NO_ORDERS])
    names = dataclasses.replace(names, shapes=shapes, by_state=named)
    positions = np.arange(sum(map(len, names.groups.values())))
    return ParameterTable.of(names, list(parts.values()), positions, not given.ndim)
