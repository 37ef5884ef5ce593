"""A computation as plain data: a table of values, and nodes that use them and earlier nodes."""

from __future__ import annotations

import copy
import gc
import itertools
import math
import struct
from array import array
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from ..checks import Flags, Floats, Integers
from ..operations import OPERATIONS

# What a node depends on. A node of TIME alone is a forcing: NumPy evaluates it, outside the engine.
TIME, PARAMETER, STATE = 1, 2, 4

# The kinds of node besides the operations.
INPUT = "input"  # A state, or the time.
PRODUCT, ROW = "product", "row"  # The first row of a matrix product, and each further result.
SUM = "sum"  # Of (order, drive, impulse, base): base + h_t impulse + Σ_(s=1..t) h_(t-s) drive(s).
DELAY = "delay"  # Of (a state, a lag): that state so long ago.
INTEGRAL, DERIVATIVE = TERMS = "integral", "derivative"  # Of (an expression or a state, an order).
HIDDEN = "hidden"  # A state that a scheme or a term adds, and that results do not show.
ROOT = "root"  # From guesses, the unknowns at which the next correction's operands are zero.
CORRECTION = "correction"  # Those operands, the residuals, over their Jacobian by the unknowns.

_REMEMBERING = (SUM, INTEGRAL)  # They change during a run, even if their operands do not.
DOSES = ("dose state", "dose amount", "dose time", "dose duration")  # Roles in `Graph.computed`.

Kind = str | Callable[..., ArrayLike]  # Only a forcing's can be a function.


class Node(NamedTuple):
    kind: Kind
    operands: tuple[int, ...] = ()


class Derived(NamedTuple):
    """Values that one operation makes from earlier values, elementwise."""

    name: str
    place: slice
    operands: Integers  # (operand, element): indices of values.


class TimeFunction(Protocol):
    """What a graph knows of a user's function of t alone."""

    name: str
    graph: Graph | None  # If it was traced.

    @property
    def size(self) -> int: ...

    @property
    def entries(self) -> Sequence[Callable[[Floats], Floats]]: ...

    def __call__(self, t: Floats) -> Floats:
        """Shaped (time, entry)."""


def compute(kind: Kind, operands: Sequence[Floats | float]) -> Floats:
    """An elementwise node, in NumPy."""
    with np.errstate(all="ignore"):
        if isinstance(kind, str):
            return OPERATIONS[kind].array_value(operands)
        return np.asarray(kind(*operands), dtype=float)


@contextmanager
def collector_paused() -> Iterator[None]:
    """Graphs have no cycles, but Python would search a large one for them again and again."""
    if was_on := gc.isenabled():  # Otherwise another thread may be about to turn it back on.
        gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


class Graph:
    """A reference ≥ 0 is a node. A negative one, ~i, is value i.

    The first nodes are the states, and the next is the time. The first values are given: the
    parameters, then the starts. The rest are constants, or are derived from earlier values. So
    work on parameters alone makes no nodes, however large its arrays.
    """

    def __init__(self, states: int, parameters: int) -> None:
        self.states, self.parameters, self.given = states, parameters, parameters + states
        self.nodes = [Node(INPUT)] * (states + 1)
        self.depends = [STATE] * states + [TIME]
        self.matrices: dict[int, Integers] = {}  # For each product, its entries' references.
        self.derived: list[Derived] = []
        self.results: list[int] = []  # One for each state.
        self.outputs: list[int] = []
        self.delays: list[int] = []  # The nodes of that kind.
        self.terms: list[int] = []  # Likewise.
        self.algebraic: tuple[int, ...] = ()  # The states of order None, which equal their results.
        self.points = 1  # Each state that a user names is so many of these, one after the other.
        self.has_vanishing_orders = False  # Whether a hidden state's order may be 0.
        self.sums = 0
        self.hidden: dict[int, int] = {}  # For each such node, its start.
        self.next_hidden: list[int] = []
        self.band = 0  # A residual reads only the unknowns within so many places of its own.
        self.history: TimeFunction | None = None  # The states before t = 0, if not their starts.
        # What users' functions of the parameters give: for each state its "order", "initial" or
        # "initial_rate", for each delay its "history", and for each dose the roles in DOSES.
        self.computed: dict[str, list[int]] = {}
        self._numbers, self._is_constant = array("d"), array("b")  # For values past the given.
        self._known: dict[object, int] = {}
        self.most_nodes = math.inf  # Only a user's functions are limited, and not their rewrites.
        self.zero = self.number(0.0)

    @property
    def time(self) -> int:
        return self.states

    @property
    def size(self) -> int:
        """The number of values."""
        return self.given + len(self._numbers)

    @property
    def orders(self) -> list[int]:
        return self.computed.get("order") or self._by_state(0)

    @property
    def starts(self) -> list[int]:
        return self.computed.get("initial") or [~i for i in range(self.parameters, self.given)]

    def rates(self, are_given: bool) -> list[int]:
        """If they `are_given`, they are the last parameters."""
        first = self.parameters - len({i // self.points for i in self.ordered})
        return self.computed.get("initial_rate") or (
            self._by_state(first) if are_given else [self.zero] * self.states
        )

    def _by_state(self, first: int) -> list[int]:
        """The parameters from `first` on. An algebraic state has none of them, and gets 0."""
        references = [self.zero] * self.states
        named = itertools.groupby(self.ordered, lambda i: i // self.points)
        for index, (_, states) in enumerate(named, first):
            for state in states:
                references[state] = ~index
        return references

    @property
    def ordered(self) -> list[int]:
        """The states that have a derivative."""
        algebraic = set(self.algebraic)
        return [i for i in range(self.states) if i not in algebraic]

    @property
    def lags(self) -> list[int]:
        return [self.nodes[node].operands[1] for node in self.delays]

    @property
    def fixed_lags(self) -> list[int]:
        """Those that do not depend on t."""
        return [x for x in self.lags if not self.depends_on([x]) & TIME]

    @property
    def doses(self) -> list[list[int]]:
        return [self.computed.get(role, []) for role in DOSES]

    @property
    def dosed_states(self) -> list[int]:
        return list(self.numbers(np.array(self.doses[0], np.int64)).astype(int).tolist())

    def copy(self) -> Graph:
        graph = copy.copy(self)
        vars(graph).update({name: copy.copy(part) for name, part in vars(self).items()})
        graph.history = self.history
        return graph

    def is_like(self, other: Graph) -> bool:
        """Whether two traces recorded the same things in the same order."""

        def record(graph: Graph) -> list[object]:
            matrices = [x.tobytes() for x in graph.matrices.values()]
            return [graph.results, graph.outputs, graph.nodes, graph._known, matrices]

        return record(self) == record(other)

    def widened(self, count: int, first: int) -> Graph:
        """A copy with so many more parameters, or fewer, before the one that was `first`."""

        def moved(references: ArrayLike) -> Integers:
            old = np.asarray(references, dtype=np.int64)
            return old - count * (~old >= first)

        graph = self.copy()
        graph.parameters, graph.given, graph._known = (
            self.parameters + count,
            self.given + count,
            {},
        )
        graph.nodes = [Node(kind, tuple(moved(x).tolist())) for kind, x in self.nodes]
        graph.matrices = {node: moved(matrix) for node, matrix in self.matrices.items()}
        graph.derived = [
            Derived(name, slice(place.start + count, place.stop + count), ~moved(~operands))
            for name, place, operands in self.derived
        ]
        graph.results, graph.outputs = moved(self.results).tolist(), moved(self.outputs).tolist()
        graph.computed = {role: moved(x).tolist() for role, x in self.computed.items()}
        graph.zero -= count
        return graph

    def _append_values(self, key: object, doubles: bytes, are_constant: bool) -> int:
        """The index of the first."""
        if (first := self._known.get(key)) is None:
            first = self._known[key] = self.size
            self._numbers.frombytes(doubles)
            self._is_constant.frombytes(bytes([are_constant]) * (len(doubles) // 8))
        return first

    def number(self, number: float) -> int:
        return ~self._append_values(double := struct.pack("d", number), double, are_constant=True)

    def constant(self, numbers: Floats) -> Integers:
        first = self._append_values(doubles := numbers.tobytes(), doubles, are_constant=True)
        return np.arange(~first, ~first - numbers.size, -1).reshape(numbers.shape)

    def are_constant(self, references: Integers) -> Flags:
        places = ~references - self.given
        flags = np.frombuffer(self._is_constant, bool)
        return np.asarray((places >= 0) & flags[np.maximum(places, 0)])

    def numbers(self, constants: Integers | int) -> Floats:
        return np.asarray(np.frombuffer(self._numbers)[~constants - self.given])

    def values(self, parameters: Floats) -> Floats:
        """All the values, along the last axis, with zeros for the starts."""
        values = np.zeros((*parameters.shape[:-1], self.size))
        values[..., : self.parameters], values[..., self.given :] = parameters, self._numbers
        for name, place, operands in self.derived:
            values[..., place] = compute(name, [values[..., x] for x in operands])
        return values

    def sources(self, references: Sequence[int]) -> Flags:
        """For each value, whether it is one of these, or one of these is derived from it."""
        needed = np.zeros(self.size, bool)
        needed[[~x for x in references if x < 0]] = True
        for _, place, operands in reversed(self.derived):
            needed[operands[:, needed[place]]] = True
        return needed

    def values_read(self, references: Sequence[int], ignored: Container[int] = ()) -> Flags:
        """For each value, whether these references need it, other than as an ignored node's."""
        read = list(references)
        for number in self.reachable(references):
            if number in self.matrices:
                read += self.matrices[number].ravel().tolist()
            if number not in ignored:
                read += self.nodes[number].operands
        return self.sources(read)

    def depends_on(self, references: Iterable[int]) -> int:
        depends = 0
        for reference in references:
            if reference >= 0:
                depends |= self.depends[reference]
            elif ~reference < self.given or not self._is_constant[~reference - self.given]:
                depends |= PARAMETER
        return depends

    def is_forcing(self, reference: int) -> bool:
        return reference >= 0 and self.depends[reference] == TIME

    def _require_room(self, count: int) -> None:
        if len(self.nodes) + count > self.most_nodes:
            raise ValueError(
                f"a model takes at most {self.most_nodes:,} operations on single numbers. Write "
                "long sums as matrix products, such as A @ np.sin(x), where a whole row is one"
            )

    def _append(self, node: Node, depends: int) -> int:
        self._require_room(1)
        number, kind = len(self.nodes), node.kind
        self.nodes.append(node)
        self.depends.append(depends)
        if kind == SUM:
            self.sums += 1
        elif kind == DELAY:
            self.delays.append(number)
        elif kind in TERMS:
            self.terms.append(number)
        return number

    def add(self, kind: Kind, *references: int) -> int:
        """The node of this kind, shared with any equal one."""
        if kind == "divide" and (exponent := self._logistic_exponent(references[1])) is not None:
            # 1 + e^z can span more decades than a cut can hold. The sigmoid's range is exact.
            return self.add(
                "multiply", references[0], self.add("sigmoid", self.add("negative", exponent))
            )
        node, new = Node(kind, references), len(self.nodes)
        if (number := self._known.setdefault(node, new)) == new:
            self._append(node, self.depends_on(references) | STATE * (kind in _REMEMBERING))
        return number

    def _logistic_exponent(self, reference: int) -> int | None:
        """z, if this is 1 + exp(z) and z depends on the state."""
        if (
            reference >= 0
            and self.nodes[reference].kind == "add"
            and self.depends[reference] & STATE
        ):
            one, power = sorted(self.nodes[reference].operands)
            if (
                self.are_constant(np.array(one))
                and self.numbers(one) == 1
                and self.nodes[power].kind == "exp"
            ):
                return self.nodes[power].operands[0]
        return None

    def apply_once(self, kind: Kind, operands: list[int]) -> int:
        """As `apply`, for one element."""
        if kind == "multiply" and operands[0] == operands[1]:
            kind, operands = "square", operands[:1]
        if max(operands) >= 0:
            return self.add(kind, *operands)
        return int(self.apply(kind, np.array(operands)[:, None])[0])

    def apply(self, kind: Kind, operands: Integers) -> Integers:
        """References to an elementwise result, from references shaped (operand, element)."""
        out: Integers = np.empty_like(operands[0])
        if kind == "multiply" and (same := operands[0] == operands[1]).any():
            # A square has a narrower range than a product.
            out[same] = self.apply("square", operands[:1, same])
            out[~same] = self.apply(kind, operands[:, ~same])
            return out
        has_node = (operands >= 0).any(axis=0) | (kind in _REMEMBERING)
        self._require_room(int(has_node.sum()))
        out[has_node] = [*map(self.add, itertools.repeat(kind), *operands[:, has_node].tolist())]
        if has_node.all():
            return out
        is_constant = self.are_constant(operands).all(axis=0)
        if is_constant.any():
            numbers = compute(kind, list(self.numbers(operands[:, is_constant])))
            out[is_constant] = self.constant(numbers)
        if (is_derived := ~has_node & ~is_constant).any():
            out[is_derived] = self._derive(str(kind), ~operands[:, is_derived])
        return out

    def _derive(self, name: str, operands: Integers) -> Integers:
        size, count = self.size, operands.shape[1]
        first = self._append_values((name, operands.tobytes()), bytes(8 * count), False)
        if first == size:
            self.derived.append(Derived(name, slice(first, self.size), operands))
        return ~np.arange(first, first + count)

    def add_product(self, matrix: Integers, operands: list[int]) -> list[int]:
        """Nodes for matrix @ operands. The matrix refers to values only."""
        self.matrices[len(self.nodes)] = matrix.copy()  # The traced function may change it later.
        depends = PARAMETER | self.depends_on(operands)
        return self._append_rows(Node(PRODUCT, tuple(operands)), len(matrix), depends)

    def add_joint(self, kind: str, operands: list[int]) -> list[int]:
        """Nodes for as many results as operands, which are computed together."""
        return self._append_rows(Node(kind, tuple(operands)), len(operands), STATE)

    def _append_rows(self, node: Node, count: int, depends: int) -> list[int]:
        first = self._append(node, depends)
        if count > 1:
            self.nodes += [Node(ROW, (first,))] * (count - 1)
            self.depends += [depends] * (count - 1)
        return list(range(first, len(self.nodes)))

    def add_hidden(self, start: int) -> int:
        node = self._append(Node(HIDDEN), STATE)
        self.hidden[node] = start
        return node

    def reachable(self, references: Iterable[int]) -> list[int]:
        """The nodes that these references need, in order."""
        nodes, needed = self.nodes, set[int]()
        new = {x for x in references if x >= 0}
        while new:
            needed |= new
            new = {x for i in new for x in nodes[i].operands if x >= 0 and x not in needed}
        return sorted(needed)
