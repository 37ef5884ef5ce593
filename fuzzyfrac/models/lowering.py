"""From a graph to the engine's program."""

from typing import Any

import numpy as np

from ..engine.program import CODES, PRODUCT, Instruction, Program, in_panels
from ..operations import OPERATIONS
from .graph import ROW, Graph


def lower(
    graph: Graph, varying: tuple[int, ...], fuzzy: tuple[int, ...]
) -> tuple[Program, list[int]]:
    """The program, with the default operator and dt, and the nodes that its forcings tabulate.

    `varying` lists the parameters that differ from lane to lane, in the order of the batch's
    columns after the states. `fuzzy` lists those that have spreads.
    """
    return _Lowering(graph, varying, fuzzy).finish()


class _Lowering:
    def __init__(self, graph: Graph, varying: tuple[int, ...], fuzzy: tuple[int, ...]) -> None:
        self.graph, self.states = graph, graph.states
        self.columns = {~index: self.states + column for column, index in enumerate(varying)}
        self.nodes = [
            i
            for i in graph.reachable(graph.results)
            if i >= self.states and not graph.is_forcing(i)
        ]
        used = dict.fromkeys([*(x for i in self.nodes for x in graph.nodes[i][1:]), *graph.results])
        orders = [~i for i in range(self.states)]
        self.leaves = list(dict.fromkeys([*orders, *self.columns, *(x for x in used if x < 0)]))
        self.forcings = [x for x in used if graph.is_forcing(x)]
        inputs = [*range(self.states), *self.leaves, *self.forcings]
        self.row_of = {reference: row for row, reference in enumerate(inputs)}
        self.uncertain = [0 <= x < self.states for x in inputs]  # By row.
        for index in fuzzy:
            self.uncertain[self.row_of[~index]] = True
        self.instructions: list[Instruction] = []
        self.operands: list[int] = []
        self.entries = [np.empty(0, np.int64)]
        self.noises = 0

    def _operate(self, name: str, *rows: int) -> int:
        uncertain = [self.uncertain[row] for row in rows]
        noise = -1 if OPERATIONS[name].is_linear(*uncertain) else self.noises
        self.noises += noise >= 0
        out = len(self.uncertain)
        self.instructions.append(Instruction(CODES[name], out, rows[0], rows[-1], noise=noise))
        self.uncertain.append(any(uncertain))
        return out

    def _multiply(self, node: int, rows: list[int]) -> None:
        """Lanes share the matrix, so an entry that varies is zero there and added afterwards."""
        matrix, out = self.graph.matrices[node], len(self.uncertain)
        varies = np.isin(matrix, list(self.columns))
        first_entry = sum(map(len, self.entries))
        self.instructions.append(
            Instruction(CODES[PRODUCT], out, len(self.operands), first_entry, *matrix.shape)
        )
        self.operands += rows
        self.entries.append(in_panels(~np.where(varies, self.graph.zero, matrix)))
        self.uncertain += [any(self.uncertain[row] for row in rows)] * len(matrix)
        self.row_of.update({node + i: out + i for i in range(len(matrix))})
        for i, j in np.argwhere(varies).tolist():
            term = self._operate("multiply", self.row_of[int(matrix[i, j])], rows[j])
            self.row_of[node + i] = self._operate("add", self.row_of[node + i], term)

    def finish(self) -> tuple[Program, list[int]]:
        for node in self.nodes:
            kind, *references = self.graph.nodes[node]
            rows = [self.row_of[reference] for reference in references]
            if kind == PRODUCT:
                self._multiply(node, rows)
            elif kind != ROW:
                self.row_of[node] = self._operate(kind, *rows)

        def table(items: Any) -> Any:
            return np.array(items, dtype=np.int64)

        program = Program(
            instructions=table(self.instructions).reshape(-1, len(Instruction._fields)),
            operands=table(self.operands),
            entries=np.concatenate(self.entries),
            leaves=~table(self.leaves),
            sources=table([*range(self.states), *(self.columns.get(x, -1) for x in self.leaves)]),
            results=table([self.row_of[result] for result in self.graph.results]),
            forcings=len(self.forcings),
            rows=len(self.uncertain),
            depth=max((instruction.depth for instruction in self.instructions), default=0),
            noises=self.noises,
            caputo=0,
            dt=1.0,
        )
        return program, self.forcings
