"""A traced computation: a list of nodes, each using earlier ones."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np

from ..checks import Floats, Integers
from ..engine.program import PRODUCT
from ..operations import OPERATIONS

# What a node depends on. Nodes of TIME alone are evaluated by NumPy, outside the engine.
TIME, PARAMETER, STATE = 1, 2, 4
ROW = "row"  # A further row of the product before it.


class Graph:
    """A reference ≥ 0 is a node. A negative one, ~i, is value i: parameters, then constants.

    A node is (kind, *references). The first nodes are the states, and the next is the time.
    A kind is an operation's name, or a function for NumPy to evaluate.
    """

    def __init__(self, states: int, parameters: int) -> None:
        self.states, self.parameters = states, parameters
        self.nodes: list[tuple[Any, ...]] = [("state",)] * states + [("time",)]
        self.depends = [STATE] * states + [TIME]
        self.matrices: dict[int, Integers] = {}  # For each product node, its entries' references.
        self.results: list[int] = []
        self._constants: list[Floats] = []
        self._size = parameters
        self._known: dict[Any, int] = {}
        self.zero = int(self.constant(np.zeros(())))

    def constant(self, array: Floats) -> Integers:
        first = self._known.setdefault(array.tobytes(), self._size)
        if first == self._size:
            self._constants.append(array.ravel())
            self._size += array.size
        return ~(first + np.arange(array.size).reshape(array.shape))

    @cached_property
    def constants(self) -> Floats:
        """Read this only when tracing is over."""
        return np.concatenate(self._constants)

    def depends_on(self, references: Iterable[int]) -> int:
        depends = 0
        for reference in references:
            if reference >= 0:
                depends |= self.depends[reference]
            elif ~reference < self.parameters:
                depends |= PARAMETER
        return depends

    def _append(self, node: tuple[Any, ...], depends: int) -> int:
        self.nodes.append(node)
        self.depends.append(depends)
        return len(self.nodes) - 1

    def add(self, kind: Any, *references: int) -> int:
        """The node for this operation, shared with any equal one."""
        if kind == "multiply" and references[0] == references[1]:
            kind, references = "square", references[:1]
        node = (kind, *references)
        if node not in self._known:
            self._known[node] = self._append(node, self.depends_on(references))
        return self._known[node]

    def add_product(self, matrix: Integers, operands: list[int]) -> list[int]:
        """Nodes for matrix @ operands. The matrix refers to values only."""
        depends = PARAMETER | self.depends_on(operands)
        first = self._append((PRODUCT, *operands), depends)
        self.matrices[first] = matrix.copy()  # The traced function may go on to change it.
        return [first, *(self._append((ROW, first), depends) for _ in matrix[1:])]

    def is_forcing(self, reference: int) -> bool:
        return reference >= 0 and not self.depends[reference] & ~TIME

    def reachable(self, references: list[int]) -> list[int]:
        """The nodes that these references need, in order."""
        needed = set(references)
        for number in range(len(self.nodes) - 1, -1, -1):
            if number in needed:
                needed.update(self.nodes[number][1:])
        return sorted(reference for reference in needed if reference >= 0)

    def tabulate(self, forcings: list[int], times: Floats) -> Floats:
        """The forcings' values, shaped (time, forcing)."""
        known: dict[int, Any] = {self.states: times}
        with np.errstate(all="ignore"):
            for number in self.reachable(forcings):
                kind, *references = self.nodes[number]
                if number not in known:
                    operands = [
                        known[i] if i >= 0 else self.constants[~i - self.parameters]
                        for i in references
                    ]
                    function = OPERATIONS[kind].value if isinstance(kind, str) else kind
                    known[number] = np.asarray(function(*operands), dtype=float)
        table = np.empty((len(times), len(forcings)))
        for column, number in enumerate(forcings):
            table[:, column] = known[number]
        return table

    @cached_property
    def digest(self) -> str:
        """Equal for graphs that compute the same thing in the same way."""
        digest = hashlib.sha256(repr((self.nodes, self.results)).encode())
        for array in (self.constants, *self.matrices.values()):
            digest.update(array.tobytes())
        return digest.hexdigest()
