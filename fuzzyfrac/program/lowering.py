"""The second half of lowering: give each task its rows, and write the program."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from ..checks import Integers
from ..jit import LANES, read_only
from ..operations import OPERATIONS
from .forcing import Forcings
from .graph import CORRECTION, ROOT, SUM, Graph, collector_paused
from .instructions import (
    GATHER,
    KINDS,
    NARROW,
    WIDE,
    Capabilities,
    Instruction,
    Program,
    Section,
    Sum,
)
from .tasks import Task, dependents, needed_for, tasks_of


class Variant(NamedTuple):
    """What a program depends on besides the graph. The tuples hold indices of parameters."""

    varying: tuple[int, ...] = ()  # They differ by point: the batch's columns after the starts.
    fuzzy: tuple[int, ...] = ()  # Those of them that have spreads.
    is_packed: bool = False  # Eight nodes share a row.
    is_differentiated: bool = False  # Kernels must see how every parameter is used.


class Role(IntEnum):
    """Rows are numbered in this order."""

    VARYING_LEAF, SHARED_LEAF, PROLOGUE, STATE, FORCING, DELAYED, TEMPORARY = range(7)


@collector_paused()
def lower(graph: Graph, variant: Variant) -> tuple[Program, Forcings]:
    return _Lowering(graph, variant).finish()


def _table(rows: Iterable[Iterable[int]], width: int) -> Integers:
    """Many times quicker than `np.array` of tuples."""
    return np.fromiter(itertools.chain.from_iterable(rows), np.int64).reshape(-1, width)


class _Lowering:
    def __init__(self, graph: Graph, variant: Variant) -> None:
        self.graph, self.cells = graph, LANES if variant.is_packed else 1
        self.starts = [~i for i in range(graph.parameters, graph.given)]
        batch = [*self.starts, *(~i for i in variant.varying)]
        self.column_of = {reference: column for column, reference in enumerate(batch)}
        self.unshared = dependents(graph, [~x for x in batch])
        if variant.is_differentiated:  # Only a matrix entry that is a parameter can stay there.
            self.unshared[graph.given :] = dependents(graph, slice(graph.given))[graph.given :]
        self.orders_vary = variant.is_differentiated
        self.tasks = tasks_of(graph, self.unshared, variant.is_packed)
        self.uncertain = {*range(graph.states), *self.starts, *(~i for i in variant.fuzzy)}
        self.delay_of = {node: position for position, node in enumerate(graph.delays)}
        self.uncertain.update(graph.delays, graph.hidden)

        self.roles: list[Role] = []
        self.contents: list[tuple[int, ...]] = []  # By row: the references that it holds.
        self.row_of: dict[tuple[int, ...], int] = {}
        self.cell_of: dict[int, int] = {}  # By reference: its row × cells + its lane.
        self.code: list[list[Instruction]] = [[] for _ in Section]
        self.errors = [0] * len(Section)
        self.operands: list[int] = []  # As cells, of which a gather needs the lane too.
        self.entries: list[Integers] = [np.empty(0, np.int64)]
        self.entry_count = 0
        self.sums: list[Sum] = []
        self.section = Section.PROLOGUE

    def _in_rows(self, references: Sequence[int]) -> list[tuple[int, ...]]:
        """Spare cells repeat the last, so they fail only if it does."""
        cells = itertools.chain(references, [*references[-1:]] * (self.cells - 1))
        return list(zip(*[cells] * self.cells, strict=False))

    def _new_row(self, references: tuple[int, ...], role: Role) -> int:
        row = self.row_of[references] = len(self.roles)
        self.roles.append(role)
        self.contents.append(references)
        for cell, reference in enumerate(references, row * self.cells):
            self.cell_of.setdefault(reference, cell)
        return row

    def _input_role(self, reference: int) -> Role | None:
        """A leaf's, a forcing's or a delay's, which can be loaded into any cell."""
        if reference in self.computed or 0 <= reference < self.graph.states:
            return None
        if reference in self.delay_of:
            return Role.DELAYED
        return Role.SHARED_LEAF if reference < 0 else Role.FORCING

    def _row(self, references: tuple[int, ...]) -> int:
        """A row that holds these, in this order: one that exists, or a new input, or a gather."""
        if references in self.row_of:
            return self.row_of[references]
        roles = [self._input_role(x) for x in references]
        if roles[0] is not None and len(set(roles)) == 1:
            varies = not self.column_of.keys().isdisjoint(references)
            return self._new_row(references, Role.VARYING_LEAF if varies else roles[0])
        for role in (Role.SHARED_LEAF, Role.FORCING, Role.DELAYED):
            inputs = [x for x, own in zip(references, roles, strict=True) if own is role]
            self._rows([x for x in inputs if x not in self.cell_of])
        cells = [self.cell_of[x] for x in references]
        is_fixed = all(self.roles[cell // self.cells] < Role.STATE for cell in cells)
        out = self._new_row(references, Role.PROLOGUE if is_fixed else Role.TEMPORARY)
        instruction = Instruction(KINDS.index(GATHER), out, len(self.operands), 0, 0, 0, -1)
        self.code[Section.PROLOGUE if is_fixed else self.section].append(instruction)
        self.operands += cells
        return out

    def _rows(self, references: Sequence[int]) -> list[int]:
        return [*map(self._row, self._in_rows(references))]

    def _emit(self, kind: str, out: int, a: int, b: int, *shape: int, error: int = -1) -> None:
        height, length = shape or (0, 0)
        instruction = Instruction(KINDS.index(kind), out, a, b, height, length, error)
        self.code[self.section].append(instruction)

    def _lower_section(self, section: Section, tasks: list[Task]) -> None:
        """Tasks of one kind that do not wait for each other go together, eight to a packed row."""
        self.section = section
        # A rank counts the sums before a task, each as `apart`, and the tasks since then.
        rank, apart = defaultdict[int, int](int), len(tasks) + 1
        alike: dict[tuple[int, str, int], list[Task]] = defaultdict(list)
        for task in tasks:
            kind, results, operands, _ = task
            own = max(map(rank.__getitem__, operands))
            if kind == SUM:  # Sums wait for each other, and so fill their rows.
                own += apart - 1 - own % apart
            alike[own, kind, len(operands)].append(task)
            for result in results:
                rank[result] = own + 1
            if not self.uncertain.isdisjoint(operands):
                self.uncertain.update(results)
        for (_, kind, _), group in sorted(alike.items()):
            first_sum = len(self.sums)
            size = 1 if kind == WIDE else self.cells
            for first in range(0, len(group), size):
                together = group[first : first + size]
                self._lower_tasks(together + together[-1:] * (size - len(together)))
            if kind == SUM:
                self._emit(SUM, 0, first_sum, 0, len(self.sums) - first_sum, 0)

    def _lower_tasks(self, tasks: list[Task]) -> None:
        kind, results, references, matrix = tasks[0]
        if len(tasks) == 1:
            rows, parts = self._rows(references), self._in_rows(results)
        else:
            _, each_results, each_operands, _ = zip(*tasks, strict=True)
            rows = [*map(self._row, zip(*each_operands, strict=True))]
            parts = [*zip(*each_results, strict=True)]
        role = Role.PROLOGUE if self.section == Section.PROLOGUE else Role.TEMPORARY
        out, *_ = [self._new_row(part, role) for part in parts]
        if kind == SUM:
            self.sums.append(Sum(out, *rows))
            self.orders_vary |= any(x >= 0 or self.unshared[~x] for _, _, (x, *_), _ in tasks)
        elif kind in (ROOT, CORRECTION):
            self._emit(kind, out, len(self.operands), 0, len(rows), 0)
            self.operands += rows
        elif matrix is None:
            is_linear = OPERATIONS[kind].is_linear(*(x in self.uncertain for x in references))
            error = -1 if is_linear else self.errors[self.section]
            self.errors[self.section] += not is_linear
            self._emit(kind, out, rows[0], rows[len(rows) > 1], rows[-1], 0, error=error)
        else:
            if kind == NARROW:
                matrix = np.concatenate([x.matrix for x in tasks if x.matrix is not None])
            self._emit(kind, out, len(self.operands), self.entry_count, len(parts), len(references))
            self.operands += [row * self.cells for row in rows]
            # A packed matrix is kept in panels: eight rows at a time, column by column.
            panels = np.array(self._in_rows(range(len(matrix))))
            self.entries.append(~matrix[panels].transpose(0, 2, 1).ravel())
            self.entry_count += len(parts) * len(references)

    def _forget_temporaries(self) -> None:
        """The outputs are of the new states, so they cannot reuse the step's work."""
        kept = [role != Role.TEMPORARY for role in self.roles]
        self.row_of = {x: row for x, row in self.row_of.items() if kept[row]}
        self.cell_of = {x: cell for x, cell in self.cell_of.items() if kept[cell // self.cells]}

    def finish(self) -> tuple[Program, Forcings]:
        graph, states = self.graph, range(self.graph.states)
        self.computed = {x for task in self.tasks for x in task.results}
        fixed = {x for task in self.tasks for x in task.operands if x < 0}
        prologue: list[Task] = []
        others: list[Task] = []
        for task in self.tasks:
            if task.kind != SUM and fixed.issuperset(task.operands):
                prologue.append(task)
                fixed.update(task.results)
            else:
                others.append(task)

        self._rows(self.starts)
        first_state, *_ = [self._new_row(part, Role.STATE) for part in self._in_rows(states)]
        for node in graph.hidden:  # A graph that has any is never packed.
            self._new_row((node,), Role.STATE)
        self._lower_section(Section.PROLOGUE, prologue)
        starts = self._rows(graph.starts) + self._rows(list(graph.hidden.values()))
        following = [*graph.results, *graph.next_hidden]
        self._lower_section(Section.STEP, needed_for(others, following))
        carried = list(zip(starts, self._rows(following), strict=True))
        self._forget_temporaries()
        self._lower_section(Section.OUTPUTS, needed_for(others, graph.outputs))
        results = self._rows([*states, *graph.outputs])
        self.section = Section.PROLOGUE
        self._emit(SUM, 0, 0, 0, len(self.sums), 0)  # At step 0, every sum starts.
        return self._assemble(carried, results, first_state)

    def _assemble(
        self, carried: list[tuple[int, int]], results: list[int], first_state: int
    ) -> tuple[Program, Forcings]:
        """Number the rows by role, and make the tables."""
        roles, contents = np.array(bytearray(self.roles)), _table(self.contents, self.cells)
        order = np.argsort(roles, kind="stable")
        roles, contents, number = roles[order], contents[order], np.argsort(order)

        code = _table(itertools.chain(*self.code), len(Instruction._fields))
        kind, out, a, b, height, length, _ = code.T
        out[:] = number[out]
        is_operation = np.array([name in OPERATIONS for name in KINDS])[kind]
        for operand in (a, b, height):
            operand[is_operation] = number[operand[is_operation]]
        root, correction = (np.flatnonzero(kind == KINDS.index(x)) for x in (ROOT, CORRECTION))
        b[root], length[root] = root + 1, correction
        row, lane = np.divmod(np.array(self.operands, dtype=np.int64), self.cells)
        ends = np.cumsum([0, *map(len, self.code)])
        varying = contents[roles == Role.VARYING_LEAF]
        sources = np.array([self.column_of.get(x, -1) for x in varying.ravel().tolist()])
        forcings, columns = np.unique(contents[roles == Role.FORCING], return_inverse=True)
        is_wide = kind == KINDS.index(WIDE)
        delays = [self.delay_of[x] for x in contents[roles == Role.DELAYED].ravel().tolist()]
        kinds = [KINDS[i] for i in set(kind.tolist())]
        program = Program(
            instructions=code,
            sections=np.stack([ends[:-1], ends[1:], self.errors], axis=1),
            operands=number[row] * self.cells + lane,
            entries=np.concatenate(self.entries),
            leaves=~contents[roles <= Role.SHARED_LEAF],
            sources=sources.reshape(varying.shape),
            forcings=columns.reshape(-1, self.cells),
            delays=np.array(delays, dtype=np.int64).reshape(-1, self.cells),
            sums=number[_table(self.sums, len(Sum._fields))],
            carried=number[np.array(carried)],
            results=number[results],
            first_state=int(number[first_state]),
            rows=len(roles),
            longest=int(length.max(where=is_wide, initial=0)),
            orders_vary=int(self.orders_vary),
            unknowns=int(height[root].sum()),
            band=self.graph.band,
            needs=Capabilities.needed_for(kinds, has_delays=bool(delays)),
        )
        return read_only(program), Forcings(self.graph, forcings.tolist())
