"""The first half of lowering: the work that a graph needs, given which values vary."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..checks import Flags, Integers
from .graph import CORRECTION, DELAY, HIDDEN, INPUT, PRODUCT, ROOT, ROW, Graph
from .instructions import MOST_NARROW, NARROW, WIDE

MOST_DERIVED_IN_PROLOGUE = 4096  # Besides a few for each state. NumPy is quicker past that.


class Task(NamedTuple):
    """Something to compute. Its results and operands are the graph's references, or new ones."""

    kind: str
    results: Sequence[int]
    operands: Sequence[int]
    matrix: Integers | None = None


def dependents(graph: Graph, indices: Sequence[int] | slice) -> Flags:
    """For each value, whether it is one of these or is derived from one."""
    flags = np.zeros(graph.size, bool)
    flags[indices] = True
    for _, place, operands in graph.derived:
        flags[place] = flags[operands].any(axis=0)
    return flags


def tasks_of(graph: Graph, unshared: Flags, split_narrow: bool) -> list[Task]:
    """In an order that works. All lanes share a matrix, so `unshared` entries are taken out."""
    tasks, fresh = [], itertools.count(len(graph.nodes))
    computed = (x for references in graph.computed.values() for x in references if x < 0)
    roots = [*graph.results, *graph.next_hidden, *graph.outputs, *computed]
    for number in graph.reachable(roots):
        kind, operands = graph.nodes[number]
        if kind == PRODUCT:
            tasks += _product(graph, number, unshared, fresh, split_narrow)
        elif kind in (ROOT, CORRECTION):
            tasks.append(Task(str(kind), range(number, number + len(operands)), operands))
        elif kind not in (INPUT, ROW, DELAY, HIDDEN) and not graph.is_forcing(number):
            tasks.append(Task(str(kind), [number], operands))
    read = [*(x for task in tasks for x in task.operands), *roots]
    return [*_derivations(graph, [*read, *graph.hidden.values()], unshared), *tasks]


def _product(
    graph: Graph, number: int, unshared: Flags, fresh: Iterator[int], split_narrow: bool
) -> list[Task]:
    matrix, operands = graph.matrices[number], graph.nodes[number].operands
    is_apart, rows = unshared[~matrix], list(range(number, number + len(matrix)))
    terms: list[Task] = []
    if np.count_nonzero(is_apart):
        matrix = np.where(is_apart, graph.zero, matrix)
        for i in np.flatnonzero(is_apart.any(axis=1)).tolist():
            columns = np.flatnonzero(is_apart[i]).tolist()
            totals = [*itertools.islice(fresh, len(columns)), rows[i]]
            rows[i] = totals[0]
            for j, before, after in zip(columns, totals, totals[1:], strict=False):
                entry, term = int(graph.matrices[number][i, j]), next(fresh)
                terms += [
                    Task("multiply", [term], [entry, operands[j]]),
                    Task("add", [after], [before, term]),
                ]
    if min(matrix.shape) > MOST_NARROW:
        return [Task(WIDE, rows, operands, matrix), *terms]
    if split_narrow and len(rows) > 1:
        return [Task(NARROW, [x], operands, matrix[[i]]) for i, x in enumerate(rows)] + terms
    return [Task(NARROW, rows, operands, matrix), *terms]


def _derivations(graph: Graph, read: list[int], unshared: Flags) -> list[Task]:
    """The derived values that the prologue computes. NumPy does the others, once for a model.

    Where there are few, the prologue does even the shared ones, so that a point of a sweep rounds
    as it does alone.
    """
    needed = graph.sources(read)
    if needed[graph.given :].sum() > MOST_DERIVED_IN_PROLOGUE + 8 * graph.states:
        needed &= unshared
    tasks = []
    for name, place, operands in graph.derived:
        own = np.flatnonzero(needed[place])
        results, columns = (~(place.start + own[:, None])).tolist(), (~operands.T[own]).tolist()
        tasks += [Task(name, *x) for x in zip(results, columns, strict=True)]
    return tasks


def needed_for(tasks: list[Task], references: Sequence[int]) -> list[Task]:
    needed, chosen = set(references), []
    for task in reversed(tasks):
        if not needed.isdisjoint(task.results):
            needed.update(task.operands)
            chosen.append(task)
    return chosen[::-1]
