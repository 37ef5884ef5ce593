"""What networks and systems share: states, orders, named parameters, and a traced equation."""

from __future__ import annotations

import copy
import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np

from ..checks import (
    OPERATORS,
    Floats,
    Integers,
    brief,
    one_of,
    positive_number,
    unit_interval,
    whole_number,
)
from ..engine.program import Problem
from ..fuzzy.number import CHECKED_LEVELS, FuzzyNumber, as_fuzzy, gather
from ..labels import by_state
from .graph import Graph
from .lowering import lower

MAX_STATES = 10_000
MAX_LISTED_PARAMETERS = 1_000  # A result's attributes identify a larger model by its digest.

_lower = lru_cache(maxsize=16)(lower)


class Model:
    """∇^α x(t) = rhs(x(t-1)), with one order per state. Immutable."""

    def __init__(
        self,
        states: tuple[str, ...],
        order: Any,
        groups: Mapping[str, FuzzyNumber],
        graph: Graph,
        operator: str,
        dt: float,
    ) -> None:
        self._states, self._graph = states, graph
        self._operator, self._dt = (
            one_of("operator", operator, OPERATORS),
            positive_number("dt", dt),
        )
        parts = [as_fuzzy("order", orders_for(order, states)), *groups.values()]
        self._shapes = dict(zip(["order", *groups], (part.shape for part in parts), strict=True))
        self._set_parameters(parts, np.arange(graph.parameters))

    def _set_parameters(self, parts: list[FuzzyNumber], positions: Integers) -> None:
        """Keep all centres in one vector, and spreads only for the parameters that have any."""
        centers = np.concatenate([np.ravel(part.center) for part in parts])[positions]
        has_spread = np.concatenate([part._shape.has_spread().ravel() for part in parts])[positions]
        self._values = np.concatenate([centers, self._graph.constants])
        self._fuzzy_indices = tuple(np.flatnonzero(has_spread).tolist())
        self._fuzzy = gather(parts, positions[has_spread]) if self._fuzzy_indices else None
        self.__dict__.pop("_description", None)

    def _group_names(self, group: str) -> list[str]:
        raise NotImplementedError

    @property
    def states(self) -> tuple[str, ...]:
        return self._states

    @property
    def operator(self) -> str:
        return self._operator

    @property
    def dt(self) -> float:
        return self._dt

    @property
    def order(self) -> Floats:
        """Each state's fractional order."""
        order: Floats = self._group("order")
        return order

    @property
    def parameters(self) -> Mapping[str, Any]:
        """Every parameter by name, as a float or a single fuzzy number. Read-only."""
        return Parameters(self)

    @cached_property
    def _index_of(self) -> dict[str, int]:
        names = [f"order_{state}" for state in self.states]
        names += [name for group in list(self._shapes)[1:] for name in self._group_names(group)]
        index_of = {name: index for index, name in enumerate(names)}
        if len(index_of) < len(names):
            twice = next(name for index, name in enumerate(names) if index_of[name] != index)
            raise ValueError(
                f"two parameters would be named {twice!r}; rename a state or one of params"
            )
        return index_of

    def _indices(self, name: str, argument: str) -> Integers:
        """The positions of one parameter or of a whole group, in that group's shape."""
        first = 0
        for group, shape in self._shapes.items():
            size = int(np.prod(shape))
            if group == name:
                return np.arange(first, first + size).reshape(shape)
            first += size
        if name not in self._index_of:
            one_of(argument, name, [*self._shapes, *self._index_of])
        return np.array(self._index_of[name])

    def _all(self) -> tuple[list[FuzzyNumber], Integers]:
        """The parameters as `_set_parameters` takes them."""
        count = self._graph.parameters
        parts, positions = [as_fuzzy("parameters", self._values[:count])], np.arange(count)
        if self._fuzzy is not None:
            parts.append(self._fuzzy)
            positions[list(self._fuzzy_indices)] = count + np.arange(len(self._fuzzy))
        return parts, positions

    def _group(self, name: str) -> Any:
        indices = self._indices(name, "name")
        if self._fuzzy is not None and np.isin(indices, self._fuzzy_indices).any():
            if not indices.ndim:
                return self._fuzzy[self._fuzzy_indices.index(indices)]
            parts, positions = self._all()
            return gather(parts, positions[indices])
        values = self._values[indices]
        if not indices.ndim:
            return float(values)
        values.flags.writeable = False
        return values

    def replace(self, /, **changes: Any) -> Self:
        """A new model with some parameters changed.

        A name is a key of `parameters`, or a whole group such as `order` or `weights`.
        Groups are set first, so `replace(order=0.5, order_x1=0.4)` does as it reads.
        """
        parts, positions = self._all()
        size = sum(np.size(part.center) for part in parts)
        for name in sorted(changes, key=lambda name: name not in self._shapes):
            indices, value = self._indices(name, "a parameter's name"), changes[name]
            if indices.ndim:
                value = by_state(name, value, self.states, indices.ndim)
            if (indices < len(self.states)).any():
                value = unit_interval(name, value)
            part = as_fuzzy(name, value)
            if part.shape not in ((), indices.shape):
                raise ValueError(f"{name} must have shape {indices.shape}; got {part.shape}")
            positions[indices] = size + part._positions()
            size += np.size(part.center)
            parts.append(part)
        model = copy.copy(self)
        model._set_parameters(parts, positions)
        return model

    def _with_values(self, values: Floats) -> Self:
        """A new model with these centres. Fuzzy parameters move with their spreads."""
        parts, positions = self._all()
        parts[0] = as_fuzzy("parameters", values[: self._graph.parameters])
        moves = (values - self._values)[list(self._fuzzy_indices)]
        if moves.any():
            parts[1] = parts[1] + moves
        model = copy.copy(self)
        model._set_parameters(parts, positions)
        return model

    def _problem(self, varying: tuple[int, ...] = (), fuzzy: tuple[int, ...] = ()) -> Problem:
        program, forcings = _lower(self._graph, varying, fuzzy)

        def forcing(first: int, stop: int) -> Floats:
            if not forcings:
                return np.empty((stop - first, 0))
            return self._graph.tabulate(forcings, np.arange(first - 1.0, stop - 1.0) * self.dt)

        program = program._replace(caputo=int(self.operator == "caputo"), dt=self.dt)
        return Problem(program, self._values, forcing)

    def _settings(self) -> dict[str, Any]:
        """What a description shows besides the parameters."""
        return {"states": list(self.states), "operator": self.operator, "dt": self.dt}

    @cached_property
    def _description(self) -> str:
        """The model as JSON, for a result's attributes. A fuzzy value is [lower, center, upper]."""
        digest = hashlib.sha256(self._graph.digest.encode() + self._values.tobytes()).hexdigest()
        description = {"kind": type(self).__name__, **self._settings(), "digest": digest[:16]}
        if self._graph.parameters <= MAX_LISTED_PARAMETERS:
            values: list[Any] = self._values[: self._graph.parameters].tolist()
            if self._fuzzy is not None:
                for index, low, high in zip(self._fuzzy_indices, *self._fuzzy.cut(0), strict=True):
                    values[index] = [low, values[index], high]
            description["parameters"] = dict(zip(self._index_of, values, strict=True))
        return json.dumps(description)

    def __eq__(self, other: object) -> bool:
        """The same equation and parameters. Fuzzy ones are compared at 101 levels."""
        return isinstance(other, Model) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def _identity(self) -> tuple[Any, ...]:
        cuts = [] if self._fuzzy is None else self._fuzzy.cut(CHECKED_LEVELS)
        return self._description, self._fuzzy_indices, np.array(cuts).tobytes()

    def __repr__(self) -> str:
        lines = [f"{type(self).__name__}("]
        with np.printoptions(precision=6, threshold=64, edgeitems=2):
            for name in self._shapes:
                value, prefix = self._group(name), f"    {name}="
                text = (
                    np.array2string(value, separator=", ", prefix=prefix)
                    if isinstance(value, np.ndarray)
                    else repr(value)
                )
                lines.append(f"{prefix}{text},")
        lines += [f"    {name}={brief(value)}," for name, value in self._settings().items()]
        return "\n".join([*lines, ")"])


class Parameters(Mapping[str, Any]):
    """A model's parameters by name."""

    def __init__(self, model: Model) -> None:
        self._model = model

    def __getitem__(self, name: str) -> Any:
        if name not in self._model._index_of:
            raise KeyError(name)
        return self._model._group(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._model._index_of)

    def __len__(self) -> int:
        return self._model._graph.parameters

    def __repr__(self) -> str:
        return repr(dict(self))


def state_names(states: Any) -> tuple[str, ...]:
    """Names from a list of them, from one name, or from a count."""
    if isinstance(states, int | np.integer) and not isinstance(states, bool):
        return tuple(f"x{i + 1}" for i in range(whole_number("states", states, 1, MAX_STATES)))
    is_listed = isinstance(states, Sequence) or np.ndim(states) == 1
    names = [states] if isinstance(states, str) or not is_listed else list(states)
    if not all(isinstance(name, str) and name for name in names):
        raise TypeError(f"states must be a list of names, such as ['s', 'i']; got {brief(states)}")
    if not 0 < len(names) <= MAX_STATES or len(set(names)) < len(names):
        raise ValueError(f"states must be 1 to {MAX_STATES:,} different names; got {brief(states)}")
    return tuple(map(str, names))


def orders_for(order: Any, states: Sequence[str]) -> Floats:
    orders = unit_interval("order", by_state("order", order, states))
    if orders.shape not in ((), (len(states),)):
        raise ValueError(
            f"order must be one number or one for each of {len(states)} states; got shape "
            f"{orders.shape}"
        )
    return np.full(len(states), orders)
